"""A source that is declared over a topic which already has records starts with them."""

from tailrace.backends.local.logs import TopicLog
from tailrace.dataflow.cursors import RecordCursor
from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.topic_nodes import TopicNode
from tailrace.formats.messages import MessageCodec
from tailrace.state.backend import StateBackend
from tailrace.state.logs import Logs


def backfill(
    dataflow: Dataflow,
    logs: Logs,
    state_backend: StateBackend,
    earlier: list[TopicLog],
    node: TopicNode,
) -> list[TopicLog]:
    """Copy the fullest log of the topic. Return it if it has no source, and so is now of no use."""
    wanted = {column.name for column in node.source.columns}

    def fullness(log: TopicLog) -> tuple[int, ...]:
        last_id = logs.last_id(log.id)
        last_ms = logs.appended_ms(last_id)
        shared = len(wanted.intersection(column.name for column in log.source.columns))
        is_live = log.node is not None
        return log.count > 0, is_live, 0 if is_live else last_ms, shared, last_id

    log = max(earlier, key=fullness)
    codec, skipped = MessageCodec(log.source), dataflow.log.tally["skipped", "bad"]
    for block in logs.segments(log.id):
        segment, dataflow.context.replaying = block.read(log.source), block.run
        with dataflow.turn(cursor := RecordCursor(log.source, segment.records), segment.arrival):
            for record in cursor.records:
                dataflow.context.cause = record.position
                dataflow.relay(record, codec, [node], is_first=False)
        state_backend.save()  # A table need not fit in memory.
    is_whole = set(log.source.columns) <= set(node.source.columns)
    is_whole &= dataflow.log.tally["skipped", "bad"] == skipped and not node.source.deduplication
    return [log] if is_whole and log.node is None else []
