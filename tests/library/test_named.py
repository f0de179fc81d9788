"""A named subscription goes on after a restart, from the last row that was dealt with."""

import random
import shutil
from itertools import islice

import pytest

import tailrace
from tailrace.cli.main import main

SCRIPT = """
CREATE STREAM IF NOT EXISTS s (k INT KEY, n INT)
  WITH (kafka_topic='s', value_format='JSON', retention_ms=1000);
CREATE TABLE IF NOT EXISTS t AS SELECT k, COUNT(*) AS c FROM s GROUP BY k;
"""
ALL = "SELECT n FROM s EMIT CHANGES"
QUERIES = [
    ALL,
    "SELECT n FROM s WHERE n % 7 = 0 EMIT CHANGES",
    "SELECT EXPLODE(ARRAY[n, -n]) AS n FROM s EMIT CHANGES",
    "SELECT k, SUM(n) AS total FROM s GROUP BY k EMIT CHANGES",
    "SELECT * FROM t EMIT CHANGES",
    "SELECT * FROM t WHERE c % 2 = 0 EMIT CHANGES",
]


@pytest.fixture
def connect(tmp_path, clock):
    def connect(folder="data"):
        db = tailrace.connect(tmp_path / folder, clock=clock)
        db.execute(SCRIPT)
        return db

    return connect


def insert(db, *numbers):
    db.insert("s", [{"k": n % 3, "n": n} for n in numbers])


def numbers(rows):
    return [row["N"] for row in rows]


@pytest.mark.parametrize("sql", QUERIES)
def test_restarts_at_any_row_give_each_row_once(connect, sql):
    chance, seen, batches = random.Random(sql), [], []
    with connect() as db, tailrace.connect() as steady:
        steady.execute(SCRIPT)
        for each in (db, steady):
            insert(each, 100, 101, 103, 106)  # They came before the subscription.
        db.subscribe(sql, name="a")
        expected = steady.subscribe(sql)
        for _ in range(8):
            batches.append([chance.randrange(50) for _ in range(chance.randrange(1, 30))])
            insert(steady, *batches[-1])
        expected = expected.poll()
    for batch in batches:
        with connect() as db:
            if is_before := chance.random() < 0.5:
                insert(db, *batch)
            rows = db.subscribe(sql, name="a")
            if not is_before:
                insert(db, *batch)
            db.finish()
            seen += islice(rows, chance.choice([0, 1, 3, 10, 40]))
    with connect() as db:
        seen += db.subscribe(sql, name="a").poll()
    assert seen == expected and len(expected) > 5


def test_a_kill_gives_again_only_what_was_not_committed(connect, tmp_path):
    def after_a_kill(folder):
        shutil.copytree(tmp_path / "data", tmp_path / folder)
        with connect(folder) as copy:
            return numbers(copy.subscribe(ALL, name="a").poll())

    with connect() as db:
        rows = db.subscribe(ALL, name="a")
        insert(db, 1, 2, 3)
        assert numbers(islice(rows, 1)) == [1] and after_a_kill("first") == [1, 2, 3]
        rows.commit()
        assert numbers(rows.poll()) == [2, 3] and after_a_kill("second") == [2, 3]
        assert rows.poll() == [] and after_a_kill("third") == []


def test_the_row_that_the_caller_failed_on_comes_again(connect):
    with pytest.raises(ZeroDivisionError), connect() as db:
        rows = db.subscribe(ALL, name="a")
        insert(db, 2, 1, 0, 5)
        for row in rows:
            assert 1 / row["N"]
    with connect() as db:
        assert numbers(db.subscribe(ALL, name="a").poll()) == [0, 5]


def test_rows_wait_past_retention_and_other_runs_until_unsubscribe(connect, clock, tmp_path):
    def stored_later(db):
        for _ in range(3):
            clock.now_ms += 600_000
            db.insert("s", [])
            db.tick()
        return numbers(db.query("SELECT n FROM s"))

    with connect() as db:
        db.subscribe(ALL, name="a").close()
        insert(db, 1, 2)
        assert stored_later(db) == [1, 2]
    (script := tmp_path / "q.sql").write_text(f"{SCRIPT} {ALL};")
    (tmp_path / "in.jsonl").write_text("")
    assert (
        main(["run", str(script), "--data", f"{tmp_path}/data", "--input", f"{tmp_path}/in.jsonl"])
        == 0
    )
    with connect() as db:
        assert (stored_later(db), db.subscriptions()) == ([1, 2], ["a"])
        db.unsubscribe("a")
        assert (stored_later(db), db.subscriptions()) == ([], [])


def test_open_windows_outlast_a_restart_and_unsubscribe_removes_them(connect):
    sql = "SELECT k, COUNT(*) AS n FROM s WINDOW TUMBLING (SIZE 1 DAY) GROUP BY k EMIT FINAL"
    with connect() as db:
        db.subscribe(sql, name="a `b`")
        insert(db, 3, 6)
    with connect() as db:
        rows = db.subscribe(sql.replace(" FROM", "\n  FROM"), name="a `b`")
        insert(db, 9)
        db.finish()
        assert numbers(rows) == [3]
        db.unsubscribe("a `b`")
        assert len(db.query("SHOW STREAMS")) == 1


@pytest.mark.parametrize("sql", [ALL, "SELECT k, MAX(n) AS n FROM s GROUP BY k EMIT CHANGES"])
def test_a_new_name_starts_as_auto_offset_reset_says(connect, sql):
    with connect() as db:
        insert(db, 1, 2)
        now = db.subscribe(sql, name="now")
        db.execute("SET 'auto.offset.reset'='earliest'")
        assert numbers(db.subscribe(sql, name="first").poll()) == [1, 2]
        assert (now.poll(), now.passed_over) == ([], 2)


def test_a_stream_that_is_made_anew_is_read_from_its_first_new_row(connect):
    with connect() as db:
        with db.subscribe(ALL, name="a") as rows:
            insert(db, 1, 2)
            next(rows)
        db.execute(f"DROP TABLE t; DROP STREAM s DELETE TOPIC; {SCRIPT}")
        rows = db.subscribe(ALL, name="a")
        insert(db, 3, 4)
        assert numbers(rows.poll()) == [3, 4]


def test_misuse_is_refused(connect, db):
    with pytest.raises(tailrace.UsageError, match="needs a data folder"):
        db.subscribe("SELECT * FROM readings EMIT CHANGES", name="a")
    with connect() as db:
        sql = "SELECT n FROM s WHERE n > ? EMIT CHANGES"
        with db.subscribe(sql, [1], name="a"), pytest.raises(tailrace.UsageError, match="is open"):
            db.subscribe(sql, [1], name="a")
        with pytest.raises(tailrace.UsageError, match="has another query"):
            db.subscribe(sql, [2], name="a")
        with pytest.raises(tailrace.UsageError, match="no LIMIT"):
            db.subscribe(f"{ALL} LIMIT 1", name="b")
        with pytest.raises(tailrace.UsageError, match="no subscription b"):
            db.unsubscribe("b")
