"""Carries out statements: keeps the catalog, and starts, changes and stops queries."""

import time
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from graphlib import CycleError
from itertools import count

from tailrace.compile.evaluate import evaluate
from tailrace.compile.graph import Channel, Outlet, Running
from tailrace.functions.registry import Functions
from tailrace.model.errors import AnalysisError, Script, Span, suggest
from tailrace.model.records import Record
from tailrace.model.sources import Source
from tailrace.plan import actions
from tailrace.plan.catalog import Catalog
from tailrace.plan.planner import plan
from tailrace.plan.steps import Query
from tailrace.plan.terms import Term
from tailrace.runtime.dataflow import Clock, Dataflow
from tailrace.runtime.log import Place, explain_failure
from tailrace.runtime.tables import keep_table, stored_records
from tailrace.sql import statements
from tailrace.sql.expressions import Name
from tailrace.sql.parser import parse

# Statements that only report, and are answered by `listings`.
Inquiry = statements.Show | statements.Describe | statements.DescribeFunction | statements.Explain
# What is left to the caller, because it needs somewhere to put rows. Text is a plain "done".
Outcome = str | actions.PushQuery | actions.PullQuery | statements.Print | Inquiry

_ASSERTIONS = (statements.AssertValues, statements.AssertSource, statements.AssertExists)


def system_clock() -> int:
    return time.time_ns() // 1_000_000


