"""Acknowledging and muting. They are kept with the catalog, so all servers of a cluster share them.

A mute is stored as its SQL, because its WHERE also applies to episodes that have yet to begin.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from msgspec import convert, to_builtins

from tailrace.compile.evaluate import evaluate
from tailrace.engine.backend import CatalogStore
from tailrace.engine.stored_queries import StoredQuery, reparse, store_statement
from tailrace.functions.registry import Functions
from tailrace.model.alerts import AlertRow
from tailrace.model.errors import AnalysisError, suggest
from tailrace.model.sources import Column
from tailrace.model.types import STRING
from tailrace.plan.expressions.binder import Binder
from tailrace.plan.expressions.rules import ExpressionBinder
from tailrace.plan.terms import Term, Value
from tailrace.sql.expressions import ColumnName, Expression, FunctionCall
from tailrace.sql.statements import ControlAlert

_ACKNOWLEDGED, _MUTES = ("alerts", "acknowledged"), ("alerts", "mutes")

Where = Callable[[AlertRow], bool]


class Controls:
    """Change them inside the catalog store's `change`."""

    def __init__(
        self,
        store: CatalogStore,
        functions: Functions,
        clock: Callable[[], int],
        columns_of: Callable[[str], Sequence[Column]],
    ) -> None:
        self._store, self._functions, self._columns_of = store, functions, columns_of
        self._clock = clock
        self._parsed: tuple[Any, list[tuple[int, ControlAlert]]] = (), []

    def where(self, statement: ControlAlert) -> Where:
        """Return a test of rows. A wrong WHERE raises now, and one that fails later is false."""
        name, condition = statement.name.text, statement.where
        columns = [Column("KEY", STRING), Column("EPISODE", STRING), *self._columns_of(name)]
        if condition is not None:
            self._bind(condition, columns, {})

        def holds(row: AlertRow) -> bool:
            if row.alert != name or condition is None:
                return row.alert == name
            values = {"KEY": row.key_text, "EPISODE": row.episode_id, **row.columns()}
            with suppress(Exception):
                return bool(evaluate(self._bind(condition, columns, values), self._clock()))
            return False

        return holds

    def is_acknowledged(self, row: AlertRow) -> bool:
        return row.episode_id in self._store.script_history.get(_ACKNOWLEDGED, {})

    def acknowledge(self, episode_ids: Iterable[str]) -> None:
        """Name all the acknowledged episodes that still fire. Others are forgotten."""
        self._store.script_history[_ACKNOWLEDGED] = dict.fromkeys(episode_ids, True)

    def mutes(self, now_ms: int) -> list[tuple[int, ControlAlert]]:
        """Return the mutes that are in force, each with its end."""
        stored = self._store.script_history.get(_MUTES, ())
        if stored != self._parsed[0]:
            parsed = [(until_ms, _statement_of(data)) for until_ms, data in stored]
            self._parsed = stored, parsed
        return [each for each in self._parsed[1] if each[0] > now_ms]

    def muted_until_ms(self, row: AlertRow, now_ms: int) -> int | None:
        ends = []
        for until_ms, statement in self.mutes(now_ms):
            with suppress(AnalysisError):  # What cannot be tested any more mutes nothing.
                if statement.name.text == row.alert and self.where(statement)(row):
                    ends.append(until_ms)
        return max(ends, default=None)

    def mute(self, statement: ControlAlert, variables: Mapping[str, str], now_ms: int) -> None:
        """It takes the place of a mute with the same WHERE."""
        self.where(statement)
        kept = self._without(statement.name.text, now_ms, statement.where, is_exact=True)
        stored = to_builtins(store_statement(statement, variables))
        self._store.script_history[_MUTES] = [*kept, [now_ms + statement.for_ms, stored]]

    def unmute(self, alert: str, where: Expression | None, now_ms: int) -> int:
        """End an alert's mutes, or those with one WHERE. Return how many there were."""
        before, kept = len(self.mutes(now_ms)), self._without(alert, now_ms, where, is_exact=False)
        self._store.script_history[_MUTES] = kept
        return before - len(kept)

    def _without(
        self, alert: str, now_ms: int, where: Expression | None, *, is_exact: bool
    ) -> list[Any]:
        def goes(statement: ControlAlert) -> bool:
            is_same = self._plain(statement.where) == self._plain(where)
            return statement.name.text == alert and (is_same or not (where or is_exact))

        stored = self._store.script_history.get(_MUTES, ())
        return [each for each in stored if each[0] > now_ms and not goes(_statement_of(each[1]))]

    def _plain(self, node: Any) -> Any:
        """Return what is equal for two syntax trees that differ only in how they were written."""
        if isinstance(node, tuple):
            return tuple(map(self._plain, node))
        fields = getattr(node, "__struct_fields__", None)
        if fields is None:
            return node
        return tuple(self._plain(getattr(node, name)) for name in fields if name != "span")

    def _bind(self, where: Expression, columns: Sequence[Column], row: Mapping[str, Any]) -> Term:
        binder = ExpressionBinder(self._functions, {}, _RowValues(columns, row))
        return binder.condition(where, "WHERE")


class _RowValues:
    """A scope in which each column is a constant."""

    def __init__(self, columns: Sequence[Column], row: Mapping[str, Any]) -> None:
        self._types, self._row = {column.name: column.type for column in columns}, row

    def column(self, node: ColumnName) -> Term:
        if node.name not in self._types:
            fix = suggest(node.name, self._types, "columns")
            raise AnalysisError(f"The alert has no column {node.name}.", span=node.span, fix=fix)
        return Value(self._types[node.name], self._row.get(node.name))

    def special(self, call: FunctionCall, binder: Binder) -> Term:
        cause = f"{call.name.text.upper()} needs several rows, and this WHERE tests one."
        raise AnalysisError(cause, span=call.span, fix="Compare the alert's own columns.")


def _statement_of(data: Any) -> ControlAlert:
    statement = reparse("MUTE", convert(data, StoredQuery))
    assert isinstance(statement, ControlAlert)
    return statement
