"""Putting the blocks of several senders back in time order.

A lane holds what one sender has sent to one partition, in its own order. Rows leave in the order
of their highs, and only once no lane can still bring a lower one. So a row that was in time in its
own partition is in time here, however far another sender has run ahead.

A sender that says it is idle holds back nothing that stands before those words in the topic.
Blocks that wait are not state: they are read again after a restart, or if there are too many.
"""

from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

from confluent_kafka import Message
from msgspec import Struct

from tailrace.backends.kafka.blocks import HEADER, Standing
from tailrace.backends.kafka.stages import Stage
from tailrace.operators.base import FOREVER
from tailrace.operators.state_store import StateStore

HIGH = attrgetter("high")
WAITING_BYTES = 32 * 2**20  # For all lanes of a partition.

_ROWS_PER_ROUND = 2000

Decode = Callable[[memoryview], list[Any]]


class _Block(Struct, gc=False):
    offset: int
    time_ms: int
    count: int
    data: bytes


class Lane:
    def __init__(self, side: int, decode: Decode) -> None:
        self.side = side
        self.blocks: deque[_Block] = deque()
        self.size = 0  # In bytes.
        self.last = -1  # The offset of the last block that was accepted.
        self.taken = 0  # Rows of the first block that have left.
        self.time_ms = -1
        self.reach_ms = -1  # No row that is yet to come has a lower high.
        self.standing = Standing.BEHIND
        self.passed_from: int | None = None  # The offset since which it has had no room.
        self._decode = decode
        self._rows: list[Any] = []  # Of the first block.

    @property
    def bound_ms(self) -> int:
        """The reach, or less if that would let too many rows out at once."""
        count = 0
        for block in self.blocks:
            if count >= _ROWS_PER_ROUND:
                return block.time_ms
            count += block.count
        return self.reach_ms

    def take(self, limit_ms: int, cut: Callable[..., int]) -> list[Any]:
        taken: list[Any] = []
        while self.blocks:
            if not self._rows:
                self._rows = self._decode(memoryview(self.blocks[0].data)[HEADER.size :])
            stop = cut(self._rows, limit_ms, self.taken, key=HIGH)
            taken += self._rows[self.taken : stop]
            if stop < len(self._rows):
                self.taken = stop
                break
            self.size -= len(self.blocks.popleft().data)
            self.taken, self._rows = 0, []
        return taken


class Lanes:
    def __init__(self, inputs: Sequence[tuple[int, Decode]], *, is_ordered: bool) -> None:
        """An input is its number of senders, and what reads their blocks."""
        self._by_side = [
            [Lane(side, decode) for _ in range(senders)]
            for side, (senders, decode) in enumerate(inputs)
        ]
        self.lanes = [lane for lanes in self._by_side for lane in lanes]
        self.offset = 0  # The next to be read.
        self.time_ms = -1  # All rows with a lower high have left.
        self._is_ordered = is_ordered
        self._furthest = -1  # The highest offset that was ever read.
        self._highest_ms = -1
        self._room = WAITING_BYTES // len(self.lanes)

    @property
    def first_needed(self) -> int:
        heads = [lane.blocks[0].offset for lane in self.lanes if lane.blocks]
        passed = [lane.passed_from for lane in self.lanes if lane.passed_from is not None]
        return min([self.offset, *heads, *passed])

    @property
    def saved(self) -> list[Any]:
        lanes = [
            [each.blocks[0].offset - 1, each.taken, -1, -1]
            if each.blocks
            else [each.last, each.taken, each.time_ms, each.reach_ms]
            for each in self.lanes
        ]
        return [self.first_needed, self._furthest, self._highest_ms, lanes]

    @saved.setter
    def saved(self, saved: list[Any]) -> None:
        self.offset, self._furthest, self._highest_ms, lanes = saved
        for lane, values in zip(self.lanes, lanes, strict=True):
            lane.last, lane.taken, lane.time_ms, lane.reach_ms = values

    def add(self, offset: int, data: bytes) -> None:
        side, sender, standing, time_ms, count = HEADER.unpack_from(data)
        lane, is_new = self._by_side[side][sender], offset > self._furthest
        self.offset, self._furthest = offset + 1, max(offset, self._furthest)
        self._highest_ms = max(self._highest_ms, time_ms)
        if offset <= lane.last or lane.passed_from is not None:
            return
        if self._is_ordered and lane.size > self._room:
            lane.passed_from = offset
            return
        lane.last, lane.time_ms, lane.standing = offset, time_ms, Standing(standing)
        # On a second reading, the highest time is no longer that of the blocks before this one.
        lane.reach_ms = self._highest_ms + 1 if standing == Standing.IDLE and is_new else time_ms
        if count:
            lane.blocks.append(_Block(offset, time_ms, count, data))
            lane.size += len(data)

    def release(self) -> list[list[Any]]:
        """Return each input's next rows, lane after lane. All are empty if none may leave."""
        released: list[list[Any]] = [[] for _ in self._by_side]
        bounds = [lane.bound_ms if self._is_ordered else FOREVER for lane in self.lanes]
        limit_ms = min(bounds)
        cut: Callable[..., int] = bisect_right
        for lane, bound_ms in zip(self.lanes, bounds, strict=True):
            released[lane.side] += lane.take(limit_ms, cut)
            if bound_ms == limit_ms and self._is_ordered:  # Ties go to the earlier lane.
                cut = bisect_left
        if self._is_ordered:
            self.time_ms = min(limit_ms, self._highest_ms)
        return released

    def rewind(self) -> bool:
        """Move `offset` back, if a lane that had to pass blocks over has room again."""
        before = self.offset
        for lane in self.lanes:
            if lane.passed_from is not None and lane.size <= self._room // 2:
                self.offset, lane.passed_from = min(self.offset, lane.passed_from), None
        return self.offset < before

    def ahead(self) -> list[tuple[int, int]]:
        """Return the input and partition of each sender that had better wait for the others."""
        return [
            (side, sender)
            for side, lanes in enumerate(self._by_side)
            for sender, lane in enumerate(lanes)
            if lane.size > self._room // 8
        ]

    def standing(self) -> Standing:
        """Return that of the least idle sender. Each must speak again before it counts again."""
        lowest = min(lane.standing for lane in self.lanes)
        if lowest != Standing.BEHIND:
            for lane in self.lanes:
                lane.standing = Standing.BEHIND
        is_waiting = any(lane.blocks for lane in self.lanes)
        return min(lowest, Standing.CURRENT) if is_waiting else lowest


class LaneReader:
    """A task's input, if that is a repartition topic."""

    def __init__(self, stage: Stage, decoders: Sequence[Decode], store: StateStore) -> None:
        senders = [each.senders for each in stage.inputs]
        self.lanes = Lanes(list(zip(senders, decoders, strict=True)), is_ordered=stage.is_ordered)
        store.keep("lanes", self.lanes, "saved")

    @property
    def offset(self) -> int:
        return self.lanes.offset

    @property
    def first_needed(self) -> int:
        return self.lanes.first_needed

    @property
    def time_ms(self) -> int:
        return self.lanes.time_ms

    def take(self, messages: list[Message]) -> bool:
        """Return True if the partition must be read again, from `offset`."""
        for message in messages:
            self.lanes.add(message.offset() or 0, message.value() or b"")
        while any(released := self.lanes.release()):
            self._feed(released)
        return self.lanes.rewind()

    def standing(self, own: Standing) -> Standing:
        return own if own == Standing.BEHIND else self.lanes.standing()

    def _feed(self, released: list[list[Any]]) -> None:
        raise NotImplementedError
