"""State past the budget leaves memory, and the rows stay the same."""

import tracemalloc
from importlib import import_module
from random import Random
from unittest.mock import patch

import pytest

import tailrace
from tailrace.model.memory import memory_bytes
from tests.durable.hosts import HOUR, NOW, Host, as_text
from tests.memory.budgets import tiny_budget
from tests.time.runs import run, write

PENDING = "tailrace.dataflow.node_writer.MAX_PENDING_RECORDS"
SOURCES = """
CREATE STREAM r (k STRING KEY, v INT, d DOUBLE, ts BIGINT)
  WITH (kafka_topic='r', value_format='JSON', timestamp='ts');
CREATE STREAM s (k STRING KEY, v INT, d DOUBLE, ts BIGINT)
  WITH (kafka_topic='s', value_format='JSON', timestamp='ts');
CREATE STREAM once (k STRING KEY, v INT, ts BIGINT) WITH (kafka_topic='once', value_format='JSON',
  timestamp='ts', deduplicate_by='k, ts', deduplicate_for='30 SECONDS');
CREATE TABLE t (k STRING PRIMARY KEY, v INT, ts BIGINT)
  WITH (kafka_topic='t', value_format='JSON', timestamp='ts');
CREATE TABLE u (k STRING PRIMARY KEY, v INT) WITH (kafka_topic='u', value_format='JSON');
"""
WINDOWS = [
    "TUMBLING (SIZE 10 SECONDS, GRACE PERIOD 5 SECONDS)",
    "TUMBLING (SIZE 10 SECONDS, GRACE PERIOD 1 SECOND, FILL EMPTY FOR 30 SECONDS)",
    "TUMBLING (SIZE 10 SECONDS, GRACE PERIOD 1 SECOND, TIME PER KEY)",
    "HOPPING (SIZE 9 SECONDS, ADVANCE BY 3 SECONDS, GRACE PERIOD 5 SECONDS)",
    "HOPPING (SIZE 24 SECONDS, ADVANCE BY 2 SECONDS, GRACE PERIOD 5 SECONDS)",
    "SESSION (2 SECONDS, GRACE PERIOD 60 SECONDS)",
    "SESSION (2 SECONDS, GRACE PERIOD 5 SECONDS, TIME PER KEY)",
    "SLIDING (SIZE 40 SECONDS, GRACE PERIOD 20 SECONDS)",
]
TOTALS = "SELECT k, COUNT(*) AS n, SUM(v) AS v FROM r WINDOW {} GROUP BY k EMIT {}"
JOIN = "SELECT {} AS k, r.v AS a, o.v AS b FROM r {} ON r.k = o.k"
QUERIES = [
    *(("TABLE", TOTALS.format(each, emit)) for each in WINDOWS for emit in ("FINAL", "CHANGES")),
    ("TABLE", "SELECT k, COUNT_DISTINCT(v) AS n FROM r GROUP BY k HAVING SUM(v) % 3 > 0"),
    (
        "TABLE",
        f"SELECT k, v, d, COUNT(*) AS n FROM r WINDOW {WINDOWS[0]} GROUP BY k, v, d EMIT FINAL",
    ),
    ("TABLE", f"SELECT k, TIME_WEIGHTED_AVG(v) AS v FROM r WINDOW {WINDOWS[0]} GROUP BY k"),
    ("TABLE", f"SELECT k, TIME_WEIGHTED_AVG(v), SUM(v) FROM r WINDOW {WINDOWS[5]} GROUP BY k"),
    ("TABLE", "SELECT v, COUNT(*) AS n FROM t GROUP BY v"),
    ("TABLE", "SELECT t.k AS k, t.v AS a, u.v AS b FROM t LEFT JOIN u ON t.k = u.k"),
    ("TABLE", "SELECT t.k AS k, u.v AS b FROM t JOIN u ON 'k' + CAST(t.v AS STRING) = u.k"),
    ("STREAM", JOIN.format("r.k", "JOIN s o WITHIN 3 SECONDS")),
    ("STREAM", JOIN.format("ROWKEY", "FULL JOIN s o WITHIN 2 SECONDS GRACE PERIOD 4 SECONDS")),
    ("STREAM", JOIN.format("r.k", "LEFT JOIN t o")),
    ("STREAM", JOIN.format("r.k", "LEFT JOIN u o")),
    ("STREAM", "SELECT k, LAG(v, 2) OVER (PARTITION BY k) AS before FROM r"),
    ("STREAM", "SELECT k, MAX(v) OVER (PARTITION BY k ORDER BY ts ROWS 3 PRECEDING) FROM r"),
    ("STREAM", "SELECT k, LEAD(v) OVER (PARTITION BY k ORDER BY ts GRACE PERIOD 2 SECONDS) FROM r"),
    ("TABLE", "SELECT k, v FROM r QUALIFY RANK() OVER (PARTITION BY k ORDER BY v) <= 2"),
    ("TABLE", "SELECT k, v FROM t QUALIFY ROW_NUMBER() OVER (ORDER BY v DESC) <= 3"),
    (
        "TABLE",
        f"SELECT k, SUM(v) AS v FROM r WINDOW {WINDOWS[0]} GROUP BY k "
        "QUALIFY RANK() OVER (PARTITION BY WINDOWSTART ORDER BY SUM(v)) = 1",
    ),
    ("STREAM", "SELECT k, v FROM once"),
]


