"""What the sources share whose records wait in a broker while the engine is away.

A broker does not say when it got a record. But all that it gives came after the source had last
caught up. A record that is ahead of the clock moves stream time only that far, so that it makes
none of the backlog late.

Files have gained records in the same time. So they wait at the start, and the broker's source has
them put, in the order of event time, between its own records.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator, MutableMapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any, Protocol

from tailrace.dataflow.dataflow import Dataflow, pieces_of
from tailrace.dataflow.layouts import Layout
from tailrace.model.records import Batch
from tailrace.operators.base import FOREVER
from tailrace.operators.guard import RECENT_MS, USUAL_LEAD_MS

# Puts the records of files up to a time, and returns the time of their next one.
PutUntil = Callable[[int], int]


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
        self._dataflow = dataflow
        self._current_ms = self._polled_ms = 0
        self._put_until: PutUntil | None = None

    def before_poll(self) -> None:
        self._polled_ms = self._dataflow.clock()
        self.arrived_after_ms, self.has_caught_up = self._current_ms, self._current_ms > 0

    def after_poll(self, *, is_behind: bool) -> None:
        if not is_behind:
            self._current_ms = self._polled_ms

    @contextmanager
    def putting(self, offsets: MutableMapping[Any, Any]) -> Iterator[None]:
        context = self._dataflow.context
        if self._polled_ms - self.arrived_after_ms > RECENT_MS:
            context.arrived_after_ms = self.arrived_after_ms
        try:
            if self.files is None:
                yield
            else:
                with self.files.merging(offsets) as self._put_until:
                    yield
        finally:
            context.arrived_after_ms, self._put_until = FOREVER, None

    def slices(self, count: int, watermarks: Callable[[], Sequence[int]]) -> Iterator[slice]:
        """Cut some records wherever the files have earlier ones, and put those at each cut.

        `watermarks` returns, for each record, the highest time among them up to it.
        """
        if self._put_until is None or not count:
            yield slice(0, count)
            return
        marks, start = watermarks(), 0
        while start < count:
            stop = bisect_left(marks, self._put_until(marks[start]), start + 1)
            yield slice(start, stop)
            start = stop
        self.watermark_ms = max(self.watermark_ms, marks[-1])

    def feed(self, topic: str, name: str, layout: Layout, batch: Batch) -> None:
        """Do what the dataflow's `feed` does, with the records of the files in between."""
        dataflow = self._dataflow
        if self._put_until is None:
            dataflow.feed(topic, name, layout, batch)
            return
        for piece in pieces_of(batch, layout):
            for part in self.slices(len(piece.rows), partial(self._watermarks, layout, piece)):
                some = piece.part(part.start, part.stop, () if part.start else piece.unreadable)
                dataflow.feed_piece(topic, name, layout, some)

    def _watermarks(self, layout: Layout, piece: Batch) -> list[int]:
        loop = self._dataflow.program.watermark_loop((layout, piece.instants))
        return list(loop(piece.rows, piece.beside, self._polled_ms + USUAL_LEAD_MS, {}))
