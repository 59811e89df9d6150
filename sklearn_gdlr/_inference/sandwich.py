"""Robust covariance matrices of the whitened coefficients, block by block.

The score of a row is weight × residual × u, over the total weight. Each estimator is a
sum of outer products of scores. See Cameron and Miller (2015) for HC3 and CR1, and
Newey and West (1987).
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array, diags_array, hstack, issparse

from sklearn_gdlr._data.block import Block, concatenate_rows, get_operations
from sklearn_gdlr._data.dataset import Dataset, LocalDataset, Sums, add_sums
from sklearn_gdlr._inference.covariance import RobustCovariance
from sklearn_gdlr._inference.ols import MAX_LEVERAGE, WhitenedFit
from sklearn_gdlr._inference.scores import ScoreSpace, select_score_space
from sklearn_gdlr._linalg.array_api import Array, Floats, Indices, move_to_host

type ClusterSums = tuple[Indices, Array]  # codes, and sums over each

_MIN_PARTIAL_LEVERAGE = 1e-3
_MAX_ZERO_RESIDUAL = 1e-5  # in standard errors of a cluster's mean


class _LagSummary(NamedTuple):
    """The Bartlett sum of consecutive rows, and their first and last max_lag scores."""

    products: Floats
    head: Array
    tail: Array


def estimate_hc3(
    fit: WhitenedFit, dataset: Dataset, is_frequency: bool
) -> RobustCovariance:
    """Allow a different noise variance in each row."""
    space = select_score_space(fit, dataset)
    kernel = partial(_sum_hc3_products, space=space, is_frequency=is_frequency)
    gram, exact_rows = dataset.reduce_blocks(
        kernel,
        add_sums,
        scratch_columns=2 * space.row_size,
        output_size=space.column_count**2,
    )
    return RobustCovariance(
        space.whiten_gram(gram),
        fit.degrees_of_freedom,
        space.round_off,
        np.concatenate(exact_rows),
    )


def estimate_clustered(
    fit: WhitenedFit, dataset: Dataset, groupings: list[Indices]
) -> RobustCovariance:
    """Allow any correlation among the rows that share a code in either grouping."""
    if len(groupings) == 1:
        return _estimate_one_way(fit, dataset, groupings[0])
    first_codes, second_codes = groupings
    pairs = first_codes * (second_codes.max() + 1) + second_codes
    _, pair_codes = np.unique(pairs, return_inverse=True)
    first = _estimate_one_way(fit, dataset, first_codes)
    second = _estimate_one_way(fit, dataset, second_codes)
    both = _estimate_one_way(fit, dataset, pair_codes)  # these rows are counted twice
    assert first.unit_leverage_rows is not None
    assert second.unit_leverage_rows is not None
    return RobustCovariance(
        first.matrix + second.matrix - both.matrix,
        min(first.degrees_of_freedom, second.degrees_of_freedom),
        first.round_off,
        np.concatenate([first.unit_leverage_rows, second.unit_leverage_rows]),
    )


def _estimate_one_way(
    fit: WhitenedFit, dataset: Dataset, codes: Indices
) -> RobustCovariance:
    space = select_score_space(fit, dataset)
    merge = partial(_merge_cluster_sums, cluster_count=int(codes.max()) + 1)

    def sum_partition(local: LocalDataset) -> ClusterSums:
        def sum_block(rows: slice) -> ClusterSums:
            block_codes = codes[local.row_offset :][rows]
            return _sum_clusters(local.get_block(rows), block_codes, space)

        return local.reduce_slices(sum_block, merge, 2 * space.row_size)

    _, sums = dataset.reduce_partitions(sum_partition, merge)
    weights = get_operations(sums).convert_to_dense(sums[:, -1:])
    is_used = weights[:, 0] > 0
    count = int(is_used.sum())
    if count < 2:
        raise ValueError(
            f"cov_type='cluster' needs at least 2 clusters in groups. Got {count}."
        )
    sums = sums[is_used]
    scores = sums[:, : space.column_count]
    totals = sums[:, space.column_count : -2]
    correction = count / (count - 1)
    correction *= (fit.observation_count - 1) / fit.degrees_of_freedom
    matrix = correction * space.compute_whitened_gram(scores)

    # If the model spans a cluster's indicator, that cluster's residuals sum to zero.
    indicator_norms = np.sqrt(weights[is_used] * fit.parameterization.total_weight)
    indicators = _scale_rows(totals, 1 / indicator_norms)
    leverage = space.compute_squared_norms(indicators)[:, 0]
    is_spanned = leverage > MAX_LEVERAGE
    if fit.absorbed_rank:  # the absorbed columns' leverage is unknown, so test the sum
        residual_sums = get_operations(sums).convert_to_dense(sums[:, -2:-1])
        deviation = residual_sums / np.sqrt(weights[is_used] / weights.sum())
        limit = (
            _MAX_ZERO_RESIDUAL * fit.factor.residual_norm / fit.observation_count**0.5
        )
        is_zero = np.abs(deviation[:, 0]) <= limit
        is_spanned |= is_zero & (leverage > _MIN_PARTIAL_LEVERAGE)
    spanned = space.whiten_rows(indicators[is_spanned])
    return RobustCovariance(matrix, count - 1, space.round_off, spanned)


def estimate_hac(
    fit: WhitenedFit, dataset: Dataset, max_lag: int, is_frequency: bool
) -> RobustCovariance:
    """Allow correlation between rows up to `max_lag` apart."""
    space = select_score_space(fit, dataset, window_size=max_lag + 1)

    def summarize_block(block: Block) -> _LagSummary:
        design, residual, weight = space.convert_block(block)
        if is_frequency and block.weight is not None:
            if (weight % 1).any():
                raise ValueError(
                    "cov_type='HAC' with weight_type='frequency' needs integer weights."
                )
            counts = weight[:, 0].astype(np.intp)
            repeated = np.repeat(np.arange(len(counts)), counts)
            scores = _scale_rows(design, residual)[repeated]
        else:
            scores = _scale_rows(design, weight * residual)
        head = scores[:max_lag].copy()
        tail = _get_tail(scores, max_lag).copy()
        return _LagSummary(_sum_bartlett_products(scores, max_lag), head, tail)

    def merge_blocks(left: _LagSummary, right: _LagSummary) -> _LagSummary:
        boundary = concatenate_rows([left.tail, right.head])
        cross = _sum_bartlett_products(boundary, max_lag)
        cross -= _sum_bartlett_products(left.tail, max_lag)
        cross -= _sum_bartlett_products(right.head, max_lag)
        head = concatenate_rows([left.head, right.head])[:max_lag]
        tail = _get_tail(concatenate_rows([left.tail, right.tail]), max_lag)
        return _LagSummary(left.products + right.products + cross, head, tail)

    window_columns = min(2 * (max_lag + 1) * space.row_size, 2 * space.column_count)
    summary = dataset.reduce_blocks(
        summarize_block,
        merge_blocks,
        scratch_columns=space.row_size + window_columns,
        output_size=space.column_count**2,
    )
    matrix = space.whiten_gram(summary.products)
    return RobustCovariance(matrix, fit.degrees_of_freedom, space.round_off)


def _get_tail(scores: Array, row_count: int) -> Array:
    return scores[max(scores.shape[0] - row_count, 0) :]


def _scale_rows(rows: Array, factors: Floats) -> Array:
    return get_operations(rows).scale_rows(rows, factors)


def _sum_hc3_products(block: Block, space: ScoreSpace, is_frequency: bool) -> Sums:
    """Return the sum of outer products, and a list of the rows of leverage 1."""
    design, residual, weight = space.convert_block(block)
    leverage = space.compute_squared_norms(design)
    leverage /= space.fit.parameterization.total_weight
    leverage *= 1.0 if is_frequency else weight
    # A row of leverage 1 is fitted exactly, so its residual says nothing of its noise.
    is_exact = leverage > MAX_LEVERAGE
    exact_rows = space.whiten_rows(design[is_exact[:, 0]])
    factor = np.sqrt(weight) if is_frequency else weight
    factor = np.where(is_exact, 0.0, factor * residual / (1 - leverage))
    scores = _scale_rows(design, factor)
    return get_operations(scores).compute_gram(scores), [exact_rows]


def _sum_clusters(block: Block, codes: Indices, space: ScoreSpace) -> ClusterSums:
    """Return the block's clusters, and weighted sums of score, u, residual and 1."""
    if block.weight is not None:
        codes = codes[move_to_host(block.weight)[:, 0] > 0]
    design, residual, weight = space.convert_block(block)
    parts = [_scale_rows(design, residual), design, residual, np.ones_like(weight)]
    columns = hstack(parts, format="csr") if issparse(design) else np.hstack(parts)
    return _sum_by_code(columns, codes, weight[:, 0])


