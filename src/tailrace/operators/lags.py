"""LAG: the last values of each key, in the order of event time.

No row waits. One that is older than its key's newest gets NULL, is logged as `old`, and is not
remembered. So the readings 1000, 1002, 1001 and 1003 of a counter rise by 2, NULL and 1. Rows with
equal times keep their order. Live, a time counts only as far as the clock, so that one row from the
future does not make all later ones old. In a backlog, such a row counts at the time of the one
before it.
"""

from collections.abc import Iterable
from typing import Any

from tailrace.operators.base import Context, Operator
from tailrace.operators.guard import TimestampGuard, readable
from tailrace.operators.state_store import StateStore

_ABSENT = object()
_ADVICE = "Sort the input by time. Only files and data frames that feed no GRACE PERIOD are sorted."


class Previous(Operator):
    """The generated loop handles a known key's row in order, and calls `shift` for all others."""

    __slots__ = ("_context", "_distance", "_untimed", "guard", "rows")

    guard: TimestampGuard  # It is set whenever the query is compiled.

    def __init__(self, distance: int, context: Context, store: StateStore) -> None:
        # For each key a list: its newest time, then up to `distance` values, oldest first.
        self.rows = store.map("rows")
        # Format 1 kept no time. It has one value for each key, or a list if the distance is over 1.
        self._untimed = store.map("entries", in_place=False)
        self._distance = distance
        self._context = context

    def shift(self, key: Any, time_ms: int, value: Any, default: Any) -> Any:
        """Take a row, and return its LAG."""
        context = self._context
        is_capped = time_ms >= context.now_ms and context.is_capped
        past = self.rows.get(key)
        if past is None:
            past = self.rows[key] = [0, *self._take_untimed(key)]
        # A row that is as new as the clock is never old, even if the clock has been set back.
        elif time_ms < past[0] and not is_capped:
            self._log_old(time_ms)
            return None
        if is_capped:
            self.guard.check_order(time_ms, "LAG")
            if self.guard.is_ahead_in_backlog(time_ms):
                time_ms = past[0]
        past[0] = min(time_ms, context.now_ms) if is_capped else time_ms
        past.append(value)
        return past.pop(1) if len(past) > self._distance + 1 else default

    def _log_old(self, time_ms: int) -> None:
        cause = f"Its time, {readable(time_ms)}, is before its key's newest, so its LAG is NULL."
        self._context.out_of_order("old", cause if self._context.is_live else f"{cause} {_ADVICE}")

    def _take_untimed(self, key: Any) -> list[Any]:
        stored = self._untimed.pop(key, _ABSENT)
        if stored is _ABSENT:
            return []
        return [stored] if self._distance == 1 else list(stored)

    def snapshot(self) -> Iterable[object]:
        return [*self.rows.items(), *self._untimed.items()]

    @property
    def memory_ms(self) -> int:
        return 0  # If all keys keep coming. Workers find out whether they do.
