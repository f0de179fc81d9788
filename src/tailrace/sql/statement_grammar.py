"""The grammar of statements, chosen by their first word."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, get_args

from tailrace.model.errors import ParseError
from tailrace.sql import statements as tree
from tailrace.sql.alert_grammar import control_alert
from tailrace.sql.cursor import Cursor
from tailrace.sql.definition_grammar import alter, create, drop, properties, source_definition
from tailrace.sql.expression_grammar import expression
from tailrace.sql.expressions import Expression, Name
from tailrace.sql.literals import count, duration_ms, limit
from tailrace.sql.query_grammar import at_query, select
from tailrace.sql.tokens import Token
from tailrace.sql.unsupported import STATEMENTS


def statement(cursor: Cursor) -> tree.Statement:
    """Read a statement and its end."""
    # DESCRIBE CONNECTOR with nothing after it is about a source of that name.
    if not cursor.at("DESCRIBE CONNECTOR ;") and (refusal := cursor.refusal(STATEMENTS)):
        raise refusal
    first = cursor.token
    node = select(cursor) if at_query(cursor) else _RULES[cursor.choose(_VERBS)](cursor, first)
    runs_on = cursor.token.key in _VERBS
    cursor.expect(";", "End the statement before this with a semicolon." if runs_on else None)
    return node


def _insert(cursor: Cursor, first: Token) -> tree.Statement:
    cursor.expect("INTO")
    target = cursor.name("a stream or table")
    if cursor.token.key == "WITH" or at_query(cursor):
        settings = () if at_query(cursor) else properties(cursor)
        return tree.InsertSelect(target, select(cursor), settings, span=cursor.since(first))
    columns = _column_names(cursor)
    if at_query(cursor):
        fix = "Remove the list, and give the columns those names in SELECT with AS."
        raise cursor.error("INSERT INTO ... SELECT takes no list of columns.", fix)
    cursor.choose(("VALUES", "SELECT"))
    return tree.InsertValues(target, columns, cursor.separated(_row), span=cursor.since(first))


def _column_names(cursor: Cursor) -> tuple[Name, ...]:
    return cursor.enclosed(Cursor.name) if cursor.sees("(") else ()


def _row(cursor: Cursor) -> tuple[Expression, ...]:
    return cursor.enclosed(expression, may_be_empty=True)


def _control(
    action: Literal["TERMINATE", "PAUSE", "RESUME"], cursor: Cursor, first: Token
) -> tree.Statement:
    query_id = None if cursor.accept("ALL") else cursor.name("a query's id or ALL")
    return tree.ControlQuery(action, query_id, span=cursor.since(first))


def _show(cursor: Cursor, first: Token) -> tree.Statement:
    is_all = cursor.begin("ALL TOPICS")
    what: Any = "TOPICS" if is_all else cursor.choose(get_args(tree.Listed))
    return tree.Show(what, cursor.accept("EXTENDED"), is_all, span=cursor.since(first))


def _describe(cursor: Cursor, first: Token) -> tree.Statement:
    if cursor.token.key in ("STREAMS", "TABLES"):
        what: Any = cursor.advance().key
        cursor.accept("EXTENDED")
        return tree.Show(what, extended=True, span=cursor.since(first))
    is_last_word = cursor.peek(1).kind == "end"
    if not is_last_word and cursor.accept("FUNCTION"):
        return tree.DescribeFunction(cursor.name("a function"), span=cursor.since(first))
    extended = not is_last_word and cursor.accept("EXTENDED")  # Its place in early ksqlDB.
    name = cursor.name("a stream or table")
    return tree.Describe(name, extended or cursor.accept("EXTENDED"), span=cursor.since(first))


def _explain(cursor: Cursor, first: Token) -> tree.Statement:
    inner = cursor.token
    subject: tree.Statement | Name
    if at_query(cursor):
        subject = select(cursor)
    elif cursor.peek(1).kind == "end":
        subject = cursor.name("a query or its id")
    else:
        subject = _RULES[cursor.choose(("SELECT", "CREATE", "INSERT"))](cursor, inner)
    return tree.Explain(subject, span=cursor.since(first))


def _topic(cursor: Cursor) -> Name:
    """A topic's name keeps its letter case, and may be written as a string."""
    token = cursor.token
    if token.kind != "string" and not token.is_name:
        raise cursor.not_a_name("a topic")
    cursor.advance()
    if cursor.token.key in ("-", "."):
        fix = "Put the topic's name in single quotes."
        raise cursor.error(f"An unquoted name cannot hold '{cursor.token.key}'.", fix)
    return Name(token.text, span=cursor.since(token))


