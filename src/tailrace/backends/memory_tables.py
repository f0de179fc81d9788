"""Gives a new query in memory the rows that its tables already have.

A join by time needs their earlier versions too. There is no log to read those from, so a declared
table keeps its latest changes. If those are not all, the join is told that versions may be gone.
"""

from collections import deque
from collections.abc import Iterator

from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.running_queries import RunningQuery
from tailrace.dataflow.topic_nodes import TopicNode
from tailrace.engine.tables import copied_rows, stored_records
from tailrace.model.keys import key_of
from tailrace.model.records import Record
from tailrace.operators.versions import VersionedRows
from tailrace.plan.steps import LookupJoin, all_steps, scans

KEPT_CHANGES = 1000


def keep_changes(node: TopicNode) -> None:
    if node.table is not None and not (node.source.derived or node.source.window):
        node.changes = deque(maxlen=KEPT_CHANGES + 1)  # One more shows that the limit was passed.


def replay_tables(dataflow: Dataflow, running: RunningQuery) -> None:
    nodes = {name: dataflow.graph.nodes[name] for name in running.source_names}
    joins = (it for it in all_steps(running.query.root) if isinstance(it, LookupJoin))
    by_time = {scan.source.name for it in joins if it.versions for scan in scans(it.right)}
    # The right side comes first, so that a join does not begin with rows that have no match yet.
    copies = {
        name: copied_rows(node, _versions(node) if name in by_time else stored_records(node))
        for name, node in reversed(nodes.items())
    }
    whole_from_ms = 0
    for name, batches in copies.items():
        changes = nodes[name].changes
        has_lost = name in by_time and (changes is None or len(changes) > KEPT_CHANGES)
        for batch in batches:
            dataflow.give(running, [(name, record) for record in batch])
            if has_lost:
                whole_from_ms = max([whole_from_ms, *(record.time_ms for record in batch)])
    for operator in running.operators.values():
        if isinstance(operator, VersionedRows):
            operator.whole_from_ms = max(operator.whole_from_ms, whole_from_ms)


def _versions(node: TopicNode) -> Iterator[Record]:
    """Yield the rows that no kept change has touched, and then those changes."""
    changes = node.changes or ()
    places = [at for at, column in enumerate(node.source.columns) if column.role == "key"]

    def key(record: Record) -> object:
        return key_of([record.values[at] for at in places])

    changed = set(map(key, changes))
    yield from (record for record in stored_records(node) if key(record) not in changed)
    yield from changes
