"""Work and memory follow what is touched, not the size of the state."""

import tracemalloc

import pytest

from tailrace.dataflow import program
from tailrace.model.memory import MemoryBudget
from tailrace.operators import deduplication
from tailrace.state.journaled_entries import JournaledEntries

KEYS = 20_000


@pytest.fixture
def large(db):
    db.execute("CREATE TABLE n AS SELECT k, SUM(v) AS v FROM r GROUP BY k")
    db.insert("r", ({"k": f"k{number}", "v": number} for number in range(KEYS)))
    db.restart()
    return db


def test_commit_writes_only_what_changed(large):
    with large.sqlite() as sql:
        assert sql.total_changes == 0
    large.insert("r", [{"k": "k5", "v": 1}])
    assert sql.total_changes < 15
    assert large.column("SELECT v FROM n WHERE k = 'k5'") == [6]


def test_scan_of_a_large_table_holds_little_of_it(large):
    assert large.column("SELECT k FROM n WHERE k = 'k1'") == ["k1"]
    tracemalloc.start()
    try:
        assert large.column("SELECT k FROM n WHERE v = 77") == ["k77"]
        assert tracemalloc.get_traced_memory()[1] < KEYS * 75
    finally:
        tracemalloc.stop()


def test_expired_repeats_are_swept_in_steps(db, monkeypatch):
    monkeypatch.setattr(deduplication, "_ENTRIES_PER_STEP", 300)
    db.execute(
        "CREATE STREAM once (id INT, ts BIGINT) WITH (kafka_topic='once', value_format='JSON',"
        " timestamp='ts', deduplicate_by='id', deduplicate_for='1 SECOND')"
    )
    db.insert("once", [{"id": number, "ts": 0} for number in range(1000)])
    db.insert("once", [{"id": -1, "ts": 1}])
    db.wait(1000)
    left = []
    for ts in range(2000, 2005):
        db.insert("once", [{"id": -1, "ts": ts}])
        with db.sqlite() as sql:
            [[seen]] = sql.execute("SELECT id FROM maps WHERE name = 'seen'")
            left.append(JournaledEntries(sql, MemoryBudget()).count(seen))
    assert left[:2] == [701, 401]
    assert left[-1] == 1


@pytest.mark.parametrize("folder", [None, "data"])
@pytest.mark.parametrize("is_one_script", [True, False])
def test_new_query_has_no_code_generated_for_the_others(hosts, monkeypatch, folder, is_one_script):
    compiled, compile_tree = [], program.compile_tree
    monkeypatch.setattr(
        program, "compile_tree", lambda *given: compiled.append(given) or compile_tree(*given)
    )
    host = hosts(folder)
    host.execute("CREATE STREAM s0 (k STRING KEY) WITH (kafka_topic='s', value_format='JSON');")
    host.execute("ALTER STREAM s0 ADD COLUMN v INT")
    host.insert("s0", [{"k": "a", "v": 1}])
    statements = [f"CREATE STREAM s{n + 1} AS SELECT * FROM s{n // 2};" for n in range(30)]
    for script in ["".join(statements)] if is_one_script else statements:
        host.execute(script)
        host.wait(1000)
    host.execute("CREATE TABLE n AS SELECT k, COUNT(*) AS n FROM s30 GROUP BY k;")
    host.insert("s0", [{"k": "a", "v": 1}])
    assert host.counts("n") == {"a": 2 if folder else 1}
    assert len(compiled) <= 3 * 31