def readings(random, count):
    time_ms = 1_700_000_000_000
    for _ in range(count):
        time_ms += random.choice([0, 0, 500, 1000, 3000])
        late_ms = random.choice([0, 0, 0, 0, 1000, 4000, 15_000, 45_000])
        key, value = f"k{random.randrange(6)}", random.randrange(6)
        yield {"k": key, "v": value, "d": value / 2, "ts": time_ms - late_ms}


def outcome(folder, kind, select, seed):
    random, host = Random(seed), Host(folder)
    with host.db:
        host.execute(f"{SOURCES} CREATE {kind} result WITH (key_format='JSON') AS {select};")
        rows = host.subscribe("SELECT * FROM result EMIT CHANGES")
        names = host.engine.graph.writers("RESULT")[0].source_names
        for row in readings(random, 90):
            host.insert(random.choice(names), [row])
        host.finish()
        is_on_disk = host.engine.graph.writers("RESULT")[0].is_on_disk
        table = host.table("result") if kind == "TABLE" else None
        return (as_text(rows.poll()), table, host.skipped), is_on_disk


@pytest.mark.parametrize(("seed", "query"), list(enumerate(QUERIES)))
def test_every_operator_gives_the_same_rows_with_a_tiny_budget(seed, query, tmp_path):
    expected, is_on_disk = outcome(None, *query, seed)
    assert expected[0] and not is_on_disk
    for folder, state_bytes in (None, 0), (None, 3000), (tmp_path, 0):
        with tiny_budget(state_bytes):
            got, is_on_disk = outcome(folder, *query, seed)
        assert got == expected
        assert is_on_disk or state_bytes or "once" in query[1]


@pytest.mark.parametrize(
    "select",
    [
        "SELECT k, v, COUNT(*) AS n FROM r GROUP BY k, v ORDER BY n, k, v",
        "SELECT DISTINCT k, v FROM r ORDER BY v, k",
        "SELECT k, WINDOWSTART, SUM(v) FROM r WINDOW SESSION (1 SECOND) GROUP BY k",
        "SELECT r.ts AS ts, u.v AS v FROM r FULL JOIN u ON r.k = u.k ORDER BY ts, v",
    ],
)
def test_pull_query_gives_the_same_rows_with_a_tiny_budget(select, tmp_path):
    host = Host(tmp_path)
    host.execute(SOURCES)
    host.insert("r", readings(Random(2), 200))
    host.insert("u", [{"k": f"k{number}", "v": number} for number in range(3, 60)])
    expected = host.query(select)
    with tiny_budget():
        host.restart()
        with host.db:
            assert host.query(select) == expected != []


@pytest.mark.parametrize("workers", ["1", "3"])
@pytest.mark.parametrize("window", ["TUMBLING (SIZE 10 SECONDS)", "SESSION (1 SECOND)", WINDOWS[3]])
def test_run_over_files_gives_the_same_rows_with_a_tiny_budget(window, workers, tmp_path):
    rows = sorted(readings(Random(1), 400), key=lambda row: row["ts"])
    path = write(tmp_path / "r.jsonl", rows)
    script = f"{SOURCES.partition(';')[0]}; {TOTALS.format(window, 'FINAL')};"
    expected = run(tmp_path, script, [path], "--workers", "1").rows
    with tiny_budget(2000):
        assert run(tmp_path, script, [path], "--workers", workers).rows == expected != []


def peak_bytes(folder, script, rows):
    with tiny_budget(2**18, is_fine=False), patch(PENDING, 500):
        host = Host(folder)
        host.execute(SOURCES + script)
        import_module("tailrace.state.spilled")  # Its code is not state.
        tracemalloc.start()
        try:
            for start in range(0, len(rows), 500):
                host.insert("r", rows[start : start + 500])
            host.finish()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
            host.close()


