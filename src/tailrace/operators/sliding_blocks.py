"""The records that a sliding window keeps, and how they are stored."""

from typing import Any

from tailrace.operators.base import Accumulator
from tailrace.operators.state_store import Map, Serde

PAGE_RECORDS = 32


class Block:
    """One key's records in one block, in time order. Each has an accumulator of its own."""

    __slots__ = (
        "head",
        "head_count",
        "key",
        "last_ms",
        "marks",
        "paged",
        "states",
        "tails",
        "times",
    )

    def __init__(self, key: Any, times: list[int], states: list[Accumulator]) -> None:
        self.key = key
        self.times = times
        self.states = states
        self.last_ms = times[-1] if times else -1
        self.head: Accumulator = []  # The first `head_count` states, merged.
        self.head_count = 0
        self.marks: list[Accumulator] = []  # The first stride of states merged, the first two...
        self.tails: list[Accumulator] = []  # The last state, the last two merged...
        self.paged = 0  # How many of its pages are stored as they are now.


WHOLE = Serde(lambda block: [block.times, block.states], lambda key, data: Block(key, *data))


def in_pages(pages: Map) -> Serde:
    """Return a serde that keeps a block's full pages in a map of their own, by key and number.

    A commit then writes only the newest records, however many the block has. The block's own value
    has the records after the last full page, and the number of full pages if there are any.
    """

    def pack(block: Block) -> list[Any]:
        count = len(block.times) // PAGE_RECORDS
        for number in range(block.paged, count):
            part = slice(number * PAGE_RECORDS, (number + 1) * PAGE_RECORDS)
            pages[block.key, number] = [block.times[part], block.states[part]]
        block.paged, rest = count, slice(count * PAGE_RECORDS, None)
        return [block.times[rest], block.states[rest], *([count] if count else [])]

    def unpack(key: Any, data: list[Any]) -> Block:
        count = data[2] if len(data) > 2 else 0
        parts = [*(pages[key, number] for number in range(count)), data]
        times = [time_ms for part in parts for time_ms in part[0]]
        block = Block(key, times, [acc for part in parts for acc in part[1]])
        block.paged = count
        return block

    return Serde(pack, unpack)
