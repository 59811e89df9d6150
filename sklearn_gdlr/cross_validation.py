"""Linear regression with its penalties chosen by cross-validation."""

from collections.abc import Iterable, Iterator
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import MultiOutputMixin
from sklearn.model_selection import LeaveOneOut, check_cv

from sklearn_gdlr import _diagnostics
from sklearn_gdlr._base import fit_atomically
from sklearn_gdlr._callbacks import FitReporter
from sklearn_gdlr._data.dask import is_dask
from sklearn_gdlr._linalg.array_api import (
    Floats,
    is_device_array,
    move_to_device,
    move_to_host,
)
from sklearn_gdlr._linear_model import BaseLinearRegressor
from sklearn_gdlr._model_selection.folds import (
    Split,
    compute_kfold_statistics,
    compute_split_statistics,
)
from sklearn_gdlr._model_selection.grids import compute_grids, validate_grid
from sklearn_gdlr._model_selection.scoring import (
    Grids,
    score_leave_one_out,
    score_rows,
    score_statistics,
)
from sklearn_gdlr._objectives.problem import Problem
from sklearn_gdlr._parameters import PENALTY_CONSTRAINTS, build_regularization
from sklearn_gdlr._sklearn_compat import Interval, StrOptions
from sklearn_gdlr._solvers.base import SolverConfig
from sklearn_gdlr._solvers.iteration import run_solver
from sklearn_gdlr._solvers.path import solve_path
from sklearn_gdlr._solvers.selection import can_factor, select_solver
from sklearn_gdlr._statistics.sufficient import MAX_FACTOR_FEATURES
from sklearn_gdlr._validation import validate_groups, validate_input

_GRID_CONSTRAINTS = [
    Interval(Real, 0, None, closed="left"),
    "array-like",
    StrOptions({"auto"}),
]
_TIE_TOLERANCE = 1e-12


class GDLinearRegressionCV(MultiOutputMixin, BaseLinearRegressor):
    """Ridge, lasso or elastic net, tuned by cross-validation in one pass.

    It gives the scores, the choice and the model of ``GridSearchCV`` over
    `GDLinearRegression` with mean squared error. The default is a tuned ridge.

    Parameters
    ----------
    l1_regularization : float, list of float or "auto", default=0.0
        The L1 penalties to try. "auto" is a logarithmic grid in the data's units.
    l2_regularization : float, list of float, "auto" or None, default=None
        The L2 penalties to try. None is "auto" without an L1 penalty, and else 0.
    penalty_scale, coef_bounds, fit_intercept, positive
        As in `GDLinearRegression`.
    cv : int, cross-validation splitter or iterable of splits, default=5
        A number means ``KFold`` without shuffling. ``LeaveOneOut()`` with an L2
        penalty alone uses the closed form.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    l1_regularization_, l2_regularization_ : float
        The chosen penalties.
    l1_regularization_grid_, l2_regularization_grid_ : ndarray
        The penalties that were tried.
    mse_path_ : ndarray of shape (n_l1, n_l2, n_folds)
        The weighted mean squared error on each test fold. It is NaN for a fold
        without weight, which does not count.
    coef_, intercept_ : ndarray
        The fit on all rows with the chosen penalties.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had names.

    Examples
    --------
    >>> from sklearn.datasets import make_regression
    >>> from sklearn_gdlr import GDLinearRegressionCV
    >>> X, y = make_regression(100, 20, n_informative=2, noise=5, random_state=0)
    >>> model = GDLinearRegressionCV(l1_regularization=[0.01, 1, 100]).fit(X, y)
    >>> model.l1_regularization_, model.mse_path_.shape
    (1.0, (3, 1, 5))
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "l1_regularization": _GRID_CONSTRAINTS,
        "l2_regularization": [*_GRID_CONSTRAINTS, None],
        **PENALTY_CONSTRAINTS,
        "cv": ["cv_object"],
        "fit_intercept": ["boolean"],
        "verbose": ["verbose"],
    }

    def __init__(
        self,
        *,
        l1_regularization: Any = 0.0,
        l2_regularization: Any = None,
        penalty_scale: Any = None,
        coef_bounds: Any = None,
        cv: Any = 5,
        fit_intercept: bool = True,
        positive: bool = False,
        verbose: bool = False,
    ) -> None:
        self.l1_regularization = l1_regularization
        self.l2_regularization = l2_regularization
        self.penalty_scale = penalty_scale
        self.coef_bounds = coef_bounds
        self.cv = cv
        self.fit_intercept = fit_intercept
        self.positive = positive
        self.verbose = verbose

    @fit_atomically
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        **params: Any,
    ) -> Self:
        """Score each penalty, and fit the best on all rows.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, \
