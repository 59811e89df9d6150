"""The rank rule: which directions of X are signal, and which are rounding error.

X alone cannot tell the two apart. So a direction that is small enough to be rounding
error (a candidate) is fitted only if it is clearly significant for y.
docs/solvers.md states the rule for users.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import fdtri

from sklearn_gdlr._linalg.array_api import Floats, Indices, Mask
from sklearn_gdlr._linalg.factorization import (
    RFactor,
    count_leading_true,
    factor_columns,
    factor_qr,
    invert_upper,
)
from sklearn_gdlr._linalg.vectors import (
    EPSILON,
    compute_column_norms,
    divide_or_zero,
    dot_columns,
)

ROUNDING_ULPS = 16
"""How many rounding errors a computed value is assumed to carry."""

# Printed decimals, and rounding that a scaler has magnified, leave a standardized
# singular value below SMALL_SINGULAR_VALUE, and past SINGULAR_VALUE_GAP.
SMALL_SINGULAR_VALUE, _SMALL_FLOAT32_SINGULAR_VALUE = 1e-5, 1e-4
SINGULAR_VALUE_GAP, _POWER_MARGIN = 1e4, 100
_MAX_SCALED_MAGNITUDE = 4  # a larger column is not the output of a scaler
# A null component of PCA is small both absolutely and beside the widest column. Below
# _UNRELATED_RATIO, a column is too small to be the rounding error of any other.
_NEAR_ZERO_SIZE, _NEAR_ZERO_RATIO, _UNRELATED_RATIO = 1e-5, 1e-6, 1e-40
_NEAR_ZERO_MAX_MEAN = 100  # a sum of fractions or percentages is near zero, centered
_NEAR_ZERO_MAX_DEVIATION = 1e-3  # with larger values, only weights made it small
# Measured values such as micrometers in meters have a mean above _MIN_MEASURED_MEAN,
# and within this range of standard deviations.
_MIN_MEASURED_MEAN, _MEASURED_MEAN_RANGE = 1e-8, (1.5, 1e3)
# On discrete data, rounding error is a hash of the row and can pass any F test. So a
# candidate must also explain this fraction of the residual sum of squares.
_MIN_F_STATISTIC, _MAX_P_VALUE, _MIN_EXPLAINED_FRACTION = 30.0, 1e-6, 0.5
# Effects relative to the standard deviation of y.
_MIN_FITTED_EFFECT, _MIN_REPORTED_EFFECT = 1e-12, 1e-4


class RoundingModel(NamedTuple):
    """What is known of the rounding error in each of d columns."""

    norm: Floats  # (d,): root mean square, about the mean if there is an intercept
    magnitude: Floats  # (d,): root mean square about zero
    std: Floats  # (d,)
    max_value: Floats  # (d,): about the largest magnitude in a sample, unweighted
    epsilon: Floats  # (d,): relative precision of the values; 0 for integers
    max_error: Floats  # (d,): an absolute bound on any rounding error, or infinity
    l2_root: Floats  # (d,): square root of the L2 penalty on each coefficient
    unit: Floats  # (d,): the factor that converts the above to the user's units
    # (d + 1,): the root of the weight that remains after j directions have
    # interpolated the heaviest rows. It is 1 unless a few rows dominate.
    remaining_weight_root: Floats
    row_count: int  # less 1 for an intercept
    effective_row_count: float  # the same, by Kish's formula for weighted rows
    is_standardized: bool  # if so, no column counts as near zero

    @property
    def unweighted_norm(self) -> Floats:
        """`norm` without the shrinkage that one dominant row causes."""
        return self.norm / (self.remaining_weight_root[0] or np.inf)

    @property
    def rounding_error(self) -> Floats:
        """The largest error that each column's own precision explains."""
        return ROUNDING_ULPS * self.epsilon * self.magnitude

    @property
    def max_propagated_error(self) -> Floats:
        """The largest error that printed decimals, or a scaler, can leave."""
        is_scaled = self.magnitude * self.unit < _MAX_SCALED_MAGNITUDE
        is_coarse = is_scaled & (self.epsilon > EPSILON)
        limit = np.where(is_coarse, _SMALL_FLOAT32_SINGULAR_VALUE, SMALL_SINGULAR_VALUE)
        return limit * self.unweighted_norm

    def count_degrees_of_freedom(self, rank: int) -> float:
        """Return the degrees of freedom of the residual."""
        return min(max(self.effective_row_count - rank, 1), self.row_count - rank)

    def excludes_candidates(self, variance_inflation: Floats) -> bool:
        """Return whether columns with these inflation factors have no candidate."""
        bound = np.maximum(self.rounding_error, self.max_propagated_error)
        return bool(divide_or_zero(bound, self.norm) ** 2 @ variance_inflation < 1)

    def find_near_constant_columns(self) -> Mask:
        """Return the columns whose whole variation could be rounding error."""
        norm = self.unweighted_norm
        size, is_rounding = norm * self.unit, norm <= self.rounding_error
        if self.is_standardized or size.min() >= _NEAR_ZERO_SIZE:
            return is_rounding & (norm > 0)
        ratio = size / (size.max() or 1.0)
        next_size = size[size >= _NEAR_ZERO_SIZE].min(initial=size.max())
        max_ratio = np.maximum(_NEAR_ZERO_RATIO, 4 * ROUNDING_ULPS * self.epsilon)
        is_near_zero = (
            (size < _NEAR_ZERO_SIZE)
            & ((ratio < max_ratio) | (size * SINGULAR_VALUE_GAP < next_size))
            & (ratio > _UNRELATED_RATIO)
            & (self.magnitude * self.unit < _NEAR_ZERO_MAX_MEAN * (1 + 1e-3))
            & ((self.max_value - self.magnitude) * self.unit < _NEAR_ZERO_MAX_DEVIATION)
            & (self.epsilon > 0)
            & ~self._find_measured_columns()
        )
        return (norm > 0) & (is_near_zero | is_rounding)

    def _find_measured_columns(self) -> Mask:
        """Return the columns whose mean is too far from zero to be rounding error."""
        magnitude, std = self.magnitude * self.unit, self.std * self.unit
        # Centering, as in PCA, leaves a bias that depends on an offset now unknown.
        is_centered = (magnitude < std * (1 + 1e-10)).any()
        max_bias = ROUNDING_ULPS**2 * self.epsilon.max() * magnitude.max()
        min_mean = np.inf if is_centered else max(max_bias, _MIN_MEASURED_MEAN)
        low, high = np.hypot(1, _MEASURED_MEAN_RANGE)[:, None] * std
        return (np.maximum(low, min_mean) < magnitude) & (magnitude < high)


