"""What the planner makes of a statement. Planning changes nothing; the engine carries it out."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from tailrace.model.sources import Source
from tailrace.model.types import SqlType
from tailrace.model.windows import WindowRange
from tailrace.plan.steps import Query
from tailrace.plan.terms import Term


class Nothing(Struct, frozen=True):
    """IF EXISTS or IF NOT EXISTS left nothing to do."""

    message: str


class PutSource(Struct, frozen=True):
    """CREATE, CREATE OR REPLACE or ALTER, and the query that fills a derived source."""

    source: Source
    query: Query | None = None


class RemoveSource(Struct, frozen=True):
    source: Source


class PutType(Struct, frozen=True):
    name: str
    type: SqlType | None  # None drops it.


class StartInsert(Struct, frozen=True):
    """INSERT INTO ... SELECT."""

    target: Source
    query: Query
    query_id: str | None = None


class RowTerms(Struct, frozen=True):
    """A row of VALUES. No term reads a slot."""

    values: dict[str, Term]  # By column name, each of its column's type. Others are left out.
    time: Term | None = None
    window_start: Term | None = None
    window_end: Term | None = None


class InsertRows(Struct, frozen=True):
    target: Source
    rows: tuple[RowTerms, ...]


class PushQuery(Struct, frozen=True):
    query: Query


class PullQuery(Struct, frozen=True):
    """Its tree has one scan, and no join or aggregate."""

    query: Query
    # If WHERE pins every key column with = or IN: the keys to look up, a value per key column.
    # The query's own filter still applies.
    keys: tuple[tuple[object, ...], ...] | None = None
    windows: WindowRange | None = None  # No row of a window outside it can match.
    loop: Callable[..., Any] | None = None  # Its compiled form, if the runtime has kept that.


Action = (
    Nothing | PutSource | RemoveSource | PutType | StartInsert | InsertRows | PushQuery | PullQuery
)
