"""LAG goes by ROWTIME, capped at arrival. `test_streams` compares it with a model."""

from contextlib import closing

import pytest

from tests.durable.hosts import HOUR, Host
from tests.time.runs import run, write

STREAM = """
CREATE STREAM r (dev STRING KEY, ts BIGINT, v INT)
  WITH (KAFKA_TOPIC='r', FORMAT='JSON', TIMESTAMP='ts');
CREATE STREAM used AS SELECT dev, v - LAG(v) OVER (PARTITION BY dev) AS rise FROM r;
"""


@pytest.fixture(params=["memory", "folder"])
def host(request, tmp_path):
    with closing(Host(tmp_path if request.param == "folder" else None)) as host:
        host.execute(STREAM)
        yield host


def rise(host, ts, v):
    if host.folder:
        host.restart()
    with host.subscribe("SELECT rise FROM used EMIT CHANGES") as rows:
        host.insert("r", [{"dev": "a", "ts": ts, "v": v}])
        (row,) = rows.poll()
    return row["RISE"]


def test_older_row_gets_null_and_does_not_become_the_previous(host):
    assert [rise(host, v, v) for v in (1000, 1002, 1001, 1003)] == [None, 2, None, 1]


def test_rows_with_equal_times_keep_their_order(host):
    assert [rise(host, 5, v) for v in (1, 3, 2)] == [None, 2, -1]


def test_row_from_the_future_makes_no_later_one_old(host):
    rise(host, host.now_ms + HOUR, 1)
    host.wait(1000)
    assert rise(host, host.now_ms - 10, 3) == 2


def test_clock_that_is_set_back_makes_no_punctual_row_old(host):
    rise(host, host.now_ms, 1)
    host.wait(-HOUR)
    assert rise(host, host.now_ms, 3) == 2


def test_times_in_a_file_are_not_capped_at_the_clock(tmp_path):
    year_2200 = 7_258_118_400_000
    rows = [{"dev": "a", "ts": year_2200 + v, "v": v} for v in (1000, 1002, 1001, 1003)]
    given = run(tmp_path, STREAM, [write(tmp_path / "r.jsonl", rows)])
    assert sum(row["RISE"] or 0 for row in given.rows) == 3
    assert all((row["RISE"] or 0) >= 0 for row in given.rows)
