"""Which queries are behind, how far each may read, and when it becomes live again.

A *live* query is a part of its sources' loops. One that is *behind* has an offset, and reads the
logs. It never passes a query upstream, which could still write rows at earlier positions. So every
query downstream of one that is behind is behind too, and waits while that one is paused.
"""

from collections.abc import Sequence

from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.graph import Graph
from tailrace.dataflow.replay import Logs, fetch, is_read, replay
from tailrace.dataflow.running_queries import RunningQuery
from tailrace.dataflow.topic_nodes import TopicNode
from tailrace.model.positions import FINISHES, LAST, TICKS, ReadOffset
from tailrace.operators.base import FOREVER

RECORDS_PER_STEP = 8192  # Of each log, for one commit.


def logs_read_by(running: RunningQuery) -> list[str]:
    return [*running.source_names, FINISHES, *([TICKS] if running.idle_timeouts_ms else [])]


def complete_through(graph: Graph, running: RunningQuery) -> int:
    """Return the position up to which nothing more can be written to a query's sources."""
    return min([graph.context.position, *(each.position for each in _holding(graph, running))])


def offset_from_now(graph: Graph, running: RunningQuery, last_block: int) -> ReadOffset:
    """Return the offset of a query that is to see just what is written from now on."""
    positions = dict.fromkeys(running.source_names, complete_through(graph, running))
    positions = dict.fromkeys(logs_read_by(running), graph.context.position) | positions
    return ReadOffset(positions, history_through=last_block, start_ms=LAST)


def detach(dataflow: Dataflow, running: RunningQuery | None) -> list[RunningQuery]:
    """Take a query out of the loop, and all that must wait. Return those that were live."""
    graph, detached = dataflow.graph, []
    waiting = _near(graph, running) if running else list(graph.queries.values())
    for each in waiting:  # The list grows meanwhile.
        if each.offset is None and (each is running or _holding(graph, each)):
            each.offset = ReadOffset(dict.fromkeys(logs_read_by(each), graph.context.position))
            detached.append(each)
            waiting += _near(graph, each)
    dataflow.changed()
    return detached


def next_to_read(graph: Graph) -> list[RunningQuery]:
    """Return the queries that are furthest upstream among those that can move on.

    Queries that write to one topic read together, and so do those whose rows take new positions.
    Their rows are then written in the order in which live queries would have written them.
    """
    behind = [each for each in graph.queries.values() if each.offset and each.status == "RUNNING"]
    queries = graph.upstream_first() if len(behind) > 1 else behind
    ready = (each for each in queries if each.offset and _can_move(graph, each))
    if (first := next(ready, None)) is None:
        return []
    if not _keeps_positions(first):
        return [first, *(each for each in ready if not _keeps_positions(each))]
    # A topic has its turn at its last writer, so after all the topics that its writers read.
    seen: dict[object, list[RunningQuery]] = {}
    for each in queries[queries.index(first) :]:
        if _keeps_positions(each) and _can_move(graph, each):
            seen.setdefault(_topic_written(each), []).append(each)
        if _topic_written(each) in seen and _is_last_writer(graph, queries, each):
            return seen[_topic_written(each)]
    raise AssertionError("Every topic has a last writer.")


def read(
    dataflow: Dataflow, queries: Sequence[RunningQuery], logs: Logs, most_records: int
) -> None:
    """Move some queries one step on. One that has nothing left to read becomes live."""
    graph, readers = dataflow.graph, [(each, each.offset) for each in queries if each.offset]
    limit = min(complete_through(graph, each) for each in queries)
    if fetched := fetch(logs, readers, limit, most_records):
        with dataflow.running_only(queries):
            replay(dataflow, fetched)
    for running, offset in readers:
        if is_read(logs, offset) and not offset.substitutes and not _holding(graph, running):
            running.offset = None
            dataflow.changed()


def has_passed(graph: Graph, target: TopicNode, position: int) -> bool:
    """Say whether a query that reads a node's topic would miss a row written after a position."""
    return any(
        (reader.offset.positions[node.source.name] if reader.offset else FOREVER) > position
        for node in graph.on_topic(target.source.topic)
        for reader in graph.readers(node.source.name)
    )


def _topic_written(running: RunningQuery) -> object:
    return running.sink.source.topic if isinstance(running.sink, TopicNode) else running


def _keeps_positions(running: RunningQuery) -> bool:
    return running.offset is not None and running.offset.keeps_positions


def _is_last_writer(graph: Graph, order: list[RunningQuery], running: RunningQuery) -> bool:
    writers = {q for node in graph.written_by(running) for q in graph.writers(node.source.name)}
    return len(writers) < 2 or writers.isdisjoint(order[order.index(running) + 1 :])


def _can_move(graph: Graph, running: RunningQuery) -> bool:
    if running.offset is None or running.status != "RUNNING":
        return False
    is_held = bool(_holding(graph, running))
    return not is_held or running.offset.position < complete_through(graph, running)


def _holding(graph: Graph, running: RunningQuery) -> list[ReadOffset]:
    """Return the offsets of the queries that are behind, and that a query must not pass.

    Those are the ones that write to what it reads. A stream that drops repeats keeps the first copy
    that it is given, so its writers also wait for each other.
    """
    others = _other_writers(graph, running)
    held_by = [each for reader in (running, *others) for each in graph.feeding(reader)]
    held_by += (each for each in others if each.status != "RUNNING")
    return [each.offset for each in held_by if each.offset and each.offset.keeps_positions]


def _near(graph: Graph, running: RunningQuery) -> list[RunningQuery]:
    """Return a query, and those that it holds directly while it is behind."""
    queries = [running, *graph.fed_by(running)]
    return queries + [other for each in queries for other in _other_writers(graph, each)]


def _other_writers(graph: Graph, running: RunningQuery) -> list[RunningQuery]:
    """Return the other queries that write to a query's sink, if that drops repeats."""
    sink = running.sink
    if not (isinstance(sink, TopicNode) and sink.source.deduplication):
        return []
    return [each for each in graph.writers(sink.source.name) if each is not running]
