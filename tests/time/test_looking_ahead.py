"""Rows that wait for LEAD or FOLLOWING, on their way to a later window, join or OVER."""

from collections import Counter
from random import Random

import pytest

import tailrace
from tests.time.runs import run, write
from tests.time.window_cases import START

STREAM = """CREATE STREAM r (k INT, ts BIGINT)
  WITH (kafka_topic='r', value_format='JSON', timestamp='ts');"""
BY_TIME = "OVER (PARTITION BY k ORDER BY ts"
LEAD = f"SELECT k, ts, LEAD(ts) {BY_TIME}) AS nx FROM r"
FOLLOWING = (
    f"SELECT k, ts, MAX(ts) {BY_TIME} RANGE BETWEEN 0 PRECEDING AND 500 FOLLOWING) nx FROM r"
)
COUNTS = "SELECT k, COUNT(*) AS n, WINDOWSTART AS ts FROM {} WINDOW {} GROUP BY k EMIT FINAL;"
SECONDS = "TUMBLING (SIZE 1 SECOND)"
NUMBERED = "SELECT k, ts, COUNT(*) OVER (ORDER BY ROWTIME ROWS 99 PRECEDING) AS n FROM {0}"
LATER_STEPS = {
    "tumbling": COUNTS.format("{0}", SECONDS),
    "session": COUNTS.format("{0}", "SESSION (300 MILLISECONDS)"),
    "join": "SELECT b.k, b.ts AS ts, a.nx FROM r b LEFT JOIN {0} a WITHIN 0 SECONDS ON a.k = b.k "
    "EMIT CHANGES;",
    "over": f"{NUMBERED} EMIT CHANGES;",
    "over and window": COUNTS.replace("COUNT(*)", "SUM(n)").format(f"({NUMBERED})", SECONDS),
}
END = START + 20_000


def readings(*pairs):
    return [{"k": k, "ts": START + ms} for k, ms in pairs]


def early_rows(result):
    rows = (row for row in result.rows if row["TS"] < END)
    return Counter(tuple(row.values()) for row in rows)


@pytest.mark.parametrize("later", LATER_STEPS)
@pytest.mark.parametrize(
    ("before", "source"),
    [("", f"({LEAD})"), (f"CREATE STREAM led AS {FOLLOWING};", "led")],
    ids=["subquery", "stream"],
)
def test_a_data_folder_changes_no_row_whose_next_is_in_the_files(tmp_path, later, before, source):
    random = Random(later)
    pairs = [(random.choice([1, 1, 1, 2, 3]), ms) for ms in range(0, 12_000, 200)]
    pairs += [(k, ms + k) for ms in (30_000, 40_000, 50_000) for k in (1, 2, 3)]
    inputs = [f"r={write(tmp_path / 'r.jsonl', readings(*pairs))}"]
    script = STREAM + before + LATER_STEPS[later].format(source)
    expected = early_rows(run(tmp_path, script, inputs))
    (tmp_path / "out.jsonl").unlink()
    stored = run(tmp_path, script, inputs, "--data", tmp_path / "data")
    assert (early_rows(stored), stored.skips) == (expected, [])
    assert expected


WINDOWS = f"CREATE TABLE o AS {COUNTS.format(f'({LEAD})', SECONDS)}"
FIRST_RUN = readings((1, 100), (2, 1100), (2, 1200), (1, 1300), (2, 3100), (2, 3200))


def test_a_row_whose_next_comes_in_a_later_run_is_late_and_names_no_other_record(tmp_path):
    path, folder = tmp_path / "r.jsonl", ("--data", tmp_path / "data")
    first = run(tmp_path, STREAM + WINDOWS, [write(path, FIRST_RUN)], *folder)
    assert [(row["K"], row["N"]) for row in first.rows] == [(1, 1), (2, 2)]
    more = readings((2, 5100), (2, 6100), (1, 6200))
    second = run(tmp_path, STREAM + WINDOWS, [write(path, FIRST_RUN + more)], *folder)
    assert [(row["K"], row["N"]) for row in second.rows] == [(1, 1), (2, 2), (2, 2)]
    [entry] = second.skips
    assert (entry["reason"], entry["position"], entry["record"]) == ("late", "", None)


def test_a_later_query_closes_the_same_windows_of_the_stored_files(tmp_path):
    inputs, folder = [f"r={write(tmp_path / 'r.jsonl', FIRST_RUN)}"], tmp_path / "data"
    run(tmp_path, f"{STREAM} CREATE STREAM c AS SELECT * FROM r;", inputs, "--data", folder)
    with tailrace.connect(folder) as db:
        db.execute(f"SET 'auto.offset.reset'='earliest'; {WINDOWS}")
        assert sorted((row["K"], row["N"]) for row in db.query("SELECT * FROM o")) == [
            (1, 1),
            (2, 2),
        ]


def test_a_silence_after_the_files_counts_from_their_highest_time(tmp_path):
    script = STREAM + WINDOWS.replace("1 SECOND", "1 SECOND, IDLE TIMEOUT 1 MINUTE")
    run(tmp_path, script, [write(tmp_path / "r.jsonl", FIRST_RUN)], "--data", tmp_path / "data")
    now = [START + 10**12]
    with tailrace.connect(tmp_path / "data", clock=lambda: now[0]) as db:
        for _ in range(200):
            now[0] += 1000
            db.engine.tick()
        assert len(list(db.query("SELECT * FROM o"))) == 3


@pytest.mark.parametrize(
    "held",
    [
        LEAD,
        f"SELECT k, ts, SUM(k) {BY_TIME} GRACE PERIOD 1 SECOND) AS nx FROM r",
        "SELECT a.k AS k, a.ts AS ts, b.ts AS nx FROM r a LEFT JOIN r b "
        "WITHIN 1 SECOND GRACE PERIOD 1 SECOND ON a.k = b.k + 5",
    ],
    ids=["lead", "grace", "outer join"],
)
def test_an_entry_about_a_held_row_does_not_name_the_record_that_let_it_go(held):
    with tailrace.connect() as db:
        db.execute(f"{STREAM} CREATE STREAM o AS SELECT k, 1 / (k - k) AS x, nx FROM ({held});")
        db.insert("r", readings((1, 0), (1, 9000)))
        [entry] = db.engine.log.examples
        assert (entry.topic, entry.position, entry.record) == ("r", "", None)
