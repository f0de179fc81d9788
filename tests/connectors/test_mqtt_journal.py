"""A message at QoS 0 that was received is not lost, and not doubled, wherever a crash falls."""

from random import Random

import pytest
from paho.mqtt import publish
from servers.process import HOST

from tailrace.connectors.mqtt.journal import Journal
from tailrace.mqtt import Consumer, Message, MqttAddress, SessionOwner


def payloads(messages):
    return [each.payload for each in messages]


@pytest.mark.parametrize("seed", range(5))
def test_each_start_recovers_exactly_what_was_not_committed(tmp_path, seed):
    random, path = Random(seed), tmp_path / "journal"
    journal, committed, waiting = Journal(path, 0), 0, []
    for _ in range(300):
        if (kind := random.random()) < 0.6:
            waiting.append(random.randbytes(random.choice([0, 8, 8, 300])))
            journal.add([Message("t", waiting[-1], False, 0, False)], now=1)
        elif kind < 0.8:
            committed, waiting = journal.number, []
            if kind < 0.75:  # Otherwise the crash will come between the commit and this.
                journal.forget()
        else:
            journal.close()
            journal = Journal(path, committed)
            assert payloads(journal.recovered) == waiting
    journal.close()


def test_half_written_frame_costs_no_other(tmp_path):
    journal = Journal(path := tmp_path / "journal", 0)
    for payload in (b"whole", b"torn"):
        journal.add([Message("t", payload, False, 0, False)], now=1)
    journal.close()
    path.write_bytes(path.read_bytes()[:-3])
    assert payloads(Journal(path, 0).recovered) == [b"whole"]


@pytest.mark.slow
def test_consumer_gives_uncommitted_messages_again_and_committed_ones_never(mosquitto, tmp_path):
    def start():
        return Consumer(address, "me", offsets.get, SessionOwner(str(tmp_path)))

    def publish_and_poll(consumer, text):
        publish.single("t", text, qos=0, hostname=HOST, port=mosquitto.port)
        consumer.hold()
        return consumer.poll(10)

    address, offsets = MqttAddress.parse(mosquitto.url("t")), {}
    with start() as consumer:
        offsets |= publish_and_poll(consumer, "committed").offsets
        consumer.acknowledge()
        assert payloads(publish_and_poll(consumer, "first").messages) == [b"first"]
        assert payloads(publish_and_poll(consumer, "second").messages) == [b"second"]
    with start() as consumer:
        consumer.acknowledge()
        delivery = consumer.poll(0)
        assert payloads(delivery.messages) == [b"first", b"second"]
        offsets |= delivery.offsets
    with start() as consumer:
        assert payloads(publish_and_poll(consumer, "third").messages) == [b"third"]
