"""Every test here shares one broker, and has topics and a service id of its own."""

import json
from contextlib import ExitStack
from pathlib import Path
from uuid import uuid4

import pytest
from servers.process import wait_until

HERE = Path(__file__).parent
PATIENCE_SECONDS = 120


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if HERE in item.path.parents:
            item.add_marker(pytest.mark.xdist_group("kafka"))


class Cluster:
    """In the SQL that it is given, `@` stands for the prefix of this test's topics."""

    def __init__(self, broker, folder, stack):
        from tailrace.connectors.kafka.broker import Broker
        from tailrace.connectors.kafka.settings import KafkaSettings

        self.address, self.id = broker.address, f"t{uuid4().hex[:8]}"
        self.settings = KafkaSettings(broker.address, own={"tailrace.idle.ms": "400"})
        self.broker = Broker(self.settings)
        self.warnings = []
        self._folder, self._stack = folder, stack

    def named(self, text):
        return text.replace("@", f"{self.id}-")

    def connect(self, folder=None, budget=None):
        """Start an engine of this test's service, inside this process."""
        from tailrace.api.connection import Connection
        from tailrace.backends.kafka.backend import KafkaBackend

        path = self._folder / (folder or uuid4().hex)
        backend = KafkaBackend(self.settings, str(path), self.id, budget=budget)
        db = self._stack.enter_context(Connection(backend))
        db.engine.log.on_warning = self.warnings.append
        db.run = lambda sql: db.execute(self.named(sql))
        return db

    def create(self, topic, partitions=3, **config):
        config = {name.replace("_", "."): value for name, value in config.items()}
        self.broker.create(self.named(topic), partitions, config)

    def deny(self, operation, kind, name, *, is_denied=True, pattern="LITERAL"):
        """Take one right on a resource away, or give it back. All else stays allowed."""
        from confluent_kafka import admin

        client = admin.AdminClient({"bootstrap.servers": self.address})
        on = admin.ResourceType[kind], self.named(name), admin.ResourcePatternType[pattern]
        on, rights = (*on, "User:*", "*"), admin.AclPermissionType
        allow = *on, admin.AclOperation.ALL, rights.ALLOW
        deny = *on, admin.AclOperation[operation], rights.DENY
        denials = admin.AclBindingFilter(*deny)
        if is_denied:
            changes = client.create_acls([admin.AclBinding(*allow), admin.AclBinding(*deny)])
        else:
            changes = client.delete_acls([denials])
        for change in changes.values():
            change.result()
        wait_until(lambda: bool(client.describe_acls(denials).result()) == is_denied)

    def send(self, topic, values, **options):
        """A value that is not bytes or None is sent as JSON."""
        producer = self.broker.producer({"queue.buffering.max.messages": 10**6})
        for value in values:
            data = value if value is None or isinstance(value, bytes) else json.dumps(value)
            producer.produce(self.named(topic), data, **options)
        assert producer.flush(PATIENCE_SECONDS) == 0

    def messages(self, topic, at_least=0):
        """Return what is committed, once there is enough of it."""
        from tailrace.connectors.kafka.reader import Reader

        topic, found = self.named(topic), []
        places = [(topic, number) for number in range(self.broker.partitions(topic))]
        reader = Reader(self.broker)
        reader.add(dict.fromkeys(places, 0))

        def has_enough():
            for _, run in reader.until(self.broker.ends(places, stable=True)):
                found.extend(run)
            return len(found) >= at_least

        try:
            wait_until(has_enough, PATIENCE_SECONDS)
        finally:
            reader.close()
        return found

    def values(self, topic, at_least=0):
        return [
            each.value() and json.loads(each.value()) for each in self.messages(topic, at_least)
        ]

    def eventually(self, read, expected):
        """Assert that what servers work out in their own time comes to be as expected."""
        try:
            wait_until(lambda: read() == expected, 40)
        except AssertionError:
            assert read() == expected, self.warnings


@pytest.fixture
def cluster(kafka, tmp_path):
    with ExitStack() as stack:
        yield Cluster(kafka, tmp_path, stack)


@pytest.fixture
def serve(cluster, start_server):
    """Start a `tailrace serve` of this test's service."""
    options = ["--kafka", cluster.address, "--service-id", cluster.id]
    return lambda *more: start_server(*more, *options)
