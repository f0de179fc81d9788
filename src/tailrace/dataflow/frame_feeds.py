"""Gives a table to the dataflow: as partial aggregates where that can be done, and else as rows."""

import sys
from collections.abc import Sequence
from functools import partial
from importlib.util import find_spec

from tailrace.dataflow.dataflow import Dataflow
from tailrace.formats.frame_reader import FrameReader
from tailrace.formats.input_frames import Frame

ROWS_PER_BATCH = 4096
MOST_AGGREGATED_ROWS = 2**20
FEWEST_AGGREGATED_ROWS = 2**14
_ROWS_WORTH_AN_IMPORT = 2**20  # Importing pyarrow takes as long as reading this many does.


class FrameFeed:
    """One table on its way into a topic. Each `step` takes some of its rows."""

    def __init__(self, frame: Frame, topic: str, name: str, first_line: int) -> None:
        self.frame, self.topic, self._name, self._first_line = frame, topic, name, first_line
        self.taken = 0
        self._rows_until = 0  # Rows before this one have turned out not to suit the columns' way.

    @property
    def has_ended(self) -> bool:
        return self.taken >= len(self.frame)

    def step(self, dataflow: Dataflow) -> None:
        count = self._aggregate(dataflow) if self.taken >= self._rows_until else 0
        if not count:
            some = self.frame.slice(self.taken, ROWS_PER_BATCH)
            first, count = self._first_line + self.taken, len(some)
            self._feed_rows(dataflow, some, range(first, first + count))
        self.taken += count

    def feed_chosen(self, dataflow: Dataflow, indexes: list[int]) -> None:
        """Give some rows in this order. They are counted from the first that is not `taken`."""
        rest, first = self.frame.slice(self.taken, len(self.frame)), self._first_line + self.taken
        for start in range(0, len(indexes), ROWS_PER_BATCH):
            chosen = indexes[start : start + ROWS_PER_BATCH]
            self._feed_rows(dataflow, rest.take(chosen), [first + index for index in chosen])

    def _aggregate(self, dataflow: Dataflow) -> int:
        """Return how many rows were taken, which is none if they cannot go by columns."""
        some = self.frame.slice(self.taken, MOST_AGGREGATED_ROWS)
        self._rows_until = self.taken + len(some)
        fewest = FEWEST_AGGREGATED_ROWS if sys.modules.get("pyarrow") else _ROWS_WORTH_AN_IMPORT
        if len(some) < fewest or not find_spec("pyarrow"):
            return 0
        from tailrace.dataflow.column_windows import ColumnWindows

        windows = ColumnWindows.of(dataflow, self.topic)
        feed_rows = partial(self.feed_chosen, dataflow)
        return len(some) if windows and windows.take(some, self._name, feed_rows) else 0

    def _feed_rows(self, dataflow: Dataflow, frame: Frame, lines: Sequence[int]) -> None:
        layout, reader = dataflow.reader(self.topic, FrameReader)
        dataflow.feed(self.topic, self._name, layout, reader.read(frame, lines))
