"""What the command topic holds for a persistent query, and how that becomes a topology again.

Whatever depends on the moment of creation, such as the offsets to start from, is decided once and
stored in the entry. So every server builds the same topology from it, also after a restart.
"""

from re import sub
from secrets import token_hex

from tailrace.backends.kafka.commands import QueryEntry
from tailrace.backends.kafka.merges import needs_merge
from tailrace.backends.kafka.rollups import Children, waiting_for_children
from tailrace.backends.kafka.stages import cut, with_merge
from tailrace.backends.kafka.topologies import Topology
from tailrace.connectors.kafka.broker import Broker
from tailrace.connectors.kafka.topics import places_of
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
    children: Children,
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
        children.grace_ms,
        needs_merge(cut(running.query)[-1], sink, broker),
        topic_ids={topic: each.id for topic, each in broker.describe(topics).items()},
        children_by_key=children.by_key,
    )


def topology_of(entry: QueryEntry, query: Query) -> Topology:
    stages = cut(waiting_for_children(query, Children(entry.child_grace_ms, entry.children_by_key)))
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
