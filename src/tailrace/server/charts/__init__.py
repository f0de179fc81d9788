"""The page of charts for any stream or table, and the JSON behind it."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from tailrace.engine.engine import Engine
from tailrace.server.charts.cells import Range
from tailrace.server.charts.reading import PullReader
from tailrace.server.charts.sources import Question, source_series
from tailrace.server.charts.trials import Rule, try_rule
from tailrace.server.roles import ReadRoute
from tailrace.server.web.files import Folder
from tailrace.server.web.pages import Page

T = TypeVar("T")

CHARTS = Folder(__name__)  # Other pages import its modules too.


def routes() -> list[Route]:
    return [
        Page("/charts", "Charts", CHARTS),
        question_route("/charts/sources", Range, _sources),
        question_route("/charts/series", Question, source_series),
        question_route("/charts/trial", Rule, try_rule),
        CHARTS.route(),
    ]


def question_route(
    path: str, shape: type[T], answer: Callable[[PullReader, T], Awaitable[object]]
) -> Route:
    """Return a route that only reads. It takes JSON of this shape as `?q=`, and replies in JSON."""

    async def endpoint(request: Request) -> Response:
        reader = PullReader(request)
        return reader.reply(await answer(reader, reader.question(shape)))

    return ReadRoute(path, endpoint)


async def _sources(reader: PullReader, _: Range) -> object:
    def listed(engine: Engine) -> list[tuple[str, str]]:
        sources = engine.catalog.sources.values()
        return sorted((it.name, "alert" if it.alert else it.kind) for it in sources)

    return await reader.service.transact(listed)
