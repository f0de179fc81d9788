"""The logs of a data folder: one for each source, and two for the steps of time."""

from typing import Any
from zlib import crc32

from msgspec import Struct

from tailrace.backends.local.block_logs import BlockLog, LogContext
from tailrace.dataflow.memory_log import MemorySegment
from tailrace.dataflow.replay import StoredSegment
from tailrace.dataflow.topic_nodes import TopicNode
from tailrace.model.flat_records import OWN_FIELDS, FlatRecords, FlatSegment
from tailrace.model.positions import LAST, Marker, Segment
from tailrace.model.sources import Source
from tailrace.model.windows import DAY_MS
from tailrace.operators.base import FOREVER
from tailrace.operators.state_store import StateStore
from tailrace.state.values import pack

# How long every update of a derived table stays readable. Its query could work them out again.
DERIVED_COMPACTION_LAG_MS = 600_000
STREAM_RETENTION_MS = 7 * DAY_MS  # If there is no stream to go by.
MAX_PARTITIONS = 10_000

_MAX_REMEMBERED_KEYS = 65_536


class StepLog(BlockLog):
    """Steps of time. The engine's own thread makes several ticks a second, and most change nothing.

    So a step waits in memory until the next commit that has something to write. If that thread's
    next tick comes first, it takes the place of the one that waits.
    """

    _waiting: Segment | None = None
    _latest: Segment | None = None

    def shortest_retention(self) -> tuple[int, int]:
        return STREAM_RETENTION_MS, FOREVER

    def add(self, segment: Segment, *, may_replace: bool) -> None:
        if not may_replace:
            self.write()
        self._waiting = self._latest = segment
        self.extend_to(segment.end)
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
            self.append(FlatSegment.of(waiting), self.age_ms())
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

    def __init__(self, log_id: int, source: Source, context: LogContext, store: StateStore) -> None:
        self.source = source
        self.node: TopicNode | None = None  # None once its source has been dropped.
        self.pending = FlatRecords(len(source.columns) + OWN_FIELDS, [])
        self.markers: list[Marker] = []
        self.offsets: tuple[int, ...] = (0,) * min(source.partitions, MAX_PARTITIONS)
        self.partition = 0  # The next to be filled, if records have no key.
        super().__init__(log_id, context, store)
        self.is_archive = False  # Whether it is the only place that has its table's rows.
        self.credit = 0  # Records and blocks added since compaction last ran.
        self.kept = 0  # Those that its last pass left, counting the ones too young for it.
        self.reached: int | None = None  # The last block of the pass, while there is one.
        self.compacted_through = 0  # Up to this position, old versions of rows may be gone.
        store.keep("compaction", self, "blocks", "credit", "kept", "reached", "compacted_through")

    def shortest_retention(self) -> tuple[int, int]:
        source, most_bytes = self.source, self.source.retention.bytes
        limits = [source.keep_ms]
        if self.is_archive:
            limits.append(source.window.retention_ms if source.window else None)
        elif source.is_table:  # It is compacted.
            limits.append(DERIVED_COMPACTION_LAG_MS if source.derived else STREAM_RETENTION_MS)
        keep_ms = min((each for each in limits if each is not None), default=FOREVER)
        return keep_ms, FOREVER if most_bytes is None or most_bytes < 0 else most_bytes

    def redefine(self, source: Source) -> None:
        assert not self.pending
        self.source, self.pending.width = source, len(source.columns) + OWN_FIELDS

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
            segment = FlatSegment(context.arrival, self.pending, self.markers)
            run = context.replaying if segment.start < self.end else 0
            self.append(segment, self.age_ms(), run)
            if self.source.is_table:
                self.credit += len(self.pending) + 1
            self.pending.fields.clear()
            self.markers.clear()


class _Partitioner(dict[Any, int]):
    def __init__(self, count: int) -> None:
        self._count = count

    def __missing__(self, key: Any) -> int:
        if len(self) >= _MAX_REMEMBERED_KEYS:
            self.clear()
        partition = self[key] = crc32(pack(key)) % self._count
        return partition
