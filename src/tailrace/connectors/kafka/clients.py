"""Clients that are set up for one cluster, and their errors in plain words."""

import logging
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from threading import Thread
from typing import Any, TypeVar

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient

from tailrace.connectors.kafka.failures import SILENCES, Access, KafkaFailure, answered
from tailrace.connectors.kafka.settings import KafkaSettings
from tailrace.model.errors import UsageError

Client = TypeVar("Client", AdminClient, Consumer, Producer)
Result = TypeVar("Result")

log = logging.getLogger("tailrace.kafka")

LARGEST_MESSAGE_BYTES = 64 * 2**20
_ANY = Access()
_COMMON = {
    "client.id": "tailrace",
    "reconnect.backoff.max.ms": 1000,
    "socket.nagle.disable": True,
    "enable.metrics.push": False,
    "allow.auto.create.topics": False,
}
_READING = {
    "fetch.wait.max.ms": 100,
    "fetch.queue.backoff.ms": 5,
    "queued.min.messages": 10_000,
    "queued.max.messages.kbytes": 1024,
    "max.partition.fetch.bytes": 262_144,
    "session.timeout.ms": 6000,
    "heartbeat.interval.ms": 1000,
}
_WRITING = {
    "linger.ms": 20,
    "queue.buffering.max.messages": 20_000,
    "transaction.timeout.ms": 10_000,
    # How large a message may be is left to its topic.
    "message.max.bytes": LARGEST_MESSAGE_BYTES,
    "queue.buffering.max.kbytes": LARGEST_MESSAGE_BYTES // 1024 + 1024,
}


class Clients:
    """Makes the clients of one cluster. Any thread may use it."""

    def __init__(self, settings: KafkaSettings) -> None:
        self.settings = settings
        self.timeout_seconds = settings.number("tailrace.timeout.ms", 10_000) / 1000
        self._complaints = _Complaints()
        self._admin = self._new_admin()

    def consumer(self, required: Mapping[str, Any] | None = None) -> Consumer:
        """Return one that reads only what is committed, and commits nothing by itself."""
        fixed = {
            "group.id": self.settings.reader_group,  # It never joins, but the client needs a name.
            "group.protocol": "classic",
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            "enable.partition.eof": True,
            "auto.offset.reset": "earliest",
            "isolation.level": "read_committed",
        }
        return self._client(Consumer, "consumer", _READING, {**fixed, **(required or {})})

    def producer(self, required: Mapping[str, Any] | None = None) -> Producer:
        fixed = {"enable.idempotence": True, "partitioner": "murmur2_random"}
        return self._client(Producer, "producer", _WRITING, {**fixed, **(required or {})})

    @contextmanager
    def explained(self, access: Access = _ANY) -> Iterator[None]:
        try:
            yield
        except KafkaException as exception:
            raise self.failure(exception.args[0], access) from None

    def failure(self, error: KafkaError, access: Access = _ANY) -> KafkaFailure:
        servers = self.settings.servers
        if error.code() not in SILENCES:
            return answered(servers, error, access)
        self._admin.poll(0)
        cause = self._complaints.latest or error.str()
        fix = "Check the address, that the broker runs, and whether it wants SASL or TLS."
        cause = f"Cannot reach Kafka at {servers}: {cause.rstrip('.')}."
        return KafkaFailure(cause, fix=fix, may_pass=True)

    def _new_admin(self) -> AdminClient:
        return self._client(AdminClient, "admin", {}, {})

    def _client(
        self, kind: type[Client], role: str, defaults: Mapping[str, Any], fixed: Mapping[str, Any]
    ) -> Client:
        settings = {**_COMMON, **defaults, **self.settings.of(role), **fixed}
        settings |= {"bootstrap.servers": self.settings.servers, "logger": self._complaints}
        try:
            return kind(settings)
        except KafkaException as exception:
            raise UsageError(f"The Kafka properties are wrong: {exception.args[0].str()}") from None


def in_background(call: Callable[[], Result]) -> Future[Result]:
    """An executor's threads would be waited for when the process ends."""
    outcome = Future[Result]()

    def run() -> None:
        try:
            outcome.set_result(call())
        except Exception as error:
            outcome.set_exception(error)

    Thread(target=run, daemon=True).start()
    return outcome


class _Complaints(logging.Logger):
    """Takes librdkafka's log. What it last said of a connection explains a timeout."""

    def __init__(self) -> None:
        super().__init__("librdkafka")
        self.latest = ""

    def handle(self, record: logging.LogRecord) -> None:
        log.debug(text := record.getMessage())
        if text.startswith("FAIL"):
            with suppress(IndexError):
                self.latest = text.split("]: ", 1)[1].split(": ", 1)[1].partition(" (after ")[0]
