"""What a record's time may do, given the clock at its arrival.

Say that the clock reads 10:00. A record dated 10:00 or earlier moves stream time to its own time.
One dated 19:00 counts in the window of 19:00, but moves stream time only to 10:00, so it makes no
other record late. One that is more than MAX_FUTURE ahead, by default a day, is left out as `early`.

There is no cap for a source that writes MAX_FUTURE. Nor is there for files, except for what a
followed one has gained since an earlier run.
"""

from datetime import datetime, timedelta

from tailrace.model.sources import Source
from tailrace.operators.base import FOREVER, LAST_TIME_MS, Context

# Clocks that are set well may differ by this much, so a shorter lead is not reported.
USUAL_LEAD_MS = 60_000
RECENT_MS = 1000  # Records that have waited in a broker for less than this are no backlog.
_HOUR_MS = 3_600_000
_ZONE_STEP_MS = 1_800_000
# A source stays ahead if so many of its times are, with less than an hour between them.
_TIMES_TO_WARN = 10


class TimestampGuard:
    """Caps stream time for one source, and logs its early and late records."""

    __slots__ = (
        "_ahead_at_ms",
        "_ahead_ms",
        "_name",
        "_times_ahead",
        "ceiling_ms",
        "context",
        "max_future_ms",
        "may_warn",
        "origin",
        "trusts_future",
    )

    def __init__(self, context: Context, source: Source) -> None:
        self.context = context
        # On Kafka, the watermark that an earlier stage gave to the current records.
        self.ceiling_ms = FOREVER
        self.may_warn = True
        self.origin = self  # The guard of the source that its records have their times from.
        self._times_ahead = self._ahead_at_ms = self._ahead_ms = 0
        self.redefine(source)

    def redefine(self, source: Source) -> None:
        self._name = source.name
        self.max_future_ms = FOREVER if source.max_future_ms is None else source.max_future_ms
        self.trusts_future = bool(source.trusts_future)

    @property
    def horizon_ms(self) -> int:
        """The latest time that is not early."""
        wall_ms, now_ms = self.context.wall_ms, self.context.now_ms
        horizon_ms = (wall_ms if wall_ms > now_ms else now_ms) + self.max_future_ms
        return horizon_ms if horizon_ms < LAST_TIME_MS else LAST_TIME_MS  # `min` is slow.

    @property
    def cap_ms(self) -> int:
        """The latest time to which a record can move stream time."""
        context = self.context
        is_capped = context.is_capped and not self.trusts_future
        cap_ms = context.now_ms if is_capped else self.horizon_ms
        return cap_ms if cap_ms < self.ceiling_ms else self.ceiling_ms

    def capped(self, time_ms: int) -> int:
        """Return a record's time, capped at the clock. An early record gives -1."""
        cap_ms = self.cap_ms
        if time_ms <= cap_ms:
            return time_ms
        if time_ms > self.horizon_ms:
            return -1
        if self.may_warn and time_ms - cap_ms > USUAL_LEAD_MS and time_ms != self._ahead_ms:
            self._count_ahead(time_ms)
        return cap_ms

    def reached(self, time_ms: int) -> int:
        """Return how far a record moves stream time. An early record gives -1.

        If one that is well ahead of the clock has waited in a broker, moving stream time to the
        clock would make the rest of that backlog late.
        """
        if time_ms <= self.cap_ms:
            return time_ms
        capped_ms = self.capped(time_ms)
        if time_ms == capped_ms or time_ms - self.context.now_ms <= USUAL_LEAD_MS:
            return capped_ms
        self.context.has_seen_ahead = True
        return min(capped_ms, self.context.arrived_after_ms)

    def is_ahead_in_backlog(self, time_ms: int) -> bool:
        """Say whether a record is well ahead of the clock, and came at an unknown earlier time."""
        context = self.context
        if time_ms - context.now_ms <= USUAL_LEAD_MS:
            return False
        context.has_seen_ahead = True
        return context.now_ms - min(context.arrived_after_ms, self.ceiling_ms) > RECENT_MS

    def early(self, time_ms: int) -> None:
        hint = " If it is not in milliseconds, set TIMESTAMP_UNIT." if time_ms > 10**14 else ""
        message = f"Its time, {readable(time_ms)}, is more than MAX_FUTURE ahead of the clock."
        self.context.skip("early", message + hint)

    def late(self, time_ms: int, why: str = "its window had closed") -> None:
        self.context.skip("late", f"Its time is {readable(time_ms)}, and {why}.")

    def check_order(self, time_ms: int, step: str) -> None:
        """Log a record that a step takes at once, though it is well ahead of the clock."""
        context = self.context
        is_ahead = time_ms - max(context.now_ms, context.wall_ms) > USUAL_LEAD_MS
        if is_ahead and context.is_capped and not self.trusts_future:
            message = (
                f"Its time, {readable(time_ms)}, is ahead of the clock. It is kept, and {step} "
                "takes it before the rows that come after it, even if their times are earlier."
            )
            context.out_of_order("ahead", message)

    def _count_ahead(self, time_ms: int) -> None:
        now_ms = self.context.wall_ms
        if time_ms - now_ms <= USUAL_LEAD_MS:  # The clock has stepped, and is not trusted yet.
            return
        self._times_ahead = self._times_ahead + 1 if now_ms - self._ahead_at_ms < _HOUR_MS else 1
        self._ahead_at_ms, self._ahead_ms = now_ms, time_ms
        if self._times_ahead >= _TIMES_TO_WARN:
            if self.origin.may_warn:
                self.context.warn(_ahead_message(self.origin._name, time_ms - now_ms))
            self.may_warn = self.origin.may_warn = False


