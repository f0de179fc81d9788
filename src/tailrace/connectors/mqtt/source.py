"""An MQTT subscription as an input, which knows whether messages may be waiting at the broker."""

from collections.abc import Callable, Iterator
from time import monotonic

from tailrace.connectors.mqtt.address import MqttAddress
from tailrace.connectors.mqtt.consumer import Consumer
from tailrace.connectors.mqtt.intake import Delivery
from tailrace.connectors.mqtt.marks import ReadNote

_POLL_SECONDS = 0.05
_SETTLE_SECONDS = 0.5
_SMALLEST_WINDOW = 10
_SURE_BACKLOG = 1000
_LONGEST_DOUBT_SECONDS = 60.0


class Backlog:
    """A broker does not say how much it holds. But while it holds more, it fills its window.

    So after a gap, an input is behind until deliveries stop being about as large as the largest.
    """

    _since: float
    _seen_at: float
    _until: float
    _largest: int

    def __init__(self, now: float) -> None:
        self._begin(now)

    def is_waiting(self, now: float) -> bool:
        return now < self._until or now - self._seen_at > _SETTLE_SECONDS

    def note(self, now: float, count: int, *, is_connected: bool) -> None:
        is_gap = not is_connected or now - self._seen_at > _SETTLE_SECONDS
        if is_gap or count >= _SURE_BACKLOG:
            self._begin(now)
        if now < min(self._until, self._since + _LONGEST_DOUBT_SECONDS):
            self._largest = max(self._largest, count)
            if count >= max(_SMALLEST_WINDOW, self._largest // 2):
                self._until = now + _SETTLE_SECONDS
        self._seen_at = now

    def _begin(self, now: float) -> None:
        self._since = self._seen_at = now
        self._until = now + _SETTLE_SECONDS
        self._largest = 0


class MqttInput:
    def __init__(self, location: str) -> None:
        self.address = MqttAddress.parse(location)
        self.name = str(self.address)
        self._consumer: Consumer | None = None
        self._backlog = Backlog(monotonic())

    def connect(self, client_id: str | None = None, read: ReadNote = lambda _: None) -> None:
        """`read` gives the notes that earlier deliveries have committed."""
        self._consumer = Consumer(self.address, client_id, read)

    def close(self) -> None:
        if self._consumer is not None:
            self._consumer.close()

    def fault(self) -> str | None:
        return self._consumer.fault() if self._consumer else None

    def is_behind(self) -> bool:
        is_connected = self._consumer and self._consumer.subscriber.is_connected
        return not is_connected or self._backlog.is_waiting(monotonic())

    def deliveries(self, is_stopped: Callable[[], bool]) -> Iterator[Delivery]:
        """Each is acknowledged when the next is asked for, so commit it before that."""
        consumer = self._consumer
        assert consumer is not None
        while not is_stopped():
            delivery = consumer.poll(_POLL_SECONDS)
            count = len(delivery.messages) + len(delivery.repeats)
            self._backlog.note(monotonic(), count, is_connected=consumer.subscriber.is_connected)
            if count or delivery.notes:
                yield delivery
            consumer.acknowledge()
