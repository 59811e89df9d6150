"""Penalties, cross-validation, Huber, quantiles and inference, each beside its peer."""

from functools import partial
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
from scipy import sparse
from scipy.optimize import lsq_linear
from sklearn.linear_model import (
    HuberRegressor,
    Lasso,
    LassoCV,
    QuantileRegressor,
    Ridge,
    RidgeCV,
)
from sklearn.metrics import mean_pinball_loss
from sklearn.model_selection import GridSearchCV, LeaveOneOut
from statsmodels.api import OLS, QuantReg, add_constant

from benchmarks.datasets import (
    build_difference_metric,
    convert_to_dense,
    generate_correlated,
    generate_one_hot,
)
from benchmarks.harness import BenchmarkCase, run_suite
from sklearn_gdlr import (
    GDHuberRegression,
    GDLinearRegression,
    GDLinearRegressionCV,
    GDQuantileRegression,
    compute_coefficient_table,
    compute_influence,
)

RIDGE_GRID = np.geomspace(1e-3, 1e5, 50)
MAX_LINEAR_PROGRAM_ROW_COUNT = 10_000  # QuantileRegressor is too slow on more rows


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


def compare_fits(X, y, own, peer, compute_error):
    peers = {type(peer).__name__: partial(peer.fit, X, y)}
    return BenchmarkCase(partial(own.fit, X, y), peers, compute_error)


def compute_tuned_error(X, y, model, penalty):
    """Return the error of the final fit, at the penalty that the search selected."""
    model = getattr(model, "best_estimator_", model)
    names = (f"{penalty}_regularization_", "alpha_", "alpha")
    value = next(getattr(model, name) for name in names if hasattr(model, name))
    return compute_kkt_error(X, y, model, **{penalty: value})


def compare_tuned(X, y, penalty):
    own, peer = {
        "l1": (GDLinearRegressionCV(l1_regularization="auto"), LassoCV()),
        "l2": (GDLinearRegressionCV(l2_regularization=RIDGE_GRID), RidgeCV(RIDGE_GRID)),
    }[penalty]
    error = partial(compute_tuned_error, X, y, penalty=penalty)
    return compare_fits(X, y, own, peer, error)


def compare_ridge_search(X, y, grid=RIDGE_GRID):
    own = GDLinearRegressionCV(l2_regularization=grid)
    peer = GridSearchCV(Ridge(), {"alpha": grid})
    error = partial(compute_tuned_error, X, y, penalty="l2")
    return compare_fits(X, y, own, peer, error)


def compare_leave_one_out(X, y, grid=RIDGE_GRID):
    own = GDLinearRegressionCV(l2_regularization=grid, cv=LeaveOneOut())
    error = partial(compute_tuned_error, X, y, penalty="l2")
    return compare_fits(X, y, own, RidgeCV(grid), error)


def compare_positive_ridge(X, y):
    own = GDLinearRegression(positive=True, l2_regularization=1)
    error = partial(compute_kkt_error, X, y, l2=1, lower=0)
    return compare_fits(X, y, own, Ridge(positive=True), error)


def build_correlated(compare, m, d):
    return compare(*generate_correlated(m, d))


def build_tuned(m, d, penalty):
    return compare_tuned(*generate_correlated(m, d), penalty)


def build_one_hot_search(m, levels):
    return compare_ridge_search(*generate_one_hot(m, levels, skew=0))


def build_huber(m, d):
    return compare_huber(*generate_correlated(m, d))


def compare_huber(X, y):
    y = y.copy()
    y[::20] += 20 * np.random.default_rng(0).exponential(size=len(y[::20]))

    def compute_error(model):
        slope = np.clip((model.predict(X) - y) / model.scale_, -1.35, 1.35)
        return float(np.abs(compute_gradient(X, slope)).max())

    peers = {"HuberRegressor": partial(HuberRegressor(alpha=0).fit, X, y)}
    return BenchmarkCase(
        partial(GDHuberRegression().fit, X, y), peers, compute_error, 1e-8
    )


