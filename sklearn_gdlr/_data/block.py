"""A block of rows, and the operations that each storage format provides."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from scipy.sparse import issparse, vstack

from sklearn_gdlr._data import dense, sparse
from sklearn_gdlr._linalg.array_api import (
    Array,
    Floats,
    Indices,
    get_namespace,
    move_to_device,
    move_to_host,
)
from sklearn_gdlr.exceptions import NonFiniteValueError


class Block(NamedTuple):
    """Rows that are few enough to copy."""

    X: Array  # (n, d)
    y: Array  # (n, k), or None
    weight: Array | None  # (n, 1), float64

    def normalize_weight(self, total_weight: float) -> Array:
        """Return weight / `total_weight`: a column, or a scalar without weights."""
        return (1.0 if self.weight is None else self.weight) / total_weight

    def drop_zero_weight_rows(self) -> Block:
        """Return the rows of positive weight."""
        if self.weight is None or get_namespace(self.weight).all(self.weight > 0):
            return self
        rows = np.flatnonzero(move_to_host(self.weight))
        return self.map_arrays(lambda a: get_operations(a).take_rows(a, rows))

    def map_arrays(self, function: Callable[[Array], Array]) -> Block:
        """Apply `function` to each array that is not None."""
        return Block(*(None if array is None else function(array) for array in self))


class BlockOperations(Protocol):
    """What a storage format provides. No operation changes its arguments."""

    def cast_to_float64(self, X: Array) -> Array:
        """Return X in float64, without a copy if it already is."""

    def convert_to_dense(self, X: Array) -> Array:
        """Return X as a dense float64 array."""

    def get_stored_values(self, X: Array) -> Array:
        """Return a dense array of the values that X stores."""

    def map_values(self, X: Array, function: Callable[[Array], Array]) -> Array:
        """Apply an element-wise function that maps 0 to 0."""

    def slice_rows(self, X: Array, rows: slice) -> Array:
        """Return consecutive rows, without a copy where possible."""

    def take_rows(self, X: Array, indices: Indices) -> Array:
        """Return the rows at `indices`."""

    def take_columns(self, X: Array, indices: Indices) -> Array:
        """Return the columns at `indices`."""

    def append_column(self, X: Array, value: float) -> Array:
        """Return a float64 X with a constant last column."""

    def combine_columns(self, operation: str, X: Array, values: Array) -> Array:
        """Apply a binary ufunc to the stored values and one value per column."""

    def shift_columns(self, X: Array, shift: Array) -> Array:
        """Return X - shift in float64. A sparse X fills in where shift is nonzero."""

    def scale_rows(self, X: Array, factors: Array) -> Array:
        """Multiply each row by its entry in the column `factors`."""

    def compute_gram(self, X: Array) -> Array:
        """Return XᵀX as a dense array."""

    def multiply_left(self, rows: Array, X: Array) -> Array:
        """Return rows @ X, for a few long dense rows."""

    def compute_squared_column_norms(self, X: Array) -> Array:
        """Return the sum of squares of each column."""

    def compute_squared_row_norms(self, X: Array) -> Array:
        """Return the sum of squares of each row."""

    def compute_column_ranges(self, X: Array) -> tuple[Floats, Floats]:
        """Return the minimum and maximum of each column, skipping NaN."""

    def extract_filled_columns(self, X: Array) -> tuple[Indices | slice, Floats]:
        """Return the columns that store any value, and their values on the host."""


def get_operations(X: Array) -> BlockOperations:
    """Return the operations for the storage format of X."""
    return dense if isinstance(X, np.ndarray) or not issparse(X) else sparse


def concatenate_rows(parts: Sequence[Array]) -> Array:
    """Stack host arrays that are all dense or all sparse."""
    return vstack(parts, format="csr") if issparse(parts[0]) else np.concatenate(parts)


def multiply_design(X: Array, theta: Array) -> Array:
    """Return X·w + b, where `theta` stacks w over b."""
    theta = move_to_device(theta, X)
    prediction = X @ theta[:-1, :]
    prediction += theta[-1, :]
    return prediction


def multiply_transpose(X: Array, columns: Array) -> Array:
    """Return Xᵀ·columns stacked over their sums: the transpose of `multiply_design`."""
    rows = columns.T
    xp = get_namespace(rows)
    product = get_operations(X).multiply_left(rows, X)
    sums = rows @ xp.ones_like(columns[:, :1])
    return xp.concat([product, sums], axis=1).T


def sum_error_products(
    block: Block, theta: Array, total_weight: float, is_homogeneous: bool = False
) -> tuple[Array, Array]:
    """Return the block's part of the means of error² and of [x, 1]·error.

    The error is X·w + b - y. With `is_homogeneous`, y counts as zero.
    """
    error = multiply_design(block.X, theta)
    if not is_homogeneous:
        error -= block.y
    weighted = error * block.normalize_weight(total_weight)
    square = get_namespace(error).vecdot(error.T, weighted.T)
    return square, multiply_transpose(block.X, weighted)


def compute_finite_flag(X: Array, *, allow_nan: bool = False) -> Array:
    """Return `is_finite` as a 0-D array, which does not synchronize a device."""
    values = get_operations(X).get_stored_values(X)
    xp = get_namespace(values)
    return ~xp.any(xp.isinf(values)) if allow_nan else xp.all(xp.isfinite(values))


def is_finite(X: Array) -> bool:
    """Return whether X contains neither NaN nor infinity."""
    return bool(compute_finite_flag(X))


def check_finite(X: Array, name: str, *, allow_nan: bool = False) -> None:
    """Raise an error that identifies the first column with infinity or NaN."""
    if is_finite(X):
        return
    operations = get_operations(X)
    xp = get_namespace(X)
    tests = {np.inf: xp.isinf} if allow_nan else {np.inf: xp.isinf, np.nan: xp.isnan}
    for value, test in tests.items():
        _, is_found = operations.compute_column_ranges(operations.map_values(X, test))
        if is_found.any():
            has_columns = name == "X" or len(is_found) > 1
            column = int(is_found.argmax()) if has_columns else None
            raise NonFiniteValueError(name, value, column)
