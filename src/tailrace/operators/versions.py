"""The table of a join that finds the row which held at a record's own time.

Each change of a key is a *version*, and holds from its time until the next version's. A deletion is
a version too. Versions may arrive in any order; of two with the same time, the later arrival wins.
With a price of 5 from 10:00 and of 7 from 11:00, a sale of 10:30 finds 5, whenever it comes.

A version is discarded once the next one is older than the retention in two ways: it arrived that
long ago, and the table's times have moved that far past it. So history that is loaded at once stays
for the whole retention, and a step of the clock alone discards nothing.
"""

from collections.abc import Iterable
from typing import Any

from tailrace.operators.base import FOREVER, Context, Operator
from tailrace.operators.guard import readable
from tailrace.operators.lookups import Entry
from tailrace.operators.state_store import StateStore
from tailrace.operators.version_times import VersionTimes

# Each change discards for at most this many earlier ones. That keeps up, and keeps commits small.
_EXPIRIES_PER_CHANGE = 8


class VersionedRows(Operator):
    """The generated loop reads `entries` itself, and calls `find` if that row is too new."""

    def __init__(
        self, keep_ms: int | None, finds_oldest: bool, context: Context, store: StateStore
    ) -> None:
        # Each key's newest version, unless that is a deletion. In format 1 its time is zero.
        self.entries = store.map("entries", in_place=False)
        # The next two have all versions of the keys that have had a second one, or a deletion.
        self._times = VersionTimes(store)
        self._versions = store.map("versions", in_place=False)  # Rows only, by key and time.
        # A queue of changes, numbered from `head` to `tail`: a key, a version's time, and when it
        # arrived. Once a change has expired, the versions before it are discarded.
        self._changes = store.map("changes", in_place=False)
        self.head = self.tail = 0
        self.newest_ms = 0  # The highest time of a row, capped at its arrival.
        self.whole_from_ms = 0  # Versions that held before this time may be gone.
        store.keep("versions", self, "head", "tail", "newest_ms", "whole_from_ms")
        self._keep_ms = keep_ms
        self._finds_oldest = finds_oldest
        self._context = context

    def put(self, key: Any, entry: Entry) -> None:
        time_ms, context = entry[0], self._context
        if time_ms > self.newest_ms:
            capped_ms = min(time_ms, context.now_ms) if context.is_live else time_ms
            self.newest_ms = max(self.newest_ms, capped_ms)
        if context.is_substitute:
            self.whole_from_ms = max(self.whole_from_ms, time_ms)
        newest = self.entries.get(key)
        if (newest is None or newest[0] == time_ms) and key not in self._times:
            self.entries[key] = entry
        else:
            self._add(key, time_ms, entry)

    def delete(self, key: Any, time_ms: int) -> None:
        # A deletion with no time of its own is dated by the clock, which says nothing about a file.
        if not self._context.is_live and time_ms == self._context.wall_ms:
            time_ms = self.newest_ms
        self._add(key, time_ms, None)

    def find(self, key: Any, time_ms: int) -> Entry | None:
        """Return the row for a record that `entries` has no row for, or only a later one."""
        if key in self._times:
            since_ms = self._times.at_or_before(key, time_ms)
            entry: Entry | None = self._versions.get((key, since_ms))
            if since_ms <= time_ms:
                return entry
        else:
            entry = self.entries.get(key)
        if entry is not None and self._finds_oldest:
            self._log(time_ms, f"it found the oldest, of {readable(entry[0])}")
            return entry
        if time_ms < self.whole_from_ms or (self._finds_oldest and key in self._times):
            self._log(time_ms, "it found none")
        return None

    def snapshot(self) -> Iterable[object]:
        return [*self.entries.items(), *self._versions.items(), *self._times.snapshot()]

    def _log(self, time_ms: int, outcome: str) -> None:
        cause = f"Its time, {readable(time_ms)}, is before the table's versions that are kept"
        self._context.out_of_order("old", f"{cause}, so {outcome}.")

    def _add(self, key: Any, time_ms: int, entry: Entry | None) -> None:
        times, versions = self._times, self._versions
        newest = self.entries.get(key)
        is_first = key not in times
        if newest is not None and is_first:
            times.add(key, newest[0])
            versions[key, newest[0]] = newest
        is_new = times.add(key, time_ms) or is_first
        if entry is None:
            versions.pop((key, time_ms), None)
        else:
            versions[key, time_ms] = entry
        newest_ms = times.at_or_before(key, FOREVER) if newest is None else newest[0]
        if time_ms >= newest_ms:
            if entry is None:
                self.entries.pop(key, None)
            else:
                self.entries[key] = entry
        if is_new and self._keep_ms is not None and not self._context.bounded:
            self._enqueue(key, time_ms)
            self._expire(self._keep_ms)

    def _enqueue(self, key: Any, time_ms: int) -> None:
        self._changes[self.tail] = [key, time_ms, self._context.now_ms]
        self.tail += 1

    def _expire(self, keep_ms: int) -> None:
        now_ms = self._context.now_ms
        for _ in range(min(_EXPIRIES_PER_CHANGE, self.tail - self.head)):
            key, time_ms, arrived_ms = self._changes[self.head]
            is_recent = now_ms - keep_ms <= arrived_ms <= now_ms
            if is_recent:
                return
            is_due = arrived_ms <= now_ms and time_ms < min(now_ms, self.newest_ms) - keep_ms
            if not is_due and max(time_ms, arrived_ms) <= now_ms:
                return
            del self._changes[self.head]
            self.head += 1
            if is_due:
                self._discard_before(key, time_ms)
            else:  # It is dated ahead of the clock, and must not hold up the changes behind it.
                self._enqueue(key, time_ms)

    def _discard_before(self, key: Any, time_ms: int) -> None:
        if key not in self._times:
            return
        # With no later version, the key needs no history: `entries` has its row, if it has one.
        is_newest = self._times.at_or_before(key, FOREVER) == time_ms
        for since_ms in self._times.pop_before(key, time_ms + is_newest):
            self._versions.pop((key, since_ms), None)
            if since_ms < time_ms:
                self.whole_from_ms = max(self.whole_from_ms, time_ms)
