"""Standard errors, tests and intervals for a least-squares fit."""

import operator
from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np
from scipy import special

from sklearn_gdlr._data.block import Block
from sklearn_gdlr._data.dataset import Dataset
from sklearn_gdlr._data.inputs.dask import pin_row_order
from sklearn_gdlr._data.inputs.labels import check_row_alignment, validate_groupings
from sklearn_gdlr._estimator.messages import emit_warning
from sklearn_gdlr._estimator.serialization import are_statistics_pickled
from sklearn_gdlr._estimator.state import (
    get_statistics,
)
from sklearn_gdlr._inference.covariance import (
    ClassicalCovariance,
    CoefficientCovariance,
)
from sklearn_gdlr._inference.inputs import (
    check_feature_count,
    check_one_target,
    load_training_rows,
    split_least_squares,
)
from sklearn_gdlr._inference.ols import (
    WhitenedFit,
    compute_prediction_std,
)
from sklearn_gdlr._inference.partialling import PartialRegression
from sklearn_gdlr._inference.sandwich import (
    estimate_clustered,
    estimate_hac,
    estimate_hc3,
)
from sklearn_gdlr._inference.table import TableOptions, build_table, select_rows
from sklearn_gdlr._inference.terms import expand_names, list_names
from sklearn_gdlr._linalg.array_api import Array, Floats, move_to_host
from sklearn_gdlr._statistics.computation import compute_statistics
from sklearn_gdlr._statistics.sufficient import MAX_FACTOR_FEATURES
from sklearn_gdlr._symbolic.expansion import expand_model
from sklearn_gdlr._symbolic.pipelines import transform_target
from sklearn_gdlr.coefficient_table import CoefficientTable

_COV_TYPES = ("nonrobust", "HC3", "cluster", "HAC")


def compute_coefficient_table(
    estimator: Any,
    X: Any = None,
    y: Any = None,
    sample_weight: Any = None,
    *,
    terms: str | Iterable[str] | None = None,
    cov_type: str = "nonrobust",
    groups: Any = None,
    max_lag: int | str | None = None,
    weight_type: str | None = None,
    confidence_level: float = 0.95,
) -> CoefficientTable:
    """Return the coefficients with their standard errors, tests and intervals.

    Parameters
    ----------
    estimator : fitted GDLinearRegression, Pipeline, search or \
TransformedTargetRegressor
        An unpenalized, unconstrained fit of one target.
    X, y, sample_weight : array-like, default=None
        The training data. "nonrobust" needs none if the statistics are stored.
    terms : str or list of str, default=None
        The terms or encoded columns to list. With X and y, the model may then have any
        number of other columns, such as fixed effects.
    cov_type : {"nonrobust", "HC3", "cluster", "HAC"}, default="nonrobust"
        - "nonrobust": independent noise of equal variance.
        - "HC3": independent noise of any variance.
        - "cluster": noise that is correlated within `groups` (CR1).
        - "HAC": noise that is correlated up to `max_lag` rows apart (Newey-West).
    groups : array-like of shape (n_samples,) or (n_samples, 2), default=None
        The cluster of each row. Two columns give two-way clustered errors.
    max_lag : int or "auto", default=None
        The largest distance between correlated rows. "auto" is ⌊4·(m/100)^(2/9)⌋.
    weight_type : {"frequency", "precision"}, default=None
        Required after a weighted fit: weights count repeated rows, or are inverse
        variances.
    confidence_level : float, default=0.95
        The coverage of the intervals.

    Returns
    -------
    table : CoefficientTable
        In the terms and units of `fitted_equation`.

    Examples
    --------
    >>> from sklearn_gdlr import GDLinearRegression, compute_coefficient_table
    >>> model = GDLinearRegression().fit([[1], [2], [3], [4]], [1, 3, 2, 5])
    >>> compute_coefficient_table(model).std_error.round(3)
    array([1.423, 0.52 ])
    """
    _check_confidence_level(confidence_level)
    _check_covariance_arguments(cov_type, X, y, sample_weight, groups, max_lag)
    names = None if terms is None else list_names(terms)
    parts = split_least_squares(estimator)
    regressor = parts.regressor
    check_one_target(regressor)
    is_picklable = are_statistics_pickled(vars(regressor))
    if names is None or X is None or cov_type == "HC3":
        check_feature_count(regressor)
    dataset = None
    if X is not None:
        if groups is not None:  # their codes are matched with a later pass
            X, y, sample_weight, groups = pin_row_order(X, y, sample_weight, groups)
        dataset = load_training_rows(parts, X, y, sample_weight)
        if cov_type == "HAC":
            dataset.check_row_order("cov_type='HAC'")
    expansion = expand_model(parts)
    dummy_sets = expansion.group_dummies()
    partial = None
    if dataset and names and dataset.feature_count > MAX_FACTOR_FEATURES:
        selected = expand_names(names, dummy_sets)
        partial = PartialRegression(regressor, dataset, expansion, selected)
        regressor = partial.regressor
        dataset = partial.dataset
        expansion = partial.expansion
    if dataset:
        statistics = compute_statistics(dataset)
    else:
        statistics = get_statistics(regressor, "Without X and y, a coefficient table")

    with np.errstate(all="ignore"):
        absorbed_rank = partial.absorbed_rank if partial else 0
        fit = WhitenedFit(regressor, statistics, weight_type, absorbed_rank)
        lag = _select_lag(max_lag, fit.observation_count)
        is_frequency = weight_type == "frequency"
        covariance: CoefficientCovariance
        if dataset is None or cov_type == "nonrobust":
            variance = float(fit.standard_error[0] ** 2)
            covariance = ClassicalCovariance(variance, fit.degrees_of_freedom)
        elif cov_type == "cluster":
            groupings = validate_groupings(groups, X, dataset.count_rows())
            covariance = estimate_clustered(fit, dataset, groupings)
        elif lag is not None:
            covariance = estimate_hac(fit, dataset, lag, is_frequency)
        else:
            covariance = estimate_hc3(fit, dataset, is_frequency)
        is_precision = statistics.weights.is_weighted and not is_frequency
        log_weight_sum = _sum_log_weights(dataset, is_precision)
        options = TableOptions(
            cov_type, confidence_level, lag, log_weight_sum, is_picklable
        )
        table = build_table(parts, expansion, dummy_sets, fit, covariance, options)
        if partial:
            return partial.complete_table(table)
    return select_rows(table, names) if names else table


