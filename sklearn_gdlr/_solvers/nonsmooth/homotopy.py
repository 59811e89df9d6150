"""The lasso path by homotopy (Osborne, Presnell and Turlach, 2000).

Between two changes of the active set, the solution is linear in the penalty. A tableau
updates the inverse Gram matrix at each change. That is fast but squares the condition
number, so the caller must verify the result.
"""

import numpy as np

from sklearn_gdlr._linalg.array_api import Floats
from sklearn_gdlr._solvers.nonsmooth.active_set import ActiveSetSubproblem
from sklearn_gdlr._solvers.nonsmooth.tableau import ActiveTableau, FullTableau, Tableau

_MAX_CHANGES_PER_COLUMN = 8
_MAX_ACTIVE_COUNT = 2048
_MAX_FULL_TABLEAU_ASPECT = 2  # columns per row


def trace_lasso_path(subproblem: ActiveSetSubproblem, penalties: Floats) -> Floats:
    """Return a row of coefficients for each multiple of the L1 penalty, descending.

    The rows that it does not reach are zero.
    """
    penalty = subproblem.penalty
    rank, d = subproblem.X.shape
    max_active_count = min(d, _MAX_FULL_TABLEAU_ASPECT * rank, _MAX_ACTIVE_COUNT)
    path = np.zeros((len(penalties), d))
    unpenalized_count = np.count_nonzero(penalties[0] * penalty.l1 == 0)
    if unpenalized_count > max_active_count:
        return path
    tableau_class = FullTableau if d == max_active_count else ActiveTableau
    tableau = tableau_class(subproblem.X, subproblem.y, penalty.l2_root**2)
    for column in np.flatnonzero(penalty.l1 == 0).tolist():
        tableau.toggle_column(column, 0.0)

    # Coefficients that must not become positive or negative never enter on that side.
    positive_l1 = np.where((penalty.upper > 0) & (penalty.l1 > 0), penalty.l1, np.inf)
    negative_l1 = np.where((penalty.lower < 0) & (penalty.l1 > 0), -penalty.l1, -np.inf)
    solved_count = 0
    for _ in range(_MAX_CHANGES_PER_COLUMN * max_active_count):
        offset = tableau.offset
        derivative = tableau.derivative
        (active,) = tableau.is_active.nonzero()
        next_subgradient = np.where(offset > 0, positive_l1, negative_l1)
        next_subgradient[active] = 0.0
        breakpoints = offset / (next_subgradient - derivative)
        # An active coefficient leaves only if it moves towards zero.
        breakpoints[active] *= offset[active] * tableau.subgradient[active] < 0
        next_breakpoint = _cross_breakpoint(
            tableau, breakpoints, next_subgradient, penalties[-1]
        )
        if penalties[solved_count] >= next_breakpoint:
            stop = int(np.count_nonzero(penalties >= next_breakpoint))
            changes = penalties[solved_count:stop, None] * derivative[active]
            path[solved_count:stop, active] = offset[active] + changes
            solved_count = stop
        if solved_count == len(penalties) or len(active) > max_active_count:
            break
    return path


def _cross_breakpoint(
    tableau: Tableau, breakpoints: Floats, subgradient: Floats, min_penalty: float
) -> float:
    """Change the active set at the largest breakpoint, and return that breakpoint."""
    while True:
        column = int(breakpoints.argmax())
        largest = float(breakpoints[column])
        if largest <= min_penalty:
            return largest
        if largest < np.inf and tableau.toggle_column(column, subgradient[column]):
            return largest
        breakpoints[column] = 0.0  # the column depends on the active ones
