"""The smallest cases of the faults that the simulation has found."""

import pytest

import tailrace
from tests.simulation.steps import START_MS
from tests.simulation.trials import eager_compaction
from tests.time.runs import run, write

R = "CREATE STREAM r (k STRING KEY, v INT) WITH (kafka_topic='r', format='JSON');"
NOW_MS = START_MS + 3_600_000


@pytest.fixture(params=["memory", "folder"])
def db(request, tmp_path):
    folder = tmp_path if request.param == "folder" else None
    with tailrace.connect(folder, clock=lambda: NOW_MS) as db:
        db.execute(R)
        yield db


def at(seconds, k="a", v=1):
    return {"ROWTIME": START_MS + seconds * 1000, "k": k, "v": v}


def values(rows):
    return [row["V"] for row in rows]


def test_finish_uses_up_no_retention_in_a_query_that_was_paused(db):
    db.execute("""
        CREATE TABLE w AS SELECT k, SUM(v) AS v FROM r
          WINDOW TUMBLING (SIZE 4 SECONDS, GRACE PERIOD 0 SECONDS, RETENTION 8 SECONDS) GROUP BY k;
        CREATE TABLE copy AS SELECT * FROM w;
        PAUSE CTAS_COPY_1""")
    db.insert("r", [at(1, v=1), at(5, v=2)])
    db.finish()
    db.execute("RESUME ALL")
    assert values(db.query("SELECT v FROM copy")) == [1, 2]


@pytest.mark.parametrize("size", [1, 3])
def test_rollup_of_sessions_closes_at_the_same_record_in_any_batch(db, size):
    db.execute("""
        CREATE TABLE s AS SELECT k, SUM(v) AS v FROM r
          WINDOW SESSION (1 SECOND, GRACE PERIOD 0 SECONDS) GROUP BY k""")
    rolled = db.subscribe("""SELECT k, COUNT(*) AS v FROM s
        WINDOW TUMBLING (SIZE 10 SECONDS, FILL EMPTY FOR 10 SECONDS) GROUP BY k EMIT CHANGES""")
    rows = [at(0), at(30), at(60)]
    for start in range(0, len(rows), size):
        db.insert("r", rows[start : start + size])
    assert values(rolled.poll()) == [1, 0, 1, 0, 1]


def test_inserts_that_catch_up_together_write_their_rows_in_turn(db):
    db.execute("""
        CREATE STREAM merged (k STRING KEY, v INT) WITH (kafka_topic='m', format='JSON');
        INSERT INTO merged SELECT k, v + 10 AS v FROM r;
        CREATE STREAM copy AS SELECT * FROM r;
        INSERT INTO merged SELECT k, v + 20 AS v FROM copy""")
    numbered = db.subscribe("SELECT ROWOFFSET AS v FROM merged EMIT CHANGES")
    db.execute("PAUSE ALL")
    db.insert("r", [at(0), at(1)])
    db.execute("RESUME ALL")
    assert values(numbered.poll()) == [0, 1, 2, 3]


def test_file_is_sorted_for_a_table_on_the_topic_of_a_stream_that_has_times(tmp_path):
    script = """
        CREATE STREAM s (k STRING KEY, ts BIGINT)
          WITH (kafka_topic='s', format='JSON', timestamp='ts');
        CREATE TABLE t (k STRING PRIMARY KEY, v INT) WITH (kafka_topic='s', format='JSON');
        SELECT ts, v FROM s LEFT JOIN t ON s.k = t.k EMIT CHANGES;"""
    rows = [{"k": "a", "ts": START_MS + v, "v": v} for v in (3, 1, 2)]
    result = run(tmp_path, script, [write(tmp_path / "s.jsonl", rows)])
    assert values(result.rows) == [None, 1, 2]


def test_rollup_fills_a_window_whose_children_have_all_left(db):
    db.execute("""
        CREATE TABLE w AS SELECT k, SUM(v) AS v FROM r
          WINDOW TUMBLING (SIZE 5 SECONDS, GRACE PERIOD 0 SECONDS) GROUP BY k HAVING COUNT(*) = 1;
        CREATE TABLE rolled AS SELECT k, COUNT(*) AS v FROM w
          WINDOW TUMBLING (SIZE 10 SECONDS, FILL EMPTY FOR 10 SECONDS) GROUP BY k""")
    db.insert("r", [at(0), at(0, "gone"), at(0, "gone"), at(10), at(10), at(60, "later")])
    rows = db.query("SELECT k, v FROM rolled WHERE k <> 'later'")
    assert rows == [{"K": "a", "V": 1}, {"K": "a", "V": 0}]


@pytest.mark.parametrize("paused", ["CSAS_COPY_0", "INSERTQUERY_1"])
def test_first_copy_wins_though_the_query_that_brings_it_is_paused(db, paused):
    db.execute("""
        CREATE STREAM once (k STRING KEY, v INT)
          WITH (kafka_topic='o', format='JSON', deduplicate_by='k');
        CREATE STREAM copy AS SELECT * FROM r;
        INSERT INTO once SELECT * FROM copy WHERE v = 1;
        INSERT INTO once SELECT * FROM r WHERE v = 2""")
    rows = db.subscribe("SELECT v FROM once EMIT CHANGES")
    db.execute(f"PAUSE {paused}")
    db.insert("r", [at(0, v=1), at(1, v=2)])
    db.execute("RESUME ALL")
    assert values(rows.poll()) == [1]


def test_a_row_that_an_operator_emits_reaches_its_readers_in_the_order_they_started(db):
    db.execute("""
      CREATE STREAM first AS SELECT k, v FROM r
        QUALIFY ROW_NUMBER() OVER (PARTITION BY k ORDER BY ROWTIME) = 1;
      CREATE TABLE peaks AS SELECT k, MAX(v) AS v FROM first GROUP BY k;
      CREATE STREAM joined AS SELECT f.k, p.v AS v FROM first f JOIN peaks p ON f.k = p.k;
    """)
    rows = db.subscribe("SELECT v FROM joined EMIT CHANGES")
    db.insert("r", [at(1, v=7)])
    assert values(rows.poll()) == [7]


def test_aggregate_that_drops_emptied_groups_is_the_same_after_compaction(tmp_path):
    def counts(name, having):
        db.execute(f"CREATE TABLE {name} AS SELECT v, COUNT(*) AS n FROM t GROUP BY v {having}")

    now_ms = NOW_MS
    with eager_compaction(), tailrace.connect(tmp_path, clock=lambda: now_ms) as db:
        db.execute(R + "CREATE TABLE t AS SELECT k, MAX(v) AS v FROM r GROUP BY k")
        counts("live", ""), counts("live_having", "HAVING COUNT(*) > 0")
        for minutes, v in [(0, 1), (0, 2), (11, 2), (1, 2)]:
            now_ms += minutes * 60_000
            db.insert("r", {"k": "a", "v": v})
        counts("late", ""), counts("late_having", "HAVING COUNT(*) > 0")
        names = "live", "late", "live_having", "late_having"
        rows = [values(db.query(f"SELECT v FROM {name} ORDER BY v")) for name in names]
    assert rows == [[1, 2], [2], [2], [2]]
