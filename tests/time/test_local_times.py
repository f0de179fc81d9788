"""Times that a wall clock shows: in a zone, in the hour that repeats, and split over columns."""

import json
import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

import tailrace
from tailrace.cli.main import main
from tailrace.model.patterns import compile_pattern

CHANGES = {
    "Europe/Berlin": datetime(2025, 10, 26, 1, tzinfo=UTC),
    "America/New_York": datetime(2025, 11, 2, 6, tzinfo=UTC),
    "Australia/Lord_Howe": datetime(2025, 4, 5, 15, tzinfo=UTC),
}
WAYS = [
    ("ts STRING", "timestamp='ts'"),
    ("ts TIMESTAMP", "timestamp='ts'"),
    ("day DATE, clock TIME", "timestamp='day, clock'"),
    ("day STRING, clock STRING", "timestamp='day, clock', timestamp_format='yyyy-M-d H:mm:ss'"),
]


def stream(columns, properties):
    return f"CREATE STREAM r ({columns}) WITH (kafka_topic='r', value_format='JSON', {properties});"


def reading(key, moment, zone):
    text = f"{moment.astimezone(ZoneInfo(zone)):%Y-%m-%d %H:%M:%S}"
    day, clock = text.split()
    return {"k": key, "ts": text, "day": day, "clock": clock, "ms": int(moment.timestamp()) * 1000}


@pytest.mark.parametrize("seed", range(48))
def test_rows_in_order_fall_into_both_hours(seed, tmp_path):
    rng = random.Random(seed)
    zone, (columns, time) = rng.choice(list(CHANGES)), WAYS[seed % 4]
    step = rng.choice([1, 10, 15, 25] if "Howe" in zone else [1, 10, 30, 40, 60])
    moments = [CHANGES[zone] + timedelta(minutes=m) for m in range(-300, 300, step)]
    rows = [reading(key, each, zone) for each in moments[:: rng.choice([1, -1])] for key in "abc"]
    if rng.random() < 0.5:
        rows.sort(key=lambda row: row["k"])
    (tmp_path / "a.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    sql = stream(
        f"k STRING {rng.choice(['KEY', ''])}, {columns}, ms BIGINT",
        f"{time}, timestamp_zone='{zone}'",
    )
    lag = rng.choice(["", ", LAG(ms) OVER (PARTITION BY k) AS before"])  # This has the file sorted.
    (tmp_path / "q.sql").write_text(f"{sql} SELECT ROWTIME - ms AS off{lag} FROM r EMIT CHANGES;")
    files = ["--input", f"{tmp_path}/a.jsonl", "--output", f"{tmp_path}/out.jsonl"]
    assert main(["run", f"{tmp_path}/q.sql", *files, "--workers", rng.choice("12")]) == 0
    lines = (tmp_path / "out.jsonl").read_text().splitlines()
    assert [json.loads(line)["OFF"] for line in lines] == [0] * len(rows)


def test_second_hour_is_remembered_across_a_restart(tmp_path):
    zone, found = "Europe/Berlin", []
    with tailrace.connect(tmp_path) as db:
        db.execute(
            stream(
                "k STRING KEY, ts TIMESTAMP, ms BIGINT", f"timestamp='ts', timestamp_zone='{zone}'"
            )
        )
    for seconds in (-1800, -1810, -10, 10, -20, 1800):  # Two are a little out of order.
        with tailrace.connect(tmp_path) as db:
            rows = db.subscribe("SELECT ROWTIME - ms AS off FROM r EMIT CHANGES")
            db.insert("r", reading("a", CHANGES[zone] + timedelta(seconds=seconds), zone))
            found += rows.poll()
    assert found == [{"OFF": 0}] * 6


def test_zone_of_a_timestamp_column_moves_only_text_with_no_offset():
    with tailrace.connect() as db:
        db.execute(stream("ts TIMESTAMP", "timestamp='ts', timestamp_zone='Asia/Seoul'"))
        rows = db.subscribe("SELECT ROWTIME AS t, ts FROM r EMIT CHANGES")
        for value in ("1970-01-02 09:00:00", "1970-01-02T00:00:00Z", datetime(1970, 1, 2, 9)):
            db.insert("r", [{"ts": value}] * 20)
        db.insert("r", {"ts": 86_400_000})
        db.execute("INSERT INTO r (ts) VALUES ('1970-01-02T09:00:00')")
        assert list(rows.poll()) == [{"T": 86_400_000, "TS": 86_400_000}] * 62


@pytest.mark.parametrize(("name", "hour"), [("CET", 11), ("EST", 17), ("EDT", 16)])
@pytest.mark.parametrize("month", [1, 7])
def test_abbreviation_is_one_offset_all_year(name, hour, month):
    time_ms = datetime(2025, month, 1, hour, tzinfo=UTC).timestamp() * 1000
    text = f"2025-0{month}-01 12:00"
    assert compile_pattern("yyyy-MM-dd HH:mm z").parse(f"{text} {name}") == time_ms
    with tailrace.connect() as db:
        db.execute(stream("ts STRING", f"timestamp='ts', timestamp_zone='{name}'"))
        rows = db.subscribe("SELECT ROWTIME AS t FROM r EMIT CHANGES")
        db.insert("r", [{"ts": f"{text}:00"}] * 20)
        assert list(rows.poll()) == [{"T": time_ms}] * 20
