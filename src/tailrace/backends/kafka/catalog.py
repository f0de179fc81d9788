"""The catalog on Kafka, which a statement changes for every server.

A statement is first carried out on this server's own copy of the catalog, which checks it. The
difference that it made is then appended to the command topic, and the copy is rebuilt from that
topic. The queries in the copy process no rows, as the workers do that. They are only there to be
listed, and to be planned against.
"""

from collections import ChainMap
from collections.abc import Callable
from contextlib import suppress
from secrets import token_hex
from typing import Any

from msgspec.structs import replace

from tailrace.backends.kafka.command_topic import CommandTopic
from tailrace.backends.kafka.commands import Command, Commands, QueryEntry, changes
from tailrace.backends.kafka.query_entries import new_entry, topology_of
from tailrace.backends.kafka.replacements import replaced, with_partitions_of
from tailrace.backends.kafka.rollups import Children, children_of
from tailrace.backends.kafka.source_topics import with_added_tasks
from tailrace.backends.kafka.topics import TopicAdmin, on_its_topic
from tailrace.backends.kafka.topologies import Topology
from tailrace.connectors.kafka.broker import Broker
from tailrace.connectors.kafka.failures import Denied
from tailrace.connectors.kafka.writer import Writer
from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.processing_log import PROCESSING_LOG
from tailrace.dataflow.running_queries import RunningQuery
from tailrace.dataflow.topic_nodes import TopicNode
from tailrace.engine.backend import Metadata, Result
from tailrace.engine.stored_queries import StoredQuery, replan
from tailrace.engine.tables import close_node, open_node
from tailrace.functions.registry import Functions
from tailrace.model.errors import Span
from tailrace.model.sources import Source
from tailrace.model.types import SqlType
from tailrace.plan.catalog import Catalog
from tailrace.plan.steps import Query


class SharedCatalog:
    """Keeps a server's catalog and graph in step with the command topic."""

    def __init__(
        self,
        broker: Broker,
        service_id: str,
        dataflow: Dataflow,
        catalog: Catalog,
        on_change: Callable[[], None],
        on_load: Callable[[], None],
    ) -> None:
        topic = CommandTopic(broker, f"_tailrace-{service_id}-commands", dataflow.log.report)
        self.commands = Commands(broker, Writer(broker), topic)
        self.topics = TopicAdmin(broker)
        self._broker, self._service_id, self._on_load = broker, service_id, on_load
        self._on_change = on_change
        self._dataflow, self._graph, self._catalog = dataflow, dataflow.graph, catalog
        self._functions = Functions()  # Those that stored queries are planned with.
        self._loaded = -1  # How many commands this server's copy includes.
        self._queries_started = 0
        self._entries: dict[str, QueryEntry] = {}
        self._plans: dict[str, tuple[StoredQuery, Query]] = {}
        # What the current change has done that the catalog and the graph do not show.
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
        with suppress(Denied):  # The query that is held up by that says so.
            self.follow_topics()
        return self._change(work)

    def follow_topics(self) -> None:
        """Give the sources the partitions that their topics have now, and the queries tasks."""
        self.refresh()
        if not self._catalog.sources:
            return
        counts = self._broker.topics()

        def changed() -> tuple[dict[str, Source], dict[str, QueryEntry]]:
            sources = {
                name: replace(source, partitions=counts.get(source.topic, source.partitions))
                for name, source in self._catalog.sources.items()
            }
            entries = {
                name: with_added_tasks(entry, self.topology(name), counts)
                for name, entry in self._entries.items()
            }
            return sources, entries

        def follow() -> None:
            self._catalog.sources, self._entries = changed()

        if changed() != (self._catalog.sources, self._entries):
            self._change(follow)

    def check_source(self, source: Source, span: Span) -> Source:
        if source.name == PROCESSING_LOG and not source.partitions_known:
            topic = f"{self._service_id}_tailrace_processing_log"
            source = replace(source, topic=topic, partitions_known=True)
        return on_its_topic(source, self._broker, span)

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
        prefix, children = f"_tailrace-{self._service_id}", self.children_of(running.query)
        self._entries[running.id] = new_entry(
            self._broker, prefix, running, stored, start_ms=start_ms, children=children
        )

    def stored_query(self, running: RunningQuery) -> StoredQuery:
        return self._entries[running.id].stored

    def stored_input(self, running: RunningQuery) -> None:
        return None

    def replace_query(self, running: RunningQuery, stored: StoredQuery) -> None:
        assert isinstance(running.sink, TopicNode)
        entry = self._entries[running.id]
        stored = with_partitions_of(entry.stored, stored)
        new = replan(running.id, stored, self._functions)
        entry = replace(entry, stored=stored, sink=running.sink.source)
        old, span = self._plans[running.id][1], running.query.span
        self._entries[running.id] = replaced(self._broker, entry, old, new, span)
        running.query = new

    def drop_query(self, running: RunningQuery) -> None:
        del self._entries[running.id]

    def pause(self, running: RunningQuery) -> None:
        self._entries[running.id] = replace(self._entries[running.id], paused=True)

    def resume(self, running: RunningQuery) -> None:
        entry = self._entries[running.id]
        self._entries[running.id] = replace(entry, paused=False, resumes=entry.resumes + 1)

    def topology(self, query_id: str) -> Topology:
        return topology_of(self._entries[query_id], self._graph.queries[query_id].query)

    def children_of(self, query: Query) -> Children:
        return children_of(query, self._graph, self._entries)

    def _change(self, work: Callable[[], Result]) -> Result:
        while True:
            self.refresh()
            try:
                self._is_changing = True
                self._on_change()
                result = work()
                if self._publish():
                    return result
            finally:
                self._is_changing, self._loaded, self._new_history = False, -1, {}
                self._deleted.clear()
                self._load()

    def _load(self) -> None:
        """Rebuild this server's copy from the commands that have been read."""
        commands, graph = self.commands, self._graph
        if self._loaded == commands.count or self._is_changing:
            return
        self._plans = {name: self._planned(name, e.stored) for name, e in commands.queries.items()}
        self._catalog.sources, self._catalog.types = dict(commands.sources), dict(commands.types)
        kept = {n: c for n, c in graph.nodes.items() if c.source == commands.sources.get(n)}
        graph.nodes.clear()
        for name, source in commands.sources.items():
            graph.nodes[name] = kept.get(name) or TopicNode(source, self._dataflow.context)
        self._entries = dict(commands.queries)
        graph.queries.clear()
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
        """Make the current change count for all servers. Return False if another was first."""
        commands = self.commands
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
        before, after = (
            {e.name for e in each.values()} for each in (commands.queries, self._entries)
        )
        started = [self.topology(id_) for id_, e in self._entries.items() if e.name not in before]
        self.topics.create(filter(None, command.sources.values()), started)
        for name, old in commands.queries.items():
            if name in self._entries and self._entries[name].added_tasks != old.added_tasks:
                grown = self.topology(name)
                self._broker.add_partitions(grown.changelog, len(grown.tasks))
        ended = [
            topology_of(entry, self._plans[query_id][1])
            for query_id, entry in commands.queries.items()
            if entry.name not in after
        ]
        # 2. The command is appended. It counts only if no other has come before it meanwhile.
        if not commands.append(command):
            self.topics.delete_internal(started)
            return False
        # 3. The topics that are no longer needed are deleted.
        self.topics.delete_internal_later(ended)
        self.topics.delete_sources(self._deleted)
        return True
