"""Runs one SQL test on an engine of its own, whose clock moves only when the test says so."""

from collections import deque
from collections.abc import Iterator

from tailrace.backends.memory import MemoryBackend
from tailrace.engine.clock import system_clock
from tailrace.engine.engine import Engine
from tailrace.engine.inserts import put_records, records_of
from tailrace.functions.registry import Functions
from tailrace.model.errors import AnalysisError, ParseError, Span, TailraceError
from tailrace.model.records import Record
from tailrace.plan.actions import InsertRows
from tailrace.sql import statements
from tailrace.testing.cases import Case, ClockStep, Mismatch
from tailrace.testing.rows import Unasserted
from tailrace.testing.sources import check_source, check_topic


class Runner:
    """Gives the engine each row as it is inserted.

    A subclass can deliver rows another way, which must not change the verdict: `insert` may hold
    them back until `settle`, and `take` may put a restarted engine in place of `engine`.
    """

    def __init__(self, case: Case, functions: Functions) -> None:
        self.case = case
        self.functions = functions
        self.now_ms = case.clock_steps[0].time_ms if case.clock_steps else system_clock()
        self.unasserted = Unasserted()
        self.engine = self.start()

    def start(self) -> Engine:
        engine = Engine(MemoryBackend(lambda: self.now_ms))
        engine.functions = self.functions
        return engine

    def insert(self, name: str, records: list[Record], span: Span) -> None:
        backend, target = self.engine.backend, self.engine.catalog.sources[name]
        backend.atomically(lambda: put_records(backend, target, records, span))

    def settle(self) -> None:
        """Is called before each step that is not an INSERT of values, and at the end."""

    def run(self) -> TailraceError | None:
        """Return why the test fails, or None if it passes."""
        case = self.case
        try:
            for step in self._steps():
                self.take(step)
            self.settle()
            self.unasserted.close_all()
        except TailraceError as error:
            return None if case.expects(error) and not self._hides_tests(error) else error
        if case.errors:
            return Mismatch("This test expects an error, and there was none.", span=case.heading)
        return None

    def _hides_tests(self, error: TailraceError) -> bool:
        """A quote that is left open swallows the tests after it, which must not pass unseen."""
        return isinstance(error, ParseError) and "\n--@test" in self.case.script().text

    def _steps(self) -> Iterator[statements.Statement | ClockStep]:
        clock_steps, statement = deque(self.case.clock_steps), None
        for statement in self.engine.parse(self.case.script()):
            span = statement.span
            while clock_steps and clock_steps[0].position < (span.line, span.column):
                yield clock_steps.popleft()
            yield statement
        if statement is None:
            raise ParseError("This test has no statements.", span=self.case.heading)
        yield from clock_steps

    def take(self, step: statements.Statement | ClockStep) -> None:
        if isinstance(step, statements.InsertValues):
            self._insert_values(step)
            return
        self.settle()
        engine = self.engine
        match step:
            case ClockStep():
                self.now_ms = step.time_ms
                engine.tick()
            case statements.AssertValues():
                self.unasserted.take(step, engine)
            case statements.AssertSource():
                check_source(step.definition, engine.catalog)
            case statements.AssertExists():
                check_topic(step, engine.catalog)
            case _:
                self._execute(step)

    def _insert_values(self, statement: statements.InsertValues) -> None:
        engine = self.engine
        action = engine.plan(statement)
        assert isinstance(action, InsertRows)
        records = records_of(action, statement.span, self.now_ms)
        for record in records:
            self.unasserted.add(engine, engine.graph.nodes[action.target.name], record)
        self.insert(action.target.name, records, statement.span)

    def _execute(self, statement: statements.Statement) -> None:
        with self.engine.transaction():
            outcome = self.engine.execute(statement)
        if not isinstance(outcome, str):
            raise AnalysisError(
                "A test has nowhere to show the rows of this statement.",
                span=statement.span,
                fix="Name a query with CREATE ... AS SELECT, and check it with ASSERT VALUES.",
            )
        if isinstance(statement, statements.Drop):
            self.unasserted.close(statement.name.text)
        self.unasserted.listen(self.engine)
