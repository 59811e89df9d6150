"""Rows in Dask collections. Partitions stay on their workers, and only results move.

Dask is optional, and `help` would resolve a lazy import, so functions import it.
"""

from collections.abc import Callable
from copy import deepcopy
from functools import partial, reduce
from itertools import batched
from math import prod
from numbers import Real
from typing import Any

import numpy as np

from sklearn_gdlr._data.dataset import Dataset, LocalDataset, Merge, get_result_dtype
from sklearn_gdlr._data.parallel import limit_blas_threads
from sklearn_gdlr._linalg.array_api import Array
from sklearn_gdlr.exceptions import EmptyDatasetError

_MERGE_FAN_IN = 8
_SHUFFLE_MESSAGE = (
    "comes from a Dask shuffle (merge, set_index, sort_values or shuffle), which "
    "orders its rows differently in each execution. Call frame = frame.persist() "
    "after the shuffle, and take every input from that frame."
)

type LoadPartition = Callable[..., LocalDataset]


class _MisalignedError(ValueError):
    """Partitions of unknown size do not match."""


def is_dask(data: Any) -> bool:
    """Return whether `data` is a Dask collection, without importing Dask."""
    return hasattr(type(data), "__dask_graph__") and hasattr(data, "_meta")


def check_row_pairing(X: Any, **others: Any) -> None:
    """Raise an error unless one execution gives the rows of all inputs one order."""
    for name, data in others.items():
        if data is None or isinstance(data, Real):
            continue
        shuffles = _find_shuffles(data)
        # With X in memory, each other input is executed on its own.
        if shuffles != _find_shuffles(X):
            raise ValueError(
                f"The rows of X and {name} cannot be paired: they are executed "
                f"separately, and {name if shuffles else 'X'} {_SHUFFLE_MESSAGE}"
            )


def pin_row_order(X: Any, y: Any, sample_weight: Any, groups: Any) -> tuple[Any, ...]:
    """Return the inputs such that every later pass sees their rows in one order."""
    inputs = (X, y, sample_weight, groups)
    check_row_pairing(X, y=y, sample_weight=sample_weight, groups=groups)
    if not _find_shuffles(X):
        return inputs
    import dask

    # Optimizing each input would give it a shuffle of its own.
    return tuple(dask.persist(*inputs, optimize_graph=False, traverse=False))


def _find_shuffles(data: Any) -> set[str]:
    """Return the names of the disk shuffles in a graph. Only those vary in order."""
    if not is_dask(data):
        return set()
    if hasattr(data, "to_dask_array"):
        data = data.to_delayed(optimize_graph=False)[0]
    names = {key[0] for key in data.__dask_graph__() if isinstance(key, tuple)}
    return {name for name in names if "diskshuffle" in name}


