"""The covariance, Wald tests and information criteria, against statsmodels."""

import copy
import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from sklearn_gdlr import (
    FeatureScaler,
    GDLinearRegression,
    WaldTest,
    compute_coefficient_table,
)
from tests.helpers import generate_linear_data, load_table
from tests.test_inference import assert_equals_statsmodels, get_options

RTOL = 1e-9
ROW_COUNT = 120
X, y = generate_linear_data(ROW_COUNT, 3, noise=2)
X = X * [1, 30, 0.1] + [0, 100, 5]
DESIGN = sm.add_constant(X)
WEIGHT = 1 + np.arange(ROW_COUNT) % 3
TWO_WAY_GROUPS = np.random.default_rng(0).integers([23, 15], size=(ROW_COUNT, 2))
ZIP_CODES = 98001 + np.arange(ROW_COUNT) % 4
FRAME = pd.DataFrame({"area": X[:, 1], "zip": ZIP_CODES})

cov_types = pytest.mark.parametrize("cov_type", ["nonrobust", "HC3", "cluster", "HAC"])
weights = pytest.mark.parametrize(
    "weight", [None, WEIGHT], ids=["unweighted", "weighted"]
)


def fit_table(X=X, y=y, weight=None, weight_type="precision", **options):
    model = GDLinearRegression().fit(X, y, weight)
    return compute_coefficient_table(
        model, X, y, weight, weight_type=weight_type, **options
    )


def fit_statsmodels(weight=None, **options):
    return sm.WLS(y, DESIGN, 1.0 if weight is None else weight).fit(**options)


def fit_encoded_table(frame, y, category, drop, **options):
    """Return the table of a Pipeline that scales all columns except `category`."""
    transformer = make_column_transformer(
        (FeatureScaler(), list(frame.columns.drop(category))),
        (OneHotEncoder(drop=drop), [category]),
    )
    pipeline = make_pipeline(transformer, GDLinearRegression()).fit(frame, y)
    return compute_coefficient_table(pipeline, frame, y, **options)


def fit_encoded_statsmodels(frame, y, category, **options):
    """Fit the intercept, the numeric columns and all dummies except the first."""
    design = pd.get_dummies(frame, columns=[category], drop_first=True, dtype=float)
    return sm.OLS(np.asarray(y), sm.add_constant(design.to_numpy())).fit(**options)


def assert_wald_test(test, result, restrictions, value=0):
    restrictions = np.atleast_2d(restrictions)
    values = np.full(len(restrictions), value)
    expected = result.f_test((restrictions, values))
    assert isinstance(test, WaldTest)
    assert_allclose(test.f_statistic, expected.fvalue, rtol=RTOL)
    assert_allclose(test.p_value, expected.pvalue, rtol=0, atol=RTOL)
    assert test.numerator_df == expected.df_num
    assert test.denominator_df == expected.df_denom
    scalars = [test.estimate, test.std_error, test.ci_lower, test.ci_upper]
    if len(restrictions) > 1:
        assert scalars == [None] * 4
        return
    contrast = result.t_test(restrictions)
    expected_scalars = [contrast.effect.item(), contrast.sd.item()]
    expected_scalars.extend(contrast.conf_int()[0])
    assert_allclose(scalars, expected_scalars, rtol=RTOL)


def assert_information_criteria(table, result):
    assert table.degrees_of_freedom == result.df_resid
    assert_allclose(
        [table.log_likelihood, table.aic, table.bic],
        [result.llf, result.aic, result.bic],
        rtol=RTOL,
    )


@cov_types
@weights
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_covariance_and_wald_tests_equal_statsmodels(cov_type, weight, container):
    own, peer = get_options(cov_type, ROW_COUNT)
    table = fit_table(container(X), weight=weight, **own)
    result = fit_statsmodels(weight, **peer)
    assert_allclose(table.covariance, result.cov_params(), rtol=RTOL)
    assert_information_criteria(table, result)

    identity = np.eye(4)
    intercept, first, second, third = table.terms
    assert_wald_test(table.test_hypothesis(first), result, identity[1])
    assert_wald_test(table.test_hypothesis([intercept], 2), result, identity[0], 2)
    joint_test = table.test_hypothesis([third, first], value=0.5)
    assert_wald_test(joint_test, result, identity[[3, 1]], 0.5)
    combination_test = table.test_hypothesis({first: 2, second: -30}, value=1)
    assert_wald_test(combination_test, result, [0, 2, -30, 0], 1)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_information_criteria_from_stored_statistics(fit_intercept):
    model = GDLinearRegression(fit_intercept=fit_intercept).fit(X, y)
    result = sm.OLS(y, DESIGN if fit_intercept else X).fit()
    assert_information_criteria(compute_coefficient_table(model), result)


