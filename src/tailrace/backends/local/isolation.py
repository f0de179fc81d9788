"""Finds the query that has failed, so that it alone stops.

Live queries share one loop, so a failure does not say whose it is. The work is undone, every query
is taken out of the loop, and the work is done again, which then only adds to the logs. The queries
catch up one by one, and the one that fails again is stopped at the batch that it failed on.
"""

from collections.abc import Callable
from functools import partial

from tailrace.backends.local.catalog import StoredCatalog
from tailrace.dataflow.catch_up import next_to_read, read
from tailrace.dataflow.dataflow import Dataflow

Work = Callable[[], object]


class Isolation:
    def __init__(
        self,
        store: StoredCatalog,
        dataflow: Dataflow,
        attempt: Callable[[Work], Exception | None],
        commit: Callable[[], None],
    ) -> None:
        """`attempt` does and commits some work, or undoes it and returns the error."""
        self._store, self._dataflow, self._attempt, self._commit = store, dataflow, attempt, commit
        self._suspects: set[str] = set()  # They read a block at a time, until one has failed.

    def take_in(self, work: Work) -> None:
        """Take in records, or a step of time."""
        self._commit()
        if self._attempt(work) is not None:
            self._detach_all()
            if (error := self._attempt(work)) is not None:
                raise error

    def catch_up(self, most_records: int) -> bool:
        """Move a query that is behind one step on. Return False if none can move."""
        if not (ids := [running.id for running in next_to_read(self._dataflow.graph)]):
            self._suspects.clear()
            return False
        self._commit()
        if self._suspects.isdisjoint(ids):
            if self._attempt(partial(self._read, ids, most_records)) is not None:
                self._suspects.update(ids)
                self._detach_all()  # Rows that take new positions may have failed a live query.
            return True
        for query_id in ids:
            if error := self._attempt(partial(self._read, [query_id], 1)):
                self._fail(query_id, error)
        return True

    def _read(self, ids: list[str], most_records: int) -> None:
        queries = [self._dataflow.graph.queries[query_id] for query_id in ids]
        for steps in self._store.steps.values():
            steps.write()
        read(self._dataflow, queries, self._store.log_of, most_records)
        for running in queries:
            self._store.save_query(running)

    def _detach_all(self) -> None:
        for running in self._dataflow.graph.queries.values():
            if running.offset is None:
                self._store.pause(running)
        self._commit()

    def _fail(self, query_id: str, error: Exception) -> None:
        running = self._dataflow.graph.queries[query_id]
        running.error = str(error) or repr(error)
        self._store.save_query(running)
        self._commit()
        self._suspects.clear()
        self._dataflow.log.report(f"Query {query_id} has stopped, until RESUME: {running.error}")
