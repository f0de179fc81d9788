import json
import os
import subprocess
import sys
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
from servers.process import HOST

from tailrace.factory.edge.generators import fleet
from tailrace.factory.edge.outbox import Outbox
from tailrace.factory.edge.settings import Settings


@pytest.fixture
def outbox(tmp_path):
    return Outbox(tmp_path / "outbox")


@pytest.fixture
def settings():
    """Make settings from names without their prefix, and from nothing else."""
    return lambda **values: Settings({f"AEGIS_{name}": str(it) for name, it in values.items()})


@pytest.fixture
def message():
    """Make the valid message of a given number."""
    [factory] = fleet(1)
    return lambda number=0, **changes: (
        factory.factory_state(1_780_000_000_000 + number * 3000) | changes
    )


@pytest.fixture
def edge(outbox, settings):
    """Start `tailrace edge` on the outbox, with only these settings."""
    inherited = {name: it for name, it in os.environ.items() if not name.startswith("AEGIS_")}
    with ExitStack() as processes:

        def start(*arguments, **values):
            process = subprocess.Popen(
                [sys.executable, "-m", "tailrace", "edge", *arguments],
                env=inherited | settings(OUTBOX_DIR=outbox.root, **values).environment,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
            )
            processes.enter_context(process)
            processes.callback(process.kill)
            return process

        yield start


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, answer = self.server.answer(self)
        body = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_PUT = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def serve():
    """Serve a function from a request to a status and JSON, and return its URL."""
    with ExitStack() as servers:

        def start(answer, tls=None):
            server = servers.enter_context(ThreadingHTTPServer((HOST, 0), _Handler))
            server.answer = answer
            if tls:
                server.socket = tls.wrap_socket(server.socket, server_side=True)
            Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            servers.callback(server.shutdown)
            return f"{'https' if tls else 'http'}://{HOST}:{server.server_port}"

        yield start
