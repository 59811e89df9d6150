"""Dask collections, on a cluster of worker processes and on the local scheduler."""

import os

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.dataframe.io.parquet.arrow import ArrowDatasetEngine
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from sklearn_gdlr import FeatureScaler, GDLinearRegression, PolynomialFeatures
from tests.helpers import (
    CLUSTER_OPTIONS,
    assert_fit,
    generate_linear_data,
    get_parameters,
)

X, y = generate_linear_data(3000, 4)
X[:, 0] += 1e6
WEIGHT = np.arange(3000.0) % 3 * (np.arange(3000) > 800)
FRAME = pd.DataFrame(X, columns=list("abcd")).assign(y=y, weight=WEIGHT)


def fit_in_memory(X=X, y=y, weight=None, **options):
    return get_parameters(GDLinearRegression(**options).fit(X, y, weight))


def hide_chunk_sizes(array, size):
    return da.from_array(array, chunks=size)[da.ones(len(array), chunks=size) > 0]


def split_frame():
    frame = dd.from_pandas(FRAME, npartitions=5)
    return frame[list("abcd")], frame["y"], frame["weight"]


COLLECTIONS = {
    "other chunks": lambda: (
        da.from_array(X, chunks=(700, 3)),
        da.from_array(y, chunks=1100),
        WEIGHT,
    ),
    "tiny and empty chunks": lambda: (
        da.from_array(X, chunks=((0, 1, 2, 0, 2997), 4)),
        y,
        WEIGHT,
    ),
    "unknown sizes": lambda: tuple(hide_chunk_sizes(a, 700) for a in (X, y, WEIGHT)),
    "unknown sizes that differ": lambda: (
        hide_chunk_sizes(X, 700),
        hide_chunk_sizes(y, 650),
        hide_chunk_sizes(WEIGHT, 700),
    ),
    "frame": split_frame,
    "frame and arrays": lambda: (split_frame()[0], y, WEIGHT),
}


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", **CLUSTER_OPTIONS
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.mark.parametrize("container", COLLECTIONS)
def test_chunked_fit_equals_in_memory_fit(container):
    converted = COLLECTIONS[container]()
    model = GDLinearRegression().fit(*converted)
    assert_fit(model, fit_in_memory(weight=WEIGHT), 1e-13)
    assert_allclose(model.score(*converted), 1 - 0.3**2 / y.var(), atol=0.02)


@pytest.mark.parametrize(
    "options", [{"solver": "batch"}, {"solver": "momentum"}, {"positive": True}]
)
def test_non_default_solvers_equal_in_memory_fit(options):
    X, y = generate_linear_data(targets=2)
    model = GDLinearRegression(**options).fit(da.from_array(X, chunks=(30, 4)), y)
    assert_fit(model, fit_in_memory(X, y, **options), 1e-12)


def test_too_many_features_for_statistics():
    X, y = generate_linear_data(12, 5001)
    model = GDLinearRegression().fit(da.from_array(X, chunks=(6, -1)), y)
    assert_fit(model, fit_in_memory(X, y), 1e-8)


@pytest.mark.parametrize("as_frame", [False, True])
def test_fit_reads_partitions_once_and_predict_is_lazy(as_frame):
    reads = []

    def read(start):
        reads.append(start)
        part = FRAME[start : start + 1000]
        return part if as_frame else part.to_numpy()

    parts = [dask.delayed(read)(start) for start in (0, 1000, 2000)]
    if as_frame:
        frame = dd.from_delayed(parts, meta=FRAME[:0])
        features, target = frame[list("abcd")], frame["y"]
    else:
        table = da.concatenate([da.from_delayed(p, (1000, 6), float) for p in parts])
        features, target = table[:, :4], table[:, 4]
    model = GDLinearRegression().fit(features, target)
    prediction = model.predict(features)
    PolynomialFeatures().fit_transform(features)
    assert sorted(reads) == [0, 1000, 2000]
    expected = X @ model.coef_ + model.intercept_
    model.fit(X, -y)  # a lazy result belongs to the model that made it
    assert_allclose(prediction.compute(), expected, atol=1e-8)


