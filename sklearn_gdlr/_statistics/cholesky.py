"""Sufficient statistics from the Gram matrix, for the columns where that is accurate.

Cholesky factorization squares the condition number. So it is used only for a
well-conditioned subset of the columns, the basis. If any other column remains, its
residual on the basis is computed from the rows and factored by Householder QR. That
is one step of block Gram-Schmidt, and keeps one-hot data sparse. Columns that are exact
integer combinations of the basis, as dummies are, need only a pass that verifies it.
"""

import operator
from functools import partial

import numpy as np
from scipy.linalg import lapack

from sklearn_gdlr._data.block import (
    Block,
    multiply_design,
    multiply_transpose,
    sum_error_products,
)
from sklearn_gdlr._data.dataset import LocalDataset
from sklearn_gdlr._data.transform import BlockTransform
from sklearn_gdlr._linalg.array_api import Array, Floats, get_namespace, move_to_host
from sklearn_gdlr._linalg.double_double import add_exactly
from sklearn_gdlr._linalg.factorization import RFactor, factor_qr, solve_upper
from sklearn_gdlr._linalg.rounding import ROUNDING_ULPS
from sklearn_gdlr._linalg.vectors import EPSILON, compute_column_norms, dot_columns
from sklearn_gdlr._statistics.covariance import Covariance
from sklearn_gdlr._statistics.qr import factor_rows
from sklearn_gdlr._statistics.sufficient import SufficientStatistics

# Each is a fraction of a column's variance that the earlier pivots leave unexplained.
_MIN_BASIS_PIVOT = 1e-4
_MIN_SINGLE_PASS_PIVOT = 1 / 30
_MIN_SINGLE_PASS_RESIDUAL = 1e-8
# Where a pass is cheap, it is also made to get 12 digits of the residual.
_MAX_CHEAP_PASS_SIZE = 2**15
_MIN_SMALL_DATASET_RESIDUAL = 1e-4
_MAX_INTEGER_DISTANCE = 1e-6  # beyond it, a pass to verify a dependency is wasted


