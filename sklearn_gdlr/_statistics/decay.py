"""Sufficient statistics whose weights halve for every `half_life` rows that follow."""

from functools import partial

import numpy as np

from sklearn_gdlr._data.dataset import Dataset, LocalDataset
from sklearn_gdlr._data.dense import cast_to_float64
from sklearn_gdlr._linalg.array_api import move_to_device
from sklearn_gdlr._statistics.computation import compute_local_statistics
from sklearn_gdlr._statistics.sufficient import SufficientStatistics

type Segment = tuple[SufficientStatistics, int]  # consecutive rows, and their number

_MIN_TOTAL_WEIGHT = 1e-290  # earlier rows must survive a long run of zero weights
_MIN_RELATIVE_STD = 1e-140  # the weights behind a smaller one are about to underflow


def compute_decayed_statistics(
    dataset: Dataset, half_life: float, earlier: SufficientStatistics | None
) -> SufficientStatistics:
    """Return the statistics of the `earlier` rows, followed by `dataset`."""
    dataset.check_row_order("half_life")
    merge = partial(_merge_segments, half_life=half_life)
    segment = dataset.reduce_partitions(
        partial(_compute_segment, half_life=half_life), merge
    )
    if earlier:
        segment = merge((earlier, 0), segment)
    return _clear_decayed_columns(segment[0])


def _clear_decayed_columns(statistics: SufficientStatistics) -> SufficientStatistics:
    """Make a feature constant once all rows in which it varied have no weight."""
    features = statistics.factor.features
    std = statistics.std[: features.shape[1]]
    min_size = _MIN_RELATIVE_STD * statistics.get_unweighted().std[: len(std)]
    is_decayed = (std > 0) & (std < min_size)
    if not is_decayed.any():
        return statistics
    means = np.array([statistics.mean, statistics.mean_error])
    feature_means = means[:, : len(std)]
    feature_means[is_decayed & (np.abs(feature_means) < min_size)] = 0.0
    factor = statistics.factor._replace(features=features * ~is_decayed)
    return statistics._replace(mean=means[0], mean_error=means[1], factor=factor)


def _compute_segment(dataset: LocalDataset, half_life: float) -> Segment:
    age = np.arange(dataset.row_count - 1, -1, -1.0)[:, None]
    weight = move_to_device(np.exp2(-age / half_life), dataset.X)
    if dataset.weight is not None:
        weight *= cast_to_float64(dataset.weight)
    decayed = dataset.replace_arrays(dataset.X, dataset.y, weight)
    return compute_local_statistics(decayed), dataset.row_count


def _merge_segments(first: Segment, second: Segment, half_life: float) -> Segment:
    earlier, earlier_count = first
    later, later_count = second
    if earlier.weight:
        min_factor = min(_MIN_TOTAL_WEIGHT / earlier.weight, 1)
        factor = max(2.0 ** (-later_count / half_life), min_factor)
        weights = earlier.weights.scale_weights(factor)._replace(is_weighted=True)
        earlier = earlier._replace(weights=weights)
    return earlier.merge_statistics(later), earlier_count + later_count
