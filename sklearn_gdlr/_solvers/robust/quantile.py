"""Quantile regression on any number of rows, in a few passes.

Few rows are solved at once. Otherwise a sample gives a plane near the optimum. Rows
that lie clearly on one side of it are averaged into pseudo-rows, and the reduced
problem is solved (Portnoy and Koenker, 1997). By convexity its cost is a lower bound,
so one pass verifies it. If that fails, the next round averages fewer rows.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from sklearn_gdlr._linalg.array_api import Floats
from sklearn_gdlr._linalg.vectors import EPSILON
from sklearn_gdlr._objectives.problem import Problem, QuantileLoss
from sklearn_gdlr._solvers.config import SolverConfig
from sklearn_gdlr._solvers.iteration import Solver, run_solver
from sklearn_gdlr._solvers.result import FitResult
from sklearn_gdlr._solvers.robust.aggregation import Band, aggregate_rows, sample_rows
from sklearn_gdlr._solvers.robust.design import ScaledDesign, stack_rows
from sklearn_gdlr._solvers.robust.interior_point import (
    InteriorPoint,
    WeightedRows,
    compute_pinball,
)

_MIN_REDUCED_ROW_COUNT = 5000
_ROWS_PER_SAMPLED_ROW = 4  # with fewer, a sample saves nothing
_SAMPLE_TOL = 1e-6
_BAND_STANDARD_ERRORS = 4
_BAND_GROWTH = 1.5


class QuantileSolver(Solver):
    """An iteration is an interior point step or, on many rows, a reduced problem.

    Its distance is a bound on the excess cost, relative to a typical row's loss.
    """

    default_tol = 1e-11

    def __init__(self, problem: Problem, quantile: float, tol: float | None) -> None:
        self._design = ScaledDesign(problem)
        self._quantile = quantile
        self._tol = self.default_tol if tol is None else tol
        self.parameterization = self._design.parameterization
        self.ambiguity = self._design.ambiguity
        self.start = self.convert_to_model(self._design.start[None])[0]
        row_count = self._design.row_count
        size = len(self._design.start) ** 0.5 * row_count ** (2 / 3)
        self._sample_size = max(size, _MIN_REDUCED_ROW_COUNT / _ROWS_PER_SAMPLED_ROW)
        self._method = None
        if row_count <= _ROWS_PER_SAMPLED_ROW * self._sample_size:
            self._method = self._build_method(
                self._design.collect_rows(), self._design.start
            )
            self._cost = self._method.cost
        else:
            self._cost = self._compute_cost(self._design.start)
        self.start_cost = self._cost / self.parameterization.y_unit

    def generate_iterates(self) -> Iterator[Floats]:
        return (
            self._generate_steps(self._method)
            if self._method
            else self._generate_rounds()
        )

    def evaluate_iterates(self, thetas: Floats) -> tuple[Floats, Floats]:
        cost = self._cost / self.parameterization.y_unit
        return cost[None], self._distance * self.parameterization.y_scale[None]

    def convert_to_model(self, thetas: Floats) -> Floats:
        return np.array([self._design.convert_to_model(beta) for beta in thetas])

    def _generate_steps(self, method: InteriorPoint) -> Iterator[Floats]:
        best = method.beta
        while True:
            if method.relative_gap:
                method.take_step()
            self._distance = method.relative_gap
            # A step can raise the cost, and near the optimum round-off hides its fall.
            if method.cost <= self._cost or self._distance <= self._tol:
                best = method.beta
                self._cost = min(method.cost, self._cost)
            yield best

    def _generate_rounds(self) -> Iterator[Floats]:
        design = self._design
        best = design.start
        sample = sample_rows(design, self._sample_size)
        center = self._build_method(sample, best).find_minimum(_SAMPLE_TOL)
        # The fraction of the rows that lie within the sample's error of its plane.
        variance = _BAND_STANDARD_ERRORS**2 * len(center) / self._sample_size
        fraction = (
            2 * (self._quantile * (1 - self._quantile) * variance) ** 0.5 + variance
        )
        solutions: list[Floats] = []
        while True:
            band = Band.from_sample(sample, center, fraction)
            method = self._build_method(aggregate_rows(design, band, solutions), center)
            solutions.append(method.find_minimum(self._tol))
            cost = self._compute_cost(method.beta)
            excess = cost - method.cost
            is_verified = excess <= method.round_off + 64 * EPSILON * cost
            self._distance = (
                method.relative_gap
                if is_verified
                else excess / cost + method.relative_gap
            )
            if cost <= self._cost or is_verified:
                best = method.beta
                self._cost = min(cost, self._cost)
            del method  # before the next round collects its rows
            yield best
            fraction *= _BAND_GROWTH

    def _build_method(self, rows: WeightedRows, beta: Floats) -> InteriorPoint:
        return InteriorPoint(
            stack_rows([rows, *self._design.penalty_rows]), self._quantile, beta
        )

    def _compute_cost(self, beta: Floats) -> float:
        """Return the cost on all rows, which takes a pass."""
        quantile = self._quantile
        cost = self._design.sum_losses(
            partial(compute_pinball, quantile=quantile), beta
        )
        for X, y, weight in self._design.penalty_rows:
            cost += weight @ compute_pinball(y - X @ beta, quantile)
        return float(cost)


def solve_by_interior_point(problem: Problem, config: SolverConfig) -> FitResult:
    """Minimize the pinball loss, from the least-squares optimum."""
    assert isinstance(problem.loss, QuantileLoss)
    solver = QuantileSolver(problem, problem.loss.quantile, config.tol)
    return run_solver(solver, config._replace(start=solver.start))
