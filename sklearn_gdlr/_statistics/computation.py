"""Compute sufficient statistics by the fastest method that is accurate for the data."""

from sklearn_gdlr._data.dataset import Dataset, LocalDataset
from sklearn_gdlr._data.dense import cast_to_float64
from sklearn_gdlr._linalg.array_api import Array
from sklearn_gdlr._linalg.rounding import SMALL_SIZE
from sklearn_gdlr._statistics.cholesky import PivotedCholesky
from sklearn_gdlr._statistics.covariance import compute_covariance
from sklearn_gdlr._statistics.moments import Moments, compute_moments
from sklearn_gdlr._statistics.qr import factor_dataset
from sklearn_gdlr._statistics.sample import Sample
from sklearn_gdlr._statistics.sufficient import SufficientStatistics
from sklearn_gdlr._statistics.weights import RowWeights

_MIN_BASIS_SIZE = 10
_MIN_TESTED_SIZE = 2**19  # below it, a wasted Gram matrix costs little
_MAX_SMALL_SIZE = 2**15  # up to it, QR is faster, since it takes fewer NumPy calls


def compute_statistics(dataset: Dataset) -> SufficientStatistics:
    """Return the statistics of all rows, loading each partition once."""
    return dataset.reduce_partitions(
        compute_local_statistics, SufficientStatistics.merge_statistics
    )


def compute_local_statistics(dataset: LocalDataset) -> SufficientStatistics:
    """Return the statistics of one partition."""
    statistics = _factor_partition(dataset)._replace(is_float32=dataset.is_float32)
    if not dataset.is_weighted:
        return statistics
    unweighted = remove_weights(dataset, statistics.get_unweighted())
    return statistics._replace(unweighted=unweighted)


def remove_weights(dataset: Dataset, moments: Moments) -> Moments:
    """Return `moments` without the weights, where the rank rule needs that pass."""
    std = moments.std[: dataset.feature_count]
    is_small = (std > 0) & (std < SMALL_SIZE * max(std.max(), 1))
    if not (dataset.is_weighted and is_small.any()):
        return moments

    def compute_partition_moments(local: LocalDataset) -> Moments:
        weight: Array = local.weight
        is_used = cast_to_float64(weight > 0)
        return compute_moments(local.replace_arrays(local.X, local.y, is_used))

    return dataset.reduce_partitions(compute_partition_moments, Moments.merge_moments)


def _factor_partition(dataset: LocalDataset) -> SufficientStatistics:
    """Use the Gram matrix where most columns are well conditioned, and else QR."""
    if _is_qr_faster(dataset):
        return factor_dataset(dataset)
    sample = Sample(dataset)
    weights = describe_weights(dataset)
    is_large = dataset.stored_count > _MIN_TESTED_SIZE
    is_collinear = is_large and sample.is_nearly_collinear()
    if weights.total and not (weights.is_stiff or is_collinear):
        cholesky = PivotedCholesky(compute_covariance(dataset, sample))
        # With few basis columns, the others' residuals cost more than QR saves.
        remaining_count = len(cholesky.remaining)
        basis_count = len(cholesky.basis)
        is_worthwhile = basis_count >= max(2 * remaining_count, _MIN_BASIS_SIZE)
        if dataset.is_sparse or is_worthwhile or not remaining_count:
            cholesky.complete_factor(dataset)
            return SufficientStatistics(weights, *cholesky.get_factor())
    return factor_dataset(dataset)


def _is_qr_faster(dataset: LocalDataset) -> bool:
    size = dataset.row_count * (dataset.feature_count + dataset.target_count)
    is_small = size <= _MAX_SMALL_SIZE and dataset.device_reference is None
    return is_small or dataset.row_count <= dataset.feature_count


def describe_weights(dataset: Dataset) -> RowWeights:
    """Describe the weights of all rows."""
    size = dataset.feature_count + 1
    return dataset.reduce_partitions(
        lambda local: RowWeights.from_array(local.weight, local.row_count, size),
        lambda a, b: a.merge_weights(b, size),
    )
