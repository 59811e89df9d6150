"""A primal-dual active set method (Hintermüller, Ito and Kunisch, 2002).

A step may change every coefficient's state, and solves with the Gram matrix. So it
takes few operations, but it needs well-conditioned columns and it can cycle.
"""

import numpy as np
from scipy.linalg import lapack

from sklearn_gdlr._linalg.array_api import Floats
from sklearn_gdlr._solvers.nonsmooth.active_set import ActiveSetSubproblem

_MAX_ITERATIONS = 8


def minimize_by_primal_dual(subproblem: ActiveSetSubproblem) -> Floats | None:
    """Return the minimum in standardized units, or None without convergence."""
    X = subproblem.X
    penalty = subproblem.penalty
    gram = X.T @ X + np.diag(penalty.l2_root**2)
    step_size = 1 / gram.diagonal()
    _, w, _ = lapack.dposv(gram, subproblem.y @ X)
    gradient = np.zeros(len(w))
    previous_state = None
    for _ in range(_MAX_ITERATIONS):
        target = penalty.apply_proximal_operator(w - step_size * gradient, step_size)
        is_free = (penalty.lower < target) & (target < penalty.upper) & (target != 0)
        sign = np.sign(target)
        w = np.where(is_free, w, target)
        if is_free.any():
            slope = subproblem.compute_gradient(w) + sign * penalty.l1
            _, step, _ = lapack.dposv(gram[is_free][:, is_free], slope[is_free])
            w[is_free] -= step
        # A second step in the same state refines the first, to the accuracy of QR.
        state = np.where(is_free, np.copysign(np.inf, sign), target)
        if previous_state is not None and (state == previous_state).all():
            return np.clip(w, penalty.lower, penalty.upper)
        previous_state = state
        gradient = subproblem.compute_gradient(w)
    return None
