"""Long work lets other threads in, and a client that stalls holds nothing for ever."""

from threading import Thread

import pytest

from tailrace import DataError
from tailrace.dataflow.dict_rows import dict_collector
from tailrace.dataflow.processing_log import ProcessingLog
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
