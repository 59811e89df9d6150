"""Splitters, routing, grids, feature selection and limits, against scikit-learn."""

import tracemalloc

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.datasets import load_diabetes
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import ElasticNet, Lasso, LassoCV, Ridge
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    LeaveOneOut,
    StratifiedKFold,
    cross_validate,
)
from sklearn.pipeline import make_pipeline

from sklearn_gdlr import GDHuberRegression, GDLinearRegression, GDLinearRegressionCV
from sklearn_gdlr._data.dataset import LocalDataset
from sklearn_gdlr._model_selection.grids import compute_grids
from sklearn_gdlr._objectives.penalty import Regularization
from sklearn_gdlr._objectives.problem import Problem
from tests.helpers import generate_linear_data
from tests.test_cross_validation import assert_equals_grid_search


class MedianSplit(LeaveOneOut):
    """Splits at the median of a key, despite its base class."""

    def __init__(self, get_key):
        self.get_key = get_key

    def get_n_splits(self, X=None, y=None, groups=None):
        return 2

    def split(self, X, y=None, groups=None):
        key = np.asarray(self.get_key(X, y, groups))
        is_low = key < np.median(key)
        yield np.flatnonzero(is_low), np.flatnonzero(~is_low)
        yield np.flatnonzero(~is_low), np.flatnonzero(is_low)


@pytest.mark.parametrize("is_lazy", [False, True])
@pytest.mark.parametrize(
    "get_key",
    [
        lambda X, y, groups: X["a"],
        lambda X, y, groups: X.index % 7,
        lambda X, y, groups: y,
        lambda X, y, groups: np.sin(groups),
    ],
    ids=["column", "index", "target", "groups"],
)
def test_splitter_receives_the_inputs(get_key, is_lazy):
    X, y = generate_linear_data(60, 3, noise=3)
    frame = pd.DataFrame(X, columns=list("abc"), index=3 * np.arange(60))
    groups = 2000 + np.arange(60) // 5
    model = GDLinearRegressionCV(l2_regularization=[1, 30], cv=MedianSplit(get_key))
    model.fit(dd.from_pandas(frame, 3) if is_lazy else frame, y, groups=groups)
    assert_equals_grid_search(model, frame, y, groups=groups)


def test_splitter_error_on_dask_names_the_remedy():
    X, y = generate_linear_data(60, 3)
    splitter = MedianSplit(lambda X, y, groups: X.tolist())
    with pytest.raises(ValueError, match=r"MedianSplit failed.*compute\(\)"):
        GDLinearRegressionCV(cv=splitter).fit(da.from_array(X), y)


def test_stratified_splitter_receives_dask_target():
    X, y = generate_linear_data(60, 3)
    y = (y > np.median(y)).astype(float)
    model = GDLinearRegressionCV(l2_regularization=[1, 30], cv=StratifiedKFold(3))
    model.fit(da.from_array(X, (25, -1)), da.from_array(y, 25))
    assert_equals_grid_search(model, X, y)


@pytest.mark.parametrize("name", ["groups", "site"])
@pytest.mark.parametrize("is_in_pipeline", [False, True])
def test_groups_are_routed_as_in_lasso_cv(name, is_in_pipeline):
    X, y = generate_linear_data(60, 3, noise=3)
    params = {name: np.arange(60) % 7}
    with config_context(enable_metadata_routing=True):
        splitter = GroupKFold(3).set_split_request(groups=name)
        model = GDLinearRegressionCV(l1_regularization=[1, 0.1], cv=splitter)
        (make_pipeline(model) if is_in_pipeline else model).fit(X, y, **params)
        expected = LassoCV(alphas=[1, 0.1], cv=splitter, tol=1e-14).fit(X, y, **params)
    assert_allclose(model.mse_path_[:, 0], expected.mse_path_)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("inner", [5, KFold(3), GroupKFold(2)])
def test_nested_cross_validation_routes_groups(inner):
    X, y = generate_linear_data(60, 3, noise=3)
    options = {"cv": GroupKFold(3), "params": {"groups": np.arange(60) % 7}}
    model = GDLinearRegressionCV(l1_regularization=[1, 0.1], cv=inner)
    reference = LassoCV(alphas=[1, 0.1], cv=inner, tol=1e-14)
    with config_context(enable_metadata_routing=True):
        scores = cross_validate(model, X, y, **options)
        expected = cross_validate(reference, X, y, **options)
    assert_allclose(scores["test_score"], expected["test_score"])


def test_routing_does_not_exhaust_a_generator_of_splits():
    X, y = generate_linear_data(60, 3)
    model = GDLinearRegressionCV(cv=KFold(3).split(X))
    with config_context(enable_metadata_routing=True):
        model.fit(X, y, np.ones(60))
    assert_allclose(model.mse_path_, GDLinearRegressionCV(cv=3).fit(X, y).mse_path_)


