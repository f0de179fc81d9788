"""Finds the steps of a run over files whose updates nothing reads, only their final rows.

Such a step is *coalesced*: it is computed as if it said EMIT FINAL, which is several times faster.
"""

from collections.abc import Iterator, Sequence

from tailrace.dataflow.collectors import Collector
from tailrace.dataflow.graph import Graph
from tailrace.dataflow.running_queries import RunningQuery
from tailrace.dataflow.topic_nodes import TopicNode
from tailrace.plan.actions import PullQuery
from tailrace.plan.analysis import origin, top_n_of
from tailrace.plan.steps import (
    Aggregate,
    Filter,
    Query,
    Step,
    TopN,
    all_steps,
    inputs,
    terms_of,
    window_of,
)
from tailrace.plan.terms import free_slots


def coalesce(graph: Graph, pulls: Sequence[tuple[PullQuery, Collector]]) -> None:
    """Call it before the pull queries are in the graph: they want only the state at the end."""
    wants_last: set[RunningQuery] = set()
    shows_time = any(out.is_timed or _reads_time(action.query) for action, out in pulls)
    for running in reversed(graph.upstream_first()):
        sink, step = running.sink, _below_filters(running.query.root)
        if not (isinstance(sink, TopicNode) and sink.source.is_table):
            continue
        readers = graph.readers(sink.source.name)
        if len(graph.on_topic(sink.source.topic)) > 1 or not all(
            each in wants_last or _is_final_rollup(graph, each) for each in readers
        ):
            continue
        result = step if isinstance(step, Aggregate) else top_n_of(step)
        if result is None:
            if not inputs(step):
                wants_last.add(running)
        elif isinstance(result, TopN) or not result.window or result.window.kind != "SLIDING":
            graph.coalesced.add(id(result))
            # A group's time is the highest of all rows that were ever in it, so updates count.
            if not (shows_time or readers or _reads_time(running.query)):
                graph.coalesced.update(map(id, _subqueries_read_at_end(result)))


def _subqueries_read_at_end(step: Aggregate | TopN) -> Iterator[Aggregate | TopN]:
    """Yield the earlier steps of the same query on whose final rows alone a step depends."""
    while isinstance(step, TopN) or (step.drops_empty_groups and not _needs_updates(step)):
        earlier = origin(step.input) or top_n_of(step.input)
        if earlier is None or window_of(step) or window_of(earlier):
            return
        yield (step := earlier)


def _below_filters(step: Step) -> Step:
    while isinstance(step, Filter):
        step = step.input
    return step


def _is_final_rollup(graph: Graph, running: RunningQuery) -> bool:
    step = _below_filters(running.query.root)
    if not isinstance(step, Aggregate) or step.window is None or not step.input.is_table:
        return False
    return not _needs_updates(step) and (step.emit_final or id(step) in graph.coalesced)


def _needs_updates(step: Aggregate) -> bool:
    """Final rows come in another order than updates do."""
    functions = (call.function for call in step.calls)
    return any(each.ordered or each.history or "{seq}" in each.add for each in functions)


def _reads_time(query: Query) -> bool:
    steps = all_steps(query.root)
    terms = [*(out.term for out in query.outputs), *(t for step in steps for t in terms_of(step))]
    calls = (call for step in steps if isinstance(step, Aggregate) for call in step.calls)
    return any("{time}" in call.function.add for call in calls) or any(
        slot.name == "ROWTIME" for term in terms for slot in free_slots(term)
    )
