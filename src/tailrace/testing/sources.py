"""ASSERT STREAM, TABLE and TOPIC. Only what the assertion writes is compared."""

from collections.abc import Callable, Sequence

from tailrace.model.errors import Span
from tailrace.model.sources import Column, Source
from tailrace.plan.catalog import Catalog
from tailrace.plan.statements.definitions import define_columns
from tailrace.plan.statements.properties import Properties
from tailrace.sql.statements import AssertExists, Create, Property
from tailrace.testing.cases import Mismatch

_FACTS: dict[str, Callable[[Source], object]] = {
    "KAFKA_TOPIC": lambda source: source.topic,
    "FORMAT": lambda source: "/".join(
        dict.fromkeys([source.key_format.name, source.value_format.name])
    ),
    "KEY_FORMAT": lambda source: source.key_format.name,
    "VALUE_FORMAT": lambda source: source.value_format.name,
    "WRAP_SINGLE_VALUE": lambda source: source.value_format.wrapped,
    "PARTITIONS": lambda source: source.partitions,
    "TIMESTAMP": lambda source: source.time and source.time.text,
    "TIMESTAMP_FORMAT": lambda source: source.time and source.time.pattern,
    "WINDOW_TYPE": lambda source: source.window and source.window.kind,
    "WINDOW_SIZE": lambda source: source.window and source.window.size_ms,
}
_CASE_MATTERS = ("KAFKA_TOPIC", "TIMESTAMP_FORMAT")


def check_source(expected: Create, catalog: Catalog) -> None:
    name = expected.name
    source = catalog.sources.get(name.text)
    if source is None:
        raise Mismatch(f"There is no stream or table {name.text}.", span=name.span)
    if source.is_table != expected.is_table:
        raise Mismatch(f"{source.name} is a {source.kind}.", span=name.span)
    if expected.columns:
        columns = define_columns(expected.columns, catalog, is_table=source.is_table)
        if (wanted := _schema(columns)) != (actual := _schema(source.columns)):
            raise _mismatch(f"{source.name} has other columns.", name.span, wanted, actual)
    _check_properties(source, expected.properties, tuple(_FACTS), name.span)


def check_topic(statement: AssertExists, catalog: Catalog) -> None:
    topic = statement.topic
    source = next((each for each in catalog.sources.values() if each.topic == topic.text), None)
    if (source is not None) != statement.exists:
        cause = f"There is {'a' if source else 'no'} topic {topic.text}."
        raise Mismatch(cause, span=topic.span)
    if source:
        _check_properties(source, statement.properties, ("PARTITIONS",), topic.span)


def _check_properties(
    source: Source, entries: Sequence[Property], allowed: Sequence[str], span: Span
) -> None:
    written = Properties(entries, (*allowed, "REPLICAS"), span)
    for entry in entries:
        if entry.name == "REPLICAS":  # Only a broker has any.
            continue
        wanted = written.duration_ms(entry.name) if entry.name == "WINDOW_SIZE" else entry.value
        actual = _FACTS[entry.name](source)
        spelling = str if entry.name in _CASE_MATTERS else _folded
        if spelling(wanted) != spelling(actual):
            raise _mismatch(f"{source.name} has another {entry.name}.", entry.span, wanted, actual)


def _folded(value: object) -> str:
    return str(value).upper().replace("`", "")


def _schema(columns: Sequence[Column]) -> str:
    """Keys come first, as their place among the other columns means nothing."""
    marks = {"key": " KEY", "header": " HEADER", "value": ""}
    ordered = sorted(columns, key=lambda column: column.role != "key")
    return ", ".join(f"{column.name} {column.type}{marks[column.role]}" for column in ordered)


def _mismatch(cause: str, span: Span, expected: object, actual: object) -> Mismatch:
    return Mismatch(cause, span=span, fix=f"expected: {expected}\nactual:   {actual}")
