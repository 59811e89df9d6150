"""The base of the regressors whose loss is not the squared error."""

from typing import Any

from sklearn.exceptions import DataConversionWarning

from sklearn_gdlr._data.dataset import Dataset
from sklearn_gdlr._estimator.callbacks import FitReporter
from sklearn_gdlr._estimator.linear_model import BaseLinearRegressor
from sklearn_gdlr._estimator.messages import emit_warning, warn_on_result
from sklearn_gdlr._estimator.parameters import resolve_tol
from sklearn_gdlr._estimator.start import choose_start
from sklearn_gdlr._estimator.state import ModelLayout, store_iterations
from sklearn_gdlr._estimator.validation import validate_input
from sklearn_gdlr._objectives.penalty import Regularization
from sklearn_gdlr._objectives.problem import Loss, Problem
from sklearn_gdlr._solvers.config import SolverConfig
from sklearn_gdlr._solvers.plan import can_factor
from sklearn_gdlr._solvers.result import FitResult
from sklearn_gdlr._solvers.solve import solve_problem
from sklearn_gdlr._statistics.sufficient import MAX_FACTOR_FEATURES


class BaseRobustRegressor(BaseLinearRegressor):
    """The fit of one target under a loss that a subclass chooses."""

    max_iter: int

    def _minimize_loss(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        params: dict[str, Any],
        *,
        loss: Loss,
        regularization: Regularization,
        alternative: str,
    ) -> None:
        """Fit. `alternative` names the estimator to advise for too many features."""
        reporter = FitReporter(self, "fit", X, y, sample_weight, params)
        dataset = validate_input(X, y, sample_weight, estimator=self, reset=True)
        _check_single_target(self, dataset)
        _check_factor_size(self, dataset, alternative)
        problem = Problem(dataset, None, self.fit_intercept, regularization, loss)
        start = choose_start(self, dataset)
        config = SolverConfig(start, max_iter=self.max_iter, tol=resolve_tol(self))
        layout = ModelLayout.from_dataset(dataset, self)._replace(is_target_1d=True)
        with (
            dataset.limit_blas_threads(),
            reporter.report_fit(self.max_iter, layout) as callback,
        ):
            result = solve_problem(problem, config._replace(callback=callback))
            store_iterations(self, result, layout)
            self._store_loss_attributes(result, dataset)
        warn_on_result(self, result, config)

    def _store_loss_attributes(self, result: FitResult, dataset: Dataset) -> None:
        """Set any attributes of this loss, before the callbacks see the end."""


def _check_single_target(estimator: Any, dataset: Dataset) -> None:
    """Raise an error for several targets, and warn of a column vector."""
    name = type(estimator).__name__
    if dataset.target_count > 1:
        raise ValueError(
            f"{name} fits one target, but y has {dataset.target_count}. Wrap it in "
            "sklearn.multioutput.MultiOutputRegressor."
        )
    if not dataset.is_target_1d:
        message = (
            "A column-vector y was passed when a 1d array was expected. Pass y.ravel()."
        )
        emit_warning(message, DataConversionWarning)


def _check_factor_size(estimator: Any, dataset: Dataset, alternative: str) -> None:
    """Raise an error if a robust estimator cannot factor the columns."""
    if not can_factor(dataset):
        raise ValueError(
            f"{type(estimator).__name__} needs a d × d factor, which is limited to "
            f"{MAX_FACTOR_FEATURES:,} features, and X has {dataset.feature_count:,}. "
            f"Select fewer features, or use sklearn.linear_model.{alternative}."
        )
