"""How a fit scales with the number of cores."""

from functools import partial

from sklearn.linear_model import Ridge
from threadpoolctl import threadpool_limits

from benchmarks.datasets import build_gradient_metric, generate_dense
from benchmarks.harness import BenchmarkCase, measure_best_times, run_suite
from sklearn_gdlr import GDLinearRegression


def build_case(m, d):
    X, y = generate_dense(m, d)
    fit = partial(GDLinearRegression().fit, X, y)

    def fit_on_one_thread():
        with threadpool_limits(1):
            return GDLinearRegression().fit(X, y)

    return BenchmarkCase(
        fit,
        {
            "Ridge": partial(Ridge(0, solver="cholesky").fit, X, y),
            "one thread": fit_on_one_thread,
        },
        build_gradient_metric(X, y),
        measure_limit=lambda: measure_best_times([lambda: X @ X[0]])[0][0],
    )


CASES = {
    "10M × 10": (build_case, 10_000_000, 10),
    "4M × 50": (build_case, 4_000_000, 50),
    "1M × 200": (build_case, 1_000_000, 200),
    "100k × 1000": (build_case, 100_000, 1000),
    "40k × 3000": (build_case, 40_000, 3000),
}


def main(*words):
    run_suite("threads", CASES, words)
