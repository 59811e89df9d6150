"""Linear regression with its penalties chosen by cross-validation."""

from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import get_config
from sklearn.base import MultiOutputMixin
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    process_routing,
)

from sklearn_gdlr._data.inputs.dask import check_row_pairing, is_dask, pin_row_order
from sklearn_gdlr._estimator import messages
from sklearn_gdlr._estimator.base import fit_atomically
from sklearn_gdlr._estimator.callbacks import FitReporter
from sklearn_gdlr._estimator.linear_model import BaseLinearRegressor
from sklearn_gdlr._estimator.parameters import PENALTY_CONSTRAINTS, build_regularization
from sklearn_gdlr._estimator.sklearn_compat import Interval, StrOptions
from sklearn_gdlr._estimator.state import ModelLayout, store_coef_path, store_model
from sklearn_gdlr._estimator.validation import validate_input
from sklearn_gdlr._linalg.array_api import Floats, move_to_device
from sklearn_gdlr._model_selection.grids import validate_grid
from sklearn_gdlr._model_selection.scoring import (
    MIN_PICKLED_FOLD_SIZE,
)
from sklearn_gdlr._model_selection.search import Search, start_search
from sklearn_gdlr._model_selection.selection import select_penalties
from sklearn_gdlr._model_selection.splits import Splits
from sklearn_gdlr._objectives.problem import Problem
from sklearn_gdlr._solvers.config import SolverConfig
from sklearn_gdlr._statistics.sufficient import MAX_FACTOR_FEATURES

_GRID_CONSTRAINTS = [
    Interval(Real, 0, None, closed="left"),
    "array-like",
    StrOptions({"auto"}),
]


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
    selection_rule : {"minimum", "one_standard_error"}, default="minimum"
        Choose the least mean error, or the strongest penalty whose mean error is
        within one standard error (over folds) of it. L1 decides before L2.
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
        without weight, which does not count. If a test fold has fewer than 5 rows, a
        pickle holds only the mean over folds, with shape (n_l1, n_l2, 1).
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

    # The splitter requests `groups`, if it uses them.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": False}
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "l1_regularization": _GRID_CONSTRAINTS,
        "l2_regularization": [*_GRID_CONSTRAINTS, None],
        **PENALTY_CONSTRAINTS,
        "cv": ["cv_object"],
        "selection_rule": [StrOptions({"minimum", "one_standard_error"})],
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
        selection_rule: str = "minimum",
        fit_intercept: bool = True,
        positive: bool = False,
        verbose: bool = False,
    ) -> None:
        self.l1_regularization = l1_regularization
        self.l2_regularization = l2_regularization
        self.penalty_scale = penalty_scale
        self.coef_bounds = coef_bounds
        self.cv = cv
        self.selection_rule = selection_rule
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
            With metadata routing, what the splitter and the callbacks request.

        Returns
        -------
        self : GDLinearRegressionCV
            The fitted estimator.
        """
        if is_dask(X) and X.ndim == 2:
            _check_dask_feature_count(X.shape[1])  # pinning may compute X
        metadata = self._route_to_splitter(sample_weight, groups, params)
        groups = metadata.pop("groups", None)
        lazy_metadata = {
            name: value for name, value in metadata.items() if is_dask(value)
        }
        check_row_pairing(X, **lazy_metadata)
        X, y, sample_weight, groups = pin_row_order(X, y, sample_weight, groups)
        check_row_pairing(X, **lazy_metadata)  # it was not pinned together with X
        if groups is not None:
            metadata["groups"] = groups
        reporter = FitReporter(self, "fit", X, y, sample_weight, params)
        dataset = validate_input(X, y, sample_weight, estimator=self, reset=True)
        if not dataset.get_local():
            _check_dask_feature_count(dataset.feature_count)
        regularization = build_regularization(self, 0, 0)
        problem = Problem(dataset, None, self.fit_intercept, regularization)
        splits = Splits(self.cv, X, y, metadata, dataset.count_rows())
        fold_count = 1 if splits.is_leave_one_out else splits.count_splits()

        layout = ModelLayout.from_dataset(dataset, self)
        with (
            dataset.limit_blas_threads(),
            reporter.report_fit(fold_count, layout),
        ):
            search = start_search(problem, splits, *self._validate_grids())
            messages.warn_on_ambiguous_rank(self, search.ambiguity)
            errors = [np.empty((0, *map(len, search.grids)))]
            has_small_fold = False
            for batch in search.batches:
                errors.append(batch.errors)
                has_small_fold |= batch.has_small_fold
                penalty_count = batch.errors[0].size
                reporter.advance_bar(f"Cross-validating {penalty_count} penalties")
            has_small_fold |= splits.min_test_row_count < MIN_PICKLED_FOLD_SIZE
            self._has_small_fold = has_small_fold
            self._store_best(search, np.concatenate(errors), layout)
        return self

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the routing of metadata to the splitter and to the callbacks.

        Returns
        -------
        routing : MetadataRouter
            The requests of this estimator, its splitter and its callbacks.
        """
        # check_cv would exhaust a generator of splits, which requests nothing.
        splitter = self.cv if hasattr(self.cv, "split") else None
        mapping = MethodMapping().add(caller="fit", callee="split")
        router = super().get_metadata_routing()
        return router.add(splitter=splitter, method_mapping=mapping)

    def _route_to_splitter(
        self, sample_weight: Any, groups: Any, params: dict[str, Any]
    ) -> dict[str, Any]:
        """Return the keywords of `split`. An explicit `groups` needs no request."""
        if not get_config()["enable_metadata_routing"]:
            return {"groups": groups}
        routed = process_routing(self, "fit", sample_weight=sample_weight, **params)
        explicit = {} if groups is None else {"groups": groups}
        return explicit | dict(routed["splitter"]["split"])

    def _validate_grids(self) -> tuple[Floats | None, Floats | None]:
        l1_grid = validate_grid(self.l1_regularization, "l1_regularization")
        l2 = self.l2_regularization
        if l2 is None:
            l2 = 0.0 if l1_grid is None or l1_grid.any() else "auto"
        return l1_grid, validate_grid(l2, "l2_regularization")

    def _store_best(self, search: Search, errors: Floats, layout: ModelLayout) -> None:
        """Choose by `errors`, of shape (n_folds, n_l1, n_l2), and fit on all rows."""
        i, j = select_penalties(errors, search.grids, self.selection_rule)
        l1_grid, l2_grid = search.grids
        reference = layout.device_reference
        path, result = search.refit_best(i, j)
        store_model(self, result, layout)
        self.l1_regularization_ = float(l1_grid[i])
        self.l2_regularization_ = float(l2_grid[j])
        self.l1_regularization_grid_ = move_to_device(l1_grid, reference)
        self.l2_regularization_grid_ = move_to_device(l2_grid, reference)
        self.mse_path_ = move_to_device(np.moveaxis(errors, 0, -1) ** 2, reference)
        store_coef_path(self, move_to_device(path[:, :-1], reference), result.std)
        messages.warn_on_result(self, result, SolverConfig(result.model))


def _check_dask_feature_count(feature_count: int) -> None:
    if feature_count > MAX_FACTOR_FEATURES:
        raise ValueError(
            f"Cross-validation on Dask is limited to {MAX_FACTOR_FEATURES:,} "
            f"features, and X has {feature_count:,}. Call compute() on X, or use "
            "GridSearchCV."
        )
