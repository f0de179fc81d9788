"""Topic logs: the records of each source, stored in blocks.

Block ids rise across all logs, in the order in which the blocks were added. A reader's position in
a log is the id of the last block that it has read.

A block names its columns, so a log can still be read after its source has gained columns.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import starmap
from operator import attrgetter
from typing import Any

from msgspec import Struct, msgpack
from msgspec.structs import replace

from tailrace.model.records import Record, widened
from tailrace.model.sources import Source
from tailrace.model.types import DecimalType, nested_types
from tailrace.state.database import Database
from tailrace.state.values import pack, unpack

MAX_BLOCK_RECORDS = 4096

_TIME = attrgetter("time_ms")
_encode = msgpack.Encoder().encode
_decode = msgpack.Decoder(list[Record]).decode


class Progress(Struct):
    """A windowed table's watermark: windows that start before `before_ms` will not change.

    Under TIME PER KEY, `by_key` has such a time for single keys.
    """

    before_ms: int | None = None
    by_key: list[tuple[Any, int]] = []


class Outline(Struct):
    """A block's times and size, which are known without decoding its records."""

    id: int
    appended_ms: int
    clock_ms: int
    count: int
    size: int


class Block(Struct):
    """One stored block of a log, with its records still encoded."""

    id: int
    log: int
    appended_ms: int
    # The clock when its records were checked against MAX_FUTURE. A replay uses the same value.
    clock_ms: int
    header: bytes
    data: bytes

    def read(self, source: Source) -> tuple[list[Record], Progress]:
        """Return the records, with a value for each of the source's columns."""
        names, is_packed, before_ms, by_key = unpack(self.header)
        records = _decode(self.data)
        if is_packed:
            for record in records:
                record.values = unpack(record.values[0])
        if names != [column.name for column in source.columns]:
            records = [widened(record, names, source) for record in records]
        return records, Progress(before_ms, by_key)


class Logs:
    """Reads and writes the blocks of all logs in a data folder."""

    def __init__(self, database: Database) -> None:
        self._sql = database.sql

    def last_id(self) -> int:
        row = self._sql.execute("SELECT seq FROM sqlite_sequence WHERE name = 'blocks'").fetchone()
        return int(row[0]) if row else 0

    def last_block(self, log: int) -> tuple[int, int]:
        """Return the id and the clock of a log's newest block, or zeros."""
        query = "SELECT id, clock_ms FROM blocks WHERE log = ? ORDER BY id DESC LIMIT 1"
        return self._sql.execute(query, [log]).fetchone() or (0, 0)

    def append(
        self,
        log: int,
        source: Source,
        records: Sequence[Record],
        progress: Progress,
        appended_ms: int,
        clock_ms: int,
        block_id: int | None = None,
    ) -> int:
        """Write a block and return its size. With `block_id`, it replaces a deleted block."""
        # MessagePack would write a DECIMAL as text.
        types = (each for column in source.columns for each in nested_types(column.type))
        is_packed = any(isinstance(each, DecimalType) for each in types)
        if is_packed:
            records = [replace(record, values=[pack(list(record.values))]) for record in records]
        names = [column.name for column in source.columns]
        header = pack([names, is_packed, progress.before_ms, progress.by_key])
        data = _encode(records)
        newest_ms = min(max(map(_TIME, records), default=-1), 2**63 - 1)
        row = block_id, log, appended_ms, clock_ms, newest_ms, len(records), header, data
        self._sql.execute("INSERT INTO blocks VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)
        return len(data)

    def next_block(self, positions: Mapping[int, int]) -> Block | None:
        """Return the oldest block that is past the position of its log."""
        query = "SELECT min(id) FROM blocks WHERE log = ? AND id > ?"
        ids = [self._sql.execute(query, position).fetchone()[0] for position in positions.items()]
        if not any(ids):
            return None
        query = "SELECT id, log, appended_ms, clock_ms, header, records FROM blocks WHERE id = ?"
        return Block(*self._sql.execute(query, [min(filter(None, ids))]).fetchone())

    def records(self, log: int, source: Source, through: int) -> Iterator[Record]:
        position = 0
        while (block := self.next_block({log: position})) and block.id <= through:
            yield from (record for record in block.read(source)[0] if not record.deleted)
            position = block.id

    def position_before(self, log: int, time_ms: int) -> int:
        """Return the position just before the first block with a record at or after a time."""
        query = "SELECT min(id) - 1 FROM blocks WHERE log = ? AND newest_ms >= ?"
        position = self._sql.execute(query, (log, time_ms)).fetchone()[0]
        return self.last_id() if position is None else int(position)

    def count_after(self, log: int, position: int) -> int:
        query = "SELECT total(count) FROM blocks WHERE log = ? AND id > ?"
        return int(self._sql.execute(query, (log, position)).fetchone()[0])

    def oldest(self, log: int, after: int) -> Iterator[Outline]:
        query = (
            "SELECT id, appended_ms, clock_ms, count, length(records) FROM blocks"
            " WHERE log = ? AND id > ? ORDER BY id LIMIT 32"
        )
        while page := self._sql.execute(query, (log, after)).fetchall():
            yield from starmap(Outline, page)
            after = page[-1][0]

    def delete(self, log: int, after: int, through: int) -> None:
        query = "DELETE FROM blocks WHERE log = ? AND id > ? AND id <= ?"
        self._sql.execute(query, (log, after, through))
