"""L1 penalties and bounds."""

import warnings

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import nnls
from sklearn.linear_model import ElasticNet, Lasso
from sklearn.pipeline import make_pipeline

from sklearn_gdlr import FeatureScaler, GDLinearRegression
from tests.helpers import (
    TABLES,
    assert_fit,
    generate_linear_data,
    get_parameters,
    load_table,
)
from tests.reference import compute_kkt_violation, run_proximal_descent


@given(
    st.integers(0, 10**6),
    st.sampled_from([(60, 1), (60, 8), (12, 9)]),
    st.sampled_from([0.0, 4.0]),
    st.booleans(),
    st.sampled_from([np.asarray, sparse.csr_array]),
)
def test_equals_nnls(seed, shape, l2, fit_intercept, layout):
    X, y = generate_linear_data(*shape, targets=3, seed=seed)
    weight = np.random.default_rng(seed).uniform(0.2, 3, len(y))
    model = GDLinearRegression(
        positive=True, l2_regularization=l2, fit_intercept=fit_intercept
    ).fit(layout(X), y, weight)

    x_mean, y_mean = (np.average(a, 0, weight) * fit_intercept for a in (X, y))
    root, d = np.sqrt(weight)[:, None], shape[1]
    design = np.vstack([root * (X - x_mean), np.sqrt(l2) * np.eye(d)])
    targets = np.vstack([root * (y - y_mean), np.zeros((d, 3))])
    expected = np.array([nnls(design, target)[0] for target in targets.T])
    assert (model.coef_ >= 0).all()
    assert_allclose(model.coef_, expected, atol=1e-10)
    assert_allclose(model.intercept_, y_mean - expected @ x_mean, atol=1e-10)


@given(st.integers(0, 10**6))
def test_zero_coefficients_stay_nonnegative(seed):
    X, _ = generate_linear_data(40, 6, seed=seed)
    w = np.array([1, 0, 2, 0, 0, 3])
    model = GDLinearRegression(positive=True).fit(X, X @ w + 1)
    assert (model.coef_ >= 0).all()
    assert_allclose(model.coef_, w, atol=1e-13)


def test_scales_and_duplicates():
    X, _ = generate_linear_data(d=3)
    y = X @ [2, 3, -1]
    plain = GDLinearRegression(positive=True).fit(X, y).coef_
    scales = np.array([1e9, 1e-9, 1, 1e9])
    model = GDLinearRegression(positive=True).fit(X[:, [0, 1, 2, 0]] * scales, y)
    assert_allclose(model.coef_ * scales, [plain[0] / 2, plain[1], 0, plain[0] / 2])


@pytest.mark.parametrize("shape", [(900, 300), (20, 50)])
def test_many_features_reach_nnls_residual(shape):
    X, y = generate_linear_data(*shape)
    model = GDLinearRegression(positive=True).fit(X, y)
    _, least = nnls(X - X.mean(axis=0), y - y.mean())
    assert (model.coef_ >= 0).all()
    assert_allclose(np.linalg.norm(model.predict(X) - y), least, atol=1e-9)


def draw_penalties(rng, X, y):
    """Return random options, and the same as arguments of `compute_kkt_violation`."""
    d, std = X.shape[1], np.where(X.std(axis=0) > 0, X.std(axis=0), 1.0)
    scale = [np.ones(d), std, rng.choice([0, 1, 3], d) * std][rng.integers(3)]
    unit = np.median(std / np.where(scale > 0, scale, std))
    lower = rng.choice([-np.inf, -np.inf, 0, -0.1, 0.05], d) * y.std() / std
    upper = np.maximum(rng.choice([np.inf, np.inf, 0, 0.1], d) * y.std() / std, lower)
    if rng.random() < 0.4:
        lower, upper = -np.inf, np.inf
    options = {
        "l1_regularization": rng.choice([0, 1e-6, 1e-3, 0.1]) * y.std() * unit,
        "l2_regularization": rng.choice([0, 0, 1e-6, 1]) * unit**2,
        "penalty_scale": scale,
        "coef_bounds": (lower, upper),
        "fit_intercept": bool(rng.random() < 0.8),
    }
    return options, {"scale": scale, "lower": lower, "upper": upper}


