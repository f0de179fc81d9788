"""The end of a query's last stage, which writes to the user's topic."""

from collections.abc import Callable

from tailrace.backends.kafka.blocks import Idleness
from tailrace.connectors.kafka.encoding import RowEncoder
from tailrace.connectors.kafka.limits import Outgoing
from tailrace.dataflow.timed_rows import timed_collector


class TopicSender:
    """`query` is the one to run: it also gives the window."""

    input_watermark_ms = -1

    def __init__(self, encoder: RowEncoder, send: Callable[[list[Outgoing]], None]) -> None:
        self.query = encoder.query
        self.collector = timed_collector(self.query, lambda rows: send(encoder.messages(rows)))

    def flush(self) -> None:
        """Nothing waits here."""

    def heartbeat(self, idleness: Idleness) -> None:
        """A user's topic has no place for time without rows."""
