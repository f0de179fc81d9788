"""The graph of one pull query. It shares no state with the engine's own, so it needs no lock."""

from collections.abc import Callable, Iterator
from decimal import localcontext
from itertools import chain
from typing import Any, TypeVar

from msgspec.structs import replace

from tailrace.dataflow.collectors import Collector
from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.processing_log import ProcessingLog
from tailrace.dataflow.program import Loop
from tailrace.dataflow.running_queries import RunningQuery
from tailrace.dataflow.topic_nodes import TopicNode
from tailrace.model.types import EXACT
from tailrace.operators.memory_store import MemoryStores
from tailrace.plan.actions import PullQuery
from tailrace.plan.queries.scan_requests import versioned_steps
from tailrace.plan.steps import Scan, scans

Result = TypeVar("Result")

_ENTRIES_PER_STEP = 4096


class BoundedQuery:
    """A compiled pull query. It delivers its rows as tuples, and knows no OFFSET or LIMIT."""

    def __init__(
        self,
        action: PullQuery,
        outer: Dataflow,
        log: ProcessingLog,
        deliver: Callable[[list[Any]], None],
    ) -> None:
        """It takes the clock and the properties of `outer`, as they are now."""
        self.dataflow = own = Dataflow(outer.clock, bounded=True, log=log, budget=outer.budget)
        own.properties.update(outer.properties)
        own.graph.reads_rows_once = True
        own.graph.versioned_steps = set(map(id, versioned_steps(action.query)))
        self.context = context = own.context
        context.bounded, context.is_live, context.is_finishing = True, False, True
        context.new_sort = outer.context.new_sort
        context.wall_ms = context.now_ms = outer.clock()
        for request in action.requests:
            own.graph.nodes[request.source.name] = TopicNode(request.source, context)
        query = replace(action.query, limit=None, offset=0)
        self._collector = Collector(query, _gather, _gather, deliver)
        self._running = own.graph.queries["PULL"] = RunningQuery("PULL", query, self._collector)
        self.operators_of = self._running.operators_of
        self._program = own.compile()
        pairs = zip(scans(query.root), action.requests, strict=True)
        self._versioned = {id(scan) for scan, request in pairs if request.wants_versions}

    def scan_loop(self, scan: Scan) -> Loop:
        """Return the function that takes a list of a scan's records, until state spills."""
        return self._program.scan_loop(self._running, scan, deletes=id(scan) in self._versioned)

    def run(self, work: Callable[..., Result], *arguments: Any) -> Result:
        """Call generated code or an operator, and deliver the rows that it makes."""
        with localcontext(EXACT):
            result = work(*arguments)
            for operator in self._running.operators.values():
                operator.flush()
        self.context.texts.clear()
        self._collector.flush()
        return result

    def release(self) -> Iterator[None]:
        """Free its state, a little at each step.

        Generated code refers to the state in cycles. So it would stay until Python next looks for
        those, which would then stop every thread for as long as all of it takes.
        """
        stores = self._running.stores
        assert isinstance(stores, MemoryStores)
        for store in stores.by_name.values():
            for entries in chain.from_iterable(store.dictionaries()):
                while len(entries) > _ENTRIES_PER_STEP:
                    for _ in range(_ENTRIES_PER_STEP):
                        entries.popitem()
                    yield
                entries.clear()


def _gather(*values: Any) -> tuple[Any, ...]:
    return values
