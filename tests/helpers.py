"""Data and comparisons that many tests use."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

SMOOTH_BASES = ["powers", "exponential", "radial"]
TABLES = {
    "ex1data1.txt": None,
    "ex1data2.txt": None,
    "houses.txt": None,
    "Advertising.csv": "Sales",
    "Auto.csv": "mpg",
    "concrete.csv": "strength",
    "california_housing.csv": "median_house_value",
    "kc_house_data.csv": "price",
}
SOLVERS = ["batch", "momentum", "minibatch", "conjugate"]

# Without a dashboard, a scheduler still binds port 8787, so two clusters collide.
CLUSTER_OPTIONS = {
    "dashboard_address": None,
    "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
}

# Overrides `both_factorizations` where it has no effect: for wide data, and for data
# with more than `_MAX_SMALL_SIZE` values.
default_factorization = pytest.mark.parametrize(
    "both_factorizations", ["small"], indirect=True, ids=["default"]
)


def _make_read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def _get_column_names(X):
    return [f"c{j}" for j in range(X.shape[1])]


CONTAINERS = {
    "array": np.asarray,
    "list": np.ndarray.tolist,
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X[::-1], 2, axis=1)[::-1, ::2],
    "read-only": _make_read_only,
    "big-endian": lambda X: X.astype(X.dtype.newbyteorder(">")),
    "pandas": lambda X: pd.DataFrame(X, columns=_get_column_names(X)),
    "pandas by column": lambda X: pd.concat(
        [
            pd.Series(x, name=name)
            for x, name in zip(X.T, _get_column_names(X), strict=True)
        ],
        axis=1,
    ),
    "nullable": lambda X: pd.DataFrame(
        X, columns=_get_column_names(X)
    ).convert_dtypes(),
    "polars": lambda X: pl.DataFrame(X, schema=_get_column_names(X), orient="row"),
    "csr_array": sparse.csr_array,
    "csc_matrix": sparse.csc_matrix,
    "coo_array": sparse.coo_array,
}


def generate_linear_data(m=200, d=4, *, targets=None, noise=0.3, seed=0):
    """Return well-scaled X, and y that depends on it."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(m, d)) + rng.uniform(-0.5, 0.5, d)
    shape = () if targets is None else (targets,)
    y = X @ rng.normal(size=(d, *shape)) + 2 + noise * rng.normal(size=(m, *shape))
    return X, y


def generate_one_hot(m, levels, *, seed=0, skew=0):
    """Return sparse indicator columns for several categories."""
    rng, parts = np.random.default_rng(seed), []
    for n in levels:
        probability = np.arange(1.0, n + 1) ** -skew
        codes = rng.choice(n, m, p=probability / probability.sum())
        parts.append(sparse.csr_array((np.ones(m), (np.arange(m), codes)), (m, n)))
    return sparse.hstack(parts, format="csr")


def assert_fit(model, expected, tolerance):
    """Compare with (w, b), relative to the largest of them."""
    w, b = expected
    size = max(np.abs(w).max(), np.abs(b).max(), np.finfo(float).tiny)
    assert_allclose(model.coef_, w, rtol=0, atol=tolerance * size)
    assert_allclose(model.intercept_, b, rtol=0, atol=tolerance * size)


def get_parameters(model):
    return model.coef_, model.intercept_


def get_data_path(name):
    """Return the path of a reference data set, or skip the test."""
    directory = os.environ.get("SKLEARN_GDLR_DATA")
    if not directory or not (Path(directory) / name).exists():
        pytest.skip(
            "SKLEARN_GDLR_DATA does not name a directory with the reference data"
        )
    return Path(directory) / name


def load_table(name):
    """Return the numeric columns of a real table, without incomplete rows, and y."""
    target = TABLES[name]
    frame = pd.read_csv(
        get_data_path(name),
        header=None if target is None else 0,
        index_col=0 if name == "Advertising.csv" else None,
        na_values="?",
    )
    frame = frame.select_dtypes("number").dropna()
    return frame, frame.pop(frame.columns[-1] if target is None else target)


def generate_smooth_basis(kind, m, d, seed=0):
    """Return smooth, nearly dependent columns, and a noisy smooth y."""
    rng = np.random.default_rng(seed)
    t = np.linspace(0, 1, m)[:, None]
    X = {
        "powers": lambda: t ** np.arange(1, d + 1),
        "exponential": lambda: np.exp(-5 * t / np.geomspace(0.01, 10, d)),
        "radial": lambda: np.exp(-(((t - np.linspace(0, 1, d)) / 0.3) ** 2)),
    }[kind]()
    return X, np.exp(2 * t[:, 0]) + np.sin(5 * t[:, 0]) + 0.05 * rng.normal(size=m)


def compute_cost(model, X, y, weight=None):
    """Return the unpenalized J from `predict`."""
    return np.average((model.predict(X) - y) ** 2, weights=weight) / 2
