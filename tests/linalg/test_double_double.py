import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from sklearn_gdlr._linalg.double_double import (
    SplitMatrix,
    add_exactly,
    compute_max_norms,
)
from tests.reference import convert_to_fractions

floats = st.floats(-1e100, 1e100)


@given(floats, floats)
def test_two_sum_is_exact(a, b):
    assert (
        convert_to_fractions(add_exactly(a, b)).sum()
        == convert_to_fractions([a, b]).sum()
    )


@given(st.integers(0, 10**6), st.integers(1, 300))
def test_products_gain_five_digits(seed, m):
    rng = np.random.default_rng(seed)
    A = rng.uniform(0.5, 1, (m, 3)) * 10 ** rng.uniform(-9, 9, 3)
    matrix = SplitMatrix(A, compute_max_norms(A))
    for product, B in ((matrix.multiply_vectors, A), (matrix.multiply_transpose, A.T)):
        v = rng.uniform(0.5, 1, (B.shape[1], 1))
        expected = convert_to_fractions(B) @ convert_to_fractions(v)
        error = convert_to_fractions(product(v, 0 * v)).sum(0) - expected
        assert (np.abs(error) <= 1e-20 * (B @ v)).all()
