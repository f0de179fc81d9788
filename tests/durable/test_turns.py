"""Long work lets other threads in, and a client that stalls holds nothing for ever."""

import gc
from threading import Thread
from types import SimpleNamespace

import pytest

from tailrace import DataError
from tailrace.dataflow.dict_rows import dict_collector
from tailrace.dataflow.processing_log import ProcessingLog
from tailrace.engine.turns import Pace
from tailrace.model.errors import Script
from tests.durable.hosts import MINUTE

COUNTS = "CREATE TABLE n AS SELECT k, COUNT(*) AS n FROM r GROUP BY k;"
ROWS = [{"k": str(v % 10), "v": v} for v in range(3000)]


def client_query(db, rows):
    with db.engine.transaction() as engine:
        (statement,) = engine.parse(Script("<sql>", "SELECT * FROM n EMIT CHANGES"))
        query = engine.plan_push(statement)
        collector = dict_collector(query, rows.extend)
        return engine.transients.open(query, collector, None, ProcessingLog())


def read_all(db, transient):
    with db.engine.transaction():
        while chunks := transient.fetch():
            transient.process(chunks)


def test_stalled_client_is_told_that_compaction_has_passed_it(db):
    db.execute(COUNTS)
    rows = []
    stalled, reading = client_query(db, []), client_query(db, rows)
    for _ in range(8):
        db.insert("r", ROWS)
        db.wait(6 * MINUTE)
        read_all(db, reading)
    assert len(db.topic("N")) < 4 * len(ROWS)
    assert len(rows) == 8 * len(ROWS)
    with pytest.raises(DataError, match="compaction has removed updates of N"):
        read_all(db, stalled)


def test_subscription_that_has_reached_its_limit_holds_no_log(db):
    db.execute(COUNTS)
    with db.subscribe("SELECT * FROM n EMIT CHANGES LIMIT 1"):
        for _ in range(8):
            db.insert("r", ROWS)
            db.wait(6 * MINUTE)
        assert len(db.topic("N")) < 4 * len(ROWS)


@pytest.mark.parametrize("work", ["insert", "script"])
def test_lookup_that_waits_is_answered_before_long_work_ends(db, work):
    calls, seen = [], []
    asker = Thread(target=lambda: seen.extend(db.column("SELECT n FROM watched WHERE k = '0'")))

    @db.function
    def ask(value: int) -> int:
        calls.append(value)
        if len(calls) == 1:
            asker.start()
            while not db.engine.lock._is_wanted:
                asker.join(0.001)
        return value

    create = "CREATE TABLE watched AS SELECT k, COUNT(ASK(v)) AS n FROM r GROUP BY k;"
    if work == "insert":
        db.execute(create)
    db.insert("r", ROWS * 10)
    if work == "script":
        assert db.execute(f"{create} SELECT n FROM watched WHERE k = '0';") == [{"N": 3000}]
    asker.join()
    assert 0 < seen[0] < 3000


@pytest.mark.parametrize(("is_asked", "seconds"), [(True, 0.012), (False, 0.036)])
def test_steps_settle_on_a_time_whether_or_not_queries_are_asked(is_asked, seconds):
    pace, seconds_per_byte = Pace(SimpleNamespace(is_high=is_asked), 2**21), 1e-7
    for _ in range(9):
        pace.note(pace.size, pace.size * seconds_per_byte)
    pace.note(50, 0.001)
    assert pace.size * seconds_per_byte == pytest.approx(seconds, rel=0.01)


def test_state_of_a_pull_query_is_freed_when_it_ends_and_not_by_the_collector(db):
    db.insert("r", ({"k": str(v), "v": v} for v in range(10_000)))
    query = "SELECT COUNT(*) FROM r a JOIN r b ON a.v = b.v"
    gc.collect()
    gc.disable()
    try:
        assert db.column(query) == [10_000]
        assert gc.collect() < 5000
    finally:
        gc.enable()
