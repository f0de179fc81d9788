"""The properties about time: where a record's time is, which records repeat, and windowed keys."""

import re
from collections.abc import Mapping, Sequence
from typing import get_args

from tailrace.model.instants import find_zone
from tailrace.model.sources import Column, Deduplication, Format, SeriesLimit, TimeRule, TimeUnit
from tailrace.model.time_parts import PART_TYPES
from tailrace.model.types import BIGINT, DOUBLE, INTEGER, STRING, TIMESTAMP, SqlType, StructType
from tailrace.model.windows import DAY_MS, Window, WindowKind
from tailrace.plan.catalog import suggest_name
from tailrace.plan.statements.properties import Properties

_UNITS: tuple[TimeUnit, ...] = get_args(TimeUnit)
_DECLARED_WINDOWS: tuple[WindowKind, ...] = ("TUMBLING", "HOPPING", "SESSION")
_OPTION_TYPES: dict[str, tuple[SqlType, ...]] = {
    "TIMESTAMP_FORMAT": (STRING,),
    "TIMESTAMP_ZONE": (STRING, TIMESTAMP),
    "TIMESTAMP_UNIT": (BIGINT, INTEGER, DOUBLE),
}


def time_rule(
    columns: Sequence[Column], written: Properties, *, is_derived: bool
) -> TimeRule | None:
    written.require_with("TIMESTAMP", *_OPTION_TYPES)
    if (text := written.text("TIMESTAMP")) is None:
        return None
    if len(parts := _split(text, columns)) > 1:
        return _split_time(parts, columns, written)
    path, type_ = _find_path(text, columns, written)
    unit = written.choice("TIMESTAMP_UNIT", _UNITS)
    _check_time_type("->".join(path), type_, unit, written)
    is_input = len(path) == 1 and Column(path[0], type_) in columns and not is_derived
    if type_ == TIMESTAMP and "TIMESTAMP_ZONE" in written and not is_input:
        raise written.error(
            "TIMESTAMP_ZONE",
            "TIMESTAMP_ZONE cannot change a TIMESTAMP that is a key, a field or a query's result.",
            "Declare it as STRING, or give the zone to PARSE_TIMESTAMP.",
        )
    return TimeRule(path, type_, _pattern(written), unit, _zone(written))


def deduplication(
    columns: Sequence[Column], written: Properties, value_format: Format, *, is_table: bool
) -> Deduplication | None:
    written.require_with("DEDUPLICATE_BY", "DEDUPLICATE_FOR")
    if (text := written.text("DEDUPLICATE_BY")) is None:
        return None
    if is_table:
        raise written.error(
            "DEDUPLICATE_BY",
            "DEDUPLICATE_BY is for streams: in a table, a repeat replaces the row it repeats.",
            "Remove it, or set it on the stream that the table is made from.",
        )
    for_ms = written.duration_ms("DEDUPLICATE_FOR") or DAY_MS
    if text.strip() != "*":
        return Deduplication(_find_columns("DEDUPLICATE_BY", columns, written), for_ms)
    names = tuple(column.name for column in columns if column.role != "header")
    # Two signals that were timed by their arrival are two readings, even in one millisecond.
    unless = "TIMED_BY" if value_format.name == "SIGNALS" and "TIMED_BY" in names else None
    return Deduplication(names, for_ms, _series_columns(columns, written), unless)


def series_limit(
    columns: Sequence[Column], written: Properties, *, is_table: bool
) -> SeriesLimit | None:
    for name in ("SERIES_BY", "MAX_SERIES"):
        if is_table and name in written:
            fix = "Set it on the stream that the table is made from."
            raise written.error(name, f"{name} is for streams.", fix)
    names = _series_columns(columns, written)
    if (most := written.integer("MAX_SERIES", minimum=1)) is None:
        return None
    if not names:
        cause = "MAX_SERIES needs to know which columns name a series."
        raise written.error("MAX_SERIES", cause, "Add SERIES_BY='device', or a KEY column.")
    return SeriesLimit(names, most)


def _series_columns(columns: Sequence[Column], written: Properties) -> tuple[str, ...]:
    keys = tuple(column.name for column in columns if column.role == "key")
    return _find_columns("SERIES_BY", columns, written) if "SERIES_BY" in written else keys


def _find_columns(owner: str, columns: Sequence[Column], written: Properties) -> tuple[str, ...]:
    types, parts = (
        {each.name: each.type for each in columns},
        (written.text(owner) or "").split(","),
    )
    return tuple(dict.fromkeys(_find_name(part, types, owner, written) for part in parts))


def max_future_ms(written: Properties, default: int | None) -> int | None:
    if (text := written.text("MAX_FUTURE")) is None:
        return default
    return None if text.strip().upper() == "NONE" else written.duration_ms("MAX_FUTURE", minimum=0)


