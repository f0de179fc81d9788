"""The grammar of expressions, by precedence climbing.

A run of operators of one level is read in a loop and gives one flat node, so only nesting
costs recursion. No tree that leaves here is deeper than MAX_DEPTH.
"""

from collections.abc import Callable, Iterator
from typing import Literal

from msgspec.structs import astuple

from tailrace.model.errors import ParseError
from tailrace.sql import expressions as tree
from tailrace.sql.cursor import MAX_DEPTH, Cursor, too_deep
from tailrace.sql.expressions import Expression, Name, TypeName
from tailrace.sql.literals import constant, interval, parameter
from tailrace.sql.over_grammar import over_clause
from tailrace.sql.tokens import Token
from tailrace.sql.type_grammar import type_name
from tailrace.sql.unsupported import FUNCTION_HINTS

_OR, _AND, _NOT, _PREDICATE, _CONCATENATION, _SUM, _PRODUCT, _SIGN = range(1, 9)

_COMPARISONS: dict[str, Literal["=", "<>", "<", "<=", ">", ">="]] = {
    "=": "=",
    "<>": "<>",
    "!=": "<>",
    "<": "<",
    "<=": "<=",
    ">": ">",
    ">=": ">=",
}
_LEVELS = {
    "OR": _OR,
    "AND": _AND,
    **dict.fromkeys([*_COMPARISONS, "IS", "NOT", "BETWEEN", "IN", "LIKE"], _PREDICATE),
    "||": _CONCATENATION,
    **dict.fromkeys("+-", _SUM),
    **dict.fromkeys("*/%", _PRODUCT),
}
# Their first words can be names, so a missing expression would otherwise be reported late.
_CLAUSES = ("GROUP BY", "PARTITION BY", "ORDER BY", "EMIT CHANGES", "EMIT FINAL")
# Before one of these, NOT or CASE was meant as a name.
_AFTER_COLUMN = (",", ")", "AS", "FROM", "=")
_OVER_DISTINCT = {
    "COUNT": "COUNT_DISTINCT",
    "ARRAY_AGG": "COLLECT_SET",
    "COLLECT_LIST": "COLLECT_SET",
    "MIN": "MIN",
    "MAX": "MAX",
}
_TYPED_LITERALS = ("TIMESTAMP", "DATE", "TIME", "DECIMAL")


def expression(cursor: Cursor) -> Expression:
    return _outermost(cursor, _OR)


def key_expression(cursor: Cursor) -> Expression:
    """Read an item of GROUP BY or PARTITION BY, where a condition needs parentheses."""
    key = _outermost(cursor, _CONCATENATION)
    if cursor.token.key in _LEVELS:
        raise cursor.error(
            f"A key cannot hold {cursor.token.key} outside parentheses.",
            "Separate keys with commas, or put the whole condition in parentheses.",
        )
    return key


def _outermost(cursor: Cursor, level: int) -> Expression:
    start = cursor.index
    node = _operation(cursor, level)
    # Postfix and left operands deepen the tree with no recursion, so it has to be measured.
    if cursor.index - start > MAX_DEPTH:
        layer: list[Expression | TypeName] = [node]
        for _ in range(MAX_DEPTH + 1):
            parents = (parent for parent in layer if not isinstance(parent, tree.Parameter))
            layer = [child for parent in parents for child in _children(astuple(parent))]
        if layer:
            raise too_deep(layer[0].span)
    return node


def _children(fields: tuple[object, ...]) -> Iterator[Expression | TypeName]:
    for field in fields:
        if isinstance(field, Expression | TypeName):
            yield field
        elif isinstance(field, tree.SortItem):
            yield field.expression
        elif isinstance(field, tuple):
            yield from _children(field)


def _inner(cursor: Cursor) -> Expression:
    with cursor.brackets:
        return _operation(cursor, _OR)


def _operand(cursor: Cursor, level: int) -> Expression:
    with cursor.operators:
        return _operation(cursor, level)


