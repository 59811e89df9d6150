"""Which strategy each kind of input gets."""

import dask.array as da
import numpy as np
import pytest
from scipy import sparse

from sklearn_gdlr import GDLinearRegression
from tests.helpers import assert_fit, generate_linear_data
from tests.reference import fit_minimum_norm


def generate_dense(m, d):
    return generate_linear_data(m, d)[0]


def generate_sparse(m, d):
    return sparse.random_array((m, d), density=10 / min(m, d), rng=0, format="csr")


@pytest.mark.parametrize(
    ("generate", "shape", "options", "expected"),
    [
        (generate_dense, (200, 4), {}, "factor"),
        (generate_dense, (20, 200), {}, "factor"),
        (generate_dense, (200, 4), {"learning_rate": 0.1}, "learning rate"),
        (generate_dense, (200, 4), {"batch_size": 16}, "learning rate"),
        (generate_dense, (200, 4), {"positive": True}, "active set"),
        (generate_dense, (900, 300), {"l1_regularization": 0.1}, "active set"),
        (generate_dense, (30, 900), {"l1_regularization": 0.1}, "working set"),
        (generate_dense, (900, 300), {}, "Cholesky"),
        (generate_dense, (900, 300), {"store_statistics": True}, "factor"),
        (generate_dense, (30, 900), {}, "row Gram"),
        (
            lambda *shape: generate_dense(*shape).cumsum(axis=1).cumsum(axis=1),
            (900, 300),
            {},
            "fallback factor",
        ),
        (
            lambda *shape: da.from_array(generate_dense(*shape)),
            (900, 300),
            {},
            "fallback factor",
        ),
        (generate_sparse, (2000, 400), {}, "fallback factor"),
        (generate_sparse, (100, 9000), {}, "row Gram"),
        (generate_sparse, (9000, 2100), {}, "Jacobi"),
        (generate_sparse, (9000, 2100), {"l1_regularization": 1e-3}, "working set"),
    ],
)
def test_strategy(generate, shape, options, expected):
    y = np.random.default_rng(0).normal(size=shape[0])
    model = GDLinearRegression(random_state=0, **options).fit(generate(*shape), y)
    assert (model._strategy, model.converged_) == (expected, True)


@pytest.mark.parametrize("l2", [0, 1e-9])
def test_repeated_rows_keep_the_row_gram_strategy(l2):
    X = generate_sparse(100, 6000)[[*range(100), 0, 7, 7]]
    y = np.random.default_rng(0).normal(size=103)
    model = GDLinearRegression(l2_regularization=l2).fit(X, y)
    assert (model._strategy, model.rank_) == ("row Gram", 99)
    assert_fit(model, fit_minimum_norm(X.toarray(), y), 1e-9)
