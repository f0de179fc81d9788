"""A server's workers, kept in step with the catalog: one for each query that is not paused."""

import os
import shutil
from collections.abc import Callable, Mapping
from math import inf
from time import monotonic

from tailrace.backends.kafka.commands import QueryEntry
from tailrace.backends.kafka.topologies import Topology
from tailrace.backends.kafka.worker_context import WorkerContext
from tailrace.backends.kafka.workers import Worker

_STOP_SECONDS = 5

Errors = dict[str, str | None]  # By query id.


class TaskManager:
    """Starts and stops the workers of one server."""

    def __init__(self, context: WorkerContext) -> None:
        self.workers: dict[str, Worker] = {}  # By query id. Some may have been stopped.
        self._context = context
        self._entries: dict[str, QueryEntry] = {}
        self._stopping: list[Worker] = []
        self._is_clean = False
        self._added_at = 0.0

    def await_change(self) -> None:
        """A statement is under way, which may add a query. It ends with `match`."""
        self._context.query_added_at = inf

    def match(self, entries: Mapping[str, QueryEntry], topology: Callable[[str], Topology]) -> None:
        """Start, stop and restart workers until they match these queries."""
        self._context.topologies = list(map(topology, entries))
        if entries.keys() - self._entries.keys():
            self._added_at = monotonic()
        self._context.query_added_at = self._added_at
        outdated = [name for name, entry in self._entries.items() if entries.get(name) != entry]
        self._stop([self.workers[name] for name in outdated if name in self.workers])
        for name in outdated:
            if name not in entries or entries[name].name != self._entries[name].name:
                self._stopping += filter(None, [self.workers.pop(name, None)])
                self._is_clean = False
        for name, entry in entries.items():
            if self._entries.get(name) != entry and not entry.paused:
                self.workers[name] = Worker(self._context, topology(name), self.workers.get(name))
                self.workers[name].start()
        self._entries = dict(entries)

    def errors(self) -> Errors:
        return {name: worker.error for name, worker in list(self.workers.items())}

    def tend(self, follow_topics: Callable[[], None]) -> None:
        """Have the catalog follow a topic that a worker has found changed, and clean up."""
        if self._context.topics_changed.is_set():
            self._context.topics_changed.clear()
            follow_topics()
        self._delete_unused_state()

    def _delete_unused_state(self) -> None:
        """Delete the local copies of queries that are gone."""
        if self._is_clean or any(worker.is_alive() for worker in self._stopping):
            return
        self._stopping, self._is_clean, folder = [], True, self._context.folder
        for name in set(os.listdir(folder)) - {entry.name for entry in self._entries.values()}:
            if name.startswith("_tailrace-"):
                shutil.rmtree(os.path.join(folder, name), ignore_errors=True)

    def close(self) -> None:
        self._stop([*self.workers.values(), *self._stopping])

    def _stop(self, workers: list[Worker]) -> None:
        """Stop workers, and wait a few seconds for them.

        It is safe to leave one that is still waiting for Kafka, because its commit is atomic.
        """
        for worker in workers:
            worker.stop()
        deadline = monotonic() + _STOP_SECONDS
        for worker in workers:
            worker.join(max(deadline - monotonic(), 0))
