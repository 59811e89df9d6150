import tracemalloc
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context, preprocessing

from sklearn_gdlr import PolynomialFeatures

DEGREES = [0, 1, 2, 3, 5, (0, 0), (0, 2), (1, 1), (2, 2), (2, 4), (3, 3), (4, 6)]
LAYOUTS = [np.asarray, sparse.csr_array, sparse.csc_matrix, sparse.coo_array]


def generate_sample(d, dtype=float):
    rng = np.random.default_rng(d)
    X = 3 * rng.normal(size=(20, d)) * (rng.random((20, d)) < 0.6)
    X[0], X[1] = 0, 2
    return X.astype(dtype)


@pytest.mark.parametrize("degree", DEGREES, ids=str)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_equals_scikit_learn(degree, layout):
    for (d, dtype, order), interaction_only, include_bias in product(
        [(1, "float64", "C"), (3, "int32", "F"), (4, "float32", "C")],
        *[[False, True]] * 2,
    ):
        X = layout(generate_sample(d, dtype))
        options = {
            "degree": degree,
            "interaction_only": interaction_only,
            "include_bias": include_bias,
            "order": order,
        }
        own = PolynomialFeatures(**options)
        peer = preprocessing.PolynomialFeatures(**options)
        if np.max(degree) == 0 and not include_bias:
            with pytest.raises(ValueError, match="empty output"):
                own.fit(X)
            continue
        result = own.fit_transform(X)
        assert result.shape[1] == peer.fit(X).n_output_features_
        assert own.n_output_features_ == peer.n_output_features_
        if not peer.n_output_features_:
            continue
        expected = peer.transform(X)
        assert (type(result), result.dtype) == (type(expected), expected.dtype)
        assert_array_equal(own.powers_, peer.powers_, strict=True)
        assert_array_equal(own.get_feature_names_out(), peer.get_feature_names_out())
        if sparse.issparse(X):
            assert result.has_canonical_format
            rtol = 4 * np.finfo(result.dtype).eps  # products are grouped differently
            assert_allclose(result.toarray(), expected.toarray(), rtol=rtol)
        else:
            assert_array_equal(result, expected)
            assert result.flags[f"{order}_CONTIGUOUS"]


@pytest.mark.parametrize("degree", [1, 3, (2, 4)])
@pytest.mark.parametrize("layout", LAYOUTS[:2])
def test_powers_only_omits_interaction_terms(degree, layout):
    X = generate_sample(4)
    full = preprocessing.PolynomialFeatures(degree).fit(X)
    kept = (full.powers_ > 0).sum(axis=1) <= 1
    own = PolynomialFeatures(degree, powers_only=True)
    result = sparse.csr_array(own.fit_transform(layout(X))).toarray()
    assert_array_equal(result, full.transform(X)[:, kept])
    assert_array_equal(own.get_feature_names_out(), full.get_feature_names_out()[kept])


def test_sparse_column_indices_exceed_int32():
    d = 200_000
    X = sparse.csr_array(([2.0, 3.0], ([0, 0], [0, d - 1])), (1, d))
    with config_context(sparse_interface="sparray"):
        result = PolynomialFeatures(3).fit_transform(X)
        expected = preprocessing.PolynomialFeatures(3).fit_transform(X)
    assert type(result) is type(expected)
    assert_array_equal(result.indices, expected.indices)
    assert_array_equal(result.data, expected.data)


def test_min_degree_skips_lower_degree_interactions():
    transformer = PolynomialFeatures((60, 60), interaction_only=True)
    assert_array_equal(transformer.fit_transform(np.full((1, 60), 2)), [[1, 2.0**60]])


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (np.ones((1, 100)), {"degree": 5}, "96,560,646 columns"),
        (sparse.eye_array(1, 10**6), {"degree": 1000}, "more than 9,223"),
        ([[1]], {"degree": 10**9}, "above the limit"),
        ([[1]], {"degree": (3, 2)}, "min_degree <= max_degree"),
        ([[1]], {"degree": (1.5, 2)}, "non-negative integers"),
        ([[1]], {"interaction_only": True, "powers_only": True}, "only one"),
    ],
)
def test_invalid_parameters_raise_in_fit(X, options, message):
    with pytest.raises(ValueError, match=message):
        PolynomialFeatures(**options).fit(X)


def test_dense_input_is_rejected_after_a_wide_sparse_fit():
    transformer = PolynomialFeatures(5).fit(sparse.eye_array(100))
    with pytest.raises(ValueError, match="dense limit"):
        transformer.transform(np.eye(100))


def test_overflow_names_the_column():
    frame = pd.DataFrame({"rooms": [3, 4], "time": [1.7e9, 1.8e9]}, dtype=np.float32)
    with pytest.raises(ValueError, match=r"'time'.*float32.*Scale the features first"):
        PolynomialFeatures(5).fit_transform(frame)
    with pytest.raises(ValueError, match="Column 1"):
        PolynomialFeatures(5).fit_transform(sparse.csr_array(frame))
    transformer = PolynomialFeatures(2, interaction_only=True)
    assert transformer.fit_transform([[1e200, 1e-200]])[0, -1] == pytest.approx(1)


@pytest.mark.parametrize(("d", "degree"), [(1000, 2), (3, (300, 300))])
def test_peak_memory_is_bounded_by_output_size(d, degree):
    X = np.ones((1, d))
    transformer = PolynomialFeatures(degree).fit(X)
    tracemalloc.start()
    result = transformer.transform(X)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 3.2 * result.nbytes
