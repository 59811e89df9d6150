"""Arrays of other libraries, under scikit-learn's array API dispatch."""

import array_api_strict as strict
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.base import clone
from sklearn.model_selection import KFold, LeaveOneOut
from sklearn.pipeline import make_pipeline
from sklearn.utils._array_api import move_estimator_to

from sklearn_gdlr import (
    FeatureScaler,
    GDHuberRegression,
    GDLinearRegression,
    GDLinearRegressionCV,
    PolynomialFeatures,
    compute_coefficient_table,
    fitted_equation,
    merge_estimators,
    predict_interval,
)
from sklearn_gdlr._data import blocking
from sklearn_gdlr._linalg.array_api import get_namespace, move_to_host
from tests.helpers import SOLVERS, generate_linear_data


@pytest.fixture(params=["array_api_strict", "torch", "jax.numpy", "cupy"])
def move(request):
    xp, device = pytest.importorskip(request.param), None
    if request.param == "torch":
        device = "cuda" if xp.cuda.is_available() else "cpu"
    elif request.param == "array_api_strict":
        device = xp.Device("device1")
    elif request.param == "jax.numpy":
        config = pytest.importorskip("jax").config
        config.update("jax_enable_x64", True)
        config.update("jax_disable_most_optimizations", True)  # compiles faster
    xp = pytest.importorskip("array_api_compat.cupy") if request.param == "cupy" else xp
    with config_context(array_api_dispatch=True):
        yield lambda array: xp.asarray(array, device=device)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_pipeline_preserves_device_and_dtype(move, solver, dtype):
    X, y = generate_linear_data(20_000, 4)
    X = (X + 50).astype(dtype)
    regressor = GDLinearRegression(solver=solver, random_state=0, max_iter=5, tol=None)
    model = make_pipeline(FeatureScaler(), PolynomialFeatures(), regressor)
    expected = clone(model).fit(X, y)
    prediction = model.fit(move(X), move(y)).predict(move(X))
    assert prediction.device == regressor.coef_.device == move(X).device
    assert (prediction.dtype, regressor.coef_.dtype) == (move(X).dtype, move(y).dtype)
    tolerance = 1000 * np.finfo(dtype).eps
    assert_allclose(move_to_host(prediction), expected.predict(X), atol=tolerance)
    assert_allclose(model.score(move(X), move(y)), expected.score(X, y), atol=tolerance)
    assert fitted_equation(model).terms == fitted_equation(expected).terms


def generate_hard_cases():
    # JAX compiles each operation once per shape, so the tests share row counts.
    X, y = generate_linear_data(200, 3, targets=2)
    yield X[:, :1] ** np.arange(1, 12), y
    yield X[:, [0, 1, 1, 2]] * 1e160, y
    yield (X * 9).astype(int), y
    yield generate_linear_data(1200, 300)
    yield generate_linear_data(20, 300)
    yield generate_linear_data(3, 5)


@pytest.mark.parametrize(("X", "y"), list(generate_hard_cases()))
def test_solver_strategies_equal_numpy_fit(move, X, y):
    weight = np.arange(len(y)) % 3
    model = GDLinearRegression().fit(move(X), move(y), weight)
    expected = GDLinearRegression().fit(X, y, weight)
    assert_allclose(move_to_host(model.coef_), expected.coef_, rtol=1e-9)


def test_streams_and_missing_values(move):
    X, y = generate_linear_data()
    model = GDLinearRegression()
    for rows in (slice(0, 1), slice(1, 200)):
        model.partial_fit(move(X[rows]), move(y[rows]))
    assert_allclose(move_to_host(model.coef_), GDLinearRegression().fit(X, y).coef_)
    X[3, 1] = np.nan
    scaled = FeatureScaler().fit_transform(move(X))
    assert_allclose(move_to_host(scaled), FeatureScaler().fit_transform(X), atol=1e-14)
    with pytest.raises(ValueError, match=r"NaN.*column 1"):
        model.fit(move(X), move(y))


@pytest.mark.parametrize("shape", [(500, 3), (30, 300)])
@pytest.mark.parametrize("device", ["no_float64", "no_x64"])
def test_float32_only_device_equals_numpy_fit(shape, device):
    xp = pytest.importorskip("array_api_strict")
    X, y = (a.astype(np.float32) for a in generate_linear_data(*shape))
    X += 1000
    on_device = [xp.asarray(a, device=xp.Device(device)) for a in (X, y)]
    model = make_pipeline(
        FeatureScaler("max"), PolynomialFeatures(powers_only=True), GDLinearRegression()
    )
    with config_context(array_api_dispatch=True):
        assert model.fit(*on_device).predict(on_device[0]).device == on_device[0].device
        coef = move_to_host(GDLinearRegression().fit(*on_device).coef_)
    assert_allclose(coef, GDLinearRegression().fit(X, y).coef_, rtol=1e-6)


