"""Lets queries be behind with no data folder: just the logs that they need are kept, in memory."""

from collections.abc import Callable
from itertools import count

from tailrace.dataflow.catch_up import (
    RECORDS_PER_STEP,
    detach,
    next_to_read,
    offset_from_now,
    read,
)
from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.memory_log import MemoryLog
from tailrace.dataflow.running_queries import RunningQuery
from tailrace.model.positions import FINISHES, TICKS, Segment
from tailrace.operators.state_store import StateStore


class Backlog:
    """While every query is live it holds nothing, and records get no positions."""

    def __init__(self, dataflow: Dataflow, open_store: Callable[[], StateStore]) -> None:
        """`open_store` gives the state store for a log's records."""
        self._open_store = open_store
        self.dataflow = dataflow
        self._logs: dict[str, MemoryLog] = {}
        self._block_ids = count(1)
        dataflow.on_step = self._keep_step

    def admit(self, running: RunningQuery) -> None:
        """Have a new query wait, if one that feeds it is behind."""
        graph = self.dataflow.graph
        if self._logs:
            offset = offset_from_now(graph, running, next(self._block_ids))
            detach(self.dataflow, None)
            running.offset = running.offset and offset
        self.tidy()

    def detach(self, running: RunningQuery) -> None:
        detach(self.dataflow, running)
        self.tidy()

    def catch_up(self) -> bool:
        if not self._logs or not (queries := next_to_read(self.dataflow.graph)):
            return False
        read(self.dataflow, queries, self._logs.__getitem__, RECORDS_PER_STEP)
        self.tidy()
        return True

    def lag(self, running: RunningQuery) -> int:
        positions = running.offset.positions if running.offset else {}
        return sum(self._logs[name].count_after(at) for name, at in positions.items())

    def clear(self) -> None:
        for log in self._logs.values():
            log.clear()

    def tidy(self) -> None:
        """Call it when queries have changed. It keeps a log for each that one is behind in."""
        graph, context = self.dataflow.graph, self.dataflow.context
        offsets = [each.offset for each in graph.queries.values() if each.offset]
        logs, self._logs = (
            self._logs,
            {
                name: self._logs.get(name)
                or MemoryLog(context, self._block_ids, self._open_store(), graph.nodes.get(name))
                for offset in offsets
                for name in offset.positions
            },
        )
        for name in logs.keys() - self._logs.keys():
            logs[name].close()
        for name, node in graph.nodes.items():
            node.log = self._logs.get(name)
        graph.keeps_order = bool(offsets)
        self.dataflow.changed()

    def _keep_step(self, segment: Segment) -> None:
        if log := self._logs.get(TICKS if segment.markers[0].kind == "tick" else FINISHES):
            log.add(segment)
