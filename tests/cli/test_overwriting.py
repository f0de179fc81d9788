"""A slip in a path destroys nothing."""

import gzip
import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from tailrace.cli.prompt.editor import _history
from tailrace.connectors.file.paths import open_output
from tailrace.factory.stores.embedded import open_embedded
from tailrace.factory.stores.export import export
from tailrace.model import types as t
from tailrace.model.errors import UsageError
from tailrace.model.sources import Column

STREAM = "CREATE STREAM s (k STRING KEY, v INT) WITH (kafka_topic='s', value_format='JSON');"
PUSH = f"{STREAM} SELECT * FROM s EMIT CHANGES;"
PULL = f"{STREAM} CREATE TABLE n AS SELECT k, COUNT(*) AS n FROM s GROUP BY k; SELECT * FROM n;"
COLUMNS = [Column("K", t.STRING), Column("V", t.INTEGER)]
KINDS = [
    ("o.jsonl", None),
    ("o.json", None),
    ("o.csv", None),
    ("o.parquet", None),
    ("o.jsonl.gz", None),
    ("o.csv.gz", None),
    ("o.txt", "table"),
]


def database():
    with closing(sqlite3.connect(":memory:")) as sql:
        sql.execute("CREATE TABLE precious (x)")
        return sql.serialize()


FOREIGN = {
    "a database": database(),
    "a workbook": b"PK\x03\x04\x14\0\0\0",
    "prose": b"Dear all,\nthe press is down\nagain, and again, today.\n",
    "settings": b'{\n  "port": 1\n}\n',
    "a packed database": gzip.compress(database()),
}


def write(path, format_, columns=COLUMNS, rows=(("a,\n\0b", 1), ("c", 2))):
    output = open_output(str(path), format_, columns)
    output.write_rows([output.row(*row[: len(columns)]) for row in rows])
    output.close()
    return path.read_bytes()


@pytest.mark.parametrize(("name", "format_"), [*KINDS, ("o.txt", "csv"), ("o", None)])
def test_file_of_another_format_is_left_as_it_is(tmp_path, name, format_):
    own = (name, format_)
    alike = {("o.txt", "csv"): ("o.csv", None), ("o", None): ("o.jsonl", None)}.get(own, own)
    (tmp_path / "others").mkdir()
    others = [write(tmp_path / "others" / n, f) for n, f in KINDS if (n, f) != alike]
    for content in [*FOREIGN.values(), *others]:
        (tmp_path / name).write_bytes(content)
        with pytest.raises(UsageError, match="exists and does not hold"):
            write(tmp_path / name, format_)
        assert (tmp_path / name).read_bytes() == content


@pytest.mark.parametrize(("name", "format_"), [*KINDS, ("o.tsv", None), ("o.txt", "csv")])
@pytest.mark.parametrize("width", [1, 2])
def test_earlier_output_is_replaced_even_if_empty_or_cut_short(tmp_path, name, format_, width):
    path, columns = tmp_path / name, COLUMNS[:width]
    write(path, format_, columns, rows=[])
    whole = write(path, format_, columns)
    for size in (len(whole), len(whole) - 3, 0):
        path.write_bytes(whole[:size])
        assert len(write(path, format_, columns)) == len(whole)


@pytest.mark.parametrize(("name", "format_"), KINDS)
def test_earlier_output_of_an_edited_query_is_replaced(tmp_path, name, format_):
    other = [Column("K", t.STRING), Column("Y", t.INTEGER)]
    before = write(tmp_path / name, format_, other, [("x" * 70_000, 1), ("y", 2)])
    assert write(tmp_path / name, format_) != before


@pytest.mark.parametrize(("name", "format_"), KINDS)
@pytest.mark.parametrize("names", ["XY", "kv", "Kv"])
def test_file_with_other_columns_is_left_as_it_is(tmp_path, name, format_, names):
    columns = list(map(Column, names, [t.STRING, t.INTEGER]))
    before = write(tmp_path / name, format_, columns, [("bolt", 1)])
    with pytest.raises(UsageError, match=f"has the columns '{names[0]}', '{names[1]}'"):
        write(tmp_path / name, format_)
    assert (tmp_path / name).read_bytes() == before


