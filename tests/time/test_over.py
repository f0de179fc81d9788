"""OVER and Top-N: over files, by the clock, and in how much state."""

import json
import subprocess
import sys
from collections import Counter
from random import Random

import duckdb
import pytest

import tailrace
from tailrace.operators.sorted_pages import SortedPages

STREAM = """CREATE STREAM r (k STRING, v BIGINT, ts BIGINT)
  WITH (kafka_topic='r', value_format='JSON', timestamp='ts');"""
BY_TIME = "OVER (PARTITION BY k ORDER BY ts"
FILE_QUERIES = [
    ("STREAM", f"SELECT k, v, MAX(v) {BY_TIME} RANGE 5000 PRECEDING) AS n FROM r"),
    ("STREAM", f"SELECT k, v, LEAD(v) {BY_TIME}, v) AS n FROM r"),
    ("STREAM", f"SELECT k, v, ts AS n FROM r QUALIFY ROW_NUMBER() {BY_TIME}, v) = 1"),
    (
        "STREAM",
        "SELECT k, v, COUNT(m) OVER (ORDER BY ts) AS n "
        f"FROM (SELECT *, LEAD(v) {BY_TIME}, v) m FROM r)",
    ),
    ("TABLE", "SELECT k, v, RANK() OVER (PARTITION BY k ORDER BY v DESC) n FROM r QUALIFY n < 3"),
    ("TABLE", f"SELECT k, v, ts n FROM r WHERE k > '' QUALIFY ROW_NUMBER() {BY_TIME} DESC, v) = 1"),
]


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "select"), FILE_QUERIES)
@pytest.mark.parametrize("is_pull", [False, True])
def test_a_shuffled_file_ends_with_duckdbs_rows(kind, select, is_pull, tmp_path):
    pick, path = Random(1).choice, tmp_path / "r.jsonl"
    rows = (
        {"k": pick(["a", "b", None]), "v": pick(range(9)), "ts": pick(range(0, 30_000, 1000))}
        for _ in range(80)
    )
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    made = f"CREATE {kind} o AS {select}; SELECT k, v, n FROM o"
    (script := tmp_path / "s.sql").write_text(f"{STREAM} {select if is_pull else made};")
    command = [sys.executable, "-m", "tailrace", "run", script, "--input", f"r={path}"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    expected = duckdb.execute(f"WITH r AS (FROM '{path}') {select}").fetchall()
    ours = (tuple(json.loads(line).values()) for line in printed.splitlines())
    assert Counter(ours) == Counter(expected)


def test_the_top_of_a_stream_keeps_only_its_top_rows():
    with tailrace.connect() as db:
        top = "SELECT k, v FROM r QUALIFY ROW_NUMBER() OVER (PARTITION BY k ORDER BY v DESC) <= 2"
        db.execute(f"{STREAM} CREATE TABLE o AS {top};")
        db.insert("r", [{"k": "a", "v": v, "ts": v} for v in range(500)])
        [query] = db.engine.graph.queries.values()
        [head] = query.operators["topn-1"].heads.values()
        assert len(head) == 2


def test_explain_says_that_the_top_of_a_table_keeps_every_row():
    with tailrace.connect() as db:
        rank = "RANK() OVER (ORDER BY COUNT(*) DESC)"
        db.execute(STREAM)
        plan = db.execute(f"EXPLAIN SELECT k FROM r GROUP BY k QUALIFY {rank} = 1 EMIT CHANGES;")
        assert "unbounded, each row of the table" in str(plan)


@pytest.mark.parametrize("back", [0, 1, 4])
def test_each_aggregate_over_a_frame_is_that_aggregate_of_the_frames_rows(back):
    calls = """SUM(v) SUM(v*0.5) AVG(v*0.5e0) PERCENTILE(v,0.5) TOPK(v,2) SUMMARY(v) ATTR(v)
    LATEST_BY_OFFSET(v) EARLIEST_BY_OFFSET(v,2) MAX_BY(ts,v) HISTOGRAM(k) COLLECT_SET(v) RATE(v)
    TIME_WEIGHTED_AVG(v) DURATION_WHERE(v>1) STRING_AGG(k) COUNT_DISTINCT(v) MIN(k)"""
    items, pick = calls.split(), Random(back).choice
    rows = [{"k": pick("ab"), "v": pick([None, 1, 2, 5]), "ts": 1000 * n} for n in range(14)]
    with tailrace.connect() as db:
        db.execute(STREAM)
        framed = ", ".join(f"{call} OVER (ORDER BY ts ROWS {back} PRECEDING)" for call in items)
        ours = db.subscribe(f"SELECT {framed} FROM r EMIT CHANGES")
        inside = "FROM r WHERE ts BETWEEN {} AND {} GROUP BY 1 EMIT CHANGES"
        groups = [
            db.subscribe(f"SELECT {', '.join(items)} {inside.format(ts - 1000 * back, ts)}")
            for ts in (row["ts"] for row in rows)
        ]
        db.insert("r", rows)
        assert ours.poll() == [group.poll()[-1] for group in groups]


def test_a_row_from_the_future_makes_no_other_late():
    with tailrace.connect(clock=lambda: 10_000) as db:
        db.execute(STREAM)
        rows = db.subscribe(f"SELECT SUM(v) {BY_TIME} RANGE 5000 PRECEDING) n FROM r EMIT CHANGES")
        db.insert("r", [{"k": "a", "v": 1, "ts": ts} for ts in (9000, 3_600_000, 10_000)])
        assert [row["N"] for row in rows.poll()] == [1, 2, 3]


@pytest.mark.parametrize("seed", range(3))
def test_sorted_pages_give_their_entries_in_order(seed, monkeypatch):
    monkeypatch.setattr("tailrace.operators.sorted_pages._PAGE_ENTRIES", 3)
    random, stored, present = Random(seed), {}, set()
    pages = SortedPages(stored)
    for number in [*(random.randrange(40) for _ in range(400)), *range(40), *range(40)]:
        if number in present:
            pages.remove("k", number)
        else:
            pages.add("k", (number,))
        present ^= {number}
        assert pages.first("k") == ((min(present),) if present else None)
    for number in present:
        pages.remove("k", number)
    assert stored == {}


def test_a_files_last_rows_wait_for_their_peers_only_until_a_live_row_comes(tmp_path):
    path, script, folder = tmp_path / "r.jsonl", tmp_path / "s.sql", tmp_path / "data"
    path.write_text('{"v": 1, "ts": 1000}\n{"v": 2, "ts": 2000}\n')
    script.write_text(f"{STREAM} CREATE STREAM o AS SELECT SUM(v) OVER (ORDER BY ts) AS n FROM r;")
    arguments = ["run", script, "--input", f"r={path}", "--data", folder]
    subprocess.run([sys.executable, "-m", "tailrace", *arguments], capture_output=True, check=True)
    with tailrace.connect(folder) as db:
        db.insert("r", [{"v": 4, "ts": 3000}])
        assert [row["N"] for row in db.query("SELECT n FROM o")] == [1, 3, 7]


@pytest.mark.parametrize(
    ("call", "ahead_ms", "counts"),
    [
        (f"LEAD(ts) {BY_TIME})", 3_600_000, {"ahead": 1}),
        (f"SUM(v) {BY_TIME} ROWS 1 PRECEDING)", 3_600_000, {"ahead": 1}),
        ("LAG(ts) OVER (PARTITION BY k)", 3_600_000, {"ahead": 1}),
        (f"LEAD(ts) {BY_TIME})", 5000, {}),
        (f"LEAD(ts) {BY_TIME} GRACE PERIOD 1 SECOND)", 3_600_000, {}),
    ],
)
def test_a_row_that_is_taken_before_its_time_is_logged(call, ahead_ms, counts):
    with tailrace.connect(clock=lambda: 10_000) as db:
        db.execute(f"{STREAM} CREATE STREAM o AS SELECT k, {call} AS n FROM r;")
        db.insert("r", [{"k": "a", "v": 1, "ts": ts} for ts in (9000, 10_000 + ahead_ms, 10_000)])
        assert db.skipped == counts
        assert all("3610000" in entry.record for entry in db.engine.log.examples)
        assert db.engine.log.tally["dropped from", "r"] == 0
