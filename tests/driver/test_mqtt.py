"""MQTT as an input and an output, against a real broker."""

import json
import time

import pytest
from servers.process import free_port, wait_until

import tailrace
from tailrace.connectors.mqtt.source import Backlog
from tailrace.engine.driver.arguments import Arguments
from tailrace.engine.driver.driver import Driver
from tailrace.engine.scripts.runner import ScriptRunner
from tailrace.model.errors import Script
from tailrace.mqtt import MqttAddress, Publisher, Subscriber

BOTH = pytest.mark.parametrize("data", ["", "--data d"])
STREAM = "CREATE STREAM r ({}) WITH (kafka_topic='r', {});"
JSON = STREAM.format("n INT", "value_format='JSON'")
COPY = JSON + "SELECT n FROM r EMIT CHANGES;"
SILENCE = STREAM.format("dev STRING", "value_format='JSON'") + (
    """CREATE TABLE silent AS SELECT dev, COUNT(*) AS n FROM r
    WINDOW SESSION (1 SECOND, IDLE TIMEOUT 1 SECOND, TIME PER KEY) GROUP BY dev EMIT FINAL;"""
)


def publish(broker, *payloads, topic="in/a"):
    with Publisher(MqttAddress.parse(broker.url())) as publisher:
        for each in payloads:
            publisher.publish(topic, each if isinstance(each, bytes) else json.dumps(each).encode())
        assert not any(receipt.refusal for receipt in publisher.flush(30))


@pytest.fixture
def broker(start_mosquitto):
    return start_mosquitto(settings=["log_type subscribe"])


def listen(folder, broker, script, arguments="", **options):
    """Start a run, and wait until it has subscribed."""
    before = broker.log().count(" in/#")
    process = folder.start(script, f"--input {broker.url('in/#', **options)} {arguments}")
    wait_until(lambda: broker.log().count(" in/#") > before or process.poll() is not None)
    assert process.poll() is None, process.stderr.read()
    return process


def end(process):
    process.terminate()
    said = process.stderr.read().decode()
    assert process.wait(60) == 0, said
    return said


@pytest.mark.parametrize(
    ("wildcard", "topic"), [("#", "out"), ("in/+/peak", "in/{n}/peak"), ("$share/a/in/#", "in/out")]
)
def test_output_that_an_inputs_wildcard_would_read_back_is_refused(folder, wildcard, topic):
    url = f"mqtt://127.0.0.1:{free_port()}"
    done = folder.run(COPY, f"--input {url}/{wildcard} --output {url}/{topic}", status=2)
    assert "would also be read as" in done.stderr


@BOTH
def test_payload_is_an_object_an_array_or_lines_and_bad_ones_block_nothing(folder, broker, data):
    process = listen(folder, broker, COPY, data)
    payloads = (
        {"n": 1},
        b"oops",
        [{"n": 2}, 7, {"n": 3}],
        b"",
        b'{"n":4}\n{"n":5}\n',
        b'{\n"n":6\n}',
    )
    publish(broker, *payloads)
    assert [folder.next_row(process)["N"] for _ in range(6)] == [1, 2, 3, 4, 5, 6]
    said = end(process)
    assert "in/#:2: bad" in said
    assert "Skipped 3 records: 3 bad." in said


@BOTH
def test_topic_name_can_be_read_and_no_payload_can_forge_it(folder, broker, data):
    columns = "mqtt_topic STRING, topic BYTES HEADER('mqtt.topic'), n INT"
    script = STREAM.format(columns, "value_format='JSON'")
    script += "SELECT mqtt_topic AS a, FROM_BYTES(topic, 'utf8') AS b FROM r EMIT CHANGES;"
    process = listen(folder, broker, script, data)
    publish(broker, [{"n": "x"}, {"n": 1, "topic": "?", "mqtt_topic": 5}], topic="in/press/1")
    assert folder.next_row(process) == {"A": "in/press/1", "B": "in/press/1"}


