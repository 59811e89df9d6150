"""Errors and warnings about a fit: what happened, why, and what to change."""

import warnings
from collections.abc import Sequence
from decimal import ROUND_DOWN, Context
from pathlib import Path
from typing import Any

import numpy as np
import sklearn.callback
from sklearn.exceptions import ConvergenceWarning

from sklearn_gdlr._estimator.sklearn_compat import get_input_feature_names
from sklearn_gdlr._linalg.array_api import Floats, Indices, Mask
from sklearn_gdlr._linalg.rank import RankAmbiguity
from sklearn_gdlr._solvers.config import SolverConfig
from sklearn_gdlr._solvers.result import FitResult, Status
from sklearn_gdlr.exceptions import AmbiguousRankWarning

_MAX_NAMED_COLUMNS = 8
_MAX_STREAMED_RMS = 30  # the intercept then converges a thousand times more slowly
_SCALE = "z-score the features with FeatureScaler()"
_USE_DEFAULT = (
    "use GDLinearRegression() with its defaults, which needs no learning rate"
)
_INTERNAL_PATHS = tuple(
    f"{Path(file).parent}/"
    for file in (Path(__file__).parent, sklearn.callback.__file__)
)


def emit_warning(message: str, category: type[Warning]) -> None:
    """Warn at the caller's line."""
    warnings.warn(message, category, skip_file_prefixes=_INTERNAL_PATHS)


def warn_on_result(estimator: Any, result: FitResult, config: SolverConfig) -> None:
    """Warn if the solver did not converge, or if the rank rule was in doubt."""
    if result.status is Status.REACHED_MAX_ITER and config.stop_early:
        message = _explain_nonconvergence(estimator, result, config)
        emit_warning(message, ConvergenceWarning)
    warn_on_ambiguous_rank(estimator, result.ambiguity)


def warn_on_ambiguous_rank(estimator: Any, ambiguity: RankAmbiguity) -> None:
    """Warn of the directions that may be either real or rounding error."""
    outcomes = (
        "was dropped, because y does not depend on it clearly enough",
        "was fitted, so a new row that varies more can get an extreme prediction",
    )
    for columns, outcome in zip(ambiguity, outcomes, strict=True):
        if len(columns):
            names = get_input_feature_names(estimator)
            message = _explain_ambiguous_rank(columns, names, outcome)
            emit_warning(message, AmbiguousRankWarning)


def warn_on_slow_stream(
    estimator: Any, result: FitResult, config: SolverConfig
) -> bool:
    """Warn once if a stream makes almost no progress. Return whether it warned."""
    if config.state.has_warned:
        return False
    rms = np.hypot(result.mean, result.std)[: estimator.n_features_in_]
    rms = np.append(rms, estimator.fit_intercept)
    if rms.max() <= _MAX_STREAMED_RMS * rms[rms > 0].min(initial=np.inf).clip(1):
        return False
    scaling = _describe_unscaled_columns(estimator, result)
    emit_warning(
        f"partial_fit with solver={config.name!r} will stay far from the "
        f"optimum.{scaling} Fit FeatureScaler() first and stream its output, or "
        f"{_USE_DEFAULT}.",
        ConvergenceWarning,
    )
    return True


def is_badly_scaled(low: Floats, high: Floats) -> Mask:
    """Apply the rule of `needs_scaling` to ranges. A small constant is harmless."""
    span = high - low
    distance_to_zero = np.maximum(low, -high)
    is_too_large = np.maximum(-low, high) > 10
    return is_too_large | (span > 0) & ((span < 0.1) | (distance_to_zero > 3 * span))


