"""InfluxDB's write paths, with its own two Python clients, and `/topics` for these formats."""

import gzip
import json
from datetime import UTC, datetime

import pytest
from formats.change_events import TABLE, UNAVAILABLE, event
from formats.unpacked import declaration
from servers.process import HOST
from servers.tailrace import Tailrace

influxdb = pytest.importorskip("influxdb")
influxdb_client = pytest.importorskip("influxdb_client")
pytestmark = pytest.mark.slow

CPU = """CREATE STREAM cpu (host STRING KEY, idle DOUBLE)
  WITH (kafka_topic='cpu', value_format='INFLUX');"""
MOMENT = datetime(2026, 3, 14, 10, tzinfo=UTC)
T = int(MOMENT.timestamp() * 1000)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    secrets = {"TAILRACE_USER": "me", "TAILRACE_PASSWORD": "pass", "TAILRACE_TOKEN": "token"}
    with Tailrace(tmp_path_factory.mktemp("server"), environment=secrets) as server:
        server.headers["Authorization"] = "Bearer token"
        status, body = server.call("/write?db=x", b"m a=1")
        assert (status, body["error"][:18]) == (404, "database not found")
        server.ksql(declaration() + CPU + TABLE)
        yield server


def signals(server, device):
    return server.rows(f"SELECT signal, value, ROWTIME FROM signals WHERE device = '{device}';")


def version_1(server, password="pass", **options):
    return influxdb.InfluxDBClient(HOST, server.port, "me", password, "plant", **options)


def write_2(server, record, *, precision="ns", **options):
    with influxdb_client.InfluxDBClient(server.url, org="o", **options) as client:
        api = client.write_api(influxdb_client.client.write_api.SYNCHRONOUS)
        api.write("plant", record=record, write_precision=precision)
        return client.ping() and client.version()


@pytest.mark.parametrize("precision", ["n", "u", "ms", "s", "m", "h"])
def test_version_1_client_writes_at_each_precision(server, precision):
    client, tags = version_1(server, gzip=precision == "s"), {"host": f"v1-{precision}"}
    point = {"tags": tags, "fields": {"idle": 9.5}, "time": MOMENT}
    points = [point | {"measurement": name} for name in ("cpu", "pump")]
    assert client.ping() and client.write_points(points, time_precision=precision)
    client.close()
    assert server.rows(f"SELECT idle, ROWTIME FROM cpu WHERE host = 'v1-{precision}';") == [
        [9.5, T]
    ]
    assert signals(server, f"pump,host=v1-{precision}") == [["idle", 9.5, T]]
    assert signals(server, f"cpu,host=v1-{precision}") == []


@pytest.mark.parametrize(
    ("precision", "options"),
    [
        ("ns", {"token": "token"}),
        ("us", {"token": "me:pass"}),
        ("s", {"token": "token", "enable_gzip": True}),
    ],
)
def test_version_2_client_writes(server, precision, options):
    point = {"measurement": f"v2-{precision}", "fields": {"on": True}, "time": MOMENT}
    assert write_2(server, point, precision=precision, **options)
    assert signals(server, f"v2-{precision}") == [["on", 1, T]]


def test_wrong_credentials_store_nothing(server):
    with pytest.raises(influxdb.exceptions.InfluxDBClientError, match="401"):
        version_1(server, "wrong").write_points(["secret a=1"], protocol="line")
    with pytest.raises(influxdb_client.rest.ApiException, match="401"):
        write_2(server, "secret a=1", token="wrong")
    assert server.call("/write?u=me&p=wrong", b"secret a=1", Authorization="")[0] == 401
    assert signals(server, "secret") == []
    assert server.call("/write?u=me&p=pass", b"secret a=1", Authorization="")[0] == 204


def test_bad_lines_are_a_partial_write_that_keeps_the_others(server):
    lines = ["part a=1", "nonsense", "part b=2,c=oops", 'cpu,host=part idle="x"']
    with pytest.raises(influxdb.exceptions.InfluxDBClientError, match=r"400.*line 2.*dropped=3"):
        version_1(server).write_points(lines, protocol="line")
    assert [row[:2] for row in signals(server, "part")] == [["a", 1], ["b", 2]]
    with pytest.raises(influxdb_client.rest.ApiException) as caught:
        write_2(server, "nonsense", token="token")
    assert caught.value.message.startswith("partial write: line 1: It is not line protocol")


