"""The regressor: validate the input, select a solver, run it, and store the result."""

from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import MultiOutputMixin

from sklearn_gdlr._data.dataset import Dataset
from sklearn_gdlr._data.inputs.validation import validate_input
from sklearn_gdlr._data.prediction import stack_model, unstack_model
from sklearn_gdlr._estimator.base import (
    fit_atomically,
    name_columns_in_errors,
    skip_empty_chunk,
)
from sklearn_gdlr._estimator.callbacks import FitReporter
from sklearn_gdlr._estimator.linear_model import BaseLinearRegressor, validate_model
from sklearn_gdlr._estimator.messages import (
    explain_divergence,
    warn_on_result,
    warn_on_slow_stream,
)
from sklearn_gdlr._estimator.parameters import (
    PENALTY_CONSTRAINTS,
    build_regularization,
    build_solver_config,
    resolve_solver_name,
)
from sklearn_gdlr._estimator.sklearn_compat import (
    Interval,
    StrOptions,
    get_input_feature_names,
)
from sklearn_gdlr._inference.ols import WhitenedFit, check_least_squares
from sklearn_gdlr._linalg.array_api import Array, Floats, move_to_device
from sklearn_gdlr._linalg.factorization import count_leading_true
from sklearn_gdlr._objectives.parameterization import OUT_OF_RANGE_MESSAGE
from sklearn_gdlr._objectives.problem import Problem
from sklearn_gdlr._solvers.base import IncrementalState, Solver, SolverConfig
from sklearn_gdlr._solvers.descent.learning_rate import LearningRateSolver
from sklearn_gdlr._solvers.iteration import (
    SolverResult,
    Status,
    check_path_size,
    run_solver,
)
from sklearn_gdlr._solvers.plan import LEARNING_RATE_SOLVERS, select_solver
from sklearn_gdlr._statistics.computation import compute_statistics
from sklearn_gdlr._statistics.decay import compute_decayed_statistics
from sklearn_gdlr._statistics.sufficient import (
    MAX_FACTOR_FEATURES,
    SufficientStatistics,
)
from sklearn_gdlr.exceptions import DivergenceError

_MAX_AUTO_STORED_FEATURES = 256
_TYPICAL_ITERATION_COUNT = 1000


