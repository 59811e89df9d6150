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
"""Blocks with a multiple of this many rows fold without remainder."""

_FOLDED_ROW_LENGTH = 4096  # beyond it, NumPy's overhead per row is negligible
_TILE_HEIGHT = 128
_MAX_TILED_COLUMNS = 32
_MAX_COLUMNWISE_GRAM_COLUMNS = 3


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
    return getattr(np, operation)(X, values)


def shift_columns(X: Array, shift: Array) -> Array:
    return combine_columns("subtract", X, shift)


def scale_rows(X: Array, factors: Array) -> Array:
    return X * factors


def compute_gram(X: Array) -> Array:
    row_count, d = X.shape
    if is_device_array(X) or d == 1 or row_count < 8 * _TILE_HEIGHT:
        return _multiply_matrices(X.T, X)
    if d <= _MAX_TILED_COLUMNS and has_small_matrix_kernels():
        return _compute_tiled_gram(X)
    if d <= _MAX_COLUMNWISE_GRAM_COLUMNS:  # too few for BLAS's matrix kernels
        return np.array([_multiply_matrices(column, X) for column in X.T])
    return _multiply_matrices(X.T, X)


def multiply_left(rows: Array, X: Array) -> Array:
    if is_device_array(X) or len(rows) > 2:
        return _multiply_matrices(rows, X)
    # Matrix-vector products avoid the packing of a matrix product.
    return np.array([_multiply_matrices(row, X) for row in rows])


def compute_squared_column_norms(X: Array) -> Array:
    if is_device_array(X) or not X.flags.c_contiguous or X.shape[1] == 1:
        return compute_squared_row_norms(X.T)
    folded = _fold_rows(X)
    squares = np.einsum("ij,ij->j", folded, folded)
    return squares.reshape(-1, X.shape[1]).sum(axis=0)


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
    """Sum the products of tiles that are small enough for BLAS to skip packing."""
    row_count, d = X.shape
    tiled_row_count = row_count - row_count % _TILE_HEIGHT
    tiles = X[:tiled_row_count].reshape(-1, _TILE_HEIGHT, d)
    remainder = X[tiled_row_count:]
    last_column = X[:tiled_row_count, -1]
    gram = np.empty((d, d))
    # Without the last row the product is not square, so NumPy avoids the slower syrk.
    gram[:-1] = (tiles.mT[:, :-1] @ tiles).sum(axis=0)
    gram[-1, :-1] = gram[:-1, -1]
    gram[-1, -1] = last_column @ last_column
    return gram + remainder.T @ remainder


def _multiply_matrices(left: Array, right: Array) -> Array:
    """Return left @ right. For a small result, only `np.dot` releases the GIL."""
    is_contiguous = isinstance(right, np.ndarray) and right.flags.forc
    return np.dot(left, right) if is_contiguous else left @ right


def _reduce_columns(function: Callable[..., Array], X: Array) -> Floats:
    if not is_device_array(X):
        X = function(_fold_rows(X), axis=0).reshape(-1, X.shape[1])
    return move_to_host(function(X, axis=0))


def _fold_rows(X: Floats) -> Floats:
    """View several rows as one, to amortize NumPy's overhead per row."""
    row_count, d = X.shape
    if d == 1 or X.size < 4 * _FOLDED_ROW_LENGTH or not X.flags.c_contiguous:
        return X
    max_fold = 2 ** (_FOLDED_ROW_LENGTH // d).bit_length()
    fold = gcd(row_count, ROW_MULTIPLE, max_fold)
    return X.reshape(-1, fold * d)
