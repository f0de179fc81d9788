"""The catalog of a data folder: each change to a source, a type or a query is also stored.

`load` builds all that is in memory from what is stored, at the start and after a rollback.
"""

from collections.abc import Callable, Iterable
from copy import deepcopy

from tailrace.backends.local import format_1
from tailrace.backends.local.archives import writes_rows_once
from tailrace.backends.local.catalog_entries import (
    QueryEntry,
    UnplannedQuery,
    owner_of,
)
from tailrace.backends.local.closed_windows import (
    ClosedWindows,
)
from tailrace.backends.local.logs import TopicLog
from tailrace.backends.local.starts import Start, first_offset
from tailrace.backends.local.stored_input import LoggedInput
from tailrace.backends.local.stored_sources import StoredSources
from tailrace.dataflow.catch_up import detach, has_passed, logs_read_by
from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.graph import Graph
from tailrace.dataflow.running_queries import RunningQuery
from tailrace.dataflow.topic_nodes import TopicNode
from tailrace.engine.backend import Result
from tailrace.engine.stored_queries import StoredQuery, replan
from tailrace.functions.registry import Functions
from tailrace.model.errors import UsageError
from tailrace.model.positions import ReadOffset
from tailrace.plan.catalog import Catalog
from tailrace.state.database import Database

OUTPUT_PREFIX = "output "


class StoredCatalog(StoredSources):
    """Adds to the sources the queries, with their state stores and their offsets."""

    def __init__(self, database: Database, dataflow: Dataflow, catalog: Catalog) -> None:
        super().__init__(database, dataflow, catalog)
        self.has_unplanned = False
        self.push_offsets: dict[str, ReadOffset] = {}
        dataflow.on_part = self._note_part

    def load(self, functions: Functions, *, allows_unplanned: bool) -> None:
        dataflow, self.has_unplanned = self._dataflow, False
        dataflow.graph = Graph(dataflow.context, bounded=False)
        dataflow.graph.keeps_order = True
        dataflow.changed()
        self._load_state()
        self._load_sources()
        for query_id, entry in sorted(self._queries.items(), key=lambda item: item[1].number):
            dataflow.graph.queries[query_id] = self._revive(
                query_id, entry, functions, allows_unplanned
            )
        numbers = (entry.number for entry in self._queries.values())
        dataflow.graph.last_number = max([self._counters.get("last number", 0), *numbers])

    def refresh(self) -> None:
        pass

    def change(self, work: Callable[[], Result]) -> Result:
        return work()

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

    def stored_query(self, running: RunningQuery) -> StoredQuery:
        stored: StoredQuery = self._queries[running.id].stored
        return stored

    def stored_input(self, running: RunningQuery) -> LoggedInput:
        start, position = self._queries[running.id].start, self._dataflow.context.position
        logs = self.topics_read_by(running)
        return LoggedInput(
            self.state, self.log_of, logs, running, owner_of(running), start, position
        )

    def replace_query(self, running: RunningQuery, stored: StoredQuery) -> None:
        for name in self.state.names(owner_of(running)):
            if name.partition(":")[0] not in running.step_ids.values():
                self.state.discard(owner_of(running), name)
        self._put_query(running, stored, self._queries[running.id].start)

    def drop_query(self, running: RunningQuery) -> None:
        if isinstance(running.sink, TopicNode) and not running.fills_own_source:
            key, now = ("ended inserts", running.sink.source.name), self._dataflow.context.position
            reached = running.offset.positions if running.offset else {}
            logs = self.topics_read_by(running).items()
            streams = {log.id: reached.get(n, now) for n, log in logs if not log.source.is_table}
            self.metadata[key] = [*self.metadata.get(key, ()), streams]
        self.state.discard(owner_of(running))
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

    def topics_read_by(self, running: RunningQuery) -> dict[str, TopicLog]:
        return {name: self._topic_of(name) for name in running.source_names}

    def lag(self, offset: ReadOffset) -> int:
        return sum(self.log_of(name).count_after(at) for name, at in offset.positions.items())

    def _revive(
        self, query_id: str, entry: QueryEntry, functions: Functions, allows_unplanned: bool
    ) -> RunningQuery:
        sink = self._dataflow.graph.nodes[entry.sink]
        try:
            query = replan(query_id, entry.stored, functions)
        except UsageError:
            if not allows_unplanned:
                raise
            self.has_unplanned = True
            return UnplannedQuery(query_id, entry, sink)
        running = RunningQuery(query_id, query, sink, fills_own_source=entry.fills_own_source)
        running.text, running.paused, running.error = entry.stored.text, entry.paused, entry.error
        running.number, running.offset = entry.number, entry.offset or self._of_format_1(running)
        running.stores, running.gaps = self._stores(owner_of(running)), entry.stored.gaps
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
        running.stores = self._stores(owner_of(running))
        sink, own = running.sink.source.name, running.fills_own_source
        self._queries[running.id] = QueryEntry(running.number, stored, sink, own, start=start)
        self.save_query(running)

    def _note_part(
        self, turns: int, queries: Iterable[RunningQuery], nodes: Iterable[TopicNode]
    ) -> None:
        self._saved_turns += turns
        ids = [self._topic_of(node.source.name).id for node in nodes]
        self._touched.update(map(owner_of, queries))
        self._touched.update(f"{kind} {log_id}" for log_id in ids for kind in ("log", "source"))
