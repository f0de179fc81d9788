"""Inputs and workers come back by themselves, lose nothing, and say while they are down."""

import resource
from http.server import BaseHTTPRequestHandler, HTTPServer
from uuid import uuid4

import pytest
from factory.plant import encoded, infra, ms, reading
from paho.mqtt import publish as paho
from servers.process import HOST, free_port, wait_until

from tailrace.factory.contract.times import system_clock
from tailrace.factory.live.inputs import BrokerInput
from tailrace.mqtt import MqttAddress, Publisher
from tailrace.serving import Health

TOPIC = "aegis/north/factory_state"
needs_prlimit = pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
both_protocols = pytest.mark.parametrize("protocol", ["5", "3.1.1"])


def publish(broker, bodies):
    with Publisher(MqttAddress.parse(broker.url())) as publisher:
        for body in bodies:
            publisher.publish(TOPIC, body)
        assert not any(receipt.refusal for receipt in publisher.flush(30))


def readings(*bounds):
    return encoded(*map(reading, range(*bounds)))


def ids(count):
    return sorted(reading(n)["message_id"] for n in range(count))


def outlast_a_full_disk(server, part, send):
    send(readings(10))
    wait_until(lambda: len(server.message_ids()) == 10, 60)
    server.limit_files(4096)
    send(readings(10, 50))
    assert "disk" in wait_until(lambda: server.faults().get(part))
    send(readings(50, 100))
    server.limit_files(None)
    wait_until(lambda: not server.faults() and len(server.message_ids()) >= 100)
    assert server.message_ids() == ids(100)


@needs_prlimit
def test_mqtt_input_outlasts_a_full_disk_and_an_absent_broker(up, mosquitto):
    server, part = up("--mqtt", mosquitto.url()), f"input {mosquitto.url('aegis/+/+')}"
    outlast_a_full_disk(server, part, lambda bodies: publish(mosquitto, bodies))
    mosquitto.stop()
    assert str(mosquitto.port) in wait_until(lambda: server.faults().get(part))
    mosquitto.start()
    publish(mosquitto, readings(100, 101))
    wait_until(lambda: not server.faults() and server.message_ids() == ids(101))


@needs_prlimit
def test_kafka_input_outlasts_a_full_disk(up, kafka):
    from confluent_kafka import Producer
    from confluent_kafka.admin import AdminClient, NewTopic

    topic, servers = f"aegis-{uuid4()}", f"{HOST}:{kafka.port}"
    admin = AdminClient({"bootstrap.servers": servers})
    admin.create_topics([NewTopic(topic, 2)])[topic].result()
    producer = Producer({"bootstrap.servers": servers})

    def send(bodies):
        for body in bodies:
            producer.produce(topic, body, "north")
        assert producer.flush(10) == 0

    server = up("--kafka", f"kafka://{servers}/{topic}?group={topic}")
    outlast_a_full_disk(server, f"input kafka://{servers}/{topic}", send)


@both_protocols
def test_kills_during_a_backlog_keep_and_refuse_each_message_once(up, mosquitto, protocol):
    server = up("--mqtt", mosquitto.url(protocol=protocol))
    server.stop()
    publish(mosquitto, (it for body in readings(4000) for it in (body, b"bad " + body)))
    for _ in range(2):
        before = len(server.start().message_ids())
        wait_until(lambda before=before: len(server.message_ids()) > min(before, 3999))
        server.kill()
    publish(mosquitto, readings(4000, 4001))
    server.start()
    wait_until(lambda: len(server.message_ids()) > 4000)
    assert server.message_ids() == ids(4001)
    assert len(server.show("refused")) == 4000


@both_protocols
def test_invalid_retained_message_is_refused_once(up, mosquitto, protocol):
    paho.single(TOPIC, "nonsense", qos=1, retain=True, hostname=HOST, port=mosquitto.port)
    server = up("--mqtt", mosquitto.url(protocol=protocol))
    for count in (1, 2):
        publish(mosquitto, readings(count - 1, count))
        wait_until(lambda count=count: len(server.message_ids()) == count)
        server.restart()
    assert len(server.show("refused")) == 1


def test_client_that_fails_is_replaced():
    class Client:
        is_closed = False

        def fault(self):
            return None

        def close(self):
            self.is_closed = True

    def receive(client):
        if client is first:
            raise RuntimeError("broken")
        received.append(client)

    input_, health, received = BrokerInput("test", Client), Health(), []
    first = input_.client
    with input_.running(lambda: input_.poll(receive) or 0.01, health):
        assert "broken" in wait_until(lambda: health.fault("input test"))
        wait_until(lambda: received and not health.fault("input test"))
        assert (first.is_closed, received[0].is_closed) == (True, False)
    assert received[0].is_closed


def test_alert_delivery_is_down_until_the_webhook_answers(up):
    class Webhook(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(204)
            self.end_headers()

    port = free_port()
    server = up(environment={"ALERT_WEBHOOK_URL": f"http://{HOST}:{port}/secret"})
    now = (system_clock() - ms(0)) // 1000
    server.post(infra(now), reading(now, fire=0.99))
    fault = wait_until(server.faults)["alert delivery"]
    assert fault.startswith("The webhook of north has failed. It did not answer")
    with HTTPServer((HOST, port), Webhook) as receiver:
        receiver.timeout = 0.1
        wait_until(lambda: receiver.handle_request() or not server.faults())
