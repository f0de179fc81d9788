"""WHEN SILENT FOR (expression): each record says for how long its key may be silent.

A key's records can give different lengths, as the fast and the slow signals of one device do. The
shortest counts, until it has run out without being given again. NULL gives no length, and a key
that has none is not watched. A length of zero says that silence is to be expected, as after a
device's goodbye.

A device may collect its records, and send them now and then. So a key may also be silent for twice
as long as it was before either of its last two arrivals.
"""

from collections.abc import Callable, Iterable
from typing import Any

from tailrace.model.keys import in_order
from tailrace.operators.ahead import RecordsAhead
from tailrace.operators.base import FOREVER, Context, Operator
from tailrace.operators.episodes import Change, Reading, Timeline, Values
from tailrace.operators.guard import TimestampGuard
from tailrace.operators.state_store import StateStore, serde_of
from tailrace.operators.timers import Deadlines

_SAME_ARRIVAL_MS = 100


class Silence(Timeline, array_like=True):
    length_ms: int = 0  # Zero if the key is not watched.
    length_ends_ms: int = -1  # The time at which that length runs out.
    seen_ms: int = 0  # The steady time at which its newest record came.
    pauses_ms: tuple[int, int] = (0, 0)  # The silences before its last two arrivals.
    is_live: bool = True  # False if that record was in a file. The end of a file is no silence.

    @property
    def allowed_ms(self) -> int:
        return max(self.length_ms, 2 * max(self.pauses_ms))

    @property
    def is_watched(self) -> bool:
        return self.length_ms > 0 and self.fired_ms is None and self.since_ms is not None

    @property
    def fires_at_ms(self) -> int:
        return self.seen_ms + self.allowed_ms if self.is_watched and self.is_live else FOREVER


class Silences(Operator):
    # These are set whenever the query is compiled.
    emit: Callable[[Any, Change], None]
    guard: TimestampGuard
    past_after_ms: int
    sees_every_record: bool  # A table may leave updates out, so a gap in their times says nothing.

    def __init__(self, context: Context, store: StateStore) -> None:
        self._context, self._ahead = context, RecordsAhead(context, store)
        self._states = store.map("silences", serde=serde_of(Silence))
        self._deadlines = Deadlines(store.timers(), store.scratch(in_place=False))
        for key, state in self._states.items():
            self._deadlines.set(key, state.fires_at_ms)

    def take(self, key: Any, time_ms: int, length_ms: int | None, values: Values) -> None:
        if (capped_ms := self.guard.capped(time_ms)) < 0:
            self.guard.early(time_ms)
            return
        is_untimed = capped_ms < time_ms and self.guard.is_ahead_in_backlog(time_ms)
        if is_untimed and self._ahead.keeps(key, [length_ms, values]):
            return
        if self._ahead.key_count:
            state = self._states.get(key) if capped_ms == time_ms else None
            newest_ms = state.newest_ms if state and state.newest_ms >= 0 else None
            for at_ms, record in self._ahead.before(key, newest_ms, capped_ms):
                self._take(key, at_ms, *record)
        self._take(key, capped_ms, length_ms, values)

    def _take(self, key: Any, capped_ms: int, length_ms: int | None, values: Values) -> None:
        if (state := self._states.get(key)) is None:
            state = self._states[key] = Silence(-1)
        is_goodbye = length_ms is not None and length_ms <= 0
        is_clock_set_back = state.newest_ms > self.guard.cap_ms
        if (capped_ms > state.newest_ms or is_clock_set_back) and not is_goodbye:
            self._hear(key, state, capped_ms, values)
        _note_length(state, capped_ms, length_ms)
        self._deadlines.set(key, state.fires_at_ms)

    def idle(self, now_ms: int) -> int:
        self._take_ahead()
        for key in self._deadlines.due(now_ms):
            state = self._states[key]
            if state.fires_at_ms <= now_ms:
                self.emit(key, state.fire(state.allowed_ms, is_past=state.is_late))
            self._deadlines.set(key, state.fires_at_ms)
        return FOREVER

    def finish(self) -> None:
        """Time ends at the last record of any key."""
        self._take_ahead()
        end_ms = max((state.newest_ms for state in self._states.values()), default=0)
        for key in in_order(list(self._states)):
            state = self._states[key]
            if state.is_watched and state.newest_ms + state.length_ms <= end_ms:
                self.emit(key, state.fire(state.length_ms, is_past=state.is_late))

    def snapshot(self) -> Iterable[object]:
        return self._states.items()

    def _take_ahead(self) -> None:
        for key, record in self._ahead.rest():
            self._take(key, self._context.now_ms, *record)

    def _hear(self, key: Any, state: Silence, time_ms: int, values: Values) -> None:
        context = self._context
        is_late = context.is_live and context.now_ms - time_ms > self.past_after_ms
        # The clock finds a live silence. One in a file or a backlog shows in the records' times.
        is_history = self.sees_every_record and (is_late or not context.is_live)
        if is_history and state.is_watched and time_ms - state.newest_ms >= state.length_ms:
            self.emit(key, state.fire(state.length_ms, is_past=is_late))
        if state.fired_ms is not None:
            self.emit(key, state.resolve(Reading(time_ms, True, True, values, is_late)))
        if (
            state.newest_ms >= 0
            and (pause_ms := context.steady_ms - state.seen_ms) > _SAME_ARRIVAL_MS
        ):
            state.pauses_ms = state.pauses_ms[1], pause_ms
        state.newest_ms = state.since_ms = time_ms
        state.values, state.is_late = values, is_late
        state.seen_ms, state.is_live = context.steady_ms, context.is_live


def _note_length(state: Silence, time_ms: int, length_ms: int | None) -> None:
    if state.length_ends_ms < state.newest_ms:
        state.length_ms = 0
    if length_ms is None or time_ms + max(length_ms, 0) < state.newest_ms:
        return
    is_shorter = length_ms <= state.length_ms
    is_free = not state.length_ms and (state.length_ends_ms < max(time_ms, state.newest_ms))
    if is_shorter or is_free:
        state.length_ms = max(length_ms, 0)
        state.length_ends_ms = time_ms + state.length_ms
