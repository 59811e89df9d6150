"""Column-wise and element-wise arithmetic that avoids overflow and division by zero."""

import numpy as np

from sklearn_gdlr._linalg.array_api import Floats

EPSILON = float(np.finfo(np.float64).eps)
FLOAT32_EPSILON = float(np.finfo(np.float32).eps)
_SMALLEST_NORMAL = float(np.finfo(np.float64).tiny)
_MIN_SAFE_SQUARE = _SMALLEST_NORMAL / EPSILON**2


def dot_columns(a: Floats, b: Floats) -> Floats:
    """Return the inner product of each pair of columns."""
    return np.vecdot(a.mT, b.mT)


def is_within(values: Floats, low: float, high: float) -> bool:
    """Return whether all values lie strictly between the bounds. NaN does not."""
    smallest, largest = np.minmax(values)
    return bool(low < smallest and largest < high)


def compute_column_norms(matrix: Floats) -> Floats:
    """Return the Euclidean norm of each column, even where its square overflows."""
    squares = dot_columns(matrix, matrix)
    if not matrix.size or is_within(squares, _MIN_SAFE_SQUARE, np.inf):
        return np.sqrt(squares)
    largest = np.abs(matrix).max(axis=0, initial=_SMALLEST_NORMAL)
    scaled = matrix / largest
    return largest * np.sqrt(dot_columns(scaled, scaled))


def divide_or_zero(numerator: Floats | float, denominator: Floats) -> Floats:
    """Divide, with zero wherever the denominator is zero."""
    return numerator / np.where(denominator == 0, np.inf, denominator)


def round_to_power_of_two(value: Floats | float) -> Floats:
    """Round down to a power of two, by which division is exact."""
    return np.ldexp(0.5, np.frexp(value)[1])
