"""A pull query reads a window until stream time reaches its start plus the RETENTION."""

from random import Random

import pytest

from tests.durable.hosts import DAY, MINUTE, NOW
from tests.time.runs import run, write

START = NOW - NOW % DAY - 30 * DAY
READINGS = """CREATE STREAM r (dev STRING KEY, ts BIGINT)
  WITH (kafka_topic='r', value_format='JSON', timestamp='ts');"""
FIVE = "TUMBLING (SIZE 5 MINUTES, RETENTION 10 MINUTES, GRACE PERIOD 1 MINUTE)"
KINDS = [
    "TUMBLING (SIZE 6 MINUTES",
    "TUMBLING (SIZE 6 MINUTES, TIMEZONE 'Asia/Seoul'",
    "HOPPING (SIZE 6 MINUTES, ADVANCE BY 4 MINUTES",
    "SESSION (2 MINUTES",
    "SLIDING (SIZE 6 MINUTES",
]
FOLDERS = pytest.mark.parametrize("folder", [None, "data"])


def counts(name, source, window, emit):
    return f"""CREATE TABLE {name} AS SELECT dev, COUNT(*) AS n FROM {source}
      WINDOW {window} GROUP BY dev EMIT {emit};"""


def reading(minute, dev="a"):
    return {"dev": dev, "ts": START + minute * MINUTE}


def minutes(rows):
    return sorted((row["WINDOWSTART"] - START) // MINUTE for row in rows)


@FOLDERS
@pytest.mark.parametrize("emit", ["CHANGES", "FINAL"])
def test_window_is_read_after_it_closes_and_goes_after_its_retention(hosts, folder, emit):
    db = hosts(folder)
    db.execute(READINGS + counts("t", "r", FIVE, emit))
    for minute, is_there in [(1, emit == "CHANGES"), (6, True), (9, True), (11, False)]:
        db.insert("r", [reading(minute)])
        assert (0 in minutes(db.query("SELECT * FROM t"))) == is_there


@pytest.mark.parametrize("grace", [", GRACE PERIOD 1 MINUTE", ""])
@pytest.mark.parametrize(("last", "starts"), [(6, [0, 5]), (16, [15])])
def test_end_of_a_file_uses_up_no_retention(tmp_path, grace, last, starts):
    window = f"TUMBLING (SIZE 5 MINUTES, RETENTION 10 MINUTES{grace})"
    script = READINGS + counts("t", "r", window, "FINAL") + "SELECT * FROM t;"
    path = write(tmp_path / "r.jsonl", [reading(1), reading(last)])
    assert minutes(run(tmp_path, script, [path]).rows) == starts


@FOLDERS
@pytest.mark.parametrize("emit", ["CHANGES", "FINAL"])
@pytest.mark.parametrize("per_key", ["", ", TIME PER KEY"])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow
def test_no_window_goes_before_its_retention_has_run_out(hosts, folder, emit, per_key, kind):
    random, db = Random(f"{folder}{emit}{per_key}{kind}"), hosts(folder)
    retentions = {"t": random.randint(8, 20), "rollup": random.randint(12, 40)}
    window = f"{kind}, RETENTION {retentions['t']} MINUTES, GRACE PERIOD 2 MINUTES{per_key})"
    rollup = f"TUMBLING (SIZE 12 MINUTES, RETENTION {retentions['rollup']} MINUTES)"
    db.execute(READINGS + counts("t", "r", window, emit) + counts("rollup", "t", rollup, emit))
    changes = {name: db.subscribe(f"SELECT * FROM {name} EMIT CHANGES") for name in retentions}
    written, times = {name: {} for name in retentions}, {"a": 0, "b": 0}
    for step in range(41):
        dev = random.choice("aaab")
        times[dev] = (times[dev] if per_key else max(times.values())) + random.choice([1, 1, 2, 7])
        db.insert("r", [reading(times[dev], dev)])
        if step == 40:
            db.finish()
        for name, rows in written.items():
            rows |= {place(row): row for row in changes[name].poll()}
            readable = set(map(place, db.query(f"SELECT * FROM {name}")))
            for (key, start, end), row in rows.items():
                time = times[key] if per_key else max(times.values())
                if "$deleted" not in row and start + retentions[name] > time:
                    assert (key, start, end) in readable
    assert all(written.values())


def place(row):
    return row["DEV"], *((row[bound] - START) // MINUTE for bound in ("WINDOWSTART", "WINDOWEND"))
