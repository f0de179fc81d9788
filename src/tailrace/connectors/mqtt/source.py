"""An MQTT subscription as a source. A message is acknowledged only once it has been committed."""

import os
import re
from collections.abc import Callable, Sequence
from functools import cache, partial
from hashlib import sha256
from time import monotonic, sleep

from paho.mqtt.client import topic_matches_sub

from tailrace.connectors import protocols
from tailrace.connectors.backlogs import BrokerBacklog
from tailrace.connectors.mqtt.address import MqttAddress
from tailrace.connectors.mqtt.consumer import Consumer
from tailrace.connectors.mqtt.intake import Delivery
from tailrace.connectors.mqtt.owner import SessionOwner
from tailrace.connectors.mqtt.rebirths import Rebirths
from tailrace.connectors.mqtt.rows import MessageReader
from tailrace.connectors.mqtt.trickle import LONGEST_WAIT_SECONDS, Trickle
from tailrace.connectors.mqtt.watermarks import WaitingWatermarks
from tailrace.connectors.mqtt.wire import Message
from tailrace.connectors.protocols import POLL_SECONDS, Input, Offsets
from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.layouts import Layout
from tailrace.dataflow.processing_log import Place
from tailrace.dataflow.time_order import has_timed_stream
from tailrace.model.errors import DataError, UsageError
from tailrace.model.records import Batch, Field
from tailrace.model.sources import Source

_FETCH_SECONDS = 0.002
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


