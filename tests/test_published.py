"""Figures that others have published. All but the first two need the data directory."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_gdlr import (
    DivergenceError,
    FeatureScaler,
    GDLinearRegression,
    PolynomialFeatures,
    cost_and_gradient,
)
from tests.helpers import SOLVERS, TABLES, get_data_path, load_table
from tests.reference import fit_exactly

pytestmark = pytest.mark.usefixtures("both_factorizations")


def build_batch_regressor(rate, n_iter, **options):
    return GDLinearRegression(rate, max_iter=n_iter, tol=None, **options)


def test_two_points():
    model = build_batch_regressor(0.01, 5000, store_path=True).fit([[1], [2]], [1, 2])
    steps = [1, 2, 10, 100, 5000]
    b = [0.015, 0.029475, 0.12841063, 0.40206094, 0.01163775]
    w = [0.025, 0.04915, 0.21504377, 0.72092479, 0.99280747]
    assert_allclose(model.intercept_path_[steps], b, rtol=0, atol=5e-9)
    assert_allclose(model.coef_path_[steps, 0], w, rtol=0, atol=5e-9)


def test_cubic_features_fit_quadratic_target():
    x = np.arange(20.0)
    model = make_pipeline(
        PolynomialFeatures(3, include_bias=False),
        FeatureScaler(),
        build_batch_regressor(0.1, 100_000),
    ).fit(x[:, None], x**2)[-1]
    assert [f"{w:.3g}" for w in model.coef_[::2]] == ["5.27e-05", "8.43e-05"]
    assert (round(model.coef_[1], 2), round(model.intercept_, 1)) == (113.49, 123.5)


def test_food_truck_profits():
    X, y = load_table("ex1data1.txt")
    cost, dw, db = cost_and_gradient(X, y, [0], 0)
    assert round(cost, 2) == 32.07
    assert_allclose([*dw, db], [-65.32884974555672, -5.83913505154639], rtol=1e-14)
    model = build_batch_regressor(0.01, 1500).fit(X, y)
    assert_allclose(model.intercept_, -3.63029143940436, rtol=1e-12)
    assert_allclose(model.coef_, [1.166362350335582], rtol=1e-12)


def test_houses_scaled():
    X, y = load_table("houses.txt")
    model = make_pipeline(FeatureScaler(), build_batch_regressor(0.1, 1000)).fit(
        X[1:], y[1:]
    )
    assert model[-1].coef_.round(2).tolist() == [110.56, -21.27, -32.71, -37.97]
    assert round(model[-1].intercept_, 2) == 363.16
    assert model.predict([[1200, 3, 1, 40]]).round(3) == [318.709]


def test_houses_raw():
    X, y = load_table("houses.txt")
    model = build_batch_regressor(9e-7, 10).fit(X[1:], y[1:])
    assert (np.diff(model.loss_curve_) < 0).all()
    assert f"{model.max_learning_rate_:.4g}" == "9.164e-07"
    with pytest.raises(DivergenceError, match="Rates below 9e-07"):
        build_batch_regressor(9.9e-7, 10).fit(X[1:], y[1:])


def test_advertising():
    model = GDLinearRegression().fit(*load_table("Advertising.csv"))
    assert round(model.intercept_, 4) == 2.9389
    assert model.coef_.round(4).tolist() == [0.0458, 0.1885, -0.0010]


@pytest.mark.parametrize(
    ("name", "r2"),
    [
        ("ex1data1.txt", 0.70203),
        ("ex1data2.txt", 0.73295),
        ("houses.txt", 0.95943),
        ("Advertising.csv", 0.89721),
        ("Auto.csv", 0.82148),
        ("concrete.csv", 0.61552),
        ("california_housing.csv", 0.63691),
        ("kc_house_data.csv", 0.69985),
    ],
)
def test_default_solver_reaches_optimal_r2_on_unscaled_columns(name, r2):
    X, y = load_table(name)
    assert round(GDLinearRegression().fit(X, y).score(X, y), 5) == r2


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("seed", range(3))
def test_every_solver_fits_scaled_concrete(solver, seed):
    X, y = load_table("concrete.csv")
    regressor = GDLinearRegression(solver=solver, random_state=seed)
    model = make_pipeline(FeatureScaler(), regressor).fit(X, y)
    assert model.score(X, y) > 0.61552 - 0.0005


def test_cubic_concrete():
    X, y = load_table("concrete.csv")
    model = make_pipeline(PolynomialFeatures(3), FeatureScaler(), GDLinearRegression())
    assert round(model.fit(X, y).score(X, y), 5) == 0.92549


def count_correct_digits(estimate, truth):
    return -np.log10(max(np.abs(estimate / truth - 1).max(), 1e-15))


@pytest.mark.parametrize(
    "name",
    ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"]
    + [f"Wampler{number}" for number in range(1, 6)],
)
def test_nist_accuracy_matches_exact_arithmetic(name):
    case = json.loads(get_data_path("nist_strd.json").read_text())[name]
    X, y, has_b = np.array(case["x"]), np.array(case["y"]), case["intercept"]
    if X.shape[1] == 1:
        X = X ** np.arange(1, case["degree"] + 1)
    certified = np.array(case["certified"], dtype=float)

    def compute_score(w, b):
        return count_correct_digits(np.append(b, w) if has_b else w, certified)

    ceiling = compute_score(*fit_exactly(X, y, fit_intercept=has_b))
    for seed in range(10):
        order = np.random.default_rng(seed).permutation(len(y))
        model = GDLinearRegression(fit_intercept=has_b).fit(X[order], y[order])
        assert compute_score(model.coef_, model.intercept_) > ceiling - 0.3


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize("scaler", ["passthrough", FeatureScaler()])
def test_held_out_score_equals_scaled_linear_regression(name, scaler):
    X, y = load_table(name)
    model = make_pipeline(scaler, GDLinearRegression()).fit(X[::2], y[::2])
    peer = make_pipeline(StandardScaler(), LinearRegression()).fit(X[::2], y[::2])
    assert model.score(X[1::2], y[1::2]) > peer.score(X[1::2], y[1::2]) - 1e-9
