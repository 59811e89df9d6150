"""Small real quantities are fitted, and the rank does not depend on the route."""

import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline

from sklearn_gdlr import (
    AmbiguousRankWarning,
    FeatureScaler,
    GDHuberRegression,
    GDLinearRegression,
    GDLinearRegressionCV,
    compute_coefficient_table,
    merge_estimators,
)
from sklearn_gdlr._solvers import plan
from tests.helpers import assert_fit, generate_linear_data, generate_one_hot
from tests.linalg.test_rank import ROUNDINGS, generate_redundant_data
from tests.reference import fit_exactly, fit_standardized

seeds = st.integers(0, 10**6)
QUANTITIES = {
    "temperature": lambda rng, m: rng.normal(300, 15, m),
    "concentration": lambda rng, m: rng.uniform(1e-9, 9e-9, m),
    "lognormal": lambda rng, m: rng.lognormal(-14, 0.8, m),
    "strain": lambda rng, m: rng.normal(0, 3e-6, m),
    "wavelength": lambda rng, m: rng.uniform(4e-7, 7e-7, m),
    "capacitance": lambda rng, m: rng.uniform(1e-12, 5e-11, m),
    "frequency": lambda rng, m: rng.uniform(1e3, 1e7, m),
    "time": lambda rng, m: 1.7e9 + rng.uniform(0, 3e7, m),
    "flag": lambda rng, m: rng.permutation(m) % 2.0,
}


def standardize_columns(X):
    return (X - X.mean(axis=0)) / X.std(axis=0)


def fit_and_record(fit):
    """Return the result of `fit`, and whether the rank rule warned."""
    with warnings.catch_warnings(record=True) as records:
        warnings.simplefilter("always", AmbiguousRankWarning)
        return fit(), bool(records)


@st.composite
def generate_tables(draw):
    """Return a frame in SI units, whose last column may be redundant, and y."""
    rng = np.random.default_rng(draw(seeds))
    names = draw(st.lists(st.sampled_from(sorted(QUANTITIES)), min_size=2, max_size=6))
    m = draw(st.sampled_from([40, 300, 3000]))
    X = np.column_stack([QUANTITIES[name](rng, m) for name in names])
    y = standardize_columns(X) @ rng.choice([0, 0.2, 2], len(names)) + rng.normal(
        size=m
    )
    frame = pd.DataFrame(X).add_prefix("x")
    if draw(st.booleans()):
        frame["converted"] = 1.8 * X[:, 0] + X[:, 0].mean()
    dtypes = rng.choice(["f4", "f8"], frame.shape[1], p=[0.3, 0.7])
    return frame.astype(dict(zip(frame, dtypes, strict=True))), y


@given(generate_tables())
def test_fit_is_least_squares_on_the_real_columns_or_warns(table):
    frame, y = table
    model, has_warned = fit_and_record(lambda: GDLinearRegression().fit(frame, y))
    real = frame.drop(columns="converted", errors="ignore").to_numpy(float)
    w, b = fit_standardized(real, y)
    predictions = frame.to_numpy(float) @ model.coef_ + model.intercept_
    assert has_warned or model.rank_ == real.shape[1]
    assert has_warned or np.abs(predictions - real @ w - b).max() < 1e-3


@given(generate_tables(), seeds, st.booleans())
def test_rank_is_invariant_to_container_order_and_chunking(table, seed, is_weighted):
    frame, y = table
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(y))
    chunks = np.array_split(order, 5)
    weight = rng.uniform(1, 5, len(y)) if is_weighted else None

    def select_rows(rows):
        return frame.iloc[rows], y[rows], weight[rows] if is_weighted else None

    def fit_stream():
        model = GDLinearRegression()
        for rows in chunks:
            model.partial_fit(*select_rows(rows))
        return model

    fits = [
        lambda: GDLinearRegression().fit(frame, y, weight),
        lambda: GDLinearRegression().fit(*select_rows(order)),
        lambda: GDLinearRegression(store_statistics=True).fit(frame, y, weight),
        lambda: GDLinearRegression().fit(pl.from_pandas(frame), y, weight),
        lambda: GDLinearRegression().fit(dd.from_pandas(frame, 3), y, weight),
        lambda: merge_estimators(
            GDLinearRegression().fit(*select_rows(rows)) for rows in chunks
        ),
        fit_stream,
    ]
    if frame.dtypes.nunique() == 1:
        X = sparse.csr_array(frame.to_numpy())
        fits.append(lambda: GDLinearRegression().fit(X, y, weight))
    assert len({fit_and_record(fit)[0].rank_ for fit in fits}) == 1