class DaskDataset(Dataset):
    """X, y and weights in one task graph. `load_partition` validates on the worker."""

    def __init__(
        self,
        X: Array,
        y: Array | None,
        weight: Array | None,
        load_partition: LoadPartition,
    ) -> None:
        X = _convert_to_array(X)
        y = None if y is None else _convert_to_array(y)
        if X.ndim != 2:
            raise ValueError(
                f"Expected a 2D array, got {X.ndim}D instead. "
                "For a single feature, pass X[:, None]."
            )
        self.feature_count = X.shape[1]
        self.is_weighted = weight is not None
        self.is_target_1d = y is not None and y.ndim == 1
        self.target_count = 0 if y is None else prod(y.shape[1:2])
        self._load_partition = load_partition
        if isinstance(weight, float):
            self._load_partition = partial(load_partition, sample_weight=weight)
            weight = None
        self._arrays: list[Array] = [X]
        if weight is not None:
            self._arrays += [y, _convert_to_array(weight)]
        elif y is not None:
            self._arrays.append(y)
        # Counting rows costs a pass. Equally many partitions of unknown size usually
        # come from one table and match, which the workers verify.
        given = [array for array in self._arrays if array is not None]
        has_sizes = not any(np.isnan(array.shape[0]) for array in given)
        partition_counts = {array.numblocks[0] for array in given}
        if has_sizes or len(partition_counts) > 1:
            self._align_partitions()

    def reduce_partitions[Result](
        self, function: Callable[[LocalDataset], Result], merge: Merge[Result]
    ) -> Result:
        try:
            result = self._reduce_aligned(function, merge)
        except _MisalignedError:
            self._align_partitions()
            result = self._reduce_aligned(function, merge)
        if result is None:
            raise EmptyDatasetError("X has 0 rows, while a minimum of 1 is required.")
        return result

    def map_partitions(
        self, function: Callable[[LocalDataset], Array], column_count: int
    ) -> Array:
        import dask.array as da

        if len(self._arrays) > 1:
            self.count_rows()  # a lazy result cannot align its partitions later
        X, *others = self._arrays
        dtype = get_result_dtype(np.empty(0, X.dtype))
        empty = np.empty((0, column_count), dtype=dtype)
        operands = [X, "ij"]
        for array in others:
            axis_labels = None if array is None else "il"[: array.ndim]
            operands += [array, axis_labels]
        return da.blockwise(
            partial(_apply_function, function, self._load_partition, empty),
            "ik",
            *operands,
            new_axes={"k": column_count},
            align_arrays=False,
            concatenate=True,
            meta=empty[:, :0],
        )

    def check_row_order(self, purpose: str) -> None:
        if _find_shuffles(self._arrays[0]):
            raise ValueError(
                f"{purpose} needs a fixed order of the rows, but X {_SHUFFLE_MESSAGE}"
            )

    def count_rows(self) -> int:
        if self.row_count is None:
            self._align_partitions()
        return int(self._arrays[0].shape[0])

    def _reduce_aligned[Result](
        self, function: Callable[[LocalDataset], Result], merge: Merge[Result]
    ) -> Result | None:
        import dask

        # Optimizing each array separately would duplicate the tasks that they share.
        partitions = [
            [None] * self._arrays[0].numblocks[0]
            if array is None
            else array.to_delayed(optimize_graph=False).ravel()
            for array in self._arrays
        ]
        apply = partial(_apply_function, function, self._load_partition, None)
        task = dask.delayed(apply, pure=False)
        offsets = np.cumsum([0, *self._arrays[0].chunks[0][:-1]]).tolist()
        results = [
            task(*parts, row_offset=offset)
            for offset, *parts in zip(offsets, *partitions, strict=True)
        ]
        merge_task = dask.delayed(partial(_merge_results, merge), pure=False)
        while len(results) > 1:  # adjacent groups keep the rows in order
            groups = batched(results, _MERGE_FAN_IN, strict=False)
            results = [merge_task(*group) for group in groups]
        result: Result | None = results[0].compute()
        return result

    def _align_partitions(self) -> None:
        """Partition y and the weights like X."""
        arrays: list[Array] = [
            a if a is None else _compute_sizes(a) for a in self._arrays
        ]
        lengths = [array.shape[0] for array in arrays if array is not None]
        if len(set(lengths)) > 1:
            raise ValueError(
                f"Found input variables with inconsistent numbers of samples: {lengths}"
            )
        self.row_count = lengths[0]
        chunks = {0: arrays[0].chunks[0]}
        self._arrays = [a if a is None else a.rechunk(chunks) for a in arrays]


def _convert_to_array(data: Any) -> Array:
    """Return a Dask array whose chunks hold whole rows."""
    import dask.array as da

    if hasattr(data, "to_dask_array"):
        data = _convert_frame(data)
    array = data if isinstance(data, da.Array) else da.from_array(data)
    if array.ndim != 2:
        return array
    if np.isnan(array.shape[1]):
        array = _compute_sizes(array)
    return array.rechunk({1: -1})


def _convert_frame(frame: Any) -> Array:
    """Convert without optimizing the graph, which `to_dask_array` always does.

    Columns of one frame then share their tasks. So a file is read once, and a shuffle,
    whose row order varies between runs, runs once.
    """
    import dask.array

    dtypes = frame.dtypes if frame.ndim == 2 else [frame.dtype]
    dtype = np.float32 if all(dtype == np.float32 for dtype in dtypes) else np.float64
    parts = frame.astype(dtype).to_delayed(optimize_graph=False)
    name = f"values-{dask.base.tokenize(parts[0].key)}"
    column_chunks = [(width,) for width in frame._meta.shape[1:]]  # none for a series
    tasks: Any = {
        (name, i, 0)[: frame.ndim + 1]: (np.asarray, part.key)
        for i, part in enumerate(parts)
    }
    graph = dask.highlevelgraph.HighLevelGraph.from_collections(name, tasks, parts[:1])
    row_chunks = (np.nan,) * len(parts)
    return dask.array.Array(graph, name, (row_chunks, *column_chunks), dtype=dtype)


def _compute_sizes(array: Array) -> Array:
    return array.copy().compute_chunk_sizes() if np.isnan(array.size) else array


def _apply_function(
    function: Callable[[LocalDataset], Any],
    load_partition: LoadPartition,
    empty_result: Any,
    *parts: Array,
    row_offset: int = 0,
) -> Any:
    lengths = {part.shape[0] for part in parts if part is not None}
    if len(lengths) > 1:
        raise _MisalignedError
    if lengths == {0}:
        return empty_result
    # Dask already runs one task per core.
    with limit_blas_threads(), np.errstate(all="ignore"):
        partition = load_partition(*parts, use_threads=False)
        partition.row_offset = row_offset
        return function(partition)


def _merge_results[Result](
    merge: Merge[Result], *results: Result | None
) -> Result | None:
    present = [result for result in results if result is not None]
    if not present:
        return None
    # A merge may write into its first argument, which a retried task needs again.
    with limit_blas_threads(), np.errstate(all="ignore"):
        return reduce(merge, present[1:], deepcopy(present[0]))
