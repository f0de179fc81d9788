"""A source that is declared over a topic which already has records starts with them."""

from tailrace.compile.graph import Channel
from tailrace.formats.messages import MessageCodec
from tailrace.runtime.dataflow import Dataflow
from tailrace.runtime.durable.readers import RecordCursor
from tailrace.runtime.durable.topics import TopicLog
from tailrace.storage.logs import Logs


def backfill(
    flow: Dataflow, logs: Logs, earlier: list[TopicLog], channel: Channel
) -> list[TopicLog]:
    """Copy the newest log of the topic. Return it if it has no source, and so is now of no use."""
    log = max(reversed(earlier), key=lambda each: (each.count > 0, each.channel is not None))
    codec, position, skipped = MessageCodec(log.source), 0, flow.log.tally["skipped", "bad"]
    while block := logs.next_block({log.id: position}):
        with flow.turn(cursor := RecordCursor(log.source, block.read(log.source)[0])):
            for record in cursor.records:
                flow.relay(record, codec, [channel])
        position = block.id
    is_whole = set(log.source.columns) <= set(channel.source.columns)
    is_whole &= flow.log.tally["skipped", "bad"] == skipped and not channel.source.deduplication
    return [log] if is_whole and log.channel is None else []
