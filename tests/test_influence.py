"""`compute_influence` against statsmodels and against deleting rows."""

import pickle

import array_api_strict
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from statsmodels.api import OLS

from sklearn_gdlr import FeatureScaler, GDLinearRegression, compute_influence
from tests.helpers import CONTAINERS, generate_linear_data, load_table

X, y = generate_linear_data(60, 3)
WEIGHT = np.random.default_rng(0).integers(0, 4, len(y))


def compute_expected(X, y, weight=1.0):
    root = np.sqrt(weight) * np.ones(len(y))
    design = np.column_stack([np.ones(len(y)), (X - X.mean(axis=0)) / X.std(axis=0)])
    result = OLS(root * y, root[:, None] * design).fit()
    influence = result.get_influence()
    # The closed form, since resid_studentized_external refits once for each row.
    studentized = influence.get_resid_studentized_external
    leverage = influence.hat_matrix_diag
    remaining = result.ssr - result.resid**2 / (1 - leverage)
    sigma = np.sqrt(remaining / (result.df_resid - 1))
    distance = influence.cooks_distance[0]
    return np.column_stack(
        [result.resid / root, leverage, studentized(sigma), distance]
    )


def fit_influence(X, y, weight=None, **options):
    model = GDLinearRegression().fit(X, y, weight)
    return compute_influence(model, X, y, weight, **options)


def assert_figures(actual, expected):
    scale = np.abs(expected).max(axis=0)
    assert_allclose(np.asarray(actual) / scale, expected / scale, rtol=0, atol=1e-10)


@pytest.mark.parametrize("name", ["Auto.csv", "concrete.csv", "kc_house_data.csv"])
def test_real_tables_match_statsmodels(name):
    frame, target = load_table(name)
    actual = fit_influence(frame, target).to_frame()
    independent = frame.drop(columns="sqft_above", errors="ignore")
    assert_figures(actual, compute_expected(independent.to_numpy(), target.to_numpy()))
    assert actual.index.equals(frame.index)


def test_studentized_residual_matches_refits():
    expected = OLS(y, np.column_stack([np.ones(len(y)), X])).fit().get_influence()
    actual = fit_influence(X, y).studentized_residual
    assert_allclose(actual, expected.resid_studentized_external, rtol=1e-10)


@pytest.mark.parametrize("container", CONTAINERS)
def test_containers_match_statsmodels(container):
    actual = fit_influence(CONTAINERS[container](X), y)
    assert_figures(actual.to_frame(), compute_expected(X, y))


def test_array_api_matches_statsmodels():
    actual = fit_influence(array_api_strict.asarray(X), array_api_strict.asarray(y))
    assert_figures(actual.to_frame(), compute_expected(X, y))


@pytest.mark.parametrize("weight_type", ["frequency", "precision"])
def test_weights_match_statsmodels(weight_type):
    actual = fit_influence(X, y, WEIGHT, weight_type=weight_type)
    is_used = WEIGHT > 0
    if weight_type == "frequency":
        rows = np.repeat(np.arange(len(y)), WEIGHT)
        expected = compute_expected(X[rows], y[rows])
    else:
        rows = np.flatnonzero(is_used)
        expected = compute_expected(X[rows], y[rows], WEIGHT[rows])
    assert_figures(actual.to_frame().iloc[rows], expected)
    residual = y - GDLinearRegression().fit(X, y, WEIGHT).predict(X)
    assert_allclose(actual.residual, residual, rtol=1e-10)
    assert_array_equal(actual.leverage[~is_used], 0)
    assert_array_equal(actual.cooks_distance[~is_used], 0)
    assert "sample_weight of 0" in actual.notes[0]


def test_pickled_search_with_transformed_target_matches_statsmodels():
    pipeline = make_pipeline(FeatureScaler(), GDLinearRegression())
    model = TransformedTargetRegressor(pipeline, func=np.log, inverse_func=np.exp)
    search = GridSearchCV(model, {}, cv=2).fit(X, np.exp(y))
    for estimator in (search, pickle.loads(pickle.dumps(search))):
        actual = compute_influence(estimator, X, np.exp(y))
        assert_figures(actual.to_frame(), compute_expected(X, y))


def test_dask_partitions_are_loaded_once():
    loads = []

    def record_load(block):
        loads.append(len(block))
        return block

    lazy = da.from_array(X, chunks=(20, 3)).map_blocks(record_load, meta=X[:0])
    actual = compute_influence(GDLinearRegression().fit(X, y), lazy, y)
    assert loads == [20, 20, 20]
    assert_figures(actual.to_frame(), compute_expected(X, y))


def test_shuffled_dask_frame_keeps_its_index():
    frame = pd.DataFrame(X, columns=list("abc")).assign(y=y)
    shuffled = dd.from_pandas(frame, npartitions=4).shuffle("a", shuffle_method="disk")
    influence = fit_influence(shuffled[list("abc")], shuffled["y"])
    actual = pickle.loads(pickle.dumps(influence)).to_frame().sort_index()
    assert_figures(actual, compute_expected(X, y))


def test_unit_leverage_is_nan_with_a_note():
    indicator = np.arange(len(y)) == 0
    actual = fit_influence(np.column_stack([X, indicator]), y)
    assert_array_equal(np.isnan(actual.cooks_distance), indicator)
    expected = compute_expected(X[1:], y[1:])[:, 2]
    assert_allclose(actual.studentized_residual, [np.nan, *expected], rtol=1e-10)
    assert "1 row(s) of leverage 1" in repr(actual)


@pytest.mark.parametrize(
    ("target", "weight", "nan_count", "note"),
    [
        (X @ [1, 2, 3] + 1e6, None, 60, "fit is exact"),
        (np.zeros(60), None, 60, "fit is exact"),
        (X @ [1, 2, 3] + np.eye(60)[0], None, 1, "without such a row"),
        (y, np.r_[0.5, np.ones(59)], 1, "below 1"),
    ],
)
def test_undefined_figures_are_nan_with_a_note(target, weight, nan_count, note):
    actual = fit_influence(X, target, weight, weight_type="frequency")
    assert np.isnan(actual.studentized_residual).sum() == nan_count
    assert note in actual.notes[0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X[1:], y[1:]), "59 rows"),
        ((X[:0], y[:0]), "0 rows"),
        ((X, y[::-1]), "not the least-squares optimum"),
        ((X[:, ::-1], y), "not the least-squares optimum"),
        ((X, y, np.full(60, 2)), "total weight"),
        ((np.where(X > 2, np.nan, X), y), "NaN"),
        ((X, None), "requires X and y"),
    ],
)
def test_other_rows_are_rejected(arguments, message):
    with pytest.raises(ValueError, match=message):
        compute_influence(GDLinearRegression().fit(X, y), *arguments)


def test_other_rows_with_the_same_optimum_get_their_own_figures():
    model = GDLinearRegression().fit(X, y)
    noisier = 2 * y - model.predict(X)
    actual = compute_influence(model, X, noisier)
    assert_figures(actual.to_frame(), compute_expected(X, noisier))


def test_unsupported_fits_are_rejected():
    with pytest.raises(ValueError, match="weight_type is required"):
        fit_influence(X, y, WEIGHT)
    with pytest.raises(ValueError, match="one target"):
        fit_influence(X, np.column_stack([y, y]))
    with pytest.raises(ValueError, match="5,000 features"):
        fit_influence(sparse.eye_array(60, 5001, format="csr"), y)
