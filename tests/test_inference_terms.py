"""Selected rows of a table, against the full table and the within estimator."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from sklearn_gdlr import GDLinearRegression, compute_coefficient_table
from tests.helpers import generate_linear_data
from tests.test_inference import get_options

RTOL = 1e-9
CUSTOMER_COUNT = 5010
ROW_COUNT = 3 * CUSTOMER_COUNT
TERMS = ["price", "discount"]
WEIGHT = np.random.default_rng(1).uniform(0.5, 2, ROW_COUNT)


@pytest.fixture(scope="module")
def panel():
    """Return a frame whose slopes are confounded by the fixed effects, and y."""
    rng = np.random.default_rng(0)
    customer = rng.permutation(ROW_COUNT) % CUSTOMER_COUNT
    effect = rng.normal(size=CUSTOMER_COUNT)[customer]
    price = 100 + 10 * (effect + rng.normal(size=ROW_COUNT))
    discount = 0.002 * price + 0.1 * rng.normal(size=ROW_COUNT)
    y = 0.05 * price + 0.2 * discount + effect + rng.normal(size=ROW_COUNT)
    return pd.DataFrame({"price": price, "discount": discount, "customer": customer}), y


@pytest.fixture(scope="module")
def sparse_fit(panel):
    """Return a model of the two slopes and the dummies, with its X and y."""
    frame, y = panel
    dummies = OneHotEncoder().fit_transform(frame[["customer"]])
    X = sparse.csr_array(sparse.hstack([frame[TERMS].to_numpy(), dummies]))
    return GDLinearRegression().fit(X, y), X, y


def fit_pipeline(frame, y, weight=None, drop=None):
    transformer = make_column_transformer(
        (StandardScaler(), list(frame.columns.drop("customer"))),
        (OneHotEncoder(drop=drop), ["customer"]),
    )
    pipeline = make_pipeline(transformer, GDLinearRegression())
    return pipeline.fit(frame, y, gdlinearregression__sample_weight=weight)


def compute_within_estimate(frame, y, weight=None, **options):
    """Return the slopes, their covariance and the degrees of freedom of a t test."""
    weight = np.ones(len(y)) if weight is None else weight
    codes = frame["customer"].to_numpy()
    columns = np.vstack([y, frame[TERMS].to_numpy().T])
    for column in columns:
        means = np.bincount(codes, weight * column) / np.bincount(codes, weight)
        column -= means[codes]
    result = sm.WLS(columns[0], columns[1:].T, weight).fit(**options)
    residual_df = result.df_resid - CUSTOMER_COUNT
    covariance = result.cov_params()
    if result.cov_type != "HAC":  # HAC has no small-sample correction
        covariance = covariance * result.df_resid / residual_df
    is_clustered = result.cov_type == "cluster"
    test_df = result.df_resid_inference if is_clustered else residual_df
    return result.params, covariance, test_df


def assert_equals_within_estimate(table, coef, covariance, test_df):
    std_error = np.sqrt(covariance.diagonal())
    p_value = 2 * stats.t.sf(np.abs(coef / std_error), test_df)
    radius = std_error * stats.t.ppf(0.975, test_df)
    assert table.degrees_of_freedom == ROW_COUNT - CUSTOMER_COUNT - len(TERMS)
    assert_allclose(table.coef, coef, rtol=RTOL)
    assert_allclose(table.std_error, std_error, rtol=RTOL)
    assert_allclose(table.covariance, covariance, rtol=RTOL)
    assert_allclose(table.p_value, p_value, rtol=0, atol=RTOL)
    assert_allclose(table.ci_upper, coef + radius, rtol=RTOL)
    test = table.test_hypothesis(table.terms)
    f_statistic = coef @ np.linalg.solve(covariance, coef) / len(coef)
    assert_allclose(test.f_statistic, f_statistic, rtol=RTOL)
    assert test.denominator_df == test_df


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC3", "cluster", "HAC"])
def test_terms_selects_rows_of_the_full_table(cov_type):
    X, y = generate_linear_data(120, 3, noise=2)
    model = GDLinearRegression().fit(X, y)
    options, _ = get_options(cov_type, len(y))
    full_table = compute_coefficient_table(model, X, y, **options)
    indices = [0, 1, 3]
    terms = [full_table.terms[index] for index in indices]
    table = compute_coefficient_table(model, X, y, terms=terms, **options)
    assert table.terms == terms
    for name in ("coef", "std_error", "p_value", "ci_lower", "ci_upper", "vif"):
        expected = getattr(full_table, name)[indices]
        assert_allclose(getattr(table, name), expected, rtol=RTOL, err_msg=name)
    expected = full_table.covariance[np.ix_(indices, indices)]
    assert_allclose(table.covariance, expected, rtol=RTOL)
    assert table.degrees_of_freedom == full_table.degrees_of_freedom


def test_terms_rejects_unknown_term():
    model = GDLinearRegression().fit(*generate_linear_data())
    with pytest.raises(ValueError, match="volume"):
        compute_coefficient_table(model, terms=["volume"])


@pytest.mark.parametrize(
    ("weight", "drop"),
    [(None, None), (WEIGHT, "first")],
    ids=["unweighted", "weighted"],
)
def test_pipeline_equals_within_estimate(panel, weight, drop):
    frame, y = panel
    pipeline = fit_pipeline(frame, y, weight, drop)
    for cov_type in ("nonrobust", "cluster", "HAC"):
        own, peer = get_options(cov_type, ROW_COUNT)
        table = compute_coefficient_table(
            pipeline, frame, y, weight, terms=TERMS, weight_type="precision", **own
        )
        assert table.terms == TERMS
        assert any("rank" in note and "estimate" in note for note in table.notes)
        expected = compute_within_estimate(frame, y, weight, **peer)
        assert_equals_within_estimate(table, *expected)


@pytest.mark.parametrize("grouping", ["customer", "two-way"])
def test_sparse_matrix_equals_within_estimate(panel, sparse_fit, grouping):
    frame, y = panel
    groups = frame["customer"].to_numpy()
    if grouping == "two-way":
        groups = np.column_stack([groups, np.arange(ROW_COUNT) % 40])
    table = compute_coefficient_table(
        *sparse_fit, terms=["x0", "x1"], cov_type="cluster", groups=groups
    )
    expected = compute_within_estimate(
        frame, y, cov_type="cluster", cov_kwds={"groups": groups}
    )
    assert_equals_within_estimate(table, *expected)


def test_dask_array_equals_within_estimate(panel, sparse_fit):
    model, X, y = sparse_fit
    chunked = da.from_array(
        sparse.csr_matrix(X), (ROW_COUNT // 2, -1), asarray=False, name=False
    )
    own, peer = get_options("cluster", ROW_COUNT)
    table = compute_coefficient_table(model, chunked, y, terms=["x0", "x1"], **own)
    assert_equals_within_estimate(table, *compute_within_estimate(*panel, **peer))


def test_term_absorbed_by_fixed_effects_is_nan(panel):
    frame, y = panel
    frame = frame.assign(age=20.0 + frame["customer"] % 50)
    pipeline = fit_pipeline(frame, y)
    table = compute_coefficient_table(pipeline, frame, y, terms=[*TERMS, "age"])
    coef, covariance, residual_df = compute_within_estimate(frame, y)
    std_error = np.sqrt(covariance.diagonal())
    assert_allclose(table.coef, [*coef, np.nan], rtol=RTOL)
    assert_allclose(table.std_error, [*std_error, np.nan], rtol=RTOL)
    assert table.degrees_of_freedom == residual_df
    assert any("age" in note for note in table.notes)
    with pytest.raises(ValueError, match="identifiable"):
        table.test_hypothesis("age")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "terms="),
        ({"terms": ["x0"], "cov_type": "HC3"}, "HC3"),
        ({"terms": ["volume"]}, "volume"),
    ],
)
def test_table_above_feature_limit_rejects_arguments(sparse_fit, options, message):
    with pytest.raises(ValueError, match=message):
        compute_coefficient_table(*sparse_fit, **options)


@pytest.mark.parametrize("columns", [["year"], ["customer", "year"]])
def test_effects_of_the_clusters_have_no_standard_error(columns):
    rng = np.random.default_rng(0)
    customer = rng.integers(0, 5400, 20_000)
    X = pd.DataFrame({"customer": customer, "year": rng.integers(0, 8, len(customer))})
    X["price"] = rng.normal(size=len(X))
    y = X["price"] + rng.normal(size=len(X))
    encoder = make_column_transformer(
        (OneHotEncoder(drop="first"), ["customer", "year"]), remainder="passthrough"
    )
    model = make_pipeline(encoder, GDLinearRegression()).fit(X, y)
    table = compute_coefficient_table(
        model, X, y, terms=["price", "year"], cov_type="cluster", groups=X[columns]
    )
    assert table.std_error[0] > 0
    assert np.isnan(table.std_error[1:]).all()
    with pytest.raises(ValueError, match="parameter of its own"):
        table.test_hypothesis("year")
