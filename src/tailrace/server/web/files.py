"""Replies for browsers, and a package's `static` folder, served from memory."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from gzip import compress
from hashlib import sha256
from importlib.resources import files
from importlib.resources.abc import Traversable

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from tailrace.server.roles import ReadRoute

STYLES = "all.css"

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
_KEPT = {"Cache-Control": "private, max-age=31536000, immutable"}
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
    """Serves a package's `static` folder at `/static/VERSION/NAME/`.

    VERSION is a digest of the files, so a browser can cache them for good. They are read at the
    first request, to keep the server's start quick.
    """

    def __init__(self, package: str) -> None:
        self.name, self._package = package.rpartition(".")[2], package

    def route(self) -> Route:
        return ReadRoute(f"/static/{{version}}/{self.name}/{{file:path}}", self._serve)

    def paths(self, suffix: str) -> list[str]:
        return [f"{self.name}/{file}" for file in self._bodies if file.endswith(suffix)]

    @cached_property
    def digest(self) -> str:
        return sha256(b"".join(self._bodies.values())).hexdigest()[:16]

    @cached_property
    def _bodies(self) -> dict[str, bytes]:
        """All the style sheets are also one file, which saves requests."""
        bodies = dict(sorted(_walk(files(self._package) / "static", "")))
        return bodies | {STYLES: b"\n".join(bodies[it] for it in bodies if it.endswith(".css"))}

    async def _serve(self, request: Request) -> Response:
        file = request.path_params["file"]
        if (body := self._bodies.get(file)) is None:
            raise HTTPException(404)
        media_type = _TYPES.get(file.rpartition(".")[2], "text/plain")
        return text_reply(request, body, media_type, _KEPT)


def _walk(folder: Traversable, prefix: str) -> Iterator[tuple[str, bytes]]:
    for entry in folder.iterdir():
        if entry.is_dir():
            yield from _walk(entry, f"{prefix}{entry.name}/")
        else:
            yield prefix + entry.name, entry.read_bytes()
