from numpy.testing import assert_allclose

from sklearn_gdlr import (
    GDLinearRegression,
    GDLinearRegressionCV,
    RegularizationPathDisplay,
)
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
    text = display.ax_.get_legend().get_texts()[0]
    assert (text.get_text(), text.get_parse_math()) == ("_a$b$", False)