def _operation(cursor: Cursor, lowest: int) -> Expression:
    """Read operands joined by operators of this level or higher."""
    first = cursor.token
    if first.key == "NOT" and lowest <= _NOT and cursor.peek(1).key not in _AFTER_COLUMN:
        cursor.advance()
        left: Expression = tree.Not(_operand(cursor, _NOT), span=cursor.since(first))
    else:
        left = _signed(cursor)
    while (level := _LEVELS.get(cursor.token.key, 0)) >= lowest:
        read = _predicate if level == _PREDICATE else _run
        left = read(cursor, first, left)
    cursor.operand_end = cursor.index
    return left


def _run(cursor: Cursor, first: Token, left: Expression) -> Expression:
    level = _LEVELS[cursor.token.key]
    rest = []
    while _LEVELS.get(cursor.token.key) == level:
        rest.append((cursor.advance().key, _operand(cursor, level + 1)))
    if level > _AND:
        return tree.Arithmetic(left, tuple(rest), span=cursor.since(first))
    operands = (left, *(operand for _, operand in rest))
    return tree.Logical("OR" if level == _OR else "AND", operands, span=cursor.since(first))


def _predicate(cursor: Cursor, first: Token, left: Expression) -> Expression:
    node: Expression
    if cursor.token.key in _COMPARISONS:
        operator = _COMPARISONS[cursor.advance().key]
        node = tree.Comparison(operator, left, _value(cursor), span=cursor.since(first))
    elif cursor.accept("IS"):
        node = _is(cursor, first, left)
    elif cursor.accept("NOT"):
        node = tree.Not(_membership(cursor, first, left), span=cursor.since(first))
    else:
        node = _membership(cursor, first, left)
    if _LEVELS.get(cursor.token.key, 0) >= _PREDICATE:
        fix = "Join two tests with AND, or put the first in parentheses."
        raise cursor.error(f"{cursor.token.key} cannot follow a comparison.", fix)
    return node


def _value(cursor: Cursor) -> Expression:
    return _operand(cursor, _CONCATENATION)


def _is(cursor: Cursor, first: Token, left: Expression) -> Expression:
    negated = cursor.accept("NOT")
    if cursor.choose(("NULL", "DISTINCT FROM")) == "NULL":
        test = tree.IsNull(left, span=cursor.since(first))
        return tree.Not(test, span=test.span) if negated else test
    right = _value(cursor)
    span = cursor.since(first)
    return tree.Comparison(
        "IS NOT DISTINCT FROM" if negated else "IS DISTINCT FROM", left, right, span=span
    )


def _membership(cursor: Cursor, first: Token, left: Expression) -> Expression:
    keyword = cursor.choose(("BETWEEN", "IN", "LIKE"))
    if keyword == "IN":
        _refuse_subquery(cursor)
        return tree.In(left, cursor.enclosed(_inner), span=cursor.since(first))
    right = _value(cursor)
    if keyword == "BETWEEN":
        cursor.expect("AND")
        return tree.Between(left, right, _value(cursor), span=cursor.since(first))
    escape = cursor.string("an escape character") if cursor.accept("ESCAPE") else None
    if escape is not None and len(escape) != 1:
        span = cursor.since(cursor.peek(-1))
        raise ParseError("ESCAPE takes one character.", span=span, fix="Write, say, ESCAPE '!'.")
    return tree.Like(left, right, escape, span=cursor.since(first))


def _signed(cursor: Cursor) -> Expression:
    first = cursor.token
    node = constant(cursor)
    if node is None and first.key in ("+", "-"):
        cursor.advance()
        operand = _operand(cursor, _SIGN)
        return tree.Sign("-" if first.key == "-" else "+", operand, span=cursor.since(first))
    return _postfixes(cursor, first, node or _primary(cursor))


