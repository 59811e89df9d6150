"""Standard errors and intervals, against statsmodels, NIST and simulations."""

import json
import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from sklearn_gdlr import (
    FeatureScaler,
    GDHuberRegression,
    GDLinearRegression,
    GDLinearRegressionCV,
    PolynomialFeatures,
    compute_coefficient_table,
    merge_estimators,
    predict_interval,
)
from tests.helpers import TABLES, generate_linear_data, get_data_path, load_table
from tests.reference import compute_exact_standard_errors

X, y = generate_linear_data(120, 3, noise=2)
X = X * [1, 30, 0.1] + [0, 100, 5]
WEIGHT = np.arange(120) % 3


def get_options(cov_type, row_count):
    """Return equivalent arguments for this package and for statsmodels."""
    groups = np.arange(row_count) * 7 % 23
    own, peer = {
        "cluster": ({"groups": groups}, {"groups": groups}),
        "HAC": ({"max_lag": 4}, {"maxlags": 4}),
    }.get(cov_type, ({}, None))
    return own | {"cov_type": cov_type}, {
        "cov_type": cov_type,
        "cov_kwds": peer,
        "use_t": True,
    }


def assert_equals_statsmodels(table, result, rtol=1e-9):
    pairs = {
        "coef": result.params,
        "std_error": result.bse,
        "t_statistic": result.tvalues,
        "ci_lower": np.asarray(result.conf_int())[:, 0],
        "ci_upper": np.asarray(result.conf_int())[:, 1],
        "n_samples": result.nobs,
        "r2": result.rsquared,
        "adjusted_r2": result.rsquared_adj,
        "residual_std": np.sqrt(result.scale),
        "f_statistic": result.fvalue,
    }
    for name, expected in pairs.items():
        assert_allclose(getattr(table, name), expected, rtol=rtol, err_msg=name)
    assert_allclose(
        [*table.p_value, table.f_p_value], [*result.pvalues, result.f_pvalue], atol=rtol
    )


cov_types = pytest.mark.parametrize("cov_type", ["nonrobust", "HC3", "cluster", "HAC"])


@cov_types
@pytest.mark.parametrize(
    "container",
    [np.asarray, sparse.csr_array, lambda X: da.from_array(X, ((50, 2, 68), -1))],
)
@pytest.mark.parametrize("design", ["intercept", "none", "column of ones"])
@pytest.mark.parametrize("weight", [None, 1.0 + WEIGHT], ids=["unweighted", "weighted"])
def test_equals_statsmodels(cov_type, container, design, weight):
    own, peer = get_options(cov_type, 120)
    full = X if design == "none" else sm.add_constant(X)
    features = container(X if design == "intercept" else full)
    model = GDLinearRegression(fit_intercept=design == "intercept").fit(
        features, y, weight
    )
    table = compute_coefficient_table(
        model, features, y, weight, weight_type="precision", **own
    )
    assert_equals_statsmodels(
        table, sm.WLS(y, full, 1.0 if weight is None else weight).fit(**peer)
    )


@cov_types
@pytest.mark.parametrize("name", TABLES)
def test_scaler_pipeline_on_real_tables(cov_type, name):
    X, y = load_table(name)
    X = X.drop(columns=["id", "sqft_above"], errors="ignore")
    own, peer = get_options(cov_type, len(y))
    table = compute_coefficient_table(
        make_pipeline(FeatureScaler(), GDLinearRegression()).fit(X, y), X, y, **own
    )
    result = sm.OLS(y, sm.add_constant((X - X.mean()) / X.std())).fit(**peer)
    assert_allclose(table.std_error[1:] * X.std(), result.bse[1:], rtol=1e-8)
    assert_allclose(
        table.vif[1:], np.linalg.inv(np.atleast_2d(X.corr())).diagonal(), rtol=1e-8
    )


@cov_types
@pytest.mark.usefixtures("use_two_threads")
def test_many_blocks(cov_type):
    X, y = generate_linear_data(90_000, 5)
    own, peer = get_options(cov_type, len(y))
    table = compute_coefficient_table(GDLinearRegression().fit(X, y), X, y, **own)
    assert_equals_statsmodels(table, sm.OLS(y, sm.add_constant(X)).fit(**peer))


