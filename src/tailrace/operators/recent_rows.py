"""The rows of one side of a stream join, when its state is in memory.

A join keeps rows for much longer than records that are on time can match them. Take
`WITHIN (0 SECONDS, 1 MINUTE) GRACE PERIOD 10 SECONDS`: a right row is kept for 70 s, but a left
record that is 2 s late matches only right rows of the last 2 s. So only the newest rows are
*unpacked* objects. Older ones are *packed* as bytes, which take an eighth of the memory, and leave
the processor's cache to the others.

A record that could match a packed row has it unpacked first, and from then on rows stay unpacked
for long enough for such a record. So packing never changes a result.

Unpacked rows are in a `RowLog` for as long as that is cheaper, and then in an index by key.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, repeat
from typing import Any

from tailrace.operators.base import FOREVER
from tailrace.operators.packed_rows import PackedRows, Taken, rows_of
from tailrace.operators.row_log import RowLog, Segment
from tailrace.operators.state_store import Map, StateStore
from tailrace.operators.stored_rows import TIME, Entry, listed
from tailrace.operators.timers import Timers

_SWEEPS_PER_RETENTION = 64
_VISITS_PER_RETENTION = 8  # How often a key that keeps getting rows has its old ones taken out.
_KEYS_PER_SWEEP = 512  # A sweep has a fixed cost too, so it waits for about this many new keys.
_FEWEST_PACKED = 256  # Packing does not pay for a side that has fewer keys, or rows in its log.


class RecentRows:
    """In `index`, a key holds one entry, or a list of them in time order.

    Each of its keys is in `new_keys` or has a timer, so that a sweep will visit it.
    """

    __slots__ = (
        "_interval_ms",
        "_keep_ms",
        "_timers",
        "index",
        "log",
        "new_keys",
        "packed",
        "unpacked_ms",
    )

    def __init__(self, index: Map, unpacked_ms: int, keep_ms: int, store: StateStore) -> None:
        """Rows stay unpacked for at least `unpacked_ms`. If that is `keep_ms`, none is packed."""
        self.index, self.unpacked_ms, self._keep_ms = index, unpacked_ms, keep_ms
        self.new_keys: list[Any] = []  # The loop adds each key that it puts in the index.
        self._timers: Timers[list[Any]] = Timers()
        self.log = RowLog() if keep_ms < FOREVER and not store.is_on_disk else None
        self.packed = PackedRows()
        self._interval_ms = 1
        store.count_memory(lambda: (self.log, self.packed.size_bytes))
        if not store.is_durable:  # This passes them on if the state moves to disk.
            store.keep("recent", self, "log", "packed")

    def load(self, rows: Iterator[tuple[Any, Entry]]) -> None:
        for key, entry in rows:
            if self.index.setdefault(key, entry) is not entry:
                self.add(key, entry)
        self.new_keys[:] = self.index

    def start_index(self) -> None:
        log, self.log = self.log, None
        if log is not None:
            self.load(log.items())

    def add(self, key: Any, entry: Entry) -> None:
        """Store one more entry under a key that has some."""
        entries = self.index[key]
        if type(entries) is not list:
            entries = self.index[key] = [entries]
        place = bisect_right(entries, entry.time_ms, key=TIME)
        if not place and self._keep_ms < FOREVER:  # The key's timer may be for a much later row.
            self.new_keys.append(key)
        entries.insert(place, entry)

    def items(self) -> Iterator[tuple[Any, Entry]]:
        """Yield every row. Those with the same key and time come in the order of their arrival."""
        yield from self.packed.items()
        yield from self.log.items() if self.log else ()
        for key, entries in self.index.items():
            yield from zip(repeat(key), listed(entries))

    def sweep(self, newest_ms: int, time_ms: int) -> int:
        """Pack the rows that need no index at `time_ms`, and forget those that are not kept.

        `newest_ms` is the side's newest time so far. Return how long to wait for the next sweep.
        """
        floor_ms, log = time_ms - self._keep_ms, self.log
        self._pace(len(log.keys if log else self.new_keys))
        count = len(log.keys) * len(log.segments) if log else len(self.index)  # About.
        is_large = self.packed.chunks or count >= _FEWEST_PACKED
        before_ms = time_ms - self.unpacked_ms if is_large else floor_ms
        for taken in self._take_old(newest_ms, before_ms):
            if before_ms > floor_ms and not self.packed.add(taken, before_ms):
                self._put_back(rows_of(taken), before_ms)
                self.unpacked_ms = self._keep_ms
                break
        self.packed.forget_before(floor_ms)
        return self._interval_ms

    def unpack(self, age_ms: int, time_ms: int) -> None:
        """Have the rows of up to this age unpacked, now and from now on."""
        self.unpacked_ms = min(age_ms * 9 // 8 + 1, self._keep_ms)
        for rows, before_ms in self.packed.take_from(time_ms - self.unpacked_ms):
            self._put_back(rows, before_ms)

    def _pace(self, new_count: int) -> None:
        filling_ms = self._interval_ms * _KEYS_PER_SWEEP // max(new_count, _KEYS_PER_SWEEP // 4)
        filling_ms = min(filling_ms * _SWEEPS_PER_RETENTION, self._keep_ms)
        self._interval_ms = max(self.unpacked_ms, filling_ms) // _SWEEPS_PER_RETENTION or 1

    def _take_old(self, newest_ms: int, before_ms: int) -> Iterator[Taken]:
        if self.log:
            self.log.seal(newest_ms)
            while (segments := self.log.segments) and segments[0].newest_ms < before_ms:
                _, keys, entries = segments.popleft()
                yield keys, entries, [], []
            return
        if self.new_keys:
            self._timers.add(newest_ms, self.new_keys.copy())
            self.new_keys.clear()
        for _, lists in self._timers.before(before_ms):
            yield self._take(list(chain.from_iterable(lists)), before_ms)

    def _take(self, keys: list[Any], before_ms: int) -> Taken:
        """Take old rows of some keys out of the index, and set timers for those that have more."""
        index, step_ms = self.index, self.unpacked_ms // _VISITS_PER_RETENTION
        found = list(map(index.pop, keys, repeat(None)))
        with suppress(AttributeError):  # Some key has several rows, or none.
            if max(map(TIME, found)) < before_ms:
                return keys, found, [], []
        taken: Taken = [], [], [], []
        lone_keys, lone, list_keys, lists = taken
        again, overdue_ms, next_ms = [], before_ms - step_ms, before_ms + step_ms
        for key, entries in zip(keys, found, strict=True):
            if type(entries) is list:
                if entries[-1].time_ms < before_ms:
                    list_keys.append(key)
                    lists.append(entries)
                    continue
                if entries[0].time_ms < overdue_ms:
                    count = bisect_left(entries, before_ms, key=TIME)
                    list_keys.append(key)
                    lists.append(entries[:count])
                    del entries[:count]
                oldest_ms = entries[0].time_ms
            elif entries is None:
                continue
            elif (oldest_ms := entries.time_ms) < before_ms:
                lone_keys.append(key)
                lone.append(entries)
                continue
            index[key] = entries
            if oldest_ms <= next_ms:
                again.append(key)
            else:
                self._timers.add(oldest_ms, [key])
        if again:
            self._timers.add(next_ms, again)
        return taken

    def _put_back(self, rows: Iterable[tuple[Any, Entry]], before_ms: int) -> None:
        """Take back rows that arrived before any unpacked row of the same key and time."""
        if self.log:
            keys, entries = map(list, zip(*rows, strict=True))
            self.log.segments.appendleft(Segment(before_ms - 1, keys, entries))
            return
        index, by_key = self.index, defaultdict[Any, list[Entry]](list)
        for key, entry in rows:
            by_key[key].append(entry)
        for key, entries in by_key.items():
            entries = sorted(entries + listed(index.get(key, [])), key=TIME)
            index[key] = entries if len(entries) > 1 else entries[0]
        self._timers.add(before_ms, list(by_key))
