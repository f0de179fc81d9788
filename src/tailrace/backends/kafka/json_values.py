"""The fast path for JSON: all values of a poll are decoded together, and only the fields needed.

A message that it cannot take, such as a tombstone or one with a NaN, is left to the general
decoder, which also logs what is wrong with it.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import groupby, repeat
from operator import itemgetter
from typing import Any

from confluent_kafka import Message
from msgspec.structs import replace

from tailrace.connectors.kafka.encoding import PLAIN_FORMATS
from tailrace.connectors.kafka.records import text_of
from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.layouts import DELETED, ROWTIME
from tailrace.formats.json_lines import JsonReader
from tailrace.formats.non_finite import Cleaner
from tailrace.formats.registry import payload_codec
from tailrace.model.records import Batch, Field
from tailrace.model.sources import Source


class JsonValues:
    """The fast path for JSON values."""

    def __init__(self, source: Source, dataflow: Dataflow) -> None:
        self.layout = dataflow.program.layout(source.name, rowtime=True)
        keys = [column.name for column in source.key_columns]
        fields = list(self.layout.fields)
        self._key_places: list[tuple[str, int]] = []
        self._time: str | None = None
        for index, field in enumerate(fields):
            if field.name in keys:
                self._key_places.append((f"c{index}", keys.index(field.name)))
            elif field.name == ROWTIME.name:
                self._time = f"c{index}"
            elif field.name != DELETED.name:
                continue
            # It does not come from the value, so it gets a name that no value has.
            fields[index] = Field(f"$tailrace unread {index}", field.type, optional=True)
        self._reader = JsonReader(fields)
        self._key = payload_codec(source.key_format, source.key_columns, is_key=True)
        self._key_cleaner = Cleaner(source.key_columns)

    @staticmethod
    def can_read(source: Source, dataflow: Dataflow) -> bool:
        roles = {column.name: column.role for column in source.columns}
        fields = dataflow.program.layout(source.name).fields
        return (
            source.value_format.name == "JSON"
            and source.value_format.wrapped
            and source.key_format.name in PLAIN_FORMATS
            and source.window is None
            and not any(roles.get(field.name) == "header" for field in fields)
            and not any(roles.get(f.name) == "key" and (f.children or f.instant) for f in fields)
        )

    def read(self, messages: list[Message]) -> Iterator[tuple[Batch | None, list[Message]]]:
        """Yield runs of messages in order, each with its rows, or None for the general decoder."""
        values = list(map(Message.value, messages))
        batch = self._reader.read_records(
            values if all(values) else [value or b"" for value in values], range(len(values))
        )
        keys = self._keys(messages) if self._key_places else []
        if len(batch.rows) == len(messages) and None not in keys and not batch.nulled:
            yield self._completed(batch, messages, keys), messages
            return
        rows = {
            batch.origin(place)[0]: row
            for place, row in enumerate(batch.rows)
            if place not in batch.nulled
        }
        fits = [i in rows and not (keys and keys[i] is None) for i in range(len(messages))]
        for fit, run in groupby(range(len(messages)), fits.__getitem__):
            indexes = list(run)
            part = slice(indexes[0], indexes[-1] + 1)
            if fit:
                some = replace(batch, rows=[rows[index] for index in indexes])
                yield self._completed(some, messages[part], keys[part]), messages[part]
            else:
                yield None, messages[part]

    def _keys(self, messages: list[Message]) -> list[list[Any] | None]:
        """Return each key's values, or None for a key that is absent, unreadable or not finite."""
        keys = []
        for key in map(Message.key, messages):
            try:
                values = None if key is None else self._key.decode(key)
                keys.append(None if values and self._key_cleaner.clean(values) else values)
            except ValueError:
                keys.append(None)
        return keys

    def _completed(self, batch: Batch, messages: list[Message], keys: list[Any]) -> Batch:
        for name, place in self._key_places:
            _fill(batch.rows, name, map(itemgetter(place), keys))
        if self._time:
            _fill(batch.rows, self._time, map(itemgetter(1), map(Message.timestamp, messages)))

        def origin(index: int) -> tuple[int, str]:
            return messages[index].offset() or 0, text_of(messages[index]) or ""

        return Batch(batch.rows, origin, (), batch.instants)


def _fill(rows: list[Any], name: str, values: Iterable[Any]) -> None:
    deque(map(setattr, rows, repeat(name), values), maxlen=0)