def predict_interval(
    estimator: Any,
    X: Any,
    *,
    sample_weight: Any = None,
    interval_type: str = "prediction",
    weight_type: str | None = None,
    confidence_level: float = 0.95,
) -> tuple[Array, Array]:
    """Return intervals around the predictions, for normal noise of equal variance.

    Parameters
    ----------
    estimator : fitted GDLinearRegression, Pipeline, search or \
TransformedTargetRegressor
        An unpenalized, unconstrained fit that has stored its statistics.
    X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
        The features.
    sample_weight : float or array-like of shape (n_samples,), default=None
        The precision weights of these rows. A prediction interval requires them with
        ``weight_type="precision"``; otherwise they default to 1.
    interval_type : {"prediction", "confidence"}, default="prediction"
        Whether to bound a new observation or its expected value.
    weight_type : {"frequency", "precision"}, default=None
        Required after a weighted fit. See `compute_coefficient_table`.
    confidence_level : float, default=0.95
        The coverage.

    Returns
    -------
    lower, upper : array, shaped like the predictions
        NaN for a row that the training data does not determine, such as one with an
        unknown category.

    Examples
    --------
    >>> from sklearn_gdlr import GDLinearRegression, predict_interval
    >>> model = GDLinearRegression().fit([[1], [2], [3], [4]], [1, 3, 2, 5])
    >>> [bound.round(2) for bound in predict_interval(model, [[2.5]])]
    [array([-2.84]), array([8.34])]
    """
    _check_confidence_level(confidence_level)
    if interval_type not in ("prediction", "confidence"):
        raise ValueError(
            "interval_type must be 'prediction' or 'confidence'. Got "
            f"{interval_type!r}."
        )
    parts = split_least_squares(estimator)
    if parts.target_transformers and interval_type == "confidence":
        raise ValueError(
            "Transformed back, a confidence interval would not bound the mean of y. "
            "Use interval_type='prediction', or pass regressor_ for the transformed "
            "target."
        )
    with_noise = interval_type == "prediction"
    if with_noise and weight_type == "precision" and sample_weight is None:
        raise ValueError(
            "With weight_type='precision', the noise of a new row depends on its "
            "weight. Pass sample_weight for the rows of X, on the scale of the "
            "training weights."
        )
    check_row_alignment(X=X, sample_weight=sample_weight)
    X = parts.transform_features(X)
    center = parts.regressor.predict(X)
    std, degrees_of_freedom = compute_prediction_std(
        parts.regressor,
        X,
        sample_weight,
        weight_type=weight_type,
        with_noise=with_noise,
    )
    quantile = special.stdtrit(degrees_of_freedom, (1 + confidence_level) / 2)
    radius = std * float(quantile)
    lower = center - radius
    upper = center + radius
    transformers = parts.target_transformers
    if transformers:
        lower, upper = _transform_interval(transformers, lower, center, upper)
    is_eager = isinstance(lower, np.ndarray)
    count = np.sum(np.isnan(lower) | np.isnan(upper)) if is_eager else 0
    if count:
        emit_warning(
            f"{count} interval(s) have a NaN bound. Such a row breaks a linear "
            "relation that all training rows obey, as an unknown category does, or "
            "its bound is outside the range of the target's transform.",
            UserWarning,
        )
    return lower, upper


