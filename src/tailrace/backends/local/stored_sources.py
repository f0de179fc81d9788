"""The streams, tables and types of a data folder, each source with its log."""

from tailrace.backends.local import format_1
from tailrace.backends.local.archives import archive_id
from tailrace.backends.local.backfill import backfill
from tailrace.backends.local.block_logs import BlockLog
from tailrace.backends.local.catalog_entries import owner_of
from tailrace.backends.local.closed_windows import (
    ClosedWindows,
    archive_closed_windows,
)
from tailrace.backends.local.folder_state import FolderState
from tailrace.backends.local.logs import LogEntry, TopicLog
from tailrace.dataflow.topic_nodes import TopicNode
from tailrace.engine.backend import DiskUsage
from tailrace.engine.tables import close_node, open_node
from tailrace.model.errors import Span
from tailrace.model.positions import LAST
from tailrace.model.sources import Source
from tailrace.model.types import SqlType


class StoredSources(FolderState):
    """The part of `StoredCatalog` that keeps no query."""

    topics: dict[int, TopicLog]

    def check_source(self, source: Source, span: Span) -> Source:
        if source.name in self._catalog.sources:
            self._dataflow.compile()  # This loads the state that a replacement takes over.
        return source

    def add_source(self, source: Source) -> TopicNode:
        earlier = [log for log in self.topics.values() if log.source.topic == source.topic]
        log = self._open_log(max(self.topics, default=0) + 1, source)
        node, self._log_entries[log.id] = self._attach(log), LogEntry(source)
        if earlier and not source.derived:
            self.touch_all()
            for copied in backfill(self._dataflow, self.logs, self.state, earlier, node):
                self.delete_log(copied)
        return node

    def replace_source(self, old: Source, new: Source) -> None:
        log, node = self._topic_of(new.name), self._dataflow.graph.nodes[new.name]
        log.redefine(new)
        self._log_entries[log.id] = LogEntry(new)
        self.touch_all()
        if isinstance(node.table, ClosedWindows) and new.retention != old.retention:
            node.table.keep_apart()
        if new.deduplication != old.deduplication:  # What the old rule saw means nothing now.
            self.state.discard(f"source {log.id}", "repeats")
            node.deduplicator = None
            node.redefine(new)

    def drop_source(self, source: Source, *, deletes_topic: bool) -> None:
        log = self._topic_of(source.name)
        for output, offset in list(self.output_blocks.items()):
            if log.id in offset.blocks:
                del self.output_blocks[output]
        self.metadata.pop(("ended inserts", source.name), None)
        close_node(self._dataflow, self._catalog, source.name)
        self.state.discard(f"source {log.id}")
        self.logs.delete(archive_id(log.id), 0, LAST)
        log.is_archive = False
        log.node, self._log_entries[log.id] = None, LogEntry(log.source, is_dropped=True)
        for each in list(self.topics.values()):
            is_unused = each.node is None and each.source.topic == source.topic
            if is_unused and (deletes_topic or not each.count):
                self.delete_log(each)

    def put_type(self, name: str, type_: SqlType | None) -> None:
        if type_ is None:
            del self._types[name]
        else:
            self._types[name] = type_

    def log_of(self, name: str) -> BlockLog:
        return self.steps.get(name) or self._topic_of(name)

    def delete_log(self, log: TopicLog) -> None:
        self.logs.delete(log.id, 0, self.last_block)
        self.state.discard(f"log {log.id}")
        del self.topics[log.id], self._log_entries[log.id]

    def merge_tails(self, fewest_records: int) -> None:
        """Make columns of the rows that this connection has written, where there are many."""
        for log in self.topics.values():
            log.merge_youngest(fewest_records)
            if log.node and isinstance(log.node.table, ClosedWindows):
                log.node.table.archive.merge_youngest(fewest_records)
        self.touch_all()

    def disk_usage(self, name: str) -> DiskUsage:
        log = self._topic_of(name)
        table, owners = log.node and log.node.table, self._dataflow.graph.writers(name)
        archived = table.archive.size if isinstance(table, ClosedWindows) else 0
        state = (self.entries.stored_bytes(owner_of(running)) for running in owners)
        rows = archived + self.entries.stored_bytes(f"source {log.id}")
        return DiskUsage(log.count, log.size, rows, sum(state))

    def state_sizes(self) -> dict[tuple[str, str], int]:
        sizes, logs = self.entries.counts(), (log for log in self.topics.values() if log.node)
        owners = {("query", q.id): owner_of(q) for q in self._dataflow.graph.queries.values()}
        owners |= {("source", log.source.name): f"source {log.id}" for log in logs}
        return {label: sizes.get(owner, 0) for label, owner in owners.items()}

    def _load_sources(self) -> None:
        self.topics = {}
        self._catalog.sources, self._catalog.types = {}, dict(self._types.items())
        for log_id, entry in sorted(self._log_entries.items()):
            log = self._open_log(log_id, entry.source)
            if not entry.is_dropped:
                self._attach(log)
        if format_1.has_old_logs(self._database.sql):
            format_1.convert_logs(self._database.sql, self.topics.values())
            self.touch_all()
            self.save()
            self._database.commit()
            self._database.give_back_space()

    def _topic_of(self, name: str) -> TopicLog:
        log = self._dataflow.graph.nodes[name].log
        assert isinstance(log, TopicLog)
        return log

    def _open_log(self, log_id: int, source: Source) -> TopicLog:
        store = self.state.store(f"log {log_id}", "log")
        self.topics[log_id] = TopicLog(log_id, source, self._log_context, store)
        return self.topics[log_id]

    def _attach(self, log: TopicLog) -> TopicNode:
        stores = self._stores(f"source {log.id}")
        node = open_node(self._dataflow, self._catalog, log.source, stores, keeps_table=True)
        log.attach(node)
        archive_closed_windows(node, log, self._log_context)
        return node
