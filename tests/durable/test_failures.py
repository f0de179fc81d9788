"""Failing queries, a full disk, real kills, and folders that must be refused."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

import tailrace
from tailrace.model.errors import DataError, StorageError
from tailrace.state.backup import back_up
from tests.durable.hosts import SECOND

COUNT = "CREATE TABLE n AS SELECT k, COUNT(*) AS n FROM r GROUP BY k;"
WRITER = """
import itertools, sys, tailrace
db = tailrace.connect(sys.argv[1], clock=lambda: int(sys.argv[3]))
for number in itertools.count(int(sys.argv[2])):
    db.insert("r", [{"k": key, "v": number} for key in "abc"])
    print(number, flush=True)
"""


class Fragile:
    """After a 13, its state is not plain data, and so cannot be stored."""

    def init(self):
        return [0]

    def add(self, state, value: int):
        state.append(object() if value == 13 else value)

    def merge(self, state, other):
        state += other

    def result(self, state) -> int:
        return len(state) - 1


@pytest.fixture
def fragile(db):
    db.aggregates = [Fragile]
    db.restart()
    return db


def test_failing_query_stops_alone_and_can_be_replaced(fragile):
    db, select = fragile, "SELECT k, fragile(v) AS n FROM copy {} GROUP BY k"
    db.execute(f"{COUNT} CREATE STREAM copy AS SELECT * FROM r; PAUSE CSAS_COPY_1")
    db.execute(f"CREATE TABLE f AS {select.format('')}")
    for value in (1, 13, 2):
        db.insert("r", [{"k": "a", "v": value}])
    with pytest.warns(UserWarning, match="CTAS_F_2 has stopped"):
        db.execute("RESUME ALL")
    db.restart()
    assert db.statuses() == ["RUNNING", "RUNNING", "ERROR"]
    assert (db.counts("n"), db.counts("f")) == ({"a": 3}, {"a": 1})
    db.execute(f"CREATE OR REPLACE TABLE f AS {select.format('WHERE v <> 13')}")
    assert db.counts("f") == {"a": 2}


def test_work_that_is_done_again_counts_once(fragile):
    db = fragile
    db.execute(f"{COUNT} CREATE TABLE f AS SELECT k, fragile(v) FROM r GROUP BY k")
    subscription = db.subscribe("SELECT v FROM r EMIT CHANGES")
    with pytest.warns(UserWarning, match="has stopped"):
        db.insert("r", [{"k": "a", "v": "many"}, {"k": "a", "v": 13}])
    assert (db.counts("n"), subscription.poll()) == ({"a": 1}, [{"V": 13}])
    assert (len(db.log), db.skipped) == (1, {"bad": 1})


def test_query_that_fails_on_a_tick_stops_alone(fragile):
    db = fragile
    db.execute("""CREATE TABLE w AS SELECT k, SUM(v) AS v FROM r
          WINDOW TUMBLING (SIZE 1 SECOND, IDLE TIMEOUT 1 SECOND) GROUP BY k EMIT FINAL;
        CREATE TABLE f AS SELECT k, fragile(v) FROM w WINDOW TUMBLING (SIZE 1 HOUR) GROUP BY k""")
    db.insert("r", [{"k": "a", "v": 13}])
    with pytest.warns(UserWarning, match="CTAS_F_1 has stopped"):
        db.wait(2 * SECOND)
    assert (db.statuses(), db.column("SELECT v FROM w")) == (["RUNNING", "ERROR"], [13])


def test_failure_after_the_commit_doubles_nothing(db):
    db.engine.log.on_skip = lambda skip: 1 / 0  # It is called once the insert has been committed.
    with pytest.raises(ZeroDivisionError):
        db.insert("r", [{"k": "a", "v": 1}, {"k": "a", "v": "many"}])
    assert db.column("SELECT v FROM r") == [1]


def test_full_disk_refuses_inserts_and_loses_nothing(db):
    db.execute(COUNT)
    subscription = db.subscribe("SELECT v FROM r EMIT CHANGES")
    db.insert("r", [{"k": "a", "v": 1}])
    with db.sqlite() as sql:
        sql.execute("PRAGMA max_page_count = 1")
    with pytest.raises(StorageError, match="disk full"):
        db.insert("r", [{"k": "a", "v": 2}] * 4000)
    assert db.counts("n") == {"a": 1}
    with db.sqlite() as sql:
        sql.execute("PRAGMA max_page_count = 1000000")
        assert sql.execute("PRAGMA integrity_check").fetchone() == ("ok",)
    db.insert("r", [{"k": "a", "v": 3}])
    assert (db.counts("n"), subscription.poll()) == ({"a": 2}, [{"V": 1}, {"V": 3}])


def test_killed_process_loses_and_doubles_nothing(db):
    db.execute(COUNT)
    done = 0
    for inserts in (1, 7, 30):
        db.close()
        command = [sys.executable, "-c", WRITER, db.folder, str(done), str(db.now_ms)]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as writer:
            try:
                lines = [writer.stdout.readline() for _ in range(inserts)]
                with pytest.raises(DataError, match="in use by another tailrace"):
                    db.restart()
            finally:
                writer.kill()
            acknowledged = int([*lines, *writer.stdout][-1]) + 1
        db.restart()
        done = db.counts("n")["a"]
        assert done - acknowledged in (0, 1)
        assert db.column("SELECT v FROM r") == sorted([*range(done)] * 3)
        assert [row["N"] for row in db.topic("N")] == sorted([*range(1, done + 1)] * 3)


def test_second_connection_is_refused(db):
    with pytest.raises(DataError, match="in use by another tailrace"):
        tailrace.connect(db.folder)


@pytest.mark.parametrize(
    ("pragma", "message"),
    [("user_version = 9", "has format 9"), ("application_id = 0", "not written by tailrace")],
)
def test_newer_or_foreign_file_is_refused(db, pragma, message):
    db.close()
    with closing(sqlite3.connect(db.folder / "tailrace.db")) as sql:
        sql.execute(f"PRAGMA {pragma}")
    with pytest.raises(DataError, match=message):
        db.restart()


def test_backup_of_a_running_engine_can_be_opened(db, hosts, tmp_path):
    db.execute(COUNT)
    db.insert("r", [{"k": "a"}])
    back_up(db.folder, tmp_path / "backup")
    db.insert("r", [{"k": "b"}])
    restored = hosts("backup")
    restored.insert("r", [{"k": "a"}])
    assert restored.counts("n") == {"a": 2}