@pytest.mark.parametrize("name", ["concentration", "lognormal", "strain", "wavelength"])
@pytest.mark.parametrize("is_centered", [False, True])
@given(seeds, st.sampled_from([0, 0.4]))
def test_small_quantity_is_fitted_without_a_warning(name, is_centered, seed, effect):
    rng = np.random.default_rng(seed)
    X = np.column_stack([QUANTITIES[key](rng, 200) for key in ("temperature", name)])
    X[:, 0] -= is_centered * X[:, 0].mean()
    y = standardize_columns(X) @ [1, effect] + rng.normal(size=200)
    model = GDLinearRegression().fit(X, y)
    assert_allclose(model.coef_, fit_standardized(X, y)[0], rtol=1e-9)


@pytest.mark.parametrize("max_features", [0, 5000])
def test_concentrations_are_fitted_among_many_features(monkeypatch, max_features):
    monkeypatch.setattr(plan, "MAX_FACTOR_FEATURES", max_features)
    X, y = generate_linear_data(1500, 300)
    X[:, :10] = np.random.default_rng(0).lognormal(-15, 0.8, (1500, 10))
    model = GDLinearRegression().fit(X, y)
    assert_allclose(model.coef_, fit_standardized(X, y)[0], rtol=1e-6)


@pytest.mark.parametrize("build", [GDLinearRegression, GDHuberRegression])
def test_small_scale_columns_equal_rescaled_fit(build):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(300, 15, 100), rng.lognormal(-15, 0.8, (100, 10))])
    y = 2 * standardize_columns(X[:, 1:].sum(axis=1)) + rng.normal(size=100)
    unit = np.array([1] + [1e9] * 10)
    assert_allclose(
        build().fit(X, y).coef_, build().fit(X * unit, y).coef_ * unit, 1e-6
    )


def test_small_scale_confounder_preserves_type_1_error_rate():
    rng, rejections = np.random.default_rng(0), 0
    for _ in range(200):
        confounder = rng.lognormal(-15, 0.8, 100)
        treatment = standardize_columns(confounder) + rng.normal(size=100) > 0
        X = np.column_stack([treatment, confounder, rng.normal(300, 15, 100)])
        y = 0.4 * standardize_columns(confounder) + rng.normal(size=100)
        table = compute_coefficient_table(GDLinearRegression().fit(X, y))
        rejections += table.p_value[1] < 0.05
    assert 3 <= rejections <= 18


@pytest.mark.parametrize("build", [GDLinearRegression, GDLinearRegressionCV])
def test_duration_between_timestamps_is_fitted(build):
    rng = np.random.default_rng(0)
    start, duration = 1.7e9 + rng.uniform(0, 3e7, 3000), rng.normal(25, 5, 3000)
    X = np.column_stack([start, start + duration])
    y = standardize_columns(duration) + 2 * rng.normal(size=3000)
    with pytest.warns(AmbiguousRankWarning, match="was fitted"):
        model = build().fit(X, y)
    assert_allclose(model.score(X, y), np.corrcoef(duration, y)[0, 1] ** 2, atol=2e-3)


@given(seeds)
def test_fractional_timestamp_fit_is_invariant_to_row_order(seed):
    rng = np.random.default_rng(0)
    start = rng.integers(1.7e9, 1.73e9, 500)
    duration = rng.poisson(5, 500) + 0.5 * (rng.random(500) < 0.02)
    y = 0.25 * standardize_columns(duration) + rng.normal(size=500)
    order = np.random.default_rng(seed).permutation(500)
    X = np.column_stack([start, start + duration])
    with pytest.warns(AmbiguousRankWarning, match="was fitted"):
        model = GDLinearRegression().fit(X[order], y[order])
    assert_allclose(model.coef_, fit_standardized(X, y)[0], rtol=1e-6)


