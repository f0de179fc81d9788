"""A Kafka cluster: its topics, their ends, and clients that are set up for it."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from time import monotonic, sleep
from typing import Any, TypeVar

from confluent_kafka import (
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec  # type: ignore[attr-defined]

from tailrace.connectors.kafka.schema_registry import schemas_of
from tailrace.connectors.kafka.settings import KafkaSettings
from tailrace.model.errors import DataError, UsageError

Client = TypeVar("Client", AdminClient, Consumer, Producer)
Place = tuple[str, int]  # A topic and a partition.

log = logging.getLogger("tailrace.kafka")

_SPECS: Any = OffsetSpec  # Its methods have no annotations.
_RETRY_SECONDS = 0.05
_HEALTH_SECONDS = 3
# After a leader has changed, an admin client goes on asking the old one for minutes.
_MOVES = (KafkaError.FENCED_LEADER_EPOCH, KafkaError.NOT_LEADER_FOR_PARTITION)
_REBALANCES = (
    KafkaError.ILLEGAL_GENERATION,
    KafkaError.UNKNOWN_MEMBER_ID,
    KafkaError.REBALANCE_IN_PROGRESS,
)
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
    "queue.buffering.max.kbytes": 16_384,
    "transaction.timeout.ms": 10_000,
}


class KafkaFailure(DataError):
    """The cluster did not do what it was asked. It may later."""


class Rebalanced(KafkaFailure):
    """A group's members changed during a commit, as happens whenever one comes or goes."""


