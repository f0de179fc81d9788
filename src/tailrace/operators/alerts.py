"""An alert over many keys: which timeline a record belongs to, and when time alone fires one.

Live, a key's time is that of its newest record, plus the silence since. Over files it is the time
of the record that is being read, whatever its key. `episodes` has the rules for one key.

A record that is older than its key's newest changes no live episode. But if it falls into a gap in
that key's records, it is a part of a backlog, and the episodes in that gap are told as past. Each
gap is read forward only, so a backlog that is sent twice is told once.
"""

from collections.abc import Callable, Iterable
from typing import Any

from msgspec import Struct

from tailrace.model.keys import in_order
from tailrace.operators.ahead import RecordsAhead
from tailrace.operators.base import FOREVER, Context, Operator
from tailrace.operators.episodes import Change, Gap, Reading, Timeline, Values
from tailrace.operators.guard import TimestampGuard
from tailrace.operators.state_store import StateStore, serde_of
from tailrace.operators.timers import Deadlines

PAST_AFTER_MS = 60_000
_SHORTEST_GAP_MS = 60_000
SHORTEST_LATE_GAP_MS = 3_600_000  # Between two records that are themselves a backlog.
_MOST_GAPS = 8  # For each key. The longest stay, and the newest.
_GAP_KEPT_MS = 30 * 86_400_000
_BACKLOG_ENDS_AFTER_MS = 60_000


class KeyState(Timeline, array_like=True):
    seen_ms: int = 0  # The steady time at which its newest record came.
    arrived_ms: int = 0  # The same by the wall clock. The loop keeps it only for silence.
    is_live: bool = True  # False if that record was in a file.
    is_usual: bool = True  # It does not fire, and no gap waits for a record that clears.
    gaps: tuple[Gap, ...] = ()


class Rule(Struct, frozen=True):
    for_ms: int
    is_silence: bool
    past_after_ms: int
    condition: str  # It tells one WHEN from another.

    @property
    def gap_ms(self) -> int:
        """The least time between two records of a key that is a gap."""
        return max(self.for_ms, _SHORTEST_GAP_MS)


