"""Times that are parsed a batch at a time give what they give one by one."""

import json
import random

import pytest

import tailrace
from tailrace.cli.main import main

STREAM = (
    "CREATE STREAM {} (n INT, at STRING) WITH (KAFKA_TOPIC='{}', FORMAT='JSON', TIMESTAMP='at');"
)
ODD = [None, "soon", "1969-12-31T23:59:59.000", "2026-01-01T01:00:00+01:00", "2026-01-01 00:00"]


def at(second):
    return f"2026-01-01T00:{second // 60:02}:{second % 60:02}.250"


def run(script, query, batches):
    with tailrace.connect(clock=lambda: 1_800_000_000_000) as db:
        db.execute(script)
        results = db.subscribe(query)
        for batch in batches:
            db.insert("r", batch)
        return list(results.poll()), db.skipped


@pytest.mark.parametrize("seed", range(5))
def test_a_time_that_is_also_selected_keeps_its_text(seed):
    chance = random.Random(seed)
    rows = [{"n": n, "at": chance.choice(ODD) if n % 97 == seed else at(n)} for n in range(600)]
    script, query = STREAM.format("r", "r"), "SELECT n, at, ROWTIME AS t FROM r EMIT CHANGES"
    together = run(script, query, [rows[start : start + 40] for start in range(0, 600, 40)])
    assert together == run(script, query, [[row] for row in rows])
    assert {"N": 61, "AT": at(61), "T": 1_767_225_661_250} in together[0]


@pytest.mark.parametrize("counted", ["n", "at"])
def test_a_deletions_time_does_not_depend_on_its_batch(counted):
    script = f"""
        CREATE TABLE r (n INT PRIMARY KEY, at STRING)
          WITH (KAFKA_TOPIC='r', FORMAT='JSON', TIMESTAMP='at');
        CREATE TABLE c AS SELECT n % 3 AS k, COUNT({counted}) AS m FROM r GROUP BY n % 3;"""
    query = "SELECT k, m, ROWTIME AS t FROM c EMIT CHANGES"
    rows = [{"n": n // 2, "at": at(n), "$deleted": n % 2 == 1} for n in range(80)]
    together = run(script, query, [rows[:40], rows[40:]])
    assert together == run(script, query, [[row] for row in rows])
    assert together[0][1] == {"K": 0, "M": 0, "T": 1_800_000_000_000}


def test_files_whose_times_are_selected_are_merged_by_them(tmp_path):
    join = "SELECT a.n, a.at AS x, b.at AS y FROM a JOIN b WITHIN 1 SECOND GRACE PERIOD 0 SECONDS"
    script = tmp_path / "join.sql"
    script.write_text(
        f"{STREAM.format('a', 'a')}{STREAM.format('b', 'b')}{join} ON a.n = b.n EMIT CHANGES;"
    )
    for name, shift in (("a", 0), ("b", 1)):
        rows = [{"n": n, "at": at(n + shift)} for n in range(3000)]
        rows[2000 if shift else 100]["at"] += "Z"  # Its batch is read the general way.
        (tmp_path / f"{name}.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    inputs = [f"--input={name}={tmp_path / name}.jsonl" for name in "ab"]
    assert main(["run", str(script), *inputs, "--output", str(tmp_path / "out.jsonl")]) == 0
    found = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert [(row["X"][:23], row["Y"][:23]) for row in found] == [
        (at(n), at(n + 1)) for n in range(3000)
    ]
