"""Among coefficients with equal predictions, choose those of minimum norm."""

import numpy as np
from scipy.linalg import lu

from sklearn_gdlr._linalg.array_api import Floats, Indices
from sklearn_gdlr._linalg.factorization import (
    factor_cholesky,
    factor_columns,
    invert_upper,
    solve_cholesky,
    solve_upper,
)
from sklearn_gdlr._linalg.rank import RankDecision
from sklearn_gdlr._linalg.rounding import ROUNDING_ULPS
from sklearn_gdlr._linalg.vectors import EPSILON, compute_column_norms, divide_or_zero

_ROUND_OFF = 1000 * EPSILON
_SIMILAR_SCALE_RATIO = 100


class MinimumNormProjector:
    """The projection that removes the null space component of the coefficients.

    It is orthogonal for the vectors `coefficients / unit`, where `unit` is (d, 1).
    In those units `basis` spans the null space, or with `is_row_space` its
    orthogonal complement.
    """

    def __init__(
        self, basis: Floats, unit: Floats, *, is_row_space: bool = False
    ) -> None:
        # Columns may differ in scale by any factor. LU gives a well-conditioned
        # basis and, unlike QR, never mixes unrelated columns.
        order, lower, _ = lu(basis, p_indices=True, check_finite=False)
        self._basis = lower[order]
        self._unit = unit
        self._is_row_space = is_row_space
        self._gram = factor_cholesky(lower.T @ lower)
        self.is_preferred_pivot = (order < basis.shape[1]) == is_row_space

    def project_vectors(self, coefficients: Floats) -> Floats:
        """Return the coefficients of minimum norm with the same predictions."""
        return self._project_orthogonally(coefficients / self._unit) * self._unit

    def project_transpose(self, gradient: Floats) -> Floats:
        """Apply the transpose of `project_vectors`."""
        return self._project_orthogonally(gradient * self._unit) / self._unit

    def _project_orthogonally(self, vectors: Floats) -> Floats:
        if self._is_row_space:
            return self._project_on_basis(vectors)
        for _ in range(2):  # the second projection removes the round-off of the first
            vectors = vectors - self._project_on_basis(vectors)
        return vectors

    def _project_on_basis(self, vectors: Floats) -> Floats:
        weights = solve_cholesky(self._gram, self._basis.T @ vectors)
        return self._basis @ weights


def build_projector(
    decision: RankDecision, dependent: Indices, norm: Floats, unit: Floats
) -> MinimumNormProjector:
    """Build the projector of a factor in which the pivots span the `dependent` columns.

    `norm` holds the column norms of the factor.
    """
    pivots = decision.factor.pivots
    rank = len(pivots)
    standardized = divide_or_zero(decision.factor.features, norm)
    scale = np.where(norm > 0, norm, 1.0)[:, None] * unit
    dropped = divide_or_zero(decision.dropped_norm, norm)

    def build_from_pivots(
        rows: Floats, columns: Indices, inverse: Floats
    ) -> MinimumNormProjector:
        first = columns[:rank]
        rest = columns[rank:]
        weights = _express_in_pivots(
            rows[:, first], inverse, rows[:, rest], dropped[rest]
        )
        if len(rest) > rank:  # use the smaller of the two subspaces
            basis = _stack_identity(len(norm), first, rest, weights.T) * scale
            return MinimumNormProjector(basis, unit, is_row_space=True)
        basis = _stack_identity(len(norm), rest, first, -weights) / scale
        return MinimumNormProjector(basis, unit)

    columns = np.concatenate([pivots, dependent])
    projector = build_from_pivots(standardized, columns, decision.inverse)
    is_pivot = projector.is_preferred_pivot[columns]
    smallest, largest = np.minmax(scale[columns])
    if largest < _SIMILAR_SCALE_RATIO * smallest or is_pivot[:rank].all():
        return projector
    # LU exchanged the pivots for larger columns, which leaves round-off in the basis.
    # Expressing the others in those columns from the start avoids it.
    columns = np.concatenate([columns[is_pivot], columns[~is_pivot]])
    rows = factor_columns(standardized, len(norm), columns[:rank]).features
    upper = rows[:, columns[:rank]]
    if np.abs(upper.diagonal()).min() <= ROUNDING_ULPS * EPSILON:
        return projector
    dropped[pivots] = dropped[dependent].max()
    return build_from_pivots(rows, columns, invert_upper(upper))


def _express_in_pivots(
    upper: Floats, inverse: Floats, dependent: Floats, dropped_norm: Floats
) -> Floats:
    """Write each dependent column as a combination of the pivots, without round-off.

    A spurious weight of a small column in a large one would appear to be a cheap way
    to reduce the small column's large coefficient.
    """
    weights = solve_upper(upper, dependent)
    noise = _ROUND_OFF * np.hypot(1.0, compute_column_norms(weights)) + dropped_norm
    amplification = compute_column_norms(inverse.T)[:, None]
    is_round_off = np.abs(weights) <= amplification * noise
    cleaned = np.where(is_round_off, 0.0, weights)
    is_accurate = compute_column_norms(upper @ cleaned - dependent) <= 2 * noise
    return np.where(is_accurate, cleaned, weights)


def _stack_identity(
    row_count: int, identity_rows: Indices, other_rows: Indices, values: Floats
) -> Floats:
    basis = np.zeros((row_count, len(identity_rows)))
    basis[identity_rows, np.arange(len(identity_rows))] = 1.0
    basis[other_rows] = values
    return basis
