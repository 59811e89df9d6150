"""The rank rule: rounding error is not fitted, and small real quantities are."""

import warnings
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_gdlr import (
    AmbiguousRankWarning,
    FeatureScaler,
    GDHuberRegression,
    GDLinearRegression,
    GDLinearRegressionCV,
    PolynomialFeatures,
)
from sklearn_gdlr._solvers import plan
from tests.helpers import (
    assert_fit,
    compute_cost,
    default_factorization,
    generate_linear_data,
    generate_one_hot,
    get_data_path,
    load_table,
)
from tests.reference import fit_exactly, fit_standardized

pytestmark = pytest.mark.usefixtures("both_factorizations")

seeds = st.integers(0, 10**6)
may_warn = pytest.mark.filterwarnings("ignore::sklearn_gdlr.AmbiguousRankWarning")

ROUNDINGS = {
    "float64": lambda X: X,
    "float32": lambda X: X.astype(np.float32),
    "float32 in float64": lambda X: X.astype(np.float32).astype(float),
    "6 places": lambda X: X.round(6),
    "10 places": lambda X: X.round(10),
}
PREPROCESSORS = {
    "none": lambda: [],
    "scaler": lambda: [FeatureScaler()],
    "standard scaler": lambda: [StandardScaler()],
    "scaler and PCA": lambda: [FeatureScaler(), PCA(svd_solver="full")],
}


def generate_redundant_data(kind, m, seed):
    """Return X whose last column is redundant, and y."""
    rng = np.random.default_rng(seed)
    a, b, c = rng.normal(size=(3, m))
    X = {
        "total": lambda: np.column_stack(
            [c, 30 + 5 * a, 10 + 3 * b, 40 + 5 * a + 3 * b]
        ),
        "second unit": lambda: np.column_stack([c, 15 + 8 * a, 288.15 + 8 * a]),
        "shares": lambda: np.column_stack([c, rng.dirichlet([2, 2, 2], m)]),
        "dummies": lambda: np.column_stack(
            [c, generate_one_hot(m, (4,), seed=seed).toarray()]
        ),
    }[kind]()
    return X, ((X - X.mean(axis=0)) / X.std(axis=0))[:, :-1].sum(axis=1) + rng.normal(
        size=m
    )


@pytest.mark.parametrize("preprocessor", PREPROCESSORS)
@pytest.mark.parametrize("kind", ["total", "second unit", "shares", "dummies"])
@given(st.sampled_from(sorted(ROUNDINGS)), st.sampled_from([60, 400, 5000]), seeds)
def test_redundant_columns_give_stable_predictions_under_perturbation(
    kind, preprocessor, rounding, m, seed
):
    X, y = generate_redundant_data(kind, m + 100, seed)
    train, new = ROUNDINGS[rounding](X[:m]), X[m:].copy()
    model = make_pipeline(*PREPROCESSORS[preprocessor](), GDLinearRegression())
    with warnings.catch_warnings(record=True) as records:
        warnings.simplefilter("always", AmbiguousRankWarning)
        model.fit(train, y[:m])
    # One doubtful direction in a thousand is significant by chance, and says so.
    assume(not any("was fitted" in str(record.message) for record in records))
    w, b = fit_standardized(X[:m, :-1], y[:m])
    expected = new[:, :-1] @ w + b
    new[:, -1] += 0.01 * X[:, -1].std() * np.random.default_rng(seed).normal(size=100)
    assert model[-1].rank_ == X.shape[1] - 1
    assert_allclose(model.predict(new), expected, atol=0.15)
    assert_allclose(
        model[-1].loss_curve_[-1], compute_cost(model, train, y[:m]), rtol=1e-5
    )