def generate_dominated_data(row_count, feature_count):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(row_count, feature_count))
    return X, X[:, :4] @ [1e5, 3, 2, 1] + 0.1 * rng.normal(size=row_count)


@pytest.mark.parametrize("shape", [(40, 120), (200, 10)])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"penalty_scale": {"x0": 0}},
        {"penalty_scale": {"x0": 0}, "positive": True},
        {"coef_bounds": {"x0": (1e5, None)}},
    ],
    ids=str,
)
def test_automatic_grid_reaches_small_effects(shape, options):
    X, y = generate_dominated_data(*shape)
    model = GDLinearRegressionCV(l1_regularization="auto", **options).fit(X, y)
    assert_allclose(model.coef_[:4], [1e5, 3, 2, 1], atol=0.3)


@pytest.mark.parametrize("shape", [(40, 120), (200, 10)])
@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("positive", [False, True])
def test_l1_grid_starts_at_the_largest_useful_penalty(shape, fit_intercept, positive):
    X, y = generate_dominated_data(*shape)
    y -= 9 * X[:, 5]
    weight = 1.0 + np.arange(len(y)) % 3
    model = GDLinearRegressionCV(
        l1_regularization="auto",
        penalty_scale={"x0": 0},
        fit_intercept=fit_intercept,
        positive=positive,
    ).fit(X, y, weight)
    null_model = Ridge(0, fit_intercept=fit_intercept).fit(X[:, :1], y, weight)
    residual = y - null_model.predict(X[:, :1])
    slopes = (weight * residual) @ X[:, 1:] / weight.sum()
    expected = slopes.max() if positive else np.abs(slopes).max()
    assert_allclose(model.l1_regularization_grid_[0], expected)


def test_grid_without_statistics_ignores_the_unpenalized_effect():
    rng = np.random.default_rng(0)
    X = sparse.random_array((5200, 5100), density=0.001, rng=0, format="csr")
    X = sparse.hstack([rng.normal(size=(5200, 1)), X], format="csr")
    y = rng.normal(size=5200)
    regularization = Regularization(scale=np.sign(np.arange(5101.0)))

    def compute_l1_grid(y):
        problem = Problem(LocalDataset(X, y), regularization=regularization)
        return compute_grids(problem)[0]

    effect = 1e5 * X[:, [0]].toarray()[:, 0]
    assert_allclose(compute_l1_grid(y + effect), compute_l1_grid(y))


@pytest.mark.parametrize(
    ("estimator", "reference"),
    [
        (GDLinearRegression(l1_regularization=0.1), Lasso(0.1)),
        (GDLinearRegressionCV(l1_regularization=[0.1, 1]), LassoCV(alphas=[0.1, 1])),
        (GDLinearRegression(l2_regularization=1), Ridge(1)),
        (
            GDLinearRegression(l1_regularization=0.05, l2_regularization=22.1),
            ElasticNet(0.1),
        ),
    ],
)
def test_select_from_model_equals_scikit_learn(estimator, reference):
    X, y = load_diabetes(return_X_y=True)
    assert_array_equal(
        SelectFromModel(estimator).fit(X, y).get_support(),
        SelectFromModel(reference).fit(X, y).get_support(),
    )


def test_select_from_model_keeps_the_support_of_an_automatic_grid():
    X, y = load_diabetes(return_X_y=True)
    model = GDLinearRegressionCV(l1_regularization="auto")
    assert model.penalty == "l1"
    selector = SelectFromModel(model.fit(X, y), prefit=True)
    expected = Lasso(model.l1_regularization_, tol=1e-12, max_iter=10**5).fit(X, y)
    assert_array_equal(selector.get_support(), expected.coef_ != 0)


@pytest.mark.parametrize(
    ("estimator", "X"),
    [
        (GDLinearRegressionCV(), da.zeros((10**7, 5001), chunks=(10**6, -1))),
        (
            GDLinearRegressionCV(cv=LeaveOneOut()),
            da.zeros((10**7, 5001), chunks=(10**6, -1)),
        ),
        (GDHuberRegression(), da.zeros((10**7, 5001), chunks=(10**6, -1))),
        (GDHuberRegression(), sparse.eye_array(5001, format="csr")),
        (GDHuberRegression(), sparse.eye_array(1000, 10**5, format="csr")),
    ],
)
def test_limit_is_checked_before_allocation(estimator, X):
    y = X[:, 0] if isinstance(X, da.Array) else np.ones(X.shape[0])
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="limited to 5,000 features"):
            estimator.fit(X, y)
        _, peak_size = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_size < 2**24
