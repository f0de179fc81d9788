"""The hour that repeats when the clocks go back.

In Berlin, 02:30 on 26 October 2025 is both 00:30 and 01:30 UTC. A key's rows are taken to be in
order, so a time is the first of the two that does not lie behind the key's previous row:

    local   01:30  02:00  02:30  02:00  02:30  03:00
    UTC     23:30  00:00  00:30  01:00  01:30  02:00

If the rows before the hour ran from newest to oldest, so does the choice.
"""

from collections.abc import MutableMapping
from datetime import tzinfo
from functools import lru_cache
from typing import Any

from tailrace.model.instants import zone_at
from tailrace.model.windows import DAY_MS

NEAR_MS = 4 * 3_600_000  # Only rows this close to the change are remembered.
_JITTER_MS = 60_000  # A row that is behind by no more than this is just out of order.
_MOST_DAYS_SEARCHED = 400

# For each key: its furthest time, the direction (1 or -1), how many rows had that time, and how
# many had the time before if that was a whole repeat earlier.
Hours = MutableMapping[Any, Any]


@lru_cache(maxsize=4096)
def change_near(day: int, zone: tzinfo) -> tuple[int, int] | None:
    """Return when the clocks go back, and by how many ms, if that is within a day of this one."""
    low, high = (day - 1) * DAY_MS, (day + 2) * DAY_MS
    before, after = zone_at(low, zone)[0], zone_at(high, zone)[0]
    if before <= after:
        return None
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if zone_at(middle, zone)[0] == before else (low, middle)
    return high, before - after


def may_repeat(first_ms: int, last_ms: int, zone: tzinfo) -> bool:
    """Say whether some time in a span may be near a change that repeats an hour."""
    days = range(first_ms // DAY_MS, last_ms // DAY_MS + 1)
    if zone.utcoffset(None) is not None:
        return False
    if len(days) > _MOST_DAYS_SEARCHED:
        return True
    changes = filter(None, (change_near(day, zone) for day in days))
    return any(first_ms - NEAR_MS <= at_ms <= last_ms + NEAR_MS for at_ms, _ in changes)


def in_order(hours: Hours, key: str, early_ms: int, change: tuple[int, int]) -> int:
    """Return the instant of a row near a change, given the earlier one that its time can mean."""
    at_ms, shift_ms = change
    choices = [early_ms, early_ms + shift_ms] if 0 < at_ms - early_ms <= shift_ms else [early_ms]
    state = hours.get(key)
    if state is None or abs(state[0] - at_ms) > NEAR_MS:
        hours[key] = (early_ms, 1, 1, 1 if key else 0)
        return early_ms
    last_ms, way, count, count_before = state
    if len(choices) > 1 and not -shift_ms <= last_ms - at_ms < shift_ms:  # The hour begins.
        way = 1 if last_ms < at_ms else -1
    # In hourly rows the repeat is an equal time. Rows of several devices have equal times anyway.
    is_full = 0 < count_before <= count
    ahead = [t for t in choices[::way] if (t - last_ms) * way >= -_JITTER_MS]
    if not ahead:
        time_ms, way = choices[::way][-1], -way if len(choices) == 1 else way
    else:
        time_ms = ahead[-1] if is_full and ahead[0] == last_ms else ahead[0]
    if time_ms == last_ms:
        hours[key] = (last_ms, way, count + 1, count_before)
    elif (time_ms - last_ms) * way > 0:
        hours[key] = (time_ms, way, 1, count if abs(time_ms - last_ms) >= shift_ms else 0)
    return time_ms
