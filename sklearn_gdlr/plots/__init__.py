"""Plots of a descent and of a fit. matplotlib is imported only to draw."""

from sklearn_gdlr.plots.animation import animate_descent
from sklearn_gdlr.plots.descent_path import DescentPathDisplay
from sklearn_gdlr.plots.fit import FitDisplay
from sklearn_gdlr.plots.learning_rate import LearningRateDisplay
from sklearn_gdlr.plots.loss_curve import LossCurveDisplay
from sklearn_gdlr.plots.regularization_path import RegularizationPathDisplay
from sklearn_gdlr.plots.residual import ResidualDisplay

__all__ = [
    "DescentPathDisplay",
    "FitDisplay",
    "LearningRateDisplay",
    "LossCurveDisplay",
    "RegularizationPathDisplay",
    "ResidualDisplay",
    "animate_descent",
]
