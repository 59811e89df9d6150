"""Look inside what users call a model: an estimator, a Pipeline or a fitted search."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

type Step = tuple[str, Any]


class ModelParts(NamedTuple):
    """A fitted model, flattened."""

    transformers: list[Any]
    regressor_name: str
    regressor: Any
    target_transformers: list[Any]  # in the order in which they apply to y

    def transform_features(self, X: Any) -> Any:
        """Return X as the regressor receives it."""
        for transformer in self.transformers:
            X = transformer.transform(X)
        return X


def list_steps(model: Any) -> list[Step]:
    """Return the named steps that do something, with nested Pipelines flattened."""
    return list(_flatten_steps(type(model).__name__, model))


def split_model(model: Any) -> ModelParts:
    """Separate the transformers of X and of y from the regressor."""
    *steps, (name, regressor) = list_steps(model)
    transformers = [step for _, step in steps]
    if not isinstance(regressor, TransformedTargetRegressor):
        return ModelParts(transformers, name, regressor, [])
    inner = split_model(regressor.regressor_)
    return inner._replace(
        transformers=transformers + inner.transformers,
        target_transformers=[regressor.transformer_, *inner.target_transformers],
    )


def get_output_names(transformers: list[Any]) -> Any:
    """Return the names of the last fitted transformer's columns, or None."""
    names = None
    for step in transformers:
        has_names = hasattr(step, "get_feature_names_out")
        names = step.get_feature_names_out(names) if has_names else None
    return names


def transform_target(transformers: list[Any], y: Any, *, inverse: bool = False) -> Any:
    """Apply the transformers of y, or their inverses. They take two dimensions."""
    if not transformers:
        return y
    values = np.reshape(np.asarray(y), (len(y), -1))
    for step in reversed(transformers) if inverse else transformers:
        values = (step.inverse_transform if inverse else step.transform)(values)
    return np.reshape(np.asarray(values), np.shape(y))


def _flatten_steps(name: str, model: Any) -> Iterator[Step]:
    model = model.estimator if isinstance(model, FrozenEstimator) else model
    model = getattr(model, "best_estimator_", model)
    if isinstance(model, Pipeline):
        for step in model.steps:
            yield from _flatten_steps(*step)
    elif model is not None and model != "passthrough":
        yield name, model
