"""Translate fitted transformers to SQL. Each kind of step has one handler."""

from collections.abc import Sequence
from functools import singledispatch
from typing import Any

from sklearn import preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.feature_selection import SelectorMixin
from sklearn.impute import SimpleImputer
from sklearn.pipeline import FeatureUnion
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    RobustScaler,
    StandardScaler,
)
from sqlglot import exp

from sklearn_gdlr._estimator.sklearn_compat import get_selected_columns
from sklearn_gdlr._symbolic.overrides import find_override, overrides_library_transform
from sklearn_gdlr._symbolic.pipelines import list_steps
from sklearn_gdlr._symbolic.sql_categories import (
    translate_imputer,
    translate_one_hot,
    translate_ordinal,
)
from sklearn_gdlr._symbolic.sql_expressions import (
    Node,
    SqlColumn,
    build_case,
    build_comparison,
    build_float,
    build_null_test,
    build_product,
    build_scaled,
    build_sum,
    derive_column,
)
from sklearn_gdlr._symbolic.sql_functions import translate_function
from sklearn_gdlr._symbolic.tracing import (
    Columns,
    StepCall,
    Tracer,
    describe_terms,
    has_interfering_branches,
    has_interfering_slices,
    list_offsets_and_scales,
)
from sklearn_gdlr.polynomial import PolynomialFeatures
from sklearn_gdlr.scaling import FeatureScaler

_SCALERS = FeatureScaler | StandardScaler | RobustScaler | MaxAbsScaler | MinMaxScaler


def translate_transformer(
    transformer: Any, columns: list[SqlColumn]
) -> list[SqlColumn]:
    """Return the outputs of a step or a Pipeline."""
    for _, step in list_steps(transformer, method="transform"):
        if overrides_library_transform(step):
            _check_not_overridden(step, "transform")
        columns = _translate_step(step, columns)
    return columns


def translate_inverse(transformers: Sequence[Any], column: SqlColumn) -> SqlColumn:
    """Undo the transformers of a single target."""
    steps = [
        step
        for transformer in transformers
        for _, step in list_steps(transformer, method="inverse_transform")
    ]
    for step in reversed(steps):
        _check_not_overridden(step, "inverse_transform")
        if isinstance(step, FunctionTransformer):
            function = step.inverse_func
            (column,) = translate_function(function, step.inv_kw_args, [column])
        elif isinstance(step, _SCALERS):
            ((offset, scale),) = list_offsets_and_scales(step, column_count=1)
            product = build_product([column.number, build_float(scale)])
            column = derive_column(build_sum([product, build_float(offset)]), [column])
        else:
            raise ValueError(
                f"The target transformer {type(step).__name__} has no SQL form. Use a "
                "linear scaler, or a NumPy function as inverse_func."
            )
    return column


@singledispatch
def _translate_step(step: Any, columns: list[SqlColumn]) -> list[SqlColumn]:
    raise ValueError(
        f"The step {type(step).__name__} has no SQL form. Compute its outputs in the "
        "database, and fit the model on those columns."
    )


_translate_step.register(SimpleImputer, translate_imputer)
_translate_step.register(OneHotEncoder, translate_one_hot)
_translate_step.register(OrdinalEncoder, translate_ordinal)


@_translate_step.register
def _translate_function_transformer(
    step: FunctionTransformer, columns: list[SqlColumn]
) -> list[SqlColumn]:
    return translate_function(step.func, step.kw_args, columns)


@_translate_step.register(_SCALERS)
def _translate_scaler(step: Any, columns: list[SqlColumn]) -> list[SqlColumn]:
    parameters = list_offsets_and_scales(step, len(columns))
    outputs = []
    for column, (offset, scale) in zip(columns, parameters, strict=True):
        number = build_scaled(column.number, offset, scale)
        if getattr(step, "clip", False):
            low, high = getattr(step, "feature_range", (-1, 1))
            number = _build_clip(number, low, high)
        outputs.append(derive_column(number, [column]))
    return outputs


@_translate_step.register
def _translate_expansion(
    step: PolynomialFeatures | preprocessing.PolynomialFeatures,
    columns: list[SqlColumn],
) -> list[SqlColumn]:
    columns = list(map(_reject_null, columns))
    outputs = []
    for factors in describe_terms(step).generate_factors():
        inputs = [columns[index] for index in factors]
        product = build_product([column.number for column in inputs])
        outputs.append(derive_column(product, inputs))
    return outputs


@_translate_step.register
def _translate_projection(
    step: PCA | TruncatedSVD, columns: list[SqlColumn]
) -> list[SqlColumn]:
    columns = list(map(_reject_null, columns))
    tracer = Tracer([f"x{index}" for index in range(len(columns))], {})
    components: Columns = tracer.trace_step(step, StepCall(tracer.inputs, (), None))
    outputs = []
    for component in components:
        summands = []
        for term, weight in component.items():
            factors = [columns[index].number for index in term]
            summands.append(build_product([build_float(weight), *factors]))
        outputs.append(derive_column(build_sum(summands), columns))
    return outputs


@_translate_step.register
def _translate_selector(
    step: SelectorMixin, columns: list[SqlColumn]
) -> list[SqlColumn]:
    return [columns[index] for index in step.get_support(indices=True)]


@_translate_step.register
def _translate_column_transformer(
    step: ColumnTransformer, columns: list[SqlColumn]
) -> list[SqlColumn]:
    if has_interfering_slices(step):
        raise _build_interference_error(step)
    outputs = []
    for name, branch, _ in step.transformers_:
        span = step.output_indices_[name]
        if span.stop > span.start:
            inputs = [columns[index] for index in get_selected_columns(step, name)]
            outputs += _translate_branch(step, name, branch, inputs)
    return outputs


@_translate_step.register
def _translate_union(step: FeatureUnion, columns: list[SqlColumn]) -> list[SqlColumn]:
    if has_interfering_branches(step, len(columns)):
        raise _build_interference_error(step)
    outputs = []
    for name, branch in step.transformer_list:
        if branch != "drop":
            outputs += _translate_branch(step, name, branch, columns)
    return outputs


def _translate_branch(
    parent: Any, name: str, branch: Any, columns: list[SqlColumn]
) -> list[SqlColumn]:
    outputs = translate_transformer(branch, columns)
    weight = (parent.transformer_weights or {}).get(name)
    if weight is None:
        return outputs
    return [
        derive_column(build_product([build_float(weight), output.number]), [output])
        for output in outputs
    ]


def _build_clip(number: Node, low: float, high: float) -> Node:
    # GREATEST and LEAST ignore NULL in some dialects.
    below = (build_comparison(exp.LT, number, low), build_float(low))
    above = (build_comparison(exp.GT, number, high), build_float(high))
    return build_case([below, above], number)


def _reject_null(column: SqlColumn) -> SqlColumn:
    return derive_column(column.number, [column], [build_null_test(column.number)])


def _check_not_overridden(step: Any, method: str) -> None:
    override = find_override(step, method)
    if override is not None:
        raise ValueError(
            f"The step {type(step).__name__} has no SQL form, because it overrides "
            f"{override}."
        )


def _build_interference_error(step: Any) -> ValueError:
    return ValueError(
        f"The step {type(step).__name__} has no SQL form, because a branch modifies "
        "the input of another branch in place. Set copy=True in its branches."
    )
