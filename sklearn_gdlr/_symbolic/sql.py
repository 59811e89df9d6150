"""Generate the SQL expression of an equation."""

from collections.abc import Sequence
from typing import Any

from sqlglot import Dialect, exp
from sqlglot.dialects import DuckDB, Postgres

from sklearn_gdlr._linalg.array_api import Floats
from sklearn_gdlr._symbolic.sql_expressions import (
    SqlColumn,
    build_case,
    build_float,
    build_product,
    build_scaled,
    build_sum,
    cast_to_double,
    derive_column,
)
from sklearn_gdlr._symbolic.sql_steps import translate_inverse, translate_transformer
from sklearn_gdlr._symbolic.tracing import Term, TransformerChain, Variable

type _ChainOutputs = dict[tuple[int, ...], list[SqlColumn]]  # by the ids of the steps


def generate_sql(
    column_names: Sequence[str],
    variables: list[Variable],
    terms: list[Term],
    model: Floats,
    *,
    target_transformers: Sequence[Any],
    dialect_name: str,
) -> str:
    """Return Σ coef · term + intercept, after the inverse of the target transformers.

    `model` has a row for each term, and then the intercept.
    """
    dialect = _get_dialect(dialect_name)
    if model.shape[1] != 1:
        raise ValueError(
            f"to_sql needs one target, but the equation has {model.shape[1]} targets. "
            "Fit a model for each target."
        )
    _check_distinct_names(column_names, dialect)
    raw_columns = [_build_raw_column(name, dialect) for name in column_names]
    outputs: _ChainOutputs = {(): raw_columns}
    used_indices = sorted({index for term in terms for index in term})
    columns = {
        index: _translate_variable(variables[index], outputs) for index in used_indices
    }
    *coef, intercept = model[:, 0].tolist()
    summands = [build_float(intercept)]
    # Terms with a zero coefficient remain, because predict rejects NULL in them too.
    for value, term in zip(coef, terms, strict=True):
        factors = [columns[index].number for index in term]
        summands.append(build_product([build_float(value), *factors]))
    prediction = derive_column(build_sum(summands), columns.values())
    prediction = translate_inverse(target_transformers, prediction)
    branches = [(condition, exp.Null()) for condition in prediction.rejections]
    if branches:
        return build_case(branches, prediction.number).sql(dialect)
    # The parentheses keep the expression intact within a larger one.
    return exp.Paren(this=prediction.number).sql(dialect)


def _get_dialect(name: str) -> Dialect:
    message = (
        "dialect must be the name of a sqlglot dialect, such as 'duckdb', 'sqlite' or "
        f"'postgres', got {name!r}."
    )
    if not isinstance(name, str) or not name:
        raise ValueError(message)
    try:
        return Dialect.get_or_raise(name)
    except ValueError as error:
        raise ValueError(message) from error


def _check_distinct_names(names: Sequence[str], dialect: Dialect) -> None:
    """Raise an error if the database would read two names as the same column."""
    names_by_key: dict[str, str] = {}
    for name in names:
        identifier = exp.to_identifier(name, quoted=True)
        key = dialect.normalize_identifier(identifier).name
        if key in names_by_key:
            raise ValueError(
                f"The columns {names_by_key[key]!r} and {name!r} have the same name in "
                f"{type(dialect).__name__}. Rename one before fitting."
            )
        names_by_key[key] = name


def _build_raw_column(name: str, dialect: Dialect) -> SqlColumn:
    column = exp.Column(this=exp.to_identifier(name, quoted=True))
    number = cast_to_double(column)
    if isinstance(dialect, DuckDB | Postgres):  # these store NaN in addition to NULL
        nan = cast_to_double(exp.Literal.string("NaN"))
        number = exp.Nullif(this=number, expression=nan)
    return SqlColumn(column, number)


def _translate_variable(variable: Variable, outputs: _ChainOutputs) -> SqlColumn:
    column = _translate_chain(variable.chain, outputs)[variable.column]
    # In a term, NaN propagates without the conversion to NULL.
    number = column.number if variable.chain else cast_to_double(column.value)
    scaled = build_scaled(number, variable.offset, variable.scale)
    return derive_column(scaled, [column])


def _translate_chain(
    chain: TransformerChain, outputs: _ChainOutputs
) -> list[SqlColumn]:
    """Return the outputs of a chain. Each prefix is translated once, into `outputs`."""
    key = tuple(map(id, chain))
    if key not in outputs:
        columns = _translate_chain(chain[:-1], outputs)
        step = chain[-1]
        if isinstance(step, list):
            outputs[key] = [columns[index] for index in step]
        elif isinstance(step, int):
            outputs[key] = [columns[step]]
        else:
            outputs[key] = translate_transformer(step, columns)
    return outputs[key]
