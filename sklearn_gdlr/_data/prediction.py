"""A linear model as one array, w over b, and its application to rows."""

from functools import partial

import numpy as np

from sklearn_gdlr._data.block import get_operations, is_finite, multiply_design
from sklearn_gdlr._data.dataset import Dataset, LocalDataset
from sklearn_gdlr._linalg.array_api import Array, Floats, move_to_device, move_to_host


def stack_model(coef: Array, intercept: Array) -> Floats:
    """Return w over b, with a column for each target."""
    coefficients = np.atleast_2d(move_to_host(coef)).T
    model = np.empty((len(coefficients) + 1, coefficients.shape[1]))
    model[:-1] = coefficients
    model[-1] = move_to_host(intercept)
    return model


def unstack_model(models: Floats, *, is_target_1d: bool) -> tuple[Floats, Floats]:
    """Return `coef` and `intercept` of a model, or of a stack of models."""
    coef = models[..., :-1, :].mT
    intercept = models[..., -1, :]
    if is_target_1d:
        coef = coef[..., 0, :]
        intercept = intercept[..., 0]
    return coef.copy(), intercept.copy()[()]  # [()] makes a 0-D array a scalar


def predict_rows(dataset: Dataset, model: Floats) -> Array:
    """Return X·w + b, with a column for each target."""
    dataset.check_row_order("Pairing predictions with their rows")
    return dataset.map_partitions(
        partial(_predict_partition, model=model), model.shape[1]
    )


def predict_block(X: Array, model: Array) -> Array:
    """Return X·w + b in float64."""
    return multiply_design(get_operations(X).cast_to_float64(X), model)


def _predict_partition(dataset: LocalDataset, model: Floats) -> Array:
    kernel = partial(predict_block, model=move_to_device(model, dataset.X))
    predictions = dataset.map_blocks(kernel, model.shape[1])
    # NaN and infinity show in the result, unless BLAS skips a zero coefficient.
    if not (model[:-1].all() and is_finite(predictions)):
        dataset.check_finite()
    return predictions
