"""The strategy that solves from the sufficient statistics, at any conditioning."""

from collections.abc import Iterator
from itertools import repeat

import numpy as np

from sklearn_gdlr._linalg.array_api import Floats
from sklearn_gdlr._linalg.rank import RankDecision
from sklearn_gdlr._linalg.vectors import EPSILON
from sklearn_gdlr._objectives.least_squares import FactoredObjective
from sklearn_gdlr._objectives.problem import Problem
from sklearn_gdlr._objectives.refinement import RefinedObjective
from sklearn_gdlr._solvers.base import Solver, SolverConfig
from sklearn_gdlr._solvers.conjugate_gradient import (
    ConjugateGradient,
    extend_to_intercept,
)
from sklearn_gdlr._solvers.direct.inverse_hessian import invert_hessian
from sklearn_gdlr._solvers.direct.reduction import reduce_problem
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


class DirectSolver(Solver):
    """The first conjugate gradient step, which with an exact factor is the optimum."""

    def __init__(
        self, objective: FactoredObjective, theta: Floats, start: Floats
    ) -> None:
        self.parameterization = objective.parameterization
        self.start = start
        self.start_cost = objective.compute_model_cost(start)
        self.theta = theta
        self.cost = objective.compute_cost(theta)

    def generate_iterates(self) -> Iterator[Floats]:
        return repeat(self.theta)

    def evaluate_iterates(self, thetas: Floats) -> tuple[Floats, Floats]:
        return self.cost[None], np.zeros((1, len(self.cost)))


class RefinementSolver(ConjugateGradient):
    """Conjugate gradients on corrections to the direct solution."""

    objective: RefinedObjective

    def convert_to_model(self, thetas: Floats) -> Floats:
        return self.objective.convert_to_model(thetas)


def build_factor_solver(problem: Problem, config: SolverConfig) -> Solver:
    """Solve from the statistics, and refine from the rows if digits were lost."""
    statistics = problem.load_statistics()
    problem = problem._replace(statistics=statistics)
    objective, factor, rounding, decision = reduce_problem(problem)
    parameterization = objective.parameterization
    inverse = invert_hessian(factor, rounding, decision)
    theta = parameterization.append_intercept(inverse.solution)
    solver: Solver
    solver = direct = DirectSolver(objective, theta, config.start)
    inflation = _compute_max_inflation(decision)
    weights = statistics.weights
    can_refine = config.can_refine and problem.has_all_rows and not weights.is_stiff
    if can_refine and _needs_refinement(direct, inflation, weights.row_count):
        criterion = NewtonDecrementCriterion(
            extend_to_intercept(inverse.multiply_vectors, parameterization),
            _DOUBLE_DOUBLE_RESOLUTION * parameterization.compute_term_magnitude(theta),
            noise=np.inf,
        )
        refined = RefinedObjective(objective, problem.dataset, theta, inflation)
        solver = RefinementSolver(
            refined, criterion, np.zeros_like(theta), config.start, direct.start_cost
        )
    solver.record_rank(decision)
    return solver


def _compute_max_inflation(decision: RankDecision) -> float:
    return float(np.vecdot(decision.inverse, decision.inverse).max(initial=1.0))


def _needs_refinement(direct: DirectSolver, inflation: float, row_count: int) -> bool:
    parameterization = direct.parameterization
    size = row_count * (len(direct.theta) - 1)
    if inflation > _MAX_REFINABLE_INFLATION:
        return False
    if inflation > _MAX_UNREFINED_INFLATION:
        # The error bound of QR in the fitted values (Higham, 2002, theorem 20.1).
        residual = np.sqrt(2 * direct.cost)
        magnitude = parameterization.compute_term_magnitude(direct.theta)
        error = EPSILON * (magnitude + inflation**0.5 * residual)
        is_negligible = error < _NEGLIGIBLE_ERROR * residual / row_count**0.5
        is_cheap = row_count <= _MAX_CHEAP_ROW_COUNT and size <= _MAX_CHEAP_SIZE
        return is_cheap or not is_negligible.all()
    relative_cost = (direct.cost / parameterization.y_scale**2).min()
    is_noisy = relative_cost > _ALMOST_EXACT_COST
    if size > _MAX_EAGERLY_REFINED_SIZE or (is_noisy and inflation < _STRONG_INFLATION):
        return False
    if relative_cost < _EXACT_COST:  # so that y = 2.5·x + 30 gives exactly those
        return True
    # A term that is small beside the others has fewer correct digits than they do.
    terms = np.abs(direct.theta)
    terms[:-1] *= parameterization.x_rms[:, None]
    intercept = parameterization.convert_to_model(direct.theta)[-1]
    terms[-1] = np.abs(intercept / parameterization.y_unit)
    total = terms.sum(axis=0) + parameterization.y_scale
    return bool(((terms > 0) & (inflation * total > _MAX_LOST_PRECISION * terms)).any())
