"""DEDUPLICATE_BY: a record is dropped if its columns were seen within some stream time."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator
from itertools import islice
from typing import Any

from tailrace.model.sources import Deduplication
from tailrace.operators.base import LAST_TIME_MS, Gate, Operator
from tailrace.operators.state_store import Shelf

# How late a record usually is, at most. Workers compare only this much of their trails.
REACH_MS = 120_000
# On disk there may be more entries than fit in memory, so they are swept in steps.
_SWEEP_STEPS = 4096
_ENTRIES_PER_STEP = 16_384


class Repeats(Operator):
    """The loop lets a record through if `seen` has no time for it, or one at least `for_ms` old."""

    __slots__ = (
        "_unswept",
        "due_ms",
        "for_ms",
        "gate",
        "message",
        "rule",
        "seen",
        "sweep_ms",
        "time_ms",
    )

    def __init__(self, rule: Deduplication, gate: Gate, shelf: Shelf) -> None:
        self.rule = rule
        self.for_ms = rule.for_ms
        self.gate = gate
        self.message = f"An earlier record had the same {', '.join(rule.columns)}."
        self.seen = shelf.map("seen", in_place=False)  # The stream time of each first sight.
        self.time_ms = -1
        self.due_ms = self.sweep_ms = -1
        self._unswept: Iterator[tuple[Any, int]] | None = None
        shelf.keep("repeats", self, "time_ms", "sweep_ms")

    def suits(self, rule: Deduplication, time_path: tuple[str, ...]) -> bool:
        return rule == self.rule

    def advance(self, time_ms: int) -> None:
        """Move stream time and drop old entries. A record dated far ahead does neither."""
        horizon_ms = self.gate.horizon_ms
        if time_ms > horizon_ms:
            return
        self.time_ms = time_ms
        if time_ms >= self.sweep_ms:
            self._sweep(time_ms - self.for_ms)
            self.sweep_ms = time_ms + self.for_ms // (2 * _SWEEP_STEPS if self._unswept else 2)
        self.due_ms = min(self.sweep_ms, horizon_ms)

    def rewind(self) -> bool:
        self.seen.clear()
        self.time_ms = self.due_ms = self.sweep_ms = -1
        return True

    def snapshot(self) -> Iterator[object]:
        yield self.time_ms
        floor_ms = self.time_ms - self.for_ms
        yield from (entry for entry in self.seen.items() if entry[1] > floor_ms)

    @property
    def memory_ms(self) -> int:
        return self.for_ms

    def _sweep(self, floor_ms: int) -> None:
        entries: Collection[tuple[Any, int]] = self.seen.items()
        if not isinstance(self.seen, dict):
            unswept = self._unswept or iter(entries)
            entries = list(islice(unswept, _ENTRIES_PER_STEP))
            self._unswept = unswept if len(entries) == _ENTRIES_PER_STEP else None
        for key in [key for key, first_ms in entries if first_ms <= floor_ms]:
            if self.seen[key] <= floor_ms:  # It may have been seen again since its page was read.
                del self.seen[key]


class TimedRepeats(Repeats):
    """In memory, when the time is one of the columns: 24 bytes a record, and no search.

    A *series* is a value of the other columns. Its *trail* has three numbers for each record that
    was later than all before it: the time, the hash of the time as it was written (which may be
    finer than a millisecond), and the stream time. The loop adds to a trail itself, and asks
    `is_new` about all other records. Those are kept in `seen`, and are never after their trail.
    """

    __slots__ = ("column", "has_outreached", "trails")

    def __init__(self, rule: Deduplication, column: str, gate: Gate, shelf: Shelf) -> None:
        super().__init__(rule, gate, shelf)
        self.column = column  # That of the time.
        self.has_outreached = False
        self.trails: dict[Any, array[int]] = {}

    def suits(self, rule: Deduplication, time_path: tuple[str, ...]) -> bool:
        return rule == self.rule and time_path == (self.column,)

    def rewind(self) -> bool:
        self.trails.clear()
        return super().rewind()

    def is_new(self, series: Any, time_ms: int, mark: int) -> bool:
        time_ms = min(time_ms, LAST_TIME_MS)  # It must fit 64 bits.
        trail = self.trails.get(series)
        if trail is None:
            self.trails[series] = array("q", (time_ms, mark, self.time_ms))
            return True
        if time_ms > trail[-3]:
            trail.extend((time_ms, mark, self.time_ms))
            return True
        first_ms = self.seen.get((series, time_ms, mark))
        if first_ms is None:
            at = 3 * _count_before(trail, time_ms)
            if trail[at] == time_ms and trail[at + 1] == mark:
                first_ms = trail[at + 2]
        if first_ms is not None and self.time_ms - first_ms < self.for_ms:
            return False
        self.seen[series, time_ms, mark] = self.time_ms
        return True

    def snapshot(self) -> Iterator[object]:
        yield self.time_ms
        floor_ms = self.time_ms - self.for_ms
        # Only a record with the same time can repeat one, and an old one sets `has_outreached`.
        oldest_ms = self.time_ms - REACH_MS if self.for_ms > REACH_MS else 0
        for identity, first_ms in self.seen.items():
            if first_ms > floor_ms and identity[1] >= oldest_ms:
                yield identity, first_ms
        for series, trail in self.trails.items():
            first = max(_count_expired(trail, floor_ms), _count_before(trail, oldest_ms))
            for at in range(3 * first, len(trail), 3):
                yield (series, trail[at], trail[at + 1]), trail[at + 2]

    @property
    def memory_ms(self) -> int:
        return min(self.for_ms, REACH_MS)

    def _sweep(self, floor_ms: int) -> None:
        super()._sweep(floor_ms)
        needed = {series for series, _, _ in self.seen}
        for series, trail in list(self.trails.items()):
            del trail[: min(3 * _count_expired(trail, floor_ms), len(trail) - 3)]
            if trail[-1] <= floor_ms and series not in needed:
                del self.trails[series]


def repeats_for(
    rule: Deduplication, time_path: tuple[str, ...], gate: Gate, shelf: Shelf
) -> Repeats:
    """On disk, a whole trail would be written again at each commit."""
    if len(time_path) == 1 and time_path[0] in rule.columns and not shelf.is_lasting:
        return TimedRepeats(rule, time_path[0], gate, shelf)
    return Repeats(rule, gate, shelf)


def _count_before(trail: "array[int]", time_ms: int) -> int:
    return bisect_left(memoryview(trail)[::3], time_ms)


def _count_expired(trail: "array[int]", floor_ms: int) -> int:
    return bisect_right(memoryview(trail)[2::3], floor_ms)
