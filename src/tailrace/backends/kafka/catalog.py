"""The catalog on Kafka, which a statement changes for every server.

A statement is carried out on this server's own copy, which checks it. What it has changed then
becomes a command, and the copy is made again from the commands. The queries in the copy never take
a row: they are there to be listed, and to be planned against.
"""

from collections import ChainMap
from collections.abc import Callable
from re import sub
from secrets import token_hex
from time import monotonic
from typing import Any

from msgspec.structs import replace

from tailrace.backends.kafka import topics
from tailrace.backends.kafka.commands import Command, Commands, QueryEntry, changes
from tailrace.backends.kafka.merges import needs_merge
from tailrace.backends.kafka.stages import cut, waiting_for_children, with_merge
from tailrace.backends.kafka.tasks import Topology
from tailrace.compile.windows import grace_ms
from tailrace.connectors.kafka.broker import Broker
from tailrace.connectors.kafka.writer import Writer
from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.graph import RunningQuery, TopicNode
from tailrace.dataflow.processing_log import PROCESSING_LOG
from tailrace.engine.backend import Metadata, Result
from tailrace.engine.stored_queries import StoredQuery, replan
from tailrace.engine.tables import close_node, open_node
from tailrace.engine.upgrades import call_identity
from tailrace.functions.registry import Functions
from tailrace.model.errors import AnalysisError, Span
from tailrace.model.sources import Source
from tailrace.model.types import SqlType
from tailrace.plan.catalog import Catalog
from tailrace.plan.steps import Aggregate, Query, all_steps, scans

_DELETE_AFTER_SECONDS = 3  # By then, the other servers have stopped the query too.


