"""The input boundary: every entry point passes its data through `validate_input`."""

from collections.abc import Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils.validation import validate_data

from sklearn_gdlr._data.dataset import Dataset
from sklearn_gdlr._data.inputs.dask import check_row_pairing
from sklearn_gdlr._data.inputs.labels import check_row_alignment, get_column_labels
from sklearn_gdlr._data.inputs.sources import build_dataset, get_schema, wrap_input

NO_TARGET: Any = object()
"""The `y` of a call that takes none. None is a missing target, which is an error."""

_MAX_LISTED_LABELS = 8


def validate_input(
    X: Any,
    y: Any = NO_TARGET,
    sample_weight: Any = None,
    *,
    estimator: Any = None,
    reset: bool = False,
    warn_on_missing_names: bool = True,
) -> Dataset:
    """Return the input as a dataset, for any storage type.

    With `reset`, record its columns on `estimator`. Otherwise compare them with the
    recorded ones, and allow an input without rows.
    """
    if y is None:
        raise ValueError(
            f"{type(estimator).__name__ if estimator else 'This function'} requires y "
            "to be passed, but the target y is None."
        )
    given = {"X": X, "y": None if y is NO_TARGET else y, "sample_weight": sample_weight}
    inputs = {name: wrap_input(data, name) for name, data in given.items()}
    check_row_alignment(**inputs)
    check_row_pairing(**inputs)
    min_row_count = 1 if reset or not estimator else 0
    dataset = build_dataset(**inputs, min_row_count=min_row_count)
    if estimator is None:
        return dataset
    schema = get_schema(inputs["X"])
    if reset:
        record_features(estimator, schema, dataset.feature_count)
    else:
        check_features(
            estimator,
            schema,
            dataset.feature_count,
            warn_on_missing_names=warn_on_missing_names,
        )
    if y is not NO_TARGET:
        labels = get_column_labels(inputs["y"])
        if reset:
            _record_labels(estimator, "_target_labels", labels)
        else:
            _check_labels(estimator, "_target_labels", "y", labels)
    return dataset


def check_same_labels(
    name: str, labels: Sequence[Any], expected: Sequence[Any]
) -> None:
    """Raise an error unless the column labels are the expected ones, in order."""
    if list(labels) != list(expected):
        raise ValueError(
            "The feature names should match those that were passed during "
            "fit.\nFeature names must be in the same order as they were in fit: "
            f"{name} has the columns {_format_labels(labels)}, but "
            f"{_format_labels(expected)} are expected."
        )


def _format_labels(labels: Sequence[Any]) -> str:
    more = ", ..." if len(labels) > _MAX_LISTED_LABELS else ""
    return f"[{', '.join(map(str, labels[:_MAX_LISTED_LABELS]))}{more}]"


def record_features(estimator: Any, schema: Any, feature_count: int) -> None:
    """Store the number of features, and their names or other labels, on `estimator`."""
    names, other_labels = _classify_labels(schema)
    vars(estimator).pop("feature_names_in_", None)
    if names and all(type(name) is str for name in names):
        estimator.feature_names_in_ = np.array(names, dtype=object)
    elif names:  # scikit-learn rejects a mixture of types
        validate_data(estimator, schema.to_native(), reset=True, skip_check_array=True)
    estimator.n_features_in_ = feature_count
    _record_labels(estimator, "_column_labels", other_labels)


def check_features(
    estimator: Any, schema: Any, feature_count: int, *, warn_on_missing_names: bool
) -> None:
    """Compare the features with those that `record_features` stored."""
    names, other_labels = _classify_labels(schema)
    expected_names = list(getattr(estimator, "feature_names_in_", []))
    should_compare_names = warn_on_missing_names or (names and expected_names)
    do_names_differ = should_compare_names and names != expected_names
    if do_names_differ or getattr(estimator, "n_features_in_", None) != feature_count:
        # scikit-learn warns or raises. It is too slow to call for matching features.
        template = schema.to_native() if names else np.empty((0, feature_count))
        validate_data(estimator, template, reset=False, skip_check_array=True)
    _check_labels(estimator, "_column_labels", "X", other_labels)


def _classify_labels(schema: Any) -> tuple[list[Any], list[Any]]:
    """Return the feature names, and the labels that scikit-learn ignores (integers)."""
    labels = schema.columns if isinstance(schema, nw.DataFrame) else []
    are_names = any(isinstance(label, str) for label in labels)
    return (labels, []) if are_names else ([], labels)


def _record_labels(estimator: Any, attribute: str, labels: list[Any] | None) -> None:
    vars(estimator).pop(attribute, None)
    if labels:
        setattr(estimator, attribute, [str(label) for label in labels])


def _check_labels(
    estimator: Any, attribute: str, name: str, labels: list[Any] | None
) -> None:
    expected = getattr(estimator, attribute, None)
    if not labels or not expected or len(labels) != len(expected):
        return
    labels = [str(label) for label in labels]
    default_labels = [str(index) for index in range(len(labels))]  # these name nothing
    is_named = default_labels not in (labels, expected) and len(labels) > 1
    if is_named or set(labels) == set(expected):
        check_same_labels(name, labels, expected)
