"""The cost and its gradient, for checking one's own arithmetic."""

from typing import Any

import numpy as np

from sklearn_gdlr._data.prediction import unstack_model
from sklearn_gdlr._estimator.start import validate_model
from sklearn_gdlr._estimator.validation import validate_input
from sklearn_gdlr._linalg.array_api import Floats
from sklearn_gdlr._objectives.least_squares import MatrixFreeObjective
from sklearn_gdlr._objectives.parameterization import Parameterization
from sklearn_gdlr._objectives.penalty import Regularization
from sklearn_gdlr._objectives.problem import Problem
from sklearn_gdlr._statistics.moments import compute_moments


def cost_and_gradient(
    X: Any,
    y: Any,
    coef: Any,
    intercept: Any,
    *,
    sample_weight: Any = None,
    l2_regularization: float = 0.0,
) -> tuple[float, Floats, Floats]:
    """Return the cost J and its derivatives, as the solvers compute them.

    J(w, b) = Σ (w·x + b - y)² / (2m) + l2_regularization · ‖w‖² / (2m).

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        The features.
    y : array-like of shape (n_samples,) or (n_samples, n_targets)
        The targets.
    coef : array-like of shape (n_features,) or (n_targets, n_features)
        The coefficients w.
    intercept : float or array-like of shape (n_targets,)
        The intercept b.
    sample_weight : array-like of shape (n_samples,), default=None
        The weights of the rows. m is then their total.
    l2_regularization : float, default=0.0
        The strength of the penalty.

    Returns
    -------
    cost : float
        J, summed over the targets.
    coef_gradient : ndarray of shape (n_features,) or (n_targets, n_features)
        ∂J/∂w.
    intercept_gradient : float or ndarray of shape (n_targets,)
        ∂J/∂b.

    Examples
    --------
    >>> from sklearn_gdlr import cost_and_gradient
    >>> cost, dw, db = cost_and_gradient([[1], [2]], [1, 2], coef=[0], intercept=0)
    >>> print(cost, dw, db)
    1.25 [-2.5] -1.5
    """
    if not 0 <= l2_regularization < np.inf:
        raise ValueError(
            f"l2_regularization must be finite and at least 0. Got {l2_regularization}."
        )
    with np.errstate(all="ignore"):
        dataset = validate_input(X, y, sample_weight)
        model = validate_model(dataset, coef, intercept, ("coef", "intercept"))
        problem = Problem(dataset, regularization=Regularization(l2=l2_regularization))
        parameterization = Parameterization(
            problem, compute_moments(dataset), is_raw=True
        )
        theta = parameterization.convert_from_model(model)
        evaluation = MatrixFreeObjective(parameterization, dataset).evaluate_at(theta)
        cost = float(parameterization.convert_to_loss(evaluation.cost))
        gradient = evaluation.gradient * parameterization.y_unit
    return cost, *unstack_model(gradient, is_target_1d=dataset.is_target_1d)
