"""Linear regression for a quantile of y."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

from sklearn_gdlr._estimator.base import fit_atomically
from sklearn_gdlr._estimator.robust import BaseRobustRegressor
from sklearn_gdlr._estimator.sklearn_compat import Interval, StrOptions
from sklearn_gdlr._objectives.penalty import Regularization
from sklearn_gdlr._objectives.problem import QuantileLoss


class GDQuantileRegression(BaseRobustRegressor):
    """Linear regression with the pinball loss.

    It minimizes the cost of scikit-learn's `QuantileRegressor`, and reaches the optimum
    of that linear program on raw columns in any units. If several lines are optimal, it
    returns one in their interior.

    Parameters
    ----------
    quantile : float, default=0.5
        The fraction of y that lies below the predictions, strictly between 0 and 1.
    l1_regularization : float, default=0.0
        QuantileRegressor's `alpha`, whose default is 1.
    fit_intercept : bool, default=True
        Whether to fit b. If not, b is 0.
    max_iter : int, default=100
        The limit on interior point steps or, on many rows, on reduced problems.
    tol : "auto" or float, default="auto"
        Stop once the cost is within `tol` of its minimum, relative to the loss of a
        typical row. "auto" is 1e-11.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The coefficients w.
    intercept_ : float
        The intercept b.
    n_iter_ : int
        The iterations that were run.
    converged_ : bool
        Whether `tol` was reached.
    loss_curve_ : ndarray of shape (n_iter_ + 1,)
        The mean pinball loss plus the penalty, at the least-squares start and after
        each iteration.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had names.

    Examples
    --------
    >>> from sklearn_gdlr import GDQuantileRegression
    >>> X, y = [[1], [2], [3], [4], [5], [6], [7]], [2, 4, 6, 80, 10, 12, 14]
    >>> GDQuantileRegression(quantile=0.5).fit(X, y).coef_.round(6)
    array([2.])
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "quantile": [Interval(Real, 0, 1, closed="neither")],
        "l1_regularization": [Interval(Real, 0, None, closed="left")],
        "fit_intercept": ["boolean"],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "tol": [StrOptions({"auto"}), Interval(Real, 0, None, closed="left")],
        "verbose": ["verbose"],
    }

    def __init__(
        self,
        quantile: float = 0.5,
        *,
        l1_regularization: float = 0.0,
        fit_intercept: bool = True,
        max_iter: int = 100,
        tol: float | str = "auto",
        verbose: bool = False,
    ) -> None:
        self.quantile = quantile
        self.l1_regularization = l1_regularization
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
        self : GDQuantileRegression
            The fitted estimator.
        """
        self._minimize_loss(
            X,
            y,
            sample_weight,
            params,
            loss=QuantileLoss(float(self.quantile)),
            regularization=Regularization(l1=float(self.l1_regularization)),
            alternative="QuantileRegressor",
        )
        return self
