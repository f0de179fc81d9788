"""The one HTTP client, on urllib3.

It follows no redirect, which could carry credentials to a host that nobody named, and it never
retries. No error and no log line quotes a URL or a header, as either may hold a secret.

urllib3 and ssl are slow to import, so they are imported by the first request.
"""

import socket
from base64 import b64encode
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import SplitResult, unquote, urlsplit

if TYPE_CHECKING:
    from ssl import SSLContext

    from urllib3 import BaseHTTPResponse, PoolManager

LOOPBACK = ("127.0.0.1", "::1", "localhost")

_CHUNK_BYTES = 2**18
_is_sending = ContextVar("is_sending", default=False)


class HttpFailure(Exception):
    """A request got no complete reply. The text says why, as in "Connection refused"."""


class UntrustedCertificate(HttpFailure):
    """The server's certificate could not be verified."""


class Reply:
    """A reply whose status and headers have come. Read its body once, or close it."""

    def __init__(self, response: "BaseHTTPResponse") -> None:
        self.status, self.reason = response.status, response.reason or ""
        self.headers: Mapping[str, str] = response.headers  # Names match in any letter case.
        self._response, self._connection = response, response.connection
        # `abort` needs a handle below TLS that stays valid while another thread reads.
        self._socket = socket.fromfd(response.fileno(), socket.AF_INET, socket.SOCK_STREAM)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def read(self, most_bytes: int | None = None) -> bytes:
        """Return the body, or its first bytes."""
        body = bytearray()
        with self:
            for chunk in self.chunks():
                body += chunk
                if most_bytes is not None and len(body) >= most_bytes:
                    break
        return bytes(body[:most_bytes])

    def chunks(self) -> Iterator[bytes]:
        """Yield the body as it arrives."""
        with self, _explained():
            while chunk := self._response.read1(_CHUNK_BYTES):
                yield chunk

    def abort(self) -> None:
        """Break the connection, from any thread. This wakes the thread that is reading."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._response.close()
        self._socket.close()
        if self._connection is not None:
            self._connection.close()


def send(
    method: str,
    url: str,
    body: bytes | None = None,
    headers: Mapping[str, str] | None = None,
    *,
    timeout_seconds: float,
    waits_for_reply: bool = False,
    tls: "SSLContext | None" = None,
    uses_proxy: bool = False,
) -> Reply:
    """Send a request on a connection of its own. Any status is a reply; no reply is HttpFailure.

    The timeout is for connecting and for each read, or with `waits_for_reply` only until the
    request is sent. A login in the URL is sent as Basic. With `uses_proxy`, `http_proxy`,
    `https_proxy` and `no_proxy` apply, except to loopback.
    """
    from urllib3 import Timeout

    parts = urlsplit(url)
    timeout = Timeout(connect=timeout_seconds, read=None if waits_for_reply else timeout_seconds)
    with _explained(), _unlogged():
        response = _pools(parts, tls, uses_proxy).urlopen(
            method,
            without_login(parts).geturl(),
            body=body,
            headers={**(headers or {}), **_login_header("Authorization", parts)},
            timeout=timeout,
            retries=False,
            redirect=False,
            preload_content=False,
            decode_content=False,
        )
        return Reply(response)


def is_web_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        has_host = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return has_host and parts.scheme in ("http", "https") and url.isprintable() and " " not in url


def without_login(parts: SplitResult) -> SplitResult:
    return parts._replace(netloc=parts.netloc.rpartition("@")[2])


def basic_authorization(login: str) -> str:
    """Return the header's value for `user:password`."""
    return f"Basic {b64encode(login.encode()).decode()}"


def _login_header(name: str, parts: SplitResult) -> dict[str, str]:
    login = parts.netloc.rpartition("@")[0]
    return {name: basic_authorization(unquote(login))} if login else {}


def _pools(parts: SplitResult, tls: "SSLContext | None", uses_proxy: bool) -> "PoolManager":
    from urllib3 import PoolManager, ProxyManager

    if uses_proxy and parts.hostname not in LOOPBACK:
        from urllib.request import getproxies, proxy_bypass

        address = getproxies().get(parts.scheme)
        if address and not proxy_bypass(without_login(parts).netloc):
            proxy = urlsplit(address if "://" in address else f"http://{address}")
            login = _login_header("Proxy-Authorization", proxy)
            return ProxyManager(without_login(proxy).geturl(), proxy_headers=login, ssl_context=tls)
    return PoolManager(ssl_context=tls)


@contextmanager
def _unlogged() -> Iterator[None]:
    """Keep urllib3 from logging our URLs. Its other users, such as boto3, are not affected."""
    from logging import getLogger

    for name in ("urllib3.connection", "urllib3.connectionpool"):
        getLogger(name).addFilter(_is_from_elsewhere)
    token = _is_sending.set(True)
    try:
        yield
    finally:
        _is_sending.reset(token)


def _is_from_elsewhere(record: Any) -> bool:
    return not _is_sending.get()


@contextmanager
def _explained() -> Iterator[None]:
    from urllib3.exceptions import HTTPError

    try:
        yield
    except ValueError:  # Its text would quote the URL or the header.
        raise HttpFailure("the request has a character that HTTP does not allow") from None
    except (HTTPError, OSError) as error:
        raise _failure(error) from None


def _failure(error: BaseException) -> HttpFailure:
    """Describe the system's error that urllib3 has wrapped, as its own texts can quote the URL."""
    from ssl import SSLCertVerificationError

    cause: BaseException | None = error
    while cause is not None and not isinstance(cause, OSError):
        wrapped = (each for each in cause.args if isinstance(each, BaseException))
        cause = next(wrapped, cause.__cause__)
    if isinstance(cause, SSLCertVerificationError):
        return UntrustedCertificate(cause.verify_message)
    if isinstance(cause, TimeoutError):
        return HttpFailure("timed out")
    return HttpFailure(cause.strerror or str(cause) if cause else "it gave no whole answer")
