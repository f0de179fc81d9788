"""What is done for the queries that need time order, when a GRACE PERIOD keeps a file's own.

A query is *tied* to a grace period if it has one, reads the rows of such a query, or feeds any of
those. It gets the file as it stands. The input of the others is held and sorted, so that they give
the rows that they would give alone. Where that cannot be done, a warning says so.
"""

from collections.abc import Collection, Iterator

from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.graph import Graph, reachable
from tailrace.dataflow.held_rows import HeldRows
from tailrace.dataflow.running_queries import RunningQuery
from tailrace.dataflow.time_order import (
    deduplicates_by_time,
    steps_needing_order,
    timed_sources,
)
from tailrace.plan.steps import Lag, LookupJoin, Scan, Step, StreamJoin, all_steps
from tailrace.plan.time_order import writes_grace


def is_order_wanted(graph: Graph, topic: str) -> bool:
    """Say whether it is worth a pass to find out if a topic's files are out of order."""
    return bool(_queries_to_hold(graph, topic) or _left_unordered(graph, topic))


def with_held_rows(
    dataflow: Dataflow, topics: Collection[str], reading: Iterator[None]
) -> Iterator[None]:
    """Run `reading`, in which these topics get rows out of order. Pause after each batch."""
    graph, queries = dataflow.graph, set[RunningQuery]()
    for topic in topics:
        queries |= _queries_to_hold(graph, topic)
        if names := _left_unordered(graph, topic):
            dataflow.log.warn(
                f"The input of {topic} is not in time order, and stays so because it feeds a "
                f"GRACE PERIOD. That can change the rows of {', '.join(names)}. "
                "Sort it by time, or leave the GRACE PERIOD out."
            )
    if not queries:
        yield from reading
        return
    graph.held = held = HeldRows(queries, dataflow.context)
    try:
        dataflow.regenerate()
        yield from reading
        for entries in held.release():
            with dataflow.turn(rows=len(entries)):
                held.give(entries)
            yield
    finally:
        graph.held, held.is_holding = None, False


def _tied(graph: Graph) -> set[RunningQuery]:
    queries = graph.queries.values()
    graced = (each for each in queries if any(map(writes_grace, all_steps(each.query.root))))
    return reachable(reachable(graced, graph.fed_by), graph.feeding)


def _can_hold(graph: Graph) -> bool:
    """Held rows have no position, and a crash would lose them once the offset was committed."""
    return graph.bounded and not graph.keeps_order


def _queries_to_hold(graph: Graph, topic: str) -> set[RunningQuery]:
    """The queries before and after one that needs order wait too, so that they stay in step."""
    if not _can_hold(graph):
        return set()
    tied = _tied(graph)
    needing = {running for running, _ in steps_needing_order(graph, topic)} - tied
    return reachable(needing, lambda each: {*graph.fed_by(each), *graph.feeding(each)} - tied)


def _left_unordered(graph: Graph, topic: str) -> list[str]:
    """Return the names of what needs time order, has no grace period, and cannot be held."""
    tied, names = _tied(graph), []
    for source in filter(deduplicates_by_time, timed_sources(graph, topic)):
        if reachable(graph.readers(source.name), graph.fed_by) - tied:
            names.append(f"DEDUPLICATE_BY in {source.name}")
    for running, step in steps_needing_order(graph, topic):
        if _is_misled(graph, step, topic) if running in tied else not _can_hold(graph):
            names.append(running.id)
    return list(dict.fromkeys(names))


def _is_misled(graph: Graph, step: Step, topic: str) -> bool:
    """Say whether a step of a tied query could give other rows, with nothing in the log."""
    if isinstance(step, LookupJoin):  # A record finds its own version, if the table's are in order.
        read = (each for each in graph.upstream_steps(step.right) if isinstance(each, Scan))
        return any(scan.source.topic == topic for scan in read)
    if isinstance(step, Lag) or (isinstance(step, StreamJoin) and graph.bounded):
        return False  # LAG logs each row that is out of order, and the join keeps all its rows.
    return not any(map(writes_grace, graph.upstream_steps(step)))
