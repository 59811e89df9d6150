import pickle
import re
import tracemalloc
from unicodedata import normalize

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import preprocessing as peer
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, PoissonRegressor, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import FeatureUnion, Pipeline, make_pipeline, make_union
from sklearn.preprocessing import (
    FunctionTransformer,
    MinMaxScaler,
    OneHotEncoder,
    SplineTransformer,
)
from sklearn.svm import SVR

from sklearn_gdlr import (
    FeatureScaler,
    GDLinearRegression,
    PolynomialFeatures,
    fitted_equation,
)
from tests.helpers import generate_linear_data


@pytest.mark.parametrize(
    "scaler",
    [
        FeatureScaler(),
        FeatureScaler("max"),
        peer.StandardScaler(),
        peer.StandardScaler(with_mean=False),
        peer.StandardScaler(with_std=False),
        peer.MinMaxScaler((-2, 5)),
        peer.MaxAbsScaler(),
        peer.RobustScaler(),
        peer.RobustScaler(with_centering=False),
    ],
    ids=repr,
)
@pytest.mark.parametrize("expander", [PolynomialFeatures(3), peer.PolynomialFeatures()])
@pytest.mark.parametrize("order", [1, -1])
def test_equation_evaluate_equals_predict(scaler, expander, order):
    X, y = generate_linear_data(d=3, targets=2)
    X = X * [10, 1, 0.1] + 3
    steps = [clone(scaler), clone(expander)][::order]
    model = make_pipeline(*steps, GDLinearRegression()).fit(X, y)
    assert_allclose(fitted_equation(model).evaluate(X), model.predict(X), atol=1e-7)


def test_equation_recovers_coefficients_with_column_names():
    X = pd.DataFrame(10 + generate_linear_data(d=2)[0], columns=["width", "depth"])
    y = 80 + 2 * X["width"] + 0.5 * X["width"] * X["depth"]
    inner = make_pipeline(FeatureScaler(), "passthrough", PolynomialFeatures())
    search = GridSearchCV(make_pipeline(inner, GDLinearRegression()), {}).fit(X, y)
    equation = fitted_equation(search)
    assert equation.terms == ["width", "depth", "width²", "width·depth", "depth²"]
    assert_allclose(equation.coef, [2, 0, 0, 0.5, 0], atol=1e-9)
    assert str(equation) == "80 + 2·width + 0.5·width·depth"
    with pytest.raises(ValueError, match="same order"):
        equation.evaluate(X[["depth", "width"]])


def test_equation_text_format():
    X = pd.DataFrame({"a^2 {b}": [0, 1, 2, 4], "1": [1, 0, 0, 2]})
    y = np.column_stack([-X["a^2 {b}"] / 3 + 1e-9 * X["1"], 0 * X["1"]])
    equation = fitted_equation(GDLinearRegression(fit_intercept=False).fit(X, y))
    assert f"{equation:.2g}" == "y0 = -0.33·`a^2 {b}` + 1e-09·`1`\ny1 = 0"


def test_another_linear_regressor():
    X, y = generate_linear_data()
    model = make_pipeline(FeatureScaler(), Ridge()).fit(X, y)
    assert_allclose(fitted_equation(model).evaluate(X), model.predict(X))


@pytest.mark.parametrize("last", [PoissonRegressor(), PLSRegression(), SVR()])
def test_nonlinear_last_step_is_named(last):
    X, y = generate_linear_data()
    model = Pipeline([("first", FeatureScaler()), ("last", last)])
    with pytest.raises(NotFittedError):
        fitted_equation(model)
    with pytest.raises(ValueError, match="'last'"):
        fitted_equation(model.fit(X, np.abs(y)))


@pytest.mark.parametrize("order", [1, -1])
def test_text_precision_covers_cancellation(order):
    years = np.arange(1900.0, 2016)[:, None]
    y = np.sin(years[:, 0] / 20)
    steps = [FeatureScaler(), PolynomialFeatures(4)][::order]
    model = make_pipeline(*steps, GDLinearRegression()).fit(years, y)
    text = str(fitted_equation(model)).replace("·x0", " x0").replace("- ", "-")
    numbers = [
        float(word)
        for word in text.split()
        if word[-1] in "0123456789" and word != "x0"
    ]
    as_printed = np.polynomial.polynomial.polyval(years[:, 0], numbers)
    assert_allclose(as_printed, model.predict(years), atol=0.005)


