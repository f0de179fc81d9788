"""Persistent queries: the source that CREATE ... AS makes, and the one that INSERT INTO fills."""

from msgspec.structs import replace

from tailrace.model.errors import AnalysisError
from tailrace.model.sources import Column, Source
from tailrace.model.types import DecimalType
from tailrace.model.widening import widens
from tailrace.plan.actions import PutSource, StartInsert
from tailrace.plan.analysis import bound_columns, delay_ms
from tailrace.plan.queries.projection import Selected
from tailrace.plan.queries.row_time import keeps_time_columns, with_time_columns
from tailrace.plan.queries.scopes import Context
from tailrace.plan.queries.select import Selection, plan_select
from tailrace.plan.queries.versions import has_event_time
from tailrace.plan.statements.definitions import build_source
from tailrace.plan.statements.properties import SINK_PROPERTIES, Properties
from tailrace.plan.statements.sink_keys import (
    is_composed,
    with_fitting_formats,
    with_whole_key,
    without_key,
)
from tailrace.plan.statements.values import check_writable
from tailrace.plan.steps import scans, window_of
from tailrace.plan.terms import Slot
from tailrace.sql.expressions import Constant, Name
from tailrace.sql.statements import Create, InsertSelect, Select


def derive_source(create: Create, select: Select, context: Context) -> PutSource:
    written = Properties(create.properties, SINK_PROPERTIES, create.name.span)
    selection = _plan_persistent(select, create.name, create.is_table, context)
    keys, values = _split_key(selection, create.name)
    columns = (
        *(Column(key.name, key.term.type, "key") for key in keys),
        *(Column(value.name, value.term.type) for value in values),
    )
    prefix = context.settings.get("ksql.output.topic.name.prefix", "")
    topic = written.text("KAFKA_TOPIC") or prefix + create.name.text
    like, window = scans(selection.root)[0].source, window_of(selection.root)
    if is_composed(selection):
        like = with_fitting_formats(like, columns, selection.root)
    source = build_source(create, columns, topic, window, written, context.settings, like)
    # A replacement keeps the kind of time that the queries which read it were planned for.
    old = context.catalog.sources.get(source.name)
    inherits_time = old.inherits_time if old else has_event_time(selection.root)
    source = replace(source, inherits_time=inherits_time and not source.append_time)
    source = replace(source, delay_ms=delay_ms(selection.root))
    _check_sink(source, selection, written)
    query = selection.whole_query([*keys, *values])
    if old is None:
        source = with_time_columns(source, query)
    elif keeps_time_columns(kept := _with_times_of(old, source), query):
        source = kept  # It gains none, as its topic has the rows of the old query too.
    return PutSource(replace(source, bound_columns=bound_columns(query)), query)


def plan_insert(insert: InsertSelect, context: Context) -> StartInsert:
    query_id = Properties(insert.properties, ("QUERY_ID",), insert.span).text("QUERY_ID")
    target = context.catalog.source(insert.target)
    _check_target(target, insert.target)
    selection = _plan_persistent(insert.query, insert.target, False, context)
    if is_composed(selection) and not target.key_columns:
        selection = without_key(selection)
    keys, values = _split_key(selection, insert.target)
    _check_schema(target, keys, values, selection)
    fitted = {key.name: key for key in keys}
    for value, column in zip(values, target.value_columns, strict=True):
        fitted[column.name] = _fit(value, column, selection)
    query = selection.whole_query([fitted[column.name] for column in target.columns])
    return StartInsert(target, query, query_id.upper() if query_id else None)


def _with_times_of(old: Source, new: Source) -> Source:
    return replace(new, time_columns=old.time_columns, ms_columns=old.ms_columns)


def _plan_persistent(select: Select, name: Name, is_table: bool, context: Context) -> Selection:
    if select.limit is not None:
        cause = "A persistent query never ends, so it cannot have a LIMIT."
        raise AnalysisError(cause, span=select.span, fix="Remove LIMIT, or run the SELECT alone.")
    selection = plan_select(select, context, persistent=True)
    if selection.root.is_table != is_table:
        wanted, given = ("table", "stream") if is_table else ("stream", "table")
        raise AnalysisError(
            f"{name.text} is a {wanted}, but its query gives a {given}.",
            span=name.span,
            fix="Use CREATE STREAM, or add GROUP BY."
            if is_table
            else "Use CREATE TABLE ... AS: aggregates and queries over tables give tables.",
        )
    return with_whole_key(selection) if is_composed(selection) else selection


