"""The parts of a time, as standard SQL names them."""

from collections.abc import Callable
from datetime import UTC, tzinfo
from typing import Annotated, TypeVar

from tailrace.functions.signatures import Bigint, Date, Inline, Prepared, Timestamp, scalar
from tailrace.model.calendar import add_months, month_of, month_start_ms
from tailrace.model.instants import calendar_date, find_zone, local_to_instant, zone_at
from tailrace.model.types import STRING
from tailrace.model.windows import DAY_MS, UNITS_MS

Rule = Callable[[int], int]  # It takes a time in no zone.
Count = Callable[[int, int], int]  # It takes two times, the earlier one first.

T = TypeVar("T")

_HOUR_MS = UNITS_MS["HOUR"]


def _weekday(time_ms: int) -> int:
    """Monday is 0."""
    return (time_ms // DAY_MS + 3) % 7


def _floor_to(unit_ms: int) -> Rule:
    return lambda time_ms: time_ms - time_ms % unit_ms


def _floor_to_months(months: int) -> Rule:
    return lambda time_ms: month_start_ms(month_of(time_ms) // months * months)


def _day_of_year(time_ms: int) -> int:
    return (time_ms - _FLOORS["YEAR"](time_ms)) // DAY_MS + 1


def _thursday_ms(time_ms: int) -> int:
    """An ISO week belongs to the year of its Thursday."""
    return time_ms + (3 - _weekday(time_ms)) * DAY_MS


_FLOORS: dict[str, Rule] = {
    **{unit: _floor_to(unit_ms) for unit, unit_ms in UNITS_MS.items()},
    "WEEK": lambda time_ms: (time_ms // DAY_MS - _weekday(time_ms)) * DAY_MS,
    "MONTH": _floor_to_months(1),
    "QUARTER": _floor_to_months(3),
    "YEAR": _floor_to_months(12),
}
_PARTS: dict[str, Rule] = {
    "MILLISECOND": lambda time_ms: time_ms % 60_000,
    "SECOND": lambda time_ms: time_ms // 1000 % 60,
    "MINUTE": lambda time_ms: time_ms // 60_000 % 60,
    "HOUR": lambda time_ms: time_ms // _HOUR_MS % 24,
    "DAY": lambda time_ms: calendar_date(time_ms // DAY_MS)[2],
    "DOW": lambda time_ms: (_weekday(time_ms) + 1) % 7,
    "ISODOW": lambda time_ms: _weekday(time_ms) + 1,
    "DOY": _day_of_year,
    "WEEK": lambda time_ms: (_day_of_year(_thursday_ms(time_ms)) - 1) // 7 + 1,
    "MONTH": lambda time_ms: month_of(time_ms) % 12 + 1,
    "QUARTER": lambda time_ms: month_of(time_ms) % 12 // 3 + 1,
    "YEAR": lambda time_ms: 1970 + month_of(time_ms) // 12,
    "ISOYEAR": lambda time_ms: 1970 + month_of(_thursday_ms(time_ms)) // 12,
    "EPOCH": lambda time_ms: time_ms // 1000,
}


def _count_of(unit_ms: int) -> Count:
    return lambda start_ms, end_ms: (end_ms - start_ms) // unit_ms


def _count_of_months(unit_months: int) -> Count:
    def count(start_ms: int, end_ms: int) -> int:
        months = month_of(end_ms) - month_of(start_ms)
        return (months - (add_months(start_ms, months) > end_ms)) // unit_months

    return count


_COUNTS: dict[str, Count] = {
    **{unit: _count_of(unit_ms) for unit, unit_ms in UNITS_MS.items()},
    "WEEK": _count_of(7 * DAY_MS),
    "MONTH": _count_of_months(1),
    "QUARTER": _count_of_months(3),
    "YEAR": _count_of_months(12),
}


def _finder(rules: dict[str, T]) -> Callable[[str], T]:
    def find(name: str) -> T:
        if rule := rules.get(name.upper().removesuffix("S")):
            return rule
        raise ValueError(f"{name!r} is none of {', '.join(rules)}.")

    return find


Unit = Annotated[Rule, Prepared(STRING, _finder(_FLOORS))]
Part = Annotated[Rule, Prepared(STRING, _finder(_PARTS))]
CountedUnit = Annotated[Count, Prepared(STRING, _finder(_COUNTS))]
Zone = Annotated[tzinfo, Prepared(STRING, find_zone)]


@scalar(examples={"NOW() > FROM_UNIXTIME(0)": True}, can_fail=False, volatile=True)
def now() -> Inline[Timestamp]:
    """Return the engine's clock: when the record arrived, or when the pull query began.

    So a query that reads a record later gives the same row. CURRENT_TIMESTAMP needs no brackets.
    """
    return Inline("{clock}")


@scalar(
    examples={
        "DATE_TRUNC('hour', TIMESTAMP '1970-01-01 01:59:00')": _HOUR_MS,
        "DATE_TRUNC('day', TIMESTAMP '1970-01-02 16:00:00', 'Asia/Seoul')": 39 * _HOUR_MS,
    }
)
def date_trunc(unit: Unit, time: Timestamp, zone: Zone = UTC) -> Timestamp:
    """Return the start of a time's second, minute, hour, day, week, month, quarter or year.

    A week starts on Monday. The zone is UTC unless one is given. A BIGINT, such as ROWTIME, is
    taken as epoch milliseconds. A difference of two times is refused.
    """
    if zone is UTC:
        return unit(time)
    shift_ms = _shift_ms(time, zone)
    local_ms = unit(time + shift_ms)
    is_same_shift = _shift_ms(local_ms - shift_ms, zone) == shift_ms
    return local_ms - shift_ms if is_same_shift else local_to_instant(local_ms, zone)


@scalar(examples={}, name="DATE_TRUNC")
def _trunc_epoch(unit: Unit, time: Bigint, zone: Zone = UTC) -> Timestamp:
    return date_trunc(unit, time, zone)


@scalar(examples={}, name="DATE_TRUNC")
def _trunc_date(unit: Unit, date: Date) -> Timestamp:
    return unit(date * DAY_MS)


@scalar(
    examples={
        "EXTRACT(DOY FROM DATE '2024-12-31')": 366,
        "EXTRACT(MINUTE FROM FROM_UNIXTIME(0) - FROM_UNIXTIME(300000))": -5,
        "DATE_PART('hour', TIMESTAMP '2026-07-01 10:00:00', 'Europe/Paris')": 12,
    }
)
def date_part(part: Part, time: Timestamp, zone: Zone = UTC) -> Bigint:
    """Return a part of a time, in UTC or a zone. `EXTRACT(part FROM time)` is the same.

    The parts are YEAR, QUARTER, MONTH, WEEK (ISO), ISOYEAR, DAY, DOY, DOW (Sunday is 0), ISODOW
    (Monday is 1), HOUR, MINUTE, SECOND, MILLISECOND (of the minute) and EPOCH (whole seconds).
    ROWTIME, WINDOWSTART and WINDOWEND count as times, and so does a source's TIMESTAMP column of
    epoch milliseconds. Put any other BIGINT in FROM_UNIXTIME.

    A difference of two times, or an interval, is split into DAY, HOUR, MINUTE, SECOND and
    MILLISECOND, which have its sign. Its EPOCH is its whole length in seconds, as a DOUBLE.
    """
    return part(time if zone is UTC or part is _PARTS["EPOCH"] else time + _shift_ms(time, zone))


@scalar(examples={}, name="DATE_PART")
def _part_of_epoch(part: Part, time: Bigint, zone: Zone = UTC) -> Bigint:
    return date_part(part, time, zone)


@scalar(examples={}, name="DATE_PART")
def _part_of_date(part: Part, date: Date) -> Bigint:
    return part(date * DAY_MS)


@scalar(
    examples={
        "TIMESTAMPDIFF(MINUTE, FROM_UNIXTIME(150000), FROM_UNIXTIME(0))": -2,
        "TIMESTAMPDIFF(MONTH, DATE '2026-01-15', DATE '2026-03-14')": 1,
    }
)
def timestampdiff(unit: CountedUnit, start: Timestamp, end: Timestamp) -> Bigint:
    """Return how many whole units lie between two times. It is negative if `end` is the earlier.

    The unit needs no quotes. It is MILLISECOND, SECOND, MINUTE, HOUR, DAY, WEEK, MONTH, QUARTER or
    YEAR. Months follow the calendar in UTC. A BIGINT is taken as epoch milliseconds.
    """
    return unit(start, end) if start <= end else -unit(end, start)


@scalar(examples={}, name="TIMESTAMPDIFF")
def _between_epochs(unit: CountedUnit, start: Bigint, end: Bigint) -> Bigint:
    return timestampdiff(unit, start, end)


@scalar(examples={}, name="TIMESTAMPDIFF")
def _between_dates(unit: CountedUnit, start: Date, end: Date) -> Bigint:
    return timestampdiff(unit, start * DAY_MS, end * DAY_MS)


@scalar(examples={}, name="TIMESTAMPDIFF")
def _from_date(unit: CountedUnit, start: Date, end: Timestamp) -> Bigint:
    return timestampdiff(unit, start * DAY_MS, end)


@scalar(examples={}, name="TIMESTAMPDIFF")
def _to_date(unit: CountedUnit, start: Timestamp, end: Date) -> Bigint:
    return timestampdiff(unit, start, end * DAY_MS)


def _shift_ms(time_ms: int, zone: tzinfo) -> int:
    return zone_at(time_ms, zone)[0]