@BOTH
@pytest.mark.parametrize(
    ("columns", "properties", "payloads", "rows"),
    [
        ("k STRING KEY, a INT, b STRING", "value_format='DELIMITED'", [b'1,"x\ny"\n2,z', b"k,3,w"],
         [(None, 1, "x\ny"), (None, 2, "z"), ("k", 3, "w")]),
        ("mqtt_topic STRING KEY, v DOUBLE", "value_format='JSON', wrap_single_value=false",
         [b"hot", b"21.5"], [("in/a", 21.5)]),
        ("v STRING", "value_format='JSON', wrap_single_value=false", [b"ON", b"\xe9", b'"OFF"'],
         [("ON",), ("OFF",)]),
        ("v STRING", "value_format='KAFKA'", [b"{ any\ntext"], [("{ any\ntext",)]),
    ],
)  # fmt: skip
def test_payload_has_its_sources_format(folder, broker, data, columns, properties, payloads, rows):
    script = STREAM.format(columns, properties) + "SELECT * FROM r EMIT CHANGES;"
    process = listen(folder, broker, script, data)
    publish(broker, *payloads)
    assert [tuple(folder.next_row(process).values()) for _ in rows] == rows


@BOTH
def test_each_row_is_a_message_over_tls_and_no_password_is_shown(folder, start_mosquitto, data):
    broker = start_mosquitto(users={"me": "s3cret"}, tls=True, settings=["log_type subscribe"])
    with Subscriber(MqttAddress.parse(broker.url("out"))) as subscriber:
        process = listen(folder, broker, COPY, f"{data} --output {broker.url('out')} --log skips")
        publish(broker, b"oops", [{"n": 1}, {"n": 2}])
        got = []
        wait_until(lambda: got.extend(subscriber.poll(0.1)) or len(got) == 2)
    assert [message.payload for message in got] == [b'{"N":1}', b'{"N":2}']
    assert all(message.packet_id for message in got)
    assert "s3cret" not in end(process)
    assert not any(b"s3cret" in f.read_bytes() for f in folder.path.rglob("*") if f.is_file())


@BOTH
@pytest.mark.parametrize(
    ("script", "binding", "status"),
    [
        (COPY, "--input mqtt://me:s3cret@127.0.0.1:{}/t", 1),
        (COPY, "--input mqt://me:s3cret@127.0.0.1:{}/t", 2),
        (COPY, "--output mqtt://me:s3cret@127.0.0.1:{}/#", 2),
        (JSON, "--output mqtt://me:s3cret@127.0.0.1:{}/t", 2),
        ("", "--input mqtt://me:s3cret@127.0.0.1:{}/t", 2),
    ],
)
@pytest.mark.slow
def test_errors_show_no_password(folder, data, script, binding, status):
    done = folder.run(script, f"{data} {binding.format(free_port())}", status=status)
    assert "s3cret" not in done.stderr


@BOTH
def test_input_goes_on_after_the_broker_restarts(folder, broker, data):
    process = listen(folder, broker, COPY, data)
    broker.restart()
    publish(broker, {"n": 1})
    assert folder.next_row(process) == {"N": 1}


def test_kills_lose_and_double_no_message(folder, broker):
    out, count = folder.path / "out.jsonl", 30_000
    arguments = "--data d --output out.jsonl"
    end(listen(folder, broker, COPY, arguments))
    for start in range(0, count, 7500):
        publish(broker, *({"n": n} for n in range(start, start + 7500)))
        process = listen(folder, broker, COPY, arguments)
        time.sleep(start / 1e6)
        process.kill()
        process.wait()
    publish(broker, {"n": count})
    process = listen(folder, broker, COPY, arguments)
    wait_until(lambda: out.read_bytes().count(b"\n") > count)
    end(process)
    assert [json.loads(line)["N"] for line in out.read_text().splitlines()] == [*range(count + 1)]


