"""Dates and times: arithmetic, zones, and text in the patterns of Java's DateTimeFormatter."""

from time import time_ns
from typing import Annotated

from tailrace.functions.signatures import (
    Bigint,
    Date,
    Inline,
    Integer,
    Prepared,
    String,
    Time,
    Timestamp,
    TimeUnit,
    scalar,
)
from tailrace.model.instants import find_zone, local_to_instant, zone_at
from tailrace.model.patterns import Pattern, compile_pattern
from tailrace.model.types import BIGINT, INTEGER, INTEGER_RANGES, STRING
from tailrace.model.windows import DAY_MS

_FIRST_MS, _LAST_MS = INTEGER_RANGES[BIGINT]
_FIRST_DAY, _LAST_DAY = INTEGER_RANGES[INTEGER]
_NO_ZONE = "None"  # What goes into the loop in place of a zone that was left out.


def _checked_date(days: int) -> int:
    if not _FIRST_DAY <= days <= _LAST_DAY:
        raise OverflowError(f"{days} days from 1970 does not fit a DATE.")
    return days


def _known_zone(name: str) -> str:
    find_zone(name)
    return name


def _date_pattern(text: str) -> Pattern:
    pattern = compile_pattern(text)
    if pattern.has_time:
        raise ValueError(f"A DATE has no time of day, but the pattern {text!r} does.")
    return pattern


def _time_pattern(text: str) -> Pattern:
    pattern = compile_pattern(text)
    if pattern.has_date:
        raise ValueError(f"A TIME has no date, but the pattern {text!r} does.")
    return pattern


AnyPattern = Annotated[Pattern, Prepared(STRING, compile_pattern)]
DatePattern = Annotated[Pattern, Prepared(STRING, _date_pattern)]
TimePattern = Annotated[Pattern, Prepared(STRING, _time_pattern)]
Zone = Annotated[str, Prepared(STRING, _known_zone)]


@scalar(examples={"UNIX_DATE() > 20000": True}, can_fail=False, volatile=True, name="UNIX_DATE")
def today() -> Integer:
    """Return the days from 1970-01-01 to today, in UTC."""
    return now() // DAY_MS


@scalar(examples={"UNIX_DATE(FROM_DAYS(31))": 31}, can_fail=False)
def unix_date(date: Date) -> Inline[Integer]:
    """Return the days from 1970-01-01 to a date."""
    return Inline(f"{date}")


@scalar(
    examples={"UNIX_TIMESTAMP() > 1700000000000": True},
    can_fail=False,
    volatile=True,
    name="UNIX_TIMESTAMP",
)
def now() -> Bigint:
    """Return the time on the machine's clock, in epoch milliseconds."""
    return time_ns() // 1_000_000


@scalar(examples={"UNIX_TIMESTAMP(FROM_UNIXTIME(1500))": 1500}, can_fail=False)
def unix_timestamp(timestamp: Timestamp) -> Inline[Bigint]:
    """Return a timestamp as epoch milliseconds."""
    return Inline(f"{timestamp}")


@scalar(examples={"FORMAT_DATE(FROM_DAYS(31), 'd MMM yyyy')": "1 Feb 1970"}, can_fail=False)
def from_days(days: Integer) -> Inline[Date]:
    """Return the date that is this many days after 1970-01-01."""
    return Inline(f"{days}")


@scalar(examples={"FORMAT_TIMESTAMP(FROM_UNIXTIME(90000), 'mm:ss')": "01:30"}, can_fail=False)
def from_unixtime(milliseconds: Bigint) -> Inline[Timestamp]:
    """Return epoch milliseconds, such as ROWTIME or WINDOWSTART, as a timestamp."""
    return Inline(f"{milliseconds}")


@scalar(examples={"TIMESTAMPADD(MINUTES, 2, FROM_UNIXTIME(500))": 120_500})
def timestampadd(unit: TimeUnit, interval: Integer, timestamp: Timestamp) -> Timestamp:
    """Add a number of MILLISECONDS, SECONDS, MINUTES, HOURS or DAYS to a timestamp."""
    moved = timestamp + unit * interval
    if not _FIRST_MS <= moved <= _LAST_MS:
        raise OverflowError(f"{moved} ms from 1970 does not fit a TIMESTAMP.")
    return moved


@scalar(examples={"TIMESTAMPSUB(SECONDS, 2, FROM_UNIXTIME(5000))": 3000})
def timestampsub(unit: TimeUnit, interval: Integer, timestamp: Timestamp) -> Timestamp:
    """Subtract a number of time units from a timestamp."""
    return timestampadd(unit, -interval, timestamp)


