"""Input containers and types, and the errors for data that cannot be fitted."""

import tracemalloc
from datetime import datetime, timedelta
from decimal import Decimal

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from threadpoolctl import threadpool_limits

from sklearn_gdlr import (
    FeatureScaler,
    FitDisplay,
    GDHuberRegression,
    GDLinearRegression,
    GDLinearRegressionCV,
    PolynomialFeatures,
    compute_coefficient_table,
    cost_and_gradient,
    fitted_equation,
    needs_scaling,
    predict_interval,
)
from tests.helpers import (
    CONTAINERS,
    SOLVERS,
    assert_fit,
    generate_linear_data,
    get_parameters,
)


def convert_to_dense(X):
    return X.toarray() if sparse.issparse(X) else np.asarray(X, dtype=float)


@pytest.fixture(scope="module")
def large_data():
    X, y = generate_linear_data(45_001, 6)
    return X.astype(np.float32), y


@pytest.mark.parametrize("container", sorted(set(CONTAINERS) - {"list", "nullable"}))
@pytest.mark.usefixtures("use_two_threads")
def test_large_containers_equal_ndarray_and_are_not_modified(large_data, container):
    X, y = large_data
    converted = CONTAINERS[container](X.copy())
    for options in ({}, {"solver": "minibatch", "random_state": 0}):
        model = GDLinearRegression(**options).fit(converted, y)
        clean = GDLinearRegression(**options).fit(X.astype(float), y)
        assert_fit(model, get_parameters(clean), 1e-12)
    assert_allclose(model.predict(converted), clean.predict(X), atol=1e-6)
    for transformer in (FeatureScaler(center=False), PolynomialFeatures()):
        expected = transformer.fit_transform(X)
        assert_allclose(
            convert_to_dense(transformer.fit_transform(converted)), expected, rtol=1e-6
        )
    assert_array_equal(convert_to_dense(converted), X)


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("m", [50, 100_000])
@pytest.mark.usefixtures("use_two_threads")
def test_frames_of_mixed_types(library, m):
    X, y = generate_linear_data(m, 3)
    X[:, 0], X[:, 1] = X[:, 0] > 0, np.round(100 * X[:, 1]) + 2**40
    frame = library.DataFrame(
        {"flag": X[:, 0] > 0, "count": X[:, 1].astype(int), "size": X[:, 2]}
    )
    model = GDLinearRegression().fit(frame, library.Series(y))
    assert_fit(model, get_parameters(GDLinearRegression().fit(X, y)), 1e-13)
    assert list(model.feature_names_in_) == ["flag", "count", "size"]


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float16, np.longdouble, object])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_numeric_dtypes_equal_float64(dtype, layout):
    X, y = generate_linear_data()
    X, y, weight = X > 0, y > 2, X[:, 0] > -1
    if layout is not np.asarray and dtype in (np.float16, object):
        dtype = np.int8  # SciPy has no such sparse types
    typed = layout(X.astype(dtype)), y.astype(dtype), weight.astype(dtype)
    model = GDLinearRegression().fit(*typed)
    expected = GDLinearRegression().fit(1.0 * X, 1.0 * y, 1.0 * weight)
    assert_fit(model, get_parameters(expected), 1e-14)
    assert_array_equal(
        convert_to_dense(PolynomialFeatures().fit_transform(typed[0])),
        PolynomialFeatures().fit_transform(1.0 * X),
    )


def test_sparse_duplicates_are_summed_without_modifying_the_input():
    X = sparse.csr_array(([1.0, 2, 3, 4, 5], [1, 0, 1, 0, 1], [0, 3, 4, 5]), (3, 2))
    for transformer in (FeatureScaler(center=False), PolynomialFeatures()):
        expected = transformer.fit_transform([[2, 4], [4, 0], [0, 5]])
        assert_allclose(transformer.fit_transform(X).toarray(), expected)
    assert (X.data.tolist(), X.indices.tolist()) == ([1, 2, 3, 4, 5], [1, 0, 1, 0, 1])


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("shape", [(40_000, 3), (3, 3), (700, 300), (20, 300)])
@pytest.mark.parametrize(("value", "name"), [(np.nan, "NaN"), (-np.inf, "infinity")])
@pytest.mark.usefixtures("use_two_threads")
def test_non_finite_values_are_detected_in_any_row(solver, shape, value, name):
    X, y = generate_linear_data(*shape)
    bad_X, bad_y, weight = X.copy(), y.copy(), np.ones(len(y))
    bad_X[-2, 1], bad_y[-2], weight[-2] = value, value, 0
    model = GDLinearRegression(solver=solver)
    for converted in (bad_X, sparse.csr_array(bad_X)):
        with pytest.raises(ValueError, match=f"X contains {name}.* in column 1"):
            model.fit(converted, y, weight)
    with pytest.raises(ValueError, match=f"y contains {name}"):
        model.fit(X, bad_y)


