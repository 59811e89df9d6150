"""The private scikit-learn names that the package relies on, besides `move_to`."""

from functools import cache
from inspect import signature
from typing import Any

from sklearn.utils._array_api import check_same_namespace
from sklearn.utils._param_validation import (
    Interval,
    StrOptions,
    validate_parameter_constraints,
)
from sklearn.utils._set_output import _get_output_config as get_output_config
from sklearn.utils.validation import _check_feature_names_in as get_input_feature_names

__all__ = [
    "Interval",
    "StrOptions",
    "check_same_namespace",
    "create_callback_context",
    "get_input_feature_names",
    "get_output_config",
    "get_selected_columns",
    "has_callbacks",
    "validate_changed_parameters",
]


def validate_changed_parameters(estimator: Any) -> None:
    """Like `_validate_params`, but faster, since it skips the defaults."""
    defaults = _get_defaults(estimator.__class__)
    changed = {
        name: getattr(estimator, name)
        for name, default in defaults
        if getattr(estimator, name) is not default
    }
    validate_parameter_constraints(
        estimator._parameter_constraints, changed, type(estimator).__name__
    )


@cache
def _get_defaults(estimator_type: type) -> list[tuple[str, Any]]:
    parameters = signature(estimator_type).parameters.values()
    return [(p.name, p.default) for p in parameters if p.kind != p.VAR_KEYWORD]


def has_callbacks(estimator: Any) -> bool:
    """Return whether `set_callbacks` or a meta-estimator has registered any."""
    return bool(getattr(estimator, "_skl_callbacks", None))


def create_callback_context(estimator: Any, subtask_count: int) -> Any:
    """Set up the estimator's callbacks, and return the context of the fit."""
    return estimator._init_callback_context(max_subtasks=subtask_count)


def get_selected_columns(column_transformer: Any, name: str) -> list[int]:
    """Return the indices of the input columns of one branch."""
    return list(column_transformer._transformer_to_input_indices[name])


def get_fill_dtype(imputer: Any) -> Any:
    """Return the dtype to which a fitted `SimpleImputer` casts its fill values."""
    return getattr(imputer, "_fill_dtype", imputer.statistics_.dtype)
