"""Robust covariance matrices of the whitened coefficients, block by block.

The score of a row is weight × residual × u, over the total weight. Each estimator is a
sum of outer products of scores. See Cameron and Miller (2015) for HC3 and CR1, and
Newey and West (1987).
"""

import operator
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array

from sklearn_gdlr._data.block import Block, multiply_design
from sklearn_gdlr._data.dataset import Dataset, LocalDataset
from sklearn_gdlr._inference.ols import WhitenedFit
from sklearn_gdlr._linalg.array_api import Floats, Indices, move_to_host

type ClusterSums = tuple[Indices, Floats]  # codes, and sums over each

_MAX_LEVERAGE = 1 - 1e-8


class RobustCovariance(NamedTuple):
    """The covariance of the whitened coefficients."""

    matrix: Floats
    degrees_of_freedom: float
    # It spans the directions whose variance is unknown.
    unit_leverage_gram: Floats | None = None


class _LagSummary(NamedTuple):
    """The Bartlett sum of consecutive rows, and their first and last max_lag scores."""

    products: Floats
    head: Floats
    tail: Floats


def estimate_hc3(
    fit: WhitenedFit, dataset: Dataset, is_frequency: bool
) -> RobustCovariance:
    """Allow a different noise variance in each row."""
    kernel = partial(_sum_hc3_products, fit=fit, is_frequency=is_frequency)
    matrix, unit_leverage_gram = dataset.reduce_blocks(
        kernel, operator.iadd, scratch_columns=2 * fit.rank
    )
    return RobustCovariance(matrix, fit.degrees_of_freedom, unit_leverage_gram)


def estimate_clustered(
    fit: WhitenedFit, dataset: Dataset, codes: Indices
) -> RobustCovariance:
    """Allow any correlation among the rows that share a code."""
    merge = partial(_merge_cluster_sums, cluster_count=int(codes.max()) + 1)

    def sum_partition(local: LocalDataset) -> ClusterSums:
        def sum_block(rows: slice) -> ClusterSums:
            block_codes = codes[local.row_offset :][rows]
            return _sum_clusters(local.get_block(rows), block_codes, fit)

        return local.reduce_slices(sum_block, merge, 2 * fit.rank)

    _, sums = dataset.reduce_partitions(sum_partition, merge)
    sums = sums[sums[:, -1] > 0]
    count = len(sums)
    if count < 2:
        raise ValueError(
            f"cov_type='cluster' needs at least 2 clusters in groups. Got {count}."
        )
    correction = count / (count - 1)
    correction *= (fit.observation_count - 1) / fit.degrees_of_freedom
    scores, totals, weights = np.hsplit(sums, [fit.rank, 2 * fit.rank])
    # If the model spans a cluster's indicator, that cluster's residuals sum to zero.
    indicators = totals / np.sqrt(weights * fit.parameterization.total_weight)
    spanned = indicators[np.vecdot(indicators, indicators) > _MAX_LEVERAGE]
    matrix = correction * scores.T @ scores
    return RobustCovariance(matrix, count - 1, spanned.T @ spanned)


def estimate_hac(
    fit: WhitenedFit, dataset: Dataset, max_lag: int, is_frequency: bool
) -> RobustCovariance:
    """Allow correlation between rows up to `max_lag` apart."""

    def summarize_block(block: Block) -> _LagSummary:
        whitened, residual, weight = _whiten_block(block, fit)
        if is_frequency and block.weight is not None:
            if (weight % 1).any():
                raise ValueError(
                    "cov_type='HAC' with weight_type='frequency' needs integer weights."
                )
            counts = weight[:, 0].astype(np.intp)
            scores = np.repeat(residual * whitened, counts, axis=0)
        else:
            scores = weight * residual * whitened
        head = scores[:max_lag].copy()
        tail = _get_tail(scores, max_lag).copy()
        return _LagSummary(_sum_bartlett_products(scores, max_lag), head, tail)

    def merge_blocks(left: _LagSummary, right: _LagSummary) -> _LagSummary:
        boundary = np.concatenate([left.tail, right.head])
        cross = _sum_bartlett_products(boundary, max_lag)
        cross -= _sum_bartlett_products(left.tail, max_lag)
        cross -= _sum_bartlett_products(right.head, max_lag)
        head = np.concatenate([left.head, right.head])[:max_lag]
        tail = _get_tail(np.concatenate([left.tail, right.tail]), max_lag)
        return _LagSummary(left.products + right.products + cross, head, tail)

    summary = dataset.reduce_blocks(
        summarize_block, merge_blocks, scratch_columns=3 * fit.rank
    )
    return RobustCovariance(summary.products, fit.degrees_of_freedom)


