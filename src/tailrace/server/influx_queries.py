"""InfluxDB's `/query`, as far as its clients use it before they write: `CREATE DATABASE`.

ksqlDB has the same path. Its requests are JSON, while InfluxDB's have a parameter `q`, in the
address or as a form.
"""

import re
from urllib.parse import parse_qsl

from starlette.requests import Request
from starlette.responses import Response

from tailrace.server.bodies import read_whole
from tailrace.server.influx import HEADERS
from tailrace.server.queries import query as ksql_query
from tailrace.server.replies import Refusal, json_reply
from tailrace.server.roles import Role, role_of
from tailrace.server.service import service_of

_FORM = re.compile(rb"\w+=")
_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*+"?', re.DOTALL)
_CREATE = re.compile(r"CREATE\s+DATABASE\s+\w+(?:\s+WITH\s.+)?", re.IGNORECASE | re.DOTALL)


async def query(request: Request) -> Response:
    """Answer in the protocol that the request is in."""
    body = await read_whole(request, service_of(request).limits.request_bytes)
    form = dict(parse_qsl(body.decode(errors="replace"))) if _FORM.match(body) else {}
    text = form.get("q") or (None if body else request.query_params.get("q"))
    if text is not None:
        return _answer(text)
    if role_of(request) is Role.WRITE:
        raise Role.WRITE.refusal()
    if request.method != "POST":
        raise Refusal(405, "A query must be sent with POST.")
    return ksql_query(request, body)


def _answer(text: str) -> Response:
    """There is nothing to create, because a write takes any name for its database."""
    statements = list(filter(None, map(str.strip, _QUOTED.sub("name", text).split(";"))))
    if statements and all(map(_CREATE.fullmatch, statements)):
        reply = json_reply({"results": [{"statement_id": n} for n in range(len(statements))]})
    else:
        cause = "Of InfluxQL, this server takes only CREATE DATABASE. Query it with SQL at /sql."
        reply = json_reply({"error": cause}, 400)
    reply.headers.update(HEADERS)
    return reply
