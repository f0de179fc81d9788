"""The format of a repartition topic. Each message is a block of many rows.

The Kafka client costs about the same for a large message as for a small one, so blocks are much
cheaper than a message for each row. A block is a `HEADER` followed by its rows in MessagePack. A
heartbeat is a header alone.

A row holds its time, its values, its watermark, and whether it is a deletion. A row's watermark is
the highest time that its sender had sent up to that row: rows with the times 5, 9 and 7 have the
watermarks 5, 9 and 9.
"""

from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import partial
from struct import Struct as Layout
from typing import Any

from tailrace.model.types import DecimalType, SqlType, is_nested
from tailrace.state.values import pack, unpack

# The input of the receiving stage (0 or 1), the sender's partition, the sender's idleness, its
# watermark, and the number of rows.
HEADER = Layout(">BIBqI")


class Idleness(IntEnum):
    """How a sender stands with its own input. Blocks hold these numbers."""

    BEHIND = 0  # Input may be waiting.
    CURRENT = 1  # It has read all of its input, and more may come at any moment.
    IDLE = 2  # It has read all of its input, and nothing has come for a while.


class Packer:
    """Converts, in place, the decimals and nested values that MessagePack would not preserve."""

    def __init__(self, names: Sequence[str], types: Sequence[SqlType]) -> None:
        self._names = [
            name
            for name, type_ in zip(names, types, strict=False)
            if is_nested(type_) or isinstance(type_, DecimalType)
        ]
        self.pack = partial(self._convert, pack)
        self.unpack = partial(self._convert, unpack)

    def _convert(self, convert: Callable[[Any], Any], rows: list[Any]) -> None:
        for name in self._names:
            for row in rows:
                setattr(row, name, convert(getattr(row, name)))