class GDLinearRegression(MultiOutputMixin, BaseLinearRegressor):
    """Linear regression by gradient descent.

    It minimizes J(w, b) = Σ (w·x + b - y)² / (2m) over m rows, plus any penalty.

    With its defaults it returns the least-squares optimum on raw data. With a
    numeric `learning_rate` it is the textbook algorithm, step for step.

    Parameters
    ----------
    learning_rate : "auto" or float, default="auto"
        The step is this number times the gradient. "auto" derives a stable value
        from the Hessian of J.
    solver : {"auto", "batch", "momentum", "minibatch", "conjugate"}, default="auto"
        - "batch": each step uses the gradient over all rows.
        - "momentum": Nesterov's accelerated gradient descent.
        - "minibatch": each step uses `batch_size` rows; an iteration is an epoch.
        - "conjugate": preconditioned conjugate gradients, without a learning rate.
        - "auto": the solver of `momentum` or `batch_size` if one is given, else
          "batch" if `learning_rate` is a number, else "conjugate".
    max_iter : int, default=1000
        The maximum number of iterations. 0 keeps `coef_init` and `intercept_init`.
    tol : "auto", float or None, default="auto"
        Stop once the RMS distance from the optimum's predictions is at most `tol`
        times the standard deviation of y. "auto" is working precision for
        "conjugate" (1e-10 without a factor of XᵀX), 1e-4 for "batch" and
        "momentum", and 1e-2 for "minibatch". None runs exactly `max_iter`
        iterations of a solver that has a learning rate, and does not warn.
    fit_intercept : bool, default=True
        Whether to fit b. If not, b is 0.
    l1_regularization : float, default=0.0
        Adds ``l1_regularization * ‖w‖₁`` to J. It equals Lasso's `alpha`.
    l2_regularization : float, default=0.0
        Adds ``l2_regularization * ‖w‖² / (2m)`` to J. It equals Ridge's `alpha`.
    penalty_scale : array-like, mapping, "std" or None, default=None
        Both penalties act on ``penalty_scale * w``. A mapping gives values by column
        name, and 1 for the others. "std" uses each column's standard deviation.
    coef_bounds : (lower, upper), mapping or None, default=None
        Each bound is a scalar, an array or None. A mapping gives pairs by column name.
    positive : bool, default=False
        Keep every coefficient at 0 or above.
    half_life : float or None, default=None
        Halve a row's weight for every `half_life` rows that follow it. It needs
        "conjugate".
    momentum : float or None, default=None
        The fraction of the last step that "momentum" keeps, in [0, 1). None is 0.9.
    batch_size : int or None, default=None
        The rows in a step of "minibatch". 1 is stochastic gradient descent. None
        is 256.
    shuffle : bool, default=True
        Whether "minibatch" visits the rows in a new order in each epoch.
    random_state : int, RandomState or None, default=None
        The seed of that order.
    warm_start : bool, default=False
        Continue the last fit, including its velocity and learning rate schedule.
    store_path : bool, default=False
        Keep every iterate, in `coef_path_` and `intercept_path_`.
    store_statistics : "auto" or bool, default="auto"
        Whether to keep the sufficient statistics, which `partial_fit`, inference
        and merging need, and from which a training row can sometimes be recovered.
        "auto" keeps them in memory up to 256 features, and pickles them only after
        `partial_fit`. True always keeps and pickles them. False never pickles them.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        The coefficients w.
    intercept_ : float or ndarray of shape (n_targets,)
        The intercept b.
    rank_ : int
        The number of independent directions of X that were fitted, without the
        intercept. Set wherever a factor was computed.
    n_iter_ : int
        The iterations that the last call ran.
    converged_ : bool
        Whether the optimum is known to be within `tol` (its "auto" value, if None).
    loss_curve_ : ndarray of shape (n_iter_ + 1,)
        J at the start and after each iteration, summed over the targets.
    learning_rate_ : float
        The learning rate; for a schedule, its first value. Not set by "conjugate".
    max_learning_rate_ : float
        The largest stable learning rate; for "minibatch", a safe estimate of it. Not
        set by "conjugate".
    coef_path_, intercept_path_ : ndarray of shape (n_iter_ + 1, ...)
        With `store_path`, the iterates, aligned with `loss_curve_`.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had names.

    Examples
    --------
    >>> from sklearn_gdlr import GDLinearRegression
    >>> area, price = [[40], [90], [150], [260]], [130, 255, 405, 680]
    >>> model = GDLinearRegression().fit(area, price)
    >>> print(model.coef_.round(9), model.intercept_.round(9))
    [2.5] 30.0

    One step of the textbook algorithm:

    >>> learner = GDLinearRegression(learning_rate=0.01, max_iter=1, tol=None)
    >>> learner = learner.fit([[1], [2]], [1, 2])
    >>> print(learner.coef_.round(9), learner.intercept_.round(9))
    [0.025] 0.015
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "learning_rate": [
            StrOptions({"auto"}),
            Interval(Real, 0, None, closed="neither"),
        ],
        "solver": [StrOptions({"auto", "conjugate", *LEARNING_RATE_SOLVERS})],
        "max_iter": [Interval(Integral, 0, None, closed="left")],
        "tol": [StrOptions({"auto"}), Interval(Real, 0, None, closed="left"), None],
        "fit_intercept": ["boolean"],
        "l1_regularization": [Interval(Real, 0, None, closed="left")],
        "l2_regularization": [Interval(Real, 0, None, closed="left")],
        **PENALTY_CONSTRAINTS,
        "half_life": [Interval(Real, 0, None, closed="neither"), None],
        "momentum": [Interval(Real, 0, 1, closed="left"), None],
        "batch_size": [Interval(Integral, 1, None, closed="left"), None],
        "shuffle": ["boolean"],
        "random_state": ["random_state"],
        "warm_start": ["boolean"],
        "store_path": ["boolean"],
        "store_statistics": [StrOptions({"auto"}), "boolean"],
        "verbose": ["verbose"],
    }

    _statistics: SufficientStatistics | None = None
    _solver_state = IncrementalState()

    def __init__(
        self,
        learning_rate: float | str = "auto",
        *,
        solver: str = "auto",
        max_iter: int = 1000,
        tol: float | str | None = "auto",
        fit_intercept: bool = True,
        l1_regularization: float = 0.0,
        l2_regularization: float = 0.0,
        penalty_scale: Any = None,
        coef_bounds: Any = None,
        positive: bool = False,
        half_life: float | None = None,
        momentum: float | None = None,
        batch_size: int | None = None,
        shuffle: bool = True,
        random_state: int | np.random.RandomState | None = None,
        warm_start: bool = False,
        store_path: bool = False,
        store_statistics: bool | str = "auto",
        verbose: bool = False,
    ) -> None:
        self.learning_rate = learning_rate
        self.solver = solver
        self.max_iter = max_iter
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.l1_regularization = l1_regularization
        self.l2_regularization = l2_regularization
        self.penalty_scale = penalty_scale
        self.coef_bounds = coef_bounds
        self.positive = positive
        self.half_life = half_life
        self.momentum = momentum
        self.batch_size = batch_size
        self.shuffle = shuffle
        self.random_state = random_state
        self.warm_start = warm_start
        self.store_path = store_path
        self.store_statistics = store_statistics
        self.verbose = verbose

    @fit_atomically
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        coef_init: Any = None,
        intercept_init: Any = None,
        **params: Any,
    ) -> Self:
        """Fit the model. If the fit fails, the estimator stays as it was.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, \
