"""INCREASE, RATE and DURATION_WHERE, and windows of calendar months."""

from collections import Counter
from datetime import datetime, timedelta
from itertools import pairwise
from random import Random
from zoneinfo import ZoneInfo

import pytest

from tailrace import SqlError
from tests.durable.hosts import DAY, HOUR, SECOND, Host

STREAM = """CREATE STREAM r (k STRING KEY, ts BIGINT, v BIGINT)
  WITH (kafka_topic='r', value_format='JSON', timestamp='ts');"""
START = 1_700_000_040_000


@pytest.fixture(params=["memory", "folder"])
def db(request, tmp_path):
    host = Host(tmp_path if request.param == "folder" else None)
    host.execute(STREAM)
    yield host
    host.close()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "window", ["TUMBLING (SIZE 1 MINUTE", "HOPPING (SIZE 1 MINUTE, ADVANCE BY 20 SECONDS"]
)
def test_counters_and_states_go_by_event_time_across_windows(db, window, seed):
    random, value, readings = Random(seed), 0, {}
    for second in sorted(random.sample(range(900), 200)):
        readings[second] = value = random.choice([value, value + 3, value + 8, value + 1, 2])
    db.execute(f"""CREATE TABLE o AS SELECT k, INCREASE(v) AS up, RATE(v) AS per_second,
        DURATION_WHERE(v > 5) AS high, DURATION_WHERE(v > 5, INTERVAL '4' SECOND) AS surely
        FROM r WINDOW {window}, GRACE PERIOD 30 SECONDS) GROUP BY k EMIT FINAL""")
    for place, second in enumerate(sorted(readings, key=lambda s: s + random.randrange(25))):
        db.insert("r", {"k": "a", "ts": START + second * SECOND, "v": readings[second]})
        if db.folder and place % 70 == 69:
            db.restart()
    rows = db.query("SELECT * FROM o")
    assert len(rows) >= 13
    for row in rows:
        seconds = range(
            (row["WINDOWSTART"] - START) // SECOND, (row["WINDOWEND"] - START) // SECOND
        )
        steps = [(a, b) for a, b in pairwise(readings) if b in seconds]
        up = sum(readings[b] - readings[a] * (readings[b] >= readings[a]) for a, b in steps)
        held = [(s, max(at for at in readings if at <= s)) for s in seconds if s >= min(readings)]
        ages = [second - at for second, at in held if readings[at] > 5]
        assert (row["UP"], row["HIGH"]) == (up, len(ages) * SECOND)
        assert row["SURELY"] == sum(age < 4 for age in ages) * SECOND
        assert row["PER_SECOND"] == (up / sum(b - a for a, b in steps) if steps else None)


def test_a_late_reading_is_no_reset(db):
    db.execute("CREATE TABLE o AS SELECT k, INCREASE(v) AS up FROM r GROUP BY k")
    db.insert("r", [{"k": "a", "ts": START + v, "v": v} for v in (1000, 1002, 1001, 1003)])
    assert db.counts("o") == {"a": 3}


@pytest.mark.parametrize(("size", "months"), [("1 MONTH", 1), ("3 MONTHS", 3), ("1 YEAR", 12)])
@pytest.mark.parametrize(
    ("zone", "hours"), [("UTC", 0), ("America/Santiago", 0), ("Asia/Seoul", 6)]
)
def test_months_follow_the_zones_calendar_also_in_a_rollup(db, size, months, zone, hours):
    def start_ms(time_ms, later=0):
        local = datetime.fromtimestamp(time_ms / 1000, ZoneInfo(zone)) - timedelta(hours=hours)
        year, month = divmod(local.year * 12 + (local.month - 1) // months * months + later, 12)
        return int(datetime(year, month + 1, 1, hours, tzinfo=ZoneInfo(zone)).timestamp() * 1000)

    options = f"TIMEZONE '{zone}', OFFSET {hours} HOURS"
    db.execute(f"""
        CREATE TABLE o AS SELECT k, COUNT(*) AS n FROM r
          WINDOW TUMBLING (SIZE {size}, {options}) GROUP BY k;
        CREATE TABLE days AS SELECT k, COUNT(*) AS n FROM r
          WINDOW TUMBLING (SIZE 1 DAY, {options}) GROUP BY k EMIT FINAL;
        CREATE TABLE rolled AS SELECT k, SUM(n) AS n FROM days
          WINDOW TUMBLING (SIZE {size}, {options}) GROUP BY k EMIT FINAL;""")
    times = range(START, START + 500 * DAY, 11 * HOUR)
    db.insert("r", [{"k": "a", "ts": time} for time in times])
    db.finish()
    expected = Counter((start_ms(time), start_ms(time, months)) for time in times)
    for table in ("o", "rolled"):
        rows = db.query(f"SELECT * FROM {table}")
        assert {(row["WINDOWSTART"], row["WINDOWEND"]): row["N"] for row in rows} == expected


@pytest.mark.parametrize(
    ("child", "parent", "message"),
    [
        ("7 DAYS", "TUMBLING (SIZE 1 MONTH)", "cut through"),
        ("1 MONTH", "TUMBLING (SIZE 31 DAYS)", "cut through"),
        ("1 DAY", "HOPPING (SIZE 1 MONTH, ADVANCE BY 1 DAY)", "Only a TUMBLING window"),
    ],
)
def test_months_that_do_not_fit_are_refused(db, child, parent, message):
    with pytest.raises(SqlError, match=message):
        db.execute(f"""
            CREATE TABLE c AS SELECT k, COUNT(*) AS n FROM r
              WINDOW TUMBLING (SIZE {child}) GROUP BY k;
            CREATE TABLE p AS SELECT k, SUM(n) AS n FROM c WINDOW {parent} GROUP BY k;""")
