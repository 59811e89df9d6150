"""One epoch of mini-batch steps, with few Python operations per step."""

import numpy as np
from scipy.linalg import blas
from scipy.sparse import csr_array, issparse

from sklearn_gdlr._data.block import get_operations
from sklearn_gdlr._data.dataset import LocalDataset
from sklearn_gdlr._linalg.array_api import (
    Array,
    Floats,
    Indices,
    move_to_device,
    move_to_host,
)
from sklearn_gdlr._objectives.parameterization import Parameterization
from sklearn_gdlr._objectives.penalty import Penalty

_BLOCK_SIZE = 2**17  # values gathered at once
_MIN_SPARSE_BLOCK_ROWS = 128
_FUSED_ROW_COUNT = 48
_MAX_RECORDED_STEPS = 20_000  # a plot cannot resolve more


class Epoch:
    """Visits each row once, in a new order each time if there is a `generator`.

    Weights count relative to their mean. With `scale_last_batch`, a short last batch
    takes a proportionally short step, so that every row counts equally.
    """

    def __init__(
        self,
        dataset: LocalDataset,
        parameterization: Parameterization,
        batch_size: int,
        generator: np.random.Generator | None,
        *,
        scale_last_batch: bool,
    ) -> None:
        self._dataset = dataset
        self._parameterization = parameterization
        self._transform = parameterization.transform.bind_block(
            dataset.feature_count, dataset.X
        )
        self._batch_size = min(batch_size, dataset.row_count)
        self._generator = generator
        self._scale_last_batch = scale_last_batch
        self._mean_weight = parameterization.total_weight / dataset.row_count

    def visit_rows(
        self, theta: Floats, learning_rate: float, steps: list[Floats] | None
    ) -> Floats:
        """Return θ after one step on each batch. Append the iterates to any `steps`."""
        size = self._batch_size
        m = self._dataset.row_count
        generator = self._generator
        order = np.arange(m) if generator is None else generator.permutation(m)
        height = self._choose_block_height()
        stop = m - m % size
        if steps is not None and len(steps) < _MAX_RECORDED_STEPS:
            height = min(height, size * (m // size // _MAX_RECORDED_STEPS + 1))
        parts = np.split(order[:stop], range(height, stop, height))
        blocks = [(rows, size, learning_rate) for rows in parts]
        remainder = m - stop
        if remainder:
            factor = remainder / size if self._scale_last_batch else 1.0
            blocks.append((order[stop:], remainder, factor * learning_rate))

        theta = theta.copy()
        for rows, batch_size, rate in blocks:
            self._visit_block(rows, batch_size, theta, rate)
            if steps is not None:
                steps.append(theta.copy())
        return theta

    def _choose_block_height(self) -> int:
        """Return how many rows to gather at once: a whole number of batches."""
        size = self._batch_size
        width = self._dataset.feature_count
        if size < _FUSED_ROW_COUNT:
            width += _FUSED_ROW_COUNT
        min_height = _MIN_SPARSE_BLOCK_ROWS if self._dataset.is_sparse else 0
        return max(_BLOCK_SIZE // width, min_height, size) // size * size

    def _visit_block(
        self, rows: Indices, size: int, theta: Floats, rate: float
    ) -> None:
        """Step through `rows` in batches of `size`, updating `theta` in place."""
        block = self._transform.transform_block(self._dataset.take_block(rows))
        X, used = _build_design_matrix(block.X, self._parameterization.constant)
        step = block.normalize_weight(self._mean_weight) * (rate / size)
        penalty = self._parameterization.penalty
        used_penalty = penalty.select_rows(used)
        values = theta[used]
        first = 0
        decay = 1 - rate * used_penalty.l2_root**2

        is_linear = penalty.is_smooth and (decay[:-1] == decay[0]).all()
        if is_linear and isinstance(X, np.ndarray) and 4 * size <= _FUSED_ROW_COUNT:
            values, first = _take_fused_steps(X, block.y, step, size, values, decay)
        values = _take_steps(X, block.y, step, size, values, used_penalty, rate, first)
        if issparse(block.X) and (penalty.has_l2 or not penalty.is_smooth):
            theta[:] = _apply_penalty_steps(theta, penalty, rate, len(rows) // size)
        theta[used] = values


def _take_steps(
    X: Array,
    y: Array,
    step: Array,
    size: int,
    theta: Floats,
    penalty: Penalty,
    rate: float,
    first_row: int,
) -> Floats:
    """Take one step for each batch, from `first_row` on."""
    theta = move_to_device(theta, y)
    decay = move_to_device(1 - rate * penalty.l2_root**2, y)
    if not penalty.is_smooth:
        penalty = penalty.map_arrays(lambda array: move_to_device(array, y))
    for start in range(first_row, X.shape[0], size):
        rows = slice(start, start + size)
        batch = X[rows, :]
        error = batch @ theta - y[rows, :]
        error *= step if isinstance(step, float) else step[rows, :]
        theta = (decay * theta if penalty.has_l2 else theta) - batch.T @ error
        theta = penalty.apply_proximal_operator(theta, rate)
    return move_to_host(theta)


def _take_fused_steps(
    X: Floats, y: Floats, step: Array, size: int, theta: Floats, decay: Floats
) -> tuple[Floats, int]:
    """Take the steps of `_take_steps` for many small batches at a time.

    A step changes the error of a later row in proportion to the inner product of the
    two rows, so the errors solve one triangular system. Also return the number of
    rows processed.
    """
    step_count = _FUSED_ROW_COUNT // size
    height = step_count * size
    stop = len(X) - len(X) % height
    batch_index = np.arange(height) // size
    lag = batch_index[:, None] - batch_index - 1
    X = X[:stop].reshape(-1, height, X.shape[1])
    y = y[:stop].reshape(-1, height, y.shape[1])
    step = step if isinstance(step, float) else step[:stop].reshape(-1, height, 1)
    updates = X * step

    if (decay == 1).all():
        coupling = updates @ X.mT
    else:  # the coefficients decay at each step, and the intercept does not
        coupling = (updates[..., :-1] @ X.mT[:, :-1]) * decay[0] ** np.maximum(lag.T, 0)
        coupling += updates[..., -1:] * X.mT[:, -1:]
        X = X * decay.T ** batch_index[:, None]
        updates *= decay.T ** (step_count - 1 - batch_index)[:, None]
    if size > 1:
        coupling *= lag.T >= 0
    decay = decay**step_count
    groups = zip(X, y, coupling.mT, updates.mT, strict=True)
    for rows, targets, system, update in groups:
        error = blas.dtrsm(1.0, system, rows.dot(theta) - targets, lower=1, diag=1)
        theta = decay * theta - update.dot(error)
    return theta, stop


def _apply_penalty_steps(
    theta: Floats, penalty: Penalty, rate: float, step_count: int
) -> Floats:
    """Apply `step_count` steps in closed form, to parameters that no row uses."""
    shrinkage = rate * penalty.l2_root**2
    decay = (1 - shrinkage) ** step_count
    if penalty.is_smooth:
        return decay * theta
    log_decay = step_count * np.log1p(-np.minimum(shrinkage, 1))
    geometric_sum = -np.expm1(log_decay) / shrinkage
    total_step = rate * np.where(shrinkage > 0, geometric_sum, step_count)
    return penalty.apply_proximal_operator(decay * theta, total_step)


def _build_design_matrix(X: Array, constant: float) -> tuple[Array, Indices | slice]:
    """Append the intercept's column. Also return the parameters that X uses."""
    if not issparse(X):
        return get_operations(X).append_column(X, constant), slice(None)
    row_count, d = X.shape
    used, columns = np.unique(X.indices, return_inverse=True)
    X = csr_array((X.data, columns, X.indptr), shape=(row_count, len(used)))
    if row_count * len(used) <= 2 * _BLOCK_SIZE:
        X = X.toarray()
    return get_operations(X).append_column(X, constant), np.concatenate([used, [d]])
