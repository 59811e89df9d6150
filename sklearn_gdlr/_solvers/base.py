"""What every solver receives and provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from sklearn_gdlr._linalg.array_api import Floats
from sklearn_gdlr._linalg.rank import RankAmbiguity, RankDecision
from sklearn_gdlr._objectives.parameterization import Parameterization


class IncrementalState(NamedTuple):
    """What a solver with a learning rate carries from one call to the next."""

    iteration_count: int = 0
    row_count: float = 0.0
    weight: float = 0.0
    baseline_rms: Floats | float = 0.0  # the largest RMS error without any descent
    velocity: Floats | float = 0.0  # in the user's units
    schedule: tuple[float, Floats] | None = None  # the next learning rate, and J
    generator_state: dict[str, Any] | None = None
    has_warned: bool = False

    def reset_counts(self) -> IncrementalState:
        """Keep what continues the descent, and discard the record of the stream."""
        return IncrementalState(
            velocity=self.velocity,
            schedule=self.schedule,
            generator_state=self.generator_state,
        )


class SolverConfig(NamedTuple):
    """The choice of solver and its settings."""

    start: Floats  # w over b, in the user's units
    name: str = "conjugate"
    max_iter: int = 1000
    learning_rate: float | None = None  # None derives it from the Hessian
    momentum: float = 0.9
    batch_size: int = 256
    seed: int | None = None  # None disables shuffling
    can_refine: bool = True  # whether the last digits are worth another pass
    state: IncrementalState = IncrementalState()


class Solver(ABC):
    """An algorithm that is set up for one problem."""

    parameterization: Parameterization
    start: Floats  # w over b, in the user's units
    start_cost: Floats
    default_tol = 0.0
    stride = 1  # how many iterates to evaluate at once, where each is cheap
    divergence_threshold: Floats | float = np.inf  # on the cost
    rank: int | None = None
    ambiguity = RankAmbiguity()

    @abstractmethod
    def generate_iterates(self) -> Iterator[Floats]:
        """Yield θ after each iteration, without end."""

    @abstractmethod
    def evaluate_iterates(self, thetas: Floats) -> tuple[Floats, Floats]:
        """Return J and the distance to the optimum, by iterate and target."""

    def record_rank(self, decision: RankDecision) -> None:
        """Keep what the estimator reports of the rank rule."""
        self.rank = decision.rank
        self.ambiguity = decision.ambiguity

    def convert_to_model(self, thetas: Floats) -> Floats:
        """Return a stack of iterates in the user's units."""
        return self.parameterization.convert_to_model(thetas)

    def has_diverged(self, cost: Floats) -> bool:
        """Return whether a run that ended unconverged at `cost` was diverging."""
        return False
