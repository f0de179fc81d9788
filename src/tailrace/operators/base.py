"""What all operators share: how they are driven, and how they report what they leave out."""

from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from datetime import datetime, timedelta
from itertools import count
from typing import Any

from tailrace.model.records import SkipReason

# Further than any time or duration, yet safe to add to one.
FOREVER = 2**70
# The start of the year 9999: calendars end soon after.
LAST_TIME_MS = 253_370_764_800_000

Accumulator = list[Any]  # The state of one group's aggregates.


class Context:
    """What the runtime tells operators. They have no clock or log of their own."""

    __slots__ = (
        "bounded",
        "is_finishing",
        "is_live",
        "is_substitute",
        "now_ms",
        "nulled",
        "old",
        "properties",
        "sequence",
        "skip",
        "warn",
    )

    def __init__(
        self,
        skip: Callable[[SkipReason, str], None],
        warn: Callable[[str], None],
        properties: Mapping[str, str],
        nulled: Callable[[str], None],
        old: Callable[[str], None],
    ) -> None:
        self.bounded = False  # The input is files, so no result may depend on the clock.
        self.is_finishing = False  # Windows close because the input has ended, not by stream time.
        self.is_live = True  # False while a file is read: its times are not capped at the clock.
        # The current record is a table's row, given early in place of versions that are gone.
        self.is_substitute = False
        self.old = old  # Logs that the table's version for the current record is not kept.
        self.properties = properties
        self.now_ms = 0
        self.sequence: Iterator[int] = count()  # Numbers rows in order of arrival.
        self.skip = skip  # Logs the record in hand as left out.
        self.warn = warn
        self.nulled = nulled  # Logs that a NaN or an infinity in the current record became NULL.


class Operator:
    """The state of a plan step."""

    __slots__ = ()

    # Set once a record has come that is older than `snapshot` allows for.
    saw_old_record = False

    def flush(self) -> None:
        """Emit what was put off until the end of the batch."""

    def idle(self, now_ms: int) -> int:
        """Act on the clock, as no input is waiting. Return when to be asked again."""
        return FOREVER

    def finish(self) -> None:
        """Close all that is open, as the input has ended."""

    def rewind(self) -> bool:
        """Become as new, in memory, where that is simple. Return False to be replaced instead."""
        return False

    def snapshot(self) -> Iterable[object]:
        """Yield, as plain data and in any order, everything that can affect later output."""
        raise NotImplementedError

    def accumulators(self) -> Iterable[Accumulator]:
        """Yield the state of each group, to be changed in place."""
        return ()

    @property
    def memory_ms(self) -> int:
        """About how long, in stream time, a record leaves a trace in the state."""
        return FOREVER


class PartialAggregate(Operator):
    """Aggregates that may give nothing before the end, so that workers can each have a part."""

    __slots__ = ()

    @property
    def is_mergeable(self) -> bool:
        raise NotImplementedError

    def parts(self) -> Mapping[int, MutableMapping[Any, Accumulator]]:
        """Return the groups, by the start of their window."""
        raise NotImplementedError

    def merge_part(self, start_ms: int, groups: Iterable[tuple[Any, Accumulator]]) -> None:
        """Take in another's groups, whose rows all came after this one's."""
        raise NotImplementedError


def merge_groups(
    groups: MutableMapping[Any, Accumulator],
    others: Iterable[tuple[Any, Accumulator]],
    merge: Callable[[Accumulator, Accumulator], None],
) -> None:
    for key, acc in others:
        if (own := groups.setdefault(key, acc)) is not acc:
            merge(own, acc)


class TimestampGuard:
    """Turns away records dated too far ahead, and logs those and the late ones."""

    __slots__ = ("context", "max_future_ms")

    def __init__(self, context: Context, max_future_ms: int | None) -> None:
        self.context = context
        self.allow(max_future_ms)

    def allow(self, max_future_ms: int | None) -> None:
        self.max_future_ms = FOREVER if max_future_ms is None else max_future_ms

    @property
    def horizon_ms(self) -> int:
        """The latest time that is not early."""
        horizon_ms = self.context.now_ms + self.max_future_ms
        return horizon_ms if horizon_ms < LAST_TIME_MS else LAST_TIME_MS  # `min` is slow.

    def early(self, time_ms: int) -> None:
        hint = " If it is not in milliseconds, set TIMESTAMP_UNIT." if time_ms > 10**14 else ""
        message = f"Its time, {readable(time_ms)}, is more than MAX_FUTURE ahead of the clock."
        self.context.skip("early", message + hint)

    def late(self, time_ms: int, why: str = "its window had closed") -> None:
        self.context.skip("late", f"Its time is {readable(time_ms)}, and {why}.")


def readable(time_ms: int) -> str:
    if not 0 <= time_ms <= LAST_TIME_MS:
        return str(time_ms)
    moment = datetime(1970, 1, 1) + timedelta(milliseconds=time_ms)
    return moment.isoformat(timespec="milliseconds") + "Z"