def _print(cursor: Cursor, first: Token) -> tree.Statement:
    topic = _topic(cursor)
    from_beginning = cursor.begin("FROM BEGINNING")
    sampled = cursor.accept("INTERVAL") or cursor.accept("SAMPLE")
    interval = count(cursor, "a number of records") if sampled else 1
    if interval == 0:
        span = cursor.since(cursor.peek(-1))
        raise ParseError("The interval cannot be zero.", span=span, fix="1 prints every record.")
    return tree.Print(topic, from_beginning, interval, limit(cursor), span=cursor.since(first))


def _set(cursor: Cursor, first: Token) -> tree.Statement:
    name = cursor.string("a property's name")
    value = _assigned(cursor) if first.key == "SET" else None
    return tree.SetProperty(name, value, span=cursor.since(first))


def _define(cursor: Cursor, first: Token) -> tree.Statement:
    if cursor.token.kind != "word" or "@" in cursor.token.key or cursor.token.key[0].isdigit():
        fix = "Use letters, digits and underscores, and do not start with a digit."
        raise cursor.unexpected("a variable's name", fix=fix)
    name = cursor.advance().key
    value = _assigned(cursor) if first.key == "DEFINE" else None
    return tree.Define(name, value, span=cursor.since(first))


def _assigned(cursor: Cursor) -> str:
    cursor.expect("=")
    return cursor.string("a value")


def _assert(cursor: Cursor, first: Token) -> tree.Statement:
    if cursor.token.key in ("STREAM", "TABLE"):
        return tree.AssertSource(source_definition(cursor, cursor.token), span=cursor.since(first))
    kinds = "TOPIC", "SCHEMA"
    what = cursor.choose(("VALUES", "NULL VALUES", "STREAM", "TABLE", *kinds, "NOT EXISTS"))
    if not (exists := what != "NOT EXISTS"):
        what = cursor.choose(kinds)
    if what == "SCHEMA":
        return _assert_schema(cursor, first, exists)
    if what == "TOPIC":
        topic, settings, timeout_ms = _topic(cursor), properties(cursor), _timeout_ms(cursor)
        return tree.AssertExists(topic, exists, settings, timeout_ms, span=cursor.since(first))
    target, columns = cursor.name("a stream or table"), _column_names(cursor)
    deleted = what == "NULL VALUES"
    cursor.expect("KEY" if deleted else "VALUES")
    return tree.AssertValues(target, columns, _row(cursor), deleted, span=cursor.since(first))


def _assert_schema(cursor: Cursor, first: Token, exists: bool) -> tree.Statement:
    subject = _topic(cursor).text if cursor.accept("SUBJECT") else None
    schema_id = count(cursor, "a schema's id") if cursor.accept("ID") else None
    if subject is None and schema_id is None:
        raise cursor.unexpected("SUBJECT or ID")
    timeout_ms = _timeout_ms(cursor)
    return tree.AssertSchema(subject, schema_id, exists, timeout_ms, span=cursor.since(first))


def _timeout_ms(cursor: Cursor) -> int | None:
    return duration_ms(cursor) if cursor.accept("TIMEOUT") else None


_RULES: dict[str, Callable[[Cursor, Token], tree.Statement]] = {
    "CREATE": create,
    "INSERT": _insert,
    "ALTER": alter,
    "DROP": drop,
    "SHOW": _show,
    "LIST": _show,
    "DESCRIBE": _describe,
    "EXPLAIN": _explain,
    "PRINT": _print,
    "TERMINATE": partial(_control, "TERMINATE"),
    "PAUSE": partial(_control, "PAUSE"),
    "RESUME": partial(_control, "RESUME"),
    "ACKNOWLEDGE": control_alert,
    "MUTE": control_alert,
    "UNMUTE": control_alert,
    "SET": _set,
    "UNSET": _set,
    "DEFINE": _define,
    "UNDEFINE": _define,
    "ASSERT": _assert,
}
_VERBS = ("SELECT", *_RULES)
