"""The fast routes of a search, against scikit-learn and the general route."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import ElasticNet, Ridge
from sklearn.model_selection import KFold, LeaveOneOut

from sklearn_gdlr import GDLinearRegression, GDLinearRegressionCV
from sklearn_gdlr._model_selection import search
from sklearn_gdlr._solvers import path
from sklearn_gdlr._solvers.direct import spectrum
from sklearn_gdlr.exceptions import AmbiguousRankWarning
from tests.helpers import assert_fit, generate_linear_data, get_parameters


def forbid_call(monkeypatch, module, name):
    monkeypatch.setattr(module, name, lambda *_: pytest.fail(f"{name} was called."))


def generate_one_hot(row_count, category_counts):
    rng = np.random.default_rng(0)
    X = np.hstack([np.eye(n)[rng.integers(n, size=row_count)] for n in category_counts])
    return X, X @ rng.normal(size=X.shape[1]) + rng.normal(size=row_count)


def assert_equals_ridge(model, X, y, weight, scale=1.0):
    """Compare the errors and the refit with those of Ridge on X / scale."""
    X = X / scale
    for index, l2 in enumerate(model.l2_regularization_grid_):
        peer = Ridge(l2, solver="svd", fit_intercept=model.fit_intercept)
        for fold, (train, test) in enumerate(model.cv.split(X)):
            expected = np.nan
            if weight[test].any():
                peer.fit(X[train], y[train], weight[train])
                squares = (peer.predict(X[test]) - y[test]) ** 2
                expected = np.average(squares, axis=0, weights=weight[test]).mean()
            assert_allclose(model.mse_path_[0, index, fold], expected, rtol=1e-9)
    peer.set_params(alpha=model.l2_regularization_).fit(X, y, weight)
    assert_allclose(model.coef_ * scale, peer.coef_, atol=1e-11)
    assert_allclose(model.intercept_, peer.intercept_, atol=1e-10)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(
    ("shape", "cv", "container"),
    [
        ((12, 40), LeaveOneOut(), np.asarray),
        ((12, 40), LeaveOneOut(), sparse.csr_array),
        ((12, 40), KFold(3), np.asarray),
        ((12, 40), KFold(3), sparse.csr_array),
        ((60, 5), KFold(3), np.asarray),
    ],
)
def test_gram_routes_equal_ridge(monkeypatch, shape, cv, container, fit_intercept):
    forbid_call(monkeypatch, path, "generate_ridge_segments")
    X, y = generate_linear_data(*shape, targets=2, noise=2)
    weight = np.arange(len(X)) % 4.0
    scale = np.linspace(0.5, 3, shape[1])
    model = GDLinearRegressionCV(
        l2_regularization=[1e-3, 2, 500],
        penalty_scale=scale,
        cv=cv,
        fit_intercept=fit_intercept,
    )
    assert_equals_ridge(model.fit(container(X), y, weight), X, y, weight, scale)


@pytest.mark.parametrize("has_duplicate_row", [False, True])
def test_wide_leave_one_out_without_penalty_equals_pseudoinverse(has_duplicate_row):
    X, y = generate_linear_data(10, 30, noise=2)
    if has_duplicate_row:
        X[1] = X[0]
    model = GDLinearRegressionCV(l2_regularization=[0, 1e-14], cv=LeaveOneOut())
    model.fit(X, y)
    for train, (row,) in LeaveOneOut().split(X):
        mean = X[train].mean(axis=0)
        coef = np.linalg.pinv(X[train] - mean, rtol=1e-10) @ y[train]
        residual = (X[row] - mean) @ coef + y[train].mean() - y[row]
        assert_allclose(model.mse_path_[0, :, row], residual**2, rtol=1e-9)


@pytest.mark.parametrize("category_counts", [[260], [200, 50, 10]])
def test_one_hot_search_equals_ridge(monkeypatch, category_counts):
    forbid_call(monkeypatch, path, "generate_ridge_segments")
    X, y = generate_one_hot(1500, category_counts)
    weight = np.ones(len(X))
    model = GDLinearRegressionCV(l2_regularization=[0.01, 3], cv=KFold(2))
    assert_equals_ridge(model.fit(sparse.csr_array(X), y), X, y, weight)


def test_one_hot_folds_need_no_full_decomposition(monkeypatch):
    calls = []
    compute = spectrum._compute_positive_eigenpairs
    monkeypatch.setattr(
        spectrum,
        "_compute_positive_eigenpairs",
        lambda design: calls.append(design) or compute(design),
    )
    X, y = generate_one_hot(3000, [300])
    GDLinearRegressionCV().fit(sparse.csr_array(X), y)
    assert len(calls) == 1


@pytest.mark.parametrize("shape", [(40, 90), (60, 5)])
@pytest.mark.parametrize("noise", [1e-3, 2])
def test_automatic_grid_does_not_depend_on_the_route(monkeypatch, shape, noise):
    X, _ = generate_linear_data(*shape)
    y = X[:, 0] + noise * np.random.default_rng(1).normal(size=len(X))
    model = GDLinearRegressionCV().fit(X, y)
    monkeypatch.setattr(search, "decompose_gram", lambda *_: None)
    expected = GDLinearRegressionCV().fit(X, y)
    grid = model.l2_regularization_grid_
    assert_allclose(grid, expected.l2_regularization_grid_, rtol=1e-9)
    assert_fit(model, get_parameters(expected), 1e-9)


def test_small_table_with_a_singular_fold_equals_ridge():
    X, y = generate_linear_data(30, 4, noise=2)
    X[:, 0] = np.arange(30) == 3
    model = GDLinearRegressionCV(l2_regularization=[1e-3, 2], cv=KFold(3))
    assert_equals_ridge(model.fit(X, y), X, y, np.ones(30))


def test_rank_rule_applies_to_a_small_table():
    X, y = generate_linear_data(60, 3, noise=2)
    X = np.column_stack([X, np.round(X[:, 0] / 3, 6)])
    with pytest.warns(AmbiguousRankWarning):
        model = GDLinearRegressionCV(l2_regularization=[0]).fit(X, y)
    with pytest.warns(AmbiguousRankWarning):
        expected = GDLinearRegression().fit(X, y)
    assert_fit(model, get_parameters(expected), 1e-9)


def test_float32_rounding_error_is_not_fitted():
    rng = np.random.default_rng(0)
    X = np.float32(1e6 + rng.normal(size=(40, 1)) / 10)
    model = GDLinearRegressionCV(l2_regularization=[1e-9]).fit(X, rng.normal(size=40))
    assert model.coef_ == 0


@pytest.mark.parametrize(("l2", "positive"), [(0, False), (0, True), (0.5, False)])
def test_wide_homotopy_equals_elastic_net(monkeypatch, l2, positive):
    forbid_call(monkeypatch, path, "solve_active_set")
    X, y = generate_linear_data(30, 100, noise=2)
    grid = [3, 1, 0.3]
    model = GDLinearRegressionCV(
        l1_regularization=grid, l2_regularization=l2, positive=positive, cv=2
    ).fit(X, y)
    for index, l1 in enumerate(grid):
        for fold, (train, test) in enumerate(KFold(2).split(X)):
            alpha = l1 + l2 / len(train)
            peer = ElasticNet(
                alpha, l1_ratio=l1 / alpha, positive=positive, tol=1e-14, max_iter=10**5
            ).fit(X[train], y[train])
            expected = np.mean((peer.predict(X[test]) - y[test]) ** 2)
            assert_allclose(model.mse_path_[index, 0, fold], expected, rtol=1e-8)


def test_lasso_search_on_tied_word_counts_equals_separate_fits():
    rng = np.random.default_rng(0)
    X = np.column_stack([np.eye(20), np.eye(20)[:, :7], rng.poisson(0.15, (20, 25))])
    y = rng.normal(size=20)
    grid = [0.03, 0.01, 1e-3, 1e-5]
    search = GDLinearRegressionCV(l1_regularization=grid, cv=4).fit(X, y)
    for l1, errors in zip(grid, search.mse_path_[:, 0], strict=True):
        model = GDLinearRegression(l1_regularization=l1).fit(X[5:], y[5:])
        assert_allclose(errors[0], np.mean((model.predict(X[:5]) - y[:5]) ** 2))
        # A vanishing L2 penalty selects the optimum of minimum norm.
        ridge = GDLinearRegression(l1_regularization=l1, l2_regularization=1e-6 * l1)
        assert_allclose(model.coef_, ridge.fit(X[5:], y[5:]).coef_, atol=1e-5)
