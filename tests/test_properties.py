"""What must hold on any small problem, checked with exact arithmetic."""

import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from sklearn_gdlr import AmbiguousRankWarning, GDLinearRegression
from tests.helpers import CONTAINERS, SOLVERS
from tests.reference import fit_exactly

pytestmark = pytest.mark.usefixtures("both_factorizations")

seeds = st.integers(0, 2**32 - 1)


@st.composite
def generate_problems(draw):
    """Small whole numbers of any shape, often with dependent or constant columns."""
    rng = np.random.default_rng(draw(seeds))
    m, d = draw(st.integers(1, 14)), draw(st.integers(1, 6))
    X = rng.integers(-9, 10, (m, d)) * (rng.random((m, d)) < 0.8)
    for j in range(d):
        match draw(st.sampled_from(["free"] * 5 + ["constant", "mix"])):
            case "constant":
                X[:, j] = rng.integers(-3, 4)
            case "mix":
                X[:, j] = X[:, :j] @ rng.integers(-1, 2, j)
    weight = rng.integers(0, 4, m)
    weight[0] += 1
    return X.astype(float), rng.integers(-20, 21, m).astype(float), weight


def fit_model(X, y, weight=None, **options):
    model = GDLinearRegression(random_state=0, **options)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return model.fit(X, y, weight)


def assert_exact(model, X, y, *args, tolerance=1e-11):
    """Compare each term's contribution with the size of y, so that no scale hides."""
    w, b = fit_exactly(X, y, *args)
    size = np.abs(X).max(axis=0)
    bound = tolerance * (np.abs(y).max() + size @ np.abs(w))
    assert model.converged_
    assert np.abs((model.coef_ - w) * size).max() <= bound
    assert abs(model.intercept_ - b) <= bound


@given(
    generate_problems(), st.sampled_from([0, 0, 1e-3, 5]), st.booleans(), st.booleans()
)
def test_default_solver_returns_minimum_norm_optimum(
    problem, l2, fit_intercept, weighted
):
    X, y, weight = problem
    weight = weight if weighted else None
    model = fit_model(X, y, weight, l2_regularization=l2, fit_intercept=fit_intercept)
    assert_exact(model, X, y, weight, l2, fit_intercept)


@given(generate_problems(), seeds, st.booleans())
def test_minimum_norm_in_any_units_and_at_any_offset(problem, seed, fit_intercept):
    X, y, weight = problem
    rng = np.random.default_rng(seed)
    # Powers of two and whole offsets keep dependent columns exactly dependent.
    offsets = rng.choice([0, 0, 2**10, 2**30], X.shape[1]) * fit_intercept
    X = (X + offsets) * 2.0 ** rng.integers(-20, 21, X.shape[1])
    y = (y + rng.choice([0, 2**20])) * 2.0 ** rng.integers(-40, 41)
    with warnings.catch_warnings(record=True) as records:
        warnings.simplefilter("always", AmbiguousRankWarning)
        model = GDLinearRegression(fit_intercept=fit_intercept).fit(X, y, weight)

    # After a warning, a tiny column may have been dropped.
    mean = np.average(X, axis=0, weights=weight) * fit_intercept
    size = np.sqrt(np.average((X - mean) ** 2, axis=0, weights=weight))
    if records:
        X = np.where((size < 1e-5) & (model.coef_ == 0), 0.0, X)
    w, _ = fit_exactly(X, y, weight, 0, fit_intercept)
    # The tie-break yields to another optimum whose predictions have less round-off.
    magnitude = np.sqrt(np.average(X**2, axis=0, weights=weight))
    if np.linalg.norm(magnitude * model.coef_) < np.linalg.norm(magnitude * w) / 100:
        fitted = (X - X[0] * fit_intercept)[weight > 0]
        bound = 1e-9 * (np.abs(y).max() + size @ np.abs(w))
        assert np.abs(fitted @ (model.coef_ - w)).max() <= bound
        expected = np.average(y, weights=weight) * fit_intercept - mean @ model.coef_
        assert abs(model.intercept_ - expected) <= bound
    else:
        assert_exact(model, X, y, weight, 0, fit_intercept, tolerance=1e-9)


