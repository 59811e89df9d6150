"""The choice of route for a search over penalties, and the refit on all rows."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from sklearn_gdlr._data.dataset import LocalDataset
from sklearn_gdlr._linalg.array_api import Floats
from sklearn_gdlr._linalg.rank import RankAmbiguity
from sklearn_gdlr._model_selection.folds import (
    compute_kfold_statistics,
    compute_split_statistics,
)
from sklearn_gdlr._model_selection.grids import compute_grids
from sklearn_gdlr._model_selection.scoring import (
    FoldScores,
    Grids,
    score_dual_leave_one_out,
    score_leave_one_out,
    score_rows,
    score_split,
)
from sklearn_gdlr._model_selection.small_table import is_small_table, score_small_table
from sklearn_gdlr._model_selection.splits import Splits
from sklearn_gdlr._objectives.problem import Problem
from sklearn_gdlr._solvers.config import SolverConfig
from sklearn_gdlr._solvers.direct.spectrum import GramSpectrum, decompose_gram
from sklearn_gdlr._solvers.path import is_ridge_path, solve_path
from sklearn_gdlr._solvers.plan import can_factor, should_decompose_gram
from sklearn_gdlr._solvers.result import FitResult, Status
from sklearn_gdlr._solvers.solve import solve_problem


class Search(NamedTuple):
    """A search whose grids are known. Iterating over `batches` scores the splits."""

    problem: Problem  # with the statistics of all rows, if the route has them
    grids: Grids
    ambiguity: RankAmbiguity  # of the directions that an automatic grid omits
    batches: Iterable[FoldScores]
    spectrum: GramSpectrum | None = None

    def refit_best(self, l1_index: int, l2_index: int) -> tuple[Floats, FitResult]:
        """Return the path through the chosen penalties, and the fit at them."""
        l1_grid, l2_grid = self.grids
        if self.spectrum:
            parameterization = self.spectrum.parameterization
            model = self.spectrum.solve_refined(l2_grid[l2_index])
            result = FitResult(
                status=Status.CONVERGED,
                model=model,
                losses=np.empty(0),
                mean=parameterization.user_mean,
                std=parameterization.user_std,
                previous_model=model,
            )
            return self.spectrum.solve_path(l2_grid), result
        if len(l1_grid) > 1:
            path = solve_path(self.problem, l1_grid, l2_grid[[l2_index]])[:, 0]
            start = path[l1_index]
        else:
            path = solve_path(self.problem, l1_grid, l2_grid)[0]
            start = path[l2_index]
        problem = self.problem.replace_penalties(l1_grid[l1_index], l2_grid[l2_index])
        return path, solve_problem(problem, SolverConfig(start))


def start_search(
    problem: Problem, splits: Splits, l1_grid: Floats | None, l2_grid: Floats | None
) -> Search:
    """Choose the cheapest route that is accurate. A grid of None is automatic."""
    dataset = problem.get_rows()
    local = dataset.get_local()
    is_ridge = is_ridge_path(problem, l1_grid)
    batches: Iterable[FoldScores]

    if local and is_ridge:
        search = _start_gram_search(problem, local, splits, l2_grid)
        if search:
            return search
    if local and not can_factor(dataset):
        grids, ambiguity = _complete_grids(problem, l1_grid, l2_grid)
        batches = score_rows(problem, local, grids, splits)
    elif is_ridge and _has_closed_form(problem, splits):
        problem = problem.add_statistics()
        grids, ambiguity = _complete_grids(problem, l1_grid, l2_grid)
        errors = score_leave_one_out(problem, grids[1])
        batches = [FoldScores(errors, has_small_fold=True)]
    elif local and local.row_count < local.feature_count:
        # Wide statistics are as large as their rows, so merging saves nothing.
        problem = problem.add_statistics()
        grids, ambiguity = _complete_grids(problem, l1_grid, l2_grid)
        batches = score_rows(problem._replace(statistics=None), local, grids, splits)
    else:
        if splits.kfold_count:
            statistics, pairs = compute_kfold_statistics(dataset, splits.kfold_count)
        else:
            statistics, pairs = compute_split_statistics(dataset, splits)
        problem = problem._replace(statistics=statistics)
        grids, ambiguity = _complete_grids(problem, l1_grid, l2_grid)
        batches = (score_split(problem, grids, *pair) for pair in pairs)
    return Search(problem, grids, ambiguity, batches)


def _start_gram_search(
    problem: Problem,
    dataset: LocalDataset,
    splits: Splits,
    l2_grid: Floats | None,
) -> Search | None:
    """Search over L2 penalties with the spectrum of a Gram matrix, or decline."""
    has_closed_form = _has_closed_form(problem, splits)
    is_tall = dataset.row_count >= dataset.feature_count
    if has_closed_form and is_tall:
        return None  # the statistics give the leverages
    is_small = is_tall and is_small_table(dataset) and _has_fixed_scale(problem)
    if not (is_small or should_decompose_gram(dataset)):
        return None
    spectrum = decompose_gram(problem, l2_grid)
    if spectrum is None or (is_small and len(spectrum.values) < dataset.feature_count):
        return None
    grids, ambiguity = _complete_grids(problem, np.zeros(1), l2_grid, spectrum)
    batches: Iterable[FoldScores]
    # A single row has no other rows to predict it.
    if has_closed_form and spectrum.is_interpolating and len(spectrum.values) > 1:
        errors = score_dual_leave_one_out(spectrum, grids[1])
        batches = [FoldScores(errors, has_small_fold=True)]
    elif is_small:
        batches = score_small_table(problem, dataset, spectrum, grids, splits)
    else:
        batches = score_rows(problem, dataset, grids, splits)
    return Search(problem, grids, ambiguity, batches, spectrum)


def _has_fixed_scale(problem: Problem) -> bool:
    """Return whether `penalty_scale` is the same in every fold."""
    return not isinstance(problem.regularization.scale, str)


def _has_closed_form(problem: Problem, splits: Splits) -> bool:
    """Return whether the errors of a ridge path follow from the fit on all rows."""
    return splits.is_leave_one_out and _has_fixed_scale(problem)


def _complete_grids(
    problem: Problem,
    l1_grid: Floats | None,
    l2_grid: Floats | None,
    spectrum: GramSpectrum | None = None,
) -> tuple[Grids, RankAmbiguity]:
    if l1_grid is not None and l2_grid is not None:
        return (l1_grid, l2_grid), RankAmbiguity()
    l1_auto, l2_auto, ambiguity = compute_grids(problem, spectrum)
    l1_grid = l1_auto if l1_grid is None else l1_grid
    l2_grid = l2_auto if l2_grid is None else l2_grid
    return (l1_grid, l2_grid), ambiguity
