"""The coordinates in which the scores of a robust covariance matrix are summed.

Whitened rows are dense, and their outer products cost rank² each. Sparse rows are
summed as they are and whitened afterwards, where their conditioning allows it.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from sklearn_gdlr._data import sparse
from sklearn_gdlr._data.block import Block, multiply_design
from sklearn_gdlr._data.blocking import split_rows
from sklearn_gdlr._data.dataset import Dataset
from sklearn_gdlr._inference.ols import WhitenedFit
from sklearn_gdlr._linalg.array_api import Array, Floats, move_to_host
from sklearn_gdlr._linalg.rounding import ROUNDING_ULPS
from sklearn_gdlr._linalg.vectors import EPSILON, dot_columns

# Whitening multiplies the round-off of a sum of products by this at most. One-hot
# columns reach the number of rows over that of the rarest category.
_MAX_AMPLIFICATION = 1e6


class ScoreBlock(NamedTuple):
    """The rows of a block that have positive weight."""

    design: Array  # (n, column_count): [x, 1], in the coordinates of a `ScoreSpace`
    residual: Floats  # (n, 1), over the total weight
    weight: Floats  # (n, 1)


class ScoreSpace:
    """Whitened coordinates, which are accurate at any conditioning."""

    def __init__(self, fit: WhitenedFit) -> None:
        self.fit = fit
        self.coefficients = fit.projection
        self.column_count = fit.rank
        self.row_size = fit.rank  # the mean number of values that a row stores
        self.round_off = 0.0  # the relative error that `whiten_gram` adds

    def convert_block(self, block: Block) -> ScoreBlock:
        """Return the factors of each row's score."""
        parameterization = self.fit.parameterization
        transform = parameterization.transform.bind_block(block.X.shape[1], block.X)
        X, y, weight = transform.transform_block(block.drop_zero_weight_rows())
        design = self._build_design(X)
        residual = move_to_host(y) - design @ self.coefficients
        residual /= parameterization.total_weight
        weight = np.ones_like(residual) if weight is None else move_to_host(weight)
        return ScoreBlock(design, residual, weight)

    def whiten_rows(self, rows: Array) -> Floats:
        """Return `rows` in whitened coordinates."""
        return rows

    def whiten_gram(self, gram: Floats) -> Floats:
        """Return a sum of outer products of rows in whitened coordinates."""
        return gram

    def compute_whitened_gram(self, rows: Array) -> Floats:
        """Return the sum of outer products of the whitened `rows`."""
        whitened = self.whiten_rows(rows)
        return whitened.T @ whitened

    def compute_squared_norms(self, rows: Array) -> Floats:
        """Return the squared norm of each whitened row, as a column."""
        return np.vecdot(rows, rows)[:, None]

    def _build_design(self, X: Array) -> Array:
        return move_to_host(multiply_design(X, self.fit.basis))


class SparseScoreSpace(ScoreSpace):
    """The coordinates of θ, in which sparse rows stay sparse."""

    def __init__(self, fit: WhitenedFit, row_size: int, amplification: float) -> None:
        self.fit = fit
        self.coefficients = fit.basis @ fit.projection
        self.column_count = len(fit.basis)
        self.row_size = row_size
        self.round_off = ROUNDING_ULPS * EPSILON * amplification

    def whiten_rows(self, rows: Array) -> Floats:
        return rows @ self.fit.basis

    def whiten_gram(self, gram: Floats) -> Floats:
        return self.fit.basis.T @ (gram @ self.fit.basis)

    def compute_whitened_gram(self, rows: Array) -> Floats:
        if rows.shape[0] <= 2 * self.fit.rank:  # cheaper than `whiten_gram`
            return super().compute_whitened_gram(rows)
        return self.whiten_gram(sparse.compute_gram(rows))

    def compute_squared_norms(self, rows: Array) -> Floats:
        norms = np.empty((rows.shape[0], 1))
        for batch in split_rows(rows, self.fit.rank, output_size=0):
            whitened = self.whiten_rows(sparse.slice_rows(rows, batch))
            norms[batch] = super().compute_squared_norms(whitened)
        return norms

    def _build_design(self, X: Array) -> Array:
        return sparse.append_column(csr_array(X), 1.0)


def select_score_space(
    fit: WhitenedFit, dataset: Dataset, window_size: int = 1
) -> ScoreSpace:
    """Keep the rows sparse if a sum of `window_size` is, and that is accurate."""
    if not dataset.is_sparse or not np.isfinite(dataset.stored_count):
        return ScoreSpace(fit)
    row_size = int(dataset.stored_count // dataset.count_rows()) + 2
    if window_size * row_size > fit.rank:
        return ScoreSpace(fit)
    rms = np.append(fit.parameterization.x_shifted_rms, 1.0)
    standardized = fit.basis * rms[:, None]
    amplification = float(dot_columns(standardized, standardized).max())
    if amplification > _MAX_AMPLIFICATION:
        return ScoreSpace(fit)
    return SparseScoreSpace(fit, row_size, amplification)
