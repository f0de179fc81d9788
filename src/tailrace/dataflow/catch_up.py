"""Which queries are behind, how far each may read, and when it becomes live again.

A *live* query is a part of its sources' loops. One that is *behind* has an offset, and reads the
logs. It never passes a query upstream, which could still write rows at earlier positions. So every
query downstream of one that is behind is behind too, and waits while that one is paused.
"""

from collections.abc import Sequence

from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.graph import Graph, RunningQuery, TopicNode
from tailrace.dataflow.replay import Logs, fetch, replay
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
    while live := [
        each
        for each in graph.queries.values()
        if each.offset is None and (each is running or _holding(graph, each))
    ]:
        for each in live:
            each.offset = ReadOffset(dict.fromkeys(logs_read_by(each), graph.context.position))
        detached += live
    dataflow.changed()
    return detached


def next_to_read(graph: Graph) -> list[RunningQuery]:
    """Return the queries that are furthest upstream among those that can move on.

    Queries that write to one topic read together, and so do those whose rows take new positions.
    Their rows are then written in the order in which live queries would have written them.
    """
    if not any(each.offset and each.status == "RUNNING" for each in graph.queries.values()):
        return []
    queries = graph.upstream_first()
    ready = [each for each in queries if _can_move(graph, each)]
    if ready and ready[0].offset and not ready[0].offset.keeps_positions:
        return [each for each in ready if each.offset and not each.offset.keeps_positions]
    ready = [each for each in ready if each.offset and each.offset.keeps_positions]
    # A topic has its turn at its last writer, so after all the topics that its writers read.
    turns = {_topic_written(each): place for place, each in enumerate(queries)}
    first = min(map(_topic_written, ready), key=turns.__getitem__, default=None)
    return [each for each in ready if _topic_written(each) == first]


def read(
    dataflow: Dataflow, queries: Sequence[RunningQuery], logs: Logs, most_records: int
) -> None:
    """Move some queries one step on. One that has nothing left to read becomes live."""
    graph, readers = dataflow.graph, [(each, each.offset) for each in queries if each.offset]
    limit = min(complete_through(graph, each) for each in queries)
    replay(dataflow, fetch(logs, readers, limit, most_records))
    for running, offset in readers:
        is_read = all(logs(name).last_position <= at for name, at in offset.positions.items())
        if is_read and not offset.substitutes and not _holding(graph, running):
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
    sink, others = running.sink, []
    if isinstance(sink, TopicNode) and sink.source.deduplication:
        others = [each for each in graph.writers(sink.source.name) if each is not running]
    names = (name for each in (running, *others) for name in each.source_names)
    topics = {graph.nodes[name].source.topic for name in names}
    return [
        each.offset
        for each in graph.queries.values()
        if each.offset and each.offset.keeps_positions
        if _topic_written(each) in topics or (each in others and each.status != "RUNNING")
    ]
