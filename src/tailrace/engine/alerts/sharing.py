"""On a cluster every server queues every row, and one of them at a time sends a target's.

That one holds a lease, and notes with the catalog how far each stream has been told. The others
drop those rows from their own queues. If it stops, another goes on from there when the lease ends.
"""

from collections.abc import Iterable, Mapping
from secrets import token_hex

from tailrace.engine.backend import CatalogStore
from tailrace.engine.clock import system_clock
from tailrace.model.alerts import AlertRow

_LEASE_MS = 30_000  # Three times as long as a target has to answer.


class SharedProgress:
    """Use it inside a transaction."""

    def __init__(self, store: CatalogStore, target: str) -> None:
        self._store, self._holder = store, token_hex(8)
        self._lease, self._told = ("alert lease", target), ("alerts told", target)

    @property
    def has_begun(self) -> bool:
        return self._told in self._store.script_history

    def is_told(self, row: AlertRow) -> bool:
        told = self._store.script_history.get(self._told, {})
        return row.origin is not None and row.origin[1] < told.get(row.origin[0], 0)

    def claim(self) -> bool:
        """Say whether this server may send, for at least as long as one attempt takes."""

        def holder() -> tuple[str | None, int]:
            name, until_ms = self._store.script_history.get(self._lease, (None, 0))
            return name, until_ms - system_clock()

        def take() -> None:
            name, left_ms = holder()
            if name == self._holder or left_ms <= 0:
                self._store.script_history[self._lease] = [self._holder, system_clock() + _LEASE_MS]

        name, left_ms = holder()
        if left_ms <= (_LEASE_MS * 2 // 3 if name == self._holder else 0):
            self._store.change(take)
        return holder()[0] == self._holder

    def note(self, read: Mapping[str, int], waiting: Iterable[AlertRow]) -> None:
        """All rows that have been read are told, up to the first of each partition that waits."""
        reached = dict(read)
        for part, offset in filter(None, (row.origin for row in waiting)):
            reached[part] = min(offset, reached.get(part, offset))

        def write() -> None:
            told = self._store.script_history.get(self._told, {})
            merged = {part: max(offset, told.get(part, 0)) for part, offset in reached.items()}
            self._store.script_history[self._told] = merged

        self._store.change(write)
