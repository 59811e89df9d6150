"""A new data source is one class and one registration."""

from functools import reduce

import numpy as np
import pytest

from sklearn_gdlr import GDHuberRegression, GDLinearRegression
from sklearn_gdlr._data.dataset import Dataset
from sklearn_gdlr._data.inputs import sources
from tests.helpers import assert_fit, generate_linear_data, get_parameters


class ChunkList(list):
    """Stands for files that are read one at a time."""


class ChunkDataset(Dataset):
    target_count, is_target_1d = 1, True

    def __init__(self, X, y, weight, load_partition):
        self.feature_count, self._X = X[0].shape[1], X
        self._load_all = lambda: map(
            load_partition, X, y or [None] * len(X), strict=True
        )

    def reduce_partitions(self, function, merge):
        return reduce(merge, map(function, self._load_all()))

    def map_partitions(self, function, column_count):
        return np.vstack([function(partition) for partition in self._load_all()])

    def count_rows(self):
        return sum(map(len, self._X))


@pytest.mark.parametrize("build", [GDLinearRegression, GDHuberRegression])
def test_registered_source_fits_and_predicts(monkeypatch, build):
    source = sources.DataSource(
        lambda data: isinstance(data, ChunkList), lambda data: data[0][:0], ChunkDataset
    )
    monkeypatch.setattr(sources, "DATA_SOURCES", [source])
    X, y = generate_linear_data()
    chunks = [ChunkList(np.array_split(array, 3)) for array in (X, y)]
    model, expected = build().fit(*chunks), build().fit(X, y)
    assert_fit(model, get_parameters(expected), 1e-9)
    np.testing.assert_allclose(model.predict(chunks[0]), model.predict(X))
