"""The dashboard's routes. docs/dashboard.md describes each."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from urllib.parse import quote

from msgspec import json
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from tailrace.charting import CHARTS
from tailrace.factory.contract.envelope import is_safe_id
from tailrace.factory.contract.latest import Latest
from tailrace.factory.dashboard.broadcast import Broadcast, Watcher
from tailrace.factory.dashboard.sheet import to_csv
from tailrace.factory.dashboard.views import Series, Views, without_text
from tailrace.factory.live.hub import Live
from tailrace.factory.stores.interfaces import content_type
from tailrace.factory.stores.layout import HOUR_MS
from tailrace.serving import (
    Folder,
    Page,
    ReadRoute,
    Refusal,
    Streamed,
    Wire,
    browser_reply,
    is_admin,
    service_of,
    text_reply,
)

_MOST_HOURS = 90 * 24
_RISK_SHARED_MS = 5000
_THREADS = 3  # Its own, so that no number of pages can take those of the intake.


def routes(live: Live) -> list[Route]:
    api, folder = _Api(live), Folder("tailrace.factory.dashboard")
    reads = {
        "factories": api.fleet,
        "factories/{id}": api.factory,
        "factories/{id}/series": api.series,
        "factories/{id}/series.csv": api.series_csv,
        "factories/{id}/risk": api.risk,
        "factories/{id}/images": api.images,
        "factories/{id}/image": api.image,
        "factories/{id}/alerts": api.alerts,
        "factories/{id}/refused": api.refused,
        "alerts": api.alerts,
        "refused": api.refused,
    }
    threads = ThreadPoolExecutor(_THREADS, "dashboard")
    return [
        Page("/", "Fleet", folder, CHARTS),
        folder.route(),
        ReadRoute("/factory/api/events", api.events),
        ReadRoute("/factory/api/factories/{id}/events", api.events),
        *(ReadRoute(f"/factory/api/{path}", _on(threads, read)) for path, read in reads.items()),
    ]


def _on(
    threads: ThreadPoolExecutor, read: Callable[[Request], Response]
) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        return await asyncio.get_running_loop().run_in_executor(threads, read, request)

    return endpoint


class _Api:
    def __init__(self, live: Live) -> None:
        self._views, self._clock = Views(live.stores, live.settings), live.clock
        self._broadcast = Broadcast(live, self._views)
        self._shared_risk = lru_cache(maxsize=16)(self._views.risk)

    def fleet(self, request: Request) -> Response:
        factories, now_ms = self._views.everyone(), self._clock()
        self._broadcast.expect_news(factories, now_ms)
        rows = self._views.fleet(factories, now_ms)
        return _json(request, {"now_ms": now_ms, "factories": rows})

    def factory(self, request: Request) -> Response:
        latest, now_ms = self._latest(request), self._clock()
        self._broadcast.expect_news([latest], now_ms)
        row, limits = self._views.row(latest, now_ms), self._views.limits(latest.factory_id)
        return _json(request, {"now_ms": now_ms, "latest": latest, "row": row, "limits": limits})

    def series(self, request: Request) -> Response:
        return _json(request, self._series(request))

    def series_csv(self, request: Request) -> Response:
        series = self._series(request)
        hours = -((series.from_ms - series.to_ms) // HOUR_MS)
        name = quote(f"{series.factory_id}-{hours}h.csv", safe="")
        saving = {"Content-Disposition": f"attachment; filename*=UTF-8''{name}"}
        return text_reply(request, to_csv(series), "text/csv", saving)

    def risk(self, request: Request) -> Response:
        """Every open fleet page asks for this at the same moment, so it is read once."""
        moment_ms = self._clock() // _RISK_SHARED_MS * _RISK_SHARED_MS
        points = self._shared_risk(self._latest(request).factory_id, moment_ms)
        return _json(request, {"points": points})

    def images(self, request: Request) -> Response:
        return _json(request, {"images": self._views.images(self._latest(request), self._clock())})

    def image(self, request: Request) -> Response:
        key = request.query_params.get("key", "")
        is_image = content_type(key).startswith("image/")
        body = self._views.image(self._latest(request).factory_id, key) if is_image else None
        if body is None:
            raise Refusal(404, "The factory has no such image.", "Give an s3_key from its images.")
        return browser_reply(body, content_type(key), {"Cache-Control": "private, max-age=3600"})

    def alerts(self, request: Request) -> Response:
        return _json(request, {"alerts": self._views.alerts(_factory_id(request))})

    def refused(self, request: Request) -> Response:
        rows = self._views.refused(_factory_id(request), self._clock())
        return _json(request, {"refused": rows if is_admin(request) else without_text(rows)})

    async def events(self, request: Request) -> Response:
        watcher = Watcher(_factory_id(request), is_admin=is_admin(request))
        return Streamed(partial(self._stream, request, watcher))

    async def _stream(self, request: Request, watcher: Watcher, wire: Wire) -> None:
        async def write(frame: bytes) -> None:
            if not wire.has_started:
                await wire.start("text/event-stream")
            await wire.write(frame)

        with service_of(request).pages.hold(watcher.stop):
            listening = asyncio.create_task(_stop_on_disconnect(request, watcher))
            try:
                await self._broadcast.serve(watcher, write)
            finally:
                listening.cancel()

    def _latest(self, request: Request) -> Latest:
        factory_id = _factory_id(request)
        if factory_id is None or (latest := self._views.latest(factory_id)) is None:
            fix = "/factory/api/factories lists those that have."
            raise Refusal(404, f"No factory {factory_id} has sent a message.", fix)
        return latest

    def _series(self, request: Request) -> Series:
        factory_id, now_ms = self._latest(request).factory_id, self._clock()
        series = self._views.between(factory_id, *_range(request, now_ms), now_ms)
        if metrics := request.query_params.getlist("metric"):
            series.tracks = [track for track in series.tracks if track.metric in metrics]
        return series


async def _stop_on_disconnect(request: Request, watcher: Watcher) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
    watcher.stop()


def _json(request: Request, body: object) -> Response:
    return text_reply(request, json.encode(body), "application/json")


def _factory_id(request: Request) -> str | None:
    """Return None for a route of the whole fleet."""
    factory_id: str | None = request.path_params.get("id")
    if factory_id is not None and not is_safe_id("factory_id", factory_id):
        raise Refusal(400, f"No factory can have the id {factory_id!r}.")
    return factory_id


def _range(request: Request, now_ms: int) -> tuple[int, int]:
    texts = [request.query_params.get(name, "") for name in ("from_ms", "to_ms")]
    if not any(texts):
        return now_ms - _hours(request) * HOUR_MS, now_ms
    if all(text.isdecimal() and len(text) < 15 for text in texts):
        from_ms, to_ms = map(int, texts)
        if 0 < to_ms - from_ms <= _MOST_HOURS * HOUR_MS:
            return from_ms, to_ms
    fix = f"Give both, in epoch milliseconds, at most {_MOST_HOURS} hours apart."
    raise Refusal(400, "from_ms and to_ms are no range.", fix)


def _hours(request: Request) -> int:
    text = request.query_params.get("hours", "1")
    if not (text.isdecimal() and len(text) < 5 and 1 <= int(text) <= _MOST_HOURS):
        raise Refusal(400, f"hours cannot be {text!r}.", f"Give a number from 1 to {_MOST_HOURS}.")
    return int(text)
