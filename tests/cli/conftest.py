"""The command as users run it: a process of its own, in a folder of its own."""

import json
import os
import pty
import selectors
import subprocess
import sys
from contextlib import ExitStack, suppress

import pytest

COMMAND = [sys.executable, "-m", "tailrace"]
PATIENCE_SECONDS = 120


class Folder:
    def __init__(self, path, processes):
        self.path = path
        self._processes = processes

    def write(self, name, content):
        """Write text, or a list of rows as JSON Lines in which a string is a line as it stands."""
        if isinstance(content, list):
            lines = (row if isinstance(row, str) else json.dumps(row) for row in content)
            content = "".join(f"{line}\n" for line in lines)
        (self.path / name).write_text(content)

    def read(self, name):
        return (self.path / name).read_text()

    def call(self, arguments, status=0, stdin=""):
        done = subprocess.run(
            [*COMMAND, *arguments.split()],
            cwd=self.path,
            input=stdin,
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
        )
        assert done.returncode == status, done.stderr + done.stdout[:2000]
        assert "Traceback" not in done.stderr
        assert "tailrace failed" not in done.stderr
        return done

    def run(self, script, arguments="", **options):
        self.write("q.sql", script)
        done = self.call(f"run q.sql {arguments}", **options)
        is_json = done.stdout.startswith("{")
        done.rows = list(map(json.loads, done.stdout.splitlines())) if is_json else []
        done.values = [tuple(row.values()) for row in done.rows]
        return done

    def start(self, script, arguments, **streams):
        self.write("q.sql", script)
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | streams
        command = [*COMMAND, "run", "q.sql", *arguments.split()]
        environment = {**os.environ, "TERM": "xterm"}
        process = subprocess.Popen(command, cwd=self.path, env=environment, bufsize=0, **pipes)
        self._processes.enter_context(process)
        self._processes.callback(process.kill)
        return process

    def next_row(self, process):
        with selectors.DefaultSelector() as selector:
            selector.register(process.stdout, selectors.EVENT_READ)
            assert selector.select(PATIENCE_SECONDS), "No row came."
        return json.loads(process.stdout.readline())

    def on_terminal(self, script, arguments, stream):
        """Return what a run shows when one of its streams is a terminal."""
        screen, device = pty.openpty()
        process = self.start(script, arguments, **{stream: device})
        os.close(device)
        shown = b""
        with open(screen, "rb", buffering=0) as file, suppress(OSError):  # EIO is its end.
            while text := file.read(65536):
                shown += text
        assert process.wait(PATIENCE_SECONDS) == 0
        return shown.decode()


@pytest.fixture
def folder(tmp_path):
    with ExitStack() as processes:
        yield Folder(tmp_path, processes)
