"""What `solve_problem` returns. Every value is in the user's units."""

from enum import Enum, auto
from typing import NamedTuple

from sklearn_gdlr._linalg.array_api import Array, Floats
from sklearn_gdlr._linalg.rank import RankAmbiguity
from sklearn_gdlr._solvers.config import IncrementalState
from sklearn_gdlr._statistics.sufficient import SufficientStatistics


class Status(Enum):
    """Why the iteration ended."""

    CONVERGED = auto()
    REACHED_MAX_ITER = auto()
    DIVERGED = auto()
    STOPPED = auto()  # by a callback, or by max_iter=0


class DescentReport(NamedTuple):
    """What a solver with a learning rate adds to its result."""

    learning_rate: float
    max_learning_rate: float
    state: IncrementalState
    steps: Floats | None = None  # with `store_steps`, the model after each mini-batch


class FitResult(NamedTuple):
    """The outcome of a fit. A model is w over b, with a column for each target."""

    status: Status
    model: Floats
    losses: Floats  # J at the start and after each iteration
    mean: Floats  # of each column of [X | y]
    std: Floats
    previous_model: Floats  # before the last step of a descent; else the start
    distance: float = 0.0  # to the optimum, on the scale of `tol`
    tol: float = 0.0
    path: Floats | None = None  # with `store_path`, the model at each of `losses`
    strategy: str = ""
    rank: int | None = None
    ambiguity: RankAmbiguity = RankAmbiguity()
    statistics: SufficientStatistics | None = None  # if the strategy had them
    descent: DescentReport | None = None
    noise_scale: float | None = None  # of the Huber loss
    outliers: Array = None
