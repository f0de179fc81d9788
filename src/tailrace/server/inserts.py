"""`/inserts-stream` and `/topics/NAME`. Neither says a word of a record before its commit."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from msgspec import Struct
from msgspec.structs import asdict
from starlette.requests import Request
from starlette.responses import Response

from tailrace.formats.json_values import to_json
from tailrace.model.errors import UsageError
from tailrace.runtime.bindings import writable_source
from tailrace.runtime.durable.engine import DurableEngine
from tailrace.server.bodies import Lines, check_length, chunks, decode
from tailrace.server.intake import EXAMPLES, Receipt
from tailrace.server.replies import (
    DELIMITED,
    JSON,
    Body,
    Refusal,
    error_body,
    error_reply,
    json_reply,
    negotiate,
)
from tailrace.server.service import Service, service_of
from tailrace.server.streams import Framing, Streamed, Wire

_ACK = b'{"status":"ok","seq":%d}\n'


class InsertsHeader(Struct):
    target: str


@contextmanager
def upload(request: Request, limit: int | None) -> Iterator[Lines]:
    """Give a request's lines, within the server's limits."""
    service = service_of(request)
    lines = Lines(chunks(request, limit), service.limits.record_bytes)
    try:
        with service.uploads.hold(lines.stop):
            yield lines
    finally:
        lines.stop()


async def post_topic(request: Request) -> Response:
    service, name = service_of(request), request.path_params["name"]
    total: Body = {"accepted": 0, "skipped": 0, "lines": 0, "logged": {}, "examples": []}
    try:
        check_length(request, service.limits.bulk_bytes)
        with upload(request, service.limits.bulk_bytes) as lines:
            await service.transact(partial(_check_topic, name))
            while block := await lines.take():
                _add(total, await _take(service, name, block, total["lines"] + 1))
    except Exception as error:
        return error_reply(error, **total)
    return json_reply(total)


def _check_topic(name: str, engine: DurableEngine) -> None:
    try:
        writable_source(engine.catalog, name)
    except UsageError as error:
        raise Refusal(404 if error.fix else 400, error.cause, error.fix) from None


async def _take(service: Service, target: str, block: bytes, first_line: int) -> Receipt:
    """Once lines are committed the client must hear so, even if what follows the commit fails."""
    receipts = []
    try:
        await service.transact(
            lambda _: receipts.append(service.intake.take(target, block, first_line))
        )
    except Exception:
        if not receipts:
            raise
    return receipts[0]


def _add(total: Body, receipt: Receipt) -> None:
    total["accepted"] += receipt.records - len(receipt.refused)
    total["skipped"] += len(receipt.refused)
    total["lines"] += receipt.lines
    for reason, number in receipt.logged.items():
        total["logged"][reason] = total["logged"].get(reason, 0) + number
    if receipt.examples:
        examples = [*total["examples"], *map(asdict, receipt.examples)]
        total["examples"] = sorted(examples, key=lambda each: each["line"])[:EXAMPLES]


async def inserts_stream(request: Request) -> Response:
    return Streamed(partial(_acknowledge, request, Framing(negotiate(request, DELIMITED, JSON))))


async def _acknowledge(request: Request, framing: Framing, wire: Wire) -> None:
    service, seq = service_of(request), 0
    with upload(request, None) as lines:
        header, _, block = (await lines.take()).partition(b"\n")
        target = decode(header, InsertsHeader).target.strip("`")
        await service.transact(lambda engine: writable_source(engine.catalog, target))
        await wire.start(framing.media_type)
        try:
            while block or (block := await lines.take()):
                receipt = await _take(service, target, block, 1)
                await wire.write(framing.items(_acks(block, receipt, seq)))
                seq, block = seq + receipt.records, b""
        except Exception as error:
            await wire.end(framing.end(_error_ack(error, seq)))
        else:
            await wire.end(framing.end())


def _acks(block: bytes, receipt: Receipt, first: int) -> bytes:
    """A repeat that DEDUPLICATE_BY drops is `ok`: the topic has that record."""
    if not receipt.refused:
        return _ACK * receipt.records % tuple(range(first, first + receipt.records))
    acks: list[bytes] = []
    for number, line in enumerate(block.split(b"\n"), 1):
        fault, seq = receipt.refused.get(number), first + len(acks)
        if fault and fault.reason != "duplicate":
            acks.append(_error_ack(Refusal(400, fault.message), seq))
        elif line.decode("utf-8-sig", "replace").strip():
            acks.append(_ACK % seq)
    return b"".join(acks)


def _error_ack(error: Exception, seq: int) -> bytes:
    return to_json({"status": "error", "seq": seq, **error_body(error)}) + b"\n"
