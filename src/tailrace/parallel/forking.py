"""Starts workers by `fork`, so each has the compiled run at once. Their files have no names."""

import os
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from tempfile import TemporaryFile
from typing import NoReturn

from tailrace.parallel.splitting import Share
from tailrace.parallel.spools import Worker

# Does a worker's share. It is given the later workers, and a function to call now and then.
Serve = Callable[[Worker, list[Worker], Callable[[], None]], None]


class _Mailbox:
    """The data is in a file. Waiting ends when no process holds the pipe open for writing."""

    def __init__(self) -> None:
        self._file = TemporaryFile()  # noqa: SIM115
        self._reader, self._writer = os.pipe()

    def post(self, data: bytes) -> None:
        os.write(self._file.fileno(), data)
        self.let_go()

    def let_go(self) -> None:
        os.close(self._writer)

    def wait(self) -> bytes:
        os.read(self._reader, 1)
        return os.pread(self._file.fileno(), os.fstat(self._file.fileno()).st_size, 0)

    def close(self) -> None:
        os.close(self._reader)
        self._file.close()


@contextmanager
def forked(serve: Serve, shares: Sequence[Share]) -> Iterator[list[Worker]]:
    workers: list[Worker] = []
    parent = os.getpid()
    with ExitStack() as stack:
        # Last first, so that a worker inherits the mailboxes of those after it.
        for share in reversed(shares):
            end, *checks = boxes = [
                stack.enter_context(closing(_Mailbox())) for _ in range(1 + len(share.checks))
            ]
            spool = stack.enter_context(TemporaryFile())
            worker = Worker(share.starts, dict(zip(share.checks, checks, strict=True)), end, spool)
            if not (process := os.fork()):
                _serve(serve, worker, workers, parent)
            stack.callback(_end, process)
            workers.insert(0, worker)
            for mailbox in boxes:
                mailbox.let_go()
        yield workers


def _serve(serve: Serve, worker: Worker, later: list[Worker], parent: int) -> NoReturn:
    def end_if_orphaned() -> None:
        if os.getppid() != parent:
            os._exit(1)

    try:
        serve(worker, later, end_if_orphaned)
    finally:
        os._exit(0)


def _end(process: int) -> None:
    os.kill(process, signal.SIGKILL)
    os.waitpid(process, 0)
