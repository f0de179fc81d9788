"""Times are times in CSV files, Parquet files and data frames. JSON keeps its numbers."""

import random
from datetime import UTC, datetime, timedelta

import pytest

import tailrace
from tailrace.formats.iso_times import iso_texts
from tailrace.model.types import DATE, TIME, TIMESTAMP

STREAM = """CREATE STREAM r (dev STRING KEY, at TIMESTAMP, day DATE, clock TIME)
    WITH (kafka_topic='r', value_format='JSON', timestamp='at');"""
COUNTS = """CREATE TABLE c AS SELECT dev, COUNT(*) AS n FROM r
    WINDOW TUMBLING (SIZE 1 HOUR) GROUP BY dev EMIT FINAL;"""
ROW = {"dev": "a", "at": 1772446500250, "day": 20514, "clock": 36_900_000}
START = datetime(2026, 3, 2, 10, tzinfo=UTC)


def test_texts_agree_with_pythons_own():
    rng, epoch = random.Random(1), datetime(1970, 1, 1)
    times = [rng.randrange(-(10**13), 10**14) for _ in range(2000)] + [0, -1, 999]
    texts = [(epoch + timedelta(milliseconds=ms)).isoformat("T", "milliseconds") for ms in times]
    assert iso_texts(TIMESTAMP, [*times, None]) == [*(f"{text}Z" for text in texts), None]
    assert iso_texts(TIMESTAMP, times[:9] * 3) == iso_texts(TIMESTAMP, times[:9]) * 3
    assert iso_texts(DATE, [ms // 86_400_000 for ms in times]) == [text[:10] for text in texts]
    assert iso_texts(TIME, [ms % 86_400_000 for ms in times]) == [text[11:] for text in texts]


def test_csv_has_iso_times_that_read_back(folder):
    folder.write("in.jsonl", [ROW, {"dev": "b", "at": 0}])
    folder.run(f"{STREAM} SELECT * FROM r EMIT CHANGES;", "--input in.jsonl --output out.csv")
    assert folder.read("out.csv").splitlines()[1:] == [
        "a,2026-03-02T10:15:00.250Z,2026-03-02,10:15:00.000",
        "b,1970-01-01T00:00:00.000Z,,",
    ]
    assert folder.call("run q.sql --input out.csv").stdout == (
        folder.call("run q.sql --input in.jsonl").stdout
    )


@pytest.mark.parametrize("name", ["c.csv", "c.parquet"])
def test_window_bounds_read_back_into_a_windowed_table(folder, name):
    folder.write("in.jsonl", [ROW])
    folder.run(STREAM + COUNTS, f"--input in.jsonl --output {name}")
    table = """CREATE TABLE c (dev STRING PRIMARY KEY, n BIGINT) WITH (kafka_topic='c',
        value_format='JSON', window_type='TUMBLING', window_size='1 HOUR'); SELECT * FROM c;"""
    assert folder.run(table, f"--input {name}").values == [("a", 1772445600000, 1772449200000, 1)]


def test_bound_is_a_time_under_any_name_and_a_number_once_it_is_computed_with(folder):
    folder.write("in.jsonl", [ROW])
    query = "SELECT * FROM (SELECT WINDOWSTART AS s, WINDOWEND + 0 AS e FROM c);"
    printed = folder.run(STREAM + COUNTS + query, "--input in.jsonl --format csv").stdout
    assert printed == "S,E\n2026-03-02T10:00:00.000Z,1772449200000\n"


def test_data_frames_have_timestamps_for_window_bounds_and_dicts_have_numbers():
    with tailrace.connect() as db:
        db.execute(STREAM + COUNTS)
        pushed = db.subscribe("SELECT * FROM c EMIT CHANGES")
        db.insert("r", [ROW])
        db.finish()
        for rows in pushed.poll(), db.query("SELECT * FROM (SELECT * FROM c) ORDER BY n"):
            assert rows[0]["WINDOWSTART"] == 1772445600000
            assert rows.to_arrow()["WINDOWSTART"].to_pylist() == [START]
            assert rows.to_pandas()["WINDOWSTART"].tolist() == [START]
            assert rows.to_polars()["WINDOWEND"].to_list() == [START + timedelta(hours=1)]


STORED = """CREATE TABLE a AS SELECT dev, WINDOWSTART AS s, WINDOWEND + 0 AS e, COUNT(*) AS n FROM r
    WINDOW TUMBLING (SIZE 1 HOUR) GROUP BY dev EMIT FINAL;
    CREATE TABLE b AS SELECT dev, s AS began, e FROM a;"""


@pytest.mark.parametrize("data", ["", "--data d"])
def test_bound_that_a_query_has_stored_under_another_name_is_a_time(folder, data):
    folder.write("in.jsonl", [ROW, {**ROW, "at": ROW["at"] + 2 * 86_400_000}])
    folder.run(STREAM + STORED, f"{data} --input in.jsonl --output b=b.csv")
    assert folder.read("b.csv").splitlines()[1].endswith("Z,2026-03-02T10:00:00.000Z,1772449200000")


@pytest.mark.parametrize(
    ("query", "is_time"),
    [
        ("SELECT began AS t FROM b", True),
        ("SELECT MAX(s) AS t FROM a", True),
        ("SELECT s AS t, SUM(n) AS n FROM a GROUP BY s", True),
        ("SELECT s AS t FROM a UNION ALL SELECT began FROM b", True),
        ("SELECT s AS t FROM a UNION ALL SELECT n FROM a", False),
        ("SELECT COUNT(s) AS t FROM a", False),
        ("SELECT e AS t FROM b", False),
    ],
)
def test_stored_bound_is_a_time_in_a_frame_after_a_restart(tmp_path, query, is_time):
    with tailrace.connect(tmp_path) as db:
        db.execute(STREAM + STORED)
        db.insert("r", [ROW, {**ROW, "at": ROW["at"] + 2 * 86_400_000}])
    with tailrace.connect(tmp_path) as db:
        assert (db.query(query).to_arrow()["T"].to_pylist()[0] == START) is is_time
