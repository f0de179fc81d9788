"""The properties of a WITH clause: which ones a statement takes, and how their values are read."""

from collections.abc import Collection, Sequence
from typing import TypeVar

from tailrace.model.errors import AnalysisError, Span, suggest
from tailrace.model.windows import UNITS_MS
from tailrace.sql.statements import Property

_Word = TypeVar("_Word", bound=str)

SINK_PROPERTIES = (
    "KAFKA_TOPIC",
    "FORMAT",
    "KEY_FORMAT",
    "VALUE_FORMAT",
    "PARTITIONS",
    "TIMESTAMP",
    "TIMESTAMP_FORMAT",
    "TIMESTAMP_UNIT",
    "TIMESTAMP_ZONE",
    "DEDUPLICATE_BY",
    "DEDUPLICATE_FOR",
    "SERIES_BY",
    "MAX_SERIES",
    "MAX_FUTURE",
    "KEY_DELIMITER",
    "VALUE_DELIMITER",
    "WRAP_SINGLE_VALUE",
    "KEY_SCHEMA_ID",
    "VALUE_SCHEMA_ID",
    "KEY_SCHEMA_FULL_NAME",
    "VALUE_SCHEMA_FULL_NAME",
    "VALUE_AVRO_SCHEMA_FULL_NAME",
    "KEY_PROTOBUF_NULLABLE_REPRESENTATION",
    "VALUE_PROTOBUF_NULLABLE_REPRESENTATION",
    "REPLICAS",
    "RETENTION_MS",
    "RETENTION_BYTES",
    "TIMESTAMP_TYPE",
)
SOURCE_PROPERTIES = (
    *SINK_PROPERTIES,
    "WINDOW_TYPE",
    "WINDOW_SIZE",
    "NULL_VALUES",
    "ENCODING",
    "FILE_DELIMITER",
    "FILE_HEADER",
    "ROW_NAMES",
    "SKIP_LINES",
    "SKIP_PREFIXES",
    "DECIMAL_MARK",
    "RECORDS_AT",
    "DEVICE_PATTERN",
)

_MAX_DIGITS = 19


class Properties:
    """The properties of one WITH clause. A getter returns None if its property is absent."""

    __slots__ = ("_entries", "_span")

    def __init__(self, written: Sequence[Property], allowed: Collection[str], span: Span) -> None:
        self._span = span
        self._entries: dict[str, Property] = {}
        for entry in written:
            _check_known(entry, allowed)
            if self._entries.setdefault(entry.name, entry) is not entry:
                raise AnalysisError(
                    f"{entry.name} is set twice.", span=entry.span, fix="Remove one of the two."
                )

    def __contains__(self, name: str) -> bool:
        return name in self._entries

    def error(self, name: str, cause: str, fix: str) -> AnalysisError:
        """Return an error that points at a property, or at the statement if it is absent."""
        entry = self._entries.get(name)
        return AnalysisError(cause, span=entry.span if entry else self._span, fix=fix)

    def require_with(self, needed: str, *dependents: str) -> None:
        for name in dependents:
            if name in self and needed not in self:
                raise self.error(
                    name, f"{name} means nothing without {needed}.", f"Add {needed}, or remove it."
                )

    def text(self, name: str) -> str | None:
        if name not in self:
            return None
        value = self._entries[name].value
        if isinstance(value, str) and value:
            return value
        raise self.error(name, f"{name} must be text that is not empty.", f"Write {name}='...'.")

    def texts(self, name: str) -> tuple[str, ...]:
        """Return the items of a list with commas between them, or none if it is absent."""
        items = tuple(filter(None, map(str.strip, (self.text(name) or "").split(","))))
        if name in self and not items:
            raise self.error(name, f"{name} lists nothing.", f"Write {name}='first, second'.")
        return items

    def choice(self, name: str, choices: Sequence[_Word]) -> _Word | None:
        if (text := self.text(name)) is None:
            return None
        for choice in choices:
            if choice == text.strip().upper():
                return choice
        raise self.error(name, f"{name} cannot be '{text}'.", suggest(text, choices, "choices"))

    def integer(self, name: str, minimum: int) -> int | None:
        if name not in self:
            return None
        number = _whole_number(str(self._entries[name].value))
        if number is not None and number >= minimum:
            return number
        raise self.error(
            name,
            f"{name} must be a whole number, {minimum} or more.",
            f"Write, for example, {name}=1.",
        )

    def boolean(self, name: str) -> bool | None:
        if name not in self:
            return None
        text = str(self._entries[name].value).strip().upper()
        if text in ("TRUE", "FALSE"):
            return text == "TRUE"
        raise self.error(name, f"{name} must be TRUE or FALSE.", f"Write {name}=FALSE, or TRUE.")

    def duration_ms(self, name: str, minimum: int = 1) -> int | None:
        if (text := self.text(name)) is None:
            return None
        amount, _, unit = text.strip().upper().partition(" ")
        count, unit_ms = _whole_number(amount), UNITS_MS.get(unit.strip().removesuffix("S"))
        if count is not None and unit_ms and count >= minimum:
            return count * unit_ms
        raise self.error(
            name,
            f"{name} must be a length of time, not '{text}'.",
            f"Write a whole number, {minimum} or more, and MILLISECONDS, SECONDS, MINUTES, HOURS "
            f"or DAYS: {name}='5 MINUTES'.",
        )


def _whole_number(text: str) -> int | None:
    digits = text.strip().removeprefix("-")
    return int(text) if digits.isdecimal() and len(digits) <= _MAX_DIGITS else None


def _check_known(entry: Property, allowed: Collection[str]) -> None:
    if entry.name in allowed:
        return
    raise AnalysisError(
        f"This statement has no property {entry.name}.",
        span=entry.span,
        fix=suggest(entry.name, allowed, "properties"),
    )
