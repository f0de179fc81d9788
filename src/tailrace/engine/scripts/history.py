"""Start-up scripts that are safe to run again on the same data folder."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import cast

from tailrace.api.connection import Connection
from tailrace.backends.local.engine import DurableEngine
from tailrace.dataflow.processing_log import Place
from tailrace.engine.scripts.hidden import drop_hidden, has_state, hidden_streams, hide
from tailrace.engine.scripts.ledger import Entry, Ledger, stands_as_written
from tailrace.engine.scripts.runner import Last, Prelude, is_query
from tailrace.formats.frames import Rows
from tailrace.model.errors import AnalysisError, Script, Span
from tailrace.model.records import Record
from tailrace.plan.actions import PullQuery
from tailrace.plan.steps import Query, scans
from tailrace.sql.statements import ControlQuery as Control
from tailrace.sql.statements import Create, Drop, InsertSelect, InsertValues, Select, Statement

# The note of the last block from before the scripts ran. New outputs start there, and remove it.
STARTED_AFTER = "started after"


@contextmanager
def using(db: Connection) -> Iterator[DurableEngine]:
    with db.using() as engine:
        yield cast(DurableEngine, engine)


def run_scripts(
    db: Connection,
    scripts: Sequence[Script],
    variables: Mapping[str, str],
    on_answer: Callable[[Rows], None] | None = None,
) -> Last:
    """Carry out what is new in some scripts, and return their last query, for `Links`.

    `on_answer` is given the rows of each SHOW, DESCRIBE and EXPLAIN.
    """
    with using(db) as engine:
        start = _Start(engine, Ledger(engine, scripts, variables))
        engine.notes.setdefault(STARTED_AFTER, engine.logs.last_id())
    statements = (each for script in scripts for each in engine.parse(script, (), variables))
    for statement, entry in zip(statements, start.ledger.entries, strict=True):
        with using(db):
            start.execute(statement, entry)
    with using(db):
        start.drop_stale_streams()
        for entry, insert in zip(start.inserts, list(start.prelude.inserts()), strict=True):
            engine.atomically(partial(start.insert, entry, *insert))
    if on_answer:
        for rows in start.prelude.answers:
            on_answer(rows)
    return start.prelude.last


class _Start:
    def __init__(self, engine: DurableEngine, ledger: Ledger) -> None:
        self.ledger = ledger
        self.prelude = Prelude(engine)
        self.inserts: list[Entry] = []
        self._engine = engine
        self._keys = {entry.key for entry in ledger.entries}
        self._last = next((e for e in reversed(ledger.entries) if is_query(e.statement)), None)

    def execute(self, statement: Statement, entry: Entry) -> None:
        prelude = self.prelude
        if isinstance(statement, InsertSelect):
            self._insert_into(statement, entry)
        elif entry.subject is None and not isinstance(statement, InsertValues | Control):
            prelude.execute(statement)
            is_bare = entry is self._last and isinstance(prelude.last, Query)
            if is_bare and isinstance(statement, Select) and has_state(cast(Query, prelude.last)):
                prelude.last = hide(self._engine, statement, entry.digest)
        elif self.ledger.is_done(entry) or stands_as_written(self._engine.catalog, statement):
            prelude.pass_over(statement)
        elif isinstance(statement, InsertValues):
            prelude.execute(statement)
            self.inserts.append(entry)
        else:
            self._make_way(statement)
            prelude.execute(statement)
            self.ledger.record(entry)

    def insert(self, entry: Entry, name: str, records: list[Record], span: Span) -> None:
        topic = self._engine.catalog.sources[name].topic
        self._engine.put(
            name, records, Place(topic, span.script.name, span.line, lambda: span.text)
        )
        self.ledger.record(entry)

    def drop_stale_streams(self) -> None:
        """Scripts that only look, as with a pull query, leave an earlier bare query running."""
        last = self.prelude.last
        if self._last is None or isinstance(last, PullQuery):
            return
        current = scans(last.root)[0].source.name if isinstance(last, Query) else None
        for name in hidden_streams(self._engine):
            if name != current:
                drop_hidden(self._engine, name, self._last.statement.span)

    def _make_way(self, statement: Statement) -> None:
        engine = self._engine
        if isinstance(statement, Drop):
            for name in hidden_streams(engine, reading=statement.name.text):
                drop_hidden(engine, name, statement.span)
        elif isinstance(statement, Create):
            old = engine.catalog.sources.get(statement.name.text)
            if old is None:
                engine.notes.pop(("inserts into", statement.name.text), None)
            elif not (statement.or_replace or statement.if_not_exists):
                raise AnalysisError(
                    f"The data folder already has {old.kind} {old.name}, with another definition.",
                    span=statement.name.span,
                    fix="Write CREATE OR REPLACE to change it and keep its state, "
                    "or DROP it first, or use a new data folder.",
                )

    def _insert_into(self, statement: InsertSelect, entry: Entry) -> None:
        """A new INSERT INTO takes the place of those into its target that the scripts have lost."""
        engine, note = self._engine, ("inserts into", statement.target.text)
        started = engine.notes.get(note, {})
        if entry.key in started:
            self.prelude.pass_over(statement)
            return
        engine.plan(statement)  # If it is wrong, the old ones go on.
        kept = {key: query_id for key, query_id in started.items() if key in self._keys}
        for key in started.keys() - kept.keys():
            if running := engine.graph.queries.get(started[key]):
                engine.stop(running)
                engine.log.warn(f"{running.id} was stopped, as the script no longer has it.")
        before = set(engine.graph.queries)
        self.prelude.execute(statement)
        (query_id,) = engine.graph.queries.keys() - before
        engine.notes[note] = {**kept, entry.key: query_id}
