"""Pull queries over HTTP: `GET /sql`, the time limit, and clients that go away."""

import csv
import socket
from http.client import IncompleteRead
from urllib.parse import urlencode

import pytest
from servers.process import HOST, wait_until

# Over 2,000 records of one device, this has 8,000 million rows.
ENDLESS = (
    "FROM readings a JOIN readings b ON a.device = b.device JOIN readings c ON c.watts = b.watts"
)
MANY = [{"device": "press", "ts": ts, "watts": 1} for ts in range(2000)]


def path(sql, **more):
    return f"/sql?{urlencode({'q': sql, **more})}"


def cells(server, sql):
    with server.open(path(sql, format="csv")) as reply:
        assert (reply.status, reply.headers["Content-Type"]) == (200, "text/csv; charset=utf-8")
        return list(csv.reader(reply.read().decode().splitlines(keepends=True)))


def test_rows_come_as_json_or_csv(plant):
    devices = ["=1+1", 'a,"b"\n한', "=1+1"]
    plant.insert("readings", [{"device": each, "ts": 1000, "watts": -5} for each in devices])
    sql = "SELECT device, SUM(watts) AS `@sum`, FROM_UNIXTIME(MAX(ts)) AS last FROM readings"
    sql += " GROUP BY device ORDER BY 2"
    last = "1970-01-01T00:00:01.000"
    assert plant.call(path(sql))[1] == [
        {"DEVICE": devices[0], "@sum": -10, "LAST": last},
        {"DEVICE": devices[1], "@sum": -5, "LAST": last},
    ]
    assert cells(plant, sql) == [
        ["DEVICE", "'@sum", "LAST"],
        ["'=1+1", "-10", f"{last}Z"],
        [devices[1], "-5", f"{last}Z"],
    ]
    assert plant.rows(sql) == [[devices[0], -10, last], [devices[1], -5, last]]
    for _ in range(3):  # From the third time on, a lookup is prepared.
        assert cells(plant, "SELECT n FROM totals WHERE device = '=1+1'") == [["N"], ["2"]]
    assert cells(plant, "SELECT * FROM totals WHERE n > 9") == [["DEVICE", "N"]]
    assert plant.call(path("SELECT * FROM totals WHERE n > 9")) == (200, [])
    plant.insert("readings", MANY * 10)
    assert len(plant.call(path("SELECT * FROM readings ORDER BY ts"))[1]) == 20_003


def test_a_header_counts_the_skipped_records(plant):
    plant.insert("readings", [*MANY, *[{"device": "kiln", "ts": 1}] * 7])
    for key, count in (("ts, watts", "7"), ("ts", None)):
        with plant.open(path(f"SELECT COUNT(*) FROM readings GROUP BY {key}")) as reply:
            assert reply.headers["Tailrace-Skipped"] == count
            reply.read()


def test_anything_but_one_pull_query_is_refused(plant):
    for address in [
        "/sql",
        path(";"),
        path("SELECT 1", format="xlsx"),
        path("SELECT 1") + "&q=SELECT+2",
        path("DROP TABLE totals"),
        path("SELECT 1; DROP TABLE totals"),
        path("INSERT INTO readings VALUES ('a', 1, 1)"),
        path("SELECT * FROM totals EMIT CHANGES"),
        path("PRINT r"),
        path("SELECT nothing FROM totals"),
    ]:
        assert plant.call(address)[0] == 400, address
    image = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"}
    assert plant.call(path("SELECT 1"), **image)[0] == 403
    assert plant.call(path("SELECT COUNT(*) AS n FROM totals;")) == (200, [{"N": 0}])


def test_a_query_is_stopped_at_its_time_limit(start_plant):
    plant = start_plant("--max-query-seconds", "1")
    plant.insert("readings", MANY)
    for asked, limit in [("20", "0.02 s"), ("9999000", "1 s")]:
        body = {"sql": f"SELECT COUNT(*) {ENDLESS}", "properties": {"query.timeout.ms": asked}}
        status, error = plant.call("/query-stream", body)
        assert status == 400 and f"time limit of {limit}" in error["message"]
    address = path(f"SELECT a.ts {ENDLESS.partition(' JOIN readings c')[0]}", format="csv")
    with plant.open(address) as reply, pytest.raises(IncompleteRead):
        wait_until(lambda: open_queries(plant) == 0)  # Its client has stopped reading.
        reply.read()
    assert plant.faults() == {}


def open_queries(server):
    return server.metrics()["open_queries"]


def test_a_long_query_holds_nothing_up_and_ends_with_its_client(plant):
    plant.insert("readings", MANY)
    request = f"GET {path(f'SELECT COUNT(*) {ENDLESS}')} HTTP/1.1\r\nHost: {HOST}\r\n\r\n"
    with socket.create_connection((HOST, plant.port)) as client:
        client.sendall(request.encode())
        wait_until(lambda: open_queries(plant) == 1)
        plant.insert("readings", MANY[:1])
        assert plant.rows("SELECT n FROM totals WHERE device = 'press'") == [[2001]]
    wait_until(lambda: open_queries(plant) == 0)