@pytest.mark.parametrize("store_statistics", ["auto", True])
def test_sparse_fit_drops_only_the_rounding_error_direction(
    monkeypatch, store_statistics
):
    monkeypatch.setattr(plan, "_MAX_SPARSE_FACTOR_SIZE", 256)
    a, b, c, noise = np.random.default_rng(0).normal(size=(4, 3000))
    celsius = 15 + 8 * c
    pairs = [a, a + 1e-3 * b, celsius.round(6), (1.8 * celsius + 32).round(6)]
    dummies = generate_one_hot(3000, (300,))
    X = sparse.hstack([sparse.csr_array(np.column_stack(pairs)), dummies])
    with pytest.warns(AmbiguousRankWarning, match="'x2', 'x3' is .* dropped"):
        model = GDLinearRegression(store_statistics=store_statistics).fit(
            X, b + celsius + noise
        )
    assert_allclose(model.coef_[:4], [-1e3, 1e3, 1 / 4.24, 1.8 / 4.24], rtol=0.05)


@pytest.mark.usefixtures("both_factorizations")
@pytest.mark.parametrize("weight", [1e-20, 1e-60, 1e-200])
@pytest.mark.parametrize("order", [[0, 1, 2, 3, 4], [4, 2, 0, 1, 3], [1, 0, 2, 3, 4]])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_column_supported_on_low_weight_row_is_exact(weight, order, fit_intercept):
    X = np.array([[1, 1], [1, 0], [2, 0], [3, 0], [4, 0]])[order]
    y = np.array([0, 3.1, 4.9, 7.2, 8.9])[order]
    weights = np.array([weight, 1, 1, 1, 1])[order]
    model = GDLinearRegression(fit_intercept=fit_intercept).fit(X, y, weights)
    assert_fit(model, fit_exactly(X, y, weights, 0, fit_intercept), 1e-12)


@pytest.mark.usefixtures("both_factorizations")
@pytest.mark.parametrize(
    ("half_life", "level", "dormant_count", "is_fitted"),
    [
        (10, 0, 2000, True),
        (10, 5, 400, True),
        (10, 5, 2000, False),
        (1, 0, 500, True),
        (1, 0, 1050, False),
        (1, 0, 2300, False),
    ],
)
@pytest.mark.parametrize("chunk_size", [10**4, 300, 7])
def test_inactive_column_under_half_life(
    half_life, level, dormant_count, is_fitted, chunk_size
):
    X, _ = generate_linear_data(100 + dormant_count, 2)
    X[100:, 1] = level
    y = X @ [1, 2] + 0.1 * np.random.default_rng(1).normal(size=len(X))
    model = GDLinearRegression(half_life=half_life)
    for start in range(0, len(y), chunk_size):
        rows = slice(start, start + chunk_size)
        model.partial_fit(X[rows], y[rows])
    weight = np.exp2(np.arange(1 - len(y), 1) / half_life)
    # The heavy rows determine the line, and the light ones the second coefficient.
    (slope,), intercept = fit_standardized(X[100:, :1], y[100:], weight[100:])
    residual = (y - slope * X[:, 0] - intercept)[:100]
    deviation, early = X[:100, 1] - level, np.exp2(np.arange(100) / half_life)
    coefficient = early * deviation @ residual / (early @ deviation**2)
    assert_allclose(model.coef_, [slope, coefficient * is_fitted], atol=1e-8)


@pytest.mark.parametrize("solver", ["full", "covariance_eigh"])
@pytest.mark.parametrize("is_weighted", [False, True])
@given(
    st.sampled_from(["total", "second unit", "shares", "dummies"]),
    st.sampled_from(sorted(ROUNDINGS)),
    seeds,
)
def test_null_component_gives_bounded_error_or_warning(
    solver, is_weighted, kind, rounding, seed
):
    X, y = generate_redundant_data(kind, 400, seed)
    weight = 1 + np.arange(400) % 3 if is_weighted else None
    model = make_pipeline(FeatureScaler(), PCA(svd_solver=solver), GDLinearRegression())
    _, has_warned = fit_and_record(
        lambda: model.fit(
            ROUNDINGS[rounding](X), y, gdlinearregression__sample_weight=weight
        )
    )
    X[:, -1] += 0.01 * X[:, -1].std()
    assert has_warned or np.abs(model.predict(X) - y).max() < 6
