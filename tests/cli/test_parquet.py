import sys

import pytest

from tailrace.cli.main import main
from tailrace.connectors.file.paths import open_file, open_output
from tailrace.model import types
from tailrace.model.records import Field
from tailrace.model.sources import Column

arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")

WITH = "WITH (kafka_topic='s', value_format='JSON');"
STREAM = f"CREATE STREAM s (k STRING, n INT) {WITH}"
ALL = "SELECT * FROM s EMIT CHANGES;"


def save(folder, name="in.parquet", **columns):
    parquet.write_table(arrow.table(columns), folder.path / name, row_group_size=2)
    return str(folder.path / name)


def test_every_type_comes_back_as_it_went(folder):
    script = f"""CREATE STREAM s (b BOOLEAN, i INT, l BIGINT, f DOUBLE, d DECIMAL(5, 2), t STRING,
        y BYTES, ts TIMESTAMP, dt DATE, tm TIME, a ARRAY<TIMESTAMP>, m MAP<STRING, DATE>,
        r STRUCT<x TIME, z ARRAY<INT>>) {WITH} {ALL}"""
    row = {"B": True, "I": -1, "L": 2**62, "F": 0.125, "D": 1.25, "T": "é", "Y": "YQ==", "TS": -1}
    row |= {"DT": 20514, "TM": 5, "A": [1772446500123, None], "M": {"k": 3}}
    rows = [row | {"R": {"X": 1, "Z": []}}, dict.fromkeys([*row, "R"])]
    folder.write("in.jsonl", rows)
    folder.run(script, "--input in.jsonl --output out.parquet")
    assert parquet.read_schema(folder.path / "out.parquet").field("TS").type.tz == "UTC"
    assert folder.run(script, "--input out.parquet").rows == rows


def test_only_needed_columns_and_fields_are_read(folder):
    path = save(folder, k=["a"] * 5, Box=[{"N": n, "pad": "x"} for n in range(5)])
    fields = [Field("BOX", types.STRING, (Field("N", types.INTEGER),))]
    batches = [frame.dicts() for frame in open_file(path, (), ()).frames(2, fields)]
    assert list(map(len, batches)) == [2, 2, 1] and batches[2] == [{"Box": {"N": 4}}]


def test_rows_are_counted_when_no_column_is_needed(folder):
    save(folder, k=["a"] * 3)
    done = folder.run(f"{STREAM} SELECT 1 AS one FROM s EMIT CHANGES;", "--input in.parquet")
    assert done.values == [(1,)] * 3


def test_row_groups_leave_as_they_fill(tmp_path):
    output = open_output(str(path := tmp_path / "out.parquet"), None, [Column("N", types.BIGINT)])
    for start in range(0, 300_000, 10_000):
        output.write_rows(list(map(output.row, range(start, start + 10_000))))
    assert path.stat().st_size > 0
    output.close()
    assert parquet.ParquetFile(path).num_row_groups == 3
    assert parquet.read_table(path)["N"].to_pylist() == list(range(300_000))


def test_bad_value_costs_one_row_and_names_it(folder):
    save(folder, k=list("abc"), n=[1, 2, 2**40])
    done = folder.run(STREAM + ALL, "--input in.parquet")
    assert done.values == [("a", 1), ("b", 2)]
    assert "in.parquet:3: bad: Column N" in done.stderr


@pytest.mark.slow
def test_deletions_and_empty_results_are_written_and_read(folder):
    table = f"CREATE TABLE s (k STRING PRIMARY KEY, n INT) {WITH}"
    folder.write("in.jsonl", [{"k": "a", "n": 1}, {"k": "b", "n": 2}, {"k": "a", "$deleted": True}])
    folder.run(table + ALL, "--input in.jsonl --output out.parquet")
    assert folder.run(table + ALL, "--input out.parquet").values == [
        ("a", 1),
        ("b", 2),
        ("a", True),
    ]
    folder.run(STREAM + ALL, "--output none.parquet")
    assert parquet.read_table(folder.path / "none.parquet").schema.names == ["K", "N"]
    assert folder.run(STREAM + ALL, "--input none.parquet").stdout == ""


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("--input other.parquet", 1, "It has no column N."),
        ("--input cut.parquet", 1, "whole Parquet file"),
        ("--input in.parquet --data d", 1, "without --data"),
        ("--output out.parquet --data d", 2, "cannot be added to"),
    ],
)
@pytest.mark.slow
def test_what_cannot_work_names_its_cause(folder, arguments, status, cause):
    save(folder, k=["a"], n=[1])
    save(folder, "other.parquet", k=["a"])
    (folder.path / "cut.parquet").write_bytes((folder.path / "in.parquet").read_bytes()[:-20])
    assert cause in folder.run(STREAM + ALL, arguments, status=status).stderr


def test_missing_library_names_the_extra(folder, monkeypatch, capsys):
    path = save(folder, k=["a"])
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert main(["infer", path]) == 2
    assert "pip install 'pyarrow" in capsys.readouterr().err
