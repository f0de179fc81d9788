"""The log of one source: what it has taken in, after its time was read and repeats were dropped.

A stream's log is cut by age and size. A table's is compacted: of old records, only those stay that
are still the table's rows. Neither touches a block that a lasting reader has yet to read.
"""

from typing import Any
from zlib import crc32

from msgspec import Struct

from tailrace.compile.graph import Channel
from tailrace.model.keys import key_of
from tailrace.model.records import Record
from tailrace.model.sources import Source
from tailrace.model.windows import DAY_MS
from tailrace.operators.shelves import Shelf
from tailrace.operators.tables import ByWindow
from tailrace.runtime.dataflow import Clock
from tailrace.storage.logs import MAX_BLOCK_RECORDS, Logs, Progress
from tailrace.storage.values import pack

DEFAULT_RETENTION_MS = 7 * DAY_MS
# How long every update of a table stays readable.
COMPACTION_LAG_MS = 600_000
MAX_PARTITIONS = 10_000

_BLOCKS_PER_STEP = 4096
_RECORDS_PER_STEP = 32_768
_MIN_RECORDS_TO_COMPACT = 1024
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
    def __init__(self, log_id: int, source: Source, logs: Logs, shelf: Shelf, clock: Clock) -> None:
        self.id = log_id
        self.source = source
        self.channel: Channel | None = None  # None once its source has been dropped.
        self.pending: list[Record] = []
        self.size = 0  # In bytes.
        self.count = 0
        self.cut_through = 0  # The last block that retention has deleted.
        self.offsets: tuple[int, ...] = (0,) * min(source.partitions, MAX_PARTITIONS)
        self.compacted = 0  # How many records the last pass of compaction left.
        shelf.keep("log", self, "size", "count", "cut_through", "offsets", "compacted")
        self._logs = logs
        self._clock = clock
        self._progress = Progress()
        self._pass: int | None = None  # The block that compaction has reached.

    def attach(self, channel: Channel) -> None:
        self.channel, channel.log = channel, self
        channel.offsets[:] = self.offsets
        if len(self.offsets) > 1 and self.source.key_columns:
            channel.partitioner = Partitioner(len(self.offsets))

    def close_before(self, before_ms: int) -> None:
        self._progress.before_ms = before_ms

    def close_key_before(self, key: Any, before_ms: int) -> None:
        self._progress.by_key.append((key, before_ms))

    def seal(self) -> None:
        progress, channel = self._progress, self.channel
        if channel is None or not (
            self.pending or progress.before_ms is not None or progress.by_key
        ):
            return
        self._append(self.pending, progress, self._clock())
        self.pending.clear()
        self._progress = Progress()
        self.offsets = tuple(channel.offsets)
        if channel.partitioner is None:  # Records with no key fill the partitions in turn.
            channel.partition = (channel.partition + 1) % len(self.offsets)

    def maintain(self, pinned: int) -> None:
        """Do a bounded step of retention and compaction, on blocks up to `pinned`."""
        self._cut(pinned)
        if self.channel is not None and self.channel.store is not None:
            self._compact(self.channel, pinned)

    def _append(
        self, records: list[Record], progress: Progress, now_ms: int, ids: list[int] | None = None
    ) -> None:
        starts = range(0, len(records) or 1, MAX_BLOCK_RECORDS)
        for place, start in enumerate(starts, -len(starts)):
            part = records[start : start + MAX_BLOCK_RECORDS]
            own = progress if place == -1 else Progress()
            block_id = ids[place] if ids else None
            self.size += self._logs.append(self.id, self.source, part, own, now_ms, block_id)
        self.count += len(records)

    def _cut(self, pinned: int) -> None:
        retention = self.source.retention
        keep_ms = retention.ms
        if keep_ms is None:
            keep_ms = -1 if self.source.is_table else DEFAULT_RETENTION_MS
        floor_ms = self._clock() - keep_ms if keep_ms >= 0 else None
        most = (
            retention.bytes if retention.bytes is not None and retention.bytes >= 0 else self.size
        )
        through = 0
        for block_id, appended_ms, count, size in self._logs.oldest(self.id, 0):
            is_old = floor_ms is not None and appended_ms < floor_ms
            if block_id > pinned or not (is_old or self.size > most):
                break
            through, self.size, self.count = block_id, self.size - size, self.count - count
        if through:
            self._logs.delete(self.id, 0, through)
            self.cut_through = through

    def _compact(self, channel: Channel, pinned: int) -> None:
        """A pass starts when the log has doubled, so each record is looked at O(1) times."""
        if self._pass is None and self.count < 2 * self.compacted + _MIN_RECORDS_TO_COMPACT:
            return
        after = self._pass or 0
        blocks: list[tuple[int, int, int, int]] = []
        taken, floor_ms = 0, self._clock() - COMPACTION_LAG_MS
        for block in self._logs.oldest(self.id, after):
            is_full = taken >= _RECORDS_PER_STEP or len(blocks) >= _BLOCKS_PER_STEP
            if block[0] > pinned or block[1] > floor_ms or is_full:
                break
            blocks.append(block)
            taken += block[2]
        if not blocks:
            self._pass, self.compacted = None, self.count if self._pass else self.compacted
            return
        ids = [block_id for block_id, *_ in blocks]
        records, progress = self._current(channel, after, ids[-1])
        self._logs.delete(self.id, after, ids[-1])
        self.size -= sum(size for *_, size in blocks)
        self.count -= taken
        if records or progress.before_ms is not None:
            self._append(records, progress, blocks[-1][1], ids)
        self._pass = ids[-1]

    def _current(self, channel: Channel, after: int, through: int) -> tuple[list[Record], Progress]:
        """Return those of some blocks' records that are still rows of the table."""
        places = [at for at, column in enumerate(self.source.columns) if column.role == "key"]
        latest: dict[tuple[Any, int | None], Record] = {}
        progress, store = Progress(), channel.store
        assert store is not None
        while (block := self._logs.next_block({self.id: after})) and block.id <= through:
            records, own = block.read(self.source)
            for record in records:
                place = (
                    key_of([record.values[at] for at in places]),
                    record.window and record.window[0],
                )
                latest.pop(place, None)
                latest[place] = record
            after = block.id
            if own.before_ms is not None:
                progress.before_ms = own.before_ms
        current = []
        for (key, start_ms), record in latest.items():
            rows = (
                store.windows.get(start_ms or 0, {})
                if isinstance(store, ByWindow)
                else store.entries
            )
            row = rows.get(key)
            if row is not None and (row.partition, row.offset) == (record.partition, record.offset):
                current.append(record)
        return current, progress
