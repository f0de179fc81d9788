"""Pull queries for a page's request. They run in short steps, and stop if the client goes."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from copy import copy
from typing import Any, TypeVar

from msgspec import ValidationError, json
from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import Response

from tailrace.engine.engine import Engine
from tailrace.model.errors import QueryStopped, Script
from tailrace.plan.actions import PullQuery
from tailrace.plan.statements.planner import plan
from tailrace.server.cursors import PullCursor
from tailrace.server.privacy import check_query
from tailrace.server.replies import JSON, Refusal
from tailrace.server.roles import is_admin
from tailrace.server.service import service_of
from tailrace.server.web.files import text_reply

T = TypeVar("T")
Row = Sequence[Any]


class PullReader:
    """Runs the pull queries of one request, under the server's limits on queries."""

    def __init__(self, request: Request, *, is_shared: bool = False) -> None:
        self._is_shared = is_shared
        self._request, self.service = request, service_of(request)
        self.now_ms = self.service.db.engine.clock()

    def shared(self) -> "PullReader":
        """Return a reader for queries that other requests wait for too. It outlives the client."""
        return PullReader(self._request, is_shared=True)

    def question(self, shape: type[T]) -> T:
        """Return what the page asks for, which is JSON in the address's parameter `q`."""
        try:
            return json.decode(self._request.query_params.get("q", "{}"), type=shape)
        except (ValidationError, ValueError, RecursionError) as error:
            raise Refusal(400, f"The parameter q is wrong: {error}.") from None

    def reply(self, body: object) -> Response:
        return text_reply(self._request, json.encode(body), JSON)

    async def rows(self, sql: str, *, updates_of: str = "") -> list[Row]:
        async with aclosing(self.batches(sql, updates_of=updates_of)) as batches:
            return [row async for batch in batches for row in batch]

    async def batches(self, sql: str, *, updates_of: str = "") -> AsyncGenerator[list[Row], None]:
        """Yield lists of rows. A table named by `updates_of` is read as a stream of its updates."""
        service, stops = self.service, list[Refusal]()
        with service.queries.hold(stops.append):
            cursor = await service.transact(lambda engine: self._open(engine, sql, updates_of))
            try:
                while not cursor.is_done:
                    await service.in_scan_thread(cursor.step)
                    if rows := cursor.drain():
                        yield rows
                    if stops:
                        raise stops[0]
                    if not self._is_shared and await self._request.is_disconnected():
                        raise QueryStopped("The client has gone.")
                yield cursor.drain()
            finally:
                if cursor.pull:
                    await service.in_scan_thread(cursor.close)

    def _open(self, engine: Engine, sql: str, updates_of: str) -> PullCursor:
        (statement,) = engine.parse(Script("<chart>", sql))
        catalog = copy(engine.catalog)
        if table := catalog.sources.get(updates_of):
            catalog.sources = {**catalog.sources, updates_of: replace(table, is_table=False)}
        action = plan(statement, catalog, engine.functions, {}, engine.backend.schemas)
        assert isinstance(action, PullQuery)
        if not is_admin(self._request):
            check_query(engine, action.query)
        return PullCursor(self.service, engine, action)
