"""The solvers whose every step uses the gradient over all rows."""

from abc import abstractmethod
from collections.abc import Iterator
from functools import partial

import numpy as np

from sklearn_gdlr._linalg.array_api import Floats
from sklearn_gdlr._objectives.least_squares import FactoredObjective
from sklearn_gdlr._solvers.descent import doubling
from sklearn_gdlr._solvers.descent.doubling import Gradient
from sklearn_gdlr._solvers.descent.learning_rate import LearningRateSolver
from sklearn_gdlr._solvers.iteration import stack_iterates

_MAX_DOUBLED_SIZE = 128  # parameters; squaring a larger map costs more than its steps
_DOUBLED_BATCH_SIZE = 1024
_MAX_BATCHED_SIZE = 1024
_BATCH_SIZE = 128


class FullBatchSolver(LearningRateSolver):
    """A subclass defines one step, and its stability limit."""

    has_velocity = False

    @abstractmethod
    def take_step(
        self,
        compute_gradient: Gradient,
        theta: Floats,
        velocity: Floats,
        learning_rate: float,
    ) -> Floats:
        """Return the next θ. `velocity` is the last step."""

    def descend_from(self, theta: Floats, learning_rate: float) -> Iterator[Floats]:
        compute_gradient = self.objective.compute_gradient
        velocity = self._get_start_velocity()
        while True:
            updated = self.take_step(compute_gradient, theta, velocity, learning_rate)
            # Without an L1 penalty or bounds, this line changes nothing.
            updated = self.penalty.apply_proximal_operator(updated, learning_rate)
            velocity = updated - theta
            theta = updated
            yield theta

    def generate_batches(self, max_count: int) -> Iterator[Floats]:
        objective = self.objective
        size = self.config.start.size
        if not isinstance(objective, FactoredObjective) or size > _MAX_BATCHED_SIZE:
            return super().generate_batches(max_count)
        if max_count == 1 or size > _MAX_DOUBLED_SIZE or not self.penalty.is_smooth:
            return stack_iterates(self.generate_iterates(), min(max_count, _BATCH_SIZE))
        theta = self.parameterization.convert_from_model(self.config.start)
        matrix = doubling.build_step_matrix(
            partial(self.take_step, learning_rate=self.learning_rate),
            objective.hessian,
            objective.compute_gradient(theta),
            has_velocity=self.has_velocity,
        )
        velocity = self._get_start_velocity() if self.has_velocity else None
        batch_size = min(max_count, _DOUBLED_BATCH_SIZE)
        return doubling.generate_batches(matrix, theta, velocity, batch_size)

    def _get_start_velocity(self) -> Floats:
        velocity = self.config.state.velocity + np.zeros(self.config.start.shape)
        velocity = self.parameterization.convert_from_model(velocity)
        velocity[-1] *= self.parameterization.constant
        return velocity
