"""The regressor API: attributes, starts and scores."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import (
    ConvergenceWarning,
    NotFittedError,
    UndefinedMetricWarning,
)
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score

from sklearn_gdlr import DivergenceError, GDLinearRegression
from tests.helpers import SOLVERS, assert_fit, generate_linear_data, get_parameters


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("targets", [None, 1, 3])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_shapes_follow_linear_regression(solver, targets, fit_intercept):
    X, y = generate_linear_data(targets=targets)
    peer = LinearRegression(fit_intercept=fit_intercept).fit(X, y)
    model = GDLinearRegression(
        solver=solver, fit_intercept=fit_intercept, store_path=True
    ).fit(X, y)
    assert model.coef_.shape == peer.coef_.shape
    assert type(model.intercept_) is type(peer.intercept_)
    assert model.predict(X).shape == peer.predict(X).shape
    assert len(model.loss_curve_) == len(model.coef_path_) == model.n_iter_ + 1
    assert not model.coef_path_[0].any()
    assert_array_equal(model.coef_path_[-1], model.coef_)
    assert_array_equal(model.intercept_path_[-1], model.intercept_)
    assert hasattr(model, "learning_rate_") == (solver != "conjugate")


def test_refit_removes_stale_attributes():
    X, y = generate_linear_data()
    model = GDLinearRegression(0.1, store_path=True).fit(X, y)
    model.set_params(learning_rate="auto", store_path=False).fit(X, y)
    assert vars(model).keys() == vars(GDLinearRegression().fit(X, y)).keys()


def test_start_values_and_warm_start_continue_a_descent():
    X, y = generate_linear_data()
    whole = GDLinearRegression(0.05, max_iter=20, tol=None).fit(X, y)
    half = GDLinearRegression(0.05, max_iter=10, tol=None, warm_start=True).fit(X, y)
    w, b = half.coef_.copy(), half.intercept_
    given = GDLinearRegression(0.05, max_iter=10, tol=None).fit(X, y, None, w, b)
    assert_array_equal(w, half.coef_)
    for model in (given, half.fit(X, y)):
        assert_fit(model, get_parameters(whole), 1e-14)
        assert_allclose(model.loss_curve_, whole.loss_curve_[10:])


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({"solver": "conjugate", "learning_rate": 0.1}, {}, "takes no learning_rate"),
        ({"half_life": 9, "learning_rate": 0.1}, {}, "half_life=9 needs solver="),
        ({"momentum": 0.5, "batch_size": 8}, {}, "momentum=0.5.*batch_size=8"),
        ({"max_iter": 0}, {}, "needs a learning_rate, coef_init"),
        ({"penalty_scale": [1, 2]}, {}, r"penalty_scale has shape \(2,\)"),
        ({"penalty_scale": [1, 1, -1, 1]}, {}, "-1.0 for the column 'x2'"),
        ({"penalty_scale": {"z": 1}}, {}, r"unknown columns \['z'\]"),
        ({"coef_bounds": {"z": (0, 1)}}, {}, r"unknown columns \['z'\]"),
        ({"coef_bounds": {"x1": 0}}, {}, "must be a pair"),
        ({"coef_bounds": (0, 1, 2)}, {}, "must be a pair"),
        ({"coef_bounds": {"x1": (2, 1)}}, {}, r"empty interval \[2, 1\].*'x1'"),
        ({"coef_bounds": (None, -1), "positive": True}, {}, "positive=True gives"),
        ({"coef_bounds": (np.nan, 1)}, {}, "empty interval"),
        ({"learning_rate": 0}, {}, "'learning_rate' parameter"),
        ({"learning_rate": np.nan}, {}, "'learning_rate' parameter"),
        ({"l2_regularization": np.inf}, {}, "'l2_regularization' parameter"),
        ({}, {"coef_init": [1, 2]}, r"coef_init has shape \(2,\).*need \(4,\)"),
        ({}, {"coef_init": [1, 2, 3, np.nan]}, "must not contain NaN"),
        ({}, {"intercept_init": [1, 2]}, "intercept_init has shape"),
        ({"fit_intercept": False}, {"intercept_init": 1}, "needs fit_intercept=True"),
    ],
)
def test_invalid_parameters_raise_and_leave_estimator_unfitted(
    options, arguments, message
):
    X, y = generate_linear_data()
    model = GDLinearRegression(**options)
    with pytest.raises(ValueError, match=message):
        model.fit(X, y, **arguments)
    assert vars(model) == vars(GDLinearRegression(**options))
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_alpha_is_not_a_parameter():
    with pytest.raises(TypeError, match="alpha"):
        GDLinearRegression(alpha=0.1)


def test_failed_refit_preserves_fitted_state():
    X, y = generate_linear_data()
    model = GDLinearRegression(0.1).fit(X, y)
    before = pickle.dumps(model)
    with pytest.raises(DivergenceError):
        model.fit(100 * X[:, :2], y)
    assert pickle.dumps(model) == before


def test_warm_start_rejects_different_features():
    X, y = generate_linear_data()
    with pytest.raises(ValueError, match="warm_start=False"):
        GDLinearRegression(warm_start=True).fit(X, y).fit(X[:, :2], y)


@pytest.mark.parametrize("targets", [None, 2])
def test_score_is_r2(targets):
    X, y = generate_linear_data(targets=targets)
    model, weight = GDLinearRegression().fit(X[:20], y[:20]), np.arange(200) % 3
    for truth in (y, np.ones_like(y)):
        expected = r2_score(truth, model.predict(X), sample_weight=weight)
        assert_allclose(model.score(X, truth, weight), expected, rtol=1e-13)
    with pytest.warns(UndefinedMetricWarning):
        assert np.isnan(model.score(X[:1], y[:1]))


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("unit", [1e-4, 3, 1e4])
def test_stopping_criterion_is_invariant_to_target_scale(solver, unit):
    X, y = generate_linear_data()
    model = GDLinearRegression(solver=solver, random_state=0)
    assert model.fit(X, y).n_iter_ == model.fit(X, unit * y).n_iter_


def test_importing_and_fitting_load_no_optional_library():
    code = (
        "import sys, sklearn_gdlr;"
        "sklearn_gdlr.GDLinearRegression().fit([[1], [2]], [1, 2]);"
        "assert not {'matplotlib', 'dask'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("option", "solver"),
    [({"batch_size": 8}, "minibatch"), ({"momentum": 0.9}, "momentum")],
)
def test_momentum_and_batch_size_select_their_solver(option, solver):
    X, y = generate_linear_data()
    options = {"max_iter": 5, "tol": None, "random_state": 0, **option}
    implicit = GDLinearRegression(0.01, **options).fit(X, y)
    explicit = GDLinearRegression(0.01, solver=solver, **options).fit(X, y)
    assert_array_equal(implicit.coef_, explicit.coef_)
    assert (
        implicit.loss_curve_[-1]
        < GDLinearRegression(0.01, max_iter=5, tol=None).fit(X, y).loss_curve_[-1]
    )


def test_warnings_point_to_the_caller():
    with pytest.warns(ConvergenceWarning) as caught:
        GDLinearRegression(0.01, max_iter=1).fit(*generate_linear_data())
    assert caught[0].filename == __file__


@pytest.mark.parametrize("solver", SOLVERS)
def test_max_iter_zero_keeps_the_initial_parameters(solver):
    X, y = generate_linear_data()
    model = GDLinearRegression(solver=solver, max_iter=0, store_path=True)
    model.fit(X, y, coef_init=[1, 2, 3, 4], intercept_init=5)
    assert_fit(model, ([1, 2, 3, 4], 5), 0)
    assert (model.n_iter_, model.converged_, len(model.coef_path_)) == (0, False, 1)
    assert_allclose(model.loss_curve_, [np.mean((X @ [1, 2, 3, 4] + 5 - y) ** 2) / 2])


@pytest.mark.parametrize(
    "options",
    [
        {"momentum": 0.9},
        {"momentum": 0.5, "learning_rate": 0.05, "l1_regularization": 0.1},
        {"batch_size": 1},
        {"batch_size": 8, "learning_rate": 0.05},
    ],
)
def test_warm_start_continues_the_same_descent(options):
    X, y = generate_linear_data(noise=3)
    options = options | {"tol": None, "random_state": 0}
    model = GDLinearRegression(max_iter=3, warm_start=True, **options).fit(X, y)
    model = pickle.loads(pickle.dumps(model)).fit(X, y)
    assert_fit(
        model,
        get_parameters(GDLinearRegression(max_iter=6, **options).fit(X, y)),
        1e-13,
    )


def test_store_path_above_the_memory_limit_is_rejected():
    X = sparse.eye_array(2, 2**20, format="csr")
    with pytest.raises(ValueError, match=r"7\.8 GiB.*max_iter"):
        GDLinearRegression(0.1, store_path=True).fit(X, [1, 2])
