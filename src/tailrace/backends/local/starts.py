"""Where in the logs of a data folder a new query starts."""

from collections.abc import Mapping

from msgspec import Struct

from tailrace.backends.local.logs import TopicLog
from tailrace.dataflow.catch_up import logs_read_by, offset_from_now
from tailrace.dataflow.graph import Graph
from tailrace.dataflow.running_queries import RunningQuery
from tailrace.model.positions import ReadOffset
from tailrace.plan.steps import LookupJoin, all_steps, scans


class Start(Struct):
    """A query's first offset, and the last block that each of its logs had deleted by then."""

    offset: ReadOffset
    cuts: dict[str, int]


def first_offset(
    graph: Graph,
    running: RunningQuery,
    logs: Mapping[str, TopicLog],
    last_block: int,
    start_ms: int | None,
    *,
    reads_tables: bool,
    continues: Mapping[str, int] = {},
) -> ReadOffset:
    """Return the offset that reads streams from a time or from now, and perhaps tables whole.

    `continues` has the positions in streams at which an earlier query has stopped.
    """
    offset = offset_from_now(graph, running, last_block)
    positions, streams = offset.positions, [n for n in logs if not logs[n].source.is_table]
    if start_ms is not None:
        offset.start_ms = start_ms
        for name in streams:
            log = logs[name]
            before = log.logs.position_before(log.id, log.source, start_ms) if start_ms else 0
            positions[name] = min(positions[name], before)
    if continues:
        offset.start_ms = 0
        positions.update(continues)
    if reads_tables or start_ms is not None:
        positions.update({name: 0 for name in logs if name not in streams})
    for name in logs_read_by(running)[len(logs) :]:  # The steps of time since its first record.
        positions[name] = min(positions[each] for each in logs)
    first = min((positions[name] for name in streams), default=graph.context.position)
    for join in (step for step in all_steps(running.query.root) if isinstance(step, LookupJoin)):
        # A windowed table looks rows up too, and is read from its own position.
        windows = [scan.source.name for scan in scans(join.left) if join.is_table]
        earliest = min([first, *(positions[name] for name in windows)])
        for name in (scan.source.name for scan in scans(join.right)):
            if earliest < logs[name].compacted_through:
                offset.substitutes[name] = 0, logs[name].compacted_through
    return offset
