import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from sklearn_gdlr import FitDisplay, GDLinearRegression, PolynomialFeatures
from tests.helpers import generate_linear_data
from tests.plots.data import FRAME, X, y
from tests.reference import run_plain_descent


@pytest.mark.parametrize("dtype", [int, str])
def test_fit_of_one_category_is_predicted_against_actual(dtype):
    kind = (np.arange(200)[:, None] % 4).astype(dtype)
    model = make_pipeline(OneHotEncoder(), GDLinearRegression()).fit(kind, y)
    assert_array_equal(
        FitDisplay.from_estimator(model, kind, y).points.T, [y, model.predict(kind)]
    )


def test_curve_spans_feature_with_missing_values():
    x = np.array([[1], [np.nan], [3]])
    model = make_pipeline(SimpleImputer(), GDLinearRegression()).fit(x, [2, 4, 6])
    assert_allclose(
        FitDisplay.from_estimator(model, x, [2, 4, 6]).curve[[0, -1]], [[1, 2], [3, 6]]
    )


@pytest.mark.parametrize("library", [pd, pl])
def test_fit_of_one_feature_is_a_curve(library):
    x = library.DataFrame({"size": X[:, 0]})
    model = make_pipeline(PolynomialFeatures(), GDLinearRegression())
    display = FitDisplay.from_estimator(model.fit(x, X[:, 0] ** 2), x, y)
    grid, curve = display.line_.get_data()
    assert_allclose(curve, grid**2, atol=1e-13)
    assert_array_equal(display.scatter_.get_offsets(), np.column_stack([X[:, 0], y]))
    assert display.ax_.get_xlabel() == "size"


def test_fit_of_many_features_is_predicted_against_actual():
    model = Ridge().fit(X, y)
    display = FitDisplay.from_estimator(model, X, pd.Series(y, name="price"))
    assert_array_equal(display.scatter_.get_offsets().T, [y, model.predict(X)])
    assert display.ax_.get_ylabel() == "Predicted price"


def test_many_rows_are_sampled():
    X, y = generate_linear_data(30_000, 1)
    display = FitDisplay.from_estimator(GDLinearRegression().fit(X, y), X, y)
    assert len(np.intersect1d(display.points[:, 1], y)) == 20_000
    assert display.scatter_.get_label() == "20,000 of 30,000 rows"


@pytest.mark.parametrize("store_path", [False, True])
def test_fit_at_iterations_with_residuals(store_path):
    x = X[:, :1]
    model = GDLinearRegression(0.1, max_iter=20, tol=None, store_path=store_path).fit(
        x, y
    )
    display = FitDisplay.from_estimator(
        model, x, y, iterations=[0, 1, 30], show_residuals=True
    )
    path = run_plain_descent(x, y, 0.1, 30)[0]
    for line, (w, b) in zip(display.lines_, path[[0, 1, 30]], strict=True):
        assert_allclose(line.get_ydata(), w * line.get_xdata() + b, atol=1e-12)
    segments = np.array(display.residuals_.get_segments())
    assert_allclose(segments[..., 1].T, [y, w * x[:, 0] + b])


@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas])
def test_feature_holds_the_other_columns_at_typical_values(container):
    frame = container(FRAME.assign(town=["p", "q", "q", "r"] * 50))
    encoder = make_column_transformer(
        (OneHotEncoder(), ["town"]), remainder="passthrough"
    )
    model = make_pipeline(encoder, GDLinearRegression()).fit(frame, y)
    display = FitDisplay.from_estimator(model, frame, y, feature="b")
    typical = FRAME.quantile(0.5, interpolation="lower")
    rows = pd.DataFrame(
        {"a": typical["a"], "b": display.curve[:, 0], "c": typical["c"], "town": "q"}
    )
    assert_allclose(display.curve[:, 1], model.predict(container(rows)))
    assert display.ax_.get_xlabel() == "b"


@pytest.mark.parametrize("iterations", [None, [0, 5]])
def test_partial_residuals_end_on_the_curve(iterations):
    model = GDLinearRegression(0.1, max_iter=5, tol=None).fit(FRAME, y)
    display = FitDisplay.from_estimator(
        model, FRAME, y, feature="b", iterations=iterations, show_residuals=True
    )
    starts, ends = np.swapaxes(display.residuals_.get_segments(), 0, 1)
    assert_allclose(starts, display.scatter_.get_offsets())
    assert_allclose(ends[:, 1], np.interp(X[:, 1], *display.line_.get_data()))
    assert_allclose(starts[:, 1] - ends[:, 1], y - model.predict(FRAME))
    assert display.ax_.get_ylabel() == "y (partial residual)"


def test_partial_residuals_do_not_modify_the_target():
    target = y.copy()
    model = GDLinearRegression().fit(X, target)
    FitDisplay.from_estimator(model, X, target, feature=0, show_residuals=True)
    assert_array_equal(target, y)


def test_residuals_of_many_rows_are_limited_and_behind_the_points():
    X, y = generate_linear_data(15_000, 2)
    model = GDLinearRegression().fit(X, y)
    display = FitDisplay.from_estimator(model, X, y, feature=0, show_residuals=True)
    assert len(display.scatter_.get_offsets()) == 15_000
    assert len(display.residuals_.get_segments()) == 300
    assert display.residuals_.get_zorder() < display.scatter_.get_zorder()


@pytest.mark.parametrize("layout", [None, "constrained"])
def test_legend_does_not_overlap_offset_text_in_small_axes(layout):
    figure, ax = pyplot.subplots(figsize=(3, 2.5), layout=layout)
    price = 1e7 * y
    FitDisplay.from_estimator(GDLinearRegression().fit(X, price), X, price, ax=ax)
    figure.canvas.draw()
    offset_text = ax.yaxis.get_offset_text()
    assert offset_text.get_text().startswith("1e")
    legend_box = ax.get_legend().get_window_extent()
    assert not legend_box.overlaps(offset_text.get_window_extent())


def test_integer_column_labels_are_prefixed():
    frame = pd.DataFrame(X)
    target = frame.pop(2)
    model = GDLinearRegression().fit(frame, target)
    display = FitDisplay.from_estimator(model, frame, target, feature=0)
    assert display.names == ("column 0", "column 2")


def test_axis_limits_ignore_curve_overshoot():
    x, target = np.array([[0, 1, 2, 3, 4, 5, 6, 7, 8, 30]]).T, np.arange(10) % 2
    model = make_pipeline(PolynomialFeatures(9), GDLinearRegression()).fit(x, target)
    display = FitDisplay.from_estimator(model, x, target)
    low, high = display.ax_.get_ylim()
    assert np.ptp(display.curve[:, 1]) > 1000
    assert -1 < low < 0 < 1 < high < 2
