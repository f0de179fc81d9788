"""CREATE OR REPLACE and ALTER: a source may gain value columns at its end, and nothing else.

The reason is that its topic keeps the records written so far, and other queries go on reading it.
"""

from collections.abc import Callable

from msgspec.structs import replace

from tailrace.model.errors import AnalysisError, Span
from tailrace.model.sources import Column, Source
from tailrace.plan.catalog import Catalog
from tailrace.plan.statements.definitions import define_columns
from tailrace.plan.statements.properties import Properties
from tailrace.plan.statements.source_formats import choose_formats
from tailrace.plan.statements.unpacked_formats import check_signal_columns
from tailrace.sql.statements import Alter

_FIXED: dict[str, Callable[[Source], object]] = {
    "whether it is a stream or a table": lambda source: source.is_table,
    "its topic": lambda source: source.topic,
    "its key columns": lambda source: source.key_columns,
    "its key format": lambda source: source.key_format,
    "its value format": lambda source: replace(
        source.value_format,
        schema_id=None,
        null_values=(),
        device_pattern=None,
        zone=None,
        time_pattern=None,
        unit=None,
    ),
    "its TIMESTAMP": lambda source: source.time,
    "its window": lambda source: source.window and (source.window.kind, source.window.size_ms),
}


def check_replacement(old: Source, new: Source, span: Span) -> None:
    if change := _forbidden_change(old, new):
        raise AnalysisError(
            f"{old.kind.title()} {old.name} cannot be changed in place: {change}.",
            span=span,
            fix=f"Only add columns at the end, or DROP {old.kind.upper()} {old.name} first.",
        )


def alter_source(old: Source, alter: Alter, catalog: Catalog) -> Source:
    if old.derived:
        raise AnalysisError(
            f"The columns of {old.name} come from its query, so they cannot be altered.",
            span=alter.name.span,
            fix=f"Use CREATE OR REPLACE {old.kind.upper()} {old.name} AS SELECT ...",
        )
    columns = define_columns(alter.added, catalog, is_table=old.is_table, after=old.columns)
    new = replace(old, columns=columns, sql=f"{old.sql};\n{alter.span.text}")
    check_replacement(old, new, alter.name.span)
    choose_formats(columns, written := Properties((), (), alter.span), {}, like=old)
    if old.value_format.name == "SIGNALS":
        check_signal_columns(new, written)
    return new


def _forbidden_change(old: Source, new: Source) -> str | None:
    if old.read_only:
        return f"it is a SOURCE {old.kind}"
    if old.derived and not new.derived:
        return "it would lose its query"
    for what, read in _FIXED.items():
        if read(old) != read(new):
            return f"that would change {what}"
    if not new.value_format.wrapped and len(new.value_columns) > 1:
        return "its value is a single column that is not wrapped"
    kept = _outside_key(new)
    for place, column in enumerate(_outside_key(old)):
        if place >= len(kept) or kept[place] != column:
            return f"column {column.name} {column.type} would be removed, moved or changed"
    return None


def _outside_key(source: Source) -> list[Column]:
    return [column for column in source.columns if column.role != "key"]
