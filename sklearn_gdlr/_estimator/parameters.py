"""Translate an estimator's parameters, and reject invalid combinations."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from sklearn_gdlr._estimator.sklearn_compat import StrOptions, get_input_feature_names
from sklearn_gdlr._linalg.array_api import Floats, move_to_host
from sklearn_gdlr._objectives.penalty import Regularization
from sklearn_gdlr._solvers.base import IncrementalState, SolverConfig

PENALTY_CONSTRAINTS: dict[str, list[Any]] = {
    "penalty_scale": ["array-like", Mapping, StrOptions({"std"}), None],
    "coef_bounds": ["array-like", Mapping, None],
    "positive": ["boolean"],
}


def resolve_solver_name(estimator: Any) -> str:
    """Return `solver`, with "auto" resolved."""
    name = estimator.solver
    has_rate = estimator.learning_rate != "auto"
    if name == "auto":
        if estimator.momentum is not None and estimator.batch_size is not None:
            raise ValueError(
                f"momentum={estimator.momentum} selects solver='momentum', but "
                f"batch_size={estimator.batch_size} selects solver='minibatch'. Set "
                "only one of them."
            )
        name = "batch" if has_rate else "conjugate"
        name = name if estimator.momentum is None else "momentum"
        name = name if estimator.batch_size is None else "minibatch"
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


def build_solver_config(
    estimator: Any, name: str, start: Floats, max_iter: int, state: IncrementalState
) -> SolverConfig:
    """Collect the settings of the solver `name`."""
    settings = {"momentum": estimator.momentum, "batch_size": estimator.batch_size}
    if estimator.learning_rate != "auto":
        settings["learning_rate"] = float(estimator.learning_rate)
    if estimator.shuffle and name == "minibatch":
        settings["seed"] = check_random_state(estimator.random_state).randint(2**31 - 1)
    given = {key: value for key, value in settings.items() if value is not None}
    return SolverConfig(start, name, max_iter, state=state, **given)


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
        names = list(get_input_feature_names(estimator))
        if hasattr(estimator, "_column_labels"):
            names = estimator._column_labels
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
