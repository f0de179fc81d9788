"""Session windows: runs of one key's records with no gap longer than the given one.

A session is [first time, last time], and is open while end + gap + grace >= stream time. A record
merges with every open session within the gap of it; it is late if the result would be closed.
The loop itself extends a key's latest session with a record that arrives in order.
"""

from bisect import bisect_right
from collections.abc import Iterator
from operator import attrgetter
from typing import Any

from msgspec import Struct

from tailrace.model.keys import in_order
from tailrace.operators.base import FOREVER, Accumulator, Place
from tailrace.operators.state_store import Serde, StateStore
from tailrace.operators.timed import Continuous, Rules
from tailrace.operators.timers import Timers

_START = attrgetter("start_ms")
# A guess at the length of a session, in gaps. It is used only to divide files among workers.
_USUAL_GAPS = 4
_ANNOUNCEMENTS_PER_GRACE = 8


class Session(Struct, gc=False, eq=False):
    """One open session of a key."""

    key: Any
    start_ms: int
    end_ms: int
    acc: Accumulator
    merged: bool = False  # Whether it was merged into another session, which replaces it.


_ONE = Serde(
    lambda session: [session.start_ms, session.end_ms, *session.acc],
    lambda key, data: Session(key, data[0], data[1], data[2:]),
)
_SEVERAL = Serde(
    lambda sessions: list(map(_ONE.pack, sessions)),
    lambda key, data: [_ONE.unpack(key, each) for each in data],
)


