"""Short reads that share a transaction. Its start and the trip to a thread cost more than a lookup.

A read never waits for others. Those that come while a transaction is under way form the next one.
"""

import asyncio
from collections.abc import Callable
from typing import Any, TypeVar

from tailrace.engine.engine import Engine

T = TypeVar("T")
Transact = Callable[[Callable[[Engine], None]], "asyncio.Future[None]"]
_Read = tuple[Callable[[Engine], Any], "asyncio.Future[Any]"]


class SharedReads:
    """Use it only from the event loop."""

    def __init__(self, transact: Transact) -> None:
        self._transact = transact
        self._waiting: list[_Read] = []
        self._runner: asyncio.Task[None] | None = None

    def read(self, work: Callable[[Engine], T]) -> "asyncio.Future[T]":
        """Do some work that changes nothing. If it fails, the others go on."""
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._waiting.append((work, future))
        if self._runner is None or self._runner.done():
            self._runner = asyncio.create_task(self._run())
        return future

    async def _run(self) -> None:
        while reads := [each for each in self._waiting if not each[1].cancelled()]:
            self._waiting = []
            await self._share(reads)

    async def _share(self, reads: list[_Read]) -> None:
        results: list[Any] = []
        try:
            await self._transact(lambda engine: results.extend(work(engine) for work, _ in reads))
        except Exception as error:
            # The first with no result has the error. If each has one, only the commit has failed,
            # and that had nothing of theirs to store.
            for _, future in reads[len(results) : len(results) + 1]:
                if not future.cancelled():
                    future.set_exception(error)
            self._waiting[:0] = reads[len(results) + 1 :]
        for (_, future), result in zip(reads, results, strict=False):
            if not future.cancelled():
                future.set_result(result)
