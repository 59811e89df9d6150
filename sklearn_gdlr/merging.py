"""Combine estimators that were fitted on different rows."""

from collections.abc import Iterable, Mapping
from copy import deepcopy
from functools import reduce
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from sklearn_gdlr._statistics.moments import Moments
from sklearn_gdlr._statistics.sufficient import SufficientStatistics
from sklearn_gdlr.regression import GDLinearRegression
from sklearn_gdlr.scaling import FeatureScaler

_COLUMN_ATTRIBUTES = (
    "n_features_in_",
    "feature_names_in_",
    "_column_labels",
    "_target_labels",
)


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
    merged = deepcopy(parts[0]).set_callbacks()
    with np.errstate(all="ignore"):
        if isinstance(merged, FeatureScaler):
            moments = reduce(Moments.merge_moments, (part._moments for part in parts))
            merged._store_moments(moments, merged.scale_)
        else:
            merged._is_checkpoint = all(
                getattr(part, "_is_checkpoint", False) for part in parts
            )
            statistics = (part._get_statistics("merge_estimators") for part in parts)
            merged._fit_statistics(
                reduce(SufficientStatistics.merge_statistics, statistics)
            )
    result: Estimator = merged
    return result


def _check_compatible(first: Any, other: Any, index: int) -> None:
    is_mergeable = isinstance(other, GDLinearRegression | FeatureScaler)
    if not is_mergeable or type(other) is not type(first):
        raise TypeError(
            "merge_estimators takes either GDLinearRegression or FeatureScaler "
            f"objects, but estimators[{index}] is a {type(other).__name__}."
        )
    check_is_fitted(other)
    for name in (*first.get_params(), *_COLUMN_ATTRIBUTES):
        expected = getattr(first, name, None)
        value = getattr(other, name, None)
        if name != "random_state" and not _are_equal(expected, value):
            raise ValueError(
                f"estimators[{index}] has {name.lstrip('_')}={value!r}, but "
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
