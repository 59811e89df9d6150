"""Peak memory beyond the input and the result, as a fraction of X."""

import tracemalloc
from functools import partial

import numpy as np
from sklearn import preprocessing
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold

from benchmarks.datasets import LAYOUTS, generate_dense
from benchmarks.harness import format_header, format_row
from sklearn_gdlr import (
    FeatureScaler,
    GDHuberRegression,
    GDLinearRegression,
    GDLinearRegressionCV,
    GDQuantileRegression,
    Influence,
    PolynomialFeatures,
    compute_coefficient_table,
    compute_influence,
    predict_interval,
)


def measure_extra_bytes(call, *data):
    """Return the peak of NumPy's allocations, less the result. polars' are unseen."""
    tracemalloc.start()
    result = call(*data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    arrays = vars(result).values() if isinstance(result, Influence) else [result]
    return peak - sum(getattr(array, "nbytes", 0) for array in arrays)


def print_comparison(name, own, peer, size, *data):
    fractions = [
        f"{measure_extra_bytes(call, *data) / size:.3f}" for call in (own, peer)
    ]
    print(format_row(name, *fractions))


def main():
    print(format_header("work", "ours", "scikit-learn"))
    fits = GDLinearRegression().fit, LinearRegression().fit
    for m, d, layouts in [
        (1_000_000, 50, ["C", "Fortran", "float32", "pandas"]),
        (2_000_000, 10, ["C", "float32"]),
        (200_000, 200, ["C"]),
        (50_000, 1000, ["C"]),
    ]:
        X, y = generate_dense(m, d)
        for layout in layouts:
            size = X.nbytes / (2 if layout == "float32" else 1)
            print_comparison(
                f"fit {m:,} × {d}, {layout}", *fits, size, LAYOUTS[layout](X), y
            )

    X, y = generate_dense(500_000, 50)
    model, groups = GDLinearRegression().fit(X, y), np.arange(len(y)) % 1000
    compute_table = partial(compute_coefficient_table, model, X, y)
    shuffled = KFold(shuffle=True, random_state=0)
    for name, call in {
        "lasso": partial(GDLinearRegression(l1_regularization=0.1).fit, X, y),
        "tuned lasso": partial(
            GDLinearRegressionCV(l1_regularization="auto").fit, X, y
        ),
        "tuned ridge, shuffled": partial(GDLinearRegressionCV(cv=shuffled).fit, X, y),
        "Huber": partial(GDHuberRegression().fit, X, y),
        "HC3 errors": partial(compute_table, cov_type="HC3"),
        "clustered errors": partial(compute_table, cov_type="cluster", groups=groups),
        "HAC errors": partial(compute_table, cov_type="HAC", max_lag=10),
        "fit and influence": lambda: compute_influence(
            GDLinearRegression().fit(X, y), X, y
        ),
        "intervals": lambda: np.array(predict_interval(model, X)),
    }.items():
        print(
            format_row(
                f"{name} 500,000 × 50",
                f"{measure_extra_bytes(call) / X.nbytes:.3f}",
                "",
            )
        )

    X, y = generate_dense(1_000_000, 50)
    fraction = measure_extra_bytes(GDQuantileRegression(0.9).fit, X, y) / X.nbytes
    print(format_row("quantile 1,000,000 × 50", f"{fraction:.3f}", ""))

    X, _ = generate_dense(1_000_000, 10)
    for own, peer in [
        (FeatureScaler(), preprocessing.StandardScaler()),
        (PolynomialFeatures(), preprocessing.PolynomialFeatures()),
    ]:
        name = f"{type(own).__name__}.transform 1,000,000 × 10"
        print_comparison(name, own.fit(X).transform, peer.fit(X).transform, X.nbytes, X)
