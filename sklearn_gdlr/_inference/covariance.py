"""The covariance of the whitened coefficients, and the quadratic forms of a table."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from sklearn_gdlr._linalg.array_api import Floats, Mask
from sklearn_gdlr._linalg.factorization import solve_upper

_MIN_EIGENVALUE_RATIO = 1e-13  # below it, a covariance matrix is singular
_CONDITION_ESTIMATE_MARGIN = 100
_MAX_UNKNOWN_OVERLAP = 1e-9

type CoefficientCovariance = ClassicalCovariance | RobustCovariance


class ClassicalCovariance(NamedTuple):
    """A multiple of the identity."""

    variance: float
    degrees_of_freedom: float

    def find_unknown_variances(self, directions: Floats) -> Mask:
        """Return False for each row of `directions`."""
        return np.zeros(len(directions), dtype=bool)

    def compute_matrix(self, functionals: Floats) -> Floats:
        """Return the covariance matrix of the rows of `functionals`."""
        scaled = functionals * np.sqrt(self.variance)
        return scaled @ scaled.T

    def compute_variances(self, directions: Floats) -> Floats:
        """Return the variance along each row of `directions`, which has norm 1 or 0."""
        return self.variance * np.vecdot(directions, directions)

    def compute_wald_statistic(
        self, effects: Floats, basis: Floats | None
    ) -> float | None:
        """Return effectsᵀ·covariance⁻¹·effects, or None if the variance is 0."""
        return float(effects @ effects / self.variance) if self.variance > 0 else None


class RobustCovariance(NamedTuple):
    """A sum of outer products of scores."""

    matrix: Floats  # (rank, rank)
    degrees_of_freedom: float
    round_off: float  # relative to the largest eigenvalue
    # (n, rank): they span the directions whose variance is unknown.
    unit_leverage_rows: Floats | None = None

    def find_unknown_variances(self, directions: Floats) -> Mask:
        """Return which rows of `directions` depend on a row of leverage 1."""
        if self.unit_leverage_rows is None:
            return np.zeros(len(directions), dtype=bool)
        components = directions @ self.unit_leverage_rows.T
        return np.vecdot(components, components) > _MAX_UNKNOWN_OVERLAP

    def compute_matrix(self, functionals: Floats) -> Floats:
        """Return the covariance matrix of the rows of `functionals`."""
        product = functionals @ self.matrix @ functionals.T
        return (product + product.T) / 2

    def compute_variances(self, directions: Floats) -> Floats:
        """Return the variance along each row of `directions`, which has norm 1 or 0."""
        variances = np.vecdot(directions @ self.matrix, directions)
        # A two-way estimate is a difference, which can be negative beyond round-off.
        round_off = max(_MIN_EIGENVALUE_RATIO, self.round_off) * np.abs(
            self.matrix
        ).max(initial=0)
        return np.where(variances < -round_off, np.nan, np.maximum(variances, 0.0))

    def compute_wald_statistic(
        self, effects: Floats, basis: Floats | None
    ) -> float | None:
        """Return effectsᵀ·covariance⁻¹·effects, or None if the covariance is singular.

        `effects` are coordinates in `basis`, or else the leading coefficients.
        """
        if basis is None:
            matrix = self.matrix[: len(effects), : len(effects)]
        else:
            matrix = basis.T @ self.matrix @ basis
        upper, info = lapack.dpotrf(matrix.T)
        if info or not np.isfinite(upper.diagonal()).all():
            return None
        # An estimate of the condition number usually saves computing eigenvalues.
        ratio_estimate, _ = lapack.dpocon(upper, np.linalg.norm(matrix, 1))
        min_ratio = max(_MIN_EIGENVALUE_RATIO, self.round_off)
        if ratio_estimate < _CONDITION_ESTIMATE_MARGIN * min_ratio:
            eigenvalues = np.linalg.eigvalsh(matrix)
            if eigenvalues[0] <= min_ratio * eigenvalues[-1]:
                return None
        standardized = solve_upper(upper, effects, transpose=True)
        return float(standardized @ standardized)
