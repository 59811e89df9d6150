import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from sklearn_gdlr import cost_and_gradient
from tests.helpers import generate_linear_data


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("targets", [None, 2])
def test_cost_and_gradient_equal_closed_form(layout, targets):
    X, y = generate_linear_data(targets=targets)
    w, b, weight = y[:4].T, y[5], np.arange(200) % 3
    cost, dw, db = cost_and_gradient(
        layout(X), y, w, b, sample_weight=weight, l2_regularization=5
    )
    error, m = (X @ w.T + b - y).T, weight.sum()
    assert_allclose(cost, ((weight * error**2).sum() + 5 * (w**2).sum()) / (2 * m))
    assert_allclose(dw, ((weight * error) @ X + 5 * w) / m, strict=True)
    assert_allclose(db, error @ weight / m, strict=True)


def test_invalid_shape_raises_value_error():
    with pytest.raises(ValueError, match=r"coef has shape \(2,\)"):
        cost_and_gradient([[1], [2]], [1, 2], [0, 0], 0)
