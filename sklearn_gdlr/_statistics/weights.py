"""A mergeable description of the row weights, for the rank rule and for inference."""

from typing import NamedTuple

import numpy as np

from sklearn_gdlr._linalg.array_api import Array, Floats, get_namespace, move_to_host
from sklearn_gdlr._linalg.factorization import RFactor, factor_qr

# A few rows dominate if the others together have less than this part of the weight.
_DOMINATED_FRACTION = 1e-4


class RowWeights(NamedTuple):
    """The positive weights of some rows."""

    total: float
    row_count: int
    effective_row_count: float  # (Σw)² / Σw², by Kish
    largest: Floats  # up to d + 1 weights, descending
    remaining_weight: float  # that of the others, which `total` is too coarse to give
    is_weighted: bool  # whether any weights were given
    is_count_known: bool = True  # release 0.1.0 stored only the total

    @classmethod
    def from_array(cls, weight: Array | None, row_count: int, size: int) -> RowWeights:
        """Describe `weight`, keeping the `size` largest values."""
        if weight is None:
            largest_count = min(size, row_count)
            return cls(
                total=float(row_count),
                row_count=row_count,
                effective_row_count=row_count,
                largest=np.ones(largest_count),
                remaining_weight=float(row_count - largest_count),
                is_weighted=False,
            )
        xp = get_namespace(weight)
        weight = xp.astype(xp.reshape(weight, (-1,)), xp.float64, copy=False)
        total = float(xp.sum(weight))
        if not total:
            return cls(0.0, 0, 0.0, np.empty(0), 0.0, is_weighted=True)
        count = int(xp.count_nonzero(weight))
        fraction = weight / total
        first = row_count - min(size, count)
        ordered = np.partition(weight, first) if xp is np else xp.sort(weight)
        largest = np.sort(move_to_host(ordered[first:]))[::-1]
        effective_count = 1 / float(fraction @ fraction)
        remaining = float(xp.sum(ordered[:first]))
        return cls(total, count, effective_count, largest, remaining, is_weighted=True)

    def merge_weights(self, other: RowWeights, size: int) -> RowWeights:
        """Describe the rows of both."""
        if not (self.total and other.total):
            return self if self.total else other
        is_weighted = self.is_weighted or other.is_weighted
        is_count_known = self.is_count_known and other.is_count_known
        if is_count_known and not is_weighted:
            return RowWeights.from_array(None, self.row_count + other.row_count, size)
        total = self.total + other.total
        largest = np.sort(np.concatenate([self.largest, other.largest]))[::-1]
        concentration = sum(
            (part.total / total) ** 2 / part.effective_row_count
            for part in (self, other)
        )
        displaced_weight = float(largest[size:].sum())
        remaining = self.remaining_weight + other.remaining_weight + displaced_weight
        return RowWeights(
            total=total,
            row_count=self.row_count + other.row_count,
            effective_row_count=1 / concentration,
            largest=largest[:size],
            remaining_weight=remaining,
            is_weighted=is_weighted,
            is_count_known=is_count_known,
        )

    def scale_weights(self, factor: float) -> RowWeights:
        """Multiply every weight by `factor`."""
        return self._replace(
            total=self.total * factor,
            largest=self.largest * factor,
            remaining_weight=self.remaining_weight * factor,
        )

    def compute_remaining_roots(self, size: int) -> Floats:
        """Return, for j < `size`, the root of the weight fraction after the j largest.

        It is 1 where those j rows do not dominate, or are all the rows.
        """
        roots = np.ones(size)
        limit = _DOMINATED_FRACTION * self.total
        if self.is_weighted and self.remaining_weight < limit:
            ascending = np.append(self.largest, self.remaining_weight)[::-1]
            remaining = np.cumsum(ascending)[::-1][:size]
            dominated = np.flatnonzero((remaining > 0) & (remaining < limit))
            roots[dominated] = np.sqrt(remaining[dominated]) / np.sqrt(self.total)
        return roots

    @property
    def is_stiff(self) -> bool:
        """Whether fewer rows dominate than there are parameters (Björck, 1996)."""
        size = len(self.largest)
        return self.is_weighted and bool((self.compute_remaining_roots(size) < 1).any())

    def factor_rows(self, rows: Floats, feature_count: int) -> RFactor:
        """Factor [X | y], whose rows carry these weights, without losing light rows."""
        if self.is_stiff:
            return factor_qr(rows, feature_count, priority=1.0)
        if self.is_weighted and self.row_count > feature_count:
            # Below zero rows, Householder QR is modified Gram-Schmidt. It adds no
            # round-off of a heavy row to a column that only light rows fill.
            zeros = np.zeros((min(feature_count, len(rows)), rows.shape[1]))
            rows = np.concatenate([zeros, rows])
        return factor_qr(rows, feature_count)
