"""Translate an estimator's parameters, and reject invalid combinations."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from sklearn_gdlr._estimator.sklearn_compat import StrOptions, get_input_feature_names
from sklearn_gdlr._estimator.state import get_recorded_labels
from sklearn_gdlr._linalg.array_api import Floats, move_to_host
from sklearn_gdlr._objectives.penalty import Regularization
from sklearn_gdlr._solvers.config import IncrementalState, SolverConfig
from sklearn_gdlr._solvers.iteration import (
    check_path_size,
)

PENALTY_CONSTRAINTS: dict[str, list[Any]] = {
    "penalty_scale": ["array-like", Mapping, StrOptions({"std"}), None],
    "coef_bounds": ["array-like", Mapping, None],
    "positive": ["boolean"],
}
_TYPICAL_ITERATION_COUNT = 1000


def resolve_solver_name(estimator: Any) -> str:
    """Return `solver`, with "auto" resolved."""
    has_rate = estimator.learning_rate != "auto"
    name = estimator.solver
    if name == "auto":
        name = _infer_solver_name(estimator)
    if name == "conjugate" and has_rate:
        raise ValueError(
            "solver='conjugate' uses a line search, so it takes no learning_rate. "
            "Set learning_rate='auto', or use solver='batch'."
        )
    if name != "conjugate" and estimator.half_life is not None:
        raise ValueError(
            f"half_life={estimator.half_life} needs solver='conjugate', not {name!r}. "
            "Leave solver, learning_rate, momentum and batch_size at their defaults."
        )
    return str(name)


def _infer_solver_name(estimator: Any) -> str:
    if estimator.momentum is not None and estimator.batch_size is not None:
        raise ValueError(
            f"momentum={estimator.momentum} selects solver='momentum', but "
            f"batch_size={estimator.batch_size} selects solver='minibatch'. Set only "
            "one of them."
        )
    if estimator.momentum is not None:
        return "momentum"
    if estimator.batch_size is not None:
        return "minibatch"
    return "conjugate" if estimator.learning_rate == "auto" else "batch"


def build_solver_config(
    estimator: Any,
    start: Floats,
    state: IncrementalState = IncrementalState(),  # noqa: B008
    *,
    is_stream: bool = False,
) -> SolverConfig:
    """Collect the solver settings of a `GDLinearRegression`. It may draw a seed."""
    name = resolve_solver_name(estimator)
    is_chunk = is_stream and name != "conjugate"
    settings = {"momentum": estimator.momentum, "batch_size": estimator.batch_size}
    if estimator.learning_rate != "auto":
        settings["learning_rate"] = float(estimator.learning_rate)
    if estimator.shuffle and name == "minibatch":
        settings["seed"] = check_random_state(estimator.random_state).randint(2**31 - 1)
    has_tol = estimator.tol is not None and not is_chunk
    config = SolverConfig(
        start=start,
        name=name,
        max_iter=min(estimator.max_iter, 1) if is_chunk else estimator.max_iter,
        tol=resolve_tol(estimator),
        stop_early=name == "conjugate" or has_tol,
        store_path=estimator.store_path,
        is_chunk=is_chunk,
        state=state,
        **{key: value for key, value in settings.items() if value is not None},
    )
    if config.store_path:
        limit = _TYPICAL_ITERATION_COUNT if config.stop_early else config.max_iter
        check_path_size(min(config.max_iter, limit), start.size)
    return config


def resolve_tol(estimator: Any) -> float | None:
    """Return `tol`, or None for the solver's default."""
    return None if estimator.tol in ("auto", None) else float(estimator.tol)


def build_regularization(estimator: Any, l1: float, l2: float) -> Regularization:
    """Resolve `penalty_scale`, `coef_bounds` and `positive` for the fitted columns."""
    scale = estimator.penalty_scale
    if scale is None:
        scale = 1.0
    elif not isinstance(scale, str):
        scale = _expand_to_columns(estimator, scale, "penalty_scale", default=1.0)
        is_valid = (scale >= 0) & (scale < np.inf)
        if not is_valid.all():
            column = is_valid.argmin()
            raise ValueError(
                f"penalty_scale is {scale[column]} for the column "
                f"{get_input_feature_names(estimator)[column]!r}. Use a finite value "
                "of at least 0."
            )
    return Regularization(float(l1), float(l2), scale, _resolve_bounds(estimator))


def _resolve_bounds(estimator: Any) -> tuple[Floats, Floats] | None:
    given = estimator.coef_bounds
    if given is None and not estimator.positive:
        return None
    given = (None, None) if given is None else given
    for pair in given.values() if isinstance(given, Mapping) else [given]:
        if not hasattr(pair, "__len__") or len(pair) != 2:
            raise ValueError(
                "coef_bounds must be a pair (lower, upper), or a mapping from column "
                f"name to such a pair. Got {pair!r}."
            )
    is_pair_list = isinstance(given, list) and all(isinstance(p, tuple) for p in given)
    if is_pair_list and estimator.n_features_in_ == 2:
        raise ValueError(
            f"coef_bounds={given} is ambiguous for 2 features. Pass (lower, upper), "
            "each a list with one value per feature, or a mapping from column name to "
            "a pair."
        )
    if isinstance(given, Mapping):
        given = [{name: pair[side] for name, pair in given.items()} for side in (0, 1)]
    lower = _expand_to_columns(estimator, given[0], "coef_bounds", default=-np.inf)
    upper = _expand_to_columns(estimator, given[1], "coef_bounds", default=np.inf)
    if estimator.positive:
        lower = np.maximum(lower, 0.0)
    is_valid = (lower <= upper) & (lower < np.inf) & (upper > -np.inf)
    if not is_valid.all():
        column = is_valid.argmin()
        condition = " with positive=True" if estimator.positive else ""
        raise ValueError(
            f"coef_bounds{condition} gives the "
            f"empty interval [{lower[column]:g}, {upper[column]:g}] for the column "
            f"{get_input_feature_names(estimator)[column]!r}. Use lower <= upper, and "
            "None for no bound."
        )
    return (lower, upper) if np.isfinite(np.stack([lower, upper])).any() else None


def _expand_to_columns(
    estimator: Any, values: Any, parameter: str, default: float
) -> Floats:
    """Return a value for each column, from None, a scalar, an array or a mapping."""
    d = estimator.n_features_in_
    # A pandas Series is a mapping too, unless it has the default index.
    has_labels = hasattr(values, "keys") and list(values.keys()) != list(range(d))
    if has_labels or isinstance(values, Mapping):
        labels, _ = get_recorded_labels(estimator)
        names = labels or list(get_input_feature_names(estimator))
        by_name = {str(name): value for name, value in values.items()}
        unknown = sorted(by_name.keys() - set(names))
        if unknown:
            raise ValueError(
                f"{parameter} names the unknown columns {unknown}. X has the columns "
                f"{names[:20]}. In a Pipeline, names need "
                "set_output(transform='pandas'), and a ColumnTransformer prefixes them "
                "unless verbose_feature_names_out=False."
            )
        values = [by_name.get(name) for name in names]
    if isinstance(values, list | tuple):
        values = [default if value is None else value for value in values]
    array = move_to_host(default if values is None else values)
    if array.shape not in ((), (d,)):
        raise ValueError(
            f"{parameter} has shape {array.shape}, but X has {d} features. Give one "
            "value for each feature."
        )
    return np.broadcast_to(array, d)
