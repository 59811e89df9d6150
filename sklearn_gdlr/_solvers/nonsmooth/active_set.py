"""The exact minimum under an L1 penalty and bounds, by a primal active set method.

The penalty is linear between the breakpoints of a coefficient: its bounds, and zero.
So with the fixed coefficients held at breakpoints, the optimum of the free ones solves
a linear system. See Nocedal and Wright, "Numerical Optimization", section 16.5.
"""

import numpy as np

from sklearn_gdlr._linalg.array_api import Floats, Indices, Mask
from sklearn_gdlr._linalg.factorization import (
    count_leading_true,
    factor_columns,
    invert_upper,
    solve_upper,
)
from sklearn_gdlr._linalg.vectors import (
    EPSILON,
    compute_column_norms,
    dot_columns,
    round_to_power_of_two,
)
from sklearn_gdlr._objectives.penalty import Penalty
from sklearn_gdlr._solvers.nonsmooth.dual_newton import minimize_dual

TIE_FACTOR = 64
"""Values within this multiple of their rounding error count as equal."""

_GRADIENT_ROUND_OFF = 8 * EPSILON  # relative to the terms of the residual
_MAX_INVERSE_NORM = 1 / (64 * EPSILON)  # beyond it, a column depends on earlier ones
_MIN_ENTERING_COUNT = 16
_MIN_DUAL_FREE_COUNT = 64  # with fewer, a primal step is cheap
_MAX_ROUNDS_PER_COLUMN = 20


