"""What `tailrace run` reads and writes, and in which order."""

import gzip
import json
import time

import pytest

READINGS = """
CREATE STREAM readings (dev STRING KEY, ts BIGINT, watts INT)
  WITH (kafka_topic='Meters', value_format='DELIMITED', timestamp='ts');
"""
MACHINES = """
CREATE TABLE machines (dev STRING PRIMARY KEY, hall STRING)
  WITH (kafka_topic='machines', value_format='JSON');
"""
COPY = READINGS + "SELECT dev, watts FROM readings EMIT CHANGES;"
DAY_MS = 86_400_000


def reading(ts, watts=1, dev="a"):
    return {"dev": dev, "ts": ts, "watts": watts}


def sums(options="", emit="FINAL"):
    return f"""{READINGS} CREATE TABLE sums AS SELECT dev, SUM(watts) AS total FROM readings
        WINDOW TUMBLING (SIZE 1 SECOND {options}) GROUP BY dev EMIT {emit};"""


FILES = {
    "in.jsonl": '{"dev": "a", "ts": 1, "watts": 5}\n{"dev": "b", "ts": 2, "watts": 6}\n',
    "in.json": json.dumps([reading(1, 5), reading(2, 6, "b")], indent=2),
    "in.csv": "WATTS,unused,ts,dev\n5,x,1,a\n6,y,2,b\n",
    "in.tsv": "dev\tts\twatts\na\t1\t5\nb\t2\t6\n",
}


@pytest.mark.parametrize("suffix", ["", ".gz"])
@pytest.mark.parametrize("name", FILES)
@pytest.mark.slow
def test_type_of_the_file_decides_how_it_is_read(folder, name, suffix):
    data = FILES[name].encode()
    (folder.path / (name + suffix)).write_bytes(gzip.compress(data) if suffix else data)
    rows = folder.run(COPY, f"--input {name}{suffix}").rows
    assert rows == [{"DEV": "a", "WATTS": 5}, {"DEV": "b", "WATTS": 6}]


def test_csv_header_must_have_the_columns_that_are_read_and_no_others(folder):
    folder.write("in.csv", "dev,ts\na,1\n")
    assert "WATTS" in folder.run(COPY, "--input in.csv", status=1).stderr
    only_dev = READINGS + "SELECT dev FROM readings EMIT CHANGES;"
    assert folder.run(only_dev, "--input in.csv").values == [("a",)]


def test_topic_is_named_in_any_case_and_is_needed_when_there_are_several(folder):
    folder.write("in.jsonl", [reading(1)])
    assert folder.run(MACHINES + COPY, "--input meters=in.jsonl").values == [("a", 1)]
    assert "which topic" in folder.run(MACHINES + COPY, "--input in.jsonl", status=2).stderr
    assert "Did you mean Meters?" in folder.run(COPY, "--input meter=in.jsonl", status=2).stderr


def test_record_without_a_timestamp_column_has_the_time_it_was_read(folder):
    folder.write("in.jsonl", [{"dev": "a"}])
    before_ms = time.time() * 1000 - 1
    script = MACHINES + "SELECT ROWTIME AS t FROM machines EMIT CHANGES;"
    [(time_ms,)] = folder.run(script, "--input in.jsonl").values
    assert before_ms <= time_ms <= time.time() * 1000


def test_queries_start_first_then_come_inserts_then_inputs(folder):
    folder.write("first.sql", READINGS + "INSERT INTO readings VALUES ('sql', 9, 1);")
    folder.write("second.sql", "SELECT dev FROM readings EMIT CHANGES;")
    folder.write("in.jsonl", [reading(1, dev="file")])
    done = folder.call("run first.sql second.sql --input in.jsonl --format csv")
    assert done.stdout.split() == ["DEV", "sql", "file"]


def test_files_of_a_glob_are_merged_by_event_time(folder):
    folder.write("1.jsonl", [reading(2, 2), reading(3, 3)])
    folder.write("2.jsonl", [reading(1, 1), reading(4, 4)])
    assert [row["WATTS"] for row in folder.run(COPY, "--input *.jsonl").rows] == [1, 2, 3, 4]


def test_table_with_no_time_of_its_own_loads_first(folder):
    folder.write("r.jsonl", [reading(1)])
    folder.write("m.csv", "dev,hall\na,north\n")
    join = "SELECT hall FROM readings r JOIN machines m ON r.dev = m.dev EMIT CHANGES;"
    done = folder.run(READINGS + MACHINES + join, "--input meters=r.jsonl --input machines=m.csv")
    assert done.values == [("north",)]


