"""The library: an engine inside the caller's process."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from threading import RLock
from typing import Any, Self, TypeVar

from tailrace.compile.graph import Channel, result_columns
from tailrace.compile.layouts import Layout
from tailrace.compile.program import Program
from tailrace.formats.frames import Rows, to_rows
from tailrace.formats.objects import ObjectReader
from tailrace.model.errors import AnalysisError, Script, UsageError, suggest
from tailrace.model.records import Skip
from tailrace.plan.actions import PullQuery, PushQuery
from tailrace.plan.steps import Query, scans
from tailrace.runtime.dataflow import Clock
from tailrace.runtime.engine import Engine, Outcome, system_clock
from tailrace.runtime.listings import answer
from tailrace.runtime.printing import print_query
from tailrace.runtime.results import Subscription, dict_outlet
from tailrace.runtime.tables import pull, stored_records
from tailrace.sql.statements import Print, Select, Statement

Function = TypeVar("Function", bound=Callable[..., Any])
Class = TypeVar("Class", bound=type)

LOG_LENGTH = 1000
_TICK_SECONDS = 0.1


def connect(*, clock: Clock | None = None, bounded: bool = False) -> "Connection":
    """Start an engine in memory.

    `clock` returns epoch ms; with one, IDLE TIMEOUT acts only when `tick` is called. With
    `bounded`, as over files, a window with no written GRACE PERIOD stays open until `finish`.
    """
    return Connection(Engine(clock or system_clock, bounded=bounded), ticks=clock is None)


class Connection:
    """Any thread may use it; calls take turns."""

    def __init__(self, engine: Engine, *, ticks: bool) -> None:
        self.log: deque[Skip] = deque(maxlen=LOG_LENGTH)  # The latest of the processing log.
        self._engine = engine
        self._lock = RLock()
        self._closed = False
        self._ticks = ticks
        self._readers: dict[str, tuple[Program, Layout, ObjectReader]] = {}
        engine.log.on_skip = self.log.append
        engine.log.on_example = _log_example
        engine.log.on_warning = _warn

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def skipped(self) -> dict[str, int]:
        """How many records have been logged as `bad`, `late`, `early` and `duplicate`."""
        return self._engine.log.counts

    def execute(
        self,
        sql: str,
        parameters: Sequence[object] = (),
        *,
        variables: Mapping[str, object] | None = None,
    ) -> Rows:
        """Run a script. Return the rows of its last pull query, SHOW, DESCRIBE or EXPLAIN."""
        rows = Rows()
        with self._using() as engine:
            for statement in engine.parse(Script("<sql>", sql), parameters, variables):
                outcome = engine.execute(statement)
                if not isinstance(outcome, str):
                    rows = self._answer(outcome, statement)
            self._start_ticking()
        return rows

    def query(self, sql: str, parameters: Sequence[object] = ()) -> Rows:
        """Run one pull query, SHOW, DESCRIBE or EXPLAIN."""
        with self._using() as engine:
            statement = self._only(sql, parameters)
            return self._answer(engine.inquire(statement), statement)

    def subscribe(self, sql: str, parameters: Sequence[object] = ()) -> Subscription:
        """Start a push query, which sees what is inserted from now on."""
        with self._using() as engine:
            statement = self._only(sql, parameters)
            subscription = Subscription(query := self._push_query(statement), self._unsubscribe)
            from_start = engine.starts_at_earliest or getattr(statement, "from_beginning", False)
            engine.subscribe(query, subscription.outlet, from_start=from_start)
            self._start_ticking()
        return subscription

    def insert(self, name: str, rows: Any) -> None:
        """Process rows: dicts, or a pandas, Polars or Arrow table. Bad ones go to `log`."""
        with self._using() as engine:
            source = self._channel(name).source
            if source.read_only:
                raise UsageError(f"{source.name} is a SOURCE {source.kind}, so it is read-only.")
            layout, reader = self._reader(source.topic)
            first = 1
            for chunk in to_rows(rows):
                engine.feed(source.topic, "<insert>", layout, reader.read(chunk, first))
                first += len(chunk)

    def tick(self) -> None:
        """Read the clock, and close the windows that IDLE TIMEOUT says to."""
        with self._using() as engine:
            engine.tick()

    def finish(self) -> None:
        """Close every open window, as the end of a file does."""
        with self._using() as engine:
            engine.finish()
            for running in engine.graph.queries.values():
                if not isinstance(running.sink, Channel):
                    running.sink.end()

    def close(self) -> None:
        """Stop all queries. No window is closed."""
        with self._lock:
            self._closed = True
            for running in list(self._engine.graph.queries.values()):
                if not isinstance(running.sink, Channel):
                    self._engine.stop(running)

    def function(self, function: Function) -> Function:
        """Register a scalar function, or a table function if it yields, by its annotations."""
        return self._engine.functions.add_function(function)

    def table_function(self, function: Function) -> Function:
        """Register a function that gives a row for each item it yields or returns."""
        return self._engine.functions.add_table_function(function)

    def aggregate(self, cls: Class) -> Class:
        """Register a class with `init`, `add`, `merge` and `result` as an aggregate."""
        return self._engine.functions.add_aggregate(cls)

    @contextmanager
    def _using(self) -> Iterator[Engine]:
        with self._lock:
            if self._closed:
                raise UsageError("The connection is closed.")
            yield self._engine

    def _only(self, sql: str, parameters: Sequence[object]) -> Statement:
        statements = list(self._engine.parse(Script("<sql>", sql), parameters))
        if len(statements) != 1:
            cause = f"One statement was expected, and there are {len(statements)}."
            raise UsageError(cause, fix="Use `execute` for a script.")
        return statements[0]

    def _push_query(self, statement: Statement) -> Query:
        if isinstance(statement, Print):
            return print_query(self._engine, statement)
        action = self._engine.plan(statement) if isinstance(statement, Select) else None
        if not isinstance(action, PushQuery):
            fix = "Write SELECT ... EMIT CHANGES or EMIT FINAL, or use `query` or `execute`."
            raise AnalysisError("This is not a push query.", span=statement.span, fix=fix)
        return action.query

    def _answer(self, outcome: Outcome, statement: Statement) -> Rows:
        assert not isinstance(outcome, str)
        if isinstance(outcome, PushQuery | Print):
            cause = "A push query has no end, so its rows cannot be returned."
            raise AnalysisError(
                cause, span=statement.span, fix="Use `subscribe`, or leave out EMIT."
            )
        if not isinstance(outcome, PullQuery):
            return answer(self._engine, outcome)
        source = scans(outcome.query.root)[0].source
        if not source.is_table:
            cause = f"In memory, stream {source.name} keeps no history to read."
            fix = "Use `subscribe` with EMIT CHANGES before inserting."
            raise AnalysisError(cause, span=statement.span, fix=fix)
        rows = Rows((), result_columns(outcome.query))
        records = stored_records(self._engine.graph.channels[source.name], outcome.keys)
        pull(self._engine, outcome, dict_outlet(outcome.query, rows.extend), records)
        return rows

    def _unsubscribe(self, subscription: Subscription) -> None:
        with self._lock:
            for running in list(self._engine.graph.queries.values()):
                if running.sink is subscription.outlet:
                    self._engine.stop(running)

    def _channel(self, name: str) -> Channel:
        channels = self._engine.graph.channels
        found = channels.get(name) or channels.get(name.upper())
        found = found or next((c for c in channels.values() if c.source.topic == name), None)
        if found is None:
            fix = suggest(name, channels, "streams and tables")
            raise UsageError(f"There is no stream or table {name}.", fix=fix)
        return found

    def _reader(self, topic: str) -> tuple[Layout, ObjectReader]:
        program = self._engine.program
        if topic not in self._readers or self._readers[topic][0] is not program:
            layout = program.layout(topic, rowtime=True)
            self._readers[topic] = program, layout, ObjectReader(layout.fields)
        return self._readers[topic][1:]

    def _start_ticking(self) -> None:
        if self._ticks and self._engine.graph.has_idle_timeout():
            from threading import Thread
            from weakref import ref

            self._ticks = False
            Thread(target=_keep_ticking, args=[ref(self)], daemon=True).start()


def _keep_ticking(reference: Callable[[], Connection | None]) -> None:
    from time import sleep

    while (connection := reference()) is not None:
        try:
            connection.tick()
        except UsageError:  # It has been closed.
            return
        del connection
        sleep(_TICK_SECONDS)


def _log_example(entry: Skip) -> None:
    from logging import getLogger

    message = "%s record in %s, at %s: %s (`log` and `skipped` have all such records)"
    getLogger("tailrace").warning(message, entry.reason, entry.topic, entry.position, entry.message)


def _warn(message: str) -> None:
    from warnings import warn

    warn(message, stacklevel=2)
