"""Processors that share a fleet."""

from uuid import uuid4

import pytest
from factory.plant import encoded, ms, reading
from servers.process import HOST, wait_until

from tailrace.factory.live.hub import Live
from tailrace.factory.pipeline import Pipeline

confluent_kafka = pytest.importorskip("confluent_kafka")

from tailrace.factory.live.kafka_input import Share  # noqa: E402


def test_each_schedules_its_own_factories_and_takes_over_silent_ones(local, clock):
    lives = [
        Live(Pipeline(local, wall_clock=clock, shares_fleet=True), lambda _: None, clock)
        for _ in range(2)
    ]
    shares = [Share(live, "aegis") for live in lives]

    def tick(second):
        clock.now_ms = ms(second)
        for share in shares:
            share.settle()
        changes = [live.pipeline.tick(clock()) for live in lives]
        return [(sorted(it.latest), sorted(item.pk[8:] for item in it.graph)) for it in changes]

    for partition, name in enumerate(["north", "south"]):
        shares[partition].gain([partition])
        shares[partition].settle()
        lives[partition].pipeline.ingest(encoded(reading(0, factory=name)), clock())
        shares[partition].note({name: partition})
    tick(1)
    assert tick(315) == [(["north"], ["north"]), (["south"], ["south"])]
    shares[1].lose([1])
    assert tick(615) == [(["north"], ["north"]), ([], [])]
    shares[0].gain([1])
    assert tick(675) == [(["north", "south"], ["south"]), ([], [])]


def test_a_topic_keyed_by_factory_is_processed(kafka, up):
    from confluent_kafka.admin import AdminClient, NewTopic

    topic, servers = f"aegis-{uuid4()}", f"{HOST}:{kafka.port}"
    admin = AdminClient({"bootstrap.servers": servers})
    admin.create_topics([NewTopic(topic, 3)])[topic].result()
    producer = confluent_kafka.Producer({"bootstrap.servers": servers})

    def send(key, message):
        producer.produce(topic, *encoded(message), key)
        producer.flush(10)

    send("south", reading(0))
    send("north", reading(3))
    server = up("--kafka", f"kafka://{servers}/{topic}?group={topic}")
    wait_until(lambda: server.message_ids() and server.show("refused"))
    server.restart()
    send("north", reading(6))
    wait_until(lambda: len(server.message_ids()) == 2)
    [refusal] = server.show("refused")  # It was acknowledged, and has not come again.
    assert "factory_id" in refusal["reason"]
