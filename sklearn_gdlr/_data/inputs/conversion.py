"""Convert one input to real numbers, without a copy where possible.

NaN and infinity are detected later, in the pass that reads the rows.
"""

from datetime import date, timedelta
from typing import Any, NoReturn, TypeIs

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_pandas_index
from scipy.sparse import csc_array, csr_array, issparse
from sklearn import get_config
from sklearn.utils.validation import check_array

from sklearn_gdlr._data.views import view_frame
from sklearn_gdlr._linalg.array_api import Array, Mask, get_namespace, is_device_array

_TIME_TYPES = (date, timedelta, np.datetime64, np.timedelta64)


def is_wrapped(data: Any) -> TypeIs[nw.DataFrame[Any] | nw.Series[Any]]:
    """Return whether `data` is a narwhals DataFrame or Series."""
    return isinstance(data, (nw.DataFrame, nw.Series))


def wrap_frame(data: Any, name: str) -> Any:
    """Return a frame or series as a narwhals DataFrame or Series, and else `data`."""
    if (
        data is None
        or type(data) in (np.ndarray, list)
        or is_wrapped(data)
        or issparse(data)
    ):
        return data
    if is_pandas_index(data):
        data = data.to_series(index=range(len(data)))
    elif type(data).__name__ == "RecordBatch":
        return nw.from_arrow(data, backend="pyarrow")
    wrapped = nw.from_native(data, pass_through=True, allow_series=True)
    if isinstance(wrapped, nw.LazyFrame):
        raise ValueError(
            f"{name} is a lazy {type(data).__name__}. Call {name}.collect() first, or "
            "pass its batches to partial_fit."
        )
    return wrapped


def convert_to_numbers(
    data: Any, name: str, *, min_row_count: int = 1, dtypes: list[Any] | None = None
) -> Array:
    """Return the result of `wrap_frame` as an array. Known `dtypes` save time."""
    if isinstance(data, nw.Series):
        native = data.to_native()
        is_pandas = data.implementation.is_pandas()
        is_plain = is_pandas and _is_numpy_compatible(native.dtype)
        data = native.to_numpy() if is_plain else _convert_column(data, name)
    elif isinstance(data, nw.DataFrame):
        data = _convert_frame(data, name, set(dtypes or get_column_dtypes(data) or ()))
        if name != "X":
            data = data.toarray() if issparse(data) else data[:, :]
        elif all(data.shape):
            return data
    elif is_device_array(data):
        data = _convert_device_array(data, name)
    elif isinstance(data, np.ma.MaskedArray):
        data = np.ma.filled(_convert_array(data, name).astype(np.float64), np.nan)
    if not (issparse(data) or is_device_array(data)):
        data = _convert_array(np.asarray(data), name)
        allowed_ndims = (2,) if name == "X" else (1, 2)
        if data.size and data.ndim in allowed_ndims and data.dtype.kind in "biuf":
            return data  # check_array would take as long as a small fit
    if issparse(data) and name == "X" and data.ndim == 2:
        dtype = np.float64 if data.dtype == np.longdouble else None
        data = csr_array(data, dtype=dtype)
        if all(data.shape) and data.dtype.kind in "biuf":
            return data
    return check_array(
        data,
        accept_sparse=name == "X",
        dtype=None,
        ensure_2d=name == "X",
        ensure_all_finite=False,
        ensure_min_samples=min_row_count,
        input_name=name,
    )


def get_column_dtypes(data: Any) -> list[Any] | None:
    """Return the dtypes of a wrapped frame: pandas' own, or else those of narwhals."""
    if not isinstance(data, nw.DataFrame):
        return None
    if data.implementation.is_pandas():
        return list(data.to_native().dtypes.values)
    return data.schema.dtypes()


def find_float32_columns(data: Any, dtypes: list[Any] | None) -> Mask | bool:
    """Return which columns have at most 32-bit floats. A frame gives its `dtypes`."""
    if dtypes is not None:
        return np.array(list(map(_is_narrow_float, dtypes)))
    if is_device_array(data):
        xp = get_namespace(data)
        return xp.isdtype(data.dtype, "real floating") and data.dtype != xp.float64
    return _is_narrow_float(getattr(data, "dtype", None))


def _is_narrow_float(dtype: Any) -> bool:
    if isinstance(dtype, nw.dtypes.DType):
        return dtype.is_float() and dtype != nw.Float64
    dtype = getattr(dtype, "subtype", dtype)  # that of a sparse pandas column
    return getattr(dtype, "kind", None) == "f" and dtype.itemsize <= 4


