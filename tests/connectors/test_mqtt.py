import random
import socket
import subprocess
from threading import Thread

import pytest
from paho.mqtt import publish as paho
from paho.mqtt.client import CallbackAPIVersion, Client, MQTTv5
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from servers.process import HOST, free_port, program, wait_until
from servers.scripted_broker import scripted_broker

from tailrace import UsageError
from tailrace.connectors.mqtt.wire import Wire
from tailrace.mqtt import Backoff, MqttAddress, MqttError, Publisher, Subscriber

parse = MqttAddress.parse
both_protocols = pytest.mark.parametrize("protocol", ["5", "3.1.1"])


def numbered(*bounds):
    return [b"%d" % number for number in range(*bounds)]


def send(url, payloads, topic="t"):
    with Publisher(parse(url)) as publisher:
        for payload in payloads:
            publisher.publish(topic, payload, payload)
        return {receipt.token: receipt.refusal for receipt in publisher.flush(20)}


def take(subscriber, count):
    messages = []
    while len(messages) < count:
        batch = subscriber.poll(20)
        assert batch, f"only {len(messages)} of {count} came"
        messages += batch
    return messages


def payloads(messages):
    return [message.payload for message in messages]


@both_protocols
@pytest.mark.parametrize("options", [{}, {"users": {"me": "p@ss/#?"}}, {"tls": True}])
def test_messages_of_any_size_arrive_in_order(start_mosquitto, options, protocol):
    url = start_mosquitto(**options).url("a/+/#", protocol=protocol)
    chance = random.Random(1)
    sent = [*numbered(2_000), *(chance.randbytes(size) for size in (0, 127, 16_384, 3_000_000))]
    with Subscriber(parse(url)) as subscriber:
        assert send(url, sent, "a/설비/c") == dict.fromkeys(sent)
        received = []
        for batch in subscriber.batches():
            received += batch
            subscriber.acknowledge(batch)
            if len(received) >= len(sent):
                break
    assert payloads(received) == sent
    assert {(each.topic, each.is_redelivery) for each in received} == {("a/설비/c", False)}


def test_properties_and_qos_0_are_read(mosquitto):
    properties = Properties(PacketTypes.PUBLISH)
    properties.UserProperty = ("unit", "x" * 300)
    with Subscriber(parse(mosquitto.url("t"))) as subscriber:
        client = Client(CallbackAPIVersion.VERSION2, protocol=MQTTv5)
        client.connect(HOST, mosquitto.port)
        client.publish("t", b"body", qos=0, properties=properties)
        [message] = take(subscriber, 1)
        client.disconnect()
        subscriber.acknowledge([message])
    assert (message.payload, message.packet_id) == (b"body", 0)


def test_packets_may_be_cut_anywhere():
    stream = (b"\x3a\x87\x01\x00\x01t\x01\x02\x00" + b"x" * 129 + b"\xd0\x00") * 2
    for cut in range(1, len(stream)):
        ours, theirs = socket.socketpair()
        with ours, theirs:
            ours.setblocking(False)
            wire, messages = Wire(ours, has_properties=True), []
            for piece in (stream[:cut], stream[cut:]):
                theirs.sendall(piece)
                messages += wire.read()
        seen = [(each.payload, each.packet_id, each.is_redelivery) for each in messages]
        assert (seen, wire.for_paho) == ([(b"x" * 129, 258, True)] * 2, b"\xd0\x00" * 2)


@both_protocols
def test_only_unacknowledged_messages_come_again(mosquitto, protocol):
    url = mosquitto.url("t", protocol=protocol)
    with Subscriber(parse(url), "me") as subscriber:
        send(url, numbered(10))
        first = take(subscriber, 10)
        subscriber.acknowledge(first[:6])
        subscriber.acknowledge(first[:3])
    send(url, [b"while away"])
    with Subscriber(parse(url), "me") as subscriber:
        again = take(subscriber, 5)
    assert payloads(again) == [*numbered(6, 10), b"while away"]
    assert [each.is_redelivery for each in again] == [True] * 4 + [False]


