"""Routes of another part of the program, in the server's own application."""

import asyncio

from starlette.routing import Route

import tailrace
from tailrace.server.app import create_app
from tailrace.server.replies import json_reply
from tailrace.server.service import service_of
from tailrace.server.settings import Settings


async def sources(request):
    return json_reply(await service_of(request).transact(lambda e: list(e.catalog.sources)))


def get(app, host):
    sent = []

    async def send(message):
        sent.append(message)

    scope = {"type": "http", "method": "GET", "path": "/sources", "headers": [(b"host", host)]}
    asyncio.run(app(scope, None, send))
    return sent[0]["status"], sent[1]["body"]


def test_added_route_reaches_the_engine_from_behind_the_guard(tmp_path):
    with tailrace.connect(tmp_path) as db:
        app = create_app(db, Settings(), routes=[Route("/sources", sources)])
        assert get(app, b"localhost") == (200, b'["KSQL_PROCESSING_LOG"]')
        assert get(app, b"other.test")[0] == 403
        app.state.service.close()