def test_data_folder_empties_no_file_that_it_did_not_write(folder):
    folder.write("in.jsonl", [{"k": "a", "v": 1}])
    for data, status in ("d", 0), ("d", 0), ("other", 2):
        folder.run(PUSH, f"--input in.jsonl --output o.jsonl --data {data}", status=status)
        assert folder.read("o.jsonl") == '{"K":"a","V":1}\n'


@pytest.mark.parametrize(
    "name", ["a.sqlite", "a.DB", "a.xlsx", "a.csv.zst", "a.xml.gz", "a.parquet"]
)
def test_name_that_says_another_format_is_refused(tmp_path, name):
    with pytest.raises(UsageError, match="is named as"):
        write(tmp_path / name, "csv")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("script", "command"),
    [
        (PUSH, "run q.sql --output app"),
        (PUSH, "run q.sql --output app --data d"),
        (PULL, "run q.sql --output app --data d"),
        (PUSH, "run q.sql --log app"),
        (PUSH, "run q.sql --log app --data d"),
        (PUSH, "serve q.sql --output app --data d --port 0"),
    ],
)
@pytest.mark.slow
def test_refusal_comes_before_any_file_is_written(folder, script, command):
    folder.write("q.sql", script)
    folder.write("in.jsonl", [{"k": "a", "v": 1}])
    (folder.path / "app").write_bytes(FOREIGN["a database"])
    command = command.replace("q.sql", "q.sql --input in.jsonl --output s=first.jsonl")
    assert "app exists and does not hold" in folder.call(command, status=2).stderr
    assert (folder.path / "app").read_bytes() == FOREIGN["a database"]
    assert not (folder.path / "first.jsonl").exists()


def test_log_replaces_only_a_log(folder):
    folder.write("in.jsonl", [{"k": "a", "v": 1}, {"k": "a", "v": "x"}])
    folder.write("rows.jsonl", [{"k": "a"}])
    for _ in range(2):
        folder.run(PUSH, "--input in.jsonl --log log")
        assert folder.read("log").count("\n") == 1
    folder.run(PUSH, "--input in.jsonl --log rows.jsonl", status=2)
    folder.run(PUSH, "--input in.jsonl --log new.csv", status=2)
    assert folder.read("rows.jsonl") == '{"k": "a"}\n'


def test_input_is_not_written_under_another_name(folder):
    folder.write("in.jsonl", [{"k": "a", "v": 1}])
    os.link(folder.path / "in.jsonl", folder.path / "link.jsonl")
    assert "also read" in folder.run(PUSH, "--input in.jsonl --output link.jsonl", status=2).stderr
    command = [sys.executable, "-m", "tailrace", "run", "q.sql", "--input=-", "--output=in.jsonl"]
    with (folder.path / "in.jsonl").open() as stdin:
        done = subprocess.run(command, cwd=folder.path, stdin=stdin, capture_output=True)
    assert (done.returncode, folder.read("in.jsonl")) == (2, '{"k": "a", "v": 1}\n')


def test_export_replaces_its_own_files_and_no_others(tmp_path):
    out = tmp_path / "out"
    with closing(open_embedded(tmp_path / "data")) as stores:
        stores.objects.put({"a.json": b'{"a":1}', "b.jpg": b"\xff\xd8\xff1"})
        assert export(stores.objects, "", str(out)) == export(stores.objects, "", str(out)) == 2
        (out / "a.json").unlink()
        (out / "b.jpg").write_bytes(FOREIGN["a database"])
        with pytest.raises(UsageError, match="another format"):
            export(stores.objects, "", str(out))
    assert [path.read_bytes() for path in out.iterdir()] == [FOREIGN["a database"]]


def test_shell_history_is_added_only_to_a_history(tmp_path):
    path = tmp_path / "history"
    for statement in ("SHOW\nSTREAMS;", "SHOW TABLES;"):
        _history(str(path)).store_string(statement)
    assert len(list(_history(str(path)).load_history_strings())) == 2
    path.write_bytes(FOREIGN["a database"])
    with pytest.raises(UsageError, match="exists and does not hold"):
        _history(str(path))
