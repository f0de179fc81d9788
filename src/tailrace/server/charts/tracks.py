"""From cells to what a page draws: the points of a line, and the bands of states."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import isfinite

from msgspec import Struct

from tailrace.server.charts.cells import Cell, Key, Summary

GAP_PERIODS = 3.5  # A line breaks after this many periods with no record.

_REGULAR_SHARE = 0.75  # Of the intervals. This many must be near the median for a rhythm.
_TIE_MS = 0.01  # Points of one millisecond are set this far apart, so that each is drawn.
_LONGEST_TEXT = 200
_EXTREMES = ("FIRST_AT", "FIRST"), ("MIN_AT", "MIN"), ("MAX_AT", "MAX"), ("LAST_AT", "LAST")

Point = tuple[float, ...]  # A time and a value; or a bucket's start, mean, minimum and maximum.


class Band(Struct, array_like=True, gc=False):
    """A stretch of time in one state. A mixed one is a cell that had several, which it names."""

    from_ms: int
    to_ms: int
    text: str
    is_mixed: bool = False


class Shortfall(Struct, array_like=True, gc=False):
    """A bucket that lacks some of the records that were expected."""

    from_ms: int
    to_ms: int
    received: int
    expected: int


class Track(Struct):
    """One line, or one lane of states, of a chart."""

    key: Key
    name: str
    points: list[Point] = []
    bands: list[Band] = []
    gap_ms: float | None = None  # With None it has no rhythm, and a value holds until the next.
    until_ms: int | None = None  # How long the last value holds, if there is no rhythm.
    shortfalls: list[Shortfall] = []


class Series(Struct):
    """The reply to a page's question about a range."""

    now_ms: int
    from_ms: int
    to_ms: int
    tracks: list[Track]
    sql: str  # A query for the same rows, not reduced. Its CSV is the page's download.
    bucket_ms: int = 0  # The width of a point, or 0 if points are records.
    window_ms: int = 0  # The size of the stored windows that buckets were merged from.


def track_of(
    key: Key, name: str, cells: Sequence[Cell], gap_ms: float | None, until_ms: int | None = None
) -> Track:
    numbers = [cell.numbers for cell in cells if cell.numbers]
    bands = _bands(cells, gap_ms, until_ms)
    return Track(key, name, list(_points(numbers)), bands, gap_ms, until_ms)


def gap_ms_of(period_ms: float | None, step_ms: int) -> float | None:
    """Two points of one cell may be a step apart, however many records lay between them."""
    return None if period_ms is None else max(GAP_PERIODS * period_ms, step_ms + period_ms)


def period_ms_of(cells: Sequence[Cell]) -> float | None:
    """Return the usual time between records, or None if they come at no steady rate."""
    times = list(map(_times, cells))
    intervals = [(after["FIRST_AT"] - before["LAST_AT"], 1) for before, after in pairwise(times)]
    for it in times:
        if it["LAST_AT"] > it["FIRST_AT"]:
            intervals.append(
                ((it["LAST_AT"] - it["FIRST_AT"]) / (it["COUNT"] - 1), it["COUNT"] - 1)
            )
    total, passed = sum(weight for _, weight in intervals), 0
    for median_ms, weight in sorted(intervals):
        if 2 * (passed := passed + weight) >= total:
            near = sum(n for ms, n in intervals if median_ms / 2 <= ms <= median_ms * 2)
            return float(median_ms) if near >= _REGULAR_SHARE * total else None
    return None


def add_band(bands: list[Band], band: Band) -> None:
    last = bands[-1] if bands else None
    if last and last.text == band.text and last.to_ms >= band.from_ms:
        last.to_ms = band.to_ms
    else:
        bands.append(band)


def _times(cell: Cell) -> Summary:
    times = cell.texts.times if cell.texts else cell.numbers
    assert times is not None
    return times


def _points(summaries: Sequence[Summary]) -> Iterator[Point]:
    for it in summaries:
        if it["COUNT"] == 1:
            points = [(it["FIRST_AT"], it["FIRST"])]
        else:
            first, *extremes, last = ((it[at], it[value]) for at, value in _EXTREMES)
            points = [first, *sorted({*extremes} - {first, last}), last]
        previous_ms = -1.0
        for time_ms, value in points:
            if isfinite(value):
                previous_ms = max(time_ms, previous_ms + _TIE_MS)
                yield previous_ms, value


def _bands(cells: Sequence[Cell], gap_ms: float | None, until_ms: int | None) -> list[Band]:
    """A state lasts until the next record, unless there is a gap before that."""
    bands: list[Band] = []
    for cell, following in zip(cells, [*cells[1:], None], strict=False):
        if (texts := cell.texts) is None:
            continue
        first_ms, last_ms = texts.times["FIRST_AT"], texts.times["LAST_AT"]
        end_ms = _times(following)["FIRST_AT"] if following else max(until_ms or 0, last_ms)
        if gap_ms is not None and end_ms - last_ms > gap_ms:
            end_ms = last_ms
        if texts.least != texts.greatest:
            names = sorted({texts.least, texts.greatest, texts.last})
            text = " / ".join(name[:_LONGEST_TEXT] for name in names)
            add_band(bands, Band(first_ms, last_ms, text, is_mixed=True))
            first_ms = last_ms
        add_band(bands, Band(first_ms, end_ms, texts.last[:_LONGEST_TEXT]))
    return bands