def test_database_names_a_stream_that_takes_every_measurement(server):
    assert server.call("/write?db=cpu", b"other,host=by-db idle=1 1000000")[0] == 204
    assert server.rows("SELECT idle, ROWTIME FROM cpu WHERE host = 'by-db';") == [[1, 1]]


@pytest.mark.parametrize(
    ("query", "body", "encoding", "status"),
    [
        ("precision=weeks", b"m a=1", "identity", 400),
        ("precision=s", b"m a=1 1700000000000000000", "identity", 400),
        ("", b"m a=1", "gzip", 400),
        ("", gzip.compress(b"m a=1")[:-4], "gzip", 400),
        ("", gzip.compress(b"\n" * (2**25 + 1), 1), "gzip", 413),
        ("", b"m a=1", "br", 415),
    ],
    ids=range(6),
)
def test_faulty_request_is_refused_in_influxdbs_form(server, query, body, encoding, status):
    found, reply = server.call(f"/api/v2/write?{query}", body, **{"Content-Encoding": encoding})
    assert (found, list(reply), signals(server, "m")) == (status, ["code", "message"], [])


def test_path_after_the_streams_name_is_the_devices_topic(server):
    document = json.dumps({"ts": T, "motor": {"rpm": 5}}, indent=2).encode()
    assert server.call("/topics/signals/plant/press", document)[1]["accepted"] == 1
    assert server.call("/topics/signals/plant/press/temp", b"21.5")[0] == 200
    assert [row[:2] for row in signals(server, "plant/press")] == [["motor.rpm", 5], ["temp", 21.5]]


def test_posted_lines_are_counted_as_payloads(server):
    lines = [{"device": "posted", "ts": T, "a": 1, "b": 2}, {"device": "posted", "ts": T}]
    lines += [{"device": "posted", "signal": "c", "value": 3, "ROWTIME": T}]
    receipt = server.insert("signals", lines)
    assert (receipt["accepted"], receipt["skipped"], receipt["examples"][0]["line"]) == (2, 1, 2)
    assert signals(server, "posted") == [["a", 1, T], ["b", 2, T], ["c", 3, T]]


def test_change_events_can_be_posted(server):
    events = [event("c", None, {"id": n}) for n in (1, 2)] + [event("d", {"id": 1})]
    assert server.call("/topics/parts", "\n".join(events).encode())[0] == 200
    assert server.rows("SELECT id FROM parts;") == [[2]]


def test_create_database_succeeds_as_each_client_sends_it(server):
    client = version_1(server)
    client.create_database('a "plant"; b')
    assert client.query("create database plant WITH DURATION 1d").raw == {"statement_id": 0}
    with pytest.raises(influxdb.exceptions.InfluxDBClientError, match="only CREATE DATABASE"):
        client.query("CREATE DATABASE a; DROP DATABASE b")
    client.close()
    as_telegraf = b"q=CREATE+DATABASE+%22telegraf%22"
    assert server.call("/query", as_telegraf) == (200, {"results": [{"statement_id": 0}]})


def test_ksqldb_request_is_never_taken_for_influxdbs(server):
    status, body = server.call("/query?q=x", json.dumps({"ksql": "SELECT '&q=1' AS a;"}).encode())
    assert (status, body[1]["row"]["columns"]) == (200, ["&q=1"])


def test_posted_change_events_can_truncate_and_leave_a_value_out(server):
    events = [event("t"), event("c", None, {"id": 70, "name": "kept"})]
    for each in [*events, event("u", None, {"id": 70, "name": UNAVAILABLE})]:
        assert server.call("/topics/parts", each.encode())[1]["accepted"] == 1
    assert server.rows("SELECT id, name FROM parts;") == [[70, "kept"]]
    server.call("/topics/parts", event("t").encode())
    assert server.rows("SELECT id FROM parts;") == []
