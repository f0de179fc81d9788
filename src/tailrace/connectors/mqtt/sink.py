"""An MQTT topic as a sink: one JSON object per message, at QoS 1. It has no offset."""

from collections.abc import Callable, Sequence
from itertools import count
from time import monotonic
from typing import Any

from tailrace.connectors.mqtt.address import MqttAddress
from tailrace.connectors.mqtt.link import MqttError
from tailrace.connectors.mqtt.publisher import Publisher
from tailrace.connectors.mqtt.topics import Topics
from tailrace.connectors.protocols import Deliver, Output, Sink
from tailrace.dataflow.collectors import Collector
from tailrace.formats.writers import JsonLinesWriter
from tailrace.plan.steps import Query

_TURN_SECONDS = 0.1
_PATIENCE_SECONDS = 5.0  # With a broker that does not answer, once the run is ending.
# MQTT 5's reason codes: not authorized, topic name invalid; payload format invalid.
_TOPIC_FAULTS, _BAD_PAYLOAD = (135, 144), 153

_Message = tuple[str, bytes]  # A topic and a payload.


class MqttSink(Sink):
    def __init__(self, output: Output) -> None:
        self._address = MqttAddress.parse(output.location)
        self.name = str(self._address)
        self.key = output.key_for(self.name)
        self._topics, self._output = Topics(self._address, output), output
        self._writer = JsonLinesWriter(output.columns, output.deletion, output.deletes)
        self._is_ending = output.is_ending
        self._publisher: Publisher | None = None
        self._numbers = count()
        self._unaccepted: dict[int, _Message] = {}  # By number, until the broker has taken them.
        self._unsent: dict[int, _Message] = {}  # Those that the present publisher has not got.
        self._refusal: str | None = None
        self._settled = 0  # Rows that were taken or refused, and that the driver has yet to count.

    def collector(self, query: Query, deliver: Deliver) -> Collector:
        return Collector(query, self._writer.row, self._writer.deletion, deliver)

    def connect(self) -> None:
        rate = self._address.publish_rate
        self._publisher = self._publisher or Publisher(self._address, max_per_second=rate)

    def write(self, rows: Sequence[Any]) -> None:
        refused = []
        for row, line in zip(rows, self._writer.encode(rows).splitlines(), strict=True):
            try:
                topic = self._topics.of(row, is_deletion=type(row) is not self._writer.row)
            except ValueError as error:
                refused.append((str(error), line.decode()))
            else:
                number = next(self._numbers)
                self._unaccepted[number] = self._unsent[number] = topic, line
        for cause, text in refused:
            self._output.refuse(self.name, cause, text)
        self._settled += len(refused)
        self._publish()

    def flush(self) -> None:
        self._publish()
        self._wait(self._is_ending)

    def fault(self) -> str | None:
        publisher = self._publisher
        return publisher.fault if publisher else None

    def close(self) -> None:
        if self._unaccepted:
            self._publish()
            self._wait(lambda: True)
        self.abandon()

    def abandon(self) -> None:
        if self._publisher is not None:
            self._publisher.close()
            self._publisher = self._refusal = None
        self._unsent = self._unaccepted.copy()

    def _publish(self) -> None:
        self.connect()
        publisher, payloads, self._unsent = self._publisher, self._unsent, {}
        assert publisher is not None
        for number, (topic, payload) in payloads.items():
            while not publisher.publish(topic, payload, number, 0):
                self._wait(self._is_ending)
        self._check_receipts(publisher, 0)
        if self._refusal:
            self._wait(self._is_ending)
        self._count_settled()

    def _count_settled(self) -> None:
        if count := self._settled:
            self._settled = 0
            self._output.on_written(self.name, count, ())

    def _wait(self, may_give_up: Callable[[], bool]) -> None:
        publisher = self._publisher
        assert publisher is not None
        heard_at = monotonic()
        while publisher.pending:
            if self._check_receipts(publisher, _TURN_SECONDS):
                heard_at = monotonic()
            elif may_give_up() and monotonic() - heard_at > _PATIENCE_SECONDS:
                pending = publisher.pending
                self.abandon()
                raise MqttError(f"{self.name} has not acknowledged {pending:,} of its rows.")
        self._check_receipts(publisher, 0)
        self._count_settled()
        if refusal := self._refusal:  # Only now is it known which rows the broker did take.
            self.abandon()
            fix = "Check that the broker lets this user write the topic."
            raise MqttError(f"{self.name} refused a row: {refusal}.", fix=fix)

    def _check_receipts(self, publisher: Publisher, timeout_seconds: float) -> int:
        """A row that can never be sent is logged. Any other refusal may be for all, or may pass."""
        receipts = publisher.receipts(timeout_seconds)
        for receipt in receipts:
            code = receipt.reason_code
            is_topics_fault = code in _TOPIC_FAULTS and not self._topics.is_fixed
            if receipt.refusal and (code is None or code == _BAD_PAYLOAD or is_topics_fault):
                payload = self._unaccepted[receipt.token][1]
                self._output.refuse(self.name, f"{receipt.refusal}.", payload.decode())
            elif receipt.refusal:
                self._refusal = receipt.refusal
                continue
            del self._unaccepted[receipt.token]
            self._settled += 1
        return len(receipts)
