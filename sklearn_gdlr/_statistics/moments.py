"""Means, standard deviations and ranges that merge exactly at any offset or scale."""

import operator
from functools import partial
from math import ulp
from typing import Any, NamedTuple, Protocol

import numpy as np

from sklearn_gdlr._data.block import Block, check_finite, get_operations
from sklearn_gdlr._data.dataset import Dataset, LocalDataset, Sums
from sklearn_gdlr._data.transform import ColumnTransform, choose_shift, choose_unit
from sklearn_gdlr._linalg.array_api import Array, Floats, Indices, Mask, get_namespace
from sklearn_gdlr._linalg.double_double import add_exactly
from sklearn_gdlr._linalg.rounding import ROUNDING_ULPS
from sklearn_gdlr._linalg.vectors import EPSILON, FLOAT32_EPSILON, divide_or_zero
from sklearn_gdlr._statistics.sample import (
    Sample,
    are_sums_accurate,
    is_nearly_centered,
)
from sklearn_gdlr.exceptions import EmptyDatasetError

type Ranges = tuple[Floats, Floats]

# A column whose relative standard deviation is below this may be rounding error only.
_NEAR_CONSTANT_RATIO = ROUNDING_ULPS * FLOAT32_EPSILON
# The square of one ulp of this is far from underflow, even in float32.
_MIN_RELIABLE_SHIFT = 1e-3


class Moments(NamedTuple):
    """Weighted statistics of each column, over its rows of positive weight."""

    weight: Floats
    mean: Floats
    mean_error: Floats  # the rounding error of `mean`
    std: Floats  # a variance could overflow
    low: Floats  # -infinity and infinity where the range was not computed
    high: Floats

    @classmethod
    def from_transformed(
        cls,
        weight: Floats,
        mean: Floats,
        variance: Floats,
        transform: ColumnTransform,
        ranges: Ranges | None = None,
    ) -> Moments:
        """Convert the mean and variance of transformed columns to the user's units."""
        shift, unit = transform
        infinity = np.full(len(mean), np.inf)
        mean, mean_error = add_exactly(shift, mean * unit)
        low, high = ranges or (-infinity, infinity)
        return cls(weight, mean, mean_error, np.sqrt(variance) * unit, low, high)

    @classmethod
    def from_columns(cls, columns: Any, weight: float) -> Moments:
        """Take the means and standard deviations of other statistics."""
        weights = np.full(len(columns.mean), weight, dtype=np.float64)
        high = np.full_like(weights, np.inf)
        return cls(weights, columns.mean, columns.mean_error, columns.std, -high, high)

    def merge_moments(self, other: Moments) -> Moments:
        """Return the moments of both sets of rows together."""
        pooled = pool_means(self, other)
        within = np.hypot(pooled.first_root * self.std, pooled.second_root * other.std)
        return Moments(
            self.weight + other.weight,
            pooled.mean,
            pooled.mean_error,
            np.hypot(within, pooled.between),
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
        )

    def find_constant_columns(self) -> Mask:
        """Return the columns that are constant, exactly or but for rounding."""
        ends = np.array([self.low, self.high])
        singles = ends.astype(np.float32)
        # An integer or a short binary fraction fits float32 without being rounded.
        last_bits = singles.view(np.uint32) % ROUNDING_ULPS
        uses_last_bits = (last_bits > 0) & (ends % 1 > 0)
        is_float32 = (singles == ends).all(axis=0) & uses_last_bits.any(axis=0)
        epsilon = np.where(is_float32, FLOAT32_EPSILON, EPSILON)
        magnitude = np.maximum(-self.low, self.high)
        is_rounding = self.high - self.low <= ROUNDING_ULPS * epsilon * magnitude
        is_rounding &= np.isfinite(magnitude)
        return (self.std == 0) | is_rounding


class HasMean(Protocol):
    """The part of `Moments` and `SufficientStatistics` that locates the columns."""

    @property
    def weight(self) -> Floats | float: ...
    @property
    def mean(self) -> Floats: ...
    @property
    def mean_error(self) -> Floats: ...


