"""Penalties, cross-validation, Huber and inference, each beside its peer."""

from functools import partial
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
from scipy import sparse
from scipy.optimize import lsq_linear
from sklearn.linear_model import HuberRegressor, Lasso, LassoCV, RidgeCV
from statsmodels.api import OLS, add_constant

from benchmarks.datasets import build_difference_metric, generate_correlated
from benchmarks.harness import BenchmarkCase, run_suite
from sklearn_gdlr import (
    GDHuberRegression,
    GDLinearRegression,
    GDLinearRegressionCV,
    compute_coefficient_table,
)


def compute_gradient(X, residual):
    """Return the gradient for centered columns, given the derivative in each row."""
    return (X.T @ residual - X.mean(axis=0) * residual.sum()) / len(residual)


def compute_kkt_error(X, y, model, l1=0.0, l2=0.0, lower=-np.inf):
    w = model.coef_
    gradient = compute_gradient(X, X @ w + model.intercept_ - y) + l2 * w / len(y)
    up = -(gradient + np.where(w >= 0, l1, -l1))
    down = (gradient + np.where(w > 0, l1, -l1)) * (w > lower + 1e-12)
    return float(np.maximum(up, down).max() / y.std())


def compare_lasso(X, y, fraction, **peer_options):
    l1 = fraction * np.abs(X.T @ (y - y.mean())).max() / len(y)
    peers = {"Lasso": Lasso(l1, **peer_options)}
    if find_spec("skglm"):
        import skglm

        peers["skglm"] = skglm.Lasso(l1, tol=1e-10)
    return BenchmarkCase(
        partial(GDLinearRegression(l1_regularization=l1).fit, X, y),
        {name: partial(peer.fit, X, y) for name, peer in peers.items()},
        partial(compute_kkt_error, X, y, l1=l1),
    )


def build_lasso(m, d):
    return compare_lasso(*generate_correlated(m, d), 0.01, precompute=True)


def build_wide_lasso(m, d, fraction, density=None):
    rng = np.random.default_rng(0)
    if density:
        X = sparse.random_array((m, d), density=density, rng=rng, format="csr")
    else:
        X = rng.normal(size=(m, d))
    y = X[:, :50] @ rng.normal(size=50) + 0.3 * rng.normal(size=m)
    return compare_lasso(X, y, fraction, tol=1e-10, max_iter=100_000)


def build_tuned(m, d, penalty):
    X, y = generate_correlated(m, d)
    grid = np.geomspace(1e-3, 1e5, 50)
    own, peer = {
        "l1": (GDLinearRegressionCV(l1_regularization="auto"), LassoCV()),
        "l2": (GDLinearRegressionCV(l2_regularization=grid), RidgeCV(grid)),
    }[penalty]

    def compute_error(model):
        value = getattr(model, f"{penalty}_regularization_", None) or model.alpha_
        return compute_kkt_error(X, y, model, **{penalty: value})

    return BenchmarkCase(
        partial(own.fit, X, y),
        {type(peer).__name__: partial(peer.fit, X, y)},
        compute_error,
    )


def build_huber(m, d):
    X, y = generate_correlated(m, d)
    y[::20] += 20 * np.random.default_rng(0).exponential(size=len(y[::20]))

    def compute_error(model):
        slope = np.clip((model.predict(X) - y) / model.scale_, -1.35, 1.35)
        return float(np.abs(compute_gradient(X, slope)).max())

    peers = {"HuberRegressor": partial(HuberRegressor(alpha=0).fit, X, y)}
    return BenchmarkCase(
        partial(GDHuberRegression().fit, X, y), peers, compute_error, 1e-8
    )


def build_bounds(m, d):
    X, y = generate_correlated(m, d)
    lower, design = np.where(np.arange(d) % 2, 0, -np.inf), add_constant(X)

    def fit_peer():
        theta = lsq_linear(design, y, (np.append(-np.inf, lower), np.inf)).x
        return SimpleNamespace(coef_=theta[1:], intercept_=theta[0])

    own = partial(GDLinearRegression(coef_bounds=(lower, None)).fit, X, y)
    return BenchmarkCase(
        own, {"lsq_linear": fit_peer}, partial(compute_kkt_error, X, y, lower=lower)
    )


def build_table(m, d, is_clustered=False):
    X, y = generate_correlated(m, d)
    groups = np.random.default_rng(0).integers(0, m // 50, m)
    own = (
        {"X": X, "y": y, "cov_type": "cluster", "groups": groups}
        if is_clustered
        else {}
    )
    peer = (
        {"cov_type": "cluster", "cov_kwds": {"groups": groups}} if is_clustered else {}
    )

    def fit_peer():
        result = OLS(y, add_constant(X)).fit(**peer)
        _ = result.pvalues, result.conf_int(), result.rsquared_adj, result.f_pvalue
        return result.bse

    return BenchmarkCase(
        lambda: (
            compute_coefficient_table(GDLinearRegression().fit(X, y), **own).std_error
        ),
        {"statsmodels": fit_peer},
        build_difference_metric(fit_peer()),
    )


SHAPES = {
    "500k × 50": (500_000, 50),
    "300 × 10": (300, 10),
    "20k × 20": (20_000, 20),
    "100k × 300": (100_000, 300),
}
JOBS = {
    "lasso": build_lasso,
    "tuned lasso": partial(build_tuned, penalty="l1"),
    "tuned ridge": partial(build_tuned, penalty="l2"),
    "Huber": build_huber,
    "bounds": build_bounds,
}
CASES = {
    **{
        f"{job} {name}": (build, *shape)
        for job, build in JOBS.items()
        for name, shape in SHAPES.items()
    },
    "wide lasso 500 × 20k, strong": (build_wide_lasso, 500, 20_000, 0.1),
    "wide lasso 500 × 20k, weak": (build_wide_lasso, 500, 20_000, 0.01),
    "sparse lasso 100k × 20k, strong": (build_wide_lasso, 100_000, 20_000, 0.1, 1e-3),
    "sparse lasso 100k × 20k, weak": (build_wide_lasso, 100_000, 20_000, 0.01, 1e-3),
    "coefficient table 500k × 50": (build_table, 500_000, 50),
    "coefficient table 500k × 50, clustered": (build_table, 500_000, 50, True),
    "coefficient table 200 × 5": (build_table, 200, 5),
}


def main(*words):
    run_suite("models", CASES, words)
