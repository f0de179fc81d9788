"""How long the other inputs of a merge wait for the one that is furthest behind in event time.

They wait as long as it gains on the clock, as a backlog does. An input that is down does not, and
nor does a live one whose devices have slow clocks. There is no IO and no clock here.
"""

from tailrace.connectors.backlogs import PATIENCE_SECONDS

_LEAST_SPEED = 1.2  # Of event time, compared with the clock.
# A flood of records with much the same time is a backlog too, so each record earns a little time.
_SECONDS_PER_RECORD, _MOST_EARNED_SECONDS = 0.0005, 55.0


class Patience:
    """One unbroken wait for an input."""

    def __init__(self, now: float, watermark_ms: int) -> None:
        self._since, self._watermark_ms, self._count = now, watermark_ms, 0

    def has_run_out(self, now: float, watermark_ms: int, count: int) -> bool:
        """Call it after each round, with the number of records that the input gave."""
        self._count += count
        if self._watermark_ms < 0 <= watermark_ms:  # Its first record shows no speed yet.
            self._since, self._watermark_ms = now, watermark_ms
        seconds = now - self._since
        earned_seconds = min(self._count * _SECONDS_PER_RECORD, _MOST_EARNED_SECONDS)
        if seconds < PATIENCE_SECONDS + earned_seconds:
            return False
        has_gained = watermark_ms - self._watermark_ms > seconds * 1000 * _LEAST_SPEED
        self._since, self._watermark_ms, self._count = now, watermark_ms, 0
        return not has_gained
