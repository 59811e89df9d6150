"""The kinds of storage that X can have, and the `Dataset` of each."""

from collections.abc import Callable
from functools import partial
from math import isfinite
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from sklearn_gdlr._data.dataset import Dataset, LocalDataset
from sklearn_gdlr._data.inputs.conversion import (
    check_column_types,
    convert_to_numbers,
    find_float32_columns,
    get_column_dtypes,
    is_wrapped,
    wrap_frame,
)
from sklearn_gdlr._data.inputs.dask import DaskDataset, is_dask
from sklearn_gdlr._linalg.array_api import (
    Array,
    Mask,
    get_namespace,
    is_device_array,
    move_like,
    move_to_host,
    supports_float64,
)


class DataSource(NamedTuple):
    """A kind of input whose rows are not in this process's memory."""

    accepts: Callable[[Any], bool]
    get_empty: Callable[[Any], Any]  # an array or frame with its columns and no rows
    # It receives X, y, the weights, and a function that validates one partition.
    build_dataset: Callable[[Any, Any, Any, Callable[..., LocalDataset]], Dataset]


DATA_SOURCES = [DataSource(is_dask, lambda data: data._meta, DaskDataset)]


def wrap_input(data: Any, name: str) -> Any:
    """Return a frame or series as a narwhals object, and other input as it is."""
    if data is None or type(data) is np.ndarray or _find_source(data):
        return data
    if hasattr(type(data), "__dask_graph__"):  # xarray, which wraps NumPy or Dask
        return data.data
    return wrap_frame(data, name)


def get_schema(data: Any) -> Any:
    """Return an object in memory that has the columns and types of wrapped `data`."""
    source = _find_source(data)
    return wrap_frame(source.get_empty(data), "X") if source else data


def build_dataset(X: Any, y: Any, sample_weight: Any, min_row_count: int) -> Dataset:
    """Return the dataset of wrapped inputs."""
    schema = get_schema(X)
    dtypes = get_column_dtypes(schema)
    is_float32 = find_float32_columns(schema, dtypes)
    build_local = partial(_build_local_dataset, is_float32=is_float32)
    source = _find_source(X)
    if not source:
        return build_local(
            X, y, sample_weight, min_row_count=min_row_count, dtypes=dtypes
        )
    dataset = source.build_dataset(
        _prepare_source_input(X, "X"),
        _prepare_source_input(y, "y"),
        _prepare_source_input(sample_weight, "sample_weight"),
        build_local,
    )
    dataset.is_float32 = is_float32
    return dataset


def _find_source(data: Any) -> DataSource | None:
    for source in DATA_SOURCES:
        if source.accepts(data):
            return source
    return None


def _prepare_source_input(data: Any, name: str) -> Any:
    """Convert an input that is in memory. Of any other, check the column types."""
    if isinstance(data, Real):
        return float(data)
    if data is not None and not _find_source(data):
        return convert_to_numbers(data, name, min_row_count=0)
    schema = get_schema(data)
    if is_wrapped(schema):
        check_column_types(schema, name)
    return data


def _build_local_dataset(
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    is_float32: Mask | bool,
    min_row_count: int = 1,
    dtypes: list[Any] | None = None,
    use_threads: bool = True,
) -> LocalDataset:
    X = convert_to_numbers(X, "X", min_row_count=min_row_count, dtypes=dtypes)
    if isinstance(sample_weight, Real):
        sample_weight = np.broadcast_to(float(sample_weight), X.shape[:1])
    if y is not None:
        y = _convert_row_values(X, y, "y")
    if sample_weight is not None:
        sample_weight = _convert_row_values(X, sample_weight, "sample_weight")
        _check_weights(sample_weight)
    dataset = LocalDataset(
        X, y, sample_weight, use_threads=use_threads, is_float32=is_float32
    )
    if not isfinite(dataset.total_weight):
        raise ValueError(
            "sample_weight contains NaN or infinity, or its sum exceeds float64. Give "
            "each row a finite weight."
        )
    return dataset


def _convert_row_values(X: Array, data: Any, name: str) -> Array:
    """Convert an input with a value for each row, on the device that processes X."""
    array = convert_to_numbers(data, name, min_row_count=0)
    if array.shape[0] != X.shape[0]:
        raise ValueError(
            "Found input variables with inconsistent numbers of samples: X has "
            f"{X.shape[0]} rows and {name} has {array.shape[0]}."
        )
    if is_device_array(X) and supports_float64(X):
        return move_like(array, X)
    return move_to_host(array) if is_device_array(array) else array


def _check_weights(weight: Array) -> None:
    if weight.ndim != 1:
        raise ValueError(
            f"sample_weight must be 1D, one weight for each row. Got {weight.ndim}D."
        )
    xp = get_namespace(weight)
    if not weight.shape[0] or weight.dtype == xp.bool:
        return
    smallest = float(xp.min(weight))
    if smallest < 0:
        raise ValueError(
            f"Negative values in sample_weight, such as {smallest:g}, are not allowed. "
            "Use a weight of 0 to exclude a row."
        )
