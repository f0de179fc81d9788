"""A record's time, from the column that TIMESTAMP names."""

from collections.abc import Callable
from functools import partial
from typing import Any, cast

from tailrace.compile.code import Module
from tailrace.compile.instants import EPOCHS
from tailrace.model.errors import DataError
from tailrace.model.instants import parse_iso
from tailrace.model.sources import Source, TimeRule
from tailrace.model.types import BIGINT, DOUBLE, STRING, TIMESTAMP
from tailrace.operators.base import Context

_FATAL = "ksql.timestamp.throw.on.invalid"
_SCALINGS = {"SECONDS": " * 1000", "MICROSECONDS": " // 1000", "NANOSECONDS": " // 1_000_000"}
LARGEST_SCALED = 1e300  # The loop leaves negative, infinite and NaN times to `read`.
# The years 2001 to 2096, in seconds. As milliseconds they are January and February 1970.
_LOOKS_LIKE_SECONDS = range(10**9, 4 * 10**9)


def _scaling(rule: TimeRule) -> str:
    """Return the template that converts a number, `{0}`, to milliseconds."""
    code = "{0}" + _SCALINGS.get(rule.unit or "", "")
    # The addend keeps 1.001 seconds from becoming 1000.9999 ms, and then 1000.
    return f"int(({code} + 0.0005) // 1)" if rule.type == DOUBLE else code


class TimeReader:
    """Reads the event time of one source's records. The loop inlines the usual cases."""

    def __init__(self, source: Source, context: Context) -> None:
        assert source.time is not None
        self._rule = rule = source.time
        self._source = source
        self._context = context
        self.is_ms = rule.type in (BIGINT, TIMESTAMP) and rule.unit in (None, "MILLISECONDS")
        self.is_iso = False  # Whether it is ISO 8601 text, which msgspec can parse.
        self.zone = rule.zone  # The zone of text that names none. None means UTC.
        # The loop subtracts this from a parsed time. It has a zone if the last time had one. A time
        # of the other kind makes the subtraction fail, and goes to `read`.
        self.epoch = EPOCHS["naive"]
        self.scaling = "" if rule.type == STRING else _scaling(rule)
        self.convert: Callable[[Any], int] = self._converter()
        # The loop uses a time in milliseconds unchecked if it is at least this. It passes smaller
        # ones to `read`, which warns if they look like seconds.
        self.trusted_ms = _LOOKS_LIKE_SECONDS.stop if rule.type == BIGINT and not rule.unit else 0

    def read(self, value: Any) -> int | None:
        """Return the time in epoch ms, or log the record and return None."""
        try:
            time_ms = self._checked(value)
        except (ValueError, OverflowError) as error:
            self.refuse(str(error))
            return None
        if self.trusted_ms and time_ms in _LOOKS_LIKE_SECONDS:
            self._context.warn(
                f"The times of {self._source.name}, such as {value}, fall in January 1970, as they "
                "are read as milliseconds. If they are seconds, add TIMESTAMP_UNIT='SECONDS'."
            )
        self.trusted_ms = 0
        if self.is_iso:
            has_offset = value[-1] in "Zz" or value[-6:-5] in ("+", "-")
            self.epoch = EPOCHS["aware" if has_offset else "naive"]
        return time_ms

    def refuse(self, cause: str) -> None:
        message = f"It has no usable time in {'->'.join(self._rule.path)}: {cause}"
        self._context.skip("bad", message)
        if self._context.properties.get(_FATAL, "").lower() == "true":
            cause = f"A record of {self._source.name} stopped the run. {message}"
            raise DataError(cause, fix=f"Unset {_FATAL} to skip such records.")

    def peek(self, value: Any) -> int:
        """Return the time, or -1 if there is none, and log nothing."""
        try:
            return self._checked(value)
        except (ValueError, OverflowError):
            return -1

    def _checked(self, value: Any) -> int:
        if value is None:
            raise ValueError("it is null or missing.")
        time_ms = self.convert(value)
        if time_ms < 0:
            raise ValueError("it is before 1970.")
        return time_ms

    def _converter(self) -> Callable[[Any], int]:
        rule = self._rule
        if rule.type != STRING:
            out = (module := Module()).function("scale", ["value"])
            out.write(f"return {self.scaling.format('value')}")
            module.load()
            return cast("Callable[[Any], int]", module.globals[out.name])
        if rule.pattern is None:
            self.is_iso = True
            return partial(parse_iso, zone=rule.zone)
        from tailrace.model.patterns import compile_pattern

        pattern = compile_pattern(rule.pattern)
        self.is_iso = pattern.is_iso
        return partial(pattern.parse, zone=rule.zone)
