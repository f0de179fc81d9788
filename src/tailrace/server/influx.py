"""InfluxDB's write API, versions 1 and 2, so that Telegraf and InfluxDB's clients can write here.

A line goes to the INFLUX stream that is named as its measurement. Other lines go to the INFLUX or
SIGNALS stream that is named as the database or bucket, or else to the server's SIGNALS stream.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute

from tailrace.engine.engine import Engine
from tailrace.engine.payloads import insert_payloads
from tailrace.engine.receipts import Fault, Receipt
from tailrace.formats.influx.lines import measurement_of
from tailrace.formats.json_values import shown
from tailrace.formats.payload_lines import Payloads, split_lines
from tailrace.model.sources import Source
from tailrace.server.payloads import in_commits, read_body
from tailrace.server.replies import Refusal, error_body, json_reply
from tailrace.server.roles import Role, RoleRoute, WriteRoute
from tailrace.server.service import service_of

HEADERS = {"X-Influxdb-Version": "1.8-compatible", "X-Influxdb-Build": "tailrace"}
_UNITS_NS = {
    "n": 1,
    "ns": 1,
    "u": 10**3,
    "us": 10**3,
    "ms": 10**6,
    "s": 10**9,
    "m": 60 * 10**9,
    "h": 3600 * 10**9,
}
_CODES = {
    400: "invalid",
    404: "not found",
    413: "request too large",
    415: "unsupported media type",
    429: "too many requests",
    503: "unavailable",
}


def routes() -> Sequence[BaseRoute]:
    return [
        WriteRoute("/write", _write, methods=["POST"]),
        WriteRoute("/api/v2/write", _write, methods=["POST"]),
        RoleRoute("/ping", _ping, roles=[Role.READ, Role.WRITE]),
    ]


async def _ping(request: Request) -> Response:
    return Response(status_code=204, headers=HEADERS)


async def _write(request: Request) -> Response:
    try:
        await _store(request)
    except Exception as error:
        body = error_body(error)
        status, message = body["error_code"] // 100, " ".join(body["message"].split())
        code = _CODES.get(status, "internal error")
        is_v2 = request.url.path != "/write"
        reply = json_reply(
            {"code": code, "message": message} if is_v2 else {"error": message}, status
        )
        reply.headers.update(HEADERS | ({"Retry-After": "1"} if status in (429, 503) else {}))
        return reply
    return Response(status_code=204, headers=HEADERS)


async def _store(request: Request) -> None:
    """As in InfluxDB, the good lines of a request are stored even if others are refused."""
    service, query = service_of(request), request.query_params
    precision = query.get("precision") or "ns"
    if precision not in _UNITS_NS:
        raise Refusal(400, f"The precision {shown(precision)} is not ns, us, ms, s, m or h.")
    database = (query.get("db") or query.get("bucket") or "").partition("/")[0]
    body = await read_body(request)
    payloads = await service.in_thread(partial(split_lines, body, 1))
    faults: list[Fault] = []
    for some in in_commits(payloads):
        for receipt in await service.store(partial(_insert, database, some, _UNITS_NS[precision])):
            if receipt.failure:
                raise receipt.failure
            faults += (each for each in receipt.refused.values() if each.reason != "duplicate")
            faults += receipt.nulled
    if faults:
        first, count = min(faults, key=lambda each: each.line), len({each.line for each in faults})
        raise Refusal(400, f"partial write: line {first.line}: {first.message} dropped={count}")


def _insert(database: str, payloads: Payloads, unit_ns: int, engine: Engine) -> list[Receipt]:
    sources = [each for each in engine.catalog.sources.values() if not each.read_only]
    named = _topics([each for each in sources if each.value_format.name == "INFLUX"])
    signals = _topics([each for each in sources if each.value_format.name == "SIGNALS"])
    if not (named or signals):
        fix = "Create a stream with VALUE_FORMAT='INFLUX' or 'SIGNALS'."
        raise Refusal(404, f"database not found: {shown(database)}.", fix)
    usual = (
        next(iter(signals.values())) if len(set(signals.values())) == 1 else signals.get("signals")
    )
    usual = (signals | named).get(database.lower(), usual)
    by_topic: dict[str | None, Payloads] = defaultdict(list)
    for each in payloads:
        by_topic[named.get(measurement_of(each[1]).lower(), usual) if named else usual].append(each)
    return [
        insert_payloads(engine.backend, topic, own, unit_ns=unit_ns) if topic else _unclaimed(own)
        for topic, own in by_topic.items()
    ]


def _topics(sources: Sequence[Source]) -> dict[str, str]:
    return {name.lower(): each.topic for each in sources for name in (each.name, each.topic)}


def _unclaimed(payloads: Payloads) -> Receipt:
    name = shown(measurement_of(payloads[0][1]))
    message = f"No stream is named as its measurement {name}, or as the database."
    return Receipt(refused={line: Fault(line, "bad", message) for line, _ in payloads})
