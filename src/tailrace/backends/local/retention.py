"""Deletes and compacts the old blocks of a data folder's logs, as far as no reader needs them."""

from tailrace.backends.local.block_logs import Needed
from tailrace.backends.local.catalog import StoredCatalog
from tailrace.backends.local.closed_windows import ClosedWindows
from tailrace.backends.local.compaction import compact, drop_expired
from tailrace.backends.local.logs import DERIVED_COMPACTION_LAG_MS, STREAM_RETENTION_MS
from tailrace.backends.local.readers import LogReaders
from tailrace.model.positions import LAST


def apply_retention(store: StoredCatalog, readers: LogReaders, last_committed: int) -> None:
    """What is being committed is kept, so that every push query has the time to read it."""
    topics = list(store.topics.values())
    streams = [log.source.keep_ms for log in topics if log.node and not log.source.is_table]
    # A query that starts from the oldest record of a stream needs all that has happened since.
    history_ms = (
        None if None in streams else max(filter(None, streams), default=STREAM_RETENTION_MS)
    )
    to_cut, to_compact = readers.needed(by_clients=False), readers.needed(by_clients=True)
    for name, steps in store.steps.items():
        steps.cut(Needed(to_cut.get(name, LAST), last_committed), history_ms)
    for log in topics:
        source, block = log.source, min(store.output_block(log.id), last_committed)
        position = to_cut.get(source.name, LAST) if log.node else LAST
        log.cut(Needed(position, block), source.keep_ms, source.retention.bytes)
        lag_ms = DERIVED_COMPACTION_LAG_MS if source.derived else history_ms
        if log.node and source.is_table and lag_ms is not None:
            needed, table = Needed(to_compact.get(source.name, LAST), block), log.node.table
            if isinstance(table, ClosedWindows) and table.is_in_log:
                drop_expired(log, needed, lag_ms, table.expired_before)
            else:
                compact(log, needed, lag_ms)
        if log.node and isinstance(log.node.table, ClosedWindows):
            log.node.table.archive.drop_before(log.node.table.expired_before)
        if log.node is None and not log.count:
            store.delete_log(log)
