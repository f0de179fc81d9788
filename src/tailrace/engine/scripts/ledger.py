"""Which statements of start-up scripts a data folder has already carried out.

A statement is known by a digest of its tokens, so layout and comments do not count. Each stream,
table and type has the list of statements that made it what it is. Other statements happen once,
except that `table_rows` may write a table's row again.
"""

from collections import ChainMap, Counter, defaultdict
from collections.abc import Mapping, Sequence
from hashlib import sha256

from msgspec import Struct, json

from tailrace.engine.backend import CatalogStore
from tailrace.model.errors import Script, Span
from tailrace.plan.catalog import Catalog
from tailrace.sql.parser import parse
from tailrace.sql.statements import Alter, Create, CreateType, Define, Drop, DropType, Statement
from tailrace.sql.tokens import Lexer

Subject = tuple[str, str]  # "source" or "type", and a name.


class Entry(Struct):
    statement: Statement
    digest: str
    repeat: int  # How many equal statements come before it.
    subject: Subject | None
    place: int  # Among the statements about its subject.

    @property
    def key(self) -> str:
        return f"{self.digest}-{self.repeat}"


class Ledger:
    """It parses all the scripts, so a syntax error stops them before anything has changed."""

    def __init__(
        self,
        store: CatalogStore,
        catalog: Catalog,
        scripts: Sequence[Script],
        variables: Mapping[str, str],
        defined: Mapping[str, str],
    ) -> None:
        self.entries: list[Entry] = []
        self._store, self._catalog = store, catalog
        self._histories: dict[Subject, list[Entry]] = defaultdict(list)
        self._repeats: Counter[str] = Counter()
        defined = dict(defined)
        visible = ChainMap({name.upper(): value for name, value in variables.items()}, defined)
        for statement in (each for script in scripts for each in parse(script, visible)):
            self._add(statement, _digest(statement.span, visible))
            if isinstance(statement, Define):
                defined.pop(statement.name, None)
                if statement.value is not None:
                    defined[statement.name] = statement.value
        self._done = {subject: self._count_done(subject) for subject in self._histories}

    def is_done(self, entry: Entry) -> bool:
        if entry.subject is not None:
            # Another server may have carried it out since this one started.
            return entry.place < max(self._done[entry.subject], self._count_done(entry.subject))
        return bool(self._store.script_history.get(("done", entry.key)))

    def record(self, entry: Entry) -> None:
        recorded = self._store.script_history
        if entry.subject is None:
            recorded["done", entry.key] = True
            return
        history = self._histories[entry.subject][: entry.place + 1]
        digests = [each.digest for each in history]
        if all(isinstance(each.statement, Alter) for each in history):
            digests = [*recorded.get(entry.subject, ()), entry.digest]
        recorded[entry.subject] = digests

    def take_back(self, entry: Entry) -> None:
        """Undo `record` for a statement that happens once, and has failed."""
        self._store.script_history["done", entry.key] = False

    def _add(self, statement: Statement, digest: str) -> None:
        subject = _subject(statement)
        history = self._histories[subject] if subject else []
        history.append(Entry(statement, digest, self._repeats[digest], subject, len(history)))
        self.entries.append(history[-1])
        self._repeats[digest] += 1

    def _count_done(self, subject: Subject) -> int:
        """Return how many of the scripts' statements about a subject are in force."""
        history, stored = self._histories[subject], self._store.script_history.get(subject, [])
        digests = [entry.digest for entry in history]
        done = next(
            count
            for count in range(min(len(digests), len(stored)), -1, -1)
            if digests[:count] in (stored[:count], stored[len(stored) - count :])
        )
        statements = [entry.statement for entry in history[:done]]
        catalog = self._catalog
        if subject[1] not in (catalog.sources if subject[0] == "source" else catalog.types):
            # If the scripts leave it standing, it was dropped in some other way.
            drops = (n for n, each in enumerate(statements, 1) if isinstance(each, Drop | DropType))
            return max(drops, default=0)
        replaces = statements and isinstance(statements[-1], Create) and statements[-1].or_replace
        return done - 1 if replaces and done == len(history) and digests[-1] != stored[-1] else done


def stands_as_written(catalog: Catalog, statement: Statement) -> bool:
    """Say whether the library or a client has made a source with this very statement."""
    if not isinstance(statement, Create) or statement.or_replace:
        return False
    old, text = catalog.sources.get(statement.name.text), statement.span.text
    return old is not None and old.sql.rstrip(";") == text and "${" not in text


def _subject(statement: Statement) -> Subject | None:
    if isinstance(statement, Create | Alter | Drop):
        return "source", statement.name.text
    return ("type", statement.name.text) if isinstance(statement, CreateType | DropType) else None


def _digest(span: Span, variables: Mapping[str, str]) -> str:
    tokens = Lexer(span.script, variables, span.start, span.end).statement()
    words = [token.key or (token.kind, ascii(token.text)) for token in tokens]
    if words[:3] == ["CREATE", "OR", "REPLACE"]:
        del words[1:3]
    return sha256(json.encode(words)).hexdigest()[:32]
