"""The grammar of queries: WITH, SELECT and UNION.

A name that WITH gives is resolved here: a relation with that name carries the query itself.
"""

from typing import Literal

from msgspec.structs import replace

from tailrace.model.errors import ParseError
from tailrace.sql import statements as tree
from tailrace.sql.cursor import Cursor
from tailrace.sql.expression_grammar import expression, key_expression
from tailrace.sql.expressions import Expression, Name
from tailrace.sql.from_grammar import (
    CLAUSE_ORDER,
    CLAUSE_WORDS,
    UNNAMED,
    at_union,
    first_relation,
    joined_relations,
)
from tailrace.sql.literals import duration_ms, limit
from tailrace.sql.named_windows import at_definitions, definitions, resolved, with_window_names
from tailrace.sql.over_grammar import order_by
from tailrace.sql.window_grammar import window_clause

_WITHOUT_FROM = (";", ")", "WHERE", "ORDER BY", "LIMIT", "OFFSET")


def at_query(cursor: Cursor) -> bool:
    ahead = 0
    while cursor.peek(ahead).key == "(":
        ahead += 1
    key = cursor.peek(ahead).key
    return key == "SELECT" or (key == "WITH" and cursor.peek(ahead + 1).is_name)


def select(cursor: Cursor) -> tree.Select:
    first, outside = cursor.token, cursor.named_queries
    if cursor.at("WITH"):
        _name_queries(cursor)
    query = _union(cursor)
    cursor.named_queries = outside
    if cursor.token.key in CLAUSE_WORDS:
        fix = f"After FROM, the order is {', '.join(CLAUSE_ORDER)}."
        raise cursor.error(f"This {cursor.token.key} clause is repeated or out of place.", fix)
    return replace(query, span=cursor.since(first))


def _subquery(cursor: Cursor) -> tree.Select:
    with cursor.brackets:
        cursor.expect("(")
        query = select(cursor)
        cursor.expect(")")
    return query


def _name_queries(cursor: Cursor) -> None:
    """Read WITH. Each of its queries can use the names before its own."""
    cursor.expect("WITH")
    if cursor.at("RECURSIVE") and cursor.peek(1).is_name:
        fix = "Remove RECURSIVE. A query can read only the names that come before its own."
        raise cursor.error("WITH RECURSIVE is not supported.", fix)
    given: set[str] = set()
    while not given or cursor.accept(","):
        name = cursor.name("a name for the query")
        if name.text in given:
            cause = f"WITH names two queries {name.text}."
            raise ParseError(cause, span=name.span, fix="Give each a name of its own.")
        cursor.expect("AS", "Write WITH name AS (SELECT ...), and name the columns in the SELECT.")
        cursor.named_queries = cursor.named_queries | {name.text: _subquery(cursor)}
        given.add(name.text)


def _union(cursor: Cursor) -> tree.Select:
    """Read queries with UNION between them, and the clauses that end the whole."""
    first = cursor.token
    is_enclosed = cursor.at("(")
    branches = [_subquery(cursor) if is_enclosed else _one_select(cursor)]

    def whole(*, distinct: bool) -> tree.Select:
        span = cursor.since(first)
        query = tree.Union(tuple(branches), span=span) if len(branches) > 1 else branches[0]
        relation = tree.Relation(Name(UNNAMED, span=span), query=query, span=span)
        return tree.Select((tree.SelectAll(span=span),), relation, distinct=distinct, span=span)

    while at_union(cursor):
        cursor.advance()
        if distinct := not cursor.accept("ALL"):
            cursor.accept("DISTINCT")
        branches.append(_subquery(cursor) if cursor.at("(") else _one_select(cursor))
        if distinct:
            branches, is_enclosed = [whole(distinct=True)], False
    query = whole(distinct=False) if is_enclosed or len(branches) > 1 else branches[0]
    ordered, emit = order_by(cursor, expression), _emit(cursor)
    query = replace(
        query,
        order_by=ordered,
        emit=emit,
        every_ms=_every_ms(cursor) if emit == "CHANGES" else None,
        limit=limit(cursor),
        offset=limit(cursor, "OFFSET"),
    )
    if at_union(cursor):
        fix = "Put them after the last query, or put this query in parentheses."
        raise cursor.error("ORDER BY, EMIT and LIMIT cannot come before UNION.", fix)
    return replace(query, emit=query.emit or branches[0].emit) if len(branches) == 1 else query


