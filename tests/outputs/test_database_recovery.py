"""A database output when its run is cut short, or its table is dropped or altered."""

import sqlite3
from contextlib import contextmanager

import pytest
from outputs.test_database_output import COPY, STREAM, SUMS, numbers, rows
from servers.process import wait_until

import tailrace
from tailrace.connectors.database.rows import RowWriter
from tailrace.connectors.sqlite.table import SqliteTable
from tailrace.engine import row_buffer
from tailrace.engine.driver.driver import Driver
from tailrace.engine.driver.writers import SinkWriter


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(row_buffer, "_MAX_ROWS_IN_MEMORY", 10)


@pytest.mark.parametrize("query", [COPY, f"{STREAM} SELECT k, n FROM r;"])
def test_run_over_files_that_dies_while_it_writes_leaves_no_row(run, db, monkeypatch, query):
    write, arguments = RowWriter.write, f"--output {db.url}?table=t"

    def dies(writer, given):
        yield from write(writer, given)
        if given and given[-1][1] == 29_999:
            raise RuntimeError("the power is off")

    with monkeypatch.context() as patch:
        patch.setattr(RowWriter, "write", dies)
        run(query, arguments, rows(range(30_000)), status=1)
    assert numbers(db) == []
    run(query, arguments, [])
    assert numbers(db) == list(range(30_000))


def test_run_over_files_that_is_stopped_leaves_no_row(run, sqlite, monkeypatch):
    monkeypatch.setattr("tailrace.connectors.file.source._PUT_SECONDS", 0)
    read = Driver.read

    def read_a_little(driver, _):
        read(driver, lambda: driver.bindings.files.progress()[0] and driver.stop())

    monkeypatch.setattr(Driver, "read", read_a_little)
    run(COPY, f"--output {sqlite.url}?table=t", rows(range(30_000)))
    assert numbers(sqlite) == [] and "gets none of its rows" in run.said


def test_commit_whose_answer_is_lost_is_not_repeated(run, sqlite, monkeypatch):
    transaction, lost = SqliteTable.transaction, []

    @contextmanager
    def loses_answer(table):
        with transaction(table):
            yield
        if not lost and numbers(sqlite):
            lost.append(error := sqlite3.OperationalError("no answer"))
            error.sqlite_errorname = "SQLITE_IOERR"
            raise error

    monkeypatch.setattr(SqliteTable, "transaction", loses_answer)
    run(COPY, f"--output {sqlite.url}?table=t", rows(range(30_000)))
    assert lost and numbers(sqlite) == list(range(30_000))


def test_two_tables_of_one_file_get_a_runs_nested_values(run, sqlite):
    script = """CREATE STREAM r (n INT, s STRUCT<a INT>) WITH (kafka_topic='r', format='JSON');"""
    outputs = f"--output r={sqlite.url}?table=t --output r={sqlite.url}?table=u"
    run(script, outputs, [{"n": n, "s": {"a": n}} for n in range(50)])
    wanted = [(n, f'{{"A":{n}}}') for n in range(50)]
    assert sqlite.execute("SELECT * FROM t") == sqlite.execute("SELECT * FROM u") == wanted


@pytest.mark.parametrize("dies", [False, True])
def test_copy_of_a_table_that_was_dropped_is_filled_again(run, db, monkeypatch, dies):
    script, arguments = f"{STREAM} CREATE TABLE s AS {SUMS}", f"--data d --output {db.url}?table=t"
    run(script, arguments, [*rows([1, 2]), *rows([4], "b"), *rows([1, -1], "gone")])
    db.execute("DROP TABLE t")
    with monkeypatch.context() as patch:
        if dies:
            patch.setattr(SinkWriter, "_forget_offset", lambda writer: 1 / 0)
        run(script, arguments, rows([5], "b"), status=int(dies))
    assert "is filled again" in run.said
    if dies:
        run(script, arguments, [])
    assert sorted(db.execute("SELECT k, total FROM t")) == [("a", 3), ("b", 9)]


def test_table_that_gains_a_required_column_refuses_no_row(db, tmp_path):
    with tailrace.connect(tmp_path / "d") as plant:
        plant.execute(STREAM)
        plant.engine.log.on_warning = lambda message: None
        with plant.attach(outputs=[f"r={db.url}?table=t"]):
            plant.insert("r", rows([1]))
            [part] = [each for each in plant.health.parts() if each.startswith("output")]
            wait_until(lambda: plant.engine.log.tally["written to", part.removeprefix("output ")])
            db.execute("DELETE FROM t")
            db.execute("ALTER TABLE t ADD COLUMN site text NOT NULL")
            plant.insert("r", rows([2, 3]))
            wait_until(lambda: plant.skipped or plant.health.fault(part))
            assert "its column site needs a value" in plant.health.fault(part)
            db.execute("ALTER TABLE t DROP COLUMN site")
            wait_until(lambda: not plant.health.fault(part))
        assert (numbers(db), plant.skipped) == ([2, 3], {})


def test_output_that_is_down_at_the_end_is_not_said_to_work_again(sqlite, tmp_path):
    sqlite.execute("CREATE TABLE t (other text)")
    with tailrace.connect(tmp_path / "d") as plant:
        plant.execute(STREAM)
        plant.engine.log.on_warning = (said := []).append
        with plant.attach(outputs=[f"r={sqlite.url}?table=t"]):
            wait_until(lambda: said)
            [query] = plant.query("SHOW QUERIES")
            assert query["STATEMENT"] == f"--output {sqlite.url}?table=t"
    assert len(said) == 1 and "is down" in said[0]
