"""JSON replies and errors as ksqlDB shapes them, and the choice of a content type."""

from collections.abc import Sequence
from functools import lru_cache
from logging import getLogger
from typing import Any

from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import Scope

from tailrace.formats.json_values import to_json
from tailrace.model.errors import (
    DataError,
    QueryStopped,
    RowsNotStored,
    SqlError,
    StorageError,
    TailraceError,
    UsageError,
)

JSON = "application/json"
KSQL_JSON = "application/vnd.ksql.v1+json"
DELIMITED = "application/vnd.ksqlapi.delimited.v1"

BAD_STATEMENT = 40001
WRONG_ENDPOINT = 40002

Body = dict[str, Any]


class Refusal(UsageError):
    """An error with an HTTP status. Its `error_code` is `code`, or else the status times 100."""

    def __init__(self, status: int, cause: str, fix: str | None = None, code: int = 0) -> None:
        super().__init__(cause, fix=fix)
        self.code = code or status * 100


def json_reply(body: object, status: int = 200, media_type: str = JSON) -> Response:
    return Response(to_json(body), status, media_type=media_type)


def error_reply(error: Exception, **more: object) -> Response:
    body: Body = error_body(error) | more
    reply = json_reply(body, body["error_code"] // 100)
    if isinstance(error, HTTPException):
        reply.headers.update(error.headers or {})
    if reply.status_code in (429, 503):
        reply.headers["Retry-After"] = "1"
    return reply


def error_body(error: Exception) -> Body:
    explained = _explained(error)
    body: Body = {
        "@type": "generic_error",
        "error_code": _code(explained),
        "message": str(explained),
        "cause": explained.cause,
        "fix": explained.fix,
    }
    if span := explained.span:
        body["position"] = {
            "line": span.line,
            "column": span.column,
            "start": span.start,
            "end": span.end,
        }
    return body


def _explained(error: Exception) -> TailraceError:
    if isinstance(error, TailraceError):
        return error
    if isinstance(error, HTTPException):
        return Refusal(error.status_code, f"{error.detail.rstrip('.')}.")
    getLogger("tailrace").error("A request failed.", exc_info=error)
    return TailraceError(f"The request failed: {error!r}.", fix="The server's log shows where.")


def _code(error: TailraceError) -> int:
    if isinstance(error, Refusal):
        return error.code
    if isinstance(error, SqlError | UsageError | QueryStopped):
        return BAD_STATEMENT
    if isinstance(error, RowsNotStored) and error.failure is None:
        return BAD_STATEMENT
    may_pass = isinstance(error, DataError) and error.may_pass
    return 50300 if may_pass or isinstance(error, StorageError) else 50000


def headers_of(scope: Scope) -> dict[bytes, bytes]:
    """Return a request's headers, the first of each name. It is quicker than `request.headers`."""
    return dict(reversed(scope["headers"]))


def negotiate(scope: Scope, *offered: str) -> str:
    """Return the content type that the client likes best; of equals, the first offered."""
    return _best(headers_of(scope).get(b"accept") or b"*/*", offered)


@lru_cache(maxsize=64)
def _best(accept: bytes, offered: Sequence[str]) -> str:
    weights = {}
    for entry in accept.decode("latin-1").lower().replace(" ", "").split(","):
        name, *parameters = entry.split(";")
        try:
            weights[name] = next((float(p[2:]) for p in parameters if p.startswith("q=")), 1.0)
        except ValueError:
            weights[name] = 1.0

    def rank(media_type: str) -> tuple[float, bool]:
        names = (media_type, "application/*", "*/*")
        return next((weights[name] for name in names if name in weights), 0), media_type in weights

    best = max(offered, key=rank)
    if rank(best)[0] <= 0:
        fix = f"Accept {' or '.join(offered)}."
        raise Refusal(406, "The reply cannot be given in any type that is accepted.", fix)
    return best
