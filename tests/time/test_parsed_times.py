"""Times that are parsed a batch at a time give what they give one by one."""

import json
import random
from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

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
    assert together[0][1] == {"K": 0, "M": 0, "T": 1_767_225_601_250}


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


BERLIN = ZoneInfo("Europe/Berlin")
SPELLINGS = {
    "naive": lambda moment, _: moment.replace(tzinfo=None).isoformat(),
    "local": lambda moment, _: moment.astimezone(BERLIN).replace(tzinfo=None).isoformat(" "),
    "offset": lambda moment, _: moment.astimezone(BERLIN).isoformat(),
    "any offset": lambda moment, n: moment.astimezone(timezone(timedelta(hours=n % 5))).isoformat(),
    "datetime": lambda moment, _: moment.astimezone(BERLIN),
    "some numbers": lambda moment, n: moment.isoformat() if n % 50 else n * 61_001 + SPRING_MS,
}
SPRING_MS = 1_774_735_200_000  # Three hours before Berlin's clocks go forward.


@pytest.mark.parametrize(
    "shown", ["", ", MAX(at) AS last, COLLECT_LIST(TRANSFORM(ARRAY[at], x => x))"]
)
@pytest.mark.parametrize(
    ("declared", "option", "spelling"),
    [
        *(("TIMESTAMP", "", name) for name in SPELLINGS if name != "local"),
        *(("STRING", "", name) for name in ("naive", "offset", "any offset")),
        *(("STRING", ", TIMESTAMP_ZONE='Europe/Berlin'", name) for name in ("local", "offset")),
    ],
)
def test_every_spelling_of_a_time_gives_its_instant(declared, option, spelling, shown):
    times = [SPRING_MS + n * 61_001 for n in range(400)]
    moments = [datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=ms) for ms in times]
    rows = [{"n": 1, "at": SPELLINGS[spelling](moment, n)} for n, moment in enumerate(moments)]
    script = f"""CREATE STREAM r (n INT, at {declared})
        WITH (KAFKA_TOPIC='r', FORMAT='JSON', TIMESTAMP='at'{option});"""
    query = f"""SELECT n, WINDOWSTART AS start, COLLECT_LIST(ROWTIME) AS times{shown} FROM r
        WINDOW TUMBLING (SIZE 1 HOUR) GROUP BY n EMIT FINAL"""
    together = run(script, query, [rows[start : start + 40] for start in range(0, 400, 40)])
    hours = range(SPRING_MS, SPRING_MS + 6 * 3_600_000, 3_600_000)
    assert [(row["START"], row["TIMES"]) for row in together[0]] == [
        (hour, [ms for ms in times if hour <= ms < hour + 3_600_000]) for hour in hours
    ]
    assert together == run(script, query, [[row] for row in rows])


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_a_files_timestamp_column_is_both_the_time_and_a_value(tmp_path, suffix):
    script, data, out = tmp_path / "q.sql", tmp_path / f"r.{suffix}", tmp_path / "out.jsonl"
    query = "SELECT UNIX_TIMESTAMP(at) AS a, TRANSFORM(ARRAY[at], x => n) AS b FROM r EMIT CHANGES;"
    script.write_text(STREAM.format("r", "r").replace("STRING", "TIMESTAMP") + query)
    line = "{},{}\n" if suffix == "csv" else '{{"n":{},"at":"{}"}}\n'
    lines = [line.format(n, at(n % 3600)) for n in range(30_000)]
    data.write_text("n,at\n" * (suffix == "csv") + "".join(lines))
    assert main(["run", str(script), "--input", str(data), "--output", str(out)]) == 0
    assert [json.loads(line) for line in out.read_text().splitlines()] == [
        {"A": 1_767_225_600_250 + n % 3600 * 1000, "B": [n]} for n in range(30_000)
    ]
