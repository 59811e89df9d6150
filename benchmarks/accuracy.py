"""Correct digits on NIST's certified regressions, read from SKLEARN_GDLR_DATA."""

import json
import os
import warnings
from pathlib import Path

import numpy as np
from sklearn.linear_model import LinearRegression, Ridge, SGDRegressor
from statsmodels.api import OLS

from benchmarks.harness import format_header, format_row
from sklearn_gdlr import GDLinearRegression
from tests.reference import fit_exactly

ORDERS = 10


def wrap_estimator(build, method="fit", **options):
    def solve_problem(X, y, has_intercept):
        model = build(fit_intercept=has_intercept, **options)
        for rows in np.array_split(range(len(y)), 1 if method == "fit" else 3):
            getattr(model, method)(X[rows], y[rows])
        return model.coef_, model.intercept_

    return solve_problem


def wrap_design_solver(solve_design):
    def solve_problem(X, y, has_intercept):
        theta = solve_design(
            np.column_stack([X, np.full(len(y), 1.0)]) if has_intercept else X, y
        )
        return theta[: X.shape[1]], theta[-1]

    return solve_problem


SOLVERS = {
    "exact arithmetic": lambda X, y, has_intercept: fit_exactly(
        X, y, fit_intercept=has_intercept
    ),
    "**ours**": wrap_estimator(GDLinearRegression),
    "ours, in 3 chunks": wrap_estimator(GDLinearRegression, "partial_fit"),
    "LinearRegression": wrap_estimator(LinearRegression),
    "Ridge(0)": wrap_estimator(Ridge, alpha=0),
    "SGDRegressor": wrap_estimator(SGDRegressor, penalty=None, random_state=0),
    "lstsq": wrap_design_solver(lambda A, y: np.linalg.lstsq(A, y)[0]),
    "statsmodels": wrap_design_solver(lambda A, y: OLS(y, A).fit().params),
    "statsmodels QR": wrap_design_solver(
        lambda A, y: OLS(y, A).fit(method="qr").params
    ),
}


def count_correct_digits(solve, case):
    """Return the score of the worst coefficient in the worst of several row orders."""
    X, y, has_intercept = np.array(case["x"]), np.array(case["y"]), case["intercept"]
    if X.shape[1] == 1:
        X = X ** np.arange(1, case["degree"] + 1)
    certified, worst = np.array(case["certified"], dtype=float), 1e-15
    for seed in range(ORDERS):
        order = np.random.default_rng(seed).permutation(len(y))
        with warnings.catch_warnings(action="ignore"):
            w, b = solve(X[order], y[order], has_intercept)
        worst = max(
            worst,
            np.abs((np.append(b, w) if has_intercept else w) / certified - 1).max(),
        )
    return max(0, -np.log10(worst))


def main():
    directory = Path(os.environ["SKLEARN_GDLR_DATA"])
    print(format_header("set", *SOLVERS))
    for name, case in json.loads((directory / "nist_strd.json").read_text()).items():
        print(
            format_row(
                name,
                *(f"{count_correct_digits(s, case):.1f}" for s in SOLVERS.values()),
            )
        )