def check_column_types(frame: nw.DataFrame[Any] | nw.Series[Any], name: str) -> None:
    """Raise an error for the columns whose type cannot be numeric."""
    schema = {frame.name: frame.dtype} if isinstance(frame, nw.Series) else frame.schema
    columns = [c for c, t in schema.items() if t == nw.String or t.is_temporal()]
    if columns:
        _raise_not_numeric(name, f"strings (text) or dates in the columns {columns}")
    is_pandas = frame.implementation.is_pandas()
    # narwhals reports an ordered pandas category as Enum.
    categories = (nw.Categorical,) if is_pandas else (nw.Categorical, nw.Enum)
    columns = [c for c, dtype in schema.items() if dtype in categories]
    if columns:
        raise ValueError(
            f"{name} holds unordered categories in the columns {columns}. Encode them "
            "with sklearn.preprocessing.OneHotEncoder or, if their values are "
            "quantities, convert them with astype(float)."
        )


def _raise_not_numeric(name: str, content: str) -> NoReturn:
    encode = " Encode categories with sklearn.preprocessing.OneHotEncoder."
    hint = encode if name == "X" else ""
    raise ValueError(
        f"{name} holds {content}. Convert the values to numbers, and check for a "
        f"marker such as '?' in place of a missing value.{hint}"
    )


def _is_numpy_compatible(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf" and dtype.itemsize <= 8


def _convert_frame(frame: nw.DataFrame[Any], name: str, dtypes: set[Any]) -> Array:
    native = frame.to_native()
    if frame.implementation.is_pandas():
        is_plain = all(map(_is_numpy_compatible, dtypes))
        is_float32 = dtypes == {np.dtype("f4")}
        if dtypes and all(getattr(dtype, "fill_value", None) == 0 for dtype in dtypes):
            return _convert_sparse_frame(native)
    else:
        is_plain = all(
            d.is_integer() or d.is_float() or d == nw.Boolean for d in dtypes
        )
        is_float32 = dtypes == {nw.Float32()}
    if is_plain:
        return view_frame(frame, np.dtype(np.float32 if is_float32 else np.float64))
    has_values = [bool(count < len(frame)) for count in frame.null_count().row(0)]
    check_column_types(frame[:, np.flatnonzero(has_values)], name)
    columns = [_convert_column(column, name) for column in frame.iter_columns()]
    return np.array(columns).T


def _convert_sparse_frame(frame: Any) -> csr_array:
    """pandas' own `to_coo` builds a sparse matrix, which SciPy 2.0 deprecates."""
    columns = [column.array for _, column in frame.items()]
    values = np.concatenate([column.sp_values for column in columns])
    rows = np.concatenate([column.sp_index.indices for column in columns])
    indptr = np.cumsum([0, *(column.npoints for column in columns)])
    return csc_array((values, rows, indptr), shape=frame.shape).tocsr()


def _convert_column(column: Any, name: str) -> Array:
    if column.null_count() == len(column):  # its type says nothing
        return np.full(len(column), np.nan)
    check_column_types(column, name)
    try:
        if column.implementation.is_pandas():
            dtype = object if column.dtype == nw.Object else float
            values = column.to_native().astype(dtype).to_numpy(na_value=np.nan)
            return _convert_array(values, name)
        return column.cast(nw.Float64).to_numpy()
    except TypeError, ValueError, nw.exceptions.NarwhalsError:
        content = f"text, dates or other objects in the columns {[column.name]}"
        _raise_not_numeric(name, content)


def _convert_array(array: Array, name: str) -> Array:
    kind = array.dtype.kind
    if kind in "biuc" or _is_numpy_compatible(array.dtype):
        return array  # check_array rejects complex numbers
    types = set(map(type, array.flat)) if kind == "O" else ()
    if kind in "mM" or any(issubclass(type_, _TIME_TYPES) for type_ in types):
        _raise_not_numeric(name, "dates or durations")
    try:
        return array.astype(np.float64)
    except ValueError as error:
        _raise_not_numeric(name, f"text ({error})")


def _convert_device_array(array: Array, name: str) -> Array:
    xp = get_namespace(array)
    array = array.detach() if getattr(array, "requires_grad", False) else array
    if xp.isdtype(array.dtype, "real floating") and xp.finfo(array.dtype).bits < 32:
        array = xp.astype(array, xp.float32)  # NumPy has no bfloat16
    if get_config()["array_api_dispatch"]:
        return array
    try:
        return np.asarray(array)
    except (TypeError, RuntimeError, BufferError) as error:
        raise ValueError(
            f"{name} is on the device {array.device}, but array_api_dispatch is off. "
            "Set SCIPY_ARRAY_API=1 and call "
            f"sklearn.set_config(array_api_dispatch=True), or copy {name} to the host."
        ) from error
