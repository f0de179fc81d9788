"""The pull queries of an engine that have begun and not yet ended."""

from collections.abc import Callable, Sequence
from functools import partial
from math import inf
from threading import Lock
from typing import TYPE_CHECKING
from weakref import WeakSet

from tailrace.dataflow.collectors import Collector
from tailrace.engine.backend import Snapshot
from tailrace.engine.lookups import look_up
from tailrace.engine.transactions import Transactions
from tailrace.model.scans import ScanRequest
from tailrace.plan import actions
from tailrace.plan.builders import ONE_ROW

if TYPE_CHECKING:
    from tailrace.engine.pull import Pull


class OpenPulls:
    def __init__(self, engine: Transactions) -> None:
        self._engine = engine
        self._open: WeakSet[Pull] = WeakSet()
        self._lock = Lock()

    def open(
        self,
        action: actions.PullQuery,
        collector: Collector,
        most_seconds: float = inf,
        snapshot: Callable[[Sequence[ScanRequest]], Snapshot] | None = None,
    ) -> "Pull | None":
        """Open a pull query, to be run after the transaction. None means it has been answered.

        `snapshot` stands in for the backend's own.
        """
        engine = self._engine
        engine.demand.note()
        if engine.graph.holds_updates():
            from tailrace.engine.held_rows import write_held_rows  # Few runs need it.

            write_held_rows(engine.backend, action.requests)
        if snapshot is None and look_up(engine.backend, action, collector):
            return None
        # A run with no pull query starts faster without these.
        from tailrace.compile.column_tests import tested_requests
        from tailrace.engine.pull import Pull, timeout_seconds

        seconds = min(timeout_seconds(engine.dataflow.properties, action), most_seconds)
        stored = [each for each in tested_requests(action) if each.source is not ONE_ROW]
        take_snapshot = partial(snapshot or engine.backend.snapshot, stored)
        pull = Pull(engine.dataflow, engine.lock, action, collector, take_snapshot, seconds)
        with self._lock:
            self._open.add(pull)
        return pull

    def cancel(self, cause: str) -> None:
        """Stop the pull queries that are open. Any thread may call it, with no transaction."""
        with self._lock:
            for pull in self._open:
                pull.cancel(cause)
