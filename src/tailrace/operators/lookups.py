"""The table of a join that finds each key's latest row.

A query that starts late reads the table's compacted log, which lacks the rows that early records
would have found. It is then given the oldest row that is left ahead of its place, as a
*substitute*. A record that finds a substitute is counted. The key's next change ends that.
"""

from collections.abc import Iterable
from typing import Any

from tailrace.operators.base import Context, Operator
from tailrace.operators.state_store import StateStore

Entry = tuple[Any, ...]  # A row's time, then the values that later steps read.

_SUBSTITUTED = "The table's row from when it arrived is no longer kept, so it found a later one."


class LatestRows(Operator):
    """The generated loop uses `entries` itself, and calls the methods only for substitutes."""

    __slots__ = ("_context", "_substitutes", "entries", "substitute_count")

    def __init__(self, context: Context, store: StateStore) -> None:
        # A key is in at most one of the two maps, so a lookup that hits `entries` asks no more.
        self.entries = store.map("entries", in_place=False)
        self._substitutes = store.map("substitutes", in_place=False)
        self.substitute_count = len(self._substitutes)
        self._context = context

    def put(self, key: Any, entry: Entry | None) -> None:
        """Set a key's row, or delete it with None."""
        self.entries.pop(key, None)
        if self._substitutes.pop(key, None) is not None:
            self.substitute_count -= 1
        if entry is not None and self._context.is_substitute:
            self._substitutes[key] = entry
            self.substitute_count += 1
        elif entry is not None:
            self.entries[key] = entry

    def find_substitute(self, key: Any) -> Entry | None:
        entry: Entry | None = self._substitutes.get(key)
        if entry is not None:
            self._context.out_of_order("old", _SUBSTITUTED)
        return entry

    def snapshot(self) -> Iterable[object]:
        return [*self.entries.items(), *self._substitutes.items()]
