"""What every request must pass, whichever route it is for.

Any web page can make a browser send requests to localhost. `Origin` gives away those from another
site, and `Host` those from a site whose own name has been pointed at this machine.
"""

from functools import lru_cache

from starlette.types import ASGIApp, Receive, Scope, Send

from tailrace.server.replies import Refusal, error_reply
from tailrace.server.settings import Settings, is_loopback


class Guard:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._credentials = settings.credentials
        self._names = {name.lower() for name in (settings.host, *settings.allowed_hosts)}
        # Off loopback the server cannot know its names, and credentials keep other sites out.
        self._takes_any_name = not settings.allowed_hosts and not is_loopback(settings.host)
        self._is_own = lru_cache(maxsize=16)(self._names_this_server)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._check(dict(scope["headers"])) if "headers" in scope else None
        if refusal is None:
            await self._app(scope, receive, send)
            return
        reply = error_reply(refusal)
        if reply.status_code == 401:
            reply.headers["WWW-Authenticate"] = 'Basic realm="tailrace", charset="UTF-8"'
        await reply(scope, receive, send)

    def _check(self, headers: dict[bytes, bytes]) -> Refusal | None:
        host = headers.get(b"host", b"").decode("latin-1").lower()
        if not self._is_own(host):
            fix = "If that is one of its names, start the server with --allow-host."
            return Refusal(403, f"This server does not answer to the host {host!r}.", fix)
        origin = headers.get(b"origin")
        if origin is not None and origin.decode("latin-1").lower().partition("://")[2] != host:
            return Refusal(403, "Pages of other sites may not use this server.")
        if self._credentials and not self._credentials.admit(headers.get(b"authorization", b"")):
            fix = "Send a user and password (Basic) or a token (Bearer)."
            return Refusal(401, "The credentials are missing or wrong.", fix)
        return None

    def _names_this_server(self, host: str) -> bool:
        name, _, port = host.rpartition(":")
        name = (name if port.isdecimal() else host).removeprefix("[").removesuffix("]")
        return self._takes_any_name or name in self._names or is_loopback(name)
