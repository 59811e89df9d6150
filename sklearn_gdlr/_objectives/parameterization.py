"""The change of variables between the user's model (w, b) and a solver's θ."""

from functools import cached_property

import numpy as np

from sklearn_gdlr._data.transform import ColumnTransform, choose_shift, choose_unit
from sklearn_gdlr._linalg.array_api import Floats
from sklearn_gdlr._objectives.penalty import Penalty
from sklearn_gdlr._objectives.problem import Problem
from sklearn_gdlr._statistics.moments import Moments, check_total_weight
from sklearn_gdlr._statistics.sufficient import SufficientStatistics

OUT_OF_RANGE_MESSAGE = (
    "The coefficients are beyond what float64 can hold, because X and y differ so "
    "much in magnitude. Rescale X or y."
)
_MIN_COEFFICIENT_UNIT = 1e-305  # leaves a few digits above the subnormal range


class Parameterization:
    """Parameters θ, of shape (d + 1, k), for shifted and rescaled columns.

    θ stacks w over b. With `is_raw`, X stays as given, which the textbook algorithm
    requires. Units are powers of two, so they change no digit of any iterate.
    `prior_weight` is the weight of earlier rows that share the L2 penalty.
    """

    def __init__(
        self,
        problem: Problem,
        columns: SufficientStatistics | Moments,
        *,
        is_raw: bool = False,
        prior_weight: float = 0.0,
    ) -> None:
        d = problem.feature_count
        self._regularization = problem.regularization
        self.total_weight = check_total_weight(columns)
        self.has_intercept = bool(problem.fit_intercept)
        self.constant = float(problem.fit_intercept)  # the feature that b multiplies
        mean = columns.mean
        std = columns.std
        rms = np.hypot(mean, std)
        if not rms.max() < np.inf:
            raise ValueError(
                "The range of a column exceeds what float64 can hold. Divide X or y "
                "by a large number."
            )
        self.user_mean = mean
        self.user_std = std
        self._penalty_scale = self._regularization.get_scale(std[:d])
        weight = prior_weight + self.total_weight
        l2_root = self._regularization.l2**0.5 / weight**0.5
        self._l2_root = l2_root * self._penalty_scale

        # Far from zero, subtracting the mean is exact and prevents cancellation.
        # Near zero it would be neither exact nor necessary.
        is_shifted = problem.fit_intercept and not is_raw
        shift = choose_shift(mean, std, threshold=8 if is_shifted else np.inf)
        magnitude = np.concatenate([np.maximum(rms[:d], self._l2_root), rms[d:]])
        unit = choose_unit(magnitude)
        if is_raw:
            unit[:d] = 1.0
        elif not l2_root and unit[d:].min() / unit[:d].max() < _MIN_COEFFICIENT_UNIT:
            raise ValueError(OUT_OF_RANGE_MESSAGE)
        self.transform = ColumnTransform(shift, unit)
        self.x_unit = unit[:d, None]
        self.y_unit = unit[d:]

        offset = ((mean - shift) + columns.mean_error) / unit
        shift = shift / unit
        std = std / unit
        rms = rms / unit
        self.x_shift = shift[:d]
        self.y_shift = shift[d:]
        self.x_mean = offset[:d]
        self.y_mean = offset[d:]
        self.x_std = std[:d]
        self.x_rms = rms[:d]
        self.y_rms = rms[d:]  # before the shift
        # What `tol` is relative to: the standard deviation of y, else its RMS, else 1.
        self.y_scale = np.where(std[d:] > 0, std[d:], self.y_rms + (self.y_rms == 0))

    @property
    def x_norm(self) -> Floats:
        """The RMS of each feature, about its mean if there is an intercept."""
        return self.x_std if self.has_intercept else self.x_rms

    @property
    def x_shifted_rms(self) -> Floats:
        """The RMS of each feature after the shift."""
        return np.hypot(self.x_mean, self.x_std)

    @property
    def zero_model_cost(self) -> Floats:
        """J of w = 0 and b = 0."""
        return self.y_rms**2 / 2

    @cached_property
    def penalty(self) -> Penalty:
        """The problem's regularization as a function of θ. It exempts the intercept."""
        l1, l2, _, bounds = self._regularization
        l2_root = np.zeros((len(self.x_unit) + 1, 1))
        l2_root[:-1, 0] = self._l2_root / self.x_unit[:, 0]
        l1_weight, lower, upper = np.empty((3, len(l2_root), len(self.y_unit)))
        l1_weight[:] = 0.0
        lower[:] = -np.inf
        upper[:] = np.inf
        if l1:
            l1_weight[:-1] = (l1 * self._penalty_scale / self.x_unit.T).T / self.y_unit
        if bounds:
            lower[:-1] = bounds[0][:, None] * self.x_unit / self.y_unit
            upper[:-1] = bounds[1][:, None] * self.x_unit / self.y_unit
        is_smooth = self._regularization.is_smooth
        return Penalty(l2_root, l1_weight, lower, upper, l2 > 0, is_smooth)

    def convert_to_model(self, theta: Floats) -> Floats:
        """Return θ, or a stack of them, in the user's units."""
        model = np.empty_like(theta)
        coefficients = theta[..., :-1, :]
        model[..., :-1, :] = coefficients * (self.y_unit / self.x_unit)
        intercept = theta[..., -1, :] + (self.y_shift - self.x_shift @ coefficients)
        model[..., -1, :] = intercept * self.y_unit
        return model

    def convert_to_loss(self, costs: Floats) -> Floats:
        """Return J in the user's units, summed over the targets."""
        return np.vecdot(costs * self.y_unit, self.y_unit)

    def convert_from_model(self, model: Floats) -> Floats:
        """Return the θ of a model in the user's units."""
        theta = model / self.y_unit
        theta[:-1] *= self.x_unit
        theta[-1] += self.x_shift @ theta[:-1] - self.y_shift
        return theta

    def append_intercept(self, coefficients: Floats) -> Floats:
        """Return the θ with these coefficients and the optimal intercept."""
        intercept = self.constant * (self.y_mean - self.x_mean @ coefficients)
        return np.concatenate([coefficients, intercept[..., None, :]], axis=-2)

    def extend_directions(self, directions: Floats) -> Floats:
        """Append the change of the optimal intercept along each direction."""
        return np.vstack([directions, -self.constant * self.x_mean @ directions])

    def compute_term_magnitude(self, theta: Floats) -> Floats:
        """Return the magnitude of the terms of a residual, which sets its round-off."""
        terms = self.x_shifted_rms @ np.abs(theta[:-1])
        return terms + np.abs(self.y_mean) + self.y_scale