class Alerts(Operator):
    """The generated loop handles a record that only moves its key's time, and else calls `take`."""

    emit: Callable[[Any, Change], None]
    rule: Rule

    def __init__(self, context: Context, store: StateStore) -> None:
        self.states = store.map("keys", serde=serde_of(KeyState))
        self.due_ms = 0  # A record of a file with this time or more must call `advance`.
        self.condition = ""  # The one that the states are about.
        store.keep("rule", self, "condition")
        self._context, self._ahead = context, RecordsAhead(context, store)
        self._waiting = store.map("waiting", in_place=False)  # The keys that time can change.
        # The keys whose timers are yet to be set, and the earliest time at which one is due.
        self._unarmed: set[Any] = set()
        self._unarmed_ms = 0
        self._by_time = Deadlines(store.timers(), store.scratch(in_place=False))
        self._by_clock = Deadlines(store.timers(), store.scratch(in_place=False))

    def follow(self, rule: Rule, guard: TimestampGuard) -> None:
        """Set the rule, which CREATE OR REPLACE can change."""
        if getattr(self, "rule", None) != rule:
            self._unarmed, self._unarmed_ms, self.due_ms = set(self._waiting), 0, 0
        if self.condition != rule.condition:  # What has held so far is not what is asked now.
            for state in filter(None, map(self.states.get, list(self._waiting))):
                state.since_ms = state.since_ms if state.fired_ms is not None else None
        self.rule, self.condition, self._guard = rule, rule.condition, guard

    def take(
        self, key: Any, time_ms: int, holds: bool | None, clears: bool | None, values: Values
    ) -> None:
        if (capped_ms := self._guard.capped(time_ms)) < 0:
            self._guard.early(time_ms)
            return
        is_untimed = capped_ms < time_ms and self._guard.is_ahead_in_backlog(time_ms)
        if is_untimed and self._ahead.keeps(key, [holds, clears, values]):
            if state := self.states.get(key):
                state.is_usual = False
            return
        if self._ahead.key_count:
            state = self.states.get(key) if capped_ms == time_ms else None
            for at_ms, record in self._ahead.before(
                key, state.newest_ms if state else None, capped_ms
            ):
                self._take(key, at_ms, at_ms, *record)
        self._take(key, time_ms, capped_ms, holds, clears, values)

    def _take(
        self,
        key: Any,
        time_ms: int,
        capped_ms: int,
        holds: bool | None,
        clears: bool | None,
        values: Values,
    ) -> None:
        context, rule = self._context, self.rule
        is_late = context.is_live and context.now_ms - time_ms > rule.past_after_ms
        reading, state = Reading(capped_ms, holds, clears, values, is_late), self.states.get(key)
        if state is None:
            state = self.states[key] = KeyState(0)
        elif capped_ms < state.newest_ms <= self._guard.cap_ms:  # Else the clock was set back.
            self._take_older(key, state, reading)
            return
        gap_ms = max(rule.gap_ms, SHORTEST_LATE_GAP_MS) if is_late else rule.gap_ms
        if capped_ms - state.newest_ms >= gap_ms and context.is_live and not rule.is_silence:
            _note_gap(state, reading)
        self._note_arrival(state, capped_ms)
        changes = list(state.take(reading, rule.for_ms, is_silence=rule.is_silence))
        for gap in state.gaps if reading.ends else ():
            gap.cleared = gap.cleared or reading
        self._watch(key, state)
        for change in changes:
            self.emit(key, change)

    def hold(self, key: Any, state: KeyState, time_ms: int, values: Values) -> None:
        """Do what `take` would for a key's next record, if its condition holds and is not due."""
        context, rule = self._context, self.rule
        if state.since_ms is None:
            state.since_ms, self._waiting[key] = time_ms, True
            state.seen_ms = context.steady_ms
        elif time_ms > state.newest_ms:
            state.seen_ms = context.steady_ms
        state.newest_ms, state.values = time_ms, values
        state.is_live = is_live = context.is_live
        state.is_late = is_live and context.now_ms - time_ms > rule.past_after_ms
        self._set_later(key, state.since_ms + rule.for_ms)

    def delete(self, key: Any, time_ms: int) -> None:
        """A table's row was deleted, which ends its episode."""
        self._ahead.before(key, None, time_ms)
        if (state := self.states.pop(key, None)) is not None:
            self._waiting.pop(key, None)
            if state.fired_ms is not None:
                reading = Reading(self._guard.capped(time_ms), False, True, state.values, False)
                self.emit(key, state.resolve(reading))

    def advance(self, time_ms: int) -> None:
        """Move the time of the keys whose newest record was in a file."""
        if (time_ms := self._guard.reached(time_ms)) >= 0:
            if time_ms >= self._unarmed_ms:
                self._arm()
            self._fire_by_time(self._by_time.due(time_ms), time_ms, even_live=False)
            self.due_ms = min(self._by_time.next_ms, self._unarmed_ms)

    def idle(self, now_ms: int) -> int:
        self._take_ahead()
        self._arm()
        changes: list[tuple[Any, Change]] = []
        for key in self._by_clock.due(now_ms):
            if (state := self.states.get(key)) is None:
                continue
            if self._fires_at_ms(state) <= now_ms:
                changes.append((key, state.fire(self.rule.for_ms, is_past=state.is_late)))
            for gap in state.gaps:
                if _closes_at_ms(gap) <= now_ms:
                    changes += ((key, change) for change in gap.close(self.rule.for_ms))
            self._watch(key, state)
        self._emit_in_order(changes)
        return FOREVER

    def finish(self) -> None:
        """Time ends at the last record of any key."""
        self._take_ahead()
        end_ms = max((state.newest_ms for state in self.states.values()), default=0)
        self._fire_by_time(in_order(list(self._waiting)), end_ms, even_live=True)

    def _take_ahead(self) -> None:
        for key, record in self._ahead.rest():
            self._take(key, self._context.now_ms, self._context.now_ms, *record)

    def _note_arrival(self, state: KeyState, time_ms: int) -> None:
        context, rule = self._context, self.rule
        if rule.is_silence and context.is_live and state.is_live and state.fired_ms is None:
            # Where the steady time has stood still, nothing could have arrived.
            deaf_ms = context.now_ms - state.arrived_ms - (context.steady_ms - state.seen_ms)
            if time_ms - state.newest_ms - max(deaf_ms, 0) < rule.for_ms:
                state.since_ms = None
        # If a device's clock has stuck, its records do not hold the key's time still.
        if rule.is_silence or state.since_ms is None or time_ms > state.newest_ms:
            state.seen_ms = context.steady_ms
        state.arrived_ms, state.is_live = context.now_ms, context.is_live

    def _take_older(self, key: Any, state: KeyState, reading: Reading) -> None:
        self._guard.late(reading.time_ms, "its key has a newer one, so no live episode changes")
        for gap in state.gaps if reading.is_late else ():
            if gap.timeline.newest_ms < reading.time_ms < gap.end.time_ms:
                gap.seen_ms = self._context.steady_ms
                changes = list(gap.timeline.take(reading, self.rule.for_ms, is_silence=False))
                self._watch(key, state)
                self._emit_in_order([(key, change) for change in changes])

    def _fire_by_time(self, keys: Iterable[Any], time_ms: int, *, even_live: bool) -> None:
        changes, for_ms = [], self.rule.for_ms
        for key in keys:
            if (state := self.states.get(key)) is not None and (even_live or not state.is_live):
                if (due_ms := state.due_ms(for_ms)) is not None and due_ms <= time_ms:
                    changes.append((key, state.fire(for_ms, is_past=state.is_late)))
                self._watch(key, state)
        self._emit_in_order(changes)

    def _emit_in_order(self, changes: list[tuple[Any, Change]]) -> None:
        for key, change in sorted(changes, key=lambda each: each[1].at_ms):
            self.emit(key, change)

    def _watch(self, key: Any, state: KeyState) -> None:
        """Note whether time alone can change a key, and whether the loop may handle it."""
        state.is_usual = state.fired_ms is None and all(gap.cleared for gap in state.gaps)
        if (due_ms := state.due_ms(self.rule.for_ms)) is None and not _has_open_gap(state):
            self._waiting.pop(key, None)
            return
        if key not in self._waiting:
            self._waiting[key] = True
        self._set_later(key, FOREVER if due_ms is None else due_ms)

    def _set_later(self, key: Any, due_ms: int) -> None:
        """Most conditions stop holding before they are due, and then never cost a timer."""
        self._unarmed.add(key)
        if due_ms < self._unarmed_ms:
            self._unarmed_ms, self.due_ms = due_ms, min(due_ms, self.due_ms)

    def _arm(self) -> None:
        self._unarmed_ms = FOREVER
        while self._unarmed:
            state = self.states.get(key := self._unarmed.pop()) or KeyState(0)
            if (due_ms := state.due_ms(self.rule.for_ms)) is None and not _has_open_gap(state):
                self._waiting.pop(key, None)
                continue
            self._by_clock.set(
                key, min([self._fires_at_ms(state), *map(_closes_at_ms, state.gaps)])
            )
            if due_ms is not None and not state.is_live:
                self._by_time.set(key, due_ms)

    def _fires_at_ms(self, state: KeyState) -> int:
        """Return the steady time at which the silence will have made up the FOR time."""
        due_ms = state.due_ms(self.rule.for_ms)
        return FOREVER if due_ms is None else state.seen_ms + due_ms - state.newest_ms


def _has_open_gap(state: KeyState) -> bool:
    return bool(state.gaps) and any(gap.is_open for gap in state.gaps)


def _closes_at_ms(gap: Gap) -> int:
    return gap.seen_ms + _BACKLOG_ENDS_AFTER_MS if gap.is_open else FOREVER


def _note_gap(state: KeyState, end: Reading) -> None:
    """A gap in which the condition held is not kept, as the live episode covers it."""
    if state.since_ms is None:
        floor_ms = end.time_ms - _GAP_KEPT_MS
        gaps = [gap for gap in state.gaps if gap.end.time_ms > floor_ms]
        if len(gaps) >= _MOST_GAPS:
            gaps.remove(
                min(gaps, key=lambda gap: (gap.timeline.since_ms is not None, gap.length_ms))
            )
        state.gaps = (*gaps, Gap(Timeline(state.newest_ms), end))
