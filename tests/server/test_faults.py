"""Kills, signals, a full disk, and queries that fail or take long."""

import json
import random
import resource
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import pytest
from servers.process import wait_until

HEADER = b'{"target": "readings"}\n'


def line(number):
    return b'{"device": "d%d", "ts": %d}\n' % (number % 7, number)


def keep_sending(stream, numbers):
    with suppress(OSError):
        stream.send(HEADER)
        for _ in range(2000):
            stream.send(b"".join(line(next(numbers)) for _ in range(20)))


def test_no_acknowledged_insert_is_lost_or_doubled_by_a_kill(plant, upload):
    chance, acknowledged = random.Random(5), set()
    for first in range(0, 3 * 10**9, 10**9):
        stream, enough = upload(plant, "/inserts-stream"), chance.randrange(1, 10_000)
        with ThreadPoolExecutor() as threads:
            threads.submit(keep_sending, stream, count(first))
            with suppress(OSError, ValueError):  # The last ack may be cut short.
                while ack := stream.item():
                    acknowledged.add(first + ack["seq"])
                    if ack["seq"] == enough:
                        plant.kill()
        assert first + enough in acknowledged
        plant.start()
    stored = [ts for (ts,) in plant.rows("SELECT ts FROM readings;")]
    assert len(stored) == len(set(stored)) and acknowledged <= set(stored)
    assert sum(n for (n,) in plant.rows("SELECT n FROM totals;")) == len(stored)


def test_sigterm_ends_queries_and_uploads_with_a_reason(plant, upload):
    query = plant.open("/query", {"ksql": "SELECT ts FROM readings EMIT CHANGES;"})
    stream = upload(plant, "/inserts-stream")
    stream.send(HEADER + line(1))
    assert stream.item()["status"] == "ok"
    plant.stop()
    assert plant.process.returncode == 0 and len(plant.log().splitlines()) == 1
    assert json.load(query)[-1]["errorMessage"]["error_code"] == 50300
    assert stream.item()["cause"] == "The server is shutting down."


def test_stalled_clients_do_not_hold_up_the_shutdown(plant, upload):
    stalled = plant.open(
        "/query", {"ksql": "SELECT LPAD(device, 9000, 'x') FROM readings EMIT CHANGES;"}
    )
    plant.call("/topics/r", line(1) * 5000)
    upload(plant, "/ksql").send(b"{")
    plant.process.terminate()
    assert plant.process.wait(20) == 0
    assert stalled.status == 200 and len(plant.log().splitlines()) == 1


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux's prlimit")
def test_full_disk_refuses_inserts_and_then_recovers(plant):
    query = plant.open("/query-stream", {"sql": "SELECT ts FROM readings EMIT CHANGES LIMIT 2;"})
    plant.call("/topics/r", line(1))
    plant.limit_files(4096)
    status, error = plant.call("/topics/r", line(2))
    assert (status, error["lines"]) == (503, 0) and "disk" in error["fix"]
    assert plant.call("/ksql", {"ksql": "DROP TABLE totals;"})[0] == 503
    assert plant.rows("SELECT * FROM totals;") == [["d1", 1]]
    assert "disk" in plant.faults()["kafka"]
    plant.limit_files(None)
    assert plant.call("/topics/r", line(3))[0] == 200
    assert plant.call("/healthcheck")[1]["isHealthy"] is True
    assert query.readlines()[1:] == [b"[1]\n", b"[3]\n"]
    assert sorted(plant.rows("SELECT * FROM totals;")) == [["d1", 1], ["d3", 1]]


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux's prlimit")
def test_health_recovers_from_a_full_disk_with_no_traffic(plant):
    plant.limit_files(4096)
    assert plant.call("/topics/r", line(1))[0] == 503
    assert plant.metrics()['healthy{part="kafka"}'] == 0
    plant.limit_files(None)
    wait_until(lambda: not plant.faults())


FUNCTIONS = """
import os, time

class Fragile:
    def init(self) -> int:
        return 0
    def add(self, state: int, value: int) -> int:
        return object() if value == 13 else state + value  # No data folder can hold that.
    def merge(self, left: int, right: int) -> int:
        return left + right
    def result(self, state: int) -> int:
        return 0

def held(gate: str) -> int:
    open(gate + ".reached", "w").close()
    while not os.path.exists(gate):
        time.sleep(0.01)
    return 1
"""


@pytest.fixture
def extended(start_plant, tmp_path):
    (tmp_path / "functions.py").write_text(FUNCTIONS)
    return start_plant("--functions", tmp_path / "functions.py")


def test_failing_query_stops_alone(extended):
    extended.ksql(
        "CREATE TABLE f AS SELECT device, FRAGILE(watts) x FROM readings GROUP BY device;"
    )
    receipt = extended.insert("r", [{"device": "a", "ts": 1, "watts": 13}, {"ts": "x"}])
    assert (receipt["accepted"], receipt["skipped"]) == (1, 1)
    states = {q["id"]: q["state"] for q in extended.ksql("SHOW QUERIES;")[0]["queries"]}
    assert states == {"CTAS_TOTALS_0": "RUNNING", "CTAS_F_1": "ERROR"}
    assert extended.rows("SELECT * FROM totals;") == [["a", 1]]
    extended.ksql("RESUME CTAS_F_1;")
    wait_until(lambda: extended.log().count("Query CTAS_F_1 has stopped") == 2)


def test_server_answers_while_a_statement_holds_the_engine(extended, tmp_path):
    sql = f"INSERT INTO readings VALUES ('a', HELD('{tmp_path / 'gate'}'), 1);"
    with ThreadPoolExecutor() as threads:
        statement = threads.submit(extended.ksql, sql)
        wait_until(lambda: (tmp_path / "gate.reached").exists() or statement.done())
        assert not statement.done(), statement.result()
        assert extended.call("/healthcheck")[0] == 200 and not statement.done()
        (tmp_path / "gate").touch()
        assert statement.result() == []


def test_script_and_files_are_safe_to_start_again(start_server, tmp_path):
    script, source, sink = (tmp_path / name for name in ("a.sql", "in.jsonl", "out.jsonl"))
    script.write_text(
        "CREATE STREAM s (ts BIGINT) WITH (kafka_topic='s', value_format='JSON');"
        "CREATE STREAM big AS SELECT ts FROM s WHERE ts > ${least};"
    )
    source.write_bytes(line(1) + line(6))
    server = start_server(script, "--input", source, "--output", sink, "--define", "least=5")
    wait_until(lambda: server.rows("SELECT * FROM big;"))
    server.restart()
    server.insert("s", [{"ts": 7}])
    server.stop()
    assert sink.read_text() == '{"TS":6}\n{"TS":7}\n'
