"""From the numbers in a text, by pattern letter, to ms. Missing fields are those of the epoch."""

from tailrace.model.instants import epoch_day
from tailrace.model.patterns.calendar import date_fields, first_week_start
from tailrace.model.windows import DAY_MS

_RANGES = {
    "y": ("year", 1, 999_999_999),
    "Q": ("quarter", 1, 4),
    "M": ("month", 1, 12),
    "w": ("week", 1, 53),
    "d": ("day", 1, 31),
    "D": ("day of the year", 1, 366),
    "E": ("day of the week", 1, 7),
    "H": ("hour", 0, 24),
    "k": ("hour", 0, 24),
    "K": ("hour", 0, 11),
    "h": ("hour", 0, 12),
    "m": ("minute", 0, 59),
    "s": ("second", 0, 59),
}


def resolve_date(numbers: dict[str, int]) -> int:
    _check_ranges(numbers)
    year = _year(numbers)
    if "d" in numbers:
        days, checked = _day_of_month(year, numbers.get("M", 1), numbers["d"]), "DEQ"
    elif "D" in numbers:
        days, checked = epoch_day(year, 1, 1) + numbers["D"] - 1, "DEQM"
    elif "w" in numbers:
        days, checked = first_week_start(year) + numbers["w"] * 7 + numbers.get("E", 1) - 8, "w"
    else:
        days, checked = epoch_day(year, numbers.get("M", numbers.get("Q", 1) * 3 - 2), 1), "Q"
    # With no year, any date may fall on any day of the week.
    if numbers.keys().isdisjoint("uyY"):
        checked = checked.replace("E", "")
    if redundant := numbers.keys() & set(checked):
        actual = date_fields(days)
        for letter in sorted(redundant):
            if actual[letter] != numbers[letter]:
                raise ValueError(f"the {_RANGES[letter][0]} does not go with the rest of the date.")
    return days * DAY_MS


def resolve_clock(numbers: dict[str, int]) -> int:
    _check_ranges(numbers)
    afternoon = numbers.get("a") == 2
    if "H" in numbers or "k" in numbers:
        hour = numbers["H"] if "H" in numbers else numbers["k"] % 24
        if "a" in numbers and afternoon != (12 <= hour < 24):
            raise ValueError(f"hour {hour} is not {'PM' if afternoon else 'AM'}.")
    else:
        hour = numbers.get("h", numbers.get("K", 0)) % 12 + 12 * afternoon
    return (hour * 60 + numbers.get("m", 0)) * 60_000


def resolve_seconds(numbers: dict[str, int]) -> int:
    _check_ranges(numbers)
    nanoseconds = numbers.get("n", 0) + numbers.get("N", 0)
    ms = numbers.get("S", numbers.get("A", nanoseconds // 1_000_000))
    return numbers.get("s", 0) * 1000 + ms


def _year(numbers: dict[str, int]) -> int:
    if "y" in numbers:
        return 1 - numbers["y"] if numbers.get("G") == 1 else numbers["y"]
    # YYYY beside a month and a day is a common slip for yyyy, and can mean nothing else.
    return numbers.get("u", numbers.get("Y", 1970))


def _day_of_month(year: int, month: int, day: int) -> int:
    """As in Java, a day from 29 to 31 that the month lacks is its last."""
    next_month = epoch_day(year + month // 12, month % 12 + 1, 1)
    return min(epoch_day(year, month, 1) + day, next_month) - 1


def _check_ranges(numbers: dict[str, int]) -> None:
    for letter, number in numbers.items():
        if letter in _RANGES:
            name, least, greatest = _RANGES[letter]
            if not least <= number <= greatest:
                raise ValueError(f"the {name} must be from {least} to {greatest}.")
