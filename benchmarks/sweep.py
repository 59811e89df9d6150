"""Every estimator and function on every shape of data, to find the slow cells.

To add a job, write a function of X and y that returns a `BenchmarkCase`, and list it in
`JOBS`. Words select the cases whose names hold them.
"""

from functools import cache, partial

import numpy as np
from scipy.sparse import issparse
from sklearn import preprocessing
from sklearn.linear_model import Lasso, LinearRegression, Ridge
from statsmodels.api import OLS, add_constant

from benchmarks import models, speed
from benchmarks.datasets import (
    build_difference_metric,
    build_gradient_metric,
    convert_to_dense,
    generate_correlated,
    generate_one_hot,
    generate_word_counts,
)
from benchmarks.harness import BenchmarkCase, Schedule, run_suite
from benchmarks.models import compare_fits
from sklearn_gdlr import (
    FeatureScaler,
    GDLinearRegression,
    PolynomialFeatures,
    predict_interval,
)

SCHEDULE = Schedule(round_seconds=0.03, idle_seconds=0.05, long_call_seconds=0.2)
RIDGE_GRID = np.geomspace(1e-1, 1e4, 10)
MAX_EXPANDED_SIZE = 20_000_000  # values of degree 2
MAX_SQUARED_FEATURES = 1000  # for jobs that need a dense X or Gram matrix


def build_least_squares(X, y):
    error = build_gradient_metric(X, y)
    return compare_fits(X, y, GDLinearRegression(), LinearRegression(), error)


def build_ridge(X, y):
    error = partial(models.compute_kkt_error, X, y, l2=1)
    return compare_fits(X, y, GDLinearRegression(l2_regularization=1), Ridge(1), error)


def build_lasso(X, y):
    l1 = 0.05 * np.abs(X.T @ (y - y.mean())).max() / len(y)
    error = partial(models.compute_kkt_error, X, y, l1=l1)
    own = GDLinearRegression(l1_regularization=l1)
    return compare_fits(X, y, own, Lasso(l1), error)


def build_descent(X, y):
    return speed.compare_descent(X, y, step_count=100, rate=1 / (X * X).mean(0).sum())


def build_stream(X, y):
    return speed.compare_streams(X, y, len(y) // 10, build_gradient_metric(X, y))


def compare_methods(X, y, name, *arguments):
    """Give the peer our coefficients, so that both have the same answer."""
    own = GDLinearRegression(l2_regularization=1).fit(X, y)
    peer = Ridge().fit(X, y)
    peer.coef_ = own.coef_
    peer.intercept_ = own.intercept_
    call_peer = partial(getattr(peer, name), *arguments)
    error = build_difference_metric(np.asarray(call_peer()))
    call_own = partial(getattr(own, name), *arguments)
    return BenchmarkCase(call_own, {"Ridge": call_peer}, error)


def build_scaler(X, y):
    center = not issparse(X)
    peer = preprocessing.StandardScaler(with_mean=center)
    return compare_fit_transform(FeatureScaler(center=center), peer, X)


def build_polynomial(X, y):
    peer = preprocessing.PolynomialFeatures()
    return compare_fit_transform(PolynomialFeatures(), peer, X)


def compare_fit_transform(own, peer, X):
    peers = {type(peer).__name__: partial(peer.fit_transform, X)}
    error = build_difference_metric(peer.fit_transform(X))
    return BenchmarkCase(partial(own.fit_transform, X), peers, error)


def build_interval(X, y):
    own = GDLinearRegression(store_statistics=True).fit(X, y)
    design = add_constant(convert_to_dense(X))
    peer = OLS(y, design).fit()

    def predict_peer():
        return peer.get_prediction(design).conf_int(obs=True).T

    return BenchmarkCase(
        lambda: np.array(predict_interval(own, X)),
        {"statsmodels": predict_peer},
        build_difference_metric(predict_peer()),
    )


def generate_dummies(m, levels):
    """Return one-hot columns of full rank, so that their table has an answer."""
    X, y = generate_one_hot(m, levels, skew=0.5)
    last_categories = np.cumsum(levels) - 1
    return X[:, np.delete(np.arange(X.shape[1]), last_categories)], y


@cache
def load_shape(name):
    generate, *arguments = SHAPES[name]
    return generate(*arguments)


def has_residuals(X):
    return X.shape[1] < X.shape[0] and X.shape[1] <= MAX_SQUARED_FEATURES


def is_tall(X):
    """On other shapes the Huber scale is 0, where the gradient is undefined."""
    return X.shape[0] >= 4 * X.shape[1]


def has_small_gram(X):
    return X.shape[1] <= MAX_SQUARED_FEATURES


def has_short_side(X):
    return min(X.shape) <= MAX_SQUARED_FEATURES


def has_small_expansion(X):
    row_size = X.size / X.shape[0]
    return X.shape[0] * row_size**2 / 2 <= MAX_EXPANDED_SIZE


def build_cell(job, shape):
    """Return the case, or None if the job does not apply to the shape."""
    build, *conditions = JOBS[job]
    X, y = load_shape(shape)
    return build(X, y) if all(condition(X) for condition in conditions) else None


SHAPES = {
    "tall 200 × 8": (generate_correlated, 200, 8),
    "tall 40k × 30": (generate_correlated, 40_000, 30),
    "square 60 × 40": (generate_correlated, 60, 40),
    "square 400 × 270": (generate_correlated, 400, 270),
    "wide 30 × 120": (generate_correlated, 30, 120),
    "wide 100 × 1.5k": (generate_correlated, 100, 1500),
    "sparse tall 500 × 27": (generate_dummies, 500, (5, 10, 15)),
    "sparse tall 8k × 307": (generate_dummies, 8000, (10, 100, 200)),
    "sparse square 3k × 2.5k": (generate_word_counts, 3000, 2500, 20),
    "sparse wide 60 × 300": (generate_word_counts, 60, 300, 10),
    "sparse wide 300 × 3k": (generate_word_counts, 300, 3000, 30),
}
# A builder, and the conditions on X under which the job applies.
JOBS = {
    "least squares": (build_least_squares,),
    "ridge": (build_ridge,),
    "lasso": (build_lasso,),
    "bounds": (models.compare_positive_ridge,),
    "batch descent": (build_descent,),
    "tuned ridge": (
        partial(models.compare_ridge_search, grid=RIDGE_GRID),
        has_short_side,
    ),
    "tuned lasso": (partial(models.compare_tuned, penalty="l1"), has_short_side),
    "leave-one-out": (
        partial(models.compare_leave_one_out, grid=RIDGE_GRID),
        has_short_side,
    ),
    "Huber": (models.compare_huber, is_tall),
    "partial_fit": (build_stream, has_small_gram),
    "predict": (lambda X, y: compare_methods(X, y, "predict", X),),
    "score": (lambda X, y: compare_methods(X, y, "score", X, y),),
    "FeatureScaler": (build_scaler,),
    "PolynomialFeatures": (build_polynomial, has_small_expansion),
    "coefficient table": (models.compare_tables, has_residuals),
    "predict_interval": (build_interval, has_residuals),
}
CASES = {
    f"{job}, {shape}": (build_cell, job, shape) for job in JOBS for shape in SHAPES
}


def main(*words):
    run_suite("sweep", CASES, words, schedule=SCHEDULE)
