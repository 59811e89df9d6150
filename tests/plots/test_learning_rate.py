from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

from sklearn_gdlr import FeatureScaler, GDLinearRegression, LearningRateDisplay
from tests.helpers import load_table
from tests.plots.data import X, y
from tests.reference import run_plain_descent


def test_learning_rate_display_has_each_curve_and_outcome():
    display = LearningRateDisplay.from_estimator(
        GDLinearRegression(), 2 * X, y, [0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1]
    )
    assert display.outcomes == ["slow"] * 3 + ["converged"] * 3 + ["diverged"]
    for rate, line in zip(display.learning_rates, display.lines_, strict=True):
        costs = line.get_ydata()
        assert_allclose(costs, run_plain_descent(2 * X, y, rate, len(costs) - 1)[1])
    assert 0.3 < display.max_learning_rate < 1
    assert f"{display.max_learning_rate:.3g}" in display.ax_.get_title()
    assert display.ax_.get_ylim()[1] < 10 * costs[0]


def test_raw_features_show_the_optimum_and_scaling_advice():
    frame, price = load_table("houses.txt")
    residuals = price - LinearRegression().fit(frame, price).predict(frame)
    expected = (residuals**2).mean() / 2
    display = LearningRateDisplay.from_estimator(GDLinearRegression(), frame, price)
    assert_allclose(display.optimum_line_.get_ydata(), expected)
    assert display.ax_.get_ylim()[0] < expected
    assert "FeatureScaler" in display.ax_.get_title()


def test_slow_rate_on_scaled_features_has_no_scaling_advice():
    model = make_pipeline(FeatureScaler(), GDLinearRegression())
    display = LearningRateDisplay.from_estimator(model, 1000 * X, y, [1e-5])
    assert display.outcomes == ["slow"]
    assert "FeatureScaler" not in display.ax_.get_title()


def test_noise_floor_outcome_is_not_slow():
    model = GDLinearRegression(
        solver="minibatch", batch_size=2, max_iter=20, tol=1e-4, random_state=0
    )
    display = LearningRateDisplay.from_estimator(model, X, y, [1e-5, 0.1])
    assert display.outcomes == ["slow", "noisy"]


def test_overflowing_cost_is_not_plotted():
    display = LearningRateDisplay.from_estimator(
        GDLinearRegression(), X, y * 1e160, 0.1
    )
    assert display.outcomes == ["converged"]


def test_default_learning_rates_surround_the_limit():
    display = LearningRateDisplay.from_estimator(GDLinearRegression(), 1000 * X, y)
    assert (
        display.learning_rates[-2]
        < display.max_learning_rate
        < display.learning_rates[-1]
    )
    assert display.outcomes.count("diverged") == 1


def test_oscillation_outcome_is_not_slow():
    model = GDLinearRegression(max_iter=10)
    display = LearningRateDisplay.from_estimator(
        model, [[-1], [1]], [-1, 1], [0.01, 1.99]
    )
    assert display.outcomes == ["slow", "oscillating"]
