"""Matrix-free conjugate gradients: minimum norm and reliable stopping."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge

from sklearn_gdlr import GDLinearRegression
from sklearn_gdlr._solvers import plan
from tests.helpers import (
    assert_fit,
    generate_linear_data,
    generate_one_hot,
    get_parameters,
)
from tests.reference import fit_minimum_norm, fit_standardized


@pytest.fixture
def matrix_free(monkeypatch):
    """Lower the limits, so that data small enough to check has no factor."""
    monkeypatch.setattr(plan, "MAX_FACTOR_FEATURES", 0)
    monkeypatch.setattr(plan, "_MAX_SPARSE_FACTOR_SIZE", 0)


def generate_sparse_data(m=2000, d=300, seed=0):
    rng = np.random.default_rng(seed)
    X = sparse.random_array((m, d), density=0.03, rng=rng).toarray()
    return X, X @ rng.normal(size=d) + rng.normal(size=m)


@pytest.mark.usefixtures("use_two_threads")
def test_too_many_features_for_statistics():
    rng = np.random.default_rng(0)
    X = sparse.random_array((24_000, 6000), density=0.002, rng=rng, format="csr")
    w = rng.normal(size=6000)
    assert_fit(GDLinearRegression().fit(X, X @ w + 3), (w, 3), 1e-8)


@pytest.mark.usefixtures("matrix_free")
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
class TestMatrixFree:
    def test_scales_offsets_and_weights(self, layout):
        X, y = generate_sparse_data()
        X = X * np.logspace(-3, 9, 300)
        X[:, 150] += 1e9
        weight = np.arange(len(y)) % 4
        model = GDLinearRegression().fit(layout(X), y, weight)
        w, _ = fit_standardized(X, y, weight)
        assert_allclose(model.coef_ * X.std(0), w * X.std(0), atol=1e-8)
        assert (np.diff(model.loss_curve_) <= 1e-15).all()

    @pytest.mark.parametrize("factor", [1, 3, 1000])
    def test_duplicates_get_the_minimum_norm_from_any_start(self, layout, factor):
        X, y = generate_sparse_data()
        X[:, 1], X[:, 3], X[:, 4] = factor * X[:, 0], X[:, 2], 0
        w, b = fit_minimum_norm(X, y)
        start = w + np.append([factor, -1, 1, -1, 1], np.zeros(295))
        model = GDLinearRegression().fit(layout(X), y, None, start, b)
        assert_fit(model, (w, b), 1e-8)

    @pytest.mark.parametrize("levels", [(5, 50, 300), (30,) * 12, (8,) * 40])
    def test_one_hot_columns(self, layout, levels):
        X = generate_one_hot(4000, levels, skew=1.5).toarray()
        y = np.random.default_rng(1).normal(size=(4000, 2)) + X[:, :2]
        model = GDLinearRegression().fit(layout(X), y)
        assert_allclose(model.coef_.T, fit_minimum_norm(X, y)[0], atol=1e-7)

    def test_wide_data_gets_minimum_norm(self, layout):
        X, y = generate_sparse_data(100, 600)
        assert_fit(GDLinearRegression().fit(layout(X), y), fit_minimum_norm(X, y), 1e-8)

    @pytest.mark.parametrize("fit_intercept", [True, False])
    def test_ridge_with_a_target_that_converges_immediately(
        self, layout, fit_intercept
    ):
        X, y = generate_sparse_data()
        X[:, 1] = X[:, 0]
        y = np.column_stack([y, np.zeros(len(y)), 1e6 * X[:, 7]])
        options = {"fit_intercept": fit_intercept}
        model = GDLinearRegression(l2_regularization=0.5, **options).fit(layout(X), y)
        ridge = Ridge(0.5, solver="svd", **options).fit(X, y)
        assert_fit(model, get_parameters(ridge), 1e-8)

    @pytest.mark.parametrize("gap", [1e-3, 1e-6, 1e-9])
    @pytest.mark.parametrize("tol", ["auto", 1e-3])
    @pytest.mark.filterwarnings("ignore::sklearn_gdlr.AmbiguousRankWarning")
    def test_difference_of_nearly_collinear_columns_is_fitted(self, layout, gap, tol):
        X, y = generate_sparse_data()
        hidden = np.random.default_rng(1).normal(size=len(y))
        best = X.copy()
        best[:, 1], X[:, 1], y = hidden, X[:, 0] + gap * hidden, y + hidden
        w, b = fit_standardized(best, y)
        model = GDLinearRegression(tol=tol).fit(layout(X), y)
        distance = np.std(model.predict(X) - (best @ w + b)) / y.std()
        assert distance < (max(1e-10, 1e-14 / gap) if tol == "auto" else tol)

    def test_warm_start_reduces_iteration_count(self, layout):
        X, y = generate_sparse_data()
        model = GDLinearRegression(warm_start=True).fit(layout(X), y)
        cold = model.n_iter_
        assert model.fit(layout(X), y).n_iter_ < cold / 3

    def test_max_iter_emits_convergence_warning(self, layout):
        X, y = generate_sparse_data()
        with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
            model = GDLinearRegression(max_iter=2).fit(layout(X), y)
        assert not model.converged_


def test_factor_is_used_if_the_null_space_estimate_does_not_converge(monkeypatch):
    monkeypatch.setattr(plan, "_MAX_SPARSE_FACTOR_SIZE", 0)
    X, y = generate_linear_data(400, 260)
    rotation = np.linalg.qr(X[:260])[0]
    X = X * np.logspace(-7, 0, 260) @ rotation
    with warnings.catch_warnings(action="error"):
        model = GDLinearRegression().fit(sparse.csr_array(X), y)
    assert_fit(model, get_parameters(GDLinearRegression().fit(X, y)), 1e-9)
