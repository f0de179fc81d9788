"""Rows that a client gives the server: checked, timed, and written to their topic."""

from collections.abc import Sequence

from msgspec.structs import replace

from tailrace.backends.kafka.records import Catcher, open_node
from tailrace.backends.kafka.sinks import Encoder
from tailrace.connectors.kafka.broker import Broker, KafkaFailure
from tailrace.connectors.kafka.delivery import Delivery
from tailrace.dataflow.dataflow import Dataflow
from tailrace.formats.schemas import Schemas
from tailrace.model.errors import RowsNotStored
from tailrace.model.sources import Column, Source


class Inlet(Dataflow):
    """A dataflow with one topic node and no query. Repeats are for the topic's readers to drop."""

    def __init__(self, outer: Dataflow, source: Source, schemas: Schemas) -> None:
        super().__init__(outer.clock, log=outer.log)
        self.source, self._schemas = source, schemas
        self.catcher = Catcher()
        open_node(self, replace(source, deduplication=None)).log = self.catcher
        self._turn = 0

    def write(self, broker: Broker, delivery: Delivery) -> None:
        """Return once the topic has all the records that were taken in.

        RowsNotStored tells of each record. After any other error, none of them is stored.
        """
        if not (records := self.catcher.drain()):
            return
        self._turn += 1
        encoder = Encoder(self.source, self.context, self._schemas, home=self._turn)
        encoded, refused = {}, {}
        for index, record in enumerate(records):
            try:
                encoded[index] = encoder.encode(record)
            except ValueError as error:
                refused[index] = str(error)
        # Of messages that were given to a silent broker, nobody could say whether they are stored.
        broker.reach(self.source.topic)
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


def widest(sources: Sequence[Source]) -> Source:
    """Rows for a topic are written once, with the JSON fields that any of its sources reads."""
    first = sources[0]
    columns: dict[str, Column] = {column.name: column for column in first.columns}
    if first.value_format.name == "JSON" and first.value_format.wrapped:
        for source in sources:
            columns = {column.name: column for column in source.value_columns} | columns
    extra = [column for column in columns.values() if column not in first.columns]
    return replace(first, columns=(*first.columns, *extra))
