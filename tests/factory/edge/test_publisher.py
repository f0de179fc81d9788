import json
from contextlib import closing
from threading import Event

import pytest
from servers.process import HOST, free_port, wait_until
from servers.scripted_broker import scripted_broker

from tailrace import UsageError
from tailrace.factory.edge import publisher as publisher_module
from tailrace.factory.edge.destination import Destination
from tailrace.factory.edge.publisher import OutboxPublisher
from tailrace.mqtt import MqttAddress, MqttError, Subscriber

QUICK = {"PUBLISHER_BACKOFF_SECONDS": 0.05, "PUBLISHER_MAX_BACKOFF_SECONDS": 0.2}


@pytest.fixture
def drain(outbox, settings):
    def run(url, **values):
        destination = Destination.from_settings(settings(**values), url)
        with closing(OutboxPublisher(outbox, destination, Event())) as publisher:
            publisher.drain()
        return publisher

    return run


@pytest.fixture
def start_mosquitto(start_mosquitto):
    """Its brokers keep messages for a subscriber that has left, unless `unheard` is given."""

    def start(*, unheard=False, **options):
        broker = start_mosquitto(**options)
        if not unheard:
            listen(broker).close()
        return broker

    return start


def listen(broker, topic="#"):
    return Subscriber(MqttAddress.parse(broker.url(topic)), "listener")


def take(subscriber, count):
    messages = []
    wait_until(lambda: messages.extend(subscriber.poll()) or len(messages) >= count)
    return [(each.topic, json.loads(each.payload)) for each in messages]


def test_files_are_stamped_sent_in_order_and_deleted(
    outbox, message, mosquitto, drain, monkeypatch
):
    monkeypatch.setattr(publisher_module, "system_clock", lambda: 1_780_913_100_500)
    for number in range(30):
        outbox.write(message(number, published_at=None, extra=[1]))
    with listen(mosquitto) as subscriber:
        drain(mosquitto.url(), DATA_PLANE_INSTANCE_ID="pi")
        received = take(subscriber, 30)
    stamps = {"published_at": "2026-06-08T10:05:00Z", "data_plane_instance_id": "pi", "extra": [1]}
    assert received == [("aegis/factory-a/factory_state", message(n, **stamps)) for n in range(30)]
    assert list(outbox.waiting()) == []
    assert mosquitto.log().count(" as pi ") == 1


def test_real_devices_files_are_published(outbox, shared, mosquitto, drain):
    for line in (shared / "factory" / "real-messages.jsonl").read_text().splitlines():
        (outbox.root / f"{json.loads(line)['message_id']}.json").write_text(f"{line}\n")
    assert drain(mosquitto.url()).published == 2


def test_nan_does_not_cost_the_message(outbox, message, mosquitto, drain):
    payload = {"sensor": {"humidity_percent_avg": float("nan")}, "ai_result": {"fire_score": 0.99}}
    (outbox.root / "a.json").write_text(json.dumps(message(payload=payload), indent=2))
    with listen(mosquitto) as subscriber:
        drain(mosquitto.url())
        [(_, received)] = take(subscriber, 1)
    assert received["payload"] == payload | {"sensor": {"humidity_percent_avg": None}}


def test_invalid_files_are_quarantined_and_the_others_go_on(
    outbox, message, mosquitto, drain, caplog
):
    changes = [
        *({"factory_id": each} for each in ("../x/y", None, "", "a#", "a+", ".a", "a\n", "\ud800")),
        {"node_id": 7},
        {"source_type": "pipeline_heartbeat"},
        {"source_type": []},
        {"payload": []},
        {"payload": {"text": "x" * 131_072}},
        {"source_timestamp": "yesterday"},
        {"source_timestamp": 5},
    ]
    lacking = [{key: it for key, it in message().items() if key != gone} for gone in message()]
    invalid = [*lacking, *(message(**each) for each in changes)]
    bodies = [
        b"",
        b"{",
        b"[]",
        b"\xff",
        b"[" * 100_000,
        *(json.dumps(it).encode() for it in invalid),
    ]
    for number, body in enumerate(bodies):
        (outbox.root / f"{number}.json").write_bytes(body)
    outbox.write(message())
    assert drain(mosquitto.url()).published == 1
    assert sorted(path.read_bytes() for path in outbox.root.glob("quarantine/*")) == sorted(bodies)
    assert "it has no environment_type" in caplog.text


