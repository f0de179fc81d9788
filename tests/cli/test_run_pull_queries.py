"""`run` answers a pull query over all its input, from files, a pipe, or a data folder."""

import json

import pytest

SOURCES = """
CREATE STREAM s (k STRING KEY, ts BIGINT, n INT)
  WITH (kafka_topic='s', value_format='JSON', timestamp='ts');
CREATE TABLE names (k STRING PRIMARY KEY, ts BIGINT, name STRING)
  WITH (kafka_topic='names', value_format='JSON', timestamp='ts');
CREATE TABLE sums AS SELECT k, SUM(n) AS total FROM s GROUP BY k;
INSERT INTO names VALUES ('a', 0, 'old'), ('a', 2000, 'new');
"""
ROWS = [{"k": k, "ts": ts, "n": n} for k, ts, n in [("a", 3000, 1), ("b", 0, 5), ("a", 1000, 2)]]
ANSWERS = {
    "SELECT 1": [(1,)],
    "SELECT COUNT(*) FROM s WHERE n > 9": [(0,)],
    "SELECT DISTINCT k FROM s ORDER BY k DESC OFFSET 1": [("a",)],
    "SELECT WINDOWSTART, SUM(n) FROM s WINDOW TUMBLING (SIZE 2 SECONDS)": [(0, 7), (2000, 1)],
    "SELECT LAG(n) OVER (PARTITION BY k) FROM s": [(None,), (None,), (2,)],
    "SELECT MAX(total), MIN(total) FROM sums": [(5, 3)],
    "SELECT n, name, total FROM s JOIN names ON s.k = names.k JOIN sums ON sums.k = s.k "
    "ORDER BY n": [(1, "new", 3), (2, "old", 3)],
}


@pytest.mark.parametrize("sql", ANSWERS)
@pytest.mark.parametrize("options", ["s=s.jsonl", "s=-", "s=s.jsonl --data data"])
def test_the_answer_is_the_same_wherever_the_input_is(folder, sql, options):
    folder.write("s.jsonl", ROWS)
    piped = "".join(f"{json.dumps(row)}\n" for row in ROWS)
    assert folder.run(f"{SOURCES}{sql};", f"--input {options}", stdin=piped).values == ANSWERS[sql]
