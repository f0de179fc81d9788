"""Exports as loggers, meters and spreadsheets write them give the clean file's rows."""

import json
import random
import re
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

import tailrace
from tailrace.cli.main import main
from tailrace.formats.json_paths import records_at

FIRST, SECOND = (int(datetime(2026, 3, 14, h, tzinfo=UTC).timestamp()) * 1000 for h in (11, 18))
CLEAN = [(FIRST, 1.5), (SECOND, 2.5)]
A, B = "2026-03-14 11:00:00", "2026-03-14 18:00:00"
SELECT = "SELECT ROWTIME AS t, v FROM r EMIT CHANGES;"

EXPORTS = {
    "date and time": "v;Datum;Zeit\n1,5;14.03.2026;11:00\n2,5;14.03.2026;18:00\n",
    "afternoon": "Date,Time,v\n3/14/2026,11:00:00 AM,1.5\n3/14/2026,6:00:00 PM,2.5\n",
    "parts": "#YY MM DD hh mm v\n#yr mo dy hr mn m/s\n2026 03 14 11 00 1.5\n2026 03 14 18 00 2.5\n",
    "compact date and hour": "YYYYMMDD,HH,v\n20260314,11,1.5\n20260314,18,2.5\n",
    "compact": "date,v\n2026031411,1.5\n2026031418,2.5\n",
    "zone column": "time,tz,v\n2026-03-14 06:00,EST,1.5\n2026-03-14 14:00,EDT,2.5\n",
    "AM or PM apart": "Date,Time,AM/PM,v\n3/14/2026,11:00,AM,1.5\n3/14/2026,06:00,PM,2.5\n",
    "AM or PM after ISO": "ts,v,half\n2026-03-14 11:00:00,1.5,AM\n2026-03-14 06:00:00,2.5,PM\n",
    "AM or PM after parts": "year,month,day,hour,p,v\n2026,3,14,11,AM,1.5\n2026,3,14,6,PM,2.5\n",
    "offset column": "Date,Time,v,UTC offset\n2026-03-14,12:00,1.5,+0100\n"
    "2026-03-14,20:00,2.5,+0200\n",
    "offset after ISO": "ts,o,v\n2026-03-14 06:00,-05:00,1.5\n2026-03-14 14:00,-04:00,2.5\n",
    "region column": "ts,timezone,v\n2026-03-14 20:00,Asia/Tokyo,1.5\n"
    "2026-03-15 03:00,Asia/Tokyo,2.5\n",
    "region above": "# zone: Europe/Berlin\nts,v\n2026-03-14 12:00,1.5\n2026-03-14 19:00,2.5\n",
    "German zone": "Zeit (MEZ/MESZ);v\n14.03.2026 12:00;1,5\n14.03.2026 19:00;2,5\n",
    "spans": "Datum;Intervall;v\n14.03.2026;11:00 - 11:15;1,5\n14.03.2026;18:00 - 18:15;2,5\n",
    "serial numbers above": "sep=;\n;SN: 21;SN: 21\n;21;21\n;Yield;Power\n"
    "dd.MM.yyyy HH:mm;kWh;v\n14.03.2026 11:00;7,25;1,5\n14.03.2026 18:00;8,25;2,5\n",
    "unnamed time": f",v\n{A},1.5\n{B},2.5\n",
    "unnamed seconds": f",v\n{FIRST // 1000},1.5\n{SECOND // 1000},2.5\n",
    "offset in the name": "Time (UTC-5),v\n2026-03-14 06:00:00,1.5\n2026-03-14 13:00:00,2.5\n",
    "offset in the units": "ts,v\nCET,kW\n2026-03-14 12:00,1.5\n2026-03-14 19:00,2.5\n",
    "offset in the title": "Zone: GMT+1\nts,v\n2026-03-14 12:00,1.5\n2026-03-14 19:00,2.5\n",
    "order in the name": "Date (dd/mm/yy),time,v\n14/03/26,11:00,1.5\n14/03/26,18:00,2.5\n",
    "points in the clock": "ts;v\n14.3.2026 11.00.00;1,5\n14.3.2026 18.00.00;2,5\n",
    "two spaces": "ts,v\n14/03/2026  11:00:00,1.5\n14/03/2026 18:00:00,2.5\n",
    "two spaces in ISO": "ts,v\n2026-03-14  11:00:00,1.5\n2026-03-14  18:00:00,2.5\n",
    "serials": "Time,v\n46095.45833,1.5\n46095.75,2.5\n",
    "serials of date and time": "Date,Time,v\n46095,0.458333,1.5\n46095,0.75,2.5\n",
    "no time once": f"ts,v\n{A},1.5\n,7\n{B},2.5\n",
    "1961": f"ts,v\n1961-01-01 00:00:00,7\n{A},1.5\n{B},2.5\n",
    "no valid time once": f"ts,v\n{A},1.5\n0000-00-00 00:00:00,7\n{B},2.5\n",
    "title as wide": f"TOA5,Site,CR6\nTIMESTAMP,RECORD,v\nTS,RN,V\n,,Avg\n{A},0,1.5\n{B},1,2.5\n",
    "settings above": f"Serial,1234\nInterval,60\n\nts,v\n{A},1.5\n{B},2.5\n",
    "many comments": "# v is a voltage, in V\n" * 300 + f"ts,v\n{A},1.5\n# new battery\n{B},2.5\n",
    "header also in a comment": f"# ts,v\nts,v\n{A},1.5\n{B},2.5\n",
    "header as a comment": "The v is given as a voltage in V, mV, kV, or MV\n"
    f"# ts,v,a,b\n{A},1.5,1,1\n{B},2.5,1,1\n",
    "row names saved again": f"ts,v,\n1,{A},1.5\n2,{B},2.5\n",
    "time beside its parts": ",Year,Month,Day,Hour,v\n2026-03-14 04:00-07:00,2026,3,14,4,1.5\n"
    "2026-03-14 11:00-07:00,2026,3,14,11,2.5\n",
    "sep": f"sep=|\nts|v\n{A}|1.5\n{B}|2.5\n",
    "footer": f"ts,v\n{A},1.5\n{B},2.5\n\nTotal,4.0\nMaximum,2.5\nExported by a meter\n",
    "row names": f'"ts","v"\n"1","{A}",1.5\n"2","{B}",2.5\n',
    "time as row name": f"v,u\n{A},1.5,7\n{B},2.5,7\n",
    "unnamed last cell": f"ts,v\n{A},1.5,3\n{B},2.5,9\n",
    "repeated name": f"ts,v,v,v_2\n{A},1.5,7,8\n{B},2.5,7,8\n",
    "numbers as names": f"time,10,20,v\n{A},1,2,1.5\n{B},1,2,2.5\n",
    "aligned": f"ts                     v\n-------------------  ---\n{A}  1.5\n{B}  2.5\n",
    "aligned words": f"Read at              Place    v\n{A}  hall b   1.5\n{B}  yard     2.5\n",
    "tabs and commas": f"ts\tv\n{A}\t1,5\n{B}\t2,5\n",
    "quoted commas": f'ts,v\n{A},"1,5"\n{B},"2,5"\n',
    "padded numbers": f"ts,v\n{A},+01.5\n{B},+02.5\n",
}


