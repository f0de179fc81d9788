"""The grammar of SELECT."""

from typing import Literal

from tailrace.model.errors import ParseError
from tailrace.sql import statements as tree
from tailrace.sql.cursor import Cursor
from tailrace.sql.expression_grammar import expression, key_expression
from tailrace.sql.expressions import Expression, Name
from tailrace.sql.literals import duration_ms, limit
from tailrace.sql.unsupported import CLAUSES, QUERIES
from tailrace.sql.window_grammar import join_idle_timeout_ms, window_clause

MAX_JOINED_SOURCES = 32

_JoinKind = Literal["INNER", "LEFT", "RIGHT", "FULL"]
_JOIN_KINDS: tuple[_JoinKind, ...] = ("INNER", "LEFT", "RIGHT", "FULL")
_CLAUSE_ORDER = (
    *("JOIN", "WINDOW", "WHERE", "GROUP BY", "PARTITION BY", "HAVING"),
    *("ORDER BY", "EMIT", "LIMIT", "OFFSET"),
)
_CLAUSE_WORDS = frozenset(clause.split()[0] for clause in _CLAUSE_ORDER)
_AFTER_RELATION = _CLAUSE_WORDS | {*_JOIN_KINDS, "OUTER", "WITHIN", "ON", ";"}
# These open a clause only before BY or a number. Anywhere else they can be an alias.
_ALSO_ALIASES = ("ORDER", "OFFSET")
_WITHOUT_FROM = (";", "WHERE", "ORDER BY", "LIMIT", "OFFSET")
_MISTAKEN_FOR_ALIASES = (*_CLAUSE_ORDER, "WITHIN", "CREATE", "INSERT", "DROP", "ASSERT")


def select(cursor: Cursor) -> tree.Select:
    first = cursor.token
    if refusal := cursor.refusal(QUERIES):
        raise refusal
    cursor.expect("SELECT")
    distinct = cursor.at("DISTINCT") and cursor.peek(1).key not in (",", "AS", "FROM")
    if distinct:
        cursor.advance()
    items = cursor.separated(_item)
    if has_from := not any(map(cursor.at, _WITHOUT_FROM)):
        cursor.expect("FROM")
    query = tree.Select(
        items,
        _first_relation(cursor) if has_from else None,
        _joins(cursor),
        window=window_clause(cursor),
        where=expression(cursor) if cursor.accept("WHERE") else None,
        group_by=_keys(cursor) if cursor.begin("GROUP BY") else (),
        partition_by=_keys(cursor) if cursor.begin("PARTITION BY") else (),
        having=expression(cursor) if cursor.accept("HAVING") else None,
        distinct=distinct,
        order_by=cursor.separated(_sort_item) if cursor.begin("ORDER BY") else (),
        emit=_emit(cursor),
        limit=limit(cursor),
        offset=limit(cursor, "OFFSET"),
        span=cursor.since(first),
    )
    if cursor.token.key in _CLAUSE_WORDS:
        fix = f"After FROM, the order is {', '.join(_CLAUSE_ORDER)}."
        raise cursor.error(f"This {cursor.token.key} clause is repeated or out of place.", fix)
    return query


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
    implicit = cursor.token.is_name and cursor.peek(1).key in (",", "FROM", ";")
    alias = cursor.name("an alias") if implicit or cursor.accept("AS") else None
    return tree.SelectExpression(value, alias, span=cursor.since(first))


def _sort_item(cursor: Cursor) -> tree.SortItem:
    first, value = cursor.token, expression(cursor)
    descending = not cursor.accept("ASC") and cursor.accept("DESC")
    nulls_first = cursor.accept("NULLS") and cursor.choose(("FIRST", "LAST")) == "FIRST"
    return tree.SortItem(value, descending, nulls_first, span=cursor.since(first))


def _first_relation(cursor: Cursor) -> tree.Relation:
    relation = _relation(cursor)
    if relation.as_of is not None:
        cause = "FOR SYSTEM_TIME AS OF is for a table after JOIN."
        fix = "Write FROM stream s JOIN table FOR SYSTEM_TIME AS OF s.ROWTIME."
        raise ParseError(cause, span=relation.as_of.span, fix=fix)
    return relation


def _relation(cursor: Cursor) -> tree.Relation:
    first = cursor.token
    name = cursor.name("a stream or table")
    as_of = _as_of(cursor)
    alias = _alias(cursor)
    if cursor.at("FOR SYSTEM_TIME"):
        fix = "Write JOIN table FOR SYSTEM_TIME AS OF s.ROWTIME alias ON ..."
        raise cursor.error("FOR SYSTEM_TIME AS OF is out of place.", fix)
    if cursor.at(","):
        fix = "Write JOIN source ON left.column = right.column."
        raise cursor.error("A list of sources (a CROSS JOIN) is not supported.", fix)
    return tree.Relation(name, alias, as_of, span=cursor.since(first))


def _as_of(cursor: Cursor) -> Expression | None:
    if not cursor.at("FOR SYSTEM_TIME"):
        return None
    cursor.expect("FOR SYSTEM_TIME AS OF")
    return expression(cursor)


def _alias(cursor: Cursor) -> Name | None:
    is_alias = cursor.token.key in _ALSO_ALIASES and cursor.peek(1).key in _AFTER_RELATION
    if is_alias or cursor.accept("AS"):
        return cursor.name("an alias")
    if not cursor.token.is_name or cursor.token.key in _AFTER_RELATION or cursor.refusal(CLAUSES):
        return None
    # The statement is wrong either way; the likelier mistake is in this word, not the next.
    if cursor.peek(1).key not in _AFTER_RELATION and cursor.nearest(_MISTAKEN_FOR_ALIASES):
        return None
    return cursor.name("an alias")


def _joins(cursor: Cursor) -> tuple[tree.Join, ...]:
    joins: list[tree.Join] = []
    while join := _join(cursor):
        joins.append(join)
        if len(joins) >= MAX_JOINED_SOURCES:
            cause = f"A query can join at most {MAX_JOINED_SOURCES} sources."
            fix = "Join some of them in a stream or table of their own."
            raise ParseError(cause, span=join.relation.span, fix=fix)
    return tuple(joins)


def _join(cursor: Cursor) -> tree.Join | None:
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
    relation, within = _relation(cursor), _within(cursor)
    cursor.expect("ON")
    condition = expression(cursor)
    if cursor.at("WITHIN"):
        raise cursor.error("WITHIN is out of place.", "Write JOIN source WITHIN 1 MINUTE ON ...")
    return tree.Join(kind or "INNER", relation, within, condition, span=cursor.since(first))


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
    grace_ms = duration_ms(cursor) if cursor.begin("GRACE PERIOD") else None
    idle_timeout_ms = join_idle_timeout_ms(cursor, has_grace=grace_ms is not None)
    return tree.Within(before_ms, after_ms, grace_ms, idle_timeout_ms, span=cursor.since(first))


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
