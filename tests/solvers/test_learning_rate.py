"""Solvers with a rate: their iterates, limits, stopping and divergence."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from sklearn_gdlr import DivergenceError, FeatureScaler, GDLinearRegression
from tests.helpers import assert_fit, generate_linear_data, get_parameters
from tests.reference import fit_standardized, run_plain_descent

LEARNING_RATE_SOLVERS = ["batch", "momentum", "minibatch"]


def get_path(model):
    return np.column_stack([model.coef_path_, model.intercept_path_])


def compute_lipschitz_constant(X):
    return np.linalg.norm(np.column_stack([X, np.ones(len(X))]), 2) ** 2 / len(X)


@pytest.mark.parametrize("shape", [(203, 4), (10, 30), (610, 310), (30, 400)])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("plain", [True, False])
@pytest.mark.parametrize(
    ("solver", "beta", "batch_size"),
    [("batch", 0, None), ("momentum", 0.8, None)]
    + [("minibatch", 0, size) for size in (1, 5, 64)],
)
def test_iterates_equal_a_plain_loop(shape, layout, plain, solver, beta, batch_size):
    X, y = generate_linear_data(*shape)
    X[np.abs(X) < 1] = 0
    weight, l2 = (None, 0.0) if plain else (np.arange(len(y)) % 3 / 2, 7.0)
    rate, n_iter = 0.1 / shape[1], 3 if batch_size else 140
    model = GDLinearRegression(
        rate,
        solver=solver,
        max_iter=n_iter,
        tol=None,
        momentum=beta,
        batch_size=batch_size or 1,
        shuffle=False,
        l2_regularization=l2,
        store_path=True,
    ).fit(layout(X), y, weight)
    path, costs = run_plain_descent(
        X, y, rate, n_iter, beta=beta, batch_size=batch_size, weight=weight, l2=l2
    )
    assert_allclose(get_path(model), path, rtol=0, atol=1e-12)
    assert_allclose(model.loss_curve_, costs, rtol=1e-9, atol=1e-20)
    assert (model.n_iter_, model.learning_rate_) == (n_iter, rate)


@pytest.mark.parametrize("batch_size", [1, 300, 2000])
def test_minibatch_on_very_sparse_rows_without_an_intercept(batch_size):
    X = sparse.random_array((2100, 900), density=0.004, rng=0).toarray()
    y = X.sum(axis=1)
    model = GDLinearRegression(
        0.05,
        solver="minibatch",
        batch_size=batch_size,
        shuffle=False,
        max_iter=2,
        tol=None,
        fit_intercept=False,
        l2_regularization=30,
        store_path=True,
    ).fit(sparse.csr_array(X), y)
    path, _ = run_plain_descent(X, y, 0.05, 2, batch_size=batch_size, l2=30, bias=0)
    assert_allclose(get_path(model), path, rtol=0, atol=1e-13)


@pytest.mark.parametrize("solver", LEARNING_RATE_SOLVERS)
def test_each_target_is_fitted_independently(solver):
    X, y = generate_linear_data(targets=3)
    options = {"solver": solver, "max_iter": 9, "tol": None, "batch_size": 3}
    model = GDLinearRegression(0.02, random_state=0, **options)
    alone = [(model.fit(X, target).coef_, model.loss_curve_) for target in y.T]
    model.fit(X, y)
    assert_allclose(model.coef_, [coef for coef, _ in alone])
    assert_allclose(model.loss_curve_, sum(losses for _, losses in alone))


@pytest.mark.parametrize("solver", LEARNING_RATE_SOLVERS)
@pytest.mark.parametrize("l2", [0.0, 50.0])
def test_automatic_learning_rate_converges_to_optimum(solver, l2):
    X, y = generate_linear_data(1030, targets=2, noise=1)
    weight = np.arange(1030) % 5
    model = GDLinearRegression(
        solver=solver, l2_regularization=l2, tol=1e-4, random_state=0
    ).fit(X, y, weight)
    assert model.converged_
    assert_fit(model, get_parameters(Ridge(l2).fit(X, y, weight)), 5e-4)


@pytest.mark.parametrize("batch_size", [1, 32])
def test_schedule_converges_on_sorted_rows(batch_size):
    X, y = generate_linear_data(500)
    order = np.argsort(y)
    model = GDLinearRegression(solver="minibatch", batch_size=batch_size, shuffle=False)
    assert_fit(model.fit(X[order], y[order]), fit_standardized(X, y), 0.02)


@pytest.mark.parametrize("shape", [(200, 4), (20, 300)])
@pytest.mark.parametrize("tol", [1e-2, 1e-9])
def test_descent_stops_at_first_iterate_within_tol(shape, tol):
    X, y = generate_linear_data(*shape)
    model = GDLinearRegression(solver="batch", tol=tol, store_path=True).fit(X, y)
    best = GDLinearRegression().fit(X, y).predict(X)
    predictions = model.coef_path_ @ X.T + model.intercept_path_[:, None]
    distances = np.sqrt(np.mean((predictions - best) ** 2, axis=1)) / y.std()
    assert distances[-1] <= tol < distances[-2]


def test_small_learning_rate_does_not_report_convergence():
    with pytest.warns(ConvergenceWarning, match=r"standard dev.*raise learning_rate"):
        model = GDLinearRegression(1e-12).fit(*generate_linear_data())
    assert (model.converged_, model.n_iter_) == (False, 1000)


def test_noise_floor_warning_advises_lower_learning_rate():
    model = GDLinearRegression(0.3, solver="minibatch", batch_size=4, random_state=0)
    with pytest.warns(ConvergenceWarning, match="noise floor.*lower learning_rate"):
        model.set_params(max_iter=40).fit(*generate_linear_data(noise=2))
    assert (model.converged_, model.n_iter_) == (False, 40)


def test_loss_curve_is_accurate_for_small_residuals():
    X, y = generate_linear_data(noise=0)
    model = GDLinearRegression(0.1, max_iter=320, tol=None).fit(X, y)
    costs = run_plain_descent(X, y, 0.1, 320)[1]
    assert costs[-1] < 1e-15
    assert_allclose(model.loss_curve_, costs, rtol=1e-4)


@pytest.mark.parametrize("shape", [(100, 3), (700, 320), (20, 300)])
@pytest.mark.parametrize(("solver", "factor"), [("batch", 2), ("momentum", 3.8 / 2.8)])
def test_max_learning_rate_is_the_divergence_threshold(shape, solver, factor):
    X, y = generate_linear_data(*shape)
    limit = factor / compute_lipschitz_constant(X)
    model = GDLinearRegression(0.98 * limit, solver=solver, max_iter=200, tol=None)
    assert model.fit(X, y).loss_curve_[-1] < model.loss_curve_[0] / 2
    assert_allclose(model.max_learning_rate_, limit, rtol=1e-8)
    with pytest.raises(DivergenceError):
        model.set_params(learning_rate=1.001 * limit, max_iter=1).fit(X, y)


@pytest.mark.parametrize("rate", [3.0, 1e200])
def test_divergence_error_pickles_its_attributes(rate):
    X, y = generate_linear_data()
    with pytest.raises(DivergenceError) as caught:
        GDLinearRegression(rate, store_path=True).fit(X, y)
    error = pickle.loads(pickle.dumps(caught.value))
    n = len(error.loss_curve)
    path, costs = run_plain_descent(X, y, rate, n - 1)
    assert_allclose(error.loss_curve, costs)
    assert_allclose(np.column_stack([error.coef_path, error.intercept_path]), path)
    assert_allclose(error.max_learning_rate, 2 / compute_lipschitz_constant(X))
    assert f"learning_rate={rate:g}" in str(error)
    assert f"Rates below {int(error.max_learning_rate)} are stable" in str(error)


@pytest.mark.parametrize("solver", LEARNING_RATE_SOLVERS)
@pytest.mark.parametrize("unit", [1e-160, 1, 1e160])
def test_divergence_detection_is_scale_invariant(solver, unit):
    X, y = generate_linear_data()
    with pytest.raises(DivergenceError):
        GDLinearRegression(5, solver=solver, batch_size=8).fit(X, y * unit)


def test_advice_names_the_columns_to_scale():
    X, y = generate_linear_data(d=3)
    frame = pd.DataFrame(X * [1, 500, 1e-4], columns=["fine", "area", "tiny"])
    with pytest.raises(DivergenceError, match="need scaling: 'area', 'tiny'"):
        GDLinearRegression(0.01).fit(frame, y)
    with pytest.warns(ConvergenceWarning, match="need scaling: 'area', 'tiny'"):
        GDLinearRegression(solver="batch").fit(frame, y)
    with pytest.raises(DivergenceError) as caught:
        GDLinearRegression(10).fit(X, y)
    assert "need scaling" not in str(caught.value)


def test_divergence_message_has_a_stable_rate_on_which_folds_agree():
    X, y = generate_linear_data()
    X = np.column_stack([X, X, X])
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    errors = []
    for first_row in range(3):
        with pytest.raises(DivergenceError) as caught:
            GDLinearRegression(10).fit(X[first_row:], y[first_row:])
        errors.append(caught.value)
    (message,) = set(map(str, errors))
    rate = float(message.partition("Rates below ")[2].split()[0])
    limits = {error.max_learning_rate for error in errors}
    assert len(limits) == 3
    assert all(limit / 2 < rate <= limit for limit in limits)


def test_fit_rejects_features_whose_hessian_overflows():
    X, y = generate_linear_data()
    with pytest.raises(ValueError, match="no learning rate is small enough"):
        GDLinearRegression(solver="batch").fit(X * 1e160, y)


def test_shuffling_follows_random_state():
    X, y = generate_linear_data()

    def fit_coefficients(seed):
        model = GDLinearRegression(solver="minibatch", batch_size=8, random_state=seed)
        return model.fit(X, y).coef_

    assert_array_equal(fit_coefficients(1), fit_coefficients(1))
    assert not np.array_equal(fit_coefficients(1), fit_coefficients(2))


@pytest.mark.parametrize("batch_size", [8, 256])
def test_minibatch_above_the_limit_diverges_within_few_epochs(batch_size):
    X, y = generate_linear_data(64)
    model = GDLinearRegression(
        2.1 / compute_lipschitz_constant(X), batch_size=batch_size, max_iter=3, tol=None
    )
    with pytest.raises(DivergenceError):
        model.fit(X, y)


def test_divergence_error_omits_scaling_advice_for_scaled_columns():
    with pytest.raises(DivergenceError, match="Lower learning_rate") as caught:
        make_pipeline(FeatureScaler(), GDLinearRegression(5)).fit(
            *generate_linear_data()
        )
    assert "FeatureScaler" not in str(caught.value)


def test_hessian_whose_reciprocal_overflows():
    X, y = generate_linear_data(20, 400)
    model = GDLinearRegression(
        solver="batch", fit_intercept=False, max_iter=1, tol=None
    )
    X = 1e-157 * X
    model.fit(X, y)
    gradient = -X.T @ y / len(y)
    assert_allclose(model.learning_rate_, 1e300)
    assert_allclose(model.coef_, -1e300 * gradient, rtol=1e-10)
