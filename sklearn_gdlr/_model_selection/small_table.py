"""Ridge errors on a small dense table, where setting up each fold is the main cost.

The folds share the design of all rows, which has passed the tests of `decompose_gram`.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy.linalg import lapack

from sklearn_gdlr._data.dataset import LocalDataset
from sklearn_gdlr._linalg.array_api import Floats
from sklearn_gdlr._linalg.vectors import compute_column_norms
from sklearn_gdlr._model_selection.folds import Split
from sklearn_gdlr._model_selection.scoring import (
    FoldScores,
    Grids,
    has_few_rows,
    pool_targets,
    score_rows,
)
from sklearn_gdlr._objectives.problem import Problem
from sklearn_gdlr._solvers.direct.spectrum import GramSpectrum, solve_shifted

_MAX_SIZE = 2**15  # values in X and y
_MAX_ROW_COUNT = 2**12


def is_small_table(dataset: LocalDataset) -> bool:
    """Return whether the rows are dense, on the host, and cheap to copy."""
    size = dataset.row_count * (dataset.feature_count + dataset.target_count)
    is_small = size <= _MAX_SIZE and dataset.row_count <= _MAX_ROW_COUNT
    return is_small and not dataset.is_sparse and dataset.device_reference is None


def score_small_table(
    problem: Problem,
    dataset: LocalDataset,
    spectrum: GramSpectrum,
    grids: Grids,
    splits: Iterable[Split],
) -> Iterator[FoldScores]:
    """Yield the errors of each split. An ill-conditioned one goes to `score_rows`."""
    design = spectrum.design
    features = design.multiply_coefficients(np.eye(dataset.feature_count))
    table = np.hstack([features, design.targets])
    for split in splits:
        scores = _score_split(spectrum, table, grids[1], split)
        if scores:
            yield scores
        else:
            yield from score_rows(problem, dataset, grids, [split])


def _score_split(
    spectrum: GramSpectrum, table: Floats, l2_grid: Floats, split: Split
) -> FoldScores | None:
    """Score from `table`, the centered and weighted [X | y], or decline."""
    parameterization = spectrum.parameterization
    d = len(spectrum.vectors)
    train, test = split
    train_root = spectrum.design.root[train]
    test_root = spectrum.design.root[test]
    train_weight = np.sum(train_root**2)
    test_weight = np.sum(test_root**2)
    if not (train_weight and test_weight):
        return None
    train_rows = table[train]
    mean = parameterization.constant * (train_root.T @ train_rows) / train_weight
    train_rows -= train_root * mean
    gram = train_rows.T @ train_rows
    values, vectors, info = lapack.dsyevd(gram[:d, :d])
    if info or values[0] < spectrum.min_resolved_value:
        return None

    shifts = l2_grid / parameterization.total_weight
    coefficients = solve_shifted(values, vectors, gram[:d, d:], shifts)
    test_rows = table[test] - test_root * mean
    predictions = test_rows[:, :d] @ coefficients
    residuals = predictions - np.tile(test_rows[:, d:], len(l2_grid))
    norms = compute_column_norms(residuals).reshape(len(l2_grid), -1)
    errors = pool_targets(norms * parameterization.y_unit) / np.sqrt(test_weight)
    return FoldScores(errors[None, None], has_few_rows(test_root**2 / test_weight))
