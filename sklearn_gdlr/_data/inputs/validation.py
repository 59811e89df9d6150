"""The input boundary: every entry point passes its data through `validate_input`."""

from collections.abc import Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils.validation import validate_data

from sklearn_gdlr._data.dataset import Dataset
from sklearn_gdlr._data.inputs.conversion import is_wrapped, wrap_frame
from sklearn_gdlr._data.inputs.dask import check_row_pairing, is_dask
from sklearn_gdlr._data.inputs.sources import build_dataset, get_schema, wrap_input
from sklearn_gdlr._linalg.array_api import Indices, is_device_array, move_to_host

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


def validate_groups(groups: Any, X: Any, row_count: int) -> Indices:
    """Return an integer code for each row's group, in the order of the labels."""
    check_row_alignment(X=X, groups=groups)
    groups = wrap_frame(groups.compute() if is_dask(groups) else groups, "groups")
    if isinstance(groups, nw.Series):
        labels = groups.to_numpy()
    elif is_device_array(groups):
        labels = move_to_host(groups)
    else:
        labels = np.asarray(groups)
        if labels.dtype.kind == "U":  # NumPy has converted any NaN in a list to text
            labels = np.asarray(groups, dtype=object)
    if labels.shape != (row_count,):
        raise ValueError(
            f"groups has shape {labels.shape}, but needs one label for each of "
            f"{row_count} rows."
        )
    unique_labels = set(labels) if labels.dtype == object else np.unique(labels)
    if any(map(_is_missing, unique_labels)):
        raise ValueError(
            "groups contains missing values. Give each row a group, or drop it."
        )
    if labels.dtype == object and any(isinstance(label, str) for label in labels):
        labels = labels.astype(str)  # sorts faster, and allows mixed types
    return np.searchsorted(np.unique(labels), labels)  # less memory than return_inverse


def _is_missing(label: Any) -> bool:
    """NaN and NaT differ from themselves, and pandas' NA compares to NA."""
    is_equal = label == label
    return label is None or not (isinstance(is_equal, bool | np.bool) and is_equal)


def get_column_labels(data: Any) -> list[Any] | None:
    """Return the column labels of a frame, and None for any other input."""
    schema_frame = get_schema(wrap_input(data, "X"))
    return schema_frame.columns if isinstance(schema_frame, nw.DataFrame) else None


def check_row_alignment(**inputs: Any) -> None:
    """Raise an error if two pandas inputs have the same labels in a different order."""
    indexed = []
    for name, data in inputs.items():
        wrapped = wrap_input(data, name)
        index = nw.maybe_get_index(wrapped) if is_wrapped(wrapped) else None
        if index is not None:
            indexed.append((name, index))
    for name, index in indexed[1:]:
        first_name, first = indexed[0]
        if len(index) != len(first) or index.equals(first):
            continue
        if first.is_unique and first.isin(index).all():
            raise ValueError(
                f"{first_name} and {name} have the same index labels in a different "
                "order. To pair their rows by label, pass "
                f"{name}.loc[{first_name}.index]. To pair them by position, pass "
                f"{name}.to_numpy()."
            )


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
