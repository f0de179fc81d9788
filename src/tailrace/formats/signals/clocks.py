"""Whether a payload's time can be believed, and which instant it means.

A time is wrong if it is before September 2001, as are 1970, 2000-01-01 and counters of uptime, or
if it is well ahead of its arrival. Any time between those is believed, so a backlog keeps its own.
"""

import re
from datetime import datetime
from decimal import Decimal
from typing import Any

from msgspec import ValidationError, convert

from tailrace.formats.signals.local_times import LocalTimes
from tailrace.formats.signals.readings import Stamp
from tailrace.formats.unpacking import Unpacker
from tailrace.model.instants import epoch_ms, parse_iso

NO_CLOCK: Stamp = None, "no clock"
WRONG_CLOCK: Stamp = None, "wrong clock"

_EARLIEST_MS = 10**12  # 2001-09-09.
_LATEST_MS = 4_102_444_800_000  # 2100, for files.
_MOST_AHEAD_MS = 10 * 60_000  # Less than the smallest step between time zones.
_RECENT_MS = 3_600_000
# Milliseconds of uptime look like seconds since 1970 once they pass this range, after 11 days.
_COUNTER_NEARS_MS = range(990 * 10**9, _EARLIEST_MS)
_MAIL_DATE = re.compile(r"(?:\w{3}, )?\d\d? [A-Za-z]{3} \d{4} ")  # Thu, 28 May 2026 20:26:40 GMT
_DOTTED_DATE = re.compile(r"(\d\d?)\.(\d\d?)\.(\d{4}),? (.+)")
_NAMED_UTC = re.compile(r"(?: \+0000)? ?(?:UTC|GMT)$")


class Clocks:
    def __init__(self, owner: Unpacker) -> None:
        self._owner, self._zone = owner, owner.source.value_format.zone
        self._local = LocalTimes(owner, _MOST_AHEAD_MS)
        self._pattern = None
        if pattern := owner.source.value_format.time_pattern:
            from tailrace.model.patterns import compile_pattern

            self._pattern = compile_pattern(pattern).parse

    def stamp(self, sender: str, value: Any, now_ms: int | None) -> Stamp:
        """Read a time in any unit from seconds to nanoseconds, or as text."""
        kind = type(value)
        try:
            if kind is str:
                return self._stamp_text(sender, value.strip(), now_ms)
            if kind is int or kind is float or kind is Decimal:
                return self.check(sender, _number_ms(value), now_ms)
        except (ValueError, ArithmeticError):
            pass
        return NO_CLOCK if value is None else WRONG_CLOCK

    def check(self, sender: str, time_ms: int, now_ms: int | None) -> Stamp:
        if now_ms is None:
            return (time_ms, None) if _EARLIEST_MS <= time_ms < _LATEST_MS else WRONG_CLOCK
        if now_ms - _RECENT_MS <= time_ms <= now_ms + _MOST_AHEAD_MS:
            return time_ms, None
        is_wrong = time_ms > now_ms or self._is_counter(sender, time_ms, now_ms)
        return WRONG_CLOCK if is_wrong or time_ms < _EARLIEST_MS else (time_ms, None)

    def _is_counter(self, sender: str, time_ms: int, now_ms: int) -> bool:
        """Follow a count of milliseconds, which seems to gain a second in each of them."""
        if time_ms in _COUNTER_NEARS_MS:
            self._owner.remember("started", sender, now_ms - time_ms // 1000)
        started_ms = self._owner.recall("started", sender)
        return started_ms is not None and abs(now_ms - time_ms // 1000 - started_ms) < _RECENT_MS

    def _stamp_text(self, sender: str, text: str, now_ms: int | None) -> Stamp:
        try:
            moment = convert(text, datetime)
        except ValidationError:
            if not self._pattern and text.replace(".", "", 1).isdecimal():
                return self.check(sender, _number_ms(Decimal(text)), now_ms)
            if not self._pattern and ":" not in text:  # A date alone is not a reading's time.
                return NO_CLOCK
            parse = self._pattern or _parse_text
            time_ms = parse(text, self._zone)
            is_local = not self._zone and time_ms != parse(text, "+01:00")
        else:
            time_ms, is_local = epoch_ms(moment, self._zone), not (moment.tzinfo or self._zone)
        if is_local and now_ms is not None:
            time_ms = self._local.instant(sender, time_ms, now_ms)
        return self.check(sender, time_ms, now_ms)


def _parse_text(text: str, zone: str | None) -> int:
    """Read the forms other than strict ISO 8601 that can mean only one date."""
    if _MAIL_DATE.match(text):
        from email.utils import parsedate_to_datetime

        return epoch_ms(parsedate_to_datetime(text), zone)
    if found := _DOTTED_DATE.fullmatch(text):
        text = f"{found[3]}-{found[2]:0>2}-{found[1]:0>2} {found[4]}"
    return parse_iso(_NAMED_UTC.sub("Z", text.replace("/", "-")), zone)


def _number_ms(number: Any) -> int:
    """The units are so far apart that a time's size shows which one it has."""
    if number < 10**11:
        return round(number * 1000) if number > 0 else 0
    if number < 10**14:
        return int(number)
    return int(number // 1000 if number < 10**17 else min(number, 10**20) // 10**6)
