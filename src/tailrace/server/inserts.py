"""`/inserts-stream` and `/topics/NAME`. A record is acknowledged only after its commit."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from time import thread_time

from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response

from tailrace.engine.engine import Engine
from tailrace.engine.inserts import windows_per_record, writable_source
from tailrace.engine.payloads import insert_payloads
from tailrace.engine.receipts import Receipt, feed_lines, insert_lines
from tailrace.engine.turns import LineStep, Pace
from tailrace.formats.payload_lines import Payloads
from tailrace.model.errors import UsageError
from tailrace.model.sources import Source
from tailrace.server.arrays import as_lines
from tailrace.server.bodies import READ_AHEAD_BYTES, Lines, check_length, chunks, decode
from tailrace.server.names import QUOTES, unquoted
from tailrace.server.payloads import in_commits, payloads_in, read_body
from tailrace.server.receipts import Totals, acks, error_ack
from tailrace.server.replies import DELIMITED, JSON, Refusal, error_reply, json_reply, negotiate
from tailrace.server.roles import is_admin
from tailrace.server.row_reader import RowReader
from tailrace.server.service import Service, service_of
from tailrace.server.streams import Framing, Streamed, Wire

_HEADER_BYTES = 2**16  # The header is read together with about this much of the first rows.
# A request to `/topics/NAME` has one reply, at its end. If each record is in very many windows,
# even a small request could keep its client waiting for minutes, so the work is limited.
_SMALL_BYTES = 4096  # Lines up to this size share a commit with those of other requests.
_MANY_WINDOWS, _MOST_WINDOW_UPDATES = 1000, 3_000_000


class InsertsHeader(Struct):
    """The first line of a request to `/inserts-stream`."""

    target: str


@contextmanager
def upload(
    request: Request, limit: int | None, *, takes_arrays: bool = False, ahead_bytes: int = 0
) -> Iterator[Lines]:
    """Give a request's lines, within the server's limits. An array gives a line for each item.

    `ahead_bytes` asks to read further ahead than usual. The more uploads are open, the less of that
    is granted, so that together they take little more memory.
    """
    service, body = service_of(request), chunks(request, limit)
    record_bytes = service.limits.record_bytes
    ahead_bytes = max(ahead_bytes // (len(service.uploads) + 1), READ_AHEAD_BYTES)
    lines = Lines(as_lines(body, record_bytes) if takes_arrays else body, record_bytes, ahead_bytes)
    try:
        with service.uploads.hold(lines.stop):
            yield lines
    finally:
        lines.stop()


async def post_topic(request: Request) -> Response:
    service, name = service_of(request), request.path_params["name"]
    totals = Totals(is_admin=is_admin(request))
    try:
        check = partial(_check_topic, name)
        source, windows = service.db.engine.read_now(check) or await service.lookups.read(check)
        if source.value_format.is_unpacked:
            await _post_payloads(request, source.topic, totals)
        else:
            await _post_lines(request, source.name, windows, totals)
        totals.check_some_good()
    except Exception as error:
        return error_reply(error, **totals.body())
    return json_reply(totals.body())


async def _post_lines(request: Request, name: str, windows: int, totals: Totals) -> None:
    service = service_of(request)
    pace, is_limited = service.db.engine.pace_of_lines(name), windows > _MANY_WINDOWS
    if request.path_params.get("sender"):
        raise Refusal(404, "Only a SIGNALS stream takes a device's topic after its name.")
    check_length(request.scope, service.limits.bulk_bytes)
    with upload(request, service.limits.bulk_bytes, takes_arrays=True) as lines:
        block = b""
        while block := block or await (
            _checked(lines, totals, windows) if is_limited else lines.take(pace.size)
        ):
            step, receipt = await _take(service, name, block, totals.lines + 1, pace)
            totals.add(receipt)
            if receipt.failure:
                raise receipt.failure
            block = step.rest


async def _post_payloads(request: Request, topic: str, totals: Totals) -> None:
    service, sender = service_of(request), request.path_params.get("sender") or None

    def insert(some: Payloads, engine: Engine) -> Receipt:
        return insert_payloads(engine.backend, topic, some, sender=sender)

    body = await read_body(request)
    for some in in_commits(await service.in_thread(partial(payloads_in, body, sender))):
        receipt = await service.store(partial(insert, some))
        totals.lines = some[0][0] - 1  # Blank lines and comments before it are done with too.
        totals.add(receipt)
        if receipt.failure:
            raise receipt.failure


def _check_topic(name: str, engine: Engine) -> tuple[Source, int]:
    try:
        source = writable_source(engine.catalog, name)
    except UsageError as error:
        raise Refusal(404 if error.fix else 400, error.cause, error.fix) from None
    return source, windows_per_record(engine.graph, source.topic)


async def _checked(lines: Lines, totals: Totals, windows: int) -> bytes:
    """Return lines that each update many windows. It reads ahead, to refuse before any work."""
    block, most = bytearray(), max(_MOST_WINDOW_UPDATES // windows, 1)
    while len(block) < READ_AHEAD_BYTES and (more := await lines.take()):
        block += more
        if totals.lines + block.count(b"\n") > most:
            raise Refusal(
                413,
                f"Each record updates {windows:,} hopping windows, so one request may have "
                f"{most:,} lines. More would take minutes to answer.",
                "Send it in parts or to /inserts-stream. A larger ADVANCE BY, or EMIT FINAL, "
                "makes far fewer rows.",
            )
    return bytes(block)


async def _take(
    service: Service, target: str, block: bytes, first_line: int, pace: Pace
) -> tuple[LineStep, Receipt]:
    """Commit some lines, or as many as there is time for."""
    step = LineStep(block, service.db.engine.lock)

    def take(engine: Engine) -> Receipt:
        topic, started = writable_source(engine.catalog, target).topic, thread_time()
        receipt = insert_lines(engine.backend, topic, step, first_line, RowReader)
        pace.note(len(step.taken), thread_time() - started)
        return receipt

    def feed(engine: Engine) -> Receipt:
        topic = writable_source(engine.catalog, target).topic
        return feed_lines(engine.backend, topic, step, first_line, RowReader, Receipt())

    if len(block) <= _SMALL_BYTES and not service.db.engine.backend.is_shared:
        return step, await service.small_inserts.submit(feed)
    return step, await service.store(take)


async def inserts_stream(request: Request) -> Response:
    return Streamed(
        partial(_acknowledge, request, Framing(negotiate(request.scope, DELIMITED, JSON)))
    )


async def _acknowledge(request: Request, framing: Framing, wire: Wire) -> None:
    service, seq = service_of(request), 0
    with upload(request, None) as lines:
        header, _, block = (await lines.take(_HEADER_BYTES)).partition(b"\n")
        target = await service.transact(partial(_target, decode(header, InsertsHeader).target))
        pace = service.db.engine.pace_of_lines(target)
        await wire.start(framing.media_type)
        await wire.flush()  # ksqlDB's Java client sends no row before it has the headers.
        try:
            while block or (block := await lines.take(pace.size)):
                step, receipt = await _take(service, target, block, 1, pace)
                await wire.write(framing.items(acks(step.taken, receipt, seq)))
                seq, block = seq + receipt.records, step.rest
                if receipt.failure:
                    raise receipt.failure
        except Exception as error:
            await wire.end(framing.end(error_ack(error, seq)))
        else:
            await wire.end(framing.end())


def _target(written: str, engine: Engine) -> str:
    """Return the name of the source that is meant. A quoted name must match in letter case too."""
    if not written.startswith(QUOTES):
        name = written.upper() if written.upper() in engine.catalog.sources else written
        return writable_source(engine.catalog, name).name
    try:
        name = unquoted(written)
    except ValueError as error:
        raise Refusal(400, str(error)) from None
    source = writable_source(engine.catalog, name)
    if name not in (source.name, source.topic):
        raise UsageError(f"There is no stream or table {name}.", fix=f"Did you mean {source.name}?")
    return source.name
