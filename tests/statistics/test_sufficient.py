"""The invariant: the factor reproduces the covariance of [X | y], on every input."""

from functools import reduce

import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import nnls

from sklearn_gdlr import GDLinearRegression
from sklearn_gdlr._estimator.validation import validate_input
from sklearn_gdlr._statistics.computation import compute_statistics
from sklearn_gdlr._statistics.sufficient import SufficientStatistics
from tests.helpers import (
    SMOOTH_BASES,
    assert_fit,
    compute_cost,
    default_factorization,
    generate_linear_data,
    generate_one_hot,
    generate_smooth_basis,
)
from tests.reference import fit_exactly, run_plain_descent

pytestmark = pytest.mark.usefixtures("both_factorizations")

seeds = st.integers(0, 10**6)


def compute_in_chunks(X, y, weight):
    chunks = np.array_split(np.arange(len(y)), 7)
    parts = [compute_statistics(validate_input(X[c], y[c], weight[c])) for c in chunks]
    return reduce(SufficientStatistics.merge_statistics, parts)


SOURCES = {
    "dense": lambda *data: compute_statistics(validate_input(*data)),
    "sparse": lambda X, *rest: compute_statistics(
        validate_input(sparse.csr_array(X), *rest)
    ),
    "dask": lambda X, *rest: compute_statistics(
        validate_input(da.from_array(X, (len(X) // 3, -1)), *rest)
    ),
    "merged": compute_in_chunks,
}


def assert_invariant(statistics, X, y, weight):
    columns = np.column_stack([X, y]).astype(np.longdouble)
    mean = np.average(columns, axis=0, weights=weight)
    expected = (columns - mean).T * (weight / weight.sum()) @ (columns - mean)
    features, targets, pivots, residual_norm = statistics.factor
    factor = np.hstack([features, targets])
    actual = factor.T @ factor
    actual[-1, -1] += residual_norm[0] ** 2
    std = np.sqrt(expected.diagonal())
    # Cholesky is used down to pivots of 1e-4, which magnify round-off by as much.
    assert (np.abs(actual - expected) <= 2e-12 * np.outer(std, std)).all()
    assert (np.abs(statistics.mean - mean) <= 1e-13 * (std + np.abs(mean))).all()
    assert not np.tril(features[:, pivots], -1).any()


@pytest.mark.parametrize("source", SOURCES)
@given(
    st.sampled_from(SMOOTH_BASES),
    st.sampled_from([20, 50, 300]),
    st.integers(2, 60),
    st.booleans(),
    seeds,
)
def test_invariant_on_smooth_bases(source, kind, m, d, is_weighted, seed):
    X, y = generate_smooth_basis(kind, m, d, seed)
    weight = (
        np.random.default_rng(seed).uniform(0.1, 3, m) if is_weighted else np.ones(m)
    )
    assert_invariant(SOURCES[source](X, y, weight), X, y, weight)


@pytest.mark.parametrize("source", SOURCES)
@given(seeds, st.sampled_from([0, 1e-12, 1e-7, 1e-3]))
def test_invariant_on_redundant_columns(source, seed, gap):
    X, y = generate_linear_data(400, 8, seed=seed)
    total = X[:, :3].sum(axis=1) + gap * y
    X = np.column_stack([X, total, generate_one_hot(400, (3, 5), seed=seed).toarray()])
    weight = np.arange(400.0) % 3
    assert_invariant(SOURCES[source](X, y, weight), X, y, weight)


@pytest.mark.parametrize("kind", SMOOTH_BASES)
@pytest.mark.usefixtures("use_two_threads")
@default_factorization
def test_invariant_across_blocks(kind):
    X, y = generate_smooth_basis(kind, 60_000, 14)
    assert_invariant(compute_statistics(validate_input(X, y)), X, y, np.ones(len(y)))


@pytest.mark.parametrize(("solver", "beta"), [("batch", 0), ("momentum", 0.9)])
@given(st.sampled_from(SMOOTH_BASES), st.integers(10, 100), st.booleans(), seeds)
def test_descent_on_smooth_bases_equals_a_plain_loop(
    solver, beta, kind, d, fit_intercept, seed
):
    X, y = generate_smooth_basis(kind, 200, d, seed)
    model = GDLinearRegression(
        0.5 / d, solver=solver, max_iter=200, tol=None, fit_intercept=fit_intercept
    ).fit(X, y)
    path, costs = run_plain_descent(
        X, y, 0.5 / d, 200, beta=beta, bias=float(fit_intercept)
    )
    assert_fit(model, (path[-1, :-1], path[-1, -1]), 1e-11)
    assert_allclose(model.loss_curve_, costs, rtol=1e-10)
    assert_allclose(model.loss_curve_[-1], compute_cost(model, X, y), rtol=1e-10)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@given(
    st.sampled_from(SMOOTH_BASES),
    st.integers(10, 100),
    st.booleans(),
    st.sampled_from([1e-4, 1]),
)
def test_ridge_on_smooth_bases(method, kind, d, fit_intercept, l2):
    X, y = generate_smooth_basis(kind, 200, d)
    model = getattr(
        GDLinearRegression(l2_regularization=l2, fit_intercept=fit_intercept), method
    )(X, y)
    x_mean, y_mean = X.mean(axis=0) * fit_intercept, y.mean() * fit_intercept
    design = np.vstack([X - x_mean, np.sqrt(l2) * np.eye(d)])
    w = np.linalg.lstsq(design, np.pad(y - y_mean, (0, d)))[0]
    assert_fit(model, (w, y_mean - x_mean @ w), 1e-9)


@given(st.sampled_from(SMOOTH_BASES), st.integers(5, 40), seeds)
def test_positive_on_smooth_bases(kind, d, seed):
    X, y = generate_smooth_basis(kind, 50, d, seed)
    model = GDLinearRegression(positive=True).fit(X, y)
    _, norm = nnls(X - X.mean(axis=0), y - y.mean(), maxiter=10_000)
    assert model.converged_
    assert_allclose(
        [model.loss_curve_[-1], compute_cost(model, X, y)], norm**2 / 100, rtol=1e-7
    )


def test_locally_weighted_line():
    x = np.array([[10.0], [13], [20], [30]])
    weight = np.exp(-(((x[:, 0] - 9) / 0.3) ** 2) / 2)
    assert_fit(GDLinearRegression().fit(x, 2 * x[:, 0] + 1, weight), ([2], 1), 1e-13)


@pytest.mark.parametrize("chunk_count", [1, 4])
@given(seeds, st.integers(1, 4), st.sampled_from([10, 100, 600]), st.booleans())
def test_fit_is_exact_for_wide_weight_range(
    chunk_count, seed, d, spread, fit_intercept
):
    X, y = generate_linear_data(12, d, seed=seed)
    weight = np.exp(-np.random.default_rng(seed).uniform(0, spread, 12))
    model = GDLinearRegression(fit_intercept=fit_intercept)
    for rows in np.array_split(np.arange(12), chunk_count):
        (model.fit if chunk_count == 1 else model.partial_fit)(
            X[rows], y[rows], weight[rows]
        )
    assert_fit(model, fit_exactly(X, y, weight, 0, fit_intercept), 1e-9)


@pytest.mark.parametrize("d", [100, 400])
@default_factorization
def test_wide_data_with_vanishing_weights_is_interpolated(d):
    X, y = generate_linear_data(50, d)
    model = GDLinearRegression().fit(X, y, np.exp(-(np.linspace(0, 27, 50) ** 2)))
    assert_allclose(model.predict(X[:45]), y[:45], atol=1e-9)
