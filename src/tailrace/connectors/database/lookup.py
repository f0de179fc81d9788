"""A database's table or view as the source of a table, which follows it.

It is read whole. Only the rows that differ from the last reading are given to the dataflow, and
keys that are gone are deleted. The offset holds a digest of each row, so that this also works
across a restart.
"""

from collections.abc import Sequence
from contextlib import closing, suppress
from hashlib import blake2b
from math import inf
from time import monotonic, sleep
from typing import Any

from msgspec import json, msgpack

from tailrace.connectors.database.table import Table, find_column, listed
from tailrace.connectors.protocols import POLL_SECONDS, Input, Offsets, Source
from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.topic_nodes import TopicNode
from tailrace.formats.frames import Row
from tailrace.formats.json_values import parse_json
from tailrace.formats.objects import ObjectReader
from tailrace.formats.writers import DELETED
from tailrace.model.errors import DataError, UsageError, suggest
from tailrace.model.types import BOOLEAN, SqlType, is_nested

_FOLLOWED_SECONDS = 60.0
_RETRY_SECONDS = 2.0

_encode = json.Encoder(enc_hook=str).encode
# For each key, as JSON: the digest of its row, and the JSON of the row that would delete it.
_Digests = dict[bytes, tuple[bytes, bytes]]


class LookupSource(Source):
    is_lookup = True

    def __init__(
        self, input_: Input, dataflow: Dataflow, table: Table, refresh_seconds: float | None
    ) -> None:
        self.names: Sequence[str] = [table.name]
        self.is_live = input_.is_followed or refresh_seconds is not None
        self.is_loading, self.has_ended, self._is_polled = True, False, False
        self._topic, self._dataflow, self._table = input_.topic, dataflow, table
        self._seconds, self._due_at = refresh_seconds or _FOLLOWED_SECONDS, -inf
        self._key = "lookup", input_.topic, table.place
        self._rows: list[Row] | None = None  # Those that were read, until they are committed.
        self._places: dict[bytes, int] = {}  # Of the row that each key has among them.
        self._digests: _Digests = {}
        self._fault: str | None = None
        self._source = self._node().source
        if not self._source.is_table or self._source.window:
            cause = f"{table.name} is a lookup table, and {self._source.name} cannot take it."
            raise UsageError(cause, fix="Read it into a CREATE TABLE that has no window.")

    def open(self, offsets: Offsets) -> None:
        self._source, self._has_copy = self._node().source, self._key in offsets

    def connect(self) -> None:
        """A run that goes on can start with the stored copy. No run may start with no table."""
        if not (self._has_copy and self.is_live):
            self._read()

    def poll(self) -> bool:
        if self._rows is None and monotonic() >= self._due_at:
            self._refresh()
        if self._rows is None:
            sleep(POLL_SECONDS)
        self._is_polled = self._rows is not None
        return self._is_polled

    def put(self, offsets: Offsets) -> None:
        assert self._rows is not None
        node, stored = self._node(), offsets.get(self._key)
        is_emptied = node.table is not None and next(node.table.values(None, None), None) is None
        if stored == self._packed and not is_emptied and node.source == self._source:
            return
        before: _Digests = msgpack.decode(stored, type=_Digests) if stored else {}
        before, now = {} if is_emptied else before, self._digests
        rows = [json.decode(gone) for key, (_, gone) in before.items() if key not in now]
        rows += (self._rows[at] for key, at in self._places.items() if before.get(key) != now[key])
        layout, reader = self._dataflow.reader(self._topic, ObjectReader)
        if rows:
            self._dataflow.feed(self._topic, self._table.name, layout, reader.read(rows, 1))
        offsets[self._key] = self._packed
        if node.source != self._source:  # It may have more columns now.
            self._source, self._due_at = node.source, -inf

    def acknowledge(self) -> None:
        if self._is_polled:
            self._rows, self._digests, self._places, self._is_polled = None, {}, {}, False
            self.is_loading, self.has_ended = False, not self.is_live

    def fault(self, name: str) -> str | None:
        return self._fault

    def _refresh(self) -> None:
        """While the database is away, the table keeps its rows and nothing waits for it."""
        before, report = self._fault, self._dataflow.log.report
        try:
            self._read()
        except DataError as error:
            self._fault, self.is_loading = error.cause, False
            self._due_at = monotonic() + min(self._seconds, _RETRY_SECONDS)
            if self._fault != before:
                report(f"{error.cause} {self._source.name} keeps its rows until that is mended.")
        else:
            self._fault = None
            if before:
                report(f"The input {self._table.name} works again.")

    def _node(self) -> TopicNode:
        if not (nodes := self._dataflow.graph.on_topic(self._topic)):
            name = self._table.name
            raise DataError(f"{name} is read into topic {self._topic}, which has no source.")
        return nodes[0]

    def _read(self) -> None:
        source, rows = self._source, self._select()
        names = [each.name for each in source.key_columns]
        # As with a file, a deletion has the time of the row that it deletes.
        timed = [*names, source.time.path[0], *source.time.more] if source.time else names
        shape = repr(source.columns).encode()
        self._places = {_encode([row[name] for name in names]): at for at, row in enumerate(rows)}
        self._digests = {
            key: (
                blake2b(shape + repr(rows[at]).encode(), digest_size=8).digest(),
                _encode({**{name: rows[at][name] for name in timed}, DELETED: True}),
            )
            for key, at in self._places.items()
        }
        if len(self._places) < len(rows):
            self._dataflow.log.warn(
                f"{self._table.name} has several rows for one key, and {source.name} keeps one."
            )
        self._rows, self._packed = rows, msgpack.encode(self._digests)
        self._due_at = monotonic() + self._seconds

    def _select(self) -> list[Row]:
        table, wanted = self._table, [c for c in self._source.columns if c.role != "header"]
        with table.explained(), closing(table):
            table.open(writes=False)
            if not (columns := table.columns()):
                raise DataError(f"There is no table or view at {table.name}.")
            found = []
            for each in wanted:
                if (column := find_column(columns, each.name)) is None:
                    fix = suggest(each.name, [it.name for it in columns], "table's columns")
                    raise DataError(f"{table.name} has no column {each.name}.", fix=fix)
                found.append(column)
            values = table.execute(f"SELECT {listed(found)} FROM {table.sql_name}")
        names = [each.name for each in wanted]
        rows = [dict(zip(names, each, strict=True)) for each in values]
        for each in (it for it in wanted if it.type == BOOLEAN or is_nested(it.type)):
            for row in rows:
                row[each.name] = _as_declared(row[each.name], each.type)
        return rows


def _as_declared(value: Any, type_: SqlType) -> Any:
    """SQLite has 0 and 1 for booleans, and any database may have JSON as text."""
    if type_ == BOOLEAN:
        return bool(value) if type(value) is int and value in (0, 1) else value
    with suppress(ValueError):
        return parse_json(value.encode(errors="surrogateescape")) if type(value) is str else value
    return value
