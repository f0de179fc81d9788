"""The grammar of FROM and JOIN."""

from collections.abc import Callable
from typing import Literal

from tailrace.model.errors import ParseError
from tailrace.sql import statements as tree
from tailrace.sql.cursor import Cursor
from tailrace.sql.expression_grammar import expression
from tailrace.sql.expressions import Expression, Name
from tailrace.sql.literals import duration_ms
from tailrace.sql.unsupported import CLAUSES
from tailrace.sql.window_grammar import join_idle_timeout_ms

# Reads a query in parentheses.
ReadQuery = Callable[[Cursor], tree.Select]

MAX_JOINED_SOURCES = 32
UNNAMED = "(subquery)"  # The name of a subquery that has no alias.

_JoinKind = Literal["INNER", "LEFT", "RIGHT", "FULL"]
_JOIN_KINDS: tuple[_JoinKind, ...] = ("INNER", "LEFT", "RIGHT", "FULL")
CLAUSE_ORDER = (
    *("JOIN", "WINDOW", "WHERE", "GROUP BY", "PARTITION BY", "HAVING", "QUALIFY"),
    *("ORDER BY", "EMIT", "LIMIT", "OFFSET"),
)
CLAUSE_WORDS = frozenset(clause.split()[0] for clause in CLAUSE_ORDER)
_AFTER_RELATION = CLAUSE_WORDS | {*_JOIN_KINDS, "OUTER", "WITHIN", "ON", ")", ";"}
# These open a clause only before BY, a number or a condition. Anywhere else they can be an alias.
_ALSO_ALIASES = ("ORDER", "OFFSET", "QUALIFY")
_JOIN_OPTIONS = ("GRACE PERIOD", "IDLE TIMEOUT")
_MISTAKEN_FOR_ALIASES = (*CLAUSE_ORDER, "WITHIN", "CREATE", "INSERT", "DROP", "ASSERT")


def first_relation(cursor: Cursor, subquery: ReadQuery) -> tree.Relation:
    relation = _relation(cursor, subquery)
    if relation.as_of is not None:
        cause = "FOR SYSTEM_TIME AS OF is for a table after JOIN."
        fix = "Write FROM stream s JOIN table FOR SYSTEM_TIME AS OF s.ROWTIME."
        raise ParseError(cause, span=relation.as_of.span, fix=fix)
    return relation


def _relation(cursor: Cursor, subquery: ReadQuery) -> tree.Relation:
    first = cursor.token
    query: tree.Select | None
    if cursor.at("TABLE (") and (refusal := cursor.refusal(CLAUSES)):
        raise refusal
    if cursor.at("("):
        query = subquery(cursor)
        name = Name(UNNAMED, span=cursor.since(first))
    else:
        name = cursor.name("a stream or table")
        query = cursor.named_queries.get(name.text)
    as_of = _as_of(cursor)
    alias = _alias(cursor)
    if cursor.at("FOR SYSTEM_TIME"):
        fix = "Write JOIN table FOR SYSTEM_TIME AS OF s.ROWTIME alias ON ..."
        raise cursor.error("FOR SYSTEM_TIME AS OF is out of place.", fix)
    if cursor.at(","):
        fix = "Write JOIN source ON left.column = right.column."
        raise cursor.error("A list of sources (a CROSS JOIN) is not supported.", fix)
    if alias and name.text == UNNAMED:
        name = alias
    return tree.Relation(name, alias, as_of, query, span=cursor.since(first))


def _as_of(cursor: Cursor) -> Expression | None:
    if not cursor.at("FOR SYSTEM_TIME"):
        return None
    cursor.expect("FOR SYSTEM_TIME AS OF")
    return expression(cursor)


def at_union(cursor: Cursor) -> bool:
    """UNION is also a name, so it joins two queries only if the second can follow."""
    return cursor.at("UNION") and cursor.peek(1).key in ("ALL", "DISTINCT", "SELECT", "(")


def _alias(cursor: Cursor) -> Name | None:
    if at_union(cursor) or any(map(cursor.at, _JOIN_OPTIONS)):
        return None
    is_alias = cursor.token.key in _ALSO_ALIASES and cursor.peek(1).key in _AFTER_RELATION
    if is_alias or cursor.accept("AS"):
        return cursor.name("an alias")
    if not cursor.token.is_name or cursor.token.key in _AFTER_RELATION or cursor.refusal(CLAUSES):
        return None
    # The statement is wrong either way; the likelier mistake is in this word, not the next.
    is_last = cursor.peek(1).key in (*_AFTER_RELATION, "UNION", "GRACE")
    if not is_last and cursor.nearest(_MISTAKEN_FOR_ALIASES):
        return None
    return cursor.name("an alias")


def joined_relations(cursor: Cursor, subquery: ReadQuery) -> tuple[tree.Join, ...]:
    joins: list[tree.Join] = []
    while join := _join(cursor, subquery):
        joins.append(join)
        if len(joins) >= MAX_JOINED_SOURCES:
            cause = f"A query can join at most {MAX_JOINED_SOURCES} sources."
            fix = "Join some of them in a stream or table of their own."
            raise ParseError(cause, span=join.relation.span, fix=fix)
    return tuple(joins)


def _join(cursor: Cursor, subquery: ReadQuery) -> tree.Join | None:
    first = cursor.token
    if cursor.at("OUTER JOIN"):
        raise cursor.error("An outer join needs a side.", "Write LEFT, RIGHT or FULL before it.")
    kind = next((kind for kind in _JOIN_KINDS if cursor.at(kind)), None)
    if kind:
        cursor.advance()
        if kind != "INNER":
            cursor.accept("OUTER")
        cursor.expect("JOIN")
    elif not cursor.accept("JOIN"):
        return None
    relation, within, grace = _relation(cursor, subquery), _within(cursor), _grace(cursor)
    cursor.expect("ON")
    condition = expression(cursor)
    if cursor.at("WITHIN"):
        raise cursor.error("WITHIN is out of place.", "Write JOIN source WITHIN 1 MINUTE ON ...")
    if option := next(filter(cursor.at, _JOIN_OPTIONS), None):
        fix = "Write JOIN source GRACE PERIOD 1 MINUTE IDLE TIMEOUT 1 MINUTE ON ..."
        raise cursor.error(f"{option} is out of place.", fix)
    return tree.Join(kind or "INNER", relation, within, grace, condition, span=cursor.since(first))


def _within(cursor: Cursor) -> tree.Within | None:
    first = cursor.token
    if not cursor.accept("WITHIN"):
        return None
    if cursor.accept("("):
        before_ms = duration_ms(cursor)
        cursor.expect(",", "Write WITHIN (before, after), or one duration with no parentheses.")
        after_ms = duration_ms(cursor)
        cursor.expect(")")
    else:
        before_ms = after_ms = duration_ms(cursor)
    return tree.Within(before_ms, after_ms, span=cursor.since(first))


def _grace(cursor: Cursor) -> tree.Grace | None:
    first = cursor.token
    grace_ms = duration_ms(cursor) if cursor.begin("GRACE PERIOD") else None
    idle_timeout_ms = join_idle_timeout_ms(cursor, has_grace=grace_ms is not None)
    if grace_ms is None:
        return None
    return tree.Grace(grace_ms, idle_timeout_ms, span=cursor.since(first))
