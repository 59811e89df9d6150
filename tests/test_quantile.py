"""GDQuantileRegression against the optimum of the linear program."""

import pickle
import sqlite3

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from dask.callbacks import Callback
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import linprog
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import QuantileRegressor
from sklearn.metrics import make_scorer, mean_pinball_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from sklearn_gdlr import FeatureScaler, GDQuantileRegression, fitted_equation
from tests.helpers import load_table

MANY_ROWS = 5600  # enough for the reduction by a sample


def generate_rows(row_count, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 3))
    return X, X @ [1, 2, 3] + rng.standard_t(2, row_count)


def append_rare_categories(X, y):
    codes = np.minimum(np.random.default_rng(1).zipf(2.5, len(y)), 12) - 1
    dummies = sparse.csr_array(np.eye(12)[codes])
    return sparse.hstack([X, dummies], format="csr"), y + codes


VARIANTS = {
    "raw": lambda X, y: (X * [1e4, 1, 1e-3] + [1e5, 2000, 0], 1e5 * y),
    "ties": lambda X, y: (X.round(), (y / 4).round()),
    "redundant": lambda X, y: (np.c_[X, X[:, 0] + X[:, 1], np.ones(len(y))], y),
    "sorted": lambda X, y: (X[np.argsort(y)], np.sort(y)),
    "one-hot": append_rare_categories,
}


def compute_min_cost(X, y, quantile, weight=None, l1=0.0):
    """Solve the dual linear program with HiGHS."""
    weight = np.ones(len(y)) if weight is None else weight
    columns = sparse.csr_array(X).T
    result = linprog(
        -y,
        A_ub=sparse.vstack([columns, -columns]),
        b_ub=np.full(2 * X.shape[1], l1 * weight.sum()),
        A_eq=np.ones((1, len(y))),
        b_eq=[0],
        bounds=np.outer(weight, [quantile - 1, quantile]),
    )
    return -result.fun / weight.sum()


def compute_cost(model, X, y, weight=None):
    predictions = model.predict(X)
    loss = mean_pinball_loss(y, predictions, sample_weight=weight, alpha=model.quantile)
    return loss + model.l1_regularization * np.abs(model.coef_).sum()


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(
    ("row_count", "quantile", "l1", "is_weighted"),
    [
        (150, 0.5, 0, False),
        (150, 0.99, 0.01, True),
        (MANY_ROWS, 0.02, 0, False),
        (MANY_ROWS, 0.7, 0.01, True),
    ],
)
def test_cost_equals_linear_program(variant, row_count, quantile, l1, is_weighted):
    X, y = VARIANTS[variant](*generate_rows(row_count))
    weight = 1.0 + np.arange(row_count) % 3 if is_weighted else None
    model = GDQuantileRegression(quantile, l1_regularization=l1).fit(X, y, weight)
    expected = compute_min_cost(X, y, quantile, weight, l1)
    assert_allclose(compute_cost(model, X, y, weight), expected, rtol=1e-9)
    assert_allclose(model.loss_curve_[-1], expected, rtol=1e-9)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(0, 999), st.integers(8, 60), st.floats(0.01, 0.99))
def test_any_small_problem_reaches_the_optimum(seed, row_count, quantile):
    X, y = generate_rows(row_count, seed)
    model = GDQuantileRegression(quantile).fit(X, y)
    expected = compute_min_cost(X, y, quantile)
    assert_allclose(compute_cost(model, X, y), expected, rtol=1e-9)


@pytest.mark.parametrize("row_count", [50, MANY_ROWS])
def test_perfect_fit_recovers_the_coefficients(row_count):
    X, _ = generate_rows(row_count)
    model = GDQuantileRegression(0.9).fit(X, X @ [1, 2, 3] + 4)
    assert_allclose([*model.coef_, model.intercept_], [1, 2, 3, 4], rtol=1e-12)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_lasso_equals_scikit_learn_with_exact_zeros(fit_intercept):
    X, y = generate_rows(101)
    X = np.c_[X, generate_rows(101, seed=5)[0]]
    model = GDQuantileRegression(
        0.3, l1_regularization=0.1, fit_intercept=fit_intercept
    )
    peer = QuantileRegressor(quantile=0.3, alpha=0.1, fit_intercept=fit_intercept)
    assert_allclose(model.fit(X, y).coef_, peer.fit(X, y).coef_, atol=1e-8)
    assert_array_equal(model.coef_ == 0, peer.coef_ == 0)
    assert (model.coef_ == 0).any()


def test_dask_input_gives_the_same_optimum_in_few_passes():
    X, y = generate_rows(30_000)
    expected = GDQuantileRegression(0.8).fit(X, y)
    passes = []
    with Callback(start=passes.append):
        model = GDQuantileRegression(0.8).fit(
            da.from_array(X, (7000, 3)), da.from_array(y, 7000)
        )
    assert_allclose(compute_cost(model, X, y), compute_cost(expected, X, y), rtol=1e-11)
    assert len(passes) <= 8


def test_searched_pipeline_covers_new_rows():
    pipeline = make_pipeline(FeatureScaler(), GDQuantileRegression(0.9))
    scorer = make_scorer(mean_pinball_loss, alpha=0.9, greater_is_better=False)
    grid = {"gdquantileregression__l1_regularization": [0, 1]}
    search = GridSearchCV(pipeline, grid, scoring=scorer, cv=3).fit(
        *generate_rows(2000)
    )
    X_new, y_new = generate_rows(5000, seed=1)
    assert search.best_index_ == 0
    assert np.mean(y_new <= search.predict(X_new)) == pytest.approx(0.9, abs=0.02)


def test_query_equals_predict():
    X, y = generate_rows(80)
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    model = GDQuantileRegression(0.2).fit(frame, y)
    connection = sqlite3.connect(":memory:")
    frame.to_sql("t", connection)
    rows = connection.execute(
        f"SELECT {fitted_equation(model).to_sql('sqlite')} FROM t"
    )
    assert_allclose(np.ravel(rows.fetchall()), model.predict(frame), rtol=1e-9)
    connection.close()


def test_fit_is_repeatable_and_its_pickle_holds_no_rows():
    X, y = generate_rows(MANY_ROWS)
    stored = pickle.dumps(GDQuantileRegression().fit(X, y))
    assert stored == pickle.dumps(GDQuantileRegression().fit(X, y))
    assert len(stored) < 1500
    assert not any(value.tobytes() in stored for value in [*X.ravel(), *y])


def test_max_iter_warns():
    with pytest.warns(ConvergenceWarning, match="excess of its cost"):
        model = GDQuantileRegression(max_iter=2).fit(*generate_rows(100))
    assert not model.converged_


@pytest.mark.parametrize("name", ["Auto.csv", "concrete.csv"])
@pytest.mark.parametrize("quantile", [0.001, 0.9])
def test_raw_real_table_reaches_the_optimum(name, quantile):
    X, y = load_table(name)
    model = GDQuantileRegression(quantile).fit(X, y)
    expected = compute_min_cost(X.to_numpy(float), y.to_numpy(), quantile)
    assert_allclose(compute_cost(model, X, y), expected, rtol=1e-9)