def test_predict_finds_nan_in_a_column_whose_coefficient_is_zero():
    model = GDLinearRegression().fit([[1, 5], [2, 5]], [1, 2])
    with pytest.raises(ValueError, match="NaN"):
        model.predict([[1, np.nan]])


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([["a"], ["b"]], "text.*OneHotEncoder"),
        (np.array([["a"], ["b"]]), "text.*OneHotEncoder"),
        (pd.DataFrame({"n": [1, 2], "town": ["a", "b"]}), r"text.*\['town'\]"),
        (pl.DataFrame({"n": [1, 2], "town": ["a", "b"]}), r"text.*\['town'\]"),
        (pd.DataFrame({"day": pd.date_range("2020", periods=2)}), r"dates.*\['day'\]"),
        (np.array([[1], [2]], dtype="M8[D]"), "dates"),
        (pd.DataFrame({"day": pd.date_range("2020", periods=2).date}), r"\['day'\]"),
        (pd.DataFrame({"year": pd.period_range("2020", periods=2)}), r"\['year'\]"),
        (pd.DataFrame({"n": [1, 2], "bin": pd.cut([1, 2], 2)}), r"\['bin'\]"),
        (pd.DataFrame({"n": [1, pd.NA]}), r"NaN.*'n'"),
        (pd.DataFrame({"n": [1, 2], "c": pd.Categorical(["a", "b"])}), r"\['c'\]"),
        (pl.DataFrame({"c": ["a", "b"]}, {"c": pl.Categorical}), r"\['c'\]"),
        (pd.DataFrame({"n": [1, 2], "age": [1, np.nan]}), r"NaN.* 1 \('age'\)\. Drop"),
        (pd.DataFrame({"n": pd.array([1, None], dtype="Int64")}), "NaN"),
        (pl.DataFrame({"n": [1, None], "flag": [True, None]}), "NaN"),
        (np.ma.masked_equal([[1], [2]], 2), "NaN"),
        (np.empty((0, 1)), "0 sample"),
        (pd.DataFrame({"n": []}), "0 sample"),
        (np.empty((2, 0)), "0 feature"),
        ([1, 2], "Reshape your data"),
        ([[1], [2], [3]], "X has 3 rows and y has 2"),
        ([[1.7e308], [-1.7e308]], "float64"),
    ],
)
def test_fit_rejects_invalid_features(X, message):
    with pytest.raises(ValueError, match=message):
        GDLinearRegression().fit(X, [1, 2])


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize(
    "values", [[timedelta(1), None], [datetime(2020, 1, 1)] * 2, ["1", "?"]]
)
def test_fit_rejects_datetime_and_string_targets(library, values):
    with pytest.raises(ValueError, match=r"y holds strings .* dates"):
        GDLinearRegression().fit([[1], [2]], library.Series(values))


