"""A message from a real broker counts once, over kills and restarts."""

import json
import socket

import pytest
from driver.test_mqtt import STREAM, broker, end, listen, publish
from paho.mqtt import publish as paho
from servers.process import HOST, wait_until

import tailrace

__all__ = ["broker"]

pytestmark = pytest.mark.parametrize("protocol", ["5", "3.1.1"])

COUNTS = STREAM.format("n INT", "value_format='JSON'") + (
    "SELECT n, COUNT(*) AS seen FROM r GROUP BY n EMIT CHANGES;"
)
COLUMNS = "n INT, mqtt_retained BOOLEAN, flag BYTES HEADER('mqtt.retained')"
FLAGS = STREAM.format(COLUMNS, "value_format='JSON'") + (
    "SELECT n, mqtt_retained, FROM_BYTES(flag, 'utf8') AS flag FROM r EMIT CHANGES;"
)


def flood(broker, payload, count):
    """Publish equal messages at QoS 1, much faster than a client library can."""
    body = b"\0\4in/a\0\1" + payload
    with socket.create_connection((HOST, broker.port)) as client, client.makefile("rb") as answers:
        client.sendall(b"\x10\x0d\0\4MQTT\4\2\0\0\0\1f")
        assert answers.read(4) == b"\x20\2\0\0"
        for _ in range(count // 500):
            client.sendall((bytes([0x32, len(body)]) + body) * 500)
            assert answers.read(4 * 500) == b"\x40\2\0\1" * 500


def last_rows(path):
    lines = path.read_bytes()[-200:].split(b"\n")[1:-1] if path.exists() else []
    return list(map(json.loads, lines))


@pytest.mark.parametrize("count", [60_000, 200_000])
def test_backlog_of_equal_messages_counts_exactly_over_kills(folder, broker, protocol, count):
    out = folder.path / "out.jsonl"
    arguments = f"--data d --output out.jsonl --input {broker.url('in/#', protocol=protocol)}"
    first = folder.start(COUNTS, arguments)
    wait_until(lambda: " in/#" in broker.log())
    end(first)
    flood(broker, b'{"n":1}', count)
    for goal in (count * 0.1, count * 0.5, count * 0.8):
        process = folder.start(COUNTS, arguments)
        wait_until(lambda goal=goal: any(row["SEEN"] > goal for row in last_rows(out)), 60)
        process.kill()
        process.wait()
    publish(broker, {"n": 2})
    process = folder.start(COUNTS, arguments)
    wait_until(lambda: {"N": 2, "SEEN": 1} in last_rows(out), 60)
    end(process)
    assert last_rows(out)[-2] == {"N": 1, "SEEN": count}


@pytest.mark.slow
def test_message_at_qos_0_outlives_a_kill_before_its_commit(folder, broker, protocol):
    stream = STREAM.format("n INT", "value_format='JSON'")
    process = listen(folder, broker, stream, "--data d", protocol=protocol)
    paho.single("in/a", '{"n": 7}', qos=0, hostname=HOST, port=broker.port)
    wait_until(lambda: any(b": 7" in each.read_bytes() for each in folder.path.glob("d/*.journal")))
    process.kill()
    process.wait()
    with tailrace.connect(folder.path / "d") as db:
        for count in (2, 3):  # A later message shows that each run has read the journal.
            with db.attach(inputs=[broker.url("in/#", protocol=protocol)]):
                publish(broker, {"n": 8})
                wait_until(lambda count=count: len(db.query("SELECT n FROM r")) >= count)
        assert [row["N"] for row in db.query("SELECT n FROM r")] == [7, 8, 8]


@pytest.mark.parametrize("qos", [0, 1])
def test_retained_message_counts_once_and_says_that_it_is_one(folder, broker, protocol, qos):
    def retain(topic, n):
        payload = json.dumps({"n": n, "mqtt_retained": "forged"})
        paho.single(topic, payload, qos=qos, retain=True, hostname=HOST, port=broker.port)

    def run(work=lambda: None):
        """Return the rows that come before a last message."""
        process = listen(folder, broker, FLAGS, "--data d", protocol=protocol)
        work()
        publish(broker, {"n": 0}, topic="in/last")
        rows = [tuple(row.values()) for row in iter(lambda: folder.next_row(process), last)]
        end(process)
        return rows

    def lose_session():
        paho.single("other", hostname=HOST, port=broker.port, client_id=client_id)

    last = {"N": 0, "MQTT_RETAINED": False, "FLAG": "false"}
    retain("in/a", 1)
    assert run(lambda: retain("in/b", 2)) == [(1, True, "true"), (2, False, "false")]
    client_id = broker.log().split(" 1 in/#")[0].split()[-1]
    assert run() == []
    lose_session()
    assert run() == []
    lose_session()
    retain("in/a", 3)
    assert run() == [(3, True, "true")]
