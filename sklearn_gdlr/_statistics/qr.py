"""Sufficient statistics by blocked Householder QR (TSQR), for any conditioning."""

import numpy as np

from sklearn_gdlr._data.block import Block, check_finite, get_operations
from sklearn_gdlr._data.dataset import LocalDataset
from sklearn_gdlr._linalg.array_api import Floats, move_to_host
from sklearn_gdlr._linalg.double_double import add_exactly
from sklearn_gdlr._linalg.factorization import RFactor
from sklearn_gdlr._statistics.sufficient import SufficientStatistics
from sklearn_gdlr._statistics.weights import RowWeights


def factor_dataset(dataset: LocalDataset) -> SufficientStatistics:
    """Factor each block on the host, and merge the factors."""
    d = dataset.feature_count
    return dataset.reduce_blocks(
        _factor_block,
        SufficientStatistics.merge_statistics,
        scratch_columns=d if dataset.is_sparse else 0,
        output_size=min(8 * d * d, max(2 * d * d, 2**20)),
    )


def _factor_block(block: Block) -> SufficientStatistics:
    kept = block.drop_zero_weight_rows()
    X, y, weight = kept
    d = X.shape[1]
    rows = np.empty((X.shape[0], d + y.shape[1]), order="F")
    rows[:, :d] = move_to_host(get_operations(X).convert_to_dense(X))
    rows[:, d:] = move_to_host(y)
    host_weight = None if weight is None else move_to_host(weight)[:, 0]
    statistics = factor_rows(rows, d, host_weight)
    # NaN and infinity show in the mean, unless their row was dropped.
    if kept is not block or not np.isfinite(statistics.mean).all():
        check_finite(block.X, "X")
        check_finite(block.y, "y")
    return statistics


def factor_rows(
    rows: Floats, feature_count: int, weight: Floats | None
) -> SufficientStatistics:
    """Return the statistics of [X | y] = `rows`, which are overwritten.

    Every weight must be positive.
    """
    weights = RowWeights.from_array(weight, len(rows), feature_count + 1)
    if weights.row_count <= 1:
        zeros = np.zeros(rows.shape[1])
        empty_factor = RFactor(
            features=np.empty((0, feature_count)),
            targets=np.empty((0, len(zeros) - feature_count)),
            pivots=np.arange(0),
            residual_norm=zeros[feature_count:],
        )
        mean = rows[0] if len(rows) else zeros
        return SufficientStatistics(weights, mean, zeros, empty_factor)
    root: Floats | float
    if weight is None:
        heaviest = 0
        fraction = np.full(len(rows), 1 / len(rows))
        root = heaviest_root = len(rows) ** -0.5
    else:
        heaviest = int(weight.argmax())
        fraction = weight / weights.total
        root = np.sqrt(weight[:, None]) / np.sqrt(weights.total)
        heaviest_root = float(root[heaviest, 0])
    shift = rows[heaviest].copy()
    rows -= shift
    offset = np.dot(fraction, rows)
    # This is the Householder reflection of the column of ones, in closed form. Unlike
    # subtracting the mean it eliminates the heaviest row, whose rounding error would
    # otherwise hide much lighter rows.
    rows -= offset / (1 + heaviest_root)
    rows *= root
    rows[heaviest] = rows[0]
    factor = weights.factor_rows(rows[1:], feature_count)
    mean, mean_error = add_exactly(shift, offset)
    return SufficientStatistics(weights, mean, mean_error, factor)
