"""Queries that are behind catch up from the logs, which is also how a failing one is found.

Queries share one loop, so a failure does not say whose it is. The work is undone and every query
is taken out of the loop. They then catch up one by one, upstream first, and the one that fails
again is stopped.
"""

from collections.abc import Callable
from functools import partial

from tailrace.backends.local.catalog import StoredCatalog
from tailrace.backends.local.readers import replay
from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.graph import RunningQuery

Work = Callable[[], object]

# What a query that is behind reads for one commit.
_BLOCKS_PER_STEP = 256
_BYTES_PER_STEP = 2**17


class CatchUp:
    def __init__(
        self,
        store: StoredCatalog,
        dataflow: Dataflow,
        attempt: Callable[[Work], Exception | None],
        commit: Callable[[], None],
    ) -> None:
        """`attempt` does and commits some work, or undoes it and returns the error."""
        self._store, self._dataflow, self._attempt, self._commit = store, dataflow, attempt, commit

    def take_in(self, work: Work) -> None:
        self._commit()
        if self._attempt(work) is not None:
            self._detach_all()
            if (error := self._attempt(work)) is not None:
                raise error

    def step(self) -> bool:
        graph = self._dataflow.graph
        behind = {query.id for query in graph.queries.values() if _is_catching_up(query)}
        if behind:
            self._advance(next(q.id for q in graph.upstream_first() if q.id in behind))
        return bool(behind)

    def move_time(self, work: Work) -> None:
        """No log holds a step of time, so after a failure it is redone as each query rejoins."""
        self._commit()
        if self._attempt(work) is None:
            return
        self._detach_all()
        for query_id in [running.id for running in self._dataflow.graph.upstream_first()]:
            while _is_catching_up(self._query(query_id)):
                self._advance(query_id)
            if self._query(query_id).backlog is None and (error := self._attempt(work)):
                self._fail(query_id, error)

    def _query(self, query_id: str) -> RunningQuery:
        return self._dataflow.graph.queries[query_id]

    def _advance(self, query_id: str) -> None:
        self._commit()
        if self._attempt(partial(self._read, query_id, _BLOCKS_PER_STEP)) is None:
            return
        self._detach_all()  # The fault may be that of a query downstream.
        for _ in range(_BLOCKS_PER_STEP):
            if error := self._attempt(partial(self._read, query_id, 1)):
                self._fail(query_id, error)
            if not _is_catching_up(self._query(query_id)):
                return

    def _read(self, query_id: str, most_blocks: int) -> None:
        store, running, size = self._store, self._query(query_id), 0
        offset = store.offsets[query_id]
        for _ in range(most_blocks):
            if (block := store.logs.next_block(offset.blocks)) is None:
                del store.offsets[query_id]
                running.backlog = None
                self._dataflow.changed()
                return
            replay(self._dataflow, running, store.topics[block.log].source, block, offset)
            if (size := size + len(block.data)) >= _BYTES_PER_STEP:
                break
        store.offsets[query_id] = offset

    def _detach_all(self) -> None:
        for running in self._dataflow.graph.queries.values():
            self._store.pause(running)
        self._commit()

    def _fail(self, query_id: str, error: Exception) -> None:
        running = self._query(query_id)
        running.error = str(error) or repr(error)
        self._store.pause(running)
        self._commit()
        self._dataflow.log.report(f"Query {query_id} has stopped, until RESUME: {running.error}")


def _is_catching_up(running: RunningQuery) -> bool:
    return running.backlog is not None and running.status == "RUNNING"
