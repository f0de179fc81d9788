"""Instants as epoch ms: ISO 8601 text, time zones and the calendar.

A *local* time is what a wall clock shows, counted in ms as if that clock were in UTC.
"""

import re
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from functools import cache, lru_cache

from msgspec import ValidationError, convert

from tailrace.model.windows import DAY_MS
from tailrace.model.zone_names import REGIONS

_LOCAL_EPOCH = datetime(1970, 1, 1)
_EPOCH = _LOCAL_EPOCH.replace(tzinfo=UTC)
_EPOCH_ORDINAL = _EPOCH.toordinal()
_MS = timedelta(milliseconds=1)
_DAYS_IN_400_YEARS = 146_097
_FOUR_CENTURIES_MS = _DAYS_IN_400_YEARS * DAY_MS
_YEAR_400_MS = (datetime(400, 1, 1) - _LOCAL_EPOCH) // _MS
_YEAR_9000_MS = (datetime(9000, 1, 1) - _LOCAL_EPOCH) // _MS
_MAX_OFFSET = timedelta(hours=18)

_OFFSET = r"(?ai)(?:UTC|GMT|UT)?([+-])(\d\d?)(?::?([0-5]\d)(?::?([0-5]\d))?)?"
_ISO = r"""(?aix)
    (?P<year>\d{4})
    (?: (?P<dash>-?) (?P<month>\d\d) (?: (?P=dash) (?P<day>\d\d) )? )?
    (?(day) (?: (?: T | \ + ) (?:
        (?P<hour>\d\d)
        (?: :? (?P<minute>\d\d) (?: :? (?P<second>\d\d) (?: [.,] (?P<fraction>\d+) )? )? )?
    )? )? )
    (?(day) (?: \ ? (?P<offset> Z | UTC | GMT | [+-]\d\d (?: :?\d\d ){0,2} ) )? )
"""


def parse_iso(text: str, zone: str | None = None) -> int:
    """Read an ISO 8601 date, or date and time. Text with no offset is in the zone, or UTC."""
    try:
        # The decoder that reads times in JSON, so that the two cannot disagree.
        moment = convert(text, datetime)
    except (ValidationError, UnicodeError):
        moment = _read_iso(text, partial=False)
    return epoch_ms(moment, zone)


def parse_partial_iso(text: str) -> int:
    """Read ISO 8601 text that may stop after any field, as the first instant that it covers."""
    return epoch_ms(_read_iso(text, partial=True))


def epoch_ms(moment: datetime, zone: str | None = None) -> int:
    """Return the instant of a datetime. A naive one is in the zone, or UTC."""
    if moment.tzinfo is not None:
        since = moment - _EPOCH
    elif zone is None:
        since = moment - _LOCAL_EPOCH
    else:
        since = moment - _LOCAL_EPOCH - (find_zone(zone).utcoffset(moment) or timedelta())
    return since // _MS


@lru_cache(maxsize=1024)
def find_zone(name: str) -> tzinfo:
    """Return the zone of an IANA name, a common abbreviation or an offset."""
    if name.upper() in ("UTC", "GMT", "UT", "Z"):
        return UTC
    if found := re.fullmatch(_OFFSET, name):
        hours, minutes, seconds = (int(digits or 0) for digits in found.groups()[1:])
        offset = timedelta(hours=hours, minutes=minutes, seconds=seconds)
        if offset > _MAX_OFFSET:
            raise ValueError(f"The offset {name!r} is more than 18 hours from UTC.")
        return timezone(-offset if found[1] == "-" else offset)
    return _find_region(name)


def local_to_instant(local_ms: int, zone: tzinfo) -> int:
    """As in Java, a time that the clocks skip moves forward, and a repeated one is the earlier."""
    if steady := _steady_rule(local_ms // DAY_MS, zone):
        return local_ms - steady[0]
    offset = zone.utcoffset(_LOCAL_EPOCH + _MS * _within_calendar(local_ms))
    return local_ms - offset // _MS if offset else local_ms


def zone_at(time_ms: int, zone: tzinfo) -> tuple[int, str]:
    """Return the zone's offset in ms, and its abbreviation, at an instant."""
    return _steady_rule(time_ms // DAY_MS, zone) or _rule_at(time_ms, zone)


def epoch_day(year: int, month: int, day: int) -> int:
    """Return the days from 1970 to a date in any year. The calendar repeats every 400 years."""
    cycles, rest = divmod(year - 1, 400)
    return date(rest + 1, month, day).toordinal() + cycles * _DAYS_IN_400_YEARS - _EPOCH_ORDINAL


def calendar_date(days: int) -> tuple[int, int, int]:
    """Return the year, month and day that `epoch_day` maps to this number."""
    cycles, rest = divmod(days + _EPOCH_ORDINAL - 1, _DAYS_IN_400_YEARS)
    day = date.fromordinal(rest + 1)
    return day.year + cycles * 400, day.month, day.day


@lru_cache(maxsize=4096)
def _steady_rule(day: int, zone: tzinfo) -> tuple[int, str] | None:
    """Return what holds all day, in UTC and in local time, or None if the clocks change near it."""
    before, after = (_rule_at(edge * DAY_MS, zone) for edge in (day - 1, day + 2))
    return before if before == after else None


def _rule_at(time_ms: int, zone: tzinfo) -> tuple[int, str]:
    moment = (_EPOCH + _MS * _within_calendar(time_ms)).astimezone(zone)
    offset = moment.utcoffset()
    return offset // _MS if offset else 0, moment.tzname() or ""


def _within_calendar(time_ms: int) -> int:
    """Return a time that `datetime` can hold, at which every zone has the same offset."""
    if time_ms > _YEAR_9000_MS:
        return _YEAR_9000_MS + (time_ms - _YEAR_9000_MS) % _FOUR_CENTURIES_MS
    return time_ms if time_ms > _YEAR_400_MS else _YEAR_400_MS


def _find_region(name: str) -> tzinfo:
    from zoneinfo import ZoneInfo

    for key in (name, REGIONS.get(name.upper(), name)):
        try:
            return ZoneInfo(key)
        except (KeyError, ValueError, OSError):
            continue
    raise ValueError(
        f"There is no time zone {name!r}. Zones are written as 'Asia/Seoul', 'UTC' or '+09:00'."
    )


@cache
def _iso_syntax() -> re.Pattern[str]:
    return re.compile(_ISO)


def _read_iso(text: str, *, partial: bool) -> datetime:
    found = _iso_syntax().fullmatch(text.strip())
    if found is None or not (found["day"] or (partial and found["dash"] != "")):
        raise ValueError(f"{text!r} is not an ISO 8601 time, such as '2026-03-02T10:15:00Z'.")
    try:
        return _moment(found)
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{text!r} is not a valid time: {error}") from None


def _moment(found: re.Match[str]) -> datetime:
    year, month, day = (int(found[name] or 1) for name in ("year", "month", "day"))
    hour, minute, second = (int(found[name] or 0) for name in ("hour", "minute", "second"))
    # Rounded to the nearest microsecond, as the JSON decoder does.
    microseconds = (int((found["fraction"] or "")[:7].ljust(7, "0")) + 5) // 10
    zone = find_zone(found["offset"]) if found["offset"] else None
    if (hour, minute, second, microseconds) == (24, 0, 0, 0):
        return datetime(year, month, day, tzinfo=zone) + timedelta(days=1)
    whole = datetime(year, month, day, hour, minute, second, tzinfo=zone)
    return whole + timedelta(microseconds=microseconds)
