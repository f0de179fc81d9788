"""Tracks from the stream `signals`, and the values that held when a range began."""

from collections.abc import Sequence
from itertools import pairwise

from tailrace.charting import (
    GAP_PERIODS,
    Band,
    Cell,
    Key,
    Measure,
    PullReader,
    Selection,
    Span,
    Track,
    add_band,
    any_of,
    gap_ms_of,
    read_cells,
    track_of,
)
from tailrace.watch.pages.latest import KEY, Latest, Status
from tailrace.watch.pages.rollups import FIVE_MINUTES, HOURS

# A boolean has a value and a text, and is drawn by its text.
_READING = Measure("", number="CASE WHEN TEXT IS NULL THEN VALUE END", text="TEXT")
_LOOK_BACK_HOURS = 24, 24 * 30

Held = tuple[float | None, str | None]  # A value and a text.


def raw_selection(keys: Sequence[Key]) -> Selection:
    return Selection("SIGNALS", KEY, any_of(KEY, keys))


async def raw_cells(
    reader: PullReader, statuses: Sequence[Status], span: Span
) -> dict[Key, list[Cell]]:
    """The values just outside the span are read too, so that a line reaches its edges."""
    if not statuses:
        return {}
    periods = (it.latest.period_ms or 0 for it in statuses)
    margin_ms = min(round(GAP_PERIODS * max(periods)), span.to_ms - span.from_ms)
    wider = Span(max(span.from_ms - margin_ms, 0), span.to_ms + margin_ms, span.step_ms)
    selection = raw_selection([it.latest.key for it in statuses])
    found = await read_cells(reader, selection, [_READING], wider)
    return {key: cells for (key, _), cells in found.items()}


def raw_track(status: Status, cells: list[Cell], span: Span, held: Held | None) -> Track:
    latest = status.latest
    gap_ms = gap_ms_of(latest.period_ms, span.step_ms)
    until_ms = None if gap_ms else min(status.until_ms, span.to_ms)
    track = track_of(latest.key, latest.signal, cells, gap_ms, until_ms)
    if held is None or until_ms is None:
        return track
    first_ms = min(
        [*(it[0] for it in track.points[:1]), *(it.from_ms for it in track.bands[:1])],
        default=until_ms,
    )
    value, text = held
    if first_ms > span.from_ms and text is not None:
        later, track.bands = track.bands, [Band(span.from_ms, int(first_ms), text)]
        for band in later:
            add_band(track.bands, band)
    elif first_ms > span.from_ms and value is not None:
        track.points = [(span.from_ms, value), *track.points]
    return track


async def held_at(reader: PullReader, statuses: Sequence[Status], time_ms: int) -> dict[Key, Held]:
    """Return the last reading before a time, for each signal that has no rhythm.

    Most have not changed since. For the others, the search goes back through ever coarser rows.
    """
    wanted = {it.latest.key: it.latest for it in statuses if it.latest.period_ms is None}
    held = {key: (it.value, it.text) for key, it in wanted.items() if it.at_ms < time_ms}
    window_ms = time_ms - time_ms % FIVE_MINUTES.window_ms
    hour_ms = time_ms - time_ms % HOURS.window_ms
    held |= await _last_raw(reader, [*wanted.keys() - held], Span(window_ms, time_ms - 1))
    ends = [hour_ms, *(max(hour_ms - hours * HOURS.window_ms, 0) for hours in _LOOK_BACK_HOURS), 0]
    earlier = [(HOURS, Span(start_ms, end_ms - 1)) for end_ms, start_ms in pairwise(ends)]
    for rollup, span in (FIVE_MINUTES, Span(hour_ms, window_ms - 1)), *earlier:
        if keys := [*wanted.keys() - held]:
            sql = f"""SELECT DEVICE, SIGNAL, MAX(WINDOWSTART), MAX_BY(LAST, WINDOWSTART)
              {rollup.selection(keys).within(span)} AND N > 0 GROUP BY DEVICE, SIGNAL"""
            for device, signal, start_ms, value in await reader.rows(sql):
                window = Span(start_ms, start_ms + rollup.window_ms - 1)
                held[device, signal] = await _held(reader, wanted[device, signal], value, window)
    return held


async def _held(reader: PullReader, latest: Latest, value: float | None, window: Span) -> Held:
    """A rollup has no text, so a state is read from the raw values of its window."""
    if value is not None:
        return value, latest.word_for(value) if latest.is_boolean else None
    return (await _last_raw(reader, [latest.key], window)).get(latest.key, (None, None))


async def _last_raw(reader: PullReader, keys: list[Key], span: Span) -> dict[Key, Held]:
    sql = f"""SELECT DEVICE, SIGNAL, LATEST_BY_TIME(VALUE, FALSE), LATEST_BY_TIME(TEXT, FALSE)
      {raw_selection(keys).within(span)} GROUP BY DEVICE, SIGNAL"""
    return {(row[0], row[1]): (row[2], row[3]) for row in await reader.rows(sql)} if keys else {}
