"""State that is made in parts, by workers or for lack of memory, gives the rows of one piece."""

import os
from random import Random

import pytest

from tailrace.engine.driver import coalescing
from tailrace.parallel import key_ranges
from tailrace.parallel.workers import WorkerPool
from tailrace.state.partial_runs import PartialRuns
from tests.memory.budgets import tiny_budget
from tests.time.runs import run, write
from tests.time.window_cases import readings, stream

pytestmark = pytest.mark.slow

SOURCES = stream("r") + stream("s")
KEYS = [f"k{number}" for number in range(40)]
CALLS = "COUNT(*) AS n, MIN(r.v) AS lo, COUNT_DISTINCT(r.v) AS kinds, LATEST_BY_OFFSET(r.v) AS last"
JOIN = "r {} JOIN s WITHIN 40 MILLISECONDS GRACE PERIOD 40 MILLISECONDS ON r.dev = s.dev"


def pulled(select):
    return f"CREATE TABLE t WITH (KEY_FORMAT='JSON') AS {select}; SELECT * FROM t;"


def top(function, limit, partition="dev", order="v DESC", rows="r"):
    rank = f"{function}() OVER (PARTITION BY {partition} ORDER BY {order})"
    select = f"SELECT r.dev AS dev, r.v AS v, r.ts AS at FROM {rows} QUALIFY {rank} <= {limit}"
    return f"CREATE TABLE t AS {select}; SELECT dev, v, at FROM t;"


QUERIES = {
    "totals": pulled(f"SELECT dev, {CALLS} FROM r GROUP BY dev"),
    "two keys": pulled("SELECT dev, v, COUNT(*) AS n FROM r GROUP BY dev, v"),
    "rising keys": pulled(
        "SELECT ts / 40 AS n, dev, LATEST_BY_OFFSET(v) AS last FROM r GROUP BY ts / 40, dev"
    ),
    "NaN in keys and sets": pulled(
        "SELECT dev, SQRT(v - 5) AS root, COUNT_DISTINCT(SQRT(ts % 3 - 1)) AS n FROM r "
        "GROUP BY dev, SQRT(v - 5)"
    ),
    "windows": f"SELECT dev, WINDOWSTART, {CALLS} FROM r WINDOW TUMBLING (SIZE 5 SECONDS) "
    "GROUP BY dev EMIT FINAL;",
    "keep last": top("ROW_NUMBER", 1, "dev, v", "ts DESC"),
    "newest three": top("ROW_NUMBER", 3, order="ts DESC"),
    **{function: top(function, 3) for function in ("ROW_NUMBER", "RANK", "DENSE_RANK")},
}
JOINS = {
    **{
        f"totals of a {kind} join": pulled(
            f"SELECT r.dev, {CALLS} FROM {JOIN.format(kind)} GROUP BY r.dev"
        )
        for kind in ("INNER", "LEFT")
    },
    "windows of a join": f"SELECT r.dev, WINDOWSTART, {CALLS} FROM {JOIN.format('LEFT')} "
    "WINDOW TUMBLING (SIZE 5 SECONDS) GROUP BY r.dev EMIT FINAL;",
    "top of a join": top("RANK", 2, "r.dev", "s.v", JOIN.format("LEFT")),
}
SUBQUERIES = {
    "mean of peaks": pulled(
        "WITH peaks AS (SELECT dev, MAX(v) % 4 AS band, SUM(v) AS total FROM r GROUP BY dev) "
        "SELECT band, AVG(total) AS mean, MIN(total) AS lo FROM peaks GROUP BY band"
    ),
    "top of a top": pulled(
        "WITH newest AS (SELECT dev, v, ts FROM r "
        "QUALIFY ROW_NUMBER() OVER (PARTITION BY dev ORDER BY ts DESC) = 1), "
        "best AS (SELECT v, ts FROM newest "
        "QUALIFY ROW_NUMBER() OVER (PARTITION BY v ORDER BY ts) <= 2) "
        "SELECT v, SUM(ts) AS total FROM best GROUP BY v"
    ),
}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("readings")
    rows = list(readings(Random(1), 3000, KEYS))
    others = [row for row in rows if Random(row["ts"]).random() < 0.5]
    return [f"r={write(folder / 'r.jsonl', rows)}", f"s={write(folder / 's.jsonl', others)}"]


def inputs_of(query, inputs):
    return inputs if "JOIN s" in query else inputs[:1]


def calls_of(monkeypatch, owner, name):
    seen, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *a, **k: seen.append(True) or original(*a, **k))
    return seen


@pytest.mark.parametrize("state_bytes", [0, 8000])
@pytest.mark.parametrize("name", QUERIES | JOINS)
def test_runs_on_disk_change_no_row(name, state_bytes, inputs, tmp_path, monkeypatch):
    query = (QUERIES | JOINS)[name]
    arguments = tmp_path, SOURCES + query, inputs_of(query, inputs), "--workers", 1
    expected, merges = run(*arguments), calls_of(monkeypatch, PartialRuns, "merged")
    monkeypatch.setattr("tailrace.dataflow.dataflow.MAX_ROWS_PER_TURN", 200)
    with tiny_budget(state_bytes):
        assert run(*arguments) == expected
    assert expected.output
    assert merges or name in JOINS or not state_bytes


@pytest.mark.parametrize("fewest_groups", [2, 10_000], ids=["as runs", "merged at once"])
@pytest.mark.parametrize("name", QUERIES | JOINS | SUBQUERIES)
def test_workers_change_no_row(name, fewest_groups, inputs, tmp_path, monkeypatch):
    query = (QUERIES | JOINS | SUBQUERIES)[name]
    arguments = tmp_path, SOURCES + query, inputs_of(query, inputs), "--workers"
    expected, handovers = run(*arguments, 1), calls_of(monkeypatch, WorkerPool, "_collect")
    monkeypatch.setattr("tailrace.state.partial_runs.FEWEST_GROUPS", fewest_groups)
    assert run(*arguments, 3) == expected
    assert handovers


@pytest.mark.parametrize("is_killed", [False, True], ids=["", "a process dies"])
@pytest.mark.parametrize("name", [name for name in QUERIES if name != "windows"] + ["failing"])
def test_processes_that_emit_ranges_of_keys_change_no_row(
    name, is_killed, inputs, tmp_path, monkeypatch
):
    failing = pulled("SELECT dev, v, 6 / (COUNT(*) % 3) AS n FROM r GROUP BY dev, v")
    arguments = tmp_path, SOURCES + QUERIES.get(name, failing), inputs[:1], "--workers"
    expected, splits = run(*arguments, 1), calls_of(monkeypatch, key_ranges, "_in_processes")
    monkeypatch.setattr(key_ranges, "FEWEST_PAGES", 1)
    if is_killed:
        monkeypatch.setattr(key_ranges, "Mark", lambda *_, **__: os._exit(1))
    monkeypatch.setattr("tailrace.dataflow.dataflow.MAX_ROWS_PER_TURN", 200)
    with tiny_budget(10**8 if is_killed else 8000):
        assert run(*arguments, 3) == expected
    assert splits


@pytest.mark.parametrize("name", SUBQUERIES)
def test_subquery_that_emits_only_final_rows_changes_no_row(name, inputs, tmp_path, monkeypatch):
    arguments = tmp_path, SOURCES + SUBQUERIES[name], inputs[:1], "--workers", 1
    rows = run(*arguments).rows
    monkeypatch.setattr(coalescing, "_subqueries_read_at_end", lambda step: ())
    assert rows
    assert run(*arguments).rows == rows