n_features)
            The features.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.
        coef_init : array-like shaped like `coef_`, default=None
            The coefficients to start from.
        intercept_init : float or array-like shaped like `intercept_`, default=None
            The intercept to start from.
        **params : dict
            With metadata routing, what the callbacks ask for, such as `X_val`.

        Returns
        -------
        self : GDLinearRegression
            The fitted estimator.

        Raises
        ------
        DivergenceError
            If the learning rate is too large for the data.
        """
        reporter = FitReporter(self, "fit", X, y, sample_weight, params)
        is_continued = self.warm_start and hasattr(self, "coef_") and coef_init is None
        if is_continued:
            self._check_same_columns(X)
        dataset = validate_input(X, y, sample_weight, estimator=self, reset=True)
        name = resolve_solver_name(self)
        if coef_init is None and intercept_init is None:
            self._check_max_iter(name)
        start = self._choose_start(dataset, is_continued, coef_init, intercept_init)
        state = self._solver_state if is_continued else IncrementalState()
        config = build_solver_config(
            self, name, start, self.max_iter, state.reset_counts()
        )
        with dataset.limit_blas_threads():
            self._statistics = None
            self._is_checkpoint = False
            if self.half_life or self._should_store_statistics(dataset):
                self._statistics = self._accumulate_statistics(dataset)
            problem = Problem(
                dataset, self._statistics, has_all_rows=not self.half_life
            )
            self._solve_problem(problem, config, reporter)
        return self

    @fit_atomically
    def partial_fit(
        self, X: Any, y: Any, sample_weight: Any = None, **params: Any
    ) -> Self:
        """Learn from one more chunk of rows. A rejected chunk changes nothing.

        With "conjugate" the model then equals `fit` on every row seen so far. The
        other solvers take one iteration on the chunk.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, \
n_features)
            The features.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.
        **params : dict
            With metadata routing, what the callbacks ask for, such as `X_val`.

        Returns
        -------
        self : GDLinearRegression
            The fitted estimator.
        """
        reporter = FitReporter(self, "partial_fit", X, y, sample_weight, params)
        is_continued = hasattr(self, "coef_")
        if is_continued:
            self._check_fitted_for(X, "coef_", "partial_fit")
        dataset = validate_input(
            X, y, sample_weight, estimator=self, reset=not is_continued
        )
        name = resolve_solver_name(self)
        start = self._choose_start(dataset, is_continued)
        self._check_max_iter(name)
        if is_continued and dataset.row_count == 0:
            return self
        max_iter = self.max_iter if name == "conjugate" else min(self.max_iter, 1)
        config = build_solver_config(self, name, start, max_iter, self._solver_state)
        if is_continued and name == "conjugate":
            self._get_statistics("An exact partial_fit")
        with dataset.limit_blas_threads(), skip_empty_chunk(is_continued):
            statistics = None
            if name == "conjugate":
                statistics = self._accumulate_statistics(dataset)
            problem = Problem(dataset, statistics, has_all_rows=False)
            self._solve_problem(problem, config, reporter)
            self._statistics = statistics
            self._is_checkpoint = True
        return self

    @name_columns_in_errors
    def predict(self, X: Any, return_std: bool = False) -> Array:
        """Return X·w + b.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, \
