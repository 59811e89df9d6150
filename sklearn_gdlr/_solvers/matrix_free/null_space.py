"""Estimate the null space and the smallest singular value of X, without a factor.

This is a randomized probing method. A probe is a run of conjugate gradients with
y = 0 from a random point. It converges to the point's component in the null space, and
its steps reveal small singular values.
"""

from itertools import islice
from typing import NamedTuple

import numpy as np

from sklearn_gdlr._data.dataset import Dataset
from sklearn_gdlr._linalg.array_api import Floats
from sklearn_gdlr._linalg.rounding import ROUNDING_ULPS
from sklearn_gdlr._linalg.vectors import EPSILON, compute_column_norms, divide_or_zero
from sklearn_gdlr._objectives.least_squares import MatrixFreeObjective
from sklearn_gdlr._objectives.parameterization import Parameterization
from sklearn_gdlr._solvers.conjugate_gradient import (
    extend_to_intercept,
    generate_conjugate_iterates,
)
from sklearn_gdlr._solvers.stopping import Preconditioner

ZERO_NORM_TOL = 1e-4
"""A probe starts with a component of about 1 in every direction, and vanishes here."""

SAFETY_FACTOR = 10
_NULL_SINGULAR_VALUE = 1e-13
_MIN_COMPONENT = 1e-8
_MIN_COST_DECREASE = 1e-8  # relative; a smaller one is mostly cancellation


class NullSpaceEstimate(NamedTuple):
    """What some probes found, for standardized columns."""

    vectors: Floats  # (d, n); zero where a probe vanished
    smallest_singular_value: float  # outside the null space
    weakest_direction: Floats  # (d,): a unit vector with about that singular value
    has_converged: bool


def build_jacobi_preconditioner(scale: Floats) -> Preconditioner:
    """Divide by scale², and freeze the columns whose scale is zero."""
    inverse = divide_or_zero(1.0, scale) ** 2
    return lambda gradient: inverse * gradient


def estimate_null_space(
    dataset: Dataset,
    parameterization: Parameterization,
    scale: Floats,
    start: Floats,
    max_iter: int,
) -> NullSpaceEstimate:
    """Run a probe from each column of `start`."""
    objective = MatrixFreeObjective(parameterization, dataset, is_homogeneous=True)
    jacobi = extend_to_intercept(build_jacobi_preconditioner(scale), parameterization)
    theta = parameterization.extend_directions(divide_or_zero(start, scale))
    is_active = np.ones(start.shape[1], dtype=bool)
    iterates = generate_conjugate_iterates(
        objective, lambda g: jacobi(g) * is_active, theta
    )

    singular_value = 1.0
    weakest = np.zeros(len(scale))
    cost = objective.compute_cost(theta)
    for updated in islice(iterates, max_iter):
        # An exact line search lowers J by half the curvature along the step.
        previous_cost = cost
        cost = objective.compute_cost(updated)
        decrease = previous_cost - cost
        steps = (updated - theta)[:-1] * scale
        lengths = np.linalg.norm(steps, axis=0)
        is_valid = is_active & (decrease > _MIN_COST_DECREASE * cost) & (lengths > 0)
        values = np.where(is_valid, np.sqrt(2 * decrease) / lengths, np.inf)
        probe = values.argmin()
        if values[probe] < singular_value:
            singular_value = float(values[probe])
            weakest = steps[:, probe] / lengths[probe]
        theta = updated
        vectors = theta[:-1] * scale
        norm = np.linalg.norm(vectors, axis=0)
        residual = np.sqrt(2 * cost)
        magnitude = compute_column_norms(theta[:-1] * parameterization.x_rms[:, None])
        round_off = ROUNDING_ULPS * EPSILON * magnitude
        is_null = residual <= _NULL_SINGULAR_VALUE * norm + round_off
        is_active &= (norm > ZERO_NORM_TOL) & ~is_null
        if not is_active.any():
            break
    else:
        singular_value = min(singular_value, float((residual / norm)[is_active].min()))
    error = np.maximum(_MIN_COMPONENT, SAFETY_FACTOR * residual / singular_value)
    vectors[(np.abs(vectors) <= error) | (norm <= ZERO_NORM_TOL)] = 0.0
    return NullSpaceEstimate(vectors, singular_value, weakest, not is_active.any())
