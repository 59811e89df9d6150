"""Translate NumPy functions to SQL."""

from collections.abc import Callable
from functools import partial
from math import log
from typing import Any

import numpy as np
from sqlglot import exp

from sklearn_gdlr._symbolic.sql_expressions import (
    Node,
    SqlColumn,
    build_case,
    build_comparison,
    build_float,
    build_product,
    build_quotient,
    build_sum,
    derive_column,
)

# Below it, two Taylor terms are more accurate than LN(1 + x) and EXP(x) - 1. The
# relative error on either side is under 4e-11.
_SERIES_LIMIT = 1e-5


def translate_function(
    function: Any, arguments: dict[str, Any] | None, columns: list[SqlColumn]
) -> list[SqlColumn]:
    """Apply the `func` or `inverse_func` of a FunctionTransformer to each column."""
    if function is None:
        return columns
    is_supported = isinstance(function, np.ufunc) and function in _BUILDERS
    if arguments or not is_supported:
        name = getattr(function, "__name__", type(function).__name__)
        supported = ", ".join(sorted(ufunc.__name__ for ufunc in _BUILDERS))
        raise ValueError(
            f"The step FunctionTransformer({name}) has no SQL form. The function must "
            f"have no keyword arguments and be one of NumPy's {supported}."
        )
    outputs = []
    for column in columns:
        number = _BUILDERS[function](column.number)
        rejections = []
        if function in _POLES:
            rejections.append(build_comparison(exp.EQ, column.number, _POLES[function]))
        outputs.append(derive_column(number, [column], rejections))
    return outputs


def _build_call(function: type[exp.Expr], x: Node) -> Node:
    return function(this=x)


def _build_log(x: Node) -> Node:
    # LOG has base 10 in some dialects. DuckDB raises an error outside the domain.
    return build_case([(build_comparison(exp.GT, x, 0), exp.Ln(this=x))])


def _build_log_with_base(base: float, x: Node) -> Node:
    return build_quotient(_build_log(x), build_float(log(base)))


def _build_log1p(x: Node) -> Node:
    shifted = build_sum([build_float(1), x])
    return _use_series_near_zero(x, -0.5, _build_log(shifted))


def _build_expm1(x: Node) -> Node:
    difference = build_sum([exp.Exp(this=x), build_float(-1)])
    return _use_series_near_zero(x, 0.5, difference)


def _use_series_near_zero(x: Node, quadratic_coef: float, default: Node) -> Node:
    correction = build_product([build_float(quadratic_coef), x])
    factor = build_sum([build_float(1), correction])
    series = build_product([x, factor])
    is_small = build_comparison(exp.LT, exp.Abs(this=x), _SERIES_LIMIT)
    return build_case([(is_small, series)], default)


def _build_sqrt(x: Node) -> Node:
    return build_case([(build_comparison(exp.GTE, x, 0), exp.Sqrt(this=x))])


def _build_reciprocal(x: Node) -> Node:
    denominator = exp.Nullif(this=x, expression=build_float(0))
    return build_quotient(build_float(1), denominator)


_BUILDERS: dict[np.ufunc, Callable[[Node], Node]] = {
    np.abs: partial(_build_call, exp.Abs),
    np.arcsinh: partial(_build_call, exp.Asinh),
    np.arctan: partial(_build_call, exp.Atan),
    np.ceil: partial(_build_call, exp.Ceil),
    np.cos: partial(_build_call, exp.Cos),
    np.cosh: partial(_build_call, exp.Cosh),
    np.exp: partial(_build_call, exp.Exp),
    np.exp2: lambda x: exp.Pow(this=build_float(2), expression=x),
    np.expm1: _build_expm1,
    np.fabs: partial(_build_call, exp.Abs),
    np.floor: partial(_build_call, exp.Floor),
    np.log: _build_log,
    np.log10: partial(_build_log_with_base, 10),
    np.log1p: _build_log1p,
    np.log2: partial(_build_log_with_base, 2),
    np.negative: lambda x: build_product([build_float(-1), x]),
    np.reciprocal: _build_reciprocal,
    np.sin: partial(_build_call, exp.Sin),
    np.sinh: partial(_build_call, exp.Sinh),
    np.sqrt: _build_sqrt,
    np.square: lambda x: build_product([x, x]),
    np.tan: partial(_build_call, exp.Tan),
    np.tanh: partial(_build_call, exp.Tanh),
}

# The argument that gives infinity, which an imputer rejects although it accepts NaN.
_POLES: dict[np.ufunc, float] = {
    np.log: 0,
    np.log10: 0,
    np.log1p: -1,
    np.log2: 0,
    np.reciprocal: 0,
}
