"""Start-up scripts that every server may be given, at every start: each statement happens once."""

from collections import ChainMap
from collections.abc import Mapping, MutableMapping, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any, cast

from tailrace.backends.kafka.backend import ClusterEngine
from tailrace.backends.local.engine import DurableEngine
from tailrace.engine.scripts.ledger import Ledger, stands_as_written
from tailrace.model.errors import AnalysisError, Script
from tailrace.sql import statements as sql


def run_scripts(
    engine: ClusterEngine, scripts: Sequence[Script], variables: Mapping[str, str]
) -> None:
    """All queries start first, and then come the INSERTs."""
    with engine.transaction():
        start = _Start(engine, scripts, variables)
        statements = (each for script in scripts for each in engine.parse(script, (), variables))
        inserts = []
        for place, statement in enumerate(statements):
            if isinstance(statement, sql.Select | sql.Print):
                cause = "On Kafka, a script's query needs a topic to write to."
                raise AnalysisError(cause, span=statement.span, fix="Write CREATE ... AS SELECT.")
            if isinstance(statement, sql.InsertValues):
                inserts.append((place, statement.span, engine.plan(statement)))
            elif isinstance(statement, sql.SetProperty | sql.Define):
                engine.execute(statement)
            elif not start.was_done(place):
                engine.change(partial(start.claim, place, statement))
        for place, span, action in inserts:
            if not start.was_done(place) and engine.change(partial(start.claim, place, None)):
                engine.apply(action, span)


class _Start:
    def __init__(
        self, engine: ClusterEngine, scripts: Sequence[Script], variables: Mapping[str, str]
    ) -> None:
        self._engine, self._scripts, self._variables = engine, scripts, variables
        self._defined = dict(engine.variables)
        self._first = self._ledger({})

    def was_done(self, place: int) -> bool:
        return self._first.is_done(self._first.entries[place])

    def claim(self, place: int, statement: sql.Statement | None) -> bool:
        """Carry out and note a statement, or return False if another server has."""
        engine = self._engine
        ledger = self._ledger(engine.new_notes)
        if ledger.is_done(entry := ledger.entries[place]):
            return False
        if statement is not None and not stands_as_written(engine.catalog, statement):
            engine.execute(statement)
        ledger.record(entry)
        return True

    def _ledger(self, new_notes: MutableMapping[Any, Any]) -> Ledger:
        """Return a ledger over the notes that all servers share, as they are now."""
        notes = ChainMap(new_notes, self._engine.commands.notes)
        shared = SimpleNamespace(notes=notes, variables=self._defined, catalog=self._engine.catalog)
        return Ledger(cast(DurableEngine, shared), self._scripts, self._variables)
