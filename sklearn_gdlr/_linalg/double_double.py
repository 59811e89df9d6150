"""Sums and matrix products in extended precision, from float64 operations.

A double-double value is the unevaluated sum `high + low`. The functions work in any
array library.
"""

from math import ceil, log2

from sklearn_gdlr._linalg.array_api import Array, get_namespace


def add_exactly(a: Array, b: Array) -> tuple[Array, Array]:
    """Return a + b and its rounding error (Knuth's TwoSum)."""
    total = a + b
    b_rounded = total - a
    a_rounded = total - b_rounded
    return total, (a - a_rounded) + (b - b_rounded)


def split_mantissa(values: Array, bound: Array, bit_count: int) -> tuple[Array, Array]:
    """Split into a multiple of about `bound / 2**bit_count` and the exact remainder."""
    offset = bound * 2.0 ** (53 - bit_count)
    high = values + offset
    high -= offset
    return high, values - high


def compute_max_norms(values: Array) -> Array:
    """Return the largest magnitude in each column."""
    xp = get_namespace(values)
    return xp.max(xp.abs(values), axis=0)


class SplitMatrix:
    """A matrix whose products are double-double (Ozaki's error-free splitting).

    High parts of about 20 bits multiply and add without rounding in an ordinary
    matrix product. Only the low parts, a million times smaller, are rounded.

    `bound` is positive, and at least the largest magnitude in each column.
    """

    def __init__(self, matrix: Array, bound: Array) -> None:
        self.bit_count = (51 - ceil(log2(max(matrix.shape)))) // 2
        self._bound = bound[:, None]
        self._high, self._low = split_mantissa(matrix, bound, self.bit_count)

    def multiply_vectors(self, high: Array, low: Array) -> tuple[Array, Array]:
        """Return matrix @ (high + low)."""
        bound = compute_max_norms(high * self._bound) / self._bound
        return self._multiply_parts(self._high, self._low, high, low, bound)

    def multiply_transpose(self, high: Array, low: Array) -> tuple[Array, Array]:
        """Return matrix.T @ (high + low)."""
        bound = compute_max_norms(high)
        return self._multiply_parts(self._high.T, self._low.T, high, low, bound)

    def _multiply_parts(
        self, left_high: Array, left_low: Array, high: Array, low: Array, bound: Array
    ) -> tuple[Array, Array]:
        leading, trailing = split_mantissa(high, bound, self.bit_count)
        rounded = left_high @ (trailing + low) + left_low @ (high + low)
        return left_high @ leading, rounded
