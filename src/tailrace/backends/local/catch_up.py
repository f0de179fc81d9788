"""Queries that are behind catch up from the logs, which is also how a failing one is found.

Queries share one loop, so a failure does not say whose it is. The work is undone and every query
is set aside. They then catch up alone, upstream first, and the one that fails again is stopped.
"""

from collections.abc import Callable
from functools import partial

from tailrace.backends.local.backend import Transactions
from tailrace.backends.local.readers import Position, replay
from tailrace.dataflow.graph import RunningQuery
from tailrace.operators.base import FOREVER

# What a query that is behind reads for one commit.
_BLOCKS_PER_STEP = 256
_BYTES_PER_STEP = 2**17


class Isolation(Transactions):
    def atomically(self, work: Callable[[], None]) -> None:
        """Do some work and commit it, along with all that came before it in the transaction.

        If a query fails, the work is done again with every query set aside. So `work` must hold
        nothing of the graph.
        """
        self.commit()
        if self._attempt(work) is not None:
            self._set_aside()
            if (error := self._attempt(work)) is not None:
                raise error

    def tick(self, now_ms: int | None = None) -> int:
        tick, due_ms = super().tick, [FOREVER]
        self._move_time(lambda: due_ms.append(tick(now_ms)))
        return due_ms[-1]

    def finish(self) -> None:
        while self.catch_up():
            pass
        self._move_time(super().finish)

    def catch_up(self) -> bool:
        behind = {query.id for query in self.graph.queries.values() if _is_catching_up(query)}
        if behind:
            self._advance(next(q.id for q in self.graph.upstream_first() if q.id in behind))
        return bool(behind)

    def lag(self, position: Position | None) -> int:
        """Return how many records a reader has yet to read."""
        blocks = position.blocks if position else {}
        return sum(self.logs.count_after(log, block) for log, block in blocks.items())

    def _move_time(self, work: Callable[[], None]) -> None:
        """No log holds a step of time, so after a failure it is redone as each query rejoins."""
        self.commit()
        if self._attempt(work) is None:
            return
        self._set_aside()
        for query_id in [running.id for running in self.graph.upstream_first()]:
            while _is_catching_up(self.graph.queries[query_id]):
                self._advance(query_id)
            if self.graph.queries[query_id].backlog is None and (error := self._attempt(work)):
                self._fail(query_id, error)

    def _advance(self, query_id: str) -> None:
        self.commit()
        if self._attempt(partial(self._read, query_id, _BLOCKS_PER_STEP)) is None:
            return
        self._set_aside()  # The fault may be that of a query downstream.
        for _ in range(_BLOCKS_PER_STEP):
            if error := self._attempt(partial(self._read, query_id, 1)):
                self._fail(query_id, error)
            if not _is_catching_up(self.graph.queries[query_id]):
                return

    def _read(self, query_id: str, most_blocks: int) -> None:
        running, position, size = self.graph.queries[query_id], self.positions[query_id], 0
        for _ in range(most_blocks):
            if (block := self.logs.next_block(position.blocks)) is None:
                del self.positions[query_id]
                running.backlog = None
                self.changed()
                return
            replay(self, running, self.topics[block.log].source, block, position)
            if (size := size + len(block.data)) >= _BYTES_PER_STEP:
                break
        self.positions[query_id] = position

    def _set_aside(self) -> None:
        for running in self.graph.queries.values():
            self._detach(running)
        self.commit()

    def _fail(self, query_id: str, error: Exception) -> None:
        running = self.graph.queries[query_id]
        running.error = str(error) or repr(error)
        self._detach(running)
        self.commit()
        self.log.report(f"Query {query_id} has stopped, until RESUME: {running.error}")


def _is_catching_up(running: RunningQuery) -> bool:
    return running.backlog is not None and running.status == "RUNNING"
