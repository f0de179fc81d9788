"""Values to rows. A *reading* is one value of one signal of one device, at one time."""

import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from math import isfinite
from typing import Any

from msgspec import defstruct

from tailrace.formats.json_values import shown
from tailrace.model.records import Field
from tailrace.model.sources import SIGNAL_COLUMNS

# The time of some readings and their `timed_by`. No time means that of their arrival.
Stamp = tuple[int | None, str | None]

MOST_VALUES = 200_000  # In one payload. A row takes far more memory than the bytes that give it.
MOST_DEPTH = 16
MOST_ITEMS = 1000  # In an array of values. A longer one is a waveform, not so many signals.
MOST_NAME_LENGTH = 512
MOST_TEXT_LENGTH = 1024

_STATES = {
    **dict.fromkeys(("true", "on", "online"), 1.0),
    **dict.fromkeys(("false", "off", "offline"), 0.0),
}
# Digits with a leading zero, or more than a DOUBLE holds, are a code and stay text.
_NUMBER = re.compile(r"\s*[-+]?(?:(?:0|[1-9]\d{0,14})(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d\d?)?\s*", re.A)
_NOT_FINITE = frozenset(
    sign + word for sign in ("", "+", "-") for word in ("nan", "inf", "infinity")
)


class Readings:
    """Appends rows to one list, and the causes of values that were left out to another."""

    def __init__(self, fields: Sequence[Field], rows: list[Any], faults: list[str]) -> None:
        self.rows, self.faults = rows, faults
        self.start = 0  # The index of the current payload's first row.
        # Takes the device, the signal, the value, the text, `timed_by` and the time.
        self.row = _row_class(fields)

    def add_all(
        self, device: str, prefix: str, values: dict[str, Any], stamp: Stamp, depth: int = 1
    ) -> None:
        """Add each leaf of an object. Its signal is the prefix and then its path."""
        if len(self.rows) - self.start + len(values) > MOST_VALUES:
            raise ValueError(f"It has over {MOST_VALUES:,} values, and the rest were left out.")
        append, row, (time_ms, timed_by) = self.rows.append, self.row, stamp
        room = MOST_NAME_LENGTH - len(prefix)
        for name, value in values.items():
            if type(value) is float and value - value == 0 and len(name) <= room:
                append(row(device, prefix + name, value, None, timed_by, time_ms))
            elif type(value) is int and -1e18 < value < 1e18 and len(name) <= room:
                append(row(device, prefix + name, value + 0.0, None, timed_by, time_ms))
            else:
                self.add(device, prefix + name, value, stamp, depth)

    def add(self, device: str, signal: str, value: Any, stamp: Stamp, depth: int = 0) -> None:
        """Add a value of any type. A null is no reading."""
        kind, text = type(value), None
        if len(signal) > MOST_NAME_LENGTH:
            return self.refuse(signal, f"its name has over {MOST_NAME_LENGTH} characters")
        if kind is float and value - value == 0:
            return self.rows.append(self.row(device, signal, value, None, stamp[1], stamp[0]))
        if kind is str:
            if len(value) > MOST_TEXT_LENGTH:
                return self.refuse(signal, f"its text has over {MOST_TEXT_LENGTH:,} characters")
            word = value.lower()
            if word in _STATES or not (word in _NOT_FINITE or _NUMBER.fullmatch(value)):
                value, text = _STATES.get(word), value
        elif kind is bool:
            text = "true" if value else "false"
        elif kind is dict or kind is list:
            return self._add_nested(device, signal, value, stamp, depth + 1)
        elif value is None:
            return None
        if value is not None:
            value = float(Decimal(value) if kind is int else value)  # No overflow, but infinity.
            if not isfinite(value):
                return self.refuse(signal, "it is missing, or not a finite number")
        return self.rows.append(self.row(device, signal, value, text, stamp[1], stamp[0]))

    def add_online(self, device: str, is_online: bool, stamp: Stamp) -> None:
        self.add(device, "online", "online" if is_online else "offline", stamp)

    def refuse(self, signal: str, cause: str) -> None:
        self.faults.append(f"The value of {shown(signal)} was left out: {cause}.")

    def _add_nested(self, device: str, signal: str, value: Any, stamp: Stamp, depth: int) -> None:
        if depth > MOST_DEPTH:
            return self.refuse(signal, f"it is nested more than {MOST_DEPTH} levels deep")
        if type(value) is list:
            if len(value) > MOST_ITEMS:
                return self.refuse(signal, f"it is an array of over {MOST_ITEMS:,} items")
            value = {str(index): item for index, item in enumerate(value)}
        return self.add_all(device, f"{signal}.", value, stamp, depth)


def _row_class(fields: Sequence[Field]) -> Callable[..., Any]:
    """Return a class with fixed arguments, whose attributes are named as `fields` requires."""
    places = {field.name.upper(): f"c{place}" for place, field in enumerate(fields)}
    names = [places.pop(name, name) for name in (*SIGNAL_COLUMNS, "ROWTIME")]
    return defstruct("Row", [*names, *((name, Any, None) for name in places.values())], gc=False)
