"""Equations through subclasses, in-place steps and nested meta-estimators."""

import pickle
import tracemalloc
from copy import copy, deepcopy
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import preprocessing as peer
from sklearn.base import clone
from sklearn.compose import (
    ColumnTransformer,
    TransformedTargetRegressor,
    make_column_transformer,
)
from sklearn.decomposition import PCA, KernelPCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectFromModel, VarianceThreshold
from sklearn.frozen import FrozenEstimator
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import FeatureUnion, Pipeline, make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, SplineTransformer, StandardScaler
from sklearn.svm import SVR

from sklearn_gdlr import (
    FeatureScaler,
    GDLinearRegression,
    PolynomialFeatures,
    fitted_equation,
)
from sklearn_gdlr._symbolic.pipelines import split_model, transform_target

X = np.random.default_rng(0).uniform(1, 3, size=(40, 3))
Y = np.sin(X).sum(axis=1)
X.flags.writeable = False
Y.flags.writeable = False


def override_method(base, method="transform"):
    def call_method(self, X, *args, **kwargs):
        return np.tanh(getattr(base, method)(self, X, *args, **kwargs))

    return type(f"Custom{base.__name__}", (base,), {method: call_method})


def halve_in_place(values):
    values /= 2
    return values


def fit_pipeline(*steps):
    return make_pipeline(*map(clone, steps), Ridge()).fit(X.copy(), Y.copy())


def assert_matches_predict(model, rows=X):
    equation = fitted_equation(model)
    argument = rows.copy()
    expected = model.predict(rows.copy())
    assert_allclose(equation.evaluate(argument), expected, rtol=1e-9, strict=True)
    assert_array_equal(argument, rows)
    return equation


SCALERS = [FeatureScaler, StandardScaler, peer.MinMaxScaler, peer.RobustScaler]
OVERRIDDEN_STEPS = [
    *(override_method(base)() for base in SCALERS),
    override_method(PolynomialFeatures)(),
    override_method(peer.PolynomialFeatures)(),
    override_method(SimpleImputer)(),
    override_method(FunctionTransformer)(),
    override_method(PCA)(),
    override_method(PCA, "_transform")(),
    override_method(VarianceThreshold, "_transform")(),
    override_method(Pipeline)([("scaler", StandardScaler())]),
    override_method(FeatureUnion)([("scaler", StandardScaler())]),
    override_method(FeatureUnion, "_hstack")([("scaler", StandardScaler())]),
    override_method(ColumnTransformer)([("scaler", StandardScaler(), [0])]),
]
IN_PLACE_STEPS = [
    StandardScaler(copy=False),
    peer.MinMaxScaler(copy=False),
    FunctionTransformer(halve_in_place),
]


@pytest.mark.parametrize("step", OVERRIDDEN_STEPS, ids=lambda step: type(step).__name__)
def test_overridden_step_is_opaque(step):
    equation = assert_matches_predict(fit_pipeline(step))
    assert all(type(step).__name__ in term for term in equation.terms)


def test_instance_override_is_opaque():
    model = fit_pipeline(StandardScaler())
    model[0].transform = np.log
    assert_matches_predict(model)


def test_override_may_change_the_column_count():
    class SquaringScaler(StandardScaler):
        def transform(self, X):
            return np.hstack([super().transform(X), X**2])

    assert_matches_predict(fit_pipeline(SquaringScaler()))
    with pytest.raises(ValueError, match="FeatureUnion names 6 outputs"):
        fitted_equation(fit_pipeline(make_union(SquaringScaler(), PCA())))


def test_subclass_that_overrides_only_fit_is_multiplied_out():
    class SubsampleScaler(StandardScaler):
        def fit(self, X, y=None):
            return super().fit(X[::2])

    equation = assert_matches_predict(fit_pipeline(SubsampleScaler()))
    assert equation.terms == ["x0", "x1", "x2"]


@pytest.mark.parametrize(
    "model",
    [
        override_method(GDLinearRegression, "predict")(),
        override_method(LinearRegression, "_decision_function")(),
        override_method(Pipeline, "predict")([("ridge", Ridge())]),
        override_method(TransformedTargetRegressor, "predict")(),
        override_method(GridSearchCV, "predict")(Ridge(), {}),
    ],
    ids=lambda model: type(model).__name__,
)
def test_overridden_predict_is_rejected(model):
    with pytest.raises(ValueError, match=f"{type(model).__name__} overrides"):
        fitted_equation(model.fit(X, Y))


@pytest.mark.parametrize("step", IN_PLACE_STEPS, ids=lambda step: type(step).__name__)
def test_in_place_step_matches_predict_and_keeps_the_input(step):
    splines = make_column_transformer(
        (SplineTransformer(), [0]), (SplineTransformer(), [1])
    )
    slices = make_column_transformer((step, slice(0, 2)), ("passthrough", [1, 2]))
    for steps in [(step, splines), (make_union(step, PCA()),), (slices,)]:
        model = fit_pipeline(*steps)
        assert_matches_predict(model)
        argument = X.copy()
        split_model(model).transform_features(argument)
        assert_array_equal(argument, X)


@pytest.mark.parametrize("inverse", [False, True])
def test_transform_target_keeps_the_input(inverse):
    argument = Y.copy()
    scaler = StandardScaler(copy=False).fit(Y[:, None])
    transform_target([scaler], argument, inverse=inverse)
    assert_array_equal(argument, Y)


def test_nested_meta_estimators_are_unwrapped():
    inner = GridSearchCV(make_pipeline(StandardScaler(), LinearRegression()), {}, cv=2)
    outer = GridSearchCV(inner, {}, cv=2).fit(X, Y)
    equation = assert_matches_predict(FrozenEstimator(FrozenEstimator(outer)))
    assert_allclose(equation.coef, LinearRegression().fit(X, Y).coef_)


