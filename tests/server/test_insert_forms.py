"""Quoted names, arrays, and replies that do not call a lost row stored."""

import json
import random

import pytest

NESTED = """CREATE STREAM `Odd-1` (id INT, `id` INT, `a``b` INT, price DECIMAL(30, 10),
  at STRUCT<x INT, `y` INT>, path ARRAY<STRUCT<x INT>>, tags MAP<STRING, STRUCT<x INT>>)
  WITH (kafka_topic='odd', value_format='JSON');"""


def stream(server, target, *rows):
    lines = [json.dumps({"target": target}), *map(json.dumps, rows)]
    return server.call("/inserts-stream", "\n".join(lines).encode(), Accept="application/json")


@pytest.mark.parametrize("quote", ["`", '"'])
def test_quoted_names_keep_their_case_at_any_depth(server, quote):
    def q(name):
        return quote + name.replace(quote, 2 * quote) + quote

    server.ksql(NESTED)
    nested = {
        q("AT"): {q("X"): 1, q("y"): 2},
        "path": [{q("X"): 3}, None, {q("x"): 4}],
        q("TAGS"): {q("key"): {q("X"): 5}},
    }
    rows = [{q("id"): 1, q("a`b"): 2}, {q("id"): 3, "id": 4}, nested]
    assert [ack["status"] for ack in stream(server, q("Odd-1"), *rows)[1]] == ["ok"] * 3
    stored = server.rows("SELECT id, `id`, `a``b`, at, path, tags FROM `Odd-1`;")
    assert [row[:3] for row in stored] == [[None, 1, 2], [4, 3, None], [None] * 3]
    assert stored[2][3:5] == [{"X": 1, "y": 2}, [{"X": 3}, None, {"X": None}]]
    assert stored[2][5] == {q("key"): {"X": 5}}


def test_values_beside_quoted_names_keep_every_digit(server):
    server.ksql(NESTED)
    server.call("/topics/odd", b'{"\\u0060PRICE`": 12345678901234567890.0123456789}')
    stored = server.rows("SELECT CAST(price AS STRING) FROM `Odd-1`;")
    assert stored == [["12345678901234567890.0123456789"]]


def test_quoted_target_must_match_in_case(plant):
    statuses = {name: stream(plant, name)[0] for name in ('"READINGS"', "`readings`", "`READINGS")}
    assert list(statuses.values()) == [200, 400, 400]


def test_row_that_names_no_column_is_an_error(server):
    server.ksql("CREATE STREAM s (a INT, b INT) WITH (kafka_topic='t', value_format='JSON');")
    bad = [{"c": 1}, {}, {"`a`": 1}, {"`A": 1}, {"`A`": 1, "a": 2}, {"rowtime": 5}]
    _, acks = stream(server, "s", {"a": 1}, *bad, {"b": None}, {"b": 2, "c": 3})
    assert [ack["status"] for ack in acks] == ["ok", *["error"] * 6, "ok", "ok"]
    assert "The columns are A, B." in acks[1]["cause"]
    assert server.rows("SELECT * FROM s;") == [[1, None], [None, None], [None, 2]]


@pytest.mark.parametrize("indent", [None, 2])
def test_array_is_taken_however_it_is_laid_out_and_cut(plant, indent):
    chance, expected = random.Random(indent), []
    for turn in range(20):
        devices = ["".join(chance.choices('[]{}",\\\n é', k=5)) for _ in range(chance.randrange(6))]
        rows = [{"device": device, "ts": turn, "more": [{"ts": 1}]} for device in devices]
        data = b" \n" + json.dumps(rows, indent=indent, ensure_ascii=False).encode()
        size = chance.choice([1, 7, 1000])
        status, receipt = plant.call(
            "/topics/r", (data[at : at + size] for at in range(0, len(data), size))
        )
        assert (status, receipt["accepted"], receipt["skipped"]) == (200, len(rows), 0)
        expected += [[device, turn] for device in devices]
    assert plant.rows("SELECT device, ts FROM readings;") == expected


def test_array_may_be_longer_than_a_record_and_its_items_count_as_lines(plant):
    rows = [{"device": "a", "ts": ts} for ts in range(100_000)]
    rows[70_000] = 7
    status, receipt = plant.call("/topics/r", json.dumps(rows).encode())
    assert (status, receipt["accepted"], receipt["lines"]) == (200, 99_999, 100_000)
    assert [example["line"] for example in receipt["examples"]] == [70_001]
    assert plant.rows("SELECT n FROM totals;") == [[99_999]]


def test_object_may_span_lines(plant):
    assert plant.call("/topics/r", b'{\n  "device": "a",\n  "ts": 1\n}')[1]["accepted"] == 1


def test_faulty_array_says_how_many_items_are_in(start_plant):
    plant, good = start_plant("--max-record-bytes", 100), {"device": "a", "ts": 1}
    data = json.dumps([good, good, {"device": "x" * 100, "ts": 1}, good]).encode()
    status, error = plant.call("/topics/r", data)
    assert (status, error["lines"], error["accepted"]) == (413, 2, 2)
    status, error = plant.call("/topics/r", json.dumps([good]).encode()[:-1])
    assert (status, error["accepted"]) == (400, 1) and "never closed" in error["cause"]
    assert plant.rows("SELECT n FROM totals;") == [[3]]


@pytest.mark.parametrize("data", [b"oops\n{\n", b"[1, 2]", b'{"x": 1}\n{"ts": "y"}'])
def test_request_whose_every_record_is_bad_is_refused(plant, data):
    status, error = plant.call("/topics/r", data)
    assert (status, error["accepted"], error["skipped"], len(error["examples"])) == (400, 0, 2, 2)


def test_request_of_repeats_or_of_nothing_is_no_error(server):
    properties = "kafka_topic='t', value_format='JSON', deduplicate_by='a'"
    server.ksql(f"CREATE STREAM s (a INT) WITH ({properties});")
    for data in (b'{"a": 1}', b'{"a": 1}', b"[]", b""):
        assert server.call("/topics/s", data)[0] == 200
    server.ksql("INSERT INTO s VALUES (1);")
    assert server.rows("SELECT * FROM s;") == [[1]]


def test_insert_statement_fails_for_a_row_that_the_stream_leaves_out(plant):
    sql = "INSERT INTO readings (device, ts) VALUES ('a', 1), ('b', NULL), (NULL, 3);"
    status, error = plant.call("/ksql", {"ksql": sql})
    assert status == 400 and "Not stored: row 2 of 3." in error["cause"]
    assert plant.rows("SELECT ts FROM readings;") == [[1], [3]]
