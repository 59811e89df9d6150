"""The strategy for fewer rows than features: factor K = ZZᵀ, which is small.

Z holds the centered and weighted rows. Every step is a combination of rows, so the
result has minimum norm.
"""

import numpy as np
from scipy.linalg import cho_solve, lapack

from sklearn_gdlr._data.block import (
    Block,
    get_operations,
    multiply_design,
    multiply_transpose,
)
from sklearn_gdlr._data.dataset import LocalDataset
from sklearn_gdlr._data.transform import ColumnTransform
from sklearn_gdlr._linalg.array_api import Floats, move_to_host
from sklearn_gdlr._linalg.factorization import solve_upper
from sklearn_gdlr._linalg.vectors import EPSILON, compute_column_norms
from sklearn_gdlr._objectives.least_squares import MatrixFreeObjective
from sklearn_gdlr._objectives.parameterization import Parameterization
from sklearn_gdlr._objectives.problem import Problem
from sklearn_gdlr._solvers.config import SolverConfig
from sklearn_gdlr._solvers.conjugate_gradient import correct_solution
from sklearn_gdlr._solvers.direct.reduction import build_rounding_model
from sklearn_gdlr._solvers.result import FitResult
from sklearn_gdlr._statistics.computation import describe_weights
from sklearn_gdlr._statistics.moments import compute_moments

# Below this condition number of K, no direction is small enough to be rounding error.
_MAX_CONDITION = 1e8
_MIN_PIVOT = 1e-11
_MAX_NULL_RESIDUAL = 1e4 * EPSILON
_PANEL_SIZE = 2**20


def solve_by_row_gram(problem: Problem, config: SolverConfig) -> FitResult | None:
    """Precondition with a factor of K. Decline if K is ill-conditioned."""
    dataset = problem.get_rows().get_local()
    if not dataset:
        return None
    moments = compute_moments(dataset)
    parameterization = Parameterization(problem, moments)
    l2 = parameterization.penalty.l2_root[:-1] ** 2
    if (parameterization.x_unit != 1).any() or (l2 != l2[0]).any():
        return None
    rounding = build_rounding_model(
        parameterization, describe_weights(dataset), dataset.is_float32, moments
    )
    rows = _CenteredRows(dataset, parameterization)
    gram, rank = rows.compute_row_gram()
    unpenalized, condition = _factor_cholesky(gram)
    if condition > _MAX_CONDITION:
        null_space = _find_null_space(gram, rows)
        if null_space is None:
            return None
        gram += gram.trace() / len(gram) * null_space @ null_space.T
        rank -= null_space.shape[1]
        unpenalized, condition = _factor_cholesky(gram)
        if condition > _MAX_CONDITION:
            return None
    # The errors of the columns must be small beside the smallest singular value.
    error = rounding.relative_error * rounding.norm
    if error.max() ** 2 * condition * len(gram) >= gram.trace():
        return None
    penalized = unpenalized
    if l2[0]:
        penalized, _ = _factor_cholesky(gram + l2[0] * np.eye(len(gram)))

    def solve_with(factor: Floats, vectors: Floats) -> Floats:
        return np.asarray(cho_solve((factor, False), vectors, check_finite=False))

    def apply_preconditioner(gradient: Floats) -> Floats:
        dual = solve_with(penalized, rows.multiply_coefficients(gradient))
        return rows.multiply_transpose(solve_with(unpenalized, dual))

    coefficients = rows.multiply_transpose(solve_with(penalized, rows.center_targets()))
    objective = MatrixFreeObjective(parameterization, dataset)
    result = correct_solution(
        objective, apply_preconditioner, coefficients, condition, config
    )
    return result._replace(rank=rank)


def _factor_cholesky(gram: Floats) -> tuple[Floats, float]:
    """Return the factor and the condition number, which is infinite if it fails."""
    factor, info = lapack.dpotrf(gram)
    reciprocal = 0.0 if info else lapack.dpocon(factor, np.linalg.norm(gram, 1))[0]
    return factor, 1 / reciprocal if reciprocal > 0 else np.inf


