"""Fits on a local Dask cluster whose two workers are held to 2 GB each."""

import resource
import time

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait

from benchmarks.datasets import build_difference_metric
from benchmarks.harness import (
    BenchmarkCase,
    format_duration,
    format_header,
    format_row,
    run_suite,
)
from sklearn_gdlr import GDLinearRegression

FEATURES, CHUNK_ROWS = 20, 500_000
COEFFICIENTS = np.linspace(-1, 1, FEATURES)


def generate_data(m):
    rng = da.random.default_rng(0)
    X = rng.random((m, FEATURES), chunks=(CHUNK_ROWS, FEATURES))
    noise = rng.standard_normal(m, chunks=CHUNK_ROWS)
    return X, X.map_blocks(np.dot, COEFFICIENTS, drop_axis=1, dtype=float) + 3 + noise


def get_peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024  # Linux counts kB


def print_scaling(client):
    print(
        format_header(
            "rows",
            "size",
            "time",
            "a worker's peak",
            "worst coefficient error",
            "noise",
        )
    )
    for m in 20_000_000, 200_000_000:
        X, y = generate_data(m)
        start = time.perf_counter()
        model = GDLinearRegression().fit(X, y)
        print(
            format_row(
                f"{m:,}",
                f"{X.nbytes / 1e9:g} GB",
                format_duration(time.perf_counter() - start),
                f"{max(client.run(get_peak_megabytes).values()):.0f} MB",
                f"{np.abs(model.coef_ - COEFFICIENTS).max():.1e}",
                f"{np.sqrt(12 / m):.1e}",  # the standard error of one coefficient
            )
        )


def compare_with_lstsq(X, y):
    own = GDLinearRegression(fit_intercept=False)
    return BenchmarkCase(
        lambda: own.fit(X, y).coef_,
        {"dask lstsq": lambda: da.linalg.lstsq(X, y)[0].compute()},
        build_difference_metric(np.linalg.solve(*da.compute(X.T @ X, X.T @ y))),
    )


def main():
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            memory_limit="2GB",
            host="127.0.0.1",
            dashboard_address=None,
        ) as cluster,
        Client(cluster) as client,
    ):
        # A first fit makes the workers import the package.
        GDLinearRegression().fit(*generate_data(4 * CHUNK_ROWS))
        print_scaling(client)
        print()
        X, y = generate_data(5_000_000)

        def compare_persisted():
            persisted = client.persist([X, y])
            wait(persisted)
            return compare_with_lstsq(*persisted)

        cases = {
            "5M × 20, generated lazily": (compare_with_lstsq, X, y),
            "5M × 20, persisted": (compare_persisted,),
        }
        run_suite("cluster", cases, ())
