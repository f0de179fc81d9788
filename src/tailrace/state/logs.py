"""Logs on disk: the records and markers of each source, stored in blocks.

A log is a sequence of segments. Each has an id, which rises across all logs in the order in which
segments were written, and a first and last position. The two orders differ where a query that was
behind writes to a log that others have added to meanwhile. Such a query's segments form a *run* of
their own, so within a run the positions only rise.

A block holds one segment, or consecutive segments of one run, and has the id of its last. Merging
blocks changes no segment, so those who read by id or by position never notice it.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from itertools import starmap, takewhile
from typing import Any

from msgspec.structs import astuple

from tailrace.model.keys import key_of
from tailrace.model.positions import LAST
from tailrace.model.records import Record
from tailrace.model.scans import ScanRequest
from tailrace.model.sources import Source
from tailrace.model.windows import Range
from tailrace.state.blocks.lookup_cache import MOST_BLOCKS, LookupCache
from tailrace.state.blocks.merged import ColumnBlock, MergedSegment
from tailrace.state.blocks.outlines import OUTLINE_COLUMNS, Outline, stored_range
from tailrace.state.blocks.rows import RowBlock
from tailrace.state.blocks.search import Search
from tailrace.state.database import Database

LoggedSegment = RowBlock | MergedSegment

_SEGMENTS_PER_STEP = 256
_OPEN_BLOCKS = 3
_BY_POSITION = "log = ? AND run = ? AND last > ?"
# The data of a merged block is fetched apart, and only if the block is not open yet.
_BLOCK = (
    "SELECT id, run, first, last, count, is_merged, iif(is_merged, '', header),"
    " iif(is_merged, '', data) FROM blocks"
)
_INSERT = (
    f"INSERT INTO blocks (log, {', '.join(OUTLINE_COLUMNS)}, header, data)"
    f" VALUES ({', '.join('?' * (len(OUTLINE_COLUMNS) + 3))})"
)


class Logs:
    """Reads and writes the blocks of all logs in a data folder."""

    def __init__(self, database: Database) -> None:
        self._sql = database.sql
        # The merged blocks that were read last, by id. A reader takes one in several steps.
        self._open: dict[int, ColumnBlock] = {}
        self._lookups = defaultdict[int, LookupCache](LookupCache)  # By log.

    def release(self) -> None:
        """Forget the blocks that have been decoded. Call it after a rollback too."""
        self._open.clear()
        self._lookups.clear()

    def last_id(self, log: int | None = None) -> int:
        """Return the id of the newest segment of one log, or of any that there has been."""
        if log is None:
            return self._number("SELECT seq FROM sqlite_sequence WHERE name = 'blocks'")
        return self._number("SELECT max(id) FROM blocks WHERE log = ?", log)

    def appended_ms(self, block_id: int) -> int:
        return self._number("SELECT appended_ms FROM blocks WHERE id = ?", block_id)

    def count_blocks(self, log: int, starts: Range) -> int:
        """Return how many blocks may have windows that start in a range."""
        return len(self._ids(log, None, starts))

    def last_position(self, log: int, run: int) -> int:
        return self._number("SELECT max(last) FROM blocks WHERE log = ? AND run = ?", log, run)

    def last_window(self, log: int) -> int | None:
        query = "SELECT max(last_window) FROM blocks WHERE log = ? AND last_window NOT NULL"
        start_ms: int | None = self._sql.execute(query, [log]).fetchone()[0]
        return start_ms

    def insert(self, log: int, outline: Outline, header: bytes, data: bytes) -> None:
        """Write a block. If the outline's id is 0, it gets the next one."""
        outline.size = len(data)
        self._lookups[log].ids.clear()
        row = log, outline.id or None, *astuple(outline)[1:], header, data
        outline.id = self._sql.execute(_INSERT, row).lastrowid or 0

    def delete(self, log: int, after_id: int, through_id: int) -> None:
        query = "DELETE FROM blocks WHERE log = ? AND id > ? AND id <= ?"
        self._sql.execute(query, (log, after_id, through_id))
        self._lookups.pop(log, None)
        self._open = {n: each for n, each in self._open.items() if not after_id < n <= through_id}

    def outlines(self, log: int, after_id: int = 0) -> Iterator[Outline]:
        """Yield those of a log's blocks, oldest first. The log may change meanwhile."""
        query = (
            f"SELECT {', '.join(OUTLINE_COLUMNS)} FROM blocks"
            " WHERE log = ? AND id > ? ORDER BY id LIMIT 32"
        )
        while page := self._sql.execute(query, (log, after_id)).fetchall():
            yield from starmap(Outline, page)
            after_id = page[-1][0]

    def segments(
        self, log: int, after_id: int = 0, through_id: int = LAST
    ) -> Iterator[LoggedSegment]:
        """Yield segments in the order in which they were written. The log may change meanwhile."""
        query = f"{_BLOCK} WHERE log = ? AND id > ? ORDER BY id LIMIT 1"
        while after_id < through_id and (
            row := self._sql.execute(query, (log, after_id)).fetchone()
        ):
            own = self._segments_of(row, 0, after_id)
            yield from takewhile(lambda each: each.id <= through_id, own)
            after_id = row[0]

    def newest(
        self, log: int, block_id: int, position: int, appended_ms: int
    ) -> Iterator[LoggedSegment]:
        """Yield the last few blocks' segments that are not past an id, a position and a time."""
        query = (
            f"{_BLOCK} WHERE log = ? AND id <= ? AND +last <= ? AND appended_ms <= ?"
            " ORDER BY id DESC LIMIT 8"
        )
        rows = self._sql.execute(query, (log, block_id, position, appended_ms)).fetchall()
        merged = next((number for number, row in enumerate(rows) if row[5]), len(rows))
        for row in reversed(rows[: merged + 1]):
            yield from self._segments_of(row, 0, 0)

    def bound(self, log: int, run: int, after: int, most_records: int) -> int:
        """Return the position up to which a run has about so many records, or LAST."""
        taken = 0
        for segment in self._after(log, run, after):
            taken += max(segment.count, most_records // _SEGMENTS_PER_STEP, 1)
            if taken >= most_records:
                return segment.last
        return LAST

    def between(self, log: int, run: int, after: int, through: int) -> list[LoggedSegment]:
        return list(takewhile(lambda each: each.first <= through, self._after(log, run, after)))

    def position_before(self, log: int, source: Source, time_ms: int) -> int:
        """Return a position after which a log has all its records from a time on."""
        query = "SELECT run, min(first) FROM blocks WHERE log = ? AND newest_ms >= ? GROUP BY run"

        def has_reached(segment: LoggedSegment) -> bool:
            return any(each.time_ms >= time_ms for each in segment.read(source).records)

        runs = self._sql.execute(query, (log, time_ms)).fetchall()
        found = (next(filter(has_reached, self._after(log, run, at - 1)), None) for run, at in runs)
        return min((each.first - 1 for each in found if each), default=LAST)

    def count_after(self, log: int, run: int, position: int) -> int:
        return self._count(f"{_BY_POSITION} ORDER BY last", (log, run, position), 2)

    def count_after_id(self, log: int, segment_id: int) -> int:
        return self._count("log = ? AND id > ? ORDER BY id", (log, segment_id), 0)

    def search(self, log: int, request: ScanRequest) -> Iterator[list[Record]]:
        """Yield batches of the records that may match. The log must not change meanwhile."""
        ids = self._ids(log, request.times, request.windows.starts if request.windows else None)
        source, keys, search = request.source, request.keys or (), None
        is_lookup = len(keys) == 1 and len(ids) <= MOST_BLOCKS and not request.reads_log
        cache, key = self._lookups[log], key_of(keys[0]) if is_lookup else None
        query = "SELECT is_merged, header, iif(is_merged, '', data) FROM blocks WHERE id = ?"
        for block_id in ids:
            if is_lookup and (by_key := cache.get(block_id, source)):
                yield list(by_key.get(key, ()))
                continue
            search = search or Search(request)
            is_merged, header, data = self._sql.execute(query, [block_id]).fetchone()
            if is_merged:
                with self._sql.blobopen("blocks", "data", block_id, readonly=True) as blob:
                    batches = search.in_columns(ColumnBlock(0, 0, header, blob))
            else:
                records = RowBlock(block_id, 0, 0, 0, 0, header, data).read(source).records
                if is_lookup:
                    records = cache.add(block_id, source, records).get(key, [])
                batches = search.in_rows(records)
            yield next(batches, [])  # Even if a block has none, its query gets a chance to stop.
            yield from batches

    def _ids(self, log: int, times: Range | None, starts: Range | None) -> list[int]:
        """Return the ids of the blocks that may have some times, and windows with some starts."""
        known = self._lookups[log].ids
        if (ids := known.get((times, starts))) is not None:
            return ids
        where, bounds = "log = ?", [log]
        if times:
            where += " AND newest_ms >= ? AND oldest_ms <= ?"
            bounds += stored_range(times)
        if starts:
            where += " AND last_window >= ? AND first_window <= ?"
            bounds += stored_range(starts)
        index = "blocks_by_window" if starts else "blocks_by_id"
        query = f"SELECT id FROM blocks INDEXED BY {index} WHERE {where} ORDER BY id"
        ids = [block_id for (block_id,) in self._sql.execute(query, bounds)]
        if len(ids) <= MOST_BLOCKS:
            known[times, starts] = ids
        return ids

    def _after(self, log: int, run: int, position: int) -> Iterator[LoggedSegment]:
        query = f"{_BLOCK} WHERE {_BY_POSITION} ORDER BY last"
        for row in self._sql.execute(query, (log, run, position)):
            yield from self._segments_of(row, 2, position)

    def _segments_of(self, row: Any, field: int, after: int) -> Iterator[LoggedSegment]:
        """Return a block's segments whose id (field 0) or last position (2) is past a number."""
        if not row[5]:
            return iter([RowBlock(*row[:5], *row[6:])])
        block = self._merged(row[0])
        return block.segments_from(bisect_right(block.directory[field], after))

    def _merged(self, block_id: int) -> ColumnBlock:
        query = "SELECT run, raw_size, header, data FROM blocks WHERE id = ?"
        block = self._open.pop(block_id, None)
        block = self._open[block_id] = block or ColumnBlock(
            *self._sql.execute(query, [block_id]).fetchone()
        )
        if len(self._open) > _OPEN_BLOCKS:
            del self._open[next(iter(self._open))]
        return block

    def _count(self, where: str, parameters: tuple[int, ...], field: int) -> int:
        """Count the records of some blocks, less those in the first that have been passed."""
        count = self._number(f"SELECT total(count) FROM blocks WHERE {where}", *parameters)
        query = f"SELECT id, is_merged FROM blocks WHERE {where} LIMIT 1"
        if count and (first := self._sql.execute(query, parameters).fetchone())[1]:
            directory = self._merged(first[0]).directory
            count -= sum(directory[3][: bisect_right(directory[field], parameters[-1])])
        return count

    def _number(self, query: str, *parameters: int) -> int:
        row = self._sql.execute(query, parameters).fetchone()
        return int(row[0] or 0) if row else 0