@scalar(examples={"DATEADD(DAYS, 7, FROM_DAYS(1))": 8, "DATEADD(HOURS, 47, FROM_DAYS(1))": 2})
def dateadd(unit: TimeUnit, interval: Integer, date: Date) -> Date:
    """Add a number of time units to the start of a date, and return the date that is reached."""
    return _checked_date(date + unit * interval // DAY_MS)


@scalar(examples={"DATESUB(DAYS, 7, FROM_DAYS(8))": 1, "DATESUB(HOURS, 1, FROM_DAYS(8))": 7})
def datesub(unit: TimeUnit, interval: Integer, date: Date) -> Date:
    """Subtract a number of time units from the start of a date, and return the date reached."""
    return dateadd(unit, -interval, date)


@scalar(examples={"TIMEADD(HOURS, 2, PARSE_TIME('23', 'HH'))": 3_600_000}, can_fail=False)
def timeadd(unit: TimeUnit, interval: Integer, time: Time) -> Inline[Time]:
    """Add a number of time units to a time of day, going round at midnight."""
    return Inline(f"({time} + {unit} * {interval}) % {DAY_MS}")


@scalar(examples={"TIMESUB(HOURS, 25, PARSE_TIME('02', 'HH'))": 3_600_000}, can_fail=False)
def timesub(unit: TimeUnit, interval: Integer, time: Time) -> Inline[Time]:
    """Subtract a number of time units from a time of day, going round at midnight."""
    return Inline(f"({time} - {unit} * {interval}) % {DAY_MS}")


@scalar(examples={"CONVERT_TZ(FROM_UNIXTIME(0), 'UTC', 'Asia/Seoul')": 32_400_000})
def convert_tz(timestamp: Timestamp, from_zone: Zone, to_zone: Zone) -> Timestamp:
    """Read a timestamp as a wall clock in one zone, and return what a clock shows in another.

    A zone is an IANA name such as 'Europe/Berlin', an abbreviation such as 'PDT', or an offset.
    """
    instant = local_to_instant(timestamp, find_zone(from_zone))
    return timestampadd(1, zone_at(instant, find_zone(to_zone))[0], instant)


@scalar(
    examples={"FORMAT_TIMESTAMP(FROM_UNIXTIME(0), 'EEE HH:mm z', 'Asia/Seoul')": "Thu 09:00 KST"}
)
def format_timestamp(
    timestamp: Timestamp, pattern: AnyPattern, zone: Zone = _NO_ZONE
) -> Inline[String]:
    """Write a timestamp in a Java time pattern, as a clock in the zone or in UTC shows it."""
    return Inline(f"{pattern}.format({timestamp}, {zone})")


@scalar(examples={"FORMAT_DATE(FROM_DAYS(59), 'EEEE, d MMMM')": "Sunday, 1 March"})
def format_date(date: Date, pattern: DatePattern) -> Inline[String]:
    """Write a date in a Java time pattern."""
    return Inline(f"{pattern}.format({date} * {DAY_MS})")


@scalar(examples={"FORMAT_TIME(PARSE_TIME('15:04', 'HH:mm'), 'h:mm a')": "3:04 PM"})
def format_time(time: Time, pattern: TimePattern) -> Inline[String]:
    """Write a time of day in a Java time pattern."""
    return Inline(f"{pattern}.format({time})")


@scalar(examples={"PARSE_TIMESTAMP('1970-01-01 09:01', 'yyyy-MM-dd HH:mm', '+09:00')": 60_000})
def parse_timestamp(text: String, pattern: AnyPattern, zone: Zone = _NO_ZONE) -> Inline[Timestamp]:
    """Read a timestamp in a Java time pattern. Text that names no zone is in this one, or UTC.

    Letter case is ignored, and fields that the pattern lacks are those of 1970-01-01 00:00.
    """
    return Inline(f"{pattern}.parse_exact({text}, {zone})")


@scalar(
    examples={
        "PARSE_DATE('feb 1970', 'MMM yyyy')": 31,
        "PARSE_DATE('1970-01-03T08:00', 'yyyy-MM-dd')": 2,
    }
)
def parse_date(text: String, pattern: DatePattern) -> Date:
    """Read a date in a Java time pattern. A missing month or day is the first.

    As in ksqlDB, any text after the date is ignored.
    """
    return _checked_date(pattern.parse_leading(text) // DAY_MS)


@scalar(examples={"PARSE_TIME('12:01 am', 'hh:mm a')": 60_000})
def parse_time(text: String, pattern: TimePattern) -> Inline[Time]:
    """Read a time of day in a Java time pattern. Missing fields are 0."""
    return Inline(f"{pattern}.parse_local({text}) % {DAY_MS}")


@scalar(examples={"TIMESTAMPTOSTRING(0, 'yyyy-MM-dd HH:mm', '-01:00')": "1969-12-31 23:00"})
def timestamptostring(
    milliseconds: Bigint, pattern: AnyPattern, zone: Zone = _NO_ZONE
) -> Inline[String]:
    """Write epoch milliseconds in a Java time pattern. Deprecated: use FORMAT_TIMESTAMP."""
    return format_timestamp(milliseconds, pattern, zone)


@scalar(examples={"STRINGTOTIMESTAMP('00:00:01.5', 'HH:mm:ss.S')": 1500})
def stringtotimestamp(text: String, pattern: AnyPattern, zone: Zone = _NO_ZONE) -> Inline[Bigint]:
    """Read text in a Java time pattern as epoch milliseconds. Deprecated: use PARSE_TIMESTAMP."""
    return parse_timestamp(text, pattern, zone)


@scalar(examples={"DATETOSTRING(365, 'yyyy/MM/dd')": "1971/01/01"})
def datetostring(days: Integer, pattern: DatePattern) -> Inline[String]:
    """Write days since 1970-01-01 in a Java time pattern. Deprecated: use FORMAT_DATE."""
    return format_date(days, pattern)


@scalar(examples={"STRINGTODATE('19710101', 'yyyyMMdd')": 365})
def stringtodate(text: String, pattern: AnyPattern) -> Integer:
    """Read text in a Java time pattern as days since 1970-01-01. Deprecated: use PARSE_DATE."""
    return _checked_date(pattern.parse_local(text) // DAY_MS)
