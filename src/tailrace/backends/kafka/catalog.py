"""The shared half of the engine: statements change the catalog of every server.

A statement is carried out on this server's own copy, which checks it. What it has changed then
becomes a command, and the copy is made again from the commands. The queries in the copy never take
a row: they are there to be listed, and to be planned against.
"""

from collections.abc import Callable
from re import sub
from secrets import token_hex
from typing import Any, TypeVar

from msgspec.structs import replace

from tailrace.backends.kafka import topics
from tailrace.backends.kafka.commands import Command, Commands, QueryEntry, changes
from tailrace.backends.kafka.merges import needs_merge
from tailrace.backends.kafka.stages import cut, waiting_for_children, with_merge
from tailrace.backends.kafka.tasks import Topology
from tailrace.compile.windows import grace_ms
from tailrace.connectors.kafka.broker import Broker
from tailrace.connectors.kafka.writer import Writer
from tailrace.dataflow.dataflow import Clock
from tailrace.dataflow.graph import RunningQuery, TopicNode
from tailrace.dataflow.processing_log import PROCESSING_LOG
from tailrace.engine.engine import Engine, Outcome
from tailrace.engine.stored_queries import Recipe, cook, recipe_of
from tailrace.engine.upgrades import call_identity
from tailrace.model.errors import AnalysisError, Span
from tailrace.model.sources import Source
from tailrace.plan import actions
from tailrace.plan.steps import Aggregate, Query, all_steps, scans
from tailrace.sql import statements as sql

Result = TypeVar("Result")

_CHANGING = (sql.Create, sql.InsertSelect, sql.Alter, sql.Drop, sql.CreateType, sql.DropType)