def test_window_is_wider_than_the_brokers_default(start_mosquitto):
    url = start_mosquitto(settings=["max_inflight_messages 20"]).url("t")
    with Subscriber(parse(url)) as subscriber:
        send(url, numbered(3_000))
        assert payloads(take(subscriber, 3_000)) == numbered(3_000)


def test_retained_message_comes_once_per_session(mosquitto):
    paho.single("t", b"kept", qos=1, retain=True, hostname=HOST, port=mosquitto.port)
    with Subscriber(parse(mosquitto.url("t")), "me") as subscriber:
        [message] = take(subscriber, 1)
        subscriber.acknowledge([message])
    with Subscriber(parse(mosquitto.url("t")), "me") as subscriber:
        send(mosquitto.url(), [b"next"])
        assert (message.is_retained, payloads(take(subscriber, 1))) == (True, [b"next"])


def test_acknowledging_a_lost_connections_batch_loses_nothing(mosquitto, caplog):
    url = mosquitto.url("t")
    with Subscriber(parse(url), "me") as subscriber:
        send(url, [b"old"])
        old = take(subscriber, 1)
        mosquitto.kill()
        mosquitto.start()
        wait_until(lambda: "again." in caplog.text and "Connected" in caplog.text)
        send(url, [b"new"])
        assert take(subscriber, 1)[0].packet_id == old[0].packet_id
        subscriber.acknowledge(old)
    assert "lost the session" in caplog.text
    with Subscriber(parse(url), "me") as subscriber:
        assert payloads(take(subscriber, 1)) == [b"new"]


def test_idle_reader_holds_a_bounded_batch(mosquitto):
    sent = [number.ljust(100_000) for number in numbered(300)]
    with Subscriber(parse(mosquitto.url("t"))) as subscriber:
        send(mosquitto.url(), sent)
        first = subscriber.poll(20)
        assert len(first) < 100
        assert payloads(first + take(subscriber, 300 - len(first))) == sent


def test_close_ends_batches(mosquitto):
    subscriber = Subscriber(parse(mosquitto.url("t")))
    Thread(target=subscriber.close).start()
    assert list(subscriber.batches()) == []


def test_what_is_published_during_an_outage_is_sent_once(mosquitto):
    address = parse(mosquitto.url("t"))
    Subscriber(address, "me").close()
    with Publisher(address, max_pending=50) as publisher:
        mosquitto.stop()
        wait_until(lambda: not publisher.is_connected)
        queued = [publisher.publish("t", each, timeout_seconds=0) for each in numbered(51)]
        assert queued == [True] * 50 + [False]
        mosquitto.start()
        publisher.publish("t", b"last")
        assert [each.refusal for each in publisher.flush(20)] == [None] * 51
    with Subscriber(address, "me") as subscriber:
        assert payloads(take(subscriber, 51)) == [*numbered(50), b"last"]


def test_each_message_gets_its_own_verdict(start_mosquitto):
    broker = start_mosquitto(acl="topic readwrite open", settings=["max_packet_size 1000"])
    with Publisher(parse(broker.url())) as publisher:
        for topic, size in [("closed", 1), ("a/#", 1), ("large", 1_000), ("open", 900)]:
            publisher.publish(topic, b"x" * size, topic)
        receipts = {receipt.token: receipt for receipt in publisher.flush(20)}
    assert (receipts["closed"].refusal, receipts["closed"].reason_code) == ("Not authorized", 0x87)
    assert "only for subscribing" in receipts["a/#"].refusal
    assert "1,000 bytes" in receipts["large"].refusal
    assert receipts["open"].refusal is None


def test_message_that_ends_connections_does_not_block_the_rest():
    with scripted_broker(hangs_up_on=b"3") as broker:
        refusals = send(broker.url, numbered(8))
    assert "hangs up" in refusals.pop(b"3")
    assert list(refusals.values()) == [None] * 7


