"""DEDUPLICATE_BY: a record is dropped if its columns were seen within some span of time.

A record is remembered until the span has passed both in stream time and by the clock, so a long
backlog can be sent twice. Over files only stream time counts. A record that is dated a whole span
after its like was first seen is new, however soon it arrives.

If no span was written, a file's record is a repeat for as long as its like is remembered.
"""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator
from itertools import islice
from typing import Any

from tailrace.model.sources import Deduplication
from tailrace.operators.arrivals import Arrivals
from tailrace.operators.base import FOREVER, LAST_TIME_MS, Operator
from tailrace.operators.guard import TimestampGuard
from tailrace.operators.repeated_records import RepeatedRecords
from tailrace.operators.state_store import Serde, StateStore

# Records are rarely later than this. Workers compare only this much of their timelines, which lets
# them agree sooner.
USUAL_DELAY_MS = 120_000
# On disk there may be more entries than fit in memory, so they are swept in steps.
_SWEEP_STEPS = 4096
_ENTRIES_PER_STEP = 16_384
_TIMELINE = Serde(array.tobytes, lambda key, data: array("q", data))


class Deduplicator(Operator):
    """Remembers when each value of the DEDUPLICATE_BY columns was first seen.

    The loop lets a record through if `seen` has no time for it, or a time that has expired.
    """

    __slots__ = (
        "_arrivals",
        "_swept_ms",
        "_unswept",
        "due_ms",
        "for_ms",
        "guard",
        "has_written_span",
        "message",
        "rule",
        "seen",
        "sweep_ms",
        "time_ms",
    )

    def __init__(self, rule: Deduplication, guard: TimestampGuard, store: StateStore) -> None:
        self.rule = rule
        self.for_ms = rule.for_ms
        self.has_written_span = True
        self.guard = guard
        self.message = f"An earlier record had the same {', '.join(rule.columns)}."
        # For each value of the columns, the stream time when it was first seen.
        self.seen = store.map("seen", in_place=False)
        self.time_ms = -1
        self.due_ms = self.sweep_ms = -1
        self._unswept: Iterator[tuple[Any, int]] | None = None
        self._swept_ms = -FOREVER  # The floor of the latest sweep.
        self._arrivals = Arrivals(rule.for_ms, store)
        store.keep("repeats", self, "time_ms", "sweep_ms")

    def suits(self, rule: Deduplication, time_path: tuple[str, ...]) -> bool:
        return rule == self.rule

    def extend(self, for_ms: int) -> None:
        """Remember records for at least this long, whatever DEDUPLICATE_FOR says."""
        if for_ms > self.for_ms:
            self.for_ms = for_ms
            self._arrivals.set_span(for_ms)

    def advance(self, time_ms: int) -> None:
        """Move stream time and drop old entries. An early record does neither."""
        if time_ms <= (cap_ms := self.guard.cap_ms) < self.sweep_ms:  # Only the clock has moved.
            self.time_ms, self.due_ms = time_ms, cap_ms + 1
            return
        if (time_ms := self.guard.capped(time_ms)) <= self.time_ms:
            return
        self.time_ms = time_ms
        if time_ms >= self.sweep_ms:
            # While a backlog races ahead of the clock the floor stands still, and nothing expires.
            if (floor_ms := self._floor_ms()) > self._swept_ms or self._unswept:
                self._swept_ms = floor_ms
                self._sweep(floor_ms)
            self.sweep_ms = time_ms + self.for_ms // (2 * _SWEEP_STEPS if self._unswept else 2)
        self.due_ms = min(self.sweep_ms, cap_ms + 1)

    def recheck(self) -> None:
        self.due_ms = -1

    def has_expired(self, first_ms: int, time_ms: int) -> bool:
        """Say whether a record of some time is new, though its like was seen at `first_ms`."""
        if self.time_ms - first_ms < self.for_ms:
            return False
        by_own_time = self.has_written_span or self.guard.context.is_live
        return (by_own_time and time_ms - first_ms >= self.for_ms) or first_ms <= self._floor_ms()

    def flush(self) -> None:
        self._arrivals.note(self.guard.context.now_ms, self.time_ms)

    def rewind(self) -> bool:
        self.seen.clear()
        self._arrivals.samples, self._swept_ms = (), -FOREVER
        self.time_ms = self.due_ms = self.sweep_ms = -1
        return True

    def snapshot(self) -> Iterator[object]:
        yield self.time_ms
        floor_ms = self.time_ms - self.for_ms
        yield from (entry for entry in self.seen.items() if entry[1] > floor_ms)

    @property
    def memory_ms(self) -> int:
        return self.for_ms

    def _floor_ms(self) -> int:
        """Return the stream time up to which records are forgotten."""
        context, floor_ms = self.guard.context, self.time_ms - self.for_ms
        if context.bounded:
            return floor_ms
        return min(floor_ms, self._arrivals.old_before_ms(context.now_ms) - 1)

    def _sweep(self, floor_ms: int) -> None:
        entries: Collection[tuple[Any, int]] = self.seen.items()
        if not isinstance(self.seen, dict):
            unswept = self._unswept or iter(entries)
            entries = list(islice(unswept, _ENTRIES_PER_STEP))
            self._unswept = unswept if len(entries) == _ENTRIES_PER_STEP else None
        for key in [key for key, first_ms in entries if first_ms <= floor_ms]:
            if self.seen[key] <= floor_ms:  # It may have been seen again since its page was read.
                del self.seen[key]