def compute_min_pinball_loss(design, y, parameters, quantile):
    """Return the loss at the vertex nearest to `parameters`, verified by its dual."""
    residual = y - design @ parameters
    basis = np.argsort(np.abs(residual))[: design.shape[1]]
    predictions = design @ np.linalg.solve(design[basis], y[basis])
    subgradient = quantile - (y < predictions)
    subgradient[basis] = 0
    dual = np.linalg.solve(design[basis].T, -design.T @ subgradient)
    if dual.min() < quantile - 1 - 1e-9 or dual.max() > quantile + 1e-9:
        raise ValueError(f"The vertex is not optimal for {quantile=}: {dual=}.")
    return mean_pinball_loss(y, predictions, alpha=quantile)


def build_quantile(m, d, quantile=0.9):
    X, y = generate_correlated(m, d)
    design = add_constant(X)

    def fit_parameters(estimator):
        estimator.fit(X, y)
        return np.append(estimator.intercept_, estimator.coef_)

    fit_own = partial(fit_parameters, GDQuantileRegression(quantile))
    min_loss = compute_min_pinball_loss(design, y, fit_own(), quantile)

    def compute_error(parameters):
        loss = mean_pinball_loss(y, design @ parameters, alpha=quantile)
        return abs(loss / min_loss - 1)

    peers = {"statsmodels": lambda: QuantReg(y, design).fit(quantile).params}
    if m <= MAX_LINEAR_PROGRAM_ROW_COUNT:
        peer = QuantileRegressor(quantile=quantile, alpha=0)
        peers["QuantileRegressor"] = partial(fit_parameters, peer)
    return BenchmarkCase(fit_own, peers, compute_error)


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


def compare_tables(X, y, groups=None):
    dense = convert_to_dense(X)
    own_options = {}
    peer_options = {}
    if groups is not None:
        own_options = {"X": X, "y": y, "cov_type": "cluster", "groups": groups}
        peer_options = {"cov_type": "cluster", "cov_kwds": {"groups": groups}}

    def fit_own():
        model = GDLinearRegression(store_statistics=groups is None).fit(X, y)
        return compute_coefficient_table(model, **own_options).std_error

    def fit_peer():
        result = OLS(y, add_constant(dense)).fit(**peer_options)
        _ = result.pvalues, result.conf_int(), result.rsquared_adj, result.f_pvalue
        return result.bse

    error = build_difference_metric(fit_peer())
    return BenchmarkCase(fit_own, {"statsmodels": fit_peer}, error)


