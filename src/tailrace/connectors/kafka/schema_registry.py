"""A client of the Schema Registry's REST API. What cannot change, such as an id's schema, is kept.

Its address comes from the command line or a properties file, never from SQL.
"""

import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import SplitResult, quote, urlsplit

from msgspec import MsgspecError, Struct, field, json

from tailrace.connectors.http_client import (
    HttpFailure,
    basic_authorization,
    is_web_url,
    send,
    without_login,
)
from tailrace.formats.schemas import Schemas
from tailrace.formats.schemas.documents import Document, Reference
from tailrace.model.errors import DataError, UsageError

if TYPE_CHECKING:
    from ssl import SSLContext

URL_PROPERTY = "ksql.schema.registry.url"

_Answer = TypeVar("_Answer")
_PREFIXES = ("ksql.schema.registry.", "schema.registry.")
_MEDIA_TYPE = "application/vnd.schemaregistry.v1+json"
_TIMEOUT_S = 10
_PAUSES_S = (0, 0.2, 1)
_MAX_REFERENCE_DEPTH = 64
_NO_SUCH_THING = (40401, 40402, 40403, 40404)  # Subject, version, schema, deleted subject.


class RegistryFailure(DataError):
    """The registry did not answer as one does. It may later, so no record is to blame."""


class _Link(Struct):
    name: str
    subject: str
    version: int


class _Schema(Struct):
    schema: str
    id: int = 0
    language: str = field(default="AVRO", name="schemaType")
    references: list[_Link] | None = None


class _Registered(Struct):
    id: int


class _Refusal(Struct):
    error_code: int = 0
    message: str = ""


def schemas_of(properties: Mapping[str, str]) -> Schemas:
    """Return the formats of a cluster, with the registry that its properties name, if any."""

    def setting(name: str) -> str | None:
        return next(filter(None, (properties.get(prefix + name) for prefix in _PREFIXES)), None)

    if (urls := setting("url")) is None:
        return Schemas(None)
    login = setting("basic.auth.user.info") or properties.get("basic.auth.user.info")
    authority = setting("ssl.ca.location") or setting("ssl.truststore.location")
    return Schemas(SchemaRegistry(urls, login, authority))


