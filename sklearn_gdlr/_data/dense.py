"""`BlockOperations` for dense blocks, in NumPy or on a device."""

from collections.abc import Callable
from math import gcd
from typing import Literal

import numpy as np

from sklearn_gdlr._data.parallel import has_small_matrix_kernels
from sklearn_gdlr._linalg.array_api import (
    Array,
    Floats,
    Indices,
    get_namespace,
    is_device_array,
    move_to_device,
    move_to_host,
)

ROW_MULTIPLE = 256
"""Blocks with a multiple of this many rows fold and tile without remainder."""

_FOLDED_ROW_LENGTH = 4096  # beyond it, NumPy's overhead per row is negligible
_MIN_TILED_ROW_COUNT = 4 * ROW_MULTIPLE
_MAX_TILED_OUTPUT_SIZE = 1024
_MAX_NARROW_COLUMNS = 5
_NARROW_FOLD = 4


def cast_to_float64(X: Array) -> Array:
    if not is_device_array(X):
        return X.astype(np.float64, copy=False)
    xp = get_namespace(X)
    return xp.astype(X, xp.float64, copy=False)


convert_to_dense = cast_to_float64


def get_stored_values(X: Array) -> Array:
    return X


def map_values(X: Array, function: Callable[[Array], Array]) -> Array:
    return function(X)


def slice_rows(X: Array, rows: slice) -> Array:
    return X[rows, :]


def take_rows(X: Array, indices: Indices) -> Array:
    if is_device_array(X):
        xp = get_namespace(X)
        dtypes = xp.__array_namespace_info__().default_dtypes(device=X.device)
        indices = xp.asarray(indices, dtype=dtypes["indexing"], device=X.device)
        return xp.take(X, indices, axis=0)
    if isinstance(X, np.ndarray) and X.flags.c_contiguous:
        return X.take(indices, axis=0)
    return X[indices, :]


def take_columns(X: Array, indices: Indices) -> Array:
    return take_rows(X.T, indices).T if is_device_array(X) else X[:, indices]


def append_column(X: Array, value: float, order: Literal["C", "F"] = "C") -> Array:
    if is_device_array(X):
        xp = get_namespace(X)
        return xp.concat([X, xp.full_like(X[:, :1], value)], axis=1)
    result = np.empty((len(X), X.shape[1] + 1), order=order)
    result[:, :-1] = X
    result[:, -1] = value
    return result


def combine_columns(operation: str, X: Array, values: Array) -> Array:
    if is_device_array(X):
        function = getattr(get_namespace(X), operation)
        return function(cast_to_float64(X), move_to_device(values, X))
    function = getattr(np, operation)
    fold = _count_folded_rows(X)
    if fold == 1:
        return function(X, values)
    repeated = values[None].repeat(fold, axis=0).ravel()
    return function(X.reshape(-1, len(repeated)), repeated).reshape(X.shape)


def shift_columns(X: Array, shift: Array) -> Array:
    return combine_columns("subtract", X, shift)


def scale_rows(X: Array, factors: Array) -> Array:
    return X * factors


def compute_gram(X: Array) -> Array:
    d = X.shape[1]
    if d == 1 or not _is_tall_host_array(X):
        return _multiply_matrices(X.T, X)
    if has_small_matrix_kernels():
        return _compute_tiled_gram(X)
    if d > _MAX_NARROW_COLUMNS:
        return _multiply_matrices(X.T, X)
    # BLAS's kernels need more columns than this, so join rows or take one column.
    fold = min(_count_folded_rows(X), _NARROW_FOLD)
    if fold == 1:
        return np.array([_multiply_matrices(column, X) for column in X.T])
    folded = X.reshape(-1, fold * d)
    return np.dot(folded.T, folded).reshape(fold, d, fold, d).trace(axis1=0, axis2=2)


