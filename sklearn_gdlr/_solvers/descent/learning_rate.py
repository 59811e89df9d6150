"""What the solvers with a learning rate share. They use X exactly as it was given."""

from abc import abstractmethod
from collections.abc import Iterator

import numpy as np

from sklearn_gdlr._linalg.array_api import Floats
from sklearn_gdlr._linalg.vectors import EPSILON, compute_column_norms
from sklearn_gdlr._objectives.least_squares import (
    FactoredObjective,
    MatrixFreeObjective,
    Objective,
)
from sklearn_gdlr._objectives.parameterization import Parameterization
from sklearn_gdlr._objectives.problem import Problem
from sklearn_gdlr._solvers.config import IncrementalState, SolverConfig
from sklearn_gdlr._solvers.iteration import Solver
from sklearn_gdlr._solvers.result import DescentReport, FitResult, Status
from sklearn_gdlr._solvers.stopping import SuboptimalityCriterion
from sklearn_gdlr._statistics.moments import compute_moments

STOCHASTIC_COST_GROWTH = 100.0
"""The growth of J that noise between batches or chunks does not explain."""

_MAX_FEATURE_RMS = 1e150  # its square, an entry of the Hessian, must fit float64
_MAX_REFERENCE_DISTANCE = 1e-6  # a hundredth of the default tol
_MIN_LIPSCHITZ_CONSTANT = 1e-300
_COST_ROUND_OFF = 1e-12  # relative to the variance of y


class LearningRateSolver(Solver):
    """A subclass defines the update and its stability limit."""

    default_tol = 1e-4
    reports_last_step = True
    max_cost_growth = 1e30  # enough iterations to plot a divergence

    def __init__(self, problem: Problem, config: SolverConfig) -> None:
        self.problem = problem
        self.config = config
        self.objective = build_raw_objective(problem, config)
        self.parameterization = self.objective.parameterization
        self.penalty = self.objective.penalty
        self.criterion = SuboptimalityCriterion(
            self.objective, is_chunk=config.is_chunk
        )
        self.start_cost = self.objective.compute_model_cost(self.config.start)
        eigenvalue = self.objective.compute_lipschitz_constant()
        self.lipschitz_constant = max(eigenvalue, _MIN_LIPSCHITZ_CONSTANT)
        self.state, self.relative_weight = self._count_rows()
        self.learning_rate = config.learning_rate or self.choose_learning_rate()
        self.max_learning_rate = self.compute_max_learning_rate() / self.relative_weight
        self.divergence_threshold = self._compute_divergence_threshold()

    @abstractmethod
    def descend_from(self, theta: Floats, learning_rate: float) -> Iterator[Floats]:
        """Yield θ after each iteration, without end."""

    @abstractmethod
    def compute_max_learning_rate(self) -> float:
        """Return the learning rate at which the iteration becomes unstable."""

    def choose_learning_rate(self) -> float:
        """Return the value of learning_rate="auto"."""
        return 1 / (self.lipschitz_constant * max(self.relative_weight, 1))

    def generate_iterates(self) -> Iterator[Floats]:
        theta = self.parameterization.convert_from_model(self.config.start)
        return self.descend_from(theta, self.relative_weight * self.learning_rate)

    def evaluate_iterates(self, thetas: Floats) -> tuple[Floats, Floats]:
        return self.criterion.evaluate_iterates(thetas)

    def has_diverged(self, cost: Floats) -> bool:
        return self.learning_rate >= self.max_learning_rate

    def set_reference(self, optimum: FitResult) -> None:
        """Measure distances from the default solver's result, if that is accurate."""
        self.rank = optimum.rank
        if optimum.distance <= _MAX_REFERENCE_DISTANCE:
            self.criterion.set_optimum(optimum.model)

    def may_have_converged(self, result: FitResult) -> bool:
        """Return False if the gradient g rules it out: the distance is ≥ ‖g‖/√L."""
        if not self.penalty.is_smooth:
            return bool(self.config.max_iter)
        theta = self.parameterization.convert_from_model(result.model)
        norm = compute_column_norms(self.objective.compute_gradient(theta))
        limit = (
            result.tol * self.parameterization.y_scale * self.lipschitz_constant**0.5
        )
        return bool(self.config.max_iter and (norm <= limit).all())

    def update_status(self, result: FitResult) -> FitResult:
        """Judge the last iterate again, now that there is a reference."""
        theta = self.parameterization.convert_from_model(result.model)
        _, distances = self.evaluate_iterates(theta[None])
        distance = float((distances / self.parameterization.y_scale).max())
        status = Status.CONVERGED if distance <= result.tol else result.status
        return result._replace(status=status, distance=distance, rank=self.rank)

    def build_report(self, result: FitResult) -> DescentReport:
        """Return the rates, and what the next call needs in order to continue."""
        count = self.state.iteration_count + len(result.losses) - 1
        state = self.state._replace(iteration_count=count)
        return DescentReport(self.learning_rate, self.max_learning_rate, state)

    def _count_rows(self) -> tuple[IncrementalState, float]:
        """Add the rows to the state. Also return their mean weight relative to all."""
        parameterization = self.parameterization
        dataset = self.problem.get_rows()
        earlier = self.config.state
        weight = parameterization.total_weight
        row_count = dataset.count_rows() if dataset.is_weighted else weight
        start_cost = 0 if earlier.row_count else self.start_cost
        baseline_cost = np.maximum(parameterization.zero_model_cost, start_cost)
        baseline_rms = np.sqrt(2 * baseline_cost) * parameterization.y_unit
        state = IncrementalState(
            earlier.iteration_count,
            earlier.row_count + row_count,
            earlier.weight + weight,
            np.maximum(earlier.baseline_rms, baseline_rms),
            has_warned=earlier.has_warned,
        )
        weight_fraction = max(weight / state.weight, EPSILON**2)
        return state, weight_fraction * state.row_count / row_count

    def _compute_divergence_threshold(self) -> Floats:
        round_off = _COST_ROUND_OFF * self.parameterization.y_scale**2
        threshold = self.max_cost_growth * (self.start_cost + round_off)
        if not (self.config.state.row_count and self.config.learning_rate):
            return threshold
        # A stream can diverge slowly, at a learning rate that is stable on each chunk.
        baseline_rms = self.state.baseline_rms / self.parameterization.y_unit
        baseline_cost = baseline_rms**2 / 2 + round_off
        return np.minimum(threshold, STOCHASTIC_COST_GROWTH * baseline_cost)


def build_raw_objective(problem: Problem, config: SolverConfig) -> Objective:
    """Return J as a function of the coefficients of X as it was given."""
    columns = problem.statistics or compute_moments(problem.get_rows())
    parameterization = Parameterization(
        problem, columns, is_raw=True, prior_weight=config.state.weight
    )
    rms = parameterization.x_rms
    if rms.max() > _MAX_FEATURE_RMS:
        raise ValueError(
            f"Column {rms.argmax()} of X has root mean square {rms.max():.3g}, above "
            f"the limit {_MAX_FEATURE_RMS:g} for solver={config.name!r}: no learning "
            "rate is small enough. Scale X with FeatureScaler, or set "
            "solver='conjugate' and learning_rate='auto'."
        )
    if problem.statistics:
        return FactoredObjective(parameterization, problem.statistics)
    return MatrixFreeObjective(parameterization, problem.get_rows())
