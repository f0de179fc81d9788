"""The rows of one side of a stream join, when its state is in memory.

A join keeps rows for much longer than records that are on time can match them. Take
`WITHIN (0 SECONDS, 1 MINUTE) GRACE PERIOD 10 SECONDS`: a right row is kept for 70 s, but a left
record that is 2 s late matches only right rows of the last 2 s. So only the newest rows are
*indexed* by key. Older ones are *packed* as bytes, which take an eighth of the memory, and leave
the processor's cache to the others.

A record that could match a packed row has it unpacked first, and from then on rows stay indexed for
long enough for such a record. So packing never changes a result.
"""

from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import chain, repeat
from typing import Any

from msgspec import Struct, msgpack

from tailrace.model.keys import freeze
from tailrace.operators.base import FOREVER
from tailrace.operators.state_store import Map, StateStore
from tailrace.operators.stored_rows import TIME, Entry
from tailrace.operators.timers import Timers

_SWEEPS_PER_RETENTION = 64
_VISITS_PER_RETENTION = 8  # How often a key that keeps getting rows has its old ones taken out.
_KEYS_PER_SWEEP = 256  # A sweep has a fixed cost too, so it waits for about this many new keys.
_FEWEST_PACKED_KEYS = 256  # Packing does not pay for a side that is small.
_BYTES_PER_VALUE = 40  # What a value takes once it is unpacked, beyond its packed bytes.

# Rows that a sweep has taken out: keys that had one row, those rows, other keys, and their lists.
Taken = tuple[list[Any], list[Any], list[Any], list[list[Entry]]]

_encode = msgpack.Encoder().encode


class Chunk(Struct, gc=False):
    """The packed rows of one sweep."""

    before_ms: int  # They are all older than this.
    kind: type[Entry]
    data: bytes
    unpacked_bytes: int

    def items(self) -> Iterator[tuple[Any, list[Entry]]]:
        lone_keys, lone, keys, lists = _decoder(self.kind).decode(self.data)
        yield from ((freeze(key), [entry]) for key, entry in zip(lone_keys, lone, strict=True))
        yield from zip(map(freeze, keys), lists, strict=True)


@cache
def _decoder(kind: Any) -> "msgpack.Decoder[Taken]":
    return msgpack.Decoder(tuple[list[Any], list[kind], list[Any], list[list[kind]]])


class RecentRows:
    """In `index`, a key holds one entry, or a list of them in time order.

    Each of its keys is in `new_keys` or has a timer, so that a sweep will visit it.
    """

    __slots__ = (
        "_interval_ms",
        "_keep_ms",
        "_timers",
        "index",
        "indexed_ms",
        "new_keys",
        "packed",
        "packed_bytes",
    )

    def __init__(self, index: Map, indexed_ms: int, keep_ms: int, store: StateStore) -> None:
        """Rows stay indexed for at least `indexed_ms`. If that is `keep_ms`, none is packed."""
        self.index, self.indexed_ms, self._keep_ms = index, indexed_ms, keep_ms
        self.new_keys: list[Any] = []  # The loop adds each key that it puts in the index.
        self._timers: Timers[list[Any]] = Timers()
        self.packed: deque[Chunk] = deque()
        self.packed_bytes = 0  # As if unpacked, because one record can have them all unpacked.
        self._interval_ms = 1
        store.count_memory(lambda: self.packed_bytes)
        if not store.is_durable:  # This passes them on if the state moves to disk.
            store.keep("recent", self, "packed")

    @property
    def packed_before_ms(self) -> int:
        """No row of this time or later is packed."""
        return self.packed[-1].before_ms if self.packed else -FOREVER

    def load(self, rows: Iterator[tuple[Any, Entry]]) -> None:
        for key, entry in rows:
            if self.index.setdefault(key, entry) is not entry:
                self.add(key, entry)
        self.new_keys[:] = self.index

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
        indexed = ((key, _listed(entries)) for key, entries in self.index.items())
        for key, entries in chain(*(chunk.items() for chunk in self.packed), indexed):
            yield from zip(repeat(key), entries)

    def sweep(self, newest_ms: int, time_ms: int) -> int:
        """Pack the rows that need no index at `time_ms`, and forget those that are not kept.

        `newest_ms` is the side's newest time so far. Return how long to wait for the next sweep.
        """
        new, floor_ms = self.new_keys, time_ms - self._keep_ms
        filling_ms = self._interval_ms * _KEYS_PER_SWEEP // max(len(new), _KEYS_PER_SWEEP // 4)
        filling_ms = min(filling_ms * _SWEEPS_PER_RETENTION, self._keep_ms)
        self._interval_ms = max(self.indexed_ms, filling_ms) // _SWEEPS_PER_RETENTION or 1
        if new:
            self._timers.add(newest_ms, new.copy())
            new.clear()
        is_large = self.packed or len(self.index) >= _FEWEST_PACKED_KEYS
        before_ms = time_ms - self.indexed_ms if is_large else floor_ms
        for _, lists in self._timers.before(before_ms):
            for keys in lists:
                taken = self._take(keys, before_ms)
                if before_ms > floor_ms:
                    self._pack(taken, before_ms)
        while self.packed and self.packed[0].before_ms <= floor_ms:
            self.packed_bytes -= self.packed.popleft().unpacked_bytes
        return self._interval_ms

    def unpack(self, low_ms: int, time_ms: int) -> None:
        """Index all rows from `low_ms` on, and keep rows of that age indexed from now on."""
        self.indexed_ms = min(max(time_ms - low_ms, self.indexed_ms) * 9 // 8 + 1, self._keep_ms)
        while self.packed_before_ms > time_ms - self.indexed_ms:
            chunk = self.packed.pop()
            self.packed_bytes -= chunk.unpacked_bytes
            self._put_back(chunk.items(), chunk.before_ms)

    def _take(self, keys: list[Any], before_ms: int) -> Taken:
        """Take old rows of some keys out of the index, and set timers for those that have more."""
        index, step_ms = self.index, self.indexed_ms // _VISITS_PER_RETENTION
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

    def _pack(self, taken: Taken, before_ms: int) -> None:
        lone_keys, lone, keys, lists = taken
        if not (lone or lists):
            return
        try:
            data = _encode(taken)
        except (OverflowError, UnicodeError):  # An integer of over 64 bits, or half a character.
            rows = zip(chain(lone_keys, keys), map(_listed, chain(lone, lists)), strict=True)
            self._put_back(rows, before_ms)
            self.indexed_ms = self._keep_ms
            return
        kind = type(lone[0] if lone else lists[0][0])
        values = (len(lone) + sum(map(len, lists))) * (len(kind.__struct_fields__) + 1)
        before_ms = max(before_ms, self.packed_before_ms)
        self.packed.append(Chunk(before_ms, kind, data, len(data) + values * _BYTES_PER_VALUE))
        self.packed_bytes += self.packed[-1].unpacked_bytes

    def _put_back(self, rows: Iterable[tuple[Any, list[Entry]]], before_ms: int) -> None:
        """Index rows again. They arrived before any indexed row of the same key and time."""
        index, keys = self.index, []
        for key, entries in rows:
            if key in index:
                entries = sorted(entries + _listed(index[key]), key=TIME)
            index[key] = entries if len(entries) > 1 else entries[0]
            keys.append(key)
        self._timers.add(before_ms, keys)


def _listed(entries: Any) -> list[Entry]:
    return entries if type(entries) is list else [entries]