def _select_lag(max_lag: int | str | None, row_count: float) -> int | None:
    if max_lag == "auto":
        return int(4 * (row_count / 100) ** (2 / 9))  # Newey and West (1994)
    if max_lag is not None and int(max_lag) >= row_count:
        raise ValueError(f"max_lag={max_lag} must be below the number of rows.")
    return None if max_lag is None else int(max_lag)


def _sum_log_weights(dataset: Dataset | None, is_precision: bool) -> float | None:
    """Return the likelihood's term for precision weights, or None if it is unknown."""
    if not is_precision:
        return 0.0
    if dataset is None:
        return None
    return dataset.reduce_blocks(_sum_block_log_weights, operator.add)


def _sum_block_log_weights(block: Block) -> float:
    assert block.weight is not None
    weight = move_to_host(block.weight)
    return float(np.log(weight[weight > 0]).sum())


def _check_confidence_level(level: float) -> None:
    if not 0 < level < 1:
        raise ValueError(
            f"confidence_level must be between 0 and 1, such as 0.95. Got {level}."
        )


def _check_covariance_arguments(
    cov_type: str, X: Any, y: Any, sample_weight: Any, groups: Any, max_lag: Any
) -> None:
    if cov_type not in _COV_TYPES:
        raise ValueError(f"cov_type must be one of {_COV_TYPES}. Got {cov_type!r}.")
    has_data = any(data is not None for data in (X, y, sample_weight))
    if (has_data or cov_type != "nonrobust") and (X is None or y is None):
        raise ValueError(
            f"cov_type={cov_type!r} requires both X and y. Pass the training data."
        )
    arguments = [("groups", groups, "cluster"), ("max_lag", max_lag, "HAC")]
    for name, value, required_type in arguments:
        if (value is None) == (cov_type == required_type):
            raise ValueError(
                f"{name} and cov_type={required_type!r} must be given together. Got "
                f"cov_type={cov_type!r}."
            )
    is_valid_lag = isinstance(max_lag, Integral) and int(max_lag) >= 0
    if max_lag not in (None, "auto") and not is_valid_lag:
        raise ValueError(
            f"max_lag must be an integer of at least 0, or 'auto'. Got {max_lag!r}."
        )


def _transform_interval(
    transformers: list[Any], lower: Floats, center: Floats, upper: Floats
) -> tuple[Floats, Floats]:
    """Invert the transform of y. A bound that no y maps to becomes NaN."""
    middle = transform_target(transformers, center, inverse=True)
    if middle.shape != center.shape or any(
        hasattr(s, "components_") for s in transformers
    ):
        raise ValueError(
            "The target's transformer mixes the targets, so the bounds of one cannot "
            "be transformed back. Pass regressor_ for the transformed targets."
        )
    bounds = []
    with np.errstate(all="ignore"):
        for bound in (lower, upper):
            finite = np.where(np.isnan(bound), center, bound)
            original = transform_target(transformers, finite, inverse=True)
            restored = transform_target(transformers, np.nan_to_num(original))
            tolerance = 1e-3 * (upper - lower) + 1e-6 * np.abs(bound)
            is_valid = np.abs(restored - bound) <= tolerance
            bounds.append(np.where(is_valid, original, np.nan))
    is_decreasing = (bounds[0] > middle) | (bounds[1] < middle)
    return np.where(is_decreasing, *bounds[::-1]), np.where(is_decreasing, *bounds)
