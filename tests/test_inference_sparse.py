"""Robust tables of sparse data, against statsmodels on the dense array."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from sklearn_gdlr import GDLinearRegression, compute_coefficient_table
from sklearn_gdlr._data import blocking
from sklearn_gdlr._inference.scores import SparseScoreSpace

ROW_COUNT = 900
OPTIONS = {
    "HC3": ("HC3", {}, None),
    "HAC": ("HAC", {"max_lag": 4}, {"maxlags": 4}),
    "HAC without lag": ("HAC", {"max_lag": 0}, {"maxlags": 0}),
    **{
        f"{count} clusters": ("cluster", {"groups": groups}, {"groups": groups})
        for count in (70, 400)
        for groups in [np.arange(ROW_COUNT) % count]
    },
}


def generate_dummies(category_count=40):
    """Return dummies without the first category, and a column far from zero."""
    rng = np.random.default_rng(0)
    codes = rng.permutation(ROW_COUNT) % category_count
    dummies = np.eye(category_count)[codes, 1:]
    X = np.column_stack([dummies, rng.normal(100, 1, ROW_COUNT)])
    noise = rng.normal(size=ROW_COUNT) * (1 + codes % 3)
    return X, X @ rng.normal(size=category_count) + noise


@pytest.fixture
def sparse_spaces(monkeypatch):
    """Split the rows into several blocks, and record each sparse score space."""
    spaces = []
    initialize = SparseScoreSpace.__init__

    def record_space(self, *arguments):
        spaces.append(self)
        initialize(self, *arguments)

    monkeypatch.setattr(SparseScoreSpace, "__init__", record_space)
    monkeypatch.setattr(blocking, "_MAX_SINGLE_BLOCK_SIZE", 0)
    return spaces


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("name", OPTIONS)
def test_sparse_scores_match_statsmodels(name, is_weighted, sparse_spaces):
    cov_type, options, peer_options = OPTIONS[name]
    X, y = generate_dummies()
    counts = np.arange(ROW_COUNT) // 7 % 3 if is_weighted else np.ones(ROW_COUNT, int)
    rows = np.repeat(np.arange(ROW_COUNT), counts)
    if cov_type == "cluster":
        peer_options = {"groups": options["groups"][rows]}
    peer = sm.OLS(y[rows], sm.add_constant(X[rows]))
    expected = peer.fit(cov_type=cov_type, cov_kwds=peer_options)

    data = sparse.csr_array(X), y, counts if is_weighted else None
    model = GDLinearRegression().fit(*data)
    table = compute_coefficient_table(
        model, *data, cov_type=cov_type, weight_type="frequency", **options
    )
    assert sparse_spaces
    assert_allclose(table.std_error, expected.bse, rtol=1e-9)
    assert_allclose(table.f_statistic, expected.fvalue, rtol=1e-8)


def test_ill_conditioned_sparse_rows_are_whitened_first(sparse_spaces):
    X, y = generate_dummies()
    X = np.column_stack([X, (X[:, -1] + 1e3) ** 2])
    model = GDLinearRegression().fit(X, y)
    expected = compute_coefficient_table(model, X, y, cov_type="HC3")
    table = compute_coefficient_table(model, sparse.csr_array(X), y, cov_type="HC3")
    assert not sparse_spaces
    assert_allclose(table.std_error, expected.std_error, rtol=1e-9)


@pytest.mark.parametrize("name", ["HC3", "HAC", "400 clusters"])
def test_sparse_scores_detect_exactly_fitted_rows(name, sparse_spaces):
    cov_type, options, _ = OPTIONS[name]
    X, y = generate_dummies()
    X = np.column_stack([X, np.eye(ROW_COUNT, 2)])
    model = GDLinearRegression().fit(X, y)
    expected = compute_coefficient_table(model, X, y, cov_type=cov_type, **options)
    table = compute_coefficient_table(
        model, sparse.csr_array(X), y, cov_type=cov_type, **options
    )
    assert sparse_spaces
    assert_array_equal(table.f_statistic, np.nan)
    assert table.notes == expected.notes
    assert_allclose(table.std_error, expected.std_error, rtol=1e-9)


def test_table_of_many_dummies_matches_statsmodels():
    X, y = generate_dummies(category_count=260)
    expected = sm.OLS(y, sm.add_constant(X)).fit()
    data = sparse.csr_array(X), y
    table = compute_coefficient_table(GDLinearRegression().fit(*data), *data)
    assert_allclose(table.std_error, expected.bse, rtol=1e-9)
    expected_vif = np.linalg.inv(np.corrcoef(X.T)).diagonal()
    assert_allclose(table.vif[1:], expected_vif, rtol=1e-9)