def test_silent_connection_is_replaced():
    with (
        scripted_broker(acknowledges=False) as broker,
        Publisher(parse(broker.url), timeout_seconds=0.3) as publisher,
    ):
        publisher.publish("t", b"x")
        wait_until(lambda: len(broker.received) > 1)
        assert publisher.receipts() == []
        broker.acknowledges = True
        assert [each.refusal for each in publisher.flush(20)] == [None]


def test_paced_publisher_holds_the_next_message_back():
    with (
        scripted_broker() as broker,
        Publisher(parse(broker.url), max_per_second=1e-4) as publisher,
    ):
        for payload in numbered(3):
            publisher.publish("t", payload)
        assert len(publisher.receipts(20)) == 1
        assert (publisher.pending, broker.received) == (2, [b"0"])


def test_older_broker_is_spoken_to_in_3_1_1_unless_5_was_asked_for():
    with scripted_broker(speaks_v5=False) as broker:
        assert send(broker.url, [b"x"]) == {b"x": None}
        assert broker.versions == [5, 4]
        with pytest.raises(MqttError, match=r"protocol=3\.1\.1"):
            Publisher(parse(f"{broker.url}?protocol=5"))


def test_refused_subscription_is_an_error():
    with scripted_broker(grant=0x87) as broker, pytest.raises(MqttError, match="Not authorized"):
        Subscriber(parse(f"{broker.url}/t"))


@both_protocols
def test_wrong_password_is_an_error_that_does_not_show_it(start_mosquitto, protocol, caplog):
    url = start_mosquitto(users={"me": "right"}).url("t", protocol=protocol)
    with pytest.raises(MqttError, match="refused the connection: Not authorized") as caught:
        Subscriber(parse(url.replace("right", "hunter2")))
    assert "hunter2" not in f"{caught.value}{caplog.text}"


def test_absent_or_mute_broker_is_an_error():
    with pytest.raises(MqttError, match="that the broker is running"):
        Publisher(MqttAddress(HOST, free_port()))
    with socket.create_server((HOST, 0)) as mute, pytest.raises(MqttError, match="no answer"):
        Publisher(MqttAddress(*mute.getsockname()), timeout_seconds=0.05)


def test_tls_errors_name_the_missing_option(start_mosquitto):
    broker = start_mosquitto(tls=True)
    with pytest.raises(MqttError, match="ca_file"):
        Publisher(parse(broker.url(ca_file=None)))
    with pytest.raises(MqttError, match="cert_file"):
        Publisher(parse(broker.url(cert_file=None, key_file=None)))
    with pytest.raises(MqttError, match="mqtts://"):
        Publisher(MqttAddress(HOST, broker.port))
    with pytest.raises(UsageError, match="Cannot load absent"):
        Publisher(parse(broker.url(ca_file="absent")))
    locked = broker.folder / "locked.key"
    encrypt = ["pkey", "-in", broker.folder / "client.key", "-aes128", "-passout", "pass:word"]
    subprocess.run([program("openssl"), *encrypt, "-out", locked], check=True)
    with pytest.raises(UsageError, match="must not be encrypted"):
        Publisher(parse(broker.url(key_file=locked)))


def test_backoff_doubles_to_its_limit_and_resets():
    backoff = Backoff(5, 60)
    assert [backoff.next_seconds() for _ in range(6)] == [5, 10, 20, 40, 60, 60]
    backoff.reset()
    assert backoff.next_seconds() == 5


def test_outage_is_logged_once_however_many_tries_it_takes(mosquitto, caplog, monkeypatch):
    tries = []
    monkeypatch.setattr(Backoff, "next_seconds", lambda _: tries.append(1) or 0.01)
    with Subscriber(parse(mosquitto.url("t")), "me"):
        mosquitto.kill()
        wait_until(lambda: len(tries) > 10)
    assert caplog.text.count("Connection refused. Trying again.") == 1
