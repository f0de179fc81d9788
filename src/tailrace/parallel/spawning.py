"""Starts workers as new interpreters, where there is no `fork`.

Each builds the run again from its setup, and writes nothing outside a temporary folder.
"""

import gc
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from tempfile import TemporaryDirectory
from threading import Thread
from time import sleep
from typing import NoReturn

from msgspec import Struct, json
from msgspec.structs import replace

from tailrace.backends.memory import MemoryBackend
from tailrace.engine.driver.arguments import Arguments
from tailrace.engine.driver.driver import Driver
from tailrace.engine.engine import Engine
from tailrace.engine.scripts.runner import ScriptRunner
from tailrace.model.memory import MemoryBudget
from tailrace.parallel.setup import RunSetup
from tailrace.parallel.splitting import Share, plan_split
from tailrace.parallel.spools import Worker
from tailrace.parallel.workers import WorkerPool

_POLL_SECONDS = 0.002


class _Order(Struct):
    """What a worker is told, on its standard input. That closes if the first process dies."""

    setup: RunSetup
    workers: int | None
    shares: list[Share]
    number: int
    folder: str
    logs_all: bool


class _Mailbox(Struct):
    path: Path
    ended: Path  # Is there once the process that should post has ended.

    def post(self, data: bytes) -> None:
        draft = self.path.with_suffix(".draft")
        draft.write_bytes(data)
        draft.replace(self.path)

    def wait(self) -> bytes:
        while not (self.path.exists() or self.ended.exists()):
            sleep(_POLL_SECONDS)
        return self.path.read_bytes() if self.path.exists() else b""


@contextmanager
def spawned(
    setup: RunSetup, workers: int | None, shares: list[Share], *, logs_all: bool
) -> Iterator[list[Worker]]:
    with TemporaryDirectory(prefix="tailrace-") as folder, ExitStack() as stack:
        started = _workers(folder, shares, stack)
        for number in range(len(shares)):
            order = _Order(setup, workers, shares, number, folder, logs_all)
            stack.enter_context(_process(order))
        yield started


def _workers(folder: str, shares: Sequence[Share], stack: ExitStack) -> list[Worker]:
    workers = []
    for number, share in enumerate(shares):
        end, *checks = (
            _Mailbox(Path(folder, f"{number}-{name}"), _ended(folder, number))
            for name in ("end", *share.checks)
        )
        spool = stack.enter_context(Path(folder, f"{number}-spool").open("a+b"))  # noqa: SIM115
        workers.append(
            Worker(share.starts, dict(zip(share.checks, checks, strict=True)), end, spool)
        )
    return workers


def _ended(folder: str, number: int) -> Path:
    return Path(folder, f"{number}-ended")


@contextmanager
def _process(order: _Order) -> Iterator[None]:
    def watch() -> None:
        process.wait()
        _ended(order.folder, order.number).touch()

    # With -P, a file in the current folder cannot stand in for a module.
    command = [sys.executable, "-P", "-m", __name__]
    with Popen(command, bufsize=0, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL) as process:
        assert process.stdin is not None
        (watcher := Thread(target=watch)).start()
        try:
            with suppress(BrokenPipeError):  # It has died, so the one before it will read on.
                process.stdin.write(json.encode(order) + b"\n")
            yield
        finally:
            process.kill()
            watcher.join()


def _end_if_orphaned() -> None:
    os.read(0, 1)
    os._exit(1)


def _rebuilt(setup: RunSetup) -> Driver:
    """Return the run as the first process has it, except that its rows go nowhere."""
    engine = Engine(MemoryBackend(keeps_tables=False, budget=MemoryBudget(setup.max_memory)))
    for path in setup.functions:
        engine.functions.load(path)
    scripts = ScriptRunner(engine)
    scripts.define(setup.scripts, setup.variables)
    driver = Driver(engine, scripts, Arguments(setup.inputs, setup.outputs, setup.format))
    for collector, _ in driver.outputs.direct:
        collector.deliver = lambda rows: None
    return driver


def _serve(order: _Order) -> NoReturn:
    if not order.setup.functions:
        gc.disable()
    with _rebuilt(order.setup) as driver, ExitStack() as stack:
        engine, files = driver.engine, driver.bindings.files
        assert files is not None
        files.read_up_to_last_group(lambda: None)
        engine.log.on_skip = (lambda skip: None) if order.logs_all else None
        split = plan_split(engine.dataflow, files.groups[0], order.workers)
        assert split is not None
        pool = WorkerPool(
            driver, files.groups[0], replace(split, shares=order.shares), is_forked=False
        )
        worker, *later = _workers(order.folder, order.shares, stack)[order.number :]
        pool.serve(worker, later, lambda: None)
        os._exit(0)  # Leaving the driver would write to the run's outputs.


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the first process to act on.
    _order = json.decode(sys.stdin.buffer.readline(), type=_Order)
    Thread(target=_end_if_orphaned, daemon=True).start()
    _serve(_order)