def _one_select(cursor: Cursor) -> tree.Select:
    first = cursor.token
    cursor.expect("SELECT")
    if cursor.at("DISTINCT ON ("):
        raise cursor.unexpected()
    distinct = cursor.at("DISTINCT") and cursor.peek(1).key not in (",", "AS", "FROM")
    if distinct:
        cursor.advance()
    items = with_window_names(cursor, lambda cursor: cursor.separated(_item))
    if has_from := not (any(map(cursor.at, _WITHOUT_FROM)) or at_union(cursor)):
        cursor.expect("FROM")
    query = tree.Select(
        items,
        first_relation(cursor, _subquery) if has_from else None,
        joined_relations(cursor, _subquery),
        window=None if at_definitions(cursor) else window_clause(cursor),
        where=expression(cursor) if cursor.accept("WHERE") else None,
        group_by=_keys(cursor) if cursor.begin("GROUP BY") else (),
        partition_by=_keys(cursor) if cursor.begin("PARTITION BY") else (),
        having=expression(cursor) if cursor.accept("HAVING") else None,
        distinct=distinct,
        span=cursor.since(first),
    )
    windows = definitions(cursor)
    qualify = with_window_names(cursor, expression) if cursor.accept("QUALIFY") else None
    if cursor.has_window_names:
        items, qualify = resolved((items, qualify), windows)
    return replace(query, items=items, qualify=qualify, span=cursor.since(first))


def _item(cursor: Cursor) -> tree.SelectExpression | tree.SelectAll | tree.SelectFields:
    first = cursor.token
    if cursor.accept("*"):
        return tree.SelectAll(span=cursor.since(first))
    if cursor.peek(1).key == "." and cursor.peek(2).key == "*":
        qualifier = cursor.name("a source")
        cursor.expect(". *")
        return tree.SelectAll(qualifier, span=cursor.since(first))
    value = expression(cursor)
    if cursor.at("-> *"):
        cursor.expect("-> *")
        return tree.SelectFields(value, span=cursor.since(first))
    # Looking past the alias keeps a misspelt FROM from being taken for one.
    implicit = cursor.token.is_name and cursor.peek(1).key in (",", "FROM", ")", "UNION", ";")
    alias = cursor.name("an alias") if implicit or cursor.accept("AS") else None
    return tree.SelectExpression(value, alias, span=cursor.since(first))


def _keys(cursor: Cursor) -> tuple[Expression, ...]:
    return cursor.enclosed(key_expression) if _at_list(cursor) else cursor.separated(key_expression)


def _at_list(cursor: Cursor) -> bool:
    """Tell `(a, b)` from an expression that starts with a parenthesis, such as `(a + b) * 2`."""
    if not cursor.at("("):
        return False
    depth = ahead = 1
    while depth and (key := cursor.peek(ahead).key) != ";":
        if key == "," and depth == 1:
            return True
        # The commas of a type, as in CAST(x AS MAP<K, V>), are inside that CAST's parentheses.
        depth += (key in ("(", "[")) - (key in (")", "]"))
        ahead += 1
    return False


def _emit(cursor: Cursor) -> Literal["CHANGES", "FINAL"] | None:
    if not cursor.accept("EMIT"):
        return None
    return "FINAL" if cursor.choose(("CHANGES", "FINAL")) == "FINAL" else "CHANGES"


def _every_ms(cursor: Cursor) -> int | None:
    first = cursor.token
    if not cursor.accept("EVERY"):
        return None
    if every_ms := duration_ms(cursor):
        return every_ms
    fix = "Leave it out, for a row at every change."
    raise ParseError("EVERY must be longer than zero.", span=cursor.since(first), fix=fix)
