"""The direct solution of a smooth problem from its sufficient statistics."""

import numpy as np

from sklearn_gdlr._linalg.array_api import Floats
from sklearn_gdlr._linalg.factorization import (
    RFactor,
    append_rows,
    invert_upper,
    solve_upper,
)
from sklearn_gdlr._linalg.minimum_norm import MinimumNormProjector, build_projector
from sklearn_gdlr._linalg.rank import RankDecision
from sklearn_gdlr._linalg.rounding import RoundingModel
from sklearn_gdlr._linalg.vectors import EPSILON, compute_column_norms

# A dropped column is a combination of the kept ones if it lost at most this fraction.
_MAX_DROPPED_FRACTION = 1e-4
# What the minimum-norm solution may change: the residual, and the fitted values.
_MAX_RESIDUAL_GROWTH = 1.0005
_MAX_ROUNDING_CHANGE = 1e-3
_UNPENALIZED_METRIC = EPSILON**0.5  # its square is round-off in the penalty


class InverseHessian:
    """The inverse Hessian of the coefficients, on the directions that are fitted.

    Coefficients are parameterized by those of the pivot columns. A `projector`
    distributes them over the dependent columns.
    """

    def __init__(
        self,
        decision: RankDecision,
        l2_root: Floats,
        projector: MinimumNormProjector | None,
    ) -> None:
        features, targets, self._pivots, _ = decision.factor
        self._projector = projector
        self._feature_count = features.shape[1]
        self._upper = features[:, self._pivots]
        if l2_root.any() and len(self._pivots):
            rows = l2_root[:, None] * self._expand_pivots(np.eye(len(self._pivots)))
            self._upper, targets = append_rows(self._upper, targets, rows)
        self.targets = targets
        self.solution = self._expand_pivots(solve_upper(self._upper, targets))

    def compute_root(self) -> Floats:
        """Return the (d, rank) B with H⁻¹ = B·Bᵀ and `solution` = B·`targets`."""
        return self._expand_pivots(invert_upper(self._upper))

    def multiply_vectors(self, gradient: Floats) -> Floats:
        """Return H⁻¹·gradient."""
        if self._projector:
            gradient = self._projector.project_transpose(gradient)
        half = solve_upper(self._upper, gradient[self._pivots], transpose=True)
        return self._expand_pivots(solve_upper(self._upper, half))

    def _expand_pivots(self, values: Floats) -> Floats:
        coefficients = np.zeros((self._feature_count, values.shape[1]))
        coefficients[self._pivots] = values
        if self._projector:
            return self._projector.project_vectors(coefficients)
        return coefficients


def invert_hessian(
    factor: RFactor, rounding: RoundingModel, decision: RankDecision
) -> InverseHessian:
    """Break ties by minimum norm, unless that would change the fitted values."""
    basic = InverseHessian(decision, rounding.l2_root, None)
    pivots = decision.factor.pivots
    norm = rounding.norm
    if len(pivots) in (0, len(norm)):
        return basic
    is_dependent = (norm > 0) & (decision.dropped_norm <= _MAX_DROPPED_FRACTION * norm)
    is_dependent[pivots] = False
    if not is_dependent.any():
        return basic
    unit = _choose_norm_unit(rounding)[:, None]
    projector = build_projector(decision, np.flatnonzero(is_dependent), norm, unit)
    minimum_norm = InverseHessian(decision, rounding.l2_root, projector)

    def compute_error(coefficients: Floats) -> Floats:
        """Return √(2J), including the round-off that `predict` will add."""
        parts = [
            factor.features @ coefficients - factor.targets,
            factor.residual_norm[None],
            np.hypot(rounding.l2_root, EPSILON * rounding.magnitude)[:, None]
            * coefficients,
        ]
        return compute_column_norms(np.concatenate(parts))

    # An exact fit may also change by the rounding error of X, while that is small.
    error = np.maximum(rounding.rounding_error, 256 * EPSILON * rounding.magnitude)
    tolerance = np.minimum(
        compute_column_norms(error[:, None] * basic.solution),
        _MAX_ROUNDING_CHANGE * compute_column_norms(factor.targets),
    )
    allowed = np.hypot(_MAX_RESIDUAL_GROWTH * compute_error(basic.solution), tolerance)
    is_unchanged = (compute_error(minimum_norm.solution) <= allowed).all()
    return minimum_norm if is_unchanged else basic


def _choose_norm_unit(rounding: RoundingModel) -> Floats:
    """Return the u for which ‖θ / u‖ is to be minimal: the L2 penalty, or else ‖w‖."""
    l2_root = rounding.l2_root
    unit = rounding.unit
    is_penalized = l2_root > 0
    size = rounding.norm * unit
    if not is_penalized.any():
        return unit
    metric = l2_root * unit / (l2_root * unit).max()
    if not is_penalized.all():
        smallest = size[size > 0].min() / size.max() * metric[is_penalized].min()
        metric[~is_penalized] = _UNPENALIZED_METRIC * smallest
    return unit / metric
