"""Sliding windows: one row per record, over [its time - size, its time].

Time is cut into blocks as long as the window, so a window is the tail of one block and the head
of the next. Heads and tails are each built once, which makes any aggregate O(1) a record while
records come in order. A record is late once stream time is past its time + grace. Under EMIT
FINAL its row waits until then, and so includes the records that arrived out of order.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import Any

from tailrace.model.keys import in_order
from tailrace.operators.agenda import Agenda
from tailrace.operators.base import Cells
from tailrace.operators.shelves import Map, Packing, Shelf
from tailrace.operators.timed import Rules, Timed

_STRIDE = 32


class Block:
    """One key's records in one block, in time order, each as a state of its own."""

    __slots__ = ("head", "head_count", "marks", "states", "tails", "times")

    def __init__(self, times: list[int], states: list[Cells]) -> None:
        self.times = times
        self.states = states
        self.head: Cells = []  # The first `head_count` states, merged.
        self.head_count = 0
        self.marks: list[Cells] = []  # The first _STRIDE states merged, the first 2 * _STRIDE...
        self.tails: list[Cells] = []  # The last state, the last two merged...


_PACKING = Packing(lambda block: [block.times, block.states], lambda key, data: Block(*data))


class Sliding(Timed):
    __slots__ = ("blocks", "numbers", "time_ms", "waiting")

    def __init__(self, rules: Rules, shelf: Shelf, key: Any = None) -> None:
        super().__init__(rules, shelf, key)
        self.time_ms = -1
        shelf.keep("sliding", self, "time_ms")
        self.blocks: dict[int, Map] = {}
        self.numbers: Agenda[None] = Agenda()  # The keys of `blocks`.
        self.waiting: Agenda[Any] = Agenda()  # Under EMIT FINAL: a key for each row not yet given.
        for number in shelf.numbers("blocks"):
            for own_key, block in self._open(number).items():
                given = bisect_left(block.times, self.time_ms - rules.grace_ms)
                for time_ms in block.times[given:] if rules.final else ():
                    self.waiting.add(time_ms, own_key)

    def take(self, key: Any, time_ms: int, cells: Cells) -> Cells | None:
        """Add a record. Return its window's state, unless it is left out or its row must wait."""
        rules = self.rules
        if time_ms >= self.time_ms:
            if time_ms < self.due_ms:
                self.time_ms = time_ms
            elif time_ms > rules.gate.horizon_ms:
                rules.gate.early(time_ms)
                return None
            else:
                self.advance(time_ms)
        elif time_ms + rules.grace_ms < self.time_ms:
            rules.gate.late(time_ms)
            return None
        self._insert(key, time_ms, cells)
        if not rules.final:
            return self._window(key, time_ms)
        self.waiting.add(time_ms, key)
        if not rules.lazy:
            self.due_ms = min(self.due_ms, self.next_close_ms())
        return None

    def advance(self, time_ms: int) -> None:
        rules = self.rules
        self.time_ms = max(self.time_ms, time_ms)
        self.flush()
        size_ms = rules.window.size_ms
        oldest = (self.time_ms - rules.grace_ms) // size_ms - 1
        for number, _ in self.numbers.before(oldest):
            self.shelf.drop(self.blocks.pop(number))
        self.announce(oldest * size_ms)
        self.due_ms = min((oldest + 2) * size_ms + rules.grace_ms, rules.gate.horizon_ms + 1)
        if not rules.lazy:
            self.due_ms = min(self.due_ms, self.next_close_ms())

    def next_close_ms(self) -> int:
        return self.waiting.next_ms + self.rules.grace_ms + 1

    def flush(self) -> None:
        self.rules.emit(self._rows_before(self.time_ms - self.rules.grace_ms))

    def finish(self) -> None:
        self.advance(self.time_ms + self.rules.grace_ms + 1)

    def snapshot(self) -> Iterator[object]:
        yield self.time_ms
        for time_ms, keys in self.waiting.items.items():
            yield time_ms, in_order(keys)
        for blocks in self.blocks.values():
            for key, block in blocks.items():
                yield key, block.times, block.states

    @property
    def memory_ms(self) -> int:
        return 2 * self.rules.window.size_ms + self.rules.grace_ms

    def _rows_before(self, limit_ms: int) -> Iterator[tuple[int, int, Any, Cells]]:
        size_ms = self.rules.window.size_ms
        for time_ms, keys in self.waiting.before(limit_ms):
            for key in in_order(keys):
                yield time_ms - size_ms, time_ms, key, self._window(key, time_ms)

    def _open(self, number: int) -> Map:
        self.blocks[number] = self.shelf.map("blocks", number, resident=True, packing=_PACKING)
        self.numbers.add(number, None)
        return self.blocks[number]

    def _insert(self, key: Any, time_ms: int, cells: Cells) -> None:
        number = time_ms // self.rules.window.size_ms
        blocks = self.blocks[number] if number in self.blocks else self._open(number)
        block = blocks.get(key)
        if block is None:
            block = blocks[key] = Block([], [])
        times = block.times
        index = bisect_right(times, time_ms) if times and time_ms < times[-1] else len(times)
        if block.tails:
            del block.tails[len(times) - index :]
        if index < block.head_count:
            self.rules.merge(block.head, cells)
            block.head_count += 1
            del block.marks[index // _STRIDE :]
        times.insert(index, time_ms)
        block.states.insert(index, cells)

    def _window(self, key: Any, time_ms: int) -> Cells:
        rules = self.rules
        size_ms, merge, total = rules.window.size_ms, rules.merge, rules.new()
        number = time_ms // size_ms
        previous = self.blocks[number - 1].get(key) if number - 1 in self.blocks else None
        if previous is not None:
            first = bisect_left(previous.times, time_ms - size_ms)
            if rules.grows:  # Tails of such states would take quadratic memory.
                for cells in previous.states[first:]:
                    merge(total, cells)
            elif count := len(previous.times) - first:
                if count > len(previous.tails):
                    self._extend_tails(previous, count)
                merge(total, previous.tails[count - 1])
        block = self.blocks[number][key]
        count = bisect_right(block.times, time_ms)
        if rules.grows or count < block.head_count:
            self._merge_first(total, block, count)
        else:
            block.head = block.head or rules.new()
            for index in range(block.head_count, count):
                merge(block.head, block.states[index])
            block.head_count = count
            merge(total, block.head)
        return total

    def _extend_tails(self, block: Block, count: int) -> None:
        new, merge, tails = self.rules.new, self.rules.merge, block.tails
        for index in range(len(tails), count):
            tail = new()
            merge(tail, block.states[-1 - index])
            if tails:
                merge(tail, tails[-1])
            tails.append(tail)

    def _merge_first(self, total: Cells, block: Block, count: int) -> None:
        """Merge a block's first states without its head, which has gone past them."""
        new, merge, marks = self.rules.new, self.rules.merge, block.marks
        whole = 0 if self.rules.grows else count // _STRIDE
        for index in range(len(marks), whole):
            mark = new()
            for cells in marks[-1:] + block.states[index * _STRIDE : (index + 1) * _STRIDE]:
                merge(mark, cells)
            marks.append(mark)
        for cells in marks[max(whole - 1, 0) : whole] + block.states[whole * _STRIDE : count]:
            merge(total, cells)
