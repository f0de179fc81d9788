"""What Java's clients and Kafka Streams put on the wire: partitions, and keys with a window."""

from collections.abc import Iterable
from itertools import groupby
from struct import Struct as Layout
from struct import unpack
from typing import Any

from confluent_kafka import Message as KafkaMessage

from tailrace.model.records import Message
from tailrace.model.windows import Window
from tailrace.operators.grids import grid_of

LABEL = "tailrace.writer"  # The header that names a message's writer: see writer_merge.py.

_START = Layout(">q")
_END_AND_START = Layout(">qq")
_MULTIPLIER, _SEED = 0x5BD1E995, 0x9747B28C


def java_partitions(keys: Iterable[bytes], count: int) -> dict[bytes, int]:
    """Return the partition that Java's producer picks for each key."""
    partitions: dict[bytes, int] = {}
    for _, run in groupby(sorted(keys, key=len), len):
        alike = list(run)
        partitions.update(zip(alike, [code % count for code in _murmur2(alike)], strict=True))
    return partitions


def _murmur2(keys: list[bytes]) -> tuple[int, ...]:
    """Hash keys of one length all at once: each has 64 bits of one long integer."""
    length, lanes = len(keys[0]), Layout(f"<{len(keys)}Q")
    padding, width = bytes(-length % 4), (length + 3) // 4
    words = unpack(f"<{len(keys) * width}I", padding.join(keys) + padding)
    ones = int.from_bytes(lanes.pack(*[1] * len(keys)), "little")
    low, state = ones * 0xFFFFFFFF, ones * (_SEED ^ length)
    for place in range(width):
        word = int.from_bytes(lanes.pack(*words[place::width]), "little")
        if place < length // 4:
            word = word * _MULTIPLIER & low
            state = (state * _MULTIPLIER ^ ((word ^ word >> 24) & low) * _MULTIPLIER) & low
        else:
            state = (state ^ word) * _MULTIPLIER & low
    state = ((state ^ state >> 13) & low) * _MULTIPLIER & low
    return lanes.unpack(((state ^ state >> 15) & ones * 0x7FFFFFFF).to_bytes(lanes.size, "little"))


class WindowedKeys:
    """A key is followed by its window's start or, for a session, by its end and then its start."""

    def __init__(self, window: Window) -> None:
        self._window = window
        self._is_session = window.kind == "SESSION"
        self._grid = grid_of(window) if window.timezone or window.months else None

    def join(self, key: bytes, start_ms: int, end_ms: int) -> bytes:
        if self._is_session:
            return key + _END_AND_START.pack(end_ms, start_ms)
        return key + _START.pack(start_ms)

    def split(self, key: bytes) -> tuple[bytes, tuple[int, int]]:
        layout = _END_AND_START if self._is_session else _START
        if len(key) < layout.size:
            raise ValueError(f"The key has {len(key)} bytes, too few to end with a window.")
        *end, start_ms = layout.unpack(key[-layout.size :])
        end_ms = end[0] if end else start_ms + self._window.size_ms
        if self._grid is not None and not end:
            try:
                end_ms = self._grid.end(start_ms)
            except (OverflowError, OSError):
                raise ValueError("The key does not end with a window.") from None
        return key[: -layout.size], (start_ms, end_ms)


def message_of(received: KafkaMessage, keys: WindowedKeys | None) -> Message:
    """Its time is the producer's or the broker's, as the topic says. Raises ValueError."""
    key, window = received.key(), None
    if keys is not None:
        key, window = keys.split(key or b"")
    headers: Any = received.headers() or ()
    if headers and headers[-1][0] == LABEL:
        headers = headers[:-1]
    return Message(key, received.value(), received.timestamp()[1], window, headers)


def label_of(received: KafkaMessage) -> bytes:
    headers: Any = received.headers()
    return (headers[-1][1] or b"") if headers and headers[-1][0] == LABEL else b""
