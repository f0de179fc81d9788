"""Stream-stream joins: each side remembers its recent rows, for the other to match.

A row matches those of the other side from `back_ms` before it to `forward_ms` after it. A side
forgets rows that are back + forward + grace or more behind its own newest. A key holds one entry,
or a list of them in time order.
"""

from bisect import bisect_left, bisect_right, insort
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any

from tailrace.model.keys import in_order
from tailrace.operators.base import FOREVER, Operator
from tailrace.operators.guard import TimestampGuard
from tailrace.operators.map_series import stable_items
from tailrace.operators.state_store import StateStore
from tailrace.operators.stored_rows import ENTRIES, TIME, Entry, Journal, StoredRows
from tailrace.operators.timers import Timers

_SWEEPS_PER_RETENTION = 64
_SWEEPS_IF_KEYS_REPEAT = 16  # A sweep visits each key once, so fewer of them are less work.
_SAMPLED_KEYS = 128


class Side:
    """The recent rows of one input of a stream join, by key."""

    __slots__ = (
        "_store",
        "back_ms",
        "due_ms",
        "forward_ms",
        "guard",
        "journal",
        "keep_ms",
        "newest_ms",
        "overdue",
        "pad",
        "partner",
        "recent",
        "rows",
        "sealed",
        "stored",
        "sweep_ms",
        "unordered",
        "waiting",
    )

    pad: Callable[[Entry], None]  # Emits a row that found no match.

    def __init__(
        self, back_ms: int, forward_ms: int, grace_ms: int, guard: TimestampGuard, store: StateStore
    ) -> None:
        self.back_ms = back_ms
        self.forward_ms = forward_ms
        # How long a row is kept, in this side's time. With a grace period, a row exactly that old
        # is dropped. With none it stays, as it can still match a row that is on time.
        self.keep_ms = back_ms + forward_ms + grace_ms - (0 < grace_ms < FOREVER)
        self.guard = guard
        self.partner: Side | None = None  # If set, rows are also kept until its time has passed.
        self.newest_ms = self.due_ms = self.sweep_ms = -1
        self.rows = store.map("rows", serde=ENTRIES)
        self.recent: list[Any] = []  # The key of each row stored since the last sweep.
        # The `recent` lists of earlier sweeps, each with its newest time.
        self.sealed: deque[tuple[int, list[Any]]] = deque()
        # Likewise, the keys of rows that came ahead of the clock.
        self.unordered: Timers[list[Any]] = Timers()
        # Unmatched rows, by key and time.
        self.waiting = store.map("waiting", serde=ENTRIES)
        # Unmatched rows that had closed before they arrived, likewise.
        self.overdue = store.map("overdue", in_place=False, serde=ENTRIES)
        store.keep("side", self, "newest_ms")
        self.journal = Journal(store) if store.is_durable else None
        self.stored: StoredRows | None = None  # On disk, it takes the place of `rows`.
        self._store = store
        if self.journal and store.loads_joins:
            self._load(self.journal)
        elif store.is_on_disk:
            self.stored = stored = StoredRows(back_ms + forward_ms, store)
            spilled = ((key, entry) for key, entries in self.rows.items() for entry in entries)
            for key, entry in self.journal.read() if self.journal else spilled:
                stored.add(key, entry)
            store.drop(self.rows)
            self.rows = {}

    def _load(self, journal: Journal) -> None:
        self.rows, keys = {}, []
        for key, entry in journal.read():
            if self.rows.setdefault(key, entry) is not entry:
                self.add(key, entry)
            if entry.time_ms > self.newest_ms:
                self.unordered.add(entry.time_ms, [key])
            keys.append(key)
        self.sealed.append((self.newest_ms, keys))

    def leave_memory(self) -> None:
        """Move rows that were loaded to disk. The loop must then be generated again."""
        self.stored = StoredRows(self.back_ms + self.forward_ms, self._store)
        while self.rows:
            key, entries = self.rows.popitem()
            for entry in entries if entries.__class__ is list else [entries]:
                self.stored.add(key, entry)
        self.rows = {}
        self.sealed.clear()

    @property
    def time_ms(self) -> int:
        """The time by which rows are forgotten."""
        return min(self.newest_ms, self.partner.newest_ms) if self.partner else self.newest_ms

    def stop_waiting(self, key: Any, entry: Entry) -> None:
        """Note that a row has a match. Others with its key and time may fail the rest of ON."""
        if held := self.waiting.pop(place := (key, entry.time_ms), None):
            matched = repr(entry)
            if others := [each for each in held if repr(each) != matched]:
                self.waiting[place] = others

    def admit(self, key: Any, time_ms: int) -> int:
        """Return how far a time past `due_ms` moves stream time, or log it as early and give -1."""
        reached_ms, cap_ms = time_ms, self.guard.cap_ms
        if time_ms > cap_ms:
            if (reached_ms := self.guard.reached(time_ms)) < 0:
                self.guard.early(time_ms)
                return -1
            if self.keep_ms < FOREVER and self.stored is None:
                self.unordered.add(time_ms, [key])  # It outlasts the rows that came with it.
        if reached_ms > self.sweep_ms:
            some = self.recent[:_SAMPLED_KEYS]
            keys_repeat = 4 * len(set(some)) < 3 * len(some)
            sweeps = _SWEEPS_IF_KEYS_REPEAT if keys_repeat else _SWEEPS_PER_RETENTION
            self.sweep_ms = reached_ms + self.keep_ms // sweeps
            swept = list(set(self.recent)) if keys_repeat else self.recent.copy()
            self.sealed.append((self.newest_ms, swept))
            self.recent.clear()
            passed_ms = min(reached_ms, self.partner.newest_ms) if self.partner else reached_ms
            self._forget_before(passed_ms - self.keep_ms)
        self.due_ms = cap_ms if cap_ms < self.sweep_ms else self.sweep_ms
        return reached_ms

    def _forget_before(self, floor_ms: int) -> None:
        sealed = self.sealed
        while sealed and sealed[0][0] < floor_ms:
            self._sweep(sealed.popleft()[1], floor_ms)
        if self.unordered.times:
            for _, lists in self.unordered.before(floor_ms):
                self._sweep(list(chain.from_iterable(lists)), floor_ms)
        for place, _ in stable_items(self.overdue):
            if place[1] < floor_ms:
                del self.overdue[place]
        if self.stored:
            self.stored.forget_before(floor_ms)
        if self.journal:
            self.journal.expire(floor_ms)

    def late(self, time_ms: int) -> None:
        self.guard.late(time_ms, "the join no longer keeps rows that old")

    def is_overdue(self, key: Any, entry: Entry) -> bool:
        # After a restart these are copies, and as text a NaN equals itself.
        return repr(entry) in map(repr, self.overdue.get((key, entry.time_ms), ()))

    def add(self, key: Any, entry: Entry) -> None:
        """Store one more entry under a key that has some."""
        entries = self.rows[key]
        if entries.__class__ is not list:
            entries = self.rows[key] = [entries]
        if entry.time_ms >= entries[-1].time_ms:
            entries.append(entry)
        else:
            insort(entries, entry, key=TIME)

    def near(self, entries: list[Entry], time_ms: int) -> list[Entry]:
        """Return those of the other side's entries that are close enough to a time."""
        first = bisect_left(entries, time_ms - self.back_ms, key=TIME)
        return entries[first : bisect_right(entries, time_ms + self.forward_ms, first, key=TIME)]

    def live(self) -> Iterator[tuple[Any, list[Entry]]]:
        floor_ms = self.time_ms - self.keep_ms
        for key, entries in self.rows.items():
            if entries.__class__ is not list:
                if entries.time_ms >= floor_ms:
                    yield key, [entries]
            elif entries[-1].time_ms >= floor_ms:
                yield key, entries[bisect_left(entries, floor_ms, key=TIME) :]

    def _sweep(self, keys: list[Any], floor_ms: int) -> None:
        rows = self.rows
        for key in keys:
            entries = rows.pop(key, None)
            if entries.__class__ is not list:
                if entries is not None and entries.time_ms >= floor_ms:
                    rows[key] = entries
            elif entries[-1].time_ms >= floor_ms:
                if entries[0].time_ms < floor_ms:
                    del entries[: bisect_left(entries, floor_ms, key=TIME)]
                rows[key] = entries


