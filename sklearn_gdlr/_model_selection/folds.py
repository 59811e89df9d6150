"""The statistics of each split's training rows and test rows.

Rows that every split treats alike form a group. Each group is read once, and a split
merges its groups. Subtracting a fold from the total would cancel.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import chain, islice, pairwise

import numpy as np

from sklearn_gdlr._data.dataset import Dataset, LocalDataset
from sklearn_gdlr._data.views import DataFrameView
from sklearn_gdlr._linalg.array_api import Array, Indices, Mask
from sklearn_gdlr._statistics.computation import (
    compute_local_statistics,
    compute_statistics,
)
from sklearn_gdlr._statistics.sufficient import SufficientStatistics

type Rows = range | Indices  # ascending
type Split = tuple[Indices, Indices]
type Statistics = SufficientStatistics | None  # None without rows

_MAX_GROUP_COUNT = 64  # with more, merging them costs more than reading rows again
_MIN_COPY_SIZE = 2**18
_COPIES_PER_DATASET = 32


def compute_kfold_statistics(
    dataset: Dataset, fold_count: int
) -> tuple[Statistics, Iterator[tuple[Statistics, Statistics]]]:
    """Return the statistics of all rows, and of each split of KFold(fold_count)."""
    size, remainder = divmod(dataset.count_rows(), fold_count)
    starts = [size * fold + min(fold, remainder) for fold in range(fold_count + 1)]
    is_test = np.eye(fold_count, dtype=bool)
    folds = [range(start, stop) for start, stop in pairwise(starts)]
    return _merge_groups(dataset, folds, ~is_test, is_test)


def compute_split_statistics(
    dataset: Dataset, splits: Iterable[Split]
) -> tuple[Statistics, Iterator[tuple[Statistics, Statistics]]]:
    """Return the statistics of all rows, and of each split."""
    row_count = dataset.count_rows()
    counts = (
        [_count_occurrences(rows, row_count) for rows in split] for split in splits
    )
    first = list(islice(counts, _MAX_GROUP_COUNT + 1))
    grouping = _group_rows(first, row_count) if len(first) <= _MAX_GROUP_COUNT else None
    if grouping:
        labels, membership = grouping
        groups = [
            np.flatnonzero(labels == label) for label in range(membership.shape[1])
        ]
        return _merge_groups(dataset, groups, membership[::2], membership[1::2])
    pairs = (
        compute_group_statistics(
            dataset, [np.arange(row_count).repeat(side) for side in split]
        )
        for split in chain(first, counts)
    )
    return compute_statistics(dataset), ((train, test) for train, test in pairs)


def compute_group_statistics(
    dataset: Dataset, groups: Sequence[Rows]
) -> list[Statistics]:
    """Return the statistics of each group of rows, in one pass."""
    return dataset.reduce_partitions(
        lambda local: [_compute_row_statistics(local, rows) for rows in groups],
        lambda a, b: list(map(_merge_pair, a, b, strict=True)),
    )


def _count_occurrences(rows: Indices, row_count: int) -> Array:
    """Return how often each row occurs, which takes less memory than the indices."""
    counts = np.bincount(rows, minlength=row_count)
    return counts.astype(np.min_scalar_type(counts.max()))


def _group_rows(
    splits: list[list[Array]], row_count: int
) -> tuple[Indices, Mask] | None:
    """Return each row's group, and which groups each side of each split holds."""
    labels = np.zeros(row_count, dtype=np.intp)
    membership = np.zeros((0, 1), dtype=bool)
    for counts in chain.from_iterable(splits):
        labels *= 2
        labels += counts
        is_used = np.bincount(labels) > 0
        used = np.flatnonzero(is_used)
        if counts.max() > 1 or len(used) > _MAX_GROUP_COUNT:
            return None
        labels = (np.cumsum(is_used) - 1)[labels]
        membership = np.vstack([membership[:, used // 2], used % 2 == 1])
    return labels, membership


def _merge_groups(
    dataset: Dataset, groups: Sequence[Rows], is_train: Mask, is_test: Mask
) -> tuple[Statistics, Iterator[tuple[Statistics, Statistics]]]:
    statistics = compute_group_statistics(dataset, groups)

    @cache
    def merge_subset(indices: tuple[int, ...]) -> Statistics:
        if len(indices) < 2:
            return statistics[indices[0]] if indices else None
        # Splitting at the highest differing bit lets the folds share subtrees.
        bit = (indices[0] ^ indices[-1]).bit_length() - 1
        middle = np.searchsorted(indices, indices[-1] >> bit << bit)
        first = indices[:middle]
        second = indices[middle:]
        return _merge_pair(merge_subset(first), merge_subset(second))

    def merge_mask(mask: Mask) -> Statistics:
        return merge_subset(tuple(np.flatnonzero(mask).tolist()))

    pairs = zip(map(merge_mask, is_train), map(merge_mask, is_test), strict=True)
    return merge_subset(tuple(range(len(groups)))), pairs


def _merge_pair(a: Statistics, b: Statistics) -> Statistics:
    return a.merge_statistics(b) if a and b else a or b


def _compute_row_statistics(dataset: LocalDataset, rows: Rows) -> Statistics:
    """Return the statistics of the partition's `rows`, copying a few at a time."""
    offset = dataset.row_offset
    d = dataset.feature_count
    find_index = partial(bisect_left, rows)
    rows = rows[find_index(offset) : find_index(offset + dataset.row_count)]
    size = max(_MIN_COPY_SIZE // d, 20 * d, dataset.row_count // _COPIES_PER_DATASET)
    if isinstance(rows, range) and not isinstance(dataset.X, DataFrameView):
        size = max(len(rows), 1)  # a slice needs no copy
    total = None
    for start in range(0, len(rows), size):
        part = rows[start : start + size]
        if isinstance(part, range):
            batch = dataset.select_rows(slice(part.start - offset, part.stop - offset))
        else:
            batch = dataset.select_rows(part - offset)
        total = _merge_pair(total, compute_local_statistics(batch))
        del batch  # before the next copy
    return total
