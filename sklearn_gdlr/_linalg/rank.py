"""The rank rule: least squares is the answer, unless a direction is rounding error.

X alone cannot tell rounding error from a small real quantity. So a direction that is
small enough (a candidate) is tested against y, and any remaining doubt is reported.
docs/solvers.md states the rule for users.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from sklearn_gdlr._linalg.array_api import Floats, Indices, Mask
from sklearn_gdlr._linalg.factorization import (
    RFactor,
    count_leading_true,
    factor_columns,
    factor_qr,
    invert_upper,
)
from sklearn_gdlr._linalg.rounding import ROUNDING_ULPS, SMALL_SIZE, RoundingModel
from sklearn_gdlr._linalg.vectors import (
    EPSILON,
    compute_column_norms,
    divide_or_zero,
    dot_columns,
)

_SINGULAR_VALUE_GAP = 1e4  # powers of x have small singular values too, but no gap
_MAX_P_VALUE = 1e-3  # for all candidates together
# On repeated rows rounding error is a hash of the row, and can pass any F test. A
# strong effect also explains this fraction of the residual sum of squares.
_STRONG_FRACTION = 0.5
_MIN_EFFECT = 1e-12  # relative to the norm of y; a smaller one is round-off
_MIN_NAMED_WEIGHT = 0.01  # of a column in a direction, relative to the largest


class RankAmbiguity(NamedTuple):
    """The columns of the directions that may be either real or rounding error."""

    dropped: Indices = np.empty(0, dtype=np.intp)
    fitted: Indices = np.empty(0, dtype=np.intp)


class RankDecision(NamedTuple):
    """A factor of full row rank, without the directions that are rounding error."""

    factor: RFactor
    inverse: Floats  # (rank, rank): of the factor's triangle, columns standardized
    dropped_norm: Floats  # (d,): the part of each column that was removed
    is_tiny: Mask  # (d,): the columns whose whole variation could be rounding error
    has_candidates: bool = False  # whether y was consulted
    ambiguity: RankAmbiguity = RankAmbiguity()

    @property
    def rank(self) -> int:
        """The number of directions that are fitted."""
        return len(self.inverse)

    @property
    def max_inflation(self) -> float:
        """The largest variance inflation factor of a fitted column, and at least 1."""
        return float(np.vecdot(self.inverse, self.inverse).max(initial=1.0))


def decide_rank(factor: RFactor, rounding: RoundingModel) -> RankDecision:
    """Remove the directions of `factor` that are taken for rounding error."""
    features = factor.features
    max_error = rounding.max_error
    is_tiny = rounding.find_tiny_columns(lambda j: features[:, j] @ features)
    is_tiny |= max_error == 1

    def has_candidates(inverse: Floats, columns: Indices) -> bool:
        inflation = np.vecdot(inverse, inverse)
        return bool(is_tiny.any() or max_error[columns] ** 2 @ inflation >= 1)

    inverse = _invert_resolved_part(factor, rounding)
    if len(inverse) == len(factor.pivots) and not has_candidates(
        inverse, factor.pivots
    ):
        return RankDecision(factor, inverse, np.zeros(len(is_tiny)), is_tiny)

    priority = np.where(is_tiny, SMALL_SIZE, 1.0)  # real columns explain y first
    pivoted = factor_qr(factor.matrix, len(is_tiny), priority)
    pivoted = pivoted.add_residual(factor.residual_norm)
    inverse = _invert_resolved_part(pivoted, rounding)
    kept = pivoted.pivots[: len(inverse)]
    ambiguity = RankAmbiguity()
    is_candidate = np.zeros(len(kept), dtype=bool)
    if has_candidates(inverse, kept):
        is_candidate, is_fitted, ambiguity = _judge_directions(
            pivoted, inverse, is_tiny, rounding
        )
        kept = kept[is_fitted]
    reduced, dropped_norm = _project_on_columns(pivoted, kept)
    if len(kept) < len(inverse):
        inverse = invert_upper(reduced.features[:, kept] / rounding.norm[kept])
    return RankDecision(
        reduced, inverse, dropped_norm, is_tiny, bool(is_candidate.any()), ambiguity
    )


def _judge_directions(
    factor: RFactor, inverse: Floats, is_tiny: Mask, rounding: RoundingModel
) -> tuple[Mask, Mask, RankAmbiguity]:
    """Return the candidates, the directions to fit, and those that remain in doubt."""
    columns = factor.pivots[: len(inverse)]
    is_rounding, is_doubtful = _classify_directions(inverse, columns, rounding)
    is_doubtful |= is_tiny[columns] & ~is_rounding
    sensitivity, is_damped = _assess_new_rows(inverse, columns, is_tiny, rounding)
    is_candidate = (is_rounding | is_doubtful) & ~is_damped
    if not is_candidate.any():
        return is_candidate, ~is_candidate, RankAmbiguity()
    is_significant, is_strong = _test_effects(factor, inverse, is_candidate, rounding)
    is_fitted = ~is_candidate | is_strong | (is_doubtful & is_significant)
    is_ambiguous = is_candidate & ~is_strong & (is_doubtful | is_significant)
    is_named = sensitivity > _MIN_NAMED_WEIGHT * sensitivity.max(axis=0)
    ambiguity = RankAmbiguity(
        dropped=np.sort(columns[is_named @ (is_ambiguous & ~is_fitted)]),
        fitted=np.sort(columns[is_named @ (is_ambiguous & is_fitted)]),
    )
    return is_candidate, is_fitted, ambiguity


def _invert_resolved_part(factor: RFactor, rounding: RoundingModel) -> Floats:
    """Invert the leading part of the standardized triangle that float64 can resolve.

    Column j of the inverse is direction j: the combination of the first j + 1
    columns that is orthogonal to the first j and has norm 1.
    """
    upper = divide_or_zero(factor.features, rounding.norm)[:, factor.pivots]
    weight_root = rounding.remaining_weight_root
    noise = weight_root * (ROUNDING_ULPS * EPSILON / weight_root[0])
    size = count_leading_true(np.abs(upper.diagonal()) > noise[: len(upper)])
    inverse = invert_upper(upper[:size, :size])
    scaled = inverse * noise[:size]
    size = count_leading_true(dot_columns(scaled, scaled) < 1)
    return inverse[:size, :size]


def _classify_directions(
    inverse: Floats, columns: Indices, rounding: RoundingModel
) -> tuple[Mask, Mask]:
    """Return the directions that are rounding error, and those that are doubtful."""
    weight_root = rounding.remaining_weight_root
    directions = inverse * (weight_root[: len(columns)] / weight_root[0])

    def find_explained(relative_error: Floats) -> Mask:
        return compute_column_norms(directions * relative_error[columns, None]) >= 1

    is_rounding = find_explained(rounding.relative_error)
    is_candidate = is_rounding.copy()
    length = compute_column_norms(directions)  # 1 / singular value
    for j in np.flatnonzero(find_explained(rounding.hidden_error) & ~is_rounding):
        # The gap is to the directions that this one builds on. An unrelated pair of
        # correlated columns must not close it.
        is_related = (np.abs(directions[:j, j]) > length[:j] / 2) & ~is_candidate[:j]
        nearest = length[:j][is_related].max(initial=length[0])
        is_candidate[j] = length[j] > _SINGULAR_VALUE_GAP * nearest
    is_scaled_float32 = find_explained(rounding.hidden_error * rounding.is_float32)
    is_rounding |= is_candidate & is_scaled_float32
    return is_rounding, is_candidate & ~is_rounding


def _assess_new_rows(
    inverse: Floats, columns: Indices, is_tiny: Mask, rounding: RoundingModel
) -> tuple[Floats, Mask]:
    """Return how far each column of a new row could plausibly move each direction.

    Also return the directions for which the L2 penalty makes that harmless.
    """
    widest = rounding.unweighted_norm.max() / rounding.unit
    deviation = np.where(is_tiny, np.maximum(widest, rounding.magnitude), rounding.norm)
    directions = inverse / rounding.norm[columns, None]
    sensitivity = np.abs(directions) * deviation[columns, None]
    penalty = compute_column_norms(directions * rounding.l2_root[columns, None])
    return sensitivity, penalty**2 >= compute_column_norms(sensitivity)


def _test_effects(
    factor: RFactor, inverse: Floats, is_candidate: Mask, rounding: RoundingModel
) -> tuple[Mask, Mask]:
    """Return the directions that are significant, and strong, for any target.

    A column's effect is the larger of what it adds to the earlier columns and what it
    adds to all others, since correlated candidates can hide either.
    """
    rank = len(inverse)
    targets = np.vstack([factor.targets, factor.residual_norm])
    targets = divide_or_zero(targets, compute_column_norms(targets))
    residual = np.maximum(compute_column_norms(targets[rank:]), EPSILON)
    partial = inverse @ targets[:rank] / compute_column_norms(inverse.T)[:, None]
    effect = np.maximum(np.abs(targets[:rank]), np.abs(partial))
    fraction = (effect > _MIN_EFFECT) * (effect / residual) ** 2
    fraction = fraction.max(axis=1)
    if rank >= rounding.row_count:  # an interpolation can rule out no effect
        return fraction > 0, np.zeros(rank, dtype=bool)
    degrees_of_freedom = max(rounding.effective_row_count - rank, 1)
    p_value = fdtrc(1, degrees_of_freedom, fraction * degrees_of_freedom)
    is_significant = p_value * is_candidate.sum() * len(residual) < _MAX_P_VALUE
    return is_significant, is_significant & (fraction >= _STRONG_FRACTION)


def _project_on_columns(factor: RFactor, kept: Indices) -> tuple[RFactor, Floats]:
    """Project X on the `kept` columns. Also return each column's residual norm."""
    rank = len(kept)
    d = factor.features.shape[1]
    if not np.array_equal(kept, factor.pivots[:rank]):
        order = np.concatenate([kept, np.setdiff1d(factor.pivots, kept)])
        reordered = factor_columns(factor.matrix, d, order)
        factor = reordered.add_residual(factor.residual_norm)
    features, targets, _, residual_norm = factor
    reduced = RFactor(features[:rank], targets[:rank], kept, residual_norm)
    reduced = reduced.add_residual(compute_column_norms(targets[rank:]))
    return reduced, compute_column_norms(features[rank:])
