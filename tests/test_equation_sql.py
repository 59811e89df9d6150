"""Execute `Equation.to_sql` in SQLite and DuckDB, and compare it with `predict`."""

import pickle
import sqlite3
import sys
import warnings
from contextlib import closing
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import preprocessing
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import SimpleImputer
from sklearn.pipeline import FeatureUnion, make_pipeline, make_union
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    StandardScaler,
)

from sklearn_gdlr import (
    FeatureScaler,
    GDLinearRegression,
    PolynomialFeatures,
    fitted_equation,
)
from tests.fixtures.write_pickles import generate_data

NUMBERS = pd.DataFrame(
    np.random.default_rng(0).uniform(0.5, 3, (30, 3)), columns=["a", "b", "c"]
)
SPECIAL_TEXT = ["it's", 'a "b"', "back\\slash\\", "select", "größe 東京", "a.b -- ?"]
DUCKDB = duckdb.connect(config={"threads": 1})


def execute_sql(equation, X, dialect):
    query = f"SELECT {equation.to_sql(dialect)} FROM data"
    if dialect == "duckdb":
        DUCKDB.register("data", X)
        rows = DUCKDB.execute(query).fetchall()
    else:
        with closing(sqlite3.connect(":memory:")) as connection:
            X.to_sql("data", connection, index=False)
            rows = connection.execute(query).fetchall()
    return np.array(rows, dtype=float)[:, 0]


def assert_sql_equals(equation, X, expected):
    for dialect in ("sqlite", "duckdb"):
        assert_allclose(execute_sql(equation, X, dialect), expected, rtol=1e-9)


