"""Inference on inputs near the edge of what it supports."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from statsmodels.stats.outliers_influence import variance_inflation_factor

from sklearn_gdlr import (
    GDLinearRegression,
    PolynomialFeatures,
    compute_coefficient_table,
    predict_interval,
)
from tests.helpers import generate_linear_data, generate_one_hot

X, y = generate_linear_data(120, 3)


def test_vif_counts_a_constant_column():
    design = np.array([[2001, 50], [2001, 52], [2003, 50], [2003, 52]] * 30)
    model = make_pipeline(
        PolynomialFeatures(1), GDLinearRegression(fit_intercept=False)
    )
    assert_allclose(compute_coefficient_table(model.fit(design, y)).vif[1:], 1)


def test_vif_beside_a_full_set_of_dummies_equals_statsmodels():
    design = np.column_stack([X + 5, generate_one_hot(120, (3,)).toarray()])
    model = GDLinearRegression(fit_intercept=False).fit(design, y)
    expected = [
        variance_inflation_factor(design, j, standardize=False) for j in range(6)
    ]
    assert_allclose(compute_coefficient_table(model).vif, expected)


@pytest.mark.parametrize("missing", [np.nan, None, pd.NA, pd.NaT])
@pytest.mark.parametrize("container", [list, tuple, pd.Series])
def test_missing_label_among_strings_is_rejected(missing, container):
    groups = container([missing, *"abc"] * 30)
    model = GDLinearRegression().fit(X, y)
    with pytest.raises(ValueError, match="groups contains missing values"):
        compute_coefficient_table(model, X, y, cov_type="cluster", groups=groups)


@pytest.mark.parametrize("container", [np.asarray, lambda a: da.from_array(a, 50)])
def test_prediction_interval_with_precision_weights_equals_statsmodels(container):
    weight = np.random.default_rng(0).uniform(0.005, 0.02, 120)
    model = GDLinearRegression().fit(X, y, weight)
    with pytest.raises(ValueError, match="Pass sample_weight"):
        predict_interval(model, X, weight_type="precision")
    bounds = predict_interval(
        model, container(X), sample_weight=weight, weight_type="precision"
    )
    design = sm.add_constant(X)
    expected = sm.WLS(y, design, weight).fit().get_prediction(design, weights=weight)
    assert_allclose(
        np.column_stack(list(map(np.asarray, bounds))), expected.conf_int(obs=True)
    )


def test_table_of_another_estimator_advises_a_refit():
    with pytest.raises(ValueError, match=r"fit again with GDLinearRegression\(\)"):
        compute_coefficient_table(LinearRegression().fit(X, y))


def test_each_dependency_has_its_own_note():
    dummies = generate_one_hot(120, (2, 3)).toarray()
    design = np.column_stack([X, X[:, 0], 2 * X[:, 0], dummies])
    table = compute_coefficient_table(GDLinearRegression().fit(design, y))
    assert sorted(note.partition(": ")[2] for note in table.notes) == [
        "intercept, x5, x6. Drop one of them.",
        "intercept, x7, x8, x9. Drop one of them.",
        "x0, x3, x4. Drop 2 of them.",
    ]
