"""Finds the tables of a finished script whose updates nothing reads, only their final rows.

Such a table is computed as if it said EMIT FINAL, which is several times faster.
"""

from tailrace.dataflow.graph import Graph, RunningQuery, TopicNode
from tailrace.plan.steps import Aggregate, Filter, Step, inputs


def coalesce(graph: Graph, pulls: list[RunningQuery]) -> None:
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