def test_file_in_any_order_gives_the_whole_answer_unless_grace_is_written(folder):
    folder.write("in.jsonl", [reading(0), reading(9 * DAY_MS), reading(1)])
    assert [row["TOTAL"] for row in folder.run(sums(), "--input in.jsonl").rows] == [2, 1]
    done = folder.run(sums(", GRACE PERIOD 1 HOUR"), "--input in.jsonl")
    assert [row["TOTAL"] for row in done.rows] == [1, 1]
    assert "1 late" in done.stderr


@pytest.mark.parametrize(("options", "totals"), [("", [(3,), (4,)]), (", RETENTION 1 DAY", [(4,)])])
def test_pull_query_prints_the_final_state_that_retention_leaves(folder, options, totals):
    folder.write("in.jsonl", [reading(0, 1), reading(1, 2), reading(9 * DAY_MS, 4)])
    script = sums(options, "CHANGES") + "SELECT total FROM sums WHERE dev = 'a';"
    assert folder.run(script, "--input in.jsonl").values == totals


def test_windowed_table_adds_its_bounds_and_a_deletion_is_its_key_and_window(folder):
    folder.write("in.jsonl", [reading(1000), reading(1500)])
    script = f"""{READINGS} CREATE TABLE visits AS SELECT dev, COUNT(*) AS `n` FROM readings
        WINDOW SESSION (1 SECOND) GROUP BY dev;"""
    first = {"DEV": "a", "WINDOWSTART": 1000, "WINDOWEND": 1000}
    assert folder.run(script, "--input in.jsonl").rows == [
        {**first, "n": 1},
        {**first, "$deleted": True},
        {**first, "WINDOWEND": 1500, "n": 2},
    ]


def test_output_without_a_topic_gets_the_last_query(folder):
    folder.write("in.jsonl", [reading(1, 5)])
    script = sums() + "CREATE STREAM doubled AS SELECT dev, watts * 2 AS w FROM readings;"
    done = folder.run(script, "--input in.jsonl --output last.json --output sums=sums.csv.gz")
    assert done.stdout == ""
    assert json.loads(folder.read("last.json")) == [{"DEV": "a", "W": 10}]
    table = gzip.decompress((folder.path / "sums.csv.gz").read_bytes()).decode()
    assert table.split() == [
        "DEV,WINDOWSTART,WINDOWEND,TOTAL",
        "a,1970-01-01T00:00:00.000Z,1970-01-01T00:00:01.000Z,5",
    ]


def test_input_is_never_overwritten(folder):
    folder.write("in.jsonl", FILES["in.jsonl"])
    folder.run(COPY, "--input in.jsonl --output ./in.jsonl", status=2)
    assert folder.read("in.jsonl") == FILES["in.jsonl"]


def test_number_of_workers_does_not_change_the_rows(folder):
    folder.write("in.jsonl", [reading(n * 7 % 5000 + n, n, f"d{n % 9}") for n in range(40_000)])
    script = sums(", GRACE PERIOD 2 SECONDS")
    one, three = (folder.run(script, f"--input in.jsonl --workers {n}") for n in (1, 3))
    assert len(one.values) > 300
    assert sorted(one.values) == sorted(three.values)
    assert one.stderr.splitlines()[-1] == three.stderr.splitlines()[-1]


def test_define_on_the_command_line_wins_over_the_script(folder):
    folder.write("in.jsonl", FILES["in.jsonl"])
    script = READINGS + "DEFINE w = '5'; SELECT dev FROM readings WHERE watts = ${w} EMIT CHANGES;"
    assert folder.run(script, "--input in.jsonl --define w=6").values == [("b",)]


def test_python_functions_are_called_from_sql(folder):
    folder.write("in.jsonl", [reading(1, 1500)])
    folder.write("units.py", "def kw(watts: int) -> float:\n    return watts / 1000\n")
    script = READINGS + "SELECT KW(watts) AS kw FROM readings EMIT CHANGES;"
    assert folder.run(script, "--input in.jsonl --functions units.py").values == [(1.5,)]


def test_print_shows_a_topics_records(folder):
    folder.write("in.jsonl", [reading(n, n) for n in range(9)])
    rows = folder.run(READINGS + "PRINT Meters INTERVAL 3 LIMIT 2;", "--input in.jsonl").rows
    assert rows == [{"ROWTIME": n, "DEV": "a", "TS": n, "WATTS": n} for n in (0, 3)]


def test_listings_never_mix_with_a_querys_rows(folder):
    assert "READINGS" in folder.run(READINGS + "SHOW STREAMS;").stdout
    done = folder.run(COPY + "DESCRIBE readings;")
    assert done.stdout == ""
    assert "BIGINT" in done.stderr
