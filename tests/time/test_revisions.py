"""REVISE FOR, apart from what the window and rollup models cover."""

import pytest

import tailrace
from tailrace.model.errors import AnalysisError
from tests.time.cases import DAY, HOUR, MINUTE, Clock, at
from tests.time.test_bounds import size_of
from tests.time.window_cases import stream

START = at("2020-01-01T00:00Z")
HOURLY = """
CREATE TABLE hourly AS SELECT dev, COUNT(*) AS n FROM r
  WINDOW TUMBLING (SIZE 1 HOUR, REVISE FOR {days} DAYS{options}) GROUP BY dev EMIT FINAL;
CREATE TABLE daily AS SELECT dev, SUM(n) AS n FROM hourly
  WINDOW TUMBLING (SIZE 1 DAY) GROUP BY dev EMIT FINAL;
"""
each_time = pytest.mark.parametrize("options", ["", ", TIME PER KEY"], ids=["shared", "per key"])


def hours(count, dev="a"):
    return [{"dev": dev, "ts": START + hour * HOUR} for hour in range(count)]


def first(db, table, dev="a"):
    rows = db.query(f"SELECT n FROM {table} WHERE dev = '{dev}' AND WINDOWSTART = {START};")
    return [row["N"] for row in rows]


@each_time
@pytest.mark.parametrize("retention", ["", ", RETENTION 2 HOURS"])
def test_backlog_heals_a_window_and_its_rollup_after_a_restart(tmp_path, options, retention):
    with tailrace.connect(tmp_path, clock=Clock()) as db:
        db.execute(stream() + HOURLY.format(days=7, options=options + retention))
        db.insert("r", hours(6 * 24))
        assert (first(db, "hourly"), first(db, "daily")) == ([1], [24])
    with tailrace.connect(tmp_path, clock=Clock()) as db:
        db.insert("r", [{"dev": "a", "ts": START + MINUTE}])
        assert (first(db, "hourly"), first(db, "daily"), db.skipped) == ([2], [25], {})
        db.insert("r", [{"dev": "a", "ts": START + 7 * DAY + HOUR}, *hours(2)])
        assert (first(db, "daily"), db.skipped) == ([26], {"late": 1})


def test_silent_key_can_be_revised_for_longer_than_keys_are_otherwise_kept():
    with tailrace.connect(clock=Clock()) as db:
        db.execute(stream() + HOURLY.format(days=30, options=", TIME PER KEY"))
        db.insert("r", hours(1) + hours(20 * 24, "b"))
        assert first(db, "daily") == [1]
        db.insert("r", hours(1) + hours(2, "new") + hours(21 * 24, "b")[-24:])
        assert (first(db, "daily"), first(db, "daily", "new"), db.skipped) == ([2], [2], {})


def test_repeats_are_remembered_while_they_could_revise_a_window():
    script = stream("s", ", DEDUPLICATE_BY='dev, ts'") + "CREATE STREAM r AS SELECT * FROM s;"
    with tailrace.connect(clock=(clock := Clock(START))) as db:
        db.execute(script + HOURLY.format(days=7, options=""))
        for row in hours(5 * 24):
            clock.now_ms = row["ts"]
            db.insert("s", [row])
        db.insert("s", hours(1))
        assert (first(db, "hourly"), db.skipped) == ([1], {"duplicate": 1})


@each_time
def test_closed_windows_of_a_data_folder_take_no_memory(tmp_path, options):
    with tailrace.connect(tmp_path, clock=Clock()) as db:
        db.execute(stream() + HOURLY.format(days=1000, options=options))
        sizes, rows = [], hours(6000)
        for start in range(0, len(rows), 500):
            db.insert("r", rows[start : start + 500])
            sizes.append(size_of(db.engine.graph))
    assert sizes[-1] < 1.5 * sizes[4], sizes


def test_aggregate_that_is_added_reaches_closed_windows(tmp_path):
    select = "SELECT dev, COUNT(*) AS n{} FROM r WINDOW TUMBLING (SIZE 1 HOUR, REVISE FOR 1 DAY)"
    create = f"CREATE OR REPLACE TABLE hourly AS {select} GROUP BY dev EMIT FINAL;"
    with tailrace.connect(tmp_path, clock=Clock()) as db:
        db.execute(stream() + create.format(""))
        db.insert("r", hours(3))
        db.execute(create.format(", MAX(ts) AS last"))
        db.insert("r", hours(1))
        assert first(db, "hourly") == [2]


@pytest.mark.parametrize(
    ("window", "cause"),
    [
        ("SESSION (1 HOUR, REVISE FOR 1 DAY) GROUP BY dev EMIT FINAL", "for a SESSION window"),
        ("SLIDING (SIZE 1 HOUR, REVISE FOR 1 DAY) GROUP BY dev EMIT FINAL", "for a SLIDING window"),
        ("TUMBLING (SIZE 1 HOUR, REVISE FOR 1 DAY) GROUP BY dev EMIT CHANGES", "EMIT CHANGES"),
        ("TUMBLING (SIZE 1 HOUR, REVISE FOR 0 DAYS) GROUP BY dev EMIT FINAL", "longer than zero"),
    ],
)
def test_revise_for_with_no_meaning_is_refused(window, cause):
    with tailrace.connect() as db, pytest.raises(AnalysisError, match=cause):
        db.execute(f"{stream()} CREATE TABLE t AS SELECT dev, COUNT(*) FROM r WINDOW {window};")
