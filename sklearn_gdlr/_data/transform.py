"""A shift and a unit for each column, so that sums neither cancel nor overflow."""

from typing import NamedTuple

import numpy as np

from sklearn_gdlr._data.block import Block, get_operations
from sklearn_gdlr._linalg.array_api import Array, Floats, move_to_device
from sklearn_gdlr._linalg.vectors import round_to_power_of_two

_MAX_SAFE_EXPONENT = 100


class ColumnTransform(NamedTuple):
    """Maps the columns [X | y] to (value - shift) / unit. Units are powers of two."""

    shift: Floats
    unit: Floats

    def bind_columns(self, columns: slice, reference: Array = None) -> BoundTransform:
        """Prepare the transform of some columns for blocks on `reference`'s device."""
        shift = self.shift[columns]
        unit = self.unit[columns]
        return BoundTransform(
            move_to_device(shift / unit, reference)
            if np.count_nonzero(shift)
            else None,
            move_to_device(unit, reference) if np.count_nonzero(unit - 1) else None,
        )

    def bind_block(self, feature_count: int, reference: Array = None) -> BlockTransform:
        """Prepare the transform of X and y for blocks on `reference`'s device."""
        return BlockTransform(
            self.bind_columns(slice(feature_count), reference),
            self.bind_columns(slice(feature_count, None), reference),
        )


class BoundTransform(NamedTuple):
    """Maps a matrix to X / unit - shift in float64. None skips a step."""

    shift: Array | None
    unit: Array | None

    def transform_columns(self, X: Array) -> Array:
        operations = get_operations(X)
        if self.unit is not None:
            X = operations.combine_columns("divide", X, self.unit)
        if self.shift is not None:
            return operations.shift_columns(X, self.shift)
        return operations.cast_to_float64(X)


class BlockTransform(NamedTuple):
    """The transforms of X and of y."""

    features: BoundTransform
    targets: BoundTransform

    def transform_block(self, block: Block) -> Block:
        y = None if block.y is None else self.targets.transform_columns(block.y)
        return Block(self.features.transform_columns(block.X), y, block.weight)


def choose_unit(magnitude: Floats) -> Floats:
    """Return 1, which costs no work, unless squares could overflow or underflow."""
    _, exponent = np.frexp(magnitude)
    is_extreme = np.abs(exponent) > _MAX_SAFE_EXPONENT
    return np.where(is_extreme, round_to_power_of_two(magnitude), 1.0)


def choose_shift(mean: Floats, std: Floats, *, threshold: float) -> Floats:
    """Return the mean where it exceeds `threshold` standard deviations, and else 0.

    Such a column is mostly nonzero, so shifting it keeps a sparse matrix sparse.
    """
    return np.where(np.abs(mean) / threshold > std, mean, 0.0)
