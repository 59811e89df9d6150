"""The held-out RMS error of each penalty on each split, averaged over the targets."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from sklearn_gdlr._data.block import Block, multiply_design
from sklearn_gdlr._data.dataset import LocalDataset
from sklearn_gdlr._data.prediction import predict_block
from sklearn_gdlr._linalg.array_api import Floats, move_to_device, move_to_host
from sklearn_gdlr._linalg.vectors import compute_column_norms
from sklearn_gdlr._model_selection.folds import (
    Split,
    Statistics,
    compute_group_statistics,
)
from sklearn_gdlr._objectives.problem import Problem
from sklearn_gdlr._solvers.direct.spectrum import GramSpectrum
from sklearn_gdlr._solvers.path import (
    RidgeSegment,
    generate_ridge_segments,
    solve_path,
    solve_path_from_rows,
)

type Grids = tuple[Floats, Floats]

_MIN_LEVERAGE_COMPLEMENT = 1e-6  # below it, the leave-one-out formula cancels
MIN_PICKLED_FOLD_SIZE = 5  # the error of a smaller test fold reveals its targets
_MAX_ROW_WEIGHT_FRACTION = 0.9  # beyond it, the error of a fold is that of one row


class FoldScores(NamedTuple):
    """The errors of one or more splits."""

    errors: Floats  # (n_folds, n_l1, n_l2)
    has_small_fold: bool  # whether a test fold has too few rows to pickle its error


def score_split(
    problem: Problem, grids: Grids, train: Statistics, test: Statistics
) -> FoldScores:
    """Score one split from the statistics of its two sides."""
    errors = score_statistics(problem, grids, train, test)
    has_small_fold = False
    if test and test.weight:
        weights = test.weights
        has_small_fold = _is_fold_small(weights.row_count, weights.effective_row_count)
    return FoldScores(errors[None], has_small_fold)


def has_few_rows(weight_fractions: Floats) -> bool:
    """Return whether a test fold with these row weights, which sum to 1, is small."""
    row_count = int(np.count_nonzero(weight_fractions))
    return _is_fold_small(row_count, 1 / np.sum(weight_fractions**2))


def _is_fold_small(row_count: float, effective_row_count: float) -> bool:
    """Return whether few rows have positive weight, or one has nearly all of it."""
    is_dominated = effective_row_count < _MAX_ROW_WEIGHT_FRACTION**-2
    return bool(row_count < MIN_PICKLED_FOLD_SIZE or is_dominated)


def score_statistics(
    problem: Problem, grids: Grids, train: Statistics, test: Statistics
) -> Floats:
    """Return the errors of one split, which are NaN if either side has no weight."""
    shape = tuple(map(len, grids))
    if not (train and test and train.weight and test.weight):
        return np.full(shape, np.nan)
    models = solve_path(problem._replace(rows=None, statistics=train), *grids)
    errors = test.compute_rms_error(models.reshape(-1, *models.shape[2:]))
    return pool_targets(errors).reshape(shape)


def score_rows(
    problem: Problem, dataset: LocalDataset, grids: Grids, splits: Iterable[Split]
) -> Iterator[FoldScores]:
    """Yield the errors of each split, from its rows and not from merged statistics."""
    for split in splits:
        train, test = (dataset.select_rows(np.sort(rows)) for rows in split)
        errors = np.full(tuple(map(len, grids)), np.nan)
        has_small_fold = False
        if train.total_weight and test.total_weight:
            models = solve_path_from_rows(problem._replace(rows=train), *grids)
            block = test.get_block()
            fractions = move_to_host(block.normalize_weight(test.total_weight))
            has_small_fold = has_few_rows(
                np.broadcast_to(fractions, (test.row_count, 1))
            )
            errors = _score_models(test, models)
        yield FoldScores(errors[None], has_small_fold)


def compute_rms_errors(dataset: LocalDataset, models: Floats) -> Floats:
    """Return the weighted RMS error of each column: k for each model, side by side."""
    models = move_to_device(models, dataset.X)
    total_weight = dataset.total_weight

    def compute_block_norms(block: Block) -> Floats:
        predictions = move_to_host(predict_block(block.X, models))
        predictions = predictions.reshape(len(predictions), -1, dataset.target_count)
        residuals = predictions - move_to_host(block.y)[:, None]
        root = np.sqrt(move_to_host(block.normalize_weight(total_weight)))
        return compute_column_norms(root * residuals.reshape(len(residuals), -1))

    width = models.shape[1]
    return dataset.reduce_blocks(compute_block_norms, np.hypot, scratch_columns=width)


def _score_models(test: LocalDataset, models: Floats) -> Floats:
    """Return the error of each model in a stack of shape (n_l1, n_l2, d + 1, k)."""
    stacked = np.moveaxis(models, 2, 0).reshape(test.feature_count + 1, -1)
    norms = compute_rms_errors(test, stacked)
    return pool_targets(norms.reshape(*models.shape[:2], -1))


def score_leave_one_out(problem: Problem, l2_grid: Floats) -> Floats:
    """Return each row's error under ridge regression: residual / (1 - leverage)."""
    dataset = problem.get_rows()
    segments = list(generate_ridge_segments(problem, l2_grid))

    def score_block(block: Block) -> Floats:
        errors = np.empty((block.X.shape[0], len(l2_grid)))
        for segment in segments:
            errors[:, segment.indices] = _score_segment(block, segment)
        return errors

    width = dataset.feature_count + len(l2_grid) * (2 + dataset.target_count)
    errors = np.concatenate(dataset.collect_blocks(score_block, scratch_columns=width))
    rows = np.arange(dataset.count_rows())
    for row in np.flatnonzero(np.isinf(errors).any(axis=1)):
        pair = compute_group_statistics(dataset, [np.delete(rows, row), rows[[row]]])
        errors[row] = score_statistics(problem, (np.zeros(1), l2_grid), *pair)[0]
    return errors[:, None]


def score_dual_leave_one_out(spectrum: GramSpectrum, l2_grid: Floats) -> Floats:
    """Return each row's error under ridge regression, for independent wide rows."""
    return pool_targets(spectrum.compute_leave_one_out_residuals(l2_grid))[:, None]


def _score_segment(block: Block, segment: RidgeSegment) -> Floats:
    """Return NaN for a row without weight, and infinity for one that needs a refit."""
    parameterization = segment.parameterization
    count, d, k = segment.thetas[:, :-1].shape
    block = parameterization.transform.bind_block(d, block.X).transform_block(block)
    basis = parameterization.extend_directions(segment.basis)
    whitened = move_to_host(multiply_design(block.X, basis))
    weight = move_to_host(block.normalize_weight(parameterization.total_weight))
    leverage = weight * (whitened**2 @ segment.shrinkage.T + parameterization.constant)
    predictions = move_to_host(
        multiply_design(block.X, np.hstack(list(segment.thetas)))
    )
    residuals = predictions.reshape(-1, count, k) - move_to_host(block.y)[:, None]
    errors = pool_targets(residuals * parameterization.y_unit) / (1 - leverage)
    errors[~(1 - leverage > _MIN_LEVERAGE_COMPLEMENT)] = np.inf
    return np.where(weight > 0, errors, np.nan)


def pool_targets(errors: Floats) -> Floats:
    """Return the root mean square over the last axis."""
    return np.hypot.reduce(np.abs(errors), axis=-1) / np.sqrt(errors.shape[-1])
