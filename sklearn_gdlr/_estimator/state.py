"""Store a `FitResult` on a regressor, and read the private part of that state.

Other modules use these functions, and never the private attributes themselves.
"""

from typing import Any, NamedTuple

import numpy as np

from sklearn_gdlr._data.dataset import Dataset
from sklearn_gdlr._data.prediction import unstack_model
from sklearn_gdlr._estimator.messages import explain_divergence
from sklearn_gdlr._linalg.array_api import Array, Floats, move_to_device
from sklearn_gdlr._linalg.factorization import count_leading_true
from sklearn_gdlr._objectives.parameterization import OUT_OF_RANGE_MESSAGE
from sklearn_gdlr._objectives.problem import Problem
from sklearn_gdlr._solvers.config import IncrementalState
from sklearn_gdlr._solvers.result import FitResult, Status
from sklearn_gdlr._statistics.sufficient import SufficientStatistics
from sklearn_gdlr.exceptions import DivergenceError

_MAX_AUTO_STORED_FEATURES = 256
_OPTIONAL_ATTRIBUTES = (
    "rank_",
    "coef_path_",
    "intercept_path_",
    "learning_rate_",
    "max_learning_rate_",
    "_solver_state",
)


class ModelLayout(NamedTuple):
    """The shape and the device of fitted arrays."""

    is_target_1d: bool
    device_reference: Array
    has_intercept: bool

    @classmethod
    def from_dataset(cls, dataset: Dataset, estimator: Any) -> ModelLayout:
        """Return the layout of a fit on `dataset`."""
        return cls(
            dataset.is_target_1d, dataset.device_reference, estimator.fit_intercept
        )

    def split_models(self, models: Floats) -> tuple[Array, Array]:
        """Return the coefficients and the intercept of a model, or of a stack."""
        coef, intercept = unstack_model(models, is_target_1d=self.is_target_1d)
        reference = self.device_reference
        return move_to_device(coef, reference), move_to_device(intercept, reference)

    def convert_to_attributes(self, model: Floats) -> dict[str, Any]:
        """Return `coef_` and `intercept_`."""
        coef, intercept = self.split_models(model)
        return {"coef_": coef, "intercept_": intercept if self.has_intercept else 0.0}


def check_model_range(result: FitResult) -> None:
    """Raise an error if the model has overflowed."""
    if result.status is Status.DIVERGED or not np.isfinite(result.model).all():
        raise ValueError(OUT_OF_RANGE_MESSAGE)


def store_model(estimator: Any, result: FitResult, layout: ModelLayout) -> None:
    """Set `coef_` and `intercept_`."""
    check_model_range(result)
    vars(estimator).update(layout.convert_to_attributes(result.model))
    # The precision of an equation needs each column's order of magnitude. Unlike the
    # means, that reveals no row.
    rms = np.hypot(result.mean, result.std) * (result.std > 0)
    _, exponents = np.frexp([rms, result.std])
    estimator._scale_exponents = exponents.astype("<i2").tobytes()


def store_iterations(estimator: Any, result: FitResult, layout: ModelLayout) -> None:
    """Set the model, `n_iter_`, `converged_` and `loss_curve_`."""
    store_model(estimator, result, layout)
    estimator.n_iter_ = len(result.losses) - 1
    estimator.converged_ = result.status is Status.CONVERGED
    estimator.loss_curve_ = move_to_device(result.losses, layout.device_reference)


def store_result(estimator: Any, result: FitResult, layout: ModelLayout) -> None:
    """Set the attributes of a `GDLinearRegression`, or raise a DivergenceError."""
    descent = result.descent
    if descent and result.status is Status.DIVERGED:
        count = count_leading_true(np.isfinite(result.losses))
        path: tuple[Floats, ...] = ()
        if result.path is not None:
            path = unstack_model(result.path[:count], is_target_1d=layout.is_target_1d)
        message = explain_divergence(estimator, result)
        raise DivergenceError(
            message, descent.max_learning_rate, result.losses[:count], *path
        )
    store_iterations(estimator, result, layout)
    for name in _OPTIONAL_ATTRIBUTES:
        vars(estimator).pop(name, None)
    if result.rank is not None:
        estimator.rank_ = result.rank
    if result.path is not None:
        estimator.coef_path_, estimator.intercept_path_ = layout.split_models(
            result.path
        )
    if descent:
        estimator.learning_rate_ = descent.learning_rate
        estimator.max_learning_rate_ = descent.max_learning_rate
        estimator._solver_state = descent.state


def store_statistics(
    estimator: Any,
    statistics: SufficientStatistics | None,
    *,
    is_checkpoint: bool = False,
) -> None:
    """Keep the statistics. Those of a checkpoint are pickled by default."""
    estimator._statistics = statistics
    estimator._is_checkpoint = is_checkpoint


def store_fit_statistics(estimator: Any, problem: Problem, result: FitResult) -> None:
    """Keep the statistics of a fit, as `store_statistics` and `half_life` ask."""
    statistics = problem.statistics
    is_narrow = problem.feature_count <= _MAX_AUTO_STORED_FEATURES
    if is_narrow or is_storage_forced(estimator):
        statistics = result.statistics or problem.load_statistics()
    store_statistics(estimator, statistics)


def is_storage_forced(estimator: Any) -> bool:
    """Return whether `store_statistics` is True."""
    return estimator.store_statistics != "auto" and bool(estimator.store_statistics)


def get_statistics(estimator: Any, purpose: str) -> SufficientStatistics:
    """Return the stored statistics, or raise an error that names their `purpose`."""
    statistics: SufficientStatistics | None = vars(estimator).get("_statistics")
    if statistics is None:
        raise ValueError(
            f"{purpose} needs the sufficient statistics of the training rows, but "
            f"with store_statistics={estimator.store_statistics!r} this model has "
            "none. They are left out of a pickle of fit, of a fit on more than "
            f"{_MAX_AUTO_STORED_FEATURES} features, and of partial_fit with a learning "
            "rate. Fit again with store_statistics=True and the default solver."
        )
    return statistics


def is_checkpoint(estimator: Any) -> bool:
    """Return whether the last call was `partial_fit`."""
    return bool(vars(estimator).get("_is_checkpoint"))


def get_solver_state(estimator: Any) -> IncrementalState:
    """Return the state in which the last descent ended."""
    return vars(estimator).get("_solver_state") or IncrementalState()


def mark_stream_as_warned(estimator: Any) -> None:
    """Record that the stream has warned of its unscaled columns."""
    estimator._solver_state = get_solver_state(estimator)._replace(has_warned=True)


def get_scale_exponents(estimator: Any) -> bytes | None:
    """Return the binary exponents of each column's RMS, and then of its std."""
    return vars(estimator).get("_scale_exponents")


def get_recorded_labels(estimator: Any) -> tuple[list[str] | None, list[str] | None]:
    """Return the column labels of X and of y that scikit-learn does not record."""
    return vars(estimator).get("_column_labels"), vars(estimator).get("_target_labels")


def store_coef_path(estimator: Any, path: Array, std: Floats) -> None:
    """Keep a search's coefficients along its grid. They are never pickled."""
    estimator._coef_path = path, std[: path.shape[1]]


def get_coef_path(estimator: Any) -> tuple[Array, Floats] | None:
    """Return those coefficients and each feature's std, or None after a pickle."""
    return vars(estimator).get("_coef_path")
