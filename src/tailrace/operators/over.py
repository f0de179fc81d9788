"""OVER: gives each row the aggregates of its frames. It takes each partition's rows in order.

A row is emitted as soon as all rows of its frames have come. For `ROWS 9 PRECEDING` that is at
once. For LEAD it is when the partition's next row comes, or the input ends.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from msgspec import Struct

from tailrace.operators.base import BlockingOperator, Context
from tailrace.operators.frames import GROUP, RANK, ROW, Frame, Item, State
from tailrace.operators.state_store import Serde, StateStore


class Partition(Struct):
    newest: Item  # The positions of its last row.
    order: Any  # What ORDER BY gave for that row.
    time_ms: int  # A live row that is older than this is late.
    waiting: deque[tuple[Item, Any]]  # The rows that have yet to be emitted, with their values.
    frames: list[State]


def _pack(partition: Partition) -> Any:
    frames = [[list(ahead), list(inside), *more] for ahead, inside, *more in partition.frames]
    return [partition.newest, partition.order, partition.time_ms, list(partition.waiting), frames]


def _unpack(key: Any, data: Any) -> Partition:
    newest, order, time_ms, waiting, packed = data
    frames = [[deque(ahead), deque(inside), *more] for ahead, inside, *more in packed]
    return Partition(newest, order, time_ms, deque(waiting), frames)


class Over(BlockingOperator):
    """The partitions of one OVER clause, whose aggregates may each have their own frame."""

    emit: Callable[[Item, Any, list[Any]], None]  # Takes a row's item, its values and its results.

    def __init__(self, frames: Sequence[Frame], context: Context, store: StateStore) -> None:
        self.frames, self._context, self._store = frames, context, store
        self.current: Item | None = None  # The current record's row: its `data`, then its item.
        self.partitions = store.map("partitions", serde=Serde(_pack, _unpack))
        # How far ahead of a row its frames reach. With None, they reach to the partition's end.
        self._reaches = {(frame.unit, frame.end) for frame in frames} - {(ROW, 0)}

    def partition(self, key: Any) -> Partition:
        partition: Partition | None = self.partitions.get(key)
        if partition is None:
            frames = [frame.new_state(key) for frame in self.frames]
            partition = self.partitions[key] = Partition((0, 0, 0, 0), None, -1, deque(), frames)
        return partition

    def push(self, partition: Partition, order: Any, value: Any, data: Item, values: Any) -> None:
        """Add a row. `data` is its time and arguments, and `value` is what RANGE measures."""
        newest = partition.newest
        number = newest[ROW] + 1
        if order == partition.order:
            item = (number, newest[GROUP], value, newest[RANK], *data)
        else:
            item = (number, newest[GROUP] + 1, value, number, *data)
        partition.newest, partition.order = item, order
        partition.waiting.append((item, values))
        if data is self.current:
            self.current = item
        for state in partition.frames:
            state[0].append(item)

    def release(self, partition: Partition, key: Any, has_all_peers: bool) -> None:
        """Emit the rows whose frames are whole. `has_all_peers` is about the newest row's peers."""
        waiting, newest = partition.waiting, partition.newest
        while waiting:
            item = waiting[0][0]
            for unit, end in self._reaches:
                if end is None or (last := item[unit] + end) > newest[unit]:
                    return
                if last == newest[unit] and not (has_all_peers or unit == ROW):
                    return
            self._emit_first(partition, key)

    def _emit_first(self, partition: Partition, key: Any) -> None:
        item, values = partition.waiting.popleft()
        results: list[Any] = []
        for frame, state in zip(self.frames, partition.frames, strict=True):
            results += frame.move_to(state, key, item)
        context = self._context
        outer = context.held_row
        if item is not self.current:
            context.held_row = item
        self.emit(item, values, results)
        context.held_row = outer

    def drain(self) -> Iterator[None]:
        keys = (key for key, partition in self.partitions.items() if partition.waiting)
        for key in self._store.in_order(keys):
            partition = self.partitions[key]
            while partition.waiting:
                self._emit_first(partition, key)
                yield

    def snapshot(self) -> Iterable[object]:
        return ((key, _pack(partition)) for key, partition in self.partitions.items())