class SharedCatalog:
    """Keeps a server's catalog and graph in step with the command topic."""

    def __init__(
        self,
        broker: Broker,
        service_id: str,
        dataflow: Dataflow,
        catalog: Catalog,
        on_load: Callable[[], None],
    ) -> None:
        self.commands = Commands(broker, Writer(broker), f"_tailrace-{service_id}-commands")
        self._broker, self._service_id, self._on_load = broker, service_id, on_load
        self._dataflow, self._graph, self._catalog = dataflow, dataflow.graph, catalog
        self._functions = Functions()  # Those that stored queries are planned with.
        self._loaded = -1  # How many commands the copy shows.
        self._queries_started = 0
        self._entries: dict[str, QueryEntry] = {}
        self._plans: dict[str, tuple[StoredQuery, Query]] = {}
        self._unused: list[tuple[float, list[str]]] = []  # Topics, and when to delete them.
        # What the change in hand has done, apart from the catalog and the graph.
        self._is_changing = False
        self._new_history: dict[Any, Any] = {}
        self._deleted: list[Source] = []

    @property
    def script_history(self) -> Metadata:
        return ChainMap(self._new_history, self.commands.script_history)

    def poll(self, functions: Functions) -> None:
        """Take in the commands that have already arrived."""
        self._functions = functions
        self.commands.poll()
        self._load()

    def refresh(self) -> None:
        self.commands.catch_up()
        self._load()

    def change(self, work: Callable[[], Result]) -> Result:
        if self._is_changing:
            return work()
        while True:
            self.refresh()
            try:
                self._is_changing = True
                result = work()
                if self._publish():
                    return result
            finally:
                self._is_changing, self._loaded, self._new_history = False, -1, {}
                self._deleted.clear()
                self._load()

    def check_source(self, source: Source, span: Span) -> Source:
        if source.name == PROCESSING_LOG and not source.partitions_known:
            topic = f"{self._service_id}_tailrace_processing_log"
            source = replace(source, topic=topic, partitions_known=True)
        return topics.on_its_topic(source, self._broker.topics(), span)

    def add_source(self, source: Source) -> TopicNode:
        return open_node(self._dataflow, self._catalog, source, keeps_table=False)

    def replace_source(self, old: Source, new: Source) -> None:
        """The command is made by comparing the catalog with what it was."""

    def drop_source(self, source: Source, *, deletes_topic: bool) -> None:
        close_node(self._dataflow, self._catalog, source.name)
        if deletes_topic and not self._graph.on_topic(source.topic):
            self._deleted.append(source)

    def put_type(self, name: str, type_: SqlType | None) -> None:
        """The command is made by comparing the catalog with what it was."""

    def next_query_number(self) -> int:
        self._queries_started += 1
        return self._queries_started - 1

    def add_query(self, running: RunningQuery, stored: StoredQuery, start_ms: int | None) -> None:
        assert isinstance(running.sink, TopicNode)
        sink, starts = running.sink.source, {}
        for source in (scan.source for scan in scans(running.query.root)):
            places = topics.places_of(source)
            found = self._broker.starts(places, 0 if source.is_table else start_ms)
            starts[source.name] = [found[place] for place in places]
        name = sub(r"[^\w.-]", "_", running.id.encode("ascii", "replace").decode())[:100]
        self._entries[running.id] = QueryEntry(
            f"_tailrace-{self._service_id}-{name}-{token_hex(4)}",
            stored,
            sink,
            running.fills_own_source,
            starts,
            self.child_grace_ms(running.query),
            needs_merge(cut(running.query)[-1], sink, self._broker),
        )

    def replace_query(self, running: RunningQuery, stored: StoredQuery) -> None:
        assert isinstance(running.sink, TopicNode)
        _check_replacement(self._plans[running.id][1], running.query, running.query.span)
        entry = self._entries[running.id]
        self._entries[running.id] = replace(entry, stored=stored, sink=running.sink.source)

    def drop_query(self, running: RunningQuery) -> None:
        del self._entries[running.id]

    def pause(self, running: RunningQuery) -> None:
        self._entries[running.id] = replace(self._entries[running.id], paused=True)

    def resume(self, running: RunningQuery) -> None:
        entry = self._entries[running.id]
        self._entries[running.id] = replace(entry, paused=False, resumes=entry.resumes + 1)

    def delete_unused_topics(self, *, at_once: bool = False) -> None:
        while self._unused and (at_once or self._unused[0][0] <= monotonic()):
            self._broker.delete(self._unused.pop(0)[1])

    def topology(self, query_id: str) -> Topology:
        return _topology(self._entries[query_id], self._graph.queries[query_id].query)

    def child_grace_ms(self, query: Query) -> int:
        """Return how long the rows of a query's first source change after their window's end."""
        scan = scans(query.root)[0]
        if scan.source.window is None:
            return 0
        origin = self._graph.origin(scan)
        if origin is not None and origin.emit_final:
            return 0
        owner = origin and self._graph.owner(origin)
        entry = self._entries.get(owner.id) if owner else None
        if entry and origin and origin.input.is_table:
            return (scan.source.window.grace_ms or 0) + entry.child_grace_ms
        return grace_ms(scan.source.window, final=False, bounded=False)

    def _load(self) -> None:
        """Make the copy show the commands that have been read."""
        commands, graph = self.commands, self._graph
        if self._loaded == commands.count or self._is_changing:
            return
        self._plans = {name: self._planned(name, e.stored) for name, e in commands.queries.items()}
        self._catalog.sources, self._catalog.types = dict(commands.sources), dict(commands.types)
        kept = {n: c for n, c in graph.nodes.items() if c.source == commands.sources.get(n)}
        graph.nodes = {
            name: kept.get(name) or TopicNode(source, self._dataflow.context)
            for name, source in commands.sources.items()
        }
        self._entries, graph.queries = dict(commands.queries), {}
        for name, entry in commands.queries.items():
            sink, own = graph.nodes[entry.sink.name], entry.fills_own_source
            running = RunningQuery(name, self._plans[name][1], sink, fills_own_source=own)
            graph.queries[name] = running
            running.text, running.paused = entry.stored.text, entry.paused
        self._queries_started, self._loaded = commands.next_query_number, commands.count
        self._dataflow.changed()
        self._on_load()

    def _planned(self, query_id: str, stored: StoredQuery) -> tuple[StoredQuery, Query]:
        known = self._plans.get(query_id)
        if known is not None and known[0] == stored:
            return known
        return stored, replan(query_id, stored, self._functions)

    def _publish(self) -> bool:
        """Make the change in hand count for all servers, or return False if another was first."""
        commands, broker = self.commands, self._broker
        command = Command(
            self._loaded,
            token_hex(8),
            self._queries_started,
            changes(commands.sources, self._catalog.sources),
            changes(commands.types, self._catalog.types),
            changes(commands.queries, self._entries),
            list(self._new_history.items()),
        )
        if not (command.sources or command.types or command.queries or command.script_history):
            return True
        # 1. The schemas and topics that the change needs are made.
        existing = broker.topics()
        for source in filter(None, command.sources.values()):
            broker.schemas.register(source)
            if source.topic not in existing:
                topics.create_topic(broker, source)
        started = [self.topology(name) for name in self._entries.keys() - commands.queries.keys()]
        for topology in started:
            topics.create_internal_topics(broker, topology)
        ended = [
            _topology(commands.queries[name], self._plans[name][1])
            for name in commands.queries.keys() - self._entries.keys()
        ]
        # 2. The command is appended. It counts only if no other has come before it meanwhile.
        if not commands.append(command):
            for topology in started:
                broker.delete(topics.internal_topics(topology))
            return False
        # 3. The topics that are no longer needed are deleted.
        for topology in ended:
            due = monotonic() + _DELETE_AFTER_SECONDS
            self._unused.append((due, topics.internal_topics(topology)))
        for source in self._deleted:
            broker.delete([source.topic])
            broker.schemas.forget(source)
        return True


def _topology(entry: QueryEntry, query: Query) -> Topology:
    stages = cut(waiting_for_children(query, entry.child_grace_ms))
    if entry.merges:
        stages = with_merge(stages, entry.sink)
    return Topology(entry.name, stages, entry.sink, entry.starts, entry.stored.properties)


def _check_replacement(old: Query, new: Query, span: Span) -> None:
    def layout(query: Query) -> object:
        aggregates = (step for step in all_steps(query.root) if isinstance(step, Aggregate))
        calls = [list(map(call_identity, step.calls)) for step in aggregates]
        return calls, [stage.layout for stage in cut(query)]

    if layout(old) != layout(new):
        cause = "On Kafka, CREATE OR REPLACE cannot change aggregates, or what they are given."
        fix = "DROP it and create it again, which starts from no state."
        raise AnalysisError(cause, span=span, fix=fix)
