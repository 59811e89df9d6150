"""The model and the training rows that inference accepts."""

from typing import Any

from sklearn.utils.validation import check_is_fitted

from sklearn_gdlr._data.dataset import Dataset
from sklearn_gdlr._data.inputs.labels import check_row_alignment
from sklearn_gdlr._data.prediction import stack_model
from sklearn_gdlr._estimator.validation import validate_input
from sklearn_gdlr._inference.ols import check_least_squares
from sklearn_gdlr._statistics.sufficient import MAX_FACTOR_FEATURES
from sklearn_gdlr._symbolic.pipelines import ModelParts, split_model, transform_target
from sklearn_gdlr.regression import GDLinearRegression


def split_least_squares(estimator: Any) -> ModelParts:
    """Return the parts of a model whose regressor is ordinary least squares."""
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


def check_one_target(regressor: GDLinearRegression) -> None:
    """Raise an error if the regressor has several targets."""
    if stack_model(regressor.coef_, regressor.intercept_).shape[1] > 1:
        raise ValueError(
            "Standard errors and influence describe one target. Fit each column of y "
            "separately."
        )


def check_feature_count(regressor: GDLinearRegression) -> None:
    """Raise an error if the regressor's columns are too many to factor."""
    if regressor.n_features_in_ > MAX_FACTOR_FEATURES:
        raise ValueError(
            "Influence, HC3 errors, and a table without terms, X and y are limited to "
            f"{MAX_FACTOR_FEATURES:,} features, and the model has "
            f"{regressor.n_features_in_:,}. For a table of a few coefficients, pass "
            "terms=[...] with X and y, and a cov_type other than 'HC3'."
        )


def load_training_rows(
    parts: ModelParts, X: Any, y: Any, sample_weight: Any
) -> Dataset:
    """Return the rows as the regressor received them."""
    regressor = parts.regressor
    check_row_alignment(X=X, y=y, sample_weight=sample_weight)
    target = transform_target(parts.target_transformers, y)
    features = parts.transform_features(X)
    dataset = validate_input(features, target, sample_weight, estimator=regressor)
    if dataset.target_count > 1:
        raise ValueError(f"y has {dataset.target_count} targets, but the model has 1.")
    return dataset
