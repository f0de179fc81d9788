"""A server's workers, kept in step with the catalog: one for each query that is not paused."""

import os
import shutil
from collections.abc import Callable, Mapping
from time import monotonic

from tailrace.backends.kafka.commands import QueryEntry
from tailrace.backends.kafka.tasks import Topology
from tailrace.backends.kafka.workers import Host, Worker

_FAREWELL_SECONDS = 5


class TaskManager:
    """Starts and stops the workers of one server."""

    def __init__(self, host: Host) -> None:
        self.workers: dict[str, Worker] = {}  # By query id. Some may have been stopped.
        self._host = host
        self._entries: dict[str, QueryEntry] = {}
        self._leaving: list[Worker] = []
        self._is_tidy = False

    def match(self, entries: Mapping[str, QueryEntry], topology: Callable[[str], Topology]) -> None:
        self._host.topologies = list(map(topology, entries))
        outdated = [name for name, entry in self._entries.items() if entries.get(name) != entry]
        self._stop([self.workers[name] for name in outdated if name in self.workers])
        for name in self._entries.keys() - entries.keys():
            self._leaving += filter(None, [self.workers.pop(name, None)])
            self._is_tidy = False
        for name, entry in entries.items():
            if self._entries.get(name) != entry and not entry.paused:
                self.workers[name] = Worker(self._host, topology(name), self.workers.get(name))
                self.workers[name].start()
        self._entries = dict(entries)

    def tidy(self) -> None:
        """Delete the local copies of queries that are gone."""
        if self._is_tidy or any(worker.is_alive() for worker in self._leaving):
            return
        self._leaving, self._is_tidy, folder = [], True, self._host.folder
        for name in set(os.listdir(folder)) - {entry.name for entry in self._entries.values()}:
            if name.startswith("_tailrace-"):
                shutil.rmtree(os.path.join(folder, name), ignore_errors=True)

    def close(self) -> None:
        self._stop([*self.workers.values(), *self._leaving])

    def _stop(self, workers: list[Worker]) -> None:
        """A worker that Kafka keeps waiting is not waited for: it can commit nothing by halves."""
        for worker in workers:
            worker.stop()
        deadline = monotonic() + _FAREWELL_SECONDS
        for worker in workers:
            worker.join(max(deadline - monotonic(), 0))
