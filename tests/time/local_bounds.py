"""Windows in a time zone, found by watching its wall clock a quarter of an hour at a time."""

from datetime import UTC, datetime
from functools import cache
from itertools import pairwise
from zoneinfo import ZoneInfo

from tests.time.cases import DAY, HOUR, MINUTE

STEP = 15 * MINUTE


def local_bounds(zone, size_ms, advance_ms, offset_ms, from_ms, to_ms):
    """Return the windows that hold any time in [from, to]."""
    reach = size_ms // DAY + 2
    days = range(from_ms // DAY - reach, to_ms // DAY + reach + 1)
    starts = [start for day in days for start in starts_on(day, zone, advance_ms, offset_ms)]
    if advance_ms == size_ms:
        bounds = pairwise(start for start, _ in starts)
    elif advance_ms <= HOUR:
        bounds = ((start, start + size_ms) for start, _ in starts)
    else:
        bounds = (
            (
                start,
                next((end for end, later in starts if later >= mark + size_ms // advance_ms), 0),
            )
            for start, mark in starts
        )
    return [(start, end) for start, end in bounds if start <= to_ms and from_ms < end]


@cache
def starts_on(day, zone, advance_ms, offset_ms):
    """A window starts when the clock first reaches a mark; a short one, each time it shows one."""
    starts, highest = [], -1
    for time_ms in range(day * DAY - 3 * HOUR, (day + 1) * DAY, STEP):
        mark, past_ms = divmod(wall_ms(zone, time_ms) - offset_ms, advance_ms)
        if time_ms >= day * DAY and (mark > highest or (past_ms == 0 and advance_ms <= HOUR)):
            starts.append((time_ms, mark))
        highest = max(highest, mark)
    return starts


def wall_ms(zone, time_ms):
    local = datetime.fromtimestamp(time_ms // 1000, ZoneInfo(zone))
    return round(local.replace(tzinfo=UTC).timestamp() * 1000)
