"""The older rows of a stream join's side, as bytes. `recent_rows` says when they are packed."""

from collections import deque
from collections.abc import Iterator
from functools import cache
from itertools import chain, repeat
from typing import Any

from msgspec import Struct, msgpack

from tailrace.model.keys import are_simple, freeze
from tailrace.operators.stored_rows import Entry

_BYTES_PER_VALUE = 40  # What a value takes once it is unpacked, beyond its packed bytes.

# Some rows: keys, one row for each, more keys, and a list of rows for each of those.
Taken = tuple[list[Any], list[Any], list[Any], list[list[Entry]]]
Rows = Iterator[tuple[Any, Entry]]

_encode = msgpack.Encoder().encode


def rows_of(taken: Taken) -> Rows:
    lone_keys, lone, keys, lists = taken
    listed = chain.from_iterable(map(zip, map(repeat, keys), lists))
    return chain(zip(lone_keys, lone, strict=True), listed)


class _Chunk(Struct, gc=False):
    before_ms: int  # Its rows are all older than this.
    kind: type[Entry]
    data: bytes
    unpacked_bytes: int

    def items(self) -> Rows:
        lone_keys, lone, keys, lists = _decoder(self.kind).decode(self.data)
        return rows_of((_frozen(lone_keys), lone, _frozen(keys), lists))


class PackedRows:
    """Chunks of rows, the oldest first."""

    def __init__(self) -> None:
        self.chunks: deque[_Chunk] = deque()
        self.size_bytes = 0  # As if they were unpacked, because one record can need them all.

    def add(self, taken: Taken, before_ms: int) -> bool:
        """Pack rows that are older than a time, or return False if they cannot be packed."""
        _, lone, _, lists = taken
        if not (lone or lists):
            return True
        try:
            data = _encode(taken)
        except (OverflowError, UnicodeError):  # An integer of over 64 bits, or half a character.
            return False
        kind = type(lone[0] if lone else lists[0][0])
        values = (len(lone) + sum(map(len, lists))) * (len(kind.__struct_fields__) + 1)
        before_ms = max(before_ms, self.chunks[-1].before_ms) if self.chunks else before_ms
        self.chunks.append(_Chunk(before_ms, kind, data, len(data) + values * _BYTES_PER_VALUE))
        self.size_bytes += self.chunks[-1].unpacked_bytes
        return True

    def items(self) -> Rows:
        return chain.from_iterable(chunk.items() for chunk in self.chunks)

    def take_from(self, low_ms: int) -> Iterator[tuple[Rows, int]]:
        """Take out each chunk that may have a row of this time or later, the newest first.

        Its rows come with a time that they are all older than.
        """
        while self.chunks and self.chunks[-1].before_ms > low_ms:
            chunk = self.chunks.pop()
            self.size_bytes -= chunk.unpacked_bytes
            yield chunk.items(), chunk.before_ms

    def forget_before(self, floor_ms: int) -> None:
        while self.chunks and self.chunks[0].before_ms <= floor_ms:
            self.size_bytes -= self.chunks.popleft().unpacked_bytes


def _frozen(keys: list[Any]) -> list[Any]:
    """A tuple comes back as a list, and NaN as another object."""
    return keys if are_simple(keys) else list(map(freeze, keys))


@cache
def _decoder(kind: Any) -> "msgpack.Decoder[Taken]":
    return msgpack.Decoder(tuple[list[Any], list[kind], list[Any], list[list[kind]]])
