"""The model from which a solver starts."""

from typing import Any

import numpy as np

from sklearn_gdlr._data.dataset import Dataset
from sklearn_gdlr._data.prediction import stack_model
from sklearn_gdlr._linalg.array_api import Floats, move_to_host


def choose_start(
    estimator: Any,
    dataset: Dataset,
    coef_init: Any = None,
    intercept_init: Any = None,
    *,
    is_continued: bool = False,
) -> Floats:
    """Return the given parameters, else those of the last fit, else zeros."""
    start = np.zeros((dataset.feature_count + 1, dataset.target_count))
    if is_continued:
        start = stack_model(estimator.coef_, estimator.intercept_)
        if start.shape[1] != dataset.target_count:
            raise ValueError(
                f"The model to continue has {start.shape[1]} target(s), but y has "
                f"{dataset.target_count}. To start over, call fit with "
                "warm_start=False."
            )
        start[-1] *= estimator.fit_intercept
    if coef_init is None and intercept_init is None:
        return start
    coef = start[:-1].T if coef_init is None else coef_init
    intercept = start[-1] if intercept_init is None else intercept_init
    start = validate_model(dataset, coef, intercept, ("coef_init", "intercept_init"))
    if start[-1].any() and not estimator.fit_intercept:
        raise ValueError("intercept_init needs fit_intercept=True.")
    return start


def validate_model(
    dataset: Dataset, coef: Any, intercept: Any, names: tuple[str, str]
) -> Floats:
    """Stack the parameters that a user gave, under `names`, for this dataset."""
    d = dataset.feature_count
    k = dataset.target_count
    coef = move_to_host(coef)
    intercept = move_to_host(intercept)
    if np.atleast_2d(coef).shape != (k, d):
        raise ValueError(
            f"{names[0]} has shape {coef.shape}, but {d} feature(s) and {k} target(s) "
            f"need {(d,) if dataset.is_target_1d else (k, d)}."
        )
    if intercept.shape not in ((), (k,)):
        raise ValueError(
            f"{names[1]} has shape {intercept.shape}, but needs one value for each of "
            f"{k} target(s)."
        )
    model = stack_model(coef, intercept)
    if not np.isfinite(model).all():
        raise ValueError(f"{names[0]} and {names[1]} must not contain NaN or infinity.")
    return model
