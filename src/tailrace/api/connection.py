"""The library: an engine inside the caller's process."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from math import inf
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any, Self, TypeVar, overload
from warnings import warn_explicit

from tailrace.api.inserts import insert
from tailrace.api.results import Subscription
from tailrace.backends.memory import MemoryBackend
from tailrace.dataflow.dict_rows import dict_collector
from tailrace.engine.backend import Backend
from tailrace.engine.engine import Engine, Outcome
from tailrace.engine.listings import answer
from tailrace.engine.pull import Pull
from tailrace.engine.push import push_start_ms
from tailrace.formats.frames import Row, Rows
from tailrace.functions.registry import Functions
from tailrace.model.errors import AnalysisError, Script, UsageError
from tailrace.model.memory import DEFAULT_MAX_MEMORY, MemoryBudget, memory_bytes
from tailrace.model.records import Skip
from tailrace.model.sources import Column
from tailrace.plan.actions import PullQuery, PushQuery
from tailrace.plan.analysis import result_columns, shown_columns
from tailrace.sql.statements import Print, Statement

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

    from tailrace.api.attachment import Attachment
    from tailrace.api.named import NamedSubscription

OwnRow = TypeVar("OwnRow")
Function = TypeVar("Function", bound=Callable[..., Any])
Class = TypeVar("Class", bound=type)

_Answer = tuple[Rows, Pull | None]  # The rows are complete once the query, if any, has been run.

LOG_LENGTH = 1000


def connect(
    data: str | PathLike[str] | None = None,
    *,
    clock: Callable[[], int] | None = None,
    bounded: bool = False,
    max_memory: int | str = DEFAULT_MAX_MEMORY,
) -> "Connection":
    """Start an engine: in memory, or durable in a data folder.

    `clock` returns epoch ms; with one, IDLE TIMEOUT acts only when `tick` is called. With
    `bounded`, as over files, a window with no written GRACE PERIOD stays open until `finish`.
    `max_memory` is in bytes, or a text such as "256MB".
    """
    budget = MemoryBudget(memory_bytes(max_memory))
    if data is None:
        return Connection(MemoryBackend(clock, bounded=bounded, budget=budget), ticks=not clock)
    if bounded:
        raise UsageError("A data folder's input never ends, so it cannot be `bounded`.")
    from tailrace.backends.local.backend import LocalBackend  # Only it needs SQLite.

    return Connection(LocalBackend(fspath(data), clock, budget), ticks=not clock)


class Connection:
    """An engine with an interface of plain Python values. Any thread may use it."""

    def __init__(self, backend: Backend, *, ticks: bool = True) -> None:
        self.engine = engine = Engine(backend, ticks=ticks)  # For tailrace's own commands.
        self.health = engine.health  # A server reports on the parts that are added to this.
        self.log: deque[Skip] = deque(maxlen=LOG_LENGTH)  # The latest of the processing log.
        self._named: dict[str, NamedSubscription] = {}
        self._attachment: Attachment | None = None
        self._inserter: ThreadPoolExecutor | None = None
        engine.log.on_skip = self.log.append
        engine.log.on_example = _log_example
        engine.log.on_warning = _warn

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with ExitStack() as stack:
            stack.callback(self.engine.close)
            if self._attachment:
                stack.callback(self._attachment.close)
            for named in list(self._named.values()):
                stack.callback(named.__exit__, *exception)

    @property
    def skipped(self) -> dict[str, int]:
        """How many records have been logged as `bad`, `late`, `early`, `duplicate` and so on."""
        return self.engine.log.counts

    def execute(
        self,
        sql: str,
        parameters: Sequence[object] = (),
        *,
        variables: Mapping[str, object] | None = None,
    ) -> Rows:
        """Run a script. Return the rows of its last pull query, SHOW, DESCRIBE or EXPLAIN."""
        rows, pull, engine = Rows(), None, self.engine
        with ExitStack() as opened:
            with engine.script():
                for statement in engine.parse(Script("<sql>", sql), parameters, variables):
                    with engine.transaction(statement):
                        if not isinstance(outcome := engine.execute(statement), str):
                            opened.close()  # Only the last query is run.
                            rows, pull = self._answer(outcome, statement, inf)
                            if pull:
                                opened.callback(pull.close)
            if pull:
                pull.run()
        return rows

    @overload
    def query(
        self, sql: str, parameters: Sequence[object] = (), *, timeout: float | None = None
    ) -> Rows: ...

    @overload
    def query(
        self,
        sql: str,
        parameters: Sequence[object] = (),
        *,
        timeout: float | None = None,
        row_type: type[OwnRow],
    ) -> list[OwnRow]: ...

    def query(
        self,
        sql: str,
        parameters: Sequence[object] = (),
        *,
        timeout: float | None = None,
        row_type: type | None = None,
    ) -> list[Any]:
        """Run one pull query, SHOW, DESCRIBE or EXPLAIN.

        `timeout` is in seconds, and `row_type` is a dataclass.
        """
        seconds = inf if timeout is None else timeout
        with self.engine.transaction() as engine:
            if lookup := engine.lookups.find(sql, parameters):
                rows, pull = self._pull(lookup, seconds)
            else:
                statement = self._only(sql, parameters)
                rows, pull = self._answer(engine.inquire(statement), statement, seconds)
        if pull:
            pull.run()
        make = _row_maker(row_type, rows.columns, deletes=False)
        return list(map(make, rows)) if make else rows

    def cancel(self) -> None:
        """Make the pull queries that other threads are running raise QueryStopped."""
        self.engine.pulls.cancel("The query was cancelled.")

    def subscribe(
        self,
        sql: str,
        parameters: Sequence[object] = (),
        *,
        name: str | None = None,
        row_type: type | None = None,
    ) -> Subscription:
        """Start a push query, which sees what is inserted from now on.

        One with a `name` goes on from where it last stopped. `row_type` is a dataclass.
        """
        with self.engine.lock:
            with self.engine.transaction() as engine:
                statement = self._only(sql, parameters)
                query = engine.plan_push(statement)
                deletes = row_type is not None and engine.graph.may_delete(query)
                make = _row_maker(row_type, result_columns(query), deletes=deletes)
                if name is None:
                    subscription = Subscription(query, make)
                    start_ms = push_start_ms(engine.properties, statement)
                    transient = engine.transients.subscribe(query, subscription.collector, start_ms)
                    subscription.passed_over = transient.passed_over
                    subscription.on_close = partial(self._stop_push_query, transient.id)
            if name is not None:
                from tailrace.api.named import NamedSubscription  # Few runs need it.

                if name in self._named and not self._named[name].is_closed:
                    raise UsageError(f"The subscription {name} is open.", fix="Close it first.")
                subscription = named = NamedSubscription(engine, name, query, make)
                named.start(statement)
                self._named[name] = named
        return subscription

    def subscriptions(self) -> list[str]:
        """Return the names of the subscriptions that the data folder keeps rows for."""
        from tailrace.api.named import subscription_names

        with self.engine.transaction() as engine:
            return subscription_names(engine)

    def unsubscribe(self, name: str) -> None:
        """Remove a named subscription, with its state and the rows that wait for it."""
        from tailrace.api.named import forget_subscription

        with self.engine.lock:
            if named := self._named.pop(name, None):
                named.close()
            forget_subscription(self.engine, name)

    def insert(self, name: str, rows: Any) -> None:
        """Process dicts or dataclasses, JSON Lines as bytes, or a pandas, Polars or Arrow table.

        Bad rows go to `log`.
        """
        insert(self.engine, name, rows)

    async def insert_async(self, name: str, rows: Any) -> None:
        """Like `insert`, in a thread. Such inserts are done in the order in which they start."""
        import asyncio
        from concurrent.futures import ThreadPoolExecutor

        if self._inserter is None:
            self._inserter = ThreadPoolExecutor(1, "insert")
        await asyncio.get_running_loop().run_in_executor(self._inserter, self.insert, name, rows)

    def attach(self, *, inputs: Sequence[str] = (), outputs: Sequence[str] = ()) -> "Attachment":
        """Read and write addresses as `serve` does. Each is `NAME=ADDRESS`, as after `--input`."""
        from tailrace.api.attachment import Attachment  # Few programs need it.

        if isinstance(inputs, str) or isinstance(outputs, str):
            raise UsageError("`inputs` and `outputs` are lists.", fix="Put the address in [].")
        if self._attachment and not self._attachment.is_closed:
            fix = "Close that first, or name all inputs and outputs in one call."
            raise UsageError("The connection has an attachment already.", fix=fix)
        self._attachment = Attachment(self.engine, inputs, outputs)
        return self._attachment

    def notify(self, name: str, url: str) -> None:
        """Send alerts to an address, as `--notify NAME=URL` does, and start the built-in ones."""
        with self.engine.transaction() as engine:
            engine.alerts.bind({name: url})

    def tick(self) -> None:
        """Read the clock, and close the windows that IDLE TIMEOUT says to."""
        self.engine.tick()

    def finish(self) -> None:
        """Close every open window, as the end of a file does."""
        self.engine.finish()

    def reset(self) -> None:
        """Forget every row, and keep the streams, tables and queries for another job."""
        with self.engine.transaction() as engine:
            engine.backend.reset()

    def close(self) -> None:
        """Stop all queries. No window is closed."""
        self.__exit__(None)

    def function(self, function: Function) -> Function:
        """Register a scalar function, or a table function if it yields, by its annotations."""
        return self._functions_to_change().add_function(function)

    def table_function(self, function: Function) -> Function:
        """Register a function that gives a row for each item it yields or returns."""
        return self._functions_to_change().add_table_function(function)

    def aggregate(self, cls: Class) -> Class:
        """Register a class with `init`, `add`, `merge` and `result` as an aggregate."""
        return self._functions_to_change().add_aggregate(cls)

    def _functions_to_change(self) -> Functions:
        self.engine.lookups.forget()
        return self.engine.functions

    def _only(self, sql: str, parameters: Sequence[object]) -> Statement:
        statements = list(self.engine.parse(Script("<sql>", sql), parameters))
        if len(statements) != 1:
            cause = f"One statement was expected, and there are {len(statements)}."
            raise UsageError(cause, fix="Use `execute` for a script.")
        return statements[0]

    def _answer(self, outcome: Outcome, statement: Statement, seconds: float) -> _Answer:
        assert not isinstance(outcome, str)
        if isinstance(outcome, PushQuery | Print):
            cause = "A push query has no end, so its rows cannot be returned."
            fix = "Use `subscribe`, or leave out EMIT."
            raise AnalysisError(cause, span=statement.span, fix=fix)
        if isinstance(outcome, PullQuery):
            return self._pull(outcome, seconds)
        return answer(self.engine, outcome), None

    def _pull(self, action: PullQuery, seconds: float) -> _Answer:
        rows = Rows((), shown_columns(action.query))
        return rows, self.engine.pulls.open(
            action, dict_collector(action.query, rows.extend), seconds
        )

    def _stop_push_query(self, query_id: str) -> None:
        with self.engine.lock:
            self.engine.transients.stop(query_id)


def _row_maker(
    row_type: type | None, columns: Sequence[Column], *, deletes: bool
) -> Callable[[Row], Any] | None:
    if row_type is None:
        return None
    from tailrace.formats.row_types import row_maker  # `dataclasses` is slow to import.

    return row_maker(row_type, columns, deletes=deletes)


def _log_example(entry: Skip) -> None:
    from logging import getLogger  # It is slow to import.

    place = f" in {entry.topic}, at {entry.position}" if entry.position else ""
    message = "%s record%s: %s (`log` and `skipped` have all such records)"
    getLogger("tailrace").warning(message, entry.reason, place, entry.message)


def _warn(message: str) -> None:
    # With `warn`, Python would show a text only once, and so hide a query's second failure.
    warn_explicit(message, UserWarning, "tailrace", 0, module=__name__)