n_features)
            The features.
        return_std : bool, default=False
            Also return the standard deviation of a new observation. It needs an
            unweighted least-squares fit; see `predict_interval`.

        Returns
        -------
        y : array of shape (n_samples,) or (n_samples, n_targets)
            The predictions: float32 for float32 input, and lazy for Dask input.
        y_std : array shaped like `y`
            Only with `return_std`.
        """
        predictions = super().predict(X)
        if not return_std:
            return predictions
        check_least_squares(self)
        return predictions, self._predict_std(X, None, None, with_noise=True)[0]

    def _predict_std(
        self, X: Any, weight_type: str | None, sample_weight: Any, *, with_noise: bool
    ) -> tuple[Array, WhitenedFit]:
        fit = WhitenedFit(self, self._get_statistics("An interval"), weight_type)
        dataset = validate_input(
            X, sample_weight=sample_weight, estimator=self, warn_on_missing_names=False
        )
        std = fit.compute_prediction_std(dataset, with_noise=with_noise)
        return std[:, 0] if self.coef_.ndim == 1 else std, fit

    def _fit_statistics(self, statistics: SufficientStatistics) -> None:
        """Fit again, from merged statistics."""
        name = resolve_solver_name(self)
        if name != "conjugate" or self.half_life:
            raise ValueError(
                "merge_estimators needs the default solver and half_life=None, "
                f"because its rows have no order. Got solver={name!r} and "
                f"half_life={self.half_life}."
            )
        problem = Problem.from_statistics(statistics, self.coef_, self.fit_intercept)
        start = self._choose_start(problem.dataset, is_continued=False)
        config = SolverConfig(start, max_iter=max(self.max_iter, 1))
        self._solve_problem(
            problem, config, FitReporter(self, "fit", None, None, None, {})
        )
        self._statistics = statistics

    def _get_statistics(self, purpose: str) -> SufficientStatistics:
        if self._statistics is None:
            raise ValueError(
                f"{purpose} needs the sufficient statistics of the training rows, but "
                f"with store_statistics={self.store_statistics!r} this model has "
                "none. They are left out of a pickle of fit, of a fit on more than "
                f"{_MAX_AUTO_STORED_FEATURES} features, and of partial_fit with a "
                "learning rate. Fit again with store_statistics=True and the default "
                "solver."
            )
        return self._statistics

    def _should_store_statistics(self, dataset: Dataset) -> bool:
        is_forced = self.store_statistics and self.store_statistics != "auto"
        return bool(is_forced or dataset.feature_count <= _MAX_AUTO_STORED_FEATURES)

    def _accumulate_statistics(self, dataset: Dataset) -> SufficientStatistics:
        """Return the statistics of the stored rows and these."""
        if dataset.feature_count > MAX_FACTOR_FEATURES:
            raise ValueError(
                "An exact partial_fit, half_life and store_statistics=True need a d × "
                f"d factor, which is limited to {MAX_FACTOR_FEATURES:,} features, and "
                f"X has {dataset.feature_count:,}. Use fit with the defaults, or "
                'solver="minibatch".'
            )
        if self.half_life:
            return compute_decayed_statistics(dataset, self.half_life, self._statistics)
        statistics = compute_statistics(dataset)
        earlier = self._statistics
        return earlier.merge_statistics(statistics) if earlier else statistics

    def _check_max_iter(self, solver_name: str) -> None:
        if solver_name == "conjugate" and not self.max_iter:
            raise ValueError(
                "max_iter=0 takes no step, so it needs a learning_rate, coef_init or "
                "intercept_init. Set max_iter to at least 1."
            )

    def _check_same_columns(self, X: Any) -> None:
        try:
            validate_input(X, estimator=self, warn_on_missing_names=False)
        except ValueError as error:
            raise ValueError(f"{error} To start over, set warm_start=False.") from error

    def _choose_start(
        self,
        dataset: Dataset,
        is_continued: bool,
        coef: Any = None,
        intercept: Any = None,
    ) -> Floats:
        """Return the given parameters, else those of the last fit, else zeros."""
        start = np.zeros((dataset.feature_count + 1, dataset.target_count))
        if is_continued:
            start = stack_model(self.coef_, self.intercept_)
            if start.shape[1] != dataset.target_count:
                raise ValueError(
                    f"The model to continue has {start.shape[1]} target(s), but y has "
                    f"{dataset.target_count}. To start over, call fit with "
                    "warm_start=False."
                )
            start[-1] *= self.fit_intercept
        if coef is None and intercept is None:
            return start
        start = validate_model(
            dataset,
            start[:-1].T if coef is None else coef,
            start[-1] if intercept is None else intercept,
            ("coef_init", "intercept_init"),
        )
        if start[-1].any() and not self.fit_intercept:
            raise ValueError("intercept_init needs fit_intercept=True.")
        return start

    def _solve_problem(
        self, problem: Problem, config: SolverConfig, reporter: FitReporter
    ) -> None:
        """Add the intercept and the penalty, run a solver, and store its result."""
        dataset = problem.dataset
        l1 = self.l1_regularization
        l2 = self.l2_regularization
        regularization = build_regularization(self, l1, l2)
        problem = problem._replace(
            fit_intercept=self.fit_intercept, regularization=regularization
        )
        config = config._replace(start=regularization.clip_model(config.start))
        has_tol = problem.has_all_rows and self.tol is not None
        stop_early = config.name == "conjugate" or has_tol
        if self.store_path:
            limit = _TYPICAL_ITERATION_COUNT if stop_early else config.max_iter
            check_path_size(min(config.max_iter, limit), config.start.size)
        get_attributes = partial(self._convert_to_attributes, dataset)
        with reporter.report_fit(config.max_iter, get_attributes) as callback:
            solver = self._select_solver(problem, config)
            result = run_solver(
                solver,
                config.max_iter,
                tol=None if self.tol in ("auto", None) else float(self.tol),
                stop_early=stop_early,
                store_path=self.store_path,
                callback=callback,
            )
            if result.status is Status.DIVERGED:
                raise self._build_divergence_error(solver, result, dataset)
            self._store_result(solver, result, dataset)
        self._emit_warnings(solver, result, stop_early)

    def _select_solver(self, problem: Problem, config: SolverConfig) -> Solver:
        self._strategy, solver = select_solver(problem, config)
        return solver

    def _build_divergence_error(
        self, solver: Solver, result: SolverResult, dataset: Dataset
    ) -> ValueError:
        if not isinstance(solver, LearningRateSolver):
            return ValueError(OUT_OF_RANGE_MESSAGE)
        count = count_leading_true(np.isfinite(result.losses))
        path: tuple[Floats, ...] = ()
        if result.path is not None:
            models = result.path[:count]
            path = unstack_model(models, is_target_1d=dataset.is_target_1d)
        message = explain_divergence(solver, get_input_feature_names(self))
        return DivergenceError(
            message, solver.max_learning_rate, result.losses[:count], *path
        )

    def _store_result(
        self, solver: Solver, result: SolverResult, dataset: Dataset
    ) -> None:
        self._store_model(dataset, result.model, solver.parameterization)
        self._remove_attributes("learning_rate_", "max_learning_rate_", "_solver_state")
        self._remove_attributes("coef_path_", "intercept_path_", "rank_")
        self.n_iter_ = len(result.losses) - 1
        self.converged_ = result.status is Status.CONVERGED
        self.loss_curve_ = move_to_device(result.losses, dataset.device_reference)
        if solver.rank is not None:
            self.rank_ = solver.rank
        if result.path is not None:
            path = unstack_model(result.path, is_target_1d=dataset.is_target_1d)
            self.coef_path_ = move_to_device(path[0], dataset.device_reference)
            self.intercept_path_ = move_to_device(path[1], dataset.device_reference)
        if isinstance(solver, LearningRateSolver):
            self.learning_rate_ = solver.learning_rate
            self.max_learning_rate_ = solver.max_learning_rate
            self._solver_state = solver.get_state(result)

    def _emit_warnings(
        self, solver: Solver, result: SolverResult, stop_early: bool
    ) -> None:
        warn_on_result(self, solver, result, expects_convergence=stop_early)
        if isinstance(solver, LearningRateSolver) and warn_on_slow_stream(self, solver):
            self._solver_state = self._solver_state._replace(has_warned=True)
