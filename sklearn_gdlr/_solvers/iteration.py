"""The loop that drives every solver: stopping, divergence, history and callbacks."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import batched

import numpy as np

from sklearn_gdlr._linalg.array_api import Floats
from sklearn_gdlr._linalg.rank import RankAmbiguity
from sklearn_gdlr._objectives.parameterization import Parameterization
from sklearn_gdlr._solvers.config import SolverConfig
from sklearn_gdlr._solvers.result import FitResult, Status

_MAX_PATH_BYTES = 2**31


class Solver(ABC):
    """An iterative algorithm that is set up for one problem."""

    parameterization: Parameterization
    start_cost: Floats
    default_tol = 0.0
    reports_last_step = False
    divergence_threshold: Floats | float = np.inf  # on the cost
    rank: int | None = None
    ambiguity = RankAmbiguity()

    @abstractmethod
    def generate_iterates(self) -> Iterator[Floats]:
        """Yield θ after each iteration, without end."""

    @abstractmethod
    def evaluate_iterates(self, thetas: Floats) -> tuple[Floats, Floats]:
        """Return J and the distance to the optimum, by iterate and target."""

    def generate_batches(self, max_count: int) -> Iterator[Floats]:
        """Yield stacks of iterates: up to about `max_count`, where each is cheap."""
        return stack_iterates(self.generate_iterates(), 1)

    def convert_to_model(self, thetas: Floats) -> Floats:
        """Return a stack of iterates in the user's units."""
        return self.parameterization.convert_to_model(thetas)

    def has_diverged(self, cost: Floats) -> bool:
        """Return whether a run that ended unconverged at `cost` was diverging."""
        return False


def stack_iterates(iterates: Iterator[Floats], count: int) -> Iterator[Floats]:
    """Yield stacks of `count` consecutive iterates."""
    return map(np.array, batched(iterates, count, strict=False))


def run_solver(solver: Solver, config: SolverConfig) -> FitResult:
    """Iterate until the distance to the optimum is at most `tol`.

    Also stop if the cost exceeds the solver's `divergence_threshold`, the callback
    returns True, or `max_iter` is reached.
    """

    def get_model(theta: Floats | None) -> Floats:
        return (
            config.start if theta is None else solver.convert_to_model(theta[None])[0]
        )

    parameterization = solver.parameterization
    callback = config.callback
    tol = solver.default_tol if config.tol is None else config.tol
    batches = solver.generate_batches(1 if callback else max(config.max_iter, 1))
    losses = [parameterization.convert_to_loss(solver.start_cost[None])]
    path = [config.start[None]]
    previous_theta = theta = None
    distance = np.inf
    iteration_count = 0
    status = None if config.max_iter else Status.STOPPED
    while status is None:
        if callback:
            callback.begin_iteration()
        thetas = next(batches)[: config.max_iter - iteration_count]
        costs, distances = solver.evaluate_iterates(thetas)
        distances = (distances / parameterization.y_scale).max(axis=1)
        is_divergent = ~(costs <= solver.divergence_threshold).all(axis=1)
        is_converged = (distances <= tol) & ~is_divergent
        is_final = (is_divergent | is_converged) if config.stop_early else is_divergent
        last_index = int(is_final.argmax()) if is_final.any() else len(thetas) - 1

        thetas = thetas[: last_index + 1]
        iteration_count += len(thetas)
        losses.append(parameterization.convert_to_loss(costs[: last_index + 1]))
        previous_theta = thetas[-2] if len(thetas) > 1 else theta
        theta = thetas[-1]
        if config.store_path:
            check_path_size(iteration_count, config.start.size)
            path.append(solver.convert_to_model(thetas))
        should_stop = False
        if callback:
            should_stop = callback.end_iteration(get_model(theta), float(losses[-1][0]))
        if not (
            is_final[last_index] or should_stop or iteration_count == config.max_iter
        ):
            continue
        distance = distances[last_index]
        if is_converged[last_index]:
            status = Status.CONVERGED
        elif is_divergent[last_index] or solver.has_diverged(costs[last_index]):
            status = Status.DIVERGED
        else:
            status = Status.STOPPED if should_stop else Status.REACHED_MAX_ITER

    return FitResult(
        status=status,
        model=get_model(theta),
        losses=np.concatenate(losses),
        mean=parameterization.user_mean,
        std=parameterization.user_std,
        previous_model=get_model(previous_theta if solver.reports_last_step else None),
        distance=float(distance),
        tol=tol,
        path=np.concatenate(path) if config.store_path else None,
        rank=solver.rank,
        ambiguity=solver.ambiguity,
    )


def report_single_step(result: FitResult, config: SolverConfig) -> FitResult:
    """Apply `max_iter`, `store_path` and the callback to a direct solution."""
    models = [config.start, result.model]
    if not config.max_iter:
        models = models[:1]
        result = result._replace(
            status=Status.STOPPED, model=config.start, losses=result.losses[:1]
        )
    elif config.callback:
        config.callback.begin_iteration()
        config.callback.end_iteration(result.model, float(result.losses[-1]))
    return result._replace(path=np.array(models)) if config.store_path else result


def check_path_size(iteration_count: int, parameter_count: int) -> None:
    """Raise an error if the stored iterates would exceed the memory limit."""
    size = 8 * (iteration_count + 1) * parameter_count
    if size > _MAX_PATH_BYTES:
        raise ValueError(
            f"store_path=True needs {size / 2**30:.1f} GiB for {iteration_count:,} "
            f"iterations of {parameter_count:,} parameters, above the limit of "
            f"{_MAX_PATH_BYTES // 2**30} GiB. Lower max_iter, or set store_path=False."
        )
