"""The lasso path by homotopy (Osborne, Presnell and Turlach, 2000).

Between two changes of the active set, the solution is linear in the penalty. The sweep
operator updates the inverse Gram matrix at each change. That is fast but squares the
condition number, so the caller must verify the result.
"""

import numpy as np
from scipy.linalg import blas

from sklearn_gdlr._linalg.array_api import Floats, Mask
from sklearn_gdlr._solvers.nonsmooth.active_set import ActiveSetSubproblem

_MIN_PIVOT = 1e-9
_MAX_CHANGES_PER_COLUMN = 8


def trace_lasso_path(subproblem: ActiveSetSubproblem, penalties: Floats) -> Floats:
    """Return a row of coefficients for each multiple of the L1 penalty, descending."""
    X = subproblem.X
    penalty = subproblem.penalty
    d = subproblem.X.shape[1]
    augmented = np.column_stack([X, subproblem.y])
    tableau = np.asfortranarray(augmented.T @ augmented)
    tableau[np.arange(d), np.arange(d)] += penalty.l2_root**2
    is_active = np.zeros(d, dtype=bool)
    subgradient = np.zeros(d + 1)
    for column in np.flatnonzero(penalty.l1 == 0).tolist():
        if tableau[column, column] > _MIN_PIVOT:
            _sweep_column(tableau, column, is_active)

    # Coefficients that must not become positive or negative never enter on that side.
    positive_l1 = np.where((penalty.upper > 0) & (penalty.l1 > 0), penalty.l1, np.inf)
    negative_l1 = np.where((penalty.lower < 0) & (penalty.l1 > 0), -penalty.l1, -np.inf)
    path = np.zeros((len(penalties), d))
    solved_count = 0
    pivots = tableau.diagonal()[:d]
    for _ in range(_MAX_CHANGES_PER_COLUMN * d):
        # offset + penalty·derivative is a coefficient if active, else a correlation.
        offset = tableau[:d, d]
        derivative = tableau.dot(subgradient)[:d]
        entering_subgradient = np.where(offset > 0, positive_l1, negative_l1)
        can_leave = offset * subgradient[:d] < 0
        can_enter = pivots > _MIN_PIVOT
        breakpoints = offset / np.where(
            is_active, -derivative, entering_subgradient - derivative
        )
        breakpoints[~np.where(is_active, can_leave, can_enter)] = 0.0
        column = int(breakpoints.argmax())
        next_breakpoint = max(breakpoints[column], 0.0)
        if penalties[solved_count] >= next_breakpoint:
            stop = int(np.count_nonzero(penalties >= next_breakpoint))
            segment = offset + penalties[solved_count:stop, None] * derivative
            path[solved_count:stop] = segment * is_active
            solved_count = stop
            if solved_count == len(penalties):
                break
        subgradient[column] = 0.0 if is_active[column] else entering_subgradient[column]
        _sweep_column(tableau, column, is_active)
    return path


def _sweep_column(tableau: Floats, column: int, is_active: Mask) -> None:
    """Add a column to the active set, or remove it, in place (Goodnight, 1979)."""
    values = tableau[:, column].copy()
    inverse = 1 / values[column]
    blas.dger(-inverse, values, values, a=tableau, overwrite_a=True)
    values *= -inverse if is_active[column] else inverse
    values[column] = -inverse
    tableau[:, column] = tableau[column] = values
    is_active[column] = not is_active[column]
