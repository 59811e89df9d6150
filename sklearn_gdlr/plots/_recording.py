"""Record the descent of a user's model, leaving the model unchanged."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from sklearn_gdlr._estimator.fitting import build_problem, validate_fit
from sklearn_gdlr._estimator.messages import is_at_noise_floor
from sklearn_gdlr._estimator.sklearn_compat import (
    get_input_feature_names,
    validate_changed_parameters,
)
from sklearn_gdlr._estimator.state import check_model_range
from sklearn_gdlr._linalg.array_api import Floats
from sklearn_gdlr._linalg.factorization import count_leading_true
from sklearn_gdlr._objectives.problem import Problem
from sklearn_gdlr._solvers.config import SolverConfig
from sklearn_gdlr._solvers.descent.learning_rate import build_raw_objective
from sklearn_gdlr._solvers.result import FitResult, Status
from sklearn_gdlr._solvers.solve import solve_problem
from sklearn_gdlr._symbolic.pipelines import get_output_names, list_steps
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
    """Solve the regressor's problem, with `parameters` in place of its own.

    A slow or diverging descent is a result here, and not a fault.
    """
    regressor = clone(regressor).set_params(**parameters)
    validate_changed_parameters(regressor)
    unknown = sorted(
        fit_params.keys() - {"sample_weight", "coef_init", "intercept_init"}
    )
    if unknown:
        raise ValueError(
            f"This plot got the extra keywords {unknown}. It passes only "
            "sample_weight, coef_init and intercept_init to fit."
        )
    with np.errstate(all="ignore"):
        dataset, config = validate_fit(regressor, X, y, **fit_params)
        config = config._replace(store_steps=config.store_path)
        problem = build_problem(regressor, dataset)
        result = solve_problem(problem, config)
        problem = problem._replace(statistics=result.statistics)
        if not (result.descent and result.status is Status.DIVERGED):
            check_model_range(result)
        outcome = _classify_outcome(problem, config, result)

    count = len(result.losses)
    if result.status is Status.DIVERGED:
        count = max(count_leading_true(np.isfinite(result.losses)), 1)
    path = np.empty((0, 0)) if result.path is None else result.path[:count, :, 0]
    steps = path
    descent = result.descent
    if descent and descent.steps is not None:
        steps = np.vstack([path[:1], descent.steps[..., 0]])
        steps = steps[np.isfinite(steps).all(axis=1)]
    return Recording(
        outcome=outcome,
        losses=result.losses[:count],
        max_learning_rate=descent.max_learning_rate if descent else None,
        path=path,
        steps=steps,
        problem=problem,
        feature_names=[str(name) for name in get_input_feature_names(regressor)],
    )


def _classify_outcome(problem: Problem, config: SolverConfig, result: FitResult) -> str:
    if result.status in (Status.CONVERGED, Status.DIVERGED):
        return result.status.name.lower()
    if config.name == "minibatch" and is_at_noise_floor(result.losses):
        return "noisy"
    descent = result.descent
    if descent is None or descent.learning_rate <= descent.max_learning_rate / 2:
        return "slow"
    # The last step overshot the minimum if the cost rises along it.
    objective = build_raw_objective(problem, config)
    theta = objective.parameterization.convert_from_model(result.model)
    step = result.model - result.previous_model
    step = objective.parameterization.convert_from_model(step)
    has_overshot = np.sum(objective.compute_gradient(theta) * step) > 0
    return "oscillating" if has_overshot else "slow"
