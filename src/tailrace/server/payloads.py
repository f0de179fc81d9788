"""The body of a request for a SIGNALS, INFLUX or DEBEZIUM_JSON topic. It is read whole."""

import asyncio
import zlib
from collections.abc import Iterator
from contextlib import suppress

from msgspec import Raw, json
from starlette.requests import Request

from tailrace.formats.json_values import REFUSALS
from tailrace.formats.payload_lines import Payloads, split_lines
from tailrace.server.bodies import chunks
from tailrace.server.replies import Refusal
from tailrace.server.service import service_of

_MOST_BYTES = 32 * 2**20  # Also after gzip. InfluxDB's own default is 25 MB.
_BYTES_PER_COMMIT = 2**19
_BODY_SECONDS = 120
_items = json.Decoder(list[Raw]).decode


async def read_body(request: Request) -> bytes:
    service, encoding = service_of(request), request.headers.get("content-encoding", "identity")
    limit = min(service.limits.bulk_bytes, _MOST_BYTES)
    if encoding not in ("identity", "gzip"):
        raise Refusal(415, "The body is compressed, but not with gzip.")
    try:
        async with asyncio.timeout(_BODY_SECONDS) as timeout:
            with service.uploads.hold(lambda _: timeout.reschedule(0)):
                body = b"".join([chunk async for chunk in chunks(request, limit)])
    except TimeoutError:
        raise Refusal(408, "The request did not arrive in time.") from None
    return await service.in_thread(lambda: _unzipped(body, limit)) if encoding == "gzip" else body


def _unzipped(data: bytes, limit: int) -> bytes:
    reader = zlib.decompressobj(wbits=31)
    try:
        text = reader.decompress(data, limit + 1)
    except zlib.error as error:
        raise Refusal(400, f"The body is not gzip: {error}.") from None
    if len(text) > limit:
        raise Refusal(413, f"The body is over the limit of {limit:,} bytes.", "Send it in parts.")
    if data and (reader.unused_data or not reader.eof):
        raise Refusal(400, "The body is not one whole gzip stream.")
    return text


def payloads_in(body: bytes, sender: str | None) -> Payloads:
    """A body is a payload on each line, unless it is one JSON document, or a Sparkplug message."""
    if sender and sender.startswith("spBv1.0/"):
        return [(1, body)]
    with suppress(*REFUSALS):
        if body.lstrip().startswith(b"[") and body.lstrip(b"[ \t\r\n").startswith(b"{"):
            return list(enumerate(map(bytes, _items(body)), 1))
        json.decode(body, type=Raw)
        return [(1, body)]
    return split_lines(body, 1)


def in_commits(payloads: Payloads) -> Iterator[Payloads]:
    """Cut a large body, so that other clients have their turns."""
    start = size = 0
    for end, (_, payload) in enumerate(payloads, 1):
        if (size := size + len(payload)) >= _BYTES_PER_COMMIT or end == len(payloads):
            yield payloads[start:end]
            start, size = end, 0
