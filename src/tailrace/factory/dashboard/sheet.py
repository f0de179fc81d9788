"""A series as CSV: a row for each value, in time order."""

import csv
from collections.abc import Iterator
from io import StringIO

from tailrace.factory.contract.times import format_ms
from tailrace.factory.dashboard.views import Series

_COLUMNS = "time", "factory_id", "metric", "node", "value", "min", "max"
_FORMULA_STARTS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")

_Row = tuple[float, str, str, tuple[float, ...]]


def to_csv(series: Series) -> bytes:
    is_bucketed, text = series.resolution == "buckets", StringIO()
    counts = {
        start_ms: (series.source_counts[start_ms], expected, sensed)
        for start_ms, sensed, expected in (series.quality if is_bucketed else ())
    }
    # Quoting all text also keeps it in its cell where a spreadsheet splits at semicolons or tabs.
    writer, factory_id = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC), _inert(series.factory_id)
    writer.writerow([*_COLUMNS, "source_count", "expected_count", "sensor_count"])
    for time, metric, node, values in sorted(_rows(series)):
        figures = [*values, *[""] * (3 - len(values)), *counts.get(int(time), ("", "", ""))]
        writer.writerow([format_ms(int(time)), factory_id, metric, node, *figures])
    return text.getvalue().encode("utf-8-sig")


def _rows(series: Series) -> Iterator[_Row]:
    for track in series.tracks:
        node = _inert(track.node or "")
        yield from ((point[0], track.metric, node, point[1:]) for point in track.points)
    if series.resolution == "buckets":  # So that an empty bucket has a row too.
        for start_ms, _, expected in series.quality:
            received = series.source_counts[start_ms]
            yield start_ms, "collection_rate", "", (round(min(received / expected, 1), 4),)


def _inert(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
