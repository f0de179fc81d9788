"""A GRACE PERIOD leaves a file in its own order, which changes no other query's rows."""

import pandas
import polars
import pyarrow
import pytest

import tailrace
from tests.time.runs import run, write
from tests.time.window_cases import START

SOURCES = """
CREATE STREAM r (dev VARCHAR KEY, ts BIGINT, v INT)
  WITH (kafka_topic='r', value_format='JSON', timestamp='ts');
CREATE TABLE d (dev VARCHAR PRIMARY KEY, ts BIGINT, ref INT)
  WITH (kafka_topic='d', value_format='JSON', timestamp='ts');
CREATE STREAM clean AS SELECT * FROM r WHERE v <> 3;
"""
WINDOW = "WINDOW TUMBLING (SIZE 1 SECOND, GRACE PERIOD {}) GROUP BY {} EMIT FINAL;"
COUNTS = f"SELECT dev, COUNT(*) AS n FROM clean {WINDOW.format('1 SECOND', 'dev')}"
GRACED = f"CREATE TABLE graced AS {COUNTS}"
RISES = "SELECT dev, v - LAG(v) OVER (PARTITION BY dev) AS rise FROM r"
QUERIES = {
    "lag": RISES,
    "lag after a shared query": RISES.replace("FROM r", "FROM clean"),
    "over": "SELECT ts, SUM(v) OVER (PARTITION BY dev ORDER BY ts ROWS 2 PRECEDING) AS s FROM r",
    "lead": "SELECT ts, LEAD(v) OVER (PARTITION BY dev ORDER BY ts) AS n FROM r",
    "distinct": "SELECT DISTINCT dev, v FROM r",
    "weighted": "SELECT dev, TIME_WEIGHTED_AVG(v) AS m FROM r "
    "WINDOW TUMBLING (SIZE 2 SECONDS) GROUP BY dev",
    "lookup": "SELECT r.ts, ref FROM r LEFT JOIN d ON r.dev = d.dev",
    "lookup of a total": "SELECT r.ts, s FROM r JOIN "
    "(SELECT dev, SUM(v) AS s FROM r GROUP BY dev) t ON r.dev = t.dev",
    "join": "SELECT a.ts, b.ts FROM r a JOIN clean b WITHIN 1 SECOND ON a.dev = b.dev",
}


def readings(random, count=40, column="v"):
    times = random.sample(range(START, START + 10_000), count)
    return [{"dev": random.choice("ab"), "ts": ts, column: random.randrange(9)} for ts in times]


def files(folder, records, versions=()):
    named = {"r": records, "d": versions}
    return [f"{name}={write(folder / f'{name}.jsonl', rows)}" for name, rows in named.items()]


def by_time(rows):
    return sorted(rows, key=lambda row: row["ts"])


@pytest.mark.parametrize("name", QUERIES)
def test_grace_period_of_another_query_changes_no_row(randoms, tmp_path, name):
    random, query = next(randoms), f"{QUERIES[name]} EMIT CHANGES;"
    versions = [*readings(random, 5, "ref"), {"dev": "a", "$deleted": True}]
    inputs = files(tmp_path, readings(random), [*versions, *readings(random, 5, "ref")])
    alone = run(tmp_path, SOURCES + query, inputs)
    beside = run(tmp_path, SOURCES + GRACED + query, inputs)
    assert beside.rows == alone.rows != []
    assert {skip["reason"] for skip in beside.skips} == {"late"}


def test_grace_period_of_another_query_changes_no_alert(randoms, tmp_path):
    alert = "CREATE ALERT hot ON r BY dev WHEN v > 4 FOR 200 MILLISECONDS;"
    query = f"{alert} SELECT dev, state, changed_at FROM hot EMIT CHANGES;"
    inputs = files(tmp_path, readings(next(randoms)))
    alone = run(tmp_path, SOURCES + query, inputs).rows
    assert run(tmp_path, SOURCES + GRACED + query, inputs).rows == alone != []


def test_window_with_a_grace_period_still_gets_the_order_of_the_file(randoms, tmp_path):
    inputs = files(tmp_path, readings(next(randoms)))
    alone = run(tmp_path, SOURCES + COUNTS, inputs)
    assert run(tmp_path, f"{SOURCES} CREATE STREAM rises AS {RISES}; {COUNTS}", inputs) == alone
    assert alone.skips


@pytest.mark.parametrize("options", [["--max-memory", "64MB"], ["--workers", "2"]])
def test_more_rows_than_one_batch_are_held(randoms, tmp_path, options):
    inputs, query = files(tmp_path, readings(next(randoms), 5000)), f"{RISES} EMIT CHANGES;"
    graced = GRACED.replace("PERIOD 1 SECOND", "PERIOD 1 HOUR")
    beside = run(tmp_path, SOURCES + graced + query, inputs, *options)
    assert beside.rows == run(tmp_path, SOURCES + query, inputs).rows


