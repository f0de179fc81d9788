"""A small chart of the last values, for each signal that can be seen in the tree."""

from collections import defaultdict

from msgspec import Struct

from tailrace.charting import PullReader, Span, Track
from tailrace.watch.pages.history import HOUR_MS, MINUTE_MS
from tailrace.watch.pages.latest import Status
from tailrace.watch.pages.raw import raw_cells, raw_track

_LENGTHS_MS = 5000, 2 * MINUTE_MS, 15 * MINUTE_MS, HOUR_MS, 6 * HOUR_MS, 72 * HOUR_MS
_NO_RHYTHM_MS = 15 * MINUTE_MS
_PERIODS = 60
_CELLS = 32


class Sparkline(Struct):
    from_ms: int
    to_ms: int
    track: Track


async def sparklines(reader: PullReader, statuses: list[Status]) -> list[Sparkline]:
    """Signals with the same span share a query."""
    groups, found = defaultdict[Span, list[Status]](list), []
    for status in statuses:
        groups[_span_of(status, reader.now_ms)].append(status)
    for span, group in groups.items():
        cells = await raw_cells(reader, group, span)
        for status in group:
            latest = status.latest
            held = (latest.value, latest.text) if latest.at_ms < span.from_ms else None
            track = raw_track(status, cells.get(latest.key, []), span, held)
            found.append(Sparkline(span.from_ms, span.to_ms, track))
    return found


def _span_of(status: Status, now_ms: int) -> Span:
    """It ends now, unless it would be empty. Then it ends about where the values do."""
    latest = status.latest
    wanted_ms = _PERIODS * latest.period_ms if latest.period_ms else _NO_RHYTHM_MS
    length_ms = next((it for it in _LENGTHS_MS if it >= wanted_ms), _LENGTHS_MS[-1])
    end_ms = latest.at_ms if latest.period_ms or status.state != "live" else now_ms
    grain_ms = length_ms // 4
    end_ms = now_ms if now_ms - end_ms < length_ms // 2 else end_ms - end_ms % grain_ms + grain_ms
    return Span(max(end_ms - length_ms, 0), end_ms, length_ms // _CELLS)
