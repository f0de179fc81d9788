"""Real `tailrace factory up` and `tailrace edge` processes."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack

import pytest
from servers.tailrace import Tailrace

TAILRACE = [sys.executable, "-m", "tailrace"]


class Up(Tailrace):
    def post(self, *messages):
        lines = (it if isinstance(it, bytes) else json.dumps(it).encode() for it in messages)
        status, receipt = self.call("/factory/messages", b"\n".join(lines))
        assert status == 200, receipt
        return receipt

    def show(self, *arguments):
        command = [*TAILRACE, "factory", "show", *arguments, "--data", self.data]
        output = subprocess.run(command, capture_output=True, check=True).stdout
        return list(map(json.loads, output.splitlines()))

    def message_ids(self):
        """Return those in the streams, with any repeats."""
        streams = "factory_state", "infra_state", "image_snapshot"
        return sorted(
            row[0] for it in streams for row in self.rows(f"SELECT message_id FROM {it};")
        )


@pytest.fixture
def up(tmp_path_factory):
    with ExitStack() as stack:
        yield lambda *options, **more: stack.enter_context(
            Up(tmp_path_factory.mktemp("up"), *options, command=("factory", "up"), **more)
        )


@pytest.fixture
def edge():
    """Start `tailrace edge` with only these settings, named without their prefix."""
    inherited = {name: it for name, it in os.environ.items() if not name.startswith("AEGIS_")}
    with ExitStack() as processes:

        def start(*arguments, **settings):
            own = {f"AEGIS_{name}": str(it) for name, it in settings.items()}
            command = [*TAILRACE, "edge", *map(str, arguments)]
            process = processes.enter_context(subprocess.Popen(command, env=inherited | own))
            processes.callback(process.kill)
            return process

        yield start