def test_files_stay_if_the_broker_accepts_the_connection_then_discards(outbox, message, drain):
    for number in range(50):
        outbox.write(message(number))
    with scripted_broker(acknowledges=False) as broker, pytest.raises(MqttError, match="nothing"):
        drain(broker.url, IOT_TIMEOUT_SECONDS=0.3)
    assert len(broker.received) >= 50
    assert len(list(outbox.waiting())) == 50


def test_denied_files_stay_and_the_others_go_on(outbox, message, start_mosquitto, edge):
    broker = start_mosquitto(acl="topic readwrite aegis/factory-a/#")
    outbox.write(message(1, factory_id="intruder"))
    outbox.write(message(2))
    process = edge("publish", "--once", "--mqtt", broker.url())
    assert process.wait() == 1
    assert "Not authorized" in process.stderr.read()
    assert list(outbox.waiting()) == [f"{message(1)['message_id']}.json"]


def test_denied_file_is_sent_once_it_is_allowed(outbox, message, start_mosquitto, edge):
    broker = start_mosquitto(acl="topic readwrite other")
    outbox.write(message())
    process = edge("publish", "--mqtt", broker.url(), **QUICK)
    assert any("Not authorized" in line for line in process.stderr)
    (broker.folder / "acl").write_text("topic readwrite #\n")
    broker.restart()
    wait_until(lambda: not list(outbox.waiting()))


def test_files_stay_while_nobody_subscribes(outbox, message, start_mosquitto, edge):
    broker = start_mosquitto(unheard=True)
    for number in range(300):
        (outbox.root / f"{number}.json").write_text(json.dumps(message(number)))
    process = edge("publish", "--once", "--mqtt", broker.url())
    assert (process.wait(), len(list(outbox.waiting()))) == (1, 300)
    assert process.stderr.read().count("Nobody subscribes to aegis/factory-a/factory_state") == 1


def test_backlog_is_probed_with_one_file_and_drains_once_a_hub_subscribes(
    outbox, message, start_mosquitto, settings, monkeypatch
):
    broker, waits, reads, read = start_mosquitto(unheard=True), [], [], outbox.read
    for number in range(300):
        (outbox.root / f"{number:03}.json").write_text(json.dumps(message(number)))
    outbox.read = lambda name: reads.append(name) or read(name)

    class Script(Event):
        def wait(self, seconds):
            waits.append(seconds)
            if len(waits) == 100:
                assert (publisher.published, reads[300:]) == (0, ["000.json"] * 3)
                listen(broker).close()
            elif publisher.published == 300 or len(waits) == 200:
                self.set()

    monkeypatch.setattr(publisher_module, "monotonic", lambda: sum(waits))
    destination = Destination.from_settings(settings(), broker.url())
    with closing(publisher := OutboxPublisher(outbox, destination, Script())):
        publisher.run()
    assert (list(outbox.waiting()), publisher.kept) == ([], set())
    with listen(broker) as subscriber:
        received = [body["message_id"] for _, body in take(subscriber, 300)]
    assert received == [message(number)["message_id"] for number in range(300)]


def test_backlog_drains_though_its_oldest_file_was_taken_away(
    outbox, message, start_mosquitto, edge
):
    broker = start_mosquitto(unheard=True)
    for number in range(3):
        outbox.write(message(number))
    process = edge("publish", "--mqtt", broker.url(), **QUICK)
    assert any("Nobody subscribes" in line for line in process.stderr)
    outbox.remove(next(outbox.waiting()))
    with listen(broker):
        wait_until(lambda: not list(outbox.waiting()))


def test_topic_with_no_subscriber_holds_up_no_other(outbox, message, start_mosquitto, drain):
    broker = start_mosquitto(unheard=True)
    outbox.write(message(1, factory_id="other"))
    outbox.write(message(2))
    with listen(broker, "aegis/factory-a/#"):
        assert drain(broker.url()).published == 1
    assert list(outbox.waiting()) == [f"{message(1)['message_id']}.json"]


def test_broker_whose_rules_take_the_messages_is_drained(outbox, message, start_mosquitto, drain):
    outbox.write(message(1))
    with scripted_broker() as broker:  # Like AWS IoT Core, it answers Success with no subscriber.
        assert drain(broker.url).published == 1
    outbox.write(message(2))
    assert (
        drain(start_mosquitto(unheard=True).url(), PUBLISHER_NEEDS_SUBSCRIBER="no").published == 1
    )


