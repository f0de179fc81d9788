"""Times that stand in several columns: a date and a clock, or a year, a month and a day."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from tailrace.formats.guessing import clocks
from tailrace.formats.guessing.names import is_hour, is_unnamed, is_zone_name, likeness, time_parts
from tailrace.formats.guessing.patterns import Order
from tailrace.formats.guessing.time_columns import TimeGuess, guess_text
from tailrace.model import types
from tailrace.model.time_parts import PART_TYPES, joined_text
from tailrace.model.types import SqlType

Row = dict[str, Any]

_CLOCK = re.compile(r"\s*\d\d?[:.]\d\d(?:[:.]\d\d(?:[.,:]\d+)?)?\s?(?:[AaPp][Mm])?[ Z\d:+-]*")


def completed(
    guess: TimeGuess, fields: dict[str, SqlType], rows: Sequence[Row], order: Order | None
) -> TimeGuess:
    """Add to a column's guess the columns that hold its clock or its zone, if there are any."""
    if guess.unit == "SPREADSHEET_DAYS" and not guess.has_clock and len(guess.path) == 1:
        return _with_fraction(guess, fields, rows)
    for more in _completions(guess, fields, rows):
        joined = _guess_joined([guess.path[0], *more], fields, rows, order)
        if joined and (joined.choices or joined.count * 2 >= guess.count):
            return joined
    return guess


def guess_from_parts(
    fields: dict[str, SqlType], rows: Sequence[Row], order: Order | None
) -> Iterator[TimeGuess]:
    """Yield the times that columns with names such as year, month and day can make."""
    if parts := time_parts([name for name in fields if fields[name] in PART_TYPES]):
        half = _half_day(fields, rows) if "H" in parts else []
        letters = " ".join(list(parts)[1:])
        letters = f"{letters.replace('H', 'h')} a" if half else letters
        for year in ("yyyy", "yy"):
            names = [*parts.values(), *half]
            if joined := _guess_joined(names, fields, rows, order, f"{year} {letters}"):
                yield replace(joined, has_clock="H" in parts)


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
    found = guess_text(guess, texts, order, pattern) if texts else None
    return found if found and (pattern or found.has_clock) else None
