"""Inputs and outputs come back by themselves, and health says while one is down."""

import gzip
import json
import os
import resource
import signal
import subprocess
import sys

import pytest
from servers.process import wait_until

from tailrace.mqtt import MqttAddress, Publisher, Subscriber

pytestmark = pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux's prlimit")

STREAM = "CREATE STREAM s (n INT) WITH (kafka_topic='s', value_format='JSON');"


@pytest.fixture
def script(tmp_path):
    (path := tmp_path / "s.sql").write_text(STREAM)
    return path


def publish(broker, numbers):
    with Publisher(MqttAddress.parse(broker.url())) as publisher:
        for n in numbers:
            publisher.publish("in", b'{"n": %d}' % n)
        publisher.flush(30)


def lines(numbers):
    return "".join(f'{{"N":{n}}}\n' for n in numbers)


def stored(server):
    return [n for (n,) in server.rows("SELECT n FROM s;")]


def text(path):
    return path.read_text() if path.exists() else ""


def test_mqtt_input_outlasts_a_full_disk(start_server, mosquitto, script):
    server = start_server(script, "--input", url := mosquitto.url("in"))
    for start in (0, 100):
        server.limit_files(4096)
        publish(mosquitto, range(start, start + 50))
        assert "disk" in wait_until(lambda: server.faults().get(f"input {url}"))
        assert server.metrics()[f'healthy{{part="input {url}"}}'] == 0
        publish(mosquitto, range(start + 50, start + 100))
        server.limit_files(None)
        wait_until(lambda end=start + 100: not server.faults() and len(stored(server)) >= end)
    assert stored(server) == list(range(200))
    assert server.log().count(f"input {url} works again") == 2
    server.stop()
    assert server.process.returncode == 0


def test_pipe_outlasts_a_full_disk(start_server, script, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    server = start_server(script, "--input", pipe)
    server.limit_files(4096)
    pipe.write_text(lines(range(5)))
    wait_until(lambda: f"input {pipe}" in server.faults())
    server.limit_files(None)
    wait_until(lambda: not server.faults())
    assert stored(server) == list(range(5))


def test_broker_that_is_away_is_reported_and_its_rows_wait(start_server, mosquitto, script):
    source, sink = mosquitto.url("in"), mosquitto.url("out")
    server = start_server(script, "--input", source, "--output", f"s={sink}")
    Subscriber(MqttAddress.parse(sink), "reader").close()
    assert server.faults() == {}
    mosquitto.stop()
    wait_until(lambda: server.faults().keys() == {f"input {source}", f"output {sink}"})
    server.insert("s", [{"n": 1}])
    mosquitto.start()
    wait_until(lambda: not server.faults())
    publish(mosquitto, [2])
    assert received(sink, 2) == [1, 2]


def received(url, count):
    got = []
    with Subscriber(MqttAddress.parse(url), "reader") as subscriber:
        wait_until(lambda: got.extend(subscriber.poll(0.1)) or len(got) >= count)
    return [json.loads(message.payload)["N"] for message in got]


def test_refused_rows_are_sent_once_the_broker_allows_them(start_server, start_mosquitto, script):
    broker = start_mosquitto(acl="topic read #")
    server = start_server(script, "--output", f"s={(sink := broker.url('out'))}")
    Subscriber(MqttAddress.parse(sink), "reader").close()
    server.insert("s", [{"n": 1}, {"n": 2}])
    assert "refused" in wait_until(lambda: server.faults().get(f"output {sink}"))
    (broker.folder / "acl").write_text("topic readwrite #\n")
    broker.process.send_signal(signal.SIGHUP)
    wait_until(lambda: not server.faults())
    server.insert("s", [{"n": 3}])
    assert received(sink, 3) == [1, 2, 3]


def test_output_file_comes_back_with_each_row_once(start_server, script, tmp_path):
    (folder := tmp_path / "out").mkdir()
    server = start_server(script, "--output", f"s={(sink := folder / 'rows.jsonl')}")
    server.insert("s", [{"n": 0}])
    wait_until(lambda: text(sink))
    folder.rename(tmp_path / "away")
    server.insert("s", [{"n": 1}])
    assert "Cannot write" in wait_until(lambda: server.faults().get(f"output {sink}"))
    server.insert("s", [{"n": 2}])
    (tmp_path / "away").rename(folder)
    wait_until(lambda: not server.faults() and text(sink) == lines(range(3)))


def test_output_comes_back_when_its_stream_does(start_server, script, tmp_path):
    server = start_server(script, "--output", f"s={(sink := tmp_path / 'rows.jsonl')}")
    server.insert("s", [{"n": 0}])
    wait_until(lambda: text(sink))
    server.ksql("DROP STREAM s DELETE TOPIC;")
    assert "dropped" in wait_until(lambda: server.faults().get(f"output {sink}"))
    server.ksql(STREAM + "INSERT INTO s VALUES (1);")
    wait_until(lambda: not server.faults() and text(sink) == lines(range(2)))


def test_faulty_input_file_is_read_once_it_is_mended(start_server, script, tmp_path):
    whole = gzip.compress(lines(range(50_000)).encode())
    (source := tmp_path / "in.jsonl.gz").write_bytes(whole[: len(whole) // 2])
    server = start_server(script, "--input", source)
    wait_until(lambda: f"input {source}" in server.faults())
    (tmp_path / "whole").write_bytes(whole)
    (tmp_path / "whole").replace(source)
    wait_until(lambda: not server.faults() and len(stored(server)) >= 50_000)
    assert stored(server) == list(range(50_000))


@pytest.mark.parametrize("padding", [0, 400])  # The data folder fills first, or the output does.
def test_run_over_files_waits_for_room_on_the_disk(tmp_path, padding):
    query = f"SELECT n, LPAD('', {padding}, 'x') AS x FROM s EMIT CHANGES;"
    (tmp_path / "q.sql").write_text(STREAM + query)
    (tmp_path / "in.jsonl").write_text(lines(range(40_000)))
    limits = (4_000_000 if padding else 300_000, resource.RLIM_INFINITY)
    command = "-B -m tailrace run q.sql --data d --input in.jsonl --output out.jsonl"
    with subprocess.Popen(
        [sys.executable, *command.split()],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limits),
    ) as process:
        assert b"is down, and will be tried again" in process.stderr.readline()
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        assert process.wait(60) == 0, process.stderr.read()
    rows = (tmp_path / "out.jsonl").read_text().splitlines()
    assert [json.loads(row)["N"] for row in rows] == list(range(40_000))
