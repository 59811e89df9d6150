"""What holds for every Display."""

import pickle
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.mathtext import MathTextParser
from sklearn.pipeline import make_pipeline

from sklearn_gdlr import (
    DescentPathDisplay,
    FeatureScaler,
    FitDisplay,
    GDLinearRegression,
    GDLinearRegressionCV,
    LearningRateDisplay,
    LossCurveDisplay,
    RegularizationPathDisplay,
)
from tests.plots.data import FRAME, X, y

PLOT_FUNCTIONS = [
    lambda model, X, y: LossCurveDisplay.from_estimator(model),
    LearningRateDisplay.from_estimator,
    DescentPathDisplay.from_estimator,
    FitDisplay.from_estimator,
]


@pytest.mark.parametrize("draw", PLOT_FUNCTIONS)
def test_plotting_does_not_modify_the_model(draw):
    model = make_pipeline(FeatureScaler(), GDLinearRegression(0.1)).fit(FRAME, y)
    before = pickle.dumps(model)
    draw(model, FRAME[:50], y[:50])
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("draw", PLOT_FUNCTIONS[2:])
def test_column_name_is_rendered_literally(draw, monkeypatch):
    name = "cost $_a^ in $"
    frame = pd.DataFrame({name: X[:, 0]})
    model = make_pipeline(FeatureScaler(), GDLinearRegression(0.1)).fit(frame, y)
    display = draw(model, frame, pd.Series(y, name=name))
    monkeypatch.setattr(MathTextParser, "parse", lambda *_: pytest.fail("parsed"))
    display.figure_.canvas.draw()
    assert display.ax_.get_xlabel().endswith(name)


@pytest.mark.parametrize("draw", PLOT_FUNCTIONS)
def test_missing_matplotlib_error_names_the_extra(draw, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match="pip install matplotlib"):
        draw(GDLinearRegression().fit(X, y), X, y)


def draw_regularization_path(model, X, y, **options):
    return RegularizationPathDisplay.from_estimator(
        GDLinearRegressionCV().fit(X, y), **options
    )


def draw_loss_curve(model, X, y, **options):
    return LossCurveDisplay.from_estimator(model, **options)


@pytest.mark.parametrize(
    "draw", [draw_loss_curve, draw_regularization_path, *PLOT_FUNCTIONS[1:]]
)
@pytest.mark.parametrize("setup", ["shared", "logarithmic", "formatted"])
def test_displays_share_preconfigured_axes(draw, setup):
    x = np.exp(X[:, :1])
    model = GDLinearRegression(0.05).fit(x, y)
    with pyplot.style.context("dark_background"):
        _, (other, ax) = pyplot.subplots(
            2, sharex=setup == "shared", sharey=setup == "shared"
        )
        draw(model, x, y, ax=other)
        if setup == "logarithmic":
            ax.set(xscale="log", yscale="log")
        elif setup == "formatted":
            ax.xaxis.set_major_formatter("{x} m")
            ax.set_yticks([1, 2], ["one", "two"])
        first = draw(model, x, y, ax=ax, name="first")
        second = draw(model, x, y, ax=ax, name="second", line_kwargs={"lw": 5})
        lines = [getattr(d, "lines_", None) or [d.line_] for d in (first, second)]
        legend = " ".join(text.get_text() for text in ax.get_legend().get_texts())
        assert (
            lines[0][0].get_color()
            == pyplot.rcParams["axes.prop_cycle"].by_key()["color"][0]
        )
        assert lines[0][0].get_color() != lines[1][0].get_color()
        assert lines[1][0].get_linewidth() == 5
        assert "first" in legend
        assert "second" in legend
        second.plot(second.ax_).figure_.canvas.draw()
