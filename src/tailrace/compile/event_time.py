"""A record's time, from the column that TIMESTAMP names."""

from collections.abc import Callable, Sequence
from datetime import tzinfo
from decimal import Decimal
from typing import Any, cast

from tailrace.compile.code import Module
from tailrace.compile.instants import EPOCHS
from tailrace.model.errors import DataError
from tailrace.model.instants import find_zone, local_to_instant, parse_iso
from tailrace.model.repeated_hour import NEAR_MS, Hours, change_near, in_order
from tailrace.model.sources import Source, TimeRule
from tailrace.model.time_parts import joined_text, serial_ms
from tailrace.model.types import BIGINT, DOUBLE, STRING, TIMESTAMP
from tailrace.model.windows import DAY_MS
from tailrace.model.zone_names import OFFSETS
from tailrace.operators.base import Context

_FATAL = "ksql.timestamp.throw.on.invalid"
_SCALINGS = {"SECONDS": " * 1000", "MICROSECONDS": " // 1000", "NANOSECONDS": " // 1_000_000"}
_MS = (None, "MILLISECONDS")
LARGEST_SCALED = 1e300  # The loop leaves negative, infinite and NaN times to `read`.
# The years 2001 to 2096, in seconds. As milliseconds they are January and February 1970.
_LOOKS_LIKE_SECONDS = range(10**9, 4 * 10**9)
_LOOKS_LIKE_DAYS = range(40_001, 50_000)  # 2009 to 2036, as a spreadsheet counts them.


def _scaling(rule: TimeRule) -> str:
    """Return the template that converts a number, `{0}`, to milliseconds."""
    code = "{0}" + _SCALINGS.get(rule.unit or "", "")
    # The addend keeps 1.001 seconds from becoming 1000.9999 ms, and then 1000.
    return f"int(({code} + 0.0005) // 1)" if rule.type == DOUBLE else code


