import json
import socket

import pytest
from server.roles import ROLES
from servers.process import HOST

from tailrace.server.hashes import token_entry

SCRIPT = """
CREATE STREAM readings (device STRING KEY, ts BIGINT, watts INT)
  WITH (kafka_topic='r', value_format='JSON', timestamp='ts');
CREATE TABLE totals AS SELECT device, COUNT(*) AS n FROM readings GROUP BY device;
"""


@pytest.fixture
def start_plant(start_server):
    """Start a server that has the stream READINGS and the table TOTALS."""

    def start(*options, headers=None, **more):
        server = start_server(*options, **more)
        server.headers = headers or {}
        server.ksql(SCRIPT)
        return server

    return start


@pytest.fixture
def plant(start_plant):
    return start_plant()


@pytest.fixture
def roles(tmp_path):
    """The options that make a server accept `as_role`."""
    entries = (token_entry(role, f"token-of-{role}", role) for role in ROLES)
    (file := tmp_path / "roles.txt").write_text("\n".join(entries))
    return "--credentials", file


class Upload:
    """A request whose body is sent bit by bit, while its reply is read."""

    def __init__(self, server, path):
        self.socket = socket.create_connection((HOST, server.port), timeout=20)
        head = f"POST {path} HTTP/1.1\r\nHost: {HOST}\r\nTransfer-Encoding: chunked\r\n\r\n"
        self.socket.sendall(head.encode())
        self._reply = self.socket.makefile("rb")

    def send(self, data):
        """No data ends the body."""
        self.socket.sendall(b"%x\r\n%b\r\n" % (len(data), data))

    def item(self):
        """Return the next JSON object of the reply, or None if there are no more."""
        return next((json.loads(line) for line in self._reply if line.startswith(b"{")), None)

    def close(self):
        self._reply.close()
        self.socket.close()


@pytest.fixture
def upload():
    uploads = []
    yield lambda *arguments: uploads.append(Upload(*arguments)) or uploads[-1]
    for each in uploads:
        each.close()