# An outer join's unmatched row: whether it is the right's, and its key in its side's `waiting`.
Held = tuple[bool, tuple[Any, int]]


class StreamJoiner(Operator):
    """Both sides. With GRACE, an outer join holds unmatched rows until no match can come.

    An outer row closes when stream time, over both sides, passes its time + forward + grace. Its
    NULL row is written then if it has no match, so from then on the loop lets nothing match it.
    The exception is a row that had closed before it arrived, which ksqlDB still lets match.

    With no GRACE, only the rows of files are held, and a row can match even after it has closed.
    """

    def __init__(
        self, left: Side, right: Side, grace_ms: int, idle_timeout_ms: int | None, store: StateStore
    ) -> None:
        self.idle_timeout_ms = idle_timeout_ms
        self.seen_at_ms = 0  # When the last record came. The loop only keeps it under IDLE TIMEOUT.
        if idle_timeout_ms is not None:
            store.keep("idle", self, "seen_at_ms")
        self.left = left
        self.right = right
        self.grace_ms = grace_ms
        # The stream time of both sides. The loop updates it only if unmatched rows are held.
        self.time_ms = -1
        # Held rows that arrived in the order in which they are due. The others have timers.
        self._queue: deque[tuple[int, Held]] = deque()
        self._out_of_order: Timers[Held] = store.timers()
        self._is_on_disk = store.is_on_disk  # Then all have timers, which can leave memory.
        self._sides = left, right
        store.keep("join", self, "time_ms")
        for side in (left, right):
            for place in side.waiting:
                due_ms = place[1] + side.forward_ms + grace_ms
                self._out_of_order.add(due_ms, (side is right, place))
        self.due_ms = self._out_of_order.next_ms  # No held row leaves until time has passed this.

    def advance(self, time_ms: int) -> None:
        self.time_ms = time_ms
        if time_ms > self.due_ms:
            self.release(time_ms)

    def idle(self, now_ms: int) -> int:
        """After a silence, stream time is the newest time of both sides plus the silence."""
        timeout_ms, newest_ms = self.idle_timeout_ms, max(self.left.newest_ms, self.right.newest_ms)
        if timeout_ms is None:
            return FOREVER
        if newest_ms < 0:
            return now_ms + timeout_ms
        silence_ms = now_ms - self.seen_at_ms
        if silence_ms < timeout_ms:
            return self.seen_at_ms + timeout_ms
        self.advance(max(self.time_ms, newest_ms + silence_ms))
        return now_ms + max(1, min(timeout_ms, self.due_ms + 1 - newest_ms - silence_ms))

    def recheck(self) -> None:
        self.left.due_ms = self.right.due_ms = -1

    def hold(self, side: Side, key: Any, entry: Entry) -> None:
        due_ms, place = entry.time_ms + side.forward_ms + self.grace_ms, (key, entry.time_ms)
        if due_ms < self.time_ms:
            side.overdue[place] = [*side.overdue.get(place, ()), entry]
            side.pad(entry)
        elif place in side.waiting:
            side.waiting[place].append(entry)
        else:
            side.waiting[place] = [entry]
            queue, held = self._queue, (side is self.right, place)
            if self._is_on_disk or (queue and due_ms < queue[-1][0]):
                self._out_of_order.add(due_ms, held)
            else:
                queue.append((due_ms, held))
            if due_ms < self.due_ms:
                self.due_ms = due_ms

    def release(self, time_ms: int) -> None:
        """Emit the rows that were due before a time, and pass over any that have found a match."""
        queue, timers, sides = self._queue, self._out_of_order, self._sides
        due: list[tuple[int, Held]] = []
        while queue:
            due_ms, (is_right, place) = queue[0]
            if place in sides[is_right].waiting:
                if due_ms >= time_ms:
                    break
                due.append(queue[0])
            queue.popleft()
        ordered: Iterable[tuple[int, Held]] = due
        if self._is_on_disk or (timers.times and timers.times[0] < time_ms):
            ordered = ((due_ms, held) for due_ms, alike in timers.before(time_ms) for held in alike)
            if not self._is_on_disk:  # There, timers give their items in order.
                ordered = in_order([*due, *ordered])
        elif len(due) > 1:
            ordered = in_order(due)
        for _, (is_right, place) in ordered:
            for entry in sides[is_right].waiting.pop(place, ()):
                sides[is_right].pad(entry)
        self.due_ms = min(queue[0][0] if queue else FOREVER, timers.next_ms)

    def finish(self) -> None:
        """Move stream time on until every held row has closed."""
        for side in (self.left, self.right):
            if side.waiting:
                due_ms = max(time_ms for _, time_ms in side.waiting) + side.forward_ms
                self.time_ms = max(self.time_ms, due_ms + self.grace_ms + 1)
        self.release(max(self.time_ms, FOREVER))

    def snapshot(self) -> Iterator[object]:
        yield self.time_ms
        for is_left, side in ((True, self.left), (False, self.right)):
            yield is_left, side.newest_ms
            for key, entries in side.live():
                yield is_left, key, entries
            for place, entries in side.waiting.items():
                yield is_left, None, place, entries
            for place, entries in side.overdue.items():
                if place[1] >= side.newest_ms - side.keep_ms:
                    yield is_left, None, None, place, entries

    @property
    def memory_ms(self) -> int:
        return self.left.keep_ms