@may_warn
@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize(
    "estimator",
    [
        GDLinearRegression(),
        GDLinearRegression(l2_regularization=1e-14),
        GDLinearRegression(l1_regularization=1e-14),
        GDLinearRegression(coef_bounds=(-1e9, None)),
        GDLinearRegression(half_life=1e5),
        GDLinearRegressionCV(),
        GDHuberRegression(),
    ],
    ids=repr,
)
def test_estimators_handle_rounded_compositional_features(rounding, estimator):
    rng = np.random.default_rng(0)
    X = rng.dirichlet([1, 1, 1], 200)
    y = X @ [1, 2, 3] + 0.1 * rng.normal(size=200)
    assert_allclose(
        estimator.fit(ROUNDINGS[rounding](X), y).predict([[0.33] * 3]), 2, atol=0.04
    )


def generate_many_shares(rounding, gap):
    rng = np.random.default_rng(0)
    X = rng.dirichlet(np.ones(300), 3000) * 300
    signal = rng.normal(size=3000) * bool(gap)
    y = X @ rng.normal(size=300) + rng.normal(size=3000) + 5 * signal
    X[:, 0] += gap * signal
    return ROUNDINGS[rounding](X), y


@may_warn
@pytest.mark.parametrize(
    ("rounding", "gap"),
    [("float32", 0), ("6 places", 0), ("10 places", 0), ("float64", 1e-7)],
)
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@default_factorization
def test_rank_rule_applies_to_many_features(monkeypatch, layout, rounding, gap):
    monkeypatch.setattr(plan, "_MAX_SPARSE_FACTOR_SIZE", 0)
    X, y = generate_many_shares(rounding, gap)
    model = GDLinearRegression().fit(layout(X), y)
    assert compute_cost(model, X, y) < 0.5
    assert (np.abs(model.coef_).max() < 10) == (not gap)


@pytest.mark.parametrize(("rounding", "gap"), [("6 places", 0), ("float64", 1e-7)])
@default_factorization
def test_candidate_without_a_factor_is_fitted_with_a_warning(
    monkeypatch, rounding, gap
):
    monkeypatch.setattr(plan, "MAX_FACTOR_FEATURES", 0)
    X, y = generate_many_shares(rounding, gap)
    with pytest.warns(AmbiguousRankWarning, match="'x0', 'x1'.* was fitted"):
        model = GDLinearRegression().fit(X, y)
    w, b = fit_standardized(X, y)
    assert_allclose(compute_cost(model, X, y), np.var(X @ w + b - y) / 2, rtol=1e-6)


def test_offset_duplicate_columns_get_equal_coefficients():
    rng = np.random.default_rng(0)
    celsius = rng.normal(15, 8, 500)
    X = np.column_stack([celsius, celsius + 273.15]).astype(np.float32)
    assert_allclose(
        GDLinearRegression().fit(X, 4 * celsius + rng.normal(size=500)).coef_,
        2,
        atol=0.01,
    )


@pytest.mark.parametrize("scaler", ["passthrough", FeatureScaler()])
@pytest.mark.parametrize(("low", "high"), [(5, 25), (-1, 1), (1900, 2020)])
def test_score_is_nearly_monotonic_in_polynomial_degree(scaler, low, high):
    x = np.linspace(low, high, 100)[:, None]
    y = np.sin(np.linspace(5, 25, 100) / 3) + 0.3 * np.random.default_rng(0).normal(
        size=100
    )
    best = -np.inf
    for degree in range(1, 41):
        model = make_pipeline(
            PolynomialFeatures(degree), scaler, GDLinearRegression()
        ).fit(x, y)
        best = max(best, score := model.score(x, y))
        assert score > best - 0.02
        assert_allclose(
            model[-1].loss_curve_[[0, -1]],
            [np.mean(y**2) / 2, compute_cost(model, x, y)],
            rtol=0.01,
        )
    assert best > 0.85


@may_warn
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_held_out_score_with_pca_of_one_hot_columns(dtype):
    frame = pd.read_csv(get_data_path("Auto.csv"), na_values="?").dropna()
    y, make = frame.pop("mpg"), frame.pop("name").str.split().str[0]
    X = pd.concat([frame, pd.get_dummies(make)], axis=1).to_numpy(dtype)
    model = make_pipeline(FeatureScaler(), PCA(), GDLinearRegression()).fit(
        X[::2], y[::2]
    )
    assert round(model.score(X[1::2], y[1::2]), 4) == 0.7642


