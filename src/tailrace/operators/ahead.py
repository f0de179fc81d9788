"""Finds a time for an alert's records that are dated ahead of the clock and come in a backlog.

Such a record counts at the time of its arrival. But a broker does not say when it got a record, and
the clock at reading would put it after the rest of the backlog, which would then be late. So it
waits for its key's next record, and counts between that and the one before. If no record comes that
has a usable time, it counts at the clock once the backlog has been read.
"""

from collections.abc import Iterator
from typing import Any

from tailrace.model.keys import in_order
from tailrace.operators.base import FOREVER, Context
from tailrace.operators.state_store import StateStore

_MOST_WAITING = 100  # For one key. A device with more is always ahead, so waiting is of no use.


class RecordsAhead:
    """What an alert needs of a record is a list, which this class does not look into."""

    def __init__(self, context: Context, store: StateStore) -> None:
        self._context = context
        # By key: a time before which none of its waiting records came, and then those records.
        self._waiting = store.map("ahead", in_place=False)
        self.key_count = len(self._waiting)

    def keeps(self, key: Any, record: list[Any]) -> bool:
        """Have a record wait, unless its key has too many that do."""
        waiting = self._waiting.get(key)
        if waiting is None:
            after_ms = self._context.arrived_after_ms
            waiting, self.key_count = [after_ms if after_ms < FOREVER else 0], self.key_count + 1
        elif len(waiting) > _MOST_WAITING:
            return False
        self._waiting[key] = [*waiting, record]
        return True

    def before(self, key: Any, newest_ms: int | None, time_ms: int) -> list[tuple[int, list[Any]]]:
        """Give up a key's records, spread evenly between its newest time and that of its next."""
        if (waiting := self._waiting.pop(key, None)) is None:
            return []
        self.key_count -= 1
        (after_ms, *records), end_ms = waiting, max(time_ms, newest_ms or 0)
        start_ms = end_ms if newest_ms is None else min(max(newest_ms, after_ms), end_ms)
        step_ms = (end_ms - start_ms) // (len(records) + 1)
        return [(start_ms + step_ms * n, record) for n, record in enumerate(records, 1)]

    def rest(self) -> Iterator[tuple[Any, list[Any]]]:
        """Give up all records, each with its key."""
        for key in in_order(list(self._waiting)) if self.key_count else ():
            yield from ((key, record) for _, record in self.before(key, None, 0))
