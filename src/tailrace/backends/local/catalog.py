"""The catalog of a data folder: each change to a source, a type or a query is also stored.

`load` builds all that is in memory from what is stored, at the start and after a rollback.
"""

from collections.abc import Callable, Iterable
from copy import deepcopy
from functools import partial
from itertools import count
from typing import Any

from msgspec import Struct, field, msgpack

from tailrace.backends.local import format_1
from tailrace.backends.local.archives import archive_id, writes_rows_once
from tailrace.backends.local.backfill import backfill
from tailrace.backends.local.block_logs import BlockLog, LogContext
from tailrace.backends.local.clocks import FolderClocks
from tailrace.backends.local.closed_windows import (
    ClosedWindows,
    archive_closed_windows,
)
from tailrace.backends.local.logs import LogEntry, StepLog, TopicLog
from tailrace.backends.local.starts import Start, first_offset
from tailrace.backends.local.stored_input import LoggedInput
from tailrace.dataflow.catch_up import detach, has_passed, logs_read_by
from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.graph import Graph, RunningQuery, StoreFactory, TopicNode
from tailrace.engine.backend import DiskUsage, Metadata, Result
from tailrace.engine.stored_queries import StoredQuery, replan
from tailrace.engine.tables import close_node, open_node
from tailrace.functions.registry import Functions
from tailrace.model.errors import Span, UsageError
from tailrace.model.positions import FINISHES, LAST, TICKS, ReadOffset
from tailrace.model.sources import Source
from tailrace.model.types import SqlType
from tailrace.operators.state_store import Map, Serde
from tailrace.plan.builders import select_all
from tailrace.plan.catalog import Catalog
from tailrace.state.backend import StateBackend
from tailrace.state.database import Database
from tailrace.state.journaled_entries import JournaledEntries
from tailrace.state.logs import Logs

OUTPUT_PREFIX = "output "

_ROWS_PER_OPENING = 2**40
_STEP_LOGS = {TICKS: -1, FINISHES: -2}
_STEP_OWNERS = {f"log {log_id}" for log_id in _STEP_LOGS.values()}


class BlockOffset(Struct):
    """How far an output has read. In format 1, a query that was behind had one too."""

    blocks: dict[int, int]  # For each log, the last block that was read.
    start_ms: int = 0
    history_through: int = 0


class _QueryEntry(Struct):
    number: int  # Queries take a row in the order that they were started in.
    stored: StoredQuery = field(name="recipe")
    sink: str
    fills_own_source: bool
    paused: bool = False
    error: str | None = None
    offset: ReadOffset | None = None
    start: Start | None = None


class _UnplannedQuery(RunningQuery):
    """A stored query that needs a function which is gone. It can be ended, but is never run."""

    def __init__(self, query_id: str, entry: _QueryEntry, sink: TopicNode) -> None:
        own = entry.fills_own_source
        super().__init__(query_id, select_all(sink.source), sink, fills_own_source=own)
        self.number, self.offset = entry.number, entry.offset
        self.paused, self.error = entry.paused, entry.error
        self._reads = [each.name for each in entry.stored.sources if each.name != entry.sink]

    @property
    def source_names(self) -> list[str]:
        return self._reads


