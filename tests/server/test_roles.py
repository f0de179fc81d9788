"""What each role may do, on every route of every server, and with every kind of statement."""

import re
import subprocess
import sys
from base64 import b64encode
from contextlib import closing
from http.client import HTTPConnection

import pytest
from server.roles import ROLES, as_role
from servers.process import HOST

from tailrace.cli.main import _parse
from tailrace.server.hashes import is_hashed
from tailrace.sql import statements

pytestmark = pytest.mark.slow

METHODS = ("GET", "POST", "PUT", "DELETE", "PATCH", "OPTIONS")
# Every other route is an admin's. A route that is opened to a role must be added here.
READS = """
(GET|POST) /query; POST /query-stream; POST /close-query; POST /ksql; GET /sql; GET /status;
GET /status/x; GET /info; GET /healthcheck; GET /metrics; GET /; GET /console; GET /alerts;
GET /v1/metadata(/id)?; GET /is_valid_property/x;
GET /charts(/.*)?; GET /alerts/count; GET /alerts/episodes; GET /static/.*; GET /ping;
GET /factory/api/.*; GET /watch/.*"""
WRITES = """
POST /ksql; POST /topics/x(/x)?; POST /inserts-stream; POST /factory/messages; POST /write;
POST /api/v2/write; GET /ping"""
OPEN = {
    role: re.compile("|".join(each.strip() for each in routes.split(";")))
    for role, routes in {"read": READS, "write": WRITES, "admin": ".*"}.items()
}
STATEMENTS = {
    "Select": ("read", "SELECT * FROM totals"),
    "Print": ("read", "PRINT 'r' LIMIT 0"),
    "Show": ("read", "SHOW QUERIES EXTENDED"),
    "Describe": ("read", "DESCRIBE readings EXTENDED"),
    "DescribeFunction": ("read", "DESCRIBE FUNCTION ABS"),
    "Explain": ("read", "EXPLAIN CREATE STREAM copy AS SELECT * FROM readings"),
    "SetProperty": ("read write", "SET 'auto.offset.reset'='latest'"),
    "Define": ("read write", "DEFINE a='b'"),
    "InsertValues": ("write", "INSERT INTO readings (device, ts) VALUES ('a', 1)"),
    "Create": ("", "CREATE STREAM copy AS SELECT * FROM readings"),
    "CreateAlert": ("", "CREATE ALERT hot ON readings BY device WHEN watts > 1"),
    "InsertSelect": ("", "INSERT INTO copy SELECT * FROM readings"),
    "Alter": ("", "ALTER STREAM readings ADD COLUMN volts INT"),
    "CreateType": ("", "CREATE TYPE t AS INT"),
    "DropType": ("", "DROP TYPE t"),
    "ControlAlert": ("", "MUTE ALERT hot FOR 1 HOUR"),
    "ControlQuery": ("", "TERMINATE ALL"),
    "Drop": ("", "DROP TABLE totals"),
    "AssertValues": ("", "ASSERT VALUES readings (ts) VALUES (1)"),
    "AssertSource": ("", "ASSERT STREAM s (n INT) WITH (kafka_topic='s', value_format='JSON')"),
    "AssertExists": ("", "ASSERT TOPIC r"),
    "AssertSchema": ("", "ASSERT SCHEMA ID 1"),
}


def basic(login):
    return {"Authorization": f"Basic {b64encode(login.encode()).decode()}"}


def paths_of(command, folder, monkeypatch):
    """Return a path for each route that a command serves, so that a new route is tried too."""
    apps = []
    with monkeypatch.context() as patch:
        module, options = _parse([*command, "--data", str(folder)])
        for name in ("tailrace.cli.up.serve", "tailrace.server.hosting.serve"):
            patch.setattr(name, lambda app, **_: apps.append(app))
        module.main(options)
    return {re.sub(r"\{.*?\}", "x", route.path) for route in apps[0].routes}


def status_of(server, method, path, headers):
    with closing(HTTPConnection(HOST, server.port, timeout=20)) as connection:
        connection.request(method, path, headers=headers)
        return connection.getresponse().status


def test_writer_may_create_an_influxdb_database(start_server, roles):
    server = start_server(*roles)
    assert status_of(server, "POST", "/query?q=CREATE+DATABASE+a", as_role("write")) == 200


