"""Request bodies: small JSON ones read whole, and lines taken as they arrive."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import TypeVar

from msgspec import json
from starlette.requests import Request
from starlette.types import Scope

from tailrace.formats.json_values import REFUSALS
from tailrace.server.replies import Refusal, headers_of

T = TypeVar("T")

# The most that is read ahead of the engine, and so about the most that one commit takes in.
READ_AHEAD_BYTES = 2**21
JSON_SECONDS = 30
_LINGER_SECONDS = 0.002


async def read_json(request: Request, shape: type[T], limit: int) -> T:
    """Read and decode a whole body. Content-Type is ignored, as ksqlDB's clients differ in it."""
    return decode(await read_whole(request, limit), shape)


async def read_whole(request: Request, limit: int) -> bytes:
    check_length(request.scope, limit)
    try:
        async with asyncio.timeout(JSON_SECONDS):
            return b"".join([chunk async for chunk in chunks(request, limit)])
    except TimeoutError:
        raise Refusal(408, f"The request did not arrive within {JSON_SECONDS} seconds.") from None


def decode(data: bytes, shape: type[T]) -> T:
    try:
        return json.decode(data, type=shape)
    except REFUSALS as error:
        raise Refusal(400, f"The request is not the JSON that was expected: {error}.") from None


def check_length(scope: Scope, limit: int) -> None:
    headers = headers_of(scope)
    if (length := headers.get(b"content-length", b"")).isdigit() and int(length) > limit:
        raise _too_large(limit)
    if headers.get(b"content-encoding", b"identity") != b"identity":
        raise Refusal(415, "The body is compressed.", "Send it as it is.")


async def chunks(request: Request, limit: int | None) -> AsyncIterator[bytes]:
    size, length = 0, known_length(request.scope)
    while True:
        message = await request.receive()
        if message["type"] == "http.disconnect":
            raise Refusal(400, "The connection was lost before the request's end.")
        size += len(chunk := message.get("body", b""))
        if limit is not None and size > limit:
            raise _too_large(limit)
        if chunk:
            yield chunk
        if size == length or not message.get("more_body"):
            return


def known_length(scope: Scope) -> int | None:
    """Return the length at which a body ends for sure. To wait for its end takes one more read."""
    headers = headers_of(scope)
    if scope.get("http_version") != "1.1" or b"transfer-encoding" in headers:
        return None
    length = headers.get(b"content-length", b"")
    return int(length) if length.isdigit() else None


def _too_large(limit: int) -> Refusal:
    return Refusal(413, f"The body is over the limit of {limit:,} bytes.", "Send it in parts.")


class Lines:
    """A request's body as blocks of whole lines.

    It keeps reading while the engine works, so each commit takes all that arrived during the
    previous one.
    """

    def __init__(
        self, body: AsyncIterator[bytes], record_bytes: int, ahead_bytes: int = READ_AHEAD_BYTES
    ) -> None:
        self._record_bytes, self._ahead_bytes = record_bytes, ahead_bytes
        self._whole = bytearray()
        self._partial = bytearray()
        self._error: Exception | None = None
        self._has_ended = False
        self._arrived, self._taken = asyncio.Event(), asyncio.Event()
        self._reader = asyncio.create_task(self._read(body))

    async def take(self, about_bytes: int = READ_AHEAD_BYTES) -> bytes:
        """Return whole lines, or b"" at the end. An error is raised after the lines before it."""
        # The reader shares the GIL with the engine. If a client sends small chunks without pause,
        # back-to-back commits would starve it, so it is given a moment to fill a larger block.
        if 0 < len(self._whole) < about_bytes and not self._has_ended:
            await asyncio.sleep(_LINGER_SECONDS)
        while not self._whole and not self._has_ended:
            self._arrived.clear()
            await self._arrived.wait()
        if not self._whole and self._error:
            raise self._error
        end = self._whole.find(b"\n", about_bytes) + 1 or len(self._whole)
        block = bytes(memoryview(self._whole)[:end])
        del self._whole[:end]
        self._taken.set()
        return block

    async def gather(self, seconds: float) -> None:
        """Wait at most so long for the body to end, or to be read as far ahead as it may be."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while len(self._whole) < self._ahead_bytes and not self._has_ended:
                    self._arrived.clear()
                    await self._arrived.wait()

    def stop(self, error: Exception | None = None) -> None:
        if not self._has_ended:
            self._reader.cancel()
            self._end(error)

    async def _read(self, body: AsyncIterator[bytes]) -> None:
        try:
            async for chunk in body:
                # A line that lies within one piece is then within the limit.
                for start in range(0, len(chunk), self._record_bytes):
                    self._add(chunk[start : start + self._record_bytes])
                while len(self._whole) >= self._ahead_bytes:
                    self._taken.clear()
                    await self._taken.wait()
            if self._partial:
                self._add(b"\n")
        except Exception as error:
            self._end(error)
        else:
            self._end(None)

    def _add(self, piece: bytes) -> None:
        first, last = piece.find(b"\n"), piece.rfind(b"\n") + 1
        if len(self._partial) + (first if last else len(piece)) > self._record_bytes:
            cause = f"A line is over the limit of {self._record_bytes:,} bytes."
            raise Refusal(413, cause, "Put each record on a line of its own.")
        if last:
            self._whole += self._partial
            self._whole += memoryview(piece)[:last]
            self._partial.clear()
            self._arrived.set()
        self._partial += piece[last:]

    def _end(self, error: Exception | None) -> None:
        self._has_ended, self._error = True, error
        self._arrived.set()