def _postfixes(cursor: Cursor, first: Token, node: Expression) -> Expression:
    while cursor.token.key in ("[", "->") and not cursor.at("-> *"):
        if cursor.advance().key == "->":
            field = cursor.name("a field name", may_be_reserved=True)
            node = tree.Dereference(node, field, span=cursor.since(first))
        else:
            index = _inner(cursor)
            cursor.expect("]")
            node = tree.Subscript(node, index, span=cursor.since(first))
    if cursor.token.key == ".":
        fix = "Read a field of a struct with ->, as in source.column->field."
        raise cursor.error("A dot can only stand between a source and its column.", fix)
    return node


def _primary(cursor: Cursor) -> Expression:
    first, following = cursor.token, cursor.peek(1)
    if first.key == "?":
        return parameter(cursor)
    if first.key == "(":
        _refuse_subquery(cursor)
        cursor.advance()
        node = _inner(cursor)
        cursor.expect(")")
        return node
    if first.key == "NOT" and following.key not in _AFTER_COLUMN:
        raise cursor.error("NOT cannot follow this operator.", "Write (NOT condition).")
    if first.key == "CASE" and following.key not in _AFTER_COLUMN:
        return _case(cursor, cursor.advance())
    if form := _FORMS.get((first.key, following.key)):
        return form(cursor, cursor.advance())
    if f"{first.key} {following.key}" in _CLAUSES:
        raise cursor.unexpected("an expression")
    if first.key == "INTERVAL" and following.kind in ("string", "number"):
        return interval(cursor)
    if first.key in _TYPED_LITERALS and following.kind == "string":
        if first.key == "DECIMAL":
            raise cursor.error("DECIMAL '...' as a literal is not supported.", "Write the number.")
        target = TypeName(cursor.advance().key, span=cursor.since(first))
        text = cursor.string("a time").strip().replace(" ", "T", 1)
        span = cursor.since(first)
        return tree.Cast(tree.Constant(text, span=span), target, is_literal=True, span=span)
    if first.key == "EXTRACT" and following.key == "(" and cursor.peek(3).key == "FROM":
        return _extract(cursor, cursor.advance())
    name = cursor.name("an expression")
    return _call(cursor, first, name) if following.key == "(" else _column(cursor, first, name)


def _refuse_subquery(cursor: Cursor) -> None:
    if cursor.at("( SELECT"):
        raise cursor.unexpected("an expression")


def _column(cursor: Cursor, first: Token, name: Name) -> Expression:
    if cursor.token.key != ".":
        return tree.ColumnName(name.text, span=name.span)
    cursor.advance()
    column = cursor.name("a column name", may_be_reserved=True)
    return tree.ColumnName(column.text, name.text, span=cursor.since(first))


def _call(cursor: Cursor, first: Token, name: Name) -> Expression:
    _refuse_subquery(cursor)
    if cursor.at("( DISTINCT"):
        name, arguments = _distinct(cursor, name)
    else:
        arguments = () if cursor.accept("( * )") else _arguments(cursor, name)
    if cursor.at("WITHIN GROUP ("):
        raise cursor.unexpected()
    condition = None
    if cursor.at("FILTER ("):
        cursor.expect("FILTER ( WHERE")
        condition = _inner(cursor)
        cursor.expect(")")
    over = over_clause(cursor, _inner)
    # A function's name ignores case even in quotes.
    name = Name(name.text.upper(), span=name.span)
    return tree.FunctionCall(name, arguments, condition, **over, span=cursor.since(first))


def _arguments(cursor: Cursor, name: Name) -> tuple[Expression, ...]:
    try:
        return cursor.enclosed(_argument, may_be_empty=True)
    except ParseError as error:
        # As in SUBSTRING(text FROM 2) and POSITION(part IN text).
        word = "IN" if cursor.peek(-1).key == "IN" else cursor.token.key
        fix = FUNCTION_HINTS.get(name.text.upper())
        if fix is None or word not in ("IN", "FROM", "FOR") or error.fix in FUNCTION_HINTS.values():
            raise
        raise cursor.error(f"{name.text}(... {word} ...) is not supported.", fix) from None


