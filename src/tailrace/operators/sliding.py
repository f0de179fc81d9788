"""Sliding windows: one row per record, over [its time - size, its time].

Time is cut into blocks as long as the window, so a window is the *tail* of one block plus the
*head* of the next. Each head and each tail is merged only once. So any aggregate takes constant
time per record, as long as records come in order.

A record is late once stream time is past its time + grace. Under EMIT FINAL its row waits until
then, and so includes the records that arrived out of order.
"""

from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

from tailrace.model.keys import in_order
from tailrace.operators.base import FOREVER, Accumulator, Place
from tailrace.operators.sliding_blocks import PAGE_RECORDS, WHOLE, Block, in_pages
from tailrace.operators.state_store import Map, StateStore
from tailrace.operators.timed import Continuous, Rules
from tailrace.operators.timers import Timers

_STRIDE = 32
MAX_QUEUED = 4096


class Waiting:
    """The time and key of each row that EMIT FINAL has not emitted yet.

    Rows that came in order wait in a queue. Only the others need timers, which are slower.
    """

    __slots__ = ("_is_on_disk", "out_of_order", "queue")

    def __init__(self, store: StateStore) -> None:
        self.queue: deque[tuple[int, Any]] = deque()
        self.out_of_order = store.timers()
        self._is_on_disk = store.is_on_disk

    @property
    def next_ms(self) -> int:
        return min(self.queue[0][0] if self.queue else FOREVER, self.out_of_order.next_ms)

    def before(self, limit_ms: int) -> Iterable[tuple[int, Any]]:
        """Take out those due before a time, in order of time and key."""
        queue, due = self.queue, []
        if self._is_on_disk and (len(queue) > MAX_QUEUED or self.out_of_order.next_ms < limit_ms):
            while queue:  # Timers can leave memory, and on disk they give keys in order.
                self.out_of_order.add(*queue.popleft())
            timers = self.out_of_order.before(limit_ms)
            return ((time_ms, key) for time_ms, keys in timers for key in keys)
        while queue and queue[0][0] < limit_ms:
            due.append(queue.popleft())
        for time_ms, keys in self.out_of_order.before(limit_ms):
            due += [(time_ms, key) for key in keys]
        return in_order(due)

    @property
    def last_ms(self) -> int:
        return max(self.queue[-1][0] if self.queue else -1, self.out_of_order.last_ms)

    def all(self) -> list[tuple[int, Any]]:
        late = ((time_ms, key) for time_ms, keys in self.out_of_order.items.items() for key in keys)
        return [*self.queue, *late]


