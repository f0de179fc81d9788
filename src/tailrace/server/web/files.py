"""Replies for browsers, and a package's `static` folder, served from memory."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from gzip import compress
from importlib.resources import files
from importlib.resources.abc import Traversable
from zlib import crc32

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

# Trusted Types make the browser refuse any text that a script would turn into markup.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self';"
    " base-uri 'none'; form-action 'none'; frame-ancestors 'none';"
    " require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_TYPES = {"js": "text/javascript", "css": "text/css", "svg": "image/svg+xml"}
_WORTH_COMPRESSING_BYTES = 4096


def browser_reply(body: bytes, media_type: str, headers: Mapping[str, str] = {}) -> Response:
    return Response(body, headers=_HEADERS | dict(headers), media_type=media_type)


def text_reply(
    request: Request, body: bytes, media_type: str, headers: Mapping[str, str] = {}
) -> Response:
    """Compress it, if the client can take that."""
    if len(body) < _WORTH_COMPRESSING_BYTES or not _takes_gzip(request):
        return browser_reply(body, media_type, headers)
    encoding = {"Content-Encoding": "gzip", "Vary": "Accept-Encoding"}
    return browser_reply(compress(body, 1), media_type, {**headers, **encoding})


def _takes_gzip(request: Request) -> bool:
    codings = request.headers.get("accept-encoding", "").replace(" ", "").split(",")
    return "gzip" in codings


class Folder:
    """It is read at the first request, so that a server's start does not wait for it."""

    def __init__(self, package: str) -> None:
        self.url = f"/static/{package.rpartition('.')[2]}/"
        self._package = package

    def route(self) -> Route:
        return Route(self.url + "{name:path}", self._serve)

    def urls(self, suffix: str) -> list[str]:
        return sorted(self.url + name for name in self._bodies if name.endswith(suffix))

    @cached_property
    def _bodies(self) -> dict[str, bytes]:
        return dict(_walk(files(self._package) / "static", ""))

    async def _serve(self, request: Request) -> Response:
        name = request.path_params["name"]
        if (body := self._bodies.get(name)) is None:
            raise HTTPException(404)
        headers = {"ETag": f'W/"{crc32(body):x}"', "Cache-Control": "no-cache"}
        if request.headers.get("if-none-match") == headers["ETag"]:
            return Response(status_code=304, headers=headers)
        return text_reply(request, body, _TYPES.get(name.rpartition(".")[2], "text/plain"), headers)


def _walk(folder: Traversable, prefix: str) -> Iterator[tuple[str, bytes]]:
    for entry in folder.iterdir():
        if entry.is_dir():
            yield from _walk(entry, f"{prefix}{entry.name}/")
        else:
            yield prefix + entry.name, entry.read_bytes()