def _distinct(cursor: Cursor, name: Name) -> tuple[Name, tuple[Expression, ...]]:
    """Read `(DISTINCT value)`, and return the aggregate that takes each value once."""
    if (own := _OVER_DISTINCT.get(name.text.upper())) is None:
        fix = "Gather the values with COLLECT_SET(x), or SELECT DISTINCT them in a subquery."
        raise cursor.error(f"{name.text}(DISTINCT ...) is not supported.", fix)
    cursor.expect("( DISTINCT")
    value = _inner(cursor)
    cursor.expect(")")
    return Name(own, span=name.span), (value,)


def _extract(cursor: Cursor, first: Token) -> Expression:
    cursor.expect("(")
    part = tree.Constant((word := cursor.advance()).text, span=cursor.since(word))
    cursor.expect("FROM")
    time = _inner(cursor)
    cursor.expect(")")
    span = cursor.since(first)
    return tree.FunctionCall(Name("DATE_PART", span=span), (part, time), span=span)


def _argument(cursor: Cursor) -> Expression:
    first = cursor.token
    if not _at_lambda(cursor):
        return _inner(cursor)
    variables = cursor.enclosed(Cursor.name) if first.key == "(" else (cursor.name(),)
    cursor.expect("=>")
    return tree.Lambda(variables, _inner(cursor), span=cursor.since(first))


def _at_lambda(cursor: Cursor) -> bool:
    if cursor.token.key != "(":
        return cursor.peek(1).key == "=>"
    ahead = 1
    while cursor.peek(ahead).is_name or cursor.peek(ahead).key == ",":
        ahead += 1
    return cursor.peek(ahead).key == ")" and cursor.peek(ahead + 1).key == "=>"


def _case(cursor: Cursor, first: Token) -> Expression:
    operand = None if cursor.at("WHEN") else _inner(cursor)
    cursor.expect("WHEN")
    branches = [_pair(cursor, "THEN")]
    while cursor.accept("WHEN"):
        branches.append(_pair(cursor, "THEN"))
    default = _inner(cursor) if cursor.accept("ELSE") else None
    cursor.expect("END")
    return tree.Case(operand, tuple(branches), default, span=cursor.since(first))


def _pair(cursor: Cursor, separator: str = ":=") -> tuple[Expression, Expression]:
    left = _inner(cursor)
    cursor.expect(separator)
    return left, _inner(cursor)


def _cast(cursor: Cursor, first: Token) -> Expression:
    cursor.expect("(")
    operand = _inner(cursor)
    cursor.expect("AS")
    target = type_name(cursor)
    cursor.expect(")")
    return tree.Cast(operand, target, span=cursor.since(first))


def _array(cursor: Cursor, first: Token) -> Expression:
    items = cursor.enclosed(_inner, "[]", may_be_empty=True)
    return tree.ArrayConstructor(items, span=cursor.since(first))


def _map(cursor: Cursor, first: Token) -> Expression:
    entries = cursor.enclosed(_pair, may_be_empty=True)
    return tree.MapConstructor(entries, span=cursor.since(first))


def _struct(cursor: Cursor, first: Token) -> Expression:
    fields = cursor.enclosed(_field, may_be_empty=True)
    return tree.StructConstructor(fields, span=cursor.since(first))


def _field(cursor: Cursor) -> tuple[Name, Expression]:
    name = cursor.name("a field name")
    cursor.expect(":=")
    return name, _inner(cursor)


_FORMS: dict[tuple[str, str], Callable[[Cursor, Token], Expression]] = {
    ("CAST", "("): _cast,
    ("ARRAY", "["): _array,
    ("MAP", "("): _map,
    ("STRUCT", "("): _struct,
}
