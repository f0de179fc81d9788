"""What a column's name says about the time that it may hold."""

import re
from collections.abc import Sequence

from tailrace.model.zone_names import REGIONS, offset_in

_TIME_WORDS = {
    *("t", "ts", "at", "time", "timestamp", "datetime", "eventtime", "epoch", "rowtime"),
    *("zeit", "uhrzeit", "zeitstempel", "tijd", "hora", "heure", "horodate"),
}
_WEAK_WORDS = {
    *("date", "day", "when", "created", "updated", "ms", "millis", "unix"),
    *("datum", "fecha", "yyyymmdd"),
}
_GERMAN_ZONES = {"MEZ": "CET", "MESZ": "CEST", "OEZ": "EET", "OESZ": "EEST"}
# The columns of a time that is split into numbers, in their order, by pattern letter.
_PARTS = {
    "y": {"year", "yyyy", "yy", "yr", "jahr"},
    "M": {"month", "mm", "mo", "mon", "monat"},
    "d": {"day", "dd", "dy", "tag"},
    "D": {"doy", "jday"},
    "H": {"hour", "hh", "hr", "stunde"},
    "m": {"minute", "mm", "mn", "min"},
    "s": {"second", "ss", "sec", "sekunde"},
}


def words_of(name: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}


def likeness(name: str) -> int:
    """Return how much a name sounds like a time's, from 0 to 3."""
    words = words_of(name)
    if words & _TIME_WORDS:
        return 3 if words <= _TIME_WORDS else 2
    return 1 if words & _WEAK_WORDS else 0


def is_unnamed(name: str) -> bool:
    return re.fullmatch(r"(?i)column_\d+|Unnamed: \d+|index", name) is not None


def is_hour(name: str) -> bool:
    return name.lower() in (*_PARTS["H"], "hhmm", "hhmmss")


def is_zone_name(name: str) -> bool:
    words = words_of(name)
    return bool(words & {"tz", "timezone", "zeitzone"}) or any(
        words >= pair for pair in ({"time", "zone"}, {"utc", "offset"}, {"gmt", "offset"})
    )


def time_parts(names: Sequence[str]) -> dict[str, str]:
    """Return the column for each pattern letter, if there are a year's and a day's."""
    found: dict[str, str] = {}
    for letter, words in _PARTS.items():
        fitting = (n for n in names if n.lower() in words and n not in found.values())
        is_needed = {"D": "d" not in found, "m": "H" in found, "s": "m" in found}.get(letter, True)
        if is_needed and (name := next(fitting, None)):
            found[letter] = name
    return found if found.keys() >= {"y", "M", "d"} or found.keys() >= {"y", "D"} else {}


def order_in(name: str) -> str | None:
    """Return the order of a date whose name spells it out, as in `Date (MM/DD/YYYY)`."""
    orders = {"dd.mm.yy": "day-first", "mm.dd.yy": "month-first", "yy.mm.dd": "year-first"}
    spelled = name.lower().replace("tt", "dd").replace("jj", "yy")
    return next((order for shape, order in orders.items() if re.search(shape, spelled)), None)


def zone_in(text: str) -> str | None:
    """Return the one zone that a text names, as in `Date Time, GMT+02:00` or `Time (CET)`."""
    if offset := offset_in(text):
        return offset
    words = re.findall(r"(?<![A-Za-z])[A-Z]{3,4}(?![A-Za-z])", text)
    names = {_GERMAN_ZONES.get(word, word) for word in words} & REGIONS.keys()
    if len(regions := {REGIONS[name] for name in names - {"UTC", "GMT"}}) != 1:
        return None
    return names.pop() if len(names) == 1 else regions.pop()  # As in CET/CEST.
