"""Every public call beside its peer. Words select the cases whose names hold them.

To add a case, write a function that returns a `BenchmarkCase`, and list it in `CASES`.
"""

import os
from functools import cache, partial

import numpy as np
from sklearn import preprocessing
from sklearn.linear_model import LinearRegression, Ridge, SGDRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from benchmarks import datasets, intelex
from benchmarks.datasets import (
    LAYOUTS,
    build_difference_metric,
    build_distance_metric,
    build_excess_cost_metric,
    generate_dense,
)
from benchmarks.harness import BenchmarkCase, measure_best_times, run_suite
from sklearn_gdlr import FeatureScaler, GDLinearRegression, PolynomialFeatures
from tests.helpers import TABLES, load_table


def bind_fit(estimator, *data):
    return partial(estimator.fit, *data)


@cache
def measure_flop_rate():
    A = np.ones((2000, 2000))
    return 2 * 2000**3 / measure_best_times([lambda: A @ A])[0][0]


def measure_machine_limit(X):
    """One read of X, or XᵀX at the best rate of a float64 matrix product."""
    m, d = X.shape
    (read,), _ = measure_best_times([lambda: X @ np.ones(d)])
    return max(read, m * d * d / measure_flop_rate())


def build_tall(m, d, layout="C"):
    X, y = generate_dense(m, d)
    converted = LAYOUTS[layout](X)
    peers = {
        "LinearRegression": LinearRegression(),
        "Ridge": Ridge(0, solver="cholesky"),
    }
    return BenchmarkCase(
        bind_fit(GDLinearRegression(), converted, y),
        {name: bind_fit(peer, converted, y) for name, peer in peers.items()},
        build_distance_metric(converted, y),
        measure_limit=partial(measure_machine_limit, X),
        external_peers=intelex.get_external_peers(m, d, layout),
    )


def compare_with_linear_regression(X, y, weight=None, error=None):
    return BenchmarkCase(
        bind_fit(GDLinearRegression(), X, y, weight),
        {"LinearRegression": bind_fit(LinearRegression(), X, y, weight)},
        error or build_distance_metric(X, y, weight),
    )


def build_plain(m, d, layout="C", **options):
    X, y = generate_dense(m, d, **options)
    return compare_with_linear_regression(LAYOUTS[layout](X), y)


def build_weighted(m, d):
    return compare_with_linear_regression(*generate_dense(m, d), np.linspace(0.1, 2, m))


def build_correlated(m, d, noise):
    X, y = generate_dense(m, d, mixed=False)
    X[:, 1:] = X[:, :1] + noise * X[:, 1:]
    return compare_with_linear_regression(X, y)


def build_real(name, degree):
    X, y = load_table(name)
    if degree > 1:
        X = PolynomialFeatures(degree).fit_transform(X)
    case = compare_with_linear_regression(X, y, error=build_excess_cost_metric(X, y))
    return case._replace(max_error=1e-4 if degree > 1 else 1e-9)


def build_powers(m, degree):
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 10, m)
    X, y = x[:, None] ** np.arange(1, degree + 1), np.sin(x) + rng.normal(size=m)
    case = compare_with_linear_regression(X, y, error=build_excess_cost_metric(X, y))
    return case._replace(max_error=1e-4)


def build_sparse(build, *shape):
    X, y = build(*shape)
    return compare_with_linear_regression(
        X, y, error=datasets.build_gradient_metric(X, y)
    )


def compare_descent(X, y, step_count=1000, rate=0.01, momentum=0.0):
    m, d = X.shape
    transposed = X.T

    def run_plain_loop():
        w = np.zeros(d)
        b = 0.0
        for _ in range(step_count):
            error = X @ w + b - y
            w = w - rate * (transposed @ error) / m
            b = b - rate * error.mean()
        return w

    def run_momentum_loop():
        w = np.zeros(d)
        b = 0.0
        w_step = np.zeros(d)
        b_step = 0.0
        for _ in range(step_count):
            error = X @ w + b - y
            w_step = momentum * w_step - rate * (transposed @ error) / m
            b_step = momentum * b_step - rate * error.mean()
            w = w + w_step
            b = b + b_step
        return w

    run_loop = run_momentum_loop if momentum else run_plain_loop
    options = {"solver": "momentum", "momentum": momentum} if momentum else {}
    model = GDLinearRegression(rate, max_iter=step_count, tol=None, **options)
    return BenchmarkCase(
        lambda: model.fit(X, y).coef_,
        {"NumPy loop": run_loop},
        build_difference_metric(run_loop()),
    )


def build_batch(m, d, momentum=0.0):
    return compare_descent(*generate_dense(m, d, mixed=False), momentum=momentum)


