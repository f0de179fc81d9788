"""On Kafka too, NaN and infinity in input are NULL, and those that a query computed stay."""

from math import inf, nan

import pytest

SCRIPT = """
SET 'auto.offset.reset' = 'earliest';
CREATE STREAM s (v DOUBLE) WITH (KAFKA_TOPIC='@s', PARTITIONS=1, VALUE_FORMAT='JSON');
CREATE STREAM merged (v DOUBLE) WITH (KAFKA_TOPIC='@m', PARTITIONS=1, VALUE_FORMAT='{format}');
CREATE STREAM roots WITH (KAFKA_TOPIC='@roots', VALUE_FORMAT='{format}')
  AS SELECT SQRT(IFNULL(v, 4e0)) AS v FROM s;
INSERT INTO merged SELECT * FROM roots;
CREATE STREAM of_roots WITH (KAFKA_TOPIC='@of-roots', VALUE_FORMAT='JSON') AS SELECT v FROM roots;
CREATE STREAM of_merged WITH (KAFKA_TOPIC='@of-merged', VALUE_FORMAT='JSON')
  AS SELECT IFNULL(v, 0e0) AS v FROM merged;
"""


@pytest.mark.parametrize("format_", ["JSON", "PROTOBUF_NOSR"])
def test_queries_downstream_see_what_they_see_in_memory(cluster, format_):
    db = cluster.connect()
    db.run(SCRIPT.format(format=format_))
    cluster.send("@s", [{"v": 9}, {"v": nan}, {"v": -1}, {"v": inf}])
    assert [row["V"] for row in cluster.values("@of-roots", 4)] == [3, 2, "NaN", 2]
    assert [row["V"] for row in cluster.values("@of-merged", 4)] == [3, 2, 0, 2]


def test_a_nan_that_is_posted_to_the_server_is_accepted(cluster, serve):
    server, topic = serve(), cluster.named("@s")
    server.ksql(
        f"CREATE STREAM s (v DOUBLE) WITH (KAFKA_TOPIC='{topic}', PARTITIONS=1, FORMAT='JSON');"
    )
    _, receipt = server.call(f"/topics/{topic}", b'{"v": 1}\n{"v": NaN}\n')
    assert (receipt["accepted"], receipt["logged"]) == (2, {"bad": 1})
    assert cluster.values("@s", 2) == [{"V": 1}, {"V": None}]
