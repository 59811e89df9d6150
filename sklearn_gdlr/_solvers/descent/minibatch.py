"""Mini-batch gradient descent. An iteration is an epoch."""

from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np

from sklearn_gdlr._data.block import Block, get_operations
from sklearn_gdlr._data.dataset import LocalDataset
from sklearn_gdlr._linalg.array_api import Floats, get_namespace
from sklearn_gdlr._objectives.problem import Problem
from sklearn_gdlr._solvers.config import SolverConfig
from sklearn_gdlr._solvers.descent.epoch import Epoch
from sklearn_gdlr._solvers.descent.learning_rate import (
    STOCHASTIC_COST_GROWTH,
    LearningRateSolver,
)
from sklearn_gdlr._solvers.result import DescentReport, FitResult


class MiniBatchGradientDescent(LearningRateSolver):
    """Repeat θ ← θ - α·∇J(θ), with J taken over one batch of rows at a time."""

    default_tol = 1e-2
    max_cost_growth = STOCHASTIC_COST_GROWTH

    def __init__(self, problem: Problem, config: SolverConfig) -> None:
        dataset = problem.get_rows().get_local()
        if not dataset:
            raise ValueError(
                "solver='minibatch' visits the rows in sequence, which would load a "
                "Dask collection on one machine. Use another solver, or call "
                "partial_fit on one computed chunk at a time."
            )
        self._dataset: LocalDataset = dataset
        self._schedule = config.state.schedule
        self._steps: list[Floats] | None = [] if config.store_steps else None
        self._generator = None
        if config.seed is not None:
            seed = [config.seed, config.state.iteration_count]
            self._generator = np.random.default_rng(seed)
            if config.state.generator_state and not config.is_chunk:
                self._generator.bit_generator.state = config.state.generator_state
        super().__init__(problem, config)

    def descend_from(self, theta: Floats, learning_rate: float) -> Iterator[Floats]:
        is_scheduled = self.config.learning_rate is None
        epoch = Epoch(
            self._dataset,
            self.parameterization,
            self.config.batch_size,
            self._generator,
            scale_last_batch=is_scheduled,
        )
        if is_scheduled:
            yield from self._descend_with_schedule(epoch, theta, learning_rate)
        while True:
            theta = epoch.visit_rows(theta, learning_rate, self._steps)
            yield theta

    def compute_max_learning_rate(self) -> float:
        return 2 / self._expected_smoothness

    def choose_learning_rate(self) -> float:
        # J is not comparable between chunks, so a stream decays the rate with time.
        call_count = self.state.iteration_count if self.config.is_chunk else 0
        divisor = max((1 + call_count / 10) ** 0.5, self.relative_weight)
        return 1 / (self._expected_smoothness * divisor)

    def has_diverged(self, cost: Floats) -> bool:
        if self.config.is_chunk:
            return False
        # The limit is an estimate, so above it the cost must also have grown.
        baseline = np.maximum(self.start_cost, self.parameterization.zero_model_cost)
        has_grown = super().has_diverged(cost) and bool((cost > baseline).any())
        return has_grown or self.learning_rate >= 2 / self.lipschitz_constant

    def build_report(self, result: FitResult) -> DescentReport:
        report = super().build_report(result)
        if self._steps:
            report = report._replace(steps=self.convert_to_model(np.array(self._steps)))
        if self.config.is_chunk:
            return report
        state = report.state._replace(schedule=self._schedule)
        if self._generator:
            generator_state = dict(self._generator.bit_generator.state)
            state = state._replace(generator_state=generator_state)
        return report._replace(state=state)

    def _descend_with_schedule(
        self, epoch: Epoch, theta: Floats, max_rate: float
    ) -> Iterator[Floats]:
        """Adapt the learning rate by the "bold driver" rule.

        An epoch that raises J halves it, and one that lowers J raises it by a tenth.
        An epoch that doubles J is rejected.
        """
        rate = max_rate
        cost = self.start_cost
        if self._schedule and np.allclose(self._schedule[1], cost, rtol=1e-9, atol=0):
            rate = min(self._schedule[0], max_rate)  # the same problem continues
        normalization = self.parameterization.y_scale**-2
        while True:
            step_count = len(self._steps or ())
            trial = epoch.visit_rows(theta, rate, self._steps)
            trial_cost = self.objective.compute_cost(trial)
            before = normalization @ cost
            after = normalization @ trial_cost
            rate = min(1.1 * rate, max_rate) if after <= before else rate / 2
            if after <= 2 * before:
                theta = trial
                cost = trial_cost
            elif self._steps:
                del self._steps[step_count:]
            self._schedule = rate, cost
            yield theta

    @cached_property
    def _expected_smoothness(self) -> float:
        """The Lipschitz constant that a random batch has in expectation.

        See Gower et al., "SGD: General Analysis and Improved Rates" (2019).
        """
        m = self._dataset.row_count
        size = self.config.batch_size
        if size >= m:
            return self.lipschitz_constant
        kernel = partial(
            _compute_max_row_smoothness,
            constant=self.parameterization.constant,
            mean_weight=self.parameterization.total_weight / m,
        )
        l2_curvature = self.penalty.l2_root.max() ** 2
        row_smoothness = self._dataset.reduce_blocks(kernel, max) + l2_curvature
        total = m * (size - 1) * self.lipschitz_constant + (m - size) * row_smoothness
        return float(total / (size * (m - 1)))


def _compute_max_row_smoothness(
    block: Block, constant: float, mean_weight: float
) -> float:
    operations = get_operations(block.X)
    norms = operations.compute_squared_row_norms(operations.cast_to_float64(block.X))
    smoothness = (norms[:, None] + constant) * block.normalize_weight(mean_weight)
    return float(get_namespace(norms).max(smoothness))
