"""Statements that change the catalog: they create, replace, pause and drop sources and queries."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from tailrace.dataflow.graph import Graph, reachable
from tailrace.dataflow.running_queries import RunningQuery
from tailrace.dataflow.skip_counts import SkipCounts
from tailrace.dataflow.topic_nodes import TopicNode
from tailrace.engine.backend import Backend
from tailrace.engine.carried_times import CarriedTimes
from tailrace.engine.push import TransientQueries, about_passed_over, passed_over, start_ms_of
from tailrace.engine.skipped_text import note_drop, remember_skipped_text
from tailrace.engine.stored_queries import StoredQuery, query_of, stored_query_of
from tailrace.functions.registry import Functions
from tailrace.model.errors import AnalysisError, Span
from tailrace.model.sources import Source
from tailrace.plan import actions
from tailrace.plan.analysis import delay_ms
from tailrace.plan.queries.row_time import keeps_time_columns
from tailrace.plan.steps import Query
from tailrace.sql.statements import ControlQuery, CreateAlert, Select, Statement

if TYPE_CHECKING:
    from tailrace.engine.upgrades.takeover import Takeover

# With the id of a query, the key in the metadata of how many stored records it did not read.
PASSED_OVER = "passed over by"


class Definitions:
    """Checks each change and makes it in the graph. The backend's catalog store then keeps it."""

    def __init__(self, backend: Backend, transients: TransientQueries) -> None:
        self._backend, self._transients = backend, transients
        self._dataflow, self._catalog = backend.dataflow, backend.catalog
        self._store = backend.catalog_store
        self._catalog.query_of = partial(query_of, self._stored_of)
        self._catalog.computed_by = self._computed_by
        self._times = CarriedTimes(backend, transients)
        self._catalog.why_times_needed = self._times.why_needed
        self._catalog.forget_times = self._times.forget

    @property
    def _graph(self) -> Graph:
        return self._dataflow.graph

    def apply(
        self,
        action: actions.Action,
        statement: Statement,
        variables: Mapping[str, str],
        functions: Functions,
    ) -> str:
        """Make a change, and return a sentence that says what was done."""
        span, properties = statement.span, self._dataflow.properties
        remember_skipped_text(self._backend)
        match action:
            case actions.RemoveSource():
                return self._drop(action, span)
            case actions.PutType():
                return self._put_type(action)
            case actions.PutSource() | actions.StartInsert():
                start_ms = self._start_ms(statement)
                stored = stored_query_of(
                    statement, action, self._catalog, variables, properties, self._stored_of
                )
                if isinstance(action, actions.PutSource):
                    return self._put_source(action, stored, start_ms, span, functions)
                assert stored is not None
                return self._start_insert(action, stored, start_ms, span)
        assert isinstance(action, actions.Nothing)
        return action.message

    def _stored_of(self, name: str) -> StoredQuery | None:
        writers = (each for each in self._graph.writers(name) if each.fills_own_source)
        return next(map(self._store.stored_query, writers), None)

    def _computed_by(self, name: str) -> list[str]:
        running = self._graph.computing(name)
        return [*(each.id for each in running), *self._transients.computing(name)]

    def _start_ms(self, statement: Statement) -> int | None:
        """In a data folder, a persistent query starts from the stored records by default."""
        backend = self._backend
        if not backend.is_durable:
            return None
        is_from_now = backend.is_shared or isinstance(statement, Select | CreateAlert)
        default = "latest" if is_from_now else "earliest"
        return start_ms_of(self._dataflow.properties, statement.span, default)

    def control(self, statement: ControlQuery, named: RunningQuery | None) -> str:
        """Pause, resume or terminate the query that is named, or else every persistent one."""
        persistent = [q for q in self._graph.queries.values() if isinstance(q.sink, TopicNode)]
        for running in [named] if named else persistent:
            if statement.action == "TERMINATE":
                self.stop(running)
            elif not isinstance(running.sink, TopicNode):
                cause = f"{running.id} is a push query, which can only be terminated."
                raise AnalysisError(cause, span=statement.span)
            elif statement.action == "PAUSE":
                running.paused = True
                self._store.pause(running)
            else:
                running.paused, running.error = False, None
                self._store.resume(running)
        return f"Query {statement.action.lower()}d."

    def stop(self, running: RunningQuery) -> None:
        remember_skipped_text(self._backend)
        if running.id in self._transients.by_id:
            self._transients.stop(running.id, "It was ended with TERMINATE.")
        elif self._graph.queries.pop(running.id, None):
            self._store.drop_query(running)
            self._backend.metadata.pop((PASSED_OVER, running.id), None)
            self._dataflow.changed()

    def _put_type(self, action: actions.PutType) -> str:
        if action.type is None:
            del self._catalog.types[action.name]
        else:
            self._catalog.types[action.name] = action.type
        self._store.put_type(action.name, action.type)
        return f"Type {action.name} was {'dropped' if action.type is None else 'created'}."

    def _put_source(
        self,
        action: actions.PutSource,
        stored: StoredQuery | None,
        start_ms: int | None,
        span: Span,
        functions: Functions,
    ) -> str:
        source, query = self._store.check_source(action.source, span), action.query
        old = self._catalog.sources.get(source.name)
        message = f"{_title(source)} {source.name} was {'replaced' if old else 'created'}."
        if old is None:
            self._store.add_source(source)
        elif (takeover := self._replace(old, source, query, stored, span, functions)) and stored:
            self._store.replace_query(takeover.running, replace(stored, gaps=takeover.running.gaps))
            return f"{message} {takeover.note}".rstrip()
        if query is not None and stored is not None:
            kind, node = "CTAS" if source.is_table else "CSAS", self._graph.nodes[source.name]
            query_id = f"{kind}_{source.name}_{self._store.next_query_number()}"
            try:
                running = RunningQuery(query_id, query, node, fills_own_source=True)
                self._start(running, stored, start_ms, span)
            except AnalysisError:
                if old is None:
                    self._store.drop_source(source, deletes_topic=False)
                raise
            message += self._about_start(running, start_ms)
        return message

    def _replace(
        self,
        old: Source,
        new: Source,
        query: Query | None,
        stored: StoredQuery | None,
        span: Span,
        functions: Functions,
    ) -> "Takeover | None":
        """Return the query that has taken over the state of the one that filled the source."""
        # Few scripts need these.
        from tailrace.engine.upgrades.readers import replanned_readers
        from tailrace.engine.upgrades.takeover import replace_source

        backend, loses_times = self._backend, old.time_columns != new.time_columns
        if loses_times:
            self._check_times_unneeded(old, span)
        joins = replanned_readers(backend, new.name, stored, functions, span) if stored else []
        takeover = replace_source(self._backend, new, query, span)
        self._catalog.sources[new.name] = new
        self._store.replace_source(old, new)
        if loses_times:
            self._times.forget(new)
        for running, its_stored in joins:
            self._graph.queries[running.id] = running
            self._store.replace_query(running, its_stored)
        self._transients.stop_orphans()
        self._dataflow.changed()
        return takeover

    def _start_insert(
        self, action: actions.StartInsert, stored: StoredQuery, start_ms: int | None, span: Span
    ) -> str:
        query_id = action.query_id or f"INSERTQUERY_{self._store.next_query_number()}"
        if query_id in self._graph.queries:
            cause = f"There is already a query {query_id}."
            raise AnalysisError(cause, span=span, fix="Choose another QUERY_ID.")
        running = RunningQuery(query_id, action.query, self._graph.nodes[action.target.name])
        if loses_times := not keeps_time_columns(action.target, action.query):
            self._check_times_unneeded(action.target, span)
        self._start(running, stored, start_ms, span)
        self._note_delay(action.target, delay_ms(action.query.root))
        if loses_times:
            self._times.forget(action.target)
        return f"Query {query_id} was started.{self._about_start(running, start_ms)}"

    def _check_times_unneeded(self, source: Source, span: Span) -> None:
        if cause := self._times.why_needed(source):
            raise AnalysisError(cause, span=span)

    def _note_delay(self, target: Source, held_ms: int) -> None:
        """Have the later readers of a stream wait for the rows that an INSERT INTO holds back."""
        if held_ms > target.delay_ms:
            new = self._catalog.sources[target.name] = replace(target, delay_ms=held_ms)
            self._graph.nodes[target.name].redefine(new)
            self._store.replace_source(target, new)

    def _start(
        self, running: RunningQuery, stored: StoredQuery, start_ms: int | None, span: Span
    ) -> None:
        running.text = span.text
        self._graph.add(running)
        if running in reachable(self._graph.fed_by(running), self._graph.fed_by):
            del self._graph.queries[running.id]
            cause = "This query would read, directly or through others, the topic that it writes."
            raise AnalysisError(cause, span=span, fix="Write to another topic.")
        self._dataflow.changed()
        self._store.add_query(running, stored, start_ms)

    def _about_start(self, running: RunningQuery, start_ms: int | None) -> str:
        if count := passed_over(self._backend, running.query, start_ms):
            self._backend.metadata[PASSED_OVER, running.id] = count
        return f" {about_passed_over(count)}" if count else ""

    def _drop(self, action: actions.RemoveSource, span: Span) -> str:
        source = action.source
        readers, writers = self._graph.readers(source.name), self._graph.writers(source.name)
        readers = [*readers, *self._graph.computing(source.name)]
        in_the_way = [each.id for each in readers if isinstance(each.sink, TopicNode)]
        in_the_way += [each.id for each in writers if not each.fills_own_source]
        if in_the_way:
            raise AnalysisError(
                f"{source.name} is used by {', '.join(in_the_way)}.",
                span=span,
                fix="TERMINATE those queries, or DROP what they make, first.",
            )
        for running in readers + writers:
            self.stop(running)
        self._store.drop_source(source, deletes_topic=action.deletes_topic)
        note_drop(self._backend, source, deletes_topic=action.deletes_topic)
        if not self._graph.on_topic(source.topic):
            SkipCounts(self._backend.metadata).forget(source.topic)
        self._transients.stop_orphans()
        return f"{_title(source)} {source.name} was dropped."


def _title(source: Source) -> str:
    return "Alert" if source.alert else source.kind.title()
