"""Compaction of a table's log: of its old records, only each row's last version stays.

What stays keeps its position. A pass starts when the log has doubled, so each record is looked at
only a few times, and it goes on a step at a time, the faster the more is written to the log.
"""

from typing import Any

from tailrace.backends.local.logs import Needed, TopicLog
from tailrace.model.keys import key_of
from tailrace.model.positions import Marker, Segment
from tailrace.model.records import Record
from tailrace.state.logs import Outline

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


def _next_step(log: TopicLog, needed: Needed, floor_ms: int) -> tuple[list[Outline], bool]:
    """Return the next blocks, which are all of one run, and whether the pass ends with them."""
    blocks, taken = list[Outline](), 0
    for block in log.logs.oldest(log.id, log.reached or 0):
        if needed.includes(block) or block.appended_ms > floor_ms:
            break
        if taken >= _RECORDS_PER_STEP or (blocks and block.run != blocks[0].run):
            return blocks, False
        blocks.append(block)
        taken += block.count + 1
    return blocks, True


def _last_old_offsets(log: TopicLog, needed: Needed, floor_ms: int) -> dict[int, int]:
    """Return, for each partition, an offset up to which its records may be compacted."""
    blocks = log.logs.newest(log.id, needed.block, needed.position, floor_ms)
    records = (record for block in reversed(blocks) for record in block.read(log.source).records)
    return {record.partition: record.offset for record in records}


def _rewrite(log: TopicLog, blocks: list[Outline], old_offsets: dict[int, int]) -> None:
    after_id, last = log.reached or 0, blocks[-1]
    segments = [each.read(log.source) for each in log.logs.blocks(log.id, after_id, last.id)]
    records = _survivors(log, [record for each in segments for record in each.records], old_offsets)
    markers = _latest([marker for each in segments for marker in each.markers])
    log.logs.delete(log.id, after_id, last.id)
    for block in blocks:
        log.deduct(block)
    if records or markers:
        kept = Segment(segments[-1].arrival, records, markers)
        log.append(kept, last.appended_ms, last.run, [block.id for block in blocks])
    if len(records) < sum(block.count for block in blocks):
        log.compacted_through = max(log.compacted_through, last.last)
    log.reached = last.id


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
        for (key, window), record in latest.items()
        if (row := log.node.table.find(key, window)) is not None
        and (row.offset == record.offset or row.offset > old_offsets.get(row.partition, -1))
    ]


def _latest(markers: list[Marker]) -> list[Marker]:
    """Return the markers that no later one makes needless."""
    latest = {(marker.kind, marker.key): marker for marker in markers}
    closed = latest.get(("closed", None))
    kept = (
        m for m in latest.values() if not closed or m is closed or m.before_ms > closed.before_ms
    )
    return sorted(kept, key=lambda marker: marker.position)
