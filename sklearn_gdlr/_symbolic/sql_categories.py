"""Translate the steps that match values, which are encoders and imputers, to SQL."""

import sys
from typing import Any

import numpy as np
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder
from sqlglot import exp

from sklearn_gdlr._estimator.sklearn_compat import get_fill_dtype
from sklearn_gdlr._symbolic.sql_expressions import (
    Node,
    SqlColumn,
    build_case,
    build_comparison,
    build_float,
    build_indicator,
    build_literal,
    build_null_test,
    cast_to_double,
    derive_column,
)


def translate_imputer(step: SimpleImputer, columns: list[SqlColumn]) -> list[SqlColumn]:
    """Return the imputed columns, and then the indicators."""
    # transform converts the statistics to the dtype of the training data.
    fill_dtype = get_fill_dtype(step)
    (marker,) = _normalize_missing([step.missing_values])
    outputs = []
    for index, column in enumerate(columns):
        if _is_missing(step.statistics_[index]) and not step.keep_empty_features:
            continue
        (fill_value,) = step.statistics_[[index]].astype(fill_dtype)
        outputs.append(_impute_column(column, marker, fill_value))
    if step.add_indicator:
        for index in step.indicator_.features_:
            column = columns[index]
            if fill_dtype.kind == "f":
                column = column._replace(value=column.number)
            indicator = build_indicator(_build_match(column, [marker]))
            outputs.append(derive_column(indicator, [column]))
    return outputs


def translate_one_hot(step: OneHotEncoder, columns: list[SqlColumn]) -> list[SqlColumn]:
    """Return an indicator for each group of categories that is not dropped."""
    groups_unknown = step.handle_unknown in ("infrequent_if_exist", "warn")
    outputs = []
    for index, column in enumerate(columns):
        column = _select_representation(step, index, column)
        categories = _get_categories(step, index, column)
        infrequent = _get_infrequent_categories(step, index)
        infrequent_set = set(infrequent)
        frequent = [value for value in categories if value not in infrequent_set]
        dropped = []
        if step.drop_idx_ is not None and step.drop_idx_[index] is not None:
            dropped.append(categories[step.drop_idx_[index]])
        indicators = [
            build_indicator(_build_match(column, [value]))
            for value in frequent
            if value not in dropped
        ]
        if infrequent and infrequent_set.isdisjoint(dropped):
            match = _build_match(column, frequent if groups_unknown else infrequent)
            indicators.append(build_indicator(match, negate=groups_unknown))
        rejections = _list_unknown_rejections(step, column, categories)
        outputs += [derive_column(node, [column], rejections) for node in indicators]
    return outputs


def translate_ordinal(
    step: OrdinalEncoder, columns: list[SqlColumn]
) -> list[SqlColumn]:
    """Return the code of each column's category."""
    outputs = []
    for index, column in enumerate(columns):
        if _get_infrequent_categories(step, index):
            raise ValueError(
                "The step OrdinalEncoder has no SQL form with infrequent categories. "
                "Unset min_frequency and max_categories, or use OneHotEncoder."
            )
        column = _select_representation(step, index, column)
        categories = _get_categories(step, index, column)
        branches = []
        for position, category in enumerate(categories):
            code = step.encoded_missing_value if category is None else position
            branches.append((_build_match(column, [category]), _build_code(code)))
        number = build_case(branches, _build_code(step.unknown_value))
        rejections = _list_unknown_rejections(step, column, categories)
        outputs.append(derive_column(number, [column], rejections))
    return outputs


def _impute_column(column: SqlColumn, marker: Any, fill_value: Any) -> SqlColumn:
    is_float = isinstance(fill_value, float | np.floating)
    source = column.number if is_float else column.value
    fill = _build_code(fill_value) if is_float else build_literal(fill_value)
    rejections = column.rejections
    value: Node
    if marker is None:
        value = exp.Coalesce(this=source, expressions=[fill])
    else:
        value = build_case([(_build_match(column, [marker]), fill)], source)
        if not isinstance(marker, str):  # None is valid in a text column
            rejections = (*rejections, build_null_test(source))
    number = value if is_float else cast_to_double(value)
    is_imputed = marker is None and not _is_missing(fill_value)
    return SqlColumn(value, number, rejections, is_imputed=is_imputed)


def _is_missing(value: Any) -> bool:
    pandas = sys.modules.get("pandas")
    if value is None or (pandas is not None and value is pandas.NA):
        return True
    return isinstance(value, float | np.floating) and bool(np.isnan(value))


def _normalize_missing(values: Any) -> list[Any]:
    """Replace each missing value by None, which unlike NaN equals itself."""
    return [None if _is_missing(value) else value for value in values]


def _get_categories(step: Any, index: int, column: SqlColumn) -> list[Any]:
    categories = _normalize_missing(step.categories_[index])
    if categories.count(None) + column.is_imputed > 1:
        raise ValueError(
            f"The step {type(step).__name__} has no SQL form: the model distinguishes "
            f"None from NaN in its input column {index}, but SQL has only NULL. Use "
            "one missing value, and pass it as missing_values to any SimpleImputer."
        )
    return categories


def _select_representation(step: Any, index: int, column: SqlColumn) -> SqlColumn:
    """Match float categories on the double, in which a stored NaN is NULL."""
    is_float = step.categories_[index].dtype.kind == "f"
    return column._replace(value=column.number) if is_float else column


def _get_infrequent_categories(step: Any, index: int) -> list[Any]:
    groups = getattr(step, "infrequent_categories_", None)
    if groups is None or groups[index] is None:
        return []
    return _normalize_missing(groups[index])


def _build_code(code: Any) -> Node:
    return exp.Null() if _is_missing(code) else build_float(code)


def _build_match(column: SqlColumn, categories: list[Any]) -> Node:
    """Return a condition that is true if the column equals one of the categories."""
    values = [value for value in categories if value is not None]
    is_float = any(isinstance(value, float | np.floating) for value in values)
    source = column.number if is_float else column.value
    literals = [build_literal(value) for value in values]
    conditions: list[Node] = []
    if len(literals) == 1:
        conditions.append(exp.EQ(this=source, expression=literals[0]))
    elif literals:
        conditions.append(exp.In(this=source, expressions=literals))
    if len(values) < len(categories):
        conditions.append(build_null_test(source))
    return exp.or_(*conditions) if conditions else exp.false()


def _list_unknown_rejections(
    step: Any, column: SqlColumn, categories: list[Any]
) -> list[Node]:
    if step.handle_unknown != "error":
        return []
    # NOT IN would be NULL, instead of true, for an unexpected NULL.
    is_known = build_indicator(_build_match(column, categories))
    return [build_comparison(exp.EQ, is_known, 0)]
