"""The syntax tree of expressions and types. Unquoted names are already in upper case.

Runs of one precedence level are flat (`Logical`, `Arithmetic`), so the tree is only as deep as
the text is nested, and the parser limits that.
"""

from collections.abc import Iterator
from decimal import Decimal
from typing import Literal

from msgspec import Struct
from msgspec.structs import astuple

from tailrace.model.errors import Span


class Node(Struct, frozen=True, kw_only=True):
    span: Span


class Name(Node, frozen=True):
    text: str


class TypeName(Node, frozen=True):
    """`INT`, `DECIMAL(4, 2)`, `ARRAY<T>`, `MAP<K, V>`, `STRUCT<F T>` or a custom type."""

    name: str
    sizes: tuple[int, ...] = ()
    arguments: tuple["TypeName", ...] = ()
    field_names: tuple[Name, ...] = ()  # Of a struct: one for each argument.


class Expression(Node, frozen=True):
    pass


class Constant(Expression, frozen=True):
    """`1` is an int, `1.5` a Decimal and `1e0` a float. A minus sign before a number is in it."""

    value: bool | int | float | Decimal | str | None


class Interval(Expression, frozen=True):
    """`INTERVAL '5' MINUTE`."""

    length_ms: int
    months: int = 0  # Calendar months. An interval has these or a length, not both.


class Parameter(Expression, frozen=True):
    """A `?`, with the Python value that was passed for it."""

    value: object


class ColumnName(Expression, frozen=True):
    """A column, a lambda's variable, or a time unit such as the DAYS of `DATEADD(DAYS, ...)`."""

    name: str
    qualifier: str | None = None


class Dereference(Expression, frozen=True):
    base: Expression
    field: Name


class Subscript(Expression, frozen=True):
    base: Expression
    index: Expression


class Sign(Expression, frozen=True):
    operator: Literal["+", "-"]
    operand: Expression


class Arithmetic(Expression, frozen=True):
    """`first op operand op operand ...`, from left to right. Operators are + - * / % and ||."""

    first: Expression
    rest: tuple[tuple[str, Expression], ...]


class Comparison(Expression, frozen=True):
    operator: Literal["=", "<>", "<", "<=", ">", ">=", "IS DISTINCT FROM", "IS NOT DISTINCT FROM"]
    left: Expression
    right: Expression


class Logical(Expression, frozen=True):
    operator: Literal["AND", "OR"]
    operands: tuple[Expression, ...]


class Not(Expression, frozen=True):
    """Also wraps the negated forms: IS NOT NULL, NOT BETWEEN, NOT IN and NOT LIKE."""

    operand: Expression


class IsNull(Expression, frozen=True):
    operand: Expression


class Between(Expression, frozen=True):
    operand: Expression
    low: Expression
    high: Expression


class In(Expression, frozen=True):
    operand: Expression
    items: tuple[Expression, ...]


class Like(Expression, frozen=True):
    operand: Expression
    pattern: Expression
    escape: str | None = None


class Case(Expression, frozen=True):
    operand: Expression | None
    branches: tuple[tuple[Expression, Expression], ...]
    default: Expression | None


class Cast(Expression, frozen=True):
    operand: Expression
    type: TypeName
    is_literal: bool = False  # As in DATE '2026-03-02'. Wrong text is then refused at once.


class ArrayConstructor(Expression, frozen=True):
    items: tuple[Expression, ...]


class MapConstructor(Expression, frozen=True):
    entries: tuple[tuple[Expression, Expression], ...]


class StructConstructor(Expression, frozen=True):
    fields: tuple[tuple[Name, Expression], ...]


class Lambda(Expression, frozen=True):
    variables: tuple[Name, ...]
    body: Expression


class SortItem(Node, frozen=True):
    """One item of ORDER BY."""

    expression: Expression
    descending: bool = False
    nulls_first: bool = False


class Frame(Node, frozen=True):
    """ROWS or RANGE. A bound is negative if PRECEDING, 0 for CURRENT ROW, and None if UNBOUNDED."""

    unit: Literal["ROWS", "RANGE"]
    start: int | None
    end: int | None
    has_interval: bool = False  # Its bounds were written as lengths of time, and are in ms.


class FunctionCall(Expression, frozen=True):
    """`COUNT(*)` and `COUNT()` both have no arguments."""

    name: Name
    arguments: tuple[Expression, ...]
    filter: Expression | None = None
    over: tuple[Expression, ...] | None = None  # OVER (PARTITION BY ...); empty for OVER ().
    # The rest of OVER.
    order_by: tuple[SortItem, ...] = ()
    frame: Frame | None = None
    grace_ms: int | None = None
    idle_timeout_ms: int | None = None
    window_name: Name | None = None  # OVER w, until the parser has read the WINDOW clause.


def nodes_in(parts: tuple[object, ...]) -> Iterator[Node]:
    """Yield the nodes among some parts of a statement, and all nodes inside those."""
    for part in parts:
        if isinstance(part, tuple):
            yield from nodes_in(part)
        elif isinstance(part, Node):
            yield part
            yield from () if isinstance(part, Parameter) else nodes_in(astuple(part))
