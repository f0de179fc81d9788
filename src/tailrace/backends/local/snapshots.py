"""What a pull query reads in a data folder: one commit, through a connection of its own.

SQLite's write-ahead log keeps that commit readable while the writer goes on, and neither waits for
the other. The log cannot be reused meanwhile, so it grows until the snapshot is closed.
"""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import partial

from tailrace.backends.local.block_logs import LogContext
from tailrace.backends.local.catalog import StoredCatalog
from tailrace.backends.local.closed_windows import ClosedWindows, archive_closed_windows
from tailrace.backends.local.logs import TopicLog
from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.topic_nodes import TopicNode
from tailrace.engine.backend import Batches, Snapshot
from tailrace.engine.tables import in_batches, keep_table, stored_records
from tailrace.model.scans import ScanRequest
from tailrace.model.sources import Source
from tailrace.state.backend import StateBackend
from tailrace.state.database import Database
from tailrace.state.entries import Entries
from tailrace.state.logs import Logs


def take_snapshot(
    folder: str, store: StoredCatalog, dataflow: Dataflow, requests: Sequence[ScanRequest]
) -> Snapshot:
    """Call it right after a commit. The snapshot's scans use nothing of the writer's."""
    with ExitStack() as opened:
        database = opened.enter_context(closing(Database(folder, read_only=True)))
        database.sql.execute("BEGIN")
        Logs(database).last_id()  # It is a transaction's first read that fixes what it sees.
        scans = []
        for request in requests:
            name = request.source.name
            log_id = store.log_of(name).id
            if request.reads_log:
                batches: Batches = Logs(database).search(log_id, request)
            else:
                node = dataflow.graph.nodes[name]
                entries = store.entries.for_snapshot(database.sql, f"source {log_id}")
                batches = _table_rows(database, entries, log_id, node.source, dataflow, request)
            scans.append(_explained(database, batches))
        return Snapshot(scans, opened.pop_all().close)


def _table_rows(
    database: Database,
    entries: Entries,
    log_id: int,
    source: Source,
    dataflow: Dataflow,
    request: ScanRequest,
) -> Batches:
    state = StateBackend(database, dataflow.budget, entries=entries)
    logs = LogContext(Logs(database), int)
    node = TopicNode(source, dataflow.context, partial(state.store, f"source {log_id}"))
    keep_table(node, bounded=False)
    if source.window:
        log = TopicLog(log_id, source, logs, state.store(f"log {log_id}", "log"))
        archive_closed_windows(node, log, logs)
    if isinstance(node.table, ClosedWindows):
        yield from node.table.scan(request)
    else:
        yield from in_batches(stored_records(node, request.keys, request.windows))


def _explained(database: Database, batches: Batches) -> Batches:
    with database.explained():
        yield from batches
