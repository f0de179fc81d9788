"""The logs of a data folder: one for each source, and two for the steps of time."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from typing import Any
from zlib import crc32

from msgspec import Struct

from tailrace.dataflow.graph import TopicNode
from tailrace.dataflow.memory_log import MemorySegment
from tailrace.dataflow.replay import StoredSegment
from tailrace.model.positions import LAST, Marker, Segment
from tailrace.model.records import Record
from tailrace.model.sources import Source
from tailrace.operators.state_store import StateStore
from tailrace.state.logs import MAX_BLOCK_RECORDS, Logs, Outline
from tailrace.state.values import pack

MAX_PARTITIONS = 10_000

_MAX_REMEMBERED_KEYS = 65_536


class Needed(Struct):
    """What a log must keep for its readers: all past this position, and all past this block."""

    position: int
    block: int

    def includes(self, block: Outline) -> bool:
        return block.last > self.position or block.id > self.block


class BlockLog:
    """The blocks of one log, and what is known of them without reading any."""

    source: Source | None = None
    _kept: tuple[str, ...] = ()  # The attributes of a subclass that are stored with these.

    def __init__(
        self, log_id: int, logs: Logs, store: StateStore, age_ms: Callable[[], int]
    ) -> None:
        """`age_ms` is the clock that retention goes by."""
        self.id, self.logs, self.age_ms = log_id, logs, age_ms
        self.size = self.count = 0  # In bytes, and in records.
        self.blocks = 0  # They count too, as one may hold only markers.
        self.cut_through = self.cut_position = 0  # The last block and position that were deleted.
        self.runs: tuple[int, ...] = (0,)
        store.keep("log", self, "size", "count", "cut_through", "cut_position", "runs", *self._kept)
        self.cut_newest_ms = -1  # The highest event time that was deleted.
        store.keep("cut", self, "cut_newest_ms")
        if self.cut_through and self.cut_newest_ms < 0:  # Format 1 did not store it.
            self.cut_newest_ms = age_ms()
        self.last_position = max(logs.last_position(log_id, run) for run in self.runs)
        self.last_position = max(self.last_position, self.cut_position)

    def bound(self, after: int, most_records: int) -> int:
        return min(self.logs.bound(self.id, run, after, most_records) for run in self.runs)

    def between(self, after: int, through: int) -> list[StoredSegment]:
        return [b for run in self.runs for b in self.logs.between(self.id, run, after, through)]

    def count_after(self, position: int) -> int:
        return sum(self.logs.count_after(self.id, run, position) for run in self.runs)

    def append(
        self, segment: Segment, appended_ms: int, run: int = 0, ids: list[int] | None = None
    ) -> None:
        """With `ids`, the blocks take the places of deleted ones, from the last backwards."""
        pieces = list(_pieces(segment))
        for place, piece in enumerate(pieces, -len(pieces)):
            block_id = ids[place] if ids else None
            self.size += self.logs.append(self.id, run, self.source, piece, appended_ms, block_id)
        self.count, self.blocks = self.count + len(segment.records), self.blocks + len(pieces)
        self.last_position = max(self.last_position, segment.last)
        if run not in self.runs:
            self.runs += (run,)

    def cut(self, needed: Needed, keep_ms: int | None, most_bytes: int | None = None) -> None:
        """Delete the oldest blocks that are past a retention, as far as no reader needs them."""
        now_ms, through = self.age_ms(), 0
        for block in self.logs.oldest(self.id, 0):
            is_old = keep_ms is not None and keep_ms < now_ms - block.appended_ms
            is_too_much = most_bytes is not None and 0 <= most_bytes < self.size
            if needed.includes(block) or not (is_old or is_too_much):
                break
            through, self.cut_position = block.id, max(self.cut_position, block.last)
            self.cut_newest_ms = max(self.cut_newest_ms, block.newest_ms)
            self.deduct(block)
        if through:
            self.logs.delete(self.id, 0, through)
            self.cut_through = through

    def deduct(self, block: Outline) -> None:
        self.size -= block.size
        self.count -= block.count
        self.blocks -= 1


class StepLog(BlockLog):
    """Steps of time. The engine's own thread makes several ticks a second, and most change nothing.

    So a step waits in memory until the next commit that has something to write. If that thread's
    next tick comes first, it takes the place of the one that waits.
    """

    _waiting: Segment | None = None
    _latest: Segment | None = None

    def add(self, segment: Segment, *, may_replace: bool) -> None:
        if not may_replace:
            self.write()
        self._waiting = self._latest = segment
        self.last_position = segment.last
        if not may_replace:
            self.write()

    def take_over(self, other: "StepLog") -> None:
        """Keep the step that was waiting when the work after it was rolled back."""
        if other._latest is not None and other._latest.last > self.last_position:
            self.add(other._latest, may_replace=True)

    def write(self) -> bool:
        """Write the step that waits, and say whether there was one."""
        waiting, self._waiting = self._waiting, None
        if waiting is not None:
            self.append(waiting, self.age_ms())
        return waiting is not None

    def between(self, after: int, through: int) -> list[StoredSegment]:
        blocks, waiting = super().between(after, through), self._waiting
        if waiting is not None and after < waiting.last <= through:
            blocks.append(MemorySegment(LAST, [], waiting))
        return blocks


class LogEntry(Struct):
    """A log in the catalog. It outlives its source, as a topic does."""

    source: Source
    is_dropped: bool = False


class TopicLog(BlockLog):
    """What a source has taken in, after its time was read and repeats were dropped."""

    source: Source
    _kept = ("offsets", "partition")

    def __init__(
        self, log_id: int, source: Source, logs: Logs, store: StateStore, age_ms: Callable[[], int]
    ) -> None:
        self.source = source
        self.node: TopicNode | None = None  # None once its source has been dropped.
        self.pending: list[Record] = []
        self.markers: list[Marker] = []
        self.offsets: tuple[int, ...] = (0,) * min(source.partitions, MAX_PARTITIONS)
        self.partition = 0  # The next to be filled, if records have no key.
        super().__init__(log_id, logs, store, age_ms)
        self.credit = 0  # Records and blocks added since compaction last ran.
        self.kept = 0  # Those that its last pass left, counting the ones too young for it.
        self.reached: int | None = None  # The last block of the pass, while there is one.
        self.compacted_through = 0  # Up to this position, old versions of rows may be gone.
        store.keep("compaction", self, "blocks", "credit", "kept", "reached", "compacted_through")

    def attach(self, node: TopicNode) -> None:
        self.node, node.log = node, self
        node.offsets[:], node.partition = self.offsets, self.partition
        if len(self.offsets) > 1 and self.source.key_columns:
            node.partitioner = _Partitioner(len(self.offsets))

    def seal(self) -> None:
        if (node := self.node) is None:
            return
        # A record that was left out has used up an offset too.
        if node.offsets[node.partition] != self.offsets[node.partition]:
            self.offsets = tuple(node.offsets)
            if node.partitioner is None:  # Records with no key fill the partitions in turn.
                self.partition = node.partition = (node.partition + 1) % len(self.offsets)
        if self.pending or self.markers:
            context = node.guard.context
            segment = Segment(context.arrival, self.pending, self.markers)
            run = context.replaying if segment.first < self.last_position else 0
            self.append(segment, self.age_ms(), run)
            if self.source.is_table:
                self.credit += len(self.pending) + 1
            self.pending.clear()
            self.markers.clear()


class _Partitioner(dict[Any, int]):
    def __init__(self, count: int) -> None:
        self._count = count

    def __missing__(self, key: Any) -> int:
        if len(self) >= _MAX_REMEMBERED_KEYS:
            self.clear()
        partition = self[key] = crc32(pack(key)) % self._count
        return partition


def _pieces(segment: Segment) -> Iterator[Segment]:
    """Cut a segment into blocks, each with the markers that belong between its records."""
    records, markers, taken = segment.records, segment.markers, 0
    for start in range(0, len(records) or 1, MAX_BLOCK_RECORDS):
        some, stop = records[start : start + MAX_BLOCK_RECORDS], len(markers)
        if start + MAX_BLOCK_RECORDS < len(records):
            stop = bisect_right(markers, some[-1].position[0], key=lambda each: each.position[0])
        yield Segment(segment.arrival, some, markers[taken:stop])
        taken = stop
