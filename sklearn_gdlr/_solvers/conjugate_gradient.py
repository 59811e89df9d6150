"""The preconditioned conjugate gradient method."""

from collections.abc import Iterator

from sklearn_gdlr._linalg.array_api import Floats
from sklearn_gdlr._linalg.vectors import EPSILON, divide_or_zero, dot_columns
from sklearn_gdlr._objectives.least_squares import Objective
from sklearn_gdlr._objectives.parameterization import Parameterization
from sklearn_gdlr._solvers.config import SolverConfig
from sklearn_gdlr._solvers.iteration import Solver, run_solver
from sklearn_gdlr._solvers.result import FitResult
from sklearn_gdlr._solvers.stopping import (
    GradientCriterion,
    NewtonDecrementCriterion,
    Preconditioner,
)


def generate_conjugate_iterates(
    objective: Objective, apply_preconditioner: Preconditioner, theta: Floats
) -> Iterator[Floats]:
    """Minimize along a direction, then make the next direction conjugate to it."""
    direction = -apply_preconditioner(objective.compute_gradient(theta))
    while True:
        theta, hessian_product = objective.minimize_along(theta, direction)
        yield theta
        preconditioned = apply_preconditioner(objective.compute_gradient(theta))
        beta = divide_or_zero(
            dot_columns(preconditioned, hessian_product),
            dot_columns(direction, hessian_product),
        )
        direction = beta * direction - preconditioned


class ConjugateGradient(Solver):
    """Conjugate gradients from `theta`, which with `is_direct` is the first iterate.

    If the preconditioner is a factor of the Hessian, the first step reaches the same
    point from any start. Back substitution gives that point with less round-off.
    """

    def __init__(
        self,
        objective: Objective,
        criterion: GradientCriterion,
        theta: Floats,
        start_cost: Floats,
        *,
        is_direct: bool = True,
    ) -> None:
        self.objective = objective
        self.parameterization = objective.parameterization
        self.start_cost = start_cost
        self._criterion = criterion
        self._theta = theta
        self._is_direct = is_direct

    def generate_iterates(self) -> Iterator[Floats]:
        if self._is_direct:
            yield self._theta
        apply_preconditioner = self._criterion.apply_preconditioner
        yield from generate_conjugate_iterates(
            self.objective, apply_preconditioner, self._theta
        )

    def evaluate_iterates(self, thetas: Floats) -> tuple[Floats, Floats]:
        (theta,) = thetas
        cost = self.objective.compute_cost(theta)
        gradient = self.objective.compute_gradient(theta)
        return cost[None], self._criterion.estimate_distance(cost, gradient)[None]


def correct_solution(
    objective: Objective,
    solve: Preconditioner,
    coefficients: Floats,
    variance_inflation: float,
    config: SolverConfig,
) -> FitResult:
    """Correct `coefficients` from an inexact factor, which `solve` applies."""
    parameterization = objective.parameterization
    theta = parameterization.append_intercept(coefficients)
    round_off = EPSILON * parameterization.compute_term_magnitude(theta)
    magnified = EPSILON * variance_inflation**0.5 * parameterization.y_scale
    noise = 1e3 * round_off + magnified
    preconditioner = extend_to_intercept(solve, parameterization)
    criterion = NewtonDecrementCriterion(preconditioner, 2 * round_off, noise)
    start_cost = objective.compute_model_cost(config.start)
    return run_solver(
        ConjugateGradient(objective, criterion, theta, start_cost), config
    )


def extend_to_intercept(
    solve: Preconditioner, parameterization: Parameterization
) -> Preconditioner:
    """Extend a preconditioner of the centered features to θ."""
    mean = parameterization.constant * parameterization.x_mean

    def apply_preconditioner(gradient: Floats) -> Floats:
        result = gradient.copy()
        result[:-1] = solve(gradient[:-1] - mean[:, None] * gradient[-1])
        result[-1] -= mean @ result[:-1]
        return result

    return apply_preconditioner