@pytest.mark.parametrize("shape", [(80, 9), (12, 30), (150, 60), (25, 300)])
@pytest.mark.parametrize("is_deficient", [False, True])
@given(st.integers(0, 10**6))
def test_kkt_conditions_for_any_combination(shape, is_deficient, seed):
    rng = np.random.default_rng(seed)
    X, y = generate_linear_data(*shape, seed=seed)
    if is_deficient:
        X[:, :3], X[:, 3], X[:, 4], X[:, 5] = (
            np.eye(3)[np.arange(len(y)) % 3],
            X[:, 6],
            X[:, 7] + X[:, 8],
            2,
        )
    X *= 2.0 ** rng.integers(-6, 7, shape[1])
    weight = rng.integers(0, 4, len(y)) + np.eye(1, len(y))[0]
    options, arguments = draw_penalties(rng, X, y)
    model = GDLinearRegression(**options).fit(X, y, weight)
    assert model.converged_
    assert compute_kkt_violation(model, X, y, weight, **arguments) < 1e-12


@pytest.mark.parametrize("name", TABLES)
def test_kkt_conditions_on_raw_tables(name):
    X, y = (np.asarray(a, dtype=float) for a in load_table(name))
    for seed in range(12):
        options, arguments = draw_penalties(np.random.default_rng(seed), X, y)
        model = GDLinearRegression(**options).fit(X, y)
        assert compute_kkt_violation(model, X, y, **arguments) < 1e-12


@pytest.mark.parametrize("l1_ratio", [1, 0.3])
@pytest.mark.parametrize(
    "container", [np.asarray, sparse.csr_array, lambda X: da.from_array(X, (70, -1))]
)
def test_equals_elastic_net(l1_ratio, container):
    X, y = generate_linear_data(200, 12, targets=2)
    peer = ElasticNet(0.3, l1_ratio=l1_ratio, tol=1e-14).fit(X, y)
    model = GDLinearRegression(
        l1_regularization=0.3 * l1_ratio, l2_regularization=0.3 * (1 - l1_ratio) * 200
    )
    assert_fit(model.fit(container(X), y), get_parameters(peer), 1e-10)
    assert ((model.coef_ == 0) == (peer.coef_ == 0)).all()


def test_tiny_l1_penalty_on_wide_data_selects_two_columns():
    X = np.random.default_rng(0).normal(size=(20, 40))
    model = GDLinearRegression(l1_regularization=1e-5).fit(X, 3 * X[:, 0] - 2 * X[:, 1])
    assert np.flatnonzero(model.coef_).tolist() == [0, 1]


def test_bounds_on_tiny_values():
    X, y = 1e-7 * np.array([[1, 2], [2, 1], [1, 1]]), 1e-7 * np.array([-1, 4, 1])
    model = GDLinearRegression(fit_intercept=False, coef_bounds=(0, 2)).fit(X, y)
    assert_allclose(model.coef_, [4 / 3, 0], rtol=1e-14)


def test_streamed_std_penalty_scale_equals_scaler_pipeline():
    X, y = generate_linear_data(200, 6)
    X = X * np.logspace(-3, 4, 6) + 100
    options = {"l1_regularization": 0.2, "l2_regularization": 30}
    model = GDLinearRegression(penalty_scale="std", **options)
    for rows in np.split(np.arange(200), 5):
        model.partial_fit(X[rows], y[rows])
    expected = make_pipeline(FeatureScaler(), GDLinearRegression(**options)).fit(X, y)
    assert_allclose(model.predict(X), expected.predict(X), atol=1e-9)


def test_columns_by_name():
    X, y = generate_linear_data()
    frame = pd.DataFrame(X, columns=list("abcd"))
    by_name = {"penalty_scale": {"b": 0}, "coef_bounds": {"d": (None, -3), "a": (2, 2)}}
    by_index = {
        "penalty_scale": [1, 0, 1, 1],
        "coef_bounds": ([2, None, None, None], [2, None, None, -3]),
    }
    first, second = (
        GDLinearRegression(l1_regularization=9, **o).fit(frame, y)
        for o in (by_name, by_index)
    )
    assert_fit(first, get_parameters(second), 0)
    assert first.coef_[[0, 2, 3]].tolist() == [2, 0, -3]
    assert first.coef_[1] != 0


