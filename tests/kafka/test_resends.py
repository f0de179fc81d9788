from tests.durable.hosts import HOUR

SCRIPT = """
CREATE STREAM r (dev STRING KEY, ts BIGINT) WITH (KAFKA_TOPIC='@r', PARTITIONS=2, FORMAT='JSON',
  TIMESTAMP='ts', DEDUPLICATE_BY='dev, ts');
CREATE TABLE t WITH (KAFKA_TOPIC='@t') AS SELECT dev, COUNT(*) AS n, MAX(ts) AS newest FROM r
  GROUP BY dev;
"""


def test_backlog_that_is_sent_again_counts_once_on_any_server(cluster):
    backlog = [{"dev": "a", "ts": 10**12 + hour * HOUR} for hour in range(72)]
    for turn in (1, 2):
        # The new row comes last, so its result shows that the backlog has been dealt with.
        newest = backlog[-1]["ts"] + turn
        with cluster.connect() as db:
            if turn == 1:
                db.run(SCRIPT)
            db.insert("r", [*backlog, *backlog, {"dev": "a", "ts": newest}])
            expected = [{"DEV": "a", "N": 72 + turn, "NEWEST": newest}]
            cluster.eventually(lambda db=db: db.query("SELECT * FROM t"), expected)
