"""The coordinates of the residual plots, computed from all rows before sampling."""

from math import isqrt
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from sklearn_gdlr._data.inputs.conversion import convert_to_numbers, wrap_frame
from sklearn_gdlr._data.inputs.dask import is_dask
from sklearn_gdlr._data.inputs.labels import check_row_alignment
from sklearn_gdlr._estimator.validation import validate_input
from sklearn_gdlr._linalg.array_api import Floats, Indices, move_to_host
from sklearn_gdlr._symbolic.pipelines import split_model, transform_target
from sklearn_gdlr.plots._style import MAX_POINT_COUNT, get_target_name

_EXTREME_COUNT = 250  # the rows that a sample retains, for each end of each criterion
_BIN_COUNT_RANGE = 2, 40


class Residuals(NamedTuple):
    """The rows of positive weight."""

    fitted: Floats
    residual: Floats  # times the root of a precision weight
    frequency: Floats
    target_name: str
    residual_name: str


def compute_residuals(
    estimator: Any, X: Any, y: Any, sample_weight: Any, weight_type: str | None
) -> Residuals:
    """Return the residuals of any regressor, in the units in which it was fitted."""
    if is_dask(X):
        raise ValueError(
            "This plot would load the whole Dask collection. Pass a computed sample "
            "of its rows, or use kind='leverage'."
        )
    is_type_missing = weight_type is None and sample_weight is not None
    if is_type_missing or weight_type not in (None, "frequency", "precision"):
        raise ValueError(
            "With sample_weight, weight_type must be 'frequency' or 'precision'. Got "
            f"{weight_type!r}."
        )
    check_row_alignment(X=X, y=y, sample_weight=sample_weight)
    target_name = get_target_name(y)
    actual = move_to_host(convert_to_numbers(wrap_frame(y, "y"), "y"))
    parts = split_model(estimator)
    if parts.target_transformers:
        target_name = f"transformed {target_name}"
        actual = transform_target(parts.target_transformers, actual)
        fitted = move_to_host(parts.regressor.predict(parts.transform_features(X)))
    else:
        fitted = move_to_host(estimator.predict(X))
    if fitted.size != len(fitted) or actual.size != len(actual):
        raise ValueError("This plot shows one target. Fit one column of y.")
    if not np.isfinite(fitted).all():
        raise ValueError("The predictions of estimator contain NaN or infinity.")
    fitted = fitted.ravel()
    dataset = validate_input(fitted[:, None], actual, sample_weight).get_local()
    assert dataset is not None
    weight = np.ones_like(fitted)
    if dataset.weight is not None:
        weight = move_to_host(dataset.weight)[:, 0]
    is_used = weight > 0
    if not is_used.any():
        raise ValueError("sample_weight must contain a positive number.")
    fitted = fitted[is_used]
    weight = weight[is_used]
    residual = actual.ravel()[is_used] - fitted
    if weight_type == "precision" and sample_weight is not None:
        weighted = residual * np.sqrt(weight)
        frequency = np.ones_like(weight)
        return Residuals(fitted, weighted, frequency, target_name, "Weighted residual")
    return Residuals(fitted, residual, weight, target_name, "Residual")


def compute_trend(residuals: Residuals) -> Floats:
    """Return the mean fitted value and residual in quantile bins of the former."""
    fitted = residuals.fitted
    frequency = residuals.frequency
    bin_count = np.clip(isqrt(len(fitted)) // 2, *_BIN_COUNT_RANGE)
    # Cosine spacing narrows the outer bins, where a misspecified model shows most.
    angles = np.linspace(0, np.pi, bin_count + 1)[1:-1]
    levels = (1 - np.cos(angles)) / 2
    edges = np.quantile(fitted, levels, weights=frequency, method="inverted_cdf")
    bins = np.searchsorted(edges, fitted)
    totals = np.bincount(bins, frequency)
    fitted_sums = np.bincount(bins, frequency * fitted)
    residual_sums = np.bincount(bins, frequency * residuals.residual)
    sums = np.column_stack([fitted_sums, residual_sums])
    is_filled = totals > 0
    return sums[is_filled] / totals[is_filled, None]


def compute_normal_quantiles(residuals: Residuals) -> tuple[Floats, Floats]:
    """Return the points of a normal quantile plot, and the line through quartiles."""
    order = np.argsort(residuals.residual)
    ordered = residuals.residual[order]
    frequency = residuals.frequency[order]
    midpoints = np.cumsum(frequency) - frequency / 2
    levels = midpoints / frequency.sum()
    quantiles = special.ndtri(np.minimum(levels, np.nextafter(1.0, 0.0)))
    lower, upper = np.interp([0.25, 0.75], levels, ordered)
    slope = (upper - lower) / (2 * special.ndtri(0.75))
    ends = quantiles[[0, -1]]
    heights = (lower + upper) / 2 + slope * ends
    return np.column_stack([quantiles, ordered]), np.column_stack([ends, heights])


def sample_indices(*criteria: Floats) -> Indices:
    """Return at most 20,000 sorted rows, with the extremes of each criterion."""
    row_count = len(criteria[0])
    if row_count <= MAX_POINT_COUNT:
        return np.arange(row_count)
    priority = np.random.default_rng(0).random(row_count)
    for values in criteria:
        order = np.argpartition(values, [_EXTREME_COUNT, -_EXTREME_COUNT])
        priority[order[:_EXTREME_COUNT]] = np.inf
        priority[order[-_EXTREME_COUNT:]] = np.inf
    selected = np.argpartition(priority, -MAX_POINT_COUNT)[-MAX_POINT_COUNT:]
    return np.sort(selected)
