"""A table's file, under `--data` and `serve`, is compared with the table whole."""

import json
import random
import sqlite3

import pytest
from driver.test_files import run  # noqa: F401
from servers.process import wait_until

import tailrace
from tailrace.cli.main import main
from tailrace.state.database import Database

TABLE = """CREATE TABLE limits (dev STRING PRIMARY KEY, most INT, ts BIGINT)
  WITH (kafka_topic='limits', value_format='JSON'{0});"""
JOIN = f"""{TABLE} CREATE STREAM r (dev STRING, ts BIGINT)
  WITH (kafka_topic='r', value_format='JSON'{{0}});
  CREATE STREAM joined AS SELECT r.dev AS dev, most
  FROM r LEFT JOIN limits ON r.dev = limits.dev;"""
CHANGES = TABLE.format("") + "SELECT dev, most FROM limits EMIT CHANGES;"
TIMED = ", timestamp='ts'"


@pytest.fixture
def changes(run, tmp_path):  # noqa: F811
    """Write some files, and return the changes that a run over all of them makes to the table."""

    def changes(script=CHANGES, status=0, **files):
        for name, rows in files.items():
            (tmp_path / f"{name}.csv").write_text("\n".join(["dev,most", *rows.split()]))
        run("--input *.csv", script.replace(", ts BIGINT", ""), status)
        changes.said = run.said
        return " ".join(f"{row['DEV']},{row.get('MOST', 'gone')}" for row in run.rows)

    return changes


@pytest.mark.parametrize("time", ["", TIMED])
def test_join_follows_a_row_that_is_edited_and_then_deleted(run, tmp_path, time):  # noqa: F811
    found = []
    for number, row in enumerate(["press,50,1\n", "press,90,1\n", ""]):
        # The row is in the middle of a long file, and its edit keeps the length.
        others = [f"other{n},1,1\n" for n in range(2000)]
        text = "".join(["dev,most,ts\n", *others[:1000], row, *others[1000:]])
        (tmp_path / "limits.csv").write_text(text)
        (tmp_path / f"r{number}.jsonl").write_text(f'{{"dev": "press", "ts": {10 + number}}}\n')
        run(f"--input r=r{number}.jsonl --input limits=limits.csv", JOIN.format(time))
        found += [row["MOST"] for row in run.rows]
    assert found == [50, 90, None]


def test_server_compares_the_file_at_each_start(start_server, tmp_path):
    (tmp_path / "q.sql").write_text(JOIN.replace("TABLE", "SOURCE TABLE").format(""))
    (path := tmp_path / "limits.csv").write_text("dev,most,ts\npress,50,\n")
    server = start_server(tmp_path / "q.sql", "--input", f"limits={path}")
    for rows, next_text in [([[50]], "press,90,\n"), ([[90]], ""), ([], "")]:
        wait_until(lambda rows=rows: server.rows("SELECT most FROM limits;") == rows)
        server.insert("r", [{"dev": "press"}])
        server.kill()
        path.write_text(f"dev,most,ts\n{next_text}")
        server.start()
    assert server.rows("SELECT most FROM joined;") == [[50], [90], [None]]


def test_only_what_differs_is_written(changes):
    assert changes(a="x,1 y,2 z,3") == "x,1 y,2 z,3"
    assert changes() == changes(a="z,3 y,2 x,1") == ""
    assert changes(a="w,0 x,1 y,5") == "z,gone w,0 y,5"
    assert changes(a="") == "x,gone w,gone y,gone"


def test_file_of_changes_gives_all_of_them_and_then_only_the_new(changes):
    assert changes(a="x,1 x,2 y,1") == "x,1 x,2 y,1"
    assert changes(a="x,1 x,2 y,1 x,3 x,4") == "x,3 x,4"


def test_deletion_in_the_file_is_given_once(run, tmp_path):  # noqa: F811
    rows = [{"dev": "x", "most": 1}, {"dev": "x", "$deleted": True}, {"dev": "y", "most": 2}]
    for count, expected in [(2, ["x", "x"]), (3, ["y"])]:
        (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows[:count])))
        run("--input a.jsonl", CHANGES)
        assert [row["DEV"] for row in run.rows] == expected


@pytest.mark.parametrize("fault", ["y,oops", ",2", '"y,2'])
def test_nothing_is_deleted_until_the_file_is_read_without_error(changes, fault):
    changes(a="x,1 y,2 z,3")
    assert changes(a=f"x,7 {fault}") == "x,7"
    assert "no key is deleted from LIMITS" in changes.said
    assert changes(a="x,7 y,2") == "z,gone"


def test_row_that_the_file_never_had_stays(changes, tmp_path):
    changes(a="x,1")
    with tailrace.connect(tmp_path / "d") as db:
        db.insert("limits", [{"dev": "own", "most": 5}])
    assert changes(a="") == "own,5 x,gone"


def test_key_may_move_between_files_and_the_later_file_wins(changes):
    assert changes(a="x,1", b="y,2") == "x,1 y,2"
    assert changes(a="x,1 y,2", b="") == ""
    assert changes(b="x,9") == "x,9"
    assert changes(b="") == "x,1"


def test_file_that_is_not_named_deletes_nothing(changes, tmp_path):
    changes(a="x,1", b="y,2")
    (tmp_path / "a.csv").rename(tmp_path / "c.csv")
    (tmp_path / "b.csv").unlink()
    assert changes() == ""


def test_table_that_is_made_anew_is_filled_again(changes):
    changes(a="x,1")
    assert changes(f"DROP TABLE limits DELETE TOPIC; {CHANGES}") == "x,1"


@pytest.mark.parametrize("seed", range(6))
def test_table_is_what_a_first_run_would_make_it_even_after_crashes(
    run,  # noqa: F811
    tmp_path,
    monkeypatch,
    seed,
):
    rng, commit = random.Random(seed), Database.commit
    script = (
        TABLE.replace("TABLE", "SOURCE TABLE").format(TIMED * (seed % 2)) + "SELECT * FROM limits;"
    )
    monkeypatch.setattr("tailrace.connectors.file.resumed_source._COMMIT_EVERY_SECONDS", 0)
    monkeypatch.setattr("tailrace.connectors.file.input_file.BLOCK_BYTES", 16)
    monkeypatch.setattr("tailrace.engine.driver.supervisor._PATIENCE_SECONDS", 0)
    (tmp_path / "q.sql").write_text(script)

    def crash(database):
        if next(left, None) is None:
            raise sqlite3.OperationalError("the power is off")
        commit(database)

    for number in range(8):
        for name in rng.sample("ab", 2 if number == 0 else 1):
            rows = [
                f"{rng.choice('uvwxyz')},{rng.randrange(3)},{rng.randrange(9)}" for _ in "." * 7
            ]
            (tmp_path / f"{name}.csv").write_text("\n".join(["dev,most,ts", *rows]))
        if number % 2:
            left = iter(range(rng.randrange(6)))
            with monkeypatch.context() as patch:
                patch.setattr(Database, "commit", crash)
                main(["run", "q.sql", "--data", "d", "--input", "*.csv", "--output", "out.jsonl"])
        else:
            run("--input *.csv", script)
            kept = sorted(map(str, run.rows))
            run(f"--input *.csv --data fresh{number}", script)
            assert kept == sorted(map(str, run.rows))