@may_warn
@default_factorization
def test_prediction_is_stable_when_sum_constraint_is_violated():
    X, y = load_table("kc_house_data.csv")
    X = X[["sqft_living", "sqft_above", "sqft_basement"]].to_numpy(np.float32)
    model = make_pipeline(FeatureScaler(), GDLinearRegression()).fit(X, y)
    assert_allclose(model.predict(X[:1] + np.eye(1, 3)), 285_688, atol=1)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@given(seeds)
def test_low_variance_directions_are_fitted(layout, seed):
    rng = np.random.default_rng(seed)
    a, b, c, noise = rng.normal(size=(4, 2000))
    flag, time = 1.0 * (a > 0), 1.7e18 + 1e15 * b
    cases = [
        (np.column_stack([1e8 * a, b, 1e-8 * c]), a + b + c + 0.1 * noise),
        (np.column_stack([flag, time]), 0.05 * flag + b + noise),
        (np.column_stack([1e-4 * a, 1e6 * b]), 0.05 * a + b + noise),
        (np.column_stack([a, a + 1e-9 * b]), b + 0.1 * noise),
        (np.column_stack([1e9 + 1e-5 * a, b]), a + b + 0.1 * noise),
    ]
    for X, y in cases:
        model = GDLinearRegression().fit(layout(X), y)
        assert model.rank_ == X.shape[1]
        assert_allclose(model.coef_, fit_standardized(X - X[0], y)[0], rtol=1e-5)


@pytest.mark.parametrize("unit", [1e-6, 2e-8])
@pytest.mark.parametrize("m", [12, 2000])
@given(seeds)
def test_small_scale_column_with_small_effect_is_fitted(unit, m, seed):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.normal(300, 20, m), unit * rng.uniform(1, 3, m)])
    y = X @ [0.1, 0.2 / unit] + rng.normal(size=m)
    model = GDLinearRegression().fit(X, y)
    assert_allclose(model.coef_, fit_standardized(X, y)[0], rtol=1e-9)


@may_warn
@pytest.mark.parametrize("is_weighted", [False, True])
@given(st.sampled_from([1e2, 1e4, 1e6]), seeds)
def test_null_component_with_a_bias_is_not_fitted(is_weighted, offset, seed):
    X, y = generate_linear_data(200, 2, seed=seed)
    X = np.column_stack([X + offset, (X + offset).sum(axis=1)])
    pca = PCA(svd_solver="full")
    weight = 1 + np.arange(200) % 3 if is_weighted else None
    model = GDLinearRegression().fit(pca.fit_transform(X), y, weight)
    assert_allclose(model.predict(pca.transform(X + np.array([0, 0, 0.01]))), y, atol=2)


@pytest.mark.parametrize("build", [GDLinearRegression, GDHuberRegression])
@pytest.mark.parametrize("total", [1, 100])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@given(st.integers(0, 499))
def test_column_with_one_ulp_deviation_is_constant(build, total, dtype, row):
    X, y = generate_linear_data(500, 1)
    X = np.column_stack([X, np.full(500, total)]).astype(dtype)
    X[row, 1] = np.nextafter(X[row, 1], dtype(0))
    model = build().fit(X, y)
    assert_allclose(model.predict(X * [1, 0.99]), model.predict(X), atol=1e-5)


@default_factorization
def test_rare_integer_step_is_fitted():
    X, y = generate_linear_data(50_000, 1)
    X = np.column_stack([X, np.full(len(y), 2020)])
    X[5, 1] = 2021
    assert_fit(GDLinearRegression().fit(X, y), fit_standardized(X, y), 1e-8)