def generate_frame(m=200, seed=0):
    X, y = generate_linear_data(m, 3, seed=seed)
    frame = pd.DataFrame(
        {"area": np.exp(X[:, 0]), "age": 30 + 9 * X[:, 1], "rooms": X[:, 2]}
    )
    frame.loc[::7, "age"] = np.nan
    return frame.assign(region=["north", "south", "a_b", "north"] * (m // 4)), np.exp(
        y / 4
    )


def evaluate_text(text, frame):
    """Evaluate an equation of raw or centered columns with Python's own parser."""
    code = re.sub(
        "[⁰¹²³⁴⁵⁶⁷⁸⁹]+", lambda power: "**" + normalize("NFKC", power[0]), text
    )
    return eval(code.replace("·", "*"), dict(frame.items()))


NUMERIC = ["area", "rooms"]
STEPS = {
    "encoder": lambda: [
        make_column_transformer(
            (OneHotEncoder(drop="first"), ["region"]), ("passthrough", NUMERIC)
        ),
        PolynomialFeatures(),
    ],
    "imputer": lambda: [
        make_column_transformer(
            (
                make_pipeline(FeatureScaler(), SimpleImputer(add_indicator=True)),
                slice(0, 3),
            )
        )
    ],
    "remainder": lambda: [
        make_column_transformer(
            ("drop", ["region"]), (SimpleImputer(), ["age"]), remainder=FeatureScaler()
        )
    ],
    "selector": lambda: [
        make_column_transformer((PolynomialFeatures(include_bias=False), NUMERIC)),
        SelectKBest(f_regression, k=3),
    ],
    "pca": lambda: [
        make_column_transformer((PolynomialFeatures(), NUMERIC)),
        PCA(3, whiten=True),
    ],
    "function": lambda: [
        make_column_transformer(
            (FunctionTransformer(np.log), ["area"]), ("passthrough", [2])
        )
    ],
    "spline": lambda: [
        make_column_transformer((FeatureScaler(), NUMERIC)),
        SplineTransformer(),
        FeatureScaler(),
    ],
    "union": lambda: [
        make_column_transformer(("passthrough", NUMERIC)),
        FeatureUnion(
            [
                ("a", "passthrough"),
                ("b", MinMaxScaler(clip=True)),
                ("c", "drop"),
                ("d", FunctionTransformer(np.sin)),
            ],
            transformer_weights={"a": 3},
        ),
    ],
    "sparse": lambda: [
        make_column_transformer(
            (OneHotEncoder(min_frequency=60), ["region"]),
            (SimpleImputer(), ["age"]),
            sparse_threshold=1,
        )
    ],
}
EXPECTED_TERMS = {
    "encoder": "rooms·[region = south]",
    "imputer": "[age is missing]",
    "remainder": "age",
    "selector": "area",
    "pca": "area·rooms",
    "function": "log(area)",
    "spline": "scaled_area_sp_0",
    "union": "sin(rooms)",
    "sparse": "[region = north]",
}


@pytest.mark.parametrize("kind", STEPS)
@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas])
@pytest.mark.parametrize("has_log_target", [False, True])
def test_real_pipelines(kind, container, has_log_target):
    (X, y), (new, _) = generate_frame(), generate_frame(40, seed=1)
    model = make_pipeline(*STEPS[kind](), GDLinearRegression())
    if has_log_target:
        model = TransformedTargetRegressor(model, func=np.log, inverse_func=np.exp)
    equation = pickle.loads(pickle.dumps(fitted_equation(model.fit(container(X), y))))
    expected = model.predict(container(new))
    model.fit(container(new), y[:40])
    assert_allclose(equation.evaluate(container(new)), expected, rtol=1e-9)
    assert EXPECTED_TERMS[kind] in equation.terms
    assert str(equation).startswith("log(y) = ") == has_log_target


