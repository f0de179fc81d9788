"""A backup is a whole data folder of one instant, or plainly no data folder."""

import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count
from threading import Event

import pytest
from servers.process import wait_until

import tailrace
from tailrace import DataError, StorageError, UsageError
from tailrace.factory.stores.embedded import open_embedded
from tailrace.state import snapshots
from tailrace.state.backup import back_up

COUNTED = """
CREATE STREAM s (k STRING KEY, v INT) WITH (kafka_topic='s', value_format='JSON');
CREATE TABLE n AS SELECT k, COUNT(*) AS n FROM s GROUP BY k;
"""
# It dies at a given call of os.fsync, so between any two durable steps.
KILLED = """
import itertools, os, signal, sys
from tailrace.cli.main import main
calls = itertools.count()
os.fsync = lambda _: next(calls) == int(sys.argv[1]) and os.kill(os.getpid(), signal.SIGKILL)
main(["backup", *sys.argv[2:]])
"""


@pytest.fixture
def data(tmp_path):
    with tailrace.connect(tmp_path / "data") as db:
        db.execute(COUNTED)
        db.insert("s", [{"k": "a", "v": number} for number in range(5000)])
    with closing(open_embedded(tmp_path / "data")) as stores:
        stores.objects.put({"image.jpg": b"an image"})
    return tmp_path / "data"


def content(folder):
    with tailrace.connect(folder) as db, closing(open_embedded(folder)) as stores:
        return [row["N"] for row in db.execute("SELECT n FROM n;")], stores.objects.get("image.jpg")


def test_server_under_load_is_restored_with_all_that_it_had_acknowledged(server, tmp_path):
    server.ksql(COUNTED)
    acknowledged, stop = [], Event()

    def load():
        while not stop.is_set():
            server.insert("s", [{"k": "a", "v": len(acknowledged)}] * 10)
            acknowledged.append(10)

    with ThreadPoolExecutor() as pool:
        loading = pool.submit(load)
        try:
            wait_until(lambda: len(acknowledged) > 5)
            before = sum(acknowledged)
            command = [sys.executable, "-m", "tailrace", "backup", server.data, tmp_path / "copy"]
            subprocess.run(command, check=True)
        finally:
            stop.set()
        loading.result()
    server.stop()
    server.data.rename(tmp_path / "old")
    (tmp_path / "copy").rename(server.data)
    [[counted]] = server.start().rows("SELECT n FROM n;")
    assert before <= counted == len(server.rows("SELECT v FROM s;"))


def test_row_that_moves_between_files_is_seen_once(tmp_path, monkeypatch):
    paths = [str(tmp_path / name) for name in "ab"]
    with closing(sqlite3.connect(paths[0])) as a, closing(sqlite3.connect(paths[1])) as b:
        for sql in (a, b):
            sql.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t (x);")
        data_version = snapshots._data_version
        for moment in range(6):
            a.executescript("INSERT INTO t VALUES (1);")
            b.executescript("DELETE FROM t;")

            def move_meanwhile(sql, moment=moment, calls=count()):  # noqa: B008
                if next(calls) == moment:
                    b.executescript("INSERT INTO t VALUES (1);")
                    a.executescript("DELETE FROM t;")
                return data_version(sql)

            monkeypatch.setattr(snapshots, "_data_version", move_meanwhile)
            with snapshots.snapshots(paths) as readers:
                assert [it.execute("SELECT x FROM t").fetchall() for it in readers] == [[], [(1,)]]


def test_everything_but_locks_is_copied_and_stays_private(data, tmp_path):
    (data / "own").mkdir()
    (data / "own" / "settings.toml").write_text("a = 1")
    (copy := tmp_path / "copy").mkdir()
    back_up(data, copy)
    assert sorted(path.name for path in copy.iterdir()) == ["factory.db", "own", "tailrace.db"]
    assert (copy / "own" / "settings.toml").read_text() == "a = 1"
    assert not (copy / "factory.db").stat().st_mode & 0o077
    assert content(copy) == ([5000], b"an image")


def test_freed_space_is_left_out(data, tmp_path):
    with closing(sqlite3.connect(data / "factory.db")) as sql:
        sql.executescript("CREATE TABLE t AS SELECT zeroblob(1000000); DROP TABLE t;")
    back_up(data, tmp_path / "copy")
    assert (tmp_path / "copy" / "factory.db").stat().st_size < 100_000


@pytest.mark.parametrize(
    ("source", "target", "words"),
    [
        ("data", "full", "not empty"),
        ("data", "full/file", "not empty"),
        ("data", "data", "inside"),
        ("data", "data/copy", "inside"),
        ("full", "copy", "not a data folder"),
        ("typo", "copy", "not a data folder"),
    ],
)
def test_wrong_folder_is_refused_and_nothing_is_written(data, tmp_path, source, target, words):
    (tmp_path / "full").mkdir()
    (tmp_path / "full" / "file").write_text("precious")
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(UsageError, match=words):
        back_up(tmp_path / source, tmp_path / target)
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("position", [0, 4096])
def test_damaged_database_fails_the_backup_and_leaves_no_target(data, tmp_path, position):
    with (data / "tailrace.db").open("rb+") as file:
        file.seek(position)
        file.write(b"\xff" * 100)
    with pytest.raises(StorageError, match=r"damaged|not a database|malformed"):
        back_up(data, tmp_path / "copy")
    assert not (tmp_path / "copy").exists()


def test_killed_backup_is_whole_or_is_never_opened(data, tmp_path):
    for step in count():
        copy = tmp_path / f"copy-{step}"
        done = subprocess.run([sys.executable, "-c", KILLED, str(step), data, copy])
        assert done.returncode == -signal.SIGKILL
        if not (copy / "unfinished-backup").exists():
            break
        for use in (tailrace.connect, open_embedded, lambda it: back_up(it, tmp_path / "more")):
            with pytest.raises(DataError, match="not finished"):
                use(copy)
    assert step > 3
    assert content(copy) == ([5000], b"an image")
