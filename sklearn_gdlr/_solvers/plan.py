"""The choice of algorithm: the user's, or the first in `STRATEGIES` that accepts."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sklearn_gdlr._data.dataset import Dataset
from sklearn_gdlr._objectives.problem import Problem
from sklearn_gdlr._solvers.base import Solver, SolverConfig
from sklearn_gdlr._solvers.descent.gradient_descent import BatchGradientDescent
from sklearn_gdlr._solvers.descent.learning_rate import LearningRateSolver
from sklearn_gdlr._solvers.descent.minibatch import MiniBatchGradientDescent
from sklearn_gdlr._solvers.descent.momentum import MomentumGradientDescent
from sklearn_gdlr._solvers.direct.cholesky import build_cholesky_solver
from sklearn_gdlr._solvers.direct.factored import build_factor_solver
from sklearn_gdlr._solvers.direct.row_gram import build_row_gram_solver
from sklearn_gdlr._solvers.iteration import run_solver
from sklearn_gdlr._solvers.matrix_free.jacobi import JacobiSolver
from sklearn_gdlr._solvers.nonsmooth.constrained import ActiveSetSolver
from sklearn_gdlr._solvers.nonsmooth.working_set import WorkingSetSolver
from sklearn_gdlr._statistics.sufficient import MAX_FACTOR_FEATURES

LEARNING_RATE_SOLVERS: dict[str, type[LearningRateSolver]] = {
    "batch": BatchGradientDescent,
    "momentum": MomentumGradientDescent,
    "minibatch": MiniBatchGradientDescent,
}

_MIN_CHOLESKY_FEATURES = 257  # below it, the corrective passes cost more than they save
_MAX_SPARSE_FACTOR_SIZE = 2048  # above it, sparse passes are far cheaper than a factor
_MAX_WIDE_FACTOR_SIZE = 2**26  # values
_MAX_REFERENCE_DISTANCE = 1e-6  # a hundredth of the default tol


class Strategy(NamedTuple):
    """An algorithm, and the problems that it suits. `build` may decline with None."""

    name: str
    is_applicable: Callable[[Problem], bool]
    build: Callable[[Problem, SolverConfig], Solver | None]


def can_factor(dataset: Dataset) -> bool:
    """Return whether the sufficient statistics fit in memory."""
    d = dataset.feature_count
    max_row_count = min(MAX_FACTOR_FEATURES, _MAX_WIDE_FACTOR_SIZE // d)
    has_few_rows = _is_wide(dataset) and dataset.count_rows() <= max_row_count
    return d <= MAX_FACTOR_FEATURES or has_few_rows


def _is_wide(dataset: Dataset) -> bool:
    local = dataset.get_local()
    return local is not None and local.row_count < local.feature_count


def _is_gram_cheap(dataset: Dataset) -> bool:
    """Return whether factoring the smaller of XᵀX and XXᵀ beats iterating."""
    size = dataset.count_rows() if _is_wide(dataset) else dataset.feature_count
    limit = _MAX_SPARSE_FACTOR_SIZE if dataset.is_sparse else MAX_FACTOR_FEATURES
    return size <= limit


def _needs_working_set(problem: Problem) -> bool:
    """Return whether a sparse solution should be factored a few columns at a time."""
    if problem.regularization.is_smooth or problem.statistics:
        return False
    return _is_wide(problem.dataset) or not _is_gram_cheap(problem.dataset)


def _is_nonsmooth(problem: Problem) -> bool:
    return not problem.regularization.is_smooth


def _has_statistics(problem: Problem) -> bool:
    """Return whether statistics exist, which makes any further pass needless."""
    return problem.statistics is not None


def _has_few_rows(problem: Problem) -> bool:
    """Return whether XXᵀ is smaller than XᵀX, and small enough to factor."""
    return _is_wide(problem.dataset) and _is_gram_cheap(problem.dataset)


def _has_many_dense_columns(problem: Problem) -> bool:
    """Return whether an inexact factor is far cheaper than the statistics."""
    dataset = problem.dataset
    is_in_range = _MIN_CHOLESKY_FEATURES <= dataset.feature_count <= MAX_FACTOR_FEATURES
    return is_in_range and not (dataset.is_sparse or _is_wide(dataset))


def _is_too_large_to_factor(problem: Problem) -> bool:
    return not (_is_gram_cheap(problem.dataset) and can_factor(problem.dataset))


def _try_jacobi_solver(problem: Problem, config: SolverConfig) -> Solver | None:
    """Decline if a factor fits in memory, and convergence or the rank rule needs it."""
    solver = JacobiSolver(problem, config)
    needs_factor = len(solver.ambiguity.fitted) or not solver.null_space.has_converged
    return None if needs_factor and can_factor(problem.dataset) else solver


STRATEGIES = (
    Strategy("working set", _needs_working_set, WorkingSetSolver),
    Strategy("active set", _is_nonsmooth, ActiveSetSolver),
    Strategy("factor", _has_statistics, build_factor_solver),
    Strategy("row Gram", _has_few_rows, build_row_gram_solver),
    Strategy("Cholesky", _has_many_dense_columns, build_cholesky_solver),
    Strategy("Jacobi", _is_too_large_to_factor, _try_jacobi_solver),
    # The factor is accurate for any conditioning.
    Strategy("fallback factor", lambda _: True, build_factor_solver),
)


def select_solver(problem: Problem, config: SolverConfig) -> tuple[str, Solver]:
    """Return the name of the strategy for the problem, and its solver."""
    if config.name in LEARNING_RATE_SOLVERS:
        return "learning rate", _build_learning_rate_solver(problem, config)
    return next(
        (name, solver)
        for name, is_applicable, build in STRATEGIES
        if is_applicable(problem) and (solver := build(problem, config))
    )


def _build_learning_rate_solver(problem: Problem, config: SolverConfig) -> Solver:
    """Set up the solver, with the default solver's optimum as its reference."""
    build = LEARNING_RATE_SOLVERS[config.name]
    if not problem.has_all_rows:
        return build(problem, config)
    d = problem.dataset.feature_count
    if d <= MAX_FACTOR_FEATURES and d * d < problem.dataset.stored_count:
        # With statistics, a step costs d² operations.
        problem = problem._replace(statistics=problem.load_statistics())
    solver = build(problem, config)
    reference_config = SolverConfig(np.zeros_like(config.start), can_refine=False)
    _, reference = select_solver(problem, reference_config)
    result = run_solver(reference, reference_config.max_iter)
    if result.distance <= _MAX_REFERENCE_DISTANCE:
        solver.criterion.set_optimum(result.model)
    solver.rank = reference.rank
    return solver
