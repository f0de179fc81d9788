"""What a repartition topic holds: blocks of rows, so a client's cost per message is shared.

A block starts with who sent it and how far that sender's time has come. A row is its time, its
values, its *watermark* (the highest time that its sender had sent by then), and whether it is
deleted.
"""

from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import partial
from struct import Struct as Layout
from typing import Any

from msgspec import defstruct

from tailrace.dataflow.graph import Collector
from tailrace.model.types import DecimalType, SqlType, is_nested
from tailrace.plan.steps import Query
from tailrace.state.values import pack, unpack

# Which input, which partition of the stage before, its idleness, its time, and the row count.
HEADER = Layout(">BIBqI")


class Idleness(IntEnum):
    BEHIND = 0  # Input may be waiting.
    CURRENT = 1
    IDLE = 2  # It has read all of its input, and nothing has come for a while.


def row_type(time: str, values: Sequence[str], deleted: str) -> Any:
    """Return the type of a row whose parts have these attribute names."""
    members: list[Any] = [time, *values, ("watermark", int, 0), (deleted, bool, False)]
    return defstruct("Row", members, array_like=True, gc=False)


def value_names(count: int) -> list[str]:
    return [f"v{place}" for place in range(count)]


def timed_collector(query: Query, deliver: Callable[[list[Any]], None]) -> Collector:
    """Return a collector whose rows have `time`, `deleted` and the `value_names`."""
    row = row_type("time", value_names(len(query.outputs)), "deleted")
    collector = Collector(query, row, partial(row, deleted=True), deliver)
    collector.is_timed = True
    return collector


class Packer:
    """Packs the values that MessagePack would not give back as they were, in place."""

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
