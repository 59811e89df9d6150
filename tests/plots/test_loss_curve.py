from matplotlib import pyplot
from numpy.testing import assert_array_equal
from sklearn.pipeline import make_pipeline

from sklearn_gdlr import FeatureScaler, GDLinearRegression, LossCurveDisplay
from tests.plots.data import X, y


def test_loss_curve():
    model = make_pipeline(FeatureScaler(), GDLinearRegression(0.1)).fit(X, y)
    _, ax = pyplot.subplots()
    display = LossCurveDisplay.from_estimator(model, ax=ax, color="red")
    assert (display.ax_, display.figure_) == (ax, ax.figure)
    assert_array_equal(display.line_.get_ydata(), model[-1].loss_curve_)
    assert display.line_.get_color() == "red"
    assert ax.get_legend() is None


def test_legend_reports_unconverged_fit():
    model = GDLinearRegression(1e-3, max_iter=5, tol=None).fit(X, y)
    legend = LossCurveDisplay.from_estimator(model).ax_.get_legend()
    assert [text.get_text() for text in legend.get_texts()] == ["Not converged"]
