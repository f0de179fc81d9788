"""`/query`, `/query-stream` and `/close-query`."""

import json

from servers.process import wait_until

EARLIEST = {"auto.offset.reset": "earliest"}


def reading(device, ts=1, watts=0):
    return {"device": device, "ts": ts, "watts": watts}


def follow(server, sql):
    reply = server.open("/query-stream", {"sql": sql})
    return reply, json.loads(reply.readline())


def test_push_query_gives_new_rows_until_it_is_closed(plant):
    plant.insert("r", [reading("old")])
    reply, header = follow(plant, "SELECT device, watts FROM readings EMIT CHANGES;")
    assert (header["columnNames"], header["columnTypes"]) == (
        ["DEVICE", "WATTS"],
        ["STRING", "INTEGER"],
    )
    assert reply.headers["Tailrace-Passed-Over"] == "1"
    for watts in range(3):
        plant.insert("r", [reading("a", watts=watts)])
        assert json.loads(reply.readline()) == ["a", watts]
    assert plant.call("/close-query", {"queryId": header["queryId"]}) == (200, None)
    assert reply.read() == b""


def test_query_is_one_array_with_a_header_tombstones_and_a_final_message(server):
    server.ksql(
        "CREATE TABLE t (k INT PRIMARY KEY, v INT) WITH (kafka_topic='t', value_format='JSON');"
    )
    reply = server.open("/query", {"ksql": "SELECT v, k FROM t EMIT CHANGES LIMIT 3;"})
    server.insert("t", [{"k": 1, "v": 2}, {"k": 1, "$deleted": True}, {"k": 3, "v": 4}])
    header, *items = json.load(reply)
    assert header["header"]["schema"] == "`V` INTEGER, `K` INTEGER"
    assert items == [
        {"row": {"columns": [2, 1]}},
        {"row": {"columns": [None, 1], "tombstone": True}},
        {"row": {"columns": [4, 3]}},
        {"finalMessage": "Limit Reached"},
    ]
    server.ksql("CREATE TABLE kept AS SELECT * FROM t;")
    header, *rows = server.call("/query", {"ksql": "SELECT * FROM kept;"})[1]
    assert header["header"]["schema"] == "`K` INTEGER KEY, `V` INTEGER"
    assert rows == [{"row": {"columns": [3, 4]}}]


def test_values_are_written_as_ksqldb_writes_them(plant):
    plant.insert("r", [reading("a")])
    sql = """SELECT FROM_UNIXTIME(1500), ARRAY[FROM_DAYS(1)], STRUCT(t := CAST('10:15:30' AS TIME)),
      CAST(1.5 AS DECIMAL(4, 2)), TO_BYTES('hi', 'utf8'), SQRT(-1e0), MAP(1 := 'x')
      FROM readings;"""
    moments = ["1970-01-01T00:00:01.500", ["1970-01-02"], {"T": "10:15:30"}]
    assert plant.rows(sql) == [[*moments, 1.5, "aGk=", "NaN", {"1": "x"}]]
    assert plant.rows("SELECT SQRT(-1e0) FROM readings;") == [["NaN"]]


def test_repeated_lookups_give_each_key_its_own_row(plant):
    plant.insert("r", [reading(f"d{n}") for n in range(6) for _ in range(n)])
    found = [plant.rows(f"SELECT n FROM totals WHERE device = 'd{n}';") for n in range(6)]
    assert found == [[], *([[n]] for n in range(1, 6))]


def test_scan_gives_each_key_once_while_the_table_changes(plant):
    keys = [f"{n:0200}" for n in range(60_000)]
    plant.insert("r", map(reading, keys))
    reply, _ = follow(plant, "SELECT device FROM totals;")
    plant.insert("r", map(reading, [*keys[::7], *(f"new{n}" for n in range(5000))]))
    found = [json.loads(line)[0] for line in reply]
    assert sorted(key for key in found if not key.startswith("new")) == keys


def test_print_shows_time_key_and_value(plant):
    plant.insert("r", [reading("a", 1500, 7)])
    with plant.open("/query-stream", {"sql": "PRINT r FROM BEGINNING LIMIT 1;"}) as reply:
        line = b'rowtime: 1970/01/01 00:00:01.500 Z, key: a, value: {"TS":1500,"WATTS":7}'
        assert reply.read() == line + b", partition: 0\n"


def test_idle_timeout_closes_a_push_querys_window(plant):
    window = """WINDOW TUMBLING
      (SIZE 100 MILLISECONDS, GRACE PERIOD 0 SECONDS, IDLE TIMEOUT 100 MILLISECONDS)"""
    reply, _ = follow(
        plant, f"SELECT device, COUNT(*) FROM readings {window} GROUP BY device EMIT FINAL LIMIT 1;"
    )
    plant.insert("r", [reading("a"), reading("a")])
    assert reply.read() == b'["a",2]\n'


def test_drop_ends_the_queries_that_read_the_source(plant):
    reply, _ = follow(plant, "SELECT * FROM totals EMIT CHANGES;")
    plant.ksql("DROP TABLE totals;")
    assert reply.read() == b""


def test_query_over_the_limit_is_refused_until_a_client_goes_away(start_plant):
    plant, sql = start_plant("--max-queries", 2), "SELECT * FROM readings EMIT CHANGES;"
    replies = [follow(plant, sql)[0] for _ in range(2)]
    assert plant.call("/query-stream", {"sql": sql})[1]["error_code"] == 42900
    replies[0].close()
    wait_until(lambda: plant.metrics()["open_queries"] == 1)
    assert len(plant.ksql("SHOW QUERIES;")[0]["queries"]) == 2
    assert plant.rows("SELECT * FROM totals;") == []


def test_client_that_stops_reading_falls_behind_alone(plant):
    """Its rows would take 400 MB. What it has not read stays in the log, as its lag."""
    stalled, header = follow(plant, "SELECT LPAD(device, 2000, 'x') FROM readings EMIT CHANGES;")
    lively, _ = follow(plant, "SELECT device FROM readings WHERE watts = 1 EMIT CHANGES;")
    plant.insert("r", [reading("a")] * 200_000 + [reading("last", watts=1)])
    assert json.loads(lively.readline()) == ["last"]
    assert plant.metrics()[f'query_lag_records{{query="{header["queryId"]}"}}'] > 150_000
    assert json.loads(stalled.readline())[0].endswith("xa")
    plant.ksql(f"TERMINATE {header['queryId']};")
    wait_until(lambda: plant.metrics()["open_queries"] == 1)


def test_query_that_retention_overtakes_ends_with_an_error(server):
    server.ksql(
        "CREATE STREAM s (a STRING) WITH (kafka_topic='s', value_format='JSON', retention_bytes=1);"
    )
    reply, _ = follow(server, "SELECT LPAD(a, 1000, 'x') FROM s EMIT CHANGES;")
    server.insert("s", [{"a": "a"}] * 100_000)
    wait_until(lambda: server.metrics()['log_records{source="S",topic="s"}'] == 0)
    assert "retention" in json.loads(reply.readlines()[-1])["message"]
