"""The change events that depend on the table's rows: a TRUNCATE, and an unchanged large value."""

from base64 import b64encode
from hashlib import md5
from random import Random
from uuid import UUID

import pytest
from formats.change_events import TABLE, UNAVAILABLE, event

AS_BYTES = b64encode(UNAVAILABLE.encode()).decode()
AS_UUID = str(UUID(bytes=md5(UNAVAILABLE.encode()).digest(), version=3))


@pytest.mark.parametrize(
    ("type_", "value", "placeholder"),
    [
        ("STRING", "long", UNAVAILABLE),
        ("STRING", "{}", f'{{"{UNAVAILABLE}":"{UNAVAILABLE}"}}'),
        ("BYTES", "AAEC", AS_BYTES),
        ("ARRAY<STRING>", ["long"], [UNAVAILABLE]),
        ("ARRAY<STRING>", ["long"], [AS_UUID]),
        ("ARRAY<BYTES>", ["AAEC"], [AS_BYTES]),
        ("ARRAY<INT>", [1], list(UNAVAILABLE.encode())),
        ("MAP<STRING, STRING>", {"a": "b"}, {UNAVAILABLE: UNAVAILABLE}),
    ],
)
def test_placeholder_of_each_type_keeps_the_earlier_value(read, type_, value, placeholder):
    events = [event("c", None, {"id": 1, "name": value})]
    events += [event("u", None, {"id": 1, "name": placeholder, "price": 2})]
    sql = TABLE.replace("name STRING", f"name {type_}") + "SELECT * FROM parts EMIT CHANGES;"
    assert read(events, sql) == [(1, value, None), (1, value, 2)]
    assert "bad" not in read.said


def test_truncate_deletes_each_row_for_the_queries(read):
    events = [event("c", None, {"id": n}) for n in (2, 1)] + [event("t")]
    sql = TABLE + "SELECT COUNT(*) AS n FROM parts GROUP BY 1 EMIT CHANGES;"
    assert read(events, sql) == [(1,), (2,), (1,), (0,)]


def test_second_table_on_the_topic_has_columns_of_its_own(read):
    notes = TABLE.replace("TABLE parts", "TABLE notes").replace("name", "note")
    events = [event("c", None, {"id": 2}), event("t"), event("c", None, {"id": 1, "note": "n"})]
    events += [event("u", None, {"id": 1, "name": "a", "note": UNAVAILABLE})]
    assert read(events, TABLE + notes + "SELECT id, note FROM notes;") == [(1, "n")]


def history(seed, length=80):
    """Return events, and the rows of the database after them."""
    random, rows, events = Random(seed), {}, []
    for number in range(length):
        key, kind = random.randrange(6), random.random()
        at = f"2026-03-02T10:00:00.{number % 1000:03}Z"
        if kind < 0.08:
            events.append(event("t"))
            rows.clear()
        elif kind < 0.2 and rows.pop(key, None):
            events.append(event("d", {"id": key}))
        elif kind < 0.7 and key in rows:
            events.append(event("u", None, {"id": key, "name": UNAVAILABLE, "at": at}))
        else:
            rows[key] = f"name {number}"
            events.append(event("c", None, {"id": key, "name": rows[key], "at": at}))
    return events, sorted(rows.items())


TIMED = TABLE.replace("WITH (", "WITH (timestamp='at', ")
TABLES = [
    TABLE,
    TIMED.replace("name STRING", "name STRING, at STRING"),
    TIMED.replace("name STRING", "name STRING, at TIMESTAMP"),
    TIMED.replace("name STRING", "name STRING, at TIMESTAMP").replace(
        "WITH (", "WITH (timestamp_zone='Europe/Berlin', "
    ),
]
COPY = "CREATE TABLE copy AS SELECT id, name FROM parts; SELECT id, name FROM copy ORDER BY id;"


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("seed", range(3))
def test_table_ends_as_the_database_does(read, table, seed):
    events, rows = history(seed)
    assert read(events, table + COPY) == rows
    assert "bad" not in read.said


@pytest.mark.parametrize("seed", range(2))
def test_so_it_does_across_restarts(read, tmp_path, seed):
    events, rows = history(seed)
    for end in (30, 55):
        read(events[:end], TABLE + COPY, "--data", tmp_path / "data")
    assert read(events, TABLE + COPY, "--data", tmp_path / "data") == rows


@pytest.mark.slow
def test_so_it_does_with_workers(read):
    events, rows = history(0, 30_000)
    assert read(events, TABLE + COPY, "--workers", "2") == rows
