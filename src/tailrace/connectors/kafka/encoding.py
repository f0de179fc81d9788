"""Rows to a user's topic: a message each, in the source's formats and Java's partitions."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import repeat
from operator import attrgetter
from typing import Any

from msgspec.structs import astuple, replace

from tailrace.compile.event_time import TimeReader
from tailrace.connectors.kafka.limits import Outgoing
from tailrace.connectors.kafka.wire import WindowedKeys, java_partitions
from tailrace.connectors.kafka.writer import BY_KEY
from tailrace.dataflow.timed_rows import value_names
from tailrace.formats.messages import MessageCodec
from tailrace.formats.payloads import KafkaCodec
from tailrace.formats.registry import payload_codec
from tailrace.formats.schemas import Schemas
from tailrace.formats.writers import JsonLinesWriter
from tailrace.model.records import Record
from tailrace.model.sources import Source
from tailrace.operators.base import Context
from tailrace.plan.steps import Output, Query, Rekey

PLAIN_FORMATS = ("JSON", "DELIMITED", "KAFKA", "NONE")

# A key, a value, a window and a time.
Encoded = tuple[bytes | None, bytes | None, tuple[int, int] | None, int]


class Encoder:
    """Messages with no key go to the `home` partition, which keeps their order."""

    def __init__(
        self,
        source: Source,
        context: Context,
        schemas: Schemas,
        home: int,
        *,
        rekeyed: bool = False,
    ):
        self._context = context
        self._codec = MessageCodec(source, rekeyed=rekeyed, schemas=schemas)
        self._keys = WindowedKeys(source.window) if source.window else None
        self._home = home % source.partitions
        self._partitions = source.partitions
        self._null_key: bytes | None = None  # A table's topic is compacted, and so needs keys.
        if (
            source.is_table
            and not source.window
            and (source.takes_null_key or not source.key_columns)
        ):
            self._null_key = b"null"

    def messages(self, records: Iterable[Record]) -> list[Outgoing]:
        """A record that cannot be written in its format is logged and left out."""
        return self.addressed(self._encoded(records))

    def addressed(self, encoded: Iterable[Encoded]) -> list[Outgoing]:
        # The client takes a time of 0 for "now", so the first millisecond of 1970 is the second.
        home, keys = self._home, self._keys
        if self._null_key is not None:
            encoded = ((self._null_key if k is None else k, v, w, t) for k, v, w, t in encoded)
        if keys is None:
            return [(k, v, home if k is None else BY_KEY, t or 1) for k, v, _, t in encoded]
        # As in Kafka Streams, a window has no say in the partition.
        encoded = list(encoded)
        partitions = java_partitions({each[0] or b"" for each in encoded}, self._partitions)
        return [
            (keys.join(key or b"", *window), value, partitions[key or b""], time_ms or 1)
            for key, value, window, time_ms in encoded
            if window is not None
        ]

    def encode(self, record: Record) -> Encoded:
        """Raises ValueError if the record cannot be written in its format."""
        message = self._codec.encode(record)
        return message.key, message.value, message.window, message.time_ms

    def _encoded(self, records: Iterable[Record]) -> Iterator[Encoded]:
        for record in records:
            try:
                yield self.encode(record)
            except ValueError as error:
                self._context.skip("bad", str(error))


class RowEncoder:
    """Encodes the rows of a `timed_collector`. `query` is the one to run: it adds the window."""

    def __init__(
        self, query: Query, source: Source, context: Context, schemas: Schemas, home: int
    ) -> None:
        bounds = (query.root.bounds or ()) if source.window else ()
        outputs = (*query.outputs, *(Output(slot.name, slot) for slot in bounds))
        self.query = replace(query, outputs=outputs)
        self._source, self._width = source, len(query.outputs)
        self._is_rekeyed = isinstance(query.root, Rekey) and len(source.key_columns) > 1
        self._encoder = Encoder(source, context, schemas, home, rekeyed=self._is_rekeyed)
        self._times = TimeReader(source, context) if source.time else None
        self._names = names = value_names(len(outputs))
        self._by_name = dict(zip((column.name for column in source.columns), names, strict=False))
        self._window = attrgetter(*names[self._width :]) if bounds else None
        self._json: JsonLinesWriter | None = None
        is_json = source.value_format.name == "JSON" and source.value_format.wrapped
        if is_json and source.value_columns and source.key_format.name in PLAIN_FORMATS:
            self._json = JsonLinesWriter(source.value_columns, (), False)
            self._key = payload_codec(source.key_format, source.key_columns, is_key=True)

    def messages(self, rows: Sequence[Any]) -> list[Outgoing]:
        if self._times is not None:
            rows = [row for row in rows if self._restamp(row, self._times)]
        if self._json is not None:
            with suppress(ValueError):  # The general way tells which key it was.
                return self._encoder.addressed(self._as_json(rows, self._json))
        return self._encoder.messages(map(self._record, rows))

    def _restamp(self, row: Any, times: TimeReader) -> bool:
        assert self._source.time is not None
        if row.deleted and getattr(row, self._by_name[self._source.time.path[0]]) is None:
            return True
        row.time = times.read(*times.arguments(lambda name: getattr(row, self._by_name[name])))
        return row.time is not None

    def _record(self, row: Any) -> Record:
        values = astuple(row)[1 : self._width + 1]
        return Record(values, row.time, self._window(row) if self._window else None, row.deleted)

    def _as_json(self, rows: Sequence[Any], writer: JsonLinesWriter) -> Iterator[Encoded]:
        source = self._source
        keys, values = (
            [map(attrgetter(self._by_name[column.name]), rows) for column in columns]
            for columns in (source.key_columns, source.value_columns)
        )
        texts: list[Any] = writer.encode(list(map(writer.row, *values))).split(b"\n")
        if any(map(attrgetter("deleted"), rows)):
            texts = [None if row.deleted else text for row, text in zip(rows, texts, strict=False)]
        encode, absent = self._key.encode, None if self._is_rekeyed else (None,) * len(keys)
        if isinstance(self._key, KafkaCodec) and keys:
            encoded = self._key.encode_column(list(keys[0]))
        else:
            encoded = [None if key == absent else encode(key) for key in zip(*keys, strict=True)]
        windows = map(self._window, rows) if self._window else repeat(None)
        times = map(attrgetter("time"), rows)
        return zip(encoded or repeat(None), texts, windows, times, strict=False)
