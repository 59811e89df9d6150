"""Generated problems, and their answers found independently."""

import numpy as np
import pandas as pd
import polars as pl
from scipy import linalg, sparse

LAYOUTS = {
    "C": np.ascontiguousarray,
    "Fortran": np.asfortranarray,
    "float32": lambda X: X.astype(np.float32),
    "pandas": lambda X: pd.concat(
        [pd.Series(x.copy(), name=f"c{j}") for j, x in enumerate(X.T)], axis=1
    ),
    "polars": lambda X: pl.DataFrame(np.asfortranarray(X), orient="row"),
}


def convert_to_dense(X):
    return X.toarray() if sparse.issparse(X) else X


def generate_dense(m, d, *, mixed=True, targets=()):
    """Return columns whose scales span 1e4, with means of up to 100 times the scale."""
    rng = np.random.default_rng(m + d)
    X = rng.standard_normal((m, d))
    y = X @ rng.normal(size=(d, *targets)) + 5 + rng.normal(size=(m, *targets))
    if mixed:
        X += rng.choice([0, 1, 100], d)
        X *= 10 ** rng.uniform(-2, 2, d)
    return X, y


def generate_correlated(m, d):
    """Return columns with a correlation of 0.5, of which y depends on a third."""
    rng = np.random.default_rng(m + d)
    X = rng.normal(size=(m, d)) + rng.normal(size=(m, 1))
    return X, X[:, ::3] @ rng.normal(size=X[:, ::3].shape[1]) + rng.normal(size=m)


def generate_word_counts(m, d, per_row=50, equal_rows=False):
    """Return counts of words whose frequencies follow Zipf's law.

    With `equal_rows` the columns add up to a constant, so the rank is short by one.
    """
    rng = np.random.default_rng(0)
    probability = 1 / np.arange(1, d + 1)
    lengths = np.full(m, per_row) if equal_rows else rng.poisson(per_row, m)
    rows = np.repeat(np.arange(m, dtype=np.int32), lengths)
    columns = rng.choice(d, len(rows), p=probability / probability.sum()).astype(
        np.int32
    )
    X = sparse.csr_array((np.ones(len(rows)), (rows, columns)), (m, d))
    return X, X @ rng.normal(size=d) + rng.normal(size=m)


def generate_one_hot(m, levels, skew):
    rng = np.random.default_rng(0)
    codes = []
    for n, first in zip(levels, np.cumsum([0, *levels]), strict=False):
        probability = np.arange(1.0, n + 1) ** -skew
        codes.append(first + rng.choice(n, m, p=probability / probability.sum()))
    indices = np.column_stack(codes).ravel().astype(np.int32)
    indptr = np.arange(m + 1, dtype=np.int32) * len(levels)
    X = sparse.csr_array((np.ones(len(indices)), indices, indptr), (m, sum(levels)))
    return X, X @ rng.normal(size=X.shape[1]) + rng.normal(size=m)


def build_distance_metric(X, y, weight=None):
    """Return a function of a model: what `tol` bounds, by QR on standardized data."""
    X = np.asarray(X, dtype=float)
    root = np.sqrt(np.ones(len(y)) if weight is None else weight)[:, None]
    y = y.reshape(len(y), -1)
    basis = np.column_stack([np.ones(len(y)), (X - X.mean(0)) / X.std(0)])
    if X.shape[0] > X.shape[1]:
        Q = linalg.qr(basis * root, mode="economic", overwrite_a=True)[0]
        y = Q @ (Q.T @ (y * root)) / root

    def compute_error(model):
        coef = np.atleast_2d(model.coef_).astype(float)
        return float(
            np.sqrt(np.mean((X @ coef.T + model.intercept_ - y) ** 2)) / y.std()
        )

    return compute_error


def build_excess_cost_metric(X, y):
    """Return a function of a model: its relative excess in J over an SVD solution."""
    X, y = np.asarray(X, dtype=float), np.asarray(y, dtype=float)
    standardized = (X - X.mean(0)) / np.maximum(X.std(0), 1e-300)
    best = np.var(
        standardized @ np.linalg.lstsq(standardized, y - y.mean(), 1e-11)[0] - y
    )
    return lambda model: max(
        float(np.mean((X @ model.coef_ + model.intercept_ - y) ** 2) / best - 1), 0
    )


def build_gradient_metric(X, y):
    """Return a function of a model: the largest correlation left in its residuals."""
    rms = np.sqrt(np.maximum((X * X).mean(axis=0), 1e-300))

    def compute_error(model):
        residual = X @ model.coef_ + model.intercept_ - y
        return float(np.abs(X.T @ residual / len(y) / rms).max() / y.std())

    return compute_error


def build_difference_metric(expected):
    """Return a function of an array: its largest difference from `expected`."""
    return lambda result: float(abs(result - expected).max() / abs(expected).max())
