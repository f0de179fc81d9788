"""What the command topic holds for a persistent query, and how that becomes a topology again.

Whatever depends on the moment of creation, such as the offsets to start from, is decided once and
stored in the entry. So every server builds the same topology from it, also after a restart.
"""

from collections.abc import Mapping
from re import sub
from secrets import token_hex

from tailrace.backends.kafka.commands import QueryEntry
from tailrace.backends.kafka.merges import needs_merge
from tailrace.backends.kafka.stages import cut, waiting_for_children, with_merge
from tailrace.backends.kafka.topologies import Topology
from tailrace.compile.windows import grace_ms
from tailrace.connectors.kafka.broker import Broker
from tailrace.connectors.kafka.topics import places_of
from tailrace.dataflow.graph import Graph
from tailrace.dataflow.running_queries import RunningQuery
from tailrace.dataflow.topic_nodes import TopicNode
from tailrace.engine.stored_queries import StoredQuery
from tailrace.plan.steps import Query, scans


def new_entry(
    broker: Broker,
    prefix: str,
    running: RunningQuery,
    stored: StoredQuery,
    *,
    start_ms: int | None,
    child_grace_ms: int,
) -> QueryEntry:
    """Streams are read from `start_ms`, or from now if it is None. Tables are read whole.

    An alert reads a table as it does a stream.
    """
    assert isinstance(running.sink, TopicNode)
    sink, starts = running.sink.source, {}
    for source in (scan.source for scan in scans(running.query.root)):
        places = places_of(source)
        found = broker.starts(places, 0 if source.is_table and not sink.alert else start_ms)
        starts[source.name] = [found[place] for place in places]
    topics = {scan.source.topic for scan in scans(running.query.root)}
    name = sub(r"[^\w.-]", "_", running.id.encode("ascii", "replace").decode())[:100]
    return QueryEntry(
        new_name(f"{prefix}-{name}"),
        stored,
        sink,
        running.fills_own_source,
        starts,
        child_grace_ms,
        needs_merge(cut(running.query)[-1], sink, broker),
        topic_ids={topic: each.id for topic, each in broker.describe(topics).items()},
    )


def child_grace_ms(query: Query, graph: Graph, entries: Mapping[str, QueryEntry]) -> int:
    """Return how long the rows of a query's first source can change after their window's end."""
    scan = scans(query.root)[0]
    if scan.source.window is None:
        return 0
    origin = graph.origin(scan)
    if origin is not None and origin.emit_final:
        return 0
    owner = origin and graph.owner(origin)
    entry = entries.get(owner.id) if owner else None
    if entry and origin and origin.input.is_table:
        return (scan.source.window.grace_ms or 0) + entry.child_grace_ms
    return grace_ms(scan.source.window, final=False, bounded=False)


def topology_of(entry: QueryEntry, query: Query) -> Topology:
    stages = cut(waiting_for_children(query, entry.child_grace_ms))
    if entry.merges:
        stages = with_merge(stages, entry.sink)
    for number, _ in entry.added_tasks:
        stages[number].add_partition()
    return Topology(
        entry.name,
        stages,
        entry.sink,
        entry.starts,
        entry.topic_ids,
        entry.added_tasks,
        entry.stored.properties,
        rebuilds=entry.rebuilds,
        is_insert=not entry.fills_own_source,
    )


def new_name(prefix: str) -> str:
    return f"{prefix}-{token_hex(4)}"