def test_table_from_streamed_merged_and_dask_statistics():
    halves = [(X[:50], y[:50]), (X[50:], y[50:])]
    models = [
        GDLinearRegression().partial_fit(*halves[0]).partial_fit(*halves[1]),
        merge_estimators([GDLinearRegression().fit(*half) for half in halves]),
        GDLinearRegression().fit(da.from_array(X, (40, 3)), y),
        GridSearchCV(
            make_pipeline(FeatureScaler(), PCA(), GDLinearRegression()), {}
        ).fit(X, y),
    ]
    for model in models:
        assert_equals_statsmodels(
            compute_coefficient_table(model), sm.OLS(y, sm.add_constant(X)).fit()
        )


@cov_types
def test_frequency_weights_give_the_table_of_repeated_rows(cov_type):
    own, peer = get_options(cov_type, 120)
    model = GDLinearRegression().fit(X, y, WEIGHT)
    table = compute_coefficient_table(
        model, X, y, WEIGHT, weight_type="frequency", **own
    )
    if cov_type == "cluster":
        peer["cov_kwds"] = {"groups": own["groups"].repeat(WEIGHT)}
    assert_equals_statsmodels(
        table,
        sm.OLS(y.repeat(WEIGHT), sm.add_constant(X.repeat(WEIGHT, 0))).fit(**peer),
    )


def test_zero_weight_cluster_is_ignored():
    x = np.arange(1.0, 9)[:, None]
    y = [1, 3, 2, 5, 4, 8, 6, 9]
    weight = [1] * 6 + [0] * 2
    options = {
        "cov_type": "cluster",
        "groups": list("aabbccdd"),
        "weight_type": "precision",
    }
    table = compute_coefficient_table(
        GDLinearRegression().fit(x, y, weight), x, y, weight, **options
    )
    assert table.std_error.round(4).tolist() == [0.8344, 0.1560]


@cov_types
def test_table_is_invariant_to_feature_offset(cov_type):
    own, _ = get_options(cov_type, 120)
    tables = [
        compute_coefficient_table(GDLinearRegression().fit(Z, y), Z, y, **own)
        for Z in (X, X + 1.7e9)
    ]
    assert_allclose(tables[0].std_error[1:], tables[1].std_error[1:], rtol=1e-5)


@pytest.mark.parametrize(
    "name",
    [
        "Norris",
        "Pontius",
        "NoInt1",
        "NoInt2",
        "Filip",
        "Longley",
        "Wampler3",
        "Wampler4",
        "Wampler5",
    ],
)
def test_nist_standard_errors(name):
    case = json.loads(get_data_path("nist_strd.json").read_text())[name]
    X, y = np.array(case["x"]), np.array(case["y"])
    X = X ** np.arange(1, case["degree"] + 1) if X.shape[1] == 1 else X
    certified = np.array(case["certified_sd"], dtype=float)
    table = compute_coefficient_table(
        GDLinearRegression(fit_intercept=case["intercept"]).fit(X, y)
    )
    ceiling = np.abs(
        compute_exact_standard_errors(X, y, case["intercept"]) / certified - 1
    ).max()
    assert_allclose(table.std_error, certified, rtol=max(1e-10, 2 * ceiling))


@cov_types
def test_intervals_cover_95_percent(cov_type):
    rng, hits, m = np.random.default_rng(0), [], 2000
    groups = np.arange(m) // 10
    options = {"cluster": {"groups": groups}, "HAC": {"max_lag": 10}}.get(cov_type, {})
    for _ in range(1000):
        x, noise = rng.normal(size=(2, m + 1))
        x, noise = {
            "nonrobust": (x[:m], noise[:m]),
            "HC3": (x[:m], (noise * x)[:m]),
            "cluster": (x[groups], noise[groups] + rng.normal(size=m)),
            "HAC": (x[1:] + x[:-1], noise[1:] + noise[:-1]),
        }[cov_type]
        data = x[:, None], 2 * x + noise
        table = compute_coefficient_table(
            GDLinearRegression().fit(*data), *data, cov_type=cov_type, **options
        )
        hits.append(table.ci_lower[1] < 2 < table.ci_upper[1])
    assert 0.929 < np.mean(hits) < 0.971  # three standard errors


