"""An MQTT input asks a Sparkplug node for its births, if it may have missed one."""

import pytest
from formats.sparkplug_payloads import parsed, payload
from formats.unpacked import declaration
from paho.mqtt.publish import single
from servers.process import HOST, wait_until

import tailrace
from tailrace.connectors.mqtt.rebirths import Rebirths
from tailrace.formats.sparkplug_nodes import Nodes
from tailrace.mqtt import MqttAddress, Subscriber

BIRTH = payload({"name": "Temp", "alias": 1, "datatype": 3, "int_value": 20}, seq=0)


def data(value, seq):
    return payload({"alias": 1, "int_value": value}, seq=seq)


def test_node_that_was_born_before_the_subscription_is_asked_and_then_read(mosquitto, tmp_path):
    def publish(kind, body):
        single(f"spBv1.0/g/{kind}/n", body, 1, hostname=HOST, port=mosquitto.port)

    def values():
        return [row["VALUE"] for row in db.query("SELECT * FROM signals WHERE signal = 'Temp'")]

    node = Subscriber(MqttAddress.parse(mosquitto.url("spBv1.0/g/NCMD/n")))
    with node, tailrace.connect(tmp_path / "data") as db:
        db.execute(declaration())
        with db.attach(inputs=[f"signals={mosquitto.url('spBv1.0/#')}"]):
            publish("NDATA", data(19, seq=7))
            [command] = node.poll(20)
            publish("NBIRTH", BIRTH)
            publish("NDATA", data(21, seq=1))
            wait_until(lambda: values() == [20, 21])
        assert db.engine.log.counts == {"bad": 1, "ignored": 1}
    request = parsed(command.payload)
    [metric] = request.metrics
    assert (metric.name, metric.datatype, metric.boolean_value) == (
        "Node Control/Rebirth",
        11,
        True,
    )
    assert request.timestamp > 10**12 and not request.HasField("seq")
    assert (command.packet_id, command.is_retained) == (0, False)


@pytest.mark.parametrize(
    ("numbers", "is_asked"),
    [([*range(1, 256), 0, 1], False), ([1, 3], True), ([1, None, 2], False), ([1, 1], True)],
)
def test_gap_in_the_sequence_may_hide_a_birth(numbers, is_asked):
    nodes = Nodes()
    nodes.note("g/n", 0, is_birth=True)
    for number in numbers:
        nodes.note("g/n", number, is_birth=False)
    assert bool(nodes.with_gap) == is_asked


def rebirths(topic):
    return Rebirths(MqttAddress.parse(f"mqtt://localhost/{topic}"))


def test_node_that_does_not_answer_is_asked_ever_more_rarely():
    asking, asked_at = rebirths("spBv1.0/#"), []
    for second in range(200):
        asking.nodes.unknown.add("g/n")
        asked_at += [second] * len(asking.due(second))
    assert asked_at == [0, 10, 30, 70, 150]


@pytest.mark.parametrize(
    ("topic", "asked"),
    [
        ("#", {"g/unknown", "g/gap"}),
        ("spBv1.0/g/#", {"g/unknown", "g/gap"}),
        ("spBv1.0/g/+/+", {"g/unknown"}),  # It does not get the messages of devices.
        ("$share/a/spBv1.0/#", {"g/unknown"}),
        ("#?rebirth=no", set()),
    ],
)
def test_gaps_count_only_where_all_of_a_nodes_messages_come(topic, asked):
    asking = rebirths(topic)
    asking.nodes.unknown.add("g/unknown")
    asking.nodes.with_gap.add("g/gap")
    assert set(asking.due(0)) == asked