def test_frequency_weights_equal_repeated_rows():
    table = fit_table(weight=WEIGHT, weight_type="frequency")
    result = sm.OLS(y.repeat(WEIGHT), DESIGN.repeat(WEIGHT, axis=0)).fit()
    assert_information_criteria(table, result)
    assert_allclose(table.covariance, result.cov_params(), rtol=RTOL)


@pytest.mark.parametrize("name", ["log_likelihood", "aic", "bic"])
def test_information_criteria_with_precision_weights_require_data(name):
    model = GDLinearRegression().fit(X, y, WEIGHT)
    table = compute_coefficient_table(model, weight_type="precision")
    with pytest.raises(ValueError, match="sample_weight"):
        getattr(table, name)


@cov_types
@pytest.mark.parametrize("drop", [None, "first"])
def test_encoded_column_tests_equality_of_categories(cov_type, drop):
    own, peer = get_options(cov_type, ROW_COUNT)
    table = fit_encoded_table(FRAME, y, "zip", drop, **own)
    result = fit_encoded_statsmodels(FRAME, y, "zip", **peer)
    identity = np.eye(5)
    assert_information_criteria(table, result)
    assert_wald_test(table.test_hypothesis("zip"), result, identity[2:])
    assert_wald_test(table.test_hypothesis(["area", "zip"]), result, identity[1:])
    assert_wald_test(table.test_hypothesis("area", 0.01), result, identity[1], 0.01)
    contrast_test = table.test_hypothesis({"[zip = 98003]": 1, "[zip = 98002]": -1})
    assert_wald_test(contrast_test, result, [0, 0, -1, 1, 0])


def test_joint_test_on_house_sales():
    frame, price = load_table("kc_house_data.csv")
    frame = frame[["sqft_living", "bathrooms", "zipcode"]].iloc[::5]
    price = price.iloc[::5]
    table = fit_encoded_table(frame, price, "zipcode", "first")
    result = fit_encoded_statsmodels(frame, price, "zipcode")
    assert_information_criteria(table, result)
    assert_allclose(table.covariance[:3, :3], result.cov_params()[:3, :3], rtol=RTOL)
    restrictions = np.eye(len(result.params))[3:]
    assert_wald_test(table.test_hypothesis("zipcode"), result, restrictions)


def test_covariance_is_nan_for_unidentifiable_terms():
    table = fit_encoded_table(FRAME, y, "zip", drop=None)
    result = fit_encoded_statsmodels(FRAME, y, "zip")
    index = table.terms.index("area")
    expected = np.full((6, 6), np.nan)
    expected[index, index] = result.cov_params()[1, 1]
    assert_allclose(table.covariance, expected, rtol=RTOL)


@pytest.mark.parametrize(
    ("terms", "value", "message"),
    [
        ("volume", 0, "volume"),
        (["area", "volume"], 0, "volume"),
        ({"volume": 1}, 0, "volume"),
        ("[zip = 98001]", 0, "identifiable"),
        ({"[zip = 98001]": 1, "[zip = 98002]": 1}, 0, "identifiable"),
        ("area", np.nan, "finite"),
        ("area", np.inf, "finite"),
        ({"area": np.nan}, 0, "finite"),
    ],
)
def test_hypothesis_rejects_invalid_arguments(terms, value, message):
    table = fit_encoded_table(FRAME, y, "zip", drop=None)
    with pytest.raises(ValueError, match=message):
        table.test_hypothesis(terms, value)


def test_hypothesis_rejects_singular_covariance():
    table = fit_table(cov_type="cluster", groups=np.arange(ROW_COUNT) % 3)
    with pytest.raises(ValueError, match="singular"):
        table.test_hypothesis(table.terms[1:])


