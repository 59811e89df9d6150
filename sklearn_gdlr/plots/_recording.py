"""Fit a copy of a user's model to record its descent, leaving the model unchanged."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from sklearn_gdlr._data.dataset import Dataset
from sklearn_gdlr._estimator.messages import is_at_noise_floor
from sklearn_gdlr._estimator.sklearn_compat import get_input_feature_names
from sklearn_gdlr._linalg.array_api import Floats
from sklearn_gdlr._linalg.factorization import count_leading_true
from sklearn_gdlr._objectives.problem import Problem
from sklearn_gdlr._solvers.base import Solver, SolverConfig
from sklearn_gdlr._solvers.descent.learning_rate import LearningRateSolver
from sklearn_gdlr._solvers.descent.minibatch import MiniBatchGradientDescent
from sklearn_gdlr._solvers.iteration import SolverResult, Status
from sklearn_gdlr._symbolic.pipelines import get_output_names, list_steps
from sklearn_gdlr.exceptions import DivergenceError
from sklearn_gdlr.regression import GDLinearRegression


class Recording(NamedTuple):
    """One descent. A path has a row of w and b per iterate, for the first target."""

    outcome: str  # "converged", "slow", "oscillating", "noisy" or "diverged"
    losses: Floats
    max_learning_rate: float | None
    path: Floats  # one point per iteration; empty without store_path
    steps: Floats  # like `path`, but with every mini-batch step
    problem: Problem
    feature_names: list[str]


class _RecordingRegression(GDLinearRegression):
    """A slow or diverging descent is a result here, and not a fault."""

    recordings: list[Recording]

    def _select_solver(self, problem: Problem, config: SolverConfig) -> Solver:
        solver = super()._select_solver(problem, config)
        if isinstance(solver, MiniBatchGradientDescent) and self.store_path:
            solver.steps = []
        self._problem = problem
        return solver

    def _build_divergence_error(
        self, solver: Solver, result: SolverResult, dataset: Dataset
    ) -> ValueError:
        self._emit_warnings(solver, result, False)
        return super()._build_divergence_error(solver, result, dataset)

    def _emit_warnings(
        self, solver: Solver, result: SolverResult, stop_early: bool
    ) -> None:
        count = len(result.losses)
        if result.status is Status.DIVERGED:
            count = max(count_leading_true(np.isfinite(result.losses)), 1)
        path = np.empty((0, 0)) if result.path is None else result.path[:count, :, 0]
        steps = path
        thetas = getattr(solver, "steps", None)
        if thetas:
            models = solver.convert_to_model(np.array(thetas))
            steps = np.vstack([path[:1], models[..., 0]])
            steps = steps[np.isfinite(steps).all(axis=1)]
        self.recordings.append(
            Recording(
                _classify_outcome(solver, result),
                result.losses[:count],
                getattr(solver, "max_learning_rate", None),
                path,
                steps,
                self._problem,
                [str(name) for name in get_input_feature_names(self)],
            )
        )


def get_regressor(model: Any) -> GDLinearRegression:
    """Return the last step of the model."""
    regressor = list_steps(model)[-1][1]
    if not isinstance(regressor, GDLinearRegression):
        raise TypeError(
            "This plot needs a GDLinearRegression, or a Pipeline that ends in one. "
            f"Got {type(regressor).__name__}."
        )
    return regressor


def fit_transformers(model: Any, X: Any, y: Any) -> tuple[list[Any], Any, Any]:
    """Return fitted copies of the transformers, their output, and any names."""
    transformers = [clone(step) for _, step in list_steps(model)[:-1]]
    for step in transformers:
        X = step.fit_transform(X, y)
    return transformers, X, get_output_names(transformers)


def record_descent(
    regressor: GDLinearRegression,
    X: Any,
    y: Any,
    fit_params: dict[str, Any],
    **parameters: Any,
) -> Recording:
    """Fit a copy of the regressor, with `parameters` in place of its own."""
    model = _RecordingRegression(
        **clone(regressor).get_params() | {"verbose": False} | parameters
    )
    model.recordings = []
    with suppress(DivergenceError):
        model.fit(X, y, **fit_params)
    return model.recordings[0]


def _classify_outcome(solver: Solver, result: SolverResult) -> str:
    if result.status in (Status.CONVERGED, Status.DIVERGED):
        return result.status.name.lower()
    is_stochastic = isinstance(solver, MiniBatchGradientDescent)
    if is_stochastic and is_at_noise_floor(result.losses):
        return "noisy"
    if not isinstance(solver, LearningRateSolver):
        return "slow"
    # The last step overshot the minimum if the cost rises along it.
    theta = solver.parameterization.convert_from_model(result.model)
    step = solver.parameterization.convert_from_model(result.last_step)
    is_large = solver.learning_rate > solver.max_learning_rate / 2
    has_overshot = np.sum(solver.objective.compute_gradient(theta) * step) > 0
    return "oscillating" if is_large and has_overshot else "slow"
