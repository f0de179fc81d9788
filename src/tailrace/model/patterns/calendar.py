"""What the date letters of a pattern stand for.

Weeks are those of Java's US locale: they start on Sunday, and week 1 holds the 1st of January.
"""

from tailrace.model.instants import calendar_date, epoch_day
from tailrace.model.patterns.syntax import Letters

_MONTHS = "January February March April May June July August September October November December"
_WEEKDAYS = "Sunday Monday Tuesday Wednesday Thursday Friday Saturday"
_NAMES = {"M": _MONTHS.split(), "E": _WEEKDAYS.split()}
_SYNONYMS = {"L": "M", "q": "Q", "e": "E", "c": "E"}


def meaning(letter: str) -> str:
    """Return the one letter that `date_fields` uses for this letter's value."""
    return _SYNONYMS.get(letter, letter)


def date_fields(days: int) -> dict[str, int]:
    year, month, day = calendar_date(days)
    day_of_year = days - epoch_day(year, 1, 1) + 1
    weekday = _weekday(days)
    week_year = calendar_date(days + 7 - weekday)[0]
    return {
        "G": 2 if year > 0 else 1,
        "u": year,
        "y": year if year > 0 else 1 - year,
        "Q": (month + 2) // 3,
        "M": month,
        "d": day,
        "D": day_of_year,
        "E": weekday,
        "F": (day + 6) // 7,
        "W": (day - weekday + 13) // 7,
        "Y": week_year,
        "w": (days - first_week_start(week_year)) // 7 + 1,
    }


def first_week_start(year: int) -> int:
    new_year = epoch_day(year, 1, 1)
    return new_year - _weekday(new_year) + 1


def names(field: Letters) -> list[str] | None:
    """Return the words for the values from 1 up, or None if the field is written as a number."""
    letter, width = meaning(field.letter), field.width
    if letter == "G":
        return {4: ["Before Christ", "Anno Domini"], 5: ["B", "A"]}.get(width, ["BC", "AD"])
    if letter == "Q" and width > 2:
        ordinals = [f"{nth} quarter" for nth in ("1st", "2nd", "3rd", "4th")]
        return {3: ["Q1", "Q2", "Q3", "Q4"], 4: ordinals, 5: list("1234")}[width]
    if letter in _NAMES and (width > 2 or field.letter == "E"):
        return [name[: {4: None, 5: 1}.get(width, 3)] for name in _NAMES[letter]]
    return None


def _weekday(days: int) -> int:
    return (days + 4) % 7 + 1
