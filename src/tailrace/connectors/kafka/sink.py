"""A Kafka topic as a sink. It has no offset, so after a crash the last rows may come twice.

A whole stream or table is written in its own formats, and any other query as flat JSON. A row that
the topic refuses is logged, and the others go on.
"""

from collections.abc import Sequence
from operator import itemgetter
from typing import Any

from msgspec.structs import replace

from tailrace.connectors.kafka.broker import Broker
from tailrace.connectors.kafka.delivery import Delivery
from tailrace.connectors.kafka.encoding import RowEncoder
from tailrace.connectors.kafka.limits import NOW, Outgoing, skip_of
from tailrace.connectors.kafka.schema_registry import schemas_of
from tailrace.connectors.kafka.settings import KafkaAddress
from tailrace.connectors.kafka.topics import create_topic
from tailrace.connectors.protocols import Deliver, Output, Sink
from tailrace.dataflow.collectors import Collector
from tailrace.dataflow.timed_rows import timed_collector
from tailrace.formats.writers import JsonLinesWriter
from tailrace.model.errors import UsageError
from tailrace.plan.steps import Query, Scan


class KafkaSink(Sink):
    def __init__(self, output: Output) -> None:
        address = KafkaAddress.parse(output.location)
        scan = None if output.is_pull else _shown_whole(output.query)
        if not (topic := address.topic or (scan and scan.source.topic)):
            fix = f"Write {address}/TOPIC, or make it CREATE ... AS SELECT."
            raise UsageError(f"The query has no topic to write to at {address}.", fix=fix)
        self._address, self._topic = replace(address, topic=topic), topic
        self.name = str(self._address)
        self.key = output.key_for(self.name)
        if self.name in output.read:
            cause = f"{self.name} is written and also read."
            raise UsageError(cause, fix="Write to another topic.")
        self._rows = _WholeRows(output, scan, self._address) if scan else _FlatRows(output)
        self._broker: Broker | None = None
        self._delivery: Delivery | None = None
        self._messages: list[Outgoing] = []  # Those that are being delivered.
        self._on_written = output.on_written

    def collector(self, query: Query, deliver: Deliver) -> Collector:
        return self._rows.collector(query, deliver)

    def connect(self) -> None:
        if self._delivery is None:
            broker = Broker(self._address.settings)
            self._rows.prepare_topic(broker, self._topic)
            self._broker, self._delivery = broker, Delivery(broker)

    def write(self, rows: Sequence[Any]) -> None:
        assert self._delivery is not None
        self._messages = self._rows.messages(rows)
        self._delivery.start(self._topic, self._messages)
        self.flush()

    def flush(self) -> None:
        if (delivery := self._delivery) is not None and (messages := self._messages):
            delivery.finish()
            refused, self._messages = sorted(delivery.refused.items()), []
            skips = [skip_of(self.name, messages[index], cause) for index, cause in refused]
            self._on_written(self.name, len(messages), skips)

    def fault(self) -> str | None:
        return self._broker.fault(self._topic) if self._broker else None

    def close(self) -> None:
        self.flush()

    def abandon(self) -> None:
        if self._delivery is not None:
            self._delivery.abandon()


class _FlatRows:
    """Each row is one JSON object, in a message with no key."""

    def __init__(self, output: Output) -> None:
        self._writer = JsonLinesWriter(output.columns, output.deletion, bool(output.deletion))

    def collector(self, query: Query, deliver: Deliver) -> Collector:
        return Collector(query, self._writer.row, self._writer.deletion, deliver)

    def prepare_topic(self, broker: Broker, topic: str) -> None:
        broker.partitions(topic)  # It raises if there is no such topic.

    def messages(self, rows: Sequence[Any]) -> list[Outgoing]:
        return [(None, line, 0, NOW) for line in self._writer.encode(rows).splitlines()]


class _WholeRows:
    """Each row has its source's key and value formats, and its own time."""

    def __init__(self, output: Output, scan: Scan, address: KafkaAddress) -> None:
        self._source, self._context = scan.source, output.context
        self._schemas = schemas_of(address.settings.own)
        query, terms = output.query, [each.term for each in output.query.outputs]
        # The encoder wants the columns in the source's order, and the window's bounds after them.
        places = [terms.index(slot) for slot in (*scan.columns, *(scan.bounds or ()))]
        self._pick = itemgetter(0, *(place + 1 for place in places))
        outputs = tuple(query.outputs[place] for place in places[: len(scan.columns)])
        self._query = replace(query, outputs=outputs)

    def collector(self, query: Query, deliver: Deliver) -> Collector:
        collector, pick = timed_collector(query, deliver), self._pick
        row = collector.row
        collector.row = lambda *values: row(*pick(values))
        collector.deletion = lambda *values: row(*pick(values), deleted=True)
        return collector

    def prepare_topic(self, broker: Broker, topic: str) -> None:
        source = replace(self._source, topic=topic)
        if broker.find(topic) is None:
            create_topic(broker, source)
        source = replace(source, partitions=broker.partitions(topic))
        untimed = replace(source, time=None)  # The rows have their times already.
        self._encoder = RowEncoder(self._query, untimed, self._context, self._schemas, 0)
        self._schemas.register(source)

    def messages(self, rows: Sequence[Any]) -> list[Outgoing]:
        return self._encoder.messages(rows)


def _shown_whole(query: Query) -> Scan | None:
    """Return the scan of the stream or table that a query shows as it is, if it shows one."""
    scan, shown = query.root, {(output.name, id(output.term)) for output in query.outputs}
    if not isinstance(scan, Scan):
        return None
    slots = (*scan.columns, *(scan.bounds or ()))
    return scan if shown == {(slot.name, id(slot)) for slot in slots} else None
