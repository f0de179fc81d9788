import gc
import json
import sqlite3
from contextlib import closing

import pytest
from cli.conftest import folder  # noqa: F401

from tailrace.cli.main import main


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    """Run a script in this process, with rows in `in.jsonl`. Return the rows that it prints."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tailrace.cli.run._collect_rarely", gc.enable)

    def run(script, arguments, rows=None, status=0):
        (tmp_path / "q.sql").write_text(script)
        inputs = []
        if rows is not None:
            with (tmp_path / "in.jsonl").open("a") as file:
                file.writelines(f"{json.dumps(row)}\n" for row in rows)
            inputs = ["--input", "r=in.jsonl"]
        ended = main(["run", "q.sql", "--workers", "1", *inputs, *arguments.split()])
        gc.enable()
        out, run.said = capfd.readouterr()
        assert ended == status, run.said
        return [tuple(json.loads(line).values()) for line in out.splitlines()]

    return run


class Sqlite:
    def __init__(self, path):
        self.url, self.path = f"sqlite:///{path}", path

    def execute(self, sql):
        with closing(sqlite3.connect(self.path, timeout=20)) as connection, connection:
            return connection.execute(sql).fetchall()


@pytest.fixture
def pg(postgres):
    postgres.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    return postgres


@pytest.fixture
def sqlite(tmp_path):
    return Sqlite(tmp_path / "out.db")


@pytest.fixture(params=["sqlite", pytest.param("pg", marks=pytest.mark.slow)])
def db(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def crashes(monkeypatch):
    """Have the next run lose the commit that follows an output's flush, as a kill would."""
    from tailrace.engine.driver.writers import SinkWriter

    save = SinkWriter._save

    def crash(writer, offset, *, advances):
        if advances:
            monkeypatch.setattr(SinkWriter, "_save", save)
            raise RuntimeError("the power is off")
        save(writer, offset, advances=advances)

    return lambda: monkeypatch.setattr(SinkWriter, "_save", crash)