def predict_row(model, row):
    """Return the prediction, or NaN if `predict` rejects the row."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return model.predict(row)[0]
    except ValueError:
        return np.nan


def assert_sql_equals_predict(model, X, new_rows=None):
    expected = list(model.predict(X))
    if new_rows is not None:
        for index in range(len(new_rows)):
            expected.append(predict_row(model, new_rows.iloc[[index]]))
        X = pd.concat([X, new_rows], ignore_index=True)
    assert_sql_equals(fitted_equation(model), X, expected)


def fit_pipeline(X, *steps):
    y = np.random.default_rng(1).normal(10, 1, len(X))
    return make_pipeline(*steps, GDLinearRegression(l2_regularization=0.1)).fit(X, y)


@pytest.mark.parametrize(
    "steps",
    [
        [FeatureScaler(), PolynomialFeatures(), PCA(4)],
        [MinMaxScaler((-1, 2), clip=True)],
        [MaxAbsScaler(clip=True), SimpleImputer()],
        [StandardScaler(), SimpleImputer(strategy="constant", fill_value=2)],
        [
            SimpleImputer(),
            FunctionTransformer(np.log),
            StandardScaler(),
            PolynomialFeatures(),
        ],
        [FunctionTransformer(np.log), SimpleImputer()],
        [PolynomialFeatures(), SimpleImputer()],
        [preprocessing.PolynomialFeatures(), FunctionTransformer(np.sin)],
        [PCA(2, whiten=True), FunctionTransformer(np.tanh)],
        [SimpleImputer(), SelectKBest(f_regression, k=2), FunctionTransformer(np.cos)],
        [
            make_column_transformer(
                (SimpleImputer(), ["b"]), ("drop", ["c"]), remainder="passthrough"
            ),
            FeatureUnion(
                [("pca", PCA(1)), ("raw", "passthrough")],
                transformer_weights={"pca": -2},
            ),
            FunctionTransformer(np.square),
        ],
    ],
)
def test_chained_steps(steps):
    new_rows = pd.DataFrame({"a": [np.nan, 9, 0, -4.0], "b": [1, np.nan, 1, 1], "c": 2})
    assert_sql_equals_predict(fit_pipeline(NUMBERS, *steps), NUMBERS, new_rows)


@pytest.mark.parametrize("unit", [1, 1e-11])
def test_numpy_functions(unit):
    names = "log log1p log2 log10 exp exp2 expm1 sqrt square abs fabs reciprocal sin"
    names += " cos tan arctan sinh cosh tanh arcsinh floor ceil negative"
    if unit != 1:
        names = "log1p expm1"
    branches = [FunctionTransformer(getattr(np, name)) for name in names.split()]
    X = NUMBERS[["a"]] * unit
    model = fit_pipeline(X, make_union(*branches), StandardScaler())
    assert_sql_equals_predict(model, X, pd.DataFrame({"a": [0, -1, np.nan]}))


@pytest.mark.parametrize("strategy", ["mean", "most_frequent", "constant"])
@pytest.mark.parametrize("marker", [np.nan, -1])
def test_numeric_imputer_with_indicators(strategy, marker):
    X = pd.DataFrame({"a": [1, 2, marker, 2, 7], "b": [3, 4, 5, 5, 9]})
    imputer = SimpleImputer(missing_values=marker, strategy=strategy)
    imputer.set_params(add_indicator=True)
    new_rows = pd.DataFrame({"a": [np.nan, 1], "b": [1, marker]})
    assert_sql_equals_predict(fit_pipeline(X, imputer), X, new_rows)


def test_imputer_replaces_nan_stored_in_duckdb():
    model = fit_pipeline(NUMBERS[["a"]], SimpleImputer())
    sql = fitted_equation(model).to_sql()
    (row,) = DUCKDB.execute(f"SELECT {sql} FROM (SELECT 'NaN'::DOUBLE AS a)").fetchall()
    assert_allclose(row, model.predict(pd.DataFrame({"a": [np.nan]})), rtol=1e-9)


@pytest.mark.parametrize("dtype", ["str", "category"])
@pytest.mark.parametrize("marker", [np.nan, "?"])
def test_text_imputer(marker, dtype):
    X = pd.DataFrame({"a": ["x", "y", marker, "x"]}, dtype=dtype)
    imputer = SimpleImputer(missing_values=marker, strategy="constant")
    imputer.set_params(fill_value="n'a", add_indicator=True)
    assert_sql_equals_predict(fit_pipeline(X, imputer, OneHotEncoder()), X)


@pytest.mark.parametrize("unknown", ["error", "ignore", "infrequent_if_exist", "warn"])
@pytest.mark.parametrize("drop", [None, "first"])
@pytest.mark.parametrize("min_frequency", [None, 2])
def test_one_hot_options(unknown, drop, min_frequency):
    X = pd.DataFrame({"a": ["a", "b", "b", "c", "c", None], "b": [*"xxxyyy"]})
    new_rows = pd.DataFrame({"a": ["new", "b", "b"], "b": ["x", "new", None]})
    encoder = OneHotEncoder(
        handle_unknown=unknown, drop=drop, min_frequency=min_frequency
    )
    assert_sql_equals_predict(fit_pipeline(X, encoder), X, new_rows)


@pytest.mark.parametrize(
    "values",
    [
        SPECIAL_TEXT,
        [True, False],
        [2**62, 2**62 + 1, -3],
        [0.1, 0.1 + 0.2, -2.5, np.nan],
    ],
)
def test_category_types(values):
    X = pd.DataFrame({"a": values * 2})
    assert_sql_equals_predict(fit_pipeline(X, OneHotEncoder()), X)


@pytest.mark.parametrize(
    "options",
    [
        {"encoded_missing_value": -2},
        {"handle_unknown": "use_encoded_value", "unknown_value": -1},
    ],
)
def test_ordinal_encoder(options):
    X = pd.DataFrame({"a": ["x", "y", "z", None, "x"]})
    model = fit_pipeline(X, OrdinalEncoder(**options), SimpleImputer())
    assert_sql_equals_predict(model, X, pd.DataFrame({"a": ["new"]}))


def test_imputer_and_encoder_on_mixed_types():
    X = pd.DataFrame(
        {
            "text": ["x", "y", np.nan, "x"],
            "flag": [True, False, True, True],
            "count": [1, 2, 2, 5],
            "size": [0.5, np.nan, 0.5, 1.5],
        }
    )
    imputer = SimpleImputer(strategy="most_frequent", add_indicator=True)
    assert_sql_equals_predict(fit_pipeline(X, imputer, OneHotEncoder()), X)


def test_array_columns_are_named_by_index():
    values = NUMBERS.to_numpy()
    model = fit_pipeline(values)
    X = pd.DataFrame(values).add_prefix("x")
    assert_sql_equals(fitted_equation(model), X, model.predict(values))


def test_integer_labels_are_column_names():
    X = NUMBERS.set_axis([7, 8, 9], axis=1)
    model = fit_pipeline(X)
    assert_sql_equals(fitted_equation(model), X.rename(columns=str), model.predict(X))


def test_special_column_names():
    values = np.random.default_rng(0).normal(size=(20, len(SPECIAL_TEXT)))
    X = pd.DataFrame(values, columns=SPECIAL_TEXT)
    assert_sql_equals_predict(fit_pipeline(X), X)


def test_large_integers_and_centered_terms():
    X = pd.DataFrame({"year": np.arange(1990, 2020), "size": np.arange(30) ** 2 << 50})
    model = fit_pipeline(X, StandardScaler(), PolynomialFeatures(degree=4))
    assert "(year - " in str(fitted_equation(model))
    assert_sql_equals_predict(model, X)


def test_thousands_of_terms():
    values = np.random.default_rng(0).normal(size=(5, 63))
    X = pd.DataFrame(values).add_prefix("column")
    model = fit_pipeline(X, PolynomialFeatures())
    assert len(fitted_equation(model).terms) > 2000
    assert_sql_equals_predict(model, X)


@pytest.mark.parametrize(
    "transformer",
    [
        FunctionTransformer(np.log1p, np.expm1),
        make_pipeline(FunctionTransformer(np.log, np.exp), MinMaxScaler()),
    ],
)
def test_target_transform(transformer):
    model = TransformedTargetRegressor(GDLinearRegression(), transformer=transformer)
    model.fit(NUMBERS, NUMBERS.prod(axis=1))
    assert_sql_equals_predict(model, NUMBERS)


def load_fixture(name):
    return pickle.loads((Path(__file__).parent / "fixtures" / name).read_bytes())


@pytest.mark.parametrize("name", ["format_1.pickle", "format_2.pickle"])
def test_stored_equations(name):
    stored = load_fixture(name)
    X, _ = generate_data()
    assert_sql_equals(stored["equation"], X, stored["records"]["pipeline"]["output"])


def test_to_sql_rejects_stored_spline_equation():
    equation, _ = load_fixture("format_2.pickle")["opaque equation"]
    with pytest.raises(ValueError, match="SplineTransformer has no SQL form"):
        equation.to_sql()


class DoublingScaler(StandardScaler):
    def transform(self, X):
        return 2 * super().transform(X)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (preprocessing.Normalizer(), "Normalizer has no SQL form"),
        (DoublingScaler(), r"DoublingScaler .* overrides transform"),
        (FunctionTransformer(np.sign), r"FunctionTransformer\(sign\)"),
        (FunctionTransformer(partial(np.round, decimals=1)), "FunctionTransformer"),
        (OrdinalEncoder(max_categories=3), "infrequent categories"),
        (make_union(StandardScaler(copy=False), PCA()), "in place"),
    ],
)
def test_to_sql_rejects_unsupported_steps(step, message):
    equation = fitted_equation(fit_pipeline(NUMBERS.copy(), step))
    with pytest.raises(ValueError, match=message):
        equation.to_sql()


def test_to_sql_rejects_none_that_the_imputer_keeps():
    X = pd.DataFrame({"a": ["x", None, "y"]}, dtype=object)
    model = fit_pipeline(X, SimpleImputer(strategy="constant"), OneHotEncoder())
    with pytest.raises(ValueError, match="distinguishes None from NaN"):
        fitted_equation(model).to_sql()


def test_to_sql_rejects_names_that_differ_only_in_case():
    model = fit_pipeline(NUMBERS.rename(columns={"b": "A"}))
    with pytest.raises(ValueError, match="'a' and 'A' have the same name"):
        fitted_equation(model).to_sql()


@pytest.mark.parametrize("dialect", ["duck", "", None])
def test_to_sql_rejects_unknown_dialects(dialect):
    with pytest.raises(ValueError, match=f"dialect must .* got {dialect!r}"):
        fitted_equation(fit_pipeline(NUMBERS)).to_sql(dialect)


def test_to_sql_rejects_several_targets():
    model = GDLinearRegression().fit(NUMBERS, NUMBERS)
    with pytest.raises(ValueError, match="has 3 targets"):
        fitted_equation(model).to_sql()


def test_missing_sqlglot_error_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "sqlglot", None)
    with pytest.raises(ImportError, match=r"pip install 'sklearn-gdlr\[sql\]'"):
        fitted_equation(fit_pipeline(NUMBERS)).to_sql()
