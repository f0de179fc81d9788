"""Long work lets other threads in, and a client that stalls holds nothing for ever."""

import gc
from threading import Thread
from types import SimpleNamespace

import pytest

from tailrace import DataError
from tailrace.dataflow.dict_rows import dict_collector
from tailrace.dataflow.processing_log import ProcessingLog
from tailrace.engine.turns import FairLock, LineStep, Pace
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


def test_steps_settle_on_a_short_time_while_queries_are_asked():
    pace, seconds_per_byte = Pace(SimpleNamespace(is_high=True), 2**21), 1e-7
    for _ in range(9):
        pace.note(pace.size, pace.size * seconds_per_byte)
    pace.note(50, 0.001)
    assert pace.size * seconds_per_byte == pytest.approx(0.012, rel=0.01)


def test_large_step_ends_early_for_a_thread_that_waits_and_loses_no_line(db, monkeypatch):
    monkeypatch.setattr("tailrace.engine.turns._SHORT_STEP_SECONDS", -1)
    monkeypatch.setattr("tailrace.engine.turns._BYTES_PER_TURN", 50)
    lines = b"".join(b'{"k":"a","v":%d}\n' % v for v in range(99)) + b"{"
    step = LineStep(lines, lock := SimpleNamespace(is_wanted=False))
    assert (b"".join(step), step.rest) == (lines, b"")
    lock.is_wanted = True
    assert list(step) == [step.taken] == [b"".join(lines.splitlines(keepends=True)[:4])]
    monkeypatch.setattr(FairLock, "is_wanted", True)
    db.insert("r", lines)
    assert db.column("SELECT v FROM r") == list(range(99))
    assert [each.position for each in db.log] == ["<insert>:100"]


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
