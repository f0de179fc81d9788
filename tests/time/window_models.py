"""Naive windows over the stream R. They keep every reading, and aggregate anew each time."""

from itertools import pairwise
from typing import NamedTuple

from tests.time.cases import DAY, DELETED, Model
from tests.time.local_bounds import local_bounds


class Reading(NamedTuple):
    number: int  # In order of arrival.
    key: str
    time_ms: int
    value: int | None


class Window(NamedTuple):
    kind: str
    size_ms: int  # For a session, the gap.
    advance_ms: int | None = None
    grace_ms: int | None = None
    final: bool = False
    offset_ms: int = 0
    zone: str | None = None
    fill_ms: int | None = None
    per_key: bool = False
    idle_ms: int | None = None
    revise_ms: int | None = None

    @property
    def sql(self):
        lengths = {
            "" if self.kind == "SESSION" else "SIZE ": self.size_ms,
            "ADVANCE BY ": self.advance_ms,
            "GRACE PERIOD ": self.grace_ms,
            "OFFSET ": self.offset_ms or None,
            "FILL EMPTY FOR ": self.fill_ms,
            "IDLE TIMEOUT ": self.idle_ms,
            "REVISE FOR ": self.revise_ms,
        }
        options = [f"{name}{ms} MILLISECONDS" for name, ms in lengths.items() if ms is not None]
        options += ["TIME PER KEY"] * self.per_key + [f"TIMEZONE '{self.zone}'"] * bool(self.zone)
        return f"WINDOW {self.kind} ({', '.join(options)})"

    @property
    def emit(self):
        return "EMIT FINAL" if self.final else "EMIT CHANGES"

    @property
    def wait_ms(self):
        """The grace period, written or not."""
        default_ms = 0 if self.final else max(DAY - self.size_ms, 0)
        return default_ms if self.grace_ms is None else self.grace_ms

    def bounds(self, from_ms, to_ms):
        """Return the tumbling or hopping windows that hold any time in [from, to]."""
        advance_ms = self.advance_ms or self.size_ms
        if self.zone:
            return local_bounds(self.zone, self.size_ms, advance_ms, self.offset_ms, from_ms, to_ms)
        first = (from_ms - self.size_ms - self.offset_ms) // advance_ms + 1
        starts = range(first * advance_ms + self.offset_ms, to_ms + 1, advance_ms)
        return [(start, start + self.size_ms) for start in starts if start >= 0]


def known(readings):
    return [each for each in readings if each.value is not None]


def values(readings):
    return [each.value for each in known(readings)]


def by_time(readings):
    return sorted(readings, key=lambda each: each.time_ms)


# Each takes a window's readings in order of arrival.
AGGREGATES = {
    "COUNT(*)": len,
    "COUNT(v)": lambda rs: len(values(rs)),
    "SUM(v)": lambda rs: sum(values(rs)) if rs else None,
    "MIN(v)": lambda rs: min(values(rs), default=None),
    "MAX(v)": lambda rs: max(values(rs), default=None),
    "AVG(v)": lambda rs: sum(values(rs)) / len(values(rs)) if values(rs) else None,
    "EARLIEST_BY_OFFSET(v)": lambda rs: next(iter(values(rs)), None),
    "LATEST_BY_OFFSET(v)": lambda rs: next(reversed(values(rs)), None),
    "EARLIEST_BY_TIME(v)": lambda rs: next(iter(values(by_time(rs))), None),
    "LATEST_BY_TIME(v)": lambda rs: next(reversed(values(by_time(rs))), None),
    "ARRAY_SORT(COLLECT_LIST(ts))": lambda rs: sorted(each.time_ms for each in rs) or None,
    "COLLECT_LIST(v)": lambda rs: [each.value for each in rs] or None,
    "TOPK(v, 2)": lambda rs: sorted(values(rs), reverse=True)[:2] if rs else None,
    "COUNT(*) FILTER (WHERE v > 4)": lambda rs: sum(value > 4 for value in values(rs)),
}
WEIGHTED = "TIME_WEIGHTED_AVG(v)"
CONDITIONS = {
    None: lambda rs: True,
    "COUNT(*) > 1": lambda rs: len(rs) > 1,
    "COUNT(*) % 3 <> 2": lambda rs: len(rs) % 3 != 2,
    "MAX(v) < 7": lambda rs: max(values(rs), default=7) < 7,
}


