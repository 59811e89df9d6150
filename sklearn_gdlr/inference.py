"""Standard errors, tests and intervals for a least-squares fit."""

from numbers import Integral
from typing import Any

import numpy as np
from scipy import special
from sklearn.utils.validation import check_is_fitted

from sklearn_gdlr._data.inputs.dask import pin_row_order
from sklearn_gdlr._data.inputs.labels import check_row_alignment, validate_groups
from sklearn_gdlr._data.prediction import stack_model
from sklearn_gdlr._estimator.messages import emit_warning
from sklearn_gdlr._estimator.state import get_statistics
from sklearn_gdlr._estimator.validation import validate_input
from sklearn_gdlr._inference.covariance import (
    ClassicalCovariance,
    CoefficientCovariance,
)
from sklearn_gdlr._inference.ols import (
    WhitenedFit,
    check_least_squares,
    compute_prediction_std,
)
from sklearn_gdlr._inference.sandwich import (
    estimate_clustered,
    estimate_hac,
    estimate_hc3,
)
from sklearn_gdlr._inference.table import build_table
from sklearn_gdlr._linalg.array_api import Array, Floats
from sklearn_gdlr._statistics.computation import compute_statistics
from sklearn_gdlr._statistics.sufficient import MAX_FACTOR_FEATURES
from sklearn_gdlr._symbolic.pipelines import ModelParts, split_model, transform_target
from sklearn_gdlr.coefficient_table import CoefficientTable
from sklearn_gdlr.regression import GDLinearRegression

_COV_TYPES = ("nonrobust", "HC3", "cluster", "HAC")


def compute_coefficient_table(
    estimator: Any,
    X: Any = None,
    y: Any = None,
    sample_weight: Any = None,
    *,
    cov_type: str = "nonrobust",
    groups: Any = None,
    max_lag: int | None = None,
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
    cov_type : {"nonrobust", "HC3", "cluster", "HAC"}, default="nonrobust"
        - "nonrobust": independent noise of equal variance.
        - "HC3": independent noise of any variance.
        - "cluster": noise that is correlated within `groups` (CR1).
        - "HAC": noise that is correlated up to `max_lag` rows apart (Newey-West).
    groups : array-like of shape (n_samples,), default=None
        The cluster of each row.
    max_lag : int, default=None
        The largest distance between correlated rows.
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
    parts = _split_least_squares(estimator)
    regressor = parts.regressor
    if stack_model(regressor.coef_, regressor.intercept_).shape[1] > 1:
        raise ValueError(
            "A coefficient table describes one target. Fit each column of y separately."
        )
    if X is None:
        statistics = get_statistics(regressor, "Without X and y, a coefficient table")
    else:
        _check_feature_count(regressor)
        if groups is not None:  # their codes are matched with a later pass
            X, y, sample_weight, groups = pin_row_order(X, y, sample_weight, groups)
        check_row_alignment(X=X, y=y, sample_weight=sample_weight)
        target = transform_target(parts.target_transformers, y)
        features = parts.transform_features(X)
        dataset = validate_input(features, target, sample_weight, estimator=regressor)
        if dataset.target_count > 1:
            raise ValueError(
                f"y has {dataset.target_count} targets, but the model has 1."
            )
        statistics = compute_statistics(dataset)
    with np.errstate(all="ignore"):
        fit = WhitenedFit(regressor, statistics, weight_type)
        is_frequency = weight_type == "frequency"
        covariance: CoefficientCovariance
        match cov_type:
            case "HC3":
                covariance = estimate_hc3(fit, dataset, is_frequency)
            case "cluster":
                codes = validate_groups(groups, X, dataset.count_rows())
                covariance = estimate_clustered(fit, dataset, codes)
            case "HAC":
                assert max_lag is not None
                dataset.check_row_order("cov_type='HAC'")
                if max_lag >= fit.observation_count:
                    raise ValueError(
                        f"max_lag={max_lag} must be below the number of rows."
                    )
                covariance = estimate_hac(fit, dataset, max_lag, is_frequency)
            case _:
                variance = fit.standard_error[0] ** 2
                covariance = ClassicalCovariance(variance, fit.degrees_of_freedom)
        return build_table(parts, fit, covariance, cov_type, confidence_level)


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
    parts = _split_least_squares(estimator)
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


def _split_least_squares(estimator: Any) -> ModelParts:
    check_is_fitted(estimator)
    parts = split_model(estimator)
    parts.check_predict()
    if not isinstance(parts.regressor, GDLinearRegression):
        raise ValueError(
            "Standard errors and intervals need a GDLinearRegression, but the model "
            f"is a {type(parts.regressor).__name__}. For least squares, fit again with "
            "GDLinearRegression(). A penalized or robust fit needs a bootstrap."
        )
    check_least_squares(parts.regressor)
    return parts


def _check_feature_count(regressor: GDLinearRegression) -> None:
    if regressor.n_features_in_ > MAX_FACTOR_FEATURES:
        raise ValueError(
            f"A coefficient table is limited to {MAX_FACTOR_FEATURES:,} features, and "
            f"the model has {regressor.n_features_in_:,}. Use fewer features."
        )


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
    if max_lag is not None and not is_valid_lag:
        raise ValueError(f"max_lag must be an integer of at least 0. Got {max_lag!r}.")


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
