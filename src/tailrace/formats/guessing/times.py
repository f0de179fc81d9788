"""Which columns hold a record's time, and how it is written. Most records must have one."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from tailrace.formats.guessing import clocks
from tailrace.formats.guessing.names import (
    is_hour,
    is_unnamed,
    is_zone_name,
    likeness,
    order_in,
    time_parts,
    words_of,
)
from tailrace.formats.guessing.patterns import Order, find_patterns, most_misfits, parser
from tailrace.model import types
from tailrace.model.sources import TimeUnit
from tailrace.model.time_parts import PART_TYPES, joined_text, serial_ms
from tailrace.model.types import SqlType, StructType
from tailrace.model.windows import DAY_MS

Row = dict[str, Any]

_PER_SECOND: dict[TimeUnit, int] = {
    "SECONDS": 1,
    "MILLISECONDS": 10**3,
    "MICROSECONDS": 10**6,
    "NANOSECONDS": 10**9,
}
_PLAUSIBLE_SECONDS = (6 * 10**8, 4 * 10**9)  # 1989 to 2096.
_PLAUSIBLE_SERIALS = (32_874, 54_789)  # 1990 to 2049.
_COMPACT_DATE = re.compile(r"(?:19[7-9]|20[0-4])\d[01]\d[0-3]\d(?:\d\d){0,3}")
_CLOCK = re.compile(r"\s*\d\d?[:.]\d\d(?:[:.]\d\d(?:[.,:]\d+)?)?\s?(?:[AaPp][Mm])?[ Z\d:+-]*")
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


def guess_times(struct: StructType, rows: Sequence[Row], order: Order | None) -> list[TimeGuess]:
    """Return the possible times of rows of SQL values, the likeliest first."""
    found = [guess for leaf in _leaves((), struct, rows) if (guess := _guess(*leaf, order))]
    fields = {name: type_ for name, type_ in struct.fields if "->" not in name}
    for index, guess in enumerate(found):
        if guess.unit == "SPREADSHEET_DAYS" and not guess.has_clock and len(guess.path) == 1:
            found[index] = _with_fraction(guess, fields, rows)
        for more in _completions(guess, fields, rows):
            joined = _guess_joined([guess.path[0], *more], fields, rows, order)
            if joined and (joined.choices or joined.count * 2 >= guess.count):
                found[index] = joined
                break
    if parts := time_parts([name for name in fields if fields[name] in PART_TYPES]):
        half = _half_day(fields, rows) if "H" in parts else []
        letters = " ".join(list(parts)[1:])
        letters = f"{letters.replace('H', 'h')} a" if half else letters
        for year in ("yyyy", "yy"):
            names = [*parts.values(), *half]
            if joined := _guess_joined(names, fields, rows, order, f"{year} {letters}"):
                found.append(replace(joined, has_clock="H" in parts))
    usable = [each for each in found if _is_filled(each, len(rows))]
    return sorted(usable, key=lambda guess: _rank(guess, len(rows)))


def _is_filled(guess: TimeGuess, total: int) -> bool:
    """Records with no time are skipped, so a column may lack many only if it is called the time."""
    is_called_so = likeness(guess.path[-1]) == 3
    return total - guess.count <= (total // 2 if is_called_so else most_misfits(total))


def _rank(guess: TimeGuess, total: int) -> tuple[int, ...]:
    has_gaps = total - guess.count > most_misfits(total)
    named = max(map(likeness, (guess.path[-1], *guess.more)))
    is_in_parts = len(guess.more) > 2 and not likeness(
        guess.path[-1]
    )  # A whole time beside its parts may have an offset too.
    return not guess.has_clock, has_gaps, is_in_parts, -named, len(guess.path), len(guess.more)


def _leaves(
    path: tuple[str, ...], type_: SqlType, values: Sequence[Any]
) -> Iterator[tuple[tuple[str, ...], SqlType, Sequence[Any]]]:
    if not (values := [value for value in values if value is not None]):
        return
    if not isinstance(type_, StructType):
        yield path, type_, values
        return
    for name, field in type_.fields:
        if "->" not in name:  # TIMESTAMP='...' would take that for a step into a struct.
            yield from _leaves((*path, name), field, [value[name] for value in values])


def _timed(guess: TimeGuess, times: Sequence[int]) -> TimeGuess | None:
    usable = [time for time in times if time >= 0]
    if not usable:
        return None
    is_crowded = len(usable) > 2 * len(set(usable)) and not any(time % DAY_MS for time in usable)
    guess = replace(guess, repeated_hour=clocks.repeated_hour(usable))
    return replace(guess, latest_ms=max(usable), count=len(usable), may_lack_clock=is_crowded)


def _guess(
    path: tuple[str, ...], type_: SqlType, values: Sequence[Any], order: Order | None
) -> TimeGuess | None:
    is_named = likeness(path[-1]) or is_unnamed(path[-1])
    if type_ == types.TIMESTAMP:
        return _timed(TimeGuess(path, type_), values)
    if type_ == types.DATE:  # A DATE cannot be a time, but its text can.
        return _timed(TimeGuess(path, types.STRING, has_clock=False), [v * DAY_MS for v in values])
    if type_ == types.STRING and (is_named or not values[0].isdecimal()):
        return _guess_text(TimeGuess(path, type_), values, order)
    if type_ not in (types.BIGINT, types.INTEGER, types.DOUBLE) or not is_named:
        return None
    is_compact = _COMPACT_DATE.fullmatch(str(values[len(values) // 2]))
    texts = list(map(str, values)) if is_compact else []
    if texts and (guess := _guess_text(TimeGuess(path, types.STRING), texts, order)):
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


def _guess_text(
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


def _completions(
    guess: TimeGuess, fields: dict[str, SqlType], rows: Sequence[Row]
) -> Iterator[list[str]]:
    """Yield the columns that may add a clock or a zone to a guess, the likeliest first."""
    if len(guess.path) > 1 or guess.unit or fields[guess.path[0]] not in PART_TYPES:
        return
    names = list(fields)
    place = names.index(guess.path[0])

    half = _half_day(fields, rows)

    def endings(clock: str) -> Iterator[list[str]]:
        """Yield the columns for AM or PM and for the zone, then fewer of them."""
        after = names.index(half[0] if half else clock) + 1
        near = [n for n in names[after : after + 1] if fields[n] == types.STRING]
        zones = (n for n in (*near, *filter(is_zone_name, names)) if fields[n] in PART_TYPES)
        zone = [n for n in zones if clocks.are_zones(row[n] for row in rows)][:1]
        yield from map(list, dict.fromkeys(map(tuple, (half + zone, half, zone, []))))

    if guess.has_clock:
        yield from filter(None, endings(guess.path[0]) if guess.type == types.STRING else [])
        return
    for name in names[place + 1 :] + names[:place][::-1]:
        values = [row[name] for row in rows if row[name] is not None]
        is_text = fields[name] == types.STRING
        is_clock = is_text and sum(map(bool, map(_CLOCK.fullmatch, values))) * 2 > len(values)
        is_called_so = fields[name] in PART_TYPES and (is_hour(name) or likeness(name) == 3)
        # With no header, 1015 just after 20260314 is its clock if the dates alone repeat.
        follows = guess.may_lack_clock and is_unnamed(name) and name in names[place + 1 : place + 2]
        is_compact = follows and all(re.fullmatch(r"\d{4}(?:\d\d)?", str(v)) for v in values)
        if is_text and clocks.are_tight_spans(values):
            continue
        if is_clock or fields[name] == types.TIME or is_called_so or is_compact:
            yield from ([name, *ending] for ending in endings(name))


def _half_day(fields: dict[str, SqlType], rows: Sequence[Row]) -> list[str]:
    """Return the column that holds AM or PM, if there is one."""
    texts = (name for name in fields if fields[name] == types.STRING)
    return [name for name in texts if clocks.are_half_days(row[name] for row in rows)][:1]


def _with_fraction(guess: TimeGuess, fields: dict[str, SqlType], rows: Sequence[Row]) -> TimeGuess:
    """Add to a spreadsheet's date the column that holds its time as a fraction of a day."""
    for name in (name for name in fields if fields[name] == types.DOUBLE and likeness(name) > 1):
        if all(0 <= row[name] <= 1 for row in rows if row[name] is not None):
            return replace(guess, more=(name,), has_clock=True, may_lack_clock=False)
    return guess


def _guess_joined(
    names: Sequence[str],
    fields: dict[str, SqlType],
    rows: Sequence[Row],
    order: Order | None,
    pattern: str | None = None,
) -> TimeGuess | None:
    kinds = [fields[name] for name in names]
    parts = ([row[name] for name in names] for row in rows)
    texts = [joined_text(each, kinds) for each in parts if None not in each]
    guess = TimeGuess((names[0],), kinds[0], more=tuple(names[1:]))
    found = _guess_text(guess, texts, order, pattern) if texts else None
    return found if found and (pattern or found.has_clock) else None
