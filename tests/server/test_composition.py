"""Routes of another part of the program, in the server's own application."""

import asyncio
import json

from starlette.routing import Route

import tailrace
from tailrace.server.app import create_app
from tailrace.server.credentials import Credentials
from tailrace.server.hashes import parse_entry, token_entry
from tailrace.server.replies import json_reply
from tailrace.server.service import service_of
from tailrace.server.settings import Settings


async def sources(request):
    return json_reply(await service_of(request).transact(lambda e: list(e.catalog.sources)))


def get(app, host, path="/sources", *headers):
    sent = []

    async def send(message):
        sent.append(message)

    scope = {"type": "http", "method": "GET", "path": path, "headers": [(b"host", host), *headers]}
    asyncio.run(app(scope, None, send))
    return sent[0]["status"], sent[1]["body"]


def test_added_route_reaches_the_engine_from_behind_the_guard(tmp_path):
    with tailrace.connect(tmp_path) as db:
        app = create_app(db, Settings(), routes=[Route("/sources", sources)])
        assert get(app, b"localhost") == (200, b'["KSQL_PROCESSING_LOG"]')
        assert get(app, b"other.test")[0] == 403
        app.state.service.close()


def test_added_part_is_in_the_health_report(tmp_path):
    with tailrace.connect(tmp_path) as db:
        app, causes = create_app(db, Settings()), [None, "It is jammed."]
        db.health.watch("press", causes.pop)  # The third call raises.
        replies = [get(app, b"localhost", "/healthcheck") for _ in range(3)]
        app.state.service.close()
    assert [status for status, _ in replies] == [503, 200, 503]
    press = json.loads(replies[0][1])["details"]["press"]
    assert press == {"isHealthy": False, "message": "It is jammed."}


def test_a_reader_gets_neither_an_added_route_nor_the_cause_of_a_fault(tmp_path):
    credentials = Credentials(hashed=[parse_entry(token_entry("ana", "t", "read"))])
    with tailrace.connect(tmp_path) as db:
        app = create_app(db, Settings(credentials=credentials), [Route("/sources", sources)])
        db.health.watch("press", lambda: "It cannot read 'hunter2'.")
        reader = (b"authorization", b"Bearer t")
        assert get(app, b"localhost", "/sources", reader)[0] == 403
        status, report = get(app, b"localhost", "/healthcheck", reader)
        app.state.service.close()
    assert (status, b"press" in report, b"hunter2" in report) == (503, True, False)
