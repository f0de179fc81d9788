"""What key lookups have lately read of one log, so that the next one need not read it again.

The newest closed windows of a table are in blocks of rows, which can only be decoded whole. Without
this cache, each lookup would decode thousands of rows to return one.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from tailrace.model.keys import key_of
from tailrace.model.records import Record
from tailrace.model.sources import Source

MOST_BLOCKS = 8

ByKey = dict[Any, list[Record]]


class LookupCache:
    """Its owner must discard it when a block is deleted, and clear `ids` when one is added."""

    def __init__(self) -> None:
        self.ids: dict[tuple[object, ...], list[int]] = {}  # By the ranges that were asked for.
        self._blocks: dict[int, tuple[Source, ByKey]] = {}

    def get(self, block_id: int, source: Source) -> ByKey | None:
        decoded_as, by_key = self._blocks.get(block_id, (None, None))
        return by_key if decoded_as is source else None

    def add(self, block_id: int, source: Source, records: list[Record]) -> ByKey:
        by_key, key = defaultdict[Any, list[Record]](list), _key_reader(source)
        for record in records:
            by_key[key(record)].append(record)
        self._blocks[block_id] = source, by_key
        if len(self._blocks) > MOST_BLOCKS:
            del self._blocks[next(iter(self._blocks))]
        return by_key


def _key_reader(source: Source) -> Callable[[Record], Any]:
    places = [at for at, column in enumerate(source.columns) if column.role == "key"]
    return lambda record: key_of([record.values[at] for at in places])
