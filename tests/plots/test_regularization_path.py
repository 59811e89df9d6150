import numpy as np
from numpy.testing import assert_allclose

from sklearn_gdlr import (
    GDLinearRegression,
    GDLinearRegressionCV,
    RegularizationPathDisplay,
)
from tests.helpers import load_table
from tests.plots.data import FRAME, X, y


def test_regularization_path():
    frame = FRAME.rename(columns={"a": "_a$b$"})
    model = GDLinearRegressionCV(l1_regularization=[1, 0, 0.1]).fit(frame, y)
    display = RegularizationPathDisplay.from_estimator(model)
    assert_allclose(
        display.line_.get_data(),
        [[0, 0.1, 1], model.mse_path_.mean(axis=2)[[1, 2, 0], 0]],
    )
    assert display.chosen_line_.get_xdata()[0] == model.l1_regularization_
    display = RegularizationPathDisplay.from_estimator(model, kind="coef")
    expected = GDLinearRegression(l1_regularization=0.1).fit(X, y).coef_
    assert_allclose([line.get_ydata()[1] for line in display.lines_], expected)
    texts = {text.get_text(): text for text in display.ax_.get_legend().get_texts()}
    assert not texts["_a$b$"].get_parse_math()


def test_coefficients_of_raw_features_are_ranked_in_comparable_units():
    frame, price = load_table("kc_house_data.csv")
    frame = frame.drop(columns=["id", "sqft_above"])
    model = GDLinearRegressionCV(penalty_scale="std").fit(frame, price)
    display = RegularizationPathDisplay.from_estimator(model, kind="coef")
    labels = [text.get_text() for text in display.ax_.get_legend().get_texts()]
    assert "sqft_living" in labels[:2]
    assert "std" in display.ax_.get_ylabel()
    assert_allclose(display.feature_scales, frame.std(ddof=0))
    drawn = np.column_stack([line.get_ydata() for line in display.lines_])
    assert_allclose(drawn, display.values * display.feature_scales)
