"""Starts workers as new interpreters, where there is no `fork`.

Each builds the run again from its recipe, and writes nothing outside a temporary folder.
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

from msgspec import Struct, json
from msgspec.structs import replace

from tailrace.driver.feeds import rounds
from tailrace.driver.job import Job, Recipe, in_order
from tailrace.parallel.splitting import Share, plan_split
from tailrace.parallel.workers import Worker, WorkerPool

_POLL_SECONDS = 0.002


class _Order(Struct):
    """What a worker is told, on its standard input. That closes if the first process dies."""

    recipe: Recipe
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
def spawned(job: Job, workers: int | None, shares: list[Share]) -> Iterator[list[Worker]]:
    logs_all = job.engine.log.on_skip is not None
    with TemporaryDirectory(prefix="tailrace-") as folder, ExitStack() as stack:
        started = _workers(folder, shares, stack)
        for number in range(len(shares)):
            order = _Order(job.recipe, workers, shares, number, folder, logs_all)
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


def _rebuilt(recipe: Recipe) -> Job:
    """Return the run as it stood before its last files. What it gave until then is not wanted."""
    job = Job()
    for path in recipe.functions:
        job.load_functions(path)
    for script, variables in recipe.scripts:
        job.load(script, variables)
    job.bind(recipe.inputs, recipe.outputs, recipe.format)
    for collector, _ in job.outputs:
        collector.deliver = lambda rows: None
    job.scripts.insert()
    for group in in_order(job.feeds)[:-1]:
        for _ in rounds(job.engine.dataflow, group):
            pass
    return job


def _serve(order: _Order) -> None:
    if not order.recipe.functions:
        gc.disable()
    job = _rebuilt(order.recipe)
    job.engine.log.on_skip = (lambda skip: None) if order.logs_all else None
    feeds = in_order(job.feeds)[-1]
    split = plan_split(job.engine.graph, feeds, order.workers)
    assert split is not None
    pool = WorkerPool(job.engine.dataflow, feeds, job.outputs, replace(split, shares=order.shares))
    with ExitStack() as stack:
        worker, *later = _workers(order.folder, order.shares, stack)[order.number :]
        pool.serve(worker, later, lambda: None)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the first process to act on.
    _order = json.decode(sys.stdin.buffer.readline(), type=_Order)
    Thread(target=_end_if_orphaned, daemon=True).start()
    _serve(_order)
    os._exit(0)
