"""Put features on a common scale, and find those that need it."""

from functools import partial, reduce
from operator import and_
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import issparse, sparray
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sklearn_gdlr._data.block import compute_finite_flag, get_operations
from sklearn_gdlr._data.dataset import Dataset, LocalDataset
from sklearn_gdlr._estimator.base import (
    BaseGDEstimator,
    fit_atomically,
    match_sparse_format,
    name_columns_in_errors,
    skip_empty_chunk,
)
from sklearn_gdlr._estimator.callbacks import FitReporter
from sklearn_gdlr._estimator.messages import is_badly_scaled
from sklearn_gdlr._estimator.sklearn_compat import StrOptions
from sklearn_gdlr._estimator.validation import validate_input
from sklearn_gdlr._linalg.array_api import (
    Array,
    Floats,
    Mask,
    move_to_device,
    move_to_host,
)
from sklearn_gdlr._statistics.moments import (
    Moments,
    check_total_weight,
    compute_moments,
    compute_ranges,
)

type Operations = dict[str, Floats]  # the operand of each ufunc, in order

_DENSE_RESULT_MESSAGE = (
    "Subtracting an offset would make sparse input dense. Use "
    "FeatureScaler(method='max') or FeatureScaler(center=False)."
)


class FeatureScaler(OneToOneFeatureMixin, TransformerMixin, BaseGDEstimator):
    """Scale each column to ``(X - offset_) / scale_``.

    NaN is skipped in `fit` and kept in `transform`. Sparse input stays sparse,
    which needs ``method="max"`` or ``center=False``.

    Parameters
    ----------
    method : {"zscore", "mean", "max", "minmax"}, default="zscore"
        - "zscore": subtract the mean, divide by the standard deviation.
        - "mean": subtract the mean, divide by max - min.
        - "max": divide by the largest absolute value.
        - "minmax": subtract the min, divide by max - min.
    center : bool, default=True
        Whether to subtract. If not, `offset_` is 0.

    Attributes
    ----------
    offset_ : ndarray of shape (n_features,)
        What is subtracted.
    scale_ : ndarray of shape (n_features,)
        What is divided by. It is 1 for a column that is constant, exactly or but
        for rounding, unless `method` is "max".
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had names.

    Examples
    --------
    >>> from sklearn_gdlr import FeatureScaler
    >>> FeatureScaler("minmax").fit_transform([[300, 0], [1150, 4], [2000, 5]])
    array([[0. , 0. ],
           [0.5, 0.8],
           [1. , 1. ]])
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "method": [StrOptions({"zscore", "mean", "max", "minmax"})],
        "center": ["boolean"],
    }

    offset_: Array
    scale_: Array
    _moments: Moments

    def __init__(self, method: str = "zscore", *, center: bool = True) -> None:
        self.method = method
        self.center = center

    @fit_atomically
    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, **params: Any
    ) -> Self:
        """Compute the offset and the scale of each column.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, \
n_features)
            The features.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.
        **params : dict
            With metadata routing, what the callbacks ask for, such as `X_val`.

        Returns
        -------
        self : FeatureScaler
            The fitted scaler.
        """
        with FitReporter(self, "fit", X, y, sample_weight, params).report_fit():
            self._add_rows(X, sample_weight, reset=True)
        return self

    @fit_atomically
    def partial_fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, **params: Any
    ) -> Self:
        """Add one more chunk. The result equals `fit` on every row seen so far.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, \
n_features)
            The features.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.
        **params : dict
            With metadata routing, what the callbacks ask for, such as `X_val`.

        Returns
        -------
        self : FeatureScaler
            The fitted scaler.
        """
        reporter = FitReporter(self, "partial_fit", X, y, sample_weight, params)
        is_continued = hasattr(self, "scale_")
        with reporter.report_fit(), skip_empty_chunk(is_continued):
            self._add_rows(X, sample_weight, reset=not is_continued)
        return self

    @name_columns_in_errors
    def transform(self, X: Any) -> Array:
        """Return ``(X - offset_) / scale_``.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, \
n_features)
            The features.

        Returns
        -------
        X_scaled : array or sparse matrix of shape (n_samples, n_features)
            float32 for float32 input, and lazy for Dask input.
        """
        dataset = self._validate_for_transform(X, "scale_")
        offset = move_to_host(self.offset_)
        scale = move_to_host(self.scale_)
        return _apply_operations({"subtract": offset, "divide": scale}, dataset, X)

    @name_columns_in_errors
    def inverse_transform(self, X: Any) -> Array:
        """Return ``X * scale_ + offset_``.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, \