class Sessions(Continuous):
    """The open sessions of all keys that share a stream time."""

    __slots__ = ("announced_ms", "earlier", "gap_ms", "latest", "timers")

    def __init__(self, rules: Rules, store: StateStore, key: Any = None) -> None:
        super().__init__(rules, store, key)
        self.gap_ms = rules.window.size_ms
        self.announced_ms = -1
        store.keep("sessions", self, "time_ms", "announced_ms")
        self.latest = store.map("latest", resident=True, serde=_ONE)
        # A key's other sessions, oldest first.
        self.earlier = store.map("earlier", resident=True, serde=_SEVERAL)
        # One timer for each session, at an end that the session once had. If the session has grown
        # by the time the timer fires, the timer is set again.
        self.timers: Timers[Session] = Timers()
        for session in self._all():
            self.timers.add(session.end_ms, session)

    def place(self, key: Any, time_ms: int) -> Session | None:
        """Return the session that now holds a record, or log the record as early or late."""
        rules = self.rules
        if time_ms >= self.time_ms:
            if time_ms < self.due_ms:
                self.time_ms = time_ms
            elif not self.reach(time_ms):
                return None
        floor_ms = self.time_ms - self.gap_ms - rules.grace_ms  # Sessions ending below are closed.
        latest: Session | None = self.latest.get(key)
        if latest is not None and time_ms >= latest.start_ms and latest.end_ms >= floor_ms:
            if time_ms - latest.end_ms <= self.gap_ms:
                if not rules.final:
                    self._retract([latest], time_ms)
                if time_ms > latest.end_ms:
                    latest.end_ms = time_ms
                return latest
        elif latest is None and time_ms >= floor_ms:
            latest = self.latest[key] = self._open(key, time_ms, time_ms)
            return latest
        return self._place_among(key, time_ms, floor_ms)

    def advance(self, time_ms: int) -> None:
        self.time_ms = max(self.time_ms, time_ms)
        self.set_due(FOREVER)
        if not self.rules.lazy:
            self.flush()
            self.hasten(self.next_close_ms())

    def next_close_ms(self) -> int:
        closes_ms = self.timers.next_ms + self.gap_ms + self.rules.grace_ms + 1
        return min(closes_ms, self._next_announcement_ms())

    def flush(self) -> None:
        floor_ms = self.time_ms - self.gap_ms - self.rules.grace_ms
        self._close_before(floor_ms)
        if self.time_ms >= self._next_announcement_ms():
            self.announced_ms = self.time_ms
            # A record within the gap of an open session can still move its start back.
            starts = (session.start_ms - self.gap_ms for session in self._all())
            self.notify_closed(min(floor_ms, min(starts, default=floor_ms)))

    def finish(self) -> None:
        self._close_before(FOREVER)
        self.notify_closed(self.time_ms + 1)

    def accumulators(self) -> Iterator[tuple[Place, Accumulator]]:
        for key in self.latest:
            for each in [self.latest[key], *self.earlier.get(key, ())]:
                yield (each.start_ms, key, each.end_ms), each.acc

    def snapshot(self) -> Iterator[object]:
        yield self.time_ms
        yield from self._all()

    @property
    def memory_ms(self) -> int:
        return _USUAL_GAPS * self.gap_ms + self.rules.grace_ms

    def _next_announcement_ms(self) -> int:
        """Return the stream time at which the listeners are next told which sessions have closed.

        That takes a look at every open session, so it is done only now and then.
        """
        rules = self.rules
        if not (rules.close_listeners or rules.key_close_listeners):
            return FOREVER
        step_ms = max(self.gap_ms, rules.grace_ms // _ANNOUNCEMENTS_PER_GRACE)
        return (self.announced_ms // step_ms + 1) * step_ms

    def _all(self) -> Iterator[Session]:
        yield from self.latest.values()
        for sessions in self.earlier.values():
            yield from sessions

    def _open(self, key: Any, start_ms: int, end_ms: int) -> Session:
        session = Session(key, start_ms, end_ms, self.rules.new())
        self.timers.add(end_ms, session)
        if not self.rules.lazy:
            self.hasten(self.next_close_ms())
        return session

    def _place_among(self, key: Any, time_ms: int, floor_ms: int) -> Session | None:
        sessions = self.earlier.pop(key, [])
        if key in self.latest:
            sessions.append(self.latest[key])
        first = last = bisect_right(sessions, time_ms + self.gap_ms, key=_START)
        while first and sessions[first - 1].end_ms >= max(floor_ms, time_ms - self.gap_ms):
            first -= 1
        session = self._join(key, time_ms, floor_ms, sessions[first:last])
        if session is not None:
            sessions[first:last] = [session]
        if sessions:
            self.latest[key] = sessions.pop()
        if sessions:
            self.earlier[key] = sessions
        return session

    def _join(self, key: Any, time_ms: int, floor_ms: int, near: list[Session]) -> Session | None:
        if not near:
            if time_ms >= floor_ms:
                return self._open(key, time_ms, time_ms)
            self.rules.guard.late(time_ms, "its session would already have closed")
            return None
        if not self.rules.final:
            self._retract(near, time_ms)
        session, *others = near
        for other in others:
            self.rules.merge(session.acc, other.acc)
            other.merged = True
        session.start_ms = min(session.start_ms, time_ms)
        session.end_ms = max(near[-1].end_ms, time_ms)
        return session

    def _retract(self, near: list[Session], time_ms: int) -> None:
        # ksqlDB deletes the old rows even if the bounds stay, unless the result is one instant.
        if not near[0].start_ms == near[-1].end_ms == time_ms:
            for session in near:
                self.rules.retract(session.start_ms, session.end_ms, session.key)

    def _close_before(self, floor_ms: int) -> None:
        closed = self._take_before(floor_ms)
        if self.rules.final:
            self.rules.emit(closed)
        else:
            for _ in closed:
                pass

    def _take_before(self, floor_ms: int) -> Iterator[tuple[int, int, Any, Accumulator]]:
        timers, latest = self.timers, self.latest
        for end_ms, sessions in timers.before(floor_ms):
            if len(sessions) > 1:
                sessions = _by_key(sessions)
            for session in sessions:
                if session.merged:
                    continue
                if session.end_ms > end_ms:
                    timers.add(session.end_ms, session)
                    continue
                key = session.key
                if key in self.earlier:
                    self._forget_earlier(session)
                else:
                    del latest[key]
                yield session.start_ms, end_ms, key, session.acc

    def _forget_earlier(self, session: Session) -> None:
        sessions = self.earlier[session.key]
        sessions.remove(session)  # It ends first, so it is at the front.
        if not sessions:
            del self.earlier[session.key]


def _by_key(sessions: list[Session]) -> list[Session]:
    rank = {key: index for index, key in enumerate(in_order({each.key for each in sessions}))}
    return sorted(sessions, key=lambda session: rank[session.key])