n_features)
            The features.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts, in the fits and in the scores.
        groups : array-like of shape (n_samples,), default=None
            The labels that a splitter such as ``GroupKFold`` needs.
        **params : dict
            With metadata routing, what the callbacks ask for, such as `X_val`.

        Returns
        -------
        self : GDLinearRegressionCV
            The fitted estimator.
        """
        reporter = FitReporter(self, "fit", X, y, sample_weight, params)
        dataset = validate_input(X, y, sample_weight, estimator=self, reset=True)
        regularization = build_regularization(self, 0, 0)
        problem = Problem(dataset, None, self.fit_intercept, regularization)
        splitter, row_count = check_cv(self.cv), dataset.count_rows()
        groups = groups if groups is None else validate_groups(groups, X, row_count)
        # A splitter needs no values of X, and those of y only to stratify.
        labels = None if is_dask(y) else move_to_host(y) if is_device_array(y) else y
        arguments = np.broadcast_to(0, (row_count, 1)), labels, groups
        splits = map(partial(_validate_split, row_count), splitter.split(*arguments))
        is_leave_one_out = isinstance(splitter, LeaveOneOut)
        fold_count = 1 if is_leave_one_out else splitter.get_n_splits(*arguments)

        get_attributes = partial(self._convert_to_attributes, dataset)
        with (
            dataset.limit_blas_threads(),
            reporter.report_fit(fold_count, get_attributes),
        ):
            problem, grids, batches = self._score_splits(problem, splits, groups)
            errors = [np.empty((0, *map(len, grids)))]
            for batch in batches:
                errors.append(batch)
                reporter.advance_bar(f"Cross-validating {batch[0].size} penalties")
            self._store_best(problem, grids, np.concatenate(errors))
        return self

    def _score_splits(
        self, problem: Problem, splits: Iterable[Split], groups: Any
    ) -> tuple[Problem, Grids, Iterator[Floats]]:
        """Return the problem with statistics, the grids, and batches of fold errors."""
        dataset, regularization = problem.dataset, problem.regularization
        l1_grid, l2_grid = self._validate_grids()

        def complete_grids(problem: Problem) -> Grids:
            if l1_grid is not None and l2_grid is not None:
                return l1_grid, l2_grid
            l1_auto, l2_auto, ambiguity = compute_grids(problem)
            _diagnostics.warn_on_ambiguous_rank(self, ambiguity)
            return (
                l1_auto if l1_grid is None else l1_grid,
                l2_auto if l2_grid is None else l2_grid,
            )

        if not can_factor(dataset):
            if not (local := dataset.get_local()):
                raise ValueError(
                    f"Cross-validation on Dask is limited to {MAX_FACTOR_FEATURES:,} "
                    f"features, and X has {dataset.feature_count:,}. Call compute() "
                    "on X, or use GridSearchCV."
                )
            grids = complete_grids(problem)
            scores = score_rows(problem, local, grids, splits)
            return problem, grids, (errors[None] for errors in scores)
        has_l1 = l1_grid is None or l1_grid.tolist() != [0]
        is_ridge = regularization.is_smooth and not has_l1
        has_fixed_scale = not isinstance(regularization.scale, str)
        if isinstance(self.cv, LeaveOneOut) and is_ridge and has_fixed_scale:
            problem = problem._replace(statistics=problem.load_statistics())
            grids = complete_grids(problem)
            return problem, grids, iter([score_leave_one_out(problem, grids[1])])
        is_kfold = isinstance(self.cv, Integral) and groups is None
        if is_kfold and int(self.cv) <= dataset.count_rows():
            statistics, pairs = compute_kfold_statistics(dataset, int(self.cv))
        else:
            statistics, pairs = compute_split_statistics(dataset, splits)
        problem = problem._replace(statistics=statistics)
        grids = complete_grids(problem)
        batches = (score_statistics(problem, grids, *pair)[None] for pair in pairs)
        return problem, grids, batches

    def _validate_grids(self) -> tuple[Floats | None, Floats | None]:
        l1_grid = validate_grid(self.l1_regularization, "l1_regularization")
        l2 = self.l2_regularization
        if l2 is None:
            l2 = 0.0 if l1_grid is None or l1_grid.any() else "auto"
        return l1_grid, validate_grid(l2, "l2_regularization")

    def _store_best(self, problem: Problem, grids: Grids, errors: Floats) -> None:
        """Choose by `errors`, of shape (n_folds, n_l1, n_l2), and fit on all rows."""
        if not len(scored := errors[~np.isnan(errors).all(axis=(1, 2))]):
            raise ValueError(
                "No split of cv has weight in both its training and its test rows. "
                "Sample weights must contain a non-zero number on each side."
            )
        mean = np.hypot.reduce(scored, axis=0)
        i, j = np.argwhere(mean <= np.nanmin(mean) * (1 + _TIE_TOLERANCE))[0]
        (l1_grid, l2_grid), reference = grids, problem.dataset.device_reference
        if len(l1_grid) > 1:
            path = solve_path(problem, l1_grid, l2_grid[[j]])[:, 0]
        else:
            path = solve_path(problem, l1_grid, l2_grid)[0]
        config = SolverConfig(path[i if len(l1_grid) > 1 else j])
        problem = problem.replace_penalties(l1_grid[i], l2_grid[j])
        _, solver = select_solver(problem, config)
        result = run_solver(solver, config.max_iter)
        self._store_model(problem.dataset, result.model, solver.parameterization)
        self.l1_regularization_ = float(l1_grid[i])
        self.l2_regularization_ = float(l2_grid[j])
        self.l1_regularization_grid_ = move_to_device(l1_grid, reference)
        self.l2_regularization_grid_ = move_to_device(l2_grid, reference)
        self.mse_path_ = move_to_device(np.moveaxis(errors, 0, -1) ** 2, reference)
        self._coef_path = move_to_device(path[:, :-1], reference)
        _diagnostics.warn_on_result(self, solver, result)


def _validate_split(row_count: int, split: Iterable[Any]) -> Split:
    train, test = (
        np.arange(row_count)[rows]
        if np.min(rows, initial=0) < 0 or np.asarray(rows).dtype == bool
        else np.asarray(rows, dtype=np.intp)
        for rows in split
    )
    if max(train.max(initial=0), test.max(initial=0)) >= row_count:
        raise ValueError(f"cv has a row index beyond the {row_count} rows of X.")
    return train, test
