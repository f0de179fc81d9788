"""A transactional writer, where its client misbehaves."""

from threading import Event

import pytest

pytest.importorskip("confluent_kafka")

from tailrace.connectors.kafka.failures import KafkaFailure
from tailrace.connectors.kafka.limits import NOW
from tailrace.connectors.kafka.writer import Transactor


class Stuck:
    """A real producer, but for the call that hangs when a coordinator shuts down under it."""

    def __init__(self, producer):
        self._producer, self.release = producer, Event()

    def __getattr__(self, name):
        return getattr(self._producer, name)

    def send_offsets_to_transaction(self, *_):
        self.release.wait()


def test_a_commit_that_hangs_fails_and_the_next_writer_undoes_it(cluster, monkeypatch):
    cluster.create("@out", partitions=1)
    topic, name = cluster.named("@out"), cluster.named("@writer")
    writer = Transactor(cluster.broker, name)
    writer.send(topic, [(None, b"1", 0, NOW)])
    writer.flush()
    writer._producer = stuck = Stuck(writer._producer)
    with monkeypatch.context() as patch:
        patch.setattr(cluster.broker, "timeout_seconds", 0.1)
        with pytest.raises(KafkaFailure, match="Cannot reach Kafka"):
            writer.commit({(topic, 0): 1}, None)
    assert not writer.is_open
    stuck.release.set()
    Transactor(cluster.broker, name)
    cluster.send("@out", [2])
    assert cluster.values("@out", 1) == [2]
