"""Pull queries read a copy in the server's folder, and a replacement can add aggregates."""

import pytest

from tailrace.model.errors import AnalysisError
from tailrace.model.memory import MemoryBudget
from tailrace.operators.join_sides import Side

TABLE = """CREATE TABLE t (k STRING PRIMARY KEY, v INT)
  WITH (kafka_topic='@t', value_format='JSON', partitions=2);"""
STREAM = """CREATE STREAM s (k STRING KEY, site STRING, v INT, ts BIGINT)
  WITH (kafka_topic='@s', value_format='JSON', partitions=2, timestamp='ts');"""
SUMS = "CREATE OR REPLACE TABLE sums WITH (kafka_topic='@sums') AS SELECT {};"


@pytest.fixture
def decoded(monkeypatch):
    """The number of messages of each call that decodes whole records."""
    from tailrace.connectors.kafka.records import Decoder

    counts, records = [], Decoder.records

    def counting(decoder, partition, messages):
        counts.append(len(messages))
        return records(decoder, partition, messages)

    monkeypatch.setattr(Decoder, "records", counting)
    return counts


def test_a_copy_outlasts_a_restart_and_a_first_lookup_does_not_wait_for_it(
    cluster, monkeypatch, decoded, tmp_path
):
    monkeypatch.setattr("tailrace.backends.kafka.pulls._SMALL_LAG", 100)
    monkeypatch.setattr("tailrace.backends.kafka.table_copies.TableCopy.follow", lambda _: None)
    with cluster.connect("own") as db:
        db.run(TABLE)
        db.insert("t", [{"k": f"k{n % 1000}", "v": n} for n in range(2000)])
        db.insert("t", [{"k": "k8", "$deleted": True}])
        assert db.query("SELECT v FROM t WHERE k IN ('k7', 'k8')") == [{"V": 1007}]
        assert sum(decoded) == 5
        assert db.query("SELECT COUNT(*) AS n FROM t") == [{"N": 999}]
    decoded.clear()
    db = cluster.connect("own")
    db.insert("t", [{"k": "k7", "v": -1}])
    assert db.query("SELECT v FROM t WHERE k = 'k7'") == [{"V": -1}]
    assert db.query("SELECT COUNT(*) AS n FROM t") == [{"N": 999}]
    assert sum(decoded) == 1
    db.run("DROP TABLE t;")
    assert list(tmp_path.glob("own/*/tables/*")) == []


def test_a_key_that_has_moved_to_an_added_partition_has_its_latest_row(cluster):
    (db := cluster.connect()).run(TABLE)
    cluster.broker.add_partitions(cluster.named("@t"), 3)
    for v, partition in enumerate([1, 2, 0], 1):
        cluster.send("@t", [{"v": v}], key="a", partition=partition, timestamp=v)
    assert db.query("SELECT v FROM t") == [{"V": 3}]


def readings(*times):
    return [{"k": f"k{ts % 4}", "site": "north", "v": ts // 1000, "ts": ts} for ts in times]


def test_an_added_aggregate_is_computed_from_the_topic_and_no_value_goes_back(cluster):
    cluster.create("@sums", 2)  # It is not compacted, so it shows all that was written.
    (db := cluster.connect()).run(STREAM)
    db.insert("s", readings(99_000))  # It is from before the query, and stays left out.
    db.run(SUMS.format("site, COUNT(*) AS n FROM s GROUP BY site"))
    db.insert("s", readings(1000, 7001, 3002))
    cluster.eventually(lambda: db.query("SELECT n FROM sums"), [{"N": 3}])
    before = len(cluster.messages("@sums"))
    db.run(SUMS.format("site, COUNT(*) AS n, MAX(v) AS peak FROM s GROUP BY site"))
    cluster.eventually(lambda: db.query("SELECT n, peak FROM sums"), [{"N": 3, "PEAK": 7}])
    db.insert("s", readings(8000))
    expected = [{"N": 3, "PEAK": 7}, {"N": 4, "PEAK": 8}]
    assert cluster.values("@sums", before + 2)[before:] == expected
    own = f"{cluster.id}-CTAS"
    cluster.eventually(lambda: sum(own in name for name in cluster.broker.topics()), 2)


def test_an_added_aggregate_resends_no_closed_window(cluster):
    windows = "FROM s WINDOW TUMBLING (SIZE 10 SECONDS) GROUP BY site EMIT FINAL"
    (db := cluster.connect()).run(STREAM + SUMS.format(f"site, COUNT(*) AS n {windows}"))
    db.insert("s", readings(1000, 15_000, 12_000))
    cluster.messages("@sums", 1)
    db.run(SUMS.format(f"site, COUNT(*) AS n, MAX(v) AS peak {windows}"))
    db.insert("s", readings(16_000, 20_000))
    assert cluster.values("@sums", 2) == [{"N": 1}, {"N": 3, "PEAK": 16}]


def test_a_replacement_is_refused_if_a_second_run_would_lose_what_the_first_has(cluster):
    (db := cluster.connect()).run(STREAM + SUMS.format("k, COUNT(*) AS n FROM s GROUP BY k"))
    more = SUMS.format("k, COUNT(*) AS n, MAX(v) AS peak FROM s {} GROUP BY k")
    with pytest.raises(AnalysisError, match="WHERE or HAVING is not the one"):
        db.run(more.format("WHERE v > 1"))
    cluster.send("@s", readings(1000), partition=0)
    cluster.broker.purge({(cluster.named("@s"), 0): 1})
    with pytest.raises(AnalysisError, match="no longer has all of it"):
        db.run(more.format(""))
    assert [row["FIELD"] for row in db.query("DESCRIBE sums")] == ["K", "N"]


def test_a_join_finds_its_rows_in_memory_after_they_have_left_it_and_after_a_restart(
    cluster, monkeypatch
):
    leave, left = Side.leave_memory, []
    monkeypatch.setattr(Side, "leave_memory", lambda side: (left.append(side), leave(side)))
    other = STREAM.replace(" s ", " r ").replace("@s", "@r")
    join = "SELECT s.v, s.k FROM s JOIN r WITHIN 1 HOUR ON s.v = r.v"
    script = f"{STREAM} {other} CREATE STREAM j WITH (kafka_topic='@j') AS {join};"
    for turn, state_bytes in enumerate([2**26, 2**26, 400_000, 0]):
        with cluster.connect(budget=MemoryBudget(state_bytes=state_bytes)) as db:
            db.run("" if turn else script)
            for name, start in (("s", 10**5 * (turn + 1)), ("r", 10**5 * turn)):
                count = 10_000 if name == "s" and turn == 2 else 50
                db.insert(name, [{"k": "a", "v": start + n, "ts": 1} for n in range(count)])
            db.insert("s", [{"k": "a", "v": 10**5 * turn + 7, "ts": 1}])
            assert len(cluster.messages("@j", 51 * turn + 1)) == 51 * turn + 1
        assert bool(left) == (turn >= 2)