@pytest.fixture
def call(tmp_path, capfd, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(*arguments, status=0):
        code, said = main(list(arguments)), capfd.readouterr()
        assert code == status, said
        return said

    return call


@pytest.fixture
def run(tmp_path, call):
    def run(sql, content, *options, name="a.csv", status=0):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        (tmp_path / "q.sql").write_text(sql)
        said = call("run", "q.sql", "--input", name, *options, status=status)
        rows = [tuple(json.loads(line).values()) for line in said.out.splitlines()]
        return SimpleNamespace(rows=rows, err=said.err)

    return run


@pytest.fixture
def inferred(tmp_path, call, run):
    def inferred(content, *options, name="a.csv", select=SELECT, arguments=()):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        stream = call("infer", name, "--name", "r", *options).out
        done = run(stream + select, content, *arguments, name=name)
        done.stream = stream
        return done

    return inferred


def stream(columns, properties=""):
    return f"CREATE STREAM r ({columns}) WITH (kafka_topic='r', value_format='JSON'{properties});"


@pytest.mark.parametrize("kind", EXPORTS)
def test_export_gives_the_clean_rows_however_it_was_saved(kind, inferred):
    windows = EXPORTS[kind].replace("\n", "\r\n")
    for content in (EXPORTS[kind], windows.encode("utf-8-sig"), windows.encode("utf-16")):
        done = inferred(content)
        assert done.rows == CLEAN, done.stream
        assert ("Skipped" in done.err) == ("are skipped" in done.stream), done


@pytest.mark.parametrize("kind", ["title as wide", "footer", "aligned", "serials", "row names"])
def test_export_gives_the_same_rows_in_a_data_folder(kind, inferred):
    select = "CREATE STREAM o AS SELECT ROWTIME AS t, v FROM r;"
    done = inferred(EXPORTS[kind], select=select, arguments=["--data", "d"])
    assert (done.rows, done.err) == (CLEAN, "")


def test_file_with_no_header_is_read_by_position(inferred, run):
    text = f"Logger 7\n{A};1,5\n{B};2,5\n"
    assert inferred(text, select=SELECT.replace(" v ", " column_2 ")).rows == CLEAN
    sql, text = stream("ts TIMESTAMP, v DOUBLE", ", timestamp='ts'") + SELECT, f"{A},1.5\n{B},2.5\n"
    assert "FILE_HEADER=FALSE" in run(sql, text, status=1).err
    assert run(sql.replace("'ts'", "'ts', file_header=false"), text).rows == CLEAN
    for each in (text, f"v,ts\n1.5,{A}\n2.5,{B}\n"):
        assert run(sql.replace("JSON", "DELIMITED"), each).rows == CLEAN
    assert '"when"' in run(sql.replace("JSON", "DELIMITED"), f"when,w\n{text}", status=1).err


@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        ("repeated name", "v_3"),
        ("row names", "ROW_NAMES"),
        ("unnamed time", "column_1"),
        ("tabs and commas", "DECIMAL_MARK"),
    ],
)
def test_written_stream_that_lacks_a_property_is_told_which(kind, cause, run):
    sql = stream("ts TIMESTAMP, v DOUBLE", ", timestamp='ts'") + SELECT
    assert cause in run(sql, EXPORTS[kind], status=1).err


