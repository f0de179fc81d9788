"""Receiving each message once, for a user that commits its offsets along with the messages."""

import sys
from time import monotonic
from typing import Self

from tailrace.connectors.mqtt.address import MqttAddress
from tailrace.connectors.mqtt.intake import Delivery, Intake
from tailrace.connectors.mqtt.journal import Journal
from tailrace.connectors.mqtt.marks import ReadOffset
from tailrace.connectors.mqtt.owner import SessionOwner
from tailrace.connectors.mqtt.subscriber import Subscriber
from tailrace.connectors.mqtt.wire import Message

_SESSION = ("session",)  # This offset says that the broker has been asked to keep one.
_JOURNAL = ("journal",)  # The number of the journal's last frame.


class Consumer:
    """Poll a delivery, commit its messages and offsets together, and then acknowledge it.

    `read` gives the offsets that earlier consumers with this client id have committed. With an
    `owner`, messages at QoS 0 wait for their commit in a journal in that folder.
    """

    def __init__(
        self,
        address: MqttAddress,
        client_id: str | None,
        read: ReadOffset,
        owner: SessionOwner | None = None,
    ) -> None:
        self._intake = Intake(read)
        self.waiting: list[Message] = []  # Fetched, and not yet in a delivery.
        self._next_sequence = 0
        self._uncommitted: Delivery | None = None
        self._journal: Journal | None = None
        if owner:
            path = owner.journal_path(address.broker, client_id)
            self._journal = Journal(path, read(_JOURNAL) or 0)
        self._is_noted = bool(read(_SESSION))
        had_session = self._is_noted or self._intake.has_taken_any
        self.subscriber = Subscriber(
            address,
            client_id,
            on_connect=self._intake.connected,
            owner=owner,
            had_session=had_session,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def poll(self, timeout_seconds: float, max_messages: int = sys.maxsize) -> Delivery:
        """Return what has arrived, which may be nothing. It is the same until `acknowledge`."""
        has_recovered = self._journal and self._journal.recovered
        if self._uncommitted is None and not (self.waiting or has_recovered):
            self.fetch(timeout_seconds)
        return self.take(max_messages)

    def fetch(self, timeout_seconds: float) -> None:
        self.waiting += self.subscriber.poll(timeout_seconds)

    def take(self, max_messages: int) -> Delivery:
        """Do as `poll` does, with only the messages that have been fetched."""
        journal = self._journal
        if journal and journal.recovered:
            self._uncommitted, journal.recovered = self._intake.recover(journal.recovered), []
            self._uncommitted.offsets[_JOURNAL] = journal.number
        if self._uncommitted is None:
            messages, self.waiting = self.waiting[:max_messages], self.waiting[max_messages:]
            self._next_sequence += len(messages)
            self._uncommitted = self._intake.prepare(messages, self._next_sequence)
            if not self._is_noted:
                self._is_noted = self._uncommitted.offsets[_SESSION] = True
            if journal:
                _keep_unrepeatable(self._uncommitted, journal)
        return self._uncommitted

    def hold(self) -> None:
        """Let the next poll return further messages. `acknowledge` will then be for all of them."""
        self._uncommitted = None

    def acknowledge(self) -> None:
        """Call this after each poll, also an empty one: it lets earlier acknowledgements go."""
        self._uncommitted = None
        if self._journal and not self._journal.recovered:
            self._journal.forget()
        if (sequence := self._intake.release()) is not None:
            self.subscriber.acknowledge_through(sequence)

    def fault(self) -> str | None:
        return self.subscriber.takeover_fault() or self.subscriber.fault

    def close(self) -> None:
        self.subscriber.close()
        if self._journal:
            self._journal.close()


def _keep_unrepeatable(delivery: Delivery, journal: Journal) -> None:
    if messages := [each for each in delivery.messages if not each.packet_id]:
        journal.add(messages, monotonic())
        delivery.offsets[_JOURNAL] = journal.number
    journal.sync_if_due(monotonic())
