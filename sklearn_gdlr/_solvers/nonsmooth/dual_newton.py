"""A semismooth Newton method on the dual, for wide data with an L2 penalty.

The dual variable is the residual r = y - X·w, which has a value for each row. Each
coefficient is a piecewise linear function of Xᵀr, so a step solves a system of that
size, however many coefficients are free (Li, Sun and Toh, 2018).
"""

import numpy as np
from scipy.linalg import lapack

from sklearn_gdlr._linalg.array_api import Floats
from sklearn_gdlr._objectives.penalty import Penalty

_MAX_ITERATIONS = 50
_MAX_HALVINGS = 40


def minimize_dual(
    X: Floats, y: Floats, penalty: Penalty, start: Floats, tol: float
) -> Floats | None:
    """Return the minimum of ‖X·w - y‖² / 2 + penalty(w), or None without convergence.

    `tol` bounds the norm of the dual gradient, r - (y - X·w).
    """
    inverse_l2 = penalty.l2_root**-2

    def compute_coefficients(correlation: Floats) -> Floats:
        return penalty.apply_proximal_operator(correlation * inverse_l2, inverse_l2)

    residual = y - X @ start
    correlation = residual @ X
    w = compute_coefficients(correlation)
    for _ in range(_MAX_ITERATIONS):
        gradient = residual - y + X @ w
        if np.linalg.norm(gradient) <= tol:
            return w
        is_free = (penalty.lower < w) & (w < penalty.upper)
        is_free &= (w != 0) | (penalty.l1 == 0)
        scaled = X.T[is_free]
        scaled /= penalty.l2_root[is_free, None]
        hessian = scaled.T @ scaled + np.eye(len(X))
        _, step, info = lapack.dposv(hessian, -gradient)
        if info:
            return None
        correlation_step = step @ X
        # The slope, unlike the dual cost, does not cancel near the minimum.
        max_slope = -(gradient @ step) / 2
        length = 1.0
        for _ in range(_MAX_HALVINGS):
            w = compute_coefficients(correlation + length * correlation_step)
            slope = (residual + length * step - y) @ step + correlation_step @ w
            if slope <= max_slope:
                break
            length /= 2
        else:
            return None
        residual = residual + length * step
        correlation = residual @ X
        w = compute_coefficients(correlation)
    return None