class PooledMean(NamedTuple):
    """The common mean of two groups.

    The pooled variance is (first_root·std₁)² + (second_root·std₂)² + between².
    """

    mean: Floats
    mean_error: Floats
    first_root: Floats
    second_root: Floats
    between: Floats


def pool_means(a: HasMean, b: HasMean) -> PooledMean:
    """Pool two groups by the update of Chan, Golub and LeVeque (1979)."""
    total = np.maximum(a.weight + b.weight, ulp(0.0))
    fraction_a = a.weight / total
    fraction_b = b.weight / total
    difference = (b.mean - a.mean) + (b.mean_error - a.mean_error)
    # Updating the heavier mean is the smaller change, and so the more accurate.
    is_a_heavier = fraction_a >= fraction_b
    heavier_mean = np.where(is_a_heavier, a.mean, b.mean)
    update_of_a = a.mean_error + fraction_b * difference
    update_of_b = b.mean_error - fraction_a * difference
    update = np.where(is_a_heavier, update_of_a, update_of_b)
    mean, mean_error = add_exactly(heavier_mean, update)
    first = fraction_a**0.5
    second = fraction_b**0.5
    return PooledMean(mean, mean_error, first, second, first * second * difference)


def check_total_weight(statistics: HasMean) -> float:
    """Return the total weight of the rows, which must be positive."""
    total = float(np.maximum.reduce(statistics.weight, axis=None))
    if not total:
        raise EmptyDatasetError(
            "Every sample_weight is 0. Sample weights must contain at least one "
            "non-zero number."
        )
    return total


def compute_moments(
    dataset: Dataset, *, allow_nan: bool = False, with_ranges: bool = False
) -> Moments:
    """Return the moments of [X | y]. Without `with_ranges`, ranges may be infinite."""
    compute = partial(
        _compute_local_moments, allow_nan=allow_nan, with_ranges=with_ranges
    )
    return dataset.reduce_partitions(compute, Moments.merge_moments)


def compute_ranges(dataset: Dataset, *, allow_nan: bool = False) -> Ranges:
    """Return the minimum and maximum of [X | y]. Raise an error for NaN or infinity."""
    kernel = partial(_compute_block_ranges, allow_nan=allow_nan)
    return dataset.reduce_blocks(
        kernel,
        lambda a, b: (np.minimum(a[0], b[0]), np.maximum(a[1], b[1])),
        output_size=64 * dataset.feature_count,
    )


def confirm_constant_columns(
    dataset: LocalDataset, transform: ColumnTransform, columns: Mask
) -> Mask:
    """Return `columns` if they equal their shift in every row, and else no column.

    Their squared differences sum to zero, but near a shift of zero those underflow.
    """
    may_underflow = columns & (np.abs(transform.shift) < _MIN_RELIABLE_SHIFT)
    if not may_underflow.any():
        return columns
    masks = np.split(may_underflow, [dataset.feature_count])
    shifts = np.split(transform.shift, [dataset.feature_count])

    def count_differences(block: Block) -> Array:
        return sum(
            _count_differences(part, np.flatnonzero(mask), shift)
            for part, mask, shift in zip(block[:2], masks, shifts, strict=True)
            if mask.any()
        )

    difference_count = int(dataset.reduce_blocks(count_differences, operator.add))
    return columns & (difference_count == 0)


def _count_differences(X: Array, columns: Indices, shift: Floats) -> Array:
    operations = get_operations(X)
    X = operations.take_columns(X, columns)
    if shift[columns].any():
        X = operations.shift_columns(X, shift[columns])
    values = operations.get_stored_values(X)
    return get_namespace(values).count_nonzero(values)