def test_file_that_cannot_be_deleted_is_reported(outbox, message, mosquitto, drain, caplog):
    def remove(_):
        raise PermissionError(13, "Permission denied")

    outbox.write(message())
    outbox.remove = remove
    assert drain(mosquitto.url()).kept == set(outbox.waiting())
    assert "cannot be deleted (Permission denied)" in caplog.text


def test_3_1_1_is_used_only_on_request(outbox, message, drain, caplog):
    outbox.write(message())
    with scripted_broker(speaks_v5=False) as broker:
        with pytest.raises(MqttError, match="Unsupported protocol"):
            drain(broker.url)
        assert drain(f"{broker.url}?protocol=3.1.1").published == 1
    assert "MQTT 3.1.1 cannot say" in caplog.text


def test_wait_doubles_to_its_limit_and_resets_on_success(outbox, message, settings, mosquitto):
    waits = []

    class Script(Event):
        def wait(self, seconds):
            waits.append(seconds)
            if len(waits) == 6:
                mosquitto.start()
            elif len(waits) == 7:
                publisher.close()
                mosquitto.kill()
                outbox.write(message(2))
            elif len(waits) == 8:
                self.set()

    mosquitto.stop()
    outbox.write(message(1))
    destination = Destination.from_settings(settings(), mosquitto.url())
    publisher = OutboxPublisher(outbox, destination, Script())
    publisher.run()
    assert (waits[:6], waits[7], publisher.published) == ([5, 10, 20, 40, 60, 60], 5, 1)


def test_iot_settings_give_mutual_tls_and_a_pace(outbox, message, start_mosquitto, settings, drain):
    broker = start_mosquitto(tls=True)
    iot = {
        "IOT_ENDPOINT": HOST,
        "IOT_PORT": broker.port,
        "IOT_CA_FILE": broker.folder / "ca.crt",
        "IOT_CERT_FILE": broker.folder / "client.crt",
        "IOT_KEY_FILE": broker.folder / "client.key",
        "IOT_CLIENT_ID": "thing",
    }
    outbox.write(message())
    assert drain(None, **iot).published == 1
    assert " as thing " in broker.log()
    assert 0 < Destination.from_settings(settings(**iot)).max_per_second < 100
    assert Destination.from_settings(settings(), broker.url()).max_per_second == 0


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({}, "AEGIS_IOT_ENDPOINT is not set"),
        ({"IOT_ENDPOINT": HOST}, "AEGIS_IOT_CA_FILE is not set"),
        ({"IOT_ENDPOINT": HOST, "IOT_PORT": 70_000}, "at most 65535"),
        ({"MQTT_URL": f"mqtt://{HOST}", "IOT_TIMEOUT_SECONDS": "soon"}, "is 'soon'"),
        ({"MQTT_URL": f"mqtt://{HOST}", "PUBLISHER_NEEDS_SUBSCRIBER": "maybe"}, "yes or no"),
        ({"MQTT_URL": f"mqtt://{HOST}/aegis/#"}, "wildcard"),
    ],
)
def test_wrong_setting_is_named(settings, values, words):
    with pytest.raises(UsageError, match=words):
        Destination.from_settings(settings(**values))


def test_once_fails_without_a_broker_and_keeps_the_file(outbox, message, edge):
    outbox.write(message())
    process = edge("publish", "--once", "--mqtt", f"mqtt://me:hunter2@{HOST}:{free_port()}")
    _, errors = process.communicate()
    assert (process.returncode, len(list(outbox.waiting()))) == (1, 1)
    assert "Cannot connect" in errors and "hunter2" not in errors


def test_nothing_is_lost_when_publisher_and_broker_go_down(outbox, message, mosquitto, edge):
    for number in range(600):
        (outbox.root / f"{number}.json").write_text(json.dumps(message(number)))

    def start_and_leave(files):
        process = edge("publish", "--mqtt", mosquitto.url(), PUBLISHER_MAX_PER_SECOND=600, **QUICK)
        wait_until(lambda: len(list(outbox.waiting())) <= files)
        return process

    start_and_leave(500).kill()
    process = start_and_leave(300)
    mosquitto.restart()
    wait_until(lambda: not list(outbox.waiting()))
    process.terminate()
    assert process.wait(20) == 0
    missing = {message(number)["message_id"] for number in range(600)}
    with listen(mosquitto) as subscriber:
        while missing:
            missing -= {body["message_id"] for _, body in take(subscriber, 1)}
