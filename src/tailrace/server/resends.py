"""Carries out a request once, however often it arrives with the same `Idempotency-Key` header.

A browser sends a POST again by itself if a connection that it has used before closes with no reply.
The server may well have carried out the first one.
"""

import asyncio
from collections.abc import Callable, Coroutine
from hashlib import sha256
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

_MOST_KEPT = 256


class Resends:
    """The replies to the latest requests that had a key. Use it only from the event loop."""

    def __init__(self) -> None:
        self._replies: dict[bytes, asyncio.Task[Response]] = {}

    async def once(
        self, request: Request, sql: str, answer: Callable[[], Coroutine[Any, Any, Response]]
    ) -> Response:
        if (key := request.headers.get("idempotency-key")) is None:
            return await answer()
        # A reply goes only to the caller who asked for it, and only for the same statements.
        digest = sha256(ascii((key, request.headers.get("authorization"), sql)).encode()).digest()
        if digest not in self._replies:
            if len(self._replies) >= _MOST_KEPT:
                del self._replies[next(iter(self._replies))]
            self._replies[digest] = asyncio.create_task(answer())
        return await asyncio.shield(self._replies[digest])