def time_weighted(readings, start_ms, end_ms, now_ms):
    """`readings` are all of a key's, inside the window or not."""
    changes = [(each.time_ms, each.value) for each in by_time(known(readings))]
    changes = [(max(time_ms, start_ms), value) for time_ms, value in changes if time_ms < end_ms]
    if not changes:
        return None
    end_ms = min(end_ms, max(now_ms, start_ms, *(each.time_ms for each in known(readings))))
    if end_ms == changes[0][0]:
        return changes[-1][1]
    area = sum(
        value * (to - since) for (since, value), (to, _) in pairwise([*changes, (end_ms, 0)])
    )
    return area / (end_ms - changes[0][0])


class Lane:
    """The keys that share a stream time: all of them, or with TIME PER KEY just one."""

    def __init__(self):
        self.time_ms = -1
        self.ended_ms = -1  # Stream time when the input ended.
        self.seen_ms = -1  # The highest capped time of a record that was not late.
        self.arrived_ms = 0  # By the clock.
        self.readings = []  # Those that were not late.
        self.revisions = set()  # The numbers of readings that no open window took.
        self.open = {}  # Readings by key, start and end.
        self.closed = {}  # Likewise.


class Windows(Model):
    def __init__(self, window, aggregates, having, least=None):
        super().__init__()
        self.least = least  # WHERE v >= least.
        self.window, self.aggregates, self.having = window, aggregates, having
        self.lanes = {}
        self.shown = set()
        self.means = {}  # By place: the time-weighted mean when its row was last computed.
        self.count = 0

    def drop(self, row):
        """Take a record that WHERE drops."""
        is_early = row["ts"] > self.now_ms + DAY
        if not self.window.final or (self.window.per_key and (is_early or row["dev"] is None)):
            return
        lane = self.lane(row["dev"])
        lane.arrived_ms = self.now_ms
        if not is_early:
            lane.seen_ms = max(lane.seen_ms, self.capped(row["ts"]))
            self.advance(lane, self.capped(row["ts"]))

    def insert(self, source, row):
        is_dropped = self.least is not None and (row["v"] is None or row["v"] < self.least)
        if is_dropped and row["ts"] is not None:
            self.drop(row)
            return
        is_usable = self.admits(row["dev"], time_ms=row["ts"])
        # An early record breaks the stream's silence, though not its own key's.
        if is_usable or (None not in (row["dev"], row["ts"]) and not self.window.per_key):
            self.lane(row["dev"]).arrived_ms = self.now_ms
        if not is_usable:
            return
        self.count += 1
        reading, lane = Reading(self.count, row["dev"], row["ts"], row["v"]), self.lane(row["dev"])
        self.advance(lane, self.capped(reading.time_ms))
        lane.readings.append(reading)
        if self.add(lane, reading):
            lane.seen_ms = max(lane.seen_ms, self.capped(reading.time_ms))
        else:
            lane.readings.pop()
            self.skipped["late"] += 1

    def lane(self, key):
        return self.lanes.setdefault(key if self.window.per_key else "", Lane())

    def tick(self):
        for lane in self.lanes.values():
            silence_ms = self.now_ms - lane.arrived_ms
            if self.window.idle_ms and silence_ms >= self.window.idle_ms and lane.seen_ms >= 0:
                self.advance(lane, lane.seen_ms + silence_ms)

    def advance(self, lane, time_ms):
        before_ms, lane.time_ms = lane.time_ms, max(lane.time_ms, time_ms)
        for place in sorted(lane.open, key=lambda place: (place[1], place[0])):
            if before_ms < place[2] <= time_ms and self.is_stale(lane, place):
                self.emit(lane, place, lane.open[place])
        self.close(lane, lambda end_ms: self.is_closed(lane, end_ms))

    def finish(self):
        for lane in self.lanes.values():
            if lane.readings:
                # Empty windows are filled only up to a reading.
                lane.ended_ms = lane.time_ms
                lane.time_ms = max(each.time_ms for each in lane.readings)
                self.close(lane, lambda end_ms: True)

    def close(self, lane, is_due):
        due = [place for place in [*lane.open, *self.empty(lane)] if is_due(place[2])]
        for place in sorted(due, key=lambda place: (place[2], place[1], place[0])):
            readings = lane.closed[place] = lane.open.pop(place, [])
            if self.window.final or not readings or self.is_stale(lane, place):
                self.emit(lane, place, readings)

    def empty(self, lane):
        return []

    def mean(self, lane, place):
        own = [each for each in lane.readings if each.key == place[0]]
        return time_weighted(own, *place[1:], lane.time_ms if lane.ended_ms < 0 else lane.ended_ms)

    def is_stale(self, lane, place):
        is_updated = WEIGHTED in self.aggregates and not self.window.final
        return is_updated and self.means[place] != self.mean(lane, place)

    def update(self, lane, place, readings):
        lane.open[place] = sorted(readings)
        if not self.window.final:
            self.emit(lane, place, lane.open[place])

    def emit(self, lane, place, readings):
        if WEIGHTED in self.aggregates:
            self.means[place] = self.mean(lane, place)
        if not CONDITIONS[self.having](readings):
            self.delete(place)
            return
        self.shown.add(place)
        row = dict(zip(["DEV", "WS", "WE"], place, strict=True))
        for number, call in enumerate(self.aggregates):
            if call == WEIGHTED:
                row[f"A{number}"] = self.means[place]
            else:
                row[f"A{number}"] = AGGREGATES[call](readings)
        self.rows.append(row)

    def delete(self, place):
        if place in self.shown:
            self.shown.remove(place)
            self.rows.append(dict(zip(["DEV", "WS", "WE", DELETED], [*place, True], strict=True)))


