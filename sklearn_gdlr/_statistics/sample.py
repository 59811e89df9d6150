"""Estimates from a few rows: each column's shift, and the precision of its values."""

from typing import NamedTuple

import numpy as np

from sklearn_gdlr._data.block import get_operations
from sklearn_gdlr._data.dataset import LocalDataset
from sklearn_gdlr._data.transform import ColumnTransform
from sklearn_gdlr._linalg.array_api import Array, Floats, Indices, Mask, move_to_host
from sklearn_gdlr._linalg.vectors import (
    EPSILON,
    compute_column_norms,
    round_to_power_of_two,
)

_SAMPLE_SIZE = 31
_MAX_TESTED_COLUMNS, _NEARLY_ZERO_RANGE = 24, (1e-13, 1e-3)
_LAST_BITS = 0b1111
_MAX_RELATIVE_ERROR = 1e-3
_MIN_INTEGER_VARIATION = 0.05  # it is about 1 or more, but for unequal weights
_FLOAT32_EPSILON = float(np.finfo(np.float32).eps)


class ColumnPrecision(NamedTuple):
    """The number type of each column's values, whatever array holds them."""

    is_float32: Mask
    uses_last_bits: Mask  # of a float32 mantissa; otherwise no value was rounded to it
    is_integer: Mask
    divisor: Indices  # the greatest common divisor of an integer column
    interquartile_range: Floats  # 0 if it is unknown
    max_value: Floats  # the largest magnitude, rounded down so as not to reveal it

    @classmethod
    def from_values(cls, values: Floats) -> ColumnPrecision:
        integers, singles = values.astype(np.int64), values.astype(np.float32)
        ordered, quartile = np.sort(values, axis=0), len(values) // 4
        largest = np.maximum(-ordered[0], ordered[-1])
        return cls(
            (singles == values).all(axis=0),
            (singles.view(np.uint32) & _LAST_BITS).any(axis=0),
            (integers == values).all(axis=0),
            np.gcd.reduce(integers, axis=0),
            ordered[-1 - quartile] - ordered[quartile],
            round_to_power_of_two(largest) * (largest > 0),
        )

    @classmethod
    def assume_float64(cls, feature_count: int) -> ColumnPrecision:
        all_false, zero = np.zeros(feature_count, dtype=bool), np.zeros(feature_count)
        return cls(all_false, all_false, all_false, zero.astype(np.intp), zero, zero)

    def merge_precision(self, other: ColumnPrecision) -> ColumnPrecision:
        return ColumnPrecision(
            self.is_float32 & other.is_float32,
            self.uses_last_bits | other.uses_last_bits,
            self.is_integer & other.is_integer,
            np.gcd(self.divisor, other.divisor),
            np.maximum(self.interquartile_range, other.interquartile_range),
            np.maximum(self.max_value, other.max_value),
        )

    def correct_integers(
        self, rms: Floats, std: Floats, row_count: int
    ) -> ColumnPrecision:
        """Assume float32 where `std` is too small for integers that vary at all.

        A sum of fractions can be exactly 1 in every sampled row.
        """
        is_too_small = (std > 0) & (std * row_count**0.5 < _MIN_INTEGER_VARIATION)
        if not is_too_small.any():
            return self
        is_misread = is_too_small & self._is_exact & (rms > 0.5)
        return self._replace(
            is_integer=self.is_integer & ~is_misread,
            uses_last_bits=self.uses_last_bits | is_misread,
        )

    @property
    def epsilon(self) -> Floats:
        """The relative rounding error: 0 for integers."""
        # From 2²⁴ on, float32 rounds to integers that are a power of two apart.
        is_power_of_two = (self.divisor > 1) & (np.bitwise_count(self.divisor) == 1)
        can_be_rounded = ~self.is_integer | is_power_of_two & (self.max_value >= 2**24)
        is_float32 = self.is_float32 & self.uses_last_bits & can_be_rounded
        return np.where(is_float32, _FLOAT32_EPSILON, EPSILON * ~self._is_exact)

    @property
    def max_error(self) -> Floats:
        """A bound on the rounding error that neither an outlier nor an offset inflates.

        Integers are off by at most their spacing, so the difference of two integer
        timestamps is never rounding error.
        """
        step = np.where(self._is_exact, 2.0 * self.divisor, np.inf)
        fraction = _MAX_RELATIVE_ERROR * self.interquartile_range
        return np.minimum(step, fraction, out=step, where=fraction > 0)

    @property
    def _is_exact(self) -> Mask:
        return self.is_integer & (self.divisor != 0)  # zeros alone fit every type