class StoredCatalog:
    """The sources with their logs, the types, and the queries with their state stores."""

    metadata: Metadata
    script_history: Metadata
    output_blocks: Map  # Of the outputs that are bound. Logs keep the blocks that these lack.
    topics: dict[int, TopicLog]

    def __init__(self, database: Database, dataflow: Dataflow, catalog: Catalog) -> None:
        self.logs = Logs(database)
        self.state = StateBackend(database, dataflow.budget)
        self.has_unplanned = False
        self.steps: dict[str, StepLog] = {}
        self.push_offsets: dict[str, ReadOffset] = {}
        self._clocks = FolderClocks(dataflow.clock)
        self._database, self._dataflow, self._catalog = database, dataflow, catalog
        self._opening = self._saved_turns = 0
        # If no turn of the whole graph has run since the last save, only these owners have changed.
        self._touched: set[str] = set()
        dataflow.on_part = self._note_part

    @property
    def last_block(self) -> int:
        return self.logs.last_id()

    def load(self, functions: Functions, *, allows_unplanned: bool) -> None:
        dataflow, self.has_unplanned = self._dataflow, False
        dataflow.graph = Graph(dataflow.context, bounded=False)
        dataflow.graph.keeps_order = True
        dataflow.changed()
        self.state.close()
        self.entries = JournaledEntries(self._database.sql, dataflow.budget.sort_bytes)
        self.state = StateBackend(self._database, dataflow.budget, entries=self.entries)
        self.topics = {}
        self.logs.release()
        self._log_context = LogContext(self.logs, self._clocks.age_ms, dataflow.is_hurried)
        store = self.state.store("engine", "catalog")
        whole = partial(store.map, in_place=False, resident=True)
        self._types = whole("types", serde=_typed(SqlType))
        self._log_entries = whole("logs", serde=_typed(LogEntry))
        self._queries = whole("queries", serde=_typed(_QueryEntry))
        self._counters = whole("counters")
        self.output_blocks = whole("positions", serde=_typed(BlockOffset))
        self.metadata = self.script_history = store.map("notes", in_place=False)
        self.alert_store = self.state.store("engine", "alerts")
        self._resume_counting()
        self._touched = set()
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
        for query_id, entry in sorted(self._queries.items(), key=lambda item: item[1].number):
            dataflow.graph.queries[query_id] = self._revive(
                query_id, entry, functions, allows_unplanned
            )
        numbers = (entry.number for entry in self._queries.values())
        dataflow.graph.last_number = max([self._counters.get("last number", 0), *numbers])

    def save(self) -> None:
        """Write what has changed. Opening is no change, so a full disk can still be read."""
        state, sql = self.state, self._database.sql
        owners = self._touched if self._dataflow.turns == self._saved_turns else None
        if not (owners is None or owners or state.changed or sql.in_transaction):
            return
        self._saved_turns, self._touched = self._dataflow.turns, set()
        state.collect(None if owners is None else owners | _STEP_OWNERS)
        state.write()
        if sql.in_transaction:
            if sum(steps.write() for steps in self.steps.values()):
                state.collect(_STEP_OWNERS)
            if self._counters.get("openings") != self._opening:
                self._counters["openings"] = self._opening
            self._counters["progress"] = [self._dataflow.context.position, *self._clocks.saved()]
            state.write()

    def touch_all(self) -> None:
        """Have the next save look at every state store. Call it after a change outside a turn."""
        self._saved_turns = -LAST

    def refresh(self) -> None:
        pass

    def change(self, work: Callable[[], Result]) -> Result:
        return work()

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

    def next_query_number(self) -> int:
        number: int = self._counters.get("queries", 0)
        self._counters["queries"] = number + 1
        return number

    def add_query(self, running: RunningQuery, stored: StoredQuery, start_ms: int | None) -> None:
        """It starts out behind, and becomes live when it has read the logs."""
        graph, logs, sink = self._dataflow.graph, self.topics_read_by(running), running.sink
        assert isinstance(sink, TopicNode)
        continues = {} if running.fills_own_source else self._take_ended(sink.source.name, logs)
        offset = running.offset = first_offset(
            graph,
            running,
            logs,
            self.last_block,
            start_ms,
            reads_tables=sink.source.alert is None,
            continues=continues,
        )
        starts = (offset.positions[name] for name, log in logs.items() if not log.source.is_table)
        if (start := min(starts, default=0)) < graph.context.position:
            names = {node.source.name for node in graph.on_topic(sink.source.topic)}
            is_pushed = any(names & at.positions.keys() for at in self.push_offsets.values())
            offset.keeps_positions = not (is_pushed or has_passed(graph, sink, start))
        if isinstance(table := sink.table, ClosedWindows):
            is_new = not self._topic_of(sink.source.name).last_position
            if is_new and writes_rows_once(graph, running):
                table.keep_in_log()
            else:
                table.keep_apart()
            self._note_part(0, (), [sink])
        self._counters["last number"] = running.number
        cuts = {name: log.cut_through for name, log in logs.items()}
        self._put_query(running, stored, Start(deepcopy(offset), cuts))
        self.pause(running)

    def stored_input(self, running: RunningQuery) -> LoggedInput:
        start, position = self._queries[running.id].start, self._dataflow.context.position
        logs = self.topics_read_by(running)
        return LoggedInput(self.state, self.log_of, logs, running, _owner(running), start, position)

    def replace_query(self, running: RunningQuery, stored: StoredQuery) -> None:
        for name in self.state.names(_owner(running)):
            if name.partition(":")[0] not in running.step_ids.values():
                self.state.discard(_owner(running), name)
        self._put_query(running, stored, self._queries[running.id].start)

    def drop_query(self, running: RunningQuery) -> None:
        if isinstance(running.sink, TopicNode) and not running.fills_own_source:
            key, now = ("ended inserts", running.sink.source.name), self._dataflow.context.position
            reached = running.offset.positions if running.offset else {}
            logs = self.topics_read_by(running).items()
            streams = {log.id: reached.get(n, now) for n, log in logs if not log.source.is_table}
            self.metadata[key] = [*self.metadata.get(key, ()), streams]
        self.state.discard(_owner(running))
        del self._queries[running.id]

    def pause(self, running: RunningQuery) -> None:
        for each in {running, *detach(self._dataflow, running)}:
            self.save_query(each)

    def resume(self, running: RunningQuery) -> None:
        self.save_query(running)

    def save_query(self, running: RunningQuery) -> None:
        entry = self._queries[running.id]
        entry.paused, entry.error, entry.offset = running.paused, running.error, running.offset
        self._queries[running.id] = entry

    def log_of(self, name: str) -> BlockLog:
        return self.steps.get(name) or self._topic_of(name)

    def topics_read_by(self, running: RunningQuery) -> dict[str, TopicLog]:
        return {name: self._topic_of(name) for name in running.source_names}

    def lag(self, offset: ReadOffset) -> int:
        return sum(self.log_of(name).count_after(at) for name, at in offset.positions.items())

    def output_block(self, log_id: int) -> int:
        """Return the block of a log after which some output has yet to read it."""
        return min(
            (at.blocks.get(log_id, LAST) for at in self.output_blocks.values()), default=LAST
        )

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
        state = (self.entries.stored_bytes(_owner(running)) for running in owners)
        rows = archived + self.entries.stored_bytes(f"source {log.id}")
        return DiskUsage(log.count, log.size, rows, sum(state))

    def state_sizes(self) -> dict[tuple[str, str], int]:
        sizes, logs = self.entries.counts(), (log for log in self.topics.values() if log.node)
        owners = {("query", q.id): _owner(q) for q in self._dataflow.graph.queries.values()}
        owners |= {("source", log.source.name): f"source {log.id}" for log in logs}
        return {label: sizes.get(owner, 0) for label, owner in owners.items()}

    def _revive(
        self, query_id: str, entry: _QueryEntry, functions: Functions, allows_unplanned: bool
    ) -> RunningQuery:
        sink = self._dataflow.graph.nodes[entry.sink]
        try:
            query = replan(query_id, entry.stored, functions)
        except UsageError:
            if not allows_unplanned:
                raise
            self.has_unplanned = True
            return _UnplannedQuery(query_id, entry, sink)
        running = RunningQuery(query_id, query, sink, fills_own_source=entry.fills_own_source)
        running.text, running.paused, running.error = entry.stored.text, entry.paused, entry.error
        running.number, running.offset = entry.number, entry.offset or self._of_format_1(running)
        running.stores, running.gaps = self._stores(_owner(running)), entry.stored.gaps
        return running

    def _of_format_1(self, running: RunningQuery) -> ReadOffset | None:
        """Return the offset of a query that was behind. The queries after it had not waited."""
        if (old := self.output_blocks.pop(running.id, None)) is None:
            return None
        logs, entry = self.topics_read_by(running), self._queries[running.id]
        positions = dict.fromkeys(logs_read_by(running), 0)
        positions |= {
            name: format_1.last_position_of(old.blocks[log.id]) for name, log in logs.items()
        }
        entry.offset = ReadOffset(
            positions, old.history_through, old.start_ms, keeps_positions=False
        )
        self._queries[running.id] = entry
        offset: ReadOffset = entry.offset
        return offset

    def _resume_counting(self) -> None:
        """Positions never go back, not even after a rollback, as push queries outlive one."""
        context, progress = self._dataflow.context, self._counters.get("progress")
        if progress is None and (last_block := self.last_block):  # It is of format 1.
            progress = format_1.old_progress(self._database.sql, last_block)
        context.position = max(context.position, progress[0] if progress else 0)
        self._clocks.resume(progress and progress[1:])
        # Rows are numbered in order of arrival, across restarts too.
        self._opening = self._counters.get("openings", 0) + 1
        context.sequence = count(self._opening * _ROWS_PER_OPENING)
        for name, log_id in _STEP_LOGS.items():
            store, old = self.state.store(f"log {log_id}", "log"), self.steps.get(name)
            self.steps[name] = StepLog(log_id, self._log_context, store)
            if old is not None:
                self.steps[name].take_over(old)

    def _take_ended(self, target: str, logs: dict[str, TopicLog]) -> dict[str, int]:
        """Return where an INSERT INTO of the same target and streams has stopped, if one has."""
        ended = self.metadata.get(("ended inserts", target), [])
        names = {log.id: name for name, log in logs.items()}
        for streams in ended:
            if streams.keys() & names.keys():
                self.metadata["ended inserts", target] = [e for e in ended if e is not streams]
                return {names[log_id]: at for log_id, at in streams.items() if log_id in names}
        return {}

    def _put_query(self, running: RunningQuery, stored: StoredQuery, start: Start | None) -> None:
        assert isinstance(running.sink, TopicNode)
        running.stores = self._stores(_owner(running))
        sink, own = running.sink.source.name, running.fills_own_source
        self._queries[running.id] = _QueryEntry(running.number, stored, sink, own, start=start)
        self.save_query(running)

    def _note_part(
        self, turns: int, queries: Iterable[RunningQuery], nodes: Iterable[TopicNode]
    ) -> None:
        self._saved_turns += turns
        ids = [self._topic_of(node.source.name).id for node in nodes]
        self._touched.update(map(_owner, queries))
        self._touched.update(f"{kind} {log_id}" for log_id in ids for kind in ("log", "source"))

    def _topic_of(self, name: str) -> TopicLog:
        log = self._dataflow.graph.nodes[name].log
        assert isinstance(log, TopicLog)
        return log

    def _stores(self, owner: str) -> StoreFactory:
        return partial(self.state.store, owner)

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


def _typed(type_: Any) -> Serde:
    return Serde(msgpack.encode, lambda key, data: msgpack.decode(data, type=type_))


def _owner(running: RunningQuery) -> str:
    return f"query {running.id}"