class RankDecision(NamedTuple):
    """A factor of full row rank, without the directions that are rounding error."""

    factor: RFactor
    inverse: Floats  # (rank, rank): of the factor's triangle, columns standardized
    dropped_norm: Floats  # (d,): the part of each column that was removed
    ambiguous_columns: Indices  # those in a direction that is only weakly significant
    has_candidates: bool  # whether y was consulted

    @property
    def rank(self) -> int:
        """The number of directions that are fitted."""
        return len(self.inverse)


def decide_rank(factor: RFactor, rounding: RoundingModel) -> RankDecision:
    """Remove the directions of `factor` that cannot be told from rounding error."""
    d = len(rounding.norm)
    is_near_constant = rounding.find_near_constant_columns()
    no_columns = np.empty(0, dtype=np.intp)

    inverse = _invert_nonsingular_part(factor, rounding)
    if len(inverse) == len(factor.pivots) and not is_near_constant.any():
        bound = np.maximum(rounding.rounding_error, rounding.max_propagated_error)
        if not _is_within_bound(inverse, factor.pivots, bound, rounding).any():
            return RankDecision(factor, inverse, np.zeros(d), no_columns, False)

    matrix = np.hstack([factor.features * ~is_near_constant, factor.targets])
    pivoted = factor_qr(matrix, d, pivoting=True)
    inverse = _invert_nonsingular_part(pivoted, rounding)
    independent = pivoted.pivots[: len(inverse)]
    is_candidate = _find_candidates(inverse, independent, rounding)
    candidates = np.append(independent[is_candidate], np.flatnonzero(is_near_constant))
    kept, ambiguous = independent[~is_candidate], no_columns
    if len(candidates):
        kept, ambiguous = _test_candidates(factor, kept, candidates, rounding)

    reduced, dropped_norm = _project_on_columns(factor, kept)
    inverse = invert_upper(reduced.features[:, kept] / rounding.norm[kept])
    ambiguous = _find_related_columns(reduced, inverse, ambiguous, rounding)
    return RankDecision(reduced, inverse, dropped_norm, ambiguous, len(candidates) > 0)


