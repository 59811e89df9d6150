"""The strategy for an L1 penalty or bounds: an active set method on the factor."""

from collections.abc import Iterator

import numpy as np

from sklearn_gdlr._linalg.array_api import Floats
from sklearn_gdlr._linalg.factorization import factor_qr
from sklearn_gdlr._linalg.rank import RankDecision, decide_rank
from sklearn_gdlr._linalg.rounding import RoundingModel
from sklearn_gdlr._objectives.penalty import Penalty
from sklearn_gdlr._objectives.problem import Problem
from sklearn_gdlr._solvers.config import SolverConfig
from sklearn_gdlr._solvers.direct.inverse_hessian import invert_hessian
from sklearn_gdlr._solvers.direct.reduction import reduce_problem
from sklearn_gdlr._solvers.iteration import Solver, run_solver
from sklearn_gdlr._solvers.nonsmooth.active_set import TIE_FACTOR, ActiveSetSubproblem
from sklearn_gdlr._solvers.nonsmooth.primal_dual import minimize_by_primal_dual
from sklearn_gdlr._solvers.nonsmooth.ties import TieBreaker
from sklearn_gdlr._solvers.result import FitResult

KKT_ROUND_OFF_FACTOR = 1000
"""A KKT residual within this multiple of the gradient's rounding error is zero."""

# The primal-dual method suits few features whose Gram matrix is accurate.
_MAX_GRAM_FEATURES = 64
_MAX_GRAM_INFLATION = 1e4  # summed over the features


class ActiveSetSolver(Solver):
    """An iteration runs the active set method to its end, so one normally suffices."""

    def __init__(self, problem: Problem, config: SolverConfig) -> None:
        self._objective, _, self._rounding, decision = reduce_problem(problem)
        self.parameterization = self._objective.parameterization
        self._start = config.start
        self.start_cost = self._objective.compute_model_cost(config.start)
        self.rank = decision.rank
        self.ambiguity = decision.ambiguity
        self._subproblems = build_active_sets(decision, self._objective.penalty)
        is_small = decision.rank == problem.feature_count <= _MAX_GRAM_FEATURES
        inflation = np.vdot(decision.inverse, decision.inverse)
        self._can_use_gram = is_small and inflation < _MAX_GRAM_INFLATION

    def generate_iterates(self) -> Iterator[Floats]:
        coefficients = self.parameterization.convert_from_model(self._start)[:-1]
        while True:
            solutions = map(
                self._solve_target, self._subproblems, coefficients.T, strict=True
            )
            coefficients = np.column_stack(list(solutions))
            self._can_use_gram = False  # it does not improve on its own result
            yield self.parameterization.append_intercept(coefficients)

    def evaluate_iterates(self, thetas: Floats) -> tuple[Floats, Floats]:
        coefficients = thetas[0, :-1].T
        distances = map(_compute_kkt_norm, self._subproblems, coefficients, strict=True)
        return self._objective.compute_cost(thetas), np.array([list(distances)])

    def _solve_target(self, subproblem: ActiveSetSubproblem, start: Floats) -> Floats:
        if self._can_use_gram:
            w = minimize_by_primal_dual(subproblem)
            if w is not None:
                return w / subproblem.scale
        return solve_active_set(subproblem, start, self._rounding)


def solve_by_active_set(problem: Problem, config: SolverConfig) -> FitResult:
    """Solve from the statistics."""
    problem = problem.add_statistics()
    result = run_solver(ActiveSetSolver(problem, config), config)
    return result._replace(statistics=problem.statistics)


def _compute_kkt_norm(subproblem: ActiveSetSubproblem, coefficients: Floats) -> float:
    """Return the largest KKT residual, or 0 if it is round-off."""
    w = coefficients * subproblem.scale
    gradient = subproblem.compute_gradient(w)
    round_off = subproblem.compute_round_off(w)
    largest = float(np.abs(subproblem.penalty.compute_kkt_residual(w, gradient)).max())
    return 0.0 if largest <= KKT_ROUND_OFF_FACTOR * round_off else largest


def build_active_sets(
    decision: RankDecision, penalty: Penalty
) -> list[ActiveSetSubproblem]:
    """Return the subproblem of each target, on the directions that are fitted."""
    features, targets, _, _ = decision.factor
    # These columns consist of rounding error.
    is_dropped = decision.dropped_norm > np.linalg.norm(features, axis=0)
    penalty = penalty.select_rows(slice(-1))
    return [
        ActiveSetSubproblem(features * ~is_dropped, y, penalty.select_target(target))
        for target, y in enumerate(targets.T)
    ]


def solve_active_set(
    subproblem: ActiveSetSubproblem, start: Floats, rounding: RoundingModel
) -> Floats:
    """Return the minimum. Among tied columns, prefer the minimum norm."""
    is_used = subproblem.X.any(axis=0)
    w = subproblem.find_minimum(start * subproblem.scale * is_used)
    if len(subproblem.X) >= is_used.sum() or rounding.l2_root.all():
        return w / subproblem.scale
    is_tied, low, high = subproblem.find_tied_columns(w)
    is_tied &= is_used & (rounding.l2_root == 0)
    if is_tied.sum() > len(subproblem.X):
        moved = TieBreaker(subproblem, rounding.unit).minimize_norm(w)
        if moved is not None:
            return moved / subproblem.scale
    # Among tied optima, the result must not depend on the start.
    if is_tied.sum() > len(subproblem.X) and start.any():
        return solve_active_set(subproblem, 0 * start, rounding)
    is_free = is_tied & (low < w) & (w < high) & (w != 0)
    unpenalized = rounding._replace(l2_root=0 * rounding.l2_root)
    while is_tied.sum() > max(int(is_free.sum()), 1):
        X = subproblem.X * is_tied
        factor = factor_qr(np.column_stack([X * subproblem.scale, X @ w]), len(w))
        tied = unpenalized._replace(norm=rounding.norm * is_tied)
        decision = decide_rank(factor, tied)
        if decision.rank == is_tied.sum():
            break
        inverse = invert_hessian(factor, tied, decision)
        minimum_norm = inverse.solution[:, 0] * subproblem.scale
        is_outside = is_tied & ((minimum_norm < low) | (minimum_norm > high))
        if not is_outside.any():
            change = np.linalg.norm(X @ (minimum_norm - w))
            if change <= TIE_FACTOR * subproblem.compute_round_off(w):
                w = np.where(is_tied, minimum_norm, w)
            break
        is_tied &= ~is_outside
    return w / subproblem.scale
