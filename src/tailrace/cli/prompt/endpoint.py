"""HTTP to one server. No proxy or redirect is followed, so credentials go nowhere else."""

import os
import socket
import ssl
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any
from urllib.parse import SplitResult, urlsplit

from tailrace.cli.reports import remark
from tailrace.connectors.file.chunks import BLOCK_BYTES, Chunks
from tailrace.formats.json_values import parse_json, to_json
from tailrace.model.errors import DataError, Script, Span, SqlError, TailraceError, UsageError
from tailrace.server.credentials import read_secrets

_CONNECT_SECONDS = 10
_WRONG_SQL = 40001
_UNAUTHORISED = 40100


class Endpoint:
    def __init__(self, url: str, credentials: str | None, ca_file: str | None) -> None:
        self._parts = parts = _split(url)
        self.url = parts.geturl()
        self._headers = {"Content-Type": "application/json", **_authorization(credentials)}
        self._tls = _tls(ca_file) if parts.scheme == "https" else None
        if ca_file and not self._tls:
            raise UsageError("--ca-file is for HTTPS.", fix="Start the URL with https://.")
        is_local = parts.hostname in ("localhost", "127.0.0.1", "::1")
        if "Authorization" in self._headers and not (self._tls or is_local):
            remark("warning: Over http://, the credentials are sent unencrypted.")

    def request(
        self, path: str, body: object = None, accept: str = "application/json"
    ) -> "Exchange":
        host, port = self._parts.hostname or "", self._parts.port
        connection = (
            HTTPSConnection(host, port, timeout=_CONNECT_SECONDS, context=self._tls)
            if self._tls
            else HTTPConnection(host, port, timeout=_CONNECT_SECONDS)
        )
        with _explained(self.url):
            connection.connect()
            if body is not None:
                connection.sock.settimeout(None)  # A statement takes as long as it takes.
            method, data = ("GET", None) if body is None else ("POST", to_json(body))
            path = self._parts.path.rstrip("/") + path
            connection.request(method, path, data, {**self._headers, "Accept": accept})
            return Exchange(self.url, connection)


class Exchange:
    """A reply whose head has come."""

    def __init__(self, url: str, connection: HTTPConnection) -> None:
        self._url, self._connection, self._socket = url, connection, connection.sock
        self._reply = connection.getresponse()

    def check(self, script: Script | None = None) -> None:
        if self._reply.status != 200:
            raise error_of(self.json(), script)

    def json(self) -> Any:
        try:
            return parse_json(b"".join(self.chunks()))
        except ValueError:
            cause = f"{self._url} answers {self._reply.status} {self._reply.reason}, without JSON."
            raise DataError(cause, fix="Check that `tailrace serve` is at this URL.") from None

    def chunks(self) -> Chunks:
        try:
            with _explained(self._url), self._reply:
                while chunk := self._reply.read1(BLOCK_BYTES):
                    yield chunk
        finally:
            self._connection.close()

    def abort(self) -> None:
        """Wake the thread that reads. The server ends a query whose client has gone."""
        with suppress(OSError):
            socket.socket.shutdown(self._socket, socket.SHUT_RDWR)  # Below TLS, which it is using.


def error_of(body: Any, script: Script | None) -> TailraceError:
    fields = body if isinstance(body, dict) else {}
    code, position, fix = fields.get("error_code"), fields.get("position"), fields.get("fix")
    if code == _UNAUTHORISED:
        fix = "Give --credentials FILE, or set TAILRACE_TOKEN, or TAILRACE_USER and _PASSWORD."
    span = Span(script, position["start"], position["end"]) if script and position else None
    cause = fields.get("cause") or fields.get("message") or f"The server answers {body!r:.200}."
    return (SqlError if code == _WRONG_SQL else DataError)(str(cause), span=span, fix=fix)


@contextmanager
def _explained(url: str) -> Iterator[None]:
    try:
        yield
    except ssl.SSLCertVerificationError as error:
        cause = f"The certificate of {url} is not trusted: {error.verify_message}."
        raise DataError(cause, fix="Name its issuer's certificate with --ca-file.") from None
    except (OSError, HTTPException) as error:
        why = getattr(error, "strerror", None) or "it gave no whole answer"
        fix = "Check that the server is running, and whether it speaks http or https."
        raise DataError(f"The connection to {url} failed: {why}.", fix=fix) from None


def _split(url: str) -> SplitResult:
    """A URL that is refused is not quoted, as it may hold a password."""
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        is_usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_usable = False
    if not is_usable or " " in url or not url.isprintable():
        raise UsageError("That is not a server's URL.", fix="Write http[s]://HOST:PORT.")
    if "@" in parts.netloc:
        fix = "Use --credentials FILE, or TAILRACE_USER and TAILRACE_PASSWORD."
        raise UsageError("Others on this machine can see a password in a URL.", fix=fix)
    return parts


def _authorization(path: str | None) -> dict[str, str]:
    logins, tokens = read_secrets(path, {} if path else os.environ)
    if logins:
        return {"Authorization": f"Basic {b64encode(logins[0].encode()).decode()}"}
    # A header's text is sent as Latin-1.
    return {"Authorization": f"Bearer {tokens[0].encode().decode('latin-1')}"} if tokens else {}


def _tls(ca_file: str | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file)
    except ssl.SSLError:
        raise UsageError(f"{ca_file} holds no PEM certificate.") from None
    except OSError as error:
        raise UsageError(f"Cannot read {ca_file}: {error.strerror}.") from None
