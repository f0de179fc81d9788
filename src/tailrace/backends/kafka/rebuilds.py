"""CREATE OR REPLACE with other aggregates: the query is run again, from where it first started.

The new run has topics and state of its own. Until it has caught up, it holds its results back, and
keeps only the last for each row. So the table never goes back to an earlier value, and its rows
get their new columns. A window that EMIT FINAL has written is not written again.
"""

from collections.abc import Callable, Iterable
from itertools import islice

from confluent_kafka import Message

from tailrace.connectors.kafka.broker import Broker
from tailrace.connectors.kafka.limits import Outgoing
from tailrace.connectors.kafka.reader import Reader
from tailrace.connectors.kafka.topics import as_it_is, places_of
from tailrace.model.sources import Source
from tailrace.operators.state_store import StateStore

_ROWS_PER_RELEASE = 100_000  # They must fit in one transaction.


class HeldResults:
    """Stands between a task and the sink of a query that is being rebuilt."""

    def __init__(self, store: StateStore, send: Callable[[Iterable[Outgoing]], None]) -> None:
        self.is_holding = True  # A stored name.
        store.keep("rebuild", self, "is_holding")
        self._send, self._rows = send, store.map("held results", in_place=False)

    def send(self, messages: Iterable[Outgoing]) -> None:
        if self.is_holding:
            self._rows.update((key, rest) for key, *rest in messages)
        else:
            self._send(messages)

    def forget(self, keys: Iterable[bytes | None]) -> None:
        for key in keys:
            self._rows.pop(key, None)

    def release(self) -> None:
        """Send some of the results. Once all have gone, later ones are no longer held."""
        some = list(islice(self._rows.items(), _ROWS_PER_RELEASE))
        messages = [(key, value, partition, time_ms) for key, (value, partition, time_ms) in some]
        self._send(sorted(messages, key=lambda message: message[3]))
        self.forget(key for key, _ in some)
        self.is_holding = len(some) == _ROWS_PER_RELEASE


def forget_written(broker: Broker, sink: Source, held: list[HeldResults]) -> None:
    """Drop the results for the keys and windows that the sink has."""
    ends = broker.ends(places_of(as_it_is(broker, sink)[0]))
    reader = Reader(broker)
    try:
        reader.add(broker.starts(ends, 0))
        for _, messages in reader.until(ends):
            for each in held:
                each.forget(map(Message.key, messages))
    finally:
        reader.close()