def _sum_by_code(rows: Array, codes: Indices, weight: Floats) -> ClusterSums:
    unique, inverse = np.unique(codes, return_inverse=True)
    indptr = np.arange(len(codes) + 1)
    shape = (len(unique), len(codes))
    indicator = csc_array((weight, inverse, indptr), shape=shape)
    return unique, indicator.tocsr() @ rows


def _merge_cluster_sums(
    a: ClusterSums, b: ClusterSums, cluster_count: int
) -> ClusterSums:
    """Add the second to the first, which gets a row for every cluster if dense."""
    codes, sums = a
    added_codes, added_sums = b
    if issparse(sums):
        codes = np.concatenate([codes, added_codes])
        return _sum_by_code(
            concatenate_rows([sums, added_sums]), codes, np.ones(len(codes))
        )
    if len(codes) < cluster_count:
        all_sums = np.zeros((cluster_count, sums.shape[1]))
        all_sums[codes] = sums
        sums = all_sums
        codes = np.arange(cluster_count)
    sums[added_codes] += added_sums
    return codes, sums


def _sum_bartlett_products(scores: Array, max_lag: int) -> Floats:
    """Return Σ (1 - |i - j| / (max_lag + 1))·sᵢ·sⱼᵀ."""
    if issparse(scores):
        row_count = scores.shape[0]
        lag_count = min(max_lag + 1, row_count)
        if not lag_count:
            return np.zeros((scores.shape[1], scores.shape[1]))
        lags = np.arange(1 - lag_count, lag_count)
        weights = 1 - np.abs(lags) / (max_lag + 1)
        shape = (row_count, row_count)
        kernel = diags_array(list(weights), offsets=lags, shape=shape, format="csr")
        return (scores.T.tocsr() @ (kernel @ scores)).toarray()
    # Sums over sliding windows cost the same at any lag, but are dense.
    totals = np.cumsum(np.pad(scores, [(max_lag + 1, max_lag), (0, 0)]), axis=0)
    windows = totals[max_lag + 1 :] - totals[: -max_lag - 1]
    return windows.T @ windows / (max_lag + 1)