def build_table(m, d, is_clustered=False):
    groups = np.random.default_rng(0).integers(0, m // 50, m) if is_clustered else None
    return compare_tables(*generate_correlated(m, d), groups)


def build_fixed_effects_table(m, category_count):
    """Two slopes and a dummy for each category. statsmodels would need a dense X."""
    rng = np.random.default_rng(0)
    dummies, y = generate_one_hot(m, (category_count,), skew=0)
    slopes = rng.normal(size=(m, 2))
    X = sparse.hstack([slopes, dummies], format="csr")
    groups = rng.integers(0, m // 100, m)

    def fit_own():
        model = GDLinearRegression().fit(X, y)
        table = compute_coefficient_table(
            model, X, y, cov_type="cluster", groups=groups
        )
        return table.std_error[1:3]

    def fit_peer():
        """Subtract the mean of each category (Frisch-Waugh-Lovell)."""
        columns = np.column_stack([y, slopes])
        columns -= dummies @ (dummies.T @ columns / dummies.sum(axis=0)[:, None])
        peer = OLS(columns[:, 0], columns[:, 1:])
        result = peer.fit(cov_type="cluster", cov_kwds={"groups": groups})
        return result.bse * np.sqrt((m - 2) / (m - 2 - category_count))

    peers = {"statsmodels, demeaned, 2 terms only": fit_peer}
    return BenchmarkCase(fit_own, peers, build_difference_metric(fit_peer()))


def build_selected_terms_table(m, category_count):
    """Time the table of two slopes, clustered by category, against the fit itself."""
    rng = np.random.default_rng(0)
    dummies, y = generate_one_hot(m, (category_count,), skew=0)
    groups = dummies.indices  # each row has one nonzero
    slopes = rng.normal(size=(m, 2)) + rng.normal(size=(category_count, 2))[groups]
    y += slopes @ [1.0, -2.0]
    X = sparse.hstack([slopes, dummies], format="csr")
    model = GDLinearRegression().fit(X, y)

    columns = np.column_stack([y, slopes])
    category_sizes = dummies.sum(axis=0)[:, None]
    columns -= dummies @ (dummies.T @ columns / np.maximum(category_sizes, 1))
    within = OLS(columns[:, 0], columns[:, 1:])
    expected = within.fit(cov_type="cluster", cov_kwds={"groups": groups})
    residual_df = expected.df_resid - np.count_nonzero(category_sizes)
    expected_std_error = expected.bse * np.sqrt(expected.df_resid / residual_df)

    def compute_table():
        return compute_coefficient_table(
            model, X, y, terms=["x0", "x1"], cov_type="cluster", groups=groups
        )

    def compute_error(result):
        if isinstance(result, GDLinearRegression):
            return build_difference_metric(expected.params)(result.coef_[:2])
        return build_difference_metric(expected_std_error)(result.std_error)

    peers = {"our fit alone": partial(GDLinearRegression().fit, X, y)}
    return BenchmarkCase(compute_table, peers, compute_error)


def build_influence(m, d):
    X, y = generate_correlated(m, d)

    def fit_own():
        influence = compute_influence(GDLinearRegression().fit(X, y), X, y)
        return influence.cooks_distance

    def fit_peer():
        influence = OLS(y, add_constant(X)).fit().get_influence()
        return influence.cooks_distance[0]  # it computes the hat diagonal first

    error = build_difference_metric(fit_peer())
    return BenchmarkCase(fit_own, {"statsmodels": fit_peer}, error)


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
    "quantile 300 × 10": (build_quantile, 300, 10),
    "quantile 10k × 10": (build_quantile, 10_000, 10),
    "quantile 100k × 20": (build_quantile, 100_000, 20),
    "wide lasso 500 × 20k, strong": (build_wide_lasso, 500, 20_000, 0.1),
    "wide lasso 500 × 20k, weak": (build_wide_lasso, 500, 20_000, 0.01),
    "sparse lasso 100k × 20k, strong": (build_wide_lasso, 100_000, 20_000, 0.1, 1e-3),
    "sparse lasso 100k × 20k, weak": (build_wide_lasso, 100_000, 20_000, 0.01, 1e-3),
    "coefficient table 500k × 50": (build_table, 500_000, 50),
    "coefficient table 500k × 50, clustered": (build_table, 500_000, 50, True),
    "coefficient table 200 × 5": (build_table, 200, 5),
    "coefficient table 300 × 10": (build_table, 300, 10),
    "coefficient table sparse 60k × 3k, clustered": (
        build_fixed_effects_table,
        60_000,
        3000,
    ),
    "coefficient table of 2 terms, sparse 2M × 100k, clustered": (
        build_selected_terms_table,
        2_000_000,
        100_000,
    ),
    "influence 500k × 50": (build_influence, 500_000, 50),
    "leave-one-out 100 × 1k": (build_correlated, compare_leave_one_out, 100, 1000),
    "tuned lasso 100 × 1k": (build_tuned, 100, 1000, "l1"),
    "tuned ridge one-hot 20k × 1k": (build_one_hot_search, 20_000, (1000,)),
    "positive ridge 100 × 10k": (build_correlated, compare_positive_ridge, 100, 10_000),
}


def main(*words):
    run_suite("models", CASES, words)
