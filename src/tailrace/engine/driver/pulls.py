"""Gets a run in memory ready for its pull query, which is answered once the input has ended.

A table whose updates nothing reads, only its final rows, is computed as if it said EMIT FINAL.
That is several times faster.
"""

from tailrace.dataflow.graph import Collector, Graph, RunningQuery, TopicNode
from tailrace.engine.engine import Engine
from tailrace.engine.tables import keep_table
from tailrace.plan.actions import PullQuery
from tailrace.plan.steps import Aggregate, Filter, Step, inputs, scans

Pull = tuple[PullQuery, Collector]


def prepare_pulls(engine: Engine, pulls: list[Pull]) -> list[Pull]:
    """Return the pull queries that have to wait for the end, and have their tables kept.

    The others read rows as they come, because each of those rows comes just once.
    """
    graph, waiting = engine.graph, []
    readers = [engine.transients.subscribe(each.query, to, None).running for each, to in pulls]
    if graph.bounded:
        _coalesce(graph, readers)
    for running, (action, collector) in zip(readers, pulls, strict=True):
        scan = scans(action.query.root)[0]
        expires = scan.source.window is not None and scan.source.window.retention_ms is not None
        if scan.is_table and (expires or not graph.bounded or not graph.is_settled(scan)):
            engine.transients.stop(running.id)
            keep_table(graph.nodes[scan.source.name], bounded=graph.bounded)
            waiting.append((action, collector))
    engine.dataflow.changed()
    return waiting


def _coalesce(graph: Graph, pulls: list[RunningQuery]) -> None:
    """`pulls` stand for pull queries, which want only the state at the end."""
    wants_last = set(pulls)
    for running in reversed(graph.upstream_first()):
        sink, step = running.sink, _below_filters(running.query.root)
        if isinstance(sink, TopicNode) and sink.source.is_table:
            readers = graph.readers(sink.source.name)
            is_shared = len(graph.on_topic(sink.source.topic)) > 1
            if not is_shared and all(
                each in wants_last or _is_final_rollup(each) for each in readers
            ):
                if isinstance(step, Aggregate):
                    running.coalesced = step.window is None or step.window.kind != "SLIDING"
                elif not inputs(step):
                    wants_last.add(running)


def _below_filters(step: Step) -> Step:
    while isinstance(step, Filter):
        step = step.input
    return step


def _is_final_rollup(running: RunningQuery) -> bool:
    step = _below_filters(running.query.root)
    if not isinstance(step, Aggregate) or step.window is None or not step.input.is_table:
        return False
    # Final rows come in another order than updates do.
    accumulators = (call.function for call in step.calls)
    by_arrival = any(each.ordered or each.history or "{seq}" in each.add for each in accumulators)
    return not by_arrival and (step.emit_final or running.coalesced)
