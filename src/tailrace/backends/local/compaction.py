"""Compaction of a table's log: of its old records, only each row's last version stays.

What stays keeps its position and its arrival. A pass starts when the log has doubled, so each
record is looked at only a few times. It goes on a step at a time, the faster the more is written to
the log.
"""

from typing import Any

from tailrace.backends.local.block_logs import Needed
from tailrace.backends.local.logs import TopicLog
from tailrace.backends.local.tails import FULL_BYTES
from tailrace.model.keys import key_of
from tailrace.model.positions import Marker, Segment
from tailrace.model.records import Record
from tailrace.state.blocks.outlines import Outline

_LOOKS_PER_RECORD = 3
_RECORDS_PER_STEP = 32_768
_MIN_TO_COMPACT = 1024


def compact(log: TopicLog, needed: Needed, lag_ms: int) -> None:
    """Compact some of the blocks that are older than `lag_ms`, and that no reader needs."""
    if log.reached is None and log.count + log.blocks < 2 * log.kept + _MIN_TO_COMPACT:
        return
    floor_ms, old_offsets = log.age_ms() - lag_ms, dict[int, int]()
    for _ in range(1 + _LOOKS_PER_RECORD * log.credit // _RECORDS_PER_STEP):
        blocks, is_last = _next_step(log, needed, floor_ms)
        if blocks:
            old_offsets = old_offsets or _last_old_offsets(log, needed, floor_ms)
            _rewrite(log, blocks, old_offsets)
        if is_last:
            if log.reached is not None:
                log.reached, log.kept = None, log.count + log.blocks
            break
    log.credit = 0


def drop_expired(log: TopicLog, needed: Needed, lag_ms: int, before_ms: int) -> None:
    """Compact a log that has each row once. Only the windows that start before a time can go."""
    for block in log.logs.outlines(log.id):
        is_kept = block.last_window is not None and block.last_window >= before_ms
        if is_kept or needed.includes(block) or block.appended_ms > log.age_ms() - lag_ms:
            break
        if block.id == log.logs.last_id(log.id):  # It says how far windows have closed.
            break
        log.remove([block])
        if block.count:
            log.compacted_through = max(log.compacted_through, block.last)


def _next_step(log: TopicLog, needed: Needed, floor_ms: int) -> tuple[list[Outline], bool]:
    """Return the next blocks, which are all of one run, and whether the pass ends with them."""
    blocks, taken = list[Outline](), 0
    raw_size = 0
    for block in log.logs.outlines(log.id, log.reached or 0):
        if needed.includes(block) or block.appended_ms > floor_ms:
            break
        taken, raw_size = taken + block.count + block.segments, raw_size + block.raw_size
        is_full = taken > _RECORDS_PER_STEP or raw_size > FULL_BYTES
        if blocks and (is_full or block.run != blocks[0].run):
            return blocks, False
        blocks.append(block)
    return blocks, True


def _last_old_offsets(log: TopicLog, needed: Needed, floor_ms: int) -> dict[int, int]:
    """Return, for each partition, an offset up to which its records may be compacted."""
    segments = log.logs.newest(log.id, needed.block, needed.position, floor_ms)
    records = (record for each in segments for record in each.read(log.source).records)
    return {record.partition: record.offset for record in records}


def _rewrite(log: TopicLog, blocks: list[Outline], old_offsets: dict[int, int]) -> None:
    segments = log.read(blocks, log.reached or 0)
    records = [record for each in segments.values() for record in each.records]
    markers = [marker for each in segments.values() for marker in each.markers]
    survivors = _survivors(log, records, old_offsets)
    staying, kept = set(map(id, [*survivors, *_latest(markers)])), {}
    for segment_id, each in segments.items():
        own = (
            [r for r in each.records if id(r) in staying],
            [m for m in each.markers if id(m) in staying],
        )
        if any(own):
            kept[segment_id] = Segment(each.arrival, *own)
    if len(blocks) > 1 or len(staying) < len(records) + len(markers):
        log.rewrite(blocks, kept)
    else:
        log.keep_unmerged(blocks[-1])
    if len(survivors) < len(records):
        log.compacted_through = max(log.compacted_through, blocks[-1].last)
    log.reached = blocks[-1].id


def _survivors(log: TopicLog, records: list[Record], old_offsets: dict[int, int]) -> list[Record]:
    """Return each row's last version, unless the row is gone or a later old version replaces it.

    If the version that replaces it is still young, it stays: it is what held until then.
    """
    assert log.node is not None and log.node.table is not None
    places = [at for at, column in enumerate(log.source.columns) if column.role == "key"]
    latest: dict[tuple[Any, Any], Record] = {}
    for record in records:
        row_key = key_of([record.values[at] for at in places]), record.window
        latest.pop(row_key, None)
        latest[row_key] = record
    return [
        record
        for record, row in zip(latest.values(), log.node.table.find_all(list(latest)), strict=True)
        if row is not None
        and (row.offset == record.offset or row.offset > old_offsets.get(row.partition, -1))
    ]


def _latest(markers: list[Marker]) -> list[Marker]:
    """Return the markers that no later one makes needless."""
    latest = {(marker.kind, marker.key): marker for marker in markers}
    closed = latest.get(("closed", None))
    return [
        m for m in latest.values() if not closed or m is closed or m.before_ms > closed.before_ms
    ]
