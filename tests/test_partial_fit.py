"""partial_fit of the regressor."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from sklearn_gdlr import DivergenceError, FeatureScaler, GDLinearRegression
from tests.helpers import (
    SOLVERS,
    assert_fit,
    compute_cost,
    generate_linear_data,
    generate_one_hot,
    get_parameters,
)
from tests.reference import fit_exactly, fit_minimum_norm, fit_standardized


def fit_in_chunks(X, y, size, **options):
    model = GDLinearRegression(**options)
    for start in range(0, len(y), size):
        model.partial_fit(X[start : start + size], y[start : start + size])
    return model


@pytest.mark.parametrize("size", [1, 7, 400])
def test_sorted_and_drifting_rows(size):
    X, y = generate_linear_data(1000, targets=2)
    X[:, 0] = 1.7e9 + np.arange(1000) * 60
    X[:, 1] *= np.logspace(-3, 3, 1000)
    model, whole = fit_in_chunks(X, y, size), GDLinearRegression().fit(X, y)
    assert_allclose(model.coef_, whole.coef_, rtol=1e-10)
    assert_allclose(model.loss_curve_[-1], whole.loss_curve_[-1], rtol=1e-12)


@pytest.mark.parametrize("size", [1, 50])
def test_dependent_columns_get_minimum_norm(size):
    X = np.column_stack(
        [generate_one_hot(2000, (3, 4)).toarray(), generate_linear_data(2000, 2)[0]]
    )
    X = np.column_stack([X, X[:, -1] - 0.1 * X[:, -2]])
    y = generate_linear_data(2000, seed=1)[1]
    assert_fit(fit_in_chunks(X, y, size), fit_minimum_norm(X, y), 1e-11)


@pytest.mark.parametrize("size", [1, 30])
def test_condition_number_is_not_squared(size):
    X = np.linspace(3, 9, 90)[:, None] ** np.arange(1, 8)  # κ is about 1e7
    y = X @ 0.2 ** np.arange(7)
    assert_allclose(fit_in_chunks(X, y, size).coef_, fit_exactly(X, y)[0], rtol=1e-6)


@pytest.mark.parametrize("options", [{}, {"positive": True, "l2_regularization": 9}])
def test_partial_fit_resumes_from_pickles_of_constant_size(options):
    X, y = generate_linear_data(600)
    model, sizes = GDLinearRegression(**options).fit(X[:100], y[:100]), set()
    for start in range(100, 600, 100):
        stored = pickle.dumps(model.partial_fit(X[start:][:100], y[start:][:100]))
        model = pickle.loads(stored)
        sizes.add(len(stored))
    assert_fit(model, get_parameters(GDLinearRegression(**options).fit(X, y)), 1e-13)
    assert max(sizes) - min(sizes) < 100


@pytest.mark.parametrize("solver", SOLVERS)
def test_rejected_chunk_preserves_state(solver):
    X, y = generate_linear_data()
    model = GDLinearRegression(solver=solver).partial_fit(X, y)
    before = pickle.dumps(model)
    for chunk, message in [
        ((X * np.nan, y), "NaN"),
        ((X[:, :2], y), "features"),
        ((X, np.column_stack([y, y])), "target"),
        ((X, y, -np.ones(200)), "Negative"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.partial_fit(*chunk)
        assert pickle.dumps(model) == before


def test_only_partial_fit_stores_statistics_above_256_features():
    X, y = generate_linear_data(900, 257)
    model = GDLinearRegression().fit(X, y)
    assert len(pickle.dumps(model)) < 10_000
    with pytest.raises(ValueError, match="store_statistics=True"):
        model.partial_fit(X, y)
    assert_fit(fit_in_chunks(X, y, 300), fit_standardized(X, y), 1e-12)


def test_too_many_features_for_statistics():
    X = sparse.eye_array(3, 1_000_000, format="csr")
    with pytest.raises(ValueError, match='solver="minibatch"'):
        GDLinearRegression().partial_fit(X, [1, 2, 3])
    with pytest.raises(ValueError, match="limited to 5,000"):
        GDLinearRegression(store_statistics=True).fit(X, [1, 2, 3])
    model = GDLinearRegression(solver="minibatch").partial_fit(X, [1, 2, 3])
    costs = [np.mean(np.square([1, 2, 3])) / 2, compute_cost(model, X, [1, 2, 3])]
    assert_allclose(model.loss_curve_, costs)
    assert model.loss_curve_[1] < model.loss_curve_[0]


@pytest.mark.parametrize("solver", ["batch", "momentum", "minibatch"])
def test_learning_rate_solvers_run_one_iteration_per_call(solver):
    X, y = generate_linear_data()
    options = {"solver": solver, "batch_size": 32, "shuffle": False}
    model = GDLinearRegression(0.05, **options)
    for _ in range(6):
        model.partial_fit(X, y)
    whole = GDLinearRegression(0.05, max_iter=6, tol=None, **options).fit(X, y)
    assert model.n_iter_ == 1
    assert_fit(model, get_parameters(whole), 1e-14)


def test_automatic_schedule_converges_on_stream():
    X, y = generate_linear_data(20_000, noise=1)
    model = fit_in_chunks(X, y, 100, solver="minibatch", batch_size=16, random_state=0)
    assert_fit(model, fit_standardized(X, y), 0.1)


@pytest.mark.parametrize("solver", ["batch", "momentum", "minibatch"])
@pytest.mark.parametrize("size", [1, 2])
def test_automatic_learning_rate_is_stable_on_small_chunks(solver, size):
    X, y = generate_linear_data(300, noise=0.01)
    assert_fit(fit_in_chunks(X, y, size, solver=solver), fit_standardized(X, y), 0.05)


def test_partial_fit_raises_divergence_error_across_chunks():
    X, y = generate_linear_data(2000, 3)
    X /= np.linalg.norm(X, axis=1, keepdims=True)  # each row alone allows 0.68
    with pytest.raises(DivergenceError):
        fit_in_chunks(X, y, 1, learning_rate=0.5, solver="momentum")


@pytest.mark.parametrize("solver", ["batch", "momentum", "minibatch"])
@pytest.mark.parametrize("rate", ["auto", 0.03])
def test_sample_weight_applies_across_chunks(solver, rate):
    X, y = generate_linear_data(600, 2, noise=0.01)
    model = GDLinearRegression(rate, solver=solver)
    for start in range(0, 600, 2):
        rows, is_corrupted = slice(start, start + 2), start % 4 > 0
        model.partial_fit(
            X[rows], y[rows] + 100 * is_corrupted, 1e-6 if is_corrupted else 1
        )
    assert_fit(model, fit_standardized(X, y), 0.02)


def test_disabling_fit_intercept_resets_intercept_velocity():
    X, y = generate_linear_data()
    model = GDLinearRegression(0.1, solver="momentum", store_path=True)
    model.partial_fit(X, y).set_params(fit_intercept=False).partial_fit(X, y)
    assert not model.intercept_path_.any()


@pytest.mark.parametrize("half_life", [0.5, 7, 1e4])
@pytest.mark.parametrize("size", [1, 13, 200])
@pytest.mark.parametrize("options", [{}, {"l2_regularization": 2}])
def test_half_life_equals_explicit_weights_for_any_chunks(half_life, size, options):
    X, y = generate_linear_data(200, 3)
    weight = 2.0 ** -(np.arange(200)[::-1] / half_life)
    expected = fit_exactly(X, y, weight, options.get("l2_regularization", 0))
    assert_fit(
        fit_in_chunks(X, y, size, half_life=half_life, **options), expected, 1e-11
    )
    model = GDLinearRegression(half_life=half_life, **options)
    for features in (
        X,
        sparse.csr_array(X),
        da.from_array(X, chunks=(max(size, 13), 3)),
    ):
        assert_fit(model.fit(features, y), expected, 1e-11)


def test_half_life_follows_drift_without_overflow():
    X, _ = generate_linear_data(40_000, 2)
    y = np.where(np.arange(40_000) < 39_000, X @ [1, 2], X @ [5, -1])
    model = fit_in_chunks(X, y, 9000, half_life=10)
    assert_fit(model, ([5, -1], 0), 1e-12)
    assert_fit(model.partial_fit(X, -y, np.zeros(len(y))), ([5, -1], 0), 1e-12)


@pytest.mark.parametrize("size", [20, 100, 500])
def test_penalty_is_divided_among_all_rows(size):
    X = np.random.default_rng(0).normal(size=(2000, 2))
    model = fit_in_chunks(
        X, X @ [1, 2], size, batch_size=20, l2_regularization=100, random_state=0
    )
    assert_allclose(model.coef_, [0.95, 1.9], atol=0.05)


def test_single_row_chunk_does_not_report_convergence():
    X, y = generate_linear_data(5)
    assert not fit_in_chunks(X, y, 1, solver="batch").converged_


@pytest.mark.parametrize("solver", ["batch", "minibatch"])
def test_unscaled_stream_warns_once(solver):
    X, y = generate_linear_data(1000, 3)
    frame = pd.DataFrame(X * [1, 900, 1], columns=["rooms", "area", "age"])
    with pytest.warns(ConvergenceWarning, match="need scaling: 'area'") as caught:
        fit_in_chunks(frame, y, 100, solver=solver)
    assert len(caught) == 1


@pytest.mark.parametrize(
    "estimator",
    [*(GDLinearRegression(solver=s) for s in SOLVERS), FeatureScaler()],
    ids=repr,
)
@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame, pl.DataFrame])
def test_later_chunks_without_rows_or_weight_are_skipped(estimator, container):
    X, y = generate_linear_data()
    X, estimator = container(X), clone(estimator)
    apply = getattr(estimator, "predict", None) or estimator.transform
    estimator.partial_fit(X, y)
    expected = apply(X)
    estimator.partial_fit(X[:0], y[:0]).partial_fit(X, -y, np.zeros(200))
    assert_array_equal(apply(X), expected)
    assert apply(X[:0]).shape == (0, *expected.shape[1:])


def test_sample_weight_applies_across_dask_chunks_of_unknown_size():
    X, y = generate_linear_data()
    frame, models = pd.DataFrame(X, columns=list("abcd")).assign(y=y), []
    for table in (frame, dd.from_pandas(frame, npartitions=2)):
        models.append(GDLinearRegression(0.5))
        for sign, weight in [(1, None), (-1, 1e-9), (1, None)]:
            models[-1].partial_fit(table[list("abcd")], sign * table["y"], weight)
    assert_fit(models[1], get_parameters(models[0]), 1e-13)


def test_concurrent_calls_count_every_row():
    X, y = generate_linear_data(4000)
    model = GDLinearRegression()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(model.partial_fit, np.split(X, 200), np.split(y, 200)))
    assert_fit(model, fit_standardized(X, y), 1e-12)


def test_parameters_are_validated_on_every_call():
    X, y = generate_linear_data()
    model = GDLinearRegression(0.1).partial_fit(X, y).set_params(learning_rate=-0.1)
    with pytest.raises(ValueError, match="'learning_rate' parameter"):
        model.partial_fit(X, y)


def test_max_iter_zero_is_rejected_without_a_learning_rate():
    with pytest.raises(ValueError, match="max_iter=0 takes no step"):
        GDLinearRegression(max_iter=0).partial_fit(*generate_linear_data())
