"""Outgoing HTTP requests. No error quotes a password or a query, which may hold a signature."""

import ssl
from base64 import b64encode
from collections.abc import Mapping
from http.client import HTTPException
from typing import Any, TypeVar
from urllib.error import HTTPError
from urllib.parse import unquote, urlsplit
from urllib.request import HTTPRedirectHandler, HTTPSHandler, ProxyHandler, Request, build_opener

import msgspec

from tailrace import DataError

T = TypeVar("T")

_MAX_ANSWER_BYTES = 32 * 1024 * 1024
_LOOPBACK = ("127.0.0.1", "::1", "localhost")


class HttpError(DataError):
    def __init__(self, cause: str, status: int | None = None) -> None:
        super().__init__(cause)
        self.status = status  # None if there was no answer.


class _NoRedirects(HTTPRedirectHandler):
    """A redirect would carry a token to a host that nobody named."""

    def redirect_request(self, *_: Any) -> None:
        return None


def is_web_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        has_host = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return has_host and parts.scheme in ("http", "https") and url.isprintable() and " " not in url


def request(
    method: str,
    url: str,
    timeout_seconds: float,
    body: bytes | None = None,
    headers: Mapping[str, str] | None = None,
    tls: ssl.SSLContext | None = None,
) -> bytes:
    """Return the body of a 2xx answer. A user and password in the URL are sent as Basic."""
    parts, headers = urlsplit(url), dict(headers or {})
    login, _, host = parts.netloc.rpartition("@")
    if login:
        headers["Authorization"] = f"Basic {b64encode(unquote(login).encode()).decode()}"
        url = url.replace(f"{login}@", "", 1)
    place = f"{method} {parts.scheme}://{host}{parts.path}"
    proxies = ProxyHandler({} if parts.hostname in _LOOPBACK else None)
    opener = build_opener(proxies, _NoRedirects, HTTPSHandler(context=tls))
    try:
        asked = Request(url, body, headers, method=method)
        with opener.open(asked, timeout=timeout_seconds) as response:
            answer: bytes = response.read(_MAX_ANSWER_BYTES + 1)
    except HTTPError as error:
        raise HttpError(f"{place} gave {error.code}: {_excerpt(error)}", error.code) from error
    except (OSError, HTTPException) as error:
        raise HttpError(f"{place} failed: {getattr(error, 'reason', error)}") from error
    except ValueError as error:  # Its text would quote the header, which may be a token.
        raise HttpError(f"{place} has a character that HTTP does not allow.") from error
    if len(answer) > _MAX_ANSWER_BYTES:
        raise HttpError(f"{place} gave more than {_MAX_ANSWER_BYTES:,} bytes.")
    return answer


def decode(answer: bytes, shape: type[T], sender: str) -> T:
    try:
        return msgspec.json.decode(answer, type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise DataError(f"The answer of {sender} cannot be read: {error}.") from error


def _excerpt(error: HTTPError) -> str:
    with error:
        try:
            return " ".join(error.read(200).decode(errors="replace").split()) or error.reason
        except (OSError, HTTPException):
            return error.reason
