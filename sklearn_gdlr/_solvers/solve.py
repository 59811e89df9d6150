"""The one entry point of the solvers: `solve_problem`."""

from collections.abc import Callable

import numpy as np

from sklearn_gdlr._objectives.problem import Problem
from sklearn_gdlr._solvers.config import SolverConfig
from sklearn_gdlr._solvers.descent.gradient_descent import BatchGradientDescent
from sklearn_gdlr._solvers.descent.learning_rate import LearningRateSolver
from sklearn_gdlr._solvers.descent.minibatch import MiniBatchGradientDescent
from sklearn_gdlr._solvers.descent.momentum import MomentumGradientDescent
from sklearn_gdlr._solvers.direct.cholesky import solve_by_cholesky
from sklearn_gdlr._solvers.direct.factored import solve_from_factor
from sklearn_gdlr._solvers.direct.row_gram import solve_by_row_gram
from sklearn_gdlr._solvers.iteration import run_solver
from sklearn_gdlr._solvers.matrix_free.jacobi import JacobiSolver
from sklearn_gdlr._solvers.nonsmooth.constrained import solve_by_active_set
from sklearn_gdlr._solvers.nonsmooth.working_set import solve_by_working_set
from sklearn_gdlr._solvers.plan import (
    can_factor,
    select_plan,
    should_descend_on_statistics,
)
from sklearn_gdlr._solvers.result import FitResult
from sklearn_gdlr._solvers.robust.newton import solve_by_newton
from sklearn_gdlr._solvers.robust.quantile import solve_by_interior_point

LEARNING_RATE_SOLVERS: dict[str, type[LearningRateSolver]] = {
    "batch": BatchGradientDescent,
    "momentum": MomentumGradientDescent,
    "minibatch": MiniBatchGradientDescent,
}


def solve_problem(problem: Problem, config: SolverConfig) -> FitResult:
    """Return the result of the first planned strategy that does not decline.

    The textbook update θ ← θ - α·∇J(θ) is in `descent/gradient_descent.py`.
    """
    config = config._replace(start=problem.regularization.clip_model(config.start))
    for strategy in select_plan(problem, config):
        result = _STRATEGIES[strategy](problem, config)
        if result is not None:
            return result._replace(strategy=strategy)
    raise AssertionError("The last strategy of a plan never declines.")


def find_optimum(problem: Problem, *, can_refine: bool = True) -> FitResult:
    """Solve with the default solver and settings."""
    start = np.zeros((problem.feature_count + 1, problem.target_count))
    return solve_problem(problem, SolverConfig(start, can_refine=can_refine))


def _solve_by_descent(problem: Problem, config: SolverConfig) -> FitResult:
    """Descend with a learning rate. The default solver's optimum is its reference."""
    if not config.is_chunk and should_descend_on_statistics(problem.get_rows()):
        problem = problem.add_statistics()
    solver = LEARNING_RATE_SOLVERS[config.name](problem, config)
    # A fixed number of passes needs the optimum only if it may have come within tol.
    is_deferred = not (config.stop_early or problem.statistics or config.is_chunk)
    if not (config.is_chunk or is_deferred):
        solver.set_reference(find_optimum(problem, can_refine=False))
    result = run_solver(solver, config)
    if is_deferred and solver.may_have_converged(result):
        solver.set_reference(find_optimum(problem, can_refine=False))
        result = solver.update_status(result)
    report = solver.build_report(result)
    return result._replace(descent=report, statistics=problem.statistics)


def _solve_by_jacobi(problem: Problem, config: SolverConfig) -> FitResult | None:
    """Decline if a factor fits in memory, and convergence or the rank rule needs it."""
    solver = JacobiSolver(problem, config)
    needs_factor = len(solver.ambiguity.fitted) or not solver.null_space.has_converged
    if needs_factor and can_factor(problem.get_rows()):
        return None
    return run_solver(solver, config)


_STRATEGIES: dict[str, Callable[[Problem, SolverConfig], FitResult | None]] = {
    "descent": _solve_by_descent,
    "factor": solve_from_factor,
    "row Gram": solve_by_row_gram,
    "Cholesky": solve_by_cholesky,
    "Jacobi": _solve_by_jacobi,
    "active set": solve_by_active_set,
    "working set": solve_by_working_set,
    "Newton": solve_by_newton,
    "interior point": solve_by_interior_point,
}
