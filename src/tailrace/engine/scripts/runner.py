"""Runs the scripts of a command, on any backend.

All queries start first, and the INSERT ... VALUES come after them, so that no query misses a row
because it stands further down. A durable backend remembers which statements it has carried out, so
the same scripts can be given at every start, and to every server.
"""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import TYPE_CHECKING

from tailrace.engine.engine import Engine
from tailrace.engine.inserts import put_records, records_of
from tailrace.engine.prints import print_query
from tailrace.model.errors import AnalysisError, RowsNotStored, Script, Span, TailraceError
from tailrace.model.records import Record
from tailrace.model.sources import Source
from tailrace.plan.actions import InsertRows, PullQuery, PushQuery
from tailrace.plan.steps import Query
from tailrace.sql.statements import InsertValues, Print, Select, Statement, filled_by

if TYPE_CHECKING:
    from tailrace.engine.scripts.history import History
    from tailrace.formats.frames import Rows

# A script's last query, or the name of the stream or table that it fills.
LastQuery = Query | PullQuery | str | None


class ScriptRunner:
    """Call `define`, and then `insert`. An output can be attached in between."""

    def __init__(self, engine: Engine) -> None:
        self.last: LastQuery = None
        self.answers: list[Rows] = []  # Of SHOW, DESCRIBE and EXPLAIN.
        self._engine = engine
        self._history: History | None = None
        self._inserts: list[tuple[int, InsertRows, Span]] = []  # With their places in the scripts.

    @property
    def has_inserts(self) -> bool:
        """Whether a script inserts rows of its own into a stream."""
        return any(not action.target.is_table for _, action, _ in self._inserts)

    def define(self, scripts: Sequence[Script], variables: Mapping[str, str]) -> None:
        """Carry out every statement but INSERT ... VALUES, which is only checked."""
        engine = self._engine
        if engine.backend.is_durable:
            from tailrace.engine.scripts.history import History  # A run in memory starts faster.

            with engine.transaction():
                self._history = History(engine, scripts, variables)
                if outputs := engine.backend.output_offsets:
                    outputs.mark_start()
        statements = (each for script in scripts for each in engine.parse(script, (), variables))
        with engine.script():
            for place, statement in enumerate(statements):
                with engine.transaction(None if isinstance(statement, InsertValues) else statement):
                    self._take(place, statement)
            if self._history:
                with engine.transaction():
                    self._history.stop_removed_queries()
                    self._history.drop_stale_streams(self.last)

    def insert(self) -> None:
        """Insert the scripts' rows. If one of them is wrong, none is inserted."""
        with self._engine.transaction():
            ready = []
            for place, action, span in self._inserts:
                with self._unless_done(place):
                    ready.append((place, *self._records(action, span), span))
            if history := self._history:
                for place, target, records, _ in ready:
                    history.expect(place, target, records)
            for each in ready:
                self._insert(*each)
            if history:
                history.forget_removed_rows()

    def _unless_done(self, place: int) -> AbstractContextManager[object]:
        """An INSERT that was carried out before need not suit its table as that is now."""
        is_done = self._history is not None and self._history.is_done(place)
        return suppress(AnalysisError) if is_done else nullcontext()

    def _take(self, place: int, statement: Statement) -> None:
        engine, history = self._engine, self._history
        if isinstance(statement, InsertValues):
            target = engine.catalog.sources.get(statement.target.text)
            if history is None or not history.is_done(place) or (target and target.is_table):
                with self._unless_done(place):
                    action = engine.plan(statement)
                    assert isinstance(action, InsertRows)
                    self._inserts.append((place, action, statement.span))
            return
        if engine.backend.is_shared and isinstance(statement, Select | Print):
            cause = "On Kafka, a script's query needs a topic to write to."
            raise AnalysisError(cause, span=statement.span, fix="Write CREATE ... AS SELECT.")
        outcome = history.execute(place, statement) if history else engine.execute(statement)
        if isinstance(outcome, str):
            if name := filled_by(statement):
                self._set_last(name)
        elif isinstance(outcome, Print):
            self._set_last(print_query(engine.backend, outcome))
        elif isinstance(outcome, PushQuery | PullQuery):
            self._set_last(outcome.query if isinstance(outcome, PushQuery) else outcome)
        else:
            from tailrace.engine.listings import answer  # Few scripts need it.

            self.answers.append(answer(engine, outcome))

    def _records(self, action: InsertRows, span: Span) -> tuple[Source, list[Record]]:
        """By now, a later statement may have changed the target."""
        target = self._engine.catalog.sources.get(action.target.name)
        if target is None or not set(action.target.columns) <= set(target.columns):
            cause = f"{action.target.name} is dropped later on, and INSERTs run after all else."
            raise AnalysisError(cause, span=span, fix="Remove the INSERT or the DROP.")
        return target, records_of(InsertRows(target, action.rows), span, self._engine.clock())

    def _insert(self, place: int, target: Source, records: list[Record], span: Span) -> None:
        backend, history = self._engine.backend, self._history
        claimed: list[Record] = []

        def put_once() -> None:
            claimed[:] = history.claim(place, target, records) if history else records
            if claimed and (refused := put_records(backend, target, claimed, span).refused):
                # This undoes the other rows and the claim, so the next start fails the same way.
                cause = f"A row cannot be inserted. {refused[min(refused)]}"
                raise AnalysisError(cause, span=span, fix="Correct the row, or remove it.")

        try:
            backend.atomically(put_once)
        except TailraceError as error:
            # Kafka stores the claim and the rows apart, so a failure does not undo the claim.
            is_none_stored = not isinstance(error, RowsNotStored) or error.is_none_stored
            if history and backend.is_shared and is_none_stored:
                history.release(place, target, claimed)
            raise

    def _set_last(self, last: LastQuery) -> None:
        if isinstance(self.last, Query | PullQuery):
            span = self.last.span if isinstance(self.last, Query) else self.last.query.span
            self._engine.log.warn(
                f"{span}: This query is not run, as only a script's last query is written. "
                "To keep its rows, make it CREATE ... AS SELECT, and add --output TOPIC=FILE."
            )
        self.last = last


def run_scripts(
    engine: Engine, scripts: Sequence[Script], variables: Mapping[str, str]
) -> ScriptRunner:
    runner = ScriptRunner(engine)
    runner.define(scripts, variables)
    runner.insert()
    return runner
