"""The engine: one way to carry out SQL and take in records, whichever backend holds them.

Everything happens inside `transaction`, which is also what makes threads take turns. When one
ends, queries that are behind catch up, and push queries are given what has been committed.
"""

from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count
from math import inf
from threading import Lock
from time import thread_time
from typing import TYPE_CHECKING, Self, TypeVar
from weakref import WeakSet

from tailrace.dataflow.catch_up import RECORDS_PER_STEP
from tailrace.dataflow.collectors import Collector
from tailrace.dataflow.graph import Graph
from tailrace.dataflow.running_queries import RunningQuery
from tailrace.engine.backend import Backend, Snapshot
from tailrace.engine.definitions import Definitions
from tailrace.engine.demand import Demand
from tailrace.engine.inserts import insert_all, records_of
from tailrace.engine.lookups import Lookups, look_up
from tailrace.engine.prints import print_query
from tailrace.engine.push import TransientQueries
from tailrace.engine.sorts import new_sort
from tailrace.engine.status_requests import asks_for_status
from tailrace.engine.ticker import Ticker
from tailrace.engine.turns import MOST_BYTES_PER_STEP, FairLock, Pace
from tailrace.functions.registry import Functions
from tailrace.model.errors import AnalysisError, Script, UsageError, suggest
from tailrace.model.health import Health
from tailrace.model.scans import ScanRequest
from tailrace.plan import actions
from tailrace.plan.builders import ONE_ROW
from tailrace.plan.statements.planner import plan
from tailrace.plan.steps import Query
from tailrace.sql import statements as sql
from tailrace.sql.expressions import Name
from tailrace.sql.parser import parse

if TYPE_CHECKING:
    from tailrace.engine.alerts.service import AlertService
    from tailrace.engine.pull import Pull

T = TypeVar("T")
# Statements that only report, and are answered by `listings`.
Inquiry = sql.Show | sql.Describe | sql.DescribeFunction | sql.Explain
# What is left to the caller, because it needs somewhere to put rows. Text is a plain "done".
Outcome = str | actions.PushQuery | actions.PullQuery | sql.Print | Inquiry