def _get_tail(scores: Floats, row_count: int) -> Floats:
    return scores[max(len(scores) - row_count, 0) :]


def _whiten_block(block: Block, fit: WhitenedFit) -> tuple[Floats, Floats, Floats]:
    """Return u, residual / total weight and the weight, for rows of positive weight."""
    transform = fit.parameterization.transform.bind_block(block.X.shape[1], block.X)
    X, y, weight = transform.transform_block(block.drop_zero_weight_rows())
    whitened = move_to_host(multiply_design(X, fit.basis))
    residual = move_to_host(y) - whitened @ fit.projection
    residual /= fit.parameterization.total_weight
    weight = np.ones_like(residual) if weight is None else move_to_host(weight)
    return whitened, residual, weight


def _sum_hc3_products(block: Block, fit: WhitenedFit, is_frequency: bool) -> Floats:
    whitened, residual, weight = _whiten_block(block, fit)
    leverage = np.vecdot(whitened, whitened)[:, None]
    leverage /= fit.parameterization.total_weight
    leverage *= 1.0 if is_frequency else weight
    # A row of leverage 1 is fitted exactly, so its residual says nothing of its noise.
    is_exact = leverage > _MAX_LEVERAGE
    exact = whitened[is_exact[:, 0]]
    factor = np.sqrt(weight) if is_frequency else weight
    whitened *= np.where(is_exact, 0.0, factor * residual / (1 - leverage))
    return np.array([whitened.T @ whitened, exact.T @ exact])


def _sum_clusters(block: Block, codes: Indices, fit: WhitenedFit) -> ClusterSums:
    """Return the block's clusters, and their sums of score, weight·u and weight."""
    if block.weight is not None:
        codes = codes[move_to_host(block.weight)[:, 0] > 0]
    whitened, residual, weight = _whiten_block(block, fit)
    unique, inverse = np.unique(codes, return_inverse=True)
    indptr = np.arange(len(codes) + 1)
    shape = (len(unique), len(codes))
    indicator = csc_array((weight[:, 0], inverse, indptr), shape=shape)
    columns = np.hstack([residual * whitened, whitened, np.ones_like(weight)])
    return unique, indicator @ columns


def _merge_cluster_sums(
    a: ClusterSums, b: ClusterSums, cluster_count: int
) -> ClusterSums:
    """Add the second to the first, which first gets a row for every cluster."""
    codes, sums = a
    if len(codes) < cluster_count:
        all_sums = np.zeros((cluster_count, sums.shape[1]))
        all_sums[codes] = sums
        sums = all_sums
        codes = np.arange(cluster_count)
    added_codes, added_sums = b
    sums[added_codes] += added_sums
    return codes, sums


def _sum_bartlett_products(scores: Floats, max_lag: int) -> Floats:
    """Return Σ (1 - |i - j| / (max_lag + 1))·sᵢ·sⱼᵀ, from sums over sliding windows."""
    totals = np.cumsum(np.pad(scores, [(max_lag + 1, max_lag), (0, 0)]), axis=0)
    windows = totals[max_lag + 1 :] - totals[: -max_lag - 1]
    return windows.T @ windows / (max_lag + 1)
