"""`/healthcheck`. It never waits for the engine, so it answers however busy or stuck that is."""

import asyncio

from starlette.requests import Request
from starlette.responses import Response

from tailrace.model.health import Health
from tailrace.server.replies import Body, json_reply
from tailrace.server.roles import ADMIN_ONLY, is_admin

Faults = dict[str, str | None]


class HealthReports:
    """Asks all parts for their health in parallel. Concurrent requests share one answer."""

    def __init__(self, health: Health) -> None:
        self._health = health
        self._asking: asyncio.Task[Faults] | None = None

    async def faults(self) -> Faults:
        if self._asking is None or self._asking.done():
            self._asking = asyncio.create_task(self._ask())
        return await asyncio.shield(self._asking)

    async def _ask(self) -> Faults:
        parts = self._health.parts()
        faults = await asyncio.gather(*(asyncio.to_thread(self._health.fault, p) for p in parts))
        return dict(zip(parts, faults, strict=True))


async def healthcheck(request: Request) -> Response:
    faults = await request.app.state.service.health.faults()
    if not is_admin(request):
        faults = {part: fault and ADMIN_ONLY for part, fault in faults.items()}
    details = {"metastore": _detail(None)} | {part: _detail(faults[part]) for part in faults}
    is_healthy = not any(faults.values())
    return json_reply({"isHealthy": is_healthy, "details": details}, 200 if is_healthy else 503)


def _detail(fault: str | None) -> Body:
    return {"isHealthy": False, "message": fault} if fault else {"isHealthy": True}