@pytest.mark.parametrize(("l1", "positive"), [(3e-3, False), (2e-5, False), (0, True)])
def test_sparse_data_above_factor_size_limit(l1, positive):
    rng = np.random.default_rng(0)
    X = sparse.random_array((30_000, 6000), density=0.002, rng=rng, format="csr")
    y = X @ (rng.normal(size=6000) * rng.exponential(size=6000)) + rng.normal(
        size=30_000
    )
    model = GDLinearRegression(l1_regularization=l1, positive=positive).fit(X, y)
    peer = Lasso(l1 or 1e-16, positive=positive, tol=1e-14 if l1 else 0, max_iter=150)
    with warnings.catch_warnings(action="ignore"):  # its duality gap needs a penalty
        assert_fit(model, get_parameters(peer.fit(X, y)), 1e-8)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "options", [{}, {"momentum": 0.8}, {"batch_size": 1}, {"batch_size": 7}]
)
def test_learning_rate_solvers_take_proximal_steps(layout, options):
    X, y = generate_linear_data(300, 1200 if "batch_size" in options else 8)
    X[np.abs(X) < (3.3 if "batch_size" in options else 1)] = 0
    penalties = {
        "l1_regularization": 0.002,
        "l2_regularization": 5,
        "coef_bounds": (-0.01, 0.4),
    }
    model = GDLinearRegression(
        0.004, max_iter=4, tol=None, shuffle=False, **penalties, **options
    )
    expected = run_proximal_descent(
        X,
        y,
        0.004,
        4,
        0.002,
        5,
        -0.01,
        0.4,
        beta=options.get("momentum", 0),
        batch_size=options.get("batch_size"),
    )
    assert_fit(model.fit(layout(X), y), expected, 1e-12)


@pytest.mark.parametrize("solver", ["batch", "momentum"])
def test_proximal_descent_stops_within_tol(solver):
    X, y = generate_linear_data(200, 8)
    options = {"l1_regularization": 0.3, "coef_bounds": (-0.5, None)}
    model = GDLinearRegression(solver=solver, tol=1e-8, **options).fit(X, y)
    assert_fit(model, get_parameters(GDLinearRegression(**options).fit(X, y)), 1e-7)


def test_tied_optima_do_not_depend_on_the_chunks():
    X, y = generate_linear_data(12, 40)
    model = GDLinearRegression(positive=True)
    for rows in np.split(np.arange(12), 3):
        model.partial_fit(X[rows], y[rows])
    assert_fit(model, get_parameters(GDLinearRegression(positive=True).fit(X, y)), 1e-9)


def test_bound_pairs_for_two_features_are_rejected():
    with pytest.raises(ValueError, match="ambiguous for 2 features"):
        GDLinearRegression(coef_bounds=[(0, None), (0, None)]).fit(
            *generate_linear_data(d=2)
        )


@pytest.mark.parametrize("l2", [1e-3, 1, 1e3])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_wide_positive_ridge_equals_nnls(l2, layout):
    X, y = generate_linear_data(15, 300, targets=2)
    weight = 1.0 + np.arange(15) % 3
    scale = np.linspace(0.5, 2, 300)
    model = GDLinearRegression(positive=True, l2_regularization=l2, penalty_scale=scale)
    model.fit(layout(X), y, weight)

    root = np.sqrt(weight)[:, None]
    centered_X = root * (X - np.average(X, axis=0, weights=weight))
    centered_y = root * (y - np.average(y, axis=0, weights=weight))
    design = np.vstack([centered_X, np.sqrt(l2) * np.diag(scale)])
    targets = np.vstack([centered_y, np.zeros((300, 2))])
    expected = [nnls(design, target)[0] for target in targets.T]
    assert model.n_iter_ == 1
    assert_allclose(model.coef_, expected, atol=1e-10)
