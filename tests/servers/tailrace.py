"""A real `tailrace serve`. The fixtures are `server` and `start_server(*options, **more)`."""

import json
import os
import re
import resource
import subprocess
import sys
from contextlib import ExitStack
from http.client import HTTPConnection

import pytest
from servers.process import HOST, Server, wait_until


class Tailrace(Server):
    """It picks its own port, and keeps it over restarts."""

    def __init__(self, folder, *options, environment=None, command=("serve",)):
        self.data = folder / "data"
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith("TAILRACE_")}
        self.environment |= environment or {}
        self.headers = {}  # Are sent with every request.
        arguments = [*command, "--data", self.data, *options]
        # With -B it writes no bytecode files, which a limit on file sizes would cut short.
        super().__init__(
            [sys.executable, "-B", "-m", "tailrace", *map(str, arguments)], 0, folder / "log"
        )

    def start(self):
        with open(self.log_path, "wb") as log:
            command = [*self.command, "--port", str(self.port)]
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=self.environment)
        try:
            self.url, port = wait_until(self._announcement).groups()
        except BaseException:
            self.kill()
            raise
        self.port = int(port)
        return self

    def open(self, path, body=None, **headers):
        """Return a reply that has yet to be read. A dict is sent as JSON; no body is a GET."""
        connection = HTTPConnection(HOST, self.port, timeout=20)
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        connection.request("GET" if body is None else "POST", path, data, self.headers | headers)
        reply = connection.getresponse()
        connection.sock, socket = None, connection.sock
        if socket:
            socket.close()  # The reply keeps it open for as long as it is open itself.
        return reply

    def call(self, path, body=None, **headers):
        """Return a reply's status and JSON."""
        with self.open(path, body, **headers) as reply:
            return reply.status, json.loads(reply.read() or "null")

    def ksql(self, sql, **fields):
        status, entities = self.call("/ksql", {"ksql": sql, **fields})
        assert status == 200, entities
        return entities

    def rows(self, sql, **fields):
        """Return the rows, as lists, of a query that ends."""
        status, items = self.call(
            "/query-stream", {"sql": sql, **fields}, Accept="application/json"
        )
        assert status == 200 and all(isinstance(row, list) for row in items[1:]), items
        return items[1:]

    def insert(self, name, rows):
        status, receipt = self.call(f"/topics/{name}", "\n".join(map(json.dumps, rows)).encode())
        assert status == 200, receipt
        return receipt

    def metrics(self):
        with self.open("/metrics") as reply:
            lines = reply.read().decode().splitlines()
        samples = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
        return {name.removeprefix("tailrace_"): float(value) for name, value in samples}

    def faults(self):
        """Return the cause for each part that /healthcheck says is down."""
        status, report = self.call("/healthcheck")
        faults = {k: v["message"] for k, v in report["details"].items() if not v["isHealthy"]}
        assert (status, report["isHealthy"]) == ((503, False) if faults else (200, True))
        return faults

    def limit_files(self, size):
        """Have writes past this size of a file fail, as on a full disk. None lifts the limit."""
        limits = (size or resource.RLIM_INFINITY, resource.RLIM_INFINITY)
        resource.prlimit(self.process.pid, resource.RLIMIT_FSIZE, limits)

    def _announcement(self):
        assert self.process.poll() is None, self.log()
        return re.search(r"(https?://[^\s/]+:(\d+))/?\s", self.log())


@pytest.fixture
def start_server(tmp_path_factory):
    with ExitStack() as stack:
        yield lambda *options, **more: stack.enter_context(
            Tailrace(tmp_path_factory.mktemp("server"), *options, **more)
        )


@pytest.fixture
def server(start_server):
    return start_server()
