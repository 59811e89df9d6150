"""The choice of penalties from their held-out errors."""

import numpy as np

from sklearn_gdlr._linalg.array_api import Floats
from sklearn_gdlr._model_selection.scoring import Grids

_TIE_TOLERANCE = 1e-12


def select_penalties(errors: Floats, grids: Grids, rule: str) -> tuple[int, int]:
    """Return an index into each grid, from RMS errors of shape (n_folds, n_l1, n_l2).

    The one-standard-error rule is that of Breiman et al. (1984).
    """
    scored = errors[~np.isnan(errors).all(axis=(1, 2))]
    fold_count = len(scored)
    if not fold_count:
        raise ValueError(
            "No split of cv has weight in both its training and its test rows. "
            "Sample weights must contain a non-zero number on each side."
        )
    # Norms order the penalties as mean squares do, and cannot overflow.
    norms = np.hypot.reduce(scored, axis=0)
    min_norm = np.nanmin(norms)
    tie_limit = min_norm * (1 + _TIE_TOLERANCE)
    l1_index, l2_index = np.argwhere(norms <= tie_limit)[0]
    if rule == "minimum":
        return int(l1_index), int(l2_index)

    if fold_count < 2:
        raise ValueError(
            "selection_rule='one_standard_error' needs at least 2 splits with weight "
            "on both sides, but cv has 1. Use more splits, or selection_rule='minimum'."
        )
    fold_errors = scored[:, l1_index, l2_index] / (min_norm or 1.0)
    relative_squares = fold_count * fold_errors**2  # their mean is 1
    relative_standard_error = relative_squares.std(ddof=1) / np.sqrt(fold_count)
    limit = tie_limit * np.sqrt(1 + relative_standard_error)
    l1_indices, l2_indices = np.nonzero(norms <= limit)
    l1_grid, l2_grid = grids
    # A user's grid can have any order. The last key of lexsort decides first.
    strongest = np.lexsort((l2_grid[l2_indices], l1_grid[l1_indices]))[-1]
    return int(l1_indices[strongest]), int(l2_indices[strongest])
