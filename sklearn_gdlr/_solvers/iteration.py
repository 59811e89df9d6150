"""The loop that drives every solver: stopping, divergence, history and callbacks."""

from enum import Enum, auto
from itertools import islice
from typing import NamedTuple, Protocol

import numpy as np

from sklearn_gdlr._linalg.array_api import Floats
from sklearn_gdlr._solvers.base import Solver

_MAX_PATH_BYTES = 2**31


class Status(Enum):
    """Why the iteration ended."""

    CONVERGED = auto()
    REACHED_MAX_ITER = auto()
    DIVERGED = auto()
    STOPPED = auto()  # by a callback, or by max_iter=0


class SolverResult(NamedTuple):
    """The outcome of a run, in the user's units."""

    status: Status
    model: Floats
    last_step: Floats
    distance: float  # to the optimum, on the scale of `tol`
    tol: float
    losses: Floats
    path: Floats | None


class IterationCallback(Protocol):
    """An observer of each iteration."""

    def begin_iteration(self) -> None:
        """Report that an iteration begins."""

    def end_iteration(self, model: Floats, loss: float) -> bool:
        """Report an iterate. Return True to stop."""


def run_solver(
    solver: Solver,
    max_iter: int,
    *,
    tol: float | None = None,
    stop_early: bool = True,
    store_path: bool = False,
    callback: IterationCallback | None = None,
) -> SolverResult:
    """Iterate until the distance to the optimum is at most `tol`.

    Also stop if the cost exceeds the solver's `divergence_threshold`, the callback
    returns True, or `max_iter` is reached.
    """
    tol = solver.default_tol if tol is None else tol
    y_scale = solver.parameterization.y_scale
    y_unit = solver.parameterization.y_unit
    iterates = solver.generate_iterates()
    costs = [solver.start_cost[None]]
    path = [solver.start[None]]
    last_two: list[Floats] = []
    distance = np.inf
    iteration_count = 0
    status = None if max_iter else Status.STOPPED
    while status is None:
        if callback:
            callback.begin_iteration()
        count = 1 if callback else min(solver.stride, max_iter - iteration_count)
        thetas = np.array(list(islice(iterates, count)))
        cost, distances = solver.evaluate_iterates(thetas)
        distances = (distances / y_scale).max(axis=1)
        is_divergent = ~(cost <= solver.divergence_threshold).all(axis=1)
        is_final = is_divergent | (distances <= tol) if stop_early else is_divergent
        last = int(is_final.argmax()) if is_final.any() else count - 1

        iteration_count += last + 1
        costs.append(cost[: last + 1])
        last_two = [*last_two, *thetas[max(last - 1, 0) : last + 1]][-2:]
        if store_path:
            check_path_size(iteration_count, solver.start.size)
            path.append(solver.convert_to_model(thetas[: last + 1]))
        should_stop = callback is not None and callback.end_iteration(
            solver.convert_to_model(thetas)[0], float((cost[0] * y_unit) @ y_unit)
        )
        if not (is_final[last] or should_stop or iteration_count == max_iter):
            continue
        distance = distances[last]
        if distance <= tol and not is_divergent[last]:
            status = Status.CONVERGED
        elif is_divergent[last] or solver.has_diverged(cost[last]):
            status = Status.DIVERGED
        else:
            status = Status.STOPPED if should_stop else Status.REACHED_MAX_ITER

    models = [solver.convert_to_model(theta[None])[0] for theta in last_two]
    previous, model = [solver.start, solver.start, *models][-2:]
    losses = np.vecdot(np.concatenate(costs) * y_unit, y_unit)
    full_path = np.concatenate(path) if store_path else None
    return SolverResult(
        status, model, model - previous, float(distance), tol, losses, full_path
    )


def check_path_size(iteration_count: int, parameter_count: int) -> None:
    """Raise an error if the stored iterates would exceed the memory limit."""
    size = 8 * (iteration_count + 1) * parameter_count
    if size > _MAX_PATH_BYTES:
        raise ValueError(
            f"store_path=True needs {size / 2**30:.1f} GiB for {iteration_count:,} "
            f"iterations of {parameter_count:,} parameters, above the limit of "
            f"{_MAX_PATH_BYTES // 2**30} GiB. Lower max_iter, or set store_path=False."
        )
