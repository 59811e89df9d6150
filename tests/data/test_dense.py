import numpy as np
import pytest
from numpy.testing import assert_array_equal

from sklearn_gdlr._data import dense


@pytest.mark.parametrize("is_tiled", [False, True])
@pytest.mark.parametrize("order", ["C", "F", "strided"])
@pytest.mark.parametrize("m", [100, 9001, 16384])
@pytest.mark.parametrize("d", [1, 2, 3, 4, 17, 70])
def test_products_are_exact_for_each_kernel(monkeypatch, is_tiled, order, m, d):
    monkeypatch.setattr(dense, "has_small_matrix_kernels", lambda: is_tiled)
    integers = np.random.default_rng(0).integers(-9, 10, (m, d))
    X = integers.astype(float, order="F" if order == "F" else "C")
    X = X.repeat(2, axis=1)[:, ::2] if order == "strided" else X
    expected = integers.T @ integers
    assert_array_equal(dense.compute_gram(X), expected)
    assert_array_equal(dense.multiply_left(X.T[:2].copy(), X), expected[:2])
    assert_array_equal(dense.compute_squared_column_norms(X), expected.diagonal())
    assert_array_equal(dense.compute_column_ranges(X), [X.min(axis=0), X.max(axis=0)])
