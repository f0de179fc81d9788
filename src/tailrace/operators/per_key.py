"""TIME PER KEY: each key has its own stream time and its own windows.

A key is forgotten once its newest record is more than a week behind the newest of all keys. Its
windows are closed then. A later record that is just as far behind is late, and does not bring the
key back.
"""

from collections.abc import Callable, Iterator, MutableMapping
from itertools import groupby
from typing import Any

from tailrace.model.windows import DAY_MS, Window
from tailrace.operators.base import FOREVER, Accumulator, Operator, Place
from tailrace.operators.memory_store import KeyedState
from tailrace.operators.state_store import Serde, StateStore
from tailrace.operators.timed import Rules, Timed
from tailrace.operators.timers import Timers

KEY_TIMEOUT_MS = 7 * DAY_MS
# The newest time of all keys is tracked in steps of this size.
_STEP_MS = 60_000


def longest_lag_ms(window: Window) -> int:
    """Return how much older than the newest of such windows one can be when it closes."""
    return KEY_TIMEOUT_MS + 3 * window.size_ms + (window.grace_ms or 0) + 2 * _STEP_MS


class PerKey(Operator):
    """Holds a window operator for each key.

    The loop looks a key up in `timed`. It calls `find` only if the key is new or the record's time
    has reached `due_ms`.
    """

    def __init__(
        self, rules: Rules, store: StateStore, make: Callable[[Rules, StateStore, Any], Timed]
    ) -> None:
        self.rules = rules
        self.due_ms = self._next_step_ms = -1
        self.floor_ms = -FOREVER  # Keys behind this time are forgotten.
        # The clock at the last call of `idle`. The loop applies IDLE TIMEOUT up to this time before
        # it handles a silent key's next record.
        self.ticked_ms = 0
        store.keep("keys", self, "floor_ms", "ticked_ms")
        serde = Serde(
            lambda timed: timed.store.pack(timed),
            lambda key, data: make(rules, KeyedState(data), key),
        )
        self.timed: MutableMapping[Any, Timed] = store.map("timed", serde=serde)
        self._make: Callable[[Any], Timed] = lambda key: make(rules, KeyedState(), key)
        self._store = store
        self.has_many_targets = getattr(make, "has_many_targets", False)
        # A rollup must still know a silent key when that key's last child window comes.
        timeout_ms = longest_lag_ms(rules.child) if rules.child else KEY_TIMEOUT_MS
        self._timeout_ms = max(timeout_ms, rules.grace_ms)
        self._by_time = store.timers()  # When to check each key's age.
        self._by_clock = store.timers()  # When to apply IDLE TIMEOUT to it.
        for timed in self.timed.values():
            self._watch(timed, timed.newest_ms)

    def find(self, key: Any, time_ms: int, is_dropped: bool = False) -> Timed | None:
        """Return the windows of a record's key. If it has none, log it, unless WHERE dropped it."""
        guard = self.rules.guard
        is_usual = time_ms <= (cap_ms := guard.cap_ms) < self._next_step_ms
        if is_usual and (timed := self.timed.get(key)) is not None:  # Only the clock has moved.
            self.due_ms = cap_ms + 1
            return timed
        if time_ms > guard.horizon_ms:
            if not is_dropped:
                guard.early(time_ms)
            return None
        reached_ms = guard.reached(time_ms)
        if time_ms >= self.due_ms:
            step_ms = reached_ms - reached_ms % _STEP_MS
            self._next_step_ms = step_ms + _STEP_MS
            self.due_ms = min(self._next_step_ms, cap_ms + 1)
            if not self.rules.driven:
                self.advance(step_ms - self._timeout_ms)
        if (timed := self.timed.get(key)) is not None:
            if reached_ms < time_ms:
                timed.recheck()
            return timed
        if time_ms < self.floor_ms - self.rules.window.revisable_ms:
            if not is_dropped:
                guard.late(time_ms, "that is more than a week behind the newest key")
            return None
        timed = self.timed[key] = self._make(key)
        self._watch(timed, reached_ms)
        return timed

    def recheck(self) -> None:
        self.due_ms = -1  # Then every record above the cap reaches `find`, which tells its key.

    def _watch(self, timed: Timed, time_ms: int) -> None:
        self._by_time.add(time_ms, timed.key)
        if self.rules.window.idle_timeout_ms is not None:
            self._by_clock.add(self.rules.guard.context.steady_ms, timed.key)

    def advance(self, floor_ms: int) -> None:
        """Forget the keys that are behind a time."""
        if floor_ms <= self.floor_ms:
            return
        self.floor_ms = floor_ms
        window, grace_ms = self.rules.window, self.rules.grace_ms
        # A key is forgotten only once all its windows have ended, so that none can be opened a
        # second time.
        behind_ms = floor_ms - window.size_ms
        fills_ms = 0 if window.fill_for_ms is None else window.fill_for_ms + window.size_ms
        stays_ms = max(fills_ms, window.revisable_ms)
        for key in self._take_due(self._by_time, behind_ms):
            timed = self.timed[key]
            if timed.newest_ms >= behind_ms:
                self._by_time.add(timed.newest_ms, key)
                continue
            timed.advance(floor_ms + grace_ms)
            if timed.newest_ms + stays_ms >= behind_ms:
                self._by_time.add(behind_ms, key)
            else:
                self.timed.pop(key).finish()
        closed_ms = behind_ms - window.size_ms - grace_ms
        self.rules.revisable.drop_before(closed_ms - window.revisable_ms)
        for listener in self.rules.close_listeners:
            listener(closed_ms)

    def advance_key(self, key: Any, time_ms: int) -> None:
        if key in self.timed:
            self.timed[key].advance(time_ms)

    def idle(self, now_ms: int) -> int:
        if self.rules.window.idle_timeout_ms is not None:
            self.ticked_ms = now_ms
        for key in self._take_due(self._by_clock, now_ms + 1):
            if (timed := self.timed.get(key)) is not None:
                self._by_clock.add(timed.idle(now_ms), key)
        return self._by_clock.next_ms

    def _take_due(self, timers: Timers[Any], limit_ms: int) -> Iterator[Any]:
        """Return, in order and once each, the keys that have a timer before some time."""
        due = (key for _, keys in timers.before(limit_ms) for key in keys)
        return (key for key, _ in groupby(self._store.in_order(due)))

    def finish(self) -> None:
        for key in self._store.in_order(self.timed):
            self.timed[key].finish()

    def accumulators(self) -> Iterator[tuple[Place, Accumulator]]:
        for key in self.timed:
            timed = self.timed[key]  # It stays in memory while this refers to it.
            yield from timed.accumulators()
        yield from self.rules.closed_accumulators()

    def snapshot(self) -> Iterator[object]:
        yield self.floor_ms
        yield from self.rules.closed_snapshot()
        for key, timed in self.timed.items():
            yield key, timed.newest_ms
            for entry in timed.snapshot():
                yield key, None, entry

    @property
    def memory_ms(self) -> int:
        return self._make(None).memory_ms
