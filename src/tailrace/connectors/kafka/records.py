"""A source's messages as records, one by one. This way reads every format and every column."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial

from confluent_kafka import Message

from tailrace.connectors.kafka.wire import WindowedKeys, message_of
from tailrace.dataflow.cursors import RecordCursor
from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.processing_log import Place, ProcessingLog
from tailrace.formats.messages import MessageCodec
from tailrace.formats.schemas import Schemas
from tailrace.model.records import Record
from tailrace.model.sources import Source


class Decoder:
    def __init__(self, source: Source, log: ProcessingLog, schemas: Schemas) -> None:
        self._source, self._log = source, log
        self._codec = MessageCodec(source, schemas=schemas)
        self._keys = WindowedKeys(source.window) if source.window else None

    def records(self, partition: int, messages: Iterable[Message]) -> list[Record]:
        """A message that cannot be read is logged and left out."""
        records, nulled = [], list[str]()
        for message in messages:
            offset = message.offset() or 0
            try:
                record = self._codec.decode(message_of(message, self._keys), nulled.append)
                if record.time_ms < 0 and self._source.time is None:
                    raise ValueError("It has no timestamp.")
            except ValueError as error:
                with self._at(partition, message):
                    self._log.skip("bad", str(error))
            else:
                record.partition, record.offset = partition, offset
                records.append(record)
            while nulled:
                with self._at(partition, message):
                    self._log.nulled(nulled.pop(0))
        return records

    @contextmanager
    def _at(self, partition: int, message: Message) -> Iterator[None]:
        """Make a message the record that the log's entries point at."""
        offset, text = message.offset() or 0, partial(text_of, message)
        self._log.cursor = Place(self._source.topic, str(partition), offset, text)
        yield
        self._log.cursor = None


def text_of(message: Message) -> str | None:
    value = message.value()
    return None if value is None else value.decode(errors="backslashreplace")


def put_records(dataflow: Dataflow, source: Source, records: list[Record]) -> None:
    """Take in records under the partitions and offsets that Kafka gave them."""
    node = dataflow.graph.nodes[source.name]
    with dataflow.turn(cursor := RecordCursor(source, records), rows=len(records)) as program:
        take, offsets = program.record_taker(source.name), node.offsets
        offsets += [0] * (max((each.partition for each in records), default=0) + 1 - len(offsets))
        for record in cursor.records:
            node.partition, offsets[record.partition] = record.partition, record.offset
            take(record)
