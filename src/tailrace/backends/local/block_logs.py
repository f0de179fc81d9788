"""One log's blocks: appending to them, merging them, and deleting the oldest."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct

from tailrace.backends.local.tails import HURRIED_RECORDS, MOST_ROW_BLOCKS, Tail
from tailrace.dataflow.replay import StoredSegment
from tailrace.model.flat_records import POSITION, FlatSegment
from tailrace.model.positions import LAST, LogEnd, Segment
from tailrace.model.sources import Source
from tailrace.operators.base import FOREVER
from tailrace.operators.state_store import StateStore
from tailrace.state.blocks.merged import encode_columns
from tailrace.state.blocks.outlines import Outline, merged_outline, outline_of
from tailrace.state.blocks.rows import encode_rows
from tailrace.state.logs import Logs

MAX_SEGMENT_RECORDS = 4096

# Retention deletes whole blocks. To keep it from being late, a block is at most this part of it.
_BLOCKS_PER_RETENTION = 256


class Needed(Struct):
    """What a log must keep for its readers: all past this position, and all past this id."""

    position: int
    block: int

    def includes(self, block: Outline) -> bool:
        return block.last > self.position or block.id > self.block


class LogContext(Struct):
    """What all logs of a folder share."""

    logs: Logs
    age_ms: Callable[[], int]  # The clock that retention goes by.
    is_hurried: Callable[[], bool] = bool  # Queries are waiting for their turns.


class BlockLog(LogEnd):
    """The blocks of one log, and what is known of them without reading any."""

    source: Source | None = None
    _kept: tuple[str, ...] = ()  # The attributes of a subclass that are stored with these.

    def __init__(self, log_id: int, context: LogContext, store: StateStore) -> None:
        self.id, self.logs, self.age_ms = log_id, context.logs, context.age_ms
        self.size = self.count = 0  # In bytes, and in records.
        self.blocks = 0  # The number of segments. They count too, as one may hold only markers.
        self.cut_through = self.cut_position = 0  # The last id and position that were deleted.
        self.runs: tuple[int, ...] = (0,)
        store.keep("log", self, "size", "count", "cut_through", "cut_position", "runs", *self._kept)
        self.cut_newest_ms = -1  # The highest event time that was deleted.
        self.tail_after = 0  # The id of the last block that will not be merged again.
        store.keep("cut", self, "cut_newest_ms", "tail_after")
        if self.cut_through and self.cut_newest_ms < 0:  # Format 1 did not store it.
            self.cut_newest_ms = self.age_ms()
        stored = (self.logs.last_position(log_id, run) for run in self.runs)
        self.end = (max(self.cut_position, *stored), LAST)
        self._is_hurried = context.is_hurried
        self._loaded_tail: Tail | None = None

    def shortest_retention(self) -> tuple[int, int]:
        """Return the least time, and the fewest bytes, after which a record may have to go."""
        return FOREVER, FOREVER

    def bound(self, after: int, most_records: int) -> int:
        return min(self.logs.bound(self.id, run, after, most_records) for run in self.runs)

    def between(self, after: int, through: int) -> list[StoredSegment]:
        return [b for run in self.runs for b in self.logs.between(self.id, run, after, through)]

    def count_after(self, position: int) -> int:
        return sum(self.logs.count_after(self.id, run, position) for run in self.runs)

    def append(self, segment: FlatSegment, appended_ms: int, run: int = 0, own_id: int = 0) -> None:
        """Write a segment, which takes the next id unless it has one from an older format."""
        tail, (keep_ms, keep_bytes) = self._tail, self.shortest_retention()
        if tail.ends_before(run, appended_ms, keep_ms // _BLOCKS_PER_RETENTION):
            self._end_tail()
        for piece in _pieces(segment):
            header, data = encode_rows(self.source, piece)
            block = outline_of(piece, run, appended_ms, len(header) + len(data))
            block.id = own_id
            self._insert(block, header, data)
            tail.add(block)
            is_hurried = self._is_hurried() and tail.row_records >= HURRIED_RECORDS
            if is_hurried or tail.is_full(keep_bytes // _BLOCKS_PER_RETENTION):
                self._end_tail()
            elif tail.row_blocks >= MOST_ROW_BLOCKS:
                self.merge_youngest()
        self.extend_to(segment.end)
        if run not in self.runs:
            self.runs += (run,)

    def merge_youngest(self, fewest_records: int = 0) -> None:
        """Merge the tail's blocks of rows, if they have enough records."""
        tail = self._loaded_tail
        if tail and tail.row_blocks and tail.row_records >= fewest_records:
            blocks = tail.youngest()
            tail.keep([*tail.blocks[: -len(blocks)], self._merge(blocks)])

    def read(self, blocks: Sequence[Outline], after_id: int) -> dict[int, Segment]:
        """Return, by id, the segments of the blocks that follow an id."""
        stored = self.logs.segments(self.id, after_id, blocks[-1].id)
        return {each.id: each.read(self.source) for each in stored}

    def rewrite(self, blocks: Sequence[Outline], segments: dict[int, Segment]) -> None:
        """Put some of their segments in the place of consecutive blocks, never to be merged."""
        self.remove(blocks)
        if segments:
            own, block = list(segments.values()), merged_outline(blocks)
            entries = block.count + block.segments
            block.id, block.first, block.last = max(segments), own[0].first, own[-1].last
            block.count, block.segments = sum(len(each.records) for each in own), len(own)
            block.raw_size = block.raw_size * (block.count + block.segments) // entries
            self._insert(block, *encode_columns(self.source, segments))

    def remove(self, blocks: Sequence[Outline]) -> None:
        self._delete(blocks)
        self.keep_unmerged(blocks[-1])

    def keep_unmerged(self, block: Outline) -> None:
        """Have the tail start after a block."""
        if block.id > self.tail_after:
            self.tail_after, self._loaded_tail = block.id, None

    def cut(self, needed: Needed, keep_ms: int | None, most_bytes: int | None = None) -> None:
        """Delete the oldest blocks that are past a retention, as far as no reader needs them."""
        if keep_ms is None and most_bytes is None:
            return
        now_ms = self.age_ms()
        for block in self.logs.outlines(self.id):
            is_old = keep_ms is not None and keep_ms < now_ms - block.appended_ms
            is_too_much = most_bytes is not None and 0 <= most_bytes < self.size
            if needed.includes(block) or not (is_old or is_too_much):
                break
            self.cut_through, self.cut_position = block.id, max(self.cut_position, block.last)
            self.cut_newest_ms = max(self.cut_newest_ms, block.newest_ms)
            self.remove([block])

    @property
    def _tail(self) -> Tail:
        if self._loaded_tail is None:
            self._loaded_tail = Tail()
            self._loaded_tail.keep(list(self.logs.outlines(self.id, self.tail_after)))
        return self._loaded_tail

    def _end_tail(self) -> None:
        tail = self._tail
        if tail.is_worth_merging():
            self._merge(tail.blocks)
        self.tail_after = tail.blocks[-1].id
        tail.keep([])

    def _merge(self, blocks: list[Outline]) -> Outline:
        """Make one block of the last few of the tail."""
        before = self._tail.blocks[: -len(blocks)]
        after_id = before[-1].id if before else self.tail_after
        stored = self.logs.segments(self.id, after_id, blocks[-1].id)
        segments = {each.id: each.read_to_merge(self.source) for each in stored}
        self._delete(blocks)
        self._insert(block := merged_outline(blocks), *encode_columns(self.source, segments))
        return block

    def _insert(self, block: Outline, header: bytes, data: bytes) -> None:
        self.logs.insert(self.id, block, header, data)
        self.size, self.count = self.size + block.size, self.count + block.count
        self.blocks += block.segments

    def _delete(self, blocks: Sequence[Outline]) -> None:
        self.logs.delete(self.id, blocks[0].id - 1, blocks[-1].id)
        for block in blocks:
            self.size, self.count = self.size - block.size, self.count - block.count
            self.blocks -= block.segments


def _pieces(segment: FlatSegment) -> Iterator[FlatSegment]:
    """Cut a segment into smaller ones, each with the markers that belong between its records."""
    records, markers, taken = segment.records, segment.markers, 0
    if len(records) <= MAX_SEGMENT_RECORDS:
        yield segment
        return
    for start in range(0, len(records), MAX_SEGMENT_RECORDS):
        some, stop = records[start : start + MAX_SEGMENT_RECORDS], len(markers)
        if start + MAX_SEGMENT_RECORDS < len(records):
            stop = bisect_right(markers, some.fields[POSITION], key=lambda each: each.position)
        yield FlatSegment(segment.arrival, some, markers[taken:stop])
        taken = stop
