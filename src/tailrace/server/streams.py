"""Replies that are sent piece by piece, and the ways that JSON items are framed in them."""

from collections.abc import Awaitable, Callable

from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from tailrace.server.replies import DELIMITED, error_reply


class Framing:
    """Turns lines of JSON into a body: as they are, or as one array."""

    def __init__(self, media_type: str, *, has_last_item: bool = False) -> None:
        self.media_type = media_type
        self._is_array = media_type != DELIMITED
        # If an item is sure to follow, the comma can go first, and each line is sent complete.
        self._has_last_item = has_last_item
        self._opening = b"["

    def items(self, lines: bytes) -> bytes:
        if not self._is_array or not lines:
            return lines
        opening, joined = self._opening, lines.replace(b"\n", b",\n")
        self._opening = b"" if self._has_last_item else b",\n"
        return opening + (joined if self._has_last_item else joined[:-2])

    def end(self, line: bytes = b"") -> bytes:
        if not self._is_array:
            return line
        return (self._opening if line or self._opening == b"[" else b"") + line[:-1] + b"]\n"


def start_message(media_type: str, *more_headers: tuple[bytes, bytes]) -> Message:
    headers = [(b"content-type", media_type.encode()), (b"cache-control", b"no-store")]
    return {"type": "http.response.start", "status": 200, "headers": [*headers, *more_headers]}


def end_message(data: bytes) -> Message:
    return {"type": "http.response.body", "body": data}


class Wire:
    """Sends a reply's body in pieces. It waits while the client is not reading (backpressure)."""

    def __init__(self, send: Send) -> None:
        self.has_started = False
        self._send = send

    async def start(self, media_type: str, *more_headers: tuple[bytes, bytes]) -> None:
        self.has_started = True
        await self._send(start_message(media_type, *more_headers))

    async def flush(self) -> None:
        """Send the headers now. granian would hold them until the first piece of the body."""
        await self._send({"type": "http.response.body", "body": b"", "more_body": True})

    async def write(self, data: bytes) -> None:
        if data:
            await self._send({"type": "http.response.body", "body": data, "more_body": True})

    async def end(self, data: bytes) -> None:
        await self._send(end_message(data))


class Streamed(Response):
    """A reply that a coroutine writes to a `Wire`.

    If the coroutine fails before it has sent the headers, the client gets an ordinary error reply.
    """

    def __init__(
        self,
        write: Callable[[Wire], Awaitable[None]],
        refuse: Callable[[Exception], Response] = error_reply,
    ) -> None:
        self._write, self._refuse = write, refuse

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        wire = Wire(send)
        try:
            await self._write(wire)
        except Exception as error:
            if wire.has_started:
                raise
            await self._refuse(error)(scope, receive, send)
