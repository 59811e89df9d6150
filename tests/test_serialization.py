"""What a pickle holds."""

import io
import pickle
from copy import copy, deepcopy
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import LeaveOneOut

import sklearn_gdlr
from sklearn_gdlr import (
    FeatureScaler,
    GDHuberRegression,
    GDLinearRegression,
    GDLinearRegressionCV,
    PolynomialFeatures,
    RegularizationPathDisplay,
    fitted_equation,
)
from tests.fixtures.write_pickles import generate_data
from tests.helpers import SOLVERS, assert_fit, generate_linear_data, get_parameters


class PublicUnpickler(pickle.Unpickler):
    def find_class(self, module, name):
        if module.startswith("sklearn_gdlr"):
            assert name in sklearn_gdlr.__all__
            assert "._" not in module
        return super().find_class(module, name)


@pytest.mark.parametrize(
    ("estimator", "method"),
    [
        *((GDLinearRegression(solver=s, store_path=True), "fit") for s in SOLVERS),
        *((GDLinearRegression(solver=s), "partial_fit") for s in SOLVERS),
        (FeatureScaler(), "fit"),
        (FeatureScaler(), "partial_fit"),
        (PolynomialFeatures(), "fit"),
        (GDLinearRegressionCV(), "fit"),
        (GDHuberRegression(), "fit"),
    ],
)
def test_pickles_hold_no_private_class_and_no_rows(estimator, method):
    X, y = generate_linear_data(5000)
    stored = pickle.dumps(getattr(estimator, method)(X, y))
    assert len(stored) < 20_000
    extreme = (X.min(axis=0) == X) | (X.max(axis=0) == X)
    assert not any(value.tobytes() in stored for value in X[~extreme])
    opened = PublicUnpickler(io.BytesIO(stored)).load()
    use = "predict" if hasattr(estimator, "predict") else "transform"
    assert_array_equal(getattr(opened, use)(X), getattr(estimator, use)(X))


STORED = {
    version: pickle.loads(
        (Path(__file__).parent / "fixtures" / f"format_{version}.pickle").read_bytes()
    )
    for version in (1, 2)
}


@pytest.mark.parametrize(
    ("version", "name"),
    [(version, name) for version in STORED for name in STORED[version]["records"]],
)
@pytest.mark.parametrize("is_saved_again", [False, True])
def test_earlier_format_loads_and_resumes(version, name, is_saved_again):
    X, y = generate_data()
    record = STORED[version]["records"][name]
    estimator = deepcopy(record["estimator"])
    estimator = pickle.loads(pickle.dumps(estimator)) if is_saved_again else estimator
    apply = getattr(estimator, "predict", None) or estimator.transform
    assert_allclose(apply(X), record["output"], atol=1e-12)
    y = np.column_stack([y, y**2]) if name == "two targets" else y
    if "continued_output" in record:
        estimator.partial_fit(X[60:], y[60:])
        assert_allclose(apply(X), record["continued_output"], atol=1e-11)
    assert clone(estimator).fit(X, y).n_features_in_ == 4


@pytest.mark.parametrize("stored", STORED.values(), ids=STORED)
def test_earlier_equation_and_error_load(stored):
    X, _ = generate_data()
    equation, pipeline = stored["equation"], stored["records"]["pipeline"]
    assert str(equation) == stored["text"]
    assert_allclose(equation.evaluate(X), pipeline["output"])
    assert_allclose(fitted_equation(pipeline["estimator"]).coef, equation.coef)
    assert len(stored["error"].loss_curve) == len(stored["error"].coef_path)


def test_format_2_table_and_opaque_equation_load():
    X, _ = generate_data()
    equation, predictions = STORED[2]["opaque equation"]
    table, text = STORED[2]["table"]
    for opened in (equation, pickle.loads(pickle.dumps(equation))):
        assert_allclose(opened.evaluate(X), predictions)
    assert str(table) == str(pickle.loads(pickle.dumps(table))) == text


