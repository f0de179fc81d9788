"""Files into the engine: one as it stands, several merged by event time.

The merge always takes the file whose next record is earliest, and keeps each file's own order.
That equals a stable sort by each file's highest time so far, which is done a block at a time.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby, repeat
from operator import length_hint
from typing import Any

from msgspec import Struct

from tailrace.connectors.file.paths import InputFile
from tailrace.dataflow.cursors import BatchCursor
from tailrace.dataflow.dataflow import Dataflow, pieces_of
from tailrace.dataflow.layouts import Layout
from tailrace.model.records import Batch

# With more files than this, each is opened only when the merge reaches its first record.
_MAX_OPEN_AT_ONCE = 16
# Larger batches cost less per row. A merge keeps them small, as it holds one for each file.
_BLOCKS_WHEN_ALONE = 4


class Feed:
    """An input, its topic, and how far it has been read."""

    def __init__(self, dataflow: Dataflow, topic: str, input_: InputFile, layout: Layout) -> None:
        self.dataflow = dataflow
        self.topic = topic
        self.input = input_
        self.layout = layout
        self.is_timed = any(node.time_path is not None for node in layout.writers)
        self.is_table = any(node.scan.is_table for node in layout.writers)
        self.ranges: list[tuple[int, int]] | None = None  # Set if it is to be read range by range.
        self.range_index = 0
        self.lines_before = 0  # Of the current range, counted from where reading began.
        self.batch = Batch([], lambda index: (0, ""))
        self.taken = 0  # How many of the batch's rows have been given to the engine.
        self.watermarks: list[int] = []  # For each of them, the highest time up to it.
        self._batches_in_range = 0
        self._batches: Iterator[Batch] | None = None

    @property
    def position(self) -> tuple[int, int, int, list[int]]:
        return self.range_index, self._batches_in_range, self.taken, self.watermarks[-1:]

    def load(self, *, merged: bool) -> bool:
        """Move to the next batch that has rows, or return False."""
        self._batches = self._batches or self._read()
        for batch in self._batches:
            self.dataflow.account(self.topic, self.input.name, batch, self.lines_before)
            if batch.rows:
                self.batch, self.taken = batch, 0
                if merged:
                    self.watermarks = self.watermarks_of(
                        batch, self.watermarks[-1] if self.watermarks else -1
                    )
                return True
        return False

    def watermarks_of(self, batch: Batch, watermark_ms: int = -1) -> list[int]:
        """A record dated far ahead does not count, or it would hold its whole file back."""
        self.dataflow.context.now_ms = self.dataflow.clock()
        limit_ms = max(node.node.guard.horizon_ms for node in self.layout.writers)
        loop = self.dataflow.program.watermark_loop((self.layout, batch.instants))
        return list(loop(batch.rows, batch.beside, watermark_ms, limit_ms))

    def first_ms(self) -> int:
        """Return the time of the first record, and leave the file closed."""
        for batch in self.input.batches():
            if batch.rows:
                return self.watermarks_of(batch)[0]
        return -1

    def _read(self) -> Iterator[Batch]:
        if self.ranges is None:
            yield from self._pieces(self.input.batches())
            return
        for index in range(self.range_index, len(self.ranges)):
            self.range_index, self._batches_in_range = index, 0
            for batch in self._pieces(self.input.read_range(*self.ranges[index])):
                self._batches_in_range += 1
                yield batch
            self.lines_before += self.input.lines

    def _pieces(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        for batch in batches:
            yield from pieces_of(batch, self.layout)


class _Part(Struct):
    """Rows [start, stop) of a feed's batch."""

    feed: Feed
    start: int
    stop: int


class _MergedCursor:
    def __init__(self, parts: Sequence[_Part], order: list[int]) -> None:
        self._parts = parts
        self._starts = [0, *accumulate(part.stop - part.start for part in parts)]
        self._order = order
        self.order = iter(order)

    def where(self) -> tuple[str, str, Any]:
        feed, _ = self._row()
        return feed.topic, feed.input.name, (self, length_hint(self.order))

    def origin(self) -> tuple[int, str | None]:
        feed, index = self._row()
        line, text = feed.batch.origin(index)
        return line + feed.lines_before, text

    def _row(self) -> tuple[Feed, int]:
        index = self._order[len(self._order) - length_hint(self.order) - 1]
        place = bisect_right(self._starts, index) - 1
        return self._parts[place].feed, self._parts[place].start + index - self._starts[place]


