"""Times that the reader has parsed to datetimes.

Turning one into milliseconds costs as much as aggregating its row, so a window's loop compares
datetimes, and converts only when it moves to another pane.
"""

from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import Any

from tailrace.model.records import Instants
from tailrace.model.windows import DAY_MS
from tailrace.operators.base import LAST_TIME_MS
from tailrace.operators.windows import Windows

MILLISECOND = timedelta(milliseconds=1)
# Time zero, for each way that a loop can hold a time.
EPOCHS: dict[Instants | None, Any] = {
    None: 0,
    "naive": datetime(1970, 1, 1),
    "aware": datetime(1970, 1, 1, tzinfo=UTC),
}


def epoch_in(zone: tzinfo) -> Any:
    """Return time zero in a zone, if its offset is fixed, and otherwise in UTC.

    Datetimes that share a zone object are compared by their fields, which is many times faster.
    That gives the right answer only for a fixed offset.
    """
    return EPOCHS["aware"].astimezone(zone) if type(zone) is timezone else EPOCHS["aware"]


def milliseconds(instant: str, epoch: str) -> str:
    """Return the code for a datetime in epoch ms. Dividing the timedelta would be slower."""
    rest = "since.seconds * 1000 + since.microseconds // 1000"
    return f"((since := {instant} - {epoch}).days * {DAY_MS} + ({rest}))"


class InstantLocator:
    """Finds the pane of a loop's time. Each turn asks at least once, if only for a single row."""

    __slots__ = ("_epoch", "_high", "_high_ms", "_low", "_low_ms", "_windows")

    def __init__(self, windows: Windows) -> None:
        self._windows = windows
        # The span that was last returned, both ways, as converting it costs more than a row does.
        self._low_ms = self._high_ms = 0
        self._epoch: Any = None
        self._low = self._high = self._epoch

    def locate(self, epoch: Any, time: Any) -> tuple[Any, Any, Any]:
        """Return the span and the groups for a time, or an empty span if its row is left out."""
        windows = self._windows
        is_current = windows.low_ms == self._low_ms and windows.high_ms == self._high_ms
        if is_current and epoch is self._epoch and self._low <= time < self._high:
            return self._low, self._high, windows.groups
        unit = MILLISECOND if epoch else 1
        time_ms = (time - epoch) // unit
        if not (windows.low_ms <= time_ms < windows.high_ms or windows.locate(time_ms)):
            return epoch, epoch, None
        low_ms, high_ms, rules = windows.low_ms, windows.high_ms, windows.rules
        if time_ms >= high_ms and not rules.guard.may_warn:
            # The row is ahead of the clock, so its pane moves stream time no more in this turn.
            high_ms = min(rules.grid.pane(time_ms)[1], rules.guard.horizon_ms + 1)
        self._epoch, self._low_ms, self._high_ms = epoch, low_ms, high_ms
        self._low, self._high = epoch + low_ms * unit, epoch + high_ms * unit
        return self._low, self._high, windows.groups


def pass_instant(windows: Windows, epoch: Any, time: Any) -> Any:
    """Move stream time for a row that WHERE has dropped. Return when a window is next due."""
    unit = MILLISECOND if epoch else 1
    windows.pass_time((time - epoch) // unit)
    return epoch + min(windows.due_ms, LAST_TIME_MS) * unit
