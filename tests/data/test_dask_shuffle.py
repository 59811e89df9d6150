"""Shuffled Dask frames: rows are paired correctly, or the call is refused."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from distributed import Client
from numpy.testing import assert_allclose
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_gdlr import (
    FeatureScaler,
    GDLinearRegression,
    GDLinearRegressionCV,
    compute_coefficient_table,
    predict_interval,
)
from tests.helpers import CLUSTER_OPTIONS
from tests.reference import fit_standardized

COLUMNS = ["a", "b"]


def generate_table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(2000, 2)), columns=COLUMNS)
    table["k"] = rng.integers(0, 40, 2000)
    noise = rng.normal(size=40)[table["k"]] + rng.normal(size=2000)
    return table.assign(y=2 * table["a"] - table["b"] + noise)


TABLE = generate_table()
COEF, _ = fit_standardized(TABLE[COLUMNS].to_numpy(), TABLE["y"].to_numpy())


@pytest.fixture(scope="module", params=["threads", "client"])
def has_client(request):
    if request.param == "threads":
        yield False
        return
    with Client(processes=False, silence_logs="error", **CLUSTER_OPTIONS):
        yield True


@pytest.fixture(params=["merge", "shuffle"])
def frame(request, has_client):
    frame = dd.from_pandas(TABLE, npartitions=3 if has_client else 6)
    if request.param == "shuffle":
        return frame.shuffle("k")
    other = dd.from_pandas(pd.DataFrame({"k": range(40), "z": 1}), npartitions=3)
    return frame.merge(other, on="k", broadcast=False)


def test_clustered_errors_equal_statsmodels(frame):
    X, y = frame[COLUMNS], frame["y"]
    model = make_pipeline(FeatureScaler(), GDLinearRegression()).fit(X, y)
    table = compute_coefficient_table(
        model, X, y, cov_type="cluster", groups=frame["k"]
    )
    expected = sm.OLS(TABLE["y"], sm.add_constant(TABLE[COLUMNS])).fit(
        cov_type="cluster", cov_kwds={"groups": TABLE["k"]}
    )
    assert_allclose(table.std_error, expected.bse)


def test_grouped_folds_equal_in_memory_folds(frame):
    def compute_errors(data):
        search = GDLinearRegressionCV(l2_regularization=[1, 99], cv=GroupKFold(3))
        return search.fit(data[COLUMNS], data["y"], groups=data["k"]).mse_path_

    assert_allclose(compute_errors(frame), compute_errors(TABLE))


def fit_coef(model, X, y):
    return model.fit(X, y).coef_


def compute_prediction_error(frame):
    model = GDLinearRegression().fit(frame[COLUMNS], frame["y"])
    predictions = model.predict(frame[COLUMNS]).compute()
    return np.std(predictions - frame["y"].compute().to_numpy())


SEPARATE_EXECUTIONS = {
    "values": lambda f: fit_coef(
        GDLinearRegression(), f[COLUMNS].values, f["y"].values
    ),
    "to_dask_array": lambda f: fit_coef(
        GDLinearRegression(), f[COLUMNS].to_dask_array(lengths=True), f["y"]
    ),
    "computed y": lambda f: fit_coef(
        GDLinearRegression(), f[COLUMNS], f["y"].compute()
    ),
    "StandardScaler": lambda f: (
        make_pipeline(StandardScaler(with_std=False), GDLinearRegression())
        .fit(f[COLUMNS], f["y"])[-1]
        .coef_
    ),
    "transformed target": lambda f: (
        TransformedTargetRegressor(GDLinearRegression())
        .fit(f[COLUMNS], f["y"])
        .regressor_.coef_
    ),
    "predict": compute_prediction_error,
}


@pytest.mark.parametrize("name", SEPARATE_EXECUTIONS)
def test_separate_executions_align_rows_or_require_persist(frame, has_client, name):
    call = SEPARATE_EXECUTIONS[name]
    if not has_client:  # a Client's shuffle is repeatable
        with pytest.raises(ValueError, match=r"frame\.persist\(\)"):
            call(frame)
        frame = frame.persist()
    error = np.std(TABLE[COLUMNS] @ COEF - TABLE["y"])
    assert_allclose(call(frame), error if name == "predict" else COEF)


def test_order_dependent_methods_reject_shuffled_frames():
    with dask.config.set({"dataframe.shuffle.method": "disk", "scheduler": "threads"}):
        frame = dd.from_pandas(TABLE, npartitions=6).shuffle("k")
        X, y = frame[COLUMNS], frame["y"]
        model = GDLinearRegression().fit(X, y)
        calls = [
            lambda: GDLinearRegression(half_life=9).fit(X, y),
            lambda: compute_coefficient_table(model, X, y, cov_type="HAC", max_lag=2),
            lambda: predict_interval(model, X),
        ]
        for call in calls:
            with pytest.raises(ValueError, match="fixed order of the rows"):
                call()
