"""What an application needs to give its own pages the server's charts."""

from tailrace.server.charts import CHARTS, question_route
from tailrace.server.charts.cells import (
    Cell,
    Key,
    Measure,
    Range,
    Selection,
    Span,
    any_of,
    read_cells,
)
from tailrace.server.charts.reading import PullReader
from tailrace.server.charts.tracks import (
    GAP_PERIODS,
    Band,
    Series,
    Shortfall,
    Track,
    add_band,
    gap_ms_of,
    track_of,
)

__all__ = [
    "CHARTS",
    "GAP_PERIODS",
    "Band",
    "Cell",
    "Key",
    "Measure",
    "PullReader",
    "Range",
    "Selection",
    "Series",
    "Shortfall",
    "Span",
    "Track",
    "add_band",
    "any_of",
    "gap_ms_of",
    "question_route",
    "read_cells",
    "track_of",
]