class SchemaRegistry:
    """`urls` has commas between its addresses, `login` is USER:PASSWORD, `authority` a PEM file."""

    def __init__(self, urls: str, login: str | None = None, authority: str | None = None) -> None:
        self._addresses = [_address(url.strip()) for url in urls.split(",")]
        self._login = login
        is_secure = any(address.scheme == "https" for address in self._addresses)
        self._tls = _tls_context(authority) if is_secure else None
        self._by_id: dict[int, Document] = {}
        self._by_version: dict[tuple[str, int], Document] = {}

    def __str__(self) -> str:
        hosts = (f"{each.scheme}://{without_login(each).netloc}" for each in self._addresses)
        return f"Schema Registry at {', '.join(hosts)}"

    def by_id(self, schema_id: int) -> Document | None:
        if schema_id not in self._by_id:
            # The registry's ids are signed, so it could not even read a higher one.
            found = self._ask(f"/schemas/ids/{schema_id}", _Schema) if schema_id < 2**31 else None
            if found is None:
                return None
            self._by_id[schema_id] = self._document(found)
        return self._by_id[schema_id]

    def latest(self, subject: str) -> tuple[int, Document] | None:
        found = self._ask(f"{_versions(subject)}/latest", _Schema)
        return None if found is None else (found.id, self._document(found))

    def has(self, subject: str | None, schema_id: int | None) -> bool:
        """Say whether some schema has this subject, or this id, or both."""
        if subject is None:
            return schema_id is not None and self.by_id(schema_id) is not None
        versions = self._ask(_versions(subject), list[int]) or []
        found = (self._ask(f"{_versions(subject)}/{each}", _Schema) for each in reversed(versions))
        return any(schema_id in (None, each.id) for each in found if each)

    def register(self, subject: str, document: Document) -> int:
        links = [_Link(each.name, each.subject, each.version) for each in document.references]
        body = {"schema": document.text, "schemaType": document.language, "references": links}
        status, content = self._exchange("POST", _versions(subject), json.encode(body))
        if status in (409, 422):
            verdict = "incompatible with its earlier ones" if status == 409 else "not accepted"
            raise UsageError(
                f"The schema for {subject} is {verdict}. {_refusal(content).message}".strip(),
                fix="Keep the names and types of the columns, write to another KAFKA_TOPIC, "
                "or change the subject's compatibility in the Schema Registry.",
            )
        return self._read(status, content, _Registered).id

    def delete(self, subject: str) -> None:
        self._ask(_subject(subject), list[int], "DELETE")

    def _document(self, schema: _Schema, depth: int = 0) -> Document:
        references = [
            Reference(link.name, link.subject, link.version, self._referenced(link, depth + 1))
            for link in schema.references or ()
        ]
        return Document(schema.language, schema.schema, tuple(references))

    def _referenced(self, link: _Link, depth: int) -> Document:
        place = link.subject, link.version
        if place not in self._by_version:
            found = self._ask(f"{_versions(link.subject)}/{link.version}?deleted=true", _Schema)
            if found is None or depth > _MAX_REFERENCE_DEPTH:
                which = f"version {link.version} of {link.subject}"
                raise RegistryFailure(f"The {self} cannot give {which}, which a schema refers to.")
            self._by_version[place] = self._document(found, depth)
        return self._by_version[place]

    def _ask(self, path: str, kind: type[_Answer], method: str = "GET") -> _Answer | None:
        status, content = self._exchange(method, path, None)
        # Any other 404 is a wrong address, and must not make good records look bad.
        if status == 404 and _refusal(content).error_code in _NO_SUCH_THING:
            return None
        return self._read(status, content, kind)

    def _read(self, status: int, content: bytes, kind: type[_Answer]) -> _Answer:
        if status in (401, 403):
            fix = "Set ksql.schema.registry.basic.auth.user.info=USER:PASSWORD in the properties."
            raise RegistryFailure(f"The {self} refused access ({status}).", fix=fix)
        try:
            if status == 200:
                return json.decode(content, type=kind)
        except MsgspecError:
            pass
        cause = f"The {self} gave an unexpected answer ({status}). {_refusal(content).message}"
        raise RegistryFailure(cause.strip(), fix="Check that this is the registry's address.")

    def _exchange(self, method: str, path: str, body: bytes | None) -> tuple[int, bytes]:
        """Try each address, a few times. Registering a schema twice is the same as once."""
        for pause_s in _PAUSES_S:
            time.sleep(pause_s)
            for address in self._addresses:
                try:
                    status, content = self._request(address, method, path, body)
                except HttpFailure as error:
                    failure = str(error)
                    continue
                if status < 500 and status != 429:
                    return status, content
                failure = f"it answered {status} {_refusal(content).message}".strip()
        fix = "Check its address, and that it is running."
        raise RegistryFailure(f"Cannot use the {self}: {failure}.", fix=fix)

    def _request(
        self, address: SplitResult, method: str, path: str, body: bytes | None
    ) -> tuple[int, bytes]:
        headers = {"Accept": f"{_MEDIA_TYPE}, application/json", "Content-Type": _MEDIA_TYPE}
        if self._login:  # It wins over a login in the URL.
            headers["Authorization"] = basic_authorization(self._login)
            address = without_login(address)
        url = f"{address.scheme}://{address.netloc}{address.path.rstrip('/')}{path}"
        reply = send(method, url, body, headers, timeout_seconds=_TIMEOUT_S, tls=self._tls)
        return reply.status, reply.read()


def _address(url: str) -> SplitResult:
    if is_web_url(url):
        return urlsplit(url)
    fix = "Write it like http://localhost:8081, or several with commas between."
    raise UsageError("That is not the address of a Schema Registry.", fix=fix)


def _tls_context(authority: str | None) -> "SSLContext":
    import ssl

    try:
        return ssl.create_default_context(cafile=authority)
    except OSError as error:
        cause = f"Cannot read the certificates in {authority}: {error.strerror}."
        raise UsageError(cause, fix="Give a PEM file.") from None


def _subject(subject: str) -> str:
    return f"/subjects/{quote(subject, safe='')}"


def _versions(subject: str) -> str:
    return f"{_subject(subject)}/versions"


def _refusal(content: bytes) -> _Refusal:
    try:
        return json.decode(content, type=_Refusal)
    except MsgspecError:
        return _Refusal()
