"""GDLinearRegressionCV, against a grid search that refits."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneOut,
    RepeatedKFold,
    ShuffleSplit,
    TimeSeriesSplit,
)

from sklearn_gdlr import GDLinearRegression, GDLinearRegressionCV
from sklearn_gdlr._model_selection import folds
from tests.helpers import (
    TABLES,
    assert_fit,
    generate_linear_data,
    get_parameters,
    load_table,
)
from tests.reference import fit_exactly

SPLITTERS = {
    "count": 4,
    "shuffled": KFold(3, shuffle=True, random_state=0),
    "groups": GroupKFold(3),
    "time series": TimeSeriesSplit(3, gap=2),
    "overlapping": ShuffleSplit(4, test_size=0.3, random_state=0),
    "many groups": RepeatedKFold(n_splits=4, n_repeats=6, random_state=0),
    "bootstrap": [
        (np.arange(90) // 2, np.arange(45, 90)),
        (np.arange(30, 90), np.arange(20)),
    ],
}


def assert_equals_grid_search(model, X, y, weight=None, groups=None, rtol=1e-9):
    grid = {
        name: getattr(model, f"{name}_grid_")
        for name in ("l1_regularization", "l2_regularization")
    }
    shared = {
        n: getattr(model, n)
        for n in ("penalty_scale", "coef_bounds", "fit_intercept", "positive")
    }
    search = GridSearchCV(
        GDLinearRegression(**shared),
        grid,
        cv=model.cv,
        scoring="neg_mean_squared_error",
    )
    search.fit(
        X, y, groups=groups, **{} if weight is None else {"sample_weight": weight}
    )
    errors = [
        -search.cv_results_[f"split{i}_test_score"] for i in range(search.n_splits_)
    ]
    assert_allclose(
        model.mse_path_.reshape(-1, len(errors)), np.transpose(errors), rtol=rtol
    )
    assert {name: getattr(model, f"{name}_") for name in grid} == search.best_params_
    assert_fit(model, get_parameters(search.best_estimator_), rtol)


@pytest.mark.parametrize("splitter", SPLITTERS)
@pytest.mark.parametrize(
    "container",
    [np.asarray, sparse.csr_array, pd.DataFrame, lambda X: da.from_array(X, (40, -1))],
)
def test_splitters_and_containers_equal_grid_search(splitter, container):
    X, y = generate_linear_data(90, 6, noise=3)
    weight = np.arange(90) % 3
    groups = (np.arange(90) // 7).astype(object) if splitter == "groups" else None
    model = GDLinearRegressionCV(
        l1_regularization=[0, 0.2], l2_regularization=[30, 0], cv=SPLITTERS[splitter]
    )
    assert_equals_grid_search(
        model.fit(container(X), y, weight, groups), X, y, weight, groups
    )


@pytest.mark.parametrize(
    ("shape", "target_count"), [((90, 8), 2), ((24, 40), 2), ((24, 260), 1)]
)
@pytest.mark.parametrize(
    "penalties", [([0], [1e-4, 0.1, 5, 1e4, 1e13]), ([3, 0.5, 0.1, 0.003], [0, 2])]
)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"penalty_scale": "std"},
        {"penalty_scale": {"x0": 0, "x1": 0, "x5": 9}},
        {"positive": True},
        {"coef_bounds": (-0.3, 0.4), "fit_intercept": False},
    ],
    ids=str,
)
def test_options_equal_grid_search_on_unscaled_dependent_columns(
    shape, target_count, penalties, options
):
    X, y = generate_linear_data(*shape, targets=target_count, noise=2)
    X = X * np.geomspace(0.01, 100, shape[1])
    X[:, 2] = X[:, 3]
    model = GDLinearRegressionCV(
        l1_regularization=penalties[0], l2_regularization=penalties[1], cv=3, **options
    )
    assert_equals_grid_search(model.fit(X, y), X, y, rtol=1e-7)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"fit_intercept": False},
        {"penalty_scale": "std"},
        {"l1_regularization": [0.1]},
    ],
    ids=str,
)
def test_leave_one_out(options):
    X, y = generate_linear_data(25, 4, targets=2, noise=2)
    X[:, 0] = np.arange(25) == 3  # a row of leverage 1
    weight = 1.0 + np.arange(25) % 3
    model = GDLinearRegressionCV(
        l2_regularization=[0, 1e-9, 3, 99], cv=LeaveOneOut(), **options
    )
    assert_equals_grid_search(model.fit(X, y, weight), X, y, weight)


def test_leave_one_out_on_raw_powers_equals_exact_refits():
    x = np.linspace(0, 100, 40)
    X, y, grid = x[:, None] ** np.arange(1, 7), np.sin(x / 15), [0.1, 1e4, 1e12]
    model = GDLinearRegressionCV(l2_regularization=grid, cv=LeaveOneOut()).fit(X, y)
    for l2, errors in zip(grid, model.mse_path_[0], strict=True):
        for row in (0, 17, 39):
            w, b = fit_exactly(np.delete(X, row, axis=0), np.delete(y, row), l2=l2)
            assert_allclose(errors[row], (X[row] @ w + b - y[row]) ** 2, rtol=1e-7)


@pytest.mark.usefixtures("use_two_threads")
def test_leave_one_out_equals_ridge_cv():
    X, y = generate_linear_data(40_000, 9)
    model = GDLinearRegressionCV(l2_regularization=[1, 99], cv=LeaveOneOut()).fit(X, y)
    expected = RidgeCV([1, 99], store_cv_results=True).fit(X, y).cv_results_
    assert_allclose(model.mse_path_[0].T, expected, atol=1e-9)


@pytest.mark.parametrize("name", ["l1_regularization", "l2_regularization"])
@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_automatic_grid_scales_with_the_data(name, unit):
    X = np.tile([[1, 1], [1, -1], [-1, 1], [-1, -1]], (3, 1))
    model = GDLinearRegressionCV(cv=3, **{name: "auto"}).fit(
        unit * X, unit * X @ [1, 2]
    )
    assert_allclose(model.coef_, [1, 2], rtol=1e-6)
    X, y = generate_linear_data(60, 20, noise=3)
    model.fit(unit * X, y)
    grid = getattr(model, f"{name}_grid_")
    assert grid[-1] < getattr(model, f"{name}_") < grid[0]


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("name", ["l1_regularization", "l2_regularization"])
def test_automatic_grid_spans_unpenalized_to_null_model(table, name):
    X, y = load_table(table)
    errors = (
        GDLinearRegressionCV(**{name: "auto"}).fit(X, y).mse_path_.mean(axis=2).ravel()
    )
    ends = (
        GDLinearRegressionCV(l2_regularization=[1e40, 0])
        .fit(X, y)
        .mse_path_.mean(axis=2)[0]
    )
    assert_allclose(errors[[0, -1]], ends, rtol=0.03)


@pytest.mark.parametrize("l1", [[0], [0.01, 0.002]])
def test_sparse_data_above_factor_size_limit(l1):
    X = sparse.random_array((12_000, 6000), density=0.001, rng=0, format="csr")
    y = X[:, :50] @ np.arange(50.0) + np.random.default_rng(0).normal(size=12_000)
    model = GDLinearRegressionCV(l1_regularization=l1, l2_regularization=[9], cv=2).fit(
        X, y
    )
    assert_equals_grid_search(model, X, y, rtol=1e-7)


@pytest.mark.parametrize(
    "splitter", ["count", "shuffled", "time series", "overlapping"]
)
def test_each_row_is_read_once(monkeypatch, splitter):
    counts, compute = [], folds.compute_local_statistics
    monkeypatch.setattr(
        folds,
        "compute_local_statistics",
        lambda rows: counts.append(rows.row_count) or compute(rows),
    )
    model = GDLinearRegressionCV(l1_regularization=[0.1], cv=SPLITTERS[splitter])
    model.fit(*generate_linear_data(900))
    assert sum(counts) == 900


def test_zero_weight_fold_is_ignored():
    X, y = generate_linear_data(90)
    model = GDLinearRegressionCV(l2_regularization=[1, 9], cv=3).fit(
        X, y, np.arange(90) >= 30
    )
    expected = GDLinearRegressionCV(l2_regularization=[1, 9], cv=2).fit(X[30:], y[30:])
    assert np.isnan(model.mse_path_[..., 0]).all()
    assert_allclose(model.mse_path_[..., 1:], expected.mse_path_)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"l1_regularization": [1, -1]}, "l1_regularization must be"),
        ({"l2_regularization": []}, "l2_regularization must be"),
        ({"cv": 300}, "n_splits=300"),
        ({"cv": GroupKFold()}, "groups"),
        ({"cv": [([0, 1], [200])]}, "beyond the 200 rows"),
        ({"cv": []}, "No split"),
    ],
)
def test_invalid_parameters_leave_the_estimator_unchanged(options, message):
    model = GDLinearRegressionCV(**options)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        model.fit(*generate_linear_data())
    assert pickle.dumps(model) == before


def test_verbose_counts_the_folds(capsys):
    GDLinearRegressionCV(verbose=True).fit(*generate_linear_data())
    assert "5/5" in capsys.readouterr().out
