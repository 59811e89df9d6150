"""Linear regression that is robust to outliers in y."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np

from sklearn_gdlr._data.dataset import Dataset, LocalDataset
from sklearn_gdlr._estimator.base import fit_atomically
from sklearn_gdlr._estimator.robust import BaseRobustRegressor
from sklearn_gdlr._estimator.sklearn_compat import Interval, StrOptions
from sklearn_gdlr._linalg.array_api import (
    move_to_host,
)
from sklearn_gdlr._objectives.penalty import Regularization
from sklearn_gdlr._objectives.problem import HuberLoss
from sklearn_gdlr._solvers.result import FitResult


class GDHuberRegression(BaseRobustRegressor):
    """Linear regression with the Huber loss and a fitted noise scale.

    It minimizes the cost of scikit-learn's `HuberRegressor`, and reaches that optimum
    on raw columns in any units. Residuals up to ``epsilon * scale_`` count
    quadratically, and larger ones linearly.

    Parameters
    ----------
    epsilon : float, default=1.35
        At least 1. A smaller value is more robust.
    l2_regularization : float, default=0.0
        HuberRegressor's `alpha`.
    fit_intercept : bool, default=True
        Whether to fit b. If not, b is 0.
    max_iter : int, default=100
        The maximum number of Newton iterations.
    tol : "auto" or float, default="auto"
        Stop once a step would change the predictions by at most ``tol * scale_``.
        "auto" is 1e-9.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The coefficients w.
    intercept_ : float
        The intercept b.
    scale_ : float
        The noise scale. It is at rounding level if most rows fit exactly.
    outliers_ : ndarray of bool, of shape (n_samples,)
        Which residuals exceed ``epsilon * scale_``. Not set for Dask input. A pickle
        omits it if half of the rows share one value of y, as with a 0/1 target.
    n_iter_ : int
        The iterations that were run.
    converged_ : bool
        Whether `tol` was reached.
    loss_curve_ : ndarray of shape (n_iter_ + 1,)
        HuberRegressor's cost divided by twice the total weight, at the least-squares
        start and after each iteration.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had names.

    Examples
    --------
    >>> from sklearn_gdlr import GDHuberRegression
    >>> X, y = [[1], [2], [3], [4], [5], [6], [7]], [2, 4, 6, 80, 10, 12, 14]
    >>> model = GDHuberRegression().fit(X, y)
    >>> model.coef_.round(6), model.outliers_.nonzero()
    (array([2.]), (array([3]),))
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "epsilon": [Interval(Real, 1, None, closed="left")],
        "l2_regularization": [Interval(Real, 0, None, closed="left")],
        "fit_intercept": ["boolean"],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "tol": [StrOptions({"auto"}), Interval(Real, 0, None, closed="left")],
        "verbose": ["verbose"],
    }

    def __init__(
        self,
        *,
        epsilon: float = 1.35,
        l2_regularization: float = 0.0,
        fit_intercept: bool = True,
        max_iter: int = 100,
        tol: float | str = "auto",
        verbose: bool = False,
    ) -> None:
        self.epsilon = epsilon
        self.l2_regularization = l2_regularization
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose

    @fit_atomically
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Fit the model. If the fit fails, the estimator stays as it was.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, \
n_features)
            The features.
        y : array-like of shape (n_samples,)
            One target.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.
        **params : dict
            With metadata routing, what the callbacks ask for, such as `X_val`.

        Returns
        -------
        self : GDHuberRegression
            The fitted estimator.
        """
        self._minimize_loss(
            X,
            y,
            sample_weight,
            params,
            loss=HuberLoss(float(self.epsilon)),
            regularization=Regularization(l2=float(self.l2_regularization)),
            alternative="SGDRegressor(loss='huber') on scaled data",
        )
        return self

    def _store_loss_attributes(self, result: FitResult, dataset: Dataset) -> None:
        self.scale_ = result.noise_scale
        self._remove_attributes("outliers_", "_has_majority_target")
        local = dataset.get_local()
        if local:
            self.outliers_ = result.outliers
            self._has_majority_target = _has_majority_target(local)


def _has_majority_target(dataset: LocalDataset) -> bool:
    """Return whether at least half of the rows of positive weight share a target."""
    y = move_to_host(dataset.y)[:, 0]
    if dataset.weight is not None:
        y = y[move_to_host(dataset.weight)[:, 0] > 0]
    middle = (len(y) - 1) // 2
    median = np.partition(y, middle)[middle]
    return bool(2 * np.count_nonzero(y == median) >= len(y))
