import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.callback import FitCallback, ProgressBar, ScoringMonitor
from sklearn.pipeline import make_pipeline

from sklearn_gdlr import (
    DivergenceError,
    FeatureScaler,
    GDLinearRegression,
    PolynomialFeatures,
    fitted_equation,
)
from tests.helpers import SOLVERS, generate_linear_data


class Recorder(FitCallback):
    def __init__(self, stop_after=None):
        self.events, self.coefs, self.stop_after = [], [], stop_after

    def setup(self, estimator, context):
        self.events.append("setup")

    def teardown(self, estimator, context):
        self.events.append("teardown")

    def on_fit_task_begin(self, estimator, context):
        self.events.append(f"begin {context.task_name}")

    def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
        self.events.append(f"end {context.task_name}")
        self.coefs.append(fitted_estimator.coef_)
        return len(self.coefs) == self.stop_after


@pytest.mark.parametrize("solver", SOLVERS)
def test_callbacks_receive_every_iterate(solver):
    recorder = Recorder()
    model = GDLinearRegression(solver=solver, store_path=True).set_callbacks(recorder)
    model.fit(*generate_linear_data())
    steps = ["begin iteration", "end iteration"] * model.n_iter_
    assert recorder.events == ["setup", "begin fit", *steps, "end fit", "teardown"]
    assert_allclose(recorder.coefs, [*model.coef_path_[1:], model.coef_])


def test_callback_stops_descent():
    model = GDLinearRegression(0.01).set_callbacks(Recorder(stop_after=3))
    model.fit(*generate_linear_data())
    assert (model.n_iter_, model.converged_) == (3, False)


def test_callbacks_are_torn_down_after_a_divergence():
    recorder = Recorder()
    with pytest.raises(DivergenceError):
        GDLinearRegression(9).set_callbacks(recorder).fit(*generate_linear_data())
    assert recorder.events[-1] == "teardown"


def test_scikit_learn_callbacks_are_supported(capsys):
    X, y = generate_linear_data()
    weight = np.arange(len(y))
    monitor = ScoringMonitor(scoring_train="r2")
    regressor = GDLinearRegression(0.1).set_callbacks(monitor)
    model = make_pipeline(PolynomialFeatures(1), FeatureScaler(), regressor)
    model.set_callbacks(ProgressBar())
    model.fit(X, y, gdlinearregression__sample_weight=weight)
    scores = [row["r2"] for row in monitor.get_logs().train_scores]
    assert len(scores) > regressor.n_iter_
    assert_allclose(max(scores), model.score(X, y, weight))
    assert "GDLinearRegression" in capsys.readouterr().out


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_validation_data_is_routed_to_a_callback(method):
    X, y = generate_linear_data()
    with config_context(enable_metadata_routing=True):
        monitor = ScoringMonitor(scoring_val="r2")
        model = GDLinearRegression().set_callbacks(monitor)
        getattr(model, method)(X[::2], y[::2], X_val=X[1::2], y_val=y[1::2])
    scores = [row["r2"] for row in monitor.get_logs().val_scores]
    assert_allclose(scores, model.score(X[1::2], y[1::2]))


@pytest.mark.parametrize("routing", [False, True])
def test_unrequested_metadata_is_rejected(routing):
    with (
        config_context(enable_metadata_routing=routing),
        pytest.raises((TypeError, ValueError), match="alpha"),
    ):
        GDLinearRegression().fit(*generate_linear_data(), alpha=0.1)


@pytest.mark.parametrize("verbose", [True, False])
def test_verbose_prints_progress_bar_in_pipeline(verbose, capsys):
    regressor = GDLinearRegression(0.1, max_iter=7, tol=None, verbose=verbose)
    model = make_pipeline(FeatureScaler(), regressor).fit(*generate_linear_data())
    assert ("7/7" in capsys.readouterr().out) == verbose
    assert b"rich" not in pickle.dumps(model)


@pytest.mark.parametrize(
    "transformer", [FeatureScaler(), PolynomialFeatures()], ids=repr
)
def test_transformers_route_metadata_to_callbacks(transformer):
    class ValidationRecorder(Recorder):
        __metadata_request__on_fit_task_end = {"X_val": True}  # noqa: RUF012

        def on_fit_task_end(self, estimator, context, *, X_val=None):
            self.events.append(X_val)

    recorder = ValidationRecorder()
    with config_context(enable_metadata_routing=True):
        transformer.set_callbacks(recorder).fit([[1], [2]], X_val="rows")
    assert "rows" in recorder.events


def test_equation_of_a_callbacks_estimator():
    class EquationRecorder(Recorder):
        def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
            self.coefs.append(str(fitted_equation(fitted_estimator)))

    recorder = EquationRecorder()
    GDLinearRegression(0.01, max_iter=2, tol=None).set_callbacks(recorder).fit(
        [[1], [2]], [1, 2]
    )
    assert recorder.coefs[0] == "0.015 + 0.025·x0"
