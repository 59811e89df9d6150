"""The one-standard-error rule of `GDLinearRegressionCV`."""

import pickle
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.model_selection import LeaveOneOut, ShuffleSplit

from sklearn_gdlr import GDLinearRegression, GDLinearRegressionCV
from tests.helpers import generate_linear_data

RULE = {"selection_rule": "one_standard_error"}
L2_GRID = np.random.default_rng(0).permutation(np.geomspace(0.01, 1000, 16))


@pytest.mark.parametrize(
    ("shape", "convert", "options"),
    [
        ((60, 5), np.asarray, {}),
        ((60, 5), sparse.csr_array, {}),
        ((60, 5), da.from_array, {}),
        ((60, 5), np.asarray, {"cv": LeaveOneOut()}),
        ((20, 40), np.asarray, {"cv": LeaveOneOut()}),
        ((20, 300), np.asarray, {}),
        ((60, 5), np.asarray, {"l1_regularization": [0.1, 9, 0.3, 0.01]}),
        ((20, 30), np.asarray, {"l1_regularization": [0.1, 1]}),
    ],
)
def test_rule_selects_the_strongest_penalty_within_the_limit(shape, convert, options):
    X, y = generate_linear_data(*shape, noise=2)
    model = GDLinearRegressionCV(l2_regularization=L2_GRID, **options, **RULE)
    errors = model.fit(convert(X), y).mse_path_
    mean = errors.mean(axis=-1)
    best = errors[np.unravel_index(mean.argmin(), mean.shape)]
    limit = best.mean() + best.std(ddof=1) / np.sqrt(len(best))
    l1_grid = model.l1_regularization_grid_
    l1, l2 = max((l1_grid[i], L2_GRID[j]) for i, j in np.argwhere(mean <= limit))
    assert (model.l1_regularization_, model.l2_regularization_) == (l1, l2)
    expected = GDLinearRegression(l1_regularization=l1, l2_regularization=l2).fit(X, y)
    assert_allclose(model.coef_, expected.coef_, rtol=0, atol=1e-10)


def test_rule_rejects_a_single_split():
    model = GDLinearRegressionCV(cv=ShuffleSplit(1, random_state=0), **RULE)
    with pytest.raises(ValueError, match="at least 2 splits"):
        model.fit(*generate_linear_data())


def test_earlier_pickle_gets_the_default_rule():
    path = Path(__file__).parent / "fixtures" / "format_2.pickle"
    records = pickle.loads(path.read_bytes())["records"]
    parameters = records["tuned ridge"]["estimator"].get_params()
    assert parameters["selection_rule"] == "minimum"
    assert not hasattr(records["Huber"]["estimator"], "selection_rule")
