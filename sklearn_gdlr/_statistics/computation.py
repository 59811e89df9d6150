"""Compute sufficient statistics by the fastest method that is accurate for the data."""

from sklearn_gdlr._data.dataset import Dataset, LocalDataset
from sklearn_gdlr._statistics.cholesky import PivotedCholesky
from sklearn_gdlr._statistics.covariance import compute_covariance
from sklearn_gdlr._statistics.qr import factor_dataset
from sklearn_gdlr._statistics.sample import ColumnPrecision, Sample
from sklearn_gdlr._statistics.sufficient import SufficientStatistics
from sklearn_gdlr._statistics.weights import RowWeights

_MIN_BASIS_SIZE = 10
_MIN_TESTED_SIZE = 2**19  # below it, a wasted Gram matrix costs little
_MAX_SMALL_SIZE = 2**13  # up to it, QR is faster, since it takes fewer NumPy calls


def compute_statistics(dataset: Dataset) -> SufficientStatistics:
    """Return the statistics of all rows, loading each partition once."""
    return dataset.reduce_partitions(
        compute_local_statistics, SufficientStatistics.merge_statistics
    )


def compute_local_statistics(dataset: LocalDataset) -> SufficientStatistics:
    """Use the Gram matrix where most columns are well conditioned, and else QR."""
    sample, weights = Sample(dataset), describe_weights(dataset)
    precision = sample.estimate_precision()
    if weights.total and not weights.is_stiff and _should_try_gram(dataset, sample):
        cholesky = PivotedCholesky(compute_covariance(dataset, sample))
        # With few basis columns, the others' residuals cost more than QR saves.
        remaining_count, basis_count = len(cholesky.remaining), len(cholesky.basis)
        is_worthwhile = basis_count >= max(2 * remaining_count, _MIN_BASIS_SIZE)
        if dataset.is_sparse or is_worthwhile or not remaining_count:
            cholesky.complete_factor(dataset)
            return SufficientStatistics(weights, *cholesky.get_factor(), precision)
    return factor_dataset(dataset)._replace(precision=precision)


def _should_try_gram(dataset: LocalDataset, sample: Sample) -> bool:
    m, d = dataset.row_count, dataset.feature_count
    is_small = m * (d + dataset.target_count) <= _MAX_SMALL_SIZE
    if m <= d or (is_small and dataset.device_reference is None):
        return False
    return dataset.stored_count <= _MIN_TESTED_SIZE or not sample.is_nearly_collinear()


def describe_rows(dataset: Dataset) -> tuple[RowWeights, ColumnPrecision]:
    """Return what the rank rule needs besides the moments, without a factor."""
    size = dataset.feature_count + 1
    return dataset.reduce_partitions(
        lambda local: (describe_weights(local), Sample(local).estimate_precision()),
        lambda a, b: (a[0].merge_weights(b[0], size), a[1].merge_precision(b[1])),
    )


def describe_weights(dataset: LocalDataset) -> RowWeights:
    """Describe the weights of one partition."""
    size = dataset.feature_count + 1
    return RowWeights.from_array(dataset.weight, dataset.row_count, size)