n_features)
            Scaled features.

        Returns
        -------
        X_original : array or sparse matrix of shape (n_samples, n_features)
            The features in their own units.
        """
        check_is_fitted(self, "scale_")
        # A Pipeline passes the unnamed output of `transform` back in.
        dataset = validate_input(X, estimator=self, warn_on_missing_names=False)
        offset = move_to_host(self.offset_)
        scale = move_to_host(self.scale_)
        return _apply_operations({"multiply": scale, "add": offset}, dataset, X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = not _has_offset(self)
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _add_rows(self, X: Any, sample_weight: Any, *, reset: bool) -> None:
        dataset = validate_input(
            X, sample_weight=sample_weight, estimator=self, reset=reset
        )
        if _has_offset(self) and dataset.is_sparse:
            raise ValueError(_DENSE_RESULT_MESSAGE)
        if dataset.row_count == 0 and not reset:
            return
        moments = compute_moments(
            dataset, allow_nan=True, with_ranges=self.method != "zscore"
        )
        if not reset:
            moments = self._moments.merge_moments(moments)
        if sample_weight is not None:
            check_total_weight(moments)
        store_moments(self, moments, dataset.device_reference)


def store_moments(
    scaler: FeatureScaler, moments: Moments, device_reference: Array
) -> None:
    """Set the fitted attributes from the moments of all rows."""
    if scaler.method != "zscore" and np.isposinf(moments.high).any():
        raise ValueError(
            "This stream began with method='zscore', which keeps no minimum or "
            "maximum. Stream from the first chunk with the new method."
        )
    offset = moments.low if scaler.method == "minmax" else moments.mean
    if scaler.method == "max":
        scale = np.maximum(-moments.low, moments.high)
    else:
        span = moments.high - moments.low
        scale = moments.std if scaler.method == "zscore" else span
        scale = np.where(moments.find_constant_columns(), 1.0, scale)
    if not (scale < np.inf).all():
        raise ValueError(
            f"Column {np.argmin(scale < np.inf)} of X spans more than float64 can "
            "hold. Use method='max'."
        )
    offset = np.where((moments.weight > 0) & _has_offset(scaler), offset, 0.0)
    scaler.offset_ = move_to_device(offset, device_reference)
    scaler.scale_ = move_to_device(np.where(scale > 0, scale, 1.0), device_reference)
    scaler._moments = moments


def get_moments(scaler: FeatureScaler) -> Moments:
    """Return the moments of the rows that a scaler has seen."""
    return scaler._moments


def _has_offset(scaler: FeatureScaler) -> bool:
    return bool(scaler.center) and scaler.method != "max"


def _apply_operations(operations: Operations, dataset: Dataset, X: Any) -> Array:
    # An offset of zero is skipped, which keeps sparse input sparse.
    operations = {name: values for name, values in operations.items() if values.any()}
    function = partial(_scale_partition, operations=operations)
    result = dataset.map_partitions(function, dataset.feature_count)
    as_matrix = issparse(X) and not isinstance(X, sparray)
    return match_sparse_format(result, X, as_matrix=as_matrix)


def _scale_partition(dataset: LocalDataset, operations: Operations) -> Array:
    if dataset.is_sparse and len(operations) > 1:
        raise ValueError(_DENSE_RESULT_MESSAGE)
    flags: list[Array] = []  # read together, so that a device synchronizes once

    def scale_block(X: Array) -> Array:
        flags.append(compute_finite_flag(X, allow_nan=True))
        for name, operand in operations.items():
            X = get_operations(X).combine_columns(name, X, operand)
        return X

    if dataset.is_sparse:
        result = dataset.map_sparse_blocks(scale_block)
    else:
        order = dataset.memory_order
        result = dataset.map_blocks(scale_block, dataset.feature_count, order)
    if flags and not reduce(and_, flags):
        dataset.check_finite(allow_nan=True)
    return result


def needs_scaling(X: Any) -> Mask:
    """Find the columns that would slow down a solver with a learning rate.

    The rule of thumb is that values should lie in about -1 to 1. A column is
    flagged if it reaches beyond ±10, if it spans less than 0.1, or if it lies
    further from zero than three times its span. NaN is skipped.

    Parameters
    ----------
    X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
        The features.

    Returns
    -------
    flags : ndarray of bool, of shape (n_features,)
        True for each column that should be scaled.

    Examples
    --------
    >>> from sklearn_gdlr import needs_scaling
    >>> needs_scaling([[-2, -100, -0.001, 98.6], [0.5, 100, 0.001, 105]])
    array([False,  True,  True,  True])
    """
    with np.errstate(all="ignore"):
        return is_badly_scaled(*compute_ranges(validate_input(X), allow_nan=True))
