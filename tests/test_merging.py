"""A merge, like a stream, equals one fit."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.base import clone

from sklearn_gdlr import (
    FeatureScaler,
    GDLinearRegression,
    PolynomialFeatures,
    merge_estimators,
)
from tests.helpers import assert_fit, generate_linear_data, get_parameters

X, y = generate_linear_data(60, 5, targets=2)
X = pd.DataFrame(X * np.logspace(-2, 2, 5) + 100, columns=list("abcde"))
WEIGHT = 1 + np.arange(60) % 3
chunkings = st.sets(st.integers(1, 59), max_size=6).map(
    lambda cuts: np.split(np.arange(60), sorted(cuts))
)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"l2_regularization": 3, "fit_intercept": False},
        {
            "l1_regularization": 0.1,
            "penalty_scale": "std",
            "coef_bounds": {"a": (0, None)},
        },
    ],
    ids=str,
)
@given(chunkings)
def test_regressors(options, chunks):
    model = GDLinearRegression(store_statistics=True, **options)
    stored = [
        pickle.dumps(clone(model).fit(X.iloc[c], y[c], WEIGHT[c])) for c in chunks
    ]
    parts = list(map(pickle.loads, stored))
    before = list(map(pickle.dumps, parts))
    merged = merge_estimators(iter(parts))
    assert_fit(merged, get_parameters(model.fit(X, y, WEIGHT)), 1e-10)
    assert_allclose(merged.loss_curve_[-1], model.loss_curve_[-1], rtol=1e-9)
    assert list(map(pickle.dumps, parts)) == before
    assert_fit(
        merged.partial_fit(X, -y), get_parameters(model.partial_fit(X, -y)), 1e-10
    )


@pytest.mark.parametrize("method", ["zscore", "mean", "max", "minmax"])
@given(chunkings)
def test_scalers(method, chunks):
    merged = merge_estimators(
        [FeatureScaler(method).fit(X.iloc[c], None, WEIGHT[c]) for c in chunks]
    )
    assert_allclose(
        merged.transform(X),
        FeatureScaler(method).fit_transform(X, None, sample_weight=WEIGHT),
        atol=1e-10,
    )


@pytest.mark.parametrize(
    ("build_other", "message"),
    [
        (
            lambda: GDLinearRegression(l2_regularization=1).fit(X, y),
            "l2_regularization=1",
        ),
        (lambda: GDLinearRegression().fit(X[list("bacde")], y), "feature_names_in_"),
        (lambda: GDLinearRegression().fit(X, y[:, 0]), "same targets"),
        (
            lambda: pickle.loads(pickle.dumps(GDLinearRegression().fit(X, y))),
            "store_statistics=True",
        ),
        (GDLinearRegression, "not fitted"),
        (lambda: PolynomialFeatures().fit(X), "PolynomialFeatures"),
    ],
)
def test_merge_rejects_incompatible_estimators(build_other, message):
    with pytest.raises((ValueError, TypeError), match=message):
        merge_estimators([GDLinearRegression().fit(X, y), build_other()])


@pytest.mark.parametrize(
    "options", [{"half_life": 9}, {"solver": "batch", "tol": None}]
)
def test_order_dependent_fits_are_rejected(options):
    with pytest.raises(ValueError, match="needs the default solver and half_life=None"):
        merge_estimators([GDLinearRegression(**options).fit(X, y)])
