"""Takes each request from granian, on granian's own thread.

A request normally becomes a task on the event loop. That trip costs several times as much as a key
lookup does. So the body of what may be a lookup is read here, and the lookup is answered here if
that needs no wait. Any other outcome, be it a refusal or an error, is left to the application,
which is given the request as it came.

This uses the callbacks on which granian builds its own support for event loops. They are not a part
of its public interface, which is why its version is pinned.
"""

import asyncio
from functools import partial
from time import monotonic
from typing import Any, NamedTuple

from granian.asgi.impl import AsyncIOASGIApp
from starlette.applications import Starlette
from starlette.types import Message, Receive, Scope, Send

from tailrace.server.bodies import JSON_SECONDS
from tailrace.server.lookups import LookupRequests


class _Waiting(NamedTuple):
    scope: Scope
    since: float


class Arrivals(AsyncIOASGIApp):
    """What granian calls for each request. A `proto` is granian's handle on one request."""

    def __init__(self, app: Starlette) -> None:
        super().__init__(self._serve, asyncio.get_running_loop(), {})  # type: ignore[no-untyped-call]
        self._app, self._lookups = app, LookupRequests(app)
        self._serving = 0
        # Both threads take requests out of this. Only the one that gets a request goes on with it.
        self._waiting: dict[Any, _Waiting] = {}

    @property
    def has_open_requests(self) -> bool:
        return bool(self._serving or self._waiting)

    def on_request(self, proto: Any, scope: Scope) -> None:
        if self._lookups.admits(scope):
            self._waiting[proto] = _Waiting(scope, monotonic())
            proto._receive_cb(partial(self._on_body, proto))
        else:
            super().on_request(proto, scope)  # type: ignore[no-untyped-call]

    def refuse_overdue(self, now: float) -> None:
        """Have the application refuse the requests whose body has not come in time."""
        for proto, (scope, since) in self._waiting.copy().items():
            if now - since > JSON_SECONDS and self._waiting.pop(proto, None) is not None:
                self._pass_on(proto, scope, None)

    def _on_body(self, proto: Any, message: Message) -> None:
        if not (waiting := self._waiting.pop(proto, None)):
            return
        if not (reply := self._lookups.answer(waiting.scope, message.get("body", b""))):
            self._pass_on(proto, waiting.scope, message)
            return
        try:
            for part in reply:
                proto._send_cb(part, _ignore)  # A reply in one piece never has to wait.
        finally:
            proto._close()

    def _pass_on(self, proto: Any, scope: Scope, first: Message | None) -> None:
        super().on_request(_Resumed(proto, first), scope)  # type: ignore[no-untyped-call]

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._serving += 1
        try:
            await self._app(scope, receive, send)
        finally:
            self._serving -= 1


class _Resumed:
    """A request whose first message has been read already. That is None if it never came."""

    def __init__(self, proto: Any, first: Message | None) -> None:
        self.send, self._close = proto.send, proto._close
        self._receive: Receive = proto.receive
        self._unread = [first]

    async def receive(self) -> Message:
        if not self._unread:
            return await self._receive()
        if (first := self._unread.pop()) is None:
            raise TimeoutError
        return first


def _ignore() -> None:
    pass
