"""The strategy that solves from the sufficient statistics, at any conditioning."""

import numpy as np

from sklearn_gdlr._linalg.array_api import Floats
from sklearn_gdlr._linalg.vectors import EPSILON
from sklearn_gdlr._objectives.parameterization import Parameterization
from sklearn_gdlr._objectives.problem import Problem
from sklearn_gdlr._objectives.refinement import RefinedObjective
from sklearn_gdlr._solvers.config import SolverConfig
from sklearn_gdlr._solvers.conjugate_gradient import (
    ConjugateGradient,
    extend_to_intercept,
)
from sklearn_gdlr._solvers.direct.inverse_hessian import invert_hessian
from sklearn_gdlr._solvers.direct.reduction import reduce_problem
from sklearn_gdlr._solvers.iteration import report_single_step, run_solver
from sklearn_gdlr._solvers.result import FitResult, Status
from sklearn_gdlr._solvers.stopping import NewtonDecrementCriterion

# Limits on the largest variance inflation factor, which is about κ².
_MAX_UNREFINED_INFLATION = 1e4
_MAX_REFINABLE_INFLATION = 1e24
# A small dataset is also refined where a coefficient has lost three digits that matter:
# the columns are strongly correlated, or the fit is almost exact.
_MAX_EAGERLY_REFINED_SIZE = 2**13
_MAX_LOST_PRECISION = 1e3
_STRONG_INFLATION = 100
_ALMOST_EXACT_COST = 1e-4
_EXACT_COST = 1e-28
# A large one is refined only if round-off may exceed this part of a standard error.
_MAX_CHEAP_ROW_COUNT = 2**16
_MAX_CHEAP_SIZE = 2**19
_NEGLIGIBLE_ERROR = 0.01
_DOUBLE_DOUBLE_RESOLUTION = EPSILON / 2**16


class RefinementSolver(ConjugateGradient):
    """Conjugate gradients on corrections to the direct solution."""

    objective: RefinedObjective

    def convert_to_model(self, thetas: Floats) -> Floats:
        return self.objective.convert_to_model(thetas)


def solve_from_factor(problem: Problem, config: SolverConfig) -> FitResult:
    """Solve from the statistics, and refine from the rows if digits were lost."""
    statistics = problem.load_statistics()
    reduced = reduce_problem(problem._replace(statistics=statistics))
    objective, factor, rounding, decision = reduced
    parameterization = objective.parameterization
    inverse = invert_hessian(factor, rounding, decision)
    theta = parameterization.append_intercept(inverse.solution)
    start_cost = objective.compute_model_cost(config.start)
    cost = objective.compute_cost(theta)
    inflation = float(np.vecdot(decision.inverse, decision.inverse).max(initial=1.0))

    weights = statistics.weights
    can_refine = config.can_refine and problem.rows and not weights.is_stiff
    if can_refine and _needs_refinement(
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


def _needs_refinement(
    parameterization: Parameterization,
    theta: Floats,
    cost: Floats,
    inflation: float,
    row_count: int,
) -> bool:
    size = row_count * (len(theta) - 1)
    if inflation > _MAX_REFINABLE_INFLATION:
        return False
    if inflation > _MAX_UNREFINED_INFLATION:
        # The error bound of QR in the fitted values (Higham, 2002, theorem 20.1).
        residual = np.sqrt(2 * cost)
        magnitude = parameterization.compute_term_magnitude(theta)
        error = EPSILON * (magnitude + inflation**0.5 * residual)
        is_negligible = error < _NEGLIGIBLE_ERROR * residual / row_count**0.5
        is_cheap = row_count <= _MAX_CHEAP_ROW_COUNT and size <= _MAX_CHEAP_SIZE
        return is_cheap or not is_negligible.all()
    relative_cost = (cost / parameterization.y_scale**2).min()
    is_noisy = relative_cost > _ALMOST_EXACT_COST
    if size > _MAX_EAGERLY_REFINED_SIZE or (is_noisy and inflation < _STRONG_INFLATION):
        return False
    if relative_cost < _EXACT_COST:  # so that y = 2.5·x + 30 gives exactly those
        return True
    # A term that is small beside the others has fewer correct digits than they do.
    terms = np.abs(theta)
    terms[:-1] *= parameterization.x_rms[:, None]
    intercept = parameterization.convert_to_model(theta)[-1]
    terms[-1] = np.abs(intercept / parameterization.y_unit)
    total = terms.sum(axis=0) + parameterization.y_scale
    return bool(((terms > 0) & (inflation * total > _MAX_LOST_PRECISION * terms)).any())
