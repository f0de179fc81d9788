"""Session windows: runs of one key's records with no gap longer than the given one.

A session is [first time, last time], and is open while end + gap + grace >= stream time. A record
merges with every open session within the gap of it; it is late if the result would be closed.
The loop itself extends a key's latest session with a record that arrives in order.
"""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import chain, islice
from operator import attrgetter
from typing import Any

from msgspec import Struct

from tailrace.model.keys import in_order
from tailrace.operators.base import FOREVER, Accumulator, Place
from tailrace.operators.paged_queues import PagedQueues
from tailrace.operators.state_store import Serde, StateStore
from tailrace.operators.timed import SAMPLED_KEYS, Continuous, Rules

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

    __slots__ = ("_placed", "announced_ms", "earlier", "gap_ms", "latest", "oldest", "timers")

    def __init__(self, rules: Rules, store: StateStore, key: Any = None) -> None:
        super().__init__(rules, store, key)
        self.gap_ms = rules.window.size_ms
        self.announced_ms = -1
        store.keep("sessions", self, "time_ms", "announced_ms")
        self.latest = store.map("latest", serde=_ONE)
        # A key's other sessions, oldest first.
        self.earlier = store.map("earlier", serde=_SEVERAL)
        # On disk: those before `earlier`, if a key has many.
        self.oldest = PagedQueues(store, "oldest", _SEVERAL) if store.is_on_disk else None
        # The list that has the session which the loop is adding to. This keeps it in memory.
        self._placed: list[Session] | None = None
        # Each session has a timer with its key, at an end that it once had. A timer is about the
        # key's oldest session. If that has grown by the time it fires, it is set again.
        self.timers = store.timers()
        for session in self._all():
            self.timers.add(session.end_ms, session.key)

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

    def held_until_ms(self) -> int:
        ends = (session.end_ms for session in islice(self._all(), SAMPLED_KEYS))
        return min(ends, default=FOREVER) + self.gap_ms + self.rules.grace_ms + 1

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
            earlier = self.earlier.get(key, ())  # It stays in memory while this refers to it.
            oldest = self.oldest.items_of(key) if self.oldest else ()
            for each in chain([self.latest[key]], earlier, oldest):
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
        yield from self.oldest.all() if self.oldest else ()

    def _open(self, key: Any, start_ms: int, end_ms: int) -> Session:
        session = Session(key, start_ms, end_ms, self.rules.new())
        self.timers.add(end_ms, key)
        if not self.rules.lazy:
            self.hasten(self.next_close_ms())
        return session

    def _place_among(self, key: Any, time_ms: int, floor_ms: int) -> Session | None:
        sessions = self.earlier.pop(key, [])
        if self.oldest:
            self.oldest.take_front_of(key, sessions)
            self._placed = sessions
        if key in self.latest:
            sessions.append(self.latest[key])
        while self.oldest and sessions and sessions[0].end_ms >= time_ms - self.gap_ms:
            if not (page := self.oldest.pop_page(key)):
                break
            sessions[:0] = page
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
        timers, latest, earlier, oldest = self.timers, self.latest, self.earlier, self.oldest
        for end_ms, keys in timers.before(floor_ms):
            for key in in_order(set(keys)) if len(keys) > 1 else keys:
                if oldest and (session := oldest.first(key)):
                    if session.end_ms > end_ms:
                        timers.add(session.end_ms, key)
                    else:
                        oldest.drop_first(key)
                        yield session.start_ms, end_ms, key, session.acc
                    continue
                sessions = earlier.get(key)
                session = latest.get(key) if sessions is None else sessions[0]
                if session is None:
                    continue
                if session.end_ms > end_ms:
                    timers.add(session.end_ms, key)
                    continue
                if sessions is None:
                    del latest[key]
                elif len(sessions) == 1:
                    del earlier[key]
                else:
                    del sessions[0]
                yield session.start_ms, end_ms, key, session.acc
