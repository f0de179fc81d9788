"""A service that the first release left in Kafka goes on, with none of its local files.

`format_1.json.gz` holds every topic of a service that ran `begin` under that release: commands,
changelogs, repartition topics, sources and sinks. Never record it again.
"""

import gzip
import json
from base64 import b64decode
from itertools import zip_longest
from pathlib import Path

RECORDING = Path(__file__).with_name("format_1.json.gz")
SERVICE = "format1"
SCRIPT = """
CREATE TYPE bay AS STRUCT<number INT>;
CREATE STREAM readings (device STRING KEY, site STRING, watts INT, ts BIGINT)
  WITH (kafka_topic='format1-readings', value_format='JSON', partitions=2, timestamp='ts');
CREATE TABLE sites (site STRING PRIMARY KEY, owner STRING)
  WITH (kafka_topic='format1-sites', value_format='JSON', partitions=2);
CREATE TABLE totals WITH (kafka_topic='format1-totals') AS
  SELECT site, SUM(watts) AS total FROM readings GROUP BY site;
CREATE TABLE peaks WITH (kafka_topic='format1-peaks') AS SELECT site, MAX(watts) AS peak
  FROM readings WINDOW TUMBLING (SIZE 10 SECONDS, GRACE PERIOD 0 SECONDS) GROUP BY site EMIT FINAL;
CREATE STREAM owned WITH (kafka_topic='format1-owned') AS
  SELECT r.site, owner, watts FROM readings r JOIN sites s ON r.site = s.site;
CREATE STREAM moved WITH (kafka_topic='format1-moved') AS
  SELECT site, watts FROM readings PARTITION BY site;
CREATE TABLE counts WITH (kafka_topic='format1-counts') AS
  SELECT device, COUNT(*) AS n FROM readings GROUP BY device;
INSERT INTO sites (rowtime, site, owner) VALUES (1, 'north', 'a');
INSERT INTO readings VALUES ('press', 'north', 1, 1000);
"""


def read(server, *readings):
    rows = [{"device": "press", "site": "north", "watts": w, "ts": ts} for w, ts in readings]
    server.insert("readings", rows)


def expect(cluster, server, watts, peaks, count):
    for sql, rows in {
        "SELECT total FROM totals;": [[sum(watts)]],
        "SELECT WINDOWSTART, peak FROM peaks;": peaks,
        "SELECT owner, watts FROM owned;": [["a", each] for each in sorted(watts)],
        "SELECT watts FROM moved;": [[each] for each in sorted(watts)],
        "SELECT n FROM counts;": [[count]],
    }.items():
        cluster.eventually(lambda sql=sql: sorted(server.rows(sql)), rows)


def begin(cluster, server):
    expect(cluster, server, [1], [], 1)
    server.ksql("PAUSE CTAS_COUNTS_4;")
    read(server, (2, 2000), (64, 11_000))
    expect(cluster, server, [1, 2, 64], [[0, 2]], 1)


def go_on(cluster, server):
    """The first reading is late, and the open window's peak is from before."""
    assert list(server.ksql("SHOW TYPES;")[0]["types"]) == ["BAY"]
    read(server, (4, 3000), (8, 12_000), (16, 20_000))
    watts, peaks = [1, 2, 64, 4, 8, 16], [[0, 2], [10_000, 64]]
    expect(cluster, server, watts, peaks, 1)
    server.ksql("RESUME CTAS_COUNTS_4;")
    expect(cluster, server, watts, peaks, 6)


def restore(cluster):
    """State refers to offsets, so a commit marker follows each run of messages, as it did then."""
    runs = []
    for topic, partitions in json.loads(gzip.decompress(RECORDING.read_bytes())).items():
        cluster.broker.create(topic, len(partitions), {})
        for number, own in enumerate(partitions):
            runs.append([[(topic, number, *message) for message in run] for run in own])
    producer = cluster.broker.producer({"transactional.id": cluster.id})
    producer.init_transactions()
    expected, written = [], []

    def note(_, message):
        written.append((message.topic(), message.partition(), message.offset()))

    for transaction in zip_longest(*runs, fillvalue=()):
        producer.begin_transaction()
        for topic, number, offset, time_ms, *texts in (m for run in transaction for m in run):
            key, value = (None if text is None else b64decode(text) for text in texts)
            producer.produce(topic, value, key, number, note, timestamp=time_ms)
            expected.append((topic, number, offset))
        producer.commit_transaction()
    assert sorted(written) == sorted(expected)


def test_service_of_the_first_release_goes_on(cluster, start_server, tmp_path):
    restore(cluster)
    (script := tmp_path / "start.sql").write_text(SCRIPT)
    go_on(cluster, start_server(script, "--kafka", cluster.address, "--service-id", SERVICE))
