"""Deletion diagnostics of each row, from one pass in whitened coordinates.

The formulas are those of Belsley, Kuh and Welsch (1980) and Cook (1977). The same pass
sums moments that show whether the rows are those of the statistics.
"""

import operator
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sklearn_gdlr._data.block import Block, is_finite, multiply_design
from sklearn_gdlr._data.dataset import Dataset, LocalDataset
from sklearn_gdlr._inference.ols import MAX_LEVERAGE, WhitenedFit
from sklearn_gdlr._linalg.array_api import Array, Floats, move_to_device, move_to_host
from sklearn_gdlr._linalg.vectors import EPSILON

_FIGURE_COUNT = 4
_ROUND_OFF = 16 * EPSILON  # of a residual, relative to the magnitude of its terms
_MOMENT_TOLERANCE = 1e-8


class NanReason(IntEnum):
    """Why a figure of a row is undefined."""

    NONE = 0
    ZERO_WEIGHT = 1
    FRACTIONAL_FREQUENCY = 2
    UNIT_LEVERAGE = 3
    EXACT_FIT = 4
    EXACT_FIT_WITHOUT_ROW = 5


class RowSums(NamedTuple):
    """Sums over rows. The weights of all but `weight` are fractions of the fit's."""

    row_count: int  # of positive weight
    weight: float
    squared_norm: float  # of the whitened rows
    squared_residual: float
    squared_prediction_gap: float  # between `coef_` and the optimum
    score: Floats  # (rank,): the residual times the whitened row
    reason_counts: NDArray[np.intp]  # by `NanReason`

    def merge_sums(self, other: RowSums) -> RowSums:
        """Return the sums over the rows of both."""
        return RowSums(*map(operator.add, self, other, strict=True))


class RowFigures(NamedTuple):
    """The diagnostics of consecutive partitions."""

    # Each is (4, n): residual, leverage, studentized residual and Cook's distance.
    partitions: list[Floats]
    sums: RowSums

    def merge_figures(self, other: RowFigures) -> RowFigures:
        """Append the rows of `other`."""
        sums = self.sums.merge_sums(other.sums)
        return RowFigures(self.partitions + other.partitions, sums)

    def join_partitions(self) -> Floats:
        """Return one array for all rows. A single partition is not copied."""
        if len(self.partitions) == 1:
            return self.partitions[0]
        return np.concatenate(self.partitions, axis=1)