class Sample:
    """Evenly spaced rows of [X | y], on the host."""

    def __init__(self, dataset: LocalDataset) -> None:
        stride = dataset.row_count // _SAMPLE_SIZE | 1
        X, y, _ = dataset.take_block(np.arange(0, dataset.row_count, stride))
        self._is_sparse, self._feature_count = dataset.is_sparse, dataset.feature_count
        self._columns, self._X = get_operations(X).extract_filled_columns(X)
        self._y = self._X[:, :0] if y is None else move_to_host(y)

    def estimate_transform(self) -> tuple[ColumnTransform, Mask]:
        """Return a shift to the medians, and which columns appear to be constant."""
        x_shift, x_varies = _estimate_shift(self._X, shift_all=not self._is_sparse)
        y_shift, y_varies = _estimate_shift(self._y, shift_all=True)
        shift = np.concatenate([self._expand_columns(x_shift), y_shift])
        varies = np.concatenate([self._expand_columns(x_varies), y_varies])
        return ColumnTransform(shift, np.ones(len(shift))), ~varies

    def estimate_precision(self) -> ColumnPrecision:
        """Return the precision of the features."""
        precision = ColumnPrecision.from_values(self._X)
        if not self._is_sparse:
            return precision
        zero_column_precision = True, False, True, False, False, False
        return ColumnPrecision(
            *map(self._expand_columns, precision, zero_column_precision, strict=True)
        )

    def is_nearly_collinear(self) -> bool:
        """Return whether a few dense columns seem too ill-conditioned for Cholesky."""
        if self._is_sparse or self._feature_count > _MAX_TESTED_COLUMNS:
            return False
        centered = self._X - self._X[0]
        if not np.isfinite(norms := compute_column_norms(centered)).all():
            return False
        values = np.linalg.svdvals(centered[:, norms > 0] / norms[norms > 0])
        low, high = _NEARLY_ZERO_RANGE  # below it, rare values coincide by chance
        return bool(((low < values) & (values < high)).any())

    def _expand_columns(self, values: Array, fill_value: bool = False) -> Array:
        if not self._is_sparse:
            return values
        expanded = np.full(self._feature_count, fill_value, dtype=values.dtype)
        expanded[self._columns] = values
        return expanded


def _estimate_shift(values: Floats, *, shift_all: bool) -> tuple[Floats, Mask]:
    """Return the medians, or zeros if no column needs a shift, and which columns vary.

    A median is exact for a constant column.
    """
    ordered = np.sort(values, axis=0)
    median, span = ordered[len(ordered) // 2], ordered[-1] - ordered[0]
    median = np.where(np.isfinite(median), median, 0.0)
    needs_shift = ~(3 * np.abs(median) <= span)
    return median * (needs_shift.any() if shift_all else needs_shift), span != 0


def are_sums_accurate(
    mean: Floats, variance: Floats, is_constant: Mask, dtype: str = "float64"
) -> bool:
    """Return whether the sums are free of NaN, cancellation and range errors."""
    smallest = float(np.finfo(dtype).tiny) ** 0.4
    is_in_range = (smallest < variance) & (variance < 1 / smallest)
    return bool((is_in_range & (mean * mean <= 8 * variance) | is_constant).all())
