"""A folder of format 1 opens with every row, offset and open window, also if that is killed.

`format_1_history.db.gz` was written by this file's `begin`, run with the first release's source:
`PYTHONPATH=RELEASE/src:. python -m tests.durable.test_migration`.
"""

import gzip
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests.durable.hosts import MINUTE, NOW, Host, as_text

FIXTURE = Path(__file__).with_name("format_1_history.db.gz")
PER_WINDOW = "SELECT k, COUNT(*) AS n, SUM(price) AS total FROM r WINDOW TUMBLING (SIZE 2 SECONDS"
SCRIPT = f"""
CREATE STREAM r (k STRING KEY, ts BIGINT, price DECIMAL(6, 2), tags ARRAY<STRING>)
  WITH (kafka_topic='r', value_format='JSON', timestamp='ts', partitions=2);
CREATE TABLE closed AS {PER_WINDOW}, RETENTION 9 DAYS) GROUP BY k EMIT FINAL;
CREATE TABLE updated AS {PER_WINDOW}, GRACE PERIOD 4 SECONDS) GROUP BY k;
CREATE TABLE compacted AS SELECT k, COUNT(*) AS n FROM r GROUP BY k;
CREATE TABLE paused AS SELECT k, SUM(price) AS total FROM r GROUP BY k;
CREATE STREAM dropped (v INT) WITH (kafka_topic='dropped', value_format='JSON');
INSERT INTO dropped VALUES (1);
DROP STREAM dropped;
"""
TABLES = "closed", "updated", "compacted", "paused"


def readings(first, count):
    return [
        {"k": f"k{n % 5}", "ts": NOW - 10**6 + 300 * n, "price": Decimal(n % 9) / 4, "tags": ["a"]}
        for n in range(first, first + count)
    ]


def begin(host):
    host.execute(SCRIPT)
    host.insert("r", readings(0, 1100))
    host.wait(11 * MINUTE)
    host.execute(f"PAUSE {next(n for n in host.column('SHOW QUERIES') if 'PAUSED' in n)}")
    for first in range(1100, 1170):
        host.insert("r", readings(first, 1))


def rest(host):
    def tables():
        return {name: host.table(name) for name in TABLES}

    before = tables(), host.statuses()
    host.execute("RESUME ALL")
    host.insert("r", readings(1170, 30))
    host.execute("""SET 'auto.offset.reset' = 'earliest';
      CREATE STREAM dropped (v INT) WITH (kafka_topic='dropped', value_format='JSON');
      CREATE TABLE rolled AS SELECT k, SUM(n) AS n FROM closed
        WINDOW TUMBLING (SIZE 1 MINUTE) GROUP BY k EMIT FINAL;""")
    host.restart()
    host.execute("SET 'auto.offset.reset' = 'earliest'")
    log = as_text(
        host.subscribe("SELECT *, ROWPARTITION p, ROWOFFSET o FROM r EMIT CHANGES").poll()
    )
    assert len(log) == 1200
    return before, tables(), host.table("rolled"), host.table("dropped"), log


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    with closing(Host(tmp_path_factory.mktemp("new"))) as host:
        begin(host)
        return rest(host)


@pytest.fixture
def old(tmp_path):
    (folder := tmp_path / "old").mkdir()
    (folder / "tailrace.db").write_bytes(gzip.decompress(FIXTURE.read_bytes()))
    return folder


def open_old(hosts):
    host = hosts("old")
    host.now_ms += 11 * MINUTE
    return host


def test_folder_goes_on_as_one_that_this_release_wrote_and_shrinks(hosts, old, expected):
    size = (old / "tailrace.db").stat().st_size
    host = open_old(hosts)
    assert len(host.topic("COMPACTED")) == 5 + 70
    assert (old / "tailrace.db").stat().st_size < 0.6 * size
    with host.sqlite() as sql:
        assert sql.execute("PRAGMA auto_vacuum").fetchone() == (2,)
    assert rest(host) == expected


KILL = """
import os, sqlite3, sys, tailrace
from tests.durable.hosts import NOW
def connect(*arguments, real=sqlite3.connect, **options):
    sql = real(*arguments, **options)
    sql.set_trace_callback(lambda text: text.lstrip().startswith(sys.argv[2]) and os._exit(9))
    return sql
sqlite3.connect = connect
tailrace.connect(sys.argv[1], clock=lambda: NOW).query("SHOW TABLES")
"""


@pytest.mark.parametrize(
    "statement",
    ["INSERT INTO sqlite_sequence", "DELETE FROM blocks", "DROP TABLE", "VACUUM", "PRAGMA wal_"],
)
def test_migration_that_is_killed_loses_nothing(hosts, old, expected, statement):
    root = Path(__file__).parents[2]
    assert subprocess.run([sys.executable, "-c", KILL, old, statement], cwd=root).returncode == 9
    assert rest(open_old(hosts)) == expected


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        Host._connect = lambda host: sys.modules["tailrace"].connect(
            scratch, clock=lambda: host.now_ms
        )
        with closing(Host(scratch)) as writer:
            begin(writer)
        with closing(sqlite3.connect(path := os.path.join(scratch, "tailrace.db"))) as written:
            assert written.execute("PRAGMA user_version").fetchone() == (1,)
        FIXTURE.write_bytes(gzip.compress(Path(path).read_bytes(), mtime=0))
