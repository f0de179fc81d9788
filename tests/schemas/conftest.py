import pytest

from tailrace.connectors.kafka.schema_registry import URL_PROPERTY, schemas_of
from tailrace.formats.messages import MessageCodec
from tailrace.functions.registry import Functions
from tailrace.model.errors import Script
from tailrace.model.records import Message, Record
from tailrace.plan.catalog import Catalog
from tailrace.plan.statements.planner import plan
from tailrace.sql.parser import parse


class Topic:
    """A source, and the values of its columns as bytes."""

    def __init__(self, source, schemas):
        self.source = source
        self.codec = MessageCodec(source, schemas=schemas)
        self.columns = ", ".join(f"{column.name} {column.type}" for column in source.columns)

    def read(self, value, key=None):
        return list(self.codec.decode(Message(key, value, 0, None)).values)

    def write(self, *values):
        return self.codec.encode(Record(list(values), 0))


@pytest.fixture
def create(registry):
    """Plans and registers a script's sources, as a server on Kafka does, and gives the last."""
    catalog, schemas = Catalog(), schemas_of({URL_PROPERTY: registry.url})

    def run(sql):
        for statement in parse(Script("test.sql", sql)):
            source = plan(statement, catalog, Functions(), {}, schemas).source
            schemas.register(source)
            catalog.sources[source.name] = source
        return Topic(source, schemas)

    return run


@pytest.fixture
def confluent(registry):
    """Makes one of confluent-kafka's serializers or deserializers, for the values of topic t."""
    client = pytest.importorskip("confluent_kafka.schema_registry").SchemaRegistryClient
    from confluent_kafka.serialization import SerializationContext

    def make(build):
        serde = build(client({"url": registry.url}))
        return lambda value: serde(value, SerializationContext("t", "value"))

    return make
