"""What the planner makes of a statement. Planning changes nothing; the engine carries it out."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from tailrace.model.scans import ScanRequest
from tailrace.model.sources import Source
from tailrace.model.types import SqlType
from tailrace.plan.steps import Query
from tailrace.plan.terms import Term


class Nothing(Struct, frozen=True):
    """A statement whose IF EXISTS or IF NOT EXISTS left nothing to do."""

    message: str


class PutSource(Struct, frozen=True):
    """CREATE, CREATE OR REPLACE or ALTER, and the query that fills a derived source."""

    source: Source
    query: Query | None = None


class RemoveSource(Struct, frozen=True):
    """DROP STREAM or DROP TABLE."""

    source: Source
    deletes_topic: bool = False


class PutType(Struct, frozen=True):
    """CREATE TYPE or DROP TYPE."""

    name: str
    type: SqlType | None  # None drops it.


class StartInsert(Struct, frozen=True):
    """INSERT INTO ... SELECT."""

    target: Source
    query: Query
    query_id: str | None = None


class RowTerms(Struct, frozen=True):
    """One row of VALUES. Its terms read no column, so they can be evaluated at once."""

    # The columns that the row gives, by name. Each term has its column's type.
    values: dict[str, Term]
    time: Term | None = None
    window_start: Term | None = None
    window_end: Term | None = None


class InsertRows(Struct, frozen=True):
    """INSERT INTO ... VALUES."""

    target: Source
    rows: tuple[RowTerms, ...]


class PushQuery(Struct, frozen=True):
    """A SELECT with EMIT: it runs until it is stopped, and gives rows as they come."""

    query: Query


class PullQuery(Struct, frozen=True):
    """A SELECT without EMIT: it reads stored rows, and ends."""

    query: Query
    requests: tuple[ScanRequest, ...]  # One for each scan, from left to right.
    loop: Callable[..., Any] | None = None  # The compiled query, if the engine has cached it.


Action = (
    Nothing | PutSource | RemoveSource | PutType | StartInsert | InsertRows | PushQuery | PullQuery
)
