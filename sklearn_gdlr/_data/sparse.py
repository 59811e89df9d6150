"""`BlockOperations` for sparse blocks, which are CSR arrays."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.sparse import csr_array, hstack

from sklearn_gdlr._data import dense
from sklearn_gdlr._linalg.array_api import Array, Floats, Indices

_MAX_SPARSE_GRAM_DENSITY = 0.06
_MAX_PAIRWISE_ROW_LENGTH = 64
_PAIRWISE_BATCH_SIZE = 2**17


def convert_to_canonical(X: csr_array) -> csr_array:
    """Return the block with sorted indices and no duplicates, without changing X."""
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def replace_values(X: csr_array, values: Array) -> csr_array:
    """Return a block with the sparsity pattern of `X` and other values."""
    return csr_array((values, X.indices, X.indptr), shape=X.shape)


def cast_to_float64(X: csr_array) -> csr_array:
    if X.dtype == np.float64:
        return X
    # Duplicates add up in their own type, as in toarray: True + True is True.
    X = convert_to_canonical(X)
    return replace_values(X, dense.cast_to_float64(X.data))


def convert_to_dense(X: csr_array) -> Floats:
    return dense.cast_to_float64(X.toarray())


def get_stored_values(X: csr_array) -> Floats:
    return X.data


def map_values(X: csr_array, function: Callable[[Array], Array]) -> csr_array:
    X = convert_to_canonical(X)
    return replace_values(X, function(X.data))


def slice_rows(X: csr_array, rows: slice) -> csr_array:
    is_whole = rows.start == 0 and rows.stop >= X.shape[0]
    if is_whole and len(X.data) == X.nnz:  # a new array costs as much as a small pass
        return X
    indptr = X.indptr[rows.start : rows.stop + 1]
    entries = slice(indptr[0], indptr[-1])
    # SciPy copies a small view of a large array, unless a memoryview hides the base.
    data = np.asarray(X.data[entries].data)
    indices = np.asarray(X.indices[entries].data)
    shape = (len(indptr) - 1, X.shape[1])
    return csr_array((data, indices, indptr - indptr[0]), shape=shape)


def take_rows(X: csr_array, indices: Indices) -> csr_array:
    return X[indices]


def take_columns(X: csr_array, indices: Indices) -> csr_array:
    return X[:, indices]


def append_column(X: csr_array, value: float) -> csr_array:
    return hstack([X, csr_array(np.full((X.shape[0], 1), value))], format="csr")


def combine_columns(operation: str, X: csr_array, values: Floats) -> csr_array:
    X = cast_to_float64(X)
    return replace_values(X, getattr(np, operation)(X.data, values[X.indices]))


def shift_columns(X: csr_array, shift: Floats) -> csr_array:
    row_count = X.shape[0]
    columns = np.flatnonzero(shift).astype(X.indices.dtype)
    indptr = np.arange(row_count + 1) * len(columns)
    if indptr[-1] < 2**31:  # otherwise SciPy converts the indices of X to int64
        indptr = indptr.astype(X.indptr.dtype)
    values = np.tile(shift[columns], row_count)
    indices = np.tile(columns, row_count)
    return cast_to_float64(X) - csr_array((values, indices, indptr), shape=X.shape)


def scale_rows(X: csr_array, factors: Floats) -> csr_array:
    return replace_values(X, X.data * np.repeat(factors[:, 0], np.diff(X.indptr)))


def compute_gram(X: csr_array) -> Floats:
    if X.nnz >= _MAX_SPARSE_GRAM_DENSITY * X.shape[0] * X.shape[1]:
        return dense.compute_gram(X.toarray())
    by_row = X.tocsr()  # the transpose of a block is CSC
    if np.diff(by_row.indptr).max() > _MAX_PAIRWISE_ROW_LENGTH:
        return convert_to_dense(X.T.tocsr() @ by_row)
    X = convert_to_canonical(by_row)
    upper = _sum_entry_pairs(X)
    gram = upper + upper.T
    np.fill_diagonal(gram, compute_squared_column_norms(X))
    return gram


def multiply_left(rows: Floats, X: csr_array) -> Floats:
    return np.asarray(X.T @ rows.T).T


def compute_squared_column_norms(X: csr_array) -> Floats:
    return np.asarray(map_values(X, np.square).T @ np.ones(X.shape[0]))


def compute_squared_row_norms(X: csr_array) -> Floats:
    return np.asarray(map_values(X, np.square) @ np.ones(X.shape[1]))


def compute_column_ranges(X: csr_array) -> tuple[Floats, Floats]:
    X = convert_to_canonical(cast_to_float64(X))
    has_zeros = np.bincount(X.indices, minlength=X.shape[1]) < X.shape[0]
    low = np.where(has_zeros, 0.0, np.inf)
    high = np.where(has_zeros, 0.0, -np.inf)
    is_present = ~np.isnan(X.data)
    columns = X.indices[is_present].astype(np.intp)
    values = X.data[is_present]
    np.minimum.at(low, columns, values)
    np.maximum.at(high, columns, values)
    return low, high


def extract_filled_columns(X: csr_array) -> tuple[Indices, Floats]:
    columns, indices = np.unique(X.indices, return_inverse=True)
    filled = csr_array((X.data, indices, X.indptr), shape=(X.shape[0], len(columns)))
    return columns.astype(np.intp), convert_to_dense(filled)


def _sum_entry_pairs(X: csr_array) -> Floats:
    """Return the strict upper triangle of XᵀX, for X in canonical format.

    This reads the rows in order. SciPy's product accesses them at random, which is
    slow when they are short, as one-hot rows are.
    """
    d = X.shape[1]
    total = np.zeros(d * d)
    is_binary = bool((X.data == 1).all())
    for length, entries in _batch_rows_by_length(X.indptr):
        columns = X.indices[entries].reshape(-1, length).T.astype(np.intp, order="C")
        values = None if is_binary else X.data[entries].reshape(-1, length).T.copy()
        for first in range(length - 1):
            indices = columns[first] * d + columns[first + 1 :]
            if values is None:
                np.add.at(total, indices.ravel(), 1.0)
            else:
                products = values[first] * values[first + 1 :]
                np.add.at(total, indices.ravel(), products.ravel())
    return total.reshape(d, d)


def _batch_rows_by_length(indptr: Indices) -> Iterator[tuple[int, slice | Indices]]:
    """Yield a row length above 1, and the entries of a batch of such rows."""
    lengths = np.diff(indptr)
    row_counts = np.bincount(lengths)
    for length in np.flatnonzero(row_counts).tolist():
        if length < 2:
            continue
        starts = indptr[:-1][lengths == length]
        batch_count = len(starts) * length // _PAIRWISE_BATCH_SIZE + 1
        for batch in np.array_split(starts, batch_count):
            stop = batch[-1] + length
            is_contiguous = stop - batch[0] == len(batch) * length
            if is_contiguous:
                yield length, slice(batch[0], stop)
            else:
                yield length, batch[:, None] + np.arange(length)
