"""How many rows a block has.

A larger block has less Python overhead. But on the host it should stay in cache and,
cast to float64, be a small fraction of X. Sizes are counts of values.
"""

from math import ceil

import numpy as np
from scipy.sparse import issparse

from sklearn_gdlr._data.dense import ROW_MULTIPLE
from sklearn_gdlr._linalg.array_api import Array, is_accelerated

_MIN_BLOCK_SIZE = 2**17
_MAX_BLOCK_SIZE = 2**18
_BYTES_OF_X_PER_BLOCK_VALUE = 256
_MIN_DEVICE_BLOCK_SIZE = 2**26
_MAX_DEVICE_BLOCK_SIZE = 2**28
_DEVICE_BLOCK_COUNT = 8
# Up to this size, with a value counted once per 32 features, threads gain nothing.
_MAX_SINGLE_BLOCK_SIZE = 2**19
_FEATURES_PER_UNIT_COST = 32


def split_rows(X: Array, extra_columns: int, output_size: int) -> list[slice]:
    """Split the rows of X into blocks, for a kernel with these memory needs.

    The kernel uses `extra_columns` dense columns, and returns `output_size` values.
    """
    row_count, d = X.shape
    if issparse(X):
        width = X.nnz // max(row_count, 1) + 1 + extra_columns
        cost = 1
    else:
        width = d + extra_columns
        cost = max(d // _FEATURES_PER_UNIT_COST, 1)
    total_size = row_count * width
    if total_size * cost <= _MAX_SINGLE_BLOCK_SIZE:
        return [slice(0, row_count)]

    block_size = max(_choose_block_size(X, total_size), 2 * output_size, 8 * d)
    max_height = block_size // width + 1
    block_count = ceil(row_count / max_height)
    if block_count > 1:
        block_count += block_count % 2  # an even number balances two threads
    height = ceil(row_count / block_count)
    if height > ROW_MULTIPLE:
        height = ROW_MULTIPLE * ceil(height / ROW_MULTIPLE)
    # gen_batches validates its arguments, which takes as long as a block's work.
    starts = range(0, row_count, height)
    return [slice(start, min(start + height, row_count)) for start in starts]


def _choose_block_size(X: Array, total_size: int) -> int:
    if is_accelerated(X):
        size = total_size // _DEVICE_BLOCK_COUNT
        return min(max(size, _MIN_DEVICE_BLOCK_SIZE), _MAX_DEVICE_BLOCK_SIZE)
    item_size = 4 if getattr(X.dtype, "type", None) is np.float32 else 8
    size = total_size * item_size // _BYTES_OF_X_PER_BLOCK_VALUE
    if issparse(X):  # SciPy has a high overhead per block, and copies little
        return total_size // 4 if size < _MAX_BLOCK_SIZE else 4 * _MAX_BLOCK_SIZE
    return min(max(size, _MIN_BLOCK_SIZE), _MAX_BLOCK_SIZE)
