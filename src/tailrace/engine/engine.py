"""The engine: one way to carry out SQL and take in records, whichever backend holds them.

Everything happens inside `transaction`, which is also what makes threads take turns: see
`transactions.py`.
"""

from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from tailrace.dataflow.running_queries import RunningQuery
from tailrace.engine.backend import Backend
from tailrace.engine.definitions import Definitions
from tailrace.engine.inserts import insert_all, records_of
from tailrace.engine.lookups import Lookups
from tailrace.engine.open_pulls import OpenPulls
from tailrace.engine.prints import print_query
from tailrace.engine.sorts import new_sort
from tailrace.engine.status_requests import asks_for_status
from tailrace.engine.ticker import Ticker
from tailrace.engine.transactions import Transactions
from tailrace.engine.turns import MOST_BYTES_PER_STEP, Pace
from tailrace.model.errors import AnalysisError, Script, suggest
from tailrace.model.health import Health
from tailrace.plan import actions
from tailrace.plan.statements.planner import plan
from tailrace.plan.steps import Query
from tailrace.sql import statements as sql
from tailrace.sql.expressions import Name
from tailrace.sql.parser import parse

if TYPE_CHECKING:
    from tailrace.engine.alerts.service import AlertService

# Statements that only report, and are answered by `listings`.
Inquiry = sql.Show | sql.Describe | sql.DescribeFunction | sql.Explain
# What is left to the caller, because it needs somewhere to put rows. Text is a plain "done".
Outcome = str | actions.PushQuery | actions.PullQuery | sql.Print | Inquiry


class Engine(Transactions):
    """Carries out statements, and takes records into the queries that they have started."""

    def __init__(self, backend: Backend, *, ticks: bool = False) -> None:
        """With `ticks`, a thread follows the clock. Without, the caller calls `tick`."""
        super().__init__(backend)
        self.catalog = backend.catalog
        self.log, self.clock = self.dataflow.log, self.dataflow.clock
        self.properties = self.dataflow.properties
        self.dataflow.context.new_sort = partial(new_sort, self.dataflow.budget)
        self.variables: dict[str, str] = {}
        self.health = Health()
        self.log.on_loss = lambda entry: self.health.fail(f"topic {entry.topic}", entry.message)
        if backend.is_shared:  # The cluster can hold a query up, and no caller would notice.
            self.health.watch("queries", self._failed_queries)
        self.lookups = Lookups(self.dataflow, self.plan)
        self.pulls = OpenPulls(self)
        self.definitions = Definitions(backend, self.transients)
        self.ticker = Ticker(self.tick, backend, follows_clock=ticks)
        self._line_paces: dict[str, Pace] = {}
        self.dataflow.on_change.append(self._line_paces.clear)
        self._alerts: AlertService | None = None

    @property
    def alerts(self) -> "AlertService":
        if self._alerts is None:
            from tailrace.engine.alerts.service import AlertService  # Few runs need it.

            self._alerts = AlertService(self)
        return self._alerts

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

    def pace_of_lines(self, name: str) -> Pace:
        """Return how many bytes of JSON Lines a commit should take for a stream or a table."""
        return self._line_paces.setdefault(name, Pace(self.demand, MOST_BYTES_PER_STEP))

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
                self.pulls.cancel("The connection was closed.")
                self.transients.stop_all("The connection was closed.")
                self.backend.close()

    def _follow_queries(self) -> None:
        if self._alerts or any(s.alert for s in self.catalog.sources.values()):
            self.alerts.follow()
        self.ticker.start_if_needed(self.all_queries())

    def _failed_queries(self) -> str:
        queries = list(self.graph.queries.values())
        return " ".join(f"{each.id} has stopped: {each.error}" for each in queries if each.error)

    def _control(self, statement: sql.ControlQuery) -> str:
        named = self.query(statement.query_id) if statement.query_id else None
        return self.definitions.control(statement, named)


def assign(values: dict[str, str], name: str, value: str | None) -> str:
    if value is None:
        values.pop(name, None)
        return f"{name} was unset."
    values[name] = value
    return f"{name} was set."
