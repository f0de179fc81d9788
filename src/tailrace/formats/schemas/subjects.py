"""Which schema a source is inferred from, and which one it is written with.

A topic's subjects are TOPIC-key and TOPIC-value. A source is written with:

1. the schema that its SCHEMA_ID names; else
2. if it was declared, not made by a query: the subject's latest schema, if its columns fit that,
   so that an insert into someone else's topic looks like the records already there; else
3. a schema made from its columns, which the registry must find compatible with the subject.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import cast

from tailrace.formats.coercion import explain
from tailrace.formats.registry import PayloadCodec
from tailrace.formats.schemas.codecs import Encode, FramedCodec, Payload, PlainCodec
from tailrace.formats.schemas.documents import Document, Language, Registry, Root
from tailrace.formats.schemas.forms import type_of
from tailrace.model.errors import UsageError
from tailrace.model.sources import Format, Source
from tailrace.model.types import SqlType

_PROTOBUF = (
    "PROTOBUF",
    "protobuf",
    ("google.protobuf", "google.type", "grpc_tools"),
    "pip install 'protobuf>=6.33' 'googleapis-common-protos>=1.70' 'grpcio-tools>=1.76'",
)
# What a registry calls a format's language, the module for it, the libraries that it needs, and
# the command that installs them.
_LANGUAGES = {
    "AVRO": ("AVRO", "avro", ("fastavro",), "pip install 'fastavro>=1.10'"),
    "JSON_SR": ("JSON", "json_schema", (), ""),
    "PROTOBUF": _PROTOBUF,
    "PROTOBUF_NOSR": _PROTOBUF,
}


class Schemas:
    """All that Kafka's topics need for these formats. PROTOBUF_NOSR works without a registry."""

    def __init__(self, registry: Registry | None) -> None:
        self.registry = registry

    def type_of(self, format_: Format, subject: str) -> SqlType | None:
        if format_.schema_id is not None:
            with _blaming(f"Schema {format_.schema_id} cannot give the columns."):
                return type_of(self._root(format_, format_.schema_id).form)
        if (latest := self._registry_for(format_).latest(subject)) is None:
            return None
        with _blaming(f"The latest schema of {subject} cannot give the columns."):
            return type_of(_root(format_, latest[1]).form)

    def register(self, source: Source) -> None:
        """Check that a new source can be used, and register the schemas that it will write.

        A declared source may never be written to, so it leaves a subject that exists alone.
        """
        for is_key in (True, False):
            payload = Payload.of(source, is_key=is_key)
            if not (payload.columns and payload.format.has_schema):
                continue
            self.codec(source, is_key=is_key)
            if not payload.format.is_registered or source.read_only:
                continue
            if source.derived or not self._registry_for(payload.format).latest(payload.subject):
                self._encoder(payload, source)

    def forget(self, source: Source) -> None:
        """Delete the subjects of a topic that is deleted, so that its next use starts afresh."""
        for is_key in (True, False):
            payload = Payload.of(source, is_key=is_key)
            if payload.columns and payload.format.is_registered:
                self._registry_for(payload.format).delete(payload.subject)

    def codec(self, source: Source, *, is_key: bool) -> PayloadCodec:
        payload = Payload.of(source, is_key=is_key)
        format_ = payload.format
        if not format_.is_registered:
            with _blaming(f"{source.name} cannot be written as {format_.name}."):
                return PlainCodec(payload, _root(format_, _own_document(payload)))
        self._registry_for(format_)
        _language(format_)
        make_encoder = partial(self._encoder, payload, source)
        return FramedCodec(payload, partial(self._root, format_), make_encoder)

    def _encoder(self, payload: Payload, source: Source) -> Encode:
        format_, registry = payload.format, self._registry_for(payload.format)
        is_pinned = format_.schema_id is not None
        if not (is_pinned or source.derived) and (latest := registry.latest(payload.subject)):
            with suppress(ValueError):
                return payload.encoder(_root(format_, latest[1]), latest[0])
        schema = f"schema {format_.schema_id}" if is_pinned else format_.name
        fix = "Give the columns the names and types of its fields, with AS and CAST."
        with _blaming(f"{source.name} cannot be written as {schema}.", fix if is_pinned else None):
            id_ = format_.schema_id
            document = _own_document(payload) if id_ is None else self._document(format_, id_)
            root = _root(format_, document)
            payload.encoder(root, None)  # A schema that the columns do not fit is not registered.
        return payload.encoder(root, registry.register(payload.subject, document))

    def _root(self, format_: Format, schema_id: int, path: tuple[int, ...] | None = None) -> Root:
        return _root(format_, self._document(format_, schema_id), path)

    def _document(self, format_: Format, schema_id: int) -> Document:
        if (document := self._registry_for(format_).by_id(schema_id)) is None:
            raise ValueError("the Schema Registry has no schema of that id")
        return document

    def _registry_for(self, format_: Format) -> Registry:
        if self.registry is None:
            raise UsageError(
                f"On Kafka the {format_.name} format needs a Schema Registry.",
                fix="Give --schema-registry URL, or ksql.schema.registry.url in the properties.",
            )
        return self.registry


def _root(format_: Format, document: Document, path: tuple[int, ...] | None = None) -> Root:
    if document.language != _LANGUAGES[format_.name][0]:
        raise ValueError(f"its type is {document.language}, but the format is {format_.name}")
    return _language(format_).root(document, path or format_.full_name)


def _own_document(payload: Payload) -> Document:
    text = _language(payload.format).describe(payload.type, payload.format)
    return Document(_LANGUAGES[payload.format.name][0], text)


def _language(format_: Format) -> Language:
    _, module, libraries, command = _LANGUAGES[format_.name]
    for library in libraries:
        if not _is_installed(library):
            cause = f"The {format_.name} format needs {library}, which is not installed."
            raise UsageError(cause, fix=f"Run: {command}")
    return cast(Language, import_module(f"{__package__}.{module}"))


def _is_installed(library: str) -> bool:
    with suppress(ImportError):
        return find_spec(library) is not None
    return False


@contextmanager
def _blaming(cause: str, fix: str | None = None) -> Iterator[None]:
    """Here a ValueError is the fault of a statement, not of a record."""
    try:
        yield
    except ValueError as error:
        raise UsageError(f"{cause} {explain(error)}", fix=fix) from None