def _split_key(selection: Selection, sink: Name) -> tuple[list[Selected], list[Selected]]:
    """Return the columns of the record's key, in its order, and those of its value."""
    shown: dict[Slot, list[Selected]] = {slot: [] for slot in selection.root.key}
    values: list[Selected] = []
    for column in selection.columns:
        (shown.get(column.term, values) if isinstance(column.term, Slot) else values).append(column)
    for found, text in zip(shown.values(), selection.key_texts, strict=True):
        _check_selected_once(found, text, selection, sink)
    if not (values or is_composed(selection)):
        raise AnalysisError(
            f"{sink.text} would have no value columns, only its key.",
            span=selection.select.items[0].span,
            fix="Select another column, or copy a key column into the value with AS_VALUE.",
        )
    return [found[0] for found in shown.values()], values


def _check_selected_once(
    found: list[Selected], text: str, selection: Selection, sink: Name
) -> None:
    if not found:
        raise AnalysisError(
            f"The query must select {text}, which is in the key of {sink.text}.",
            span=selection.select.items[0].span,
            fix=f"Add {text} to the SELECT list.",
        )
    if len(found) > 1:
        raise AnalysisError(
            f"A key column is selected twice, as {found[0].name} and as {found[1].name}.",
            span=found[1].span,
            fix="Wrap one of them in AS_VALUE(...) to copy the key into the value.",
        )


def _check_sink(sink: Source, selection: Selection, written: Properties) -> None:
    if "KEY_FORMAT" in written and not sink.key_columns and sink.key_format.name != "NONE":
        cause = f"{sink.name} has no key columns to write as {sink.key_format.name}."
        raise written.error("KEY_FORMAT", cause, "Remove KEY_FORMAT, or add PARTITION BY.")
    if not sink.value_columns and sink.value_format.name != "JSON":
        cause = f"{sink.name} has only key columns, and only JSON can write its empty value."
        name = "VALUE_FORMAT" if "VALUE_FORMAT" in written else "FORMAT"
        raise written.error(name, cause, "Use JSON, or select an aggregate such as COUNT(*).")
    for scan in scans(selection.root):
        if scan.source.topic == sink.topic:
            raise written.error(
                "KAFKA_TOPIC",
                f"The query would read its own output: {scan.source.name} is on topic "
                f"'{sink.topic}' too.",
                f"Give {sink.name} another KAFKA_TOPIC.",
            )


def _check_target(target: Source, name: Name) -> None:
    if target.is_table:
        raise AnalysisError(
            f"INSERT INTO ... SELECT writes to streams, and {target.name} is a table.",
            span=name.span,
            fix="Use CREATE TABLE ... AS SELECT.",
        )
    check_writable(target, name)
    if any(column.role == "header" for column in target.columns):
        raise AnalysisError(
            f"{target.name} has header columns, which a query cannot write.",
            span=name.span,
            fix="Insert into a stream on the same topic that leaves them out.",
        )


def _check_schema(
    target: Source, keys: list[Selected], values: list[Selected], selection: Selection
) -> None:
    given_keys = tuple(Column(key.name, key.term.type, "key") for key in keys)
    names = [column.name for column in target.value_columns]
    if given_keys != target.key_columns or [value.name for value in values] != names:
        given = (*given_keys, *(Column(value.name, value.term.type) for value in values))
        raise AnalysisError(
            f"The query gives ({_schema(given)}), but {target.name} has "
            f"({_schema((*target.key_columns, *target.value_columns))}).",
            span=selection.select.span,
            fix="Select the same columns in the same order; use AS, CAST and PARTITION BY.",
        )
    window = window_of(selection.root)
    if (window and window.kind) != (target.window and target.window.kind):
        raise AnalysisError(
            f"The keys of the query and of {target.name} do not have the same kind of window.",
            span=selection.select.span,
            fix="Insert into a stream with the same WINDOW_TYPE as the query's source.",
        )


def _fit(value: Selected, column: Column, selection: Selection) -> Selected:
    binder = selection.rows.binder("SELECT")
    if widens(value.term.type, column.type):
        return replace(value, term=binder.coerce(value.term, column.type, value.span))
    if isinstance(value.expression, Constant) and isinstance(column.type, DecimalType):
        return replace(value, term=binder.assign(value.expression, column.type))
    raise AnalysisError(
        f"Column {column.name} is {column.type}, but the query gives {value.term.type}.",
        span=value.span,
        fix=f"Write CAST(... AS {column.type}) AS {column.name}.",
    )


def _schema(columns: tuple[Column, ...]) -> str:
    return ", ".join(f"{c.name} {c.type}{' KEY' if c.role == 'key' else ''}" for c in columns)
