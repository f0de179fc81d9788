"""NaN and infinity in files are NULL, and are logged at their lines."""

import json
from itertools import product
from math import inf, nan

import pyarrow
import pyarrow.parquet
import pytest

SCRIPT = """CREATE STREAM s (ts BIGINT, v DOUBLE)
  WITH (kafka_topic='s', value_format='JSON', timestamp='ts', timestamp_unit='SECONDS');
CREATE STREAM o AS SELECT ts, v FROM s;"""
ROWS = [{"ts": 1, "v": 1.5}, {"ts": 3, "v": nan}, {"ts": 5, "v": -inf}, {"ts": 7, "v": 2.5}]
FILES = {
    "in.jsonl": "".join(f"{json.dumps(row)}\n" for row in ROWS).replace("-Infinity", "-1e999"),
    "in.json": json.dumps(ROWS, indent=1),
    "in.csv": "ts,v\n1,1.5\n3,nan\n5,-inf\n7,2.5\n",
    "huge.csv": "ts,v\n1,1.5\n3,1e999\n5,-1e999\n7,2.5\n",
}


@pytest.mark.parametrize(("name", "data"), [*product(FILES, ["", "--data d"]), ("in.parquet", "")])
@pytest.mark.slow
def test_no_record_is_skipped_and_each_value_is_counted(folder, name, data):
    if name in FILES:
        folder.write(name, FILES[name])
    else:
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(ROWS), folder.path / name)
    done = folder.run(SCRIPT, f"--input {name} {data}")
    assert done.values == [(1, 1.5), (3, None), (5, None), (7, 2.5)]
    assert "Column V: -Infinity is read as NULL." in done.stderr
    assert "NaN or infinity was read as NULL 2 times." in done.stderr
    assert "Skipped" not in done.stderr


def test_files_that_are_merged_by_time_log_their_own_lines(folder):
    folder.write("a.jsonl", ROWS)
    folder.write("b.csv", "ts,v\n2,NaN\nx,NaN\n4,1\n6,NaN\n")
    folder.run(SCRIPT, "--input a.jsonl --input b.csv --log log.jsonl")
    entries = map(json.loads, folder.read("log.jsonl").splitlines())
    places = [entry["position"] for entry in entries if "read as NULL" in entry["message"]]
    assert places == ["b.csv:2", "a.jsonl:2", "a.jsonl:3", "b.csv:5"]
