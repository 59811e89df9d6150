"""The settings of a solver."""

from typing import Any, NamedTuple, Protocol

from sklearn_gdlr._linalg.array_api import Floats


class IterationCallback(Protocol):
    """An observer of each iteration."""

    def begin_iteration(self) -> None:
        """Report that an iteration begins."""

    def end_iteration(self, model: Floats, loss: float) -> bool:
        """Report an iterate. Return True to stop."""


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
    """The choice of solver, where it starts, when it stops and what it records."""

    start: Floats  # w over b, in the user's units
    name: str = "conjugate"
    max_iter: int = 1000
    tol: float | None = None  # None is the solver's default
    stop_early: bool = True  # at `tol`
    can_refine: bool = True  # whether the last digits are worth another pass
    store_path: bool = False
    store_steps: bool = False
    callback: IterationCallback | None = None
    # The rest is for the solvers with a learning rate.
    learning_rate: float | None = None  # None derives it from the Hessian
    momentum: float = 0.9
    batch_size: int = 256
    seed: int | None = None  # None disables shuffling
    is_chunk: bool = False  # whether the rows are one part of a stream
    state: IncrementalState = IncrementalState()