@pytest.mark.parametrize("as_of", ["", "FOR SYSTEM_TIME AS OF r.ts"])
@pytest.mark.parametrize("has_folder", [False, True])
def test_record_finds_its_version_before_a_grace_period(randoms, tmp_path, as_of, has_folder):
    random = next(randoms)
    first = [{"dev": dev, "ts": START - 1, "ref": 0} for dev in "ab"]
    records, versions = readings(random), [*readings(random, 20, "ref"), *first]
    last = {"dev": "z", "ts": START + 10**7, "v": 0}  # With a folder, it closes the windows.
    query = f"SELECT r.ts AS ts, MAX(ref) AS ref FROM r LEFT JOIN d {as_of} ON r.dev = d.dev "
    query += WINDOW.format("1 HOUR", "r.ts")
    options = ["--data", tmp_path / "data"] * has_folder
    rows = run(
        tmp_path, SOURCES + query, files(tmp_path, [*records, last], versions), *options
    ).rows

    def ref_of(record):
        own = (each for each in versions if each["dev"] == record["dev"])
        return by_time(each for each in own if each["ts"] <= record["ts"])[-1]["ref"]

    found = {row["TS"]: row["REF"] for row in rows if row["TS"] != last["ts"]}
    assert found == {record["ts"]: ref_of(record) for record in records}


def test_stream_that_is_only_looked_up_is_sorted_despite_a_grace_period(tmp_path):
    script = SOURCES.replace("TABLE d (dev VARCHAR PRIMARY", "STREAM d (dev VARCHAR") + (
        "SELECT ref, COUNT(*) AS n FROM r JOIN (SELECT dev, ref FROM d QUALIFY ROW_NUMBER() OVER "
        "(PARTITION BY dev ORDER BY ts DESC) = 1) t ON r.dev = t.dev "
        + WINDOW.format("1 HOUR", "ref")
    )
    changes = [("a", 0), ("b", 20), ("a", 10)]
    versions = [{"dev": dev, "ts": START + ms, "ref": ms} for dev, ms in changes]
    inputs = files(tmp_path, [{"dev": "a", "ts": START + 15, "v": 1}], versions)
    assert [row["REF"] for row in run(tmp_path, script, inputs).rows] == [10]


UNORDERED = [{"dev": "a", "ts": START + ms, "v": v} for ms, v in [(0, 10), (20, 30), (10, 15)]]


@pytest.mark.parametrize("rows", [UNORDERED, by_time(UNORDERED)], ids=["unordered", "ordered"])
@pytest.mark.parametrize("case", ["folder", "repeats", "before the grace"])
def test_rows_that_cannot_be_held_get_one_warning(tmp_path, capsys, rows, case):
    script, options = f"{SOURCES} {GRACED} {RISES} EMIT CHANGES;", []
    if case == "folder":
        options = ["--data", tmp_path / "data"]
    elif case == "repeats":
        script = script.replace("timestamp='ts'", "timestamp='ts', deduplicate_by='v'", 1)
    else:
        script = SOURCES.replace("SELECT *", "SELECT DISTINCT dev, v") + COUNTS
    run(tmp_path, script, files(tmp_path, rows), *options)
    warnings = [line for line in capsys.readouterr().err.splitlines() if "warning" in line]
    assert len(warnings) == (rows is UNORDERED)
    assert all("GRACE PERIOD" in each and "Sort it" in each for each in warnings)


def test_lag_before_a_grace_period_logs_an_old_row_with_the_fix(tmp_path, capsys):
    query = f"SELECT dev, COUNT(*) AS n FROM ({RISES}) {WINDOW.format('1 HOUR', 'dev')}"
    result = run(tmp_path, SOURCES + query, files(tmp_path, UNORDERED))
    [entry] = result.skips
    assert (result.rows[0]["N"], entry["reason"], entry["position"][-2:]) == (3, "old", ":3")
    assert "LAG is NULL" in entry["message"] and "GRACE PERIOD" in entry["message"]
    assert "Skipped" not in capsys.readouterr().err


def rises_of(rows, script="", **options):
    with tailrace.connect(**options) as db:
        db.execute(SOURCES + script)
        rises = db.subscribe(f"{RISES} EMIT CHANGES")
        db.insert("r", rows)
        return [row["RISE"] for row in rises.poll()], db.skipped


@pytest.mark.parametrize("bounded", [False, True])
def test_lag_counts_an_inserted_row_that_is_out_of_order(bounded):
    assert rises_of(UNORDERED, bounded=bounded) == ([None, 20, None], {"old": 1})


@pytest.mark.parametrize("script", ["", GRACED], ids=["alone", "beside a grace period"])
@pytest.mark.parametrize("frame", [pandas.DataFrame, polars.DataFrame, pyarrow.Table.from_pylist])
def test_bounded_connection_reads_a_frame_like_a_file(frame, script):
    rows = [UNORDERED[0], {"dev": "a", "ts": None, "v": 1}, *UNORDERED[1:]]
    assert rises_of(frame(rows), script, bounded=True) == ([None, 5, 15], {"bad": 1})
    assert rises_of(frame(rows), script) == ([None, 20, None], {"bad": 1, "old": 1})


def test_frame_is_sorted_by_times_in_text_past_an_unreadable_row():
    times = ["2026-03-02T10:02:00", "soon", "2026-03-02T10:00:00", "2026-03-02T10:01:00"]
    frame = pandas.DataFrame({"dev": "a", "ts": times, "v": [30, 0, 10, 15]})
    for type_ in ("TIMESTAMP", "VARCHAR"):
        with tailrace.connect(bounded=True) as db:
            db.execute(SOURCES.replace("ts BIGINT", f"ts {type_}"))
            rises = db.subscribe(f"{RISES} EMIT CHANGES")
            db.insert("r", frame)
            assert ([row["RISE"] for row in rises.poll()], db.skipped) == (
                [None, 5, 15],
                {"bad": 1},
            )
