"""The cost as a function of one or two parameters, and the descent over it."""

from collections.abc import Iterator, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from sklearn_gdlr._linalg.array_api import Floats
from sklearn_gdlr._objectives.least_squares import FactoredObjective, Objective
from sklearn_gdlr._solvers.config import SolverConfig
from sklearn_gdlr._solvers.descent.learning_rate import build_raw_objective
from sklearn_gdlr._solvers.solve import find_optimum
from sklearn_gdlr.plots._recording import Recording, record_descent
from sklearn_gdlr.regression import GDLinearRegression

_MAX_VISIBLE_RISE = 1e-9  # relative to the highest cost on the path
_MAX_PROFILED_PARAMETERS = 300


class CostSurface(NamedTuple):
    """J(p) = minimum + (p - center)ᵀ·hessian·(p - center) / 2 + l1·|p|."""

    center: Floats
    hessian: Floats
    minimum: float = 0.0
    l1: Floats | float = 0.0

    def compute_cost(self, points: Floats) -> Floats:
        """Return J at each point."""
        offset = points - self.center
        quadratic = np.abs(np.vecdot(offset @ self.hessian, offset)) / 2
        return self.minimum + quadratic + (self.l1 * np.abs(points)).sum(axis=-1)


class Section(NamedTuple):
    """What a plot of some parameters shows."""

    recording: Recording
    indices: list[int]
    labels: list[str]
    optimum: Floats
    surface: CostSurface
    are_others_fixed: bool


def compute_section(
    regressor: GDLinearRegression,
    X: Any,
    y: Any,
    names: Any,
    parameters: Sequence[int | str] | int | str | None,
    fit_params: dict[str, Any],
) -> Section:
    """Record the descent, and find a surface on which its path descends.

    A projection of the path can climb any surface over two parameters. If it does,
    the descent is repeated with the other parameters fixed at their optimum.
    """
    recording = record_descent(regressor, X, y, fit_params, store_path=True)
    problem = recording.problem
    if problem.target_count > 1:
        raise ValueError("This plot shows one target. Pass one column of y.")
    names = recording.feature_names if names is None else [str(name) for name in names]
    indices = _find_indices(parameters, names, problem.fit_intercept)
    labels = [[*(f"w for {name}" for name in names), "Intercept b"][j] for j in indices]
    with np.errstate(all="ignore"):
        optimum = _find_nearest_optimum(recording)
        objective = build_raw_objective(problem, SolverConfig(optimum[:, None]))
        surfaces = _generate_surfaces(objective, indices, optimum, recording.path[-1])
        first = next(surfaces)
        section = Section(recording, indices, labels, optimum[indices], first, False)
        if _is_descending(first, recording, indices):
            return section
        for surface in surfaces:
            if _is_descending(surface, recording, indices):
                return section._replace(surface=surface)
    restricted = _record_restricted(
        regressor, X, y, fit_params, recording, indices, optimum
    )
    return section._replace(recording=restricted, are_others_fixed=True)


def _find_nearest_optimum(recording: Recording) -> Floats:
    """Return the optimum. Of several, return the one that the descent approaches."""
    problem = recording.problem
    optimum = find_optimum(problem).model
    is_unique = problem.regularization.l2 or not problem.regularization.is_smooth
    if is_unique or not (recording.max_learning_rate and problem.statistics):
        return optimum[:, 0]
    # Remove the part of the remaining distance that changes no prediction.
    point = recording.path[0 if recording.outcome == "diverged" else -1, :, None]
    features, _, pivots, _ = problem.statistics.factor
    design = np.vstack([features, problem.statistics.mean[:-1]])
    design = np.column_stack(
        [design, problem.fit_intercept * (np.arange(len(design)) == len(pivots))]
    )
    shortest = GDLinearRegression(fit_intercept=False).fit(
        design, design @ (optimum - point)[:, 0]
    )
    return (
        optimum[:, 0]
        if shortest.rank_ == design.any(axis=0).sum()
        else point[:, 0] + shortest.coef_
    )