def classify_effects(
    explained: Floats, residual_square: Floats, degrees_of_freedom: float
) -> tuple[bool, bool]:
    """Return whether to fit a candidate, and otherwise whether it is ambiguous.

    The sums of squares are given for each target, as fractions of its total.
    """
    fraction = _compute_explained_fraction(explained, residual_square)
    # An interpolation is untestable.
    is_significant = np.ones(len(fraction), dtype=bool)
    if degrees_of_freedom > 0:
        quantile = fdtri(1, degrees_of_freedom, 1 - _MAX_P_VALUE)
        is_significant = fraction * degrees_of_freedom > max(_MIN_F_STATISTIC, quantile)
        if (is_significant & (fraction >= _MIN_EXPLAINED_FRACTION)).any():
            return True, False
    return False, bool((is_significant & (explained > _MIN_REPORTED_EFFECT**2)).any())


def _compute_explained_fraction(explained: Floats, residual_square: Floats) -> Floats:
    is_measurable = explained > _MIN_FITTED_EFFECT**2
    return is_measurable * explained / np.maximum(residual_square, EPSILON**2)


def _invert_nonsingular_part(factor: RFactor, rounding: RoundingModel) -> Floats:
    """Invert the leading part of the standardized triangle that float64 can resolve.

    Column j of the inverse is direction j: the combination of the first j + 1
    columns that is orthogonal to the first j and has norm 1.
    """
    upper = divide_or_zero(factor.features, rounding.norm)[:, factor.pivots]
    weight_root = rounding.remaining_weight_root
    noise = weight_root * (ROUNDING_ULPS * EPSILON / (weight_root[0] or np.inf))
    size = count_leading_true(np.abs(upper.diagonal()) > noise[: len(upper)])
    inverse = invert_upper(upper[:size, :size])
    scaled = inverse * noise[:size]
    size = count_leading_true(dot_columns(scaled, scaled) < 1)
    return inverse[:size, :size]


def _is_within_bound(
    inverse: Floats, columns: Indices, bound: Floats, rounding: RoundingModel
) -> Mask:
    """Return the directions that an error of `bound` in each column could produce."""
    error = inverse * (bound[columns] / rounding.norm[columns])[:, None]
    error *= rounding.remaining_weight_root[: len(columns)]
    return dot_columns(error, error) >= 1


def _find_candidates(
    inverse: Floats, columns: Indices, rounding: RoundingModel
) -> Mask:
    """Return the directions of a pivoted factor that could be rounding error."""
    is_candidate = _is_within_bound(inverse, columns, rounding.rounding_error, rounding)

    bound = np.minimum(rounding.max_propagated_error, rounding.max_error)
    is_small = _is_within_bound(inverse, columns, bound, rounding)
    length = compute_column_norms(inverse)
    singular_value = 1 / (length * rounding.remaining_weight_root[: len(columns)])
    for j in np.flatnonzero(is_small & ~is_candidate):
        # Measure the gap to the directions that this one needs. An unrelated pair of
        # correlated columns must not close it.
        is_needed = (np.abs(inverse[:j, j]) > length[:j] / 2) & ~is_candidate[:j]
        nearest = singular_value[:j][is_needed].min(initial=singular_value[0])
        # For powers of x far from zero, each singular value is about the square of the
        # last.
        limit = nearest * min(1 / SINGULAR_VALUE_GAP, nearest / _POWER_MARGIN)
        is_candidate[j] = singular_value[j] < limit
    return is_candidate


