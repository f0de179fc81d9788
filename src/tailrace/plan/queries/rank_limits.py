"""Finds the limit of a Top-N in a condition, such as the 3 of `place <= 3`.

A limit in an outer WHERE is copied into the QUALIFY of the subquery that computes the rank.
"""

from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from tailrace.functions.names import RANKINGS
from tailrace.sql import expressions as tree
from tailrace.sql.expressions import ColumnName, Constant, Expression, FunctionCall, Parameter
from tailrace.sql.statements import Relation, Select, SelectAll, SelectExpression

_MIRRORED = {">": "<", ">=": "<=", "=": "="}


class Bound(Struct, frozen=True):
    """Says that `subject` is no higher than `number`."""

    subject: Expression
    operator: str  # <, <=, = or BETWEEN.
    number: Expression


def conjuncts(condition: Expression | None) -> Iterator[Expression]:
    if isinstance(condition, tree.Logical) and condition.operator == "AND":
        for operand in condition.operands:
            yield from conjuncts(operand)
    elif condition is not None:
        yield condition


def upper_bound(condition: Expression) -> Bound | None:
    match condition:
        case tree.Comparison("<" | "<=" | "=" as operator, subject, Constant() | Parameter()):
            return Bound(subject, operator, condition.right)
        case tree.Comparison(">" | ">=" | "=" as operator, Constant() | Parameter(), subject):
            return Bound(subject, _MIRRORED[operator], condition.left)
        case tree.Between(subject, _, Constant() | Parameter()):
            return Bound(subject, "BETWEEN", condition.high)
        case tree.In(subject, items):
            numbers = [item.value for item in items if isinstance(item, Constant)]
            whole = [number for number in numbers if type(number) is int]
            if whole and len(whole) == len(items):
                return Bound(subject, "BETWEEN", Constant(max(whole), span=condition.span))
    return None


def with_outer_limits(inner: Select, relation: Relation, outer: Select) -> Select:
    alias = (relation.alias or relation.name).text
    for bound in filter(None, map(upper_bound, conjuncts(outer.where))):
        column = bound.subject
        if isinstance(column, ColumnName) and column.qualifier in (None, alias):
            inner = _limited(inner, column.name, bound) or inner
    return inner


def _limited(select: Select, name: str, bound: Bound) -> Select | None:
    """Return a query with a bound on one of its columns, or None if that column is no rank."""
    if select.limit is not None or select.offset:
        return None
    column = _selected_as(select, name, bound)
    if isinstance(column, FunctionCall) and column.over is not None:
        if column.name.text not in RANKINGS:
            return None
        span = bound.subject.span
        test = tree.Comparison(
            "<" if bound.operator == "<" else "<=", column, bound.number, span=span
        )
        both = tree.Logical("AND", (test, *conjuncts(select.qualify)), span=span)
        return replace(select, qualify=both)
    # A query that only passes rows on can pass the bound on too.
    nodes = tree.nodes_in((select.items, select.qualify))
    is_plain = not (select.joins or select.group_by or select.window or select.having)
    is_plain &= not any(isinstance(each, FunctionCall) and each.over is not None for each in nodes)
    relation = select.relation
    if not (is_plain and isinstance(column, ColumnName) and relation):
        return None
    inner = isinstance(relation.query, Select) and _limited(relation.query, column.name, bound)
    return replace(select, relation=replace(relation, query=inner)) if inner else None


def _selected_as(select: Select, name: str, bound: Bound) -> Expression | None:
    for item in select.items:
        if isinstance(item, SelectExpression):
            own = item.expression.name if isinstance(item.expression, ColumnName) else None
            if (item.alias.text if item.alias else own) == name:
                return item.expression
    has_star = any(isinstance(item, SelectAll) for item in select.items)
    return ColumnName(name, span=bound.subject.span) if has_star else None
