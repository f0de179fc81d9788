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
from typing import TypeVar

from starlette.requests import Request

from tailrace.api.connection import Connection
from tailrace.dataflow.processing_log import PROCESSING_LOG
from tailrace.engine.engine import Engine
from tailrace.model.errors import Script, StorageError, UsageError
from tailrace.server.gauges import Rates, StateSizes
from tailrace.server.health import HealthReports
from tailrace.server.replies import Refusal
from tailrace.server.resends import Resends
from tailrace.server.settings import Settings
from tailrace.server.shared_inserts import SharedInserts
from tailrace.server.shared_reads import SharedReads

T = TypeVar("T")
Stop = Callable[[Refusal], None]

_THREADS = 4
_SCAN_THREADS = 2
_MOST_PAGES = 500
_UPKEEP_SECONDS = 1
_CREATE_LOG = f"""CREATE STREAM IF NOT EXISTS {PROCESSING_LOG} (
  REASON STRING, TOPIC STRING, POSITION STRING, MESSAGE STRING, RECORD STRING
) WITH (KAFKA_TOPIC='default_ksql_processing_log', VALUE_FORMAT='JSON', \
RETENTION_BYTES={64 * 2**20});"""


class Service:
    """What request handlers use to run work on the engine, outside the event loop."""

    def __init__(self, db: Connection, settings: Settings) -> None:
        if not db.engine.backend.is_durable:
            raise UsageError("A server needs a data folder.", fix="Use connect(DIR).")
        self.db = db
        self.settings = settings
        self.limits = settings.limits
        self.queries = Slots("open queries", settings.limits.queries)
        self.uploads = Slots("open uploads", settings.limits.uploads)
        self.pages = Slots("live pages", _MOST_PAGES)
        self.owners: dict[str, bytes] = {}  # By push query: a digest of its client's credentials.
        self.resends = Resends()
        self.rates = Rates()
        self.lookups = SharedReads(self.transact)
        self.small_inserts = SharedInserts(self.store)
        self.state_sizes = StateSizes()
        self.health = HealthReports(db.health)
        # The data folder does Kafka's job, so it is reported under the name that ksqlDB uses.
        db.health.watch("kafka", db.engine.backend.fault)
        self._threads = ThreadPoolExecutor(_THREADS, "request")
        # Scans have threads of their own, so that no insert or lookup waits behind them.
        self._scan_threads = ThreadPoolExecutor(_SCAN_THREADS, "scan")
        with self.db.engine.transaction() as engine:
            for statement in engine.parse(Script("<server>", _CREATE_LOG)):
                engine.execute(statement)
            self.rates.sample(engine)
            engine.alerts.watch_engine()

    def in_thread(self, work: Callable[[], T]) -> asyncio.Future[T]:
        return asyncio.get_running_loop().run_in_executor(self._threads, work)

    def in_scan_thread(self, work: Callable[[], T]) -> asyncio.Future[T]:
        return asyncio.get_running_loop().run_in_executor(self._scan_threads, work)

    def transact(
        self, work: Callable[[Engine], T], *, is_routine: bool = False
    ) -> asyncio.Future[T]:
        """Do some work in a thread, as one transaction. The result comes after the commit."""

        def locked() -> T:
            with self.db.engine.transaction(is_routine=is_routine) as engine:
                return work(engine)

        return self.in_thread(locked)

    async def store(self, work: Callable[[Engine], T]) -> T:
        """Like `transact`, for work that commits its own records before it returns.

        Those records are stored even if the rest of the transaction then fails. The client still
        gets the result, as it would otherwise send them again.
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
        """Run a transaction every second. It samples rates, and its commit applies retention."""
        while True:
            await asyncio.sleep(_UPKEEP_SECONDS)
            try:
                await self.transact(self._tend, is_routine=True)
            except StorageError:
                pass  # The health check reports it.
            except Exception:
                getLogger("tailrace").exception("Upkeep failed, and will be tried again.")

    def _tend(self, engine: Engine) -> None:
        self.rates.sample(engine)
        if not engine.backend.is_shared and engine.backend.fault():
            # This finds out, with no traffic, when the disk has room again.
            engine.backend.metadata["disk probe"] = os.urandom(8)

    def stop(self) -> None:
        """End open queries, uploads and live pages, and refuse new ones."""
        self.queries.close()
        self.uploads.close()
        self.pages.close()

    def close(self) -> None:
        self._scan_threads.shutdown(cancel_futures=True)
        self._threads.shutdown(cancel_futures=True)


class Slots:
    """Limits how many long requests of one kind are open. Only the event loop may change it."""

    def __init__(self, what: str, limit: int) -> None:
        self._what, self._limit = what, limit
        self._stops: set[Stop] = set()
        self._is_closed = False

    def __len__(self) -> int:
        return len(self._stops)

    @property
    def has_room(self) -> bool:
        return not self._is_closed and len(self._stops) < self._limit

    @contextmanager
    def hold(self, stop: Stop) -> Iterator[None]:
        """Take a slot, or refuse at once. `stop` is called if the server shuts down meanwhile."""
        if self._is_closed:
            raise _shutting_down()
        if not self.has_room:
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
