"""Putting the rows of several senders back in time order.

Every task of one stage writes to every partition of the next, and some tasks run ahead of others.
So a partition's reader keeps an *input channel* for each sender, and the *input gate* releases rows
from all channels in the order of their watermarks. A row is released only when no channel can still
bring a lower watermark. If sender A has reached 100 and sender B only 40, A's rows above 40 wait
for B. So a row that was on time in its own partition is on time here too.

An idle sender would hold the others back for ever. When it says that it is idle, its watermark is
raised past all the blocks that come before that heartbeat in the topic.

Waiting blocks are not saved as state. They are read from the topic again after a restart, and also
if a channel was full when they first came.
"""

from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

from confluent_kafka import Message
from msgspec import Struct

from tailrace.backends.kafka.blocks import HEADER, Idleness
from tailrace.backends.kafka.stages import Stage
from tailrace.connectors.kafka.failures import KafkaFailure
from tailrace.dataflow.merge import take_ready
from tailrace.operators.base import FOREVER
from tailrace.operators.state_store import StateStore

WATERMARK = attrgetter("watermark")
WAITING_BYTES = 32 * 2**20  # For all channels of a partition.

_ROWS_PER_ROUND = 2000

Decode = Callable[[memoryview], list[Any]]


class _Block(Struct, gc=False):
    offset: int
    time_ms: int
    count: int
    data: bytes


class InputChannel:
    """The blocks that one sender has sent to this partition, and that are not yet released."""

    def __init__(self, side: int, decode: Decode) -> None:
        self.side = side  # Which input of the stage it belongs to.
        self.blocks: deque[_Block] = deque()
        self.size = 0  # In bytes.
        self.last = -1  # The offset of the last block that was accepted.
        self.taken = 0  # How many rows of the first block have been released.
        self.time_ms = -1  # From the header of that block.
        self.watermark_ms = -1  # No row that is yet to come has a lower watermark.
        self.idleness = Idleness.BEHIND
        self.skipped_from: int | None = None  # The first offset left out because it was full.
        self._decode = decode
        self._rows: list[Any] = []  # Of the first block.

    @property
    def bound_ms(self) -> int:
        """How far this channel lets time move in one round: to its watermark, or less.

        The lower bound keeps a long backlog from being decoded all at once.
        """
        count = 0
        for block in self.blocks:
            if count >= _ROWS_PER_ROUND:
                return block.time_ms
            count += block.count
        return self.watermark_ms

    def take(self, limit_ms: int) -> list[Any]:
        """Remove and return the rows up to a watermark. `cut` decides whether ties are included."""
        taken: list[Any] = []
        while self.blocks:
            if not self._rows:
                self._rows = self._decode(memoryview(self.blocks[0].data)[HEADER.size :])
            stop = bisect_right(self._rows, limit_ms, self.taken, key=WATERMARK)
            taken += self._rows[self.taken : stop]
            if stop < len(self._rows):
                self.taken = stop
                break
            self.size -= len(self.blocks.popleft().data)
            self.taken, self._rows = 0, []
        return taken


