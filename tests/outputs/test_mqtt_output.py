"""An MQTT output's topics and rate."""

import json

import pytest
from outputs.test_database_output import COPY, STREAM, SUMS

from tailrace.connectors.mqtt import sink
from tailrace.mqtt import MqttAddress, Subscriber


def published(run, broker, topic, keys, script=COPY, values=None):
    rows = [{"k": k, "ts": 0, "n": n} for k, n in zip(keys, values or range(99), strict=False)]
    with Subscriber(MqttAddress.parse(broker.url("#"))) as subscriber:
        run(script, f"--output {broker.url(topic)}", [*rows, {"k": "end", "ts": 0, "n": 99}])
        messages = []
        while not messages or b"end" not in messages[-1].payload:
            more = subscriber.poll(20)
            assert more
            messages += more
    return [(each.topic, *json.loads(each.payload).values()) for each in messages[:-1]]


def test_topic_takes_values_but_no_wildcard_and_no_further_level(run, mosquitto):
    keys = ["press", "a/b", "+", "#", "", None, "$SYS", "lathe"]
    assert published(run, mosquitto, "{k}/{{n}}/{N}", keys) == [
        ("press/{n}/0", "press", 0),
        ("lathe/{n}/7", "lathe", 7),
    ]
    assert "6 refused" in run.said


def test_last_part_may_have_levels_and_a_deletion_goes_to_its_keys_topic(run, mosquitto):
    found = published(run, mosquitto, "sums/{k}", ["a/b"] * 2, STREAM + SUMS, [1, -1])
    assert found == [("sums/a/b", "a/b", 1), ("sums/a/b", "a/b", True)]


def test_topic_that_the_broker_forbids_costs_only_its_rows(run, start_mosquitto):
    broker = start_mosquitto(acl="topic readwrite #\ntopic deny out/secret")
    assert published(run, broker, "out/{k}", ["secret", "a"]) == [("out/a", "a", 1)]
    assert "1 refused" in run.said and "Not authorized" in run.said


def test_topic_that_names_no_column_is_refused(run):
    run(COPY, "--output mqtt://127.0.0.1:1/{kk}", [], status=2)
    assert "names kk, which is no column" in run.said


@pytest.mark.parametrize(
    ("address", "rate"),
    [
        ("a1-ats.iot.eu-west-1.amazonaws.com/t", 90),
        ("a1.ats.iot.cn-north-1.amazonaws.com.cn/t", 90),
        ("a1-ats.iot.eu-west-1.amazonaws.com/t?max_per_second=0", 0),
        ("ec2-1-2-3-4.eu-west-1.compute.amazonaws.com/t", 0),
        ("iot.example.com/t?max_per_second=50", 50),
    ],
)
def test_address_gives_the_rate(address, rate):
    assert MqttAddress.parse(f"mqtts://{address}").publish_rate == rate


def test_output_publishes_at_its_addresss_rate(run, mosquitto, monkeypatch):
    made, publisher = [], sink.Publisher
    monkeypatch.setattr(sink, "Publisher", lambda *a, **k: made.append(k) or publisher(*a, **k))
    run(COPY, f"--output {mosquitto.url('t', max_per_second=500)}", [{"k": "a", "ts": 0}])
    assert made == [{"max_per_second": 500}]
