"""What a source must be like to have a format in which one payload holds several rows."""

from collections.abc import Iterable

from msgspec.structs import replace

from tailrace.model.instants import find_zone
from tailrace.model.sources import SIGNAL_COLUMNS, Source, TimeUnit
from tailrace.plan.statements.properties import Properties

_DECLARATION = "(device STRING KEY, signal STRING, value DOUBLE, text STRING, timed_by STRING)"
_UNITS: tuple[TimeUnit, ...] = ("SECONDS", "MILLISECONDS", "MICROSECONDS", "NANOSECONDS")


def with_unpacking(source: Source, written: Properties) -> Source:
    """Check a source against its format, and apply the properties that belong to it."""
    format_ = source.value_format
    if source.derived and format_.is_unpacked:
        cause = f"A query cannot write {format_.name}, which is a format for input."
        raise written.error("VALUE_FORMAT", cause, "Set VALUE_FORMAT='JSON'.")
    if format_.name != "SIGNALS":
        if "DEVICE_PATTERN" in written:
            cause = f"DEVICE_PATTERN is for SIGNALS, and the value's format is {format_.name}."
            raise written.error("DEVICE_PATTERN", cause, "Remove it.")
        return _checked_for_columns(source, written)
    check_signal_columns(source, written)
    pattern, zone = written.text("DEVICE_PATTERN"), written.text("TIMESTAMP_ZONE")
    if pattern:
        from tailrace.formats.signals.devices import DevicePattern

        try:
            DevicePattern(pattern)
        except ValueError as error:
            fix = "Write, for example, '{2}' or '{site}/{serial}'."
            raise written.error("DEVICE_PATTERN", str(error), fix) from None
    try:
        find_zone(zone or "UTC")
    except ValueError as error:
        raise written.error("TIMESTAMP_ZONE", str(error), "Write it as 'Europe/Berlin'.") from None
    if time_pattern := written.text("TIMESTAMP_FORMAT"):
        from tailrace.model.patterns import compile_pattern

        try:
            compile_pattern(time_pattern)
        except ValueError as error:
            fix = "Write it as 'dd/MM/yyyy HH:mm'."
            raise written.error("TIMESTAMP_FORMAT", str(error), fix) from None
    if "TIMESTAMP_UNIT" in written:
        raise written.error("TIMESTAMP_UNIT", "SIGNALS tells a time's unit itself.", "Remove it.")
    format_ = replace(format_, device_pattern=pattern, zone=zone, time_pattern=time_pattern)
    return replace(source, value_format=format_)


def _checked_for_columns(source: Source, written: Properties) -> Source:
    """Check a source whose format gives declared columns, as INFLUX and DEBEZIUM_JSON do."""
    format_ = source.value_format
    if format_.is_unpacked and (source.window or any(c.role == "header" for c in source.columns)):
        cause = f"{format_.name} gives neither windows nor headers."
        raise written.error("VALUE_FORMAT", cause, "Remove them, or set VALUE_FORMAT='JSON'.")
    if format_.name == "DEBEZIUM_JSON" and not source.is_table:
        cause = "DEBEZIUM_JSON holds updates and deletions, so it is for a table."
        raise written.error("VALUE_FORMAT", cause, "Write CREATE TABLE, with a PRIMARY KEY.")
    if format_.name != "INFLUX" or source.time:
        return source
    written.require_with("TIMESTAMP", "TIMESTAMP_FORMAT", "TIMESTAMP_ZONE")
    unit = written.choice("TIMESTAMP_UNIT", _UNITS)
    return replace(source, value_format=replace(format_, unit=unit))


def check_signal_columns(source: Source, written: Properties) -> None:
    fix = f"Declare a stream with the columns {_DECLARATION}. The last one is optional."
    if source.is_table or source.window:
        raise written.error("VALUE_FORMAT", "SIGNALS is for a plain stream.", fix)
    if source.time:
        cause = "SIGNALS finds each payload's time by itself."
        raise written.error("TIMESTAMP", cause, "Remove TIMESTAMP, and read the time as ROWTIME.")
    for column in source.columns:
        name = column.name.upper()
        if SIGNAL_COLUMNS.get(name) != column.type or (column.role != "value" and name != "DEVICE"):
            cause = f"SIGNALS has no {column.role} column {column.name} {column.type}."
            raise written.error("VALUE_FORMAT", cause, fix)
    if missing := {"DEVICE", "SIGNAL", "VALUE"} - {each.name.upper() for each in source.columns}:
        raise written.error("VALUE_FORMAT", f"SIGNALS needs the column {min(missing)}.", fix)


def check_shared_topic(source: Source, others: Iterable[Source], written: Properties) -> None:
    """A topic's payloads are unpacked once for all of its sources, so they must agree on how."""
    for other in others:
        formats = source.value_format, other.value_format
        is_shared = other.topic == source.topic and other.name != source.name
        if is_shared and formats[0] != formats[1] and any(each.is_unpacked for each in formats):
            cause = f"{other.name} reads topic {source.topic} in another way, as {formats[1].name}."
            fix = "Give both the same format and properties, or use another KAFKA_TOPIC."
            raise written.error("KAFKA_TOPIC", cause, fix)
