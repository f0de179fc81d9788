"""Tracks from `signals_5m` and `signals_1h`, whose rows are merged into buckets a pixel wide."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct

from tailrace.charting import (
    GAP_PERIODS,
    Band,
    Key,
    PullReader,
    Selection,
    Shortfall,
    Span,
    Track,
    add_band,
    any_of,
)
from tailrace.watch.pages.latest import KEY, Latest, Status

# A window that is still open is not partial, and nor is one that lacks a value by jitter alone.
_SQL = """
SELECT DEVICE, SIGNAL, MIN(WINDOWSTART), MAX(WINDOWSTART) + {window_ms}, COUNT(*), SUM(N),
  SUM(MEAN * N) / NULLIF(SUM(CASE WHEN MEAN IS NOT NULL THEN N END), 0),
  MIN(LO), MAX(HI), MAX_BY(LAST, CASE WHEN LAST IS NOT NULL THEN WINDOWSTART END),
  SUM(CASE WHEN WINDOWEND <= {now_ms} AND EXPECTED - N > 1 + EXPECTED / 100
    THEN EXPECTED - N ELSE 0 END)
{within} AND N > 0 GROUP BY DEVICE, SIGNAL, WINDOWSTART / {step_ms}"""


class Rollup(Struct, frozen=True):
    table: str
    window_ms: int

    def selection(self, keys: Sequence[Key]) -> Selection:
        return Selection(self.table, KEY, any_of(KEY, keys), "WINDOWSTART")

    def widened(self, span: Span) -> Span:
        """Return a span of whole buckets, each of which is a whole number of windows."""
        step_ms = -(-span.step_ms // self.window_ms) * self.window_ms
        end_ms = span.to_ms - span.to_ms % step_ms + step_ms - 1
        return Span(span.from_ms - span.from_ms % step_ms, end_ms, step_ms)


FIVE_MINUTES, HOURS = Rollup("SIGNALS_5M", 300_000), Rollup("SIGNALS_1H", 3_600_000)


class Bucket(Struct, gc=False):
    """The windows of one signal within one step. The numbers are None if it sent only text."""

    from_ms: int  # The start of the first window that has a row.
    to_ms: int  # The end of the last.
    windows: int
    n: int
    mean: float | None
    lo: float
    hi: float
    last: float
    missing: float  # How many values its partial windows lack.


Buckets = dict[Key, list[Bucket]]


async def read_buckets(reader: PullReader, rollup: Rollup, keys: list[Key], span: Span) -> Buckets:
    span = rollup.widened(span)
    sql = _SQL.format(
        within=rollup.selection(keys).within(span),
        window_ms=rollup.window_ms,
        step_ms=span.step_ms,
        now_ms=reader.now_ms,
    )
    found = defaultdict[Key, list[Bucket]](list)
    for device, signal, *values in sorted(await reader.rows(sql), key=lambda row: row[2]):
        found[device, signal].append(Bucket(*values))
    return dict(found)


def bucket_track(
    status: Status, buckets: list[Bucket], rollup: Rollup, span: Span, held: float | None
) -> Track:
    """`span` is of whole buckets, cut off at now. `held` is the value at its start, if known."""
    latest, step_ms = status.latest, span.step_ms
    track = Track(latest.key, latest.signal, until_ms=status.until_ms)
    buckets = [bucket for bucket in buckets if bucket.mean is not None]
    points = {it.from_ms - it.from_ms % step_ms: it for it in buckets}
    if latest.period_ms is not None:
        track.gap_ms = max(GAP_PERIODS * latest.period_ms, step_ms)
        track.shortfalls = _shortfalls(buckets, latest.period_ms, rollup.window_ms, span)
    else:
        for start_ms in range(span.from_ms, min(span.to_ms, status.until_ms), step_ms):
            if start_ms in points:
                held = points[start_ms].last
            elif held is not None:
                points[start_ms] = Bucket(start_ms, start_ms, 0, 0, held, held, held, held, 0)
    ordered = sorted(points.items())
    if latest.is_boolean:
        track.bands = _bands(ordered, latest, track.gap_ms or step_ms, span)
    else:
        track.points = [(start_ms, it.mean or 0.0, it.lo, it.hi) for start_ms, it in ordered]
    return track


def _shortfalls(
    buckets: list[Bucket], period_ms: float, window_ms: int, span: Span
) -> list[Shortfall]:
    """A window with no row is empty, unless the signal is so slow that this is usual."""
    found, longest_ms = [], (GAP_PERIODS - 1) * period_ms
    starts = [*(it.from_ms for it in buckets[1:]), span.to_ms - span.to_ms % window_ms]
    for bucket, next_ms in zip(buckets, starts, strict=False):
        empty_ms = bucket.to_ms - bucket.from_ms - bucket.windows * window_ms
        missing = round(bucket.missing + (empty_ms / period_ms if window_ms > longest_ms else 0))
        if missing:
            found.append(Shortfall(bucket.from_ms, bucket.to_ms, bucket.n, bucket.n + missing))
        if (gap_ms := next_ms - bucket.to_ms) > longest_ms:
            found.append(Shortfall(bucket.to_ms, next_ms, 0, round(gap_ms / period_ms)))
    return found


def _bands(
    buckets: list[tuple[int, Bucket]], latest: Latest, gap_ms: float, span: Span
) -> list[Band]:
    bands: list[Band] = []
    for start_ms, bucket in buckets:
        if bands and start_ms - bands[-1].to_ms + span.step_ms <= gap_ms:
            bands[-1].to_ms = start_ms
        text = " / ".join(latest.word_for(it) for it in sorted({bucket.lo, bucket.hi}))
        end_ms = min(start_ms + span.step_ms, span.to_ms)
        add_band(bands, Band(start_ms, end_ms, text, is_mixed=bucket.lo != bucket.hi))
    return bands
