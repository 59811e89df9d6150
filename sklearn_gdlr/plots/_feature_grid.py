"""Rows along one feature, with the others held at a typical value, to draw a curve."""

from numbers import Integral
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy.sparse import issparse
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, TargetEncoder

from sklearn_gdlr._data.block import get_operations
from sklearn_gdlr._data.inputs.conversion import convert_to_numbers, wrap_frame
from sklearn_gdlr._linalg.array_api import Floats, move_to_device, move_to_host

_CURVE_POINT_COUNT = 300


def choose_feature(
    model: Any, X: Any, feature: int | str | None
) -> tuple[int, str] | None:
    """Return the index and name of the column for the x axis, if there is one."""
    frame = wrap_frame(X, "X")
    is_frame = isinstance(frame, nw.DataFrame)
    if is_frame:
        names = list(frame.columns)
    else:
        shape = X.shape if hasattr(X, "shape") else np.shape(X)
        names = [f"x{j}" for j in range(shape[1] if len(shape) > 1 else 0)]
    if feature is None:
        encoders = OneHotEncoder, OrdinalEncoder, TargetEncoder
        has_categories = any(
            isinstance(part, encoders) for part in model.get_params().values()
        )
        if len(names) != 1 or has_categories:
            return None
        if is_frame and not frame[:, 0].dtype.is_numeric():
            return None
        feature = 0
    if isinstance(feature, Integral) and -len(names) <= int(feature) < len(names):
        return int(feature) % len(names), str(names[int(feature)])
    if feature not in names:
        raise ValueError(
            f"feature must be one of {names[:20]}, or an index. Got {feature!r}."
        )
    return names.index(feature), str(feature)


def build_grid(X: Any, index: int) -> tuple[Floats, Floats, Any]:
    """Return the feature's values, a grid over their range, and rows like X on it."""
    frame = wrap_frame(X, "X")
    if not isinstance(frame, nw.DataFrame):
        array = convert_to_numbers(X, "X")
        values = move_to_host(get_operations(array).convert_to_dense(array))
        grid = _span_values(values[:, index])
        # A median of the present values is one of them, so it suits a category too.
        rows = np.tile(
            np.nanquantile(values, 0.5, axis=0, method="lower"), (len(grid), 1)
        )
        rows[:, index] = grid
        return (
            values[:, index],
            grid,
            type(array)(rows) if issparse(array) else move_to_device(rows, X),
        )
    x = move_to_host(convert_to_numbers(frame[:, index], "feature"))
    grid = _span_values(x)
    columns = [
        _repeat_typical_value(column, len(grid)) for column in frame.iter_columns()
    ]
    backend = nw.get_native_namespace(frame)
    columns[index] = nw.new_series(frame.columns[index], grid, backend=backend)
    rows = nw.from_dict(dict(zip(frame.columns, columns, strict=True)), backend=backend)
    return x, grid, rows.to_native()


def _span_values(values: Floats) -> Floats:
    return np.linspace(np.nanmin(values), np.nanmax(values), _CURVE_POINT_COUNT)


def _repeat_typical_value(column: Any, count: int) -> nw.Series[Any]:
    """Repeat the mode of text or unordered categories, and otherwise the median."""
    present = column.drop_nulls() if column.null_count() < len(column) else column
    values = (
        present.mode()
        if column.dtype in (nw.String, nw.Categorical)
        else present.sort()
    )
    return nw.maybe_reset_index(values[[(len(values) - 1) // 2] * count])