class ActiveSetSubproblem:
    """Minimizes ‖X·w - y‖² / 2 + penalty(w) for one target. X may have any rank.

    Arguments and results of the methods are in standardized units, w·`scale`.
    """

    def __init__(self, X: Floats, y: Floats, penalty: Penalty) -> None:
        norm = np.hypot(compute_column_norms(X), penalty.l2_root)
        # Powers of two keep the bounds exact.
        self.scale = np.where(norm > 0, round_to_power_of_two(norm), 1.0)
        self.X = np.asfortranarray(X / self.scale)
        self.y = y
        self.penalty = penalty.scale_parameters(self.scale)
        self._y_norm = float(np.linalg.norm(y))

    def find_minimum(self, w: Floats) -> Floats:
        """Return the minimum, starting from `w`."""
        lower = self.penalty.lower
        upper = self.penalty.upper
        w = np.clip(w, lower, upper)
        free = np.flatnonzero((w != 0) & (lower < w) & (w < upper))
        sign = np.sign(w)
        previous_cost = np.inf
        is_stalled = False
        can_use_dual = bool(self.penalty.l2_root.all())
        for _ in range(_MAX_ROUNDS_PER_COLUMN * len(w)):
            # With more free columns than rows, the dual has the smaller system.
            if can_use_dual and len(free) > max(len(self.X), _MIN_DUAL_FREE_COUNT):
                can_use_dual = False
                tol = self.compute_round_off(w)
                minimum = minimize_dual(self.X, self.y, self.penalty, w, tol)
                if minimum is not None:
                    return minimum
            free = self._minimize_free(w, free, sign)
            residual = self.penalty.compute_kkt_residual(w, self.compute_gradient(w))
            violation = np.abs(residual)
            violation[free] = 0.0
            entering = np.flatnonzero(violation > self.compute_round_off(w))
            cost = self._compute_cost(w)
            if not len(entering) or (is_stalled and cost >= previous_cost):
                break
            # If the cost did not decrease, add only the largest violation.
            is_stalled = cost >= previous_cost
            previous_cost = min(cost, previous_cost)
            count = min(max(len(free), _MIN_ENTERING_COUNT), len(self.X) + 1)
            entering = entering[np.argsort(-violation[entering])]
            free = np.concatenate([free, entering[: 1 if is_stalled else count]])
            sign = np.where(w == 0, -np.sign(residual), np.sign(w))
        return w

    def compute_gradient(self, w: Floats) -> Floats:
        """Return the gradient of the smooth terms, at `w` or at each of its rows."""
        return self.penalty.add_l2_gradient((w @ self.X.T - self.y) @ self.X, w)

    def compute_round_off(self, w: Floats) -> float:
        """Return the rounding error of the gradient."""
        return _GRADIENT_ROUND_OFF * (float(np.abs(w).sum()) + self._y_norm)

    def find_tied_columns(self, w: Floats) -> tuple[Mask, Floats, Floats]:
        """Return the columns along which the cost is flat, and the interval of each."""
        gradient = self.compute_gradient(w)
        sign = np.copysign(1.0, np.where(w == 0, -gradient, w))
        slope = gradient + sign * self.penalty.l1
        low, high = self._get_intervals(np.arange(len(w)), sign)
        is_flat = np.abs(slope) <= TIE_FACTOR * self.compute_round_off(w)
        return is_flat & (low < high), low, high

    def _compute_cost(self, w: Floats) -> float:
        error = self.X @ w - self.y
        ridge = self.penalty.l2_root * w
        return float((error @ error + ridge @ ridge) / 2 + self.penalty.l1 @ np.abs(w))

    def _get_intervals(self, columns: Indices, sign: Floats) -> tuple[Floats, Floats]:
        """Return the breakpoints around each coefficient, on its side of zero."""
        lower = self.penalty.lower[columns]
        upper = self.penalty.upper[columns]
        side = sign[columns] * self.penalty.l1[columns]
        return (
            np.where(side > 0, np.maximum(lower, 0.0), lower),
            np.where(side < 0, np.minimum(upper, 0.0), upper),
        )

    def _minimize_free(self, w: Floats, free: Indices, sign: Floats) -> Indices:
        """Minimize over `free` in place, fixing those that reach a breakpoint."""
        while len(free):
            free, step, is_ray = self._compute_step(w, free, sign)
            columns = free[: len(step)]
            values = w[columns]
            (low, high) = self._get_intervals(columns, sign)
            breakpoints = np.where(step > 0, high, low)
            max_lengths = np.where(step != 0, (breakpoints - values) / step, np.inf)
            length = max_lengths.min()
            if length >= 1 and not is_ray:
                w[columns] = np.clip(values + step, low, high)
                break
            is_blocked = max_lengths == length
            if length == np.inf:  # such a ray is flat, so its last column is redundant
                is_blocked[:-1] = False
            elif length > 0:
                moved = np.clip(values + length * step, low, high)
                w[columns] = np.where(is_blocked, breakpoints, moved)
                if not is_ray:  # a projected step can fix many coefficients at once
                    is_blocked = self._try_projection(
                        w, columns, values, step, length, low, high
                    )
            free = np.delete(free, np.flatnonzero(is_blocked))
        return free

    def _try_projection(
        self,
        w: Floats,
        columns: Indices,
        values: Floats,
        step: Floats,
        min_length: float,
        low: Floats,
        high: Floats,
    ) -> Mask:
        """Backtrack along the projected step. Return which coefficients it fixed."""
        cost = self._compute_cost(w)
        trial = w.copy()
        for length in (1.0, 0.5, 0.25, 0.1):
            trial[columns] = np.clip(values + length * step, low, high)
            if length > min_length and self._compute_cost(trial) < cost:
                w[:] = trial
                break
        return (w[columns] == low) | (w[columns] == high)

    def _compute_step(
        self, w: Floats, free: Indices, sign: Floats
    ) -> tuple[Indices, Floats, bool]:
        """Return the free columns, the step of the leading ones, and if it is a ray.

        If a column depends on earlier ones, the step is a null vector on which the
        penalty decreases. Otherwise it is Newton's step.
        """
        count = len(free)
        l2_root = self.penalty.l2_root[free]
        matrix = np.column_stack([self.X[:, free], self.y - self.X @ w])
        if self.penalty.has_l2:
            ridge = np.column_stack([np.diag(l2_root), -l2_root * w[free]])
            matrix = np.vstack([matrix, ridge])
        upper, targets, _, _ = factor_columns(matrix, count, np.arange(count))
        rank = count_leading_true(np.abs(upper.diagonal()) > 1 / _MAX_INVERSE_NORM)
        inverse = invert_upper(upper[:rank, :rank])
        rank = count_leading_true(dot_columns(inverse, inverse) < _MAX_INVERSE_NORM**2)
        slope = sign[free] * self.penalty.l1[free]
        triangle = upper[:rank, :rank]

        # Dependent columns are deferred if an earlier one has just entered.
        low, high = self._get_intervals(free, sign)
        is_entering = (w[free] == low) | (w[free] == high) | (w[free] == 0)
        if rank == count or (rank and is_entering[rank - 1 :].all()):
            shift = solve_upper(triangle, slope[:rank, None], transpose=True)
            step = solve_upper(triangle, targets[:rank] - shift)
            return free[:rank], step[:, 0], False
        ray = np.append(-solve_upper(triangle, upper[:rank, rank]), 1.0)
        ray[np.abs(ray) < np.abs(ray).max() / _MAX_INVERSE_NORM * TIE_FACTOR] = 0.0
        return free, -ray if slope[: rank + 1] @ ray > 0 else ray, True
