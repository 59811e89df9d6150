"""The shortcuts for small problems give the results of the general methods."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from sklearn_gdlr import GDLinearRegression
from sklearn_gdlr._solvers.direct import factored
from tests.helpers import assert_fit, generate_linear_data, load_table
from tests.reference import fit_exactly, run_plain_descent


@pytest.mark.parametrize("beta", [None, 0.8])
@given(
    st.sampled_from([1e-14, 1e-3, 0.5, 0.99]),
    st.sampled_from([2, 3, 1024, 2500]),
    st.sampled_from([0, 30]),
    st.booleans(),
)
def test_doubled_steps_equal_a_plain_loop(beta, fraction, count, l2, fit_intercept):
    X, y = generate_linear_data(30, 3, targets=2)
    options = {
        "momentum": beta,
        "l2_regularization": l2,
        "fit_intercept": fit_intercept,
    }
    limit = GDLinearRegression(1, max_iter=0, **options).fit(X, y).max_learning_rate_
    rate = fraction * limit
    model = GDLinearRegression(
        rate, max_iter=count, tol=None, store_path=True, **options
    )
    model.fit(X, y)
    path, _ = run_plain_descent(
        X, y[:, 1], rate, count, beta=beta or 0, l2=l2, bias=fit_intercept
    )
    assert_allclose(
        model.coef_path_[:, 1], path[:, :-1], atol=1e-12 * np.abs(path).max()
    )


def test_doubled_steps_on_raw_house_sales_equal_a_plain_loop():
    X, y = (np.asarray(a, dtype=float)[:300] for a in load_table("kc_house_data.csv"))
    rate = 0.99 * GDLinearRegression(1, max_iter=0).fit(X, y).max_learning_rate_
    model = GDLinearRegression(rate, tol=None).fit(X, y)
    path, costs = run_plain_descent(X, y, rate, 1000)
    assert_allclose(model.coef_, path[-1, :-1], rtol=1e-9)
    assert_allclose(model.loss_curve_, costs, rtol=1e-10)


@pytest.mark.parametrize("l2", [0, 7])
def test_regular_problem_skips_the_general_method(monkeypatch, l2):
    monkeypatch.delattr(factored, "reduce_problem")
    X, y = generate_linear_data(40, 3)
    X = np.column_stack([np.ones(40), X * [1e-3, 1, 1e3] + 50])
    weight = 1 + np.arange(40) % 3
    model = GDLinearRegression(l2_regularization=l2)
    model.fit(X, y, weight, coef_init=[1, 2, 3, 4], intercept_init=5)
    w, b = fit_exactly(X, y, weight, l2)
    assert_fit(model, (w, b), 1e-12)
    expected = [
        (weight @ (X @ coef + intercept - y) ** 2 + l2 * coef @ coef) / weight.sum() / 2
        for coef, intercept in [(np.arange(1, 5), 5), (w, b)]
    ]
    assert_allclose(model.loss_curve_, expected, rtol=1e-9)
