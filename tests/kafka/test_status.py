"""What a server says of its queries is true, also of those that have stopped."""

import sys
from subprocess import PIPE, Popen

from msgspec import json

from tailrace.backends.kafka.arrivals import Arrivals
from tailrace.backends.kafka.processes import Setup
from tailrace.dataflow.collectors import Collector
from tailrace.dataflow.dataflow import Dataflow
from tailrace.engine.clock import clock_of
from tailrace.model.errors import Script
from tailrace.sql.parser import parse

COUNTS = """
    CREATE STREAM s (k STRING KEY, n INT) WITH (kafka_topic='@s', format='JSON', partitions=1);
    CREATE TABLE t WITH (kafka_topic='@t') AS SELECT k, COUNT(*) AS n FROM s GROUP BY k;"""


def status(db):
    with db.engine.transaction():
        (running,) = db.engine.graph.queries.values()
        return bool(running.error), db.engine.lag(running)


def test_lag_of_a_paused_query_rises(cluster):
    cluster.create("@s", 1)
    cluster.send("@s", [{"n": 1}] * 5, key='"before it began"')
    db = cluster.connect()
    db.run(COUNTS + "PAUSE ALL;")
    cluster.send("@s", [{"n": 1}] * 30, key='"a"')
    cluster.eventually(lambda: status(db), (False, 30))
    db.run("RESUME ALL;")
    cluster.eventually(lambda: status(db), (False, 0))


def test_lag_of_a_failed_query_counts_the_partitions_that_it_does_not_read(cluster):
    db = cluster.connect()
    db.run(COUNTS)
    cluster.broker.add_partitions(cluster.named("@s"), 2)
    cluster.send("@s", [{"n": 1}] * 30, key='"a"', partition=1)
    cluster.eventually(lambda: status(db), (True, 30))


def test_lag_is_unknown_until_it_is_measured_and_is_the_same_on_every_server(cluster):
    with cluster.connect() as db:
        db.run(COUNTS + "PAUSE ALL;")
    cluster.send("@s", [{"n": 1}] * 30, key='"a"')
    seen, servers = set(), [cluster.connect(), cluster.connect()]
    for db in servers:
        cluster.eventually(lambda db=db: seen.add(status(db)[1]) or status(db), (False, 30))
    assert seen == {None, 30}


def test_push_query_has_the_lag_of_what_it_has_not_fetched(cluster):
    db = cluster.connect()
    db.run(COUNTS)
    with db.engine.transaction() as engine:
        query = engine.plan_push(next(parse(Script("q", "SELECT n FROM s EMIT CHANGES;"))))
        pushed = engine.transients.open(
            query, Collector(query, tuple, tuple, len), None, engine.log
        )
    cluster.send("@s", [{"n": 1}] * 30, key='"a"')
    cluster.eventually(pushed.reader.lag, 30)
    cluster.eventually(lambda: pushed.fetch() is None or pushed.reader.lag(), 0)


def test_worker_ends_quietly_if_its_server_is_gone(cluster, tmp_path):
    cluster.connect().run(COUNTS)
    setup = Setup(cluster.settings, cluster.id, "gone", str(tmp_path / "worker"), 2**26, [])
    command = [sys.executable, "-m", "tailrace.backends.kafka.process_main"]
    with Popen(command, stdin=PIPE, stdout=PIPE, stderr=PIPE) as worker:
        worker.stdout.close()
        worker.stdin.write(json.encode(setup) + b"\n")
        worker.stdin.flush()
        assert (worker.stderr.read(), worker.wait()) == (b"", 0)


def test_task_that_never_reaches_the_end_still_learns_when_its_records_came():
    context = Dataflow(clock_of(None)).context
    arrivals, learnt = Arrivals(context), []
    for since_ms, end, done_to in [(10, 500, 0), (20, 600, 400), (30, 700, 550), (40, 700, 700)]:
        arrivals.note(since_ms, end, done_to)
        learnt.append(context.arrived_after_ms)
    assert learnt == [0, 0, 10, 40]