@pytest.mark.parametrize(
    "container", [np.asarray, sparse.csr_array, lambda X: da.from_array(X, (7, -1))]
)
@pytest.mark.parametrize("weight", [None, 1.0 + WEIGHT], ids=["unweighted", "weighted"])
def test_predict_interval_equals_statsmodels(container, weight):
    new, model = 1.2 * X[:20], GDLinearRegression().fit(X, y, weight)
    result = sm.WLS(y, sm.add_constant(X), 1.0 if weight is None else weight).fit()
    expected = result.get_prediction(sm.add_constant(new), weights=np.ones(20))
    for interval_type in ("prediction", "confidence"):
        options = {
            "interval_type": interval_type,
            "weight_type": "precision",
            "sample_weight": 1,
            "confidence_level": 0.9,
        }
        bounds = np.transpose(predict_interval(model, container(new), **options))
        assert_allclose(
            bounds, expected.conf_int(interval_type == "prediction", 0.1), rtol=1e-10
        )
    if weight is None:
        assert_allclose(
            model.predict(container(new), return_std=True)[1], expected.se_obs
        )
    else:
        with pytest.raises(ValueError, match="predict_interval"):
            model.predict(new, return_std=True)


@pytest.mark.parametrize(
    ("func", "inverse"), [(np.log, np.exp), (np.negative, np.negative)]
)
def test_transformed_target(func, inverse):
    options = {"func": func, "inverse_func": inverse}
    model = TransformedTargetRegressor(GDLinearRegression(), **options).fit(
        X, inverse(y)
    )
    plain = GDLinearRegression().fit(X, y)
    assert_allclose(
        predict_interval(model, X), np.sort(inverse(predict_interval(plain, X)), axis=0)
    )
    tables = (
        compute_coefficient_table(m, X, t, cov_type="HC3")
        for m, t in [(model, inverse(y)), (plain, y)]
    )
    assert_allclose(*(table.std_error for table in tables))
    with pytest.raises(ValueError, match="would not bound the mean"):
        predict_interval(model, X, interval_type="confidence")


def test_polynomial_terms_are_in_raw_units():
    model = make_pipeline(
        FeatureScaler(), PolynomialFeatures(), GDLinearRegression()
    ).fit(X[:, :2], y)
    table = compute_coefficient_table(model)
    assert table.terms == ["intercept", "x0", "x1", "x0²", "x0·x1", "x1²"]
    assert_equals_statsmodels(
        table, sm.OLS(y, PolynomialFeatures().fit_transform(X[:, :2])).fit(), 1e-7
    )


@pytest.mark.parametrize(
    "steps", [[], [FeatureScaler()], [FeatureScaler(), PCA()]], ids=repr
)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.filterwarnings("ignore::sklearn_gdlr.AmbiguousRankWarning")
def test_only_dependent_columns_have_nan_standard_errors(steps, dtype):
    frame = (
        pd.DataFrame(X, columns=list("abc"))
        .assign(total=X[:, 0] + X[:, 1])
        .astype(dtype)
    )
    table = compute_coefficient_table(
        make_pipeline(*steps, GDLinearRegression()).fit(frame, y)
    )
    expected = sm.OLS(y, sm.add_constant(X)).fit()
    assert (
        np.isnan(table.coef).tolist()
        == np.isnan(table.p_value).tolist()
        == [0, 1, 1, 0, 1]
    )
    assert_allclose(table.std_error[[0, 3]], expected.bse[[0, 3]], rtol=1e-4)
    assert "dependent: a, b, total" in str(table)


