"""Data sources, and the one way to access them: map over blocks, and merge."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property, reduce
from math import prod
from typing import Any, Literal

import numpy as np
from scipy.sparse import issparse, vstack

from sklearn_gdlr._data import dense
from sklearn_gdlr._data.block import (
    Block,
    check_finite,
    compute_finite_flag,
    get_operations,
)
from sklearn_gdlr._data.blocking import split_rows
from sklearn_gdlr._data.parallel import limit_blas_threads, reduce_in_threads
from sklearn_gdlr._data.transform import ColumnTransform
from sklearn_gdlr._data.views import DataFrameView, HostView
from sklearn_gdlr._linalg.array_api import (
    Array,
    Floats,
    Indices,
    Mask,
    get_namespace,
    is_device_array,
    move_to_device,
    move_to_host,
    supports_float64,
)

type Merge[Result] = Callable[[Result, Result], Result]
type Sums = tuple[Any, ...]

_MAX_OUTPUT_SIZE_PER_THREAD = 2**22
_MIN_BLAS_LIMITED_SIZE = 2**13
_MIN_THREADED_FACTOR_SIZE = 1024


def add_sums(a: Sums, b: Sums) -> Sums:
    """Add two tuples of arrays, reusing the arrays of the first."""
    return tuple(map(operator.iadd, a, b, strict=True))


class Dataset(ABC):
    """Rows of X, with y and weights if there are any, in one or more partitions."""

    feature_count: int
    target_count: int
    is_target_1d: bool
    row_count: int | None = None  # None if counting would cost a pass
    stored_count: float = np.inf  # the number of values that X stores
    is_sparse = False
    is_weighted = False
    is_float32: Mask | bool = False  # whether each feature came in float32, or less
    device_reference: Array = None  # an array on the device where results belong

    @abstractmethod
    def reduce_partitions[Result](
        self, function: Callable[[LocalDataset], Result], merge: Merge[Result]
    ) -> Result:
        """Apply `function` to each nonempty partition, and merge the results."""

    @abstractmethod
    def map_partitions(
        self, function: Callable[[LocalDataset], Array], column_count: int
    ) -> Array:
        """Stack the (n, `column_count`) arrays that `function` returns."""

    @abstractmethod
    def count_rows(self) -> int:
        """Return the number of rows, at the cost of a pass if it is unknown.

        From then on, each partition knows its `row_offset`.
        """

    def get_local(self) -> LocalDataset | None:
        """Return the dataset if this process can index its rows."""
        return None

    def check_row_order(self, purpose: str) -> None:  # noqa: B027
        """Raise an error if the order of the rows differs between passes."""

    def limit_blas_threads(self) -> AbstractContextManager[object]:
        """Hold BLAS to one thread for a whole fit, where that is faster."""
        return nullcontext()

    def reduce_blocks[Result](
        self, kernel: Callable[[Block], Result], merge: Merge[Result], **sizes: int
    ) -> Result:
        """Apply `kernel` to each block, and merge the results.

        `sizes` are those of `LocalDataset.split_rows`.
        """

        def reduce_partition(local: LocalDataset) -> Result:
            return local.reduce_slices(
                lambda rows: kernel(local.get_block(rows)), merge, **sizes
            )

        return self.reduce_partitions(reduce_partition, merge)

    def collect_blocks(
        self, kernel: Callable[[Block], Array], **sizes: int
    ) -> list[Array]:
        """Return the result of `kernel` on each block, in order."""
        return self.reduce_blocks(lambda block: [kernel(block)], operator.iadd, **sizes)

    def sum_blocks(
        self,
        kernel: Callable[..., Sums],
        transform: ColumnTransform,
        *operands: Floats,
        merge: Merge[Sums] = add_sums,
        to_host: bool = True,
        **sizes: int,
    ) -> Sums:
        """Sum `kernel(transformed block, *operands)`, over all blocks.

        The operands move to the device once. With `to_host`, the sums move back.
        """

        def sum_partition(local: LocalDataset) -> Sums:
            bound = transform.bind_block(local.feature_count, local.X)
            moved = [move_to_device(operand, local.X) for operand in operands]

            def sum_block(block: Block) -> Sums:
                return kernel(bound.transform_block(block), *moved)

            sums = local.reduce_blocks(sum_block, merge, **sizes)
            return tuple(map(move_to_host, sums)) if to_host else sums

        return self.reduce_partitions(sum_partition, merge)


class LocalDataset(Dataset):
    """Rows that this process can index: in memory, in a memory map or on a device."""

    row_count: int
    row_offset = 0  # the index of the first row, if this is a partition

    def __init__(
        self,
        X: Array,
        y: Array | None = None,
        weight: Array | None = None,
        *,
        use_threads: bool = True,
        is_float32: Mask | bool = False,
    ) -> None:
        self.is_float32 = is_float32
        self.device_reference = X if is_device_array(X) else None
        self.X: Array = X if supports_float64(X) else HostView(X)
        self.is_target_1d = y is not None and y.ndim == 1
        self.y = _convert_to_columns(y)
        self.weight = _convert_to_columns(weight)
        self.row_count, self.feature_count = X.shape
        self.target_count = 0 if self.y is None else self.y.shape[1]
        self.is_sparse = issparse(X)
        self.is_weighted = weight is not None
        self.stored_count = X.nnz if self.is_sparse else prod(X.shape)
        self.use_threads = use_threads and not is_device_array(X)

    @cached_property
    def total_weight(self) -> float:
        """The sum of the weights, or the number of rows."""
        if self.weight is None:
            return float(self.row_count)
        xp = get_namespace(self.weight)
        return float(xp.sum(self.weight, dtype=xp.float64))

    @property
    def memory_order(self) -> Literal["C", "F"]:
        """The memory order of dense blocks."""
        is_column_major = isinstance(self.X, np.ndarray) and self.X.flags.fnc
        return "F" if is_column_major or isinstance(self.X, DataFrameView) else "C"

    def reduce_partitions[Result](
        self, function: Callable[[LocalDataset], Result], merge: Merge[Result]
    ) -> Result:
        return function(self)

    def map_partitions(
        self, function: Callable[[LocalDataset], Array], column_count: int
    ) -> Array:
        return function(self)

    def count_rows(self) -> int:
        return self.row_count

    def get_local(self) -> LocalDataset:
        return self

    def limit_blas_threads(self) -> AbstractContextManager[object]:
        # After a threaded call, BLAS's threads spin on the cores that the next pass
        # needs, or that SciPy's own copy of BLAS does. Only a large factorization gains
        # more from them than that costs.
        size = 0 if self.is_sparse else min(self.row_count, self.feature_count)
        # The factor of a sparse X is dense.
        dense_size = self.row_count * self.feature_count
        is_large = self.use_threads and dense_size > _MIN_BLAS_LIMITED_SIZE
        should_limit = is_large and size <= _MIN_THREADED_FACTOR_SIZE
        return limit_blas_threads() if should_limit else nullcontext()

    def replace_arrays(
        self, X: Array, y: Array | None, weight: Array | None
    ) -> LocalDataset:
        """Return a dataset of other arrays, with this one's threading."""
        y = None if y is None else move_to_device(y, X)
        weight = None if weight is None else move_to_device(weight, X)
        return LocalDataset(
            X, y, weight, use_threads=self.use_threads, is_float32=self.is_float32
        )

    def select_rows(self, rows: slice | Indices) -> LocalDataset:
        """Return a dataset of some rows, which are copied unless they are a slice."""
        if isinstance(rows, slice):
            return self.replace_arrays(*self.get_block(rows))
        return self.replace_arrays(*self.take_block(rows))

    def select_columns(self, columns: Indices) -> LocalDataset:
        """Return a dataset with a copy of some features."""
        X = get_operations(self.X).take_columns(self.X, columns)
        selected = self.replace_arrays(X, self.y, self.weight)
        is_float32 = np.broadcast_to(self.is_float32, self.feature_count)
        selected.is_float32 = is_float32[columns]
        return selected

    def get_block(self, rows: slice | None = None) -> Block:
        """Return consecutive rows, or all of them."""
        rows = rows or slice(0, self.row_count)
        return self._select_block(lambda a: get_operations(a).slice_rows(a, rows))

    def take_block(self, indices: Indices) -> Block:
        """Return the rows at `indices`."""
        return self._select_block(lambda a: get_operations(a).take_rows(a, indices))

    def map_blocks(
        self,
        kernel: Callable[[Array], Array],
        column_count: int,
        order: Literal["C", "F"] = "C",
        scratch_columns: int = 0,
    ) -> Array:
        """Stack the dense results of `kernel` on each block of X.

        A list of column groups as a result saves the copy that would join them.
        """

        def compute_groups(rows: slice) -> list[Array]:
            result = kernel(get_operations(self.X).slice_rows(self.X, rows))
            return result if isinstance(result, list) else [result]

        scratch_columns += column_count
        reference = self.device_reference
        dtype = get_result_dtype(self.X if reference is None else reference)
        if reference is not None:  # its arrays may be immutable
            xp = get_namespace(reference)
            parts = []
            for rows in self.split_rows(scratch_columns):
                groups = [move_to_device(g, reference) for g in compute_groups(rows)]
                part = xp.concat(groups, axis=1) if len(groups) > 1 else groups[0]
                parts.append(xp.astype(part, dtype, copy=False))
            return xp.concat(parts, axis=0) if len(parts) > 1 else parts[0]
        result = np.empty((self.row_count, column_count), dtype=dtype, order=order)

        def store_block(rows: slice) -> None:
            groups = compute_groups(rows)
            np.concatenate(groups, axis=1, out=result[rows])

        if self.row_count:
            self.reduce_slices(store_block, lambda *_: None, scratch_columns)
        return result

    def check_finite(self, *, allow_nan: bool = False) -> None:
        """Raise an error for infinity or NaN in X. A device is synchronized once."""

        def test_block(block: Block) -> Array:
            return compute_finite_flag(block.X, allow_nan=allow_nan)

        def check_block(block: Block) -> None:
            check_finite(block.X, "X", allow_nan=allow_nan)

        if not self.reduce_blocks(test_block, operator.and_):
            self.reduce_blocks(check_block, lambda *_: None)

    def map_sparse_blocks(self, kernel: Callable[[Array], Array]) -> Array:
        """Stack the sparse results of `kernel` on each block of X."""
        parts = self.collect_blocks(lambda block: kernel(block.X))
        stacked = vstack(parts, format="csr") if len(parts) > 1 else parts[0]
        return stacked.astype(get_result_dtype(self.X), copy=len(parts) == 1)

    def reduce_slices[Result](
        self,
        function: Callable[[slice], Result],
        merge: Merge[Result],
        scratch_columns: int = 0,
        output_size: int = 0,
    ) -> Result:
        """Apply `function` to the row slice of each block, and merge the results."""
        slices = self.split_rows(scratch_columns, output_size)
        use_threads = self.use_threads and output_size <= _MAX_OUTPUT_SIZE_PER_THREAD
        if use_threads and len(slices) > 1:
            return reduce_in_threads(function, slices, merge)
        return reduce(merge, map(function, slices))

    def split_rows(self, scratch_columns: int = 0, output_size: int = 0) -> list[slice]:
        """Return blocks for a kernel that allocates this many columns and values."""
        return split_rows(self.X, self.target_count + scratch_columns, output_size)

    def _select_block(self, select: Callable[[Array], Array]) -> Block:
        X, y, weight = Block(self.X, self.y, self.weight).map_arrays(select)
        return Block(X, y, None if weight is None else dense.cast_to_float64(weight))


def get_result_dtype(X: Array) -> Any:
    """Return float32 for float32 input or a device without float64, else float64."""
    xp = get_namespace(X)
    is_single = X.dtype == xp.float32 or not supports_float64(X)
    return xp.float32 if is_single else xp.float64


def _convert_to_columns(values: Array | None) -> Array | None:
    return values[:, None] if values is not None and values.ndim == 1 else values
