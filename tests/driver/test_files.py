"""`run --data` over files that grow, move and are replaced."""

import gc
import gzip
import json
import os
import random
import signal
import sqlite3
import time
from zlib import crc32

import pytest
from servers.process import wait_until

import tailrace
from tailrace.cli.main import main
from tailrace.engine.driver.arguments import Arguments
from tailrace.engine.driver.driver import Driver
from tailrace.engine.scripts.runner import ScriptRunner
from tailrace.model.errors import Script
from tailrace.state.database import Database

READINGS = """CREATE STREAM r (dev STRING, ts BIGINT)
  WITH (kafka_topic='r', value_format='JSON', timestamp='ts');"""
COPY = READINGS + "SELECT dev, ts FROM r EMIT CHANGES;"
COUNTS = f"""{READINGS} SELECT dev, WINDOWSTART + 0 AS ts, COUNT(*) AS n FROM r
  WINDOW TUMBLING (SIZE 10 MILLISECONDS) GROUP BY dev EMIT FINAL;"""


def lines(*times, dev="a"):
    return "".join(json.dumps({"dev": dev, "ts": each}) + "\n" for each in times)


def csv(*times):
    return "dev,ts\n" + "".join(f'"a\n,b",{each}\n' for each in times)


def array(*times):
    return json.dumps([{"dev": "a", "ts": each} for each in times], indent=1)


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    """Run the command in this process, and return the times that it prints."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tailrace.cli.run._collect_rarely", gc.enable)

    def run(arguments, script=COPY, status=0):
        (tmp_path / "q.sql").write_text(script)
        ended = main(["run", "q.sql", "--data", "d", *arguments.split()])
        out, run.said = capfd.readouterr()
        assert ended == status, run.said
        run.rows = list(map(json.loads, out.splitlines()))
        return [row.get("TS") for row in run.rows]

    return run


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("in.jsonl", lambda *times: lines(*times).encode()),
        ("in.csv", lambda *times: csv(*times).encode()),
        ("bom.csv", lambda *times: csv(*times).replace("\n", "\r\n").encode("utf-8-sig")),
        ("wide.csv", lambda *times: csv(*times).encode("utf-16")),
        ("in.json", lambda *times: array(*times).encode()),
        ("in.csv.gz", lambda *times: gzip.compress(csv(*times).encode())),
    ],
)
def test_each_run_reads_only_what_was_added(run, tmp_path, name, write):
    done = 0
    for count in (0, 2, 2, 9000, 9001):
        (tmp_path / name).write_bytes(write(*range(count)))
        assert run(f"--input {name}") == list(range(done, count))
        assert run.said == ""
        done = count


@pytest.mark.parametrize(("name", "write"), [("i.jsonl", lines), ("i.csv", csv), ("i.json", array)])
def test_file_that_is_cut_anywhere_loses_and_repeats_nothing(run, tmp_path, name, write):
    text, seen = write(*range(100, 106)), []
    for length in [*range(len("dev,ts\n"), len(text), 5), len(text)]:
        (tmp_path / name).write_text(text[:length])
        seen += run(f"--input {name}")
        assert "bad" not in run.said
    assert seen == list(range(100, 106))


def test_last_line_with_no_break_waits_unless_it_is_plainly_whole(run, tmp_path):
    (tmp_path / "in.csv").write_text("dev,ts\na,1\na,2")
    assert run("--input in.csv") == [1]
    assert "in.csv:3: The last record may be incomplete" in run.said
    (tmp_path / "in.jsonl").write_text(lines(3).strip())
    assert run("--input in.jsonl") == [3]


def test_bad_line_is_logged_once_with_its_number(run, tmp_path):
    for text in (lines(1, 2), lines(1, 2) + "oops\n", lines(1, 2) + "oops\n" + lines(3)):
        (tmp_path / "in.jsonl").write_text(text)
        run("--input in.jsonl --log skips")
    assert json.loads((tmp_path / "skips").read_text())["position"] == "in.jsonl:3"


@pytest.mark.parametrize("times", [(7,), (7, 8), (7, 8, 9)])
def test_replaced_or_truncated_file_is_read_from_its_start(run, tmp_path, times):
    (tmp_path / "in.jsonl").write_text(lines(1, 2))
    run("--input in.jsonl")
    (tmp_path / "in.jsonl").write_text(lines(*times))
    assert run("--input in.jsonl") == list(times)
    assert "replaced or cut short" in run.said


@pytest.mark.parametrize(
    ("given", "old"),
    [("log*", "log.1"), ("log*", "log.1.gz"), ("log", "log.1"), ("log", "log-20260302.gz")],
)
def test_rest_of_a_rotated_file_is_read_under_its_new_name(run, tmp_path, given, old):
    (tmp_path / "log").write_text(lines(1, 2))
    run(f"--input {given}")
    pack = gzip.compress if old.endswith(".gz") else bytes
    (tmp_path / old).write_bytes(pack(lines(1, 2, 3).encode()))
    (tmp_path / "log").write_text(lines(4))
    assert run(f"--input {given}") == [3, 4]
    assert f"{old} was read as" in run.said
    assert (run(f"--input {given}"), run.said) == ([], "")


def test_file_that_may_be_a_later_rotation_is_named_and_not_read(run, tmp_path):
    (tmp_path / "log").write_text(lines(1))
    run("--input log")
    for name, times in ("log.2", (1, 2)), ("log.1", (3,)), ("log", (4,)):
        (tmp_path / name).write_text(lines(*times))
    assert run("--input log") == [2, 4]
    assert "log.1 may be" in run.said
    assert run("--input log*") == [3]


def test_second_file_with_the_same_text_is_read(run, tmp_path):
    for name in ("a.jsonl", "b.jsonl"):
        (tmp_path / name).write_text(lines(1))
        assert run("--input *.jsonl") == [1]


def test_many_files_are_merged_by_time_in_every_run(run, tmp_path):
    for count in (2, 4):
        for n in range(20):
            (tmp_path / f"{n}.jsonl").write_text(lines(*range(n, 20 * count, 20)))
        assert run("--input *.jsonl") == list(range(20 * count - 40, 20 * count))


def test_end_of_input_closes_nothing_and_state_lasts(run, tmp_path):
    (tmp_path / "in.jsonl").write_text(lines(1, 2))
    assert run("--input in.jsonl", COUNTS) == []
    (tmp_path / "in.jsonl").write_text(lines(1, 2, 3, 10))
    run("--input in.jsonl", COUNTS)
    assert run.rows == [{"DEV": "a", "TS": 0, "N": 3}]


def test_bare_query_shows_the_scripts_inserts_and_its_deletions(run):
    script = f"""{READINGS} INSERT INTO r VALUES ('a', 1); INSERT INTO r VALUES ('a', 2);
        SELECT COUNT(*) AS n, dev FROM r GROUP BY dev HAVING COUNT(*) < 2 EMIT CHANGES;"""
    run("", script)
    assert run.rows == [{"N": 1, "DEV": "a"}, {"DEV": "a", "$deleted": True}]
    assert run("", script) == []


def test_pull_query_reads_the_stored_table(run, tmp_path):
    (tmp_path / "in.jsonl").write_text(lines(1, 2))
    run(
        "--input in.jsonl",
        READINGS + "CREATE TABLE t AS SELECT dev, MAX(ts) ts FROM r GROUP BY dev;",
    )
    assert run("", "SELECT * FROM t;") == [2]


def read_output(path):
    data = path.read_bytes()
    text = (gzip.decompress(data) if path.suffix == ".gz" else data).decode()
    if ".csv" in path.name:
        heading, *rows = text.splitlines()
        assert heading.startswith("DEV,TS")
        return [int(row.split(",")[1]) for row in rows]
    rows = json.loads(text) if path.suffix == ".json" else map(json.loads, text.splitlines())
    return [row["TS"] for row in rows]


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv", "out.json", "out.csv.gz"])
def test_output_file_is_continued_and_whole_after_each_run(run, tmp_path, name):
    for count in (0, 0, 2, 2, 5):
        (tmp_path / "in.jsonl").write_text(lines(*range(count)))
        run(f"--input in.jsonl --output {name}")
        assert (read_output(tmp_path / name), run.said) == (list(range(count)), "")


@pytest.mark.parametrize("change", [lambda t: t + "mine\n", lambda t: t[:-3], str.lower])
def test_output_that_someone_changed_is_left_alone(run, tmp_path, change):
    (tmp_path / "in.jsonl").write_text(lines(1, 2))
    run("--input in.jsonl --output out.csv")
    (tmp_path / "out.csv").write_text(text := change((tmp_path / "out.csv").read_text()))
    run("--input in.jsonl --output out.csv", status=1)
    assert "has been changed" in run.said
    assert (tmp_path / "out.csv").read_text() == text


def test_output_that_was_moved_away_starts_anew(run, tmp_path):
    for times in ((1,), (1, 2)):
        (tmp_path / "out.csv").unlink(missing_ok=True)
        (tmp_path / "in.jsonl").write_text(lines(*times))
        run("--input in.jsonl --output out.csv")
    assert read_output(tmp_path / "out.csv") == [2]
    assert "gone or empty" in run.said


def test_csv_is_not_continued_with_other_columns(run, tmp_path):
    (tmp_path / "in.jsonl").write_text(lines(1))
    run("--input in.jsonl --output out.csv")
    run("--input in.jsonl --output out.csv", COUNTS, status=1)
    assert "other columns" in run.said


def test_failing_query_stops_alone_and_no_row_is_read_twice(run, tmp_path):
    (tmp_path / "f.py").write_text(
        "class odd:\n"
        "    def init(self): return 0\n"
        "    def add(self, state, v: int): return object()\n"
        "    def merge(self, a, b): return a\n"
        "    def result(self, state) -> int: return 0\n"
    )
    (tmp_path / "in.jsonl").write_text(lines(1, 2))
    script = COPY.replace(
        "SELECT", "CREATE TABLE t AS SELECT dev, odd(ts) o FROM r GROUP BY dev; SELECT"
    )
    assert run("--input in.jsonl --functions f.py", script) == [1, 2]
    assert "has stopped" in run.said


@pytest.mark.parametrize("name", ["out.json", "out.csv"])
@pytest.mark.slow
def test_crash_at_any_commit_leaves_each_row_once(run, tmp_path, monkeypatch, name):
    parts = (lines(*range(start, start + 1000, 2)) for start in range(0, 9000, 1000))
    (tmp_path / "a.jsonl").write_text("oops\n".join(parts))
    (tmp_path / "b.csv").write_text(csv(*range(1, 9000, 2)))
    monkeypatch.setattr("tailrace.connectors.file.resumed_source._COMMIT_EVERY_SECONDS", 0)
    commit, arguments = Database.commit, f"--input a.jsonl --input b.csv --output {name}"
    script = COPY.replace("dev, ts FROM", "'a' AS dev, ts FROM")
    for allowed in range(0, 40, 2):
        left = iter(range(allowed))

        def crash(database, left=left):
            if next(left, None) is None:
                raise sqlite3.OperationalError("the power is off")
            commit(database)

        (tmp_path / "q.sql").write_text(script)
        monkeypatch.setattr(Database, "commit", crash)
        main(["run", "q.sql", "--data", f"d{allowed}", *arguments.split()])
        monkeypatch.setattr(Database, "commit", commit)
        run(f"{arguments} --data d{allowed}", script)
        assert read_output(tmp_path / name) == list(range(9000))
        (tmp_path / name).unlink()


@pytest.mark.parametrize("name", ["out.json", "out.csv.gz"])
@pytest.mark.slow
def test_kills_leave_each_result_once(folder, name):
    count, chance, out = 240_000, random.Random(name), folder.path / name
    for part in range(3):
        folder.write(f"{part}.in", lines(*range(part, count, 3)))
    arguments = f"--data d --input *.in --output {name}"
    for _ in range(4):
        size = out.stat().st_size if out.exists() else 0
        process = folder.start(COUNTS, arguments)
        wait_until(
            lambda p=process, s=size: p.poll() == 0 or (out.exists() and out.stat().st_size > s)
        )
        time.sleep(chance.random() / 100)
        process.kill()
        process.wait()
    assert "late" not in folder.run(COUNTS, arguments).stderr
    assert read_output(out) == list(range(0, count - 10, 10))


@pytest.mark.parametrize("data", ["", "--data d"])
@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 0), (signal.SIGINT, 130)])
def test_signal_leaves_outputs_whole_and_closes_no_window(folder, data, number, status):
    process, out = (
        folder.start(COUNTS, f"--input - --output out.json {data}"),
        folder.path / "out.json",
    )
    process.stdin.write(lines(1, 10, 2).encode())
    wait_until(lambda: out.exists() and out.stat().st_size)
    process.send_signal(number)
    assert process.wait(60) == status
    assert read_output(out) == [0]
    assert b"Skipped 1 record: 1 late." in process.stderr.read()


def test_limit_ends_a_durable_run_whose_input_stays_open(folder):
    process = folder.start(COPY.replace("CHANGES", "CHANGES LIMIT 1"), "--input - --data d")
    process.stdin.write(lines(1, 2).encode())
    assert process.wait(60) == 0
    assert json.loads(process.stdout.read())["TS"] == 1


def test_output_that_nobody_reads_does_not_stall_intake(tmp_path):
    (tmp_path / "in.jsonl").write_text(lines(*range(20_000)))
    os.mkfifo(pipe := tmp_path / "pipe")
    with tailrace.connect(tmp_path / "d") as db:
        (runner := ScriptRunner(db.engine)).define([Script("q", COPY)], {})
        arguments = Arguments([str(tmp_path / "in.jsonl")], [str(pipe)])
        with Driver(db.engine, runner, arguments) as driver:
            driver.read()
            assert len(db.query("SELECT ts FROM r")) == 20_000
            with pipe.open() as file:
                assert [json.loads(file.readline())["TS"] for _ in range(20_000)][-1] == 19_999


def test_files_with_the_same_crc32_are_told_apart(run, tmp_path):
    assert crc32(b"buckeroo") == crc32(b"plumless")
    for dev in ("buckeroo", "plumless"):
        (tmp_path / "new").write_text(lines(1, dev=dev))
        (tmp_path / "new").replace(tmp_path / "in.jsonl")
        run("--input in.jsonl --output out.csv")
    written = (tmp_path / "out.csv").read_text()
    assert written.split() == ["DEV,TS", "buckeroo,1", "plumless,1"]
    (tmp_path / "out.csv").write_text(written.replace("buckeroo", "plumless"))
    run("--input in.jsonl --output out.csv", status=1)
    assert "has been changed" in run.said


def test_files_that_format_1_knew_by_their_crc32_go_on(run, tmp_path, monkeypatch):
    (tmp_path / "in.jsonl").write_text(lines(1))
    with monkeypatch.context() as format_1:
        format_1.setattr("tailrace.connectors.file.checked_sink.digest", crc32)
        format_1.setattr("tailrace.connectors.file.resumed_file.digest", crc32)
        run("--input in.jsonl --output out.csv")
    for times in ((1, 2), (1, 2, 3)):
        (tmp_path / "in.jsonl").write_text(lines(*times))
        run("--input in.jsonl --output out.csv")
        assert read_output(tmp_path / "out.csv") == list(times)
