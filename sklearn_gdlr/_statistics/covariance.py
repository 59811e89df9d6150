"""The one pass that most fits need: the means and the Gram matrix of X and y."""

from functools import partial
from typing import NamedTuple

import numpy as np

from sklearn_gdlr._data.block import Block, get_operations
from sklearn_gdlr._data.dataset import LocalDataset, Sums
from sklearn_gdlr._data.transform import ColumnTransform, choose_shift, choose_unit
from sklearn_gdlr._linalg.array_api import Array, Floats, get_namespace, move_to_host
from sklearn_gdlr._statistics.moments import (
    Moments,
    compute_moments,
    confirm_constant_columns,
)
from sklearn_gdlr._statistics.sample import Sample, are_sums_accurate


class Covariance(NamedTuple):
    """Weighted statistics of the columns [X | y] after `transform`."""

    transform: ColumnTransform
    mean: Floats  # (d + k,)
    variance: Floats  # (d + k,)
    matrix: Array  # (d, d + k), on the device of X: each feature against each column

    def compute_moments(self, total_weight: float) -> Moments:
        """Return the means and standard deviations in the user's units."""
        weight = np.full(len(self.mean), total_weight)
        return Moments.from_transformed(
            weight, self.mean, self.variance, self.transform
        )


def compute_covariance(dataset: LocalDataset, sample: Sample) -> Covariance:
    """Use one pass, or more if the values are extreme or the sample is unusual."""
    covariance = try_compute_covariance(dataset, sample)
    if covariance:
        return covariance
    moments = compute_moments(dataset, with_ranges=True)  # reports NaN and infinity
    shift = choose_shift(moments.mean, moments.std, threshold=1)
    unit = choose_unit(np.hypot(moments.mean, moments.std))
    return _sum_products(dataset, ColumnTransform(shift, unit), "float64")


def try_compute_covariance(
    dataset: LocalDataset, sample: Sample, dtype: str = "float64"
) -> Covariance | None:
    """Sum about the shift that `sample` suggests. Return None if inaccurate."""
    transform, is_constant = sample.estimate_transform()
    covariance = _sum_products(dataset, transform, dtype)
    _, mean, variance, _ = covariance
    is_constant &= (variance == 0) & (mean == 0)
    is_constant = confirm_constant_columns(dataset, transform, is_constant)
    return covariance if are_sums_accurate(mean, variance, is_constant, dtype) else None


def _sum_products(
    dataset: LocalDataset, transform: ColumnTransform, dtype: str
) -> Covariance:
    d = dataset.feature_count
    total = dataset.total_weight
    kernel = partial(_sum_block_products, total_weight=total, dtype=dtype)
    gram, cross, y_square, y_sum = dataset.sum_blocks(
        kernel, transform, to_host=False, output_size=d * d
    )
    xp = get_namespace(gram)
    divisor = total if dataset.weight is None else 1.0
    matrix = xp.concat([gram, cross[:-1, :].T], axis=1)
    matrix /= divisor
    moments = xp.concat([cross[-1, :], y_sum, xp.linalg.diagonal(gram), y_square])
    moments /= divisor
    matrix -= moments[:d, None] * moments[: matrix.shape[1]]
    mean, square = move_to_host(moments).reshape(2, -1)
    variance = np.maximum(square - mean * mean, 0.0)
    return Covariance(transform, mean, variance, matrix)


def _sum_block_products(block: Block, total_weight: float, dtype: str) -> Sums:
    """Return XᵀX, [y | 1]ᵀX, and the sums of y² and of y."""
    X, y, weight = block
    xp = get_namespace(y)
    operations = get_operations(X)
    ones = xp.ones((1, y.shape[0]), dtype=y.dtype, device=y.device)
    others = xp.concat([y.T, ones], axis=0)
    if weight is not None:
        root = xp.sqrt(block.normalize_weight(total_weight))
        X = operations.scale_rows(X, root)
        others = others * root.T
    targets = others[:-1, :]
    X = _cast_array(X, dtype)
    gram = operations.compute_gram(X)
    cross = operations.multiply_left(_cast_array(others, dtype), X)
    return (
        _cast_array(gram, "float64"),
        _cast_array(cross, "float64"),
        xp.vecdot(targets, targets),
        targets @ others[-1, :],
    )


def _cast_array(array: Array, dtype: str) -> Array:
    xp = get_namespace(array)
    target = getattr(xp, dtype)
    return array if array.dtype == target else xp.astype(array, target)
