import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

from sklearn_gdlr._data.sparse import compute_gram


def generate_noncanonical_csr(seed, m, d, max_row_length):
    """Rows of any length, unsorted and with duplicates. Their sums are exact."""
    rng = np.random.default_rng(seed)
    indptr = np.append(0, rng.integers(0, max_row_length + 1, m).cumsum())
    values = rng.integers(-9, 10, indptr[-1]).astype(float)
    return csr_array((values, rng.integers(0, d, indptr[-1]), indptr), (m, d))


@given(st.integers(0, 10**6), st.integers(1, 60), st.sampled_from([0, 1, 3, 20, 100]))
@pytest.mark.parametrize("d", [1, 30, 1000])
def test_gram_equals_the_dense_product(d, seed, m, max_row_length):
    X = generate_noncanonical_csr(seed, m, d, max_row_length)
    indices = X.indices.copy()
    dense = X.toarray()
    assert_array_equal(compute_gram(X), dense.T @ dense)
    assert_array_equal(compute_gram(X.T), dense @ dense.T)
    assert_array_equal(X.indices, indices)


def test_gram_is_exact_across_pairwise_batches():
    X = generate_noncanonical_csr(0, 60_000, 200, max_row_length=16)
    dense = X.toarray()
    assert_array_equal(compute_gram(X), dense.T @ dense)


@pytest.mark.parametrize("is_binary", [False, True])
def test_gram_is_exact_for_rows_of_equal_length(is_binary):
    rng = np.random.default_rng(0)
    indices = rng.integers(0, 30, (35_000, 4)) + 30 * np.arange(4)
    values = np.ones(indices.size) if is_binary else rng.integers(1, 9, indices.size)
    indptr = np.arange(0, indices.size + 1, 4)
    X = csr_array((values.astype(float), indices.ravel(), indptr))
    dense = X.toarray()
    assert_array_equal(compute_gram(X), dense.T @ dense)