def _compute_local_moments(
    dataset: LocalDataset, *, allow_nan: bool, with_ranges: bool
) -> Moments:
    """Sum about an estimated shift. If that is inaccurate, sum about the mean."""
    transform, _ = Sample(dataset).estimate_transform()
    if dataset.total_weight and not with_ranges:
        weight, mean, variance = _average_columns(dataset, transform, allow_nan)
        is_constant = (variance == 0) & (mean == 0) & (weight > 0)
        is_constant = confirm_constant_columns(dataset, transform, is_constant)
        needs_range = variance < (_NEAR_CONSTANT_RATIO * transform.shift) ** 2
        if are_sums_accurate(mean, np.where(needs_range, 0, variance), is_constant):
            low = np.where(is_constant, transform.shift, -np.inf)
            high = np.where(is_constant, transform.shift, np.inf)
            ranges = low, high
            return Moments.from_transformed(weight, mean, variance, transform, ranges)

    ranges = compute_ranges(dataset, allow_nan=allow_nan)
    low, high = ranges
    has_values = low <= high
    if not has_values.any():
        zero = np.zeros(len(low))
        return Moments(zero, zero, zero, zero, low, high)
    unit = choose_unit(np.where(has_values, np.maximum(-low, high), 1.0))
    shift = transform.shift
    for _ in range(2):
        # Clipping makes the shift of a constant column exact.
        shift = np.where(has_values, np.clip(shift, low, high), 0)
        transform = ColumnTransform(shift, unit)
        weight, mean, variance = _average_columns(dataset, transform, allow_nan)
        if is_nearly_centered(mean, variance).all():
            break
        mean_estimate = (shift / unit + mean) * unit
        shift = choose_shift(mean_estimate, np.sqrt(variance) * unit, threshold=1)
    weight *= has_values
    return Moments.from_transformed(weight, mean, variance, transform, ranges)


def _average_columns(
    dataset: LocalDataset, transform: ColumnTransform, allow_nan: bool
) -> tuple[Floats, Floats, Floats]:
    """Return the weight, mean and variance of the values that are not NaN."""
    weight = dataset.total_weight
    for skip_nan in (False, True):
        kernel = partial(_sum_columns, total_weight=weight, skip_nan=skip_nan)
        missing, total, square = dataset.sum_blocks(
            kernel, transform, output_size=dataset.feature_count
        )
        if not (allow_nan and np.isnan(total).any()):
            break
    fraction = np.maximum(1 - missing, 0.0)
    mean = divide_or_zero(total, fraction)
    square = divide_or_zero(square, fraction)
    return weight * fraction, mean, np.maximum(square - mean * mean, 0.0)


def _sum_columns(block: Block, total_weight: float, skip_nan: bool) -> Sums:
    """Return the block's part of the weighted means of isnan(x), x and x²."""
    parts = [part for part in block[:2] if part is not None]
    xp = get_namespace(block.X)
    if block.weight is None:
        values = get_operations(block.X).get_stored_values(block.X)
        root = xp.ones(block.X.shape[0], dtype=values.dtype, device=values.device)
        divisor = total_weight
    else:
        root = xp.sqrt(block.normalize_weight(total_weight))[:, 0]
        divisor = 1.0
    sums = []
    for part in parts:
        operations = get_operations(part)
        if block.weight is not None:
            part = operations.scale_rows(part, root[:, None])
        missing = xp.zeros(part.shape[1], dtype=root.dtype, device=root.device)
        if skip_nan:
            is_missing = operations.map_values(part, xp.isnan)
            missing = operations.cast_to_float64(is_missing).T @ (root * root)
            part = operations.map_values(part, lambda a: xp.where(xp.isnan(a), 0.0, a))
        total = operations.multiply_left(root[None, :], part)[0, :]
        sums.append((missing, total, operations.compute_squared_column_norms(part)))
    return tuple(xp.concat(arrays) / divisor for arrays in zip(*sums, strict=True))


def _compute_block_ranges(block: Block, allow_nan: bool) -> Ranges:
    check_finite(block.X, "X", allow_nan=allow_nan)
    if block.y is not None:
        check_finite(block.y, "y", allow_nan=allow_nan)
    X, y, _ = block.drop_zero_weight_rows()
    parts = [X] if y is None else [X, y]
    if not X.shape[0]:
        infinity = np.full(sum(part.shape[1] for part in parts), np.inf)
        return infinity, -infinity
    ranges = [get_operations(part).compute_column_ranges(part) for part in parts]
    lows, highs = zip(*ranges, strict=True)
    return np.concatenate(lows), np.concatenate(highs)
