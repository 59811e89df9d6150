"""GDHuberRegression, against its optimality conditions and scikit-learn's solver."""

import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import linprog
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import HuberRegressor

from sklearn_gdlr import GDHuberRegression
from tests.helpers import (
    TABLES,
    assert_fit,
    generate_linear_data,
    generate_one_hot,
    get_parameters,
    load_table,
)


def generate_outliers(m=300, d=4, size=30, seed=0):
    X, y = generate_linear_data(m, d, seed=seed)
    rng = np.random.default_rng(seed)
    return X, y + size * rng.exponential(size=m) * (rng.random(m) < 0.1)


def compute_huber_cost(model, X, y, weight, l2):
    z = np.abs(X @ model.coef_ + model.intercept_ - y) / model.scale_
    loss = np.where(z < model.epsilon, z**2, 2 * model.epsilon * z - model.epsilon**2)
    return model.scale_ * weight @ (1 + loss) + l2 * model.coef_ @ model.coef_


def assert_stationary(model, X, y, tolerance=1e-7):
    slope = np.clip(
        (model.predict(X) - y) / model.scale_, -model.epsilon, model.epsilon
    )
    X = np.asarray(X, dtype=float)
    standardized = (X - X.mean(axis=0)) / np.maximum(X.std(axis=0), 1e-300)
    conditions = [*slope @ standardized / len(y), np.mean(slope), np.mean(slope**2) - 1]
    assert model.converged_
    assert_allclose(conditions, 0, atol=tolerance)


@pytest.mark.parametrize(
    "container", [np.asarray, sparse.csr_array, lambda X: da.from_array(X, (70, -1))]
)
@pytest.mark.parametrize(
    ("epsilon", "l2", "fit_intercept"),
    [(1.35, 0, True), (2, 30, True), (1.1, 1, False)],
)
def test_equals_huber_regressor(container, epsilon, l2, fit_intercept):
    X, y = generate_outliers()
    weight = np.arange(300) % 3
    options = {"epsilon": epsilon, "fit_intercept": fit_intercept}
    peer = HuberRegressor(alpha=l2, tol=1e-12, max_iter=999, **options).fit(
        X, y, weight
    )
    model = GDHuberRegression(l2_regularization=l2, **options).fit(
        container(X), y, weight
    )
    assert_fit(model, get_parameters(peer), 1e-4)
    assert_allclose(model.scale_, peer.scale_, rtol=1e-3)
    assert_allclose(
        model.loss_curve_[-1],
        compute_huber_cost(model, X, y, weight, l2) / 600,
        rtol=1e-12,
    )
    assert (np.diff(model.loss_curve_) <= 1e-13).all()
    if hasattr(model, "outliers_"):
        assert_array_equal(model.outliers_, peer.outliers_)


@pytest.mark.filterwarnings("ignore:lbfgs failed")
@given(
    st.integers(0, 10**6),
    st.sampled_from([(8, 1), (20, 3), (20, 14), (15, 40), (300, 30)]),
    st.sampled_from([1, 1.05, 1.35, 3]),
    st.sampled_from([0, 0, 1e-3, 10]),
    st.booleans(),
)
def test_cost_does_not_exceed_huber_regressor(seed, shape, epsilon, l2, is_discrete):
    X, y = generate_outliers(*shape, seed=seed)
    X, y = (X.round(), y.round()) if is_discrete else (X, y)
    model = GDHuberRegression(epsilon=epsilon, l2_regularization=l2).fit(X, y)
    peer = HuberRegressor(epsilon=epsilon, alpha=l2, tol=1e-10, max_iter=300)
    try:
        peer.fit(X, y)
    except ValueError:  # its line search can fail
        peer = GDHuberRegression(epsilon=epsilon, l2_regularization=2 * l2).fit(X, y)
    own, best = (
        compute_huber_cost(m, X, y, np.ones(len(y)), l2) for m in (model, peer)
    )
    assert own <= best * (1 + 1e-8) + 1e-9


