"""Inputs that are converted to NumPy one block at a time, and never copied whole."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from sklearn_gdlr._data.dense import take_columns, take_rows
from sklearn_gdlr._linalg.array_api import Array, Indices, move_to_host

type Key = tuple[slice | Indices, slice | Indices]

_MIN_VIEWED_SIZE = 2**20  # a smaller frame is faster to copy


class DataFrameView:
    """A numeric frame that stores its columns separately, indexed like a 2-D array."""

    def __init__(self, frame: nw.DataFrame[Any], dtype: np.dtype[Any]) -> None:
        self.shape = frame.shape
        self.dtype = dtype
        self._frame = frame
        # pandas is slow to slice rows, but exposes its columns without a copy.
        self._columns = None
        if frame.implementation.is_pandas():
            self._columns = np.empty(self.shape[1], dtype=object)
            for index, (_, column) in enumerate(frame.to_native().items()):
                self._columns[index] = column.to_numpy()

    def __getitem__(self, key: Key) -> Array:
        rows, columns = key
        if self._columns is None:
            return _copy_frame(self._frame[rows, columns], self.dtype)
        parts = [column[rows] for column in self._columns[columns]]
        return np.concatenate(parts, dtype=self.dtype).reshape(len(parts), -1).T


class HostView:
    """An array on a device without float64, whose blocks are computed on the host."""

    def __init__(self, array: Array) -> None:
        self.shape = array.shape
        self.dtype = np.dtype(np.float32)
        self._array = array

    def __getitem__(self, key: Key) -> Array:
        rows, columns = key
        X = self._array
        X = X[rows, :] if isinstance(rows, slice) else take_rows(X, rows)
        X = X[:, columns] if isinstance(columns, slice) else take_columns(X, columns)
        return move_to_host(X)


def view_frame(frame: nw.DataFrame[Any], dtype: np.dtype[Any]) -> Array:
    """Return a frame of NumPy-compatible numeric columns as something to index."""
    if frame.shape[0] * frame.shape[1] < _MIN_VIEWED_SIZE:
        return _copy_frame(frame, dtype)
    if frame.implementation.is_pandas():
        first_row = frame.to_native().iloc[:1]
        if np.shares_memory(first_row.to_numpy(), first_row.to_numpy()):
            return frame.to_native().to_numpy()  # the frame holds one array
    return DataFrameView(frame, dtype)


def _copy_frame(frame: nw.DataFrame[Any], dtype: np.dtype[Any]) -> Array:
    if frame.implementation.is_pandas():  # without `dtype`, booleans become objects
        return frame.to_native().to_numpy(dtype=dtype)
    return frame.to_numpy().astype(dtype, copy=False)
