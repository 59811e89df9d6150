"""Linear regression by gradient descent, for scikit-learn."""

from sklearn_gdlr.coefficient_table import CoefficientTable
from sklearn_gdlr.cost import cost_and_gradient
from sklearn_gdlr.cross_validation import GDLinearRegressionCV
from sklearn_gdlr.equation import Equation, fitted_equation
from sklearn_gdlr.exceptions import AmbiguousRankWarning, DivergenceError
from sklearn_gdlr.huber import GDHuberRegression
from sklearn_gdlr.inference import compute_coefficient_table, predict_interval
from sklearn_gdlr.influence import Influence, compute_influence
from sklearn_gdlr.merging import merge_estimators
from sklearn_gdlr.plots import (
    DescentPathDisplay,
    FitDisplay,
    LearningRateDisplay,
    LossCurveDisplay,
    RegularizationPathDisplay,
    ResidualDisplay,
    animate_descent,
)
from sklearn_gdlr.polynomial import PolynomialFeatures
from sklearn_gdlr.quantile import GDQuantileRegression
from sklearn_gdlr.regression import GDLinearRegression
from sklearn_gdlr.scaling import FeatureScaler, needs_scaling
from sklearn_gdlr.wald_test import WaldTest

__version__ = "0.3.0"

__all__ = [
    "AmbiguousRankWarning",
    "CoefficientTable",
    "DescentPathDisplay",
    "DivergenceError",
    "Equation",
    "FeatureScaler",
    "FitDisplay",
    "GDHuberRegression",
    "GDLinearRegression",
    "GDLinearRegressionCV",
    "GDQuantileRegression",
    "Influence",
    "LearningRateDisplay",
    "LossCurveDisplay",
    "PolynomialFeatures",
    "RegularizationPathDisplay",
    "ResidualDisplay",
    "WaldTest",
    "animate_descent",
    "compute_coefficient_table",
    "compute_influence",
    "cost_and_gradient",
    "fitted_equation",
    "merge_estimators",
    "needs_scaling",
    "predict_interval",
]
