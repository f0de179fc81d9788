"""Reads one file for a topic, a batch at a time."""

from array import array
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

from tailrace.compile.event_time import region_of
from tailrace.connectors.file.input_file import InputFile
from tailrace.dataflow.cursors import BatchCursor
from tailrace.dataflow.dataflow import Dataflow, pieces_of
from tailrace.dataflow.layouts import Layout
from tailrace.dataflow.time_order import is_read_in_time_order
from tailrace.model.records import Batch
from tailrace.model.repeated_hour import Hours, may_repeat
from tailrace.operators.base import FOREVER
from tailrace.operators.guard import USUAL_LEAD_MS

if TYPE_CHECKING:
    from tailrace.connectors.file.near_order import NearlySorted
    from tailrace.connectors.file.offsets import GivenRows
    from tailrace.connectors.file.sorting import SortedRows, Sorter


class FileReader:
    """A file, its topic, and how far it has been read. It is an input of the merge by time."""

    is_resumed = False  # A later run goes on from where it stops, which only `SortedRows` can tell.

    def __init__(self, dataflow: Dataflow, topic: str, file: InputFile, layout: Layout) -> None:
        self.dataflow = dataflow
        self.topic = topic
        self.file = file
        self.layout = layout
        self.is_timed = any(each.node.source.has_event_time for each in layout.writers)
        self.is_table = any(node.scan.is_table for node in layout.writers)
        self.regions = [r for each in layout.writers if (r := region_of(each.node.source.time))]
        self.ranges: list[tuple[int, int]] | None = None  # Set if it is to be read range by range.
        self.range_index = 0
        self.lines_before = 0  # Of the current range, counted from where reading began.
        self.batch = Batch([], lambda index: (0, ""))
        self.taken = 0  # How many of the batch's rows have been given to the engine.
        self._watermarks: list[int] = []
        self._hours: Hours = {}
        self._batches_in_range = 0
        self._batches: Iterator[Batch] | None = None
        self.sorter: Sorter | None = None  # Set if the rows must come in time order.
        self.sorted: SortedRows | NearlySorted | None = None  # Set if they turn out not to.
        self.surveyor: Sorter | None = None  # Set if it keeps its order, but a query needs to know.
        self.is_out_of_order = False  # What the surveyor has found.
        self._ordering = self._order()

    def put_in_order(self) -> Iterator[None]:
        """Sort the file if need be, pausing after each batch. Run it to its end before `load`."""
        return self._ordering

    @property
    def position(self) -> tuple[int, int, int]:
        return self.range_index, self._batches_in_range, self.taken

    @property
    def watermarks(self) -> list[int]:
        """For each row of the batch, the highest time up to it.

        Rows that the engine has already need not count: no other input has a row before them.
        """
        if not self._watermarks:
            self._watermarks = [-1] * self.taken + self.watermarks_of(self.rest.batch())
        return self._watermarks

    @property
    def rest(self) -> "Slice":
        return Slice(self, self.taken, len(self.batch.rows))

    @property
    def limit_ms(self) -> int:
        """A record dated after this does not count in a merge, or it would hold its file back.

        In a file that is in time order it does count, as only later records follow it.
        """
        self.dataflow.context.now_ms = self.dataflow.clock()
        guards = (node.node.guard for node in self.layout.writers)
        limit_ms = max(min(each.horizon_ms, each.cap_ms + USUAL_LEAD_MS) for each in guards)
        return FOREVER if self.sorter else limit_ms

    @property
    def bound_ms(self) -> int:
        return self.watermarks[-1]

    @property
    def next_ms(self) -> int:
        """No row that has yet to be taken has a lower watermark."""
        return self.watermarks[min(self.taken, len(self.watermarks) - 1)]

    def take(self, limit_ms: int) -> "Slice":
        """The caller moves `taken` on, once the dataflow has the rows."""
        return Slice(self, self.taken, bisect_right(self.watermarks, limit_ms, self.taken))

    def load(self) -> bool:
        """Move to the next batch that has rows, or return False."""
        self._batches = self._batches or self._read()
        self.batch.rows.clear()  # The next rows then get memory that is in the processor's cache.
        self.taken = 0
        for batch in self._batches:
            self.dataflow.account(self.topic, self.file.name, batch, self.lines_before)
            if batch.rows:
                self.batch, self._watermarks = batch, []
                return True
        return False

    def watermarks_of(self, batch: Batch) -> list[int]:
        loop = self.dataflow.program.watermark_loop((self.layout, batch.instants))
        return list(loop(batch.rows, batch.beside, self.limit_ms, self._hours))

    def follows_repeat(self, start: int) -> bool:
        """Say whether the times in a range may depend on the rows before it, as an hour repeats."""
        if not self.regions or not (batch := self.file.before(start)).rows:
            return False
        loop = self.dataflow.program.time_loop((self.layout, batch.instants))
        times = [time_ms for time_ms in loop(batch.rows, batch.beside, None) if time_ms >= 0]
        return any(may_repeat(t, t, region) for t in times[-1:] for region in self.regions)

    def first_ms(self) -> int:
        """Return the time of the first record, and leave the file closed."""
        for batch in self._whole():
            if batch.rows:
                return self.watermarks_of(batch)[0]
        return -1

    def _order(self, given: Sequence["GivenRows"] = ()) -> Iterator[None]:
        if (sorter := self.sorter) is None:
            if self.surveyor:
                found = yield from self.surveyor.survey(self.file, allows_near=False)
                self.is_out_of_order = not found.is_in_order
            return
        disorder = None
        if not given:
            disorder = yield from sorter.survey(self.file, allows_near=not self.is_resumed)
            if disorder.is_in_order:
                return
        self.layout, self.file = sorter.layout, self.file.with_fields(sorter.layout.fields)
        if disorder and disorder.is_near:
            self.sorted = sorter.nearly_sorted(self.file, disorder)
        else:
            self.sorted = yield from sorter.sort(self.file, given)

    def _whole(self) -> Iterator[Batch]:
        return self.sorted.batches() if self.sorted else self.file.batches()

    def _read(self) -> Iterator[Batch]:
        if self.ranges is None:
            yield from self._pieces(self._whole())
            return
        for index in range(self.range_index, len(self.ranges)):
            self.range_index, self._batches_in_range = index, 0
            for batch in self._pieces(self.file.read_range(*self.ranges[index])):
                self._batches_in_range += 1
                yield batch
            self.lines_before += self.file.lines

    def _pieces(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        for batch in batches:
            yield from pieces_of(batch, self.layout)


class Slice(Struct):
    """Rows [start, stop) of a reader's batch."""

    reader: FileReader
    start: int
    stop: int

    def batch(self) -> Batch:
        return self.reader.batch.part(self.start, self.stop)

    def cursor(self) -> BatchCursor:
        reader = self.reader
        return BatchCursor(reader.topic, reader.file.name, self.batch(), reader.lines_before)

    def lines(self) -> Sequence[int]:
        """Return the line on which each row starts."""
        origin, before = self.reader.batch.origin, self.reader.lines_before
        span = range(origin(self.start)[0] + before, origin(self.stop - 1)[0] + before + 1)
        if len(span) == self.stop - self.start and not self.reader.sorted:
            return span
        return array("q", [origin(index)[0] + before for index in range(self.start, self.stop)])


def sorter_for(dataflow: Dataflow, layout: Layout, *, insists: bool = False) -> "Sorter | None":
    """Return a sorter for a topic's files, if its queries need one or the caller `insists`."""
    if not (insists or is_read_in_time_order(dataflow.graph, layout.writers[0].node.source.topic)):
        return None
    from tailrace.connectors.file.sorting import Sorter  # Most runs start faster without it.

    return Sorter(dataflow, layout)