class DelayedGuard(TimestampGuard):
    """Keeps stream time behind a file's records, to wait for the NULL rows of an outer join.

    Such a row is written once no match can come, but it keeps its own time.
    """

    __slots__ = ("_delay_ms", "_guard")

    def __init__(self, guard: TimestampGuard, delay_ms: int) -> None:
        self._guard, self._delay_ms = guard, delay_ms
        self.context, self.may_warn = guard.context, False

    @property
    def horizon_ms(self) -> int:
        return self._guard.horizon_ms

    @property
    def cap_ms(self) -> int:
        return self._guard.cap_ms if self.context.is_live else -1

    def capped(self, time_ms: int) -> int:
        reached_ms = self._guard.capped(time_ms)
        if self.context.is_live or reached_ms < 0:
            return reached_ms
        return max(reached_ms - self._delay_ms, 0)


def delayed(guard: TimestampGuard, delay_ms: int, grace_ms: int) -> TimestampGuard:
    """Return the guard for a step whose input can be delayed. An endless grace needs no delay."""
    return DelayedGuard(guard, delay_ms) if delay_ms and grace_ms < FOREVER else guard


def _ahead_message(name: str, lead_ms: int) -> str:
    steps = round(lead_ms / _ZONE_STEP_MS)
    if 2 <= steps <= 28 and abs(lead_ms - steps * _ZONE_STEP_MS) <= 10 * USUAL_LEAD_MS:
        lead = f"{steps / 2:g} h"
        cause = "local time that is read as UTC: give its time zone in TIMESTAMP_ZONE"
    else:
        lead = f"{round(lead_ms / 60_000)} min"
        cause = "a wrong clock on a device or on this machine, or else a wrong TIMESTAMP_ZONE"
    return (
        f"Records of {name} are dated about {lead} ahead of the clock, so their windows wait for "
        f"it. The likely cause is {cause}. If the times are right, set MAX_FUTURE."
    )


def readable(time_ms: int) -> str:
    if not 0 <= time_ms <= LAST_TIME_MS:
        return str(time_ms)
    moment = datetime(1970, 1, 1) + timedelta(milliseconds=time_ms)
    return moment.isoformat(timespec="milliseconds") + "Z"
