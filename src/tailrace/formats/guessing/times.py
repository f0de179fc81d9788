"""Which column holds a record's time, and how it is written. Every sample record must have one."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

from msgspec import Struct

from tailrace.formats.guessing.columns import fits
from tailrace.model import types
from tailrace.model.instants import parse_iso
from tailrace.model.patterns import compile_pattern
from tailrace.model.sources import TimeUnit
from tailrace.model.types import SqlType, StructType

Order = Literal["day-first", "month-first", "year-first"]

_PER_SECOND: dict[TimeUnit, int] = {
    "SECONDS": 1,
    "MILLISECONDS": 10**3,
    "MICROSECONDS": 10**6,
    "NANOSECONDS": 10**9,
}
_PLAUSIBLE_SECONDS = (6 * 10**8, 4 * 10**9)  # 1989 to 2096.
_TIME_WORDS = {"t", "ts", "at", "time", "timestamp", "datetime", "eventtime", "epoch", "rowtime"}
_WEAK_WORDS = {"date", "day", "when", "created", "updated", "ms", "millis", "unix"}

_ORDERED: dict[Order, tuple[str, ...]] = {
    "day-first": ("d/M/yyyy", "d/M/yy"),
    "month-first": ("M/d/yyyy", "M/d/yy"),
    "year-first": ("yy/M/d",),
}
_PLAIN_DATES = (
    *("yyyy/M/d", "yyyy.M.d", "yyyy-M-d", "d MMM yyyy", "d-MMM-yyyy", "d-MMM-yy", "d/MMM/yyyy"),
    *("d MMMM yyyy", "MMM d, yyyy", "MMM d yyyy", "MMMM d, yyyy", "EEE, d MMM yyyy"),
)
_CLOCKS = ("H:mm:ss", "H:mm", "H:mm[:ss]", "h:mm:ss a", "h:mm a", "H:mm:ss,SSS")
_FRACTIONS = (".SSS", ".SSSSSS", "[.SSSSSSSSS][.SSSSSS][.SSS][.SS][.S]")
_ZONES = ("", "XXX", " XXX", " Z", "Z", " z")


class TimeGuess(Struct, frozen=True):
    path: tuple[str, ...]
    type: SqlType  # As it has to be declared.
    latest_ms: int = 0
    pattern: str | None = None
    unit: TimeUnit | None = None
    # If the sample does not show the order of day and month: the pattern for each that fits.
    choices: dict[Order, str] = {}
    has_clock: bool = True


def guess_times(
    struct: StructType, rows: Sequence[dict[str, Any]], order: Order | None
) -> list[TimeGuess]:
    """Return the possible times of rows of SQL values, the likeliest first."""
    found = (_guess(*leaf, order) for leaf in _leaves((), struct, rows))
    return sorted(filter(None, found), key=_rank)


def _rank(guess: TimeGuess) -> tuple[bool, int, int]:
    return not guess.has_clock, -_likeness(guess.path[-1]), len(guess.path)


def _likeness(name: str) -> int:
    words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}
    return 3 if words and words <= _TIME_WORDS else _strength(words)


def _strength(words: set[str]) -> int:
    return 2 if words & _TIME_WORDS else 1 if words & _WEAK_WORDS else 0


def _leaves(
    path: tuple[str, ...], type_: SqlType, values: Sequence[Any]
) -> Iterator[tuple[tuple[str, ...], SqlType, Sequence[Any]]]:
    if not values or any(value is None for value in values):
        return
    if not isinstance(type_, StructType):
        yield path, type_, values
        return
    for name, field in type_.fields:
        if "->" not in name:  # TIMESTAMP='...' would take that for a step into a struct.
            yield from _leaves((*path, name), field, [value[name] for value in values])


def _guess(
    path: tuple[str, ...], type_: SqlType, values: Sequence[Any], order: Order | None
) -> TimeGuess | None:
    if type_ == types.TIMESTAMP and min(values) >= 0:
        return TimeGuess(path, type_, max(values))
    if type_ == types.DATE and min(values) >= 0:  # A DATE cannot be a time, but its text can.
        return TimeGuess(path, types.STRING, max(values) * 86_400_000, has_clock=False)
    if type_ == types.STRING:
        return _guess_text(path, list(dict.fromkeys(values)), order)
    if type_ in (types.BIGINT, types.INTEGER, types.DOUBLE) and _likeness(path[-1]):
        low, high = _PLAUSIBLE_SECONDS
        for unit, scale in _PER_SECOND.items():
            if all(low * scale <= value < high * scale for value in values):
                return TimeGuess(path, type_, int(max(values) * 1000 // scale), unit=unit)
    return None


def _guess_text(path: tuple[str, ...], texts: list[str], order: Order | None) -> TimeGuess | None:
    has_clock = any(re.search(r":|\dT\d", text) for text in texts)

    def guess(pattern: str | None) -> TimeGuess | None:
        times = list(map(_parser(pattern), texts))
        found = TimeGuess(path, types.STRING, max(times), pattern, has_clock=has_clock)
        return found if min(times) >= 0 else None

    if texts[0].isdecimal() and not _likeness(path[-1]):
        return None
    if fits(parse_iso, texts):
        return guess(None)
    if pattern := _pattern(_PLAIN_DATES, texts):
        return guess(pattern)
    choices = {
        name: pattern
        for name, dates in _ORDERED.items()
        if (pattern := _pattern([d.replace("/", mark) for d in dates for mark in "/.-"], texts))
    }
    if not (has_clock or _likeness(path[-1]) or any("yyyy" in p for p in choices.values())):
        return None  # 1.2.10 is a version.
    if order in choices or len(choices) == 1:
        return guess(choices[order] if order in choices else choices.popitem()[1])
    return TimeGuess(path, types.STRING, choices=choices, has_clock=has_clock) if choices else None


def _pattern(dates: Sequence[str], texts: Sequence[str]) -> str | None:
    clocks = [*_CLOCKS, *(f"H:mm:ss{fraction}" for fraction in _FRACTIONS)]
    for date in dates:
        if not fits(compile_pattern(date).parse_leading, texts):
            continue
        for start in (date + gap + clock for gap in (" ", ", ", "'T'", ":") for clock in clocks):
            if fits(compile_pattern(start).parse_leading, texts[:1]):
                for pattern in (start + zone for zone in _ZONES):
                    if fits(_parser(pattern), texts):
                        return pattern
        for pattern in (date, f"{date}[ H:mm[:ss]]"):
            if fits(_parser(pattern), texts):
                return pattern
    return None


def _parser(pattern: str | None) -> Callable[[str], int]:
    return parse_iso if pattern is None else compile_pattern(pattern).parse
