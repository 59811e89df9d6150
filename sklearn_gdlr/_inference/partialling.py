"""Inference on a few terms among very many, by the Frisch-Waugh-Lovell theorem.

Regress their columns and y on all other columns. The regression of those residuals has
the same coefficients, residuals and scores as the full one, in a few columns.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array, diags_array, issparse

from sklearn_gdlr._data.block import Block, get_operations
from sklearn_gdlr._data.dataset import Dataset, LocalDataset
from sklearn_gdlr._data.dense import cast_to_float64
from sklearn_gdlr._inference.terms import find_terms
from sklearn_gdlr._linalg.array_api import Array, Floats, Indices, move_to_host
from sklearn_gdlr._linalg.vectors import compute_column_norms, divide_or_zero
from sklearn_gdlr._symbolic.expansion import Expansion
from sklearn_gdlr.coefficient_table import CoefficientTable
from sklearn_gdlr.regression import GDLinearRegression

_MAX_COLUMNS = 1000
# A smaller fraction of a column's norm is the solver's error, and not variation.
_MIN_RESIDUAL_FRACTION = 1e-7


class PartialRegression:
    """The regression of `terms`, after the other columns are partialled out."""

    def __init__(
        self,
        regressor: GDLinearRegression,
        dataset: Dataset,
        expansion: Expansion,
        terms: list[str],
    ) -> None:
        self.expansion, columns = _select_terms(expansion, terms)
        self._has_intercept = has_intercept = bool(regressor.fit_intercept)
        self.regressor = GDLinearRegression(fit_intercept=False)
        self.regressor.coef_ = regressor.coef_[..., columns]
        self.regressor.intercept_ = 0.0

        other_columns = np.delete(np.arange(dataset.feature_count), columns)
        square_sums, set_count = dataset.reduce_blocks(
            partial(_summarize_columns, columns=other_columns),
            lambda a, b: (a[0] + b[0], min(a[1], b[1])),
            output_size=dataset.feature_count,
        )
        # Each complete set of dummies puts a 1 in every row, and spans the constant.
        redundant_count = max(int(set_count) + has_intercept - 1, 0)
        nonempty_count = int(np.count_nonzero(square_sums))
        self.absorbed_rank = nonempty_count + has_intercept - redundant_count

        # With equal norms, the search for the minimum norm needs no extra iterations.
        scale = divide_or_zero(1.0, np.sqrt(square_sums))
        scale_others = partial(_scale_columns, columns=other_columns, scale=scale)
        others = dataset.map_partitions(scale_others, len(other_columns))
        take_targets = partial(_take_targets, columns=columns)
        stacked = np.concatenate(dataset.collect_blocks(take_targets))
        targets = stacked[:, :-1]
        weight = stacked[:, -1] if dataset.is_weighted else None
        residuals = _compute_residuals(others, targets, weight, has_intercept)

        root_weight = np.sqrt(stacked[:, -1:])
        mean = np.average(targets, axis=0, weights=weight) * has_intercept
        self._total_norm = compute_column_norms(root_weight * (targets - mean))
        X = _remove_solver_error(residuals[:, :-1], root_weight, self._total_norm[:-1])
        self._residual_norm = compute_column_norms(root_weight * X)
        self.dataset = LocalDataset(X, residuals[:, -1], weight)

    def complete_table(self, table: CoefficientTable) -> CoefficientTable:
        """Replace the figures that describe the whole model."""
        rank = table.rank + self.absorbed_rank
        residual_df = table.n_samples - rank
        unexplained = residual_df * (table.residual_std / self._total_norm[-1]) ** 2
        total_df = table.n_samples - self._has_intercept
        matrix = self.expansion.matrix
        vif = np.full(len(table.terms), np.nan)
        if matrix.nnz == len(vif) == len(self._residual_norm):  # one column each
            inflation = (self._total_norm[:-1] / self._residual_norm) ** 2
            vif = table.vif * inflation[matrix.indices]
        notes = [note for note in table.notes if not note.startswith("No F test")]
        notes.append(
            "The other columns are partialled out, so there is no overall F test, and "
            "the rank is estimated from their number."
        )
        return replace(
            table,
            vif=vif,
            rank=rank,
            r2=float(1 - unexplained),
            adjusted_r2=float(1 - unexplained * total_df / residual_df),
            f_statistic=np.nan,
            f_p_value=np.nan,
            notes=notes,
        )


def _select_terms(expansion: Expansion, names: list[str]) -> tuple[Expansion, Indices]:
    """Return the expansion of these terms alone, and the columns that they use."""
    all_names = expansion.name_terms()
    if "intercept" in names and "intercept" not in all_names:
        raise ValueError(
            "The intercept is partialled out with the other columns. Remove it from "
            "terms."
        )
    rows = find_terms(names, all_names)
    matrix = expansion.matrix[rows]
    columns = np.unique(matrix.indices)
    if len(columns) > _MAX_COLUMNS:
        raise ValueError(
            f"terms may involve up to {_MAX_COLUMNS:,} columns, but these involve "
            f"{len(columns):,}. Leave the fixed effects out of terms."
        )
    matrix = matrix[:, columns]
    matrix.resize(len(rows) + 1, len(columns) + 1)  # no constant
    selected = expansion._replace(
        terms=[expansion.terms[row] for row in rows],
        matrix=matrix,
        model=expansion.model[np.append(columns, -1)],
    )
    return selected, columns


def _take_columns(X: Array, columns: Indices) -> Array:
    selected = cast_to_float64(get_operations(X).take_columns(X, columns))
    return csr_array(selected) if issparse(X) else move_to_host(selected)


def _scale_columns(dataset: LocalDataset, columns: Indices, scale: Floats) -> Array:
    X = _take_columns(dataset.get_block().X, columns)
    return X @ diags_array(scale)


def _take_targets(block: Block, columns: Indices) -> Floats:
    """Return the `columns` of X, then y, then the weight."""
    operations = get_operations(block.X)
    X = operations.convert_to_dense(operations.take_columns(block.X, columns))
    weight = np.ones((X.shape[0], 1)) if block.weight is None else block.weight
    return np.hstack([move_to_host(cast_to_float64(a)) for a in (X, block.y, weight)])


def _compute_residuals(
    X: Array, targets: Floats, weight: Floats | None, has_intercept: bool
) -> Floats:
    model: Any = GDLinearRegression(fit_intercept=has_intercept)
    model.fit(X, targets, weight)
    if not model.converged_:
        raise ValueError(
            "The regression of terms on the other columns did not converge, so they "
            "cannot be partialled out. Remove nearly collinear columns."
        )
    return targets - np.asarray(model.predict(X), dtype=np.float64)


def _remove_solver_error(X: Floats, root_weight: Floats, norm: Floats) -> Floats:
    """Make exact the dependencies that hold to the precision of the solver."""
    standardized = divide_or_zero(X, norm)
    upper = np.linalg.qr(root_weight * standardized, mode="r")
    _, singular_values, vectors = np.linalg.svd(upper, full_matrices=False)
    vectors = vectors[singular_values > _MIN_RESIDUAL_FRACTION]
    is_retained = compute_column_norms(upper) > _MIN_RESIDUAL_FRACTION
    return standardized @ (vectors.T @ vectors * (norm * is_retained))


def _summarize_columns(block: Block, columns: Indices) -> tuple[Floats, float]:
    """Return the sums of squares, and the least number of ones in a row."""
    block = block.drop_zero_weight_rows()
    X = _take_columns(block.X, columns)
    squares = X * X
    if block.weight is not None:
        squares = get_operations(X).scale_rows(squares, move_to_host(block.weight))
    one_counts = (X == 1).sum(axis=1).astype(float)
    return squares.sum(axis=0), one_counts.min(initial=np.inf)
