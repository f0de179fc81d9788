"""What to commit of a subscription's messages, and what may then be acknowledged.

For each batch: `prepare` it, commit the delivery's messages together with its offsets, and then
acknowledge what `release` returns. There is no IO and no clock here.
"""

from bisect import bisect_left
from collections import deque
from operator import attrgetter

from msgspec import Struct

from tailrace.connectors.mqtt.marks import Marks, Offsets, ReadOffset
from tailrace.connectors.mqtt.redeliveries import MAX_UNCONFIRMED, Redeliveries
from tailrace.connectors.mqtt.retained import Retained
from tailrace.connectors.mqtt.subscriber import Connection
from tailrace.connectors.mqtt.wire import Message

_STEP = 4096  # The most messages that are acknowledged as one.
_CHECKSUM_BITS = 0xFFFF_FFFF


class Delivery(Struct):
    messages: list[Message]
    repeats: list[Message]
    offsets: Offsets


class _Step(Struct):
    """Some consecutive messages: the last one's sequence, and the position after its mark."""

    sequence: int
    position: int


class Intake:
    def __init__(self, read: ReadOffset) -> None:
        self._marks = Marks(read)
        self._redeliveries = Redeliveries(self._marks)
        self._retained = Retained(read)
        self._connection = Connection(0, is_resumed=True)
        self._later_connections: deque[Connection] = deque()
        self._unacknowledged: deque[_Step] = deque()
        self._unconfirmed: deque[_Step] = deque()

    @property
    def has_taken_any(self) -> bool:
        return self._marks.end > 0

    def connected(self, connection: Connection) -> None:
        """Any thread may call this, before the connection's first message is prepared."""
        self._later_connections.append(connection)

    def prepare(self, messages: list[Message], next_sequence: int) -> Delivery:
        """Sort the messages that come before `next_sequence`. There may be none."""
        while self._unconfirmed and self._unconfirmed[0].sequence < self._connection.confirmed:
            self._marks.forget_before(self._unconfirmed.popleft().position)
        delivery, later = Delivery([], [], {}), self._later_connections
        while later and later[0].first_sequence <= next_sequence:
            cut = bisect_left(messages, later[0].first_sequence, key=attrgetter("sequence"))
            self._sort(messages[:cut], delivery)
            self._begin(later.popleft())
            messages = messages[cut:]
        self._sort(messages, delivery)
        delivery.offsets = self._marks.take_offsets() | self._retained.take_offsets()
        return delivery

    def recover(self, messages: list[Message]) -> Delivery:
        """Sort messages that an earlier run received at QoS 0, and did not commit."""
        messages, repeats = self._retained.sort(messages, [])
        return Delivery(messages, repeats, self._retained.take_offsets())

    def release(self) -> int | None:
        """Return the sequence up to which messages may now be acknowledged, if it has moved."""
        sequence, limit = None, self._marks.start + MAX_UNCONFIRMED
        steps = self._unacknowledged
        while steps and (steps[0].position <= limit or not self._unconfirmed):
            sequence = steps[0].sequence
            self._unconfirmed.append(steps.popleft())
        return sequence

    def _begin(self, connection: Connection) -> None:
        self._connection = connection
        self._unacknowledged.clear()
        self._unconfirmed.clear()
        self._redeliveries.begin(is_resumed=connection.is_resumed)

    def _sort(self, messages: list[Message], delivery: Delivery) -> None:
        has_retained = any(message.is_retained for message in messages)
        # A session that was kept has missed nothing at QoS 1. So a retained message that equals
        # any of its recent messages is that message, even if its topic has had others since.
        may_repeat = has_retained and self._connection.is_resumed
        delivered = [each & _CHECKSUM_BITS for each in self._marks.recent()] if may_repeat else []
        new: list[Message] = []
        for start in range(0, len(messages), _STEP):
            step = messages[start : start + _STEP]
            first_seen, repeats = self._redeliveries.sort(step)
            new += first_seen
            delivery.repeats += repeats
            self._unacknowledged.append(_Step(step[-1].sequence, self._redeliveries.position))
        if has_retained:
            new, repeats = self._retained.sort(new, delivered)
            delivery.repeats += repeats
        else:
            self._retained.note(new)
        delivery.messages += new