def test_options_that_materialize_the_collection_are_rejected():
    features = da.from_array(X, chunks=(700, 4))
    with pytest.raises(ValueError, match=r"minibatch.*Dask"):
        GDLinearRegression(solver="minibatch").fit(features, y)
    with pytest.raises(ValueError, match="would load the whole"):
        FeatureScaler().set_output(transform="pandas").fit_transform(features)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (lambda: (da.from_array(X) * np.nan, y), "NaN"),
        (lambda: (hide_chunk_sizes(X, 700), y[1:]), "inconsistent numbers"),
        (lambda: (da.from_array(X)[:0], y[:0]), "0 rows"),
        (lambda: (da.from_array(y), y), "Expected a 2D"),
        (lambda: (da.from_array(X), y, 0 * WEIGHT), "non-zero"),
        (lambda: (dd.from_pandas(FRAME.assign(t="a")), y), r"text.*\['t'\]"),
    ],
)
def test_invalid_collection_raises_value_error(data, message):
    with pytest.raises(ValueError, match=message):
        GDLinearRegression().fit(*data())


@pytest.mark.parametrize("container", ["other chunks", "frame"])
def test_pipeline_on_cluster_equals_in_memory_fit(client, container):
    features, target, _ = COLLECTIONS[container]()
    model = make_pipeline(FeatureScaler(), PolynomialFeatures(8), GDLinearRegression())
    model.set_params(polynomialfeatures__powers_only=True)
    expected = clone(model).fit(X, y).predict(X)
    with dask.config.set(scheduler=client):
        prediction = model.fit(features, target).predict(features)
        assert isinstance(prediction, da.Array)
        assert_allclose(prediction.compute(), expected, atol=1e-9)


def test_refinement_on_a_cluster(client):
    powers = (X[:, 1:2] + 6) ** np.arange(1, 8)
    with dask.config.set(scheduler=client):
        model = GDLinearRegression().fit(da.from_array(powers, chunks=(500, -1)), y)
    assert_allclose(model.coef_, fit_in_memory(powers)[0], rtol=1e-12)


def test_fit_recovers_from_worker_exit(client, tmp_path):
    marker = tmp_path / "died"

    def die_once(chunk, block_id=None):
        if block_id == (12, 0) and not marker.exists():
            marker.touch()
            os._exit(1)
        return chunk

    features = da.from_array(X, chunks=(150, 4)).map_blocks(die_once, meta=X[:0, :0])
    with dask.config.set(scheduler=client):
        model = GDLinearRegression().fit(features, y)
    assert marker.exists()
    assert_fit(model, fit_in_memory(), 1e-13)


SHUFFLES = {
    "set_index": lambda frame: frame.set_index("key"),
    "merge": lambda frame: frame.merge(
        dd.from_pandas(pd.DataFrame({"key": range(50), "z": 1}), npartitions=3),
        on="key",
        broadcast=False,
    ),
    "shuffle": lambda frame: frame.shuffle("key"),
    "sort": lambda frame: frame.sort_values("key"),
}


@pytest.mark.parametrize("shuffle", SHUFFLES)
@pytest.mark.parametrize(
    "steps", [[], [FeatureScaler(), PolynomialFeatures()]], ids=["alone", "pipeline"]
)
def test_shuffle_preserves_row_alignment(shuffle, steps):
    table = FRAME.assign(key=np.arange(3000) * 7 % 50, y=FRAME["b"] + 2 * FRAME["c"])
    frame = SHUFFLES[shuffle](dd.from_pandas(table, npartitions=8))
    model = make_pipeline(*steps, GDLinearRegression())
    model.fit(
        frame[["b", "c"]], frame["y"], gdlinearregression__sample_weight=frame["weight"]
    )
    assert_allclose(model.predict(table[["b", "c"]]), table["y"], atol=1e-12)
    assert_allclose(model.score(frame[["b", "c"]], frame["y"]), 1)
    assigned = frame.map_partitions(
        lambda rows: rows.assign(p=model.predict(rows[["b", "c"]]))
    ).compute()
    assert_allclose(assigned["p"], assigned["y"], atol=1e-12)


def test_parquet_files_are_read_once_and_predictions_can_be_assigned(
    tmp_path, monkeypatch
):
    dd.from_pandas(FRAME, npartitions=20).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path)
    reads = []
    read = ArrowDatasetEngine.read_partition
    monkeypatch.setattr(
        ArrowDatasetEngine,
        "read_partition",
        lambda *a, **k: reads.append(1) or read(*a, **k),
    )
    model = GDLinearRegression().fit(frame[["b", "c"]], frame["y"], 2.0)
    assert len(reads) == 20
    assigned = frame.assign(p=model.predict(frame[["b", "c"]])).compute()
    assert_allclose(assigned["p"], model.predict(FRAME[["b", "c"]]))
