"""QR factorization of a least-squares problem, and triangular solves."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError, lapack, qr

from sklearn_gdlr._linalg.array_api import (
    Array,
    Floats,
    Indices,
    Mask,
    get_namespace,
    is_device_array,
)
from sklearn_gdlr._linalg.vectors import compute_column_norms

_QR_BLOCK_SIZE = 32


class RFactor(NamedTuple):
    """The problem X·w ≈ y, reduced by an orthogonal transformation.

    For every w, ‖X·w - y‖² = ‖features·w - targets‖² + residual_norm².
    """

    features: Floats  # (r, d)
    targets: Floats  # (r, k)
    pivots: Indices  # (r,): features[:, pivots] is upper triangular
    residual_norm: Floats  # (k,)

    @property
    def matrix(self) -> Floats:
        """[features | targets]."""
        return np.concatenate([self.features, self.targets], axis=1)

    def add_residual(self, norm: Floats) -> RFactor:
        """Return the factor with a further residual, orthogonal to its own."""
        return self._replace(residual_norm=np.hypot(self.residual_norm, norm))


def factor_qr(
    matrix: Floats, feature_count: int, priority: Floats | float | None = None
) -> RFactor:
    """Factor [X | y] by Householder QR, without any decision on rank.

    With a `priority`, it sorts the rows and pivots the standardized columns, each
    multiplied by its priority. That reveals the rank, and is stable for rows of very
    different sizes (Cox and Higham, 1998).
    """
    features = matrix[:, :feature_count]
    # Most columns have a nonzero in the first rows, which saves reading the others.
    is_used = features[:8].any(axis=0)
    if not is_used.all():
        is_used[~is_used] = features[:, ~is_used].any(axis=0)
    (columns,) = is_used.nonzero()
    if priority is not None and len(columns):
        # The index of a column breaks a tie, so that round-off does not.
        tie_break = np.linspace(1, 1 - 1e-4, feature_count)
        scale = compute_column_norms(features) / (priority * tie_break)
        standardized = features[:, columns] / scale[columns]
        order = np.argsort(-np.abs(standardized).max(axis=1), kind="stable")
        *_, pivots = qr(
            standardized[order], mode="raw", pivoting=True, check_finite=False
        )
        matrix = matrix[order]
        columns = columns[pivots]
    return factor_columns(matrix, feature_count, columns)


def factor_columns(matrix: Floats, feature_count: int, columns: Indices) -> RFactor:
    """Factor [X | y] by Householder QR of `columns`, in that order.

    The other columns of X are replaced by their projections on those.
    """
    rank = min(len(columns), len(matrix))
    if not rank:
        norms = compute_column_norms(matrix[:, feature_count:])
        features, targets = np.hsplit(matrix[:0], [feature_count])
        return RFactor(features, targets, columns[:0], norms)
    others = np.delete(np.arange(matrix.shape[1]), columns)
    # Unlike scipy.linalg.qr, these routines release the GIL.
    packed, tau, _ = _call_lapack(
        "dgeqrf", matrix.T[columns].T, _QR_BLOCK_SIZE * len(columns), overwrite_a=True
    )
    # A minimal workspace selects the unblocked algorithm, which suits few columns.
    workspace = len(others) if len(others) < 8 else 64 * (len(others) + 65)
    rotated, _ = _call_lapack(
        "dormqr", "L", "T", packed[:, :rank], tau, matrix.T[others].T, workspace
    )
    rows = np.empty((rank, matrix.shape[1]))
    rows[:, columns] = np.triu(packed[:rank])
    rows[:, others] = rotated[:rank]
    return RFactor(
        rows[:, :feature_count],
        rows[:, feature_count:],
        columns[:rank],
        compute_column_norms(rotated[rank:, others >= feature_count]),
    )


def append_rows(upper: Floats, targets: Floats, rows: Floats) -> tuple[Floats, Floats]:
    """Update a triangular system for more `rows`, whose targets are zero."""
    block_size = min(_QR_BLOCK_SIZE, len(upper))
    upper, vectors, reflectors = _call_lapack("dtpqrt", 0, block_size, upper, rows)
    zeros = np.zeros((len(rows), targets.shape[1]))
    targets, _ = _call_lapack(
        "dtpmqrt", 0, vectors, reflectors, targets, zeros, trans="T"
    )
    return upper, targets


def solve_upper(upper: Floats, right: Floats, *, transpose: bool = False) -> Floats:
    """Solve a nonsingular upper triangular system."""
    if not right.size:
        return right
    if upper.flags.c_contiguous:  # the transpose is in LAPACK's order, without a copy
        return _call_lapack("dtrtrs", upper.T, right, lower=1, trans=not transpose)[0]
    return _call_lapack("dtrtrs", upper, right, trans=transpose)[0]


def invert_upper(upper: Floats) -> Floats:
    """Invert a nonsingular upper triangular matrix."""
    return _call_lapack("dtrtri", upper)[0] if upper.size else upper


def invert_cholesky(matrix: Array) -> Array | None:
    """Return B with B·Bᵀ = matrix⁻¹, on any device, or None if it is singular."""
    try:
        if not is_device_array(matrix):
            return invert_upper(_call_lapack("dpotrf", matrix.T)[0])
        linalg = get_namespace(matrix).linalg  # the standard has no triangular inverse
        return linalg.inv(linalg.cholesky(matrix)).T
    except LinAlgError, RuntimeError:  # some libraries return NaN instead
        return None


def count_leading_true(mask: Mask) -> int:
    """Return the index of the first False, or the length."""
    return len(mask) if mask.all() else int(mask.argmin())


def _call_lapack(name: str, *args: object, **kwargs: object) -> list[Floats]:
    """Call a routine and check `info`. SciPy's wrappers have more overhead."""
    *results, info = getattr(lapack, name)(*args, **kwargs)
    if info:
        raise LinAlgError(f"LAPACK routine {name} returned info={info}.")
    return results
