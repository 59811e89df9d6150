"""The labels of the input: columns, the row index and groups."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from sklearn_gdlr._data.inputs.conversion import is_wrapped, wrap_frame
from sklearn_gdlr._data.inputs.dask import is_dask
from sklearn_gdlr._data.inputs.sources import get_schema, wrap_input
from sklearn_gdlr._linalg.array_api import Indices, is_device_array, move_to_host


def validate_groupings(groups: Any, X: Any, row_count: int) -> list[Indices]:
    """Return the codes of each column of `groups`, which has one or two."""
    check_row_alignment(X=X, groups=groups)
    groups = wrap_frame(groups.compute() if is_dask(groups) else groups, "groups")
    columns: list[Any]
    if isinstance(groups, nw.DataFrame):
        columns = list(groups.iter_columns())
    elif not isinstance(groups, nw.Series) and np.ndim(groups) == 2:
        is_array = hasattr(groups, "shape")
        table = groups if is_array else np.asarray(groups, dtype=object)
        columns = [table[:, j] for j in range(table.shape[1])]
    else:
        columns = [groups]
    if len(columns) not in (1, 2):
        raise ValueError(
            f"groups has {len(columns)} columns, but needs 1 or 2, with a row for each "
            "row of X, such as X[['customer', 'year']]."
        )
    return [validate_groups(column, None, row_count) for column in columns]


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
            f"{row_count} rows. Pass the labels themselves, not the name of a column."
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
