"""A difference of times is a length, and is never read as a date in 1970."""

from random import Random

import duckdb
import pytest

import tailrace
from tailrace.model.errors import AnalysisError

STREAM = """CREATE STREAM r (a TIMESTAMP, b TIMESTAMP, n BIGINT)
  WITH (kafka_topic='r', value_format='JSON');"""
PARTS = ["day", "hour", "minute", "second", "millisecond", "epoch"]
UNITS = ["millisecond", "second", "minute", "hour", "day", "week", "month", "quarter", "year"]
# Ours, and DuckDB's if that differs.
CASES = [
    *((f"EXTRACT({part} FROM a - b)",) for part in PARTS),
    ("DATE_PART('epoch', -(a - b) * 2 + INTERVAL '5' SECOND) / 3600",),
    ("EXTRACT(HOUR FROM ABS(a - b))", "ABS(EXTRACT(HOUR FROM a - b))"),
    ("EXTRACT(DAY FROM UNIX_TIMESTAMP(a) - UNIX_TIMESTAMP(b))", "EXTRACT(DAY FROM a - b)"),
    ("EXTRACT(DAY FROM UNIX_TIMESTAMP(a) - 5000)", "EXTRACT(DAY FROM a - INTERVAL 5 SECOND)"),
    ("EXTRACT(MINUTE FROM TIMESTAMP '2026-03-02 10:00:00' - TIMESTAMP '2026-03-02 10:05:00')",),
    ("EXTRACT(MINUTE FROM INTERVAL '90' SECOND)",),
    ("EXTRACT(DAY FROM (IFNULL(n, 0) + 90000000) * INTERVAL '1' MILLISECOND)", "1"),
    *((f"TIMESTAMPDIFF({unit}, a, b)", f"DATE_SUB('{unit}', a, b)") for unit in UNITS),
    ("TIMESTAMPDIFF(DAYS, CAST(a AS DATE), b)", "DATE_SUB('day', a::DATE::TIMESTAMP, b)"),
    ("TIMESTAMPDIFF(MONTH, DATE '2023-01-31', DATE '2023-02-28')", "1"),
    ("TIMESTAMPDIFF('hour', UNIX_TIMESTAMP(a), UNIX_TIMESTAMP(b))", "DATE_SUB('hour', a, b)"),
]


@pytest.mark.parametrize("case", CASES, ids=[case[0] for case in CASES])
def test_value_is_duckdbs(case):
    random = Random(1)
    firsts = [random.randrange(10**12, 2 * 10**12) for _ in range(100)]
    seconds = [
        a + random.randint(-(10 ** (reach := random.randint(1, 11))), 10**reach) for a in firsts
    ]
    with tailrace.connect() as db:
        db.execute(STREAM)
        found = db.subscribe(f"SELECT {case[0]} AS x FROM r EMIT CHANGES")
        db.insert("r", [{"a": a, "b": b} for a, b in zip(firsts, seconds, strict=True)])
        db.insert("r", {"n": 1})
        assert db.skipped == {}
    source = "SELECT EPOCH_MS(UNNEST($1)) AS a, EPOCH_MS(UNNEST($2)) AS b"
    columns = [[*firsts, None], [*seconds, None]]
    expected = duckdb.execute(f"SELECT {case[-1]} FROM ({source})", columns).fetchall()
    assert [row["X"] for row in found.poll()] == pytest.approx([x for (x,) in expected], abs=1e-6)


def test_row_time_and_window_bounds_are_times_and_their_differences_lengths():
    with tailrace.connect() as db:
        db.execute(STREAM)
        found = db.subscribe(
            "SELECT EXTRACT(DAY FROM WINDOWSTART), EXTRACT(DAY FROM WINDOWEND - WINDOWSTART), "
            "EXTRACT(HOUR FROM MAX(ROWTIME)), EXTRACT(HOUR FROM MAX(ROWTIME) - WINDOWEND), "
            "EXTRACT(SECOND FROM MAX(a) - MIN(b)) FROM r WINDOW TUMBLING (SIZE 1 DAY) EMIT CHANGES"
        )
        db.insert("r", {"ROWTIME": 50 * 3_600_000, "a": 1000, "b": 4000})
        assert [list(row.values()) for row in found.poll()] == [[3, 1, 2, -22, -3]]


def test_a_sources_own_time_column_is_a_time_if_it_is_in_milliseconds():
    query = "SELECT EXTRACT(DAY FROM n), EXTRACT(DAY FROM n - ROWTIME) FROM r EMIT CHANGES"
    with tailrace.connect() as db:
        db.execute(STREAM.replace("'JSON'", "'JSON', timestamp='n'"))
        found = db.subscribe(query)
        db.insert("r", {"n": 50 * 3_600_000})
        assert [list(row.values()) for row in found.poll()] == [[3, 0]]
    with tailrace.connect() as db:
        db.execute(STREAM.replace("'JSON'", "'JSON', timestamp='n', timestamp_unit='SECONDS'"))
        with pytest.raises(AnalysisError, match="a time or a length"):
            db.subscribe(query)


@pytest.mark.parametrize(
    ("query", "says"),
    [
        ("EXTRACT(YEAR FROM a - b) FROM r", "TIMESTAMPDIFF"),
        ("DATE_PART('hour', a - b, 'Asia/Seoul') FROM r", "no time zone"),
        ("EXTRACT(DAY FROM d) FROM (SELECT a - b AS d FROM r)", "FROM_UNIXTIME"),
        ("EXTRACT(DAY FROM MAX(a - b)) FROM r", "a time or a length"),
        ("EXTRACT(DAY FROM ROWTIME - n) FROM r", "a time or a length"),
        ("DATE_TRUNC('hour', a - b) FROM r", "is a length"),
        ("DATE_TRUNC('hour', INTERVAL '90' MINUTE) FROM r", "is a length"),
        ("TIMESTAMPDIFF(DAY, a - b, ROWTIME) FROM r", "is a length"),
        ("(a - b) + INTERVAL '1' MONTH FROM r", "Months have no fixed length"),
        ("a - b + INTERVAL '1' MONTH FROM r", "Months have no fixed length"),
        ("TIMESTAMPDIFF(FORTNIGHT, a, b) FROM r", "WEEK"),
        ("DATEDIFF('day', a, b) FROM r", r"TIMESTAMPDIFF\(DAY"),
    ],
)
def test_length_is_refused_where_a_time_is_needed(query, says):
    with tailrace.connect() as db:
        db.execute(STREAM)
        with pytest.raises(AnalysisError, match=says):
            db.subscribe(f"SELECT {query} EMIT CHANGES")
