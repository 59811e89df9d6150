"""Build floating-point arithmetic and comparisons as sqlglot trees.

Trees may share nodes, because sqlglot copies a tree before it generates the text.
"""

from collections.abc import Iterable, Sequence
from math import isfinite
from typing import Any, NamedTuple

import numpy as np
from sqlglot import exp

type Node = exp.Expr


class SqlColumn(NamedTuple):
    """A raw column or an output of a step. NULL represents a missing value."""

    value: Node  # in its own type, so that text and large integers compare exactly
    number: Node  # as a double
    # Conditions under which `predict` raises an error. They are separate from NULL,
    # which a later imputer or encoder would replace.
    rejections: tuple[Node, ...] = ()
    is_imputed: bool = False


def derive_column(
    number: Node, inputs: Iterable[SqlColumn], rejections: Iterable[Node] = ()
) -> SqlColumn:
    """Return a numeric column that inherits the rejections of its inputs."""
    conditions = [condition for column in inputs for condition in column.rejections]
    conditions.extend(rejections)
    unique = {id(condition): condition for condition in conditions}
    return SqlColumn(number, number, tuple(unique.values()))


def build_float(value: float) -> Node:
    """Return a literal with an exponent, without which SQL reads it as DECIMAL."""
    if not isfinite(value):
        raise ValueError(f"The constant {value} has no SQL form: it is not finite.")
    text = repr(abs(float(value)))
    if "e" not in text:
        text += "e0"
    # Literal.number would remove the exponent of a negative value.
    literal = exp.Literal(this=text, is_string=False)
    return exp.Neg(this=literal) if value < 0 else literal


def build_literal(value: Any) -> Node:
    """Return a category or a fill value as a literal of the same type."""
    if isinstance(value, str):
        return exp.Literal.string(str(value))
    if isinstance(value, bool | np.bool_):
        return exp.Boolean(this=bool(value))
    if isinstance(value, int | np.integer) and not isinstance(value, np.timedelta64):
        return exp.Literal.number(int(value))
    if isinstance(value, float | np.floating):
        return build_float(float(value))
    raise ValueError(
        f"The category or fill value {value!r} has no SQL form. Convert its type, "
        f"{type(value).__name__}, to text or a number before fitting."
    )


def cast_to_double(node: Node) -> Node:
    """Return CAST(node AS DOUBLE)."""
    return exp.Cast(this=node, to=exp.DataType.build("double"))


def build_sum(nodes: Sequence[Node]) -> Node:
    """Return a sum whose depth is logarithmic in the number of nodes."""
    return _build_balanced_tree(exp.Add, nodes) if nodes else build_float(0)


def build_product(nodes: Sequence[Node]) -> Node:
    """Return a product whose depth is logarithmic in the number of nodes."""
    return _build_balanced_tree(exp.Mul, nodes) if nodes else build_float(1)


def build_quotient(numerator: Node, denominator: Node) -> Node:
    """Return the quotient of two doubles."""
    return exp.Div(
        this=_add_parentheses(numerator),
        expression=_add_parentheses(denominator),
        typed=True,
    )


def build_scaled(node: Node, offset: float, scale: float) -> Node:
    """Return (node - offset) / scale."""
    if offset:
        node = build_sum([node, build_float(-offset)])
    return node if scale == 1 else build_quotient(node, build_float(scale))


def build_case(
    branches: Iterable[tuple[Node, Node]], default: Node | None = None
) -> Node:
    """Return the result of the first true condition, or else `default` or NULL."""
    clauses = [exp.If(this=condition, true=result) for condition, result in branches]
    return exp.Case(ifs=clauses, default=default)


def build_indicator(condition: Node, *, negate: bool = False) -> Node:
    """Return 1 or 0 as a double. A condition that is NULL counts as false."""
    return build_case([(condition, build_float(not negate))], build_float(negate))


def build_comparison(operator: type[exp.Expr], node: Node, bound: float) -> Node:
    """Return a comparison of a double with a constant."""
    return operator(this=node, expression=build_float(bound))


def build_null_test(node: Node) -> Node:
    """Return node IS NULL."""
    return exp.Is(this=_add_parentheses(node), expression=exp.Null())


def _add_parentheses(node: Node) -> Node:
    """sqlglot does not add the parentheses that the structure of a tree implies."""
    return exp.Paren(this=node) if isinstance(node, exp.Binary | exp.Neg) else node


def _build_balanced_tree(operator: type[exp.Expr], nodes: Sequence[Node]) -> Node:
    if len(nodes) == 1:
        return nodes[0]
    middle = (len(nodes) + 1) // 2
    left = _build_balanced_tree(operator, nodes[:middle])
    right = _build_balanced_tree(operator, nodes[middle:])
    return operator(this=_add_parentheses(left), expression=_add_parentheses(right))
