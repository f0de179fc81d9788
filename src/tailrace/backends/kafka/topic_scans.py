"""Reading a topic up to its present end, for one pull query."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from time import monotonic

from confluent_kafka import Message

from tailrace.backends.kafka.nodes import RecordBuffer, open_node
from tailrace.backends.kafka.table_copies import Ends, TableRows
from tailrace.connectors.kafka.broker import Broker
from tailrace.connectors.kafka.failures import KafkaFailure
from tailrace.connectors.kafka.records import put_records
from tailrace.connectors.kafka.tails import Part, Tail
from tailrace.connectors.kafka.wire import WindowedKeys
from tailrace.dataflow.clock import Clock
from tailrace.dataflow.dataflow import Dataflow
from tailrace.engine.tables import in_batches
from tailrace.formats.messages import codec_of
from tailrace.model.keys import key_of
from tailrace.model.memory import MemoryBudget
from tailrace.model.records import Record
from tailrace.model.scans import ScanRequest
from tailrace.model.sources import Source
from tailrace.state.spilling import Spiller

Batches = Generator[list[Record], None, None]


def topic_records(broker: Broker, source: Source, clock: Clock, ends: Ends) -> Batches:
    """Yield a source's records up to some offsets, with the times that its queries would see."""
    dataflow, taken = Dataflow(clock), RecordBuffer()
    open_node(dataflow, source).log = taken
    for records in _read(broker, Part(broker, dataflow, source, broker.starts(ends, 0), ends=ends)):
        put_records(dataflow, source, records)
        yield taken.drain()


def rows_of_keys(
    broker: Broker, request: ScanRequest, clock: Clock, budget: MemoryBudget, ends: Ends
) -> Batches:
    """Yield a table's rows for some keys. Of all other messages, only the keys are decoded."""
    source, dataflow = request.source, Dataflow(clock, budget=budget)
    with closing(Spiller(dataflow)):
        rows = TableRows(dataflow, source, None)
        part = Part(broker, dataflow, source, broker.starts(ends, 0), ends=ends)
        if not source.value_format.is_unpacked:  # Such a row has its key from the value.
            part.wants = _has_key(broker, request)
        for records in _read(broker, part):
            rows.put(records)
            yield []
        yield from in_batches(rows.of(request))


def _has_key(broker: Broker, request: ScanRequest) -> Callable[[Message], bool]:
    source, wanted = request.source, set(map(key_of, request.keys or ()))
    decode = codec_of(source, broker.schemas, is_key=True).decode
    windowed = WindowedKeys(source.window) if source.window else None

    def has_key(message: Message) -> bool:
        try:
            key = message.key()
            values = key and decode(windowed.split(key)[0] if windowed else key)
        except ValueError:
            return False
        return not values or key_of(values) in wanted

    return has_key


def _read(broker: Broker, part: Part) -> Iterator[list[Record]]:
    """Some of the lists are empty, so that the query can be stopped at any time."""
    with closing(Tail([part])) as tail:
        moved_at, before = monotonic(), part.reached()
        while not tail.is_current:
            yield [record for _, records in tail.take() for record in records]
            if (reached := part.reached()) != before:
                moved_at, before = monotonic(), reached
            elif monotonic() - moved_at > broker.timeout_seconds:
                raise KafkaFailure(f"Topic {part.source.topic} gives no more records.")
            elif not tail.is_current:
                tail.rest()