@pytest.mark.parametrize(
    ("weight", "message"),
    [
        ([1, -1], "Negative"),
        ([1, np.nan], "sample_weight contains NaN"),
        ([0, 0], "non-zero"),
        ([1], "sample_weight has 1"),
        ([[1], [1]], "must be 1D"),
    ],
)
@pytest.mark.parametrize("estimator", [GDLinearRegression(), FeatureScaler()])
def test_fit_rejects_invalid_sample_weight(estimator, weight, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit([[1], [2]], [1, 2], sample_weight=weight)


@pytest.mark.parametrize("container", ["memory map", "pandas", "pandas by column"])
def test_large_input_is_not_copied(container, tmp_path):
    X, y = generate_linear_data(400_000, 24)
    X = X.astype(np.float32)
    if container == "memory map":
        np.save(tmp_path / "X.npy", X)
        converted = np.load(tmp_path / "X.npy", mmap_mode="r")
    else:
        converted = CONTAINERS[container](X)
    tracemalloc.start()
    try:
        with threadpool_limits(2):
            model = GDLinearRegression().fit(converted, y)
            prediction = model.predict(converted)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert np.std(prediction - y) < 0.31
    assert peak < X.nbytes / 2


ENTRY_POINTS = {
    "fit": lambda X, y: lambda Z: GDLinearRegression().fit(Z, y).coef_,
    "huber": lambda X, y: lambda Z: GDHuberRegression().fit(Z, y).coef_,
    "cv": lambda X, y: lambda Z: GDLinearRegressionCV().fit(Z, y).coef_,
    "cost": lambda X, y: lambda Z: cost_and_gradient(Z, y, [1, 2, 3], 0)[1],
    "needs_scaling": lambda X, y: needs_scaling,
    "partial_fit": lambda X, y: (
        lambda Z: GDLinearRegression().fit(X, y).partial_fit(Z, -y / 2).coef_
    ),
    "warm_start": lambda X, y: (
        lambda Z: GDLinearRegression(0.1, warm_start=True).fit(X, y).fit(Z, -y).coef_
    ),
    "predict": lambda X, y: GDLinearRegression().fit(X, y).predict,
    "score": lambda X, y: lambda Z: GDLinearRegression().fit(X, y).score(Z, y),
    "transform": lambda X, y: FeatureScaler(center=False).fit(X).transform,
    "inverse_transform": lambda X, y: (
        FeatureScaler(center=False).fit(X).inverse_transform
    ),
    "expand": lambda X, y: PolynomialFeatures().fit(X).transform,
    "evaluate": lambda X, y: fitted_equation(GDLinearRegression().fit(X, y)).evaluate,
    "interval": lambda X, y: (
        lambda Z: predict_interval(GDLinearRegression().fit(X, y), Z)[0]
    ),
    "table": lambda X, y: (
        lambda Z: (
            compute_coefficient_table(
                GDLinearRegression().fit(X, y), Z, y, cov_type="HC3"
            ).std_error
        )
    ),
    "plot": lambda X, y: (
        lambda Z: (
            FitDisplay.from_estimator(
                GDLinearRegression().fit(X, y), Z, y, feature=1
            ).curve
        )
    ),
}
FRAMES = {
    "pandas": lambda frame: frame,
    "polars": pl.from_pandas,
    "arrow table": pa.Table.from_pandas,
    "arrow batch": pa.RecordBatch.from_pandas,
    "dask": lambda frame: dd.from_pandas(frame, npartitions=2),
    "integer labels": lambda frame: frame.rename(columns={"a": 0, "b": 1, "c": 2}),
    "tuple labels": lambda frame: frame.set_axis(
        pd.MultiIndex.from_product([["x"], frame.columns]), axis=1
    ),
}
ALL_CONTAINERS = CONTAINERS | {
    **{
        name: lambda X, f=f: f(pd.DataFrame(X, columns=list("abc")))
        for name, f in FRAMES.items()
    },
    "xarray": xr.DataArray,
    "dask array": lambda X: da.from_array(X, chunks=(25, 2)),
    "objects": lambda X: pd.DataFrame(X, dtype=object),
    "decimals": lambda X: pd.DataFrame(X).map(Decimal),
    "ordered categories": lambda X: pd.DataFrame(X).apply(pd.Categorical, ordered=True),
    "pandas sparse": lambda X: pd.DataFrame(X).astype(pd.SparseDtype(float, 0.0)),
    "pandas sparse, fill value 1": lambda X: pd.DataFrame(X).astype(
        pd.SparseDtype(float, 1.0)
    ),
    "arrow-backed pandas": lambda X: pd.DataFrame(X).astype("float64[pyarrow]"),
    "masked": np.ma.asarray,
}


@pytest.mark.parametrize("entry_point", ENTRY_POINTS)
@pytest.mark.parametrize("container", ALL_CONTAINERS)
def test_entry_points_accept_all_containers(container, entry_point):
    X, y = generate_linear_data(40, 3)
    X, build = X.round(), ENTRY_POINTS[entry_point]
    converted = ALL_CONTAINERS[container](X)
    if entry_point == "plot" and "dask" in container:
        with pytest.raises(ValueError, match="computed sample"):
            build(converted, y)(converted)
    else:
        assert_allclose(
            convert_to_dense(build(converted, y)(converted)),
            convert_to_dense(build(X, y)(X)),
            atol=1e-8,
        )


@pytest.mark.parametrize("entry_point", list(ENTRY_POINTS)[5:-1])
@pytest.mark.parametrize("container", FRAMES)
def test_swapped_columns_are_rejected(container, entry_point):
    X, y = generate_linear_data(40, 3)
    frame = pd.DataFrame(X, columns=list("abc"))
    function = ENTRY_POINTS[entry_point](FRAMES[container](frame), y)
    with pytest.raises(ValueError, match="same order as they were in fit"):
        function(FRAMES[container](frame[list("bac")]))


def test_swapped_targets_and_renamed_columns_are_rejected():
    X, y = (
        pd.DataFrame(a, columns=["a", "b"])
        for a in generate_linear_data(d=2, targets=2)
    )
    model = GDLinearRegression().partial_fit(X, y)
    for method in (model.partial_fit, model.score):
        with pytest.raises(ValueError, match=r"y has the columns \[b, a\]"):
            method(X, y[["b", "a"]])
    with pytest.raises(ValueError, match="feature names should match"):
        fitted_equation(model).evaluate(X.set_axis(["b", "z"], axis=1))


@pytest.mark.parametrize("name", ["y", "sample_weight"])
def test_fit_rejects_misaligned_index(name):
    X, y = generate_linear_data()
    X = pd.DataFrame(X).sort_values(0)
    arguments = {"y": y, name: pd.Series(np.abs(y))}
    with pytest.raises(ValueError, match=rf"{name}\.loc\[X\.index\].*{name}\.to_numpy"):
        GDLinearRegression().fit(X, **arguments)
    model = GDLinearRegression().fit(X.set_axis(X.index + 999), **arguments)
    expected = GDLinearRegression().fit(X.to_numpy(), **arguments)
    assert model.converged_
    assert_fit(model, get_parameters(expected), 1e-13)


def test_missing_values_of_any_column_type():
    frame = pd.DataFrame(
        {"n": [1, 2, 3], "bin": pd.cut([1, 5, 99], [0, 2, 9], labels=[1, 3])}
    )
    with pytest.raises(ValueError, match=r"NaN.*'bin'"):
        GDLinearRegression().fit(frame, [1, 2, 3])
    scaler = FeatureScaler().fit(frame)
    assert_array_equal(scaler.offset_, [2, 2])
    for library in (pd, pl):
        assert_array_equal(
            scaler.transform(library.DataFrame([{"n": 2, "bin": None}])), [[0, np.nan]]
        )


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (
            pd.DataFrame({"zip": pd.Categorical([98001, 98004])}),
            [1, 2],
            r"\['zip'\].*OneHotEncoder.*astype",
        ),
        (
            dd.from_pandas(pd.DataFrame({"zip": pd.Categorical([1, 4])})),
            [1, 2],
            r"\['zip'\].*OneHotEncoder",
        ),
        (pl.LazyFrame({"a": [1, 2]}), [1, 2], r"X\.collect\(\)"),
        (pa.table({"day": [datetime(2020, 1, 1)] * 2}), [1, 2], r"dates.*\['day'\]"),
        ([[1], [2]], pd.DatetimeIndex(["2020", None]), "dates"),
        ([[1], [2]], pd.DatetimeIndex(["2020", "2021"], tz="UTC"), "dates"),
        ([[1], [2]], pd.TimedeltaIndex(["1D", "2D"]), "dates"),
        ([[1], [2]], [np.datetime64("2020"), np.datetime64("2021")], "dates"),
        ([[1.5, np.datetime64(1, "ns")]] * 2, [1, 2], "dates"),
        (da.ones((2, 1)), np.ma.masked_equal([1, 2], 2), "y contains NaN"),
    ],
)
def test_ambiguous_input_is_rejected(X, y, message):
    with pytest.raises(ValueError, match=message):
        GDLinearRegression().fit(X, y)


@pytest.mark.parametrize("dtype", [bool, np.uint8])
@pytest.mark.parametrize(
    "options", [{}, {"batch_size": 4, "random_state": 0, "tol": None}]
)
def test_sparse_duplicates_of_a_narrow_type(dtype, options):
    rng = np.random.default_rng(0)
    X = sparse.csr_array(
        (
            rng.integers(0, 255, 200).astype(dtype),
            rng.integers(0, 6, 200),
            np.arange(0, 201, 5),
        )
    )
    y = rng.normal(size=40)
    model, expected = (
        GDLinearRegression(max_iter=9, **options).fit(Z, y) for Z in (X, X.toarray())
    )
    assert_allclose(model.predict(X), expected.predict(X.toarray()), atol=1e-10)