@pytest.mark.slow
@pytest.mark.parametrize("is_durable", [False, True])
@pytest.mark.parametrize(
    "window",
    [
        "TUMBLING (SIZE 1 DAY)",
        "SESSION (1 HOUR)",
        "TUMBLING (SIZE 1 DAY, TIME PER KEY)",
        "SLIDING (SIZE 1 HOUR)",
    ],
)
def test_memory_does_not_grow_with_the_keys(window, is_durable, tmp_path):
    count = 3000 if "PER KEY" in window else 10_000  # Enough to pass the limit, if all were kept.
    rows = [{"k": f"key {number}", "v": 1, "ts": NOW - HOUR} for number in range(count)]
    script = f"CREATE TABLE result AS {TOTALS.format(window, 'FINAL')};"
    assert peak_bytes(tmp_path if is_durable else None, script, rows) < 3 * 2**20


@pytest.mark.slow
@pytest.mark.parametrize("is_durable", [False, True])
def test_few_records_in_very_many_windows_stay_within_the_budget(is_durable, tmp_path):
    rows = [{"k": f"key {number}", "v": 1, "ts": NOW - HOUR} for number in range(200)]
    window = "HOPPING (SIZE 15 MINUTES, ADVANCE BY 10 SECONDS)"
    script = f"CREATE TABLE result AS {TOTALS.format(window, 'CHANGES')};"
    assert peak_bytes(tmp_path if is_durable else None, script, rows) < 5 * 2**20


@pytest.mark.parametrize("is_durable", [False, True])
def test_key_that_cannot_fit_stops_its_query_alone(is_durable, tmp_path):
    with tailrace.connect(tmp_path if is_durable else None, max_memory="64MB") as db:
        db.execute(
            f"{SOURCES} CREATE TABLE n AS SELECT k, COUNT(*) AS n FROM r GROUP BY k;"
            "CREATE TABLE large AS SELECT k, COUNT_DISTINCT(LPAD(CAST(v AS STRING), 4000, 'x'))"
            " FROM r GROUP BY k;"
        )
        with pytest.warns(UserWarning, match="single key takes about .* --max-memory 64MB"):
            for start in range(0, 8000, 1000):
                db.insert("r", [{"k": "a", "v": v, "ts": 0} for v in range(start, start + 1000)])
        assert [row["STATUS"] for row in db.query("SHOW QUERIES")] == ["RUNNING", "ERROR"]
        assert db.query("SELECT n FROM n") == [{"N": 8000}]


def test_run_that_would_keep_loading_large_keys_ends_with_the_cause(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("tailrace.state.spilled._SPARE_LOADED_BYTES", 0)
    monkeypatch.setattr("tailrace.state.spilled._LOADED_BYTES_PER_ROW", 100)
    rows = [{"k": f"k{number % 8}", "v": number, "ts": number} for number in range(3000)]
    select = "SELECT k, COUNT_DISTINCT(LPAD(CAST(v AS STRING), 500, 'x')) FROM r GROUP BY k"
    script = f"{SOURCES.partition(';')[0]}; {select} EMIT CHANGES;"
    paths = [write(tmp_path / f"{n}.jsonl", rows[n * 1000 : (n + 1) * 1000]) for n in range(3)]
    with tiny_budget(), pytest.raises(AssertionError):
        run(tmp_path, script, paths, "--workers", "1")
    assert "keys that are too large to stay in memory together" in capsys.readouterr().err


@pytest.mark.parametrize("count", [200, 2000])
def test_insert_into_a_sliding_window_writes_as_much_however_many_rows_it_has(count, tmp_path):
    host, query = Host(tmp_path), TOTALS.format("SLIDING (SIZE 1 HOUR)", "CHANGES")
    rows = [{"k": "a", "v": 1, "ts": NOW - HOUR + number} for number in range(count + 1)]
    with host.db:
        host.execute(f"{SOURCES} CREATE TABLE result AS {query};")
        host.insert("r", rows[:-1])
        with host.sqlite() as sql:
            before = set(sql.execute("SELECT * FROM entries"))
        host.insert("r", rows[-1:])
        with host.sqlite() as sql:
            written = set(sql.execute("SELECT * FROM entries")) - before
        assert 0 < sum(len(value) for *_, value in written) < 4000
    host.restart()
    with host.db:
        assert host.column("SELECT n FROM result") == list(range(1, count + 2))
        assert host.column(f"SELECT n FROM result WHERE WINDOWEND = {rows[70]['ts']}") == [71]


@pytest.mark.parametrize(
    ("size", "count"), [("256MB", 2**28), ("1.5 GiB", 3 * 2**29), ("64m", 2**26), (2**30, 2**30)]
)
def test_limit_is_read_in_binary_units(size, count):
    assert memory_bytes(size) == count


@pytest.mark.parametrize("size", ["lots", "", "-1GB", "256", 256, "10MB", None, float("nan")])
def test_limit_that_is_no_size_or_too_small_is_refused(size):
    with pytest.raises(tailrace.UsageError, match="memory"):
        tailrace.connect(max_memory=size)
