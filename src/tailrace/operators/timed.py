"""What all kinds of window share: a stream time, and the rules for closing and emitting.

Stream time is the highest event time seen, or later if IDLE TIMEOUT has moved it. Where batches are
cut never changes the output.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tailrace.model.windows import Window
from tailrace.operators.base import FOREVER, Accumulator, Operator, Place
from tailrace.operators.grids import grid_of
from tailrace.operators.guard import TimestampGuard
from tailrace.operators.map_series import MapSeries
from tailrace.operators.rollups import each_child
from tailrace.operators.state_store import Map, StateStore

# Takes a windowed table's watermark: windows that start before this time will not change again.
CloseListener = Callable[[int], None]

SAMPLED_KEYS = 1000  # A report on the open windows looks at no more keys than this.


class Rules:
    """The settings and generated functions of one windowed aggregate. All keys share them."""

    # Generated functions, set whenever the query is compiled.
    new: Callable[[], Accumulator]
    merge: Callable[[Accumulator, Accumulator], None]  # Adds the second to the first.
    # Returns a new accumulator, and changes neither of these.
    combine: Callable[[Accumulator, Accumulator], Accumulator]
    # Takes (start, end, key, accumulator) for each row. An empty window has no accumulator.
    emit: Callable[[Iterable[tuple[int, int, Any, Accumulator | None]]], None]
    retract: Callable[[int, int, Any], None]  # Emits the deletion of (start, end, key).

    def __init__(self, window: Window, grace_ms: int, final: bool, guard: TimestampGuard) -> None:
        self.window = window
        self.grace_ms = grace_ms
        self.final = final
        self.guard = guard
        self.grid = grid_of(window)
        # True for a rollup whose time moves when its child windows close, not when rows arrive.
        # Under REVISE FOR: the groups of the closed windows that can still change, by window start.
        self.revisable = MapSeries()
        self.driven = False
        self.child: Window | None = None  # For any other rollup, the window of the rows it reads.
        self.replaces = False  # True for a rollup over windows that still change.
        # True if closing windows may wait for the end of the batch, as no later step could tell.
        self.lazy = False
        self.grows = False  # True if an accumulator grows with its rows, as in COLLECT_LIST.
        # A result depends on stream time, as it carries values forward: see TIME_WEIGHTED_AVG.
        self.carries = False
        self.stream_time_ms = -1  # For such results: that of the windows being given to `emit`.
        self.splits = False  # True if parts of the input can be aggregated apart, then merged.
        self.merges_exactly = False
        self.keeps_time = True  # An accumulator's last field has its newest time, and else -1.
        # Is called before the windows that start before some time are closed.
        self.before_closing: CloseListener | None = None
        self.close_listeners: list[CloseListener] = []
        # Under TIME PER KEY: these take a key and its watermark. Rollups by the same key listen.
        self.key_close_listeners: list[Callable[[Any, int], None]] = []

    def closed_accumulators(self) -> Iterator[tuple[Place, Accumulator]]:
        return self.accumulators_in(self.revisable.between())

    def accumulators_in(
        self, windows: Iterable[tuple[int, Map]]
    ) -> Iterator[tuple[Place, Accumulator]]:
        for start_ms, groups in windows:
            for key in groups:
                group = groups[key]  # It stays in memory while this refers to it.
                if self.replaces:
                    yield from (((start_ms, key, c), acc) for c, acc in each_child(group))
                else:
                    yield (start_ms, key), group

    def closed_snapshot(self) -> Iterator[object]:
        for start_ms, groups in self.revisable.between():
            yield from ((None, start_ms, entry) for entry in groups.items())


class Timed(Operator):
    """A window operator. It holds the windows of all keys that share one stream time."""

    __slots__ = ("due_ms", "key", "newest_ms", "rules", "seen_at_ms", "store")

    def __init__(self, rules: Rules, store: StateStore, key: Any = None) -> None:
        self.rules = rules
        self.store = store
        self.key = key  # Under TIME PER KEY, the one key whose windows these are.
        self.due_ms = -1  # Nothing closes before this stream time.
        # The loop keeps these two up to date only under IDLE TIMEOUT or TIME PER KEY.
        self.newest_ms = -1
        self.seen_at_ms = 0
        store.keep("idle", self, "newest_ms", "seen_at_ms")

    def advance(self, time_ms: int) -> None:
        """Move stream time to at least this time, and close the windows that are then due."""
        raise NotImplementedError

    def pass_time(self, time_ms: int) -> None:
        """Move stream time for a record that WHERE has dropped."""
        if (reached_ms := self.rules.guard.reached(time_ms)) >= 0:
            self.advance(reached_ms)

    def recheck(self) -> None:
        self.due_ms = -1

    def idle(self, now_ms: int) -> int:
        timeout_ms = self.rules.window.idle_timeout_ms
        if timeout_ms is None:
            return FOREVER
        if self.newest_ms < 0:
            return now_ms + timeout_ms
        silence_ms = now_ms - self.seen_at_ms
        if silence_ms < timeout_ms:
            return self.seen_at_ms + timeout_ms
        self.advance(self.newest_ms + silence_ms)
        self.flush()
        return now_ms + max(1, min(timeout_ms, self.next_close_ms() - self.newest_ms - silence_ms))

    def next_close_ms(self) -> int:
        return self.due_ms

    def held_until_ms(self) -> int:
        """Return the stream time at which a window with rows closes next, or else FOREVER."""
        return self.next_close_ms()

    def notify_closed(self, before_ms: int) -> None:
        if self.key is None:
            for listener in self.rules.close_listeners:
                listener(before_ms)
        else:
            for key_listener in self.rules.key_close_listeners:
                key_listener(self.key, before_ms)

    @property
    def memory_ms(self) -> int:
        return self.rules.window.size_ms + self.rules.grace_ms


class Continuous(Timed):
    """Windows whose bounds come from their records, so that stream time itself must be kept.

    The loop sets `time_ms` to any later time below `due_ms`. That is the earlier of `work_ms`, when
    something must be closed, and the first time above the cap.
    """

    __slots__ = ("time_ms", "work_ms")

    def __init__(self, rules: Rules, store: StateStore, key: Any = None) -> None:
        super().__init__(rules, store, key)
        self.time_ms = self.work_ms = -1

    def reach(self, time_ms: int) -> bool:
        """Move stream time for a record at or after `due_ms`, or log it as early."""
        guard = self.rules.guard
        if time_ms <= (cap_ms := guard.cap_ms) and time_ms < self.work_ms:  # The clock has moved.
            self.time_ms = time_ms
            self.due_ms = cap_ms + 1 if cap_ms < self.work_ms else self.work_ms
        elif time_ms > guard.horizon_ms:
            guard.early(time_ms)
            return False
        else:
            self.advance(guard.reached(time_ms))
        return True

    def set_due(self, work_ms: int) -> None:
        self.work_ms, self.due_ms = work_ms, min(work_ms, self.rules.guard.cap_ms + 1)

    def hasten(self, work_ms: int) -> None:
        """Note that something must be closed at this time at the latest."""
        if work_ms < self.work_ms:
            self.work_ms, self.due_ms = work_ms, min(work_ms, self.due_ms)
