"""When the records of a partition arrived, as far as a task can know.

A record that is ahead of the clock moves stream time only as far as the clock at its arrival.
Kafka does not keep that time. But if a partition ended at offset 500 at 10:00, every record from
that offset on came after 10:00. Until a task has caught up once, it knows no such time, and those
records do not move stream time at all.
"""

from tailrace.operators.base import Context


class Arrivals:
    """Keeps `arrived_after_ms` of one task's context up to date."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._awaited: list[tuple[int, int]] = []  # At most one time, and the end at that time.
        context.arrived_after_ms = 0

    @property
    def is_needed(self) -> bool:
        return self._context.has_seen_ahead

    def note(self, since_ms: int, end: int, done_to: int) -> None:
        """All that had come by `since_ms` is below `end`. The task has processed to `done_to`."""
        context, ends = self._context, [*self._awaited, (since_ms, end)]
        passed = (time_ms for time_ms, offset in ends if offset <= done_to)
        context.arrived_after_ms = max([context.arrived_after_ms, *passed])
        self._awaited = [each for each in ends if each[1] > done_to and each[0]][:1]
