"""Brings the logs of a format 1 folder to the current format.

Opening the file has only renamed their table. They are converted here, where their sources are
known, in the transaction that drops that table. If that is killed, the next start does it again.
"""

from collections.abc import Iterable
from sqlite3 import Connection

from tailrace.backends.local.closed_windows import ClosedWindows
from tailrace.backends.local.logs import TopicLog
from tailrace.model.flat_records import FlatRecords, FlatSegment
from tailrace.model.positions import Arrival, Marker
from tailrace.state.blocks.rows import decode_records
from tailrace.state.values import unpack

# Format 1 had no positions. Its block with id N gets those from N times this, one for each record.
_POSITIONS_PER_BLOCK = 2**13


def last_position_of(block_id: int) -> int:
    return (block_id + 1) * _POSITIONS_PER_BLOCK - 1


def has_old_logs(sql: Connection) -> bool:
    query = "SELECT 1 FROM sqlite_master WHERE name = 'format_1_blocks'"
    return sql.execute(query).fetchone() is not None


def old_progress(sql: Connection, last_block: int) -> list[int]:
    """Return the last position, and the three clocks at the time of the last block."""
    row = sql.execute("SELECT appended_ms FROM format_1_blocks ORDER BY id DESC").fetchone()
    return [last_position_of(last_block), *(3 * row if row else ())]


def convert_logs(sql: Connection, logs: Iterable[TopicLog]) -> None:
    for log in logs:
        _convert(sql, log)
    sql.execute("DELETE FROM format_1_blocks")  # Unlike DROP, this begins a transaction.
    sql.execute("DROP TABLE format_1_blocks")


def _convert(sql: Connection, log: TopicLog) -> None:
    query = (
        "SELECT id, appended_ms, clock_ms, header, records FROM format_1_blocks"
        " WHERE log = ? ORDER BY id"
    )
    log.size = log.count = log.blocks = 0
    table = log.node and log.node.table
    if log.reached is not None:  # The pass of compaction starts again.
        log.reached, log.kept = None, 0
    for block_id, appended_ms, clock_ms, header, data in sql.execute(query, [log.id]):
        names, is_packed, before_ms, by_key = unpack(header)
        records = decode_records(data, names, log.source, is_packed=is_packed)
        first = block_id * _POSITIONS_PER_BLOCK
        for position, record in enumerate(records, first):
            record.position = (position,)
        at = (first + len(records),)
        markers = [Marker(at, "key closed", time_ms, key) for key, time_ms in by_key]
        if before_ms is not None:
            markers.append(Marker(at, "closed", before_ms))
            if isinstance(table, ClosedWindows):
                table.close(before_ms)
        # It did not cap stream time at the clock either, so its records count as a file's.
        arrival = Arrival(clock_ms, clock_ms, clock_ms, is_live=False)
        if records or markers:
            segment = FlatSegment(arrival, FlatRecords.of(records), markers)
            log.append(segment, appended_ms, own_id=block_id)
    log.merge_youngest()
