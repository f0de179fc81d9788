"""Prints the CPU seconds for creating queries over one stored record, and inserting another."""

import sys
from tempfile import TemporaryDirectory
from time import process_time

import tailrace

QUERY = """CREATE TABLE t{0} AS SELECT k, SUM(v) AS total FROM r
  WINDOW TUMBLING (SIZE {0} SECONDS) WHERE v > {0} GROUP BY k;"""

place, way, count = sys.argv[1:]
statements = [QUERY.format(number + 1) for number in range(int(count))]
with TemporaryDirectory() as temporary:
    folder = temporary if place == "folder" else None
    db = tailrace.connect(folder)
    db.execute("CREATE STREAM r (k STRING KEY, v INT) WITH (kafka_topic='r', value_format='JSON');")
    db.execute("SET 'auto.offset.reset' = 'earliest';")
    db.insert("r", [{"k": "a", "v": 1000}])
    start = process_time()
    for script in statements if way == "statements" else ["".join(statements)]:
        db.execute(script)
    if way == "opening":
        db.close()
        start, db = process_time(), tailrace.connect(folder)
    db.insert("r", [{"k": "a", "v": 1000}])
    print(process_time() - start)
    db.close()