class Sliding(Continuous):
    """The sliding windows of all keys that share a stream time."""

    __slots__ = ("blocks", "numbers", "pages", "size_ms", "waiting")

    def __init__(self, rules: Rules, store: StateStore, key: Any = None) -> None:
        super().__init__(rules, store, key)
        self.size_ms = rules.window.size_ms
        store.keep("sliding", self, "time_ms")
        self.blocks: dict[int, Map] = {}
        self.pages: dict[int, Map] = {}  # On disk: the full pages of those blocks.
        self.numbers: Timers[None] = Timers()  # The keys of `blocks`.
        self.waiting = Waiting(store)  # Under EMIT FINAL.
        for number in store.numbers("blocks"):
            for own_key, block in self._open(number).items():
                given = bisect_left(block.times, self.time_ms - rules.grace_ms)
                for time_ms in block.times[given:] if rules.final else ():
                    self.waiting.out_of_order.add(time_ms, own_key)

    def take(self, key: Any, time_ms: int, acc: Accumulator) -> Accumulator | None:
        """Add a record and return its window's accumulator, or None if no row is due now."""
        rules = self.rules
        if time_ms >= self.time_ms:
            if time_ms < self.due_ms:
                self.time_ms = time_ms
            elif not self.reach(time_ms):
                return None
        elif time_ms + rules.grace_ms < self.time_ms:
            rules.guard.late(time_ms)
            return None
        try:
            block = self.blocks[time_ms // self.size_ms][key]
        except KeyError:
            block = self._start(key, time_ms // self.size_ms)
        if block.tails or time_ms < block.last_ms:
            self._insert(block, time_ms, acc)
        else:
            block.last_ms = time_ms
            block.times.append(time_ms)
            block.states.append(acc)
        if not rules.final:
            return self._window(key, time_ms)
        if time_ms == self.time_ms:
            self.waiting.queue.append((time_ms, key))
        else:
            self.waiting.out_of_order.add(time_ms, key)
        if not rules.lazy:
            self.hasten(self.next_close_ms())
        return None

    def advance(self, time_ms: int) -> None:
        rules = self.rules
        self.time_ms = max(self.time_ms, time_ms)
        self.flush()
        size_ms = self.size_ms
        oldest = (self.time_ms - rules.grace_ms) // size_ms - 1
        for number, _ in self.numbers.before(oldest):
            self.store.drop(self.blocks.pop(number))
            self.store.drop(self.pages.pop(number, {}))
        self.notify_closed(oldest * size_ms)
        self.set_due((oldest + 2) * size_ms + rules.grace_ms)
        if not rules.lazy:
            self.hasten(self.next_close_ms())

    def next_close_ms(self) -> int:
        return self.waiting.next_ms + self.rules.grace_ms + 1

    def flush(self) -> None:
        size_ms, window = self.size_ms, self._window
        due = self.waiting.before(self.time_ms - self.rules.grace_ms)
        self.rules.emit((end - size_ms, end, key, window(key, end)) for end, key in due)

    def finish(self) -> None:
        # Some rows may be ahead of the clock.
        self.advance(max(self.time_ms, self.waiting.last_ms) + self.rules.grace_ms + 1)

    def accumulators(self) -> Iterator[tuple[Place, Accumulator]]:
        for blocks in self.blocks.values():
            for key in blocks:
                times, states = blocks[key].times, blocks[key].states
                for index, time_ms in enumerate(times):
                    yield (time_ms, key, index - bisect_left(times, time_ms)), states[index]
                blocks[key] = Block(key, times, states)  # It has none of the cached merges.

    def snapshot(self) -> Iterator[object]:
        yield self.time_ms
        yield from self.waiting.all()
        for blocks in self.blocks.values():
            for key, block in blocks.items():
                yield key, block.times, block.states

    @property
    def memory_ms(self) -> int:
        return 2 * self.rules.window.size_ms + self.rules.grace_ms

    def _open(self, number: int) -> Map:
        serde = WHOLE
        if self.store.is_on_disk:
            self.pages[number] = self.store.map("pages", number, in_place=False)
            serde = in_pages(self.pages[number])
        self.blocks[number] = self.store.map("blocks", number, serde=serde)
        self.numbers.add(number, None)
        return self.blocks[number]

    def _start(self, key: Any, number: int) -> Block:
        blocks = self.blocks[number] if number in self.blocks else self._open(number)
        block = blocks[key] = Block(key, [], [])
        return block

    def _insert(self, block: Block, time_ms: int, acc: Accumulator) -> None:
        """Add a record that is out of order, and drop the cached merges that lack it."""
        index = bisect_right(block.times, time_ms)
        del block.tails[len(block.times) - index :]
        if index < block.head_count:
            self.rules.merge(block.head, acc)
            block.head_count += 1
            del block.marks[index // _STRIDE :]
        block.paged = min(block.paged, index // PAGE_RECORDS)
        block.times.insert(index, time_ms)
        block.states.insert(index, acc)
        block.last_ms = block.times[-1]

    def _window(self, key: Any, time_ms: int) -> Accumulator:
        """Return a window's accumulator, which the caller must not change or keep."""
        rules, blocks, number = self.rules, self.blocks, time_ms // self.size_ms
        block = blocks[number][key]
        count, known = bisect_right(block.times, time_ms), block.head_count
        if rules.grows or count < known:
            head = self._merge_first(block, count)
        else:
            head = block.head = block.head or rules.new()
            while known < count:
                rules.merge(head, block.states[known])
                known += 1
            block.head_count = count
        previous = blocks[number - 1].get(key) if number - 1 in blocks else None
        if previous is None:
            return head
        count = len(previous.times) - bisect_left(previous.times, time_ms - self.size_ms)
        if not count:
            return head
        if rules.grows:  # Tails of such states would take quadratic memory.
            return self._merged([*previous.states[-count:], head])
        if count > len(previous.tails):
            self._extend_tails(previous, count)
        return rules.combine(previous.tails[count - 1], head)

    def _extend_tails(self, block: Block, count: int) -> None:
        combine, tails = self.rules.combine, block.tails
        if not tails:
            tails.append(block.states[-1])
        tail = tails[-1]
        for acc in reversed(block.states[-count : -len(tails)]):
            tails.append(tail := combine(acc, tail))

    def _merge_first(self, block: Block, count: int) -> Accumulator:
        """Merge a block's first `count` records, when its head already covers more than those."""
        marks, states = block.marks, block.states
        whole = 0 if self.rules.grows else count // _STRIDE
        for index in range(len(marks), whole):
            marks.append(self._merged(marks[-1:] + states[index * _STRIDE : (index + 1) * _STRIDE]))
        return self._merged(marks[max(whole - 1, 0) : whole] + states[whole * _STRIDE : count])

    def _merged(self, states: list[Accumulator]) -> Accumulator:
        total, merge = self.rules.new(), self.rules.merge
        for acc in states:
            merge(total, acc)
        return total
