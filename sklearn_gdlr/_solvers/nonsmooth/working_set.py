"""The strategy for an L1 penalty or bounds on more features than a factor can hold.

An iteration computes the gradient from the rows, and solves exactly for the columns
that are free or violate the KKT conditions most. If even those are too many, it
continues with accelerated proximal gradient steps (Beck and Teboulle, 2009).
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from sklearn_gdlr._data.dataset import LocalDataset
from sklearn_gdlr._linalg.array_api import Floats, Indices
from sklearn_gdlr._linalg.rank import RankAmbiguity
from sklearn_gdlr._linalg.vectors import EPSILON, divide_or_zero, dot_columns
from sklearn_gdlr._objectives.least_squares import MatrixFreeObjective
from sklearn_gdlr._objectives.parameterization import Parameterization
from sklearn_gdlr._objectives.problem import Problem
from sklearn_gdlr._solvers.config import SolverConfig
from sklearn_gdlr._solvers.iteration import Solver, run_solver
from sklearn_gdlr._solvers.nonsmooth.constrained import (
    KKT_ROUND_OFF_FACTOR,
    solve_by_active_set,
)
from sklearn_gdlr._solvers.result import FitResult
from sklearn_gdlr._statistics.computation import compute_local_statistics
from sklearn_gdlr._statistics.moments import compute_moments
from sklearn_gdlr._statistics.sufficient import (
    MAX_FACTOR_FEATURES,
    SufficientStatistics,
)

_MIN_ENTERING_COUNT = 100
_MAX_CHEAP_SPARSE_SET = 1000
_PROXIMAL_ITERATIONS_BEFORE_FACTOR = 200
_PROXIMAL_KKT_TOL = 1e-12  # relative to the standard deviation of y


class WorkingSetSolver(Solver):
    """Its distance is the largest KKT residual, for standardized columns."""

    def __init__(self, problem: Problem, config: SolverConfig) -> None:
        self._problem = problem
        moments = compute_moments(problem.get_rows())
        self.parameterization = Parameterization(problem, moments)
        self._objective = MatrixFreeObjective(self.parameterization, problem.get_rows())
        self._penalty = self._objective.penalty.select_rows(slice(-1))
        self._start = config.start
        self.start_cost = self._objective.compute_model_cost(config.start)
        norm = self.parameterization.x_norm[:, None]
        penalized_norm = np.hypot(norm, self._penalty.l2_root) * (norm > 0)
        self._inverse_norm = divide_or_zero(1.0, penalized_norm)
        self._solved_columns = np.empty(0, dtype=np.intp)
        self._kkt_tol = 0.0

    def generate_iterates(self) -> Iterator[Floats]:
        coefficients = self.parameterization.convert_from_model(self._start)[:-1]
        theta = self.parameterization.append_intercept(coefficients)
        is_sparse = self._problem.get_rows().is_sparse
        limit = _MAX_CHEAP_SPARSE_SET if is_sparse else MAX_FACTOR_FEATURES
        while True:
            columns = self._choose_columns(theta)
            if len(columns) <= limit:
                theta = self._solve_subproblem(theta, columns)
                yield theta
                continue
            self._solved_columns = columns[:0]
            self._kkt_tol = _PROXIMAL_KKT_TOL
            for count, theta in enumerate(self._generate_proximal_iterates(theta), 1):  # noqa: B020
                yield theta
                is_slow = count % _PROXIMAL_ITERATIONS_BEFORE_FACTOR == 0
                if is_slow and len(self._choose_columns(theta)) <= MAX_FACTOR_FEATURES:
                    limit = MAX_FACTOR_FEATURES
                    break

    def evaluate_iterates(self, thetas: Floats) -> tuple[Floats, Floats]:
        (theta,) = thetas
        largest = self._compute_violations(theta).max(axis=0)
        return self._objective.compute_cost(theta)[None], largest[None]

    def _compute_centered_gradient(self, theta: Floats) -> Floats:
        gradient = self._objective.compute_gradient(theta)
        return gradient[:-1] - self.parameterization.x_mean[:, None] * gradient[-1]

    def _compute_violations(self, theta: Floats) -> Floats:
        gradient = self._compute_centered_gradient(theta)
        violation = np.abs(self._penalty.compute_kkt_residual(theta[:-1], gradient))
        violation *= self._inverse_norm
        violation[self._solved_columns] = 0.0  # the rank rule dropped what remains
        round_off = EPSILON * self.parameterization.compute_term_magnitude(theta)
        tol = self._kkt_tol * self.parameterization.y_scale
        return violation * (
            violation > np.maximum(KKT_ROUND_OFF_FACTOR * round_off, tol)
        )

    def _choose_columns(self, theta: Floats) -> Indices:
        """Return the nonzero columns, and as many of the largest violations."""
        violation = self._compute_violations(theta).max(axis=1)
        is_nonzero = theta[:-1].any(axis=1)
        violation[is_nonzero] = np.inf
        size = int(is_nonzero.sum())
        count = size + max(size, _MIN_ENTERING_COUNT)
        count = max(min(count, int(np.count_nonzero(violation))), 1)
        return np.sort(np.argpartition(-violation, count - 1)[:count])

    def _solve_subproblem(self, theta: Floats, columns: Indices) -> Floats:
        problem = self._problem
        parameterization = self.parameterization
        statistics = problem.get_rows().reduce_partitions(
            partial(_compute_column_statistics, columns=columns),
            SufficientStatistics.merge_statistics,
        )
        subproblem = problem._replace(
            rows=None,
            statistics=statistics,
            regularization=problem.regularization.select_columns(columns),
        )
        rows = np.append(columns, -1)
        model = parameterization.convert_to_model(theta)
        result = solve_by_active_set(subproblem, SolverConfig(model[rows]))
        model[rows] = result.model
        self._solved_columns = columns
        self.ambiguity = RankAmbiguity(*(columns[j] for j in result.ambiguity))
        coefficients = parameterization.convert_from_model(model)[:-1]
        return parameterization.append_intercept(coefficients)

    def _generate_proximal_iterates(self, theta: Floats) -> Iterator[Floats]:
        """Take FISTA steps with backtracking and adaptive restart.

        The gradient is linear, so that of the extrapolated point needs no pass.
        """
        lipschitz_constant = np.ones(theta.shape[1])
        momentum_count = np.zeros(theta.shape[1])
        w = previous = theta[:-1]
        gradient = previous_gradient = self._compute_centered_gradient(theta)
        while True:
            momentum = momentum_count / (momentum_count + 3)
            point = w + momentum * (w - previous)
            point_gradient = gradient + momentum * (gradient - previous_gradient)
            previous = w
            previous_gradient = gradient
            while True:
                step = self._inverse_norm**2 / lipschitz_constant
                w = point - step * point_gradient
                w = self._penalty.apply_proximal_operator(w, step)
                theta = self.parameterization.append_intercept(w)
                gradient = self._compute_centered_gradient(theta)
                gradient_mapping = divide_or_zero(w - point, step)
                curvature = dot_columns(w - point, gradient - point_gradient)
                max_curvature = dot_columns(w - point, gradient_mapping)
                round_off = EPSILON**2 * self.start_cost
                needs_backtracking = curvature > max_curvature + round_off
                if not needs_backtracking.any():
                    break
                lipschitz_constant *= np.where(needs_backtracking, 1.5, 1.0)
            should_restart = dot_columns(gradient_mapping, w - previous) < 0
            momentum_count = np.where(should_restart, 0, momentum_count + 1)
            yield theta


def solve_by_working_set(problem: Problem, config: SolverConfig) -> FitResult:
    """Solve from the rows, factoring a few columns at a time."""
    return run_solver(WorkingSetSolver(problem, config), config)


def _compute_column_statistics(
    dataset: LocalDataset, columns: Indices
) -> SufficientStatistics:
    return compute_local_statistics(dataset.select_columns(columns))
