"""A Kafka cluster: its topics, their settings, and their ends."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from time import monotonic, sleep
from typing import Any

from confluent_kafka import (
    ConsumerGroupTopicPartitions,
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicCollection,
)
from confluent_kafka import TopicPartition as Partition
from confluent_kafka import admin as requests
from confluent_kafka.cimpl import NewPartitions, NewTopic
from msgspec import Struct

from tailrace.connectors.kafka.clients import Clients
from tailrace.connectors.kafka.failures import Access, Denied, KafkaFailure, NoTopic
from tailrace.connectors.kafka.schema_registry import schemas_of
from tailrace.connectors.kafka.settings import KafkaSettings
from tailrace.model.errors import DataError, suggest

Place = tuple[str, int]  # A topic and a partition.

_REQUESTS: Any = requests  # Many of its names have no annotations.
_RETRY_SECONDS = 0.05
_HEALTH_SECONDS = 3
_SPREAD_SECONDS = 2  # By then, all brokers know of a new topic.
# After a leader has changed, an admin client goes on asking the old one for minutes.
_MOVES = (KafkaError.FENCED_LEADER_EPOCH, KafkaError.NOT_LEADER_FOR_PARTITION)
_WRONG_SETTINGS = (KafkaError.INVALID_CONFIG, KafkaError.POLICY_VIOLATION)


class Topic(Struct, frozen=True):
    """A topic that is deleted and made again has a new id, and its offsets start again at 0."""

    id: str  # Brokers before 2.8 give every topic the same.
    partitions: int


class Broker(Clients):
    """Making it checks that the cluster answers. Any thread may use it."""

    def __init__(self, settings: KafkaSettings) -> None:
        super().__init__(settings)
        self.schemas = schemas_of(settings.own)
        self.topics()

    def metadata(self) -> Any:
        """Return the cluster's id, and its topics with their partitions."""
        with self.explained():
            return self._admin.list_topics(timeout=self.timeout_seconds)

    def groups(self) -> list[Any]:
        """Return a description of each consumer group."""
        admin, timeout = self._admin, self.timeout_seconds
        with self.explained():
            listed = admin.list_consumer_groups(request_timeout=timeout).result().valid
            ids = [each.group_id for each in listed]
            waiting = admin.describe_consumer_groups(ids, request_timeout=timeout) if ids else {}
            return [each.result() for each in waiting.values()]

    def topics(self) -> dict[str, int]:
        """Return the number of partitions of each topic that the ACLs let us see."""
        return {name: len(topic.partitions) for name, topic in self.metadata().topics.items()}

    def describe(self, topics: Collection[str]) -> dict[str, Topic]:
        """Raises NoTopic if one of them does not exist."""
        found = self._described(topics, self.timeout_seconds)
        return {name: Topic(str(t.topic_id), len(t.partitions)) for name, t in found.items()}

    def find(self, topic: str) -> Topic | None:
        with suppress(NoTopic):
            return self.describe([topic])[topic]
        return None

    def partitions(self, topic: str) -> int:
        if (found := self.find(topic)) is None:
            fix = suggest(topic, sorted(name for name in self.topics() if name[0] != "_"), "topics")
            raise DataError(f"Kafka at {self.settings.servers} has no topic {topic}.", fix=fix)
        return found.partitions

    def fault(self, topic: str) -> str | None:
        """Return why a topic cannot be used, if it cannot. This is for health reports."""
        try:
            found = self._described([topic], min(self.timeout_seconds, _HEALTH_SECONDS))[topic]
        except KafkaFailure as failure:
            return failure.cause
        for partition in found.partitions:
            if partition.leader is None:
                servers = self.settings.servers
                return f"Partition {partition.id} of {topic} at {servers} has no leader."
        return None

    def missing_acls(self, needs: Collection[tuple[str, str]]) -> list[str]:
        """Return those of some operations on topics that the ACLs do not allow."""
        found = self._described({topic for _, topic in needs}, self.timeout_seconds, acls=True)
        allowed = {(op.name, n) for n, t in found.items() for op in t.authorized_operations or ()}
        return [
            f"{op} on the topic {name}" for op, name in needs if (op.upper(), name) not in allowed
        ]

    def config(self, topic: str) -> dict[str, str]:
        """Return a topic's settings. There are none to see without the ACL DescribeConfigs."""
        resource, seconds = _REQUESTS.ConfigResource("topic", topic), self.timeout_seconds
        with suppress(Denied), self.explained(Access("DescribeConfigs", topic)):
            found = self._admin.describe_configs([resource], request_timeout=seconds)[resource]
            return {name: e.value for name, e in found.result().items() if e.value is not None}
        return {}

    def configure(self, topic: str, config: Mapping[str, str]) -> None:
        resource = _REQUESTS.ConfigResource("topic", topic)
        for name, value in config.items():
            set_ = _REQUESTS.AlterConfigOpType.SET
            resource.add_incremental_config(
                _REQUESTS.ConfigEntry(name, value, incremental_operation=set_)
            )
        with self.explained(Access("AlterConfigs", topic)):
            alter = self._admin.incremental_alter_configs
            alter([resource], request_timeout=self.timeout_seconds)[resource].result()

    def create(
        self,
        topic: str,
        partitions: int,
        config: Mapping[str, str],
        preferred: Sequence[Mapping[str, str]] = (),
    ) -> None:
        """Create a topic unless it is there, and wait until it can be used.

        It also gets the first of the `preferred` settings that the cluster allows, if there is one.
        """
        replicas = self.settings.number("tailrace.replication.factor", -1)
        with self.explained(Access("Create", topic)):
            for more in (*preferred, {}):
                new = NewTopic(topic, partitions, replicas, config={**more, **config})
                made = self._admin.create_topics([new], request_timeout=self.timeout_seconds)
                passed_over = (KafkaError.TOPIC_ALREADY_EXISTS, *(_WRONG_SETTINGS if more else ()))
                if _outcome(made[topic], *passed_over) not in _WRONG_SETTINGS:
                    break
        self._await(topic, 1)

    def add_partitions(self, topic: str, total: int) -> None:
        """A topic that has that many already stays as it is."""
        with self.explained(Access("Alter", topic)):
            request, seconds = NewPartitions(topic, total), self.timeout_seconds
            made = self._admin.create_partitions([request], request_timeout=seconds)
            _outcome(made[topic], KafkaError.INVALID_PARTITIONS)
        self._await(topic, total)

    def delete(self, topics: list[str]) -> None:
        waiting = self._admin.delete_topics(topics, request_timeout=self.timeout_seconds)
        for topic, each in waiting.items():
            with self.explained(Access("Delete", topic)):
                _outcome(each, KafkaError.UNKNOWN_TOPIC_OR_PART)

    def purge(self, before: Mapping[Place, int]) -> None:
        """Delete the records below some offsets."""
        asked = [Partition(*place, offset) for place, offset in before.items()]
        waiting = self._admin.delete_records(asked, request_timeout=self.timeout_seconds)
        for partition, each in waiting.items():
            with self.explained(Access("Delete", partition.topic)):
                each.result()

    def ends(self, places: Iterable[Place], *, stable: bool = False) -> dict[Place, int]:
        """Return each partition's next offset or, with `stable`, that of its first open write."""
        level = IsolationLevel.READ_COMMITTED if stable else IsolationLevel.READ_UNCOMMITTED
        return self._offsets(list(places), _REQUESTS.OffsetSpec.latest(), level)

    def starts(self, places: Iterable[Place], start_ms: int | None) -> dict[Place, int]:
        """Return where to read from, for records from a time on, or for new ones."""
        places, specs = list(places), _REQUESTS.OffsetSpec
        if start_ms == 0:
            return self._offsets(places, specs.earliest(), IsolationLevel.READ_COMMITTED)
        ends = self.ends(places, stable=True)
        if start_ms is None:
            return ends
        found = self._offsets(places, specs.for_timestamp(start_ms), IsolationLevel.READ_COMMITTED)
        return {place: found[place] if found[place] >= 0 else ends[place] for place in places}

    def committed(self, group: str, places: Iterable[Place]) -> dict[Place, int]:
        """Return the offsets that a group has committed, for the partitions that have one."""
        asked = ConsumerGroupTopicPartitions(group, [Partition(*place) for place in places])
        admin = self._admin  # It must outlive its requests.
        waiting = admin.list_consumer_group_offsets([asked], request_timeout=self.timeout_seconds)
        with self.explained(Access(group=group)):
            found = waiting[group].result().topic_partitions
        return {(each.topic, each.partition): each.offset for each in found if each.offset >= 0}

    def _described(
        self, topics: Collection[str], seconds: float, *, acls: bool = False
    ) -> dict[str, Any]:
        admin, found = self._admin, {}  # It must outlive its requests.
        waiting = admin.describe_topics(
            TopicCollection(list(topics)),
            request_timeout=seconds,
            include_authorized_operations=acls,
        )
        for topic, each in waiting.items():
            with self.explained(Access("Describe", topic)):
                found[topic] = each.result()
        return found

    def _await(self, topic: str, partitions: int) -> None:
        deadline = monotonic() + self.timeout_seconds
        while (self.find(topic) or Topic("", 0)).partitions < partitions and monotonic() < deadline:
            sleep(_RETRY_SECONDS)

    def _offsets(self, places: list[Place], spec: Any, level: IsolationLevel) -> dict[Place, int]:
        deadline, spread_at = monotonic() + self.timeout_seconds, monotonic() + _SPREAD_SECONDS
        while places:
            admin = self._admin  # It must outlive its requests, though another thread replaces it.
            waiting = admin.list_offsets(
                {Partition(*place): spec for place in places},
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
                    self._retired, self._admin = admin, self._new_admin()
                if is_overdue:
                    raise self.failure(error) from None
            if monotonic() > spread_at:  # This names a topic that is gone, or hidden by the ACLs.
                self.describe({topic for topic, _ in places})
            sleep(_RETRY_SECONDS)
        return {}


def _outcome(request: Future[Any], *allowed: int) -> int | None:
    """Wait for a request. Return the code of its error if that is allowed, and raise any other."""
    try:
        request.result()
    except KafkaException as exception:
        if (code := int(exception.args[0].code())) not in allowed:
            raise
        return code
    return None
