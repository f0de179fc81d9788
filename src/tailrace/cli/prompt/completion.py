"""Tab completion. Names come from SHOW and DESCRIBE, so it works against a server too."""

import re
from collections.abc import Iterator

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

from tailrace.cli.prompt.backend import Backend
from tailrace.model.errors import TailraceError
from tailrace.plan.queries.relations import PSEUDO_COLUMNS
from tailrace.plan.statements.properties import SOURCE_PROPERTIES
from tailrace.sql.tokens import PLURAL_UNIT_MS, RESERVED, is_bare_name, lexemes, quote_name

_UNRESERVED = """
    ADD ADVANCE ALL ALTER ARRAY BEGINNING BIGINT BOOLEAN BY BYTES CAST CHANGES COLUMN CREATE DATE
    DECIMAL DEFINE DELETE DESCRIBE DOUBLE DROP EMIT EMPTY END ESCAPE EXISTS EXIT EXPLAIN EXTENDED
    FILL FILTER FINAL FOR FULL FUNCTION FUNCTIONS GRACE GROUP HEADER HEADERS HELP HOPPING IDLE IF
    INNER INSERT INT INTEGER INTO KEY LEFT LIMIT LIST MAP OFFSET OUTER OVER PARTITION PAUSE PER
    PERIOD PRIMARY PRINT PROPERTIES QUERIES REPLACE RESUME RETENTION RIGHT RUN SCRIPT SESSION SET
    SHOW SIZE SLIDING SOURCE STREAM STREAMS STRING STRUCT TABLE TABLES TERMINATE TIME TIMEOUT
    TIMESTAMP TIMEZONE TOPIC TOPICS TUMBLING TYPE TYPES UNDEFINE UNSET UNWATCH VALUES VARCHAR
    VARIABLES WATCH WINDOW WITH WITHIN
"""
KEYWORDS = frozenset([*RESERVED, *PLURAL_UNIT_MS, *_UNRESERVED.split()])

_BEFORE_A_SOURCE = ("FROM", "JOIN", "INTO")
_SOURCES_DESCRIBED = 20  # While the text names none, as just after SELECT.


class SqlCompleter(Completer):
    """Offers keywords, and the names of sources, columns and functions."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._known: dict[str, list[str]] = {}

    def forget(self) -> None:
        self._known.clear()

    def get_completions(
        self, document: Document, complete_event: CompleteEvent
    ) -> Iterator[Completion]:
        before = list(lexemes(document.text_before_cursor))
        typed = before.pop()[0] if before and _may_be_a_name(before[-1]) else ""
        if before and before[-1].lastgroup in ("unclosed", "comment"):
            return
        previous = next((each[0].upper() for each in reversed(before) if each[0].strip()), "")
        prefix, offered = typed.lstrip("`").upper(), set()
        for kind, names in self._choices(document.text, previous):
            for name in names:
                if name.upper().startswith(prefix) and name.isprintable() and name not in offered:
                    offered.add(name)
                    text = name if kind == "keyword" or is_bare_name(name) else quote_name(name)
                    is_lower = typed.islower() and text == name
                    yield Completion(
                        text.lower() if is_lower else text, -len(typed), display_meta=kind
                    )

    def _choices(self, text: str, previous: str) -> Iterator[tuple[str, list[str]]]:
        sources = [*self._names("SHOW STREAMS;"), *self._names("SHOW TABLES;")]
        if previous in _BEFORE_A_SOURCE:
            yield "source", sources
            return
        words = {each[0].strip('`"').upper() for each in lexemes(text)}
        named = [source for source in sources if source.upper() in words]
        if previous not in ("", ";", "DESCRIBE", "FUNCTION"):
            for source in named or sources[:_SOURCES_DESCRIBED]:
                yield "column", self._names(f"DESCRIBE {quote_name(source)};")
            yield "column", list(PSEUDO_COLUMNS)
        if previous not in ("", ";", "."):
            yield "source", sources
            yield "function", self._names("SHOW FUNCTIONS;")
        if previous != ".":
            yield "keyword", sorted([*KEYWORDS, *(SOURCE_PROPERTIES if "WITH" in words else ())])

    def _names(self, sql: str) -> list[str]:
        if (names := self._known.get(sql)) is None:
            try:
                names = [next(iter(row.values())) for row in self._backend.listing(sql)]
            except TailraceError:  # The next statement will report it.
                names = []
            self._known[sql] = names
        return names


def _may_be_a_name(lexeme: re.Match[str]) -> bool:
    return lexeme.lastgroup == "word" or (lexeme.lastgroup == "unclosed" and lexeme[0][0] == "`")
