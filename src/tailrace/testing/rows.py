"""The rows that each source has been given, and ASSERT VALUES, which takes them in order."""

from collections import defaultdict, deque
from collections.abc import Sequence
from functools import partial
from math import isclose, isnan
from typing import Any

from msgspec import Struct

from tailrace.dataflow.topic_nodes import TopicNode
from tailrace.engine.engine import Engine
from tailrace.engine.inserts import value_of
from tailrace.engine.tables import stored_records
from tailrace.formats.json_values import to_json
from tailrace.formats.table import render
from tailrace.model.errors import Span
from tailrace.model.records import Record
from tailrace.model.sources import Source
from tailrace.plan.statements.values import plan_row
from tailrace.sql.expressions import Name
from tailrace.sql.statements import AssertValues
from tailrace.testing.cases import Mismatch

_DOUBLE_TOLERANCE = 1e-9  # Relative. The order of additions may move a sum by this much.
_ROWS_SHOWN = 10


class Row(Struct):
    values: dict[str, Any]
    deleted: bool


class Unasserted:
    """It outlives any one engine, so a test can go on across a restart."""

    def __init__(self) -> None:
        self._rows: defaultdict[str, deque[Row]] = defaultdict(deque)
        self._last_asserts: dict[str, Span] = {}
        self._heard: set[TopicNode] = set()

    def listen(self, engine: Engine, *, restarted: bool = False) -> None:
        """Collect what queries write, also to the sources that are new since the last call."""
        for node in set(engine.graph.nodes.values()) - self._heard:
            self._heard.add(node)
            node.listeners.append(partial(self.add, engine, node))
            engine.dataflow.changed()
            # A query over a table has already written the rows that the table had.
            if not restarted:
                for record in stored_records(node):
                    self.add(engine, node, record)

    def add(self, engine: Engine, node: TopicNode, record: Record) -> None:
        for reader in engine.graph.on_topic(node.source.topic):
            try:
                seen = record
                if reader is not node:
                    seen = engine.dataflow.codec(reader).decode(
                        engine.dataflow.codec(node).encode(record)
                    )
            except ValueError:  # The engine logs it, and that source gets no row.
                continue
            self._rows[reader.source.name].append(_row_of(reader.source, seen))

    def take(self, statement: AssertValues, engine: Engine) -> None:
        source = engine.catalog.source(statement.target)
        expected, rows = _expected_row(statement, source, engine), self._rows[source.name]
        self._last_asserts[source.name] = statement.span
        if not rows:
            table = _table([("expected", expected)])
            raise Mismatch(f"{source.name} has no further row.", span=statement.span, fix=table)
        actual = rows.popleft()
        if differences := _differences(expected, actual):
            table = _table([("expected", expected), ("actual", actual)])
            cause = f"The next row of {source.name} differs in {differences}."
            raise Mismatch(cause, span=statement.span, fix=table)

    def close(self, name: str) -> None:
        """Forget a source. If it has been asserted on, then all of its rows must have been."""
        rows = self._rows.pop(name, deque())
        span = self._last_asserts.pop(name, None)
        if span and rows:
            shown = [("actual", row) for row in list(rows)[:_ROWS_SHOWN]]
            cause = f"{name} has {len(rows)} more row{'s' * (len(rows) > 1)} after this one."
            raise Mismatch(cause, span=span, fix=_table(shown))

    def close_all(self) -> None:
        for name in list(self._last_asserts):
            self.close(name)


def _row_of(source: Source, record: Record) -> Row:
    values: dict[str, Any] = {"ROWTIME": record.time_ms}
    values.update(zip(("WINDOWSTART", "WINDOWEND"), record.window or (), strict=False))
    values.update(zip((column.name for column in source.columns), record.values, strict=True))
    return Row(values, record.deleted)


def _expected_row(statement: AssertValues, source: Source, engine: Engine) -> Row:
    columns, span = statement.columns, statement.span
    if statement.deleted and not columns:
        columns = tuple(Name(column.name, span=span) for column in source.key_columns)
    row = plan_row(source, columns, statement.values, engine.catalog, engine.functions)
    times = {"ROWTIME": row.time, "WINDOWSTART": row.window_start, "WINDOWEND": row.window_end}
    terms = {name: term for name, term in times.items() if term is not None} | row.values
    return Row(
        {name: value_of(term, span, engine.clock()) for name, term in terms.items()},
        statement.deleted,
    )


def _differences(expected: Row, actual: Row) -> str:
    if expected.deleted != actual.deleted:
        return "whether it is a deletion"
    wanted = expected.values.items()
    return ", ".join(name for name, value in wanted if not _same(value, actual.values.get(name)))


def _same(expected: Any, actual: Any) -> bool:
    if isinstance(expected, float) and isinstance(actual, float):
        both_nan = isnan(expected) and isnan(actual)
        return both_nan or isclose(expected, actual, rel_tol=_DOUBLE_TOLERANCE)
    if isinstance(expected, list) and isinstance(actual, list):
        return len(expected) == len(actual) and all(map(_same, expected, actual))
    if isinstance(expected, dict) and isinstance(actual, dict):
        same_keys = expected.keys() == actual.keys()
        return same_keys and all(_same(value, actual[key]) for key, value in expected.items())
    return bool(expected == actual)


def _table(rows: Sequence[tuple[str, Row]]) -> str:
    """Show the first row's columns, with values as a test writes them: times stay numbers."""
    names = list(rows[0][1].values)
    cells = [
        [label, *(to_json(row.values.get(name)).decode() for name in names), row.deleted]
        for label, row in rows
    ]
    return render(["", *names], cells).rstrip()
