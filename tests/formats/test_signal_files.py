import gzip
import json
from datetime import UTC, datetime, timedelta

import pytest
from formats.unpacked import declaration, run_file

ALL = "SELECT device, signal, value, text, ROWTIME AS t FROM signals EMIT CHANGES;"
T = int(datetime(2026, 3, 14, 10, tzinfo=UTC).timestamp() * 1000)
HOUR = 3_600_000


@pytest.fixture
def read(tmp_path, capfd):
    def read(name, content, *options, more="", query=ALL):
        rows, read.said = run_file(
            tmp_path, capfd, name, content, declaration(more) + query, *options
        )
        return rows

    return read


def test_id_column_is_the_device_and_every_other_a_signal(read):
    text = (
        "time,Machine ID,temp,pump\n2026-03-14T10:00:00Z,a,1.5,ON\n2026-03-14T10:00:01Z,b,,idle\n"
    )
    assert read("x.csv", text) == [
        ("a", "temp", 1.5, None, T),
        ("a", "pump", 1, "ON", T),
        ("b", "pump", None, "idle", T + 1000),
    ]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "windows-1252", "utf-16"])
def test_export_with_titles_units_split_times_and_decimal_commas(read, encoding):
    lines = [
        "Logger 17",
        "Zeitzone: Europe/Berlin",
        "",
        "Datum;Uhrzeit;Temp °C;Druck",
        ";;Grad;bar",
    ]
    lines += [f"14.03.2026;11:0{n}:00;2{n},5;1,0{n}" for n in range(4)]
    lines += ["14.03.2026;11:04:00;Fühler defekt;---", "Ende der Aufzeichnung"]
    rows = read("halle.csv", "\r\n".join(lines).encode(encoding))
    assert rows[:2] == [("halle.csv", "Temp °C", 20.5, None, T), ("halle.csv", "Druck", 1, None, T)]
    assert rows[8:] == [("halle.csv", "Temp °C", None, "Fühler defekt", T + 240_000)]


def test_id_that_numbers_the_rows_is_no_device(read):
    text = "id,ts,x\n" + "".join(f"{n},{T // 1000 + n},5\n" for n in range(1, 5))
    assert {row[0] for row in read("x.csv", text)} == {"x.csv"}
    lines = "".join(f'{{"id":{n},"x":5}}\n' for n in range(5))
    assert {row[0] for row in read("x.jsonl", lines)} == {"x.jsonl"}


def test_text_that_tells_rows_of_one_time_apart_is_the_device(read):
    text = "ts,room,x\n" + "".join(f"{T + n},{room},5\n" for n in range(3) for room in "ab")
    assert {row[:2] for row in read("x.csv", text)} == {("a", "x"), ("b", "x")}


def test_file_with_one_reading_in_each_row(read):
    text = f"ts,device,tag,value\n{T},a,temp,5\n{T},a,pump,off\n"
    assert read("x.csv", text) == [("a", "temp", 5, None, T), ("a", "pump", 0, "off", T)]


def test_pattern_names_the_device_by_columns(read):
    text = f"ts,site,line,x\n{T},north,2,5\n"
    assert read("x.csv", text, more=", device_pattern='{site}/{line}'") == [
        ("north/2", "x", 5, None, T)
    ]


def test_row_with_no_time_is_counted_and_not_dated_today(read):
    text = "time,x\n" + "".join(f"2026-03-14 10:00:0{n},{n}\n" for n in range(9)) + ",7\n"
    assert len(read("x.csv", text)) == 9
    assert "no usable time" in read.said


def test_ambiguous_dates_are_taken_in_the_order_that_keeps_them_together(read):
    for pattern in ("%d/%m/%Y %H:%M", "%m/%d/%Y %H:%M"):
        days = [datetime(2025, 3, day, 10, tzinfo=UTC) for day in (1, 2, 3)]
        text = "time,x\n" + "".join(f"{day:{pattern}},1\n" for day in days)
        assert [row[4] for row in read("x.csv", text)] == [d.timestamp() * 1000 for d in days]
        assert "TIMESTAMP_FORMAT" in read.said
    [first, *_] = read("x.csv", text, more=", timestamp_format='dd/MM/yyyy HH:mm'")
    assert first[4] == datetime(2025, 1, 3, 10, tzinfo=UTC).timestamp() * 1000


def test_dates_far_into_a_file_settle_their_order(read):
    times = [datetime(2025, 3, 12, tzinfo=UTC) + timedelta(seconds=10 * n) for n in range(14_000)]
    text = "time,x\n" + "".join(f"{each:%d/%m/%Y %H:%M:%S},1\n" for each in times)
    rows = read("x.csv", text, query="SELECT MIN(ROWTIME) AS t, COUNT(*) AS n FROM signals;")
    assert rows == [(times[0].timestamp() * 1000, 14_000)]
    assert "TIMESTAMP_FORMAT" not in read.said


@pytest.mark.parametrize("name", ["x.jsonl", "x.json", "x.jsonl.gz", "x.parquet"])
def test_json_records_and_parquet_rows_are_payloads(read, name, tmp_path):
    records = [{"device": "a", "ts": T, "m": {"x": 1}}, {"device": "b", "ts": T + 1, "m": {"x": 2}}]
    content = "".join(f"{json.dumps(each)}\n" for each in records).encode()
    if name == "x.json":
        content = json.dumps(records, indent=2)
    elif name == "x.parquet":
        pytest.importorskip("pandas").DataFrame(records).to_parquet(tmp_path / name)
        content = (tmp_path / name).read_bytes()
    content = gzip.compress(content) if name.endswith(".gz") else content
    assert read(name, content) == [("a", "m.x", 1, None, T), ("b", "m.x", 2, None, T + 1)]


def test_line_protocol_file(read):
    text = f'# export\ncpu,host=a idle=9i,note="a,\nb" {T}000000\nnonsense\n'
    assert read("x.lp", text) == [
        ("cpu,host=a", "idle", 9, None, T),
        ("cpu,host=a", "note", None, "a,\nb", T),
    ]
    assert "x.lp:4" in read.said


@pytest.mark.parametrize("is_durable", [False, True])
def test_order_of_rows_does_not_matter_to_what_goes_by_time(read, tmp_path, is_durable):
    text = "ts,x\n" + "".join(f"{T + n * HOUR},{n}\n" for n in (50, 1, 99, 0))
    query = (
        "SELECT value, LAG(value) OVER (PARTITION BY device) AS previous FROM signals EMIT CHANGES;"
    )
    options = ["--data", tmp_path / "data"] * is_durable
    assert read("x.csv", text, *options, query=query) == [(0, None), (1, 0), (50, 1), (99, 50)]
    assert "today's clock" not in read.said


def test_growing_file_is_read_on_from_its_offset(read, tmp_path):
    text = f"ts,x,y\n{T},1,2\n"
    assert len(read("x.csv", text, "--data", tmp_path / "data")) == 2
    rows = read("x.csv", f"{text}{T + 1},3,4\n", "--data", tmp_path / "data")
    assert [row[2] for row in rows] == [3, 4]
