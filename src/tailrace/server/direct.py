"""A short way to the busiest route. Starlette's own layers cost a fifth as much as a key lookup."""

from starlette.requests import Request
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from tailrace.model.errors import TailraceError
from tailrace.server.replies import error_reply


class DirectRoute:
    """ASGI middleware that serves one route itself. It must stand behind the guard.

    The route must be the application's first, so that the guard judges the same one, and its path
    must have no parameters.
    """

    def __init__(self, app: ASGIApp, route: Route) -> None:
        self._app, self._endpoint = app, route.endpoint
        self._path, self._methods = route.path, route.methods or ()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("path") != self._path or scope.get("method") not in self._methods:
            await self._app(scope, receive, send)
            return
        try:
            reply = await self._endpoint(Request(scope, receive, send))
        except TailraceError as error:
            reply = error_reply(error)
        await reply(scope, receive, send)