class TimeReader:
    """Reads the event time of one source's records. The loop inlines the usual cases.

    Its methods take the value of the time's column, and then those of the `others`.
    """

    def __init__(self, source: Source, context: Context, hours: Hours | None = None) -> None:
        """`hours` is where it remembers each key's way through the hour that repeats."""
        assert source.time is not None
        self._rule = rule = source.time
        self._source = source
        self._context = context
        self._hours = {} if hours is None else hours
        # The zone of a time that names none. None means UTC.
        self.zone = rule.zone and OFFSETS.get(rule.zone.upper(), rule.zone)
        self._region = region_of(rule)
        keys = [each.name for each in source.key_columns if each.name != rule.path[0]]
        self.others = (*rule.more, *(keys if self._region else ()))
        self._types = {column.name: column.type for column in source.columns}
        is_plain = not (rule.more or rule.zone or rule.unit == "SPREADSHEET_DAYS")
        is_number = is_plain and rule.type != STRING
        self.is_ms = is_number and rule.type in (BIGINT, TIMESTAMP) and rule.unit in _MS
        self.is_iso = False  # Whether it is ISO 8601 text, which msgspec can parse.
        # The loop subtracts this from a parsed time. It has a zone if the last time had one. A time
        # of the other kind makes the subtraction fail, and goes to `read`.
        self.epoch = EPOCHS["naive"]
        self.scaling = _scaling(rule) if is_number else ""
        self._convert = self._converter()
        # The loop uses a time in milliseconds unchecked if it is at least this. It passes smaller
        # ones to `read`, which warns if they look like another unit.
        is_unitless = rule.type == BIGINT and not rule.unit
        self.trusted_ms = _LOOKS_LIKE_SECONDS.stop if self.is_ms and is_unitless else 0

    def read(self, value: Any, *others: Any) -> int | None:
        """Return the time in epoch ms, or log the record and return None."""
        try:
            time_ms = self._checked(value, others, self._hours)
        except (ValueError, OverflowError) as error:
            self.refuse(str(error))
            return None
        if self.trusted_ms:
            self._check_unit(time_ms)
        if self.is_iso and self.zone is None:
            has_offset = value[-1] in "Zz" or value[-6:-5] in ("+", "-")
            self.epoch = EPOCHS["aware" if has_offset else "naive"]
        return time_ms

    def refuse(self, cause: str) -> None:
        message = f"It has no usable time in {self._rule.text}: {cause}"
        self._context.skip("bad", message)
        if self._context.properties.get(_FATAL, "").lower() == "true":
            cause = f"A record of {self._source.name} stopped the run. {message}"
            raise DataError(cause, fix=f"Unset {_FATAL} to skip such records.")

    def peek(self, value: Any, *others: Any, hours: Hours | None = None) -> int:
        """Return the time, or -1 if there is none, and log nothing.

        A pass over a file brings its own `hours`, so that it does not disturb `read`.
        """
        try:
            return self._checked(value, others, hours)
        except (ValueError, OverflowError):
            return -1

    def arguments(self, column: Callable[[str], Any]) -> list[Any]:
        """Return what `read` and `peek` take, given a row's value for each column."""
        first, *fields = self._rule.path
        value = column(first)
        for name in fields:
            value = value and value.get(name)
        return [value, *map(column, self.others)]

    def _check_unit(self, time_ms: int) -> None:
        self.trusted_ms = 0
        if time_ms in _LOOKS_LIKE_SECONDS:
            fix = "If they are seconds, add TIMESTAMP_UNIT='SECONDS'."
        elif time_ms in _LOOKS_LIKE_DAYS and self._context.bounded:
            fix = "If they are a spreadsheet's, add TIMESTAMP_UNIT='SPREADSHEET_DAYS'."
        else:
            return
        self._context.warn(
            f"The times of {self._source.name}, such as {time_ms}, fall in January 1970, as they "
            f"are read as milliseconds. {fix}"
        )

    def _checked(self, value: Any, others: Sequence[Any], hours: Hours | None) -> int:
        if more := self._rule.more:
            parts, others = (value, *others[: len(more)]), others[len(more) :]
            types = [self._rule.type, *map(self._types.__getitem__, more)]
            if None in parts:
                value = None
            elif self._rule.unit:  # A spreadsheet's date, and its time as a fraction of a day.
                value = sum(Decimal(str(part)) for part in parts)
            else:
                value = joined_text(parts, types)
        if value is None:
            raise ValueError("it is null or missing.")
        time_ms = self._convert(value, self.zone)
        if time_ms < 0:
            raise ValueError("it is before 1970.")
        if not (self._region and (change := change_near(time_ms // DAY_MS, self._region))):
            return time_ms
        if hours is None or abs(time_ms - change[0]) > NEAR_MS:
            return time_ms
        has_offset = self._convert(value, None) == self._convert(value, "+01:00")
        key = repr(others) if others else ""
        return time_ms if has_offset else in_order(hours, key, time_ms, change)

    def _converter(self) -> Callable[[Any, str | None], int]:
        """Return a function of a value, and of the zone that it is in unless it names one."""
        rule = self._rule
        if self.scaling:
            out = (module := Module()).function("scale", ["value", "zone"])
            out.write(f"return {self.scaling.format('value')}")
            module.load()
            return cast("Callable[[Any, str | None], int]", module.globals[out.name])
        if rule.unit:
            return _read_serial
        if rule.pattern is None:
            self.is_iso = not rule.more
            return _read_timestamp if rule.is_local_timestamp else parse_iso
        from tailrace.model.patterns import compile_pattern

        pattern = compile_pattern(rule.pattern)
        self.is_iso = pattern.is_iso and not rule.more
        return pattern.parse


def region_of(rule: TimeRule | None) -> tzinfo | None:
    """Return a time's zone, if that is one whose clocks change."""
    if rule is None or rule.zone is None or rule.zone.upper() in OFFSETS:
        return None
    return zone if (zone := find_zone(rule.zone)).utcoffset(None) is None else None


def _read_serial(days: float | Decimal, zone: str | None) -> int:
    return local_to_instant(serial_ms(days), find_zone(zone or "UTC"))


def _read_timestamp(value: int | str, zone: str | None) -> int:
    """A number is an instant already."""
    return int(value) if isinstance(value, int) or value.isdecimal() else parse_iso(value, zone)