def test_pickle_omits_covariance_by_default():
    table = fit_table()
    restored = pickle.loads(pickle.dumps(table))
    assert_array_equal(restored.std_error, table.std_error)
    assert restored.aic == table.aic
    with pytest.raises(ValueError, match="store_statistics"):
        _ = restored.covariance
    with pytest.raises(ValueError, match="store_statistics"):
        restored.test_hypothesis(table.terms[1])
    assert_allclose(table.covariance, fit_statsmodels().cov_params(), rtol=RTOL)


@pytest.mark.parametrize("route", ["deepcopy", "store_statistics", "partial_fit"])
def test_copy_retains_covariance(route):
    if route == "deepcopy":
        table = copy.deepcopy(fit_table())
    else:
        if route == "partial_fit":
            model = GDLinearRegression().partial_fit(X, y)
        else:
            model = GDLinearRegression(store_statistics=True).fit(X, y)
        table = pickle.loads(pickle.dumps(compute_coefficient_table(model)))
    result = fit_statsmodels()
    assert_allclose(table.covariance, result.cov_params(), rtol=RTOL)
    assert_wald_test(table.test_hypothesis(table.terms[2:]), result, np.eye(4)[2:])


@weights
@pytest.mark.parametrize(
    ("container", "groups"),
    [
        (np.asarray, TWO_WAY_GROUPS),
        (np.asarray, pd.DataFrame(TWO_WAY_GROUPS).astype({0: str})),
        (sparse.csr_array, TWO_WAY_GROUPS),
        (lambda X: da.from_array(X, (70, -1)), TWO_WAY_GROUPS),
    ],
    ids=["array", "frame", "sparse", "dask"],
)
def test_two_way_clusters_equal_statsmodels(weight, container, groups):
    table = fit_table(container(X), weight=weight, cov_type="cluster", groups=groups)
    result = fit_statsmodels(
        weight, cov_type="cluster", cov_kwds={"groups": TWO_WAY_GROUPS}, use_t=True
    )
    assert_equals_statsmodels(table, result)
    assert_allclose(table.covariance, result.cov_params(), rtol=RTOL)
    assert_wald_test(table.test_hypothesis(table.terms[2:]), result, np.eye(4)[2:])


def test_groups_rejects_three_columns():
    groups = np.column_stack([TWO_WAY_GROUPS, ZIP_CODES])
    with pytest.raises(ValueError, match="groups"):
        fit_table(cov_type="cluster", groups=groups)


@pytest.mark.parametrize(
    ("row_count", "expected_lag"), [(30, 3), (99, 3), (100, 4), (1000, 6)]
)
def test_automatic_lag_equals_statsmodels(row_count, expected_lag):
    X, y = generate_linear_data(row_count, 2, noise=2)
    table = fit_table(X, y, cov_type="HAC", max_lag="auto")
    result = sm.OLS(y, sm.add_constant(X)).fit(
        cov_type="HAC", cov_kwds={"maxlags": expected_lag}, use_t=True
    )
    assert table.max_lag == expected_lag
    assert_equals_statsmodels(table, result)
    lag_lines = [line for line in str(table).splitlines() if "lag" in line]
    assert str(expected_lag) in " ".join(lag_lines)


@pytest.mark.parametrize("is_clustered", [False, True], ids=["nonrobust", "two-way"])
def test_joint_test_holds_its_level(is_clustered):
    """Under the null hypothesis, the rejection count is binomial."""
    replication_count = 150
    level = 0.1
    cluster_count = 30
    rng = np.random.default_rng(0)
    groups = np.indices((cluster_count, cluster_count)).reshape(2, -1).T
    options = {"cov_type": "cluster", "groups": groups} if is_clustered else {}
    rejection_count = 0
    for _ in range(replication_count):
        data = rng.normal(size=(len(groups), 3))
        if is_clustered:
            for codes in groups.T:
                data += 0.5 * rng.normal(size=(cluster_count, 3))[codes]
        table = fit_table(data[:, :2], data[:, 2], **options)
        rejection_count += table.test_hypothesis(table.terms[1:]).p_value < level
    lower, upper = stats.binom.interval(0.99, replication_count, level)
    assert lower <= rejection_count <= upper
