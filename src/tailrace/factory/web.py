"""Outgoing HTTP requests. No error quotes a password or a query, which may hold a signature."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import urlsplit

import msgspec

from tailrace import DataError
from tailrace.http_client import HttpFailure, Reply, send, without_login

if TYPE_CHECKING:
    from ssl import SSLContext

T = TypeVar("T")

_MAX_ANSWER_BYTES = 32 * 1024 * 1024


class HttpError(DataError):
    """A request got no answer, or one whose status is not 2xx."""

    def __init__(self, cause: str, status: int | None = None) -> None:
        super().__init__(cause)
        self.status = status  # None if there was no answer.


def request(
    method: str,
    url: str,
    timeout_seconds: float,
    body: bytes | None = None,
    headers: Mapping[str, str] | None = None,
    tls: "SSLContext | None" = None,
) -> bytes:
    """Return the body of a 2xx answer. A user and password in the URL are sent as Basic."""
    parts = without_login(urlsplit(url))
    place = f"{method} {parts.scheme}://{parts.netloc}{parts.path}"
    try:
        reply = send(
            method, url, body, headers, timeout_seconds=timeout_seconds, tls=tls, uses_proxy=True
        )
        if not 200 <= reply.status < 300:
            raise HttpError(f"{place} gave {reply.status}: {_excerpt(reply)}", reply.status)
        answer = reply.read(_MAX_ANSWER_BYTES + 1)
    except HttpFailure as failure:
        raise HttpError(f"{place} failed: {failure}") from failure
    if len(answer) > _MAX_ANSWER_BYTES:
        raise HttpError(f"{place} gave more than {_MAX_ANSWER_BYTES:,} bytes.")
    return answer


def decode(answer: bytes, shape: type[T], sender: str) -> T:
    try:
        return msgspec.json.decode(answer, type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise DataError(f"The answer of {sender} cannot be read: {error}.") from error


def _excerpt(reply: Reply) -> str:
    try:
        return " ".join(reply.read(200).decode(errors="replace").split()) or reply.reason
    except HttpFailure:
        return reply.reason
