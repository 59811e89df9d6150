"""The L1 penalty, the L2 penalty and the bounds on the coefficients."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from sklearn_gdlr._linalg.array_api import Floats, Indices, get_namespace
from sklearn_gdlr._linalg.vectors import dot_columns


class Regularization(NamedTuple):
    """l1·‖scale·w‖₁ + l2·‖scale·w‖² / (2m), with w within `bounds`, in user units."""

    l1: float = 0.0
    l2: float = 0.0
    scale: Floats | float | Literal["std"] = 1.0
    bounds: tuple[Floats, Floats] | None = None

    @property
    def is_smooth(self) -> bool:
        """Whether the penalized cost is quadratic."""
        return not self.l1 and self.bounds is None

    def get_scale(self, std: Floats) -> Floats | float:
        """Return `scale`, for features with these standard deviations."""
        if isinstance(self.scale, str):
            return np.where(std > 0, std, 1.0)
        return self.scale

    def clip_model(self, model: Floats) -> Floats:
        """Return the model (w over b) with its coefficients within the bounds."""
        if self.bounds is None:
            return model
        return np.vstack([np.clip(model[:-1].T, *self.bounds).T, model[-1]])

    def select_columns(self, columns: Indices) -> Regularization:
        """Return the regularization of some features."""
        scale = self.scale
        bounds = self.bounds
        scale = scale[columns] if isinstance(scale, np.ndarray) else scale
        bounds = bounds and (bounds[0][columns], bounds[1][columns])
        return self._replace(scale=scale, bounds=bounds)


class Penalty(NamedTuple):
    """Σ l1·|θ| + Σ (l2_root·θ)² / 2 for lower ≤ θ ≤ upper, in a solver's units.

    Each array has a row for each parameter, and broadcasts over the targets.
    """

    l2_root: Floats
    l1: Floats
    lower: Floats
    upper: Floats
    has_l2: bool
    is_smooth: bool

    def compute_value(self, theta: Floats) -> Floats | float:
        """Return the penalty of each target."""
        return self.compute_l1_value(theta) + self.compute_l2_value(theta)

    def compute_l1_value(self, theta: Floats) -> Floats | float:
        """Return the L1 term of each target."""
        return 0.0 if self.is_smooth else dot_columns(self.l1, np.abs(theta))

    def compute_l2_value(self, theta: Floats) -> Floats | float:
        """Return the L2 term of each target."""
        if not self.has_l2:
            return 0.0
        scaled = self.l2_root * theta
        return dot_columns(scaled, scaled) / 2

    def add_l2_gradient(self, gradient: Floats, theta: Floats) -> Floats:
        """Add the gradient of the L2 term to `gradient`, in place."""
        if self.has_l2:
            gradient += self.l2_root**2 * theta
        return gradient

    def apply_proximal_operator(self, theta: Floats, step: Floats | float) -> Floats:
        """Soft-threshold by `step`·l1 and clip to the bounds, if there are any."""
        if self.is_smooth:
            return theta
        xp = get_namespace(theta)
        threshold = step * self.l1
        shrunk = theta - xp.minimum(xp.maximum(theta, -threshold), threshold)
        return xp.minimum(xp.maximum(shrunk, self.lower), self.upper)

    def compute_kkt_residual(self, theta: Floats, gradient: Floats) -> Floats:
        """Return the subgradient of minimum norm, which is zero at the optimum.

        `gradient` is that of the smooth terms.
        """
        right = gradient + np.where(theta >= 0, self.l1, -self.l1)
        left = gradient + np.where(theta > 0, self.l1, -self.l1)
        can_rise = theta < self.upper
        can_fall = theta > self.lower
        return np.minimum(right, 0.0) * can_rise + np.maximum(left, 0.0) * can_fall

    def map_arrays(self, function: Callable[[Floats], Floats]) -> Penalty:
        """Return the penalty with `function` applied to each of its arrays."""
        l2_root, l1, lower, upper = map(function, self[:4])
        return Penalty(l2_root, l1, lower, upper, self.has_l2, self.is_smooth)

    def select_rows(self, rows: Indices | slice) -> Penalty:
        """Return the penalty of some parameters."""
        return self.map_arrays(lambda array: array[rows])

    def select_target(self, target: int) -> Penalty:
        """Return the penalty of one target, with 1-D arrays."""
        return self.map_arrays(lambda array: array[:, target % array.shape[1]])

    def scale_parameters(self, factor: Floats) -> Penalty:
        """Return the same penalty as a function of `factor`·θ."""
        l2_root, l1, lower, upper, *flags = self
        return Penalty(
            l2_root / factor, l1 / factor, lower * factor, upper * factor, *flags
        )
