"""A user's generator as a source."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from tailrace.connectors.custom.definitions import Definition, plain_offset
from tailrace.connectors.protocols import Input, Offset, Offsets, Source
from tailrace.connectors.registry import address_digest, shown
from tailrace.connectors.threaded import ThreadedIterator
from tailrace.dataflow.dataflow import Dataflow
from tailrace.formats.coercion import no_column_message, spellings
from tailrace.formats.objects import ObjectReader
from tailrace.model.errors import DataError, UsageError
from tailrace.model.records import Batch, Field, Unreadable

_Item = tuple[list[Any], Offset]
_Key = tuple[str, ...]

_ADDRESS = "custom address"  # In place of "custom" in a key, it gives the address without options.
_ANSWER = re.compile(r"#(same|new)\Z")  # Says whether new options go on from the stored offset.


def offset_key(input_: Input) -> _Key:
    return "custom", input_.topic, address_digest(_ANSWER.sub("", input_.location))


class CustomSource(Source):
    is_live = True

    def __init__(
        self, definition: Definition, input_: Input, dataflow: Dataflow, keys: Collection[_Key]
    ) -> None:
        """`keys` are those of all the run's sources that this definition makes."""
        self._definition, self._input, self._dataflow = definition, input_, dataflow
        self._location, self._key, self._keys = (
            _ANSWER.sub("", input_.location),
            offset_key(input_),
            keys,
        )
        self._name = shown(self._location)
        self._known_names: set[object] = set()  # Keys of dicts that have proved to be columns.
        self.names: Sequence[str] = [self._name]
        self.has_ended = False
        self._item: _Item | None = None
        self._rows_before = 0  # The processing log counts a row's position from start-up.

    def open(self, offsets: Offsets) -> None:
        if self._key not in offsets:
            self._follow_new_options(offsets)
        offsets[_ADDRESS, *self._key[1:]] = self._name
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
            self._dataflow.feed(topic, self._name, layout, self._batch(reader, layout.fields, rows))

    def acknowledge(self) -> None:
        self._rows_before += len(self._item[0]) if self._item else 0
        self._item = None

    def close(self) -> None:
        self._items.close()

    def _follow_new_options(self, offsets: Offsets) -> None:
        """An option may be a timeout or a table, so only the user knows what a change means."""
        former = [
            key
            for key in offsets
            if key[:2] == self._key[:2]
            and key not in self._keys
            and offsets.get((_ADDRESS, *key[1:])) == self._name
        ]
        if not former or self._input.location.endswith("#new"):
            return
        if len(former) > 1 or not self._input.location.endswith("#same"):
            fix = (
                "End the address with #same to go on from the stored offset, or with #new to start "
                "from none. For #same, name the other inputs at this address as before."
            )
            raise UsageError(f"{self._name} was read with other options before.", fix=fix)
        offsets[self._key] = offsets.pop(former[0])

    def _batch(self, reader: ObjectReader, fields: Sequence[Field], rows: list[Any]) -> Batch:
        """A dict that names no column is bad. `fields` may be only those that queries read."""
        nodes = self._dataflow.graph.on_topic(self._input.topic)
        columns = dict.fromkeys(it.name for node in nodes for it in node.source.columns)
        names, known = {*columns, *(it.name for it in fields)}, self._known_names
        first, faults = self._rows_before + 1, {}
        for line, row in enumerate(rows, first):
            if isinstance(row, dict) and known.isdisjoint(row):
                known.update(key for name, key in spellings(row).items() if name in names)
                if known.isdisjoint(row):
                    faults[line] = Unreadable(line, no_column_message(columns), reader.text_of(row))
        if not faults:
            return reader.read(rows, first)
        lines = [line for line in range(first, first + len(rows)) if line not in faults]
        batch = reader.read_records([rows[line - first] for line in lines], lines)
        unreadable = sorted([*batch.unreadable, *faults.values()], key=lambda it: it.line)
        return replace(batch, unreadable=unreadable)

    def _read(self) -> Iterator[_Item]:
        with self._definition.explained(self._name):
            for item in self._definition.code(self._location, self._start):
                match item:
                    case tuple([rows, offset]) if not isinstance(rows, Mapping | str | bytes):
                        yield list(rows), plain_offset(offset)
                    case _:
                        raise TypeError("a source must yield a list of dicts and an offset")
