"""The log of one source: what it has taken in, after its time was read and repeats were dropped.

A stream's log is cut by age and size. A table's is compacted: of old records, only those stay that
are still the table's rows. Neither touches a block that a lasting reader has yet to read.
"""

from typing import Any
from zlib import crc32

from msgspec import Struct

from tailrace.dataflow.dataflow import Clock
from tailrace.dataflow.graph import TopicNode
from tailrace.model.keys import key_of
from tailrace.model.records import Record
from tailrace.model.sources import Source
from tailrace.operators.state_store import StateStore
from tailrace.state.logs import MAX_BLOCK_RECORDS, Logs, Outline, Progress
from tailrace.state.values import pack

# How long every update of a table stays readable.
COMPACTION_LAG_MS = 600_000
MAX_PARTITIONS = 10_000

_LOOKS_PER_RECORD = 3
_RECORDS_PER_STEP = 32_768
_MIN_TO_COMPACT = 1024
_MAX_REMEMBERED_KEYS = 65_536


class LogEntry(Struct):
    """A log in the catalog. It outlives its source, as a topic does."""

    source: Source
    is_dropped: bool = False


class Partitioner(dict[Any, int]):
    def __init__(self, count: int) -> None:
        self._count = count

    def __missing__(self, key: Any) -> int:
        if len(self) >= _MAX_REMEMBERED_KEYS:
            self.clear()
        partition = self[key] = crc32(pack(key)) % self._count
        return partition


class TopicLog:
    def __init__(
        self, log_id: int, source: Source, logs: Logs, store: StateStore, clock: Clock
    ) -> None:
        self.id = log_id
        self.source = source
        self.node: TopicNode | None = None  # None once its source has been dropped.
        self.pending: list[Record] = []
        self.size = 0  # In bytes.
        self.count = 0
        self.cut_through = 0  # The last block that retention has deleted.
        self.offsets: tuple[int, ...] = (0,) * min(source.partitions, MAX_PARTITIONS)
        self.partition = 0  # The next to be filled, if records have no key.
        store.keep("log", self, "size", "count", "cut_through", "offsets", "partition")
        self.blocks = 0  # They count too, as one may hold no more than that a window has closed.
        self.credit = 0  # Records and blocks added since compaction last ran.
        self.kept = 0  # Those that its last pass left, counting the ones too young for it.
        self.reached: int | None = None  # The last block of the pass, while there is one.
        store.keep("compaction", self, "blocks", "credit", "kept", "reached")
        self._logs = logs
        self._clock = clock
        self._progress = Progress()

    def attach(self, node: TopicNode) -> None:
        self.node, node.log = node, self
        node.offsets[:], node.partition = self.offsets, self.partition
        if len(self.offsets) > 1 and self.source.key_columns:
            node.partitioner = Partitioner(len(self.offsets))

    def close_before(self, before_ms: int) -> None:
        self._progress.before_ms = before_ms

    def close_key_before(self, key: Any, before_ms: int) -> None:
        self._progress.by_key.append((key, before_ms))

    def seal(self) -> None:
        progress, node = self._progress, self.node
        if node is None:
            return
        # A record that was left out has used up an offset too.
        if node.offsets[node.partition] != self.offsets[node.partition]:
            self.offsets = tuple(node.offsets)
            if node.partitioner is None:  # Records with no key fill the partitions in turn.
                self.partition = node.partition = (node.partition + 1) % len(self.offsets)
        if self.pending or progress.before_ms is not None or progress.by_key:
            self._append(self.pending, progress, self._clock(), node.guard.context.now_ms)
            if self.source.is_table:
                self.credit += len(self.pending) + 1
            self.pending.clear()
            self._progress = Progress()

    def cut(self, pinned: int) -> None:
        """Delete the blocks, up to `pinned`, that are past the retention."""
        keep_ms, most = self.source.keep_ms, self.source.retention.bytes
        now_ms, through = self._clock(), 0
        for block in self._logs.oldest(self.id, 0):
            is_old = keep_ms is not None and keep_ms < now_ms - block.appended_ms
            if block.id > pinned or not (is_old or (most is not None and 0 <= most < self.size)):
                break
            through = block.id
            self._deduct(block)
        if through:
            self._logs.delete(self.id, 0, through)
            self.cut_through = through

    def compact(self, pinned: int) -> None:
        """Compact some of a table's blocks up to `pinned`: more, the faster it is written to.

        A pass starts when the log has doubled, so each record is looked at O(1) times.
        """
        if self.node is None or self.node.table is None:
            return
        if self.reached is None and self.count + self.blocks < 2 * self.kept + _MIN_TO_COMPACT:
            return
        for _ in range(1 + _LOOKS_PER_RECORD * self.credit // _RECORDS_PER_STEP):
            if blocks := self._next_step(pinned):
                self._rewrite(self.node, blocks)
            if sum(block.count + 1 for block in blocks) < _RECORDS_PER_STEP:
                if self.reached is not None:
                    self.reached, self.kept = None, self.count + self.blocks
                break
        self.credit = 0

    def _append(
        self,
        records: list[Record],
        progress: Progress,
        appended_ms: int,
        clock_ms: int,
        ids: list[int] | None = None,
    ) -> None:
        starts = range(0, len(records) or 1, MAX_BLOCK_RECORDS)
        for place, start in enumerate(starts, -len(starts)):
            part = records[start : start + MAX_BLOCK_RECORDS]
            own = progress if place == -1 else Progress()
            self.size += self._logs.append(
                self.id, self.source, part, own, appended_ms, clock_ms, ids[place] if ids else None
            )
        self.count += len(records)
        self.blocks += len(starts)

    def _deduct(self, block: Outline) -> None:
        self.size -= block.size
        self.count -= block.count
        self.blocks -= 1

    def _next_step(self, pinned: int) -> list[Outline]:
        blocks: list[Outline] = []
        taken, floor_ms = 0, self._clock() - COMPACTION_LAG_MS
        for block in self._logs.oldest(self.id, self.reached or 0):
            if block.id > pinned or block.appended_ms > floor_ms or taken >= _RECORDS_PER_STEP:
                break
            blocks.append(block)
            taken += block.count + 1
        return blocks

    def _rewrite(self, node: TopicNode, blocks: list[Outline]) -> None:
        after, last = self.reached or 0, blocks[-1]
        records, progress = self._current(node, after, last.id)
        self._logs.delete(self.id, after, last.id)
        for block in blocks:
            self._deduct(block)
        if records or progress.before_ms is not None:
            ids = [block.id for block in blocks]
            self._append(records, progress, last.appended_ms, last.clock_ms, ids)
        self.reached = last.id

    def _current(self, node: TopicNode, after: int, through: int) -> tuple[list[Record], Progress]:
        """Return those of some blocks' records that are still rows of the table."""
        places = [at for at, column in enumerate(self.source.columns) if column.role == "key"]
        latest: dict[tuple[Any, Any], Record] = {}
        progress, table = Progress(), node.table
        assert table is not None
        while (block := self._logs.next_block({self.id: after})) and block.id <= through:
            records, own = block.read(self.source)
            for record in records:
                place = key_of([record.values[at] for at in places]), record.window
                latest.pop(place, None)
                latest[place] = record
            after = block.id
            if own.before_ms is not None:
                progress.before_ms = own.before_ms
        current = []
        for (key, _), record in latest.items():
            row = table.find(key, record.window)
            if row is not None and (row.partition, row.offset) == (record.partition, record.offset):
                current.append(record)
        return current, progress
