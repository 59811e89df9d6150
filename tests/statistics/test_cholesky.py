"""Exact dependencies among one-hot columns, against the SVD of the dense array."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

from sklearn_gdlr import GDLinearRegression
from sklearn_gdlr._statistics.cholesky import PivotedCholesky


def generate_one_hot():
    rng = np.random.default_rng(0)
    blocks = [np.eye(count)[rng.integers(count, size=800)] for count in (3, 12, 25)]
    X = np.hstack(blocks)
    return X, X @ rng.normal(size=40) + rng.normal(size=800)


def check_against_svd(model, X, y, weight, tolerance):
    root = np.sqrt(weight)
    centered = (X - np.average(X, axis=0, weights=weight)) * root[:, None]
    target = (y - np.average(y, weights=weight)) * root
    expected, _, rank, _ = np.linalg.lstsq(centered, target, rcond=1e-12)
    assert model.rank_ == rank
    assert_allclose(model.coef_, expected, atol=tolerance * np.abs(expected).max())


@pytest.mark.parametrize("convert", [np.asarray, csr_array])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_integer_dependencies_need_no_qr(convert, is_weighted, monkeypatch):
    monkeypatch.delattr(PivotedCholesky, "_factor_remaining_columns")
    X, y = generate_one_hot()
    weight = np.arange(800.0) % 3 if is_weighted else np.ones(800)
    X[weight == 0, 0] = 3.0  # only rows of positive weight must obey the dependencies
    model = GDLinearRegression().fit(convert(X), y, weight if is_weighted else None)
    check_against_svd(model, X, y, weight, tolerance=1e-12)


@pytest.mark.parametrize("convert", [np.asarray, csr_array])
def test_one_row_can_break_an_integer_dependency(convert):
    X, y = generate_one_hot()
    X[-1, X[-1].argmax()] += 1e-5
    y[-1] += 100
    model = GDLinearRegression().fit(convert(X), y)
    check_against_svd(model, X, y, np.ones(800), tolerance=1e-6)
