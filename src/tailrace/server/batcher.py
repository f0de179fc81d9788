"""Gathers the jobs of many requests, so that they can share what is costly."""

import asyncio
from abc import ABC, abstractmethod
from typing import Any, Generic, TypeVar

Job = TypeVar("Job")


class Batcher(ABC, Generic[Job]):
    """A job never waits for others. Those that come while a batch is under way form the next one.

    Use it only from the event loop.
    """

    def __init__(self) -> None:
        self._waiting: list[tuple[Job, asyncio.Future[Any]]] = []
        self._runner: asyncio.Task[None] | None = None

    def submit(self, job: Job) -> asyncio.Future[Any]:
        future = asyncio.get_running_loop().create_future()
        self._waiting.append((job, future))
        if self._runner is None or self._runner.done():
            self._runner = asyncio.create_task(self._run())
        return future

    async def _run(self) -> None:
        while batch := [each for each in self._waiting if not each[1].cancelled()]:
            self._waiting = []
            outcomes = await self._share([job for job, _ in batch])
            self._waiting[:0] = batch[len(outcomes) :]
            for (_, future), outcome in zip(batch, outcomes, strict=False):
                if not future.cancelled():
                    is_error = isinstance(outcome, Exception)
                    (future.set_exception if is_error else future.set_result)(outcome)

    @abstractmethod
    async def _share(self, jobs: list[Job]) -> list[Any]:
        """Return the result or the error of the first jobs. The rest go into the next batch."""
