"""The rhythms that a group has had, for a window with too few records to show its own.

An *era* is a range of windows, from the first to the last that showed one rhythm. The eras depend
on what the windows hold, and not on the order in which they were filled.
"""

from msgspec import Struct
from msgspec.structs import replace

from tailrace.functions.aggregates.rhythms import is_same_period

_MOST_ERAS = 16


class Era(Struct, frozen=True, array_like=True):
    """It is stored, with its fields in this order."""

    start_ms: int
    end_ms: int
    period_ms: float
    jitter_ms: float
    span_ms: int


def with_window(eras: list[Era], window: Era) -> list[Era]:
    """Return the eras, once a window has shown this rhythm."""
    before = [e for e in eras if e.start_ms < window.start_ms]
    after = [e for e in eras if e.end_ms > window.end_ms]
    before[-1:] = [replace(e, end_ms=min(e.end_ms, window.start_ms)) for e in before[-1:]]
    after[:1] = [replace(e, start_ms=max(e.start_ms, window.end_ms)) for e in after[:1]]
    joined: list[Era] = []
    for era in (*before, window, *after):
        if joined and is_same_period(era.period_ms, joined[-1].period_ms):
            joined[-1] = replace(joined[-1], end_ms=era.end_ms)
        else:
            joined.append(era)
    return joined[-_MOST_ERAS:]


def without_window(eras: list[Era], start_ms: int, end_ms: int) -> list[Era]:
    """A window's first few records can have shown a rhythm by chance."""
    return [era for era in eras if (era.start_ms, era.end_ms) != (start_ms, end_ms)]


def era_at(eras: list[Era], start_ms: int, end_ms: int) -> Era | None:
    """Return the first era that holds a window, or that borders on it."""
    return next((era for era in eras if era.start_ms <= end_ms and start_ms <= era.end_ms), None)
