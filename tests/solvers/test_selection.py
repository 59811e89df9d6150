"""Which strategy each kind of input gets."""

import dask.array as da
import numpy as np
import pytest
from scipy import sparse

from sklearn_gdlr import GDLinearRegression
from sklearn_gdlr._estimator.fitting import build_problem, validate_fit
from sklearn_gdlr._solvers.plan import select_plan
from sklearn_gdlr._solvers.result import Status
from sklearn_gdlr._solvers.solve import solve_problem
from tests.helpers import assert_fit, generate_linear_data
from tests.reference import fit_minimum_norm


def state_problem(X, y, **options):
    model = GDLinearRegression(**options)
    dataset, config = validate_fit(model, X, y)
    return build_problem(model, dataset), config


def solve_rows(X, y, **options):
    with np.errstate(all="ignore"):
        return solve_problem(*state_problem(X, y, **options))


@pytest.mark.parametrize(
    ("shape", "is_sparse", "expected"),
    [
        ((900, 256), False, ["factor"]),
        ((900, 257), False, ["Cholesky", "factor"]),
        ((30, 900), False, ["row Gram", "factor"]),
        ((9000, 2100), True, ["Jacobi", "factor"]),
        ((9000, 5001), True, ["Jacobi"]),
        ((2000, 10**5), True, ["row Gram", "Jacobi"]),
    ],
)
def test_plan_depends_on_the_shape_alone(shape, is_sparse, expected):
    X = sparse.csr_array(shape) if is_sparse else np.zeros(shape)
    assert select_plan(*state_problem(X, np.zeros(shape[0]))) == expected


def generate_dense(m, d):
    return generate_linear_data(m, d)[0]


def generate_sparse(m, d):
    return sparse.random_array((m, d), density=10 / min(m, d), rng=0, format="csr")


@pytest.mark.parametrize(
    ("generate", "shape", "options", "expected"),
    [
        (generate_dense, (200, 4), {}, "factor"),
        (generate_dense, (20, 200), {}, "factor"),
        (generate_dense, (200, 4), {"learning_rate": 0.1}, "descent"),
        (generate_dense, (200, 4), {"batch_size": 16}, "descent"),
        (generate_dense, (200, 4), {"positive": True}, "active set"),
        (generate_dense, (900, 300), {"l1_regularization": 0.1}, "active set"),
        (generate_dense, (30, 900), {"l1_regularization": 0.1}, "working set"),
        (generate_dense, (900, 300), {}, "Cholesky"),
        (generate_dense, (900, 300), {"store_statistics": True}, "Cholesky"),
        (generate_dense, (30, 900), {}, "row Gram"),
        (
            lambda *shape: generate_dense(*shape).cumsum(axis=1).cumsum(axis=1),
            (900, 300),
            {},
            "factor",
        ),
        (
            lambda *shape: da.from_array(generate_dense(*shape)),
            (900, 300),
            {},
            "factor",
        ),
        (generate_sparse, (2000, 400), {}, "factor"),
        (generate_sparse, (100, 9000), {}, "row Gram"),
        (generate_sparse, (9000, 2100), {}, "Jacobi"),
        (generate_sparse, (9000, 2100), {"l1_regularization": 1e-3}, "working set"),
    ],
)
def test_strategy(generate, shape, options, expected):
    y = np.random.default_rng(0).normal(size=shape[0])
    result = solve_rows(generate(*shape), y, random_state=0, **options)
    assert (result.strategy, result.status) == (expected, Status.CONVERGED)


@pytest.mark.parametrize("l2", [0, 1e-9])
def test_repeated_rows_keep_the_row_gram_strategy(l2):
    X = generate_sparse(100, 6000)[[*range(100), 0, 7, 7]]
    y = np.random.default_rng(0).normal(size=103)
    model = GDLinearRegression(l2_regularization=l2).fit(X, y)
    assert solve_rows(X, y, l2_regularization=l2).strategy == "row Gram"
    assert model.rank_ == 99
    assert_fit(model, fit_minimum_norm(X.toarray(), y), 1e-9)
