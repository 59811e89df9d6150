"""The sufficient statistics of least squares: O(d²) values for any number of rows."""

from typing import NamedTuple

import numpy as np

from sklearn_gdlr._linalg.array_api import Floats, Mask
from sklearn_gdlr._linalg.factorization import RFactor
from sklearn_gdlr._linalg.vectors import compute_column_norms
from sklearn_gdlr._statistics.moments import Moments, pool_means
from sklearn_gdlr._statistics.weights import RowWeights

MAX_FACTOR_FEATURES = 5000


class SufficientStatistics(NamedTuple):
    """The weighted means of [X | y], and a factor of their covariance.

    The invariant, to rounding: for any coefficients w, the variance of X·w - y is
    ‖factor.features·w - factor.targets‖² + factor.residual_norm². No decision on
    rank is made here.
    """

    weights: RowWeights
    mean: Floats  # (d + k,)
    mean_error: Floats  # the rounding error of `mean`
    factor: RFactor
    is_float32: Mask | bool = False  # (d,): whether a feature came in that dtype
    # If there are weights, the moments of [X | y] without them. They tell a small
    # column from one that only small weights shrink.
    unweighted: Moments | None = None

    @property
    def weight(self) -> float:
        """The total weight of the rows."""
        return self.weights.total

    @property
    def std(self) -> Floats:
        """The standard deviation of each column of [X | y]."""
        std = compute_column_norms(self.factor.matrix)
        y_std = std[self.factor.features.shape[1] :]
        np.hypot(y_std, self.factor.residual_norm, out=y_std)
        return std

    def compute_rms_error(self, models: Floats) -> Floats:
        """Return the RMS error on these rows, for a stack of models (w over b)."""
        features, targets, _, residual_norm = self.factor
        coefficients = models[:, :-1]
        d = features.shape[1]
        mean = self.mean + self.mean_error
        mean_residual = mean[:d] @ coefficients + models[:, -1] - mean[d:]
        error = np.moveaxis(features @ coefficients - targets, 1, 0)
        error = error.reshape(len(error), mean_residual.size)
        norm = compute_column_norms(error).reshape(mean_residual.shape)
        return np.hypot(np.hypot(norm, mean_residual), residual_norm)

    def merge_statistics(self, other: SufficientStatistics) -> SufficientStatistics:
        """Return the statistics of both sets of rows together."""
        if not (self.weight and other.weight):
            return self if self.weight else other
        d = self.factor.features.shape[1]
        weights = self.weights.merge_weights(other.weights, d + 1)
        mean, mean_error, first, second, between = pool_means(self, other)
        a = self.factor
        b = other.factor
        stacked = np.concatenate([first * a.matrix, second * b.matrix, between[None]])
        factor = weights.factor_rows(stacked, d)
        within = np.hypot(first * a.residual_norm, second * b.residual_norm)
        factor = factor.add_residual(within)
        is_float32 = self.is_float32 | other.is_float32
        unweighted = None
        if weights.is_weighted:
            unweighted = self.get_unweighted().merge_moments(other.get_unweighted())
        return SufficientStatistics(
            weights, mean, mean_error, factor, is_float32, unweighted
        )

    def get_unweighted(self) -> Moments:
        """Return the moments without weights, or else the weighted ones."""
        return self.unweighted or Moments.from_columns(self, self.weights.row_count)