def rounds(dataflow: Dataflow, feeds: Sequence[Feed]) -> Iterator[None]:
    """Give the engine all rows of some feeds, pausing after each batch. Ties go to the first."""
    context, steps = dataflow.context, _rounds(dataflow, feeds)
    while True:
        was_live, context.is_live = context.is_live, False
        try:
            next(steps)
        except StopIteration:
            return
        finally:
            context.is_live = was_live and not context.bounded
        yield


def _rounds(dataflow: Dataflow, feeds: Sequence[Feed]) -> Iterator[None]:
    if len(feeds) == 1:
        feeds[0].input.blocks_per_read = _BLOCKS_WHEN_ALONE
        while feeds[0].load(merged=False):
            _feed_alone(dataflow, _Part(feeds[0], 0, len(feeds[0].batch.rows)))
            yield
        return
    rank = {feed: place for place, feed in enumerate(feeds)}
    lazily = len(feeds) > _MAX_OPEN_AT_ONCE
    waiting = sorted(
        ((feed.first_ms() if lazily else -1, rank[feed]) for feed in feeds), reverse=True
    )
    active: list[Feed] = []
    while True:
        active = [
            feed for feed in active if feed.taken < len(feed.watermarks) or feed.load(merged=True)
        ]
        while waiting and all(waiting[-1][0] <= feed.watermarks[-1] for feed in active):
            if (feed := feeds[waiting.pop()[1]]).load(merged=True):
                active.append(feed)
        if not active:
            return
        active.sort(key=rank.__getitem__)
        _feed_together(dataflow, _ready_parts(active))
        yield


def _ready_parts(feeds: list[Feed]) -> list[_Part]:
    """Return the rows that come before any row not yet read."""
    lowest = min(feeds, key=lambda feed: feed.watermarks[-1])
    parts, cut = [], bisect_right
    for feed in feeds:
        stop = cut(feed.watermarks, lowest.watermarks[-1], feed.taken)
        if stop > feed.taken:
            parts.append(_Part(feed, feed.taken, stop))
        if feed is lowest:
            cut = bisect_left
    return parts


def _feed_alone(dataflow: Dataflow, part: _Part) -> None:
    feed, batch = part.feed, part.feed.batch
    some = batch.part(part.start, part.stop)
    with dataflow.turn(
        cursor := BatchCursor(feed.topic, feed.input.name, some, feed.lines_before)
    ) as program:
        rows = dataflow.log.with_nulled(cursor.rows, some.nulled)
        program.row_loop((feed.layout, batch.instants))(rows, some.beside)
    feed.taken = part.stop


def _feed_together(dataflow: Dataflow, parts: list[_Part]) -> None:
    if len(parts) == 1:
        _feed_alone(dataflow, parts[0])
        return
    rows: list[Any] = []
    beside: list[Any] = []
    watermarks: list[int] = []
    nulled: dict[int, Sequence[str]] = {}
    shapes, ends = [], []
    for shape, alike in groupby(parts, lambda part: (part.feed.layout, part.feed.batch.instants)):
        for part in alike:
            if part.feed.batch.beside:
                beside += repeat(None, len(rows) - len(beside))
                beside += part.feed.batch.beside[part.start : part.stop]
            nulled |= part.feed.batch.nulled_in(part.start, part.stop, len(rows))
            rows += part.feed.batch.rows[part.start : part.stop]
            watermarks += part.feed.watermarks[part.start : part.stop]
            part.feed.taken = part.stop
        shapes.append(shape)
        ends.append(len(rows))
    order = sorted(range(len(rows)), key=watermarks.__getitem__)
    if nulled:
        nulled = {place: nulled[index] for place, index in enumerate(order) if index in nulled}
    cursor = _MergedCursor(parts, order)
    with dataflow.turn(cursor) as program:
        program.merged_loop(shapes)(
            dataflow.log.with_nulled(cursor.order, nulled), rows, beside, *ends
        )