class InputGate:
    """Merges the input channels of one partition by watermark."""

    def __init__(
        self, inputs: Sequence[tuple[int, Decode]], added: Sequence[int] = (), *, is_ordered: bool
    ) -> None:
        """Each input is given as its number of senders, and a function that decodes their rows.

        `added` gives the input of each sender that came later than the others, in that order.
        Without `is_ordered`, as for an aggregate with no window, rows are released as they come.
        """
        self._by_side = [
            [InputChannel(side, decode) for _ in range(senders)]
            for side, (senders, decode) in enumerate(inputs)
        ]
        self.channels = [channel for channels in self._by_side for channel in channels]
        # A sender that came later is saved last, so that earlier saves still fit.
        firsts = [list(channels) for channels in self._by_side]
        lasts = [firsts[side].pop() for side in reversed(added)]
        self._in_saved_order = [*(each for channels in firsts for each in channels), *lasts[::-1]]
        self.offset = 0  # The next to be read.
        self.time_ms = -1  # All rows with a lower watermark have been released.
        self._is_ordered = is_ordered
        self._max_offset = -1  # The highest offset that was ever read.
        self._max_time_ms = -1
        self._capacity = WAITING_BYTES // len(self.channels)

    @property
    def first_needed(self) -> int:
        """The lowest offset that would have to be read again after a restart."""
        heads = [channel.blocks[0].offset for channel in self.channels if channel.blocks]
        skipped = [
            channel.skipped_from for channel in self.channels if channel.skipped_from is not None
        ]
        return min([self.offset, *heads, *skipped])

    @property
    def saved(self) -> list[Any]:
        channels = [
            [each.blocks[0].offset - 1, each.taken, -1, -1]
            if each.blocks
            else [each.last, each.taken, each.time_ms, each.watermark_ms]
            for each in self._in_saved_order
        ]
        return [self.first_needed, self._max_offset, self._max_time_ms, channels]

    @saved.setter
    def saved(self, saved: list[Any]) -> None:
        self.offset, self._max_offset, self._max_time_ms, channels = saved
        for channel, values in zip(self._in_saved_order, channels, strict=False):
            channel.last, channel.taken, channel.time_ms, channel.watermark_ms = values

    def add(self, offset: int, data: bytes) -> None:
        side, sender, idleness, time_ms, count = HEADER.unpack_from(data)
        if sender >= len(self._by_side[side]):
            raise KafkaFailure("Another server has given the query more tasks.")
        channel, is_new = self._by_side[side][sender], offset > self._max_offset
        self.offset, self._max_offset = offset + 1, max(offset, self._max_offset)
        self._max_time_ms = max(self._max_time_ms, time_ms)
        if offset <= channel.last or channel.skipped_from is not None:
            return
        if self._is_ordered and channel.size > self._capacity:
            channel.skipped_from = offset
            return
        channel.last, channel.time_ms, channel.idleness = offset, time_ms, Idleness(idleness)
        # An idle sender skips ahead, but not when its heartbeat is read again after a rewind: the
        # highest time then includes blocks that come after the heartbeat.
        channel.watermark_ms = (
            self._max_time_ms + 1 if idleness == Idleness.IDLE and is_new else time_ms
        )
        if count:
            channel.blocks.append(_Block(offset, time_ms, count, data))
            channel.size += len(data)

    def release(self) -> list[list[Any]]:
        """Return the rows that may be processed now: a list for each input, not yet sorted."""
        released: list[list[Any]] = [[] for _ in self._by_side]
        if self._is_ordered:
            ready, lowest_ms = take_ready(self.channels)
            self.time_ms = min(lowest_ms, self._max_time_ms)
        else:
            ready = [channel.take(FOREVER) for channel in self.channels]
        for channel, rows in zip(self.channels, ready, strict=True):
            released[channel.side] += rows
        return released

    def rewind(self) -> bool:
        """Move `offset` back if a full channel has room again. Return whether it moved."""
        before = self.offset
        for channel in self.channels:
            if channel.skipped_from is not None and channel.size <= self._capacity // 2:
                self.offset, channel.skipped_from = min(self.offset, channel.skipped_from), None
        return self.offset < before

    def ahead(self) -> list[tuple[int, int]]:
        """Return the input and partition of each sender whose blocks are piling up here."""
        return [
            (side, sender)
            for side, channels in enumerate(self._by_side)
            for sender, channel in enumerate(channels)
            if channel.size > self._capacity // 8
        ]

    def idleness(self) -> Idleness:
        """Return the idleness of the least idle sender.

        A heartbeat counts only once, so a sender whose server has died does not stay idle for ever.
        """
        lowest = min(channel.idleness for channel in self.channels)
        if lowest != Idleness.BEHIND:
            for channel in self.channels:
                channel.idleness = Idleness.BEHIND
        is_waiting = any(channel.blocks for channel in self.channels)
        return min(lowest, Idleness.CURRENT) if is_waiting else lowest


class RepartitionReader:
    """The input of a task that reads a repartition topic. A subclass processes the rows."""

    def __init__(self, stage: Stage, decoders: Sequence[Decode], store: StateStore) -> None:
        senders = [each.senders for each in stage.inputs]
        self.gate = InputGate(
            list(zip(senders, decoders, strict=True)),
            stage.added_senders,
            is_ordered=stage.is_ordered,
        )
        store.keep("lanes", self.gate, "saved")  # Both are stored names.

    @property
    def offset(self) -> int:
        return self.gate.offset

    @property
    def first_needed(self) -> int:
        return self.gate.first_needed

    @property
    def time_ms(self) -> int:
        return self.gate.time_ms

    def take(self, messages: list[Message]) -> bool:
        """Return True if the partition must be read again, from `offset`."""
        for message in messages:
            self.gate.add(message.offset() or 0, message.value() or b"")
        while any(released := self.gate.release()):
            self._feed(released)
        return self.gate.rewind()

    def idleness(self, own: Idleness) -> Idleness:
        return own if own == Idleness.BEHIND else self.gate.idleness()

    def _feed(self, released: list[list[Any]]) -> None:
        raise NotImplementedError
