"""Look inside what users call a model: an estimator, a Pipeline or a fitted search."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from sklearn_gdlr._symbolic.mutation import copy_input
from sklearn_gdlr._symbolic.overrides import find_override

type Step = tuple[str, Any]


class ModelParts(NamedTuple):
    """A fitted model, flattened."""

    transformers: list[Any]
    regressor_name: str
    regressor: Any
    target_transformers: list[Any]  # in the order in which they apply to y

    @property
    def first_step(self) -> Any:
        """The step that receives the raw X."""
        return self.transformers[0] if self.transformers else self.regressor

    def transform_features(self, X: Any) -> Any:
        """Return X as the regressor receives it. The argument is not changed."""
        X = copy_input(X, self.transformers)
        for transformer in self.transformers:
            X = transformer.transform(X)
        return X

    def check_predict(self) -> None:
        """Raise an error if user code determines what the regressor predicts."""
        override = find_override(self.regressor, "predict")
        if override is not None:
            raise ValueError(
                f"The last step, {self.regressor_name!r}, must be a linear regressor "
                f"with a known predict, but {type(self.regressor).__name__} overrides "
                f"{override}. Move that code to a transformer or to "
                "TransformedTargetRegressor."
            )


def list_steps(model: Any, method: str = "predict") -> list[Step]:
    """Return the named steps that `method` runs, with meta-estimators unwrapped.

    A meta-estimator that overrides `method` remains one step.
    """
    return list(_flatten_steps(type(model).__name__, model, method))


def split_model(model: Any) -> ModelParts:
    """Separate the transformers of X and of y from the regressor."""
    *steps, (name, regressor) = list_steps(model)
    transformers = [step for _, step in steps]
    has_target_transformer = isinstance(regressor, TransformedTargetRegressor)
    if not has_target_transformer or find_override(regressor, "predict"):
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
    values = np.array(y).reshape(len(y), -1)  # a copy, since a step may work in place
    for step in reversed(transformers) if inverse else transformers:
        values = step.inverse_transform(values) if inverse else step.transform(values)
    # A step such as PCA changes the number of targets.
    values = np.asarray(values).reshape(len(y), -1)
    is_vector = np.ndim(y) == 1 and values.shape[1] == 1
    return values[:, 0] if is_vector else values


def _flatten_steps(name: str, model: Any, method: str) -> Iterator[Step]:
    if model is None or model == "passthrough":
        return
    if find_override(model, method):
        yield name, model
    elif isinstance(model, FrozenEstimator):
        yield from _flatten_steps(name, model.estimator, method)
    elif hasattr(model, "best_estimator_"):
        yield from _flatten_steps(name, model.best_estimator_, method)
    elif isinstance(model, Pipeline):
        for step_name, step in model.steps[:-1]:
            yield from _flatten_steps(step_name, step, method="transform")
        last_name, last_step = model.steps[-1]
        yield from _flatten_steps(last_name, last_step, method)
    else:
        yield name, model
