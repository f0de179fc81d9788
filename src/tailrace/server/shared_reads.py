"""Short reads that share a transaction, whose start and thread cost more than a read does."""

import asyncio
from collections.abc import Callable
from typing import Any, TypeVar

from tailrace.engine.engine import Engine
from tailrace.server.batcher import Batcher

T = TypeVar("T")
Transact = Callable[[Callable[[Engine], None]], "asyncio.Future[None]"]


class SharedReads(Batcher[Callable[[Engine], Any]]):
    def __init__(self, transact: Transact) -> None:
        super().__init__()
        self._transact = transact

    def read(self, work: Callable[[Engine], T]) -> "asyncio.Future[T]":
        """Do some work that changes nothing. If it fails, the others go on."""
        return self.submit(work)

    async def _share(self, jobs: list[Callable[[Engine], Any]]) -> list[Any]:
        results: list[Any] = []
        try:
            await self._transact(lambda engine: results.extend(work(engine) for work in jobs))
        except Exception as error:
            # The first with no result has the error. If each has one, only the commit has failed,
            # and that had nothing of theirs to store.
            results.append(error)
        return results[: len(jobs)]
