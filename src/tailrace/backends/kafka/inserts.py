"""Rows that a client gives the server: checked, timed, and written to their topic."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from tailrace.backends.kafka.nodes import RecordBuffer
from tailrace.connectors.kafka.broker import Broker
from tailrace.connectors.kafka.delivery import Delivery
from tailrace.connectors.kafka.encoding import Encoder
from tailrace.connectors.kafka.failures import KafkaFailure
from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.topic_nodes import TopicNode
from tailrace.formats.schemas import Schemas
from tailrace.model.errors import RowsNotStored
from tailrace.model.sources import Column, Source


class Inserts:
    """Checks inserted rows with a dataflow of their own, and writes them to their topics."""

    def __init__(self, broker: Broker, dataflow: Dataflow) -> None:
        self._broker, self._dataflow, self._delivery = broker, dataflow, Delivery(broker)
        self._intakes: dict[tuple[str, str | None], _Intake] = {}
        self._filled: dict[_Intake, None] = {}  # Those that may have records yet to be written.
        dataflow.on_change.append(self._intakes.clear)

    def intake(self, topic: str, only: str | None) -> Dataflow:
        if (topic, only) not in self._intakes:
            sources = [node.source for node in self._dataflow.graph.on_topic(topic)]
            source = _widest([each for each in sources if only in (None, each.name)])
            self._intakes[topic, only] = _Intake(self._dataflow, source, self._broker.schemas)
        self._filled[intake := self._intakes[topic, only]] = None
        return intake

    def send(self, work: Callable[[], object]) -> None:
        """Take in records, and return once Kafka has them. It may store some and not others."""
        try:
            work()
            for intake in self._filled:
                intake.write(self._broker, self._delivery)
        finally:
            while self._filled:
                self._filled.popitem()[0].buffer.drain()


class _Intake(Dataflow):
    """A dataflow with one topic node and no query. It leaves deduplication to the readers."""

    def __init__(self, outer: Dataflow, source: Source, schemas: Schemas) -> None:
        super().__init__(outer.clock, log=outer.log)
        self.source, self._schemas = source, schemas
        self.buffer = RecordBuffer()
        plain = replace(source, deduplication=None, series_limit=None, append_time=False)
        node = TopicNode(plain, self.context)
        self.graph.nodes[source.name], node.log = node, self.buffer
        self._turn = 0

    def write(self, broker: Broker, delivery: Delivery) -> None:
        """Return once the topic has all the records that were taken in.

        RowsNotStored says which records are stored and which are not. After any other error, none
        is stored.
        """
        if not (records := self.buffer.drain()):
            return
        self._turn += 1
        encoder = Encoder(self.source, self.context, self._schemas, home=self._turn)
        encoded, refused = {}, {}
        for index, record in enumerate(records):
            try:
                encoded[index] = encoder.encode(record)
            except ValueError as error:
                refused[index] = str(error)
        # Fail before sending if the broker is down. Once messages are sent and not acknowledged,
        # nobody can tell the client whether they are stored.
        broker.describe([self.source.topic])
        delivery.start(self.source.topic, encoder.addressed(encoded.values()))
        failure, indexes = None, list(encoded)
        try:
            delivery.finish()
        except KafkaFailure as error:
            failure = error
        finally:
            unstored, uncertain = ([indexes[at] for at in each] for each in delivery.abandon())
        refused |= {indexes[at]: refusal for at, refusal in delivery.refused.items()}
        if refused or failure:
            raise RowsNotStored(len(records), refused, failure, unstored, uncertain)


def _widest(sources: Sequence[Source]) -> Source:
    """Return one source with the JSON fields of all sources on a topic: a row is written once."""
    first = sources[0]
    columns: dict[str, Column] = {column.name: column for column in first.columns}
    if first.value_format.name == "JSON" and first.value_format.wrapped:
        for source in sources:
            columns = {column.name: column for column in source.value_columns} | columns
    extra = [column for column in columns.values() if column not in first.columns]
    return replace(first, columns=(*first.columns, *extra))
