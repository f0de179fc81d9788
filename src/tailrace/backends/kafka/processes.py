"""`--workers`: more processes that run a server's tasks, as Python gives each process one core.

To Kafka, each is a server like any other. It has no port, and sends what it would show to the
process that started it. It ends when that one does.
"""

import subprocess
import sys
from collections import Counter
from contextlib import suppress
from threading import Event, Thread
from typing import Self

from msgspec import Struct, json

from tailrace.backends.kafka.task_manager import Errors
from tailrace.backends.kafka.worker_context import WorkerContext
from tailrace.connectors.kafka.settings import KafkaSettings
from tailrace.model.records import Skip

_RESTART_SECONDS = 1
_STOP_SECONDS = 10


class Setup(Struct):
    """What a worker process is told. It comes on standard input, as it may hold a password."""

    settings: KafkaSettings
    service_id: str
    server_id: str
    folder: str
    max_memory: int
    functions: list[str]  # The files of --functions.


class Report(Struct):
    """One line of a worker process's standard output."""

    errors: Errors = {}
    query: str = ""  # The name of the topology that `tally` and `skips` are from.
    tally: list[tuple[str, str, int]] = []
    skips: list[Skip] = []
    warnings: list[str] = []


class WorkerProcess:
    """While it is entered, it keeps one such process running, and passes on its reports."""

    def __init__(self, setup: Setup, context: WorkerContext) -> None:
        self.errors: Errors = {}
        self._setup, self._context = setup, context
        self._stopping, self._thread = Event(), Thread(target=self._run, daemon=True)

    def __enter__(self) -> Self:
        self._start()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._end_input()
        self._thread.join(_STOP_SECONDS)
        self._process.kill()

    def _start(self) -> None:
        # Without -P, a file in the current folder could stand in for a module.
        command = [sys.executable, "-P", "-m", f"{__package__}.process_main"]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._process.stdin is not None
        with suppress(OSError):  # If it has died already, `_run` finds that out.
            self._process.stdin.write(json.encode(self._setup) + b"\n")
            self._process.stdin.flush()

    def _end_input(self) -> None:
        assert self._process.stdin is not None
        with suppress(OSError):
            self._process.stdin.close()

    def _run(self) -> None:
        while True:
            with self._process as process:
                for line in process.stdout or ():
                    if line.endswith(b"\n"):
                        self._take(json.decode(line, type=Report))
                self._end_input()
            self.errors = {}
            if self._stopping.wait(_RESTART_SECONDS):
                return
            status = process.returncode
            self._context.on_warning(f"A worker ended with status {status}. It is started again.")
            self._start()

    def _take(self, report: Report) -> None:
        self.errors = report.errors
        if report.tally:
            tally = Counter({(what, name): count for what, name, count in report.tally})
            self._context.on_log(report.query, tally, report.skips)
        for warning in report.warnings:
            self._context.on_warning(warning)