class Engine:
    """Carries out statements, and takes records into the queries that they have started."""

    def __init__(self, backend: Backend, *, ticks: bool = False) -> None:
        """With `ticks`, a thread follows the clock. Without, the caller calls `tick`."""
        self.backend, self.dataflow, self.catalog = backend, backend.dataflow, backend.catalog
        self.log, self.clock = self.dataflow.log, self.dataflow.clock
        self.properties = self.dataflow.properties
        self.dataflow.context.new_sort = partial(new_sort, self.dataflow.budget)
        self.variables: dict[str, str] = {}
        self.functions = Functions()
        self.health = Health()
        self.log.on_loss = lambda entry: self.health.fail(f"topic {entry.topic}", entry.message)
        if backend.is_shared:  # The cluster can hold a query up, and no caller would notice.
            self.health.watch("queries", self._failed_queries)
        self.lookups = Lookups(self.dataflow, self.plan)
        self._pulls: WeakSet[Pull] = WeakSet()
        self._pulls_lock = Lock()
        self.transients = TransientQueries(backend)
        self.definitions = Definitions(backend, self.transients)
        self.ticker = Ticker(self.tick, backend, follows_clock=ticks)
        self.lock = FairLock()  # Hold it to keep other threads out over several transactions.
        self.demand = Demand()
        self.dataflow.is_hurried = self.demand.is_steady
        self._pace = Pace(self.demand, RECORDS_PER_STEP)
        self._line_paces: dict[str, Pace] = {}
        self.dataflow.on_change.append(self._line_paces.clear)
        self._script_variables: Mapping[str, str] = {}  # Those of the script that is being read.
        self._is_closed = self._is_in_transaction = self._is_in_script = False
        self._alerts: AlertService | None = None
        self._is_catching_up = False
        self._changes = -1  # How often the queries had changed when the ticker last saw them.

    @property
    def graph(self) -> Graph:
        return self.dataflow.graph

    @property
    def alerts(self) -> "AlertService":
        if self._alerts is None:
            from tailrace.engine.alerts.service import AlertService  # Few runs need it.

            self._alerts = AlertService(self)
        return self._alerts

    @contextmanager
    def transaction(
        self, first: sql.Statement | None = None, *, is_routine: bool = False
    ) -> Iterator[Self]:
        """Have the engine to oneself, and commit at the end. Inside another, it does nothing.

        Name the `first` statement if it is known: TERMINATE and DROP work even while a stored
        query cannot start. One that `is_routine` shows nobody a row, and so may be a part of the
        backend's commit group.
        """
        with self.lock:
            if self._is_closed:
                raise UsageError("The connection is closed.")
            if self._is_in_transaction:
                yield self
                return
            if self._is_in_script and not only_defines(first):
                self._catch_up_in_script(first)
            self._close_group(if_awaited=is_routine)
            self._is_in_transaction = True
            try:
                with self.backend.transaction(self.functions, removes=_removes(first)):
                    yield self
                    if (changes := self.dataflow.changes + self.transients.opened) != self._changes:
                        self._changes = changes
                        if self._alerts or any(s.alert for s in self.catalog.sources.values()):
                            self.alerts.follow()
                        self.ticker.start_if_needed(self.all_queries())
                    # One caller sees the catch-up through, and the others go on meanwhile.
                    may_read = not (self._is_catching_up or self._is_in_script)
                    is_behind = may_read and self._read_on()
            finally:
                self._is_in_transaction = False
            self._is_catching_up |= is_behind
            self._close_group(if_awaited=True)
            self.transients.wake_waiting()
        if is_behind:
            self._catch_up()
        if self.transients.delivered:
            self._between_transactions(self.transients.deliver)

    def read_now(self, work: Callable[[Self], T]) -> T | None:
        """Do a short read with no transaction, or return None if that would mean a wait.

        It sees what a transaction would see: it is not done if one would first have to commit
        something, load the data folder, or catch up with other servers.
        """
        if not self.lock.enter_if_free():
            return None
        try:
            if self._is_closed or not self.backend.is_settled or self.graph.holds_updates():
                return None
            return work(self)
        finally:
            self.lock.__exit__()

    def take_in(self, work: Callable[[], None]) -> None:
        """Give a backend that is not durable some records, as `atomically` in a transaction does.

        There is nothing to commit, and the other steps of a transaction cost more than one record
        does. So they are done only if the work has given them something to do.
        """
        with self.lock:
            is_busy = self._is_in_transaction or self._is_in_script or self._is_catching_up
            is_short = not (is_busy or self._is_closed)
            if is_short:
                self._is_in_transaction = True
                try:
                    self.backend.atomically(work)
                finally:
                    self._is_in_transaction = False
                self.transients.wake_waiting()
                is_same = self.dataflow.changes + self.transients.opened == self._changes
                if is_same and not self.backend.catch_up(1):
                    return
        with self.transaction():
            if not is_short:
                self.backend.atomically(work)

    @contextmanager
    def script(self) -> Iterator[None]:
        """Run statements, each in a `transaction` that names it, with no other thread in between.

        Queries that they create one after the other start together. They begin to read the logs
        before the next statement of another kind, or at the end. If that takes several steps, other
        threads have their turns meanwhile.
        """
        has_claim = False  # To the catch-up, which would otherwise fall to the next thread.
        try:
            with self.lock:
                was_in_script, self._is_in_script = self._is_in_script, True
                try:
                    yield
                finally:
                    has_claim, self._is_catching_up = not self._is_catching_up, True
                    self._is_in_script = was_in_script
        finally:
            try:
                # The engine may be closed, or lack a function.
                with suppress(UsageError), self.transaction():
                    self._is_catching_up, has_claim = self._is_catching_up and not has_claim, False
            finally:
                if has_claim:
                    self._is_catching_up = False

    def parse(
        self,
        script: Script,
        parameters: Sequence[object] = (),
        variables: Mapping[str, object] | None = None,
    ) -> Iterator[sql.Statement]:
        """Parse a script, a statement at a time. The given variables win over its DEFINEs."""
        # A statement sees all that any server has answered before it. But an operator can still
        # ask what is failing while the cluster is away.
        if self.backend.is_shared and not (asks_for_status(script) and self.backend.fault()):
            with self.transaction():
                self.backend.catalog_store.refresh()
        given = {name.upper(): str(value) for name, value in (variables or {}).items()}
        self._script_variables = ChainMap(given, self.variables)
        return parse(script, self._script_variables, parameters)

    def plan(self, statement: sql.Statement) -> actions.Action:
        return plan(statement, self.catalog, self.functions, self.properties, self.backend.schemas)

    def plan_push(self, statement: sql.Statement) -> Query:
        if isinstance(statement, sql.Print):
            return print_query(self.backend, statement)
        action = self.plan(statement) if isinstance(statement, sql.Select) else None
        if not isinstance(action, actions.PushQuery):
            fix = "Write SELECT ... EMIT CHANGES or EMIT FINAL, or use `query` or `execute`."
            raise AnalysisError("This is not a push query.", span=statement.span, fix=fix)
        return action.query

    def execute(self, statement: sql.Statement) -> Outcome:
        """Carry out a statement, unless it gives rows."""
        change = self.backend.catalog_store.change
        match statement:
            case sql.Show() | sql.Describe() | sql.DescribeFunction() | sql.Explain() | sql.Print():
                return statement
            case sql.SetProperty():
                return assign(self.properties, statement.name, statement.value)
            case sql.Define():
                return assign(self.variables, statement.name, statement.value)
            case sql.AssertExists() | sql.AssertSchema():
                from tailrace.engine.topics import await_assertion  # Few runs need it.

                return await_assertion(self.backend, statement)
            case sql.AssertValues() | sql.AssertSource():
                fix = "Run this file with `tailrace test`."
                cause = "This kind of ASSERT is only for SQL tests."
                raise AnalysisError(cause, span=statement.span, fix=fix)
            case sql.ControlQuery():
                return change(lambda: self._control(statement))
            case sql.ControlAlert():
                return change(partial(self.alerts.control, statement, self._script_variables))
            case sql.Select() | sql.InsertValues():
                return self.apply(self.plan(statement), statement)
        return change(lambda: self.apply(self.plan(statement), statement))

    def apply(self, action: actions.Action, statement: sql.Statement) -> Outcome:
        """Carry out what has been planned for a statement."""
        if isinstance(action, actions.PushQuery | actions.PullQuery):
            return action
        if isinstance(action, actions.InsertRows):
            records = records_of(action, statement.span, self.clock())
            insert_all(self.backend, action.target, records, statement.span)
            return "Inserted."
        return self.definitions.apply(action, statement, self._script_variables, self.functions)

    def inquire(self, statement: sql.Statement) -> Outcome:
        """Like `execute`, but refuse a statement that would change something."""
        if not isinstance(statement, Inquiry | sql.Print | sql.Select):
            fix = "Use `execute` for it."
            raise AnalysisError("This statement is not a query.", span=statement.span, fix=fix)
        outcome = self.execute(statement)
        if isinstance(statement, sql.Select) and isinstance(outcome, actions.PullQuery):
            self.lookups.learn(statement, outcome)
        return outcome

    def pull(
        self,
        action: actions.PullQuery,
        collector: Collector,
        most_seconds: float = inf,
        snapshot: Callable[[Sequence[ScanRequest]], Snapshot] | None = None,
    ) -> "Pull | None":
        """Open a pull query, to be run after the transaction. None means it has been answered.

        `snapshot` stands in for the backend's own.
        """
        self.demand.note()
        if self.graph.holds_updates():
            from tailrace.engine.held_rows import write_held_rows  # Few runs need it.

            write_held_rows(self.backend, action.requests)
        if snapshot is None and look_up(self.backend, action, collector):
            return None
        # A run with no pull query starts faster without these.
        from tailrace.compile.column_tests import tested_requests
        from tailrace.engine.pull import Pull, timeout_seconds

        seconds = min(timeout_seconds(self.properties, action), most_seconds)
        stored = [each for each in tested_requests(action) if each.source is not ONE_ROW]
        take_snapshot = partial(snapshot or self.backend.snapshot, stored)
        pull = Pull(self.dataflow, self.lock, action, collector, take_snapshot, seconds)
        with self._pulls_lock:
            self._pulls.add(pull)
        return pull

    def pace_of_lines(self, name: str) -> Pace:
        """Return how many bytes of JSON Lines a commit should take for a stream or a table."""
        return self._line_paces.setdefault(name, Pace(self.demand, MOST_BYTES_PER_STEP))

    def cancel_pulls(self, cause: str) -> None:
        """Stop the pull queries that are open. Any thread may call it, with no transaction."""
        with self._pulls_lock:
            for pull in self._pulls:
                pull.cancel(cause)

    def all_queries(self) -> list[RunningQuery]:
        pushed = {query_id: each.running for query_id, each in self.transients.by_id.items()}
        return [each for each in (self.graph.queries | pushed).values() if not each.is_hidden]

    def query(self, query_id: Name) -> RunningQuery:
        for running in self.all_queries():
            if running.id.upper() == query_id.text.upper():
                return running
        fix = suggest(query_id.text, (each.id for each in self.all_queries()), "running queries")
        raise AnalysisError(f"There is no query {query_id.text}.", span=query_id.span, fix=fix)

    def lag(self, running: RunningQuery) -> int | None:
        """Return how many records a query has yet to read, or None if that is not known."""
        transient = self.transients.by_id.get(running.id)
        return transient.reader.lag() if transient else self.backend.lag(running)

    def tick(self, *, is_routine: bool = False) -> None:
        """Read the clock, and close the windows that IDLE TIMEOUT says to."""
        with self.transaction(is_routine=is_routine):
            self.backend.tick(is_routine=is_routine)
            self.transients.stop_orphans()
            if self._alerts is not None:
                self._alerts.tick()

    def finish(self) -> None:
        """Close every open window, as the end of a file does, and end the push queries' rows."""
        with self.lock:
            with self.transaction():
                self.backend.finish()
            self.transients.end_all()

    def close(self) -> None:
        """Stop all queries. No window is closed."""
        self.ticker.stop()
        if self._alerts is not None and not self._is_closed:
            self._alerts.close()
        with self.lock:
            if not self._is_closed:
                self._is_closed = True
                self.cancel_pulls("The connection was closed.")
                self.transients.stop_all("The connection was closed.")
                self.backend.close()

    def _failed_queries(self) -> str:
        queries = list(self.graph.queries.values())
        return " ".join(f"{each.id} has stopped: {each.error}" for each in queries if each.error)

    def _control(self, statement: sql.ControlQuery) -> str:
        named = self.query(statement.query_id) if statement.query_id else None
        return self.definitions.control(statement, named)

    def _read_on(self) -> bool:
        """Move the queries that are behind one step on, and say whether any could move."""
        started = thread_time()
        if has_moved := self.backend.catch_up(size := self._pace.size):
            self._pace.note(size, thread_time() - started)
        return has_moved

    def _catch_up_in_script(self, statement: sql.Statement | None) -> None:
        variables, was_catching_up = self._script_variables, self._is_catching_up
        self._is_in_script, self._is_catching_up = False, True
        try:
            for steps in count():
                self._close_group(if_awaited=False)
                with self.backend.transaction(self.functions, removes=_removes(statement)):
                    if not self._read_on():
                        return
                self.transients.wake_waiting()
                if steps:
                    self.lock.step_aside()
                if self._is_closed:
                    raise UsageError("The connection is closed.")
        finally:
            self._is_in_script, self._is_catching_up = True, was_catching_up
            self._script_variables = variables

    def _close_group(self, *, if_awaited: bool) -> None:
        """Commit what has been put off: at once, or only if it is due or somebody waits for it."""
        group = self.backend.commit_group
        if (
            group
            and group.is_open
            and (not if_awaited or group.is_due or self.transients.is_any_behind())
        ):
            group.close()

    def _catch_up(self) -> None:
        def step() -> None:
            self._is_catching_up = self._read_on()

        try:
            while self._is_catching_up and not self._is_closed:
                self._between_transactions(step)
        finally:
            self._is_catching_up = False

    def _between_transactions(self, work: Callable[[], None]) -> None:
        """Do the engine's own work in a transaction that nothing further follows."""
        with self.lock:
            if self._is_in_transaction:
                work()
            elif not self._is_closed:
                self._close_group(if_awaited=True)
                with self.backend.transaction(self.functions, removes=False):
                    work()
                self._close_group(if_awaited=True)
                self.transients.wake_waiting()


def only_defines(statement: sql.Statement | None) -> bool:
    kinds = sql.Create, sql.InsertSelect, sql.CreateType, sql.SetProperty, sql.Define
    return statement is None or isinstance(statement, kinds)


def _removes(statement: sql.Statement | None) -> bool:
    if isinstance(statement, sql.ControlQuery):
        return statement.action == "TERMINATE"
    return isinstance(statement, sql.Drop)


def assign(values: dict[str, str], name: str, value: str | None) -> str:
    if value is None:
        values.pop(name, None)
        return f"{name} was unset."
    values[name] = value
    return f"{name} was set."
