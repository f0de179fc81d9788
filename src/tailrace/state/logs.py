"""Logs on disk: the records and markers of each source, stored in blocks.

A block's id rises across all logs, in the order in which blocks were written. A block also has its
first and last position. The two orders differ where a query that was behind writes to a log that
others have added to meanwhile. Such a query's blocks form a *run* of their own, so within a run the
positions only rise. A block names its columns, so it can be read after its source has gained some.
"""

from collections.abc import Iterator
from itertools import starmap, takewhile
from operator import attrgetter

from msgspec import Struct, msgpack
from msgspec.structs import astuple, replace

from tailrace.model.positions import LAST, Arrival, Marker, Segment
from tailrace.model.records import Record, widened
from tailrace.model.sources import Source
from tailrace.model.types import DecimalType, nested_types
from tailrace.state.database import Database
from tailrace.state.values import pack, unpack

MAX_BLOCK_RECORDS = 4096

_BLOCKS_PER_STEP = 256
_BLOCK = "SELECT id, run, first, last, clock_ms, header, records FROM blocks"
_TIME = attrgetter("time_ms")
_encode = msgpack.Encoder().encode
_decode = msgpack.Decoder(list[Record]).decode


class Outline(Struct):
    """What is known of a block without decoding its records."""

    id: int
    run: int
    last: int
    appended_ms: int
    count: int
    size: int
    newest_ms: int


class Block(Struct):
    """One stored block of a log, with its records still encoded."""

    id: int
    run: int
    first: int
    last: int
    clock_ms: int
    header: bytes
    data: bytes

    def read(self, source: Source | None) -> Segment:
        names, is_packed, *rest = unpack(self.header)
        records = _decode(self.data)
        if is_packed:
            for record in records:
                record.values = unpack(record.values[0])
        if source and names != [column.name for column in source.columns]:
            records = [widened(record, names, source) for record in records]
        if len(rest) == 2:
            return self._of_format_1(records, *rest)
        *clocks, markers = rest
        return Segment(Arrival(self.clock_ms, *clocks), records, list(starmap(Marker, markers)))

    def _of_format_1(
        self, records: list[Record], before_ms: int | None, by_key: list[tuple[object, int]]
    ) -> Segment:
        """Format 1 had no positions. The migration has left room for them, block after block."""
        for position, record in enumerate(records, self.first):
            record.position = (position,)
        at = (self.last,)
        markers = [Marker(at, "key closed", time_ms, key) for key, time_ms in by_key]
        markers += [] if before_ms is None else [Marker(at, "closed", before_ms)]
        # It did not cap stream time at the clock either, so its records count as a file's.
        arrival = Arrival(self.clock_ms, self.clock_ms, self.clock_ms, is_live=False)
        return Segment(arrival, records, markers)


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

    def last_appended_ms(self) -> int:
        row = self._sql.execute("SELECT appended_ms FROM blocks ORDER BY id DESC").fetchone()
        return int(row[0]) if row else 0

    def last_position(self, log: int, run: int) -> int:
        query = "SELECT max(last) FROM blocks WHERE log = ? AND run = ?"
        return int(self._sql.execute(query, (log, run)).fetchone()[0] or 0)

    def append(
        self,
        log: int,
        run: int,
        source: Source | None,
        segment: Segment,
        appended_ms: int,
        block_id: int | None = None,
    ) -> int:
        """Write a block and return its size. With `block_id`, it replaces a deleted block."""
        columns, records = source.columns if source else (), segment.records
        # MessagePack would write a DECIMAL as text.
        types = (each for column in columns for each in nested_types(column.type))
        if is_packed := any(isinstance(each, DecimalType) for each in types):
            records = [replace(record, values=[pack(list(record.values))]) for record in records]
        clock_ms, *clocks = astuple(segment.arrival)
        markers = [list(astuple(marker)) for marker in segment.markers]
        header = pack([[column.name for column in columns], is_packed, *clocks, markers])
        data, newest_ms = _encode(records), min(max(map(_TIME, records), default=-1), 2**63 - 1)
        self._sql.execute(
            "INSERT INTO blocks (id, log, run, first, last, appended_ms, clock_ms, newest_ms,"
            " count, header, records) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (
                *(block_id, log, run, segment.first, segment.last, appended_ms, clock_ms),
                *(newest_ms, len(records), header, data),
            ),
        )
        return len(data)

    def next_block(self, log: int, after_id: int) -> Block | None:
        query = f"{_BLOCK} WHERE log = ? AND id > ? ORDER BY id LIMIT 1"
        row = self._sql.execute(query, (log, after_id)).fetchone()
        return Block(*row) if row else None

    def blocks(self, log: int, after_id: int = 0, through_id: int = LAST) -> Iterator[Block]:
        """Yield blocks in the order in which they were written."""
        while (block := self.next_block(log, after_id)) and block.id <= through_id:
            yield block
            after_id = block.id

    def newest(self, log: int, block_id: int, position: int, appended_ms: int) -> list[Block]:
        """Return the last few blocks that are not past an id, a position and a time."""
        query = (
            f"{_BLOCK} WHERE log = ? AND id <= ? AND +last <= ? AND appended_ms <= ?"
            " ORDER BY id DESC LIMIT 8"
        )
        return list(
            starmap(Block, self._sql.execute(query, (log, block_id, position, appended_ms)))
        )

    def bound(self, log: int, run: int, after: int, most_records: int) -> int:
        """Return the position up to which a run has about so many records, or LAST."""
        query = (
            "SELECT last, count FROM blocks WHERE log = ? AND run = ? AND last > ? ORDER BY last"
        )
        taken = 0
        for number, (last, count) in enumerate(self._sql.execute(query, (log, run, after)), 1):
            if (taken := taken + (count or 1)) >= most_records or number == _BLOCKS_PER_STEP:
                return int(last)
        return LAST

    def between(self, log: int, run: int, after: int, through: int) -> list[Block]:
        query = f"{_BLOCK} WHERE log = ? AND run = ? AND last > ? ORDER BY last"
        blocks = starmap(Block, self._sql.execute(query, (log, run, after)))
        return list(takewhile(lambda block: block.first <= through, blocks))

    def position_before(self, log: int, time_ms: int) -> int:
        """Return a position after which a log has all its records from a time on."""
        query = "SELECT min(first) - 1 FROM blocks WHERE log = ? AND newest_ms >= ?"
        position = self._sql.execute(query, (log, time_ms)).fetchone()[0]
        return LAST if position is None else int(position)

    def count_after(self, log: int, run: int, position: int) -> int:
        query = "SELECT total(count) FROM blocks WHERE log = ? AND run = ? AND last > ?"
        return int(self._sql.execute(query, (log, run, position)).fetchone()[0])

    def count_after_id(self, log: int, block_id: int) -> int:
        query = "SELECT total(count) FROM blocks WHERE log = ? AND id > ?"
        return int(self._sql.execute(query, (log, block_id)).fetchone()[0])

    def oldest(self, log: int, after_id: int) -> Iterator[Outline]:
        query = (
            "SELECT id, run, last, appended_ms, count, length(records), newest_ms FROM blocks"
            " WHERE log = ? AND id > ? ORDER BY id LIMIT 32"
        )
        while page := self._sql.execute(query, (log, after_id)).fetchall():
            yield from starmap(Outline, page)
            after_id = page[-1][0]

    def delete(self, log: int, after_id: int, through_id: int) -> None:
        query = "DELETE FROM blocks WHERE log = ? AND id > ? AND id <= ?"
        self._sql.execute(query, (log, after_id, through_id))