@pytest.mark.parametrize(
    "regressor", [GDLinearRegression(), LinearRegression()], ids=repr
)
@pytest.mark.parametrize("degree", [1, 2, 3, 6, 23])
def test_evaluate_and_text_reproduce_predict_where_raw_terms_cancel(regressor, degree):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"lat": rng.uniform(47.2, 47.8, 900), "long": rng.uniform(-122.5, -121.7, 900)}
    )
    y = 1e5 * (np.sin(9 * X["lat"]) * np.cos(5 * X["long"]) + rng.normal(size=900) / 9)
    model = make_pipeline(FeatureScaler(), PolynomialFeatures(degree), regressor).fit(
        X, y
    )
    equation = fitted_equation(pickle.loads(pickle.dumps(model)))
    expected = model.predict(X)
    assert_allclose(equation.evaluate(X), expected, atol=1e-6 * y.std())
    assert_allclose(evaluate_text(str(equation), X), expected, atol=1e-3 * y.std())
    assert ("(lat - 47.5" in str(equation)) == (degree > 2)


def test_raw_cubic_in_years_from_another_regressor_has_enough_digits():
    X = pd.DataFrame({"year": np.arange(1900.0, 2016)})
    model = make_pipeline(
        PolynomialFeatures(3), FeatureScaler(), LinearRegression(tol=0)
    ).fit(X, np.sin(X["year"] / 20))
    assert_allclose(
        evaluate_text(str(fitted_equation(model)), X), model.predict(X), atol=1e-6
    )


def test_numerically_constant_column_preserves_intercept():
    X = pd.DataFrame({"a": [1, 2, 3, 4], "b": [0.3, 0.3, 0.1 + 0.2, 0.3]})
    assert (
        str(fitted_equation(GDLinearRegression().fit(X, 50 + 2 * X["a"]))) == "50 + 2·a"
    )


def test_assigned_coefficients():
    model = GDLinearRegression()
    model.coef_, model.intercept_ = np.array([2.0, -3.0]), 1.0
    equation = fitted_equation(model)
    assert (str(equation), equation.evaluate([[1, 1]])) == ("1 + 2·x0 - 3·x1", [0])
    assert equation.to_frame()["coef"].to_dict() == {"intercept": 1, "x0": 2, "x1": -3}


def test_memory_is_proportional_to_the_terms():
    X = sparse.random_array((100, 250), density=0.01, rng=0, format="csr")
    model = make_pipeline(PolynomialFeatures(), GDLinearRegression()).fit(
        X, np.arange(100)
    )
    tracemalloc.start()
    equation = fitted_equation(model)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1000 * len(equation.terms)
    assert_allclose(equation.evaluate(X), model.predict(X), atol=1e-9)


def test_latex_escapes_names():
    X = pd.DataFrame({"a_b": [1, 2, 4], r"\frac{$}": [0, 1, 0]})
    latex = fitted_equation(GDLinearRegression().fit(X, X @ [1e-5, -2]))._repr_latex_()
    assert (
        latex == r"$$\mathrm{y} = 1 \times 10^{-5} \cdot \mathrm{a\_b}"
        r" - 2 \cdot \mathrm{`\backslash frac\{\$\}`}$$"
    )


def test_unknown_function_is_not_assumed_to_keep_the_columns():
    X, y = generate_linear_data(d=2)
    branches = [
        ("a", FunctionTransformer(lambda Z: Z[:, ::-1])),
        ("b", FunctionTransformer(lambda Z: Z**2)),
    ]
    model = make_pipeline(FeatureUnion(branches), GDLinearRegression()).fit(X, y)
    equation = fitted_equation(model)
    assert equation.terms == ["f_0", "f_1", "f_0#4", "f_1#4"]
    assert_allclose(equation.evaluate(X), model.predict(X))


def test_two_imputers_of_one_column_give_distinct_terms():
    X, y = generate_linear_data(50, 1)
    X[::7] = np.nan
    imputers = make_union(SimpleImputer(), SimpleImputer(strategy="constant"))
    model = make_pipeline(imputers, GDLinearRegression()).fit(X, y)
    equation = fitted_equation(model)
    assert len(set(equation.terms)) == 2
    assert_allclose(equation.evaluate(X), model.predict(X))
