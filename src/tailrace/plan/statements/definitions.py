"""CREATE STREAM and CREATE TABLE: from columns and a WITH clause to a source."""

from collections.abc import Mapping

from tailrace.model.errors import AnalysisError
from tailrace.model.sources import Column, Retention, Source
from tailrace.model.types import BYTES, STRING, ArrayType, SqlType, StructType
from tailrace.model.windows import DAY_MS, Window
from tailrace.plan.catalog import Catalog
from tailrace.plan.expressions.type_names import resolve_type
from tailrace.plan.queries.relations import PSEUDO_COLUMNS
from tailrace.plan.statements.inference import SchemaLookup, with_inferred
from tailrace.plan.statements.properties import SOURCE_PROPERTIES, Properties
from tailrace.plan.statements.source_files import file_options
from tailrace.plan.statements.source_formats import choose_formats
from tailrace.plan.statements.source_times import (
    declared_window,
    deduplication,
    max_future_ms,
    series_limit,
    time_rule,
)
from tailrace.plan.statements.unpacked_formats import check_shared_topic, with_unpacking
from tailrace.sql.statements import ColumnDefinition, Create

_HEADER_TYPES: dict[str, SqlType] = {
    "HEADERS": ArrayType(StructType((("KEY", STRING), ("VALUE", BYTES)))),
    "HEADER": BYTES,
}


def define_source(
    create: Create,
    catalog: Catalog,
    properties: Mapping[str, str],
    schemas: SchemaLookup | None = None,
) -> Source:
    """Return the source that a CREATE without a query declares."""
    written = Properties(create.properties, SOURCE_PROPERTIES, create.name.span)
    columns = define_columns(create.columns, catalog, is_table=create.is_table)
    if (topic := written.text("KAFKA_TOPIC")) is None:
        fix = f"Add KAFKA_TOPIC='{create.name.text.lower()}' to WITH (...)."
        raise written.error("KAFKA_TOPIC", f"{create.name.text} has no topic.", fix)
    columns = with_inferred(columns, topic, written, properties, schemas, is_table=create.is_table)
    window = declared_window(columns, written)
    source = build_source(create, columns, topic, window, written, properties, like=None)
    _check_complete(source, create)
    check_shared_topic(source, catalog.sources.values(), written)
    return source


def build_source(
    create: Create,
    columns: tuple[Column, ...],
    topic: str,
    window: Window | None,
    written: Properties,
    settings: Mapping[str, str],
    like: Source | None,
) -> Source:
    """Apply the properties that declared and derived sources share. `like` gives the defaults."""
    key_format, value_format = choose_formats(columns, written, settings, like)
    partitions = written.integer("PARTITIONS", minimum=1)
    # Only a broker uses this property, but a wrong value is refused in every mode.
    written.integer("REPLICAS", minimum=1)
    limits = (written.integer(name, minimum=-1) for name in ("RETENTION_MS", "RETENTION_BYTES"))
    time_type = written.choice("TIMESTAMP_TYPE", ("CREATETIME", "LOGAPPENDTIME"))
    finds_time = value_format.name in ("SIGNALS", "INFLUX") and "TIMESTAMP" not in written
    source = Source(
        name=create.name.text,
        is_table=create.is_table,
        columns=columns,
        topic=topic,
        key_format=key_format,
        value_format=value_format,
        partitions=partitions or (like.partitions if like else 1),
        partitions_known=partitions is not None or (like is not None and like.partitions_known),
        time=None if finds_time else time_rule(columns, written, is_derived=like is not None),
        window=window,
        deduplication=deduplication(columns, written, value_format, is_table=create.is_table),
        series_limit=series_limit(columns, written, is_table=create.is_table),
        max_future_ms=max_future_ms(written, like.max_future_ms if like else DAY_MS),
        trusts_future="MAX_FUTURE" in written or bool(like and like.trusts_future),
        retention=Retention(*limits),
        files=file_options(written),
        append_time=time_type == "LOGAPPENDTIME",
        read_only=create.read_only,
        derived=like is not None,
        sql=create.span.text,
    )
    return with_unpacking(source, written)


def define_columns(
    definitions: tuple[ColumnDefinition, ...],
    catalog: Catalog,
    *,
    is_table: bool,
    after: tuple[Column, ...] = (),
) -> tuple[Column, ...]:
    columns = {column.name: column for column in after}
    headers = {column.header_key for column in after if column.role == "header"}
    for definition in definitions:
        _check_name(definition, columns)
        column = _column(definition, resolve_type(definition.type, catalog.types), is_table)
        if column.role == "header":
            _claim_header(definition, headers)
        columns[column.name] = column
    return tuple(columns.values())


def _column(definition: ColumnDefinition, type_: SqlType, is_table: bool) -> Column:
    name, constraint = definition.name.text, definition.constraint
    if constraint is None:
        return Column(name, type_)
    if constraint in _HEADER_TYPES:
        if type_ != _HEADER_TYPES[constraint]:
            raise AnalysisError(
                f"A {constraint} column cannot be {type_}.",
                span=definition.type.span,
                fix=f"Declare {name} as {_HEADER_TYPES[constraint]}.",
            )
        return Column(name, type_, "header", definition.header_key)
    kind, expected = ("table", "PRIMARY KEY") if is_table else ("stream", "KEY")
    if constraint != expected:
        raise AnalysisError(
            f"A {kind} has {expected} columns, not {constraint} columns.",
            span=definition.span,
            fix=f"Write {name} {type_} {expected}.",
        )
    return Column(name, type_, "key")


def _check_name(definition: ColumnDefinition, earlier: Mapping[str, Column]) -> None:
    name = definition.name
    if name.text in PSEUDO_COLUMNS:
        cause = f"{name.text} is a pseudo-column, which cannot be declared."
        raise AnalysisError(cause, span=name.span, fix="Remove the column, or rename it.")
    if name.text in earlier:
        cause = f"There already is a column {name.text}."
        raise AnalysisError(cause, span=name.span, fix="Give each column a name of its own.")


def _claim_header(definition: ColumnDefinition, claimed: set[str | None]) -> None:
    key = definition.header_key
    if key in claimed or None in claimed or (claimed and key is None):
        raise AnalysisError(
            f"{definition.name.text} reads a header that an earlier column reads.",
            span=definition.span,
            fix="Declare either one HEADERS column, or one HEADER('key') column for each key.",
        )
    claimed.add(key)


def _check_complete(source: Source, create: Create) -> None:
    if not source.columns:
        raise AnalysisError(
            f"{source.name} has no columns.",
            span=create.name.span,
            fix=f"List them after its name: {source.name} (id INT, ...).",
        )
    if source.is_table and not source.key_columns and not source.derived:
        raise AnalysisError(
            f"Table {source.name} has no primary key.",
            span=create.name.span,
            fix="Add PRIMARY KEY to the column that identifies a row, or create a stream.",
        )
