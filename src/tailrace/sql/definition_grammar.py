"""The grammar of CREATE, ALTER and DROP, and of the column and property lists in them."""

from msgspec.structs import replace

from tailrace.model.errors import ParseError
from tailrace.sql import statements as tree
from tailrace.sql.alert_grammar import alert_rule
from tailrace.sql.cursor import Cursor
from tailrace.sql.literals import constant
from tailrace.sql.query_grammar import select
from tailrace.sql.tokens import Token
from tailrace.sql.type_grammar import type_name


def create(cursor: Cursor, first: Token) -> tree.Statement:
    if cursor.accept("TYPE"):
        if_not_exists = _condition(cursor, "IF NOT EXISTS")
        name = cursor.name("a name for the type")
        cursor.expect("AS")
        return tree.CreateType(name, type_name(cursor), if_not_exists, span=cursor.since(first))
    or_replace = cursor.begin("OR REPLACE")
    if cursor.accept("ALERT"):
        if_not_exists, name = _condition(cursor, "IF NOT EXISTS"), cursor.name("a name")
        alert = alert_rule(cursor, name)
        flags = {"or_replace": or_replace, "if_not_exists": if_not_exists}
        return replace(alert, properties=properties(cursor), span=cursor.since(first), **flags)
    return source_definition(
        cursor, first, or_replace=or_replace, read_only=cursor.accept("SOURCE")
    )


def source_definition(
    cursor: Cursor, first: Token, *, or_replace: bool = False, read_only: bool = False
) -> tree.Create:
    is_table = _is_table(cursor)
    if_not_exists = _condition(cursor, "IF NOT EXISTS")
    name = cursor.name()
    columns = cursor.enclosed(_column) if cursor.sees("(") else ()
    settings = properties(cursor)
    if cursor.at("AS") and columns:
        cause = "A source made from a query takes its columns from that query."
        raise cursor.error(cause, "Remove the list of columns, and name them in SELECT with AS.")
    if cursor.at("AS") and read_only:
        raise cursor.error("CREATE SOURCE cannot have a query.", "Remove SOURCE.")
    query = select(cursor) if not columns and cursor.accept("AS") else None
    if query is None and cursor.at("SELECT") and not columns:
        raise cursor.unexpected("AS")
    flags = (or_replace, if_not_exists, read_only)
    return tree.Create(name, is_table, columns, settings, query, *flags, span=cursor.since(first))


def alter(cursor: Cursor, first: Token) -> tree.Statement:
    is_table = _is_table(cursor)
    name = cursor.name()
    return tree.Alter(name, is_table, cursor.separated(_added_column), span=cursor.since(first))


def drop(cursor: Cursor, first: Token) -> tree.Statement:
    kind = cursor.choose(("STREAM", "TABLE", "TYPE", "ALERT"))
    if_exists = _condition(cursor, "IF EXISTS")
    name = cursor.name()
    if kind == "TYPE":
        return tree.DropType(name, if_exists, span=cursor.since(first))
    delete_topic = cursor.begin("DELETE TOPIC")
    flags = if_exists, delete_topic, kind == "ALERT"
    return tree.Drop(name, kind == "TABLE", *flags, span=cursor.since(first))


def properties(cursor: Cursor) -> tuple[tree.Property, ...]:
    """Read WITH (...), if it comes next."""
    if not cursor.accept("WITH"):
        return ()
    by_name: dict[str, tree.Property] = {}
    for entry in cursor.enclosed(_property, may_be_empty=True):
        if by_name.setdefault(entry.name, entry) is not entry:
            cause = f"The property {entry.name} is set twice."
            raise ParseError(cause, span=entry.span, fix="Remove one of them.")
    return tuple(by_name.values())


def _property(cursor: Cursor) -> tree.Property:
    first = cursor.token
    name = cursor.advance().text if first.kind == "string" else cursor.name("a property").text
    cursor.expect("=")
    value = constant(cursor)
    if value is None:
        raise cursor.unexpected("a string, a number, TRUE or FALSE", fix="Put text in 'quotes'.")
    return tree.Property(name.upper(), value.value, span=cursor.since(first))


def _is_table(cursor: Cursor) -> bool:
    return cursor.choose(("STREAM", "TABLE")) == "TABLE"


def _condition(cursor: Cursor, phrase: str) -> bool:
    """IF can also be the name that follows, so it counts only before NOT or EXISTS."""
    return cursor.peek(1).key in ("NOT", "EXISTS") and cursor.begin(phrase)


def _column(cursor: Cursor) -> tree.ColumnDefinition:
    first = cursor.token
    if cursor.at("PRIMARY KEY ("):
        fix = "Write PRIMARY KEY after the type of each key column."
        raise cursor.error("PRIMARY KEY (...) is not supported.", fix)
    name, type_ = cursor.name("a column name"), type_name(cursor)
    if cursor.accept("KEY"):
        return tree.ColumnDefinition(name, type_, "KEY", span=cursor.since(first))
    if cursor.begin("PRIMARY KEY"):
        return tree.ColumnDefinition(name, type_, "PRIMARY KEY", span=cursor.since(first))
    if cursor.accept("HEADERS"):
        return tree.ColumnDefinition(name, type_, "HEADERS", span=cursor.since(first))
    if cursor.accept("HEADER"):
        cursor.expect("(")
        key = cursor.string("the header's key")
        cursor.expect(")")
        return tree.ColumnDefinition(name, type_, "HEADER", key, span=cursor.since(first))
    return tree.ColumnDefinition(name, type_, span=cursor.since(first))


def _added_column(cursor: Cursor) -> tree.ColumnDefinition:
    cursor.expect("ADD", "ALTER can only add columns: ADD COLUMN name type.")
    cursor.accept("COLUMN")
    column = _column(cursor)
    if column.constraint:
        cause = f"ALTER cannot add a {column.constraint} column."
        raise ParseError(cause, span=column.span, fix="Drop the source and create it again.")
    return column