def test_categories():
    frame = pd.DataFrame({"x": X[:, 0], "town": ["a", "b"] * 59 + ["a", "c"]})

    def fit_encoded(**options):
        encoder = make_column_transformer(
            (OneHotEncoder(**options), ["town"]), remainder="passthrough"
        )
        return make_pipeline(encoder, GDLinearRegression()).fit(frame, y)

    table = compute_coefficient_table(
        fit_encoded(drop="first"), frame, y, cov_type="HC3"
    )
    assert table.to_frame()["std_error"].isna().to_dict() == {
        "intercept": False,
        "x": False,
        "[town = b]": False,
        "[town = c]": True,
    }
    model = fit_encoded(handle_unknown="ignore")
    design = pd.get_dummies(frame, dtype=float)
    slope_error = sm.OLS(y, design).fit().bse["x"]
    assert_allclose(
        compute_coefficient_table(model).std_error,
        [np.nan, slope_error, np.nan, np.nan, np.nan],
    )
    with pytest.warns(UserWarning, match="unknown category"):
        lower, _ = predict_interval(
            model, pd.DataFrame({"x": [0, 0], "town": ["b", "z"]})
        )
    assert np.isnan(lower).tolist() == [False, True]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (GDLinearRegression(l1_regularization=0.1), "l1_regularization=0.1"),
        (GDLinearRegression(l2_regularization=1), "l2_regularization=1"),
        (GDLinearRegression(positive=True), "positive=True"),
        (GDLinearRegression(coef_bounds=(0, 1)), "coef_bounds"),
        (GDLinearRegression(half_life=50), "half_life=50"),
        (GDLinearRegression(1e-5, tol=None), "not converged"),
        (GDLinearRegression(solver="batch", tol=9), "not converged closely"),
        (GDLinearRegressionCV(), "GDLinearRegressionCV"),
        (GDHuberRegression(), "Huber"),
    ],
    ids=repr,
)
def test_unsupported_models_are_rejected(model, message):
    model.fit(X, y)
    for function in (compute_coefficient_table, lambda m: predict_interval(m, X)):
        with pytest.raises(ValueError, match=message):
            function(model)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"cov_type": "HC3"}, "requires both X and y"),
        ({"cov_type": "HC9"}, "cov_type must be"),
        ({"X": X, "y": y, "cov_type": "cluster"}, "groups and cov_type='cluster'"),
        ({"max_lag": 3}, "max_lag and cov_type='HAC'"),
        (
            {"X": X, "y": y, "cov_type": "cluster", "groups": [0] * 120},
            "at least 2 clusters",
        ),
        (
            {"X": X, "y": y, "cov_type": "cluster", "groups": [None, "a"] * 60},
            "missing",
        ),
        ({"X": X[:60], "y": y[:60]}, "Pass the X, y and sample_weight of the fit"),
        ({"X": X, "y": y, "sample_weight": WEIGHT}, "'frequency' if.*'precision' if"),
        ({"confidence_level": 95}, "between 0 and 1"),
    ],
)
def test_invalid_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        compute_coefficient_table(GDLinearRegression().fit(X, y), **arguments)


def test_missing_statistics_or_degrees_of_freedom():
    model = pickle.loads(pickle.dumps(GDLinearRegression().fit(X, y)))
    with pytest.raises(ValueError, match="store_statistics=True"):
        compute_coefficient_table(model)
    assert compute_coefficient_table(model, X, y).n_samples == 120
    with pytest.raises(ValueError, match="no degrees of freedom"):
        compute_coefficient_table(model.fit(X[:4], y[:4]))


def test_term_names_remain_strings():
    frame = pd.DataFrame(X, columns=["<b>bold</b>", "$a$", "two\nlines"])
    table = compute_coefficient_table(GDLinearRegression().fit(frame, y))
    assert list(table.to_frame().index) == ["intercept", *frame.columns]
    assert len({len(line) for line in str(table).splitlines()[2:5]}) == 1
    assert "&lt;b&gt;bold" in table._repr_html_()
    assert "$a$" not in table._repr_html_()


def test_cluster_indicators_have_no_clustered_standard_error():
    groups = np.arange(120) % 6
    design = np.column_stack([X, np.eye(6)[groups, 1:]])
    model = GDLinearRegression().fit(design, y)
    table = compute_coefficient_table(
        model, design, y, cov_type="cluster", groups=groups
    )
    result = sm.OLS(y, sm.add_constant(design)).fit(
        cov_type="cluster", cov_kwds={"groups": groups}
    )
    assert_allclose(table.std_error[1:4], result.bse[1:4])
    assert np.isnan(table.std_error).tolist() == [1, 0, 0, 0, 1, 1, 1, 1, 1]
    assert "a cluster that has a parameter of its own" in str(table)


def test_interval_that_overflows_is_infinite():
    model = GDLinearRegression().fit(*generate_linear_data(d=1))
    assert np.isinf(predict_interval(model, [[1e160]])).all()


def test_table_rejects_target_count_mismatch():
    X, y = generate_linear_data()
    with pytest.raises(ValueError, match="y has 2 targets"):
        compute_coefficient_table(GDLinearRegression().fit(X, y), X, np.c_[y, y])


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("column", [0, 1])
def test_lazy_std_rejects_a_non_finite_value_in_any_column(value, column):
    X, y = generate_linear_data(d=2)
    X[:, 1] = 5
    for features in (X, X[:, :1] ** [1, 2]):
        model, rows = GDLinearRegression().fit(features, y), features.copy()
        rows[3, column] = value
        _, std = model.predict(da.from_array(rows), return_std=True)
        with pytest.raises(ValueError, match=r"NaN|infinity"):
            std.compute()
