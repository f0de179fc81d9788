"""What a run says of the records that several of its queries skip."""

import pytest

from tests.time.runs import run, write
from tests.time.window_cases import START

STREAM = """CREATE STREAM r (k INT, j INT, ts BIGINT)
  WITH (kafka_topic='r', value_format='JSON', timestamp='ts');"""
WINDOWS = """CREATE TABLE t{0} AS SELECT k, COUNT(*) AS n FROM r
  WINDOW TUMBLING (SIZE {0} SECONDS, GRACE PERIOD 1 SECOND) GROUP BY k EMIT FINAL;"""
SCRIPT = STREAM + "".join(map(WINDOWS.format, (1, 2, 3)))


def readings(*times):
    return [{"k": 1, "ts": START + ms} for ms in times]


@pytest.mark.parametrize("is_stored", [False, True])
def test_a_record_counts_once_however_many_queries_skip_it(tmp_path, capsys, is_stored):
    path = write(tmp_path / "r.jsonl", readings(60_000, 0, 0, 61_000))
    result = run(tmp_path, SCRIPT, [path], *(["--data", tmp_path / "data"] * is_stored))
    assert [entry["position"][-2:] for entry in result.skips] == [":2", ":3"]
    assert "Skipped 2 records: 2 late." in capsys.readouterr().err


def test_a_record_that_is_skipped_for_two_reasons_is_one_record(tmp_path, capsys):
    by_j = "CREATE TABLE by_j AS SELECT j, COUNT(*) AS n FROM r GROUP BY j;"
    first, late = readings(60_000, 0)
    result = run(tmp_path, SCRIPT + by_j, [write(tmp_path / "r.jsonl", [first | {"j": 1}, late])])
    assert sorted(entry["reason"] for entry in result.skips) == ["bad", "late"]
    assert "Skipped 1 record: 1 bad, 1 late." in capsys.readouterr().err
