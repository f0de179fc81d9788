"""A source that is declared over a topic which already has records starts with them."""

from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.graph import Channel
from tailrace.formats.messages import MessageCodec
from tailrace.runtime.durable.readers import RecordCursor
from tailrace.runtime.durable.topics import TopicLog
from tailrace.state.backend import Cabinet
from tailrace.state.logs import Logs


def backfill(
    flow: Dataflow, logs: Logs, cabinet: Cabinet, earlier: list[TopicLog], channel: Channel
) -> list[TopicLog]:
    """Copy the fullest log of the topic. Return it if it has no source, and so is now of no use."""
    wanted = {column.name for column in channel.source.columns}

    def fullness(log: TopicLog) -> tuple[int, ...]:
        last_id, last_ms = logs.last_block(log.id)
        shared = len(wanted.intersection(column.name for column in log.source.columns))
        is_live = log.channel is not None
        return log.count > 0, is_live, 0 if is_live else last_ms, shared, last_id

    log = max(earlier, key=fullness)
    codec, position, skipped = MessageCodec(log.source), 0, flow.log.tally["skipped", "bad"]
    while block := logs.next_block({log.id: position}):
        with flow.turn(cursor := RecordCursor(log.source, block.read(log.source)[0])):
            flow.context.now_ms = block.clock_ms  # So that LogAppendTime stays what it was.
            for record in cursor.records:
                flow.relay(record, codec, [channel])
        cabinet.save()  # A table need not fit in memory.
        position = block.id
    is_whole = set(log.source.columns) <= set(channel.source.columns)
    is_whole &= flow.log.tally["skipped", "bad"] == skipped and not channel.source.deduplication
    return [log] if is_whole and log.channel is None else []
