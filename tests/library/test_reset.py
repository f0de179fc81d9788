"""A connection that is reset, as between rollup jobs, gives what a new one would."""

import re
from random import Random

import pytest

import tailrace

SCRIPT = """
CREATE STREAM r (dev STRING KEY, ts BIGINT, v INT)
  WITH (kafka_topic='r', value_format='JSON', timestamp='ts', deduplicate_by='dev, ts');
CREATE TABLE small AS SELECT dev, SUM(v) AS v FROM r WINDOW TUMBLING (SIZE 1 SECOND)
  GROUP BY dev EMIT FINAL;
CREATE TABLE large AS SELECT dev, MAX(v) AS v FROM small WINDOW TUMBLING (SIZE 4 SECONDS)
  GROUP BY dev EMIT FINAL;
"""
# State of these kinds is not cleared in place, so the queries are compiled again.
MORE = """
CREATE TABLE totals AS SELECT dev, COUNT(*) AS n FROM r GROUP BY dev;
CREATE TABLE bursts AS SELECT dev, COUNT(*) AS n FROM r WINDOW SESSION (1 SECOND) GROUP BY dev;
CREATE STREAM joined AS SELECT r.dev, n FROM r JOIN totals ON r.dev = totals.dev;
"""


def start(script):
    db = tailrace.connect(bounded=True)
    db.execute(script)
    names = re.findall(r"(\w+) AS SELECT", script)
    return db, {it: db.subscribe(f"SELECT * FROM {it} EMIT CHANGES;") for it in names}


def job(db, subscriptions, seed):
    draw = Random(seed).randrange
    db.insert("r", [{"dev": "ab"[draw(2)], "ts": draw(40) * 300, "v": draw(9)} for _ in range(30)])
    db.finish()
    pulled = [db.query(f"SELECT * FROM {it};") for it in subscriptions if it != "joined"]
    return [it.poll() for it in subscriptions.values()], pulled


@pytest.mark.parametrize("script", [SCRIPT, SCRIPT + MORE], ids=["in place", "compiled again"])
def test_no_job_leaves_a_trace_in_the_next(script):
    db, subscriptions = start(script)
    for seed in 0, 0, 1, 2:
        pushed, pulled = job(db, subscriptions, seed)
        assert (pushed, pulled) == job(*start(script), seed) and all(pushed) and all(pulled)
        db.reset()


def test_a_data_folder_cannot_be_reset(tmp_path):
    with tailrace.connect(tmp_path) as db, pytest.raises(tailrace.UsageError, match="DROP"):
        db.reset()
