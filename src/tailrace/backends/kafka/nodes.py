"""Topic nodes for the dataflows that run on Kafka, where the topic itself is the log."""

from msgspec.structs import replace

from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.topic_nodes import StoreFactory, TopicNode
from tailrace.engine.tables import keep_table
from tailrace.model.positions import Marker
from tailrace.model.records import Record
from tailrace.model.sources import Source


def open_node(dataflow: Dataflow, source: Source, stores: StoreFactory | None = None) -> TopicNode:
    """A broker has given a message its time already, if the topic says LogAppendTime."""
    own = replace(source, append_time=False, topic=source.name)
    node = dataflow.graph.nodes[source.name] = TopicNode(own, dataflow.context, stores)
    if source.value_format.has_partial_changes:
        keep_table(node, bounded=False)
    return node


class RecordBuffer:
    """Stands in for a topic node's log, to hand on the records that the topic node has accepted."""

    def __init__(self) -> None:
        self.pending: list[Record] = []
        self.markers: list[Marker] = []  # Only a query adds any.

    def drain(self) -> list[Record]:
        records = self.pending.copy()
        self.pending.clear()
        return records

    def seal(self) -> None:
        """They wait for `drain`."""
