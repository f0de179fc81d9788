"""The checks that every request must pass, whichever route it is for.

Any web page can make a browser send requests to localhost. The `Origin` header shows that a request
comes from another site's page (cross-site request forgery). The `Host` header shows that a site has
pointed its own name at this machine (DNS rebinding). After those two, credentials are checked.
"""

from base64 import b64encode
from functools import lru_cache
from urllib.parse import parse_qsl

from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from tailrace.server.replies import Refusal, error_reply
from tailrace.server.roles import SCOPE_KEY, Role, may_use
from tailrace.server.settings import Settings, is_loopback


class Guard:
    """ASGI middleware that refuses requests from other sites, and those without the rights."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._credentials, self._roles = settings.credentials, settings.roles
        self._names = {name.lower() for name in (settings.host, *settings.allowed_hosts)}
        # On other addresses than loopback, the server cannot know all of its host names. It then
        # always has credentials, and those keep other sites out.
        self._takes_any_name = not settings.allowed_hosts and not is_loopback(settings.host)
        self._is_own = lru_cache(maxsize=16)(self._names_this_server)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        reply = await self._refusal(scope) if "headers" in scope else None
        await (reply or self._app)(scope, receive, send)

    def known_role(self, scope: Scope) -> Role | None:
        """Return the caller's role, if a request passes all checks and none of them takes long."""
        headers = dict(scope["headers"])
        if self._check_site(headers):
            return None
        role = self._known_role(_authorization(headers, scope))
        return role if role and may_use(role, scope) else None

    async def _refusal(self, scope: Scope) -> Response | None:
        headers = dict(scope["headers"])
        if refusal := self._check_site(headers):
            return error_reply(refusal)
        try:
            role = scope[SCOPE_KEY] = await self._role(_authorization(headers, scope))
        except Refusal as busy:
            return error_reply(busy)
        if role is None:
            fix = "Send a user and password (Basic) or a token (Bearer)."
            refusal = Refusal(401, "The credentials are missing or wrong.", fix)
            return _challenge(refusal, 'Basic realm="tailrace", charset="UTF-8"')
        if not may_use(role, scope):
            return _challenge(role.refusal(), 'Bearer realm="tailrace", error="insufficient_scope"')
        return None

    def _check_site(self, headers: dict[bytes, bytes]) -> Refusal | None:
        host = headers.get(b"host", b"").decode("latin-1").lower()
        if not self._is_own(host):
            fix = "If that is one of its names, start the server with --allow-host."
            return Refusal(403, f"This server does not answer to the host {host!r}.", fix)
        origin = headers.get(b"origin")
        if origin is not None and origin.decode("latin-1").lower().partition("://")[2] != host:
            return Refusal(403, "Pages of other sites may not use this server.")
        return None

    async def _role(self, authorization: bytes) -> Role | None:
        role = self._known_role(authorization)
        if role is None and self._credentials:
            return await self._credentials.role(authorization)
        return role

    def _known_role(self, authorization: bytes) -> Role | None:
        for role, credentials in self._roles.items():
            if credentials.known_role(authorization):
                return role
        return self._credentials.known_role(authorization) if self._credentials else Role.ADMIN

    def _names_this_server(self, host: str) -> bool:
        name, _, port = host.rpartition(":")
        name = (name if port.isdecimal() else host).removeprefix("[").removesuffix("]")
        return self._takes_any_name or name in self._names or is_loopback(name)


def _authorization(headers: dict[bytes, bytes], scope: Scope) -> bytes:
    """Return the credentials as Basic or Bearer, also if they come in one of InfluxDB's ways."""
    header = headers.get(b"authorization", b"")
    scheme, _, secret = header.partition(b" ")
    if scheme.lower() == b"token":
        return b"Basic " + b64encode(secret) if b":" in secret else b"Bearer " + secret
    if not header and scope["path"] in ("/write", "/query"):
        query = dict(parse_qsl(scope["query_string"].decode("latin-1")))
        if "p" in query:
            return b"Basic " + b64encode(f"{query.get('u', '')}:{query['p']}".encode())
    return header


def _challenge(refusal: Refusal, challenge: str) -> Response:
    reply = error_reply(refusal)
    reply.headers["WWW-Authenticate"] = challenge
    return reply
