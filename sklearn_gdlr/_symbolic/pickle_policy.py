"""The steps that an equation may pickle: those known to hold no training rows."""

from functools import partial
from inspect import ismethod
from pickle import PicklingError
from typing import Any

import numpy as np
from scipy.interpolate import BSpline
from sklearn import (
    compose,
    decomposition,
    feature_selection,
    impute,
    linear_model,
    pipeline,
    preprocessing,
)
from sklearn.feature_extraction import text
from sklearn.frozen import FrozenEstimator

from sklearn_gdlr.polynomial import PolynomialFeatures
from sklearn_gdlr.regression import GDLinearRegression
from sklearn_gdlr.scaling import FeatureScaler

# Types must match exactly, because the `fit` of a subclass may store anything.
_ALLOWED_TYPES = {
    FeatureScaler,
    PolynomialFeatures,
    preprocessing.Binarizer,
    preprocessing.FunctionTransformer,
    preprocessing.KBinsDiscretizer,
    preprocessing.MaxAbsScaler,
    preprocessing.MinMaxScaler,
    preprocessing.Normalizer,
    preprocessing.OneHotEncoder,
    preprocessing.OrdinalEncoder,
    preprocessing.PolynomialFeatures,
    preprocessing.PowerTransformer,
    preprocessing.RobustScaler,
    preprocessing.SplineTransformer,
    preprocessing.StandardScaler,
    BSpline,
    decomposition.PCA,
    decomposition.TruncatedSVD,
    impute.MissingIndicator,
    impute.SimpleImputer,
    text.CountVectorizer,
    text.HashingVectorizer,
    text.TfidfTransformer,
    text.TfidfVectorizer,
    feature_selection.GenericUnivariateSelect,
    feature_selection.SelectFdr,
    feature_selection.SelectFpr,
    feature_selection.SelectFwe,
    feature_selection.SelectKBest,
    feature_selection.SelectPercentile,
    feature_selection.VarianceThreshold,
    # The estimators within these are checked too.
    compose.ColumnTransformer,
    compose.make_column_selector,
    feature_selection.RFE,
    feature_selection.SelectFromModel,
    FrozenEstimator,
    pipeline.FeatureUnion,
    pipeline.Pipeline,
    # These occur within selectors.
    GDLinearRegression,
    linear_model.ElasticNet,
    linear_model.Lasso,
    linear_model.LinearRegression,
    linear_model.Ridge,
}


def check_picklable(value: Any, owner: str = "Equation") -> None:
    """Raise an error if `value`, a step or a collection, may hold training rows."""
    if isinstance(value, dict):
        check_picklable(list(value.values()), owner)
    elif isinstance(value, list | tuple):
        for item in value:
            check_picklable(item, owner)
    elif type(value) in _ALLOWED_TYPES:
        _check_attributes(value)
    elif isinstance(value, partial):
        check_picklable(value.func, owner)
        _check_arguments([*value.args, *value.keywords.values()], owner)
    elif hasattr(value, "fit") or hasattr(value, "transform"):
        raise _build_error(f"the step {type(value).__name__}")
    elif callable(value) and not _is_pickled_by_name(value):
        raise _build_error(f"a lambda, closure or callable object in the step {owner}")


def _check_attributes(step: Any) -> None:
    name = type(step).__name__
    attributes = getattr(step, "__dict__", {})
    for parameter in ("kw_args", "inv_kw_args"):
        arguments = attributes.get(parameter) or {}
        _check_arguments(list(arguments.values()), name)
    if not isinstance(step, BSpline):  # it holds only knots and coefficients
        check_picklable(attributes, name)


def _check_arguments(arguments: list[Any], owner: str) -> None:
    if not all(value is None or np.isscalar(value) for value in arguments):
        raise _build_error(f"a non-scalar function argument in the step {owner}")


def _is_pickled_by_name(function: Any) -> bool:
    name = getattr(function, "__qualname__", getattr(function, "__name__", None))
    return name is not None and "<" not in name and not ismethod(function)


def _build_error(subject: str) -> PicklingError:
    return PicklingError(
        f"This equation cannot be pickled: {subject} may hold training rows. Save "
        "str(equation) or equation.to_frame(), which hold only terms and "
        "coefficients. If the rows may be stored, pickle the model and call "
        "fitted_equation after loading it."
    )
