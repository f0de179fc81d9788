"""DEDUPLICATE_BY compares a time column as it was written."""

import random
from contextlib import closing

import pytest

import tailrace
from tests.durable.hosts import DAY, Host


def test_times_within_one_millisecond_are_not_repeats():
    fractions = ["000000001", "000000002", "000000001", "5", "000000002", "5"]
    with tailrace.connect() as db:
        db.execute(
            "CREATE STREAM r (dev VARCHAR, ts VARCHAR, n INT) WITH (KAFKA_TOPIC='r',"
            " VALUE_FORMAT='JSON', TIMESTAMP='ts', DEDUPLICATE_BY='dev, ts');"
        )
        passed = db.subscribe("SELECT n FROM r EMIT CHANGES")
        times = [f"2026-01-01T00:00:00.{fraction}Z" for fraction in fractions]
        db.insert("r", [{"dev": "a", "ts": time, "n": n} for n, time in enumerate(times)])
        assert [row["N"] for row in passed.poll()] == [0, 1, 3]


WHOLE = """CREATE STREAM r (dev STRING KEY, ts BIGINT, v DOUBLE, note STRING) WITH (kafka_topic='r',
  value_format='JSON', timestamp='ts', deduplicate_by='*', deduplicate_for='1 HOUR');
CREATE TABLE t AS SELECT dev, COUNT(*) AS n FROM r GROUP BY dev;"""


@pytest.mark.parametrize("is_durable", [False, True])
@pytest.mark.parametrize("has_time_column", [False, True])
def test_a_star_drops_just_the_records_that_equal_an_earlier_one(
    tmp_path, is_durable, has_time_column
):
    chance, seen = random.Random(1), set()
    names = ("dev", "ts" if has_time_column else "rowtime", "v", "note")
    db = tailrace.connect(tmp_path if is_durable else None)
    db.execute(WHOLE if has_time_column else WHOLE.replace("timestamp='ts',", ""))
    for step in range(30):
        times = [10**12 + 5000 * (step * 10 + n - chance.choice([0, 0, 90])) for n in range(10)]
        values = [0.0, -1.0, -2.0, None], [None, None, "on"]
        rows = [("a", time, *map(chance.choice, values)) for time in times * 10]
        db.insert("r", [dict(zip(names, row, strict=True)) for row in rows])
        seen.update(rows)
        if is_durable and step % 8 == 0:
            db.close()
            db = tailrace.connect(tmp_path)
    assert list(db.query("SELECT n FROM t;")) == [{"N": len(seen)}]
    db.close()


def test_a_star_forgets_by_the_clock(tmp_path):
    clock = [10**12]
    with tailrace.connect(tmp_path, clock=lambda: clock[0]) as db:
        db.execute(WHOLE)
        for minutes, wanted in [(0, 1), (59, 1), (59, 1), (70, 2)]:
            clock[0] += minutes * 60_000
            db.tick()
            db.insert("r", [{"dev": "a", "ts": 10**12, "v": 1}])
            assert list(db.query("SELECT n FROM t;")) == [{"N": wanted}]


@pytest.mark.parametrize("is_durable", [False, True])
def test_whole_record_is_remembered_for_as_long_as_it_could_revise_a_window(tmp_path, is_durable):
    with closing(Host(tmp_path if is_durable else None)) as host:
        host.execute("""
            CREATE STREAM r (dev STRING KEY, ts BIGINT)
              WITH (kafka_topic='r', value_format='JSON', timestamp='ts', DEDUPLICATE_BY='*');
            CREATE TABLE t AS SELECT dev, COUNT(*) AS n FROM r
              WINDOW TUMBLING (SIZE 1 HOUR, REVISE FOR 7 DAYS) GROUP BY dev EMIT FINAL;""")
        host.insert("r", [first := {"dev": "a", "ts": host.now_ms}])
        host.wait(3 * DAY)
        if is_durable:
            host.restart()
        host.insert("r", [{"dev": "b", "ts": host.now_ms}])
        host.insert("r", [first])
        assert (host.column("SELECT n FROM t"), host.skipped) == ([1], {"duplicate": 1})
