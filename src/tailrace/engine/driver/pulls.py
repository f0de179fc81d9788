"""Gets a run in memory ready for its pull query, which is answered once the input has ended."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from msgspec.structs import replace

from tailrace.dataflow.collectors import Collector
from tailrace.dataflow.graph import Graph
from tailrace.engine.backend import Batches, Snapshot
from tailrace.engine.driver.coalescing import coalesce
from tailrace.engine.engine import Engine
from tailrace.engine.tables import keep_table
from tailrace.model.records import Record
from tailrace.model.scans import ScanRequest
from tailrace.plan.actions import PullQuery
from tailrace.plan.analysis import is_row_by_row
from tailrace.plan.builders import ONE_ROW, scan_of, select_all
from tailrace.plan.steps import Output, scans
from tailrace.plan.terms import Value
from tailrace.state.spill import Run, Spill

Pull = tuple[PullQuery, Collector]
_Read = tuple[str, frozenset[int] | None]  # A source's name, and the columns that are read.


class Recordings:
    """Keeps the records of streams, and the versions of tables, in a temporary file."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._spilled: dict[_Read, tuple[Spill, Run]] = {}

    def record(self, request: ScanRequest) -> None:
        if (request.source.name, request.columns) in self._spilled:
            return
        scan = scan_of(request.source)
        width = len(scan.columns)
        read = range(width) if request.columns is None else request.columns
        outputs = [
            Output(slot.name, slot if place in read else Value(slot.type, None))
            for place, slot in enumerate(scan.columns)
        ]
        outputs += (Output(slot.name, slot) for slot in scan.bounds or ())

        def record(time_ms: int, *values: Any, deleted: bool = False) -> Record:
            return Record(values[:width], time_ms, values[width:] or None, deleted)

        query = replace(select_all(request.source), root=scan, outputs=tuple(outputs))
        spill, blocks = Spill(), Run()
        self._spilled[request.source.name, request.columns] = spill, blocks
        collector = Collector(
            query,
            record,
            partial(record, deleted=True),
            lambda records: blocks.append(spill.write(records)),
        )
        collector.is_timed = True
        self._engine.transients.subscribe(query, collector, None)

    def snapshot(self, requests: Sequence[ScanRequest]) -> Snapshot:
        tables = iter(self._engine.backend.snapshot([r for r in requests if not r.reads_log]).scans)
        return Snapshot([self._read(r) if r.reads_log else next(tables) for r in requests])

    def _read(self, request: ScanRequest) -> Batches:
        spill, blocks = self._spilled[request.source.name, request.columns]
        return map(spill.read, blocks)


def prepare_pulls(engine: Engine, pulls: list[Pull], recordings: Recordings) -> list[Pull]:
    """Return the pull queries that have to wait for the end, and have what they read kept.

    The others read rows as they come, because each of those rows comes just once.
    """
    graph, transients = engine.graph, engine.transients
    requests = [request for action, _ in pulls for request in action.requests]
    for request in requests:
        if request.wants_versions:
            recordings.record(request)
    if graph.bounded:
        coalesce(graph, pulls)
    waiting = []
    for action, collector in pulls:
        if _reads_as_rows_come(graph, action):
            transients.subscribe(action.query, collector, None)
            continue
        waiting.append((action, collector))
        for request in action.requests:
            if not request.reads_log:
                keep_table(graph.nodes[request.source.name], bounded=graph.bounded)
            elif not (request.wants_versions or request.source is ONE_ROW):
                recordings.record(request)
    engine.dataflow.changed()
    return waiting


def _reads_as_rows_come(graph: Graph, action: PullQuery) -> bool:
    scan, *joined = scans(action.query.root)
    if joined or scan.source is ONE_ROW:
        return False
    if not scan.is_table:  # Live input is stopped, not finished, so held rows would never leave.
        return graph.bounded or is_row_by_row(action.query)
    expires = scan.source.window is not None and scan.source.window.retention_ms is not None
    return graph.bounded and not expires and graph.is_settled(scan)