def _generate_surfaces(
    objective: Objective, indices: list[int], optimum: Floats, last: Floats
) -> Iterator[CostSurface]:
    """Yield J with the others at the optimum, at the last iterate, and profiled."""
    unit = objective.parameterization.y_unit[0]
    size = len(optimum)
    directions = 1.0 * (np.arange(size)[:, None] == indices)
    hessian = objective.multiply_hessian(directions)[1][indices]
    l1 = objective.penalty.l1[indices, 0] * unit

    def build_surface(point: Floats, curvature: Floats) -> CostSurface:
        theta = point[:, None] / unit
        gradient = objective.compute_gradient(theta)[indices, 0] * unit
        scale = np.sqrt(np.where(curvature.diagonal() > 0, curvature.diagonal(), 1.0))
        step = (
            np.linalg.lstsq(curvature / scale / scale[:, None], gradient / scale)[0]
            / scale
        )
        surface = CostSurface(point[indices] - step, curvature, 0.0, l1)
        cost = objective.compute_cost(theta)[0] * unit**2
        return surface._replace(
            minimum=float(cost - surface.compute_cost(point[indices]))
        )

    yield build_surface(optimum, hessian)
    yield build_surface(last, hessian)
    if isinstance(objective, FactoredObjective) and size <= _MAX_PROFILED_PARAMETERS:
        rows = np.vstack([objective.X, np.diagflat(objective.penalty.l2_root)])
        others = np.delete(rows, indices, axis=1)
        others /= np.maximum(np.linalg.norm(others, axis=0), np.finfo(float).tiny)
        residuals = (
            rows[:, indices] - others @ np.linalg.lstsq(others, rows[:, indices])[0]
        )
        yield build_surface(optimum, residuals.T @ residuals)


def _is_descending(
    surface: CostSurface, recording: Recording, indices: list[int]
) -> bool:
    """Return False if the path climbs the surface while the full cost falls."""
    if recording.steps is not recording.path or _is_rising(recording.losses):
        return True
    return not _is_rising(
        surface.compute_cost(recording.path[:, indices]) - surface.minimum
    )


def _is_rising(costs: Floats) -> bool:
    return bool((np.diff(costs) > _MAX_VISIBLE_RISE * costs.max()).any())


def _record_restricted(
    regressor: GDLinearRegression,
    X: Any,
    y: Any,
    fit_params: dict[str, Any],
    recording: Recording,
    indices: list[int],
    optimum: Floats,
) -> Recording:
    d = len(optimum) - 1
    is_shown = np.isin(np.arange(d), indices)
    lower, upper = recording.problem.regularization.bounds or (-np.inf, np.inf)
    bounds = (
        np.where(is_shown, lower, optimum[:-1]),
        np.where(is_shown, upper, optimum[:-1]),
    )
    if d not in indices:
        y = (y if hasattr(y, "shape") else np.asarray(y)) - float(optimum[-1])
        fit_params = fit_params | {"intercept_init": None}
    return record_descent(
        regressor,
        X,
        y,
        fit_params,
        store_path=True,
        coef_bounds=bounds,
        fit_intercept=d in indices,
    )


def _find_indices(parameters: Any, names: list[str], has_intercept: bool) -> list[int]:
    choices = names + ["intercept"] * has_intercept
    if parameters is None:
        # The "1" of a polynomial expansion only repeats the intercept.
        first = int(names[0] == "1" and len(choices) > 2)
        return list(range(len(choices)))[first : first + 2]

    def find_index(parameter: Any) -> int | None:
        if isinstance(parameter, Integral):
            is_valid = -len(names) <= int(parameter) < len(names)
            return int(parameter) % len(names) if is_valid else None
        return choices.index(parameter) if parameter in choices else None

    parameters = (
        [parameters] if isinstance(parameters, str | Integral) else list(parameters)
    )
    found = [index for index in map(find_index, parameters) if index is not None]
    if len(parameters) not in (1, 2) or len(set(found)) != len(parameters):
        raise ValueError(
            f"parameters must be one or two different ones of {choices}, or indices of "
            f"columns. Got {parameters!r}."
        )
    return found
