"""Episodes of an alert: when one key's condition starts to fire, and when it is resolved.

A condition holds from a record for which it is true, until the next one for which it is false. The
alert fires once it has held for the FOR time, and is resolved by a record that clears it. A record
for which the condition is unknown changes nothing. Silence is a condition that each record both
clears and starts anew.

A change is *past* if the record that caused it arrived late, as in a backlog.
"""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

Values = dict[str, Any]  # The columns that the alert's message shows, by name.


class Reading(Struct, array_like=True):
    """What one record says."""

    time_ms: int
    holds: bool | None
    clears: bool | None
    values: Values
    is_late: bool

    @property
    def ends(self) -> bool:
        return bool(self.clears and not self.holds)


class Change(Struct):
    """One row of an alert."""

    is_firing: bool
    since_ms: int
    at_ms: int
    is_past: bool
    values: Values


class Timeline(Struct, array_like=True):
    """The records of one key, in the order of their times."""

    newest_ms: int
    since_ms: int | None = None  # When the condition began to hold, if it holds or fires.
    fired_ms: int | None = None  # When the alert fired, if it fires.
    values: Values = {}  # Of the last record for which the condition held.
    is_late: bool = False  # Its newest record arrived late.
    is_past: bool = False  # It fires, and that has only been told as past.

    def due_ms(self, for_ms: int) -> int | None:
        """Return the time at which it fires if nothing more comes."""
        is_pending = self.since_ms is not None and self.fired_ms is None
        return (self.since_ms or 0) + for_ms if is_pending else None

    def fire(self, for_ms: int, *, is_past: bool) -> Change:
        assert self.since_ms is not None
        self.fired_ms, self.is_past = self.since_ms + for_ms, is_past
        return Change(True, self.since_ms, self.fired_ms, is_past, self.values)

    def take(self, reading: Reading, for_ms: int, *, is_silence: bool) -> Iterator[Change]:
        """Take the next record, and yield the changes that it causes."""
        time_ms, is_late = reading.time_ms, reading.is_late
        ends = is_silence or reading.ends
        if (due_ms := self.due_ms(for_ms)) is not None and due_ms <= time_ms:
            yield self.fire(for_ms, is_past=is_late or (self.is_late and ends))
        self.newest_ms, self.is_late = time_ms, is_late
        if self.fired_ms is None:
            if is_silence or reading.holds is False:
                self.since_ms = None
        elif ends:
            yield self.resolve(reading)
        if reading.holds:
            self.values = reading.values
            self.since_ms = time_ms if self.since_ms is None else self.since_ms
        if self.due_ms(for_ms) == time_ms:
            yield self.fire(for_ms, is_past=is_late)
        elif self.is_past and not is_late:  # Its key has caught up, and it still fires.
            self.is_past = False
            yield Change(True, self.since_ms or 0, time_ms, False, self.values)

    def resolve(self, reading: Reading) -> Change:
        assert self.since_ms is not None and self.fired_ms is not None
        at_ms = max(reading.time_ms, self.fired_ms)  # It may have fired while this was on its way.
        change = Change(False, self.since_ms, at_ms, reading.is_late, reading.values)
        self.since_ms, self.fired_ms, self.is_past = None, None, False
        return change


class Gap(Struct, array_like=True):
    """A time in which a key had no records. A backlog may bring them after newer ones."""

    timeline: Timeline  # Of the records that have come for it since.
    end: Reading  # The record after the gap.
    seen_ms: int = 0  # The steady time at which the last of those records came.
    cleared: Reading | None = None  # The first record from `end` on that resolves an episode.

    @property
    def length_ms(self) -> int:
        return self.end.time_ms - self.timeline.newest_ms

    @property
    def is_open(self) -> bool:
        """Whether `close` has anything to do."""
        is_stuck = self.timeline.fired_ms is not None and self.cleared is None
        return self.timeline.since_ms is not None and not is_stuck

    def close(self, for_ms: int) -> list[Change]:
        """No more of the backlog seems to come, so its last record holds until the gap's end."""
        timeline, changes = self.timeline, []
        if (due_ms := timeline.due_ms(for_ms)) is not None and due_ms <= self.end.time_ms:
            changes.append(timeline.fire(for_ms, is_past=True))
        if timeline.fired_ms is not None and self.cleared is not None:
            changes.append(timeline.resolve(replace(self.cleared, is_late=True)))
        if timeline.fired_ms is None:
            timeline.since_ms = None
        return changes