class MqttSource(protocols.Source):
    """Its offsets say which messages it has taken, so that it knows one that is sent again."""

    is_live, has_ended = True, False
    backlog: BrokerBacklog

    def __init__(self, input_: Input, dataflow: Dataflow, *, is_durable: bool) -> None:
        self._address, self._topic = MqttAddress.parse(input_.location), input_.topic
        self._dataflow, self._is_durable = dataflow, is_durable
        self._name = str(self._address)
        self.names: Sequence[str] = [self._name]
        self._owner = SessionOwner(input_.folder) if input_.folder else None
        self._consumer: Consumer | None = None
        # Those that are not acknowledged yet, each with a token that is stored when it is put.
        self._deliveries: dict[bytes, Delivery] = {}
        self._trickle, self._polled_at = Trickle(), 0.0
        self._backlog, self._rebirths = Backlog(monotonic()), Rebirths(self._address)
        self.backlog = BrokerBacklog(dataflow)

    def open(self, offsets: Offsets) -> None:
        address, self._client_id = self._address, self._address.client_id
        if self._is_durable:  # The broker keeps the session of a client that has an id.
            folder_id = offsets.setdefault("folder id", os.urandom(16).hex())
            # A session keeps its subscriptions, so each filter has its own. A broker may move.
            digest = sha256(ascii((folder_id, self._topic, address.topic)).encode()).hexdigest()
            self._client_id = address.client_id or f"tailrace{digest[:15]}"
            last_key = "mqtt client", self._topic, self._name
            if (last_id := offsets.get(last_key, self._client_id)) != self._client_id:
                self._dataflow.log.report(
                    f"{self._name} was last read with the client id {last_id}. Messages that wait "
                    f"in that session stay there until a run has ?client_id={last_id}."
                )
            self.backlog.may_be_old = last_key in offsets and has_timed_stream(
                self._dataflow.graph, [self._topic]
            )
            offsets[last_key] = self._client_id
        self._key = "mqtt", address.broker, self._client_id
        self._stored = {key[3:]: each for key, each in offsets.items() if key[:3] == self._key}

    def connect(self) -> None:
        self._deliveries.clear()
        self._watermarks = WaitingWatermarks()
        self._consumer = Consumer(self._address, self._client_id, self._stored.get, self._owner)

    def poll(self) -> bool:
        assert self._consumer is not None
        self._consumer.hold()
        self._rebirths.send_due()
        self._trickle.most_busy = self._consumer.subscriber.window * 4 // 5
        if self._trickle.may_gather(monotonic()):  # Each turn of the engine has a fixed cost.
            sleep(max(0, self._polled_at + POLL_SECONDS - monotonic()))
        self.backlog.before_poll()
        delivery = self._consumer.poll(POLL_SECONDS)
        count = len(delivery.messages) + len(delivery.repeats)
        self._backlog.note(monotonic(), count, is_connected=self._consumer.subscriber.is_connected)
        return self._keep(delivery)

    def mergeable_topics(self) -> Sequence[str]:
        """An unpacker remembers what it has read, so it cannot read a message ahead of its turn."""
        dataflow, topic = self._dataflow, self._topic
        return [topic] if dataflow.graph.on_topic(topic) and not dataflow.unpacker(topic) else []

    def fetch(self) -> None:
        consumer = self._consumer
        assert consumer is not None
        self.backlog.before_poll()
        if len(consumer.waiting) < _SMALLEST_WINDOW:
            consumer.fetch(_FETCH_SECONDS)
        count = self.backlog.waiting = len(consumer.waiting)
        self._backlog.note(monotonic(), count, is_connected=consumer.subscriber.is_connected)

    def fetched_watermark(self) -> int:
        assert self._consumer is not None
        if new := self._consumer.waiting[len(self._watermarks) :]:
            is_read = self.mergeable_topics()
            by_line = self.backlog.watermarks_by_line(*self._read(new)) if is_read else {}
            self._watermarks.extend(new, by_line)
        return self._watermarks.highest_ms

    def take(self, limit_ms: int) -> bool:
        assert self._consumer is not None
        count = self._watermarks.count_until(limit_ms, self._consumer.waiting)
        return self._keep(self._consumer.take(count))

    def hurry(self) -> None:
        assert self._consumer is not None
        self._consumer.subscriber.reconnect_now()

    def _keep(self, delivery: Delivery) -> bool:
        assert self._consumer is not None
        count, left = len(delivery.messages) + len(delivery.repeats), len(self._consumer.waiting)
        self._watermarks.forget(max(self.backlog.waiting - left, 0))
        self.backlog.waiting = left
        self.backlog.after_poll(is_behind=self.is_behind())
        self._polled_at = monotonic()
        self._trickle.note(self._polled_at, count, sum([len(m.payload) for m in delivery.messages]))
        if has_news := bool(count or delivery.offsets):
            self._deliveries[os.urandom(8)] = delivery
        return has_news

    def wait_seconds(self) -> float:
        return LONGEST_WAIT_SECONDS if self._trickle.may_wait(monotonic()) else 0

    def put(self, offsets: Offsets) -> None:
        key, tokens = ("last put of", *self._key[1:]), list(self._deliveries)
        last = offsets.get(key) if len(tokens) > 1 else None
        with self.backlog.putting(offsets):
            for token in tokens[tokens.index(last) + 1 :] if last in tokens else tokens:
                self._put(self._deliveries[token], offsets)
        if self._is_durable:
            offsets[key] = tokens[-1]

    def _put(self, delivery: Delivery, offsets: Offsets) -> None:
        dataflow, topic, name = self._dataflow, self._topic, self._name
        for message in delivery.repeats:
            text = partial(message.payload.decode, errors="replace")
            dataflow.log.cursor = Place(topic, name, message.sequence + 1, text)
            dataflow.log.skip("duplicate", "The broker sent this message again.")
        dataflow.log.cursor = None
        if messages := delivery.messages:
            if not dataflow.graph.on_topic(topic):
                raise DataError(f"{name} is read into topic {topic}, which no longer has a source.")
            if found := dataflow.unpacker(topic):
                (layout, unpacker), now_ms = found, dataflow.clock()
                unpacker.memory, unpacker.nodes = offsets, self._rebirths.nodes
                for message in messages:
                    unpacker.add(message.topic, message.payload, message.sequence + 1, now_ms)
                batch, unpacker.nodes = unpacker.take(), None
            else:
                layout, batch = self._read(messages)
            self.backlog.feed(topic, name, layout, batch)
        for key, offset in delivery.offsets.items() if self._is_durable else ():
            if offset is None:
                offsets.pop((*self._key, *key), None)
            else:
                offsets[*self._key, *key] = offset

    def _read(self, messages: Sequence[Message]) -> tuple[Layout, Batch]:
        sources = tuple(node.source for node in self._dataflow.graph.on_topic(self._topic))
        layout, reader = self._dataflow.reader(self._topic, _reader_for(sources))
        return layout, reader.read(messages)

    def acknowledge(self) -> None:
        assert self._consumer is not None
        self._consumer.acknowledge()
        self._deliveries.clear()
        self._trickle.committed(monotonic())

    def check_apart(self, location: str) -> None:
        """Refuse an output whose rows a wildcard would bring back as input."""
        own = self._address
        if location.lower().startswith(("mqtt://", "mqtts://")) and {"+", "#"} & set(own.topic):
            output, wildcard = (
                MqttAddress.parse(location),
                re.sub(r"^\$share/[^/]+/", "", own.topic),
            )
            if output.broker == own.broker and topic_matches_sub(wildcard, output.topic):
                cause = f"{output} is written, and would also be read as {own}."
                raise UsageError(cause, fix="Publish to a topic that the input does not match.")

    def is_behind(self) -> bool:
        is_connected = self._consumer and self._consumer.subscriber.is_connected
        return not is_connected or self._backlog.is_waiting(monotonic())

    def fault(self, name: str) -> str | None:
        return self._consumer.fault() if self._consumer else None

    def close(self) -> None:
        self.backlog.waiting = 0
        if self._consumer is not None:
            self._consumer.close()


@cache
def _reader_for(sources: tuple[Source, ...]) -> Callable[[tuple[Field, ...]], MessageReader]:
    """The dataflow keeps a reader for each such function, so equal sources must give the same."""
    return partial(MessageReader, sources=sources)
