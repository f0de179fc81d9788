"""Joins of streams whose bounds in time are written in ON."""

import pytest

import tailrace
from tailrace.model.errors import AnalysisError, ParseError
from tests.time.cases import MINUTE, Case, Insert, Wait, flat, play

STREAMS = "".join(
    f"CREATE STREAM {name} (id INT, v INT, ts BIGINT)"
    f" WITH (kafka_topic='{name}', value_format='JSON', timestamp='ts');"
    for name in ("alarms", "acks", "readings")
)
ACKED = "a.id = acks.id AND acks.ts BETWEEN a.ts AND a.ts + INTERVAL '5' MINUTE"


def record(source, id_, time_ms, value=0):
    return Insert(source, [{"id": id_, "v": value, "ts": time_ms}])


def results(query, *steps):
    """Return the rows that come before the end of the input, and the counts of skipped records."""
    given, skipped = play(Case(STREAMS, f"{query} EMIT CHANGES;", steps))
    return [tuple(row.values()) for row in flat(given[:-1])], skipped


def handled(options):
    return f"SELECT a.id, acks.v FROM alarms a LEFT JOIN acks {options} ON {ACKED}"


OUT_OF_ORDER = (
    record("alarms", 1, 0),
    record("alarms", 2, 5 * MINUTE + 1000),
    record("acks", 1, 5 * MINUTE - 1000, 7),
)


def test_match_within_the_grace_period_gives_no_null_row():
    assert results(handled("GRACE PERIOD 1 MINUTE"), *OUT_OF_ORDER) == ([(1, 7)], {})


def test_match_after_the_grace_period_is_late():
    assert results(handled("GRACE PERIOD 0 SECONDS"), *OUT_OF_ORDER) == ([(1, None)], {"late": 1})


def test_match_after_its_null_row_is_written_and_counted_if_there_is_no_grace_period():
    assert results(handled(""), *OUT_OF_ORDER) == ([(1, None), (1, 7)], {"late": 1})


def test_silence_writes_the_null_row():
    query = handled("GRACE PERIOD 1 MINUTE IDLE TIMEOUT 1 MINUTE")
    assert results(query, record("alarms", 1, 0), Wait(6 * MINUTE)) == ([], {})
    assert results(query, record("alarms", 1, 0), Wait(7 * MINUTE)) == ([(1, None)], {})


def test_pull_query_takes_the_same_clauses(tmp_path):
    with tailrace.connect(data=tmp_path) as db:
        db.execute(STREAMS)
        for step in OUT_OF_ORDER:
            db.insert(*step)
        rows = db.query(handled("GRACE PERIOD 0 SECONDS IDLE TIMEOUT 1 MINUTE"))
        assert [tuple(row.values()) for row in rows] == [(1, 7), (2, None)]


@pytest.mark.parametrize(
    ("join", "error", "words"),
    [
        (f"acks ON {ACKED} GRACE PERIOD 1 HOUR", ParseError, "out of place"),
        (f"acks IDLE TIMEOUT 1 HOUR ON {ACKED}", ParseError, "no GRACE PERIOD"),
        ("acks GRACE PERIOD 1 HOUR ON a.id = acks.id", AnalysisError, "how far apart"),
        ("names GRACE PERIOD 1 HOUR ON a.id = names.id", AnalysisError, "NAMES is a table"),
    ],
)
def test_grace_period_that_has_no_meaning_is_refused(join, error, words):
    with tailrace.connect() as db:
        db.execute(STREAMS + "CREATE TABLE names AS SELECT id, MAX(v) FROM acks GROUP BY id;")
        with pytest.raises(error, match=words):
            db.subscribe(f"SELECT a.id FROM alarms a LEFT JOIN {join} EMIT CHANGES;")


def test_grace_and_idle_are_still_aliases():
    query = "SELECT grace.v FROM alarms idle JOIN acks grace ON idle.id = grace.id"
    assert results(query, record("alarms", 1, 0), record("acks", 1, 0, 7)) == ([(7,)], {})


THREE = (
    record("readings", 1, 9 * MINUTE + 30_000, 70),
    record("alarms", 1, 10 * MINUTE),
    record("readings", 1, 13 * MINUTE + 30_000, 99),
    record("acks", 1, 14 * MINUTE),
)
BEFORE_ALARM = "ON a.id = r.id AND r.ts BETWEEN a.ts - INTERVAL '1' MINUTE AND a.ts"
FIRST_JOINS = [
    "alarms a JOIN acks WITHIN (0 SECONDS, 5 MINUTES) ON a.id = acks.id",
    f"alarms a LEFT JOIN acks GRACE PERIOD 1 MINUTE ON {ACKED}",
    "(SELECT id, ts, LAG(v) OVER (PARTITION BY id) AS before, SUM(v) OVER (ORDER BY ts) AS total"
    f" FROM alarms) a JOIN acks ON {ACKED}",
]


@pytest.mark.parametrize("first", FIRST_JOINS)
def test_second_within_goes_by_the_later_row_and_a_bound_in_on_by_the_column_it_names(first):
    query = f"SELECT r.v FROM {first} JOIN readings r"
    assert results(f"{query} WITHIN (1 MINUTE, 0 SECONDS) ON a.id = r.id", *THREE)[0] == [(99,)]
    assert results(f"{query} {BEFORE_ALARM}", *THREE) == ([(70,)], {})
    with tailrace.connect() as db:
        db.execute(STREAMS)
        plan = str(db.execute(f"EXPLAIN {query} {BEFORE_ALARM} EMIT CHANGES;"))
    assert "within: 6 minutes before, 0" in plan.lower()
    assert "every row of both streams" not in plan