def test_date_that_may_lack_its_clock_is_completed_or_doubted(inferred):
    text = "".join(f"7 20260314 {clock} 1.5\n" for clock in ("1100", "1100", "1800"))
    done = inferred(text, select=SELECT.replace(", v ", " "))
    assert done.rows == [(FIRST,), (FIRST,), (SECOND,)]
    assert "no time of day" in inferred("day,slot,v\n" + "2026-03-14,7,1.5\n" * 3).stream


def test_skip_lines_never_costs_a_record(run):
    sql = stream("ts TIMESTAMP, v DOUBLE", ", timestamp='ts', skip_lines=2") + SELECT
    for units in ("", "UTC,V\n", "UTC,V\n,Avg\n"):
        done = run(sql, f"ts,v\n{units}{A},1.5\n{B},2.5\n")
        assert (done.rows, done.err) == (CLEAN, "")


def test_quoted_field_keeps_its_line_breaks_and_comment_signs(run):
    sql = stream("a STRING, b STRING", ", skip_prefixes='#'") + "SELECT * FROM r EMIT CHANGES;"
    assert run(sql, 'a,b\r\n#,note\r\nx,"1\r\n#2\n3"\r\ny,z\r\n').rows == [
        ("x", "1\r\n#2\n3"),
        ("y", "z"),
    ]


@pytest.mark.parametrize("indent", [None, 2])
def test_records_are_found_inside_a_document(indent, inferred, run):
    readings = [{"ts": A, "v": "1.5", "tags": [{"k": 1}] * 3}, {"ts": B, "v": "2.5", "tags": []}]
    text = json.dumps({"links": [{"to": "]"}], "site": {"data": readings}}, indent=indent)
    assert inferred(text, name="a.json").rows == CLEAN
    lists = json.dumps([readings[:1], readings[1:]], indent=indent)
    assert inferred(lists, name="a.json").rows == CLEAN
    sql = stream("ts TIMESTAMP, v DOUBLE") + SELECT
    assert "RECORDS_AT" in run(sql, text, name="a.json", status=1).err
    sql = stream("ts TIMESTAMP, v DOUBLE", ", records_at='data'") + SELECT
    assert "no array at data" in run(sql, text, name="a.json", status=1).err


