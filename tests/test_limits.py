"""Input beyond each stated limit is refused before any large allocation."""

import tracemalloc
from functools import cache

import dask.array as da
import numpy as np
import pytest
from scipy import sparse

from sklearn_gdlr import (
    GDHuberRegression,
    GDLinearRegression,
    GDLinearRegressionCV,
    PolynomialFeatures,
    compute_coefficient_table,
)
from tests.helpers import generate_one_hot

MAX_BYTES = 2**24
X = generate_one_hot(24_000, (6000,))
y = np.random.default_rng(0).normal(size=24_000)
WIDE = np.ones((2, 3000))


@cache
def get_model():
    return GDLinearRegression().fit(X, y)


CALLS = {
    "partial_fit": (lambda: GDLinearRegression().partial_fit(X, y), "5,000"),
    "half_life": (lambda: GDLinearRegression(half_life=9).fit(X, y), "5,000"),
    "store_statistics": (
        lambda: GDLinearRegression(store_statistics=True).fit(X, y),
        "5,000",
    ),
    "table": (lambda: compute_coefficient_table(get_model(), X, y), "5,000"),
    "robust table": (
        lambda: compute_coefficient_table(get_model(), X, y, cov_type="HC3"),
        "5,000",
    ),
    "cross-validation on Dask": (
        lambda: GDLinearRegressionCV().fit(da.ones((24_000, 6000)), y),
        "5,000",
    ),
    "Huber": (lambda: GDHuberRegression().fit(X, y), "5,000"),
    "store_path": (
        lambda: GDLinearRegression(0.1, max_iter=10**6, tol=None, store_path=True).fit(
            X, y
        ),
        "2 GiB",
    ),
    "dense expansion": (lambda: PolynomialFeatures(2).fit(WIDE), "1,000,000"),
    "sparse expansion": (
        lambda: PolynomialFeatures(9).fit(sparse.csr_array(WIDE)),
        "sparse limit",
    ),
    "degree": (lambda: PolynomialFeatures(1001).fit(WIDE[:, :1]), "1,000"),
    "feature size": (lambda: GDLinearRegression(0.1).fit(X * 1e160, y), r"1e\+150"),
}


@pytest.mark.parametrize("name", CALLS)
def test_input_beyond_a_limit_is_rejected_under_a_memory_cap(name):
    call, message = CALLS[name]
    get_model()
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=message):
            call()
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < MAX_BYTES
