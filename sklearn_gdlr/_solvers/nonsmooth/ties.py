"""Shortcuts to the optimum of minimum norm, where a lasso problem has several.

Word counts are the usual case. Words that occur in one document only are equal columns,
and together such columns are linearly dependent.
"""

from functools import lru_cache

import numpy as np
from scipy.optimize import nnls

from sklearn_gdlr._linalg.array_api import Floats, Indices
from sklearn_gdlr._linalg.factorization import (
    count_leading_true,
    factor_qr,
    solve_upper,
)
from sklearn_gdlr._linalg.rounding import ROUNDING_ULPS
from sklearn_gdlr._linalg.vectors import EPSILON, compute_column_norms
from sklearn_gdlr._solvers.nonsmooth.active_set import TIE_FACTOR, ActiveSetSubproblem

_MAX_NULLITY = 256
_MAX_SCALE_RATIO = 1e3  # beyond it, a null vector's round-off would decide the norm
_MIN_PIVOT = 1e-12


def find_representatives(subproblem: ActiveSetSubproblem) -> Indices:
    """Return, for each column, one that has the same values and the same penalty.

    The optimum of minimum norm gives such columns equal shares.
    """
    X = subproblem.X
    penalty = subproblem.penalty
    columns = np.arange(X.shape[1])
    if penalty.has_l2 or len(X) >= len(columns):  # then there is no tie
        return columns
    # Equal columns become neighbors when they are sorted by a random projection.
    direction = np.random.default_rng(0).standard_normal(len(X))
    order = np.argsort(direction @ X * subproblem.scale)
    is_equal = compute_column_norms(np.diff(X[:, order])) <= ROUNDING_ULPS * EPSILON
    for values in (subproblem.scale, penalty.l1, penalty.lower, penalty.upper):
        is_equal &= values[order[1:]] == values[order[:-1]]
    for bound in (penalty.lower, penalty.upper):  # any other would bound each share
        is_equal &= (np.isinf(bound) | (bound == 0))[order[1:]]
    is_first = np.append(True, ~is_equal)
    columns[order] = order[is_first][np.cumsum(is_first) - 1]
    return columns


class TieBreaker:
    """Moves an optimum within the null space of its tied columns, to minimum norm."""

    def __init__(self, subproblem: ActiveSetSubproblem, unit: Floats) -> None:
        self._subproblem = subproblem
        self._unit = unit * subproblem.scale  # the norm is that of w / unit
        self._is_used = subproblem.X.any(axis=0)
        # Neighbors on a path mostly have the same tied columns.
        self._find_null_space = lru_cache(1)(self._compute_null_space)

    def minimize_norm(self, w: Floats) -> Floats | None:
        """Return the optimum of minimum norm, or None if that is not quick to find."""
        subproblem = self._subproblem
        is_tied, low, high = subproblem.find_tied_columns(w)
        (tied,) = np.nonzero(is_tied & self._is_used)
        if (
            subproblem.penalty.has_l2
            or not 0 < len(tied) <= len(subproblem.X) + _MAX_NULLITY
        ):
            return None
        unit = self._unit[tied]
        basis = self._find_null_space(tuple(tied))
        if not basis.size or unit.max() > _MAX_SCALE_RATIO * unit.min():
            return None
        values = w[tied] / unit
        values -= basis @ (values @ basis)
        margins = np.concatenate(
            [low[tied] / unit - values, values - high[tied] / unit]
        )
        values += basis @ _solve_least_distance(np.vstack([basis, -basis]), margins)
        values[np.abs(values) < _MIN_PIVOT * np.abs(values).max()] = 0.0
        moved = w.copy()
        moved[tied] = np.clip(values * unit, low[tied], high[tied])
        change = np.linalg.norm(subproblem.X @ (moved - w))
        return moved if change <= TIE_FACTOR * subproblem.compute_round_off(w) else None

    def _compute_null_space(self, tied: tuple[int, ...]) -> Floats:
        columns = list(tied)
        features, _, pivots, _ = factor_qr(
            self._subproblem.X[:, columns], len(tied), 1.0
        )
        rank = count_leading_true(np.abs(features[:, pivots].diagonal()) > _MIN_PIVOT)
        pivots = pivots[:rank]
        others = np.setdiff1d(np.arange(len(tied)), pivots)
        basis = np.eye(len(tied))[:, others]
        basis[pivots] = -solve_upper(features[:rank, pivots], features[:rank, others])
        basis[np.abs(basis) < _MIN_PIVOT] = 0.0
        return np.linalg.qr(basis / self._unit[columns, None]).Q


def _solve_least_distance(matrix: Floats, bounds: Floats) -> Floats:
    """Return the shortest z with matrix·z ≥ bounds (Lawson and Hanson, chapter 23)."""
    is_constraint = np.isfinite(bounds) & (compute_column_norms(matrix.T) > _MIN_PIVOT)
    bounds = bounds[is_constraint]
    size = bounds.max(initial=0.0)
    if not size:
        return np.zeros(matrix.shape[1])
    # The slack keeps round-off from closing a feasible set that has no interior.
    system = np.vstack([matrix[is_constraint].T, bounds / size - TIE_FACTOR * EPSILON])
    target = np.eye(len(system))[-1]
    residual = system @ nnls(system, target, maxiter=30 * len(bounds))[0] - target
    return -size * residual[:-1] / residual[-1]