class SharedCatalog(Engine):
    def __init__(self, broker: Broker, service_id: str, clock: Clock) -> None:
        super().__init__(clock, keeps_tables=False)
        self.broker, self.service_id = broker, service_id
        self.schemas = broker.schemas
        self.writer = Writer(broker)
        self.commands = Commands(broker, self.writer, f"_tailrace-{service_id}-commands")
        self.new_notes: dict[Any, Any] = {}  # To be shared by the change in hand.
        self._loaded = -1  # How many commands the copy shows.
        self._recipe: Recipe | None = None
        self._entries: dict[str, QueryEntry] = {}
        self._plans: dict[str, tuple[Recipe, Query]] = {}
        self._is_changing = False

    def plan(self, statement: sql.Statement) -> actions.Action:
        action = super().plan(statement)
        variables = self._visible_variables
        self._recipe = recipe_of(statement, action, self.catalog, variables, self.properties)
        return action

    def execute(self, statement: sql.Statement) -> Outcome:
        execute = super().execute
        if not isinstance(statement, (*_CHANGING, sql.ControlQuery)):
            return execute(statement)
        return self.change(lambda: execute(statement))

    def change(self, work: Callable[[], Result]) -> Result:
        """Do some work on the catalog as it now is, again if another server changes it first."""
        if self._is_changing:
            return work()
        while True:
            self.commands.catch_up()
            self.load()
            try:
                self._is_changing, self.new_notes = True, {}
                result = work()
                if self._publish():
                    return result
            finally:
                self._is_changing, self._loaded = False, -1
                self.load()

    def load(self) -> bool:
        """Make the copy show the commands that have been read. Return False if it did already."""
        commands, graph = self.commands, self.graph
        if self._loaded == commands.count or self._is_changing:
            return False
        plans = {name: self._planned(name, e.recipe) for name, e in commands.queries.items()}
        self.catalog.sources, self.catalog.types = dict(commands.sources), dict(commands.types)
        kept = {n: c for n, c in graph.nodes.items() if c.source == commands.sources.get(n)}
        graph.nodes = {
            name: kept.get(name) or TopicNode(source, self.context)
            for name, source in commands.sources.items()
        }
        self._plans, self._entries, graph.queries = plans, dict(commands.queries), {}
        for name, entry in commands.queries.items():
            sink, own = graph.nodes[entry.sink.name], entry.fills_own_source
            graph.queries[name] = running = RunningQuery(
                name, plans[name][1], sink, fills_own_source=own
            )
            running.text, running.paused = entry.recipe.text, entry.paused
        self.next_query_number, self._loaded = commands.next_query_number, commands.count
        self.changed()
        return True

    def topology(self, query_id: str) -> Topology:
        entry, query = self._entries[query_id], self.graph.queries[query_id].query
        stages = cut(waiting_for_children(query, entry.child_grace_ms))
        if entry.merges:
            stages = with_merge(stages, entry.sink)
        return Topology(entry.name, stages, entry.sink, entry.starts, entry.recipe.properties)

    def child_grace_ms(self, query: Query) -> int:
        """Return how long the rows of a query's first source change after their window's end."""
        scan = scans(query.root)[0]
        if scan.source.window is None:
            return 0
        origin = self.graph.origin(scan)
        if origin is not None and origin.emit_final:
            return 0
        owner = origin and self.graph.owner(origin)
        entry = self._entries.get(owner.id) if owner else None
        if entry and origin and origin.input.is_table:
            return (scan.source.window.grace_ms or 0) + entry.child_grace_ms
        return grace_ms(scan.source.window, final=False, bounded=False)

    def _planned(self, query_id: str, recipe: Recipe) -> tuple[Recipe, Query]:
        known = self._plans.get(query_id)
        if known is not None and known[0] == recipe:
            return known
        return recipe, cook(query_id, recipe, self.functions)

    def _publish(self) -> bool:
        commands = self.commands
        entries = {
            name: replace(self._entries[name], paused=running.paused)
            for name, running in self.graph.queries.items()
        }
        command = Command(
            self._loaded,
            token_hex(8),
            self.next_query_number,
            changes(commands.sources, self.catalog.sources),
            changes(commands.types, self.catalog.types),
            changes(commands.queries, entries),
            list(self.new_notes.items()),
        )
        if not (command.sources or command.types or command.queries or command.notes):
            return True
        existing = self.broker.topics()
        for source in filter(None, command.sources.values()):
            if source.topic not in existing:
                topics.create_topic(self.broker, source)
        started = [self.topology(name) for name in entries.keys() - commands.queries.keys()]
        for topology in started:
            topics.create_internal_topics(self.broker, topology)
        if not (has_won := commands.append(command)):
            for topology in started:
                self.broker.delete(topics.internal_topics(topology))
        return has_won

    def _put_source(self, source: Source, query: Query | None, span: Span) -> str:
        if source.name == PROCESSING_LOG and not source.partitions_known:
            topic = f"{self.service_id}_tailrace_processing_log"
            source = replace(source, topic=topic, partitions_known=True)
        source = topics.on_its_topic(source, self.broker.topics(), span)
        message = super()._put_source(source, query, span)
        self.broker.schemas.register(source)  # Last, as it cannot be undone.
        return message

    def _admit(self, running: RunningQuery, span: Span) -> None:
        super()._admit(running, span)
        assert self._recipe is not None and isinstance(running.sink, TopicNode)
        sink = running.sink.source
        if (old := self._entries.get(running.id)) is not None:
            _check_replacement(self._plans[running.id][1], running.query, span)
            self._entries[running.id] = replace(old, recipe=self._recipe, sink=sink)
            return
        starts, start_ms = {}, self.start_ms(span)
        for source in (scan.source for scan in scans(running.query.root)):
            places = topics.places_of(source)
            found = self.broker.starts(places, 0 if source.is_table else start_ms)
            starts[source.name] = [found[place] for place in places]
        name = sub(r"[^\w.-]", "_", running.id.encode("ascii", "replace").decode())[:100]
        self._entries[running.id] = QueryEntry(
            f"_tailrace-{self.service_id}-{name}-{token_hex(4)}",
            self._recipe,
            sink,
            running.fills_own_source,
            starts,
            self.child_grace_ms(running.query),
            needs_merge(cut(running.query)[-1], sink, self.broker),
        )

    def _begin(self, running: RunningQuery) -> None:
        """Workers read tables from their start."""

    def _detach(self, running: RunningQuery) -> None:
        """The records wait in their topics."""

    def _resume(self, running: RunningQuery) -> None:
        entry = self._entries[running.id]
        self._entries[running.id] = replace(entry, resumes=entry.resumes + 1)


def _check_replacement(old: Query, new: Query, span: Span) -> None:
    def layout(query: Query) -> object:
        aggregates = (step for step in all_steps(query.root) if isinstance(step, Aggregate))
        calls = [list(map(call_identity, step.calls)) for step in aggregates]
        return calls, [stage.layout for stage in cut(query)]

    if layout(old) != layout(new):
        cause = "On Kafka, CREATE OR REPLACE cannot change aggregates, or what they are given."
        fix = "DROP it and create it again, which starts from no state."
        raise AnalysisError(cause, span=span, fix=fix)
