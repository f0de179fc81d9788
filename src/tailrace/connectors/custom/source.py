"""A user's generator as a source."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tailrace.connectors.custom.definitions import Definition, address_digest, plain_offset
from tailrace.connectors.protocols import Input, Offset, Offsets, Source
from tailrace.connectors.registry import shown
from tailrace.connectors.threaded import ThreadedIterator
from tailrace.dataflow.dataflow import Dataflow
from tailrace.formats.objects import ObjectReader
from tailrace.model.errors import DataError

_Item = tuple[list[Any], Offset]


class CustomSource(Source):
    is_live = True

    def __init__(self, definition: Definition, input_: Input, dataflow: Dataflow) -> None:
        self._definition, self._input, self._dataflow = definition, input_, dataflow
        self._name = shown(input_.location)
        self._key = "custom", input_.topic, address_digest(input_.location)
        self.names: Sequence[str] = [self._name]
        self.has_ended = False
        self._item: _Item | None = None
        self._rows_before = 0  # The processing log counts a row's position from start-up.

    def open(self, offsets: Offsets) -> None:
        self._start = plain_offset(offsets.get(self._key))

    def connect(self) -> None:
        self._items = ThreadedIterator(self._read())

    def poll(self) -> bool:
        self._item = self._items.poll()
        self.has_ended = self._items.has_ended
        return self._item is not None

    def put(self, offsets: Offsets) -> None:
        assert self._item is not None
        (rows, offsets[self._key]), topic = self._item, self._input.topic
        layout, reader = self._dataflow.reader(topic, ObjectReader)
        if not layout.writers:
            cause = f"{self._name} is read into topic {topic}, which no longer has a source."
            raise DataError(cause)
        if rows:
            self._dataflow.feed(topic, self._name, layout, reader.read(rows, self._rows_before + 1))

    def acknowledge(self) -> None:
        self._rows_before += len(self._item[0]) if self._item else 0
        self._item = None

    def close(self) -> None:
        self._items.close()

    def _read(self) -> Iterator[_Item]:
        with self._definition.explained(self._name):
            for item in self._definition.code(self._input.location, self._start):
                match item:
                    case tuple([rows, offset]) if not isinstance(rows, Mapping | str | bytes):
                        yield list(rows), plain_offset(offset)
                    case _:
                        raise TypeError("a source must yield a list of dicts and an offset")