@given(generate_problems(), seeds, st.sampled_from([0, 2]), st.booleans())
def test_partial_fit_is_exact_for_any_chunking(problem, seed, l2, as_sparse):
    X, y, weight = problem
    cuts = np.random.default_rng(seed).integers(1, len(y) + 1, 4)
    model = GDLinearRegression(l2_regularization=l2)
    for rows in filter(len, np.split(np.arange(len(y)), np.sort(cuts))):
        chunk = sparse.csr_array(X[rows]) if as_sparse else X[rows]
        model.partial_fit(chunk, y[rows], weight[rows])
    assert_exact(model, X, y, weight, l2)


@pytest.mark.parametrize("solver", SOLVERS)
class TestEverySolver:
    @given(
        generate_problems(),
        st.sampled_from(sorted(CONTAINERS)),
        st.sampled_from(["float64", "float32", "int64", "int16"]),
    )
    def test_fit_is_invariant_to_container_and_dtype(
        self, solver, problem, container, dtype
    ):
        X, y, weight = problem
        options = {"solver": solver, "max_iter": 20, "tol": None, "batch_size": 4}
        converted = CONTAINERS[container](X.astype(dtype))
        model = fit_model(converted, y.astype(dtype), weight, **options)
        assert_allclose(
            model.predict(converted),
            fit_model(X, y, weight, **options).predict(X),
            atol=1e-4 if dtype == "float32" else 1e-9,
        )

    @given(
        generate_problems(),
        st.sampled_from([1e-1, 1e-3, 1e-6]),
        st.sampled_from([0, 3]),
    )
    def test_converged_implies_error_within_tol(self, solver, problem, tol, l2):
        X, y, weight = problem
        X = X / 8
        model = fit_model(
            X, y, weight, solver=solver, tol=tol, l2_regularization=l2, max_iter=150
        )
        w, b = fit_exactly(X, y, weight, l2)

        def compute_rms(values):
            return np.sqrt(np.average(values**2, weights=weight))

        scale = compute_rms(y - np.average(y, weights=weight)) or compute_rms(y) or 1
        within = compute_rms(model.predict(X) - (X @ w + b)) <= tol * scale * (1 + 1e-6)
        assert within or not model.converged_
        assert model.converged_ or model.n_iter_ == 150

    @given(generate_problems(), seeds)
    def test_integer_weights_equal_repeated_rows(self, solver, problem, seed):
        X, y, weight = problem
        index = np.random.default_rng(seed).permutation(
            np.repeat(range(len(y)), weight)
        )
        options = {"solver": solver, "max_iter": 20, "tol": None}
        assert_allclose(
            fit_model(X, y, weight, **options).predict(X),
            fit_model(X[index], y[index], **options).predict(X),
            atol=1e-8,
        )

    @given(generate_problems(), st.sampled_from([1e-160, 1e-4, 1e4, 1e160]))
    def test_fit_is_equivariant_to_target_scale(self, solver, problem, unit):
        X, y, _ = problem
        X, y = X / 8, y + np.pi
        options = {"solver": solver, "max_iter": 60, "batch_size": 5}
        plain, rescaled = fit_model(X, y, **options), fit_model(X, y * unit, **options)
        assert_allclose(rescaled.predict(X) / unit, plain.predict(X), atol=1e-9)
        assert rescaled.converged_ == plain.converged_
        assert rescaled.n_iter_ == plain.n_iter_ or solver == "conjugate"

    @given(generate_problems(), st.sampled_from([1e-200, 1e-3, 1000, 1e200]))
    def test_fit_is_invariant_to_weight_scale(self, solver, problem, unit):
        X, y, _ = problem
        options = {"solver": solver, "max_iter": 20, "batch_size": 5}
        weighted = fit_model(X, y, np.full(len(y), unit), **options)
        assert_allclose(
            weighted.predict(X), fit_model(X, y, **options).predict(X), atol=1e-9
        )
