import pytest

from tailrace import UsageError
from tailrace.connectors.mqtt.address import topic_fault
from tailrace.mqtt import MqttAddress


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("mqtt://localhost", MqttAddress("localhost")),
        ("mqtts://localhost/a", MqttAddress("localhost", 8883, "a", tls=True)),
        ("mqtt://[::1]:9/a/+/#", MqttAddress("::1", 9, "a/+/#")),
        ("mqtt://localhost/a/%2B/%23", MqttAddress("localhost", topic="a/+/#")),
        ("mqtt://localhost//a", MqttAddress("localhost", topic="/a")),
        ("mqtt://me:p@s#s:%2F@localhost", MqttAddress("localhost", user="me", password="p@s#s:/")),
        (
            "mqtt://localhost/#?client_id=a+b&protocol=3.1.1",
            MqttAddress("localhost", topic="#", client_id="a+b", protocol="3.1.1"),
        ),
        (
            "mqtts://localhost:1?ca_file=/a&cert_file=b%20c&key_file=d",
            MqttAddress("localhost", 1, tls=True, ca_file="/a", cert_file="b c", key_file="d"),
        ),
    ],
)
def test_url_is_read(url, expected):
    assert MqttAddress.parse(url, {}) == expected


def test_password_comes_from_the_url_or_else_the_environment():
    environment = {"TAILRACE_MQTT_PASSWORD": "outer"}
    urls = ["mqtt://me:inner@localhost", "mqtt://me@localhost", "mqtt://localhost"]
    passwords = [MqttAddress.parse(url, environment).password for url in urls]
    assert passwords == ["inner", "outer", None]


def test_printed_address_has_no_password():
    address = MqttAddress.parse("mqtt://me:hunter2@localhost/a")
    assert (
        f"{address} {address!r}" == "mqtt://localhost:1883/a <MqttAddress mqtt://localhost:1883/a>"
    )


@pytest.mark.parametrize(
    "url",
    [
        "http://me:hunter2@localhost",
        "mqtt://me:hunter2",
        "mqtt://me:12/hunter2@localhost",
        "mqtt://me:12?hunter2@localhost",
        "mqtt://me:hunter2@localhost:65536",
        "mqtt://localhost?password=hunter2",
        "mqtt://localhost?protocol=hunter2",
        "mqtt://me:hunter2@localhost?ca_file=a",
        "mqtts://me:hunter2@localhost?key_file=a",
    ],
)
def test_wrong_url_is_refused_without_quoting_it(url):
    with pytest.raises(UsageError) as caught:
        MqttAddress.parse(url)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("topic", ["", "a#", "#/a", "a/+b", "a+/b", "a\0", "\ud800"])
def test_malformed_filter_has_a_fault(topic):
    assert topic_fault(topic, wildcards=True)


@pytest.mark.parametrize("topic", ["#", "+", "+/+/#", "a/+/b"])
def test_wildcards_are_only_for_subscribing(topic):
    assert topic_fault(topic, wildcards=True) is None
    assert topic_fault(topic, wildcards=False)
