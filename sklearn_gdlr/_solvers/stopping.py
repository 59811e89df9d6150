"""Stopping criteria. Each estimates the distance √(2(J - J*)) to the optimum."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from sklearn_gdlr._linalg.array_api import Floats
from sklearn_gdlr._linalg.vectors import EPSILON, dot_columns
from sklearn_gdlr._objectives.least_squares import FactoredObjective, Objective

type Preconditioner = Callable[[Floats], Floats]

_MIN_COST_DIFFERENCE = 1e-10  # relative; a smaller one is mostly cancellation


class SuboptimalityCriterion:
    """Compares iterates with the optimum, once `set_optimum` has provided it."""

    def __init__(self, objective: Objective, *, is_chunk: bool) -> None:
        self._objective = objective
        self._is_chunk = is_chunk
        self._optimum: Floats | None = None

    def set_optimum(self, model: Floats) -> None:
        """Set the optimum, given in the user's units."""
        self._optimum = self._objective.parameterization.convert_from_model(model)
        self._optimal_cost = self._objective.compute_cost(self._optimum)
        self._optimal_gradient = self._objective.compute_gradient(self._optimum)

    def evaluate_iterates(self, thetas: Floats) -> tuple[Floats, Floats]:
        """Return J and the distance, by iterate and target."""
        objective = self._objective
        if isinstance(objective, FactoredObjective):
            cost = objective.compute_cost(thetas)
        else:
            cost = objective.compute_cost(thetas[0])[None]
        if self._optimum is None:
            # J* ≥ 0 bounds the distance, but a chunk says nothing of the other rows.
            return cost, cost + np.inf if self._is_chunk else np.sqrt(2 * cost)

        difference = thetas - self._optimum
        if isinstance(objective, FactoredObjective):
            square = objective.compute_curvature(difference)
        elif (cost - self._optimal_cost > _MIN_COST_DIFFERENCE * cost).all():
            return cost, np.sqrt(2 * (cost - self._optimal_cost))
        else:
            square = objective.multiply_hessian(difference[0])[0][None]
        if not objective.penalty.is_smooth:
            l1_change = objective.penalty.l1 * (np.abs(thetas) - np.abs(self._optimum))
            linear = (self._optimal_gradient * difference + l1_change).sum(axis=1)
            square = square + 2 * np.maximum(linear, 0.0)
        return cost, np.sqrt(square)


class GradientCriterion(Protocol):
    """A criterion of the conjugate gradient solver, which also preconditions it.

    It reports zero once round-off hides the remaining distance.
    """

    def apply_preconditioner(self, gradient: Floats) -> Floats:
        """Return an approximation of H⁻¹·gradient."""

    def estimate_distance(self, cost: Floats, gradient: Floats) -> Floats:
        """Return the distance of each target."""


class NewtonDecrementCriterion:
    """With a factor of the Hessian H, the distance is √(gᵀH⁻¹g).

    A distance up to `resolution` is round-off. So is one up to `noise`, once a step
    has failed to halve it.
    """

    def __init__(
        self, preconditioner: Preconditioner, resolution: Floats, noise: Floats | float
    ) -> None:
        self._preconditioner = preconditioner
        self._resolution = resolution
        self._noise = noise
        self._smallest = np.full_like(resolution, np.inf)
        self._cached: tuple[Floats, Floats] | None = None

    def apply_preconditioner(self, gradient: Floats) -> Floats:
        if self._cached is None or self._cached[0] is not gradient:
            self._cached = gradient, self._preconditioner(gradient)
        return self._cached[1]

    def estimate_distance(self, cost: Floats, gradient: Floats) -> Floats:
        distance = _compute_norm(gradient, self.apply_preconditioner)
        has_stalled = (distance > self._smallest / 2) & (distance <= self._noise)
        distance[has_stalled | (distance <= self._resolution)] = 0.0
        self._smallest = np.minimum(self._smallest, distance)
        return distance


class GradientNormCriterion:
    """Without a factor, the distance is at most ‖g‖ / (smallest singular value).

    `metric` defines the norm.
    """

    def __init__(
        self,
        preconditioner: Preconditioner,
        metric: Preconditioner,
        smallest_singular_value: float,
        y_scale: Floats,
    ) -> None:
        self._preconditioner = preconditioner
        self._metric = metric
        self._singular_value = smallest_singular_value
        self._y_scale = y_scale
        self._round_off: Floats | None = None
        self._is_active = np.ones(len(y_scale), dtype=bool)

    def apply_preconditioner(self, gradient: Floats) -> Floats:
        # A converged target is frozen, or it would fit round-off in the null space.
        return self._preconditioner(gradient) * self._is_active

    def estimate_distance(self, cost: Floats, gradient: Floats) -> Floats:
        norm = _compute_norm(gradient, self._metric)
        if self._round_off is None:
            self._round_off = 8 * EPSILON * (norm + self._y_scale)
        residual_rms = np.sqrt(2 * cost)  # J* ≥ 0, so this bounds the distance too
        self._is_active &= norm > self._round_off
        return np.minimum(norm / self._singular_value, residual_rms) * self._is_active


def _compute_norm(gradient: Floats, metric: Preconditioner) -> Floats:
    return np.sqrt(np.abs(dot_columns(gradient, metric(gradient))))
