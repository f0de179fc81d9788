"""Text to times.

One regular expression cuts the text into fields. The fields of the date, those of the clock and so
on are each resolved together and cached by their text, so a row costs a match and a few lookups.
"""

import re
from collections.abc import Callable
from operator import itemgetter
from typing import Any, TypeVar

from tailrace.model.instants import find_zone, local_to_instant
from tailrace.model.memo import Memo
from tailrace.model.patterns.calendar import meaning, names
from tailrace.model.patterns.resolving import resolve_clock, resolve_date, resolve_seconds
from tailrace.model.patterns.syntax import DATE_LETTERS, ZONE_LETTERS, Letters, Part, fields_of
from tailrace.model.windows import DAY_MS
from tailrace.model.zone_names import FULL_NAMES, OFFSETS

Value = TypeVar("Value")
Found = list[tuple[Letters, str]]
Placer = Callable[[int], int]

_SS, _SSS = Letters("s", 2), Letters("S", 3)
_MAX_DIGITS = {"D": 3, "Q": 1, "q": 1, "n": 9, "N": 14, "A": 8}
_OFFSETS = {
    1: r"[+-]\d\d(?:\d\d)?",
    2: r"[+-]\d{4}",
    3: r"[+-]\d\d:\d\d",
    4: r"[+-]\d{4}(?:\d\d)?",
    5: r"[+-]\d\d:\d\d(?::\d\d)?",
}
_ZONE_ID = rf"(?:UTC|GMT|UT)?{_OFFSETS[5]}|[A-Z]+(?:/[\w+-]+)+|[A-Z]+(?:\d[A-Z]{{3}})?"
_ABBREVIATIONS = {full.upper(): short for short, full in FULL_NAMES.items()}


def build_parser(
    pattern: str, parts: list[Part], *, zoned: bool, whole: bool
) -> Callable[[str, str | None], int]:
    syntax = re.compile(_syntax(parts), re.ASCII | re.IGNORECASE)
    match = syntax.fullmatch if whole else syntax.match
    fields = list(fields_of(parts))
    date_of, dates = _unit(fields, DATE_LETTERS, lambda found: resolve_date(_numbers(found)))
    clock_of, clocks = _unit(fields, "aHkKhm", lambda found: resolve_clock(_numbers(found)))
    second_of, seconds = _unit(fields, "sNA", lambda found: resolve_seconds(_numbers(found)))
    fraction_of, fractions = _unit(fields, "Sn", lambda found: resolve_seconds(_numbers(found)))
    zone_of, zones = _unit(fields, ZONE_LETTERS if zoned else "", _placer)

    def parse(text: str, zone: str | None = None) -> int:
        found = match(text)
        if found is None:
            raise ValueError(f"{text!r} does not fit the time pattern {pattern!r}.")
        groups = found.groups()
        try:
            time = clocks[clock_of(groups)] + seconds[second_of(groups)]
            time += fractions[fraction_of(groups)]
            if time > DAY_MS:
                raise ValueError("the time is past 24:00.")
            time += dates[date_of(groups)]
            place = zones[zone_of(groups)]
        except ValueError as error:
            raise ValueError(f"{text!r} is not a valid time: {error}") from None
        if place is not None:
            return place(time)
        return time if zone is None else local_to_instant(time, find_zone(zone))

    return _by_minute(parse, parts) if whole else parse


def _by_minute(parse: Callable[..., int], parts: list[Part]) -> Callable[[str, str | None], int]:
    """Save the match if a pattern ends in `:ss` or `:ss.SSS`: the rest changes once a minute."""
    fine = [field for field in fields_of(parts) if field.letter in f"sSnNA{ZONE_LETTERS}"]
    is_whole_second = fine == [_SS] and parts[-2:] == [":", _SS]
    has_ms = fine == [_SS, _SSS] and parts[-4:] == [":", _SS, ".", _SSS]
    if not (is_whole_second or has_ms):
        return parse
    last, last_ms = (":59", 59_000) if is_whole_second else (":59.999", 59_999)
    minutes = Memo(lambda head: parse(head + last) - last_ms)
    seconds = {f":{n:02}": 1000 * n for n in range(60)}
    fractions = {"": 0} if is_whole_second else {f".{n:03}": n for n in range(1000)}
    head, second = slice(-len(last)), slice(-len(last), 3 - len(last) or None)
    fraction = slice(0) if is_whole_second else slice(-4, None)

    def parse_quickly(text: str, zone: str | None = None) -> int:
        try:
            time = seconds[text[second]] + fractions[text[fraction]] + minutes[text[head]]
        except (KeyError, ValueError):
            return parse(text, zone)
        return time if zone is None else local_to_instant(time, find_zone(zone))

    return parse_quickly