def build_minibatch(m, d, batch_size):
    X, y = generate_dense(m, d, mixed=False)
    common = {"max_iter": 5, "tol": None, "random_state": 0}
    own = GDLinearRegression(
        1e-4 * batch_size, solver="minibatch", batch_size=batch_size, **common
    )
    peer = SGDRegressor(penalty=None, learning_rate="constant", eta0=1e-4, **common)
    peers = {"SGDRegressor": bind_fit(peer, X, y)}
    return BenchmarkCase(
        bind_fit(own, X, y), peers, build_distance_metric(X, y), max_error=0.02
    )


def compare_streams(X, y, size, error=None):
    def fit_chunks(build):
        model = build()
        for start in range(0, len(y), size):
            model.partial_fit(X[start : start + size], y[start : start + size])
        return model

    peers = {"SGDRegressor": partial(fit_chunks, SGDRegressor)}
    own = partial(fit_chunks, GDLinearRegression)
    return BenchmarkCase(own, peers, error or build_distance_metric(X, y))


def build_stream(m, d, size):
    return compare_streams(*generate_dense(m, d, mixed=False), size)


def build_predict(m, d, layout="C"):
    X, y = generate_dense(max(m, 1000), d, mixed=False)
    fitted = LAYOUTS[layout](X[:1000]), y[:1000]
    own, peer = GDLinearRegression().fit(*fitted), LinearRegression().fit(*fitted)
    X = LAYOUTS[layout](X[:m])
    peers = {"LinearRegression": partial(peer.predict, X)}
    return BenchmarkCase(
        partial(own.predict, X), peers, build_difference_metric(peer.predict(X))
    )


def build_scaler_fit(m, d, layout="C"):
    X = generate_dense(m, d)[0]
    converted, std = LAYOUTS[layout](X), np.asfortranarray(X).std(axis=0)
    return BenchmarkCase(
        bind_fit(FeatureScaler(), converted),
        {"StandardScaler": bind_fit(preprocessing.StandardScaler(), converted)},
        lambda scaler: np.abs(scaler.scale_ / std - 1).max(),
    )


def compare_transformers(own, peer, X):
    peers = {type(peer).__name__: partial(peer.fit(X).transform, X)}
    error = build_difference_metric(peer.transform(X))
    return BenchmarkCase(partial(own.fit(X).transform, X), peers, error)


def build_scaler_transform(m, d, layout="C"):
    X = LAYOUTS[layout](generate_dense(m, d)[0])
    return compare_transformers(FeatureScaler(), preprocessing.StandardScaler(), X)


def build_expansion(degree, build, *shape):
    peer = preprocessing.PolynomialFeatures(degree)
    return compare_transformers(PolynomialFeatures(degree), peer, build(*shape)[0])


def build_grid_search(m, d, degree=2):
    X, y = generate_dense(m, d, mixed=False)
    rates = [0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1]
    own = make_pipeline(FeatureScaler(), GDLinearRegression())
    peer = make_pipeline(preprocessing.StandardScaler(), SGDRegressor(random_state=0))
    if degree > 1:
        own.steps.insert(0, ("expand", PolynomialFeatures(degree)))
        peer.steps.insert(0, ("expand", preprocessing.PolynomialFeatures(degree)))
    best = own.fit(X, y).score(X, y)
    peer = GridSearchCV(peer, {"sgdregressor__eta0": rates})
    return BenchmarkCase(
        bind_fit(GridSearchCV(own, {"gdlinearregression__learning_rate": rates}), X, y),
        {"SGDRegressor": bind_fit(peer, X, y)},
        lambda search: best - search.score(X, y),
        max_error=1e-4,
    )


