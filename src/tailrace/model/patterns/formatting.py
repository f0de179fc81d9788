"""Times to text.

A pattern is cut into stretches that each depend on one unit of the time: the day, the minute of
the day, the second and so on. Each stretch is cached by that unit, so a row costs a few lookups.
"""

from collections.abc import Callable
from datetime import timezone
from functools import partial
from typing import Any

from tailrace.model.instants import find_zone, zone_at
from tailrace.model.memo import Memo
from tailrace.model.patterns.calendar import date_fields, meaning, names
from tailrace.model.patterns.syntax import DATE_LETTERS, ZONE_LETTERS, Letters, Part, flatten
from tailrace.model.zone_names import FULL_NAMES, REGIONS

Stretch = list[str | Letters]
Writer = Callable[[Letters, Any], str]


def build_formatter(parts: list[Part]) -> Callable[[int, str | None], str]:
    stretches = _stretches(parts)
    texts = {
        f"text{index}": Memo(partial(_write_stretch, stretch, _UNITS[letters][1]))
        for index, (letters, stretch) in enumerate(stretches)
    }
    lookups = "".join(
        f"{{{name}[{_UNITS[letters][0]}]}}"
        for name, (letters, _) in zip(texts, stretches, strict=True)
    )
    source = (
        "def write(time, zone=None):\n"
        "    if zone is None:\n"
        "        offset, name = 0, 'UTC'\n"
        "    else:\n"
        "        offset, name = zone_at(time, find_zone(zone))\n"
        "        time += offset\n"
        f"    return f'{lookups}'"
    )
    scope: dict[str, Any] = {**texts, "zone_at": zone_at, "find_zone": find_zone}
    exec(source, scope)
    write: Callable[[int, str | None], str] = scope["write"]
    return write


def _stretches(parts: list[Part]) -> list[tuple[str, Stretch]]:
    """Group the parts by unit. Optional sections are always written, as every field is known."""
    stretches: list[tuple[str, Stretch]] = [(DATE_LETTERS, [])]
    for part in flatten(parts):
        if isinstance(part, Letters) and part.letter not in stretches[-1][0]:
            stretches.append((next(unit for unit in _UNITS if part.letter in unit), []))
        stretches[-1][1].append(part)
    return [(letters, stretch) for letters, stretch in stretches if stretch]


def _write_stretch(stretch: Stretch, write: Writer, unit: object) -> str:
    if write is _write_date:
        assert isinstance(unit, int)
        unit = date_fields(unit)
    return "".join([part if isinstance(part, str) else write(part, unit) for part in stretch])


def _write_date(field: Letters, values: dict[str, int]) -> str:
    value = values[meaning(field.letter)]
    if words := names(field):
        return words[value - 1]
    if field.letter in "uyY" and field.width == 2:
        return f"{abs(value) % 100:02}"
    digits = str(abs(value)).zfill(field.width)
    return ("-" if value < 0 else "+" if len(digits) > field.width >= 4 else "") + digits


def _write_clock(field: Letters, minute_of_day: int) -> str:
    hour, minute = divmod(minute_of_day, 60)
    if field.letter == "a":
        return "AM" if hour < 12 else "PM"
    values = {"H": hour, "k": hour or 24, "K": hour % 12, "h": hour % 12 or 12, "m": minute}
    return str(values[field.letter]).zfill(field.width)


def _write_number(field: Letters, value: int) -> str:
    return str(value * 1_000_000 if field.letter in "nN" else value).zfill(field.width)


def _write_fraction(field: Letters, ms: int) -> str:
    return f"{ms:03}000000"[: field.width]


def _write_zone(field: Letters, zone: tuple[int, str, str | None]) -> str:
    offset_ms, abbreviation, given = zone
    letter, width = field
    if letter in "Vz":
        return _zone_name(field, offset_ms, abbreviation, given or "UTC")
    if letter == "O" or field == ("Z", 4):
        return "GMT" + (_offset(offset_ms, 5, short=width == 1) if offset_ms else "")
    if not offset_ms and (letter == "X" or field == ("Z", 5)):
        return "Z"
    return _offset(offset_ms, 2 if letter == "Z" and width < 4 else width)


def _zone_name(field: Letters, offset_ms: int, abbreviation: str, given: str) -> str:
    zone = find_zone(given)
    if isinstance(zone, timezone):
        prefix = given.upper().rstrip("+-:0123456789")
        if offset_ms or prefix not in FULL_NAMES:
            return prefix + _offset(offset_ms, 5) if offset_ms else prefix or "Z"
        abbreviation = prefix
    if field.letter == "V":
        return getattr(zone, "key", abbreviation)
    if field.width < 4 and abbreviation.isalpha():
        return abbreviation
    # China and Chicago share CST, so a full name is used only where its offset agrees.
    if abbreviation in REGIONS and abs(_winter_offset(abbreviation) - offset_ms) <= 3_600_000:
        return FULL_NAMES[abbreviation]
    return "GMT" + _offset(offset_ms, 5)


def _winter_offset(abbreviation: str) -> int:
    return zone_at(1_700_000_000_000, find_zone(REGIONS[abbreviation]))[0]


def _offset(offset_ms: int, width: int, *, short: bool = False) -> str:
    """Write an offset as a run of x would. A short one has no padding and no zero minutes."""
    minutes, second = divmod(abs(offset_ms) // 1000, 60)
    hour, minute = divmod(minutes, 60)
    numbers = [str(hour) if short else f"{hour:02}"]
    if minute or (width > 1 and (second or not short)):
        numbers.append(f"{minute:02}")
    if second and width > 3:
        numbers.append(f"{second:02}")
    return ("-" if offset_ms < 0 else "+") + (":" if width in (3, 5) else "").join(numbers)


# Letters, the unit of the local time that they depend on, and what writes them.
_UNITS: dict[str, tuple[str, Writer]] = {
    DATE_LETTERS: ("time // 86400000", _write_date),
    "aHkKhm": ("time // 60000 % 1440", _write_clock),
    "s": ("time // 1000 % 60", _write_number),
    "S": ("time % 1000", _write_fraction),
    "n": ("time % 1000", _write_number),
    "NA": ("time % 86400000", _write_number),
    ZONE_LETTERS: ("offset, name, zone", _write_zone),
}
