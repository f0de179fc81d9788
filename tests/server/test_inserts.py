"""`/inserts-stream` and `/topics/NAME`."""

import json

from servers.process import wait_until

HEADER = b'{"target": "readings"}\n'
GOOD = b'{"device": "a", "ts": 1}\n'


def test_each_row_is_acknowledged_while_the_request_is_open(plant, upload):
    stream = upload(plant, "/inserts-stream")
    stream.send(HEADER)
    for seq in range(3):
        stream.send(GOOD[:9])
        stream.send(GOOD[9:])
        assert stream.item() == {"status": "ok", "seq": seq}
        assert plant.rows("SELECT n FROM totals;") == [[seq + 1]]


def test_only_a_row_that_the_topic_did_not_take_gets_an_error(plant):
    rows = [GOOD, b"{\n", b"\r\n", b'{"device": "no time"}\n', b'{"ts": 2}\n', GOOD.strip()]
    status, acks = plant.call("/inserts-stream", HEADER + b"".join(rows), Accept="application/json")
    assert status == 200
    assert [ack["seq"] for ack in acks] == [0, 1, 2, 3, 4]
    assert [ack["status"] for ack in acks] == ["ok", "error", "error", "ok", "ok"]
    assert len(plant.rows("SELECT * FROM readings;")) == 3
    assert plant.call("/inserts-stream", HEADER, Accept="application/json") == (200, [])


def test_repeat_is_acknowledged_and_kept_once(server):
    server.ksql(
        "CREATE STREAM readings (device STRING)"
        " WITH (kafka_topic='r', value_format='JSON', deduplicate_by='device');"
    )
    _, acks = server.call("/inserts-stream", HEADER + GOOD * 2, Accept="application/json")
    assert [ack["status"] for ack in acks] == ["ok", "ok"]
    assert server.rows("SELECT * FROM readings;") == [["a"]]


def test_bulk_reply_counts_records_and_names_lines_across_commits(plant):
    _, receipt = plant.call("/topics/r", (GOOD * 99_999 + b"oops\n") * 3 + b"\n" + b"[]\n" * 20)
    assert (receipt["accepted"], receipt["skipped"], receipt["lines"]) == (299_997, 23, 300_021)
    lines = [example["line"] for example in receipt["examples"]]
    assert lines == [100_000, 200_000, 300_000, *range(300_002, 300_009)]
    assert plant.rows("SELECT n FROM totals;") == [[299_997]]


def test_late_record_is_accepted_and_logged_at_its_offset(plant):
    window = "WINDOW TUMBLING (SIZE 1 SECOND, GRACE PERIOD 0 SECONDS)"
    plant.ksql(
        f"CREATE TABLE w AS SELECT device, COUNT(*) n FROM readings {window} GROUP BY device;"
    )
    receipt = plant.insert("r", [{"device": "a", "ts": ts} for ts in (1, 5000, 2)])
    assert (receipt["accepted"], receipt["logged"]) == (3, {"late": 1})
    assert plant.rows("SELECT reason, topic, position FROM ksql_processing_log;") == [
        ["late", "r", "0:2"]
    ]


def test_failure_midway_says_how_many_lines_are_in(start_plant):
    plant = start_plant("--max-record-bytes", 100)
    body = GOOD * 3 + b'{"device": "%b"}\n' % (b"x" * 100) + GOOD
    status, error = plant.call("/topics/r", body)
    assert (status, error["lines"], error["accepted"]) == (413, 3, 3)
    assert plant.rows("SELECT n FROM totals;") == [[3]]
    _, acks = plant.call("/inserts-stream", HEADER + body, Accept="application/json")
    assert [(ack["seq"], ack.get("error_code")) for ack in acks[2:]] == [(2, None), (3, 41300)]


def test_half_a_line_from_a_lost_client_is_not_a_record(plant, upload):
    stream = upload(plant, "/topics/r")
    stream.send(GOOD + GOOD[:-5])
    wait_until(lambda: plant.rows("SELECT n FROM totals;") == [[1]])
    stream.close()
    wait_until(lambda: plant.metrics()["open_uploads"] == 0)
    assert plant.rows("SELECT * FROM ksql_processing_log;") == []


def test_limits_on_bodies_and_uploads(start_plant, upload):
    plant = start_plant("--max-bulk-bytes", 50, "--max-request-bytes", 500, "--max-uploads", 1)
    assert plant.call("/topics/r", b"", **{"Content-Length": str(10**12)})[0] == 413
    assert plant.call("/topics/r", iter([GOOD * 3]))[0] == 413
    assert plant.call("/ksql", iter([json.dumps({"ksql": " " * 500}).encode()]))[0] == 413
    stream = upload(plant, "/inserts-stream")
    stream.send(HEADER + GOOD)
    assert stream.item()["status"] == "ok"
    assert plant.call("/topics/r", GOOD)[0] == 429


def test_record_with_a_nan_is_accepted_and_logged_at_its_offset(server):
    server.ksql("CREATE STREAM readings (v DOUBLE) WITH (kafka_topic='r', value_format='JSON');")
    _, receipt = server.call("/topics/r", b'{"v": 1}\n{"v": NaN}\n')
    assert (receipt["accepted"], receipt["skipped"], receipt["logged"]) == (2, 0, {"bad": 1})
    _, acks = server.call("/inserts-stream", HEADER + b'{"v": 1e999}', Accept="application/json")
    assert acks == [{"status": "ok", "seq": 0}]
    assert server.rows("SELECT * FROM readings;") == [[1], [None], [None]]
    assert server.rows("SELECT position FROM ksql_processing_log;") == [["0:1"], ["0:2"]]


def test_upload_that_would_update_windows_for_minutes_is_refused_before_any_work(server):
    server.ksql("""CREATE STREAM r (k STRING, ts BIGINT)
        WITH (kafka_topic='r', value_format='JSON', timestamp='ts');
        CREATE STREAM copied AS SELECT * FROM r;
        CREATE TABLE t AS SELECT k, COUNT(*) AS n FROM copied
        WINDOW HOPPING (SIZE 1500 SECONDS, ADVANCE BY 1 SECOND) GROUP BY k;""")
    line = b'{"k": "a", "ts": 1700000000000}\n'
    status, reply = server.call("/topics/r", line * 2001)
    assert (status, reply["accepted"]) == (413, 0)
    assert "1,500 hopping windows, so one request may have 2,000 lines" in reply["message"]
    assert server.call("/topics/r", line * 2)[1]["accepted"] == 2
    assert server.rows("SELECT COUNT(*), MAX(n) FROM t;") == [[1500, 2]]
    server.ksql("PAUSE ALL;")
    assert server.call("/topics/r", line * 2001)[1]["accepted"] == 2001
