"""The grammar of an alert's rule, and of the statements that acknowledge and mute it."""

from typing import Any

from tailrace.model.errors import ParseError
from tailrace.sql import statements as tree
from tailrace.sql.cursor import Cursor
from tailrace.sql.expression_grammar import expression
from tailrace.sql.expressions import Name
from tailrace.sql.literals import duration_ms
from tailrace.sql.tokens import Token


def alert_rule(cursor: Cursor, name: Name) -> tree.CreateAlert:
    cursor.expect("ON")
    first, source = cursor.token, cursor.name("a stream or table")
    where = expression(cursor) if cursor.accept("WHERE") else None
    by = cursor.separated(_by_item) if cursor.accept("BY") else ()
    if where is None and cursor.accept("WHERE"):
        where = expression(cursor)
    relation = tree.Relation(source, span=source.span)
    rows = tree.Select(by, relation, where=where, emit="CHANGES", span=cursor.since(first))
    cursor.expect("WHEN")
    start = cursor.token
    is_silence = cursor.at("SILENT FOR")
    if cursor.at("SILENT ;") or cursor.at("SILENT WITH"):
        raise cursor.error("SILENT needs a length of time.", "Write WHEN SILENT FOR 5 MINUTES.")
    when = None if is_silence and cursor.accept("SILENT") else expression(cursor)
    has_length = bool(cursor.accept("FOR"))
    silent_for = expression(cursor) if is_silence and cursor.at("(") else None
    for_ms = duration_ms(cursor) if has_length and silent_for is None else 0
    rule = cursor.since(start)
    if is_silence and not for_ms and silent_for is None:
        raise ParseError("A silence cannot be zero long.", span=rule, fix="Write FOR 1 MINUTE.")
    if is_silence and cursor.at("CLEAR"):
        raise cursor.error("Any record ends a silence.", "Remove CLEAR WHEN.")
    clear_when = expression(cursor) if cursor.begin("CLEAR WHEN") else None
    return tree.CreateAlert(
        name,
        is_table=False,
        query=rows,
        when=when,
        for_ms=for_ms,
        clear_when=clear_when,
        rule_text=" ".join(rule.text.split()),
        silent_for=silent_for,
        span=rule,
    )


def control_alert(cursor: Cursor, first: Token) -> tree.Statement:
    action: Any = first.key
    cursor.expect("ALERT")
    name, for_ms = cursor.name("an alert"), 0
    where = expression(cursor) if cursor.accept("WHERE") else None
    if action == "MUTE":
        cursor.expect("FOR", "Say for how long, as in FOR 2 HOURS.")
        for_ms = duration_ms(cursor)
    return tree.ControlAlert(action, name, where, for_ms, span=cursor.since(first))


def _by_item(cursor: Cursor) -> tree.SelectExpression:
    first, value = cursor.token, expression(cursor)
    alias = cursor.name("an alias") if cursor.accept("AS") else None
    return tree.SelectExpression(value, alias, span=cursor.since(first))
