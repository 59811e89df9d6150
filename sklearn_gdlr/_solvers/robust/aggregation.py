"""Reduce the rows of a quantile regression: a sample, and averages of like rows."""

from operator import add
from typing import NamedTuple
from zlib import crc32

import numpy as np
from scipy import sparse

from sklearn_gdlr._data.block import get_operations
from sklearn_gdlr._linalg.array_api import Floats, Indices
from sklearn_gdlr._solvers.robust.design import ScaledDesign, stack_rows
from sklearn_gdlr._solvers.robust.interior_point import WeightedRows

_TIE_TOLERANCE = 1e-5  # relative to the mean residual, for a sample's inexact plane


class Band(NamedTuple):
    """The rows near a plane, which may lie on either side of the optimum."""

    center: Floats  # β of the plane
    width: float  # a residual, over the norm of its row
    tie_size: float  # a smaller residual is on the plane
    fraction: float  # about that of the rows that lie within `width`

    @classmethod
    def from_sample(cls, sample: WeightedRows, center: Floats, fraction: float) -> Band:
        """Return the band that holds `fraction` of the rows, besides any ties."""
        if fraction >= 1:
            return cls(center, np.inf, 0.0, fraction)
        size = np.abs(sample.y - sample.X @ center)
        tie_size = _TIE_TOLERANCE * float(
            np.quantile(size, 0.9)
        ) + 1e-12 * np.linalg.norm(center)
        distance = np.where(size > tie_size, size / _compute_row_norms(sample), np.inf)
        width = np.quantile(
            distance, fraction, weights=sample.weight, method="inverted_cdf"
        )
        return cls(center, float(width), float(tie_size), fraction)


def sample_rows(design: ScaledDesign, size: float) -> WeightedRows:
    """Return about `size` reweighted rows. Those of high leverage are more probable."""

    def sample_block(rows: WeightedRows) -> list[WeightedRows]:
        # The weighted mean of the squared norms is the number of coefficients.
        leverage = _compute_row_norms(rows) ** 2 / rows.X.shape[1]
        probability = np.minimum(size * rows.weight * (1 + leverage) / 2, 1.0)
        (indices,) = np.nonzero(_draw_uniform(rows) < probability)
        X, y, weight = _take_rows(rows, indices)
        return [WeightedRows(X, y, weight / probability[indices])]

    return stack_rows(design.reduce_rows(sample_block, add))


def aggregate_rows(
    design: ScaledDesign, band: Band, solutions: list[Floats]
) -> WeightedRows:
    """Return the rows of the band, and the averages of the other rows.

    Rows share an average if they lie on the same side of the band's plane, and of each
    of the earlier `solutions`. Ties, and rows that changed sides, can be most rows. So
    only a random part of those is kept, unless they are few in their block.
    """
    planes = np.column_stack([band.center, *solutions])
    side_codes = 2 ** np.arange(1, planes.shape[1] + 1)

    def aggregate_block(
        rows: WeightedRows,
    ) -> list[tuple[WeightedRows, Indices, WeightedRows]]:
        residuals = rows.y[:, None] - rows.X @ planes
        size = np.abs(residuals[:, 0])
        is_tie = size <= band.tie_size
        is_above = residuals > 0
        is_above[is_tie, 0] = False
        is_unsettled = is_tie | (is_above != is_above[:, :1]).any(axis=1)
        probability = band.fraction * len(size) / max(int(is_unsettled.sum()), 1)
        is_kept = ~is_tie & ~(size > band.width * _compute_row_norms(rows))
        is_kept |= is_unsettled & (_draw_uniform(rows) < probability)
        codes = is_above @ side_codes + is_tie
        kept = _take_rows(rows, np.flatnonzero(is_kept))
        return [
            (kept, *_average_rows(rows._replace(weight=rows.weight * ~is_kept), codes))
        ]

    kept, codes, averages = zip(*design.reduce_rows(aggregate_block, add), strict=True)
    _, merged = _average_rows(stack_rows(averages), np.concatenate(codes))
    return stack_rows([*kept, merged])


def _average_rows(rows: WeightedRows, codes: Indices) -> tuple[Indices, WeightedRows]:
    """Return the codes of positive weight, and the weighted mean row of each."""
    (used,) = rows.weight.nonzero()
    unique, groups = np.unique(codes[used], return_inverse=True)
    total = np.bincount(groups, rows.weight[used])
    fractions = rows.weight[used] / total[groups]
    averaging = sparse.csr_array(
        (fractions, (groups, used)), shape=(len(unique), len(codes))
    )
    return unique, WeightedRows(averaging @ rows.X, averaging @ rows.y, total)


def _take_rows(rows: WeightedRows, indices: Indices) -> WeightedRows:
    X = get_operations(rows.X).take_rows(rows.X, indices)
    return WeightedRows(X, rows.y[indices], rows.weight[indices])


def _compute_row_norms(rows: WeightedRows) -> Floats:
    return np.sqrt(get_operations(rows.X).compute_squared_row_norms(rows.X))


def _draw_uniform(rows: WeightedRows) -> Floats:
    """Return a random number for each row. A block always gets the same ones."""
    return np.random.default_rng(crc32(rows.y[:8].tobytes())).random(len(rows.y))