@pytest.mark.parametrize("command", [("serve",), ("factory", "up"), ("watch",)])
def test_each_role_has_its_routes_and_no_other(command, start_server, roles, tmp_path, monkeypatch):
    server = start_server(*roles, command=command)
    tries = [(m, p) for m in METHODS for p in paths_of(command, tmp_path / "d", monkeypatch)]
    assert {("POST", "/ksql"), ("POST", "/alerts/control")} < set(tries)
    assert {status_of(server, *each, {}) for each in tries} == {401}
    for role in ROLES:
        let_in = {each for each in tries if status_of(server, *each, as_role(role)) != 403}
        expected = {each for each in tries if OPEN[role].fullmatch(" ".join(each))}
        # An admin's PUT is refused by the route itself, as it has no ticket.
        assert let_in == expected - {("PUT", "/factory/uploads/x")}, role


def kinds_of(kind):
    return {name for it in kind.__subclasses__() for name in {it.__name__} | kinds_of(it)}


def test_each_role_has_its_statements_and_no_other(start_plant, roles):
    assert STATEMENTS.keys() == kinds_of(statements.Statement)
    server = start_plant(*roles, headers=as_role("admin"))
    for allowed, text in STATEMENTS.values():
        path = "/query" if text.startswith(("SELECT", "PRINT")) else "/ksql"
        for role in ROLES:
            with server.open(path, {"ksql": f"{text};"}, **as_role(role)) as reply:
                done = 400 if text.startswith("ASSERT") and "TOPIC r" not in text else 200
                assert reply.status == (done if role in f"{allowed} admin" else 403), (role, text)
        if not allowed:  # Nor does it get through after another statement, or on another route.
            for path in ("/ksql", "/query", "/query-stream"):
                body = {"ksql": f"DEFINE a='b'; {text};"}
                assert server.call(path, body, **as_role("read"))[0] == 403
    assert server.call("/ksql", {"ksql": "SELECT * FROM readings;"}, **as_role("write"))[0] == 403
    assert len(server.rows("SELECT * FROM readings;")) == 2


def test_a_reader_closes_only_its_own_queries(start_plant, roles):
    server = start_plant(*roles, headers=as_role("admin"))
    for owner, status in [("admin", 403), ("read", 200)]:
        query = {"sql": "SELECT * FROM readings EMIT CHANGES;"}
        with server.open("/query-stream", query, **as_role(owner)) as reply:
            close = {"queryId": re.search(r"TRANSIENT_\d+", reply.readline().decode())[0]}
            assert server.call("/close-query", close, **as_role("read"))[0] == status


def make_entry(*arguments, password=""):
    command = [sys.executable, "-m", "tailrace", "credentials", *arguments]
    return subprocess.run(command, input=password, capture_output=True, text=True)


def test_the_commands_entries_work_beside_plain_ones(start_server, tmp_path):
    password = make_entry("ana", "--role", "read", password="pä:ss\n").stdout
    made = make_entry("gateway", "--role", "write", "--token")
    token = made.stderr.split()[-1]
    assert "pä" not in password and token not in made.stdout
    (file := tmp_path / "users").write_text(f"{password}{made.stdout}old:one:read\nold-token\n")
    server = start_server("--credentials", file)
    create, insert = {"ksql": "CREATE TYPE IF NOT EXISTS t AS INT;"}, "/topics/nowhere"
    for headers, statuses in [
        (basic("ana:pä:ss"), (200, 403, 403)),
        (basic("ana:pä:ss "), (200, 403, 403)),
        ({"Authorization": f"Bearer {token}"}, (403, 404, 403)),
        (basic("old:one:read"), (200, 404, 200)),
        ({"Authorization": "Bearer old-token"}, (200, 404, 200)),
        (basic("ana:wrong"), (401, 401, 401)),
        (basic("bob:pä:ss"), (401, 401, 401)),
        (basic(password.strip()), (401, 401, 401)),  # The file's own text opens nothing.
        (basic(made.stdout.strip()), (401, 401, 401)),
    ]:
        replies = [("/info", None), (insert, b"{}"), ("/ksql", create)]
        assert tuple(server.call(*each, **headers)[0] for each in replies) == statuses, headers
    assert is_hashed(password) and is_hashed(made.stdout)


@pytest.mark.parametrize(
    ("name", "password"), [("a:b", "x"), ("#a", "x"), ("a\nb", "x"), ("a", "")]
)
def test_entry_that_could_not_be_used_is_not_made(name, password):
    done = make_entry(name, "--role", "read", password=password)
    assert (done.returncode, done.stdout) == (2, "")
