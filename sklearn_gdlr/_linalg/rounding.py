"""How large rounding error can be in each column, from its statistics and its dtype."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sklearn_gdlr._linalg.array_api import Floats, Mask
from sklearn_gdlr._linalg.vectors import EPSILON, FLOAT32_EPSILON, divide_or_zero

ROUNDING_ULPS = 16
"""How many rounding errors a computed value is assumed to carry."""

SMALL_SIZE = 1e-5
"""The error of printed decimals is below this, absolutely or beside its column."""

_SCALED_FLOAT32_ERROR = 1e-4  # a scaler removes the offset, but not its rounding error
_NEGLIGIBLE_RATIO = 1e-12  # beside the widest column
_NEGLIGIBLE_FLOAT32_RATIO = 64 * FLOAT32_EPSILON
_NULL_COMPONENT_RATIO = 1e-4  # the same, for a column that PCA may have produced
_MAX_CORRELATION = 1e-6  # of a principal component with another
_MAX_CENTERED_MEAN = 1e-3  # in standard errors


class RoundingModel(NamedTuple):
    """What the rank rule knows of d columns. Each array has a value for each."""

    norm: Floats  # root mean square, about the mean if there is an intercept
    magnitude: Floats  # root mean square about zero
    unweighted_norm: Floats  # `norm` in the user's units, if the weights are ignored
    mean: Floats  # the mean, likewise
    is_float32: Mask
    l2_root: Floats  # square root of the L2 penalty on each coefficient
    unit: Floats  # converts `norm`, `magnitude` and `l2_root` to the user's units
    # (d + 1,): the root of the weight that remains after j directions have
    # interpolated the heaviest rows. It is 1 unless a few rows dominate.
    remaining_weight_root: Floats
    row_count: int  # less 1 for an intercept
    effective_row_count: float  # the same, by Kish's formula for weighted rows

    @property
    def rounding_error(self) -> Floats:
        """The largest error that each column's dtype explains."""
        epsilon = np.where(self.is_float32, FLOAT32_EPSILON, EPSILON)
        return ROUNDING_ULPS * epsilon * self.magnitude

    @property
    def relative_error(self) -> Floats:
        """`rounding_error` over `norm`. It is 1 for a column that is only that."""
        error = self.rounding_error * self.remaining_weight_root[0]
        return np.minimum(divide_or_zero(error, self.norm), 1.0)

    @property
    def hidden_error(self) -> Floats:
        """The relative error that printed decimals, or a scaler, can have left."""
        return np.where(self.is_float32, _SCALED_FLOAT32_ERROR, SMALL_SIZE)

    @property
    def max_error(self) -> Floats:
        """The largest relative error of either kind."""
        return np.maximum(self.relative_error, self.hidden_error)

    def find_tiny_columns(self, get_covariances: Callable[[int], Floats]) -> Mask:
        """Return the columns that could be the rounding error of a computation.

        `get_covariances` returns the inner products of one column with all.
        """
        size = self.unweighted_norm
        widest = int(size.argmax())
        max_size = size[widest]
        is_narrow = size < _NULL_COMPONENT_RATIO * max_size
        is_small = size < SMALL_SIZE
        varies = self.norm > 0
        if not (varies & (is_small | is_narrow)).any():
            return np.zeros(len(varies), dtype=bool)
        ratio = np.where(self.is_float32, _NEGLIGIBLE_FLOAT32_RATIO, _NEGLIGIBLE_RATIO)
        is_negligible = size < ratio * max_size
        is_nearly_constant = size < SMALL_SIZE * np.abs(self.mean)
        # PCA centers all its components, and makes them uncorrelated.
        max_mean = _MAX_CENTERED_MEAN * size / np.sqrt(self.row_count)
        max_mean += ratio * max_size
        max_mean += (
            is_narrow * ROUNDING_ULPS**2 * abs(self.mean[widest])
        )  # the error of centering
        are_centered = (np.abs(self.mean) <= max_mean).all()
        max_covariance = _MAX_CORRELATION * self.norm * self.norm[widest]
        is_uncorrelated = np.abs(get_covariances(widest)) < max_covariance
        is_null_component = is_narrow & (are_centered | is_uncorrelated)
        is_tiny = is_small & (is_negligible | is_nearly_constant | is_null_component)
        # In float32, a null component of unscaled data need not be small.
        is_tiny |= are_centered & is_negligible & self.is_float32
        return varies & is_tiny


def excludes_candidates(
    mean: Floats, std: Floats, max_inflation: float, has_float32: bool
) -> bool:
    """Return whether columns of at least `SMALL_SIZE` are surely all real.

    It is a quick, sufficient test, from the largest variance inflation factor.
    """
    epsilon = FLOAT32_EPSILON if has_float32 else EPSILON
    max_offset = 1 + float((np.abs(mean) / std).max())
    error = max(ROUNDING_ULPS * epsilon * max_offset, _SCALED_FLOAT32_ERROR)
    is_narrow = has_float32 and std.min() < _NEGLIGIBLE_FLOAT32_RATIO * std.max()
    return error**2 * max_inflation * len(std) < 1 and not is_narrow
