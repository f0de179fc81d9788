"""`serve --kafka` with several worker processes, and with outputs that several servers share."""

import json
import os
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

from servers.process import wait_until

SCRIPT = """
CREATE STREAM s (k STRING KEY, n INT) WITH (kafka_topic='@s', value_format='JSON', partitions=4);
CREATE STREAM copy WITH (kafka_topic='@copy') AS SELECT * FROM s;
INSERT INTO s VALUES ('first', 0);
"""
WHERE = """
import os

def process_id(n: int) -> int:
    print("A function may print.")
    return os.getpid()
"""


def rows(start, stop):
    return [{"k": f"k{n}", "n": n} for n in range(start, stop)]


def is_running(process_id):
    path = Path(f"/proc/{process_id}/stat")
    return path.exists() and path.read_text().rpartition(") ")[2][0] != "Z"


def test_workers_share_the_tasks_behind_one_port_and_end_with_their_server(
    cluster, serve, tmp_path
):
    (script := tmp_path / "q.sql").write_text(
        cluster.named(SCRIPT.replace("SELECT *", "SELECT k, n, process_id(n) AS id"))
    )
    (functions := tmp_path / "where.py").write_text(WHERE)
    server = serve(script, "--workers", "2", "--functions", functions)
    sent = 1

    def others():
        nonlocal sent
        server.insert("s", rows(sent, sent + 20))
        sent += 20
        ids = {value["ID"] for value in cluster.values("@copy", sent) if value["N"] >= sent - 20}
        return ids - {server.process.pid}

    (worker,) = wait_until(others, 60)
    for partition in range(4):
        cluster.send("@s", [b"{broken"], partition=partition)
    cluster.eventually(lambda: len(server.rows("SELECT * FROM ksql_processing_log;")), 4)
    assert server.ksql("SHOW QUERIES;")[0]["queries"][0]["skipped"]["bad"] == 4
    os.kill(worker, signal.SIGKILL)
    (successor,) = wait_until(others, 60)
    assert sorted(value["N"] for value in cluster.values("@copy")) == list(range(sent))
    server.kill()
    wait_until(lambda: not is_running(successor))


def test_each_row_reaches_an_output_once_whichever_server_writes_it(cluster, serve, tmp_path):
    (script := tmp_path / "q.sql").write_text(cluster.named(SCRIPT))
    (properties := tmp_path / "p").write_text("session.timeout.ms=2000\nheartbeat.interval.ms=300")
    file, database = tmp_path / "copy.jsonl", tmp_path / "copy.db"
    outputs = ["--output", f"copy={file}", "--output", f"s=sqlite:///{database}?table=s"]

    def start():
        return serve(script, "--kafka-properties", properties, *outputs)

    def written():
        lines = file.read_text().split("\n")[:-1] if file.exists() else []
        with closing(sqlite3.connect(database)) as sql:
            has_table = sql.execute("SELECT 1 FROM sqlite_master WHERE name = 's'").fetchall()
            stored = [n for (n,) in sql.execute("SELECT n FROM s")] if has_table else []
        return sorted(json.loads(line)["N"] for line in lines), sorted(stored)

    first = start()
    cluster.eventually(written, ([0], [0]))
    second = start()
    second.insert("s", rows(1, 30_000))
    wait_until(lambda: len(written()[0]) > 1)
    first.kill()
    second.insert("s", rows(30_000, 30_100))
    cluster.eventually(written, (list(range(30_100)),) * 2)
    assert second.faults() == {}
    second.stop()
    cluster.send("@s", rows(30_100, 30_200))
    start()
    cluster.eventually(written, (list(range(30_200)),) * 2)
