"""Errors whose position, cause and fix are fields, so that every interface says the same."""

from collections.abc import Iterable, Sequence
from itertools import groupby

from msgspec import Struct

_EXCERPT_WIDTH = 100
_NAMES_SHOWN = 12


class Script(Struct, frozen=True):
    name: str
    text: str


class Span(Struct, frozen=True):
    """The characters [start, end) of a script."""

    script: Script
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.script.text[self.start : self.end]

    @property
    def line(self) -> int:
        return self.script.text.count("\n", 0, self.start) + 1

    @property
    def column(self) -> int:
        return self.start - self.script.text.rfind("\n", 0, self.start)

    def __str__(self) -> str:
        return f"{self.script.name}:{self.line}:{self.column}"

    def excerpt(self) -> str:
        """Return the span's first line, cut to fit a terminal, above a row of carets."""
        lead = min(self.column - 1, _EXCERPT_WIDTH // 2)
        first = self.start - lead
        line = self.script.text[first : first + _EXCERPT_WIDTH].partition("\n")[0].rstrip()
        carets = max(1, min(self.end - self.start, len(line) - lead))
        return f"  {line.expandtabs(1)}\n  {' ' * lead}{'^' * carets}"


class TailraceError(Exception):
    """A failure that is explained to the user, never shown as a traceback."""

    def __init__(self, cause: str, *, span: Span | None = None, fix: str | None = None) -> None:
        super().__init__(cause)
        self.cause = cause
        self.span = span
        self.fix = fix

    def __str__(self) -> str:
        text = f"{self.span}: {self.cause}\n{self.span.excerpt()}" if self.span else self.cause
        return f"{text}\n{self.fix}" if self.fix else text


class SqlError(TailraceError):
    """A statement is wrong."""


class ParseError(SqlError):
    """A statement does not follow the grammar."""


class AnalysisError(SqlError):
    """A statement is well formed, but its names, types or clauses do not fit."""


class UsageError(TailraceError):
    """An option or argument is wrong."""


class DataError(TailraceError):
    """An input or output as a whole cannot be used."""

    def __init__(
        self,
        cause: str,
        *,
        span: Span | None = None,
        fix: str | None = None,
        may_pass: bool = False,
    ) -> None:
        super().__init__(cause, span=span, fix=fix)
        self.may_pass = may_pass  # Waiting may be enough, as with a full disk or an absent broker.


class UnreadableFile(DataError):
    """One input file cannot be read on."""

    path = ""


class QueryStopped(TailraceError):
    """A pull query was cancelled, or has reached its time limit. It has changed nothing."""


class StorageError(DataError):
    """The data folder cannot be read or written. Nothing since the last commit has happened."""


class RowsNotStored(DataError):
    """The rows of an insert are stored, except for these. A row is known by its index."""

    def __init__(
        self,
        count: int,
        refused: dict[int, str],
        failure: DataError | None = None,
        unstored: Sequence[int] = (),
        uncertain: Sequence[int] = (),
        *,
        span: Span | None = None,
    ) -> None:
        self.refused = refused  # What is wrong with each of these rows.
        self.failure = failure  # What kept the `unstored` rows out, and the `uncertain` perhaps.
        self.unstored, self.uncertain = unstored, uncertain
        told = [failure.cause if failure else refused[min(refused)]]
        if missing := sorted([*refused, *unstored]):
            told.append(f"Not stored: {_rows(missing)} of {count:,}.")
        if uncertain:
            told.append(f"Perhaps stored: {_rows(uncertain)} of {count:,}.")
        self.is_none_stored = len(missing) == count
        if len(missing) + len(uncertain) < count:
            told.append("The others are stored.")
        fix, may_pass = (failure.fix, failure.may_pass) if failure else (None, False)
        super().__init__(" ".join(told), span=span, fix=fix, may_pass=may_pass)


def _rows(indexes: Sequence[int]) -> str:
    """Return text such as "rows 1-3, 7"."""
    runs = (list(run) for _, run in groupby(enumerate(indexes), lambda pair: pair[1] - pair[0]))
    ends = ((run[0][1] + 1, run[-1][1] + 1) for run in runs)
    spans = (str(first) if first == last else f"{first}-{last}" for first, last in ends)
    return f"row{'s' * (len(indexes) > 1)} {', '.join(spans)}"


def suggest(name: str, among: Iterable[str], what: str = "names") -> str:
    """Return a fix for an unknown name: the nearest known one, and the choices."""
    from difflib import get_close_matches

    names = list(among)
    if not names:
        return f"There are no {what}."
    by_upper = {known.upper(): known for known in names}
    nearest = get_close_matches(name.upper(), by_upper, n=1)
    guess = f"Did you mean {by_upper[nearest[0]]}? " if nearest else ""
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return f"{guess}The {what} are {', '.join(names[:_NAMES_SHOWN])}{more}."
