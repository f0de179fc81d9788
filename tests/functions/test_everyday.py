"""Functions and arithmetic on times that users know from other SQL, compared with DuckDB's."""

from random import Random

import duckdb
import pytest

import tailrace
from tests.durable.hosts import DAY, HOUR, NOW, Host

STREAM = """CREATE STREAM r (t TIMESTAMP, n BIGINT, s STRING)
  WITH (kafka_topic='r', value_format='JSON');"""
UNITS = ["second", "minute", "hour", "day", "week", "month", "quarter", "year"]
PARTS = [*UNITS, "dow", "isodow", "doy", "isoyear", "millisecond"]
TIMES = [
    *(f"DATE_TRUNC('{unit}', t)" for unit in UNITS),
    "t + INTERVAL '90' MINUTE",
    "INTERVAL 1 DAY + t - INTERVAL '2 weeks'",
    "t - 3 * INTERVAL '5' SECOND",
    "t + INTERVAL '1' MONTH",
    "t - INTERVAL '2' YEAR",
    "CAST(t AS DATE) + INTERVAL '36' HOUR",
]
# Ours, and DuckDB's if that differs.
CASES = [
    *((f"UNIX_TIMESTAMP({each})", f"EPOCH_MS({each})") for each in TIMES),
    *((f"EXTRACT({part} FROM t)",) for part in PARTS),
    ("t - TIMESTAMP '2001-01-01 12:00:00' > INTERVAL '100' DAY",),
    ("t < DATE '2020-02-29'",),
    ("UPPER(s) || LOWER(s) || CAST(LENGTH(s) AS STRING)",),
    ("SHA256(s)",),
    ("REGEXP_LIKE(s, '[0-9]$')", "REGEXP_MATCHES(s, '[0-9]$')"),
    ("MOD(n, 7)",),
    ("BITOR(BITAND(n, 0xFF), SHIFTRIGHT(BITNOT(n), 4))", "(n & 255) | ((~n) >> 4)"),
    ("BIT_COUNT(n) + GETBIT(n, 3)", "BIT_COUNT(n) + ((n >> 3) & 1)"),
    ("CAST(CAST(MOD(n, 2) AS BOOLEAN) AS INT) + CAST(n > 0 AS DOUBLE)",),
]


@pytest.mark.parametrize("case", CASES, ids=[case[0] for case in CASES])
def test_value_is_duckdbs(case):
    random = Random(1)
    ends = [1_706_659_200_000, 1_709_164_800_000, 1_735_603_200_000]  # 31 Jan, 29 Feb, 31 Dec 2024.
    times = [*ends, *(random.randrange(2 * 10**12) for _ in range(100))]
    rows = [(t, random.randrange(-999, 999), random.choice(["Ab", "é7", ""])) for t in times]
    rows.append((None, None, None))
    with tailrace.connect() as db:
        db.execute(STREAM)
        found = db.subscribe(f"SELECT {case[0]} AS x FROM r EMIT CHANGES")
        db.insert("r", [{"t": t, "n": n, "s": s} for t, n, s in rows])
        assert db.skipped == {}
    source = "SELECT EPOCH_MS(UNNEST($1)) AS t, UNNEST($2)::BIGINT AS n, UNNEST($3) AS s"
    columns = list(map(list, zip(*rows, strict=True)))
    expected = duckdb.execute(f"SELECT {case[-1]} FROM ({source})", columns).fetchall()
    # A comparison of a NULL column is false here, so the last row is only checked for a failure.
    assert [row["X"] for row in found.poll()][:-1] == [value for (value,) in expected][:-1]


def test_now_is_the_clock_at_arrival_also_for_a_query_that_starts_later(tmp_path):
    db = Host(tmp_path)
    db.execute(STREAM)
    db.insert("r", {"n": 1})
    db.wait(DAY)
    db.insert("r", {"n": 2})
    db.execute("CREATE TABLE t AS SELECT n, MAX(CURRENT_TIMESTAMP) AS at FROM r GROUP BY n")
    assert db.counts("t") == {1: NOW, 2: NOW + DAY}
    recent = "SELECT n FROM r WHERE ROWTIME > NOW() - INTERVAL '2' HOUR"
    lookup = "SELECT NOW() AS at FROM t WHERE n = 1"
    for hours, numbers in [(1, [2]), (3, []), (4, [])]:
        db.now_ms = NOW + DAY + hours * HOUR
        assert (db.column(lookup), db.column(recent)) == ([db.now_ms], numbers)
    db.close()


def test_a_users_function_wins_over_a_later_built_in():
    with tailrace.connect() as db:

        @db.function
        def lower(number: int) -> int:
            return number - 1

        @db.function
        def rate(number: int) -> int:
            return number * 2

        assert db.query("SELECT RATE(LOWER(3)) AS x") == [{"X": 4}]


def test_new_words_are_still_names():
    with tailrace.connect() as db:
        db.execute("""CREATE TABLE t (extract INT PRIMARY KEY, current_timestamp INT, 0x1 INT,
            interval INT) WITH (kafka_topic='t', value_format='JSON');
            INSERT INTO t VALUES (1, 20, 300, 4000);""")
        total = "SELECT extract + current_timestamp + 0x1 + interval AS x FROM t"
        assert db.query(total) == [{"X": 4321}]


def test_an_inserted_struct_may_have_a_further_field():
    with tailrace.connect() as db:
        db.execute("""CREATE TABLE t (k INT PRIMARY KEY, s STRUCT<a INT>)
            WITH (kafka_topic='t', value_format='JSON');
            INSERT INTO t VALUES (1, STRUCT(a := 2, b := 3));""")
        assert db.query("SELECT s FROM t") == [{"S": {"A": 2}}]
