"""A schema as a registry holds it, and what each language makes of one."""

from collections.abc import Callable, Iterator
from typing import Any, Protocol

from msgspec import Struct

from tailrace.formats.schemas.forms import Form
from tailrace.model.sources import Format
from tailrace.model.types import SqlType


class Reference(Struct, frozen=True):
    name: str  # What the referring schema calls it: a type, a file or a URL.
    subject: str
    version: int
    document: "Document"


class Document(Struct, frozen=True):
    language: str  # AVRO, PROTOBUF or JSON.
    text: str
    references: tuple[Reference, ...] = ()

    def all_references(self, seen: set[str] | None = None) -> Iterator[Reference]:
        """Yield each reference once, after those that it needs."""
        seen = set() if seen is None else seen
        for reference in self.references:
            if reference.name not in seen:
                seen.add(reference.name)
                yield from reference.document.all_references(seen)
                yield reference


class Registry(Protocol):
    """None says that there is no such thing. Any failure is a DataError."""

    def by_id(self, schema_id: int) -> Document | None: ...

    def latest(self, subject: str) -> tuple[int, Document] | None: ...

    def register(self, subject: str, document: Document) -> int:
        """Return the schema's id. One that the subject does not accept is a UsageError."""

    def delete(self, subject: str) -> None:
        """Delete a subject softly, so that its schemas can still be read by their ids."""


class Root(Struct, frozen=True):
    """A type that a whole payload can have. `load` and `dump` raise ValueError."""

    form: Form
    load: Callable[[bytes], Any]
    dump: Callable[[Any], bytes]
    path: tuple[int, ...] = ()  # Of a Protobuf message in its file.


class Language(Protocol):
    """A module for one schema language. A schema that cannot be used is a ValueError."""

    def root(self, document: Document, which: str | tuple[int, ...] | None) -> Root:
        """Return the type with a full name, or at a path, or else the schema's own."""

    def describe(self, type_: SqlType, format_: Format) -> str:
        """Return the text of a schema for a type."""
