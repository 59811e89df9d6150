"""QR factorization of a least-squares problem, and triangular solves."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError, lapack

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
    (columns,) = is_used.nonzero()
    if len(columns) < feature_count:
        is_used[~is_used] = features[:, ~is_used].any(axis=0)
        (columns,) = is_used.nonzero()
    if priority is not None and len(columns):
        # The index of a column breaks a tie, so that round-off does not.
        tie_break = 1 - np.arange(feature_count) * (1e-4 / feature_count)
        scale = compute_column_norms(features) / (priority * tie_break)
        standardized = features[:, columns] / scale[columns]
        order = np.argsort(-np.abs(standardized).max(axis=1), kind="stable")
        workspace = (_QR_BLOCK_SIZE + 2) * (len(columns) + 1)
        _, pivots, _, _ = _call_lapack("dgeqp3", standardized[order], workspace)
        matrix = matrix[order]
        columns = columns[pivots.astype(np.intp) - 1]
    elif len(columns) == feature_count:  # no column moves
        rotated = _triangularize_columns(np.array(matrix, order="F"), feature_count)
        return _split_rotated(
            rotated[:feature_count], rotated, columns[: len(matrix)], feature_count
        )
    return factor_columns(matrix, feature_count, columns)


def factor_columns(matrix: Floats, feature_count: int, columns: Indices) -> RFactor:
    """Factor [X | y] by Householder QR of `columns`, in that order.

    The other columns of X are replaced by their projections on those.
    """
    rank = min(len(columns), len(matrix))
    is_other = np.ones(matrix.shape[1], dtype=bool)
    is_other[columns] = False
    (others,) = is_other.nonzero()
    order = np.concatenate([columns, others])
    # The targets come last, and stay in their order.
    rotated = (
        _triangularize_columns(matrix.T[order].T, len(columns))
        if rank
        else matrix[:, order]
    )
    rows = np.empty((rank, len(order)))
    rows[:, order] = rotated[:rank]
    return _split_rotated(rows, rotated, columns[:rank], feature_count)


def _split_rotated(
    rows: Floats, rotated: Floats, pivots: Indices, feature_count: int
) -> RFactor:
    """Return the factor with these `rows`. The rest of `rotated` is residual."""
    residual_norm = compute_column_norms(rotated[len(rows) :, feature_count:])
    return RFactor(
        rows[:, :feature_count], rows[:, feature_count:], pivots, residual_norm
    )


def _triangularize_columns(matrix: Floats, column_count: int) -> Floats:
    """Rotate the rows to make the leading columns triangular. Omit any zero rows."""
    # Unlike scipy.linalg.qr, these routines release the GIL.
    workspace = _QR_BLOCK_SIZE * matrix.shape[1]
    count = min(column_count, len(matrix))
    if matrix.shape[1] <= 2 * count + _QR_BLOCK_SIZE:
        packed, _, _ = _call_lapack("dgeqrf", matrix, workspace, overwrite_a=True)
        return _clear_lower_triangle(packed[: matrix.shape[1]])
    # Factoring the many other columns too would cost more than rotating them.
    packed, tau, _ = _call_lapack("dgeqrf", matrix[:, :count], workspace)
    if count == len(matrix):  # Q is small, so one product applies it fastest
        rotated = _call_lapack("dorgqr", packed, tau, workspace)[0].T @ matrix
    else:
        rotated, _ = _call_lapack(
            "dormqr", "L", "T", packed, tau, matrix, 2 * workspace + 65 * 64
        )
    rotated[:, :count] = _clear_lower_triangle(packed)
    return rotated


def _clear_lower_triangle(matrix: Floats) -> Floats:
    """Return `np.triu(matrix)`, with a third of its overhead."""
    row_count, column_count = matrix.shape
    is_upper = np.arange(row_count)[:, None] <= np.arange(column_count)
    return np.where(is_upper, matrix, 0.0)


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


def factor_cholesky(matrix: Floats) -> Floats:
    """Return the upper triangular R with RᵀR = matrix, which is positive definite."""
    return _call_lapack("dpotrf", matrix.T)[0]


def solve_cholesky(upper: Floats, right: Floats) -> Floats:
    """Solve RᵀR·x = right, for R = `upper`."""
    return _call_lapack("dpotrs", upper, right)[0]


def invert_cholesky(matrix: Array) -> Array | None:
    """Return B with B·Bᵀ = matrix⁻¹, on any device, or None if it is singular."""
    try:
        if not is_device_array(matrix):
            return invert_upper(factor_cholesky(matrix))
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
