"""The default solver on hard inputs, and on each strategy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from sklearn_gdlr import FeatureScaler, GDLinearRegression, PolynomialFeatures
from sklearn_gdlr._data.dataset import LocalDataset
from tests.helpers import (
    assert_fit,
    default_factorization,
    generate_linear_data,
    generate_one_hot,
    get_parameters,
)
from tests.reference import fit_exactly, fit_minimum_norm, fit_standardized

pytestmark = pytest.mark.usefixtures("both_factorizations")

layouts = pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def recorded_passes(monkeypatch):
    """Count the passes over the rows."""
    calls, original = [], LocalDataset.reduce_slices

    def counted(*args, **kwargs):
        calls.append(None)
        return original(*args, **kwargs)

    monkeypatch.setattr(LocalDataset, "reduce_slices", counted)
    return calls


def fit_model(X, y, weight=None, **options):
    return GDLinearRegression(**options).fit(X, y, weight)


@pytest.mark.usefixtures("use_two_threads")
@default_factorization
def test_well_conditioned_fit_takes_one_pass_and_one_iteration(recorded_passes, rng):
    X, y = generate_linear_data(30_000, 12)
    X = X * 10 ** rng.uniform(-4, 4, 12) + 1e3
    model = fit_model(np.column_stack([X, np.full(len(y), 0.1)]), y)
    assert (len(recorded_passes), model.n_iter_) == (1, 1)
    assert_allclose(model.coef_, [*fit_standardized(X, y)[0], 0], rtol=1e-10)


def test_unscaled_feature_is_fitted_exactly():
    area = np.arange(40.0, 261)
    assert_fit(fit_model(area[:, None], 2.5 * area + 30), ([2.5], 30), 1e-15)


@layouts
def test_timestamp_and_unit_scale_columns(layout, rng):
    X = np.column_stack([1.7e9 + rng.uniform(0, 3e7, 500), rng.normal(size=(500, 2))])
    y = X @ [1e-7, 2, 3]
    assert_allclose(fit_model(layout(X), y).coef_, [1e-7, 2, 3], rtol=1e-13)


@layouts
@pytest.mark.parametrize(
    "scales", [(1e8, 1, 1e-8), (1e160, 1, 1e-160), (1e300, 1e-300)]
)
def test_columns_of_very_different_scales(layout, scales):
    X, y = generate_linear_data(d=len(scales))
    w, b = fit_standardized(X, y)
    model = fit_model(layout(X * scales), y)
    assert_allclose([*model.coef_ * scales, model.intercept_], [*w, b], rtol=1e-13)


@layouts
@pytest.mark.parametrize("shape", [(200, 4), (1500, 300), (40, 300)])
@pytest.mark.parametrize(
    ("x_unit", "y_unit"), [(1e160, 1), (1e-160, 1), (1, 1e160), (1e-160, 1e-160)]
)
def test_fit_avoids_overflow_and_underflow_of_squares(layout, shape, x_unit, y_unit):
    X, y = generate_linear_data(*shape)
    w, b = fit_minimum_norm(X, y)
    model = fit_model(layout(X * x_unit), y * y_unit)
    assert_allclose(model.coef_ * (x_unit / y_unit), w, atol=1e-11)
    assert_allclose(model.intercept_ / y_unit, b, atol=1e-11)
    r2 = 1 - np.var(X @ w - y) / np.var(y)
    assert_allclose(model.score(X * x_unit, y * y_unit), r2)


@pytest.mark.parametrize("unit", [1e160, 1e-170])
def test_coefficients_outside_float64_range_raise(unit):
    X, y = generate_linear_data()
    with pytest.raises(ValueError, match="beyond what float64 can hold"):
        fit_model(X / unit, y * unit)


@pytest.mark.parametrize("d", [3, 300])
@pytest.mark.parametrize("size", [1e-60, 1e-170])
def test_sparse_small_scale_column_is_not_constant(d, size):
    X, y = generate_linear_data(2000, d)
    X[:, 0] = 0
    X[[7, 9], 0] = 1, -1
    y = y + 1000 * X[:, 0]
    w, _ = fit_standardized(X, y)
    X[:, 0] *= size
    assert_allclose(fit_model(X, y).coef_[0] * size, w[0], rtol=1e-10)


def test_unscaled_cubic_recovers_coefficients():
    x = np.linspace(500, 4000, 100)[:, None]
    y = 7 - 0.5 * x[:, 0] + 2e-4 * x[:, 0] ** 2 - 3e-8 * x[:, 0] ** 3
    model = make_pipeline(PolynomialFeatures(3), GDLinearRegression()).fit(x, y)
    assert_allclose(model[-1].coef_, [0, -0.5, 2e-4, -3e-8], rtol=1e-12)


@layouts
@pytest.mark.parametrize(("degree", "rtol"), [(4, 1e-14), (8, 1e-12), (11, 1e-9)])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_ill_conditioned_fits_are_exact(
    layout, degree, rtol, weighted, fit_intercept, rng
):
    X = rng.uniform(3, 9, (40, 1)) ** np.arange(1, degree + 1)
    y = 100 * rng.normal(size=40)
    weight = rng.uniform(0.1, 5, 40) if weighted else None
    model = fit_model(layout(X), y, weight, fit_intercept=fit_intercept)
    w, b = fit_exactly(X, y, weight, 0, fit_intercept)
    assert_allclose([*model.coef_, model.intercept_], [*w, b], rtol=rtol)


@pytest.mark.usefixtures("use_two_threads")
@default_factorization
def test_refinement_stays_exact_across_blocks(rng):
    X = np.arange(25.0)[:, None] ** np.arange(1, 7)
    y = X.sum(axis=1) + 1e7 * rng.normal(size=25)
    order = np.repeat(range(25), 2000)
    model = fit_model(X[order], y[order])
    w, b = fit_exactly(X, y)
    assert_allclose([*model.coef_, model.intercept_], [*w, b], rtol=1e-12)


@default_factorization
def test_float32_is_fitted_as_its_float64_copy(rng):
    X = (1e5 + rng.normal(size=(20_000, 3))).astype(np.float32)
    y = X.astype(float) @ [1, 2, 3] - 6e5
    model = fit_model(X, y)
    assert_fit(model, get_parameters(fit_model(X.astype(float), y)), 1e-15)
    assert_allclose(model.coef_, [1, 2, 3], rtol=1e-12)
    assert model.predict(X).dtype == np.float32
    assert_allclose(model.predict(X), y, atol=1e-5)


@layouts
@pytest.mark.parametrize("scales", [(1, 1, 1), (1e8, 1e-8, 1), (1e-8, 1e8, 1)])
def test_duplicate_columns_get_equal_coefficients(layout, scales):
    X, y = generate_linear_data(d=3)
    w = fit_standardized(X, y)[0] / scales
    model = fit_model(layout((X * scales)[:, [0, 1, 2, 0]]), y)
    assert_allclose(model.coef_, [w[0] / 2, w[1], w[2], w[0] / 2], rtol=1e-12)


@layouts
@pytest.mark.parametrize("m", [60, 30_000])
def test_columns_collinear_up_to_their_rounding(layout, m, rng):
    celsius = rng.normal(15, 0.01, m)
    y = 2 * celsius + rng.normal(0, 0.01, m)
    slope = fit_standardized(celsius[:, None], y)[0][0]
    X = np.column_stack([celsius, celsius + 273.15, 1.8 * celsius + 32])
    X = np.column_stack([X, rng.choice([0.3, 0.1 + 0.2], m)])
    expected = slope * np.array([1, 1, 1.8, 0]) / (2 + 1.8**2)
    assert_allclose(fit_model(layout(X), y).coef_, expected, rtol=1e-9)


def test_small_variance_at_large_offset_is_fitted(rng):
    X = np.column_stack([1e9 + 1e-5 * rng.normal(size=50), rng.normal(size=50)])
    y = (X[:, 0] - 1e9) * 1e5 + X[:, 1]
    assert_allclose(fit_model(X, y).coef_, [1e5, 1], rtol=1e-12)


@layouts
@pytest.mark.parametrize("levels", [(3, 4), (7, 40, 300)])
@default_factorization
def test_one_hot_columns_get_the_minimum_norm(layout, levels, rng):
    X = generate_one_hot(3000, levels, skew=1).toarray()
    y = X @ rng.normal(size=X.shape[1]) + rng.normal(size=3000)
    model = GDLinearRegression().fit(layout(X), y, coef_init=np.ones(X.shape[1]))
    assert_fit(model, fit_minimum_norm(X, y), 1e-11)


@default_factorization
def test_sparse_columns_of_many_scales(rng):
    X = sparse.random_array((2000, 30), density=0.05, rng=rng) * np.logspace(-3, 2, 30)
    w = rng.normal(size=30) / np.logspace(-3, 2, 30)
    assert_allclose(fit_model(X, X @ w + 1).coef_, w, rtol=1e-11)


@layouts
@pytest.mark.parametrize("shape", [(1500, 300), (320, 300), (60, 400), (60, 6000)])
@pytest.mark.parametrize("l2", [0.0, 3.0])
@pytest.mark.parametrize("fit_intercept", [True, False])
@default_factorization
def test_many_features_against_ridge(layout, shape, l2, fit_intercept, rng):
    X, y = generate_linear_data(*shape, targets=2)
    X = X * rng.uniform(0.3, 3, shape[1])
    X[:, 5] += 100
    weight = rng.integers(0, 20, len(y))
    model = fit_model(
        layout(X), y, weight, l2_regularization=l2, fit_intercept=fit_intercept
    )
    if l2:
        kept = weight > 0
        ridge = Ridge(l2, fit_intercept=fit_intercept, solver="svd")
        expected = get_parameters(ridge.fit(X[kept], y[kept], weight[kept]))
    else:  # Ridge keeps rounding noise among the singular values
        root = np.sqrt(weight)[:, None]
        x_mean, y_mean = (np.average(a, 0, weight) * fit_intercept for a in (X, y))
        coef, *_ = np.linalg.lstsq(root * (X - x_mean), root * (y - y_mean), 1e-12)
        expected = coef.T, y_mean - x_mean @ coef
    assert_fit(model, expected, 1e-10)


@pytest.mark.parametrize("shape", [(1500, 300), (50, 300)])
@default_factorization
def test_rank_deficient_data_falls_back_to_minimum_norm(shape):
    X, y = generate_linear_data(*shape)
    X[:, 1], X[1] = X[:, 0], X[0]
    X[1, 1] = X[1, 0]
    assert_fit(fit_model(X, y), fit_minimum_norm(X, y), 1e-11)


@pytest.mark.parametrize("shape", [(500, 5), (1500, 300)])
@pytest.mark.parametrize("noise", [1e-3, 1e-6, 1e-10])
def test_cost_is_accurate_for_small_residuals(shape, noise):
    X, y = generate_linear_data(*shape, noise=noise)
    model = fit_model(X, y)
    cost = np.mean((model.predict(X) - y) ** 2) / 2
    assert_allclose(model.loss_curve_[[0, -1]], [np.mean(y**2) / 2, cost], rtol=1e-4)


@pytest.mark.parametrize("shape", [(1, 1), (1, 3), (5, 2), (600, 300), (5, 300)])
@pytest.mark.parametrize("level", [0.0, 0.1])
def test_constant_target_gives_zero_coefficients(shape, level):
    X, _ = generate_linear_data(*shape)
    model = fit_model(X, np.full(len(X), level))
    assert not model.coef_.any()
    assert model.intercept_ == level


@pytest.mark.parametrize("m", [5, 200, 20_000])
@pytest.mark.parametrize("offset", [273.15, 5000])
@pytest.mark.parametrize("rate", ["auto", 0.1])
@pytest.mark.filterwarnings("ignore::sklearn_gdlr.AmbiguousRankWarning")
def test_offset_duplicates_remain_collinear_after_scaling(m, offset, rate):
    X, y = generate_linear_data(m, 1)
    duplicates = FeatureScaler().fit_transform(np.hstack([X, X + offset]))
    w, b = fit_standardized(duplicates[:, :1], y)
    model = GDLinearRegression(rate, tol=1e-10).fit(duplicates, y)
    assert_fit(model, ([w[0] / 2] * 2, b), 1e-9)


@pytest.mark.parametrize("seed", range(30))
def test_minimum_norm_for_dependent_columns_of_different_scales(seed):
    rng = np.random.default_rng(seed)
    a, b, y = rng.integers(-9, 10, (3, 12))
    X = np.column_stack([a, -a, b, b - 2 * a, 3 * a])
    X = X * 2.0 ** rng.integers(-20, 21, 5)
    size = np.abs(X).max(axis=0)
    coef = GDLinearRegression().fit(X, y).coef_
    assert_allclose(coef * size, fit_exactly(X, y)[0] * size, rtol=0, atol=1e-10)
