"""A lookup that never reaches the event loop meets the same checks as any other request."""

import asyncio
import json
import socket
from contextlib import closing, contextmanager
from http.client import HTTPResponse
from time import monotonic

import pytest
from server.roles import as_role
from servers.process import HOST

import tailrace
from tailrace.server.app import create_app
from tailrace.server.arrivals import Arrivals
from tailrace.server.bodies import JSON_SECONDS
from tailrace.server.settings import Settings

LOOKUP = "SELECT n FROM totals WHERE device = 'a';"
BODY = json.dumps({"sql": LOOKUP}).encode()


@pytest.fixture
def prepared(start_plant, roles):
    server = start_plant(*roles, headers=as_role("admin"))
    server.insert("r", [{"device": "a", "ts": 1}])
    for _ in range(3):
        assert server.rows(LOOKUP) == [[1]]
    return server


@contextmanager
def begun(server, length):
    """Send the headers of a query, and yield the socket."""
    headers = {"Host": HOST, "Content-Length": length, **server.headers}
    head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    with socket.create_connection((HOST, server.port), timeout=20) as connection:
        connection.sendall(f"POST /query-stream HTTP/1.1\r\n{head}\r\n".encode())
        yield connection


def reply_on(connection):
    with closing(HTTPResponse(connection)) as reply:
        reply.begin()
        return reply.status, reply.read().splitlines()[-1]


@pytest.mark.slow
def test_a_prepared_lookup_is_refused_for_what_any_request_is(prepared):
    def status(body=BODY, **headers):
        with prepared.open("/query-stream", body, **headers) as reply:
            return reply.status

    assert status(**as_role("read")) == 200
    assert status(**as_role("write")) == 403
    assert status(Authorization="Bearer wrong") == status(Authorization="") == 401
    assert status(Host="other.test") == status(Origin="http://other.test") == 403
    assert status(Accept="text/html") == 406
    assert status(**{"Content-Encoding": "gzip"}) == 415
    assert status(BODY[:-1]) == status(b"") == status(b'{"x":' + b"[" * 4000) == 400


@pytest.mark.slow
def test_a_body_may_come_in_parts_or_not_at_all(prepared):
    for first, rest in (b"", BODY), (BODY[:9], BODY[9:]), (BODY, b" "):
        with begun(prepared, len(first + rest)) as connection:
            connection.sendall(first)
            assert prepared.rows(LOOKUP) == [[1]]  # By now the first part has been read.
            connection.sendall(rest)
            assert reply_on(connection) == (200, b"[1]")
    for sent in [b"", BODY[:9], BODY] * 20:
        with begun(prepared, len(BODY)) as connection:
            connection.sendall(sent)
    assert prepared.rows(LOOKUP) == [[1]]
    assert len(prepared.log().splitlines()) == 1, prepared.log()


class Proto:
    """granian's handle on a request, whose body comes when the test says."""

    receive = None

    def __init__(self):
        self.sent, self.closed = [], asyncio.Event()
        self._close = self.closed.set

    def _receive_cb(self, callback):
        self.give = lambda body: callback({"type": "http.request", "body": body})

    def _send_cb(self, message, callback):
        self.sent.append(message)

    async def send(self, message):
        self.sent.append(message)


def with_open_request(folder, check):
    async def run():
        arrivals, proto = Arrivals(app), Proto()
        arrivals.build()
        headers = [(b"host", b"localhost"), (b"content-length", b"%d" % len(BODY))]
        request = {"method": "POST", "path": "/query-stream", "http_version": "1.1"}
        arrivals.on_request(proto, {"type": "http", "headers": headers, **request})
        assert arrivals.has_open_requests
        await asyncio.wait_for(check(arrivals, proto), 20)
        assert not arrivals.has_open_requests

    with tailrace.connect(folder) as db:
        app = create_app(db, Settings())
        db.execute(
            "CREATE TABLE totals (device STRING PRIMARY KEY, n INT)"
            " WITH (kafka_topic='t', value_format='JSON'); INSERT INTO totals VALUES ('a', 1);"
        )
        for _ in range(2):
            db.query(LOOKUP)
        with closing(app.state.service):
            asyncio.run(run())


def test_a_prepared_lookup_needs_no_turn_of_the_event_loop(tmp_path):
    async def check(arrivals, proto):
        arrivals.refuse_overdue(monotonic())
        proto.give(BODY)
        assert proto.closed.is_set() and proto.sent[1]["body"].endswith(b"\n[1]\n")

    with_open_request(tmp_path, check)


def test_a_body_that_is_overdue_gets_one_refusal_and_no_answer(tmp_path):
    async def check(arrivals, proto):
        arrivals.refuse_overdue(monotonic() + JSON_SECONDS + 1)
        proto.give(BODY)
        await proto.closed.wait()
        assert [each.get("status") for each in proto.sent] == [408, None]

    with_open_request(tmp_path, check)