def is_at_noise_floor(losses: Floats) -> bool:
    """Return whether the cost fluctuates, or has fallen and stopped changing."""
    later = losses[len(losses) // 2 :]
    is_constant = losses[-1] < 0.99 * losses[0] and np.ptp(later) < 1e-9 * losses[-1]
    return len(later) > 1 and bool(is_constant or (np.diff(later) > 0).mean() > 1 / 3)


def explain_divergence(estimator: Any, result: FitResult) -> str:
    """Return the message of a DivergenceError."""
    assert result.descent is not None
    # scikit-learn prints a traceback for each distinct text, so folds should agree.
    limit = _round_down(result.descent.max_learning_rate)
    scaling = _describe_unscaled_columns(estimator, result)
    remedy = "Use FeatureScaler()" if scaling else "Lower learning_rate"
    return (
        f"Gradient descent diverged: learning_rate={result.descent.learning_rate:.6g} "
        f"is too large. Rates below {limit:g} are stable here.{scaling} {remedy}, or "
        "set learning_rate='auto'."
    )


def _round_down(value: float) -> float:
    """Return `value` rounded down to one significant digit."""
    return float(Context(prec=1, rounding=ROUND_DOWN).create_decimal(value))


def _explain_nonconvergence(
    estimator: Any, result: FitResult, config: SolverConfig
) -> str:
    """Return the warning for a solver that reached `max_iter`."""
    if result.strategy == "interior point":
        return (
            f"The solver did not converge in {len(result.losses) - 1} iterations: the "
            f"relative excess of its cost may be {result.distance:.2g}, and tol is "
            f"{result.tol:.2g}. Raise max_iter or tol."
        )
    report = (
        f"The solver did not converge in {len(result.losses) - 1} iterations: its "
        f"predictions may be {result.distance:.2g} standard deviations of y from the "
        f"optimum's, and tol is {result.tol:.2g}."
    )
    if result.descent is None:
        return (
            f"{report} Raise max_iter. If columns are nearly collinear, or there are "
            "about as many as rows, set l2_regularization, for example to 1."
        )
    remedies = ["Raise max_iter"]
    rate = config.learning_rate
    limit = result.descent.max_learning_rate
    if rate and config.name == "minibatch" and is_at_noise_floor(result.losses):
        report += (
            " With a constant learning rate, mini-batch descent stalls at a noise "
            "floor."
        )
        remedies = ["Use a lower learning_rate or learning_rate='auto'"]
    elif rate and rate < limit / 4:
        remedies.append(f"raise learning_rate (stable below {limit:.4g})")
    elif rate and rate > 0.95 * limit:
        remedies.append(f"lower learning_rate (the limit is {limit:.4g})")
    scaling = _describe_unscaled_columns(estimator, result)
    return f"{report}{scaling} {_join_remedies(remedies, scaling)}"


def _explain_ambiguous_rank(
    columns: Indices, names: Sequence[str], outcome: str
) -> str:
    noun = "columns" if len(columns) > 1 else "column"
    return (
        f"Some variation in the {noun} {_name_columns(columns, names)} is small enough "
        f"to be rounding error, and {outcome}. If it is real, give it a column of its "
        "own (a difference, or a centered value in a smaller unit); otherwise drop the "
        "redundant column."
    )


def join_names(names: Sequence[str], max_count: int) -> str:
    """Return the first `max_count` names, and how many more there are."""
    listed = ", ".join(names[:max_count])
    remainder = len(names) - max_count
    return f"{listed} and {remainder} more" if remainder > 0 else listed


def _join_remedies(remedies: list[str], scaling: str) -> str:
    remedies = [*remedies, _SCALE] if scaling else remedies
    return f"{', '.join(remedies)}, or {_USE_DEFAULT}."


def _name_columns(columns: Indices, names: Sequence[str]) -> str:
    return join_names([f"'{names[j]}'" for j in columns], _MAX_NAMED_COLUMNS)


def _describe_unscaled_columns(estimator: Any, result: FitResult) -> str:
    names = get_input_feature_names(estimator)
    # The range of uniformly distributed values, so that one outlier has no effect.
    mean = result.mean[: len(names)]
    radius = np.sqrt(3) * result.std[: len(names)]
    columns = np.flatnonzero(is_badly_scaled(mean - radius, mean + radius))
    if not len(columns):
        return ""
    return f" These columns need scaling: {_name_columns(columns, names)}."
