"""Rows along one feature, with the others held at a typical value, to draw a curve."""

from numbers import Integral
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from scipy.sparse import issparse
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, TargetEncoder

from sklearn_gdlr._data.block import get_operations
from sklearn_gdlr._data.inputs.conversion import convert_to_numbers, wrap_frame
from sklearn_gdlr._linalg.array_api import Floats, move_to_device, move_to_host
from sklearn_gdlr.plots._style import format_column_name

_CURVE_POINT_COUNT = 300


class FeatureGrid(NamedTuple):
    """The feature for the x axis, and evenly spaced values over its range."""

    name: str
    data_values: Floats  # the feature's column of X
    values: Floats
    rows: Any  # like X, with a row for each of `values`


def build_grid(model: Any, X: Any, feature: int | str | None) -> FeatureGrid | None:
    """Return a grid along `feature`, or along X's only numeric column, or None."""
    frame = wrap_frame(X, "X")
    is_frame = isinstance(frame, nw.DataFrame)
    if is_frame:
        names = list(frame.columns)
    else:
        shape = X.shape if hasattr(X, "shape") else np.shape(X)
        names = [f"x{j}" for j in range(shape[1] if len(shape) > 1 else 0)]
    if feature is None:
        if len(names) != 1 or _has_encoder(model):
            return None
        if is_frame and not frame[:, 0].dtype.is_numeric():
            return None
        feature = 0
    index = _find_column(feature, names)
    if is_frame:
        return _build_frame_grid(frame, index)
    return _build_array_grid(X, index, names[index])


def _has_encoder(model: Any) -> bool:
    encoders = OneHotEncoder, OrdinalEncoder, TargetEncoder
    return any(isinstance(part, encoders) for part in model.get_params().values())


def _find_column(feature: int | str, names: list[str]) -> int:
    if isinstance(feature, Integral) and -len(names) <= int(feature) < len(names):
        return int(feature) % len(names)
    if feature not in names:
        raise ValueError(
            f"feature must be one of {names[:20]}, or an index. Got {feature!r}."
        )
    return names.index(feature)


def _build_array_grid(X: Any, index: int, name: str) -> FeatureGrid:
    array = convert_to_numbers(X, "X")
    values = move_to_host(get_operations(array).convert_to_dense(array))
    grid = _span_values(values[:, index])
    # A median of the present values is one of them, so it suits a category too.
    medians = np.nanquantile(values, 0.5, axis=0, method="lower")
    rows = np.tile(medians, (len(grid), 1))
    rows[:, index] = grid
    rows = type(array)(rows) if issparse(array) else move_to_device(rows, X)
    return FeatureGrid(name, values[:, index], grid, rows)


def _build_frame_grid(frame: Any, index: int) -> FeatureGrid:
    name = frame.columns[index]
    x = move_to_host(convert_to_numbers(frame[:, index], "feature"))
    grid = _span_values(x)
    columns = {
        column.name: _repeat_typical_value(column, len(grid))
        for column in frame.iter_columns()
    }
    backend = nw.get_native_namespace(frame)
    columns[name] = nw.new_series(name, grid, backend=backend)
    rows = nw.from_dict(columns, backend=backend)
    return FeatureGrid(format_column_name(name), x, grid, rows.to_native())


def _span_values(values: Floats) -> Floats:
    return np.linspace(np.nanmin(values), np.nanmax(values), _CURVE_POINT_COUNT)


def _repeat_typical_value(column: Any, count: int) -> nw.Series[Any]:
    """Repeat the mode of text or unordered categories, and otherwise the median."""
    present = column.drop_nulls() if column.null_count() < len(column) else column
    is_unordered = column.dtype in (nw.String, nw.Categorical)
    values = present.mode() if is_unordered else present.sort()
    middle = (len(values) - 1) // 2
    return nw.maybe_reset_index(values[[middle] * count])
