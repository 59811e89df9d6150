"""From the arguments of `GDLinearRegression.fit` to what `solve_problem` takes."""

from typing import Any

from sklearn_gdlr._data.dataset import Dataset
from sklearn_gdlr._estimator.parameters import build_regularization, build_solver_config
from sklearn_gdlr._estimator.start import choose_start
from sklearn_gdlr._estimator.state import get_solver_state, is_storage_forced
from sklearn_gdlr._estimator.validation import validate_input
from sklearn_gdlr._objectives.problem import Problem
from sklearn_gdlr._solvers.config import IncrementalState, SolverConfig
from sklearn_gdlr._statistics.computation import compute_statistics
from sklearn_gdlr._statistics.decay import compute_decayed_statistics
from sklearn_gdlr._statistics.sufficient import (
    MAX_FACTOR_FEATURES,
    SufficientStatistics,
)


def validate_fit(
    estimator: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    coef_init: Any = None,
    intercept_init: Any = None,
) -> tuple[Dataset, SolverConfig]:
    """Record the columns on `estimator`. Return the rows and the solver's settings."""
    is_fitted = hasattr(estimator, "coef_")
    is_continued = estimator.warm_start and is_fitted and coef_init is None
    state = IncrementalState()
    if is_continued:
        _check_same_columns(estimator, X)
        state = get_solver_state(estimator).reset_counts()
    dataset = validate_input(X, y, sample_weight, estimator=estimator, reset=True)
    if is_storage_forced(estimator):
        _check_statistics_size(dataset)
    start = choose_start(
        estimator, dataset, coef_init, intercept_init, is_continued=is_continued
    )
    config = build_solver_config(estimator, start, state)
    if coef_init is None and intercept_init is None:
        check_max_iter(config)
    return dataset, config


def check_max_iter(config: SolverConfig) -> None:
    """Raise an error if the default solver may take no step."""
    if config.name == "conjugate" and not config.max_iter:
        raise ValueError(
            "max_iter=0 takes no step, so it needs a learning_rate, coef_init or "
            "intercept_init. Set max_iter to at least 1."
        )


def build_problem(estimator: Any, dataset: Dataset) -> Problem:
    """Return the problem that the parameters state for these rows."""
    if estimator.half_life:
        return build_statistics_problem(
            estimator, accumulate_statistics(estimator, dataset)
        )
    return build_statistics_problem(estimator, None)._replace(rows=dataset)


def build_statistics_problem(
    estimator: Any, statistics: SufficientStatistics | None
) -> Problem:
    """Return the problem that the parameters state for rows with these statistics."""
    l1 = estimator.l1_regularization
    regularization = build_regularization(estimator, l1, estimator.l2_regularization)
    return Problem(None, statistics, estimator.fit_intercept, regularization)


def accumulate_statistics(
    estimator: Any, dataset: Dataset, earlier: SufficientStatistics | None = None
) -> SufficientStatistics:
    """Return the statistics of the `earlier` rows and these, after any decay."""
    _check_statistics_size(dataset)
    if estimator.half_life:
        return compute_decayed_statistics(dataset, estimator.half_life, earlier)
    statistics = compute_statistics(dataset)
    return earlier.merge_statistics(statistics) if earlier else statistics


def _check_same_columns(estimator: Any, X: Any) -> None:
    try:
        validate_input(X, estimator=estimator, warn_on_missing_names=False)
    except ValueError as error:
        raise ValueError(f"{error} To start over, set warm_start=False.") from error


def _check_statistics_size(dataset: Dataset) -> None:
    if dataset.feature_count > MAX_FACTOR_FEATURES:
        raise ValueError(
            "An exact partial_fit, half_life and store_statistics=True need a d × d "
            f"factor, which is limited to {MAX_FACTOR_FEATURES:,} features, and X has "
            f"{dataset.feature_count:,}. Use fit with the defaults, or "
            'solver="minibatch".'
        )