def _test_candidates(
    factor: RFactor, kept: Indices, candidates: Indices, rounding: RoundingModel
) -> tuple[Indices, Indices]:
    """Return `kept` plus the candidates to fit, and the ambiguous candidates."""
    d, first, matrix = len(rounding.norm), len(kept), factor.matrix
    while True:
        columns = np.concatenate([kept, candidates])
        reduced = factor_columns(matrix, d, columns)
        inverse = _invert_nonsingular_part(reduced, rounding)
        if len(inverse) < first or len(inverse) == len(columns):
            break
        # Remove the first singular column, and any that the earlier ones span.
        rest = compute_column_norms(reduced.features[len(inverse) :, candidates])
        is_new = rest > ROUNDING_ULPS * EPSILON * rounding.norm[candidates]
        is_new[: len(inverse) - first] = True
        is_new[len(inverse) - first] = False
        candidates = candidates[is_new]
    if len(inverse) <= first:
        return kept, candidates[:0]

    y_norm = np.hypot(compute_column_norms(factor.targets), factor.residual_norm)
    residual = np.hypot(reduced.residual_norm, factor.residual_norm)
    is_fitted, is_ambiguous = _eliminate_backward(
        inverse[first:, first:],
        divide_or_zero(reduced.targets[first:], y_norm),
        divide_or_zero(residual, y_norm) ** 2,
        _is_damped_by_penalty(inverse, columns, rounding)[first:],
        rounding.count_degrees_of_freedom(len(columns)),
    )
    return np.concatenate([kept, candidates[is_fitted]]), candidates[is_ambiguous]


def _is_damped_by_penalty(
    inverse: Floats, columns: Indices, rounding: RoundingModel
) -> Mask:
    """Return the directions whose coefficients the L2 penalty keeps bounded."""
    norm, unit = rounding.norm, rounding.unit
    max_norm = (norm * unit).max() / unit
    # How far a new row could plausibly move along each column.
    deviation = np.where(rounding.find_near_constant_columns(), max_norm, norm)
    directions = inverse / norm[columns, None]
    penalty = compute_column_norms(directions * rounding.l2_root[columns, None])
    return penalty**2 >= compute_column_norms(directions * deviation[columns, None])


def _eliminate_backward(
    inverse: Floats,
    targets: Floats,
    residual_square: Floats,
    is_exempt: Mask,
    degrees_of_freedom: float,
) -> tuple[Mask, Mask]:
    """Drop the weakest candidate until all pass. Return the fitted and the ambiguous.

    Removing a column raises the residual by the component of y along that column's
    row of the inverse. y has norm 1.
    """
    is_fitted = np.ones(len(inverse), dtype=bool)
    is_ambiguous = np.zeros(len(inverse), dtype=bool)
    rows = inverse / compute_column_norms(inverse.T)[:, None]
    while (tested := np.flatnonzero(is_fitted & ~is_exempt)).size:
        explained = (rows[tested] @ targets) ** 2
        fraction = _compute_explained_fraction(explained, residual_square)
        weakest = fraction.max(axis=1).argmin()
        j, explained = tested[weakest], explained[weakest]
        is_fitted[j], is_ambiguous[j] = classify_effects(
            explained, residual_square, degrees_of_freedom
        )
        if is_fitted[j]:
            break
        if not is_ambiguous[j]:
            residual_square = residual_square + explained
            degrees_of_freedom += 1
        remaining = rows[is_fitted] - np.outer(rows[is_fitted] @ rows[j], rows[j])
        norms = compute_column_norms(remaining.T)
        rows[is_fitted] = divide_or_zero(remaining, norms[:, None])
    return is_fitted, is_ambiguous


def _project_on_columns(factor: RFactor, kept: Indices) -> tuple[RFactor, Floats]:
    """Project X on the `kept` columns. Also return each column's residual norm."""
    d = factor.features.shape[1]
    # Passing X among the targets makes the factorization report its residuals too.
    matrix = np.hstack([factor.features[:, kept], factor.matrix])
    upper, rotated, _, norms = factor_columns(matrix, len(kept), np.arange(len(kept)))
    rotated[:, kept], norms[kept] = upper, 0.0
    residual_norm = np.hypot(factor.residual_norm, norms[d:])
    return RFactor(rotated[:, :d], rotated[:, d:], kept, residual_norm), norms[:d]


def _find_related_columns(
    factor: RFactor, inverse: Floats, dropped: Indices, rounding: RoundingModel
) -> Indices:
    """Return the `dropped` columns, and the kept columns that nearly reproduce them."""
    dependent = dropped[~rounding.find_near_constant_columns()[dropped]]
    weights = inverse @ (factor.features[:, dependent] / rounding.norm[dependent])
    return np.union1d(dropped, factor.pivots[(np.abs(weights) > 1e-3).any(axis=1)])