@pytest.mark.parametrize("seed", range(10))
def test_nested_records_do_not_depend_on_where_the_text_is_cut(seed):
    rng = random.Random(seed)
    records = [{"a": [{"b": '"]\\'}], "n": n} for n in range(3)]
    document = {
        "b": [1],
        "x": 'a"[',
        "a": [{"c": {"b": [2]}, "b": records}],
        "z": {"a": {"b": [3]}},
    }
    text = json.dumps(document, indent=1).encode()
    cuts = [0, *sorted(rng.sample(range(1, len(text)), 40)), len(text)]
    kept = b"".join(records_at(map(text.__getitem__, map(slice, cuts, cuts[1:])), ["A", "b"]))
    assert json.loads(kept) == records and kept.count(b"\n") == text.count(b"\n")


@pytest.mark.parametrize("mark", ["NA", "null", "\\N", "nan", "unavailable", "--", "-9999", "Err"])
@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_missing_reading_costs_neither_its_row_nor_the_type(mark, name, inferred):
    values = ["1.5", mark, "2.5", "3", "4"]
    lines = [json.dumps({"n": n, "v": v}) for n, v in enumerate(values)]
    if name == "a.csv":
        lines = ["n,v", *(f"{n},{v}" for n, v in enumerate(values))]
    done = inferred("\n".join(lines), name=name, select="SELECT v FROM r EMIT CHANGES;")
    assert done.rows == [(1.5,), (None,), (2.5,), (3,), (4,)]
    assert "read as NULL 1 time" in done.err and mark.lower().strip("\\") in done.err.lower()


@pytest.mark.parametrize("type_", ["INT", "DOUBLE", "DECIMAL(6, 1)"])
def test_own_marks_hold_for_every_number_and_no_text(type_):
    with tailrace.connect() as db:
        db.execute(stream(f"v {type_}, a ARRAY<{type_}>, s STRING", ", null_values='-999, off'"))
        rows = db.subscribe("SELECT * FROM r EMIT CHANGES")
        db.insert("r", [{"v": -999.0, "a": [1, "OFF"], "s": "-999"}] * 50)
        db.insert("r", b'{"v": -999, "a": [1, -999], "s": "-999"}\n' * 50)
        assert list(rows.poll()) == [{"V": None, "A": [1, None], "S": "-999"}] * 100


def test_number_among_others_of_its_size_is_no_mark(inferred):
    done = inferred("n,v\n1,-999\n2,-1200\n3,-850\n", select="SELECT v FROM r EMIT CHANGES;")
    assert done.rows == [(-999,), (-1200,), (-850,)]


def readings(values, separator=","):
    return f"n{separator}v\n" + "".join(f"{n % 7}{separator}{v}\n" for n, v in enumerate(values))


@pytest.mark.parametrize(
    ("mark", "others"),
    [(-9999, [-3970, 5765]), (65535, [1, 90]), (-32768, [-400, 9]), (6553.5, [2.5, 80])],
)
def test_number_far_from_the_others_is_a_mark(mark, others, inferred):
    done = inferred(readings([mark, *others * 3]), select="SELECT v FROM r EMIT CHANGES;")
    assert done.rows == [(None,), *zip(others * 3)]


@pytest.mark.parametrize(("mark", "other"), [(-9999, -8000), (65535, 40000)])
def test_number_that_may_be_a_mark_is_kept_and_named(mark, other, inferred):
    done = inferred(readings([mark, *[other] * 5]), select="SELECT v FROM r EMIT CHANGES;")
    assert done.rows[0] == (mark,) and f"v holds {mark}, which" in done.stream


