"""The two sides of a stream-stream join. Each remembers its recent rows, for the other to match.

A row matches those of the other side from `back_ms` before it to `forward_ms` after it. A side
forgets rows that are back + forward + grace or more behind its own newest.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from sys import getsizeof
from typing import Any

from tailrace.operators.base import FOREVER
from tailrace.operators.guard import TimestampGuard
from tailrace.operators.map_series import stable_items
from tailrace.operators.recent_rows import RecentRows
from tailrace.operators.state_store import MEMORY, StateStore
from tailrace.operators.stored_rows import ENTRIES, TIME, Entry, Journal, StoredRows


class Side:
    """The recent rows of one input of a stream join, by key."""

    __slots__ = (
        "_store",
        "back_ms",
        "due_ms",
        "forward_ms",
        "guard",
        "journal",
        "keep_ms",
        "newest_ms",
        "other",
        "overdue",
        "pad",
        "recent",
        "slack_ms",
        "stored",
        "sweep_ms",
        "unhurried_ms",
        "unmatched",
        "waiting",
    )

    other: "Side"
    pad: Callable[[Entry], None]  # Emits a row that found no match.

    def __init__(
        self,
        back_ms: int,
        forward_ms: int,
        grace_ms: int,
        guard: TimestampGuard,
        store: StateStore,
        unpacked_ms: int,
    ) -> None:
        """In memory, rows may be packed once they are `unpacked_ms` old: see `recent_rows`."""
        self.back_ms = back_ms
        self.forward_ms = forward_ms
        # How long a row is kept, in this side's time. With a grace period, a row exactly that old
        # is dropped. With none it stays, as it can still match a row that is on time.
        self.keep_ms = back_ms + forward_ms + grace_ms - (0 < grace_ms < FOREVER)
        self.guard = guard
        self.newest_ms = self.due_ms = self.sweep_ms = -1
        # The loop calls `unpack_matches` for a row that is more than this behind the other side.
        self.slack_ms = -FOREVER
        index = {} if store.is_durable else store.map("rows", serde=ENTRIES)
        unpacked_ms = min(unpacked_ms, self.keep_ms) if self.keep_ms < FOREVER else self.keep_ms
        self.recent = RecentRows(index, unpacked_ms, self.keep_ms, store)
        # The unmatched rows of an outer join. In memory, the loop itself puts one in `unmatched`,
        # with its key, if its time is at least `unhurried_ms`. On disk they are in `waiting`.
        self.unmatched: dict[Entry, Any] = {}
        self.unhurried_ms = FOREVER
        self.waiting = store.map("waiting", serde=ENTRIES)  # By key and time.
        # Unmatched rows that had closed before they arrived, likewise.
        self.overdue = store.map("overdue", in_place=False, serde=ENTRIES)
        store.keep("side", self, "newest_ms")
        store.count_memory(lambda: (None, getsizeof(self.unmatched)))
        if not store.is_durable:  # This passes them on if the state moves to disk.
            store.keep("unmatched", self, "unmatched")
        self.journal = Journal(store) if store.is_durable else None
        self.stored: StoredRows | None = None  # On disk, it takes the place of `recent`.
        self._store = store
        if self.journal and store.loads_joins:
            self.recent.load(self.journal.read())
        elif store.is_on_disk:
            self._move_to_disk(self.journal.read() if self.journal else self.recent.items())

    def leave_memory(self) -> None:
        """Move rows that were loaded to disk. The loop must then be generated again."""
        self._move_to_disk(self.recent.items())

    def _move_to_disk(self, rows: Iterator[tuple[Any, Entry]]) -> None:
        self.stored = StoredRows(self.back_ms + self.forward_ms, self._store)
        for key, entry in rows:
            self.stored.add(key, entry)
        if self.journal:
            self.recent.index.clear()  # The old loop refers to it, and may not be freed soon.
        else:
            self._store.drop(self.recent.index)
        self.recent = RecentRows({}, self.keep_ms, self.keep_ms, MEMORY)

    def stop_waiting(self, key: Any, entry: Entry) -> None:
        """Note that a row has a match. Others with its key and time may fail the rest of ON."""
        if held := self.waiting.pop(place := (key, entry.time_ms), None):
            matched = repr(entry)
            if others := [each for each in held if repr(each) != matched]:
                self.waiting[place] = others

    def admit(self, time_ms: int) -> int:
        """Return how far a time past `due_ms` moves stream time, or log it as early and give -1."""
        reached_ms, cap_ms = time_ms, self.guard.cap_ms
        if time_ms > cap_ms:
            if (reached_ms := self.guard.reached(time_ms)) < 0:
                self.guard.early(time_ms)
                return -1
            self.recent.start_index()  # A log has no row that is later than `newest_ms`.
        if reached_ms > self.sweep_ms:
            self.sweep_ms = reached_ms + self.recent.sweep(self.newest_ms, reached_ms)
            self._forget_before(reached_ms - self.keep_ms)
        self.due_ms = cap_ms if cap_ms < self.sweep_ms else self.sweep_ms
        return reached_ms

    def unpack_matches(self, time_ms: int) -> bool:
        """Have the other side unpack what a row can match. Say if it has forgotten any of that."""
        other, rows = self.other, self.other.recent
        age_ms = other.newest_ms - time_ms + self.back_ms  # Of the oldest row that could match.
        if rows.unpacked_ms < age_ms <= other.keep_ms + self.back_ms + self.forward_ms:
            rows.unpack(age_ms, other.newest_ms)
        self.slack_ms = rows.unpacked_ms - self.back_ms
        return age_ms > other.keep_ms

    def search_log(self, key: Any, low_ms: int) -> list[Entry] | None:
        log = self.recent.log
        assert log is not None
        found = log.find(key, low_ms)
        if not log.is_cheaper:
            self.recent.start_index()
        return found

    def _forget_before(self, floor_ms: int) -> None:
        for place, _ in stable_items(self.overdue):
            if place[1] < floor_ms:
                del self.overdue[place]
        if self.stored:
            self.stored.forget_before(floor_ms)
        if self.journal:
            self.journal.expire(floor_ms)

    def late(self, time_ms: int) -> None:
        self.guard.late(time_ms, "the join no longer waits for rows that old")

    def is_overdue(self, key: Any, entry: Entry) -> bool:
        # After a restart these are copies, and as text a NaN equals itself.
        return repr(entry) in map(repr, self.overdue.get((key, entry.time_ms), ()))

    def near(self, entries: list[Entry], time_ms: int) -> list[Entry]:
        """Return those of the other side's entries that are close enough to a time."""
        first = bisect_left(entries, time_ms - self.back_ms, key=TIME)
        return entries[first : bisect_right(entries, time_ms + self.forward_ms, first, key=TIME)]