class Broker:
    """Making it checks that the cluster answers. Any thread may use it."""

    def __init__(self, settings: KafkaSettings) -> None:
        self.settings = settings
        self.schemas = schemas_of(settings.own)
        self.timeout_seconds = settings.number("tailrace.timeout.ms", 10_000) / 1000
        self._complaints = _Complaints()
        self._admin = self._client(AdminClient, {}, {})
        self.topics()

    def consumer(self, required: Mapping[str, Any] | None = None) -> Consumer:
        """Return one that reads only what is committed, and commits nothing by itself."""
        fixed = {
            "group.id": "_tailrace-reader",  # It never joins, but the client needs a name.
            "group.protocol": "classic",
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            "enable.partition.eof": True,
            "auto.offset.reset": "earliest",
            "isolation.level": "read_committed",
        }
        return self._client(Consumer, _READING, {**fixed, **(required or {})})

    def producer(self, required: Mapping[str, Any] | None = None) -> Producer:
        fixed = {"enable.idempotence": True, "partitioner": "murmur2_random"}
        return self._client(Producer, _WRITING, {**fixed, **(required or {})})

    def topics(self) -> dict[str, int]:
        """Return the number of partitions of each topic."""
        with self.explained():
            found = self._admin.list_topics(timeout=self.timeout_seconds).topics
        return {name: len(topic.partitions) for name, topic in found.items()}

    def reach(self, topic: str) -> None:
        """Raise unless the cluster answers."""
        with self.explained():
            self._admin.list_topics(topic, timeout=self.timeout_seconds)

    def _check(self, topic: str, timeout_seconds: float) -> None:
        """Raise unless the cluster answers, and has a leader for each partition of a topic."""
        with self.explained():
            found = self._admin.list_topics(topic, timeout=timeout_seconds).topics[topic]
        if found.error is not None:
            raise self.failure(found.error, f" for {topic}")
        for number, partition in found.partitions.items():
            if partition.leader < 0:
                servers = self.settings.servers
                raise KafkaFailure(f"Partition {number} of {topic} at {servers} has no leader.")

    def fault(self, topic: str) -> str | None:
        """Return why a topic cannot be used, if it cannot. This is for health reports."""
        try:
            self._check(topic, min(self.timeout_seconds, _HEALTH_SECONDS))
        except KafkaFailure as failure:
            return failure.cause
        return None

    def partitions(self, topic: str) -> int:
        if (count := (topics := self.topics()).get(topic)) is None:
            from tailrace.model.errors import suggest

            fix = suggest(topic, sorted(name for name in topics if name[0] != "_"), "topics")
            raise DataError(f"Kafka at {self.settings.servers} has no topic {topic}.", fix=fix)
        return count

    def create(
        self,
        topic: str,
        partitions: int,
        config: Mapping[str, str],
        if_known: Mapping[str, str] | None = None,
    ) -> None:
        """Create a topic unless it is there, and wait until it can be used.

        `if_known` holds settings that are left out for a broker which refuses them, as one that is
        older than they are does.
        """
        replicas = self.settings.number("tailrace.replication.factor", -1)

        def request(settings: Mapping[str, str]) -> None:
            new = NewTopic(topic, partitions, replicas, config=dict(settings))
            self._admin.create_topics([new], request_timeout=self.timeout_seconds)[topic].result()

        with self.explained(), _allowing(KafkaError.TOPIC_ALREADY_EXISTS):
            try:
                request({**config, **(if_known or {})})
            except KafkaException as refusal:
                codes = KafkaError.INVALID_CONFIG, KafkaError.POLICY_VIOLATION
                if not if_known or refusal.args[0].code() not in codes:
                    raise
                request(config)
        deadline = monotonic() + self.timeout_seconds
        while topic not in self.topics() and monotonic() < deadline:
            sleep(_RETRY_SECONDS)

    def delete(self, topics: list[str]) -> None:
        waiting = self._admin.delete_topics(topics, request_timeout=self.timeout_seconds)
        for each in waiting.values():
            with self.explained(), _allowing(KafkaError.UNKNOWN_TOPIC_OR_PART):
                each.result()

    def purge(self, before: Mapping[Place, int]) -> None:
        """Ask for records to be deleted, and do not wait."""
        self._admin.delete_records([TopicPartition(*place, n) for place, n in before.items()])

    def ends(self, places: Iterable[Place], *, stable: bool = False) -> dict[Place, int]:
        """Return each partition's next offset or, with `stable`, that of its first open write."""
        level = IsolationLevel.READ_COMMITTED if stable else IsolationLevel.READ_UNCOMMITTED
        return self._offsets(list(places), _SPECS.latest(), level)

    def starts(self, places: Iterable[Place], start_ms: int | None) -> dict[Place, int]:
        """Return where to read from, for records from a time on, or for new ones."""
        places = list(places)
        if start_ms == 0:
            return self._offsets(places, _SPECS.earliest(), IsolationLevel.READ_COMMITTED)
        ends = self.ends(places, stable=True)
        if start_ms is None:
            return ends
        spec = _SPECS.for_timestamp(start_ms)
        found = self._offsets(places, spec, IsolationLevel.READ_COMMITTED)
        return {place: found[place] if found[place] >= 0 else ends[place] for place in places}

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except KafkaException as exception:
            raise self.failure(exception.args[0]) from None

    def failure(self, error: KafkaError, about: str = "") -> KafkaFailure:
        servers = self.settings.servers
        if error.code() in _REBALANCES:
            return Rebalanced(error.str())
        silences = KafkaError._TRANSPORT, KafkaError._ALL_BROKERS_DOWN, KafkaError._TIMED_OUT
        if error.code() not in silences:
            return KafkaFailure(f"Kafka at {servers} says: {error.str().rstrip('.')}{about}.")
        self._admin.poll(0)
        cause = self._complaints.latest or error.str()
        fix = "Check the address, that the broker runs, and whether it wants SASL or TLS."
        cause = f"Cannot reach Kafka at {servers}: {cause.rstrip('.')}."
        return KafkaFailure(cause, fix=fix, may_pass=True)

    def _offsets(self, places: list[Place], spec: Any, level: IsolationLevel) -> dict[Place, int]:
        deadline = monotonic() + self.timeout_seconds
        while places:
            admin = self._admin  # It must outlive its requests, though another thread replaces it.
            waiting = admin.list_offsets(
                {TopicPartition(*place): spec for place in places},
                isolation_level=level,
                request_timeout=self.timeout_seconds,
            )
            try:
                return {(at.topic, at.partition): f.result().offset for at, f in waiting.items()}
            except KafkaException as exception:  # A new topic has no leader at first.
                error, is_overdue = exception.args[0], monotonic() > deadline
                # After a broker's restart, a client can also go on finding no leader at all.
                is_lost = is_overdue and error.code() == KafkaError._NOENT
                if (is_lost or error.code() in _MOVES) and admin is self._admin:
                    self._retired, self._admin = admin, self._client(AdminClient, {}, {})
                if is_overdue:
                    raise self.failure(error) from None
            sleep(_RETRY_SECONDS)
        return {}

    def _client(
        self, kind: type[Client], defaults: Mapping[str, Any], fixed: Mapping[str, Any]
    ) -> Client:
        settings = {**_COMMON, **defaults, **self.settings.client, **fixed}
        settings |= {"bootstrap.servers": self.settings.servers, "logger": self._complaints}
        try:
            return kind(settings)
        except KafkaException as exception:
            raise UsageError(f"The Kafka properties are wrong: {exception.args[0].str()}") from None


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


@contextmanager
def _allowing(code: int) -> Iterator[None]:
    try:
        yield
    except KafkaException as exception:
        if exception.args[0].code() != code:
            raise