class Engine(Dataflow):
    def __init__(
        self, clock: Clock = system_clock, *, bounded: bool = False, keeps_tables: bool = True
    ) -> None:
        super().__init__(clock, bounded=bounded)
        self.keeps_tables = keeps_tables  # For pull queries, and for queries that start later.
        self.catalog = Catalog()
        self.functions = Functions()
        self.variables: dict[str, str] = {}
        self.statement_texts: dict[str, str] = {}  # Of each query, by its id.
        self._query_numbers = count()

    def parse(
        self,
        script: Script,
        parameters: Sequence[object] = (),
        variables: Mapping[str, object] | None = None,
    ) -> Iterator[statements.Statement]:
        """Parse a script. The given variables win over its DEFINEs."""
        given = {name.upper(): str(value) for name, value in (variables or {}).items()}
        return parse(script, ChainMap(given, self.variables), parameters)

    def plan(self, statement: statements.Statement) -> actions.Action:
        return plan(statement, self.catalog, self.functions, self.properties)

    def execute(self, statement: statements.Statement) -> Outcome:
        if isinstance(statement, Inquiry | statements.Print):
            return statement
        if isinstance(statement, statements.SetProperty):
            return _assign(self.properties, statement.name, statement.value)
        if isinstance(statement, statements.Define):
            return _assign(self.variables, statement.name, statement.value)
        if isinstance(statement, statements.ControlQuery):
            return self._control(statement)
        if isinstance(statement, _ASSERTIONS):
            fix = "Run this file with `tailrace test`."
            raise AnalysisError("ASSERT is only for SQL tests.", span=statement.span, fix=fix)
        return self.apply(self.plan(statement), statement.span)

    def inquire(self, statement: statements.Statement) -> Outcome:
        """Like `execute`, but refuse a statement that would change something."""
        if not isinstance(statement, Inquiry | statements.Print | statements.Select):
            fix = "Use `execute` for it."
            raise AnalysisError("This statement is not a query.", span=statement.span, fix=fix)
        return self.execute(statement)

    @property
    def starts_at_earliest(self) -> bool:
        names = ("auto.offset.reset", "ksql.streams.auto.offset.reset")
        return any(self.properties.get(name, "").lower() == "earliest" for name in names)

    def apply(self, action: actions.Action, span: Span) -> Outcome:
        match action:
            case actions.Nothing():
                return action.message
            case actions.PutSource():
                return self._put_source(action.source, action.query, span)
            case actions.RemoveSource():
                return self._drop(action.source, span)
            case actions.PutType(type=None):
                del self.catalog.types[action.name]
                return f"Type {action.name} was dropped."
            case actions.PutType(type=type_) if type_ is not None:
                self.catalog.types[action.name] = type_
                return f"Type {action.name} was created."
            case actions.StartInsert():
                return self._start_insert(action, span)
            case actions.InsertRows():
                self.insert(action.target.name, self.records(action, span), span)
                return "Inserted."
        assert isinstance(action, actions.PushQuery | actions.PullQuery)
        return action

    def records(self, action: actions.InsertRows, span: Span) -> list[Record]:
        """Evaluate every row of VALUES, so that none is inserted if one is wrong."""
        records = []
        for row in action.rows:
            values = [value_of(row.values.get(c.name), span) for c in action.target.columns]
            time_ms = value_of(row.time, span)
            if isinstance(time_ms, int) and time_ms < 0:
                raise AnalysisError("ROWTIME is before 1970.", span=span)
            records.append(Record(values, time_ms if isinstance(time_ms, int) else self.clock()))
        return records

    def insert(self, name: str, records: list[Record], span: Span) -> None:
        channel = self.graph.channels[name]
        for record in records:
            self.put(channel, record, _StatementCursor(channel.source.topic, span))

    def subscribe(self, query: Query, outlet: Outlet, *, from_start: bool = False) -> Running:
        """Start a push query. It knows the tables' rows, but shows them only `from_start`."""
        running = Running(f"TRANSIENT_{next(self._query_numbers)}", query, outlet)
        limit = outlet.remaining
        outlet.remaining = limit if from_start else 0
        self._start(running, query.span)
        if not from_start:
            outlet.remaining = limit
        return running

    def stop(self, running: Running) -> None:
        if self.graph.queries.pop(running.id, None):
            del self.statement_texts[running.id]
            if isinstance(running.sink, Outlet):
                running.sink.end()
            self.changed()

    def query(self, query_id: Name) -> Running:
        for known, running in self.graph.queries.items():
            if known.upper() == query_id.text.upper():
                return running
        fix = suggest(query_id.text, self.graph.queries, "running queries")
        raise AnalysisError(f"There is no query {query_id.text}.", span=query_id.span, fix=fix)

    def _put_source(self, source: Source, query: Query | None, span: Span) -> str:
        channels = self.graph.channels
        if source.name in channels:
            from tailrace.runtime.upgrades import replace_source

            self._fill(replace_source(self.graph, source, query, span), query, span)
            self.catalog.sources[source.name] = source
            return f"{source.kind.title()} {source.name} was replaced."
        channel = channels[source.name] = Channel(source, self.context)
        if source.is_table and self.keeps_tables:
            keep_table(channel, bounded=self.graph.bounded)
        self.changed()
        try:
            self._fill(channel, query, span)
        except AnalysisError:
            del channels[source.name]
            raise
        self.catalog.sources[source.name] = source
        return f"{source.kind.title()} {source.name} was created."

    def _fill(self, channel: Channel, query: Query | None, span: Span) -> None:
        """Start the query that fills a source, unless it has taken over from one that did."""
        self.changed()
        if query is None:
            return
        for running in self.graph.writers(channel.source.name):
            if running.query is query:
                self.statement_texts[running.id] = span.text
                return
        kind = "CTAS" if channel.source.is_table else "CSAS"
        query_id = f"{kind}_{channel.source.name}_{next(self._query_numbers)}"
        self._start(Running(query_id, query, channel, fills_own_source=True), span)

    def _start_insert(self, action: actions.StartInsert, span: Span) -> str:
        query_id = action.query_id or f"INSERTQUERY_{next(self._query_numbers)}"
        if query_id in self.graph.queries:
            cause = f"There is already a query {query_id}."
            raise AnalysisError(cause, span=span, fix="Choose another QUERY_ID.")
        self._start(Running(query_id, action.query, self.graph.channels[action.target.name]), span)
        return f"Query {query_id} was started."

    def _start(self, running: Running, span: Span) -> None:
        self.graph.queries[running.id] = running
        try:
            self.graph.upstream_first()
        except CycleError:
            del self.graph.queries[running.id]
            cause = "This query would read, directly or through others, the topic that it writes."
            raise AnalysisError(cause, span=span, fix="Write to another topic.") from None
        self.statement_texts[running.id] = span.text
        self.changed()
        channels = [self.graph.channels[name] for name in running.source_names]
        # The right side first, so that a join does not begin with rows that have no match yet.
        records = [(c.source.name, each) for c in reversed(channels) for each in stored_records(c)]
        if records:
            self.replay(running, records)

    def _drop(self, source: Source, span: Span) -> str:
        readers, writers = self.graph.readers(source.name), self.graph.writers(source.name)
        in_the_way = [each.id for each in readers if isinstance(each.sink, Channel)]
        in_the_way += [each.id for each in writers if not each.fills_own_source]
        if in_the_way:
            raise AnalysisError(
                f"{source.name} is used by {', '.join(in_the_way)}.",
                span=span,
                fix="TERMINATE those queries, or DROP what they make, first.",
            )
        for running in readers + writers:
            self.stop(running)
        del self.graph.channels[source.name], self.catalog.sources[source.name]
        self.changed()
        return f"{source.kind.title()} {source.name} was dropped."

    def _control(self, statement: statements.ControlQuery) -> str:
        persistent = [q for q in self.graph.queries.values() if isinstance(q.sink, Channel)]
        for running in [self.query(statement.query_id)] if statement.query_id else persistent:
            if statement.action == "TERMINATE":
                self.stop(running)
            elif statement.action == "PAUSE" and running.backlog is None:
                running.backlog = []
                self.changed()
            elif statement.action == "RESUME" and running.backlog is not None:
                backlog, running.backlog = running.backlog, None
                self.changed()
                self.replay(running, backlog)
        return f"Query {statement.action.lower()}d."


class _StatementCursor(Place):
    """Counting a statement's line takes time, so it waits until the log asks."""

    __slots__ = ("_span",)

    def __init__(self, topic: str, span: Span) -> None:
        super().__init__(topic, span.script.name, span.start, lambda: span.text)
        self._span = span

    def origin(self) -> tuple[int, str | None]:
        return self._span.line, self._span.text


def value_of(term: Term | None, span: Span) -> object:
    """Return an entry of VALUES. A failure anywhere in it is an error, never a silent NULL."""
    failures: list[Exception] = []
    try:
        value = term and evaluate(term, lambda _, error: failures.append(error))
    except Exception as error:
        failures.append(error)
    if failures:
        raise AnalysisError(f"A value failed: {explain_failure(failures[0])}", span=span)
    return value


def _assign(values: dict[str, str], name: str, value: str | None) -> str:
    if value is None:
        values.pop(name, None)
        return f"{name} was unset."
    values[name] = value
    return f"{name} was set."
