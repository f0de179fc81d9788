"""HTTP to one server. No proxy or redirect is followed, so credentials go nowhere else."""

import os
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import SplitResult, urlsplit

from tailrace.cli.reports import remark
from tailrace.connectors.file.chunks import Chunks
from tailrace.connectors.http_client import (
    LOOPBACK,
    HttpFailure,
    Reply,
    UntrustedCertificate,
    basic_authorization,
    is_web_url,
    send,
)
from tailrace.formats.json_values import parse_json, to_json
from tailrace.model.errors import DataError, Script, Span, SqlError, TailraceError, UsageError
from tailrace.server.credentials import read_secrets

_CONNECT_SECONDS = 10
_WRONG_SQL = 40001
_UNAUTHORISED = 40100


class Endpoint:
    """A server's URL, with the credentials and the certificates to use for it."""

    def __init__(self, url: str, credentials: str | None, ca_file: str | None) -> None:
        self._parts = parts = _split(url)
        self.url = parts.geturl()
        self._headers = {"Content-Type": "application/json", **_authorization(credentials)}
        self._tls = _tls(ca_file) if parts.scheme == "https" else None
        if ca_file and not self._tls:
            raise UsageError("--ca-file is for HTTPS.", fix="Start the URL with https://.")
        is_local = parts.hostname in LOOPBACK
        if "Authorization" in self._headers and not (self._tls or is_local):
            remark("warning: Over http://, the credentials are sent unencrypted.")

    def request(
        self, path: str, body: object = None, accept: str = "application/json"
    ) -> "Exchange":
        """GET a path, or POST a body. Only a GET times out, as a statement may take long."""
        parts = self._parts
        with _explained(self.url):
            reply = send(
                "GET" if body is None else "POST",
                f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/')}{path}",
                None if body is None else to_json(body),
                {**self._headers, "Accept": accept},
                timeout_seconds=_CONNECT_SECONDS,
                waits_for_reply=body is not None,
                tls=self._tls,
            )
        return Exchange(self.url, reply)


class Exchange:
    """A server's reply, whose body is still to be read. Its failures are the shell's errors."""

    def __init__(self, url: str, reply: Reply) -> None:
        self._url, self._reply, self.headers = url, reply, reply.headers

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
        with _explained(self._url):
            yield from self._reply.chunks()

    def abort(self) -> None:
        """Wake the thread that reads. The server ends a query whose client has gone."""
        self._reply.abort()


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
    except UntrustedCertificate as error:
        cause = f"The certificate of {url} is not trusted: {error}."
        raise DataError(cause, fix="Name its issuer's certificate with --ca-file.") from None
    except HttpFailure as error:
        fix = "Check that the server is running, and whether it speaks http or https."
        raise DataError(f"The connection to {url} failed: {error}.", fix=fix) from None


def _split(url: str) -> SplitResult:
    """A URL that is refused is not quoted, as it may hold a password."""
    url = url if "://" in url else f"http://{url}"
    if not is_web_url(url):
        raise UsageError("That is not a server's URL.", fix="Write http[s]://HOST:PORT.")
    if "@" in (parts := urlsplit(url)).netloc:
        fix = "Use --credentials FILE, or TAILRACE_USER and TAILRACE_PASSWORD."
        raise UsageError("Others on this machine can see a password in a URL.", fix=fix)
    return parts


def _authorization(path: str | None) -> dict[str, str]:
    logins, tokens, _ = read_secrets(path, {} if path else os.environ)
    if path and not (logins or tokens):
        fix = "Give a file with your user:password or your token."
        raise UsageError(f"{path} holds only hashes, which cannot be sent.", fix=fix)
    if logins:
        return {"Authorization": basic_authorization(logins[0])}
    # A header's text is sent as Latin-1.
    return {"Authorization": f"Bearer {tokens[0].encode().decode('latin-1')}"} if tokens else {}


def _tls(ca_file: str | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file)
    except ssl.SSLError:
        raise UsageError(f"{ca_file} holds no PEM certificate.") from None
    except OSError as error:
        raise UsageError(f"Cannot read {ca_file}: {error.strerror}.") from None
