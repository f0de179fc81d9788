"""Makes start-up scripts safe to run again: what a backend has already carried out is skipped."""

from collections.abc import Mapping, Sequence
from functools import partial

from tailrace.engine.engine import Engine, Outcome
from tailrace.engine.scripts.hidden import drop_hidden, has_state, hidden_streams, hide
from tailrace.engine.scripts.ledger import Entry, Ledger, stands_as_written
from tailrace.engine.scripts.table_rows import TableRows
from tailrace.model.errors import AnalysisError, Script
from tailrace.model.records import Record
from tailrace.model.sources import Source
from tailrace.plan.actions import PullQuery, PushQuery
from tailrace.plan.steps import Query, scans
from tailrace.sql import statements as sql


class History:
    """A statement is named by its place in the scripts. Use it inside a transaction."""

    def __init__(
        self, engine: Engine, scripts: Sequence[Script], variables: Mapping[str, str]
    ) -> None:
        self._engine, self._store = engine, engine.backend.catalog_store
        self._ledger = Ledger(self._store, engine.catalog, scripts, variables, engine.variables)
        entries = self._ledger.entries
        self._keys = {entry.key for entry in entries}
        self._table_rows = TableRows(self._store)
        # Scripts that create a stream or table, or write a query into it, say all that fills it.
        self._targets = dict.fromkeys(filter(None, (_target(each.statement) for each in entries)))
        self._last = next((e for e in reversed(entries) if _is_query(e.statement)), None)

    def is_done(self, place: int) -> bool:
        return self._ledger.is_done(self._ledger.entries[place])

    def expect(self, place: int, target: Source, records: list[Record]) -> None:
        """Take note of an INSERT ... VALUES. Call it for all of them before the first `claim`."""
        if target.is_table:
            self._table_rows.expect(self._ledger.entries[place].key, target, records)

    def claim(self, place: int, target: Source, records: list[Record]) -> list[Record]:
        """Return the records of an INSERT that are yet to be written, and note that they are."""
        entry = self._ledger.entries[place]

        def claim() -> list[Record]:
            if not (was_done := self._ledger.is_done(entry)):
                self._ledger.record(entry)
            if target.is_table:
                return self._table_rows.claim(entry.key, target, records, was_done=was_done)
            return [] if was_done else records

        return self._store.change(claim)

    def release(self, place: int, target: Source, records: list[Record]) -> None:
        """Take back a claim, so that the next start tries the statement again."""

        def release() -> None:
            self._ledger.take_back(self._ledger.entries[place])
            if target.is_table:
                self._table_rows.release(target, records)

        self._store.change(release)

    def forget_removed_rows(self) -> None:
        self._store.change(partial(self._table_rows.forget_others, self._targets))

    def stop_removed_queries(self) -> None:
        """Stop each INSERT INTO ... SELECT that earlier scripts started, and that these lack."""
        for target in self._targets:
            self._store.change(partial(self._stop_removed, target))

    def execute(self, place: int, statement: sql.Statement) -> Outcome:
        entry, engine = self._ledger.entries[place], self._engine
        if isinstance(statement, sql.InsertSelect):
            return self._store.change(partial(self._insert_into, statement, entry))
        if entry.subject is not None or isinstance(statement, sql.ControlQuery | sql.ControlAlert):
            return self._store.change(partial(self._once, statement, entry))
        outcome = engine.execute(statement)
        if entry is self._last and isinstance(outcome, PushQuery) and has_state(outcome.query):
            return PushQuery(hide(engine, statement, outcome.query, entry.digest))
        return outcome

    def drop_stale_streams(self, last: Query | PullQuery | str | None) -> None:
        """Scripts that only look, as with a pull query, leave an earlier bare query running."""
        if self._last is not None and not isinstance(last, PullQuery):
            current = scans(last.root)[0].source.name if isinstance(last, Query) else None
            for name in hidden_streams(self._engine):
                if name != current:
                    drop_hidden(self._engine, name, self._last.statement.span)

    def _once(self, statement: sql.Statement, entry: Entry) -> Outcome:
        if self._ledger.is_done(entry) or stands_as_written(self._engine.catalog, statement):
            return "Already done."
        self._make_way(statement)
        outcome = self._engine.execute(statement)
        self._ledger.record(entry)
        return outcome

    def _make_way(self, statement: sql.Statement) -> None:
        engine, history = self._engine, self._store.script_history
        if isinstance(statement, sql.Drop):
            for name in hidden_streams(engine, reading=statement.name.text):
                drop_hidden(engine, name, statement.span)
        elif isinstance(statement, sql.Create):
            old = engine.catalog.sources.get(statement.name.text)
            if old is None:
                self._table_rows.forget_table(statement.name.text)
                if history.get(key := ("inserts into", statement.name.text)):
                    history[key] = {}
            elif not (statement.or_replace or statement.if_not_exists):
                kind = "alert" if old.alert else old.kind
                place = "service" if engine.backend.is_shared else "data folder"
                raise AnalysisError(
                    f"The {place} already has {kind} {old.name}, with another definition.",
                    span=statement.name.span,
                    fix="Write CREATE OR REPLACE to change it and keep its state, "
                    f"or DROP it first, or use a new {place}.",
                )

    def _insert_into(self, statement: sql.InsertSelect, entry: Entry) -> Outcome:
        """A new INSERT INTO takes the place of those into its target that the scripts have lost."""
        engine, history = self._engine, self._store.script_history
        key = "inserts into", statement.target.text
        if entry.key in history.get(key, {}) or self._ledger.is_done(entry):
            return "Already done."
        engine.plan(statement)  # If it is wrong, the old ones go on.
        kept = self._stop_removed(statement.target.text)
        before = set(engine.graph.queries)
        outcome = engine.execute(statement)
        (query_id,) = engine.graph.queries.keys() - before
        history[key] = {**kept, entry.key: query_id}
        return outcome

    def _stop_removed(self, target: str) -> dict[str, str]:
        """Return the ids of the target's queries that the scripts still have, by statement."""
        engine, history = self._engine, self._store.script_history
        started = history.get(key := ("inserts into", target), {})
        kept = {digest: query_id for digest, query_id in started.items() if digest in self._keys}
        for digest in started.keys() - kept.keys():
            if running := engine.graph.queries.get(started[digest]):
                engine.definitions.stop(running)
                engine.log.warn(f"{running.id} was stopped, as the script no longer has it.")
            history[key] = kept
        return kept


def _target(statement: sql.Statement) -> str | None:
    return statement.name.text if isinstance(statement, sql.Create) else sql.filled_by(statement)


def _is_query(statement: sql.Statement) -> bool:
    return isinstance(statement, sql.Select | sql.Print) or sql.filled_by(statement) is not None
