"""What all requests share: the engine, threads to run it in, and the list of what is open.

The event loop never waits for the engine's lock, and the lock is never held across a wait for a
client. That is why neither a long statement nor a slow client holds up the connections.
"""

import asyncio
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from logging import getLogger
from typing import TypeVar, cast

from starlette.requests import Request

from tailrace.api.connection import Connection
from tailrace.backends.local.engine import DurableEngine
from tailrace.model.errors import StorageError, UsageError
from tailrace.server.gauges import Rates, StateSizes
from tailrace.server.health import HealthReports
from tailrace.server.intake import Intake
from tailrace.server.replies import Refusal
from tailrace.server.settings import Settings
from tailrace.server.wakeups import Wakeups

T = TypeVar("T")
Stop = Callable[[Refusal], None]

_THREADS = 4
_MOST_PAGES = 500
_UPKEEP_SECONDS = 1


class Service:
    def __init__(self, db: Connection, settings: Settings) -> None:
        self.db = db
        self.settings = settings
        self.limits = settings.limits
        self.queries = Slots("open queries", settings.limits.queries)
        self.uploads = Slots("open uploads", settings.limits.uploads)
        self.pages = Slots("live pages", _MOST_PAGES)
        self.rates = Rates()
        self.state_sizes = StateSizes()
        self.health = HealthReports(db.health)
        self._storage_fault: str | None = None  # It lasts until a write has succeeded.
        # The data folder does Kafka's job, so it is reported under the name that ksqlDB uses.
        db.health.watch("kafka", lambda: self._storage_fault)
        self._threads = ThreadPoolExecutor(_THREADS, "request")
        with self.using() as engine:
            self.intake = Intake(engine)
            self.wakeups = Wakeups(engine)
            self.rates.sample(engine)

    @contextmanager
    def using(self) -> Iterator[DurableEngine]:
        """Have the engine for one transaction. This waits, so it is not for the event loop."""
        try:
            with self.db.using() as engine:
                if not hasattr(engine, "follow"):
                    raise UsageError("A server needs a data folder.", fix="Use connect(DIR).")
                durable = cast(DurableEngine, engine)  # The engine on Kafka has the same methods.
                changes = durable.database.sql.total_changes
                yield durable
            has_written = durable.database.sql.total_changes != changes
        except StorageError as error:
            self._storage_fault = str(error)
            raise
        if has_written:
            self._storage_fault = None

    def in_thread(self, work: Callable[[], T]) -> asyncio.Future[T]:
        return asyncio.get_running_loop().run_in_executor(self._threads, work)

    def transact(self, work: Callable[[DurableEngine], T]) -> asyncio.Future[T]:
        """Do some work in a thread, as one transaction. The result comes after the commit."""

        def locked() -> T:
            with self.using() as engine:
                return work(engine)

        return self.in_thread(locked)

    async def store(self, work: Callable[[DurableEngine], T]) -> T:
        """Like `transact`, for work that has itself made its records safe when it returns.

        The client must then hear so, even if the rest of the transaction fails.
        """
        results: list[T] = []
        try:
            await self.transact(lambda engine: results.append(work(engine)))
        except Exception as error:
            if not results:
                raise
            getLogger("tailrace").error("Records are stored, but what followed failed: %s", error)
        return results[0]

    async def keep_up(self) -> None:
        """Measure rates. As each commit also applies retention, that then needs no traffic."""
        while True:
            await asyncio.sleep(_UPKEEP_SECONDS)
            try:
                await self.transact(self._tend)
            except StorageError:
                pass  # The health check reports it.
            except Exception:
                getLogger("tailrace").exception("Upkeep failed, and will be tried again.")

    def _tend(self, engine: DurableEngine) -> None:
        self.rates.sample(engine)
        if self._storage_fault:  # This finds out, with no traffic, when the disk has room again.
            engine.notes["disk probe"] = os.urandom(8)

    def stop(self) -> None:
        """End open queries, uploads and live pages, and refuse new ones."""
        self.queries.close()
        self.uploads.close()
        self.pages.close()

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)


class Slots:
    """A limited number of long requests. It belongs to the event loop."""

    def __init__(self, what: str, limit: int) -> None:
        self._what, self._limit = what, limit
        self._stops: set[Stop] = set()
        self._is_closed = False

    def __len__(self) -> int:
        return len(self._stops)

    @contextmanager
    def hold(self, stop: Stop) -> Iterator[None]:
        """Take a slot, or refuse at once. `stop` is called if the server shuts down meanwhile."""
        if self._is_closed:
            raise _shutting_down()
        if len(self) >= self._limit:
            cause = f"The server has reached its limit of {self._limit} {self._what}."
            raise Refusal(429, cause, "Try again when one has ended.")
        self._stops.add(stop)
        try:
            yield
        finally:
            self._stops.remove(stop)

    def close(self) -> None:
        self._is_closed = True
        for stop in list(self._stops):
            stop(_shutting_down())


def _shutting_down() -> Refusal:
    return Refusal(503, "The server is shutting down.")


def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service
