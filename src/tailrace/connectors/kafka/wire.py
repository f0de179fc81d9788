"""What Java's clients and Kafka Streams put on the wire: partitions, and keys with a window."""

from struct import Struct as Layout
from struct import unpack_from

from confluent_kafka import Message as KafkaMessage

from tailrace.model.records import Message
from tailrace.model.windows import Window
from tailrace.operators.grids import grid_of

_START = Layout(">q")
_END_AND_START = Layout(">qq")
_MULTIPLIER, _SEED, _BITS = 0x5BD1E995, 0x9747B28C, 0xFFFFFFFF


def java_partition(key: bytes, count: int) -> int:
    """Return the partition that Java's producer picks for a key, by MurmurHash2."""
    words = len(key) // 4
    state = _SEED ^ len(key)
    for word in unpack_from(f"<{words}I", key):
        word = word * _MULTIPLIER & _BITS
        state = (state * _MULTIPLIER ^ (word ^ word >> 24) * _MULTIPLIER) & _BITS
    if tail := key[4 * words :]:
        state = (state ^ int.from_bytes(tail, "little")) * _MULTIPLIER & _BITS
    state = (state ^ state >> 13) * _MULTIPLIER & _BITS
    return ((state ^ state >> 15) & 0x7FFFFFFF) % count


class WindowedKeys:
    """A key is followed by its window's start or, for a session, by its end and then its start."""

    def __init__(self, window: Window) -> None:
        self._window = window
        self._is_session = window.kind == "SESSION"
        self._grid = grid_of(window) if window.timezone else None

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
    return Message(key, received.value(), received.timestamp()[1], window, received.headers() or ())  # type: ignore[arg-type]
