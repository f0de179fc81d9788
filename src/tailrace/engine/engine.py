"""Carries out statements: keeps the catalog, and starts, changes and stops queries."""

import time
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from graphlib import CycleError

from tailrace.compile.evaluate import evaluate
from tailrace.dataflow.dataflow import Clock, Dataflow
from tailrace.dataflow.graph import Collector, RunningQuery, StoreFactory, TopicNode, in_memory
from tailrace.dataflow.processing_log import Place, explain_failure
from tailrace.engine.pull import Lookups
from tailrace.engine.tables import keep_table, remembers_tables, stored_records
from tailrace.functions.registry import Functions
from tailrace.model.errors import AnalysisError, Script, Span, suggest
from tailrace.model.records import Record
from tailrace.model.sources import Source
from tailrace.operators.base import Operator
from tailrace.plan import actions
from tailrace.plan.catalog import Catalog
from tailrace.plan.statements.inference import SchemaLookup
from tailrace.plan.statements.planner import plan
from tailrace.plan.steps import Query, scans
from tailrace.plan.terms import Term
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
        self.schemas: SchemaLookup | None = None
        self.functions = Functions()
        self.variables: dict[str, str] = {}
        self.lookups = Lookups(self, self.plan)
        self.next_query_number = 0
        self._visible_variables: Mapping[str, str] = {}  # To the script being read.

    def changed(self) -> None:
        super().changed()
        self.lookups.prepared.clear()

    def parse(
        self,
        script: Script,
        parameters: Sequence[object] = (),
        variables: Mapping[str, object] | None = None,
    ) -> Iterator[statements.Statement]:
        """Parse a script. The given variables win over its DEFINEs."""
        given = {name.upper(): str(value) for name, value in (variables or {}).items()}
        self._visible_variables = ChainMap(given, self.variables)
        return parse(script, self._visible_variables, parameters)

    def plan(self, statement: statements.Statement) -> actions.Action:
        return plan(statement, self.catalog, self.functions, self.properties, self.schemas)

    def execute(self, statement: statements.Statement) -> Outcome:
        if isinstance(statement, Inquiry | statements.Print):
            return statement
        if isinstance(statement, statements.SetProperty):
            return assign(self.properties, statement.name, statement.value)
        if isinstance(statement, statements.Define):
            return assign(self.variables, statement.name, statement.value)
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
        outcome = self.execute(statement)
        if isinstance(statement, statements.Select) and isinstance(outcome, actions.PullQuery):
            self.lookups.learn(statement, outcome)
        return outcome

    def start_ms(self, span: Span) -> int | None:
        """Return the time from which a new query reads: 0 for all records, None for new ones."""
        names = ("auto.offset.reset", "ksql.streams.auto.offset.reset")
        text = next(filter(None, map(self.properties.get, names)), "latest")
        if text.lower() in ("latest", "earliest"):
            return None if text.lower() == "latest" else 0
        from tailrace.model.instants import parse_iso

        try:
            return int(text) if text.isdecimal() else parse_iso(text)
        except ValueError:
            fix = "SET it to 'earliest', 'latest', an ISO 8601 time or epoch milliseconds."
            raise AnalysisError(f"auto.offset.reset is {text!r}.", span=span, fix=fix) from None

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
            window = _window_of(row, span) if action.target.window else None
            records.append(
                Record(values, time_ms if isinstance(time_ms, int) else self.clock(), window)
            )
        return records

    def insert(self, name: str, records: list[Record], span: Span) -> None:
        cursor = _StatementCursor(self.catalog.sources[name].topic, span)
        self.atomically(lambda: self.put(name, records, cursor))

    def subscribe(
        self, query: Query, collector: Collector, start_ms: int | None = None
    ) -> RunningQuery:
        """Start a push query. It knows the tables' rows, but shows them only if it has a start."""
        running = RunningQuery(f"TRANSIENT_{self._query_number()}", query, collector)
        limit = collector.remaining
        collector.remaining = 0 if start_ms is None else limit
        self._start(running, query.span)
        if start_ms is None:
            collector.remaining = limit
        return running

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Make what is done inside last, if this engine has a data folder."""
        yield

    def clear_way(self, statement: statements.Statement) -> str | None:
        """While a stored query cannot start, no transaction can. This still ends and drops things.

        Return what was done, or None if the statement is to be executed as usual.
        """
        return None

    def atomically(self, work: Callable[[], None]) -> None:
        """Take in records, in such a way that a query which fails on them stops no other."""
        work()

    def catch_up(self) -> bool:
        """Move a query that is behind one step on, or return False if there is none."""
        return False

    @property
    def has_subscribers(self) -> bool:
        """Say whether `pump` has anything to do."""
        return False

    def pump(self, *, ticks: bool = False, ends: bool = False) -> None:
        """Bring push queries up to date, where they do not take rows as those are processed."""

    def reset(self) -> None:
        """Drop all state. If every part can do that in place, the generated code is kept too."""
        queries, nodes = self.graph.queries.values(), self.graph.nodes.values()
        for node in nodes:
            node.offsets[:] = [0] * len(node.offsets)
        parts: list[Operator] = [
            part for each in nodes for part in (each.deduplicator, each.table) if part
        ]
        parts += (operator for running in queries for operator in running.operators.values())
        if all(part.rewind() for part in parts) and not any(each.backlog for each in queries):
            return
        for running in queries:
            running.operators.clear()
            running.backlog = None if running.backlog is None else []
        for node in nodes:
            node.deduplicator = None
            node.redefine(node.source)
            if node.table:
                keep_table(node, bounded=self.graph.bounded)
        self._operators, self._flushes = [], []
        self.changed()

    def close(self) -> None:
        for running in self.all_queries():
            if isinstance(running.sink, Collector):
                self.stop(running)

    def stop(self, running: RunningQuery) -> None:
        if self.graph.queries.pop(running.id, None):
            if isinstance(running.sink, Collector):
                running.sink.end()
            self.changed()

    def pulled_records(self, action: actions.PullQuery) -> Iterator[Record]:
        """Return the records that a pull query has to look at."""
        source = scans(action.query.root)[0].source
        if not source.is_table:
            cause = f"In memory, stream {source.name} keeps no history to read."
            fix = "Use `subscribe` with EMIT CHANGES before inserting, or connect to a data folder."
            raise AnalysisError(cause, span=action.query.span, fix=fix)
        return stored_records(self.graph.nodes[source.name], action.keys, action.windows)

    def all_queries(self) -> list[RunningQuery]:
        return list(self.graph.queries.values())

    def query(self, query_id: Name) -> RunningQuery:
        for running in self.all_queries():
            if running.id.upper() == query_id.text.upper():
                return running
        fix = suggest(query_id.text, (each.id for each in self.all_queries()), "running queries")
        raise AnalysisError(f"There is no query {query_id.text}.", span=query_id.span, fix=fix)

    def _put_source(self, source: Source, query: Query | None, span: Span) -> str:
        nodes = self.graph.nodes
        if source.name in nodes:
            from tailrace.engine.upgrades import replace_source

            self._fill(replace_source(self.graph, source, query, span), query, span)
            self.catalog.sources[source.name] = source
            return f"{source.kind.title()} {source.name} was replaced."
        node = self._open_node(source)
        try:
            self._fill(node, query, span)
        except AnalysisError:
            self._close_node(source.name)
            raise
        return f"{source.kind.title()} {source.name} was created."

    def _open_node(self, source: Source, stores: StoreFactory = in_memory) -> TopicNode:
        node = self.graph.nodes[source.name] = TopicNode(source, self.context, stores)
        self.catalog.sources[source.name] = source
        if source.is_table and self.keeps_tables:
            keep_table(node, bounded=self.graph.bounded)
        self.changed()
        return node

    def _close_node(self, name: str) -> None:
        del self.graph.nodes[name], self.catalog.sources[name]
        self.changed()

    def _query_number(self) -> int:
        self.next_query_number += 1
        return self.next_query_number - 1

    def _fill(self, node: TopicNode, query: Query | None, span: Span) -> None:
        """Start the query that fills a source, unless it has taken over from one that did."""
        self.changed()
        if query is None:
            return
        for running in self.graph.writers(node.source.name):
            if running.query is query:
                self._admit(running, span)
                return
        kind = "CTAS" if node.source.is_table else "CSAS"
        query_id = f"{kind}_{node.source.name}_{self._query_number()}"
        self._start(RunningQuery(query_id, query, node, fills_own_source=True), span)

    def _start_insert(self, action: actions.StartInsert, span: Span) -> str:
        query_id = action.query_id or f"INSERTQUERY_{self._query_number()}"
        if query_id in self.graph.queries:
            cause = f"There is already a query {query_id}."
            raise AnalysisError(cause, span=span, fix="Choose another QUERY_ID.")
        self._start(
            RunningQuery(query_id, action.query, self.graph.nodes[action.target.name]), span
        )
        return f"Query {query_id} was started."

    def _start(self, running: RunningQuery, span: Span) -> None:
        self.graph.queries[running.id] = running
        try:
            self.graph.upstream_first()
        except CycleError:
            del self.graph.queries[running.id]
            cause = "This query would read, directly or through others, the topic that it writes."
            raise AnalysisError(cause, span=span, fix="Write to another topic.") from None
        self._admit(running, span)
        self._begin(running)

    def _admit(self, running: RunningQuery, span: Span) -> None:
        running.text = span.text
        self.changed()

    def _begin(self, running: RunningQuery) -> None:
        """Give a new query the rows that its tables already have."""
        is_hidden = isinstance(running.sink, Collector) and running.sink.remaining == 0
        if is_hidden and not remembers_tables(running.query):
            return
        nodes = [self.graph.nodes[name] for name in running.source_names]
        # The right side first, so that a join does not begin with rows that have no match yet.
        records = [(c.source.name, each) for c in reversed(nodes) for each in stored_records(c)]
        if records:
            self.replay(running, records)

    def _drop(self, source: Source, span: Span) -> str:
        readers, writers = self.graph.readers(source.name), self.graph.writers(source.name)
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
        self._close_node(source.name)
        return f"{source.kind.title()} {source.name} was dropped."

    def _control(self, statement: statements.ControlQuery) -> str:
        persistent = [q for q in self.graph.queries.values() if isinstance(q.sink, TopicNode)]
        for running in [self.query(statement.query_id)] if statement.query_id else persistent:
            if statement.action == "TERMINATE":
                self.stop(running)
            elif isinstance(running.sink, Collector):
                cause = f"{running.id} is a push query, which can only be terminated."
                raise AnalysisError(cause, span=statement.span)
            elif statement.action == "PAUSE":
                running.paused = True
                self._detach(running)
            else:
                running.paused, running.error = False, None
                self._resume(running)
        return f"Query {statement.action.lower()}d."

    def _detach(self, running: RunningQuery) -> None:
        running.backlog = running.backlog or []
        self.changed()

    def _resume(self, running: RunningQuery) -> None:
        backlog, running.backlog = running.backlog, None
        self.changed()
        self.replay(running, backlog or [])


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


def _window_of(row: actions.RowTerms, span: Span) -> tuple[int, int]:
    start_ms, end_ms = value_of(row.window_start, span), value_of(row.window_end, span)
    if not (isinstance(start_ms, int) and isinstance(end_ms, int) and start_ms <= end_ms):
        raise AnalysisError("WINDOWSTART is NULL, or WINDOWEND is NULL or before it.", span=span)
    return start_ms, end_ms


def assign(values: dict[str, str], name: str, value: str | None) -> str:
    if value is None:
        values.pop(name, None)
        return f"{name} was unset."
    values[name] = value
    return f"{name} was set."
