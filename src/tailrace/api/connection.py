"""The library: an engine inside the caller's process."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from os import PathLike, fspath
from threading import RLock, Thread
from time import sleep
from typing import Any, Self, TypeVar
from weakref import ref

from tailrace.api.results import Subscription, dict_collector
from tailrace.dataflow.dataflow import Clock
from tailrace.dataflow.graph import Collector, shortest_idle_timeout
from tailrace.driver.bindings import writable_source
from tailrace.engine.engine import Engine, Outcome, system_clock
from tailrace.engine.listings import answer
from tailrace.engine.pull import pull
from tailrace.engine.push import push_query, start_of
from tailrace.formats.frames import Row, Rows, to_rows
from tailrace.formats.json_lines import JsonReader
from tailrace.formats.objects import ObjectReader
from tailrace.functions.registry import Functions
from tailrace.model.errors import AnalysisError, Script, StorageError, UsageError
from tailrace.model.health import Health
from tailrace.model.records import Skip
from tailrace.plan.actions import PullQuery, PushQuery
from tailrace.plan.analysis import result_columns
from tailrace.sql.statements import Print, Statement

Function = TypeVar("Function", bound=Callable[..., Any])
Class = TypeVar("Class", bound=type)

LOG_LENGTH = 1000
_TICK_SECONDS = 0.1
_HANDOVER_SECONDS = 0.0002  # Long enough for a waiting thread to take the lock.
_MAX_FIRST_TICK_SECONDS = 5


def connect(
    data: str | PathLike[str] | None = None, *, clock: Clock | None = None, bounded: bool = False
) -> "Connection":
    """Start an engine: in memory, or durable in a data folder.

    `clock` returns epoch ms; with one, IDLE TIMEOUT acts only when `tick` is called. With
    `bounded`, as over files, a window with no written GRACE PERIOD stays open until `finish`.
    """
    if data is None:
        return Connection(Engine(clock or system_clock, bounded=bounded), ticks=clock is None)
    if bounded:
        raise UsageError("A data folder's input never ends, so it cannot be `bounded`.")
    from tailrace.backends.local.engine import DurableEngine

    return Connection(DurableEngine(fspath(data), clock or system_clock), ticks=clock is None)


class Connection:
    """Any thread may use it; calls take turns."""

    def __init__(self, engine: Engine, *, ticks: bool) -> None:
        self.log: deque[Skip] = deque(maxlen=LOG_LENGTH)  # The latest of the processing log.
        # While one of these is true, input may be waiting, so silence means nothing.
        self.holds: list[Callable[[], bool]] = []
        self.health = Health()  # A server reports on the parts that are added to this.
        self._engine = engine
        self._lock = RLock()
        self._closed = False
        self._is_catching_up = False
        self._ticks = ticks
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
        with self._lock:
            for statement in self._engine.parse(Script("<sql>", sql), parameters, variables):
                if not self._closed and self._engine.clear_way(statement):
                    continue
                with self.using() as engine:
                    if not isinstance(outcome := engine.execute(statement), str):
                        rows = self._answer(outcome, statement)
        return rows

    def query(self, sql: str, parameters: Sequence[object] = ()) -> Rows:
        """Run one pull query, SHOW, DESCRIBE or EXPLAIN."""
        with self.using() as engine:
            if lookup := engine.lookups.find(sql, parameters):
                return self._pull(lookup)
            statement = self._only(sql, parameters)
            return self._answer(engine.inquire(statement), statement)

    def subscribe(self, sql: str, parameters: Sequence[object] = ()) -> Subscription:
        """Start a push query, which sees what is inserted from now on."""
        with self.using() as engine:
            statement = self._only(sql, parameters)
            subscription = Subscription(query := push_query(engine, statement), self._unsubscribe)
            engine.subscribe(query, subscription.collector, start_of(engine, statement))
        return subscription

    def insert(self, name: str, rows: Any) -> None:
        """Process dicts, JSON Lines as bytes, or a pandas, Polars or Arrow table.

        Bad rows go to `log`.
        """
        with self.using() as engine:
            topic, first = writable_source(engine.catalog, name).topic, 1
            for chunk in [rows] if isinstance(rows, bytes) else to_rows(rows):
                engine.atomically(partial(self._feed, topic, chunk, first))
                first += len(chunk)

    def tick(self) -> None:
        """Read the clock, and close the windows that IDLE TIMEOUT says to."""
        with self.using(ticks=True) as engine:
            engine.tick()

    def finish(self) -> None:
        """Close every open window, as the end of a file does."""
        with self._lock:
            with self.using(ends=True) as engine:
                engine.finish()
            for running in engine.all_queries():
                if isinstance(running.sink, Collector):
                    running.sink.end()

    def reset(self) -> None:
        """Forget every row, and keep the streams, tables and queries for another job."""
        with self.using() as engine:
            engine.reset()

    def close(self) -> None:
        """Stop all queries. No window is closed."""
        with self._lock:
            if not self._closed:
                self._closed = True
                self._engine.close()

    def function(self, function: Function) -> Function:
        """Register a scalar function, or a table function if it yields, by its annotations."""
        return self._functions.add_function(function)

    def table_function(self, function: Function) -> Function:
        """Register a function that gives a row for each item it yields or returns."""
        return self._functions.add_table_function(function)

    def aggregate(self, cls: Class) -> Class:
        """Register a class with `init`, `add`, `merge` and `result` as an aggregate."""
        return self._functions.add_aggregate(cls)

    @contextmanager
    def using(self, *, ticks: bool = False, ends: bool = False) -> Iterator[Engine]:
        """Have the engine to oneself, for one transaction. This is for tailrace's own server."""
        engine = self._engine
        with self._lock:
            if self._closed:
                raise UsageError("The connection is closed.")
            with engine.transaction():
                yield engine
                self._start_ticking()
                # One caller sees it through, and the others go on meanwhile.
                is_behind = not self._is_catching_up and engine.catch_up()
            self._is_catching_up |= is_behind
        if is_behind:
            self._catch_up()
        if engine.has_subscribers:
            with self._lock, engine.transaction():
                engine.pump(ticks=ticks, ends=ends)

    def _catch_up(self) -> None:
        is_behind = True
        try:
            while is_behind:
                sleep(_HANDOVER_SECONDS)
                with self._lock:
                    if self._closed:
                        return
                    with self._engine.transaction():
                        is_behind = self._is_catching_up = self._engine.catch_up()
        finally:
            if is_behind:
                self._is_catching_up = False

    @property
    def _functions(self) -> Functions:
        """The functions, about to change."""
        self._engine.lookups.prepared.clear()
        return self._engine.functions

    def _feed(self, topic: str, chunk: list[Row] | bytes, first: int) -> None:
        kind: Any = JsonReader if isinstance(chunk, bytes) else ObjectReader
        layout, reader = self._engine.reader(topic, kind)
        self._engine.feed(topic, "<insert>", layout, reader.read(chunk, first))

    def _only(self, sql: str, parameters: Sequence[object]) -> Statement:
        statements = list(self._engine.parse(Script("<sql>", sql), parameters))
        if len(statements) != 1:
            cause = f"One statement was expected, and there are {len(statements)}."
            raise UsageError(cause, fix="Use `execute` for a script.")
        return statements[0]

    def _answer(self, outcome: Outcome, statement: Statement) -> Rows:
        assert not isinstance(outcome, str)
        if isinstance(outcome, PushQuery | Print):
            cause = "A push query has no end, so its rows cannot be returned."
            raise AnalysisError(
                cause, span=statement.span, fix="Use `subscribe`, or leave out EMIT."
            )
        if not isinstance(outcome, PullQuery):
            return answer(self._engine, outcome)
        return self._pull(outcome)

    def _pull(self, outcome: PullQuery) -> Rows:
        rows = Rows((), result_columns(outcome.query))
        records = self._engine.pulled_records(outcome)
        for _ in pull(self._engine, outcome, dict_collector(outcome.query, rows.extend), records):
            pass
        return rows

    def _unsubscribe(self, subscription: Subscription) -> None:
        with self._lock:
            for running in self._engine.all_queries():
                if running.sink is subscription.collector:
                    self._engine.stop(running)

    def _start_ticking(self) -> None:
        if self._ticks and (timeout_ms := shortest_idle_timeout(self._engine.all_queries())):
            self._ticks = False
            Thread(target=_keep_ticking, args=[ref(self), timeout_ms], daemon=True).start()


def _keep_ticking(reference: Callable[[], Connection | None], timeout_ms: int) -> None:
    # Silence from before a restart counts only once senders have had a moment to catch up.
    sleep(min(timeout_ms / 1000, _MAX_FIRST_TICK_SECONDS))
    while (connection := reference()) is not None:
        try:
            if connection._closed or not any(is_behind() for is_behind in connection.holds):
                connection.tick()
        except UsageError:  # It has been closed.
            return
        except StorageError:  # The next call that needs the disk reports it.
            pass
        except Exception as error:  # If this thread ended, IDLE TIMEOUT would never act again.
            with suppress(OSError):
                connection._engine.log.warn(f"IDLE TIMEOUT failed, and is tried again: {error!r}")
        del connection
        sleep(_TICK_SECONDS)


def _log_example(entry: Skip) -> None:
    from logging import getLogger

    message = "%s record in %s, at %s: %s (`log` and `skipped` have all such records)"
    getLogger("tailrace").warning(message, entry.reason, entry.topic, entry.position, entry.message)


def _warn(message: str) -> None:
    from warnings import warn_explicit

    # With `warn`, Python would show a text only once, and so hide a query's second failure.
    warn_explicit(message, UserWarning, "tailrace", 0, module=__name__)
