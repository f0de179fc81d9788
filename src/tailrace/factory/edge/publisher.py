"""From the outbox to the broker. A file is deleted only once the broker has taken on its message.

A lost connection makes everything wait. A file that fails by itself waits alone, so that a topic
which the broker denies, or which has no subscriber, does not delay the others.
"""

import logging
from collections import Counter, deque
from concurrent.futures import Future, ThreadPoolExecutor
from threading import Event
from time import monotonic

import msgspec

from tailrace.factory.contract.envelope import ALL_KEYS, check_size, read_envelope
from tailrace.factory.contract.times import format_time, system_clock
from tailrace.factory.edge.destination import Destination
from tailrace.factory.edge.outbox import Outbox
from tailrace.factory.edge.unheard import UnheardTopics
from tailrace.mqtt import Backoff, MqttError, Publisher, Receipt

log = logging.getLogger(__name__)

_WINDOW, _PACED_WINDOW = 200, 20  # Small, so that `published_at` is close to the sending.
_DELETERS = 16  # Deleting a synced file can wait a millisecond for the disk, but waits overlap.
_POLL_SECONDS = 0.2
_POLL_SECONDS_PER_KEPT_FILE = 0.00002  # Each poll lists them, which must not become a busy loop.
_PARTING_SECONDS = 2.0
_NO_MATCHING_SUBSCRIBERS = 0x10  # MQTT 5 counts it as a success, but the broker drops the message.


class OutboxPublisher:
    def __init__(self, outbox: Outbox, destination: Destination, stop: Event) -> None:
        self.published = self.quarantined = 0
        self.kept: set[str] = set()  # Files that were not delivered, until their next try.
        self._failed: set[str] = set()  # Those of them that do not wait for a subscriber.
        self._unheard, self._probe_at = UnheardTopics(), monotonic() + destination.backoff_seconds
        self._outbox, self._destination, self._stop = outbox, destination, stop
        self._window = _PACED_WINDOW if destination.max_per_second else _WINDOW
        self._connection: Publisher | None = None
        self._failures: Counter[str] = Counter()
        self._deleters = ThreadPoolExecutor(_DELETERS)
        self._deletions: deque[tuple[str, Future[None]]] = deque()
        if destination.address.protocol != "5":
            log.warning(
                "MQTT 3.1.1 cannot say that a message was denied or had no subscriber, "
                "so its file is deleted all the same. Use MQTT 5 if the broker has it."
            )

    def run(self) -> None:
        """Publish until stopped."""
        limits = self._destination.backoff_seconds, self._destination.max_backoff_seconds
        outage, refusals, retry_at = Backoff(*limits), Backoff(*limits), None
        while not self._stop.is_set():
            published = self.published
            try:
                self.drain()
            except MqttError as error:
                if self.published > published:
                    outage.reset()
                seconds = outage.next_seconds()
                log.warning("%s Trying again in %g s. %s", error.cause, seconds, error.fix or "")
                self._stop.wait(seconds)
                continue
            outage.reset()
            if not self._failed:
                refusals.reset()
            elif retry_at is None:
                retry_at = monotonic() + refusals.next_seconds()
            elif monotonic() >= retry_at:
                self.kept -= self._failed
                self._failed, retry_at = set(), None
                continue
            self._stop.wait(max(_POLL_SECONDS, len(self.kept) * _POLL_SECONDS_PER_KEPT_FILE))

    def drain(self) -> None:
        """Try each waiting file once. Raise MqttError if the broker is away or silent."""
        if monotonic() >= self._probe_at:
            self.kept.difference_update(self._unheard.due(self._can_probe))
            self._probe_at = monotonic() + self._destination.backoff_seconds
        try:
            self._publish_waiting()
        except MqttError:
            self.close()
            raise
        finally:
            self._await_deletions(0)
            for reason, files in self._failures.items():
                log.warning("Kept %d file(s) to try again: %s.", files, reason)
            self._failures.clear()

    def close(self) -> None:
        if self._connection is not None:
            connection, self._connection = self._connection, None
            with connection:
                self._settle(connection.flush(_PARTING_SECONDS if self._stop.is_set() else 0))
        self._await_deletions(0)

    def _publish_waiting(self) -> None:
        for name in self._outbox.reading_ahead(self._outbox.waiting(except_for=self.kept)):
            if self._stop.is_set():
                break
            self._await_receipts(self._window)
            try:
                self._publish(name)
            except FileNotFoundError:  # Someone else took it.
                continue
            except OSError as error:
                self._keep(name, f"they cannot be read or moved ({error.strerror})")
        self._await_receipts(1)

    def _publish(self, name: str) -> None:
        try:
            message = read_envelope(self._outbox.read(name), ALL_KEYS)
            connection = self._connect()
            message["published_at"] = format_time(system_clock() // 1000 * 1000)
            message["data_plane_instance_id"] = self._destination.instance_id
            body = msgspec.json.encode(message)
            check_size(body)
        except (ValueError, RecursionError) as error:
            log.error("Moved a file to %s: %s.", self._outbox.quarantine(name), error)
            self.quarantined += 1
        else:
            topic = f"{connection.address.topic}/{message['factory_id']}/{message['source_type']}"
            if self._unheard.holds_back(topic, name):
                self._await_subscriber(topic, name)
            else:
                connection.publish(topic, body, (topic, name))

    def _connect(self) -> Publisher:
        if self._connection is None:
            to = self._destination
            self._connection = Publisher(
                to.address,
                to.client_id,
                max_per_second=to.max_per_second,
                timeout_seconds=to.timeout_seconds,
            )
        return self._connection

    def _await_receipts(self, limit: int) -> None:
        """Settle what has been answered, and wait until fewer than `limit` have not."""
        if (connection := self._connection) is None:
            return
        heard_at = monotonic()
        while connection.pending >= limit and not self._stop.is_set():
            if receipts := connection.receipts(_POLL_SECONDS):
                self._settle(receipts)
                heard_at = monotonic()
            elif monotonic() - heard_at > (seconds := self._destination.timeout_seconds):
                broker = connection.address.broker
                raise MqttError(f"{broker} acknowledged nothing in {seconds:g} s.")
        self._settle(connection.receipts())

    def _settle(self, receipts: list[Receipt]) -> None:
        for receipt in receipts:
            topic, name = receipt.token
            is_unheard = receipt.reason_code == _NO_MATCHING_SUBSCRIBERS
            if receipt.refusal is not None:
                self._keep(name, f"the broker refused them ({receipt.refusal})")
            elif is_unheard and self._destination.needs_subscriber:
                self._await_subscriber(topic, name)
            else:
                self.published += 1
                self.kept.difference_update(self._unheard.release(topic))
                self._deletions.append((name, self._deleters.submit(self._outbox.remove, name)))
        self._await_deletions(_WINDOW)

    def _await_deletions(self, limit: int) -> None:
        while len(self._deletions) > limit:
            name, deletion = self._deletions.popleft()
            try:
                deletion.result()
            except OSError as error:
                self._keep(name, f"they cannot be deleted ({error.strerror})")

    def _can_probe(self, name: str) -> bool:
        return name not in self._failed and self._outbox.has(name)

    def _await_subscriber(self, topic: str, name: str) -> None:
        self.kept.add(name)
        self._unheard.add(topic, name)

    def _keep(self, name: str, reason: str) -> None:
        self.kept.add(name)
        self._failed.add(name)
        self._failures[reason] += 1