@pytest.mark.parametrize("scaler", ["passthrough", FeatureScaler()])
@given(seeds)
def test_float32_units_with_a_small_spread_are_redundant(scaler, seed):
    z, noise = np.random.default_rng(seed).normal(size=(2, 200))
    celsius, seconds = 37 + 0.4 * z, 1.7e9 + 2e6 * z
    for pair in ((celsius, celsius + 273.15), (seconds, 1000 * seconds)):
        X = np.column_stack(pair).astype(np.float32)
        model = make_pipeline(scaler, GDLinearRegression()).fit(X, z + noise)
        assert model[-1].rank_ == 1


@pytest.mark.parametrize("dormant_count", [500, 2000, 4000])
def test_column_with_small_weighted_variance_is_fitted(dormant_count):
    X, y = generate_linear_data(1000 + dormant_count, 2)
    X[1000:, 1], weight = 0, np.exp2(np.arange(-len(y), 0) / 50)
    y = X @ [1, 2] + 0.1 * np.sin(y * 1000)
    expected = fit_exactly(X, y, weight.astype(np.float32))
    assert_fit(GDLinearRegression(half_life=50).fit(X, y), expected, 1e-5)


@default_factorization
def test_integer_timestamp_difference_with_small_effect_is_fitted():
    rng = np.random.default_rng(0)
    start, duration = rng.integers(1.6e9, 1.7e9, 5000), rng.integers(0, 600, 5000)
    y = duration / 600 + rng.normal(size=5000)
    with pytest.warns(AmbiguousRankWarning, match="was fitted"):
        model = GDLinearRegression().fit(np.column_stack([start, start + duration]), y)
    assert_allclose(model.coef_ * 600, [-1, 1], atol=0.15)


@pytest.mark.parametrize(
    ("dtype", "effect", "rank", "outcome"),
    [
        (np.float32, 0, 2, None),
        (np.float32, 0.3, 2, "dropped"),
        (np.float32, 3, 3, None),
        (np.float64, 0, 2, "dropped"),
        (np.float64, 0.3, 3, "fitted"),
        (np.float64, 3, 3, None),
    ],
)
@default_factorization
def test_decision_table(dtype, effect, rank, outcome):
    a, b, c, noise = np.random.default_rng(1).normal(size=(4, 5000))
    frame = pd.DataFrame({"start": a, "end": a + 1e-6 * b, "size": c}).astype(dtype)
    y = effect * b + c + noise
    message = f"columns 'start', 'end' is small.* was {outcome}.*a column of its own"
    with (
        pytest.warns(AmbiguousRankWarning, match=message) if outcome else nullcontext()
    ):
        model = GDLinearRegression().fit(frame, y)
    assert model.rank_ == rank
    X = frame.to_numpy(float)[:, [0, 2, 1][:rank]]
    w, intercept = fit_standardized(X, y)
    assert_allclose(model.predict(frame), X @ w + intercept, atol=1e-4)


@pytest.mark.parametrize(
    ("shape", "rank"),
    [((200, 4), 4), ((20, 50), 19), ((20, 500), 19), ((900, 300), 300)],
)
def test_rank_attribute(shape, rank):
    assert GDLinearRegression().fit(*generate_linear_data(*shape)).rank_ == rank


@may_warn
def test_extreme_row_does_not_reduce_rank():
    X, y = generate_linear_data(300, 3, noise=3)
    X[0] = 9_999_999
    assert_allclose(
        GDLinearRegression().fit(X, y).coef_, fit_standardized(X, y)[0], rtol=1e-7
    )


def test_exact_binary_fractions_have_no_float32_rounding_error():
    rng = np.random.default_rng(0)
    half, code = rng.integers(2, 9, 900) / 2, 500_000 + rng.integers(0, 4, 900)
    X = np.column_stack([half, code, half * code])
    assert (
        GDLinearRegression()
        .fit(X, half * (code - 500_000) + rng.normal(size=900))
        .rank_
        == 3
    )


def test_standardized_penalty_is_scale_invariant():
    X, y = generate_linear_data(100, 2, noise=3)
    model = GDLinearRegression(l2_regularization=1, penalty_scale="std")
    expected = model.fit(X, y).coef_
    assert_allclose(model.fit(X * [100, 1e-7], y).coef_ * [100, 1e-7], expected)
