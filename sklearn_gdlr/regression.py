"""The regressor: validate the input, solve the problem, and store the result."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import MultiOutputMixin

from sklearn_gdlr._estimator import state
from sklearn_gdlr._estimator.base import (
    fit_atomically,
    name_columns_in_errors,
    skip_empty_chunk,
)
from sklearn_gdlr._estimator.callbacks import FitReporter
from sklearn_gdlr._estimator.fitting import (
    accumulate_statistics,
    build_problem,
    build_statistics_problem,
    check_max_iter,
    validate_fit,
)
from sklearn_gdlr._estimator.linear_model import BaseLinearRegressor
from sklearn_gdlr._estimator.messages import warn_on_result, warn_on_slow_stream
from sklearn_gdlr._estimator.parameters import (
    PENALTY_CONSTRAINTS,
    build_solver_config,
)
from sklearn_gdlr._estimator.sklearn_compat import Interval, StrOptions
from sklearn_gdlr._estimator.start import choose_start
from sklearn_gdlr._estimator.validation import validate_input
from sklearn_gdlr._inference.ols import check_least_squares, compute_prediction_std
from sklearn_gdlr._linalg.array_api import Array
from sklearn_gdlr._solvers.solve import LEARNING_RATE_SOLVERS, solve_problem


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
        dataset, config = validate_fit(
            self, X, y, sample_weight, coef_init, intercept_init
        )
        layout = state.ModelLayout.from_dataset(dataset, self)
        with (
            dataset.limit_blas_threads(),
            reporter.report_fit(config.max_iter, layout) as callback,
        ):
            state.store_statistics(self, None)  # callbacks must not see the last fit's
            problem = build_problem(self, dataset)
            result = solve_problem(problem, config._replace(callback=callback))
            state.store_result(self, result, layout)
            state.store_fit_statistics(self, problem, result)
        warn_on_result(self, result, config)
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
        start = choose_start(self, dataset, is_continued=is_continued)
        if is_continued and dataset.row_count == 0:
            return self
        solver_state = state.get_solver_state(self)
        config = build_solver_config(self, start, solver_state, is_stream=True)
        check_max_iter(config)
        earlier = None
        if is_continued and not config.is_chunk:
            earlier = state.get_statistics(self, "An exact partial_fit")
        layout = state.ModelLayout.from_dataset(dataset, self)
        with dataset.limit_blas_threads(), skip_empty_chunk(is_continued):
            if config.is_chunk:
                problem = build_problem(self, dataset)
            else:
                statistics = accumulate_statistics(self, dataset, earlier)
                problem = build_statistics_problem(self, statistics)
            with reporter.report_fit(config.max_iter, layout) as callback:
                result = solve_problem(problem, config._replace(callback=callback))
                state.store_result(self, result, layout)
                state.store_statistics(self, problem.statistics, is_checkpoint=True)
            warn_on_result(self, result, config)
            if config.is_chunk and warn_on_slow_stream(self, result, config):
                state.mark_stream_as_warned(self)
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
        std, _ = compute_prediction_std(self, X)
        return predictions, std
