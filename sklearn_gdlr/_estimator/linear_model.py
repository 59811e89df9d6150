"""The base of the regressors: `predict`, `score`, and the fitted parameters."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.utils.validation import check_is_fitted

from sklearn_gdlr._data.block import Block, check_finite, get_operations, is_finite
from sklearn_gdlr._data.dataset import Dataset, LocalDataset
from sklearn_gdlr._data.prediction import (
    predict_block,
    predict_rows,
    stack_model,
)
from sklearn_gdlr._estimator.base import BaseGDEstimator, name_columns_in_errors
from sklearn_gdlr._estimator.messages import emit_warning
from sklearn_gdlr._estimator.validation import validate_input
from sklearn_gdlr._linalg.array_api import (
    Array,
    Floats,
    get_namespace,
)
from sklearn_gdlr._statistics.moments import (
    Moments,
    check_total_weight,
    compute_moments,
)


class BaseLinearRegressor(RegressorMixin, BaseGDEstimator):
    """The prediction and the score of a fitted linear model."""

    coef_: Array
    intercept_: Array
    fit_intercept: bool

    @property
    def penalty(self) -> str | None:
        """The kind of penalty: "l1", "l2", "elasticnet" or None.

        With "l1", `SelectFromModel` keeps every nonzero coefficient, as for `Lasso`.
        """
        l1 = getattr(self, "l1_regularization", 0.0)
        l2 = getattr(self, "l2_regularization", 0.0)
        l2 = getattr(self, "l2_regularization_", l2)  # the choice of a fitted search
        if _is_penalty_enabled(l1):
            return "elasticnet" if _is_penalty_enabled(l2) else "l1"
        return "l2" if l2 is None or _is_penalty_enabled(l2) else None

    @name_columns_in_errors
    def predict(self, X: Any) -> Array:
        """Return X·w + b.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, \
n_features)
            The features.

        Returns
        -------
        y : array of shape (n_samples,) or (n_samples, n_targets)
            The predictions: float32 for float32 input, and lazy for Dask input.
        """
        self._check_fitted_for(X, "coef_", "predict")
        model = stack_model(self.coef_, self.intercept_)
        dataset = validate_input(X, estimator=self)
        predictions = predict_rows(dataset, model)
        return predictions[:, 0] if np.ndim(self.coef_) == 1 else predictions

    @name_columns_in_errors
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R², the fraction of the variance of y that the model explains.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, \
n_features)
            The features.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The true targets.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.

        Returns
        -------
        score : float
            R², averaged over the targets.
        """
        check_is_fitted(self, "coef_")
        dataset = validate_input(X, y, sample_weight, estimator=self)
        if dataset.row_count in (0, 1):
            emit_warning(
                "R^2 score is not well-defined with less than two samples.",
                UndefinedMetricWarning,
            )
            return float("nan")
        return _compute_r2(dataset, stack_model(self.coef_, self.intercept_))


def _is_penalty_enabled(strength: Any) -> bool:
    """Return whether a number, a grid, "auto" or None includes a nonzero penalty."""
    return isinstance(strength, str) or bool(np.any(strength))


def _compute_r2(dataset: Dataset, model: Floats) -> float:
    """Return R², averaged over the targets, in one pass and at any scale of y."""
    k = dataset.target_count
    if k != model.shape[1]:
        raise ValueError(f"y has {k} target(s), but the model has {model.shape[1]}.")
    function = partial(_compute_error_moments, model=model)
    moments = dataset.reduce_partitions(function, Moments.merge_moments)
    check_total_weight(moments)
    error = np.hypot(moments.mean[:k], moments.std[:k])
    std = moments.std[k:]
    # As in scikit-learn, a constant y scores 1 if it is predicted exactly, and else 0.
    return float(np.where(std > 0, 1 - (error / std) ** 2, error == 0).mean())


def _compute_error_moments(dataset: LocalDataset, model: Floats) -> Moments:
    parts = dataset.collect_blocks(partial(_compute_errors, model=model))
    errors = get_namespace(parts[0]).concat(parts)
    return compute_moments(dataset.replace_arrays(errors, dataset.y, dataset.weight))


def _compute_errors(block: Block, model: Floats) -> Array:
    check_finite(block.y, "y")
    y = get_operations(block.y).cast_to_float64(block.y)
    error = predict_block(block.X, model) - y
    if not (model[:-1].all() and is_finite(error)):
        check_finite(block.X, "X")
        xp = get_namespace(error)
        error = xp.where(xp.isfinite(error), error, float(np.finfo(np.float64).max))
    return error
