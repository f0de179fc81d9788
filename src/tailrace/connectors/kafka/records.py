"""A source's messages as records, one by one. This way reads every format and every column."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from operator import attrgetter

from confluent_kafka import Message

from tailrace.connectors.kafka.wire import WindowedKeys, message_of
from tailrace.dataflow.cursors import RecordCursor
from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.layouts import DELETED, ROWTIME, TRUNCATES, UNCHANGED
from tailrace.dataflow.processing_log import Place, ProcessingLog
from tailrace.formats.messages import MessageCodec
from tailrace.formats.registry import unpacker_for
from tailrace.formats.schemas import Schemas
from tailrace.formats.unpacking import Unpacker
from tailrace.model.records import Field, PartialChange, Record
from tailrace.model.sources import Source
from tailrace.model.types import STRING

_UNORDERED_TRUNCATE = (
    "It is a TRUNCATE, and Kafka cannot say which changes in other partitions came before it. "
    "The table keeps its rows. Give the topic one partition."
)


class Decoder:
    def __init__(self, source: Source, log: ProcessingLog, schemas: Schemas) -> None:
        self._source, self._log = source, log
        self._codec = MessageCodec(source, schemas=schemas)
        self._keys = WindowedKeys(source.window) if source.window else None
        self.unpacker: Unpacker | None = None
        if source.value_format.is_unpacked:
            fields = [Field(column.name, column.type) for column in source.columns]
            extras = ROWTIME, DELETED, UNCHANGED, TRUNCATES
            fields += [Field(each.name, each.type, optional=True) for each in extras]
            if source.time and source.time.is_local_timestamp:  # The dataflow makes it an instant.
                name = source.time.path[0]
                fields = [Field(name, STRING) if each.name == name else each for each in fields]
            self.unpacker = unpacker_for(fields, source)

    def records(self, partition: int, messages: Iterable[Message]) -> list[Record]:
        """A message that cannot be read is logged and left out."""
        if self.unpacker:
            return self._unpacked(self.unpacker, partition, list(messages))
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

    def _unpacked(
        self, unpacker: Unpacker, partition: int, messages: list[Message]
    ) -> list[Record]:
        """The records of one message share its offset. Its timestamp is their time of arrival."""
        for index, message in enumerate(messages):
            unpacker.add_keyed(message.key(), message.value(), index, message.timestamp()[1])
        batch, records = unpacker.take(), []
        for bad in batch.unreadable:
            with self._at(partition, messages[bad.line]):
                self._log.skip(bad.reason, bad.message)
        cells = attrgetter(*(f"c{place}" for place in range(len(unpacker.fields))))
        for index, row in enumerate(map(cells, batch.rows)):
            *values, time_ms, deleted, unchanged, truncates = row
            message = messages[batch.origin(index)[0]]
            time_ms = message.timestamp()[1] if time_ms is None else time_ms
            offset = message.offset() or 0
            if truncates and max(partition + 1, self._source.partitions or 1) > 1:
                with self._at(partition, message):
                    self._log.skip("bad", _UNORDERED_TRUNCATE)
            elif time_ms >= 0:
                parts = values, time_ms, None, bool(deleted), partition, offset
                records.append(
                    PartialChange(*parts, unchanged=unchanged or (), truncates=bool(truncates))
                    if unchanged or truncates
                    else Record(*parts)
                )
            if time_ms < 0 or index in batch.nulled:
                with self._at(partition, message):
                    if time_ms < 0:
                        self._log.skip("bad", "It has no time from 1970 on.")
                    for nulled in batch.nulled.get(index, ()):
                        self._log.nulled(nulled)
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