@pytest.mark.parametrize(
    "estimator",
    [
        GDLinearRegression(l1_regularization=0.1, half_life=50),
        GDLinearRegression(
            l1_regularization=0.1, batch_size=16, random_state=0, max_iter=3, tol=None
        ),
        GDLinearRegressionCV(
            l1_regularization="auto", cv=KFold(3, shuffle=True, random_state=0)
        ),
        GDLinearRegressionCV(cv=LeaveOneOut()),
        GDHuberRegression(),
    ],
    ids=repr,
)
@pytest.mark.parametrize("shape", [(200, 4), (20, 300)])
def test_estimators_equal_numpy_fit(move, estimator, shape):
    X, y = generate_linear_data(*shape, noise=2)
    weight = 1 + np.arange(len(y)) % 3
    model = clone(estimator).fit(move(X), move(y), move(weight))
    assert model.coef_.device == move(X).device
    assert_allclose(
        move_to_host(model.coef_), clone(estimator).fit(X, y, weight).coef_, atol=1e-8
    )


def test_inference_and_merging(move):
    X, y = generate_linear_data()
    results = []
    for convert in (np.asarray, move):
        model = merge_estimators(
            [
                GDLinearRegression().fit(
                    convert(X[i::2].copy()), convert(y[i::2].copy())
                )
                for i in (0, 1)
            ]
        )
        table = compute_coefficient_table(
            model, convert(X), convert(y), cov_type="cluster", groups=np.arange(200) % 9
        )
        values = [
            *predict_interval(model, convert(X)),
            fitted_equation(model).evaluate(convert(X)),
        ]
        assert values[0].device == convert(X).device
        results.append(np.concatenate([table.std_error, *map(move_to_host, values)]))
    assert_allclose(*results)


def test_host_target_keeps_its_precision_on_a_device_without_float64():
    X, y = generate_linear_data()
    X = X.astype(np.float32)
    with config_context(array_api_dispatch=True):
        model = GDLinearRegression().fit(
            strict.asarray(X, device=strict.Device("no_float64")), y + 1.7e9
        )
    assert_allclose(
        move_to_host(model.coef_), GDLinearRegression().fit(X, y).coef_, rtol=1e-6
    )


def test_partial_fit_continues_after_move_estimator_to(move):
    X, y = generate_linear_data()
    reference = move(X)
    model = move_estimator_to(
        GDLinearRegression().fit(X[:99], y[:99]),
        get_namespace(reference),
        reference.device,
    )
    model.partial_fit(move(X[99:]), move(y[99:]))
    assert_allclose(move_to_host(model.coef_), GDLinearRegression().fit(X, y).coef_)


def test_device_array_without_dispatch_names_the_setting():
    X = strict.ones((2, 1), device=strict.Device("device1"))
    with pytest.raises(ValueError, match="array_api_dispatch"):
        GDLinearRegression().fit(X, [1, 2])


@pytest.mark.parametrize("dispatch", [False, True])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_fit_accepts_tensor_that_requires_grad(dispatch, dtype):
    torch = pytest.importorskip("torch")
    X, y = generate_linear_data()
    features = torch.tensor(X, dtype=getattr(torch, dtype), requires_grad=True)
    with config_context(array_api_dispatch=dispatch):
        model = GDLinearRegression().fit(features, y)
        assert model.predict(features).shape == (200,)
    expected = GDLinearRegression().fit(features.detach().float().numpy(), y)
    assert_allclose(move_to_host(model.coef_), expected.coef_)


@pytest.mark.parametrize("d", [3, 300])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_host_transfers_do_not_grow_with_the_row_count(monkeypatch, d, is_weighted):
    for name in (
        "_MAX_SINGLE_BLOCK_SIZE",
        "_MIN_DEVICE_BLOCK_SIZE",
        "_MAX_DEVICE_BLOCK_SIZE",
    ):
        monkeypatch.setattr(blocking, name, 333 * d)  # 333 rows per block
    transfers, array_type = [], type(strict.ones(1))
    for name in ("__dlpack__", "__bool__", "__float__", "__int__"):
        method = getattr(array_type, name)
        monkeypatch.setattr(
            array_type,
            name,
            lambda a, *args, f=method, **k: (
                transfers.append(a.size) or f(a, *args, **k)
            ),
        )

    def count_transfers(m):
        X, y = (
            strict.asarray(a, device=strict.Device("device1"))
            for a in generate_linear_data(m, d, noise=3)
        )
        transfers.clear()
        with config_context(array_api_dispatch=True):
            GDLinearRegression().fit(X, y, y * y + 1 if is_weighted else None).predict(
                X
            )
            FeatureScaler().fit_transform(X)
            PolynomialFeatures(powers_only=True).fit_transform(X)
        assert max(transfers) < max(40 * d, d * d / 2)
        return len(transfers)

    assert 0 < count_transfers(40 * d + 2000) <= count_transfers(20 * d + 1000)


@pytest.mark.parametrize(
    "options",
    [
        {"cov_type": "HC3"},
        {"cov_type": "HAC", "max_lag": 2},
        {"cov_type": "cluster", "groups": np.arange(200) % 9},
    ],
)
def test_robust_standard_errors_equal_numpy_results(move, options):
    X, y = generate_linear_data()
    expected = compute_coefficient_table(
        GDLinearRegression().fit(X, y), X, y, **options
    )
    model = GDLinearRegression().fit(move(X), move(y))
    table = compute_coefficient_table(model, move(X), move(y), **options)
    assert_allclose(table.std_error, expected.std_error)