def multiply_left(rows: Array, X: Array) -> Array:
    if not _should_tile(X) or len(rows) * X.shape[1] > _MAX_TILED_OUTPUT_SIZE:
        if is_device_array(X) or len(rows) > 2:
            return _multiply_matrices(rows, X)
        # Matrix-vector products avoid the packing of a matrix product.
        return np.array([_multiply_matrices(row, X) for row in rows])
    stop = len(X) - len(X) % ROW_MULTIPLE
    left = rows[:, :stop].reshape(len(rows), -1, ROW_MULTIPLE).swapaxes(0, 1)
    tiles = left @ X[:stop].reshape(-1, ROW_MULTIPLE, X.shape[1])
    return tiles.sum(axis=0) + rows[:, stop:] @ X[stop:]


def compute_squared_column_norms(X: Array) -> Array:
    if is_device_array(X) or not X.flags.c_contiguous or X.shape[1] == 1:
        return compute_squared_row_norms(X.T)
    folded = X.reshape(-1, _count_folded_rows(X) * X.shape[1])
    return np.einsum("ij,ij->j", folded, folded).reshape(-1, X.shape[1]).sum(axis=0)


def compute_squared_row_norms(X: Array) -> Array:
    return get_namespace(X).vecdot(X, X)


def compute_column_ranges(X: Array) -> tuple[Floats, Floats]:
    xp = get_namespace(X)
    X = cast_to_float64(X)
    low = _reduce_columns(xp.min, X)
    high = _reduce_columns(xp.max, X)
    if np.isnan(low).any():
        low = _reduce_columns(xp.min, xp.where(xp.isnan(X), xp.inf, X))
        high = _reduce_columns(xp.max, xp.where(xp.isnan(X), -xp.inf, X))
    return low, high


def extract_filled_columns(X: Array) -> tuple[slice, Floats]:
    return slice(None), move_to_host(X)


def _compute_tiled_gram(X: Floats) -> Floats:
    """Sum small products of bands. The sizes are the fastest for each memory order."""
    row_count, d = X.shape
    is_row_major = X.strides[0] > X.strides[1]
    max_columns, band, height = (256, 16, 128) if is_row_major else (64, 8, 256)
    if d > max_columns:
        return _multiply_matrices(X.T, X)
    X, rest = np.split(X, [row_count - row_count % height])
    tiles = X.reshape(-1, height, d)
    gram = np.empty((d, d))
    for first in range(0, d - 1, band):
        # A band is never square, which would make NumPy call the slower syrk.
        rows = slice(first, min(first + band, d - 1))
        gram[rows, first:] = (tiles.mT[:, rows] @ tiles[..., first:]).sum(axis=0)
        gram[first:, rows] = gram[rows, first:].T
    gram[-1, -1] = X[:, -1] @ X[:, -1]
    return gram + rest.T @ rest if len(rest) else gram


def _multiply_matrices(left: Array, right: Array) -> Array:
    """Return left @ right. For a small result, only `np.dot` releases the GIL."""
    is_contiguous = isinstance(right, np.ndarray) and right.flags.forc
    return np.dot(left, right) if is_contiguous else left @ right


def _should_tile(X: Array) -> bool:
    """BLAS spends much of a narrow product on packing, which small products skip."""
    return _is_tall_host_array(X) and has_small_matrix_kernels()


def _is_tall_host_array(X: Array) -> bool:
    return not is_device_array(X) and len(X) >= _MIN_TILED_ROW_COUNT


def _reduce_columns(function: Callable[..., Array], X: Array) -> Floats:
    if not is_device_array(X) and (fold := _count_folded_rows(X)) > 1:
        X = function(X.reshape(-1, fold * X.shape[1]), axis=0).reshape(fold, -1)
    return move_to_host(function(X, axis=0))


def _count_folded_rows(X: Array) -> int:
    """Return how many rows to view as one, to amortize NumPy's overhead per row."""
    row_count, d = X.shape
    if d == 1 or X.size < 4 * _FOLDED_ROW_LENGTH or not X.flags.c_contiguous:
        return 1
    return gcd(row_count, ROW_MULTIPLE, 1 << (_FOLDED_ROW_LENGTH // d).bit_length())
