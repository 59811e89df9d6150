"""The strategy that solves from the sufficient statistics, at any conditioning."""

import numpy as np

from sklearn_gdlr._linalg.array_api import Floats
from sklearn_gdlr._linalg.vectors import EPSILON
from sklearn_gdlr._objectives.problem import Problem
from sklearn_gdlr._objectives.refinement import RefinedObjective
from sklearn_gdlr._solvers.config import SolverConfig
from sklearn_gdlr._solvers.conjugate_gradient import (
    ConjugateGradient,
    extend_to_intercept,
)
from sklearn_gdlr._solvers.direct.accuracy import needs_refinement
from sklearn_gdlr._solvers.direct.inverse_hessian import invert_hessian
from sklearn_gdlr._solvers.direct.reduction import reduce_problem
from sklearn_gdlr._solvers.direct.regular import solve_if_regular
from sklearn_gdlr._solvers.iteration import report_single_step, run_solver
from sklearn_gdlr._solvers.result import FitResult, Status
from sklearn_gdlr._solvers.stopping import NewtonDecrementCriterion

_DOUBLE_DOUBLE_RESOLUTION = EPSILON / 2**16


class RefinementSolver(ConjugateGradient):
    """Conjugate gradients on corrections to the direct solution."""

    objective: RefinedObjective

    def convert_to_model(self, thetas: Floats) -> Floats:
        return self.objective.convert_to_model(thetas)


def solve_from_factor(problem: Problem, config: SolverConfig) -> FitResult:
    """Solve from the statistics, and refine from the rows if digits were lost."""
    statistics = problem.load_statistics()
    result = solve_if_regular(problem, statistics, config)
    if result:
        return result
    reduced = reduce_problem(problem._replace(statistics=statistics))
    objective, factor, rounding, decision = reduced
    parameterization = objective.parameterization
    inverse = invert_hessian(factor, rounding, decision)
    theta = parameterization.append_intercept(inverse.solution)
    start_cost = objective.compute_model_cost(config.start)
    cost = objective.compute_cost(theta)
    inflation = decision.max_inflation

    weights = statistics.weights
    can_refine = config.can_refine and problem.rows and not weights.is_stiff
    if can_refine and needs_refinement(
        parameterization, theta, cost, inflation, weights.row_count
    ):
        criterion = NewtonDecrementCriterion(
            extend_to_intercept(inverse.multiply_vectors, parameterization),
            _DOUBLE_DOUBLE_RESOLUTION * parameterization.compute_term_magnitude(theta),
            noise=np.inf,
        )
        refined = RefinedObjective(objective, problem.get_rows(), theta, inflation)
        solver = RefinementSolver(refined, criterion, np.zeros_like(theta), start_cost)
        result = run_solver(solver, config)
    else:
        result = FitResult(
            status=Status.CONVERGED,
            model=parameterization.convert_to_model(theta),
            losses=parameterization.convert_to_loss(np.array([start_cost, cost])),
            mean=statistics.mean,
            std=parameterization.user_std,
            previous_model=config.start,
        )
        result = report_single_step(result, config)
    return result._replace(
        rank=decision.rank, ambiguity=decision.ambiguity, statistics=statistics
    )