@pytest.mark.parametrize(("late", "value"), [(-9999, None), ("Err", None), (1.5, 1.5)])
@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_value_that_first_comes_late_is_seen(late, value, name, inferred):
    values = [-1000] * 10_100 + [late, -1000]
    lines = "".join(json.dumps({"v": v}) + "\n" for v in values)
    text = readings(values) if name == "a.csv" else lines
    done = inferred(text, name=name, select="SELECT v FROM r EMIT CHANGES;")
    assert done.rows[10_099:] == [(-1000,), (value,), (-1000,)]


@pytest.mark.parametrize(
    ("cells", "separator", "values"),
    [
        (["1.449", "966", "1.240"], ";", [1449, 966, 1240]),
        (['"1,449"', "966", '"1,240"'], ",", [1449, 966, 1240]),
        (["1.449", "2.000.001"], ";", [1449, 2000001]),
        ([*["1.240"] * 5, "999", "5"], ";", [*[1240] * 5, 999, 5]),
        (["1.449", "966", "1.24"], ";", [1.449, 966, 1.24]),
        (["1.449", "966"], ";", ["1.449", "966"]),
    ],
)
def test_thousands_are_read_where_the_column_settles_it(cells, separator, values, inferred):
    done = inferred(readings(cells, separator), select="SELECT v FROM r EMIT CHANGES;")
    assert done.rows == list(zip(values))


def test_numbers_with_a_unit_are_given_the_cast_that_reads_them(inferred):
    text = readings(["12,3 kW", "7 kW"], ";")
    cast = re.search(r"CAST.*DOUBLE\)", inferred(text).stream)[0].replace("column", "v")
    assert inferred(text, select=f"SELECT {cast} FROM r EMIT CHANGES;").rows == [(12.3,), (7,)]
    assert "several units" in inferred(readings(["900 W", "1.2 kW"])).stream


def test_clock_as_a_number_has_lost_its_zeros(inferred):
    minutes = {0: 0, 15: 15, 100: 60, 915: 555, 1815: 1095}
    text = "Date,HHMM,v\n" + "".join(f"2026-03-14,{clock},1\n" for clock in minutes)
    assert inferred(text).rows == [(FIRST + (m - 660) * 60_000, 1) for m in minutes.values()]


def test_end_of_a_span_is_not_taken_for_an_offset(inferred):
    text = "Date,Time,v\n" + "".join(f"2026-03-14,0{h}:00-0{h + 1}:00,1\n" for h in range(4))
    stream = inferred(text).stream
    assert "Time holds spans" in stream and "timestamp='Date')" in stream


@pytest.mark.parametrize(
    ("name", "clocks", "remarks"),
    [
        ("ts", "01:00 02:00 03:00", {"taken as UTC"}),
        ("ts", "01:00 02:00 02:00 03:00", {"taken as UTC", "comes twice"}),
        ("ts", "01:00 01:00 02:00 02:00 03:00 03:00", {"taken as UTC"}),
        ("ts (CET)", "01:00 02:00 03:00", {"no summer time"}),
        ("ts (CET/CEST)", "01:00 02:00 02:00 03:00", set()),
        ("ts (UTC)", "01:00 02:00 03:00", set()),
        ("ts", "01:00Z 02:00+01:00", set()),
    ],
)
def test_doubts_about_the_zone_are_said(name, clocks, remarks, call, tmp_path):
    rows = "".join(f"2025-10-26 {clock},1\n" for clock in clocks.split())
    (tmp_path / "a.csv").write_text(f"{name},v\n{rows}")
    said = call("infer", "a.csv").err
    assert set(re.findall("taken as UTC|comes twice|no summer time", said)) == remarks


@pytest.mark.parametrize("columns", ["`P`", "`P`, `p`"])
def test_field_of_one_column_is_never_that_of_another(columns, run):
    sql = stream("`p` INT, `P` INT") + f"SELECT {columns} FROM r EMIT CHANGES;"
    done = run(sql, '{"p": 1, "P": 2}\n{"p": 3}\n' * 100, name="a.jsonl")
    assert [row[0] for row in done.rows] == [2, None] * 100
    assert "no column P" in run(sql, "p\n1\n", status=1).err


