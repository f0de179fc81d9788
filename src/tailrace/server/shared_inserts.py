"""Small inserts that share a commit, which costs far more than a few records do.

Each has its own receipt, and gets it after the commit. They are stored all or none. If one of them
fails, each is tried again alone, so that no client gets the error of another.
"""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from tailrace.engine.engine import Engine
from tailrace.engine.receipts import Receipt
from tailrace.server.batcher import Batcher

Feed = Callable[[Engine], Receipt]  # Processes records, and does not commit. It may be run again.
Store = Callable[[Callable[[Engine], list[Receipt]]], Awaitable[list[Receipt]]]


class SharedInserts(Batcher[Feed]):
    """It is for a data folder. Kafka may store some of a commit's records, and refuse others."""

    def __init__(self, store: Store) -> None:
        super().__init__()
        self._store = store

    async def _share(self, jobs: list[Feed]) -> list[Any]:
        receipts: list[Receipt] = []
        try:
            return await self._store(partial(_commit, jobs, receipts))
        except Exception as error:
            if len(jobs) == 1 or len(receipts) == len(jobs):  # Then it is the commit that failed.
                return [error] * len(jobs)
        return [(await self._share([job]))[0] for job in jobs]


def _commit(jobs: list[Feed], receipts: list[Receipt], engine: Engine) -> list[Receipt]:
    def feed_all() -> None:
        receipts.clear()
        receipts.extend(job(engine) for job in jobs)

    engine.backend.atomically(feed_all)
    return receipts
