"""`ResidualDisplay`."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.compose import TransformedTargetRegressor
from sklearn.tree import DecisionTreeRegressor

from sklearn_gdlr import GDLinearRegression, ResidualDisplay, compute_influence
from tests.helpers import generate_linear_data

X, y = generate_linear_data(80, 2)
MODEL = GDLinearRegression().fit(X, y)


def draw_residuals(*arguments, **options):
    ax = Figure().add_subplot()
    return ResidualDisplay.from_estimator(*arguments, ax=ax, **options)


def test_fitted_and_qq_accept_any_regressor():
    tree = DecisionTreeRegressor(max_depth=2).fit(X, y)
    fitted = tree.predict(X)
    expected = np.column_stack([fitted, y - fitted])
    assert_allclose(draw_residuals(tree, X, y).points, expected)
    quantiles = stats.norm.ppf((np.arange(80) + 0.5) / 80)
    expected = np.column_stack([quantiles, np.sort(y - fitted)])
    assert_allclose(draw_residuals(tree, X, y, "qq").points, expected)


def test_transformed_target_is_drawn_in_transformed_units():
    model = TransformedTargetRegressor(MODEL, func=np.log, inverse_func=np.exp)
    display = draw_residuals(model.fit(X, np.exp(y)), X, np.exp(y))
    assert_allclose(display.points[:, 1], y - MODEL.predict(X))


def test_precision_weights_scale_residuals_and_drop_zero_weights():
    weight = np.arange(80.0)
    display = draw_residuals(MODEL, X, y, sample_weight=weight, weight_type="precision")
    expected = np.sqrt(weight) * (y - MODEL.predict(X))
    assert_allclose(display.points[:, 1], expected[1:])


def test_sample_retains_and_labels_the_most_influential_rows():
    features, target = generate_linear_data(100_000, 2)
    frame = pd.DataFrame(features, index=np.arange(100_000) + 7)
    model = GDLinearRegression().fit(frame, target)
    distance = compute_influence(model, frame, target).to_frame()["cooks_distance"]
    display = draw_residuals(model, frame, target, "leverage")
    labels = [int(text.get_text()) for text in display.annotations_]
    assert labels == distance.nlargest(5).index.tolist()
    assert display.legend[0] == "20,000 of 100,000 rows"


@pytest.mark.parametrize("kind", ["fitted", "qq", "leverage"])
def test_names_are_literal_text(kind):
    name = r"$\undefined{$"
    frame = pd.DataFrame(X, index=[f"{name}{row}" for row in range(80)])
    target = pd.Series(y, index=frame.index, name=name)
    options = {"name": name, "line_kwargs": {"color": "red"}}
    display = draw_residuals(MODEL, frame, target, kind, **options)
    display.figure_.draw_without_rendering()
    assert display.line_.get_color() == "red"
    assert display.line_.get_label().startswith(name)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "scale"}, "kind must be"),
        ({"sample_weight": np.ones(80)}, "weight_type must be"),
    ],
)
def test_invalid_arguments_are_rejected(options, message):
    with pytest.raises(ValueError, match=message):
        draw_residuals(MODEL, X, y, **options)
