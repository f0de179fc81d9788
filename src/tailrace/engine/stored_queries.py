"""Queries as they are stored: their SQL, and all that it was planned against.

Plans are never stored. Planning a stored query again gives the same steps, and so finds the same
state, whatever has happened to the catalog since.
"""

from collections.abc import Callable, Iterator, Mapping
from datetime import date, datetime, time
from functools import partial
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple, replace

from tailrace.functions.registry import Functions
from tailrace.model.errors import AnalysisError, Script, UsageError
from tailrace.model.sources import Source
from tailrace.model.types import SqlType
from tailrace.plan import actions
from tailrace.plan.catalog import Catalog
from tailrace.plan.gaps import with_gaps
from tailrace.plan.statements.planner import plan
from tailrace.plan.steps import Query, scans
from tailrace.sql.expressions import Node, Parameter
from tailrace.sql.parser import parse
from tailrace.sql.statements import Statement
from tailrace.state.values import pack, unpack

_WITH_QUERY = actions.PutSource | actions.StartInsert | actions.PushQuery
_MOMENTS: dict[str, Any] = {"datetime": datetime, "date": date, "time": time}


class StoredQuery(Struct):
    """The SQL of a query, with the settings and the catalog entries that it was planned with."""

    text: str
    variables: dict[str, str]
    properties: dict[str, str]
    parameters: bytes
    sources: list[Source]
    types: dict[str, SqlType]
    gaps: list[int] = []  # See `plan.gaps`.
    # The queries of the tables that it joins by time, by name: see `derived_versions`.
    tables: dict[str, "StoredQuery"] = {}


def stored_query_of(
    statement: Statement,
    action: actions.Action,
    catalog: Catalog,
    variables: Mapping[str, str],
    properties: Mapping[str, str],
    stored_of: Callable[[str], StoredQuery | None],
) -> StoredQuery | None:
    """`stored_of` returns the query that makes a table."""
    if not isinstance(action, _WITH_QUERY) or action.query is None:
        return None
    computed = action.query.computed_tables
    tables = {each.name: query for each in computed if (query := stored_of(each.name))}
    # The scans in such a table's query have their sources as they were when it was planned.
    read = [*(scan.source for scan in scans(action.query.root)), *computed]
    sources = [catalog.sources.get(each.name, each) for each in read]
    if isinstance(action, actions.StartInsert):
        sources.append(action.target)
    elif isinstance(action, actions.PutSource) and action.source.name in catalog.sources:
        sources.append(catalog.sources[action.source.name])
    stored = replace(store_statement(statement, variables), tables=tables)
    return replace(stored, properties=dict(properties), sources=sources, types=dict(catalog.types))


def store_statement(statement: Statement, variables: Mapping[str, str]) -> StoredQuery:
    """Keep just what it takes to parse a statement again."""
    text = statement.span.text
    marks = sorted(_parameters(statement), key=lambda each: each.span.start)
    used = {name: value for name, value in variables.items() if f"${{{name}}}" in text.upper()}
    return StoredQuery(text, used, {}, pack([_plain(mark.value) for mark in marks]), [], {})


def reparse(name: str, stored: StoredQuery) -> Statement:
    parameters = list(map(_unplain, unpack(stored.parameters)))
    (statement,) = parse(Script(name, stored.text), stored.variables, parameters)
    return statement


def replan(query_id: str, stored: StoredQuery, functions: Functions) -> Query:
    catalog = Catalog()
    catalog.sources = {source.name: source for source in stored.sources}
    catalog.types = stored.types
    catalog.query_of = partial(query_of, stored.tables.get)
    statement = reparse(query_id, stored)
    try:
        action = plan(statement, catalog, functions, stored.properties)
    except AnalysisError as error:
        fix = (
            "If it calls a Python function, register that first, or give --functions. To do "
            f"without the query, run TERMINATE {query_id} in `tailrace shell --data` or `execute`."
        )
        raise UsageError(
            f"The stored query {query_id} cannot start. {error.cause}", fix=fix
        ) from None
    assert isinstance(action, _WITH_QUERY) and action.query is not None
    return with_gaps(action.query, stored.gaps)


def query_of(
    stored_of: Callable[[str], StoredQuery | None], name: str, functions: Functions
) -> Query | None:
    """Return a new plan of the query that makes a table, with slots of its own."""
    stored = stored_of(name)
    return replan(name, stored, functions) if stored else None


def _parameters(node: Any) -> Iterator[Parameter]:
    if isinstance(node, Parameter):
        yield node
    elif isinstance(node, Node | tuple):
        for part in astuple(node) if isinstance(node, Node) else node:
            yield from _parameters(part)


def _plain(value: Any) -> Any:
    """Dates and times become a tuple of their type's name and their ISO text."""
    if isinstance(value, date | time):
        kind = next(name for name, kind in _MOMENTS.items() if isinstance(value, kind))
        return kind, value.isoformat()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return list(map(_plain, value)) if isinstance(value, list | tuple) else value


def _unplain(value: Any) -> Any:
    if isinstance(value, tuple):
        return _MOMENTS[value[0]].fromisoformat(value[1])
    if isinstance(value, dict):
        return {key: _unplain(item) for key, item in value.items()}
    return list(map(_unplain, value)) if isinstance(value, list) else value
