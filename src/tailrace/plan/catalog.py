"""The streams, tables and custom types that statements can name."""

from tailrace.model.errors import AnalysisError, suggest
from tailrace.model.sources import Source
from tailrace.model.types import SqlType
from tailrace.sql.expressions import Name


class Catalog:
    """The streams, tables and custom types that exist now, by name."""

    __slots__ = ("sources", "types")

    def __init__(self) -> None:
        self.sources: dict[str, Source] = {}
        self.types: dict[str, SqlType] = {}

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
