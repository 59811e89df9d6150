import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_gdlr import DescentPathDisplay, GDLinearRegression
from tests.helpers import generate_linear_data
from tests.plots.data import FRAME, X, y
from tests.reference import fit_standardized, run_plain_descent


@pytest.mark.parametrize(
    ("parameters", "columns", "labels"),
    [
        (None, [0, 1], ["w for a", "w for b"]),
        (("c", "intercept"), [2, 3], ["w for c", "Intercept b"]),
        ((-1, 0), [2, 0], ["w for c", "w for a"]),
    ],
)
def test_descent_path(parameters, columns, labels):
    model = GDLinearRegression(0.1, max_iter=20)
    display = DescentPathDisplay.from_estimator(model, FRAME, y, parameters)
    path = run_plain_descent(X, y, 0.1, 20)[0]
    assert_allclose(display.line_.get_xydata(), path[:, columns], atol=1e-13)
    assert [display.ax_.get_xlabel(), display.ax_.get_ylabel()] == labels

    best = np.append(*fit_standardized(X, y))
    assert_allclose(display.optimum, best[columns])
    for contour in display.contours_.get_segments():
        thetas = np.tile(best, (len(contour), 1))
        thetas[:, columns] = contour
        costs = np.mean((thetas[:, :-1] @ X.T + thetas[:, -1:] - y) ** 2, axis=1)
        assert_allclose(costs, costs[0], rtol=1e-9)


@pytest.mark.parametrize(
    ("features", "rate"),
    [(X[:, :1], 5), (X * [1e4, 1, 1], "auto"), (X[:, [0, 0]], 0.1), (0 * X, 0.1)],
    ids=["diverging", "thin", "flat", "level"],
)
def test_axis_limits_include_start_and_optimum(features, rate):
    model = GDLinearRegression(rate, solver="batch")
    display = DescentPathDisplay.from_estimator(model, features, y)
    display.figure_.canvas.draw()
    low, high = np.transpose([display.ax_.get_xlim(), display.ax_.get_ylim()])
    points = np.vstack([display.line_.get_xydata(), display.optimum])
    assert ((low < points) & (points < high)).all()
    assert (high - low < 1000).all()


def test_marked_optimum_is_the_limit_of_the_path():
    dummies = np.eye(3)[np.arange(200) % 3]
    display = DescentPathDisplay.from_estimator(GDLinearRegression(0.3), dummies, y)
    assert_allclose(display.optimum, display.path[-1], atol=1e-3)


def test_positive_constrains_optimum_and_preserves_contours():
    target = y - 5 * X[:, 0]
    model = GDLinearRegression(positive=True)
    display = DescentPathDisplay.from_estimator(model, X[:, :1], target)
    assert_allclose(display.optimum, [0, target.mean()])
    assert_allclose(display.centre, np.polyfit(X[:, 0], target, 1))


def test_path_uses_coef_init_and_sample_weight():
    model, weight = GDLinearRegression(0.1, store_path=True), np.arange(200) % 3
    given = {"sample_weight": weight, "coef_init": [5, 6, 7]}
    display = DescentPathDisplay.from_estimator(model, X, y, **given)
    assert_array_equal(display.path, model.fit(X, y, **given).coef_path_[:, :2])
    assert_allclose(display.optimum, display.path[-1], atol=1e-2)
    assert_allclose(display.curvature, (X.T * weight @ X)[:2, :2] / weight.sum())


@pytest.mark.parametrize("parameters", [("a", "a"), ("a", "z"), (0, 7), (0, 1, 2)])
def test_unknown_parameters(parameters):
    with pytest.raises(ValueError, match="two different ones"):
        DescentPathDisplay.from_estimator(GDLinearRegression(), FRAME, y, parameters)


@pytest.mark.parametrize("l1", [0, 0.2])
def test_one_parameter_and_surface_show_the_cost(l1):
    model = GDLinearRegression(0.1, l1_regularization=l1, fit_intercept=False)
    display = DescentPathDisplay.from_estimator(model, X[:, :1], y)
    assert_allclose(display.line_.get_ydata(), model.fit(X[:, :1], y).loss_curve_)
    display = DescentPathDisplay.from_estimator(model, X[:, :2], y, kind="surface")
    assert_allclose(display.line_.get_data_3d()[2], model.fit(X[:, :2], y).loss_curve_)


def test_minibatch_path_has_every_step():
    model = GDLinearRegression(0.1, batch_size=30, shuffle=False, max_iter=2, tol=None)
    display = DescentPathDisplay.from_estimator(model, X, y)
    assert len(display.path) == 1 + 2 * 7
    assert_allclose(
        display.path[1], run_plain_descent(X[:30], y[:30], 0.1, 1)[0][1, :2]
    )
    assert_allclose(display.path[-1], model.fit(X, y).coef_[:2])


@pytest.mark.parametrize("seed", range(12))
def test_contour_cost_decreases_along_path(seed):
    X, y = generate_linear_data(100, 5, seed=seed)
    X = X @ np.random.default_rng(seed).normal(size=(5, 5)) + 1
    display = DescentPathDisplay.from_estimator(
        GDLinearRegression(solver="batch"), X, y
    )
    offset = display.path - display.centre
    levels = np.vecdot(offset @ display.curvature, offset)
    assert (np.diff(levels) <= 1e-8 * levels.max()).all()
    assert ("others fixed" in display.line_.get_label()) == display.are_others_fixed
