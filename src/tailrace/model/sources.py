"""Streams and tables: named, typed views of a topic."""

import re
from typing import Literal

from msgspec import Struct
from msgspec.structs import force_setattr, replace

from tailrace.model.types import DOUBLE, STRING, TIMESTAMP, SqlType
from tailrace.model.windows import DAY_MS, Window

FormatName = Literal[
    "JSON",
    "DELIMITED",
    "KAFKA",
    "NONE",
    "AVRO",
    "PROTOBUF",
    "PROTOBUF_NOSR",
    "JSON_SR",
    "SIGNALS",
    "INFLUX",
    "DEBEZIUM_JSON",
]
Nulls = Literal["OPTIONAL", "WRAPPER"]
TimeUnit = Literal["SECONDS", "MILLISECONDS", "MICROSECONDS", "NANOSECONDS", "SPREADSHEET_DAYS"]
SIGNAL_COLUMNS: dict[str, SqlType] = {
    "DEVICE": STRING,
    "SIGNAL": STRING,
    "VALUE": DOUBLE,
    "TEXT": STRING,
    "TIMED_BY": STRING,
}

# The first alternative finds the property. The others pass over comments, texts and quoted names.
_PROPERTY_IN_SQL = r"""(?is)(['`"]?\b{}['`"]?\s*=\s*')|--[^\n]*|/\*.*?\*/|(['`"]).*?\2"""


class Column(Struct, frozen=True):
    name: str
    type: SqlType
    role: Literal["key", "value", "header"] = "value"
    header_key: str | None = None  # HEADER('k'); a header column without one holds them all.


class Format(Struct, frozen=True):
    """How a record's key or value is written in its topic."""

    name: FormatName
    delimiter: str = ","
    wrapped: bool = True  # False if a lone column is written bare, not in an object.
    schema_id: int | None = None  # The registered schema that records are written with.
    full_name: str | None = None  # Of the Avro record or the Protobuf message.
    nulls: Nulls | None = None  # How Protobuf tells NULL from zero, if it does.
    null_values: tuple[str, ...] = ()  # More marks that stand for NULL in a numeric column.
    device_pattern: str | None = None  # How SIGNALS names a device,
    zone: str | None = None  # the zone of its times that name none,
    time_pattern: str | None = None  # and how its times are written, if not in a usual way.
    unit: TimeUnit | None = None  # Of the times in INFLUX lines.

    @property
    def is_unpacked(self) -> bool:
        """Whether a payload holds any number of rows. Such a format is for input only."""
        return self.name in ("SIGNALS", "INFLUX", "DEBEZIUM_JSON")

    @property
    def has_partial_changes(self) -> bool:
        """Whether a payload's meaning can depend on the table's rows, which must so be kept."""
        return self.name == "DEBEZIUM_JSON"

    @property
    def is_registered(self) -> bool:
        """Whether a payload names its schema, which is in a Schema Registry."""
        return self.name in ("AVRO", "PROTOBUF", "JSON_SR")

    @property
    def is_protobuf(self) -> bool:
        return self.name in ("PROTOBUF", "PROTOBUF_NOSR")

    @property
    def has_schema(self) -> bool:
        return self.is_registered or self.is_protobuf


class FileOptions(Struct, frozen=True):
    """How a source's files are laid out, where their names and first lines do not show it."""

    encoding: str | None = None
    separator: str | None = None  # A space stands for any run of blanks.
    has_header: bool | None = None  # Without one, the cells are the columns in their order.
    row_names: bool = False  # Each record starts with a cell that the header does not name.
    skip_lines: int = 0  # Between the header, or else the file's start, and the records.
    skip_prefixes: tuple[str, ...] = ()  # A line that starts with one of these is no record.
    decimal_mark: str | None = None
    records_at: tuple[str, ...] = ()  # The names that lead to the records in a JSON document.
    topic_separator: str | None = None  # Of a DELIMITED source, whose file may lack a header.
    unpacked: "Source | None" = None  # The source, if its format says how files are read.


NO_OPTIONS = FileOptions()


class TimeRule(Struct, frozen=True):
    """Where a record's time is: TIMESTAMP and the properties that go with it."""

    path: tuple[str, ...]  # A column, then any struct fields.
    type: SqlType
    pattern: str | None = None
    unit: TimeUnit | None = None
    zone: str | None = None
    more: tuple[str, ...] = ()  # The columns that hold the rest of a time that is split.

    @property
    def text(self) -> str:
        return ", ".join(("->".join(self.path), *self.more))

    @property
    def is_local_timestamp(self) -> bool:
        """Whether it is a TIMESTAMP that is read as text, to see if that has an offset."""
        return self.type == TIMESTAMP and self.zone is not None


