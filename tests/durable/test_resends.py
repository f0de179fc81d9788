"""DEDUPLICATE_BY remembers a record for its time by the clock too, so a resend is safe."""

import pytest

from tests.durable.hosts import DAY, HOUR, NOW
from tests.time.runs import run, write

BACKLOG = [{"dev": "a", "ts": NOW - hour * HOUR, "id": hour} for hour in range(72, 0, -1)]
FOLDERS = pytest.mark.parametrize("folder", [None, "data"])
COLUMNS = pytest.mark.parametrize("columns", ["dev, ts", "id"])


def script(columns):
    return f"""
        CREATE STREAM r (dev STRING, ts BIGINT, id INT) WITH (kafka_topic='r',
          value_format='JSON', timestamp='ts', deduplicate_by='{columns}');
        CREATE TABLE t AS SELECT dev, COUNT(*) AS n FROM r GROUP BY dev;"""


@FOLDERS
@COLUMNS
def test_backlog_that_is_sent_again_within_a_day_counts_once(hosts, folder, columns):
    db = hosts(folder)
    db.execute(script(columns))
    for wait_ms in (0, 0, HOUR, DAY - HOUR - 1):
        db.wait(wait_ms)
        db.insert("r", BACKLOG)
        assert db.counts("t") == {"a": 72}
        if folder:
            db.restart()


@FOLDERS
@COLUMNS
def test_record_is_forgotten_once_both_times_have_passed(hosts, folder, columns):
    db = hosts(folder)
    db.execute(script(columns))
    db.insert("r", BACKLOG)
    if folder:
        db.restart()
    db.wait(DAY)
    db.insert("r", [BACKLOG[0], BACKLOG[-1]])
    assert db.counts("t") == {"a": 73}


@FOLDERS
def test_record_dated_a_day_after_its_like_is_new_however_soon_it_comes(hosts, folder):
    db = hosts(folder)
    db.execute(script("dev"))
    for _ in range(2):
        db.insert("r", BACKLOG)
        assert db.counts("t") == {"a": 3}


@COLUMNS
def test_over_files_a_repeat_is_dropped_wherever_it_stands(tmp_path, columns):
    rows = [row | {"ts": row["ts"] - 1000 * DAY} for row in BACKLOG]
    path = write(tmp_path / "r.jsonl", [*rows, rows[0], rows[-1]])
    assert run(tmp_path, script(columns) + "SELECT n FROM t;", [path]).rows == [{"N": 72}]