def _unit(
    fields: list[Letters], letters: str, resolve: Callable[[Found], Value]
) -> tuple[Callable[[tuple[Any, ...]], object], Memo[Value]]:
    """Return what picks these letters' texts from a match, and their meaning by those texts."""
    indexes = [index for index, field in enumerate(fields) if field.letter in letters]

    def compute(picked: Any) -> Value:
        texts = picked if isinstance(picked, tuple) else (picked,)
        return resolve([(fields[i], text) for i, text in zip(indexes, texts, strict=True) if text])

    return itemgetter(*indexes) if indexes else itemgetter(slice(0)), Memo(compute)


def _syntax(parts: list[Part]) -> str:
    return "".join(map(_part_syntax, parts))


def _part_syntax(part: Part) -> str:
    if isinstance(part, str):
        return re.escape(part)
    if isinstance(part, list):
        return f"(?>{_syntax(part)}|)"
    if part.letter == "S":
        # Digits past the millisecond are not captured, so they do not crowd the cache.
        return rf"(\d{{{min(part.width, 3)}}})" + r"\d" * (part.width - 3)
    return f"({_zone_syntax(part) if part.letter in ZONE_LETTERS else _field_syntax(part)})"


def _field_syntax(field: Letters) -> str:
    letter, width = field
    if words := _words(field):
        return "|".join(words)
    if letter not in "uyY":
        return rf"\d{{{width},{max(width, _MAX_DIGITS.get(letter, 2))}}}"
    if width == 2:
        return r"\d\d"
    if width < 4:
        return rf"-?\d{{{width},9}}"
    return rf"-?\d{{{width}}}|[+-]\d{{{width + 1},{width + 5}}}"


def _zone_syntax(field: Letters) -> str:
    letter, width = field
    if letter in "Vz":
        return "|".join([*_ABBREVIATIONS, _ZONE_ID]) if width == 4 else _ZONE_ID
    if field == ("O", 1):
        return r"GMT(?:[+-]\d\d?(?::\d\d){0,2})?"
    if letter == "O" or field == ("Z", 4):
        return f"GMT(?:{_OFFSETS[5]})?"
    if letter == "X" or field == ("Z", 5):
        return f"Z|{_OFFSETS[width]}"
    return _OFFSETS[2 if letter == "Z" else width]


def _words(field: Letters) -> list[str] | None:
    return ["AM", "PM"] if field.letter == "a" else names(field)


def _numbers(found: Found) -> dict[str, int]:
    numbers: dict[str, int] = {}
    for field, text in found:
        number = _number(field, text)
        if numbers.setdefault(meaning(field.letter), number) != number:
            raise ValueError(f"it gives two values for {field.letter * field.width}.")
    return numbers


def _number(field: Letters, text: str) -> int:
    if words := _words(field):
        return [word.upper() for word in words].index(text.upper()) + 1
    if field.letter == "S":
        return int(text.ljust(3, "0"))
    return int(text) + (2000 if field.letter in "uyY" and field.width == 2 else 0)


def _placer(found: Found) -> Placer | None:
    """Return what turns a local time into an instant, by the offset or else the zone in a text."""
    if not found:
        return None
    _, text = min(found, key=lambda pair: pair[0].letter in "Vz")
    name = _ABBREVIATIONS.get(text.upper(), text.upper())
    zone = find_zone(OFFSETS.get(name, text))
    if (offset := zone.utcoffset(None)) is not None:
        offset_ms = int(offset.total_seconds()) * 1000
        return lambda local_ms: local_ms - offset_ms
    return lambda local_ms: local_to_instant(local_ms, zone)
