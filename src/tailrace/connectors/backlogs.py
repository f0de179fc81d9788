"""What the sources share whose records wait in a broker while the engine is away.

A broker does not say when it got a record. But all that it gives came after the source had last
caught up. A record that is ahead of the clock moves stream time only that far, so that it makes
none of the backlog late.

Files have gained records in the same time. So they wait at the start, and the broker's source has
them put, in the order of event time, between its own records. Several brokers' records are put
in that order too, by `put_merged`.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from itertools import accumulate, groupby
from typing import Any, Protocol

from tailrace.dataflow.dataflow import Dataflow, pieces_of
from tailrace.dataflow.layouts import Layout
from tailrace.model.records import Batch
from tailrace.operators.base import FOREVER
from tailrace.operators.guard import RECENT_MS, USUAL_LEAD_MS

# Other inputs go on alone if a broker gives nothing for this long, as when it cannot be reached.
PATIENCE_SECONDS = 5.0

# Puts the records of files up to a time, and returns the time of their next one.
PutUntil = Callable[[int], int]
PutPart = Callable[[slice], None]  # Puts some of a run of records.


class WaitingFiles(Protocol):
    """A source of files whose streams can be merged with a broker's backlog."""

    @property
    def is_waiting(self) -> bool:
        """Whether it has put all that comes before those streams, such as tables."""

    def wait(self, *, waits: bool) -> None:
        """While it `waits`, only `merging` puts the records of streams."""

    def merging(self, offsets: MutableMapping[Any, Any]) -> AbstractContextManager[PutUntil]:
        """Take the place of `put`, inside that of another source."""


class BrokerBacklog:
    """Follows how far one source is behind its broker."""

    def __init__(self, dataflow: Dataflow) -> None:
        self.files: WaitingFiles | None = None  # The driver sets it while they wait.
        self.may_be_old = False  # The broker may hold records from before the start.
        self.has_caught_up = False  # At least once, all that the broker held has been put.
        self.arrived_after_ms = 0  # Of the records that the latest poll gave.
        self.watermark_ms = -1  # The highest time that it has merged with the files.
        self.waiting = 0  # How many records have been fetched for a merge, and not yet taken.
        # While this is a list, records are not put but collected in it, with their watermarks.
        self.collected: list[tuple[Sequence[int], PutPart]] | None = None
        self._dataflow = dataflow
        self._current_ms = self._polled_ms = 0
        self._put_until: PutUntil | None = None

    def before_poll(self) -> None:
        self._polled_ms = self._dataflow.clock()
        self.arrived_after_ms, self.has_caught_up = self._current_ms, self._current_ms > 0

    def after_poll(self, *, is_behind: bool) -> None:
        if not (is_behind or self.waiting):
            self._current_ms = self._polled_ms

    @contextmanager
    def putting(self, offsets: MutableMapping[Any, Any]) -> Iterator[None]:
        context = self._dataflow.context
        if self._polled_ms - self.arrived_after_ms > RECENT_MS:
            context.arrived_after_ms = self.arrived_after_ms
        try:
            if self.files is None or self.collected is not None:
                yield
            else:
                with self.files.merging(offsets) as self._put_until:
                    yield
        finally:
            context.arrived_after_ms, self._put_until = FOREVER, None

    def put(self, count: int, watermarks: Callable[[], Sequence[int]], put_part: PutPart) -> None:
        """Put some records, and before each of them the earlier records of the files.

        `watermarks` returns, for each record, the highest time among them up to it.
        """
        if self.collected is not None and count:
            self.collected.append((watermarks(), put_part))
            return
        if self._put_until is None or not count:
            put_part(slice(0, count))
            return
        marks, start = watermarks(), 0
        while start < count:
            stop = bisect_left(marks, self._put_until(marks[start]), start + 1)
            put_part(slice(start, stop))
            start = stop
        self.watermark_ms = max(self.watermark_ms, marks[-1])

    def feed(self, topic: str, name: str, layout: Layout, batch: Batch) -> None:
        """Do what the dataflow's `feed` does, with the records of the files in between."""
        if self._put_until is None and self.collected is None:
            self._dataflow.feed(topic, name, layout, batch)
            return
        for piece in pieces_of(batch, layout):
            put_part = partial(self._feed_part, topic, name, layout, piece)
            self.put(len(piece.rows), partial(self._watermarks, layout, piece), put_part)

    def watermarks_by_line(self, layout: Layout, batch: Batch) -> dict[int, int]:
        return {
            piece.origin(index)[0]: watermark_ms
            for piece in pieces_of(batch, layout)
            for index, watermark_ms in enumerate(self._watermarks(layout, piece))
        }

    def _feed_part(self, topic: str, name: str, layout: Layout, piece: Batch, part: slice) -> None:
        some = piece.part(part.start, part.stop, () if part.start else piece.unreadable)
        self._dataflow.feed_piece(topic, name, layout, some)

    def _watermarks(self, layout: Layout, piece: Batch) -> list[int]:
        loop = self._dataflow.program.watermark_loop((layout, piece.instants))
        return list(loop(piece.rows, piece.beside, self._polled_ms + USUAL_LEAD_MS, {}))


def put_merged(
    puts: Mapping[BrokerBacklog, Callable[[], None]], offsets: MutableMapping[Any, Any]
) -> None:
    """Call each source's `put`, so that all their records come in the order of event time."""
    records: list[tuple[int, int, int]] = []  # A watermark, a run, and an index in that run.
    runs: list[PutPart] = []
    for backlog, put in puts.items():
        backlog.collected, highest_ms = [], -1
        try:
            put()
            for watermarks, put_part in backlog.collected:
                marks = list(accumulate(watermarks, max, initial=highest_ms))[1:]
                records += ((mark, len(runs), index) for index, mark in enumerate(marks))
                runs.append(put_part)
                highest_ms = marks[-1]
        finally:
            backlog.collected = None
    records.sort()

    def put_some(part: slice) -> None:
        for run, same in groupby(records[part], lambda record: record[1]):
            indexes = [index for *_, index in same]
            runs[run](slice(indexes[0], indexes[-1] + 1))

    oldest = min(puts, key=lambda each: (each.files is None, each.arrived_after_ms))
    with oldest.putting(offsets):
        oldest.put(len(records), lambda: [mark for mark, *_ in records], put_some)
    for backlog in puts:
        backlog.watermark_ms = max(backlog.watermark_ms, oldest.watermark_ms)
