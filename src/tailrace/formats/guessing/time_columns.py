"""Whether the values of one column are times, and how they are written."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from tailrace.formats.guessing import clocks
from tailrace.formats.guessing.names import is_unnamed, likeness, order_in, words_of
from tailrace.formats.guessing.patterns import Order, find_patterns, most_misfits, parser
from tailrace.model import types
from tailrace.model.sources import TimeUnit
from tailrace.model.time_parts import serial_ms
from tailrace.model.types import SqlType
from tailrace.model.windows import DAY_MS

_PER_SECOND: dict[TimeUnit, int] = {
    "SECONDS": 1,
    "MILLISECONDS": 10**3,
    "MICROSECONDS": 10**6,
    "NANOSECONDS": 10**9,
}
_PLAUSIBLE_SECONDS = (6 * 10**8, 4 * 10**9)  # 1989 to 2096.
_PLAUSIBLE_SERIALS = (32_874, 54_789)  # 1990 to 2049.
_COMPACT_DATE = re.compile(r"(?:19[7-9]|20[0-4])\d[01]\d[0-3]\d(?:\d\d){0,3}")
_LENGTH_WORDS = {"ms", "millis", "s", "sec", "seconds", "min", "elapsed", "run", "up", "t", "at"}


class TimeGuess(Struct, frozen=True):
    path: tuple[str, ...]
    type: SqlType  # As it has to be declared.
    latest_ms: int = 0
    count: int = 0  # Of the records that have this time.
    pattern: str | None = None
    unit: TimeUnit | None = None
    # If the sample does not show the order of day and month: the pattern for each that fits.
    choices: dict[Order, str] = {}
    has_clock: bool = True
    may_lack_clock: bool = False  # All are at midnight, and many are equal.
    more: tuple[str, ...] = ()  # The columns that hold the rest of the time.
    repeated_hour: str | None = None

    @property
    def name(self) -> str:
        return ", ".join(("->".join(self.path), *self.more))


def guess_column(
    path: tuple[str, ...], type_: SqlType, values: Sequence[Any], order: Order | None
) -> TimeGuess | None:
    is_named = likeness(path[-1]) or is_unnamed(path[-1])
    if type_ == types.TIMESTAMP:
        return _timed(TimeGuess(path, type_), values)
    if type_ == types.DATE:  # A DATE cannot be a time, but its text can.
        return _timed(TimeGuess(path, types.STRING, has_clock=False), [v * DAY_MS for v in values])
    if type_ == types.STRING and (is_named or not values[0].isdecimal()):
        return guess_text(TimeGuess(path, type_), values, order)
    if type_ not in (types.BIGINT, types.INTEGER, types.DOUBLE) or not is_named:
        return None
    is_compact = _COMPACT_DATE.fullmatch(str(values[len(values) // 2]))
    texts = list(map(str, values)) if is_compact else []
    if texts and (guess := guess_text(TimeGuess(path, types.STRING), texts, order)):
        return guess
    enough = len(values) - most_misfits(len(values))
    low, high = _PLAUSIBLE_SECONDS
    for unit, scale in _PER_SECOND.items():
        times = [int(v * 1000 // scale) for v in values if low * scale <= v < high * scale]
        if len(times) >= enough:
            return _timed(TimeGuess(path, type_, unit=unit), times)
    low, high = _PLAUSIBLE_SERIALS
    times = [serial_ms(value) for value in values if low <= value < high]
    may_be_serial = likeness(path[-1]) or path[-1] == "column_1"
    if len(times) < enough or not may_be_serial or words_of(path[-1]) & _LENGTH_WORDS:
        return None
    has_clock = any(time % DAY_MS for time in times)
    return _timed(TimeGuess(path, type_, unit="SPREADSHEET_DAYS", has_clock=has_clock), times)


def guess_text(
    guess: TimeGuess, texts: Sequence[str], order: Order | None, pattern: str | None = None
) -> TimeGuess | None:
    distinct = list(dict.fromkeys(texts))
    found: dict[Order | None, str] = {None: pattern} if pattern else find_patterns(distinct)
    if not found:
        return None
    order = order or next((each for each in found if each == order_in(guess.path[-1])), None)
    pattern = found.get(order) or next(iter(found.values()))
    is_iso_clock = not pattern and any(re.search(r":|\d[T ]\d", text) for text in distinct)
    guess = replace(guess, has_clock=is_iso_clock or "h" in pattern.lower())
    if not (guess.has_clock or likeness(guess.path[-1]) or "yyyy" in pattern or None in found):
        return None  # 1.2.10 is a version.
    if len(found) > 1 and order not in found:
        choices = {each: found[each] for each in found if each}
        return replace(guess, choices=choices, count=len(texts))
    parse, times = parser(pattern), []
    for text in texts:
        with suppress(ValueError, OverflowError):
            times.append(parse(text))
    return _timed(replace(guess, pattern=pattern or None), times)


def _timed(guess: TimeGuess, times: Sequence[int]) -> TimeGuess | None:
    usable = [time for time in times if time >= 0]
    if not usable:
        return None
    is_crowded = len(usable) > 2 * len(set(usable)) and not any(time % DAY_MS for time in usable)
    guess = replace(guess, repeated_hour=clocks.repeated_hour(usable))
    return replace(guess, latest_ms=max(usable), count=len(usable), may_lack_clock=is_crowded)