def test_committed_message_whose_acknowledgement_was_lost_is_dropped(tmp_path, broker, monkeypatch):
    def session(work):
        with tailrace.connect(tmp_path) as db:
            (runner := ScriptRunner(db.engine)).define([Script("q", JSON)], {})
            with Driver(db.engine, runner, Arguments([broker.url("in/#")]), on_failure=pytest.fail):
                work(db)
            return db.skipped

    def send_two(db, total):
        publish(broker, {"n": 1}, {"n": 1})
        wait_until(lambda: len(db.query("SELECT * FROM r")) == total)

    with monkeypatch.context() as patch:
        patch.setattr(Subscriber, "acknowledge_through", lambda *_: None)
        session(lambda db: send_two(db, 2))
    assert session(lambda db: send_two(db, 4)) == {"duplicate": 2}


def test_rows_wait_for_an_absent_broker(folder, broker):
    folder.write("in.jsonl", [{"n": 1}])
    arguments = f"--data d --input in.jsonl --output {broker.url('out')}"
    broker.stop()
    assert "next run sends them" in folder.run(COPY, arguments, status=1).stderr
    broker.start()
    with Subscriber(MqttAddress.parse(broker.url("out"))) as subscriber:
        folder.run(COPY, arguments)
        assert [message.payload for message in subscriber.poll(20)] == [b'{"N":1}']


@BOTH
def test_refused_row_fails_the_run(folder, start_mosquitto, data):
    broker = start_mosquitto(acl="topic read #")
    folder.write("in.jsonl", [{"n": 1}])
    done = folder.run(COPY, f"{data} --input in.jsonl --output {broker.url('out')}", status=1)
    assert "refused a row" in done.stderr


@BOTH
def test_silence_does_not_count_while_the_broker_is_away(folder, broker, data):
    script = SILENCE + "CREATE STREAM seen AS SELECT * FROM r;"
    process = listen(folder, broker, script, f"{data} --output seen=- --output silent=out.jsonl")
    out = folder.path / "out.jsonl"
    publish(broker, {"dev": "a"})
    folder.next_row(process)
    broker.stop()
    time.sleep(2.5)
    assert not out.exists()
    broker.start()
    assert json.loads(wait_until(lambda: out.exists() and out.read_text()))["DEV"] == "a"


@BOTH
def test_silent_device_is_noticed_among_busy_ones(folder, broker, data):
    process = listen(folder, broker, SILENCE, f"{data} --output out.jsonl")
    out = folder.path / "out.jsonl"
    publish(broker, {"dev": "quiet"})
    with Publisher(MqttAddress.parse(broker.url())) as publisher:
        wait_until(lambda: publisher.publish("in/a", b'{"dev":"busy"}') and out.exists())
    end(process)
    assert json.loads(out.read_text())["DEV"] == "quiet"


def test_backlog_lasts_while_deliveries_fill_the_window():
    backlog, verdicts = Backlog(0), []
    for tenth, count in enumerate([20] * 30 + [3] * 10):
        backlog.note(tenth / 10, count, is_connected=True)
        verdicts.append(backlog.is_waiting(tenth / 10))
    assert all(verdicts[:30])
    assert not verdicts[-1]
    assert backlog.is_waiting(10)  # Nothing has looked for a while.


@pytest.mark.parametrize(
    ("properties", "payloads"),
    [
        ("value_format='JSON'", [b'[{"v": 1}, {"v": NaN}]', b'{\n"v": Infinity\n}']),
        ("value_format='JSON', wrap_single_value=false", [b"1", b"nan", b"Infinity"]),
        ("value_format='DELIMITED'", [b"1\nNaN", b"inf"]),
    ],
)
def test_nan_and_infinity_are_null(folder, broker, properties, payloads):
    script = STREAM.format("v DOUBLE", properties) + "SELECT v FROM r EMIT CHANGES;"
    process = listen(folder, broker, script)
    publish(broker, *payloads)
    assert [folder.next_row(process)["V"] for _ in range(3)] == [1, None, None]
    assert "read as NULL 2 times" in end(process)


@pytest.mark.slow
def test_session_that_the_broker_lost_between_runs_is_reported(folder, broker):
    def said_by_a_run():
        process = listen(folder, broker, COPY, "--data d")
        publish(broker, {"n": 1})
        folder.next_row(process)
        return end(process)

    assert "lost the session" not in said_by_a_run() + said_by_a_run()
    broker.kill()
    broker.start()
    assert "lost the session" in said_by_a_run()