class PivotedCholesky:
    """The factor of the basis, on standardized columns."""

    def __init__(self, covariance: Covariance) -> None:
        d = covariance.matrix.shape[0]
        self._feature_count = d
        self._transform = covariance.transform
        self._mean = covariance.mean.copy()
        self._std = np.sqrt(covariance.variance)
        self._scale = np.where(self._std > 0, self._std, 1.0)
        matrix = move_to_host(covariance.matrix)
        correlation = matrix[:, :d] / self._scale[:d]
        correlation /= self._scale[:d, None]

        # The transpose is in LAPACK's memory order. A nonzero `info` only reports that
        # the rank is below d.
        packed, order, rank, _ = lapack.dpstrf(
            correlation.T, tol=_MIN_BASIS_PIVOT, overwrite_a=True
        )
        order = order.astype(np.intp) - 1
        self.basis = order[:rank]
        rest = order[rank:]
        self.remaining = rest[self._std[rest] > 0]
        # Column-major storage makes each permutation of columns a copy of whole rows.
        trapezoid = np.tril(packed[:rank].T).T
        self._upper = trapezoid[:, :rank]
        self._rows = np.empty((rank, len(self._std)), order="F")
        self._rows.T[order] = trapezoid.T
        cross = matrix[self.basis, d:] / self._scale[d:]
        cross /= self._scale[self.basis, None]
        explained = solve_upper(self._upper, cross, transpose=True)
        self._rows[:, d:] = explained
        self._residual_square = (self._std[d:] > 0) - dot_columns(explained, explained)
        self.smallest_pivot = float(self._upper[-1, -1] ** 2) if rank else 1.0

    def complete_factor(self, dataset: LocalDataset) -> None:
        """Read the rows again if the Gram matrix alone is not accurate enough."""
        varies = self._std[dataset.feature_count :] > 0
        is_small = dataset.stored_count <= _MAX_CHEAP_PASS_SIZE
        limit = _MIN_SMALL_DATASET_RESIDUAL if is_small else _MIN_SINGLE_PASS_RESIDUAL
        has_cancelled = (self._residual_square[varies] < limit).any()
        if len(self.remaining):
            if self._remove_integer_dependencies(dataset):
                self._correct_targets(dataset)
            else:
                self._factor_remaining_columns(dataset)
        elif self.smallest_pivot < _MIN_SINGLE_PASS_PIVOT or has_cancelled:
            self._correct_targets(dataset)

    def get_factor(self) -> tuple[Floats, Floats, RFactor]:
        """Return the mean, its rounding error and the factor, in the user's units."""
        shift, unit = self._transform
        d = self._feature_count
        scale = self._std * unit
        rows = self._rows * scale
        residual_norm = np.sqrt(np.maximum(self._residual_square, 0.0)) * scale[d:]
        pivots = np.concatenate([self.basis, self.remaining])[: len(rows)]
        factor = RFactor(rows[:, :d], rows[:, d:], pivots, residual_norm)
        mean, mean_error = add_exactly(shift, self._mean * unit)
        return mean, mean_error, factor

    def _correct_targets(self, dataset: LocalDataset) -> None:
        columns = np.arange(dataset.feature_count, len(self._std))
        theta, _ = self._regress_on_basis(columns)
        kernel = partial(sum_error_products, total_weight=dataset.total_weight)
        square, products = dataset.sum_blocks(
            kernel, self._transform, -theta, scratch_columns=len(columns)
        )
        correction, mean_residual = self._apply_correction(columns, -products)
        square = square / self._scale[columns] ** 2 - mean_residual**2
        self._residual_square = square - dot_columns(correction, correction)

    def _remove_integer_dependencies(self, dataset: LocalDataset) -> bool:
        """Return whether all remaining columns are integer combinations of the basis.

        If every row confirms that, the exact combinations replace their estimates.
        """
        d = self._feature_count
        estimate, _ = self._regress_on_basis(self.remaining)
        theta = np.rint(estimate)
        if np.abs(theta - estimate).max() > _MAX_INTEGER_DISTANCE:
            return False
        transform = self._transform.bind_block(d, dataset.X)
        kernel = partial(_has_zero_residuals, transform=transform, theta=theta)
        if not dataset.reduce_blocks(
            kernel,
            operator.and_,
            scratch_columns=theta.shape[1],
            output_size=theta.size,
        ):
            return False
        weights = -theta[self.basis]
        self._mean[self.remaining] = self._mean[self.basis] @ weights - theta[-1]
        scale_ratio = self._scale[self.basis, None] / self._scale[self.remaining]
        self._rows[:, self.remaining] = self._upper @ (weights * scale_ratio)
        self.remaining = self.remaining[:0]
        return True

    def _factor_remaining_columns(self, dataset: LocalDataset) -> None:
        d = dataset.feature_count
        count = len(self.remaining)
        columns = np.concatenate([self.remaining, np.arange(d, len(self._std))])
        for _ in range(2):
            theta, noise = self._regress_on_basis(columns)
            kernel = partial(
                _factor_residuals,
                transform=self._transform.bind_block(d, dataset.X),
                theta=theta,
                total_weight=dataset.total_weight,
            )
            products, statistics = dataset.reduce_blocks(
                kernel,
                lambda a, b: (a[0] + b[0], a[1].merge_statistics(b[1])),
                scratch_columns=len(columns),
                output_size=4 * theta.size,
            )
            correction, _ = self._apply_correction(columns, products)
            along_basis = compute_column_norms(correction)
            # A residual that is only its own component along the basis, plus
            # round-off, belongs to an exactly dependent column.
            rows = statistics.factor.matrix / self._scale[columns]
            is_independent = compute_column_norms(rows) > np.hypot(along_basis, noise)
            rows[:, :count] *= is_independent[:count]
            trailing = factor_qr(rows, count)
            # Otherwise that component must be negligible, or the pass is repeated.
            diagonal = trailing.features[:, trailing.pivots].diagonal()
            limit = np.maximum(1e-3 * np.abs(diagonal), noise[trailing.pivots])
            if (along_basis[trailing.pivots] <= limit).all():
                break

        residual = statistics.factor.residual_norm / self._scale[d:]
        residual = np.hypot(residual, trailing.residual_norm)
        self._residual_square = residual**2 - along_basis[count:] ** 2
        rows = np.zeros((len(trailing.pivots), len(self._std)))
        rows[:, columns] = trailing.matrix
        self._rows = np.concatenate([self._rows, rows])
        self.remaining = self.remaining[trailing.pivots]

    def _regress_on_basis(self, columns: Array) -> tuple[Floats, Floats]:
        """Return `theta` for `_compute_residuals`, and each residual's round-off."""
        d = self._feature_count
        weights = solve_upper(self._upper, self._rows[:, columns])
        theta = np.zeros((d + 1, len(columns)))
        scale = self._scale
        theta[self.basis] = weights * scale[columns] / scale[self.basis, None]
        theta[-1] = self._mean[columns] - self._mean[:d] @ theta[:-1]
        features = columns[columns < d]
        theta[features, np.arange(len(features))] = -1.0
        noise = ROUNDING_ULPS * EPSILON * np.sqrt(1 + dot_columns(weights, weights))
        return -theta, noise

    def _apply_correction(
        self, columns: Array, products: Floats
    ) -> tuple[Floats, Floats]:
        """Add the residuals' components along the basis and the column of ones."""
        mean_residual = products[-1]
        self._mean[columns] += mean_residual
        covariance = products[self.basis] - self._mean[self.basis, None] * mean_residual
        scale = self._scale[self.basis, None] * self._scale[columns]
        correction = solve_upper(self._upper, covariance / scale, transpose=True)
        self._rows[:, columns] += correction
        return correction, mean_residual / self._scale[columns]


def _has_zero_residuals(block: Block, transform: BlockTransform, theta: Floats) -> bool:
    X = transform.features.transform_columns(block.drop_zero_weight_rows().X)
    residuals = multiply_design(X, theta)
    return not get_namespace(residuals).any(residuals)


def _compute_residuals(block: Block, theta: Array) -> Array:
    """Return X·w + b, with y added to the last columns."""
    residuals = multiply_design(block.X, theta)
    y = block.y
    count = residuals.shape[1] - y.shape[1]
    parts = [residuals[:, :count], residuals[:, count:] + y]
    return get_namespace(y).concat(parts, axis=1)


def _factor_residuals(
    block: Block, transform: BlockTransform, theta: Floats, total_weight: float
) -> tuple[Floats, SufficientStatistics]:
    block = transform.transform_block(block.drop_zero_weight_rows())
    residuals = _compute_residuals(block, theta)
    weighted = residuals * block.normalize_weight(total_weight)
    products = move_to_host(multiply_transpose(block.X, weighted))
    weight = None if block.weight is None else move_to_host(block.weight)[:, 0]
    rows = np.array(move_to_host(residuals), order="F")
    feature_count = theta.shape[1] - block.y.shape[1]
    return products, factor_rows(rows, feature_count, weight)
