"""Estimates from a few rows: each column's shift, and whether Cholesky can succeed."""

import numpy as np

from sklearn_gdlr._data.block import get_operations
from sklearn_gdlr._data.dataset import LocalDataset
from sklearn_gdlr._data.transform import ColumnTransform
from sklearn_gdlr._linalg.array_api import Array, Floats, Mask, move_to_host
from sklearn_gdlr._linalg.vectors import compute_column_norms

_SAMPLE_SIZE = 31
_MAX_TESTED_COLUMNS = 24
_NEARLY_ZERO_RANGE = (1e-13, 1e-3)


class Sample:
    """Evenly spaced rows of [X | y], on the host."""

    def __init__(self, dataset: LocalDataset) -> None:
        stride = dataset.row_count // _SAMPLE_SIZE | 1  # odd, and at least 1
        X, y, _ = dataset.take_block(np.arange(0, dataset.row_count, stride))
        self._is_sparse = dataset.is_sparse
        self._feature_count = dataset.feature_count
        self._columns, self._X = get_operations(X).extract_filled_columns(X)
        self._y = self._X[:, :0] if y is None else move_to_host(y)

    def estimate_transform(self) -> tuple[ColumnTransform, Mask]:
        """Return a shift to the medians, and which columns appear to be constant."""
        x_shift, x_varies = _estimate_shift(self._X, shift_all=not self._is_sparse)
        y_shift, y_varies = _estimate_shift(self._y, shift_all=True)
        shift = np.concatenate([self._expand_columns(x_shift), y_shift])
        varies = np.concatenate([self._expand_columns(x_varies), y_varies])
        return ColumnTransform(shift, np.ones(len(shift))), ~varies

    def is_nearly_collinear(self) -> bool:
        """Return whether a few dense columns seem too ill-conditioned for Cholesky."""
        if self._is_sparse or self._feature_count > _MAX_TESTED_COLUMNS:
            return False
        centered = self._X - self._X[0]
        norms = compute_column_norms(centered)
        if not np.isfinite(norms).all():
            return False
        values = np.linalg.svdvals(centered[:, norms > 0] / norms[norms > 0])
        low, high = _NEARLY_ZERO_RANGE  # below it, rare values coincide by chance
        return bool(((low < values) & (values < high)).any())

    def _expand_columns(self, values: Array) -> Array:
        if not self._is_sparse:
            return values
        expanded = np.zeros(self._feature_count, dtype=values.dtype)
        expanded[self._columns] = values
        return expanded


def _estimate_shift(values: Floats, *, shift_all: bool) -> tuple[Floats, Mask]:
    """Return the medians, or zeros if no column needs a shift, and which columns vary.

    A median is exact for a constant column.
    """
    ordered = np.sort(values, axis=0)
    median = ordered[len(ordered) // 2]
    span = ordered[-1] - ordered[0]
    median = np.where(np.isfinite(median), median, 0.0)
    needs_shift = ~(3 * np.abs(median) <= span)
    is_shifted = needs_shift.any() if shift_all else needs_shift
    return median * is_shifted, span != 0


def is_nearly_centered(mean: Floats, variance: Floats) -> Mask:
    """Return the columns whose variance loses at most one digit to cancellation."""
    return mean * mean <= 8 * variance


def are_sums_accurate(
    mean: Floats, variance: Floats, is_constant: Mask, dtype: str = "float64"
) -> bool:
    """Return whether the sums are free of NaN, cancellation and range errors."""
    smallest = float(np.finfo(dtype).tiny) ** 0.4
    is_in_range = (smallest < variance) & (variance < 1 / smallest)
    is_accurate = is_in_range & is_nearly_centered(mean, variance)
    return bool((is_accurate | is_constant).all())
