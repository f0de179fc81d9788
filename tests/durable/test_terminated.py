"""What a query took from another outlives that one."""

import tailrace

SCRIPT = """
CREATE STREAM r (dev VARCHAR KEY, ts BIGINT)
  WITH (KAFKA_TOPIC='r', VALUE_FORMAT='JSON', TIMESTAMP='ts');
CREATE TABLE fine AS SELECT dev, COUNT(*) AS n FROM r
  WINDOW TUMBLING (SIZE 1 SECOND, TIME PER KEY) GROUP BY dev EMIT FINAL;
CREATE TABLE coarse AS SELECT dev, SUM(n) AS n FROM fine
  WINDOW TUMBLING (SIZE 1 MINUTE) GROUP BY dev EMIT FINAL;
"""


def test_rollup_keeps_its_windows_when_its_child_is_terminated(tmp_path):
    with tailrace.connect(tmp_path) as db:
        db.execute(SCRIPT)
        db.insert("r", [{"dev": "a", "ts": ts} for ts in (1, 2, 5000)])
        ids = [row["ID"] for row in db.query("SHOW QUERIES")]
        db.execute(f"TERMINATE {next(each for each in ids if 'FINE' in each)};")
    with tailrace.connect(tmp_path) as db:
        db.finish()
        assert db.query("SELECT n FROM coarse") == [{"N": 2}]
