"""The end of a stage that another follows: rows go, in blocks, to the partition of their key."""

from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import Any

from msgspec import Struct, msgpack
from msgspec.structs import replace

from tailrace.backends.kafka.blocks import (
    HEADER,
    Idleness,
    Packer,
)
from tailrace.backends.kafka.routes import Route
from tailrace.backends.kafka.stages import Stage
from tailrace.compile.paths import identity
from tailrace.compile.windows import grace_ms
from tailrace.dataflow.timed_rows import timed_collector, value_names
from tailrace.model.keys import key_of
from tailrace.operators.guard import TimestampGuard
from tailrace.operators.state_store import StateStore
from tailrace.operators.tables import ByWindow
from tailrace.plan.steps import Aggregate, LookupJoin, all_steps

_ROWS_PER_BLOCK, _MOST_WAITING_ROWS = 512, 8192
_BLOCK_BYTES = 256 * 1024

_encode = msgpack.Encoder().encode


def _stored_name_of(attribute: str) -> property:
    return property(attrgetter(attribute), lambda owner, value: setattr(owner, attribute, value))


class BlockTopic(Struct):
    """The repartition topic of the next stage."""

    send: Callable[[int, bytes], None]  # It takes a partition and a block.
    most_bytes: int


class BlockSender:
    """Buffers rows for each partition of the next stage, and sends them with its watermark."""

    # Changelogs hold the two watermarks under these names.
    high_ms = _stored_name_of("watermark_ms")
    reached_ms = _stored_name_of("input_watermark_ms")

    def __init__(
        self,
        stage: Stage,
        partition: int,
        guard: TimestampGuard,
        store: StateStore,
        topic: BlockTopic,
    ) -> None:
        assert stage.target is not None
        self.watermark_ms = -1  # Of the rows that were sent.
        self.input_watermark_ms = -1  # Of all rows read, also those that gave no output.
        store.keep("sender", self, "high_ms", "reached_ms")
        self._sender_id, self._guard, self._send = (stage.side, partition), guard, topic.send
        self._most_bytes = topic.most_bytes - HEADER.size
        self._is_awaited = stage.target.is_ordered
        self._waiting: list[list[Any]] = [[] for _ in range(stage.target.partitions)]
        self._capacity = min(_ROWS_PER_BLOCK * stage.target.partitions, _MOST_WAITING_ROWS)

    def flush(self) -> None:
        for partition, rows in enumerate(self._waiting):
            if rows:
                self._send_rows(partition, rows, self._time_ms)
                rows.clear()

    def heartbeat(self, idleness: Idleness) -> None:
        """Send the watermark to every partition, also to those that get no rows."""
        if self._is_awaited:
            self.flush()
            header = HEADER.pack(*self._sender_id, idleness, self._time_ms, 0)
            for partition in range(len(self._waiting)):
                self._send(partition, header)

    @property
    def _time_ms(self) -> int:
        return max(self.watermark_ms, self.input_watermark_ms)

    def _assign_watermarks(self, rows: list[Any]) -> None:
        """Give each row the highest time so far, capped at the clock as stream time is.

        Without the cap, all rows after one from the future would wait at the receiver until the
        other senders had reached that time too.
        """
        watermark_ms, cap_ms = self.watermark_ms, self._guard.cap_ms
        for row in rows:
            if watermark_ms < row.time <= cap_ms:
                watermark_ms = row.time
            elif row.time > cap_ms:
                watermark_ms = max(watermark_ms, self._guard.reached(row.time))
            row.watermark = watermark_ms
        self.watermark_ms = watermark_ms

    def _distribute(self, rows: list[Any], partitions: Iterable[int]) -> None:
        adds = [waiting.append for waiting in self._waiting]
        for row, partition in zip(rows, partitions, strict=True):
            adds[partition](row)

    def _flush_if_full(self) -> None:
        if sum(map(len, self._waiting)) >= self._capacity:
            self.flush()

    def _send_rows(self, partition: int, rows: list[Any], time_ms: int) -> None:
        data, half = _encode(rows), len(rows) // 2
        if len(data) > min(_BLOCK_BYTES, self._most_bytes) and half:
            self._send_rows(partition, rows[:half], rows[half - 1].watermark)
            self._send_rows(partition, rows[half:], time_ms)
        elif len(data) > self._most_bytes:
            cause = f"A row of {len(data):,} bytes is too large for the query's repartition topic."
            self._guard.context.skip("refused", f"{cause} Raise that topic's max.message.bytes.")
        else:
            header = HEADER.pack(*self._sender_id, Idleness.BEHIND, time_ms, len(rows))
            self._send(partition, header + data)


class Sender(BlockSender):
    """Collects a stage's output rows, and sends each to the partition of its new key."""

    def __init__(
        self,
        stage: Stage,
        partition: int,
        route: Route | None,
        guard: TimestampGuard,
        store: StateStore,
        topic: BlockTopic,
    ) -> None:
        super().__init__(stage, partition, guard, store, topic)
        assert stage.target is not None
        self.collector = timed_collector(stage.query, self._take)
        exchange, outputs = stage.target.inputs[stage.side], stage.query.outputs
        names, types = value_names(len(outputs)), [each.term.type for each in outputs]
        self._packer, self._route = Packer(names, types), route
        root, window = stage.query.root, exchange.source.window
        self._key = names[: len(root.key)]
        self._start = names[len(exchange.names)] if root.is_table and window else None
        # For a rollup, the time of a windowed table's row is the start of its window. A lookup
        # needs the row's own time, to find the version of its table that held then.
        later = all_steps(stage.target.query.root)
        self._keeps_time = any(isinstance(step, LookupJoin) for step in later) and not any(
            isinstance(step, Aggregate) and step.window for step in later
        )
        self._moves: ByWindow | None = None
        if root.is_table and any(
            outputs[i].term not in identity(root) for i in exchange.route or ()
        ):
            keep_ms = window.size_ms + grace_ms(window, final=False, bounded=False) if window else 0
            keep_ms += window.revisable_ms if window else 0
            self._moves = ByWindow(store, keep_ms)
        self._is_table = root.is_table

    def _take(self, rows: list[Any]) -> None:
        if not self._is_table and any(map(attrgetter("deleted"), rows)):
            rows = [row for row in rows if not row.deleted]
        if self._start and not self._keeps_time:
            for row in rows:
                row.time = getattr(row, self._start)
        self._assign_watermarks(rows)
        if self._route is None:
            for waiting in self._waiting:
                waiting += rows
        elif self._moves is None:
            self._distribute(rows, self._route(rows))
        else:
            self._place_changes(rows, self._route(rows), self._moves)
        self._packer.pack(rows)
        self._flush_if_full()

    def _place_changes(self, rows: list[Any], partitions: list[int], moves: ByWindow) -> None:
        """Send a table's changes. A row that changes partition is deleted from the old one."""
        for row, partition in zip(rows, partitions, strict=True):
            placed = moves.at(getattr(row, self._start) if self._start else 0)
            key = key_of([getattr(row, name) for name in self._key])
            old, new = placed.get(key), None if row.deleted else partition
            if old is not None and old != new:
                self._packer.pack([deletion := replace(row, deleted=True)])
                self._waiting[old].append(deletion)
                del placed[key]
            if new is not None:
                self._waiting[new].append(row)
                placed[key] = new
        if self._start:
            moves.forget(self.watermark_ms)
