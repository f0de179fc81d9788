"""The token that a camera holds may presign and upload, and nothing else."""

import re
from base64 import b64encode
from contextlib import closing
from http.client import HTTPConnection

import pytest
from servers.process import HOST

from tailrace.cli.main import _parse

CAMERA, ADMIN = "a-token-for-cameras", "a-token-for-admins"
METHODS = ("GET", "HEAD", "POST", "PUT", "DELETE", "PATCH", "OPTIONS")
DROP = {"ksql": "DROP STREAM factory_state;"}


@pytest.fixture
def paths(tmp_path, monkeypatch):
    """A path for each route of `factory up`, so that a new route is tried too."""
    apps = []
    monkeypatch.setattr("tailrace.cli.up.serve", lambda app, **_: apps.append(app))
    command, options = _parse(["factory", "up", "--data", str(tmp_path / "routes")])
    command.main(options)
    return {re.sub(r"\{.*?\}", "x", route.path) for route in apps[0].routes}


def is_let_in(server, method, path, authorization):
    """The guard's challenge, which even HEAD gets, tells its refusal from a route's."""
    with closing(HTTPConnection(HOST, server.port, timeout=20)) as connection:
        connection.request(method, path, headers={"Authorization": authorization})
        reply = connection.getresponse()
        challenge = reply.getheader("WWW-Authenticate", "")
        return not (reply.status == 403 and "insufficient_scope" in challenge)


@pytest.mark.parametrize("listed", [[ADMIN], [ADMIN, CAMERA], []])
def test_every_other_route_refuses_it(up, paths, tmp_path, listed):
    (file := tmp_path / "credentials").write_text("\n".join(listed))
    options = ["--credentials", file] if listed else []
    server = up(*options, environment={"PRESIGN_SHARED_TOKEN": CAMERA})
    assert {"/ksql", "/factory/messages", "/console", "/metrics"} < paths
    as_password = b64encode(f"anyone:{CAMERA}".encode()).decode()
    for authorization in (f"Bearer {CAMERA}", f"bearer  {CAMERA}", f"Basic {as_password}"):
        tries = ((method, path) for method in METHODS for path in paths)
        assert {each for each in tries if is_let_in(server, *each, authorization)} == {
            ("POST", "/image-snapshot/presign"),
            ("OPTIONS", "/image-snapshot/presign"),
            ("PUT", "/factory/uploads/x"),
        }
    status, error = server.call("/ksql", DROP, Authorization=f"Bearer {CAMERA}")
    assert (status, "only presign and upload" in error["message"]) == (403, True)
    assert server.call("/ksql", DROP, Authorization=f"Bearer {ADMIN}")[0] == 200


def test_it_is_said_once_if_cameras_need_full_rights(up):
    for environment, warnings in [({}, 1), ({"PRESIGN_SHARED_TOKEN": CAMERA}, 0)]:
        server = up(environment={"TAILRACE_TOKEN": ADMIN} | environment)
        for _ in range(2):
            server.call("/image-snapshot/presign", {}, Authorization=f"Bearer {ADMIN}")
        assert server.log().count("PRESIGN_SHARED_TOKEN") == warnings


def test_the_servers_own_token_is_told_what_the_presigner_takes(up):
    server = up(environment={"TAILRACE_TOKEN": ADMIN, "PRESIGN_SHARED_TOKEN": CAMERA})
    status, error = server.call("/image-snapshot/presign", {}, Authorization=f"Bearer {ADMIN}")
    assert (status, error["error"]) == (401, "unauthorized")
    assert "presign_shared_token" in error["message"]
