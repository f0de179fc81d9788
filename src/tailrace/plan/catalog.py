"""The streams, tables and custom types that statements can name."""

from collections.abc import Callable

from tailrace.functions.registry import Functions
from tailrace.model.errors import AnalysisError, suggest
from tailrace.model.sources import Source
from tailrace.model.types import SqlType
from tailrace.plan.steps import Query
from tailrace.sql.expressions import Name


class Catalog:
    """The streams, tables and custom types that exist now, by name."""

    __slots__ = ("computed_by", "forget_times", "query_of", "sources", "types", "why_times_needed")

    def __init__(self) -> None:
        self.sources: dict[str, Source] = {}
        self.types: dict[str, SqlType] = {}
        # The engine sets the rest. The first gives a new plan of the query that makes a table.
        self.query_of: Callable[[str, Functions], Query | None] = lambda name, functions: None
        # The ids of the queries that have that query in their own plans, for a join by time.
        self.computed_by: Callable[[str], list[str]] = lambda name: []
        # For a stream with time columns: see `engine.carried_times`.
        self.why_times_needed: Callable[[Source], str | None] = lambda source: None
        self.forget_times: Callable[[Source], None] = lambda source: None

    def why_closed(self, source: Source) -> str | None:
        """Say why a stream or table takes no rows from outside, if it does not."""
        if source.time_columns:
            return self.why_times_needed(source)
        if not (source.derived and source.is_table and (ids := self.computed_by(source.name))):
            return None
        return (
            f"{source.name} takes rows only from its query while {ids[0]} joins it by time, "
            "which would not see any others. Write to the table that it is made from."
        )

    def expect_rows(self, source: Source) -> None:
        """Call this before a source that is not closed takes rows from outside."""
        if source.time_columns:
            self.forget_times(source)

    def source(self, name: Name) -> Source:
        if source := self.sources.get(name.text):
            return source
        raise AnalysisError(
            f"There is no stream or table {name.text}.",
            span=name.span,
            fix=suggest_name(name.text, list(self.sources), "streams and tables"),
        )


def suggest_name(name: str, among: list[str], what: str) -> str:
    """Like `suggest`, but explain quoting where only the letter case is wrong."""
    for known in among:
        if known.upper() == name.upper():
            return f"Write `{known}`: a name is read in upper case unless it is quoted."
    return suggest(name, among, what)