class TimedDeduplicator(Deduplicator):
    """A smaller and faster deduplicator, for when the event time is one of the columns.

    A *series* is a value of the other columns, such as one device. Its *timeline* is an array with
    three numbers for each record that was later than all before it: the time, the hash of the time
    as it was written (which may be finer than a millisecond), and the stream time. That takes 24
    bytes a record, and a record in time order needs no search.

    The loop appends such records to the timeline itself, and calls `is_new` for all others. Those
    are kept in `seen`, and are never later than the end of their timeline.
    """

    __slots__ = ("_is_on_disk", "column", "saw_old_record", "timelines")

    def __init__(
        self, rule: Deduplication, column: str, guard: TimestampGuard, store: StateStore
    ) -> None:
        super().__init__(rule, guard, store)
        self.column = column  # The column that holds the event time.
        self.saw_old_record = False
        self.timelines = store.map("timelines", serde=_TIMELINE)
        self._is_on_disk = store.is_on_disk
        if store.is_on_disk:  # A timeline would have to be loaded whole, so all move to `seen`.
            for series, timeline in self.timelines.items():
                for at in range(0, len(timeline), 3):
                    self.seen.setdefault((series, timeline[at], timeline[at + 1]), timeline[at + 2])
            store.drop(self.timelines)
            self.timelines = {}

    def suits(self, rule: Deduplication, time_path: tuple[str, ...]) -> bool:
        return rule == self.rule and time_path == (self.column,)

    def rewind(self) -> bool:
        self.timelines.clear()
        return super().rewind()

    def is_new(self, series: Any, time_ms: int, mark: int) -> bool:
        time_ms = min(time_ms, LAST_TIME_MS)  # It must fit 64 bits.
        timeline = self.timelines.get(series)
        if timeline is None and not self._is_on_disk:
            self.timelines[series] = array("q", (time_ms, mark, self.time_ms))
            return True
        if timeline is not None and time_ms > timeline[-3]:
            timeline.extend((time_ms, mark, self.time_ms))
            return True
        first_ms = self.seen.get((series, time_ms, mark))
        if first_ms is None and timeline is not None:
            at = 3 * _count_before(timeline, time_ms)
            if timeline[at] == time_ms and timeline[at + 1] == mark:
                first_ms = timeline[at + 2]
        if first_ms is not None and not self.has_expired(first_ms, time_ms):
            return False
        self.seen[series, time_ms, mark] = self.time_ms
        return True

    def snapshot(self) -> Iterator[object]:
        yield self.time_ms
        floor_ms = self.time_ms - self.for_ms
        # A duplicate has the same time as its original, so old entries matter only to old records.
        # They are left out here, and an old record sets `saw_old_record`.
        oldest_ms = self.time_ms - USUAL_DELAY_MS if self.for_ms > USUAL_DELAY_MS else 0
        for identity, first_ms in self.seen.items():
            if first_ms > floor_ms and identity[1] >= oldest_ms:
                yield identity, first_ms
        for series, timeline in self.timelines.items():
            first = max(_count_expired(timeline, floor_ms), _count_before(timeline, oldest_ms))
            for at in range(3 * first, len(timeline), 3):
                yield (series, timeline[at], timeline[at + 1]), timeline[at + 2]

    @property
    def memory_ms(self) -> int:
        return min(self.for_ms, USUAL_DELAY_MS)

    def _sweep(self, floor_ms: int) -> None:
        super()._sweep(floor_ms)
        needed = {series for series, _, _ in self.seen} if self.timelines else set()
        for series, timeline in list(self.timelines.items()):
            del timeline[: min(3 * _count_expired(timeline, floor_ms), len(timeline) - 3)]
            if timeline[-1] <= floor_ms and series not in needed:
                del self.timelines[series]


def deduplicator_for(
    rule: Deduplication, time_path: tuple[str, ...], guard: TimestampGuard, store: StateStore
) -> Deduplicator | RepeatedRecords:
    """Return the deduplicator that fits a source.

    Timelines are used only in memory. On disk, each commit would write a whole timeline again.
    """
    if rule.series is not None:
        return RepeatedRecords(rule, guard.context, store)
    if len(time_path) == 1 and time_path[0] in rule.columns and not store.is_durable:
        return TimedDeduplicator(rule, time_path[0], guard, store)
    return Deduplicator(rule, guard, store)


def _count_before(timeline: "array[int]", time_ms: int) -> int:
    return bisect_left(memoryview(timeline)[::3], time_ms)


def _count_expired(timeline: "array[int]", floor_ms: int) -> int:
    return bisect_right(memoryview(timeline)[2::3], floor_ms)
