"""Combine estimators that were fitted on different rows."""

from collections.abc import Iterable, Mapping
from copy import deepcopy
from functools import reduce
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from sklearn_gdlr._data.prediction import stack_model
from sklearn_gdlr._estimator import state
from sklearn_gdlr._estimator.fitting import build_statistics_problem
from sklearn_gdlr._estimator.messages import warn_on_result
from sklearn_gdlr._estimator.parameters import build_solver_config
from sklearn_gdlr._solvers.solve import solve_problem
from sklearn_gdlr._statistics.moments import Moments
from sklearn_gdlr._statistics.sufficient import SufficientStatistics
from sklearn_gdlr.regression import GDLinearRegression
from sklearn_gdlr.scaling import FeatureScaler, get_moments, store_moments


def merge_estimators[Estimator: GDLinearRegression | FeatureScaler](
    estimators: Iterable[Estimator],
) -> Estimator:
    """Return a new estimator equal to one fit on the rows of all.

    Parameters
    ----------
    estimators : iterable of GDLinearRegression or of FeatureScaler
        Fitted, with equal parameters and columns. A regressor needs the default
        solver and, if it was pickled after `fit`, ``store_statistics=True``.

    Returns
    -------
    merged : GDLinearRegression or FeatureScaler
        The given estimators are unchanged.

    Examples
    --------
    >>> from sklearn_gdlr import GDLinearRegression, merge_estimators
    >>> first = GDLinearRegression().fit([[1], [2]], [3, 5])
    >>> second = GDLinearRegression().fit([[3], [4]], [7, 9])
    >>> merge_estimators([first, second]).coef_.round(9)
    array([2.])
    """
    parts: list[Any] = list(estimators)
    if not parts:
        raise ValueError("estimators is empty. Pass at least one fitted estimator.")
    for index, part in enumerate(parts):
        _check_compatible(parts[0], part, index)
    merged: Estimator = deepcopy(parts[0]).set_callbacks()
    with np.errstate(all="ignore"):
        if isinstance(merged, FeatureScaler):
            moments = reduce(Moments.merge_moments, map(get_moments, parts))
            store_moments(merged, moments, merged.scale_)
        else:
            _merge_regressors(merged, parts)
    return merged


def _merge_regressors(merged: GDLinearRegression, parts: list[Any]) -> None:
    """Fit `merged` again, from the statistics of all `parts`."""
    all_statistics = (state.get_statistics(part, "merge_estimators") for part in parts)
    statistics = reduce(SufficientStatistics.merge_statistics, all_statistics)
    start = np.zeros_like(stack_model(merged.coef_, merged.intercept_))
    config = build_solver_config(merged, start)
    if config.name != "conjugate" or merged.half_life:
        raise ValueError(
            "merge_estimators needs the default solver and half_life=None, because "
            f"its rows have no order. Got solver={config.name!r} and "
            f"half_life={merged.half_life}."
        )
    config = config._replace(max_iter=max(config.max_iter, 1))
    result = solve_problem(build_statistics_problem(merged, statistics), config)
    layout = state.ModelLayout(
        merged.coef_.ndim == 1, merged.coef_, merged.fit_intercept
    )
    state.store_result(merged, result, layout)
    is_checkpoint = all(map(state.is_checkpoint, parts))
    state.store_statistics(merged, statistics, is_checkpoint=is_checkpoint)
    warn_on_result(merged, result, config)


def _describe_estimator(estimator: Any) -> dict[str, Any]:
    """Return the parameters and the columns, which must be equal for a merge."""
    column_labels, target_labels = state.get_recorded_labels(estimator)
    return estimator.get_params() | {
        "random_state": None,
        "n_features_in_": estimator.n_features_in_,
        "feature_names_in_": getattr(estimator, "feature_names_in_", None),
        "column_labels": column_labels,
        "target_labels": target_labels,
    }


def _check_compatible(first: Any, other: Any, index: int) -> None:
    is_mergeable = isinstance(other, GDLinearRegression | FeatureScaler)
    if not is_mergeable or type(other) is not type(first):
        raise TypeError(
            "merge_estimators takes either GDLinearRegression or FeatureScaler "
            f"objects, but estimators[{index}] is a {type(other).__name__}."
        )
    check_is_fitted(other)
    description = _describe_estimator(other)
    for name, expected in _describe_estimator(first).items():
        value = description[name]
        if not _are_equal(expected, value):
            raise ValueError(
                f"estimators[{index}] has {name}={value!r}, but "
                f"estimators[0] has {expected!r}. Merging needs equal parameters, and "
                "equal columns in the same order."
            )
    if isinstance(other, GDLinearRegression) and first.coef_.shape != other.coef_.shape:
        raise ValueError(
            f"estimators[{index}] has coef_ of shape {other.coef_.shape}, but "
            f"estimators[0] has {first.coef_.shape}. Merging needs the same targets."
        )


def _are_equal(a: Any, b: Any) -> bool:
    if isinstance(a, Mapping) and isinstance(b, Mapping):
        return a.keys() == b.keys() and all(_are_equal(a[key], b[key]) for key in a)
    if isinstance(a, tuple | list) and isinstance(b, tuple | list):
        return len(a) == len(b) and all(map(_are_equal, a, b, strict=True))
    return bool(np.array_equal(a, b))
