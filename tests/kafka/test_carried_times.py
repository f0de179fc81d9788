"""All servers learn that a derived stream has lost its time column."""

import pytest

from tailrace.model.errors import AnalysisError

OVER = "SELECT id, LEAD(ts) OVER (PARTITION BY id ORDER BY ts) AS nx FROM copied EMIT CHANGES"


def test_inserted_row_makes_the_time_column_a_plain_one(cluster):
    cluster.create("@s", 1)
    db = cluster.connect()
    db.run("""
    CREATE STREAM s (id INT, ts BIGINT) WITH (kafka_topic='@s', format='JSON', timestamp='ts');
    CREATE STREAM copied WITH (kafka_topic='@copied') AS SELECT * FROM s;""")
    other = cluster.connect()
    assert other.query(f"EXPLAIN {OVER}")
    db.insert("copied", {"id": 1, "ts": 5})
    with pytest.raises(AnalysisError, match="timestamp='ts'"):
        other.query(f"EXPLAIN {OVER}")
    assert db.query("SELECT * FROM copied") == [{"ID": 1, "TS": 5}]