def test_epsilon_one_is_least_absolute_deviations():
    X, y = generate_outliers(60)
    design = np.column_stack([X, np.ones(60)])
    dual = linprog(-y, A_eq=design.T, b_eq=np.zeros(5), bounds=(-1, 1))
    model = GDHuberRegression(epsilon=1).fit(X, y)
    assert_allclose(np.abs(model.predict(X) - y).sum(), -dual.fun, rtol=1e-9)


@pytest.mark.parametrize(
    ("offset", "x_unit", "y_unit"), [(1.7e9, 1, 1), (0, 1e-9, 1e9), (0, 1e150, 1e-100)]
)
def test_fit_is_equivariant_to_scale_and_offset(offset, x_unit, y_unit):
    X, y = generate_outliers()
    expected = GDHuberRegression().fit(X, y)
    model = GDHuberRegression().fit(X * x_unit + offset, y * y_unit)
    assert_allclose(
        [*model.coef_ * x_unit, model.scale_],
        y_unit * np.append(expected.coef_, expected.scale_),
        rtol=1e-5,
    )


@pytest.mark.parametrize("size", [0, 1e3, 1e9])
def test_stationary_with_rare_categories_and_huge_outliers(size):
    X, y = generate_outliers(2000, size=size)
    X = np.column_stack([X, generate_one_hot(2000, (60,), skew=1.5).toarray()])
    assert_stationary(GDHuberRegression().fit(X, y), X, y, 1e-6)


@pytest.mark.parametrize("name", TABLES)
def test_stationary_on_raw_tables(name):
    X, y = load_table(name)
    assert_stationary(GDHuberRegression().fit(X, y), X, y)


def test_house_prices():
    X, y = load_table("kc_house_data.csv")
    X = X.drop(columns="id")
    assert_allclose(
        np.abs(GDHuberRegression().fit(X, y).predict(X) - y).mean(), 116_770, rtol=1e-3
    )


@pytest.mark.parametrize(("w", "b"), [([0, 0], 0), ([0, 0], 0.1), ([2, -1], 5)])
@pytest.mark.parametrize("outliers", [[], [3, 17, 30]])
def test_noiseless_inliers_are_fitted_exactly(w, b, outliers):
    X, _ = generate_linear_data(50, 2)
    y = X @ w + b
    y[outliers] += 100
    model = GDHuberRegression().fit(X, y)
    assert_allclose(
        [*model.coef_, model.intercept_, model.scale_], [*w, b, 0], atol=1e-10
    )
    assert np.flatnonzero(model.outliers_).tolist() == outliers


def test_unsupported_input_error_names_alternative_estimator():
    with pytest.raises(ValueError, match="MultiOutputRegressor"):
        GDHuberRegression().fit(*generate_linear_data(targets=2))
    with pytest.raises(ValueError, match="SGDRegressor"):
        GDHuberRegression().fit(sparse.eye_array(9000, format="csr"), np.arange(9000))


def test_max_iter_warns_and_verbose_prints_progress_bar(capsys):
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        assert (
            not GDHuberRegression(max_iter=1, verbose=True)
            .fit(*generate_outliers())
            .converged_
        )
    assert "1/1" in capsys.readouterr().out


def test_low_variance_direction_is_fitted_with_outliers():
    rng = np.random.default_rng(0)
    start, duration = 1.7e9 + rng.uniform(0, 3e7, 500), rng.uniform(1, 60, 500)
    y = 2 * duration + rng.normal(size=500) + 5000 * (np.arange(500) < 10)
    model = GDHuberRegression().fit(np.column_stack([start, start + duration]), y)
    assert_allclose(model.coef_, [-2, 2], atol=0.01)


@pytest.mark.parametrize("outlier", [1e20, 9.97e36, -1e60])
def test_fit_is_invariant_to_outlier_magnitude(outlier):
    X, y = generate_linear_data(100, 2)
    models = []
    for value in (np.copysign(1e3, outlier), outlier):
        y[10] = value
        models.append(GDHuberRegression().fit(X, y))
    assert_allclose(models[1].coef_, models[0].coef_, rtol=1e-7)