def declared_window(columns: Sequence[Column], written: Properties) -> Window | None:
    """Return the window that WINDOW_TYPE says is in the topic's keys."""
    written.require_with("WINDOW_TYPE", "WINDOW_SIZE")
    if (kind := written.choice("WINDOW_TYPE", _DECLARED_WINDOWS)) is None:
        return None
    size_ms = written.duration_ms("WINDOW_SIZE") or 0
    if kind == "SESSION" and size_ms:
        raise written.error("WINDOW_SIZE", "Sessions have no fixed size.", "Remove WINDOW_SIZE.")
    if kind != "SESSION" and not size_ms:
        cause = f"A {kind} window needs a size."
        raise written.error("WINDOW_TYPE", cause, "Add, for example, WINDOW_SIZE='5 MINUTES'.")
    if not any(column.role == "key" for column in columns):
        cause = "A window is part of the key, so a windowed source needs a key column."
        raise written.error("WINDOW_TYPE", cause, "Mark the column it was grouped by as KEY.")
    return Window(kind=kind, size_ms=size_ms, advance_ms=size_ms)


def _split(text: str, columns: Sequence[Column]) -> list[str]:
    """Return the names in a list of columns. A comma may also be part of a name."""
    names = {column.name for column in columns}
    if not names.isdisjoint((text.strip(), text.strip().upper(), text.strip()[1:-1])):
        return [text]
    parts = [""]
    for piece in re.findall(r'`[^`]*`|"[^"]*"|.', text, re.DOTALL):
        parts[-1:] = [parts[-1], ""] if piece == "," else [parts[-1] + piece]
    return parts


def _split_time(parts: Sequence[str], columns: Sequence[Column], written: Properties) -> TimeRule:
    types = {column.name: column.type for column in columns}
    first, *more = names = [_find_name(part, types, "TIMESTAMP", written) for part in parts]
    unit = written.choice("TIMESTAMP_UNIT", _UNITS)
    if unit and (unit != "SPREADSHEET_DAYS" or "TIMESTAMP_FORMAT" in written):
        cause = "A time in several columns is either text, or a sum of SPREADSHEET_DAYS."
        raise written.error("TIMESTAMP_UNIT", cause, "Remove TIMESTAMP_UNIT.")
    for name in names:
        if types[name] not in (_OPTION_TYPES["TIMESTAMP_UNIT"] if unit else PART_TYPES):
            cause = f"{name} is {types[name]}, so it cannot be a part of this time."
            raise written.error("TIMESTAMP", cause, f"Declare it as {DOUBLE if unit else STRING}.")
    return TimeRule((first,), types[first], _pattern(written), unit, _zone(written), tuple(more))


def _find_path(
    text: str, columns: Sequence[Column], written: Properties
) -> tuple[tuple[str, ...], SqlType]:
    path: list[str] = []
    type_: SqlType = StructType(tuple((column.name, column.type) for column in columns))
    for part in text.split("->"):
        if not isinstance(type_, StructType):
            cause = f"{'->'.join(path)} is {type_}, so it has no field {part.strip()}."
            raise written.error("TIMESTAMP", cause, "Use -> only after a STRUCT.")
        fields = dict(type_.fields)
        path.append(_find_name(part, fields, "TIMESTAMP", written, "field" if path else "column"))
        type_ = fields[path[-1]]
    return tuple(path), type_


def _find_name(
    text: str, among: Mapping[str, SqlType], owner: str, written: Properties, what: str = "column"
) -> str:
    text = text.strip()
    quoted = len(text) > 1 and text[0] == text[-1] and text[0] in '`"'
    spellings = [text[1:-1]] if quoted else [text.upper(), text]
    for name in spellings:
        if name in among:
            return name
    cause = f"{owner} names the {what} '{spellings[0]}', which does not exist."
    raise written.error(owner, cause, suggest_name(spellings[0], list(among), f"{what}s"))


def _check_time_type(name: str, type_: SqlType, unit: str | None, written: Properties) -> None:
    for option, types in _OPTION_TYPES.items():
        is_zoned_serial = (option, unit) == ("TIMESTAMP_ZONE", "SPREADSHEET_DAYS")
        if option in written and type_ not in types and not is_zoned_serial:
            cause = f"{option} is for times of type {' or '.join(map(str, types))}"
            raise written.error(option, f"{cause}, and {name} is {type_}.", f"Remove {option}.")
    if type_ not in (BIGINT, TIMESTAMP, STRING) and "TIMESTAMP_UNIT" not in written:
        raise written.error(
            "TIMESTAMP",
            f"{name} is {type_}, so it cannot be read as a time.",
            "Use a BIGINT, TIMESTAMP or STRING; an INT or DOUBLE with TIMESTAMP_UNIT='SECONDS' or "
            "'SPREADSHEET_DAYS'; or two columns, as in TIMESTAMP='date, time'.",
        )


def _pattern(written: Properties) -> str | None:
    if (pattern := written.text("TIMESTAMP_FORMAT")) is None:
        return None
    from tailrace.model.patterns import compile_pattern

    try:
        compile_pattern(pattern)
    except ValueError as error:
        raise written.error(
            "TIMESTAMP_FORMAT",
            f"TIMESTAMP_FORMAT is not a valid pattern: {str(error).rstrip('.')}.",
            "Write one like 'yyyy-MM-dd HH:mm:ss.SSS', or leave it out to read ISO 8601.",
        ) from None
    return pattern


def _zone(written: Properties) -> str | None:
    if (zone := written.text("TIMESTAMP_ZONE")) is None:
        return None
    try:
        find_zone(zone)
    except ValueError:
        cause = f"There is no time zone '{zone}'."
        raise written.error("TIMESTAMP_ZONE", cause, "Use a name like 'Asia/Seoul'.") from None
    return zone