def _find_null_space(gram: Floats, rows: _CenteredRows) -> Floats | None:
    """Return an orthonormal basis of the exact dependencies among the rows, if any."""
    squares = gram.diagonal()[:, None]
    norm = np.sqrt(np.maximum(squares, EPSILON * squares.max()))
    factor, order, rank, _ = lapack.dpstrf(gram / norm / norm.T, tol=_MIN_PIVOT)
    if rank in (0, len(gram)):
        return None
    weights = solve_upper(factor[:rank, :rank], factor[:rank, rank:])
    basis = np.empty((len(gram), len(gram) - rank))
    basis[order - 1] = np.concatenate([-weights, np.eye(len(gram) - rank)])
    residual = compute_column_norms(rows.multiply_transpose(basis / norm))
    is_exact = (residual <= _MAX_NULL_RESIDUAL * compute_column_norms(basis)).all()
    return np.linalg.qr(basis / norm)[0] if is_exact else None


class _CenteredRows:
    """Z = √weight · (X - mean), applied without being formed."""

    def __init__(
        self, dataset: LocalDataset, parameterization: Parameterization
    ) -> None:
        self._dataset = dataset
        self._constant = parameterization.constant
        self._transform = parameterization.transform
        weight = 1.0 if dataset.weight is None else move_to_host(dataset.weight)
        self._weight = np.full(
            (dataset.row_count, 1), weight / parameterization.total_weight
        )
        self._root = np.sqrt(self._weight)

    def compute_row_gram(self) -> tuple[Floats, int]:
        """Return K, made nonsingular on the known null space of Zᵀ, and its rank."""
        m, d = self._dataset.X.shape
        width = d if self._dataset.is_sparse else max(2 * m, _PANEL_SIZE // m)
        gram = np.zeros((m, m))
        for start in range(0, d, width):
            columns = slice(start, min(start + width, d))
            X = self._dataset.X[:, columns]
            X = self._transform.bind_columns(columns, X).transform_columns(X)
            gram += move_to_host(get_operations(X).compute_gram(X.T))
        gram = self._center_columns(self._center_columns(gram).T)
        mean_eigenvalue = gram.trace() / m
        is_unused = self._weight[:, 0] == 0
        gram += (self._constant * mean_eigenvalue * self._root) * self._root.T
        gram[np.diag_indices(m)] += mean_eigenvalue * is_unused
        return gram, m - int(self._constant) - int(is_unused.sum())

    def center_targets(self) -> Floats:
        """Return y, centered and weighted like the rows."""
        transform = self._transform.bind_block(self._dataset.feature_count).targets
        y = transform.transform_columns(move_to_host(self._dataset.y))
        return self._center_columns(y)

    def multiply_coefficients(self, coefficients: Floats) -> Floats:
        """Return Z·coefficients."""
        theta = np.concatenate([coefficients, np.zeros_like(coefficients[:1])])
        columns = slice(len(coefficients))
        transform = self._transform.bind_columns(columns, self._dataset.X)

        def multiply_block(block: Block) -> Floats:
            X = transform.transform_columns(block.X)
            return move_to_host(multiply_design(X, theta))

        parts = self._dataset.collect_blocks(multiply_block)
        return self._center_columns(np.concatenate(parts))

    def multiply_transpose(self, dual: Floats) -> Floats:
        """Return Zᵀ·dual."""
        dual = self._root * dual
        dual -= self._constant * self._weight * dual.sum(axis=0)
        d = self._dataset.feature_count
        dataset = self._dataset.replace_arrays(self._dataset.X, dual, None)
        (product,) = dataset.sum_blocks(
            lambda block: (multiply_transpose(block.X, block.y),),
            ColumnTransform(self._transform.shift[:d], self._transform.unit[:d]),
            output_size=d * dual.shape[1],
        )
        return product[:-1]

    def _center_columns(self, columns: Floats) -> Floats:
        return self._root * (columns - self._constant * (self._weight.T @ columns))
