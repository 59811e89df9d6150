"""What the estimators have in common: atomic fits, pickling, copying and devices."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from copy import deepcopy
from functools import wraps
from threading import RLock
from typing import Any, Self, cast
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.callback import CallbackSupportMixin, with_callbacks
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import AutoRequestMixin
from sklearn.utils.validation import check_is_fitted

from sklearn_gdlr._data.dataset import Dataset
from sklearn_gdlr._data.inputs.dask import is_dask
from sklearn_gdlr._estimator.serialization import decode_state, encode_state
from sklearn_gdlr._estimator.sklearn_compat import (
    check_same_namespace,
    get_output_config,
    validate_changed_parameters,
)
from sklearn_gdlr._estimator.validation import validate_input
from sklearn_gdlr.exceptions import EmptyDatasetError, NonFiniteValueError

_fit_locks: WeakKeyDictionary[BaseEstimator, RLock] = WeakKeyDictionary()


def name_columns_in_errors[Method: Callable[..., Any]](method: Method) -> Method:
    """Add the column's name to an error from a kernel, which knows only its index."""

    @wraps(method)
    def call_method(estimator: BaseEstimator, *args: Any, **kwargs: Any) -> Any:
        try:
            with np.errstate(all="ignore"):  # overflow is detected and explained
                return method(estimator, *args, **kwargs)
        except NonFiniteValueError as error:
            if error.input_name == "X" and hasattr(estimator, "feature_names_in_"):
                error.column_name = estimator.feature_names_in_[error.column]
            raise

    return cast(Method, call_method)


def fit_atomically[Method: Callable[..., Any]](method: Method) -> Method:
    """Validate the parameters, serialize concurrent fits, and roll back on failure."""
    managed = with_callbacks(name_columns_in_errors(method))

    @wraps(method)
    def call_method(estimator: BaseEstimator, *args: Any, **kwargs: Any) -> Any:
        if not get_config()["skip_parameter_validation"]:
            validate_changed_parameters(estimator)
        with _fit_locks.setdefault(estimator, RLock()):
            attributes = vars(estimator).copy()
            try:
                return managed(estimator, *args, **kwargs)
            except BaseException:
                estimator.__dict__ = attributes
                raise

    return cast(Method, call_method)


def skip_empty_chunk(is_continued: bool) -> AbstractContextManager[None]:
    """A chunk without weight changes nothing, unless it is a stream's first."""
    return suppress(EmptyDatasetError) if is_continued else nullcontext()


class BaseGDEstimator(CallbackSupportMixin, AutoRequestMixin, BaseEstimator):
    """Pickles follow the stored format. Copies keep every attribute."""

    def __getstate__(self) -> dict[str, Any]:
        return encode_state(self.__dict__)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(decode_state(state))

    def __copy__(self) -> Self:
        copied = object.__new__(type(self))
        copied.__dict__.update(self.__dict__)
        return copied

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        copied = memo[id(self)] = object.__new__(type(self))
        copied.__dict__.update(deepcopy(self.__dict__, memo))
        return copied

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.array_api_support = True
        return tags

    def _remove_attributes(self, *names: str) -> None:
        for name in names:
            self.__dict__.pop(name, None)

    def _check_fitted_for(self, X: Any, attribute: str, method: str) -> None:
        """Raise an error unless `attribute` was fitted, on the device of X."""
        if attribute not in self.__dict__:
            check_is_fitted(self, attribute)
        if get_config()["array_api_dispatch"] and not is_dask(X):
            check_same_namespace(X, self, attribute=attribute, method=method)

    def _validate_for_transform(self, X: Any, attribute: str) -> Dataset:
        self._check_fitted_for(X, attribute, "transform")
        if is_dask(X):
            self._check_lazy_output()
        return validate_input(X, estimator=self)

    def _check_lazy_output(self) -> None:
        container = get_output_config("transform", self)["dense"]
        if container != "default":
            raise ValueError(
                f"set_output(transform={container!r}) would load the whole Dask "
                "collection into memory. Use set_output(transform='default'), or call "
                "compute() on X first."
            )


def match_sparse_format(result: Any, X: Any, *, as_matrix: bool) -> Any:
    """Give a sparse result the format of X, as a sparse matrix or a sparse array."""
    if not sparse.issparse(result):
        return result
    layout = "csc" if getattr(X, "format", None) == "csc" else "csr"
    return getattr(sparse, f"{layout}_{'matrix' if as_matrix else 'array'}")(result)