def test_format_2_stream_keeps_its_float32_precision():
    X, y = generate_data()
    X = X.astype(np.float32).astype(float)
    stream = deepcopy(STORED[2]["float32 stream"]).partial_fit(X[60:], y[60:])
    assert stream.rank_ == 3
    assert_allclose(
        stream.coef_, GDLinearRegression().fit(*generate_data()).coef_, atol=1e-5
    )


def test_later_format_is_rejected():
    with pytest.raises(ValueError, match=r"format 99.*Upgrade"):
        GDLinearRegression().__setstate__({"_format_version": 99})


def collect_floats(value):
    if isinstance(value, dict):
        return [x for item in value.values() for x in collect_floats(item)]
    if isinstance(value, tuple | list):
        return [x for item in value for x in collect_floats(item)]
    return np.ravel(value).tolist() if np.asarray(value).dtype.kind == "f" else []


@pytest.mark.parametrize(
    ("store", "method", "is_pickled"),
    [
        ("auto", "fit", False),
        ("auto", "partial_fit", True),
        (True, "fit", True),
        (True, "partial_fit", True),
        (False, "fit", False),
        (False, "partial_fit", False),
    ],
)
def test_store_statistics(store, method, is_pickled):
    X, y = generate_linear_data(200, 20)
    model = getattr(GDLinearRegression(store_statistics=store), method)(X[:99], y[:99])
    expected = get_parameters(GDLinearRegression().fit(X, y))
    opened = pickle.loads(pickle.dumps(model))
    for copied in [copy(model), deepcopy(model)] + [opened] * is_pickled:
        assert_fit(copied.partial_fit(X[99:], y[99:]), expected, 1e-13)
    if not is_pickled:
        assert len(collect_floats(model.__getstate__())) < 30
        with pytest.raises(ValueError, match="store_statistics=True"):
            opened.partial_fit(X, y)


def test_refit_after_partial_fit_pickles_no_checkpoint():
    X, y = generate_linear_data(200, 20)
    assert (
        len(
            collect_floats(
                GDLinearRegression().partial_fit(X, y).fit(X, y).__getstate__()
            )
        )
        < 30
    )


def test_cross_validation_pickles_no_path():
    model = GDLinearRegressionCV().fit(*generate_linear_data(200, 20))
    assert len(collect_floats(model.__getstate__())) < 1.3 * model.mse_path_.size + 30


@pytest.mark.parametrize(
    ("cv", "weight", "is_averaged"),
    [
        (LeaveOneOut(), None, True),
        (13, None, True),
        (12, None, False),
        (12, 1 + np.arange(60) % 3, False),
        (3, np.arange(60) >= 20, False),
        (3, np.arange(60) >= 16, True),
        (3, np.where(np.arange(60) == 0, 1e6, 1), True),
        ([(np.arange(50), [55] * 9), (np.arange(50), np.arange(50, 60))], None, True),
    ],
)
def test_pickle_averages_the_errors_of_small_folds(cv, weight, is_averaged):
    model = GDLinearRegressionCV(cv=cv).fit(*generate_linear_data(60, 3), weight)
    errors = model.mse_path_.copy()
    mean = np.nanmean(errors, axis=2, keepdims=True)
    opened = pickle.loads(pickle.dumps(model))
    assert_array_equal(deepcopy(model).mse_path_, errors)
    assert_allclose(opened.mse_path_, mean if is_averaged else errors, strict=True)
    display = RegularizationPathDisplay.from_estimator(opened, ax=Figure().subplots())
    assert_allclose(display.line_.get_ydata(), mean[0, ::-1, 0])


def test_pickle_omits_outliers_that_equal_the_labels():
    X, y = generate_linear_data(200, 3, noise=3)
    model = GDHuberRegression().fit(X, np.arange(200) % 10 == 0)
    assert_array_equal(deepcopy(model).outliers_, np.arange(200) % 10 == 0)
    assert not hasattr(pickle.loads(pickle.dumps(model)), "outliers_")
    model.fit(X, y)
    assert_array_equal(pickle.loads(pickle.dumps(model)).outliers_, model.outliers_)
