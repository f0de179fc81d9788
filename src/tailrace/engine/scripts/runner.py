"""The scripts of a command: queries start, INSERTs wait for them, and the last query is noted."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from tailrace.engine.engine import Engine
from tailrace.model.errors import AnalysisError, Span
from tailrace.model.records import Record
from tailrace.plan.actions import InsertRows, PullQuery, PushQuery
from tailrace.plan.steps import Query
from tailrace.sql.statements import Create, InsertSelect, InsertValues, Print, Select, Statement

if TYPE_CHECKING:
    from tailrace.formats.frames import Rows

# A script's last query, or the name of the stream or table that it fills.
Last = Query | PullQuery | str | None


class Prelude:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.last: Last = None
        self.answers: list[Rows] = []  # Of SHOW, DESCRIBE and EXPLAIN.
        self._inserts: list[tuple[InsertRows, Span]] = []

    def execute(self, statement: Statement) -> None:
        engine = self.engine
        if isinstance(statement, InsertValues):
            action = engine.plan(statement)
            assert isinstance(action, InsertRows)
            self._inserts.append((action, statement.span))
            return
        outcome = engine.execute(statement)
        if isinstance(outcome, str):
            self.pass_over(statement)
        elif isinstance(outcome, Print):
            from tailrace.engine.push import print_query

            self._set_last(print_query(engine, outcome))
        elif isinstance(outcome, PushQuery | PullQuery):
            self._set_last(outcome.query if isinstance(outcome, PushQuery) else outcome)
        else:
            from tailrace.engine.listings import answer

            self.answers.append(answer(engine, outcome))

    def pass_over(self, statement: Statement) -> None:
        """Take note of a statement that is already in force."""
        if name := filled_by(statement):
            self._set_last(name)

    def inserts(self) -> Iterator[tuple[str, list[Record], Span]]:
        """Yield each INSERT's target and records. By now, the target may have changed."""
        for action, span in self._inserts:
            target = self.engine.catalog.sources.get(action.target.name)
            if target is None or not set(action.target.columns) <= set(target.columns):
                cause = f"{action.target.name} is dropped later on, and INSERTs run after all else."
                raise AnalysisError(cause, span=span, fix="Remove the INSERT or the DROP.")
            yield target.name, self.engine.records(InsertRows(target, action.rows), span), span

    def _set_last(self, last: Last) -> None:
        if isinstance(self.last, Query | PullQuery):
            span = self.last.span if isinstance(self.last, Query) else self.last.query.span
            self.engine.log.warn(
                f"{span}: This query is not run, as only a script's last query is written. "
                "To keep its rows, make it CREATE ... AS SELECT, and add --output TOPIC=FILE."
            )
        self.last = last


def filled_by(statement: Statement) -> str | None:
    if isinstance(statement, InsertSelect):
        return statement.target.text
    return statement.name.text if isinstance(statement, Create) and statement.query else None


def is_query(statement: Statement) -> bool:
    return isinstance(statement, Select | Print) or filled_by(statement) is not None
