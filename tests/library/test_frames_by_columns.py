"""A table gives the rows and the log of the same records as dicts, to the last digit."""

from datetime import UTC, datetime
from random import Random

import pytest

import tailrace
from tailrace.dataflow import frame_feeds
from tailrace.dataflow.column_windows import ColumnWindows
from tests.time.runs import run, write

arrow = pytest.importorskip("pyarrow")
parquet = pytest.importorskip("pyarrow.parquet")
polars = pytest.importorskip("polars")
pytest.importorskip("pandas")

START = 1_778_720_400_000
LIBRARIES = {
    "arrow": lambda table: table,
    "polars": polars.from_arrow,
    "pandas": lambda table: table.to_pandas(),
}
CALLS = "COUNT(*) n, COUNT(v) nv, MIN(v) lo, MAX(v) hi, AVG(v) mean, SUM(v) s, SUM(w) sw, MAX(w) mw"
WINDOWS = [
    "TUMBLING (SIZE 1 SECOND, GRACE PERIOD 200 MILLISECONDS)",
    "TUMBLING (SIZE 3 SECONDS, GRACE PERIOD 0 SECONDS)",
    "TUMBLING (SIZE 1 SECOND)",
    "HOPPING (SIZE 2 SECONDS, ADVANCE BY 500 MILLISECONDS, GRACE PERIOD 2 SECONDS)",
    "HOPPING (SIZE 6 SECONDS, ADVANCE BY 500 MILLISECONDS, GRACE PERIOD 100 MILLISECONDS)",
]


@pytest.fixture(autouse=True)
def taken(monkeypatch):
    """Small tables go by columns too. It lists, for each try, whether that worked."""
    seen, take = [], ColumnWindows.take
    monkeypatch.setattr(frame_feeds, "FEWEST_AGGREGATED_ROWS", 1)
    monkeypatch.setattr(frame_feeds, "MOST_AGGREGATED_ROWS", 250)
    monkeypatch.setattr(frame_feeds, "ROWS_PER_BATCH", 50)
    monkeypatch.setattr(ColumnWindows, "take", lambda *a: seen.append(take(*a)) or seen[-1])
    return seen


def readings(random, count=800):
    for number in range(count):
        behind_ms = random.randrange(1500) * (random.random() < 0.1)
        row = {
            "dev": random.choice("abc"),
            "line": random.randrange(2),
            "ts": START + 20 * number - behind_ms,
            "v": random.uniform(-50, 50),
            "w": random.randrange(100),
        }
        yield row | random.choices([{}, *({name: None} for name in row)], [90, 2, 2, 1, 8, 2])[0]


def as_text(time_ms):
    return time_ms and datetime.fromtimestamp(time_ms / 1000, UTC).isoformat(
        timespec="milliseconds"
    )


def stream(time_type="BIGINT"):
    return (
        f"CREATE STREAM r (dev STRING, line INT, ts {time_type}, v DOUBLE, w BIGINT) "
        "WITH (KAFKA_TOPIC='r', VALUE_FORMAT='JSON', TIMESTAMP='ts');"
    )


def query(window, keys="dev"):
    grouped = f"GROUP BY {keys}" if keys else ""
    shown = f"{keys}, " if keys else ""
    return f"SELECT {shown}WINDOWSTART, {CALLS} FROM r WINDOW {window} {grouped} EMIT FINAL;"


def outcome(script, select, data, **options):
    with tailrace.connect(clock=lambda: START + 3_600_000, **options) as db:
        db.execute(script)
        results = db.subscribe(select)
        db.insert("r", data)
        closed = results.poll()
        db.finish()
        log = [(each.reason, each.position, each.message) for each in db.log]
        return list(closed), list(results.poll()), log, db.engine.log.tally


@pytest.mark.parametrize("seed", range(30))
def test_windows_by_columns_are_those_of_the_row_loop(seed, taken):
    random = Random(seed)
    rows, window = list(readings(random)), WINDOWS[seed % len(WINDOWS)]
    time_type = random.choice(["BIGINT", "TIMESTAMP", "STRING"])
    if time_type == "STRING":
        rows = [row | {"ts": as_text(row["ts"])} for row in rows]
    table = arrow.Table.from_pylist(rows)
    if time_type == "TIMESTAMP":
        table = table.set_column(2, "ts", table["ts"].cast(arrow.timestamp("ms")))
    library = random.choice(list(LIBRARIES))
    select, bounded = query(window, random.choice(["dev", "dev, line", ""])), seed % 2 == 0
    expected = outcome(stream(time_type), select, rows, bounded=bounded)
    assert (
        outcome(stream(time_type), select, LIBRARIES[library](table), bounded=bounded) == expected
    )
    assert expected[1]
    assert any(taken) or window == WINDOWS[-1]


@pytest.mark.parametrize(
    "odd",
    [{"v": float("inf")}, {"w": 2**63 - 1}, {"ts": START + 7_200_000}, {"ts": 5}, {"line": 2**40}],
    ids=["infinite", "sum past 64 bits", "ahead of the clock", "in 1970", "past INT"],
)
@pytest.mark.filterwarnings("ignore:The times of")
def test_odd_value_is_left_to_the_row_loop(odd, taken):
    rows = list(readings(Random(0)))
    rows[300:302] = [rows[300] | {"dev": "a", "line": 0} | odd] * 2
    select = query(WINDOWS[0], "dev, line")
    assert outcome(stream(), select, arrow.Table.from_pylist(rows)) == outcome(
        stream(), select, rows
    )
    assert taken[:2] == [True, False]


def test_parquet_file_gives_the_rows_of_json(tmp_path, taken):
    rows, script = list(readings(Random(1))), stream() + query(WINDOWS[0])
    parquet.write_table(arrow.Table.from_pylist(rows), tmp_path / "r.parquet", row_group_size=300)
    expected = run(tmp_path, script, [write(tmp_path / "r.jsonl", rows)])
    actual = run(tmp_path, script, [tmp_path / "r.parquet"])
    assert actual.output == expected.output
    assert [(skip["reason"], skip["position"].split(":")[-1]) for skip in actual.skips] == [
        (skip["reason"], skip["position"].split(":")[-1]) for skip in expected.skips
    ]
    assert all(taken) and taken
