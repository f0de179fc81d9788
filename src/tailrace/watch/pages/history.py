"""A range of some signals, from the finest rows that are still kept and are quick to read."""

from collections.abc import Mapping

from tailrace.charting import Cell, Key, PullReader, Range, Series, Span
from tailrace.watch.pages.latest import Status
from tailrace.watch.pages.raw import held_at, raw_cells, raw_selection, raw_track
from tailrace.watch.pages.rollups import (
    FIVE_MINUTES,
    HOURS,
    Buckets,
    Rollup,
    bucket_track,
    read_buckets,
)

MINUTE_MS = 60_000
HOUR_MS = 60 * MINUTE_MS
DAY_MS = 24 * HOUR_MS

_ALWAYS_RAW_MS = 16 * MINUTE_MS
_LONGEST_RAW_MS = 26 * HOUR_MS
_MOST_RAW_VALUES = 250_000
_LONGEST_FIVE_MINUTES_MS = 8 * DAY_MS
_SURELY_KEPT_MS = 6 * DAY_MS  # Further back, finer rows are checked against coarser ones.
_RECENT_MS = 15 * MINUTE_MS, 6 * HOUR_MS, DAY_MS
_FEWEST_PERIODS = 30


async def history(reader: PullReader, statuses: list[Status], asked: Range) -> Series:
    span = asked.span(reader.now_ms) or await _own_span(reader, statuses, asked)
    keys, length_ms = [it.latest.key for it in statuses], span.to_ms - span.from_ms
    is_old = span.from_ms < reader.now_ms - _SURELY_KEPT_MS
    rollup, buckets = HOURS, Buckets()
    if keys and (is_old or length_ms > _ALWAYS_RAW_MS):
        rollup, buckets = await _best_rollup(reader, keys, span, is_old)
    values = sum(bucket.n for own in buckets.values() for bucket in own)
    is_few = length_ms <= _LONGEST_RAW_MS and values <= _MOST_RAW_VALUES
    if length_ms <= _ALWAYS_RAW_MS or is_few or not buckets:
        cells = await raw_cells(reader, statuses, span)
        firsts = {key: _first_ms(own[0]) for key, own in cells.items()}
        if not is_old or _covers(firsts, buckets, span):
            held = await held_at(reader, statuses, span.from_ms)
            tracks = [
                raw_track(it, cells.get(key, []), span, held.get(key))
                for key, it in zip(keys, statuses, strict=True)
            ]
            sql = f"""SELECT FROM_UNIXTIME(ROWTIME) AS `time`, {_named("DEVICE SIGNAL VALUE TEXT")}
              {raw_selection(keys).within(span)} ORDER BY 1, 2, 3"""
            return Series(reader.now_ms, span.from_ms, span.to_ms, tracks, sql)
    return await _from_buckets(reader, statuses, span, rollup, buckets)


async def _best_rollup(
    reader: PullReader, keys: list[Key], span: Span, is_old: bool
) -> tuple[Rollup, Buckets]:
    if span.to_ms - span.from_ms > _LONGEST_FIVE_MINUTES_MS:
        return HOURS, await read_buckets(reader, HOURS, keys, span)
    fine = await read_buckets(reader, FIVE_MINUTES, keys, span)
    coarse = await read_buckets(reader, HOURS, keys, span) if is_old else {}
    firsts = {key: own[0].from_ms for key, own in fine.items()}
    return (FIVE_MINUTES, fine) if _covers(firsts, coarse, span) else (HOURS, coarse)


def _covers(firsts: Mapping[Key, int], coarser: Buckets, span: Span) -> bool:
    """Say whether finer rows, which begin at these times, go back as far as the coarser ones."""
    if coarser and not firsts:
        return False
    for key, buckets in coarser.items():
        whole = (it for it in buckets if span.from_ms <= it.from_ms and it.to_ms <= span.to_ms)
        if (first := next(whole, None)) and first.to_ms <= firsts.get(key, span.to_ms):
            return False
    return True


async def _from_buckets(
    reader: PullReader, statuses: list[Status], span: Span, rollup: Rollup, buckets: Buckets
) -> Series:
    """Rollups have no text, so a signal of states is drawn from raw values at any range."""
    whole = rollup.widened(span)
    past = Span(whole.from_ms, min(whole.to_ms + 1, reader.now_ms), whole.step_ms)
    cells = await raw_cells(reader, [it for it in statuses if it.latest.is_text], span)
    held, tracks = await held_at(reader, statuses, whole.from_ms), []
    for status in statuses:
        key = status.latest.key
        if status.latest.is_text:
            tracks.append(raw_track(status, cells.get(key, []), span, held.get(key)))
        if not status.latest.is_text or any(it.mean is not None for it in buckets.get(key, ())):
            value = held.get(key, (None, None))[0]
            track = bucket_track(status, buckets.get(key, []), rollup, past, value)
            if status.latest.is_text:  # A number that is at present some text, as "unavailable".
                track.bands = tracks.pop().bands
            tracks.append(track)
    columns = _named("DEVICE SIGNAL N LO HI MEAN EXPECTED")
    within = rollup.selection([it.latest.key for it in statuses]).within(whole)
    sql = f"SELECT FROM_UNIXTIME(WINDOWSTART) AS `time`, {columns} {within} ORDER BY 1, 2, 3"
    times = reader.now_ms, span.from_ms, span.to_ms
    return Series(*times, tracks, sql, whole.step_ms, rollup.window_ms)


async def _own_span(reader: PullReader, statuses: list[Status], asked: Range) -> Span:
    """Return the last minutes or hours while values are coming, and else all that is stored."""
    now_ms, latest = reader.now_ms, [it.latest for it in statuses]
    newest_ms = max((it.at_ms for it in latest), default=now_ms)
    period_ms = min((it.period_ms for it in latest if it.period_ms), default=0)
    length_ms = next((it for it in _RECENT_MS if it >= _FEWEST_PERIODS * period_ms), DAY_MS)
    if not latest or (now_ms - newest_ms < length_ms and not asked.is_all):
        return asked.between(now_ms - length_ms, now_ms)
    keys = [it.key for it in latest]
    ((hour_ms,),) = await reader.rows(
        f"SELECT MIN(WINDOWSTART) {HOURS.selection(keys).within(None)}"
    )
    first_hour = None if hour_ms is None else Span(hour_ms, hour_ms + HOUR_MS)
    ((raw_ms,),) = await reader.rows(
        f"SELECT MIN(ROWTIME) {raw_selection(keys).within(first_hour)}"
    )
    oldest_ms = next((it for it in (raw_ms, hour_ms) if it is not None), newest_ms)
    has_just_stopped = now_ms - newest_ms < DAY_MS and newest_ms - oldest_ms > 30 * DAY_MS
    if has_just_stopped and not asked.is_all:
        return asked.between(now_ms - DAY_MS, now_ms)
    return asked.around(oldest_ms, newest_ms)


def _first_ms(cell: Cell) -> int:
    summaries = [cell.numbers, cell.texts and cell.texts.times]
    return int(min(it["FIRST_AT"] for it in summaries if it))


def _named(columns: str) -> str:
    return ", ".join(f"{name} AS `{name.lower()}`" for name in columns.split())