def test_text_vectorizer_needs_a_column_transformer():
    frame = pd.DataFrame({"note": ["red car", "blue car", "red bus", "old note"] * 10})
    columns = make_column_transformer((TfidfVectorizer(), "note"))
    model = make_pipeline(columns, GDLinearRegression()).fit(frame, Y)
    equation = assert_matches_predict(model, frame)
    assert pickle.loads(pickle.dumps(equation)).terms == equation.terms
    model = make_pipeline(TfidfVectorizer(), Ridge()).fit(frame["note"], Y)
    with pytest.raises(ValueError, match=r"TfidfVectorizer.*ColumnTransformer"):
        fitted_equation(model)


@pytest.mark.parametrize("expander", [PolynomialFeatures, peer.PolynomialFeatures])
@pytest.mark.parametrize("rows", [X, pd.DataFrame(X, columns=list("abc"))])
def test_degree_zero_gives_the_mean(expander, rows):
    model = make_pipeline(expander(0), GDLinearRegression()).fit(rows, Y)
    assert str(assert_matches_predict(model, rows)) == f"{Y.mean():.6g}"


@pytest.mark.parametrize("component_count", [1, 2, 3])
def test_target_transformed_by_pca(component_count):
    model = TransformedTargetRegressor(
        GDLinearRegression(), transformer=PCA(component_count), check_inverse=False
    )
    equation = assert_matches_predict(model.fit(X, X**2))
    assert str(equation).startswith("PCA(y)[0] = ")


@pytest.mark.parametrize(
    ("step", "name"),
    [
        (KNNImputer(), "KNNImputer"),
        (peer.QuantileTransformer(n_quantiles=40), "QuantileTransformer"),
        (KernelPCA(2), "KernelPCA"),
        (Nystroem(n_components=5, random_state=0), "Nystroem"),
        (make_column_transformer((KNNImputer(), [0, 1])), "KNNImputer"),
        (SelectFromModel(SVR(kernel="linear")), "SVR"),
        (override_method(StandardScaler)(), "CustomStandardScaler"),
        (FunctionTransformer(partial(np.add, X)), "FunctionTransformer"),
        (FunctionTransformer(np.clip, kw_args={"max": X}), "FunctionTransformer"),
        (FunctionTransformer(KNNImputer().fit(X).transform), "FunctionTransformer"),
    ],
)
def test_pickle_rejects_steps_that_may_hold_rows(step, name):
    model = fit_pipeline(step, SplineTransformer())
    equation = fitted_equation(model)
    with pytest.raises(pickle.PicklingError, match=f"{name}.*to_frame"):
        pickle.dumps(equation)
    for copied in (copy(equation), deepcopy(equation)):
        assert_allclose(copied.evaluate(X), model.predict(X))


def test_pickle_checks_target_transformers():
    quantiles = peer.QuantileTransformer(n_quantiles=40)
    model = TransformedTargetRegressor(transformer=quantiles).fit(X, Y)
    with pytest.raises(pickle.PicklingError, match="QuantileTransformer"):
        pickle.dumps(fitted_equation(model))
    model.set_params(transformer=peer.PowerTransformer()).fit(X, Y)
    stored = pickle.dumps(fitted_equation(model))
    assert not any(value.tobytes() in stored for value in Y)
    assert_allclose(pickle.loads(stored).evaluate(X), model.predict(X))


def test_term_limit_is_checked_before_allocation():
    rows = sparse.eye_array(1500, format="csr")[:40]
    wide = make_pipeline(PolynomialFeatures(), LinearRegression())
    expander = wide[0].fit(rows)
    wide[1].coef_ = np.zeros(expander.n_output_features_)
    wide[1].intercept_ = 0.0
    mixed = make_pipeline(PCA(1), PolynomialFeatures(9), LinearRegression())
    mixed.fit(np.tile(X, 20), Y)
    for call in [
        lambda: expander.powers_,
        expander.get_feature_names_out,
        partial(fitted_equation, wide),
        partial(fitted_equation, mixed),
    ]:
        tracemalloc.start()
        try:
            with pytest.raises(ValueError, match="limit of 1,000,000"):
                call()
            _, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
        assert peak < 30e6
    assert "PolynomialFeatures" in expander._repr_html_()


def combine_steps(steps):
    pairs = st.tuples(steps, steps).map(lambda pair: [clone(step) for step in pair])
    keys = st.sampled_from([[0], slice(0, 2), slice(0, None)])

    def build_column_transformer(pair, keys):
        return make_column_transformer(*zip(pair, keys, strict=True))

    return st.one_of(
        pairs.map(lambda pair: make_pipeline(*pair)),
        pairs.map(lambda pair: make_union(*pair)),
        st.builds(build_column_transformer, pairs, st.tuples(keys, keys)),
    )


PLAIN_STEPS = [FeatureScaler(), PCA(1), PolynomialFeatures(), SplineTransformer(2, 1)]
SINGLE_STEPS = st.one_of(
    *map(st.sampled_from, [PLAIN_STEPS, IN_PLACE_STEPS, OVERRIDDEN_STEPS])
)


@pytest.mark.parametrize("depth", [1, 2])
@given(data=st.data())
def test_random_pipeline_matches_predict_or_names_a_step(depth, data):
    steps = SINGLE_STEPS
    for _ in range(depth):
        steps = combine_steps(steps)
    model = fit_pipeline(data.draw(steps))
    try:
        fitted_equation(model)
    except ValueError as error:
        message = str(error)
    else:
        assert_matches_predict(model)
        return
    assert message.startswith("The step ")