K, M = 1000, 1_000_000
CASES = {
    "fit 2M × 10": (build_tall, 2 * M, 10),
    "fit 1M × 50": (build_tall, M, 50),
    "fit 200k × 200": (build_tall, 200 * K, 200),
    "fit 50k × 1000": (build_tall, 50 * K, 1000),
    "fit 100k × 50": (build_tall, 100 * K, 50),
    "fit 3M × 5": (build_tall, 3 * M, 5),
    "fit 700k × 33": (build_tall, 700 * K, 33),
    "fit 100k × 300": (build_tall, 100 * K, 300),
    **{f"fit 1M × 50, {name}": (build_tall, M, 50, name) for name in list(LAYOUTS)[1:]},
    "fit 2M × 10, pandas": (build_tall, 2 * M, 10, "pandas"),
    **{
        f"fit {name}{f', degree {degree}' * (degree > 1)}": (build_real, name, degree)
        for degree in (1, 2, 3)
        for name in TABLES
        if "SKLEARN_GDLR_DATA" in os.environ
    },
    "fit powers 1M × 6": (build_powers, M, 6),
    "fit powers 100k × 12": (build_powers, 100 * K, 12),
    "fit powers 100k × 55": (build_powers, 100 * K, 55),
    "fit 20k × 8": (build_plain, 20 * K, 8),
    "fit 100 × 5": (build_plain, 100, 5),
    "fit 20 × 2": (build_plain, 20, 2),
    "fit 300 × 10": (build_plain, 300, 10),
    "fit 2k × 20": (build_plain, 2 * K, 20),
    "fit 20 × 2, pandas": (build_plain, 20, 2, "pandas"),
    "fit 300 × 10, pandas": (build_plain, 300, 10, "pandas"),
    "fit 2k × 20, pandas": (build_plain, 2 * K, 20, "pandas"),
    "fit wide 2k × 20k": (build_plain, 2 * K, 20 * K),
    "fit weighted 1M × 50": (build_weighted, M, 50),
    "fit 10 targets 500k × 50": (partial(build_plain, targets=(10,)), 500 * K, 50),
    "fit correlated (κ 200) 1M × 50": (build_correlated, M, 50, 0.2),
    "fit ill-conditioned (κ 1e6) 1M × 50": (build_correlated, M, 50, 5e-5),
    "fit sparse words 200k × 20k": (
        build_sparse,
        datasets.generate_word_counts,
        200 * K,
        20 * K,
    ),
    "fit sparse words 200k × 20k, rank-deficient": (
        build_sparse,
        datasets.generate_word_counts,
        200 * K,
        20 * K,
        50,
        True,
    ),
    "fit one-hot 200k × 160": (
        build_sparse,
        datasets.generate_one_hot,
        200 * K,
        (10, 50, 100),
        0,
    ),
    "fit one-hot 150k × 900": (
        build_sparse,
        datasets.generate_one_hot,
        150 * K,
        (150,) * 6,
        0,
    ),
    "fit one-hot 200k × 1k": (
        build_sparse,
        datasets.generate_one_hot,
        200 * K,
        (100,) * 10,
        0,
    ),
    "fit one-hot skewed 200k × 1.6k": (
        build_sparse,
        datasets.generate_one_hot,
        200 * K,
        (10, 100, 500, 1000),
        1,
    ),
    "fit one-hot skewed 200k × 6k": (
        build_sparse,
        datasets.generate_one_hot,
        200 * K,
        (10, 100, 1000, 5000),
        1,
    ),
    "1,000 steps 100k × 20": (build_batch, 100 * K, 20),
    "1,000 steps 50 × 2": (build_batch, 50, 2),
    "1,000 momentum steps 100k × 20": (build_batch, 100 * K, 20, 0.9),
    "1,000 momentum steps 50 × 2": (build_batch, 50, 2, 0.9),
    "5 epochs 200k × 20, 256 rows a step": (build_minibatch, 200 * K, 20, 256),
    "5 epochs 200k × 20, 1 row a step": (build_minibatch, 200 * K, 20, 1),
    "partial_fit 1M × 50 in 10 chunks": (build_stream, M, 50, 100 * K),
    "partial_fit 1M × 50 in 100 chunks": (build_stream, M, 50, 10 * K),
    "partial_fit 1k × 10, 1 row a call": (build_stream, K, 10, 1),
    "predict 1M × 50": (build_predict, M, 50),
    "predict 1M × 50, pandas": (build_predict, M, 50, "pandas"),
    "predict one row": (build_predict, 1, 50),
    "scaler fit 1M × 50": (build_scaler_fit, M, 50),
    "scaler fit 2M × 10, Fortran": (build_scaler_fit, 2 * M, 10, "Fortran"),
    "scaler transform 1M × 50": (build_scaler_transform, M, 50),
    "scaler transform 2M × 10, Fortran": (build_scaler_transform, 2 * M, 10, "Fortran"),
    "polynomial 200k × 20, degree 2": (build_expansion, 2, generate_dense, 200 * K, 20),
    "polynomial 500k × 5, degree 3": (build_expansion, 3, generate_dense, 500 * K, 5),
    "polynomial sparse 100k × 5k, degree 2": (
        build_expansion,
        2,
        datasets.generate_word_counts,
        100 * K,
        5 * K,
        20,
    ),
    "grid search 300 × 10": (build_grid_search, 300, 10, 1),
    "grid search 500 × 4, degree 2": (build_grid_search, 500, 4),
    "grid search 100k × 8, degree 2": (build_grid_search, 100 * K, 8),
}


def main(*words):
    run_suite("speed", CASES, words)