class InfluenceKernel:
    """The part of a fit that the pass needs, in the units of θ."""

    def __init__(self, fit: WhitenedFit, *, is_frequency: bool) -> None:
        parameterization = fit.parameterization
        self.is_frequency = is_frequency
        self.transform = parameterization.transform
        self.y_unit = parameterization.y_unit[0]
        self.total_weight = parameterization.total_weight
        self.rank = fit.rank
        self.degrees_of_freedom = fit.degrees_of_freedom
        self.matrix = np.hstack([fit.basis, fit.theta])
        self.projection = fit.projection[:, 0]
        self.residual_rms = fit.factor.residual_norm[0]
        self.noise_std = fit.noise_std[0]
        self.standard_error = fit.standard_error[0]
        # Before the shift, since X and y were rounded at that magnitude.
        term_magnitude = parameterization.x_rms @ np.abs(fit.theta[:-1, 0])
        self.round_off = _ROUND_OFF * (term_magnitude + parameterization.y_rms[0])

    def compute_figures(self, dataset: Dataset) -> RowFigures:
        """Return the diagnostics of all rows, loading each partition once."""
        return dataset.reduce_partitions(
            self._compute_partition, RowFigures.merge_figures
        )

    def matches_moments(self, sums: RowSums) -> bool:
        """Return whether the rows have the moments that the statistics imply."""
        tolerance = _MOMENT_TOLERANCE * self.residual_rms + self.round_off
        rms_difference = np.sqrt(sums.squared_residual) - self.residual_rms
        trace_difference = sums.squared_norm - self.rank
        # The basis skips dependent columns, so only `coef_` shows a change in them.
        prediction_gap = np.sqrt(sums.squared_prediction_gap)
        conditions = [
            abs(rms_difference) <= tolerance,
            (np.abs(sums.score) <= tolerance).all(),
            abs(trace_difference) <= _MOMENT_TOLERANCE * self.rank,
            prediction_gap <= self.standard_error + self.round_off,
        ]
        return all(conditions)

    def _compute_partition(self, local: LocalDataset) -> RowFigures:
        transform = self.transform.bind_block(local.feature_count, local.X)
        matrix = move_to_device(self.matrix, local.X)
        figures = np.empty((_FIGURE_COUNT, local.row_count))

        def store_block(rows: slice) -> RowSums:
            with np.errstate(all="ignore"):
                block = transform.transform_block(local.get_block(rows))
                return self._compute_block(block, matrix, figures[:, rows])

        sums = local.reduce_slices(
            store_block, RowSums.merge_sums, scratch_columns=self.rank + _FIGURE_COUNT
        )
        if not is_finite(figures[0]):
            local.check_finite()
        return RowFigures([figures], sums)

    def _compute_block(self, block: Block, matrix: Array, output: Floats) -> RowSums:
        """Write the figures of a transformed block to `output`, and return its sums."""
        product = move_to_host(multiply_design(block.X, matrix))
        y = move_to_host(block.y)[:, 0]
        weight = np.ones_like(y)
        if block.weight is not None:
            weight = move_to_host(block.weight)[:, 0]
        is_used = weight > 0
        whitened = product[:, :-1]
        whitened[~is_used] = 0.0  # such a row may be large enough to overflow
        prediction = product[:, -1]
        # `coef_` may be rounded to float32, so prefer the optimum. That is determined
        # only in the span of the used rows.
        fitted = np.where(is_used, whitened @ self.projection, prediction)
        residual = y - fitted
        squared_norm = np.vecdot(whitened, whitened)
        # A frequency weight repeats an observation of weight 1.
        observation_weight = 1.0 if self.is_frequency else weight
        leverage = observation_weight * squared_norm / self.total_weight
        scaled_residual = np.sqrt(observation_weight) * residual / self.noise_std
        output[0] = residual * self.y_unit
        reasons = self._store_diagnostics(scaled_residual, leverage, weight, output)

        fraction = weight / self.total_weight
        used_residual = np.where(is_used, residual, 0.0)
        return RowSums(
            row_count=int(np.count_nonzero(is_used)),
            weight=weight.sum(),
            squared_norm=fraction @ squared_norm,
            squared_residual=fraction @ used_residual**2,
            squared_prediction_gap=fraction @ (prediction - fitted) ** 2,
            score=(fraction * used_residual) @ whitened,
            reason_counts=np.bincount(reasons, minlength=len(NanReason)),
        )

    def _store_diagnostics(
        self, scaled_residual: Floats, leverage: Floats, weight: Floats, output: Floats
    ) -> NDArray[np.intp]:
        """Write the last three rows of `output`, and return each row's `NanReason`."""
        df = self.degrees_of_freedom
        complement = 1 - leverage
        internal = scaled_residual / np.sqrt(complement)
        # The fraction of the residual sum of squares that remains without the row.
        remaining = 1 - internal**2 / df
        studentized = internal * np.sqrt((df - 1) / (df * remaining))
        distance = internal**2 * leverage / (complement * max(self.rank, 1))

        min_remaining = self.round_off / (self.residual_rms * complement)
        conditions = {
            NanReason.ZERO_WEIGHT: weight == 0,
            NanReason.FRACTIONAL_FREQUENCY: (weight < 1) & self.is_frequency,
            NanReason.UNIT_LEVERAGE: leverage > MAX_LEVERAGE,
            NanReason.EXACT_FIT: self.residual_rms <= self.round_off,
            NanReason.EXACT_FIT_WITHOUT_ROW: (remaining <= min_remaining) | (df <= 1),
        }
        reasons = np.select(list(conditions.values()), list(conditions))
        is_defined = reasons == NanReason.NONE
        has_distance = is_defined | (reasons == NanReason.EXACT_FIT_WITHOUT_ROW)
        is_fractional = reasons == NanReason.FRACTIONAL_FREQUENCY
        output[1] = np.where(is_fractional, np.nan, np.minimum(leverage, 1.0))
        output[2] = np.where(is_defined, studentized, np.nan)
        output[3] = np.where(has_distance, distance, np.nan)
        output[3, reasons == NanReason.ZERO_WEIGHT] = 0.0
        return reasons