@pytest.mark.parametrize("options", [(), ("--workers", "2"), ("--data", "d")])
def test_column_that_no_record_has_is_named(options, run):
    sql = stream("n INT, temp INT, rare INT, empty INT, s STRUCT<x INT>")
    sql += "CREATE STREAM o AS SELECT n, temp, rare, empty, s->x FROM r;"
    text = '{"n": 1, "temperature": 2, "empty": null, "s": {"x": 1}}\n' * 3000 + '{"rare": 1}\n'
    said = run(sql, text, *options, name="a.jsonl").err
    assert "has TEMP, which" in said and '"temperature"' in said and said.count("warning") == 1


def test_column_that_a_data_frame_lacks_is_named():
    pandas = pytest.importorskip("pandas")
    with tailrace.connect() as db:
        db.execute(stream("temp INT") + "CREATE STREAM o AS SELECT temp FROM r;")
        with pytest.warns(UserWarning, match='TEMP.*"temperature"'):
            db.insert("r", pandas.DataFrame({"temperature": [1]}))


def test_other_encoding_is_named_and_never_guessed(inferred, run, call):
    content = f"ts;T °C\n{A};1,5\n{B};2,5\n".encode("windows-1252")
    select = SELECT.replace(" v ", " `T °C` ")
    said = run(stream("ts TIMESTAMP, `T °C` DOUBLE") + select, content, status=1).err
    assert "not UTF-8" in said and "ENCODING=" in said
    assert "--encoding" in call("infer", "a.csv", status=1).err
    assert inferred(content, "--encoding", "windows-1252", select=select).rows == CLEAN
    assert "no text encoding" in run(stream("v INT", ", encoding='zip'"), "", status=2).err


def test_window_over_a_file_with_no_time_says_so(run):
    sql = stream("ts STRING, v DOUBLE") + "CREATE STREAM p {} AS SELECT ts, v FROM r;"
    sql += "SELECT SUM(v) FROM p WINDOW TUMBLING (SIZE 1 HOUR) GROUP BY 1 EMIT FINAL;"
    assert "R has no time of its own" in run(sql.format(""), f"ts,v\n{A},1\n").err
    assert run(sql.format("WITH (timestamp='ts')"), f"ts,v\n{A},1\n").err == ""


@pytest.mark.parametrize("options", [(), ("--data", "d")])
def test_skipped_record_has_its_file_and_line(options, run):
    sql = stream("ts TIMESTAMP, k STRING, v INT", ", timestamp='ts', deduplicate_by='ts, v'")
    sql += "CREATE STREAM p AS SELECT k, 1 / v AS w FROM r;"
    sql += "CREATE TABLE t AS SELECT k, SUM(w) FROM p"
    sql += " WINDOW TUMBLING (SIZE 1 HOUR, GRACE PERIOD 0 HOURS) GROUP BY k;"
    text = f"ts,k,v\n{B},a,1\n{B},a,x\n,a,2\n{A},a,3\n{B},a,1\n{B},a,0\n{B},,4\n"
    run(sql, text, "--log", "log.jsonl", *options)
    with open("log.jsonl") as log:
        entries = [(each["position"], each["record"]) for each in map(json.loads, log)]
    assert sorted(entries) == [(f"a.csv:{n}", text.split("\n")[n - 1]) for n in range(3, 9)]


@pytest.mark.parametrize("options", [(), ("--data", "d")])
@pytest.mark.parametrize("others", [(), ("--input", "b.csv")])
@pytest.mark.parametrize("source", ["r", "p"])
def test_failure_in_a_bare_query_has_its_file_and_line(source, others, options, run, tmp_path):
    (tmp_path / "b.csv").write_text("ts,v\n1,1\n3,0\n")
    sql = stream("ts BIGINT, v INT", ", timestamp='ts'") + "CREATE STREAM p AS SELECT v FROM r;"
    sql += f"SELECT 1 / v FROM {source} EMIT CHANGES;"
    said = run(sql, "Title\nts,v\n0,1\n\n2,0\n4,1\n", *others, *options).err
    assert "a.csv:5: bad: 1 / V failed" in said and ("b.csv:3: bad" in said) == bool(others)
