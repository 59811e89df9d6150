"""The eigenpairs that a linear system needs, by the Lanczos iteration."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import eigh_tridiagonal

from sklearn_gdlr._linalg.array_api import Floats

_MAX_RELATIVE_RESIDUAL = 1e-13


def compute_ritz_pairs(
    multiply_matrix: Callable[[Floats], Floats], right: Floats, max_count: int
) -> tuple[Floats, Floats] | None:
    """Return ascending Ritz values and their vectors, or None without convergence.

    They solve (A + λ)·x = `right` for a positive semidefinite A and every λ ≥ 0, since
    the Krylov space does not depend on λ, and λ = 0 converges last.
    """
    norm = np.linalg.norm(right)
    if not norm:
        return None
    basis = np.empty((max_count, len(right)))
    diagonal = np.empty(max_count)
    subdiagonal = np.empty(max_count)
    vector = right
    relative_residual = 1.0
    pivot = np.inf  # of the LDLᵀ factorization of the tridiagonal matrix
    for index in range(max_count):
        basis[index] = vector / norm
        known = basis[: index + 1]
        vector = multiply_matrix(basis[index])
        diagonal[index] = basis[index] @ vector
        pivot = diagonal[index] - norm**2 / pivot
        if not pivot > 0:
            return None
        for _ in range(2):  # Gram-Schmidt needs a second pass to be orthogonal
            vector = vector - (known @ vector) @ known
        norm = np.linalg.norm(vector)
        subdiagonal[index] = norm
        relative_residual *= norm / pivot
        if relative_residual <= _MAX_RELATIVE_RESIDUAL:
            values, rotation = eigh_tridiagonal(
                diagonal[: index + 1], subdiagonal[:index]
            )
            return values, known.T @ rotation
    return None
