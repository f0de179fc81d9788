"""Key lookups: pull queries that read a few rows of one table, and so are answered under the lock.

A lookup that comes again with another key is parsed, planned and compiled only once.
"""

import re
from collections import deque
from collections.abc import Callable, Sequence
from itertools import starmap
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from tailrace.dataflow.bounded_query import BoundedQuery
from tailrace.dataflow.collectors import Collector
from tailrace.dataflow.dataflow import Dataflow
from tailrace.engine.backend import Backend
from tailrace.functions.routines import Routine
from tailrace.model.records import Record
from tailrace.model.types import INTEGER_RANGES, STRING, SqlType
from tailrace.plan.actions import Action, PullQuery
from tailrace.plan.analysis import is_row_by_row
from tailrace.plan.steps import Query, all_steps, scans, terms_of
from tailrace.plan.terms import Apply, walk
from tailrace.sql.expressions import ColumnName, Comparison, Constant, Logical, Parameter
from tailrace.sql.statements import Select, Statement

_MAX_KEYS = 256
_MAX_PREPARED = 32
_MAX_PREPARED_CHARACTERS = 2000
_TEXT, _INTEGER = r"'([^']*(?:''[^']*)*)'", r"(-?[0-9]{1,18})"

# Gives the outputs, as tuples, for some records.
Loop = Callable[[list[Record]], list[tuple[Any, ...]]]


def is_lookup(action: PullQuery) -> bool:
    """Say whether a query takes one row at a time, of a few keys of one table."""
    request = action.requests[0]
    if request.keys is None or len(request.keys) > _MAX_KEYS or request.reads_log:
        return False
    return action.loop is not None or is_row_by_row(action.query)


def look_up(backend: Backend, action: PullQuery, collector: Collector) -> bool:
    """Answer a query inside the transaction if it is a lookup, and return whether it was."""
    if not is_lookup(action) or (records := backend.look_up(action.requests[0])) is None:
        return False
    loop = action.loop or _compile(backend.dataflow, action)
    collector.rows += starmap(collector.row, loop(list(records)))
    collector.flush()
    return True


def _compile(dataflow: Dataflow, action: PullQuery) -> Loop:
    rows: list[tuple[Any, ...]] = []
    query = BoundedQuery(action, dataflow, dataflow.log, rows.extend)
    take = query.scan_loop(scans(action.query.root)[0])

    def loop(records: list[Record]) -> list[tuple[Any, ...]]:
        rows.clear()
        query.run(take, records)
        return rows

    return loop


class _Prepared(Struct):
    pattern: re.Pattern[str]  # The statement, with a group for each key that is a literal.
    parts: list[tuple[int, SqlType, bool]]  # In the text's order: place in the key, type, is a `?`.
    action: PullQuery  # Without the tests of the key.
    is_simple: bool  # It calls nothing that can fail, and so no function of a user's.


class Lookups:
    """Statements that differ from an earlier one only in the key that `WHERE key = ...` names."""

    def __init__(self, dataflow: Dataflow, plan: Callable[[Statement], Action]) -> None:
        self.prepared: list[_Prepared] = []
        self._seen: deque[str] = deque(maxlen=_MAX_PREPARED)
        self._dataflow = dataflow
        self._plan = plan
        dataflow.on_change.append(self.forget)

    def forget(self) -> None:
        self.prepared.clear()

    def knows(self, sql: str) -> bool:
        """Say whether a statement has been prepared. Any thread may ask, without the lock."""
        return any(prepared.pattern.fullmatch(sql) for prepared in self.prepared)

    def find(
        self, sql: str, parameters: Sequence[object] = (), *, only_simple: bool = False
    ) -> PullQuery | None:
        for prepared in self.prepared:
            if (found := prepared.pattern.fullmatch(sql)) and (
                key := _key(prepared, found, parameters)
            ):
                if only_simple and not prepared.is_simple:
                    return None
                request = replace(prepared.action.requests[0], keys=(key,))
                return replace(prepared.action, requests=(request,))
        return None

    def learn(self, select: Select, action: PullQuery) -> None:
        """Remember a statement, if it is its script's only one and a lookup of one key."""
        sql, source, where = (
            select.span.script.text,
            scans(action.query.root)[0].source,
            select.where,
        )
        if (
            where is None
            or not source.is_table
            or len(action.requests[0].keys or ()) != 1
            or not is_row_by_row(action.query)
            or not _is_plain(select)
            # A prepared loop runs in no turn, which would read the clock.
            or any(routine.label == "NOW" for routine in _routines(action.query))
        ):
            return
        tests = (
            list(where.operands)
            if isinstance(where, Logical) and where.operator == "AND"
            else [where]
        )
        columns = {
            column.name: (place, column.type) for place, column in enumerate(source.key_columns)
        }
        pattern, parts, position = "", [], 0
        for test in list(tests):
            match test:
                case Comparison("=", ColumnName(name), Constant() | Parameter() as value) if (
                    name in columns
                ):
                    place, type_ = columns.pop(name)
                    if type_ != STRING and type_ not in INTEGER_RANGES:
                        return
                    is_mark = isinstance(value, Parameter)
                    pattern += re.escape(sql[position : value.span.start])
                    pattern += r"(\?)" if is_mark else _TEXT if type_ == STRING else _INTEGER
                    parts.append((place, type_, is_mark))
                    position = value.span.end
                    tests.remove(test)
        pattern += re.escape(sql[position:])
        if columns or sql.count("?") != sum(is_mark for *_, is_mark in parts):
            return
        if pattern not in self._seen:  # Preparing only pays for a statement that comes again.
            self._seen.append(pattern)
            return
        others = Logical("AND", tuple(tests), span=where.span) if tests else None
        rest = self._plan(replace(select, where=others))
        assert isinstance(rest, PullQuery)
        rest = replace(rest, loop=_compile(self._dataflow, rest))
        is_simple = not any(routine.can_fail for routine in _routines(rest.query))
        self.prepared = [
            _Prepared(re.compile(pattern), parts, rest, is_simple),
            *self.prepared[: _MAX_PREPARED - 1],
        ]


def _routines(query: Query) -> list[Routine]:
    steps = all_steps(query.root)
    terms = [*(each.term for each in query.outputs), *(t for s in steps for t in terms_of(s))]
    parts = (part for term in terms for part in walk(term))
    return [part.routine for part in parts if isinstance(part, Apply)]


def _is_plain(select: Select) -> bool:
    span = select.span
    around = span.script.text[: span.start] + span.script.text[span.end :]
    is_short = len(span.script.text) <= _MAX_PREPARED_CHARACTERS
    return is_short and around.strip() in ("", ";") and "$" not in span.text


def _key(
    prepared: _Prepared, found: re.Match[str], parameters: Sequence[object]
) -> tuple[object, ...] | None:
    """Return the key that a statement names, or None if the planner must judge it."""
    key: list[object] = [None] * len(prepared.parts)
    unused = list(parameters)[::-1]
    for (place, type_, is_mark), text in zip(prepared.parts, found.groups(), strict=True):
        if is_mark:
            key[place] = unused.pop() if unused else None
        elif "$" not in text:
            key[place] = text.replace("''", "'") if type_ == STRING else int(text)
        if type(key[place]) is not (str if type_ == STRING else int):
            return None
    return None if unused else tuple(key)