class TimeWindows(Windows):
    def is_closed(self, lane, end_ms):
        return end_ms + self.window.wait_ms <= lane.time_ms

    def add(self, lane, reading):
        bounds = self.window.bounds(reading.time_ms, reading.time_ms)
        places = [(reading.key, *each) for each in bounds if not self.is_closed(lane, each[1])]
        revised = [
            (reading.key, start_ms, end_ms)
            for start_ms, end_ms in bounds
            if self.is_closed(lane, end_ms)
            and not self.is_closed(lane, end_ms + (self.window.revise_ms or 0))
        ]
        for place in revised:
            lane.closed.setdefault(place, []).append(reading)
            self.emit(lane, place, lane.closed[place])
        for place in places:
            self.update(lane, place, [*lane.open.get(place, []), reading])
        if not places:
            lane.revisions.add(reading.number)
        return bool(places or revised)

    def empty(self, lane):
        """Return the windows that have begun, within the FOR time after one of a key's own."""
        if self.window.fill_ms is None:
            return []
        filled = {
            (each.key, start_ms, end_ms)
            for each in lane.readings
            if each.number not in lane.revisions
            for last_ms, since_ms in self.window.bounds(each.time_ms, each.time_ms)[-1:]
            for start_ms, end_ms in self.window.bounds(last_ms, since_ms + self.window.fill_ms - 1)
            if last_ms < start_ms <= lane.time_ms
        }
        return filled - lane.closed.keys() - lane.open.keys()


class Sessions(Windows):
    def is_closed(self, lane, end_ms):
        return end_ms + self.window.size_ms + self.window.wait_ms < lane.time_ms

    def add(self, lane, reading):
        time_ms, gap_ms = reading.time_ms, self.window.size_ms
        near = [
            (key, start_ms, end_ms)
            for key, start_ms, end_ms in sorted(lane.open)
            if key == reading.key and start_ms - gap_ms <= time_ms <= end_ms + gap_ms
        ]
        times = [time_ms, *(bound for place in near for bound in place[1:])]
        if self.is_closed(lane, max(times)):
            return False
        readings = [reading, *(each for place in near for each in lane.open.pop(place))]
        if min(times) != max(times):
            for place in near:
                self.delete(place)
        self.update(lane, (reading.key, min(times), max(times)), readings)
        return True


class SlidingWindows(Windows):
    """A place ends with the number of its reading, as each reading has a row of its own."""

    def is_closed(self, lane, end_ms):
        return end_ms + self.window.wait_ms < lane.time_ms

    def add(self, lane, reading):
        if self.is_closed(lane, reading.time_ms):
            return False
        place = (reading.key, reading.time_ms - self.window.size_ms, reading.time_ms)
        if self.window.final:
            lane.open[(*place, reading.number)] = []
        else:
            self.emit(lane, place, [])
        return True

    def emit(self, lane, place, readings):
        key, start_ms, end_ms = place[:3]
        inside = [r for r in lane.readings if r.key == key and start_ms <= r.time_ms <= end_ms]
        super().emit(lane, place[:3], inside)


MODELS = {
    "TUMBLING": TimeWindows,
    "HOPPING": TimeWindows,
    "SESSION": Sessions,
    "SLIDING": SlidingWindows,
}
