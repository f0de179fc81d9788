"""A topic's backlog, as an input and on a cluster."""

import pytest

from tailrace.engine.clock import system_clock
from tests.driver.test_backlogs import (
    COUNT,
    HOUR,
    SCRIPT,
    append,
    check_all_were_in_time,
    readings,
    serving,
)
from tests.driver.test_mqtt import publish


def test_input_is_merged_with_a_file_and_a_record_ahead_makes_none_late(cluster, tmp_path):
    rows = readings(ahead_at=23)
    cluster.create("@r", 1)
    append(path := tmp_path / "r.jsonl", rows[::3])
    cluster.send("@r", [row for row in rows if row not in rows[::3]])
    url = f"kafka://{cluster.address}/{cluster.named('@r')}"
    with serving(tmp_path / "d", [str(path), url], COUNT) as db:
        check_all_were_in_time(db, COUNT - 3)


@pytest.mark.parametrize("in_kafka", [slice(0, None, 3), slice(30, None), slice(30)])
def test_input_is_merged_with_the_backlog_of_mqtt(cluster, mosquitto, tmp_path, in_kafka):
    rows = readings()
    cluster.create("@r", 2)
    inputs = [f"kafka://{cluster.address}/{cluster.named('@r')}", mosquitto.url("in/#")]
    with serving(tmp_path / "d", inputs):
        pass
    cluster.send("@r", rows[in_kafka])
    publish(mosquitto, *(row for row in rows if row not in rows[in_kafka]))
    for _ in range(2):  # The second run finds nothing new.
        with serving(tmp_path / "d", inputs, COUNT) as db:
            check_all_were_in_time(db, COUNT - 2)


@pytest.mark.parametrize("partitions", [1, 3])
def test_record_ahead_of_the_clock_hides_no_episode_of_a_backlog(cluster, partitions):
    cluster.create("@r", partitions)
    cluster.send("@r", readings(ahead_at=5), partition=0)
    db = cluster.connect()
    db.run(SCRIPT.partition("CREATE TABLE")[0].replace("'r'", "'@r'"))
    db.run("""SET 'auto.offset.reset' = 'earliest';
        CREATE ALERT hot ON r BY dev WHEN v BETWEEN 20 AND 29 FOR 2 MINUTES
          WITH (KAFKA_TOPIC='@hot');""")
    told = [(row["STATE"], row["PAST"]) for row in cluster.values("@hot", 2)]
    assert (told, db.skipped) == ([("firing", True), ("resolved", True)], {})


def test_device_that_is_always_ahead_fires_live(cluster):
    cluster.create("@r")
    db = cluster.connect()
    db.run(SCRIPT.partition("CREATE TABLE")[0].replace("'r'", "'@r'"))
    db.run("CREATE ALERT hot ON r BY dev WHEN v > 0 WITH (KAFKA_TOPIC='@hot');")
    for count, v in enumerate([1, 0], 1):
        cluster.send("@r", [{"dev": "a", "ts": system_clock() + HOUR, "v": v}], partition=0)
        assert [row["PAST"] for row in cluster.values("@hot", count)] == [False] * count