class Deduplication(Struct, frozen=True):
    columns: tuple[str, ...]
    for_ms: int = DAY_MS
    # Set for DEDUPLICATE_BY='*', which compares whole records: the columns that name a series.
    series: tuple[str, ...] | None = None
    unless: str | None = None  # A record that has a value in this column is never a repeat.


class SeriesLimit(Struct, frozen=True):
    """MAX_SERIES: a stream takes only so many different values of some columns."""

    columns: tuple[str, ...]
    most: int


class Retention(Struct, frozen=True):
    """How much of a topic a data folder keeps. Negative is no limit, and None was not written."""

    ms: int | None = None
    bytes: int | None = None


class AlertSettings(Struct, frozen=True):
    """What makes a stream an alert."""

    severity: str
    notify: tuple[str, ...] = ()  # The names of those who are told. With none, all are.


class Source(Struct, frozen=True, kw_only=True):
    name: str
    is_table: bool
    columns: tuple[Column, ...]  # Key columns stand in the order they have in the record's key.
    topic: str
    key_format: Format
    value_format: Format
    partitions: int = 1
    partitions_known: bool = False  # PARTITIONS was written, here or on a source of this one.
    time: TimeRule | None = None
    inherits_time: bool = False  # Its query passes on the times of sources that name a TIMESTAMP.
    bound_columns: tuple[str, ...] = ()  # The BIGINTs in which its query stores a window's bound.
    # With no TIMESTAMP of its own: the columns in which its query passes on each row's time,
    time_columns: tuple[str, ...] = ()
    ms_columns: tuple[str, ...] = ()  # and those of them that count it in milliseconds.
    window: Window | None = None  # Set if a window is part of the key.
    deduplication: Deduplication | None = None
    series_limit: SeriesLimit | None = None
    max_future_ms: int | None = DAY_MS
    # MAX_FUTURE was written, here or on a source of this one, so times up to it move stream time.
    # Format 1 did not store this. For None, it is worked out from the SQL.
    trusts_future: bool | None = None
    delay_ms: int = 0  # How long the outer joins of its queries may hold a row back.
    retention: Retention = Retention()
    files: FileOptions = NO_OPTIONS
    append_time: bool = False  # LogAppendTime: a record's time is when it was taken in.
    read_only: bool = False  # CREATE SOURCE.
    derived: bool = False  # CREATE ... AS SELECT.
    alert: AlertSettings | None = None  # CREATE ALERT.
    sql: str = ""

    def __post_init__(self) -> None:
        if self.trusts_future is None:
            is_written = self.max_future_ms != DAY_MS or self._writes("MAX_FUTURE")
            force_setattr(self, "trusts_future", is_written)

    def _writes(self, name: str) -> bool:
        parts = re.findall(_PROPERTY_IN_SQL.format(name), self.sql) if self.sql else []
        return any(found for found, _ in parts)

    @property
    def writes_deduplicate_for(self) -> bool:
        rule = self.deduplication
        return rule is not None and (rule.for_ms != DAY_MS or self._writes("DEDUPLICATE_FOR"))

    @property
    def has_payload_times(self) -> bool:
        """Whether its format, and not a TIMESTAMP, gives its records their event times."""
        return self.time is None and self.value_format.name in ("SIGNALS", "INFLUX")

    @property
    def has_event_time(self) -> bool:
        return self.time is not None or self.has_payload_times

    @property
    def kind(self) -> str:
        return "table" if self.is_table else "stream"

    @property
    def keep_ms(self) -> int | None:
        """How long its log keeps a record. None is for good."""
        if self.retention.ms is None:
            return None if self.is_table else 7 * DAY_MS
        return None if self.retention.ms < 0 else self.retention.ms

    @property
    def file_options(self) -> FileOptions:
        if self.value_format.is_unpacked:
            return replace(self.files, unpacked=self)
        if self.value_format.name != "DELIMITED":
            return self.files
        return replace(self.files, topic_separator=self.value_format.delimiter)

    @property
    def takes_null_key(self) -> bool:
        """Whether it is a table that can have a row whose key is NULL, as DISTINCT may give."""
        return self.is_table and self.derived and self.key_format.name == "JSON"

    @property
    def key_columns(self) -> tuple[Column, ...]:
        return tuple(column for column in self.columns if column.role == "key")

    @property
    def value_columns(self) -> tuple[Column, ...]:
        return tuple(column for column in self.columns if column.role == "value")
