"""MAX_SERIES: a stream takes the first so many series, and refuses the records of all others.

That keeps ids which never repeat, such as one in each topic name, from filling the machine.
"""

from collections.abc import Iterable
from typing import Any

from tailrace.model.sources import SeriesLimit
from tailrace.operators.base import Operator
from tailrace.operators.state_store import StateStore


class KnownSeries(Operator):
    """The loop lets a record through if its series is in `keys`, and else asks `admit`."""

    limit: SeriesLimit

    def __init__(self, store: StateStore) -> None:
        self._stored = store.map("series", in_place=False)
        # The limit bounds these, so all are in memory. Each key is also its own value, so that the
        # loop can use one object for a series, which other maps then find without comparing text.
        self.keys = {key: key for key in self._stored}
        self.refused = 0  # Records, not series.
        self.columns: tuple[str, ...] = ()
        store.keep("series", self, "refused", "columns")

    def follow(self, limit: SeriesLimit) -> None:
        """Set the limit, which CREATE OR REPLACE can change. Lowering it removes no series."""
        if self.columns != limit.columns:
            self.rewind()
        self.limit, self.columns = limit, limit.columns

    @property
    def message(self) -> str:
        names = ", ".join(self.limit.columns)
        return f"Its series ({names}) is new, and MAX_SERIES allows only {self.limit.most:,}."

    def admit(self, key: Any) -> bool:
        if key in self.keys:  # The loop cannot tell a NULL key from an absent one.
            return True
        if len(self.keys) >= self.limit.most:
            self.refused += 1
            return False
        self.keys[key] = key
        self._stored[key] = True
        return True

    def rewind(self) -> bool:
        self._stored.clear()
        self.keys.clear()
        self.refused = 0
        return True

    def snapshot(self) -> Iterable[object]:
        return self.keys.keys()
