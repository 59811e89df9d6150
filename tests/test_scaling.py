import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.pipeline import make_pipeline

from sklearn_gdlr import FeatureScaler, GDLinearRegression, needs_scaling
from tests.helpers import generate_linear_data

METHODS = ["zscore", "mean", "max", "minmax"]
methods = pytest.mark.parametrize("method", METHODS)


def compute_by_definition(X, method):
    low, high, mean = np.nanmin(X, 0), np.nanmax(X, 0), np.nanmean(X, 0)
    offset, scale = {
        "zscore": (mean, np.nanstd(X, 0)),
        "mean": (mean, high - low),
        "max": (0 * mean, np.nanmax(np.abs(X), 0)),
        "minmax": (low, high - low),
    }[method]
    return offset, np.where(scale > 0, scale, 1)


@given(
    st.integers(0, 10**6),
    st.sampled_from(METHODS),
    st.integers(1, 12),
    st.sampled_from([np.asarray, sparse.csr_array, sparse.csc_matrix]),
)
def test_weighted_partial_fit_equals_definition_on_repeated_rows(
    seed, method, size, layout
):
    rng = np.random.default_rng(seed)
    X = rng.integers(-4, 9, (12, 5)) * (rng.random((12, 5)) < [0, 0.3, 0.7, 1, 1])
    X = X + np.array([0.0, 0, 0, 20, 0])
    X[1:][rng.random((11, 5)) < 0.2] = np.nan
    weight = rng.integers(0, 3, 12)
    weight[0] = 1
    center = layout is np.asarray
    scaler = FeatureScaler(method, center=center)
    for start in range(0, 12, size):
        scaler.partial_fit(
            layout(X[start:][:size]), sample_weight=weight[start:][:size]
        )

    offset, scale = compute_by_definition(X.repeat(weight, axis=0), method)
    assert_allclose(scaler.offset_, offset * center, atol=1e-14)
    assert_allclose(scaler.scale_, scale, rtol=1e-13)
    scaled = scaler.transform(layout(X))
    restored = scaler.inverse_transform(scaled)
    assert type(scaled) is type(restored) is type(layout(X))
    if not center:
        scaled, restored = scaled.toarray(), restored.toarray()
    assert_allclose(scaled, (X - offset * center) / scale, atol=1e-13)
    assert_allclose(restored, X, atol=1e-13)


@methods
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.usefixtures("use_two_threads")
def test_many_blocks(method, order):
    X = np.asarray(generate_linear_data(70_001, 3)[0], order=order)
    X[:30_000, 1] = np.nan
    offset, scale = compute_by_definition(X, method)
    scaled = FeatureScaler(method).fit_transform(X)
    assert_allclose(scaled, (X - offset) / scale, atol=1e-12)


@methods
@pytest.mark.parametrize("unit", [1e-16, 1e160, 1e-160, 1e300])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_scale_is_accurate_at_extreme_magnitudes(method, unit, layout):
    X, _ = generate_linear_data()
    scaler = FeatureScaler(method, center=False).fit(layout(X * unit))
    assert_allclose(
        scaler.scale_ / unit, compute_by_definition(X, method)[1], rtol=1e-14
    )


@pytest.mark.parametrize("size", [1, 1000])
def test_small_variance_at_large_offset_scales_to_unit_std(size):
    X = 1e9 + 1e-5 * generate_linear_data(1000, 1)[0]
    scaler = FeatureScaler()
    for start in range(0, 1000, size):
        scaler.partial_fit(X[start:][:size])
    assert_allclose(scaler.transform(X).std(), 1, rtol=1e-12)


def test_adjacent_float32_values():
    scaled = FeatureScaler().fit_transform(np.float32([[10_000_000], [10_000_001]]))
    assert scaled.dtype == np.float32
    assert_array_equal(scaled, [[-1], [1]])


@pytest.mark.parametrize("method", ["zscore", "mean", "minmax"])
def test_constant_and_empty_columns(method):
    X = np.full((1001, 2), [0.1, np.nan])
    scaler = FeatureScaler(method).fit(X, sample_weight=np.linspace(0, 1, 1001))
    assert_array_equal([scaler.offset_, scaler.scale_], [[0.1, 0], [1, 1]])


def test_centering_sparse_input_names_both_remedies():
    X = sparse.eye_array(3, format="csr")
    for attempt in (FeatureScaler().fit, FeatureScaler().fit(X.toarray()).transform):
        with pytest.raises(ValueError, match=r"method='max'.*center=False"):
            attempt(X)


def test_infinity_is_rejected_without_changing_the_state():
    scaler = FeatureScaler().partial_fit([[1], [3]])
    for attempt in (scaler.partial_fit, scaler.transform):
        with pytest.raises(ValueError, match="infinity"):
            attempt([[np.nan], [np.inf]])
    assert scaler.partial_fit([[5]]).offset_ == [3]


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        *[(*r, False) for r in [(-1, 1), (-3, 3), (-0.3, 0.3), (0, 3), (-2, 0.5)]],
        *[(*r, True) for r in [(-100, 100), (-0.001, 0.001), (-98.6, 105)]],
        *[(*r, True) for r in [(98.6, 105), (300, 2000), (7, 7.5), (500, 500)]],
        *[(*r, False) for r in [(0, 5), (1, 5), (1, 1), (0, 0), (np.nan, np.nan)]],
    ],
)
def test_needs_scaling(low, high, expected):
    assert needs_scaling([[low], [np.nan], [high]]).tolist() == [expected]


@pytest.mark.parametrize("method", ["zscore", "mean", "minmax"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("chunk_count", [1, 5, 500])
def test_numerically_constant_column_has_unit_scale(method, dtype, chunk_count):
    shares = np.random.default_rng(0).dirichlet(np.ones(5), 500).astype(dtype)
    total, scaler = shares.sum(axis=1, keepdims=True), FeatureScaler(method)
    for chunk in np.split(total, chunk_count):
        scaler.partial_fit(chunk)
    assert np.ptp(total) > 0
    assert scaler.scale_ == [1]
    assert_allclose(scaler.transform([[0.99]]), -0.01, atol=1e-6)


def test_weights_are_routed_without_a_request():
    X, y = generate_linear_data()
    weight = np.arange(len(y)) % 3
    with config_context(enable_metadata_routing=True):
        model = make_pipeline(FeatureScaler(), GDLinearRegression()).fit(
            X, y, sample_weight=weight
        )
    assert_allclose(model[0].offset_, np.average(X, axis=0, weights=weight))
    assert_allclose(model.predict(X), GDLinearRegression().fit(X, y, weight).predict(X))


def test_sparse_frame_gives_a_sparse_array():
    frame = pd.DataFrame({"a": [0.0, 2]}).astype(pd.SparseDtype(float, 0))
    scaled = FeatureScaler("max").fit_transform(frame)
    assert isinstance(scaled, sparse.csr_array)
    assert_array_equal(scaled.toarray(), [[0], [1]])
