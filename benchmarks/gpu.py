"""Fits, predictions and transforms on a CUDA device. It needs SCIPY_ARRAY_API=1."""

from functools import partial
from importlib import import_module

import torch
from sklearn import config_context, preprocessing

from benchmarks.harness import BenchmarkCase, run_suite
from sklearn_gdlr import FeatureScaler, GDLinearRegression, PolynomialFeatures


def generate_tensors(m, d):
    torch.cuda.empty_cache()
    torch.manual_seed(0)
    options = {"dtype": torch.float64, "device": "cuda"}
    X = torch.randn(m, d, **options).add_(3 * torch.rand(d, **options))
    return X, X @ torch.randn(d, **options) + torch.randn(m, **options) + 5


def build_case(own, peer_name, peer):
    def call_and_wait(function):
        result = function()
        torch.cuda.synchronize()
        return torch.from_dlpack(result)

    expected = call_and_wait(peer)
    return BenchmarkCase(
        partial(call_and_wait, own),
        {peer_name: partial(call_and_wait, peer)},
        lambda result: float((result - expected).abs().max() / expected.abs().max()),
    )


def convert_tensors(library, *tensors):
    return [import_module(library).from_dlpack(tensor) for tensor in tensors]


def build_fit(library, m, d):
    X, y = generate_tensors(m, d)

    def solve_normal_equations():
        centered = X - X.mean(dim=0)
        return torch.linalg.solve(centered.T @ centered, centered.T @ (y - y.mean()))

    data = convert_tensors(library, X, y)
    return build_case(
        lambda: GDLinearRegression().fit(*data).coef_,
        "normal equations",
        solve_normal_equations,
    )


def build_predict(library, m, d):
    X, y = convert_tensors(library, *generate_tensors(m, d))
    model = GDLinearRegression().fit(X[: 9 * d], y[: 9 * d])
    return build_case(
        partial(model.predict, X),
        "X @ w + b",
        lambda: X @ model.coef_ + model.intercept_,
    )


def build_transform(library, own, peer, m, d):
    X, _ = convert_tensors(library, *generate_tensors(m, d))
    return build_case(
        partial(own().fit_transform, X), peer.__name__, partial(peer().fit_transform, X)
    )


FITS = {
    "100k × 20": (100_000, 20),
    "2M × 50": (2_000_000, 50),
    "50M × 20": (50_000_000, 20),
    "20M × 100": (20_000_000, 100),
    "2M × 500": (2_000_000, 500),
    "500k × 4000": (500_000, 4000),
}
JOBS = {
    **{f"fit {name}": (build_fit, *shape) for name, shape in FITS.items()},
    **{
        f"predict {name}": (build_predict, *FITS[name])
        for name in ("2M × 50", "20M × 100")
    },
    "scaler 2M × 20": (
        build_transform,
        FeatureScaler,
        preprocessing.StandardScaler,
        2_000_000,
        20,
    ),
    "polynomial 2M × 20": (
        build_transform,
        PolynomialFeatures,
        preprocessing.PolynomialFeatures,
        2_000_000,
        20,
    ),
}
CASES = {
    f"{library} {name}": (build, library, *arguments)
    for library in ("torch", "cupy")
    for name, (build, *arguments) in JOBS.items()
}


def main(*words):
    with config_context(array_api_dispatch=True):
        run_suite("gpu", CASES, words, f"{torch.cuda.get_device_name()}, float64")
