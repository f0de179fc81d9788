"""What an engine does alike on every backend. A new backend is added to `site`, and must pass.

Kafka's queries work in their own time, so results are awaited there. To show that something does
not happen, a test awaits a later result that would have had to come after it.
"""

from contextlib import ExitStack
from uuid import uuid4

import pytest
from servers.process import wait_until

from tailrace.api.connection import Connection
from tailrace.backends.local.backend import LocalBackend
from tailrace.backends.memory import MemoryBackend
from tailrace.dataflow.skip_counts import SkipCounts
from tailrace.engine.scripts.runner import run_scripts
from tailrace.model.errors import AnalysisError, RowsNotStored, Script, UsageError

KAFKA = pytest.param("kafka", marks=[pytest.mark.slow, pytest.mark.xdist_group("kafka")])
durable = pytest.mark.parametrize("site", ["local", KAFKA], indirect=True)

# `@` stands for a prefix, as the tests share a broker.
READINGS = """CREATE STREAM readings (device STRING KEY, site STRING, watts INT, ts BIGINT)
    WITH (kafka_topic='@readings', value_format='JSON', partitions=2, timestamp='ts');"""
TOTALS = """CREATE OR REPLACE TABLE totals WITH (kafka_topic='@totals') AS
    SELECT site, SUM(watts) AS total FROM readings {} GROUP BY site;"""
DEVICES = """CREATE TABLE devices (device STRING PRIMARY KEY, owner STRING)
    WITH (kafka_topic='@devices', value_format='JSON', partitions=2);"""
OWNERS = "CREATE TABLE owners WITH (kafka_topic='@owners') AS SELECT * FROM devices;"
PEAKS = """CREATE TABLE peaks WITH (kafka_topic='@peaks') AS SELECT site, MAX(watts) AS peak
    FROM readings WINDOW TUMBLING (SIZE 10 SECONDS, GRACE PERIOD 0 SECONDS)
    GROUP BY site EMIT FINAL;"""


class Site:
    """An engine on one backend's storage, which can be opened again."""

    def __init__(self, new_backend, prefix, stack):
        self._new_backend, self._prefix, self._stack = new_backend, prefix, stack
        self._open()

    def reopen(self):
        self.db.close()
        self._open()

    def run(self, sql):
        return self.db.execute(sql.replace("@", self._prefix))

    def run_script(self, sql):
        run_scripts(self.db.engine, [Script("start.sql", sql.replace("@", self._prefix))], {})

    def read(self, watts, *, site="north", device="press", ts=1000):
        self.db.insert("readings", [{"device": device, "site": site, "watts": watts, "ts": ts}])

    def rows(self, sql):
        return sorted(tuple(row.values()) for row in self.db.query(sql))

    def names(self, what):
        return [row[0] for row in self.rows(f"SHOW {what};")]

    def statuses(self):
        return [running.status for running in self.db.engine.all_queries()]

    def expect(self, sql, expected):
        self._await(lambda: self.rows(sql) == expected)
        assert self.rows(sql) == expected

    def expect_pushed(self, subscription, expected):
        rows = []
        self._await(lambda: rows.extend(subscription.poll()) or len(rows) >= len(expected))
        assert [tuple(row.values()) for row in rows] == expected

    def _await(self, is_done):
        if self.db.engine.backend.is_shared:
            wait_until(is_done, 60)
        else:
            is_done()

    def _open(self):
        self.db = self._stack.enter_context(Connection(self._new_backend()))


@pytest.fixture(params=["memory", "local", KAFKA])
def site(request, tmp_path):
    name = f"t{uuid4().hex[:8]}"

    def on_kafka():
        address = request.getfixturevalue("kafka").address  # It skips without the `kafka` extra.
        from tailrace.backends.kafka.backend import KafkaBackend
        from tailrace.connectors.kafka.settings import KafkaSettings

        settings = KafkaSettings(address, own={"tailrace.idle.ms": "400"})
        return KafkaBackend(settings, str(tmp_path), name)

    makers = {"memory": MemoryBackend, "local": lambda: LocalBackend(str(tmp_path))}
    with ExitStack() as stack:
        yield Site((makers | {"kafka": on_kafka})[request.param], f"{name}-", stack)


def test_catalog_shows_what_was_created_altered_and_dropped(site):
    site.run(READINGS + DEVICES + "CREATE TYPE place AS STRUCT<bay INT>;")
    site.run("ALTER STREAM readings ADD COLUMN spot place;")
    assert (site.names("STREAMS"), site.names("TABLES")) == (["READINGS"], ["DEVICES"])
    assert site.names("TYPES") == ["PLACE"]
    assert "SPOT" in [row[0] for row in site.rows("DESCRIBE readings;")]
    site.run("DROP STREAM readings; DROP TABLE devices; DROP TYPE place;")
    assert site.names("STREAMS") == site.names("TABLES") == site.names("TYPES") == []


def test_wrong_statement_changes_nothing_and_those_before_it_stay(site):
    with pytest.raises(AnalysisError, match="NOPE"):
        site.run(READINGS + TOTALS.format("WHERE nope > 0") + DEVICES)
    assert (site.names("STREAMS"), site.names("TABLES")) == (["READINGS"], [])
    assert site.statuses() == []
    with pytest.raises(AnalysisError, match="already"):
        site.run(READINGS)


def test_pull_query_finds_the_latest_row_of_each_key_also_from_before_its_query(site):
    site.run(DEVICES + "INSERT INTO devices VALUES ('press', 'a');")
    site.run("INSERT INTO devices VALUES ('drill', 'a');" + OWNERS)
    site.db.insert(
        "devices", [{"device": "lathe", "owner": "b"}, {"device": "press", "owner": "c"}]
    )
    site.expect("SELECT * FROM owners;", [("drill", "a"), ("lathe", "b"), ("press", "c")])
    assert site.rows("SELECT owner FROM owners WHERE device = 'press';") == [("c",)]
    assert site.rows("SELECT owner FROM owners WHERE device = 'saw';") == []


def test_bad_row_is_counted_and_the_others_are_processed(site):
    site.run(READINGS + TOTALS.format(""))
    rows = [
        {"device": f"d{watts}", "site": "north", "watts": watts, "ts": 1} for watts in (1, "x", 2)
    ]
    site.db.insert("readings", rows)
    assert site.db.skipped["bad"] == 1
    site.expect("SELECT * FROM totals;", [("north", 3)])


def test_insert_of_a_row_that_is_left_out_is_an_error_and_the_others_are_stored(site):
    site.run(READINGS + DEVICES + TOTALS.format(""))
    columns = "INSERT INTO readings (device, site, watts, ts) VALUES"
    with pytest.raises(RowsNotStored, match=r"no usable time.* row 2 of 3\. The others"):
        site.run(f"{columns} ('a', 'n', 1, 1), ('b', 'n', 2, NULL), ('c', 'n', 4, 1);")
    with pytest.raises((RowsNotStored, AnalysisError), match="NULL"):
        site.run("INSERT INTO devices VALUES (NULL, 'a');")
    site.run(f"{columns} ('d', NULL, 8, 1);")  # The stream has it, though the query does not.
    site.expect("SELECT * FROM totals;", [("n", 5)])


def test_script_with_a_bad_row_fails_at_every_start_and_stores_no_row_twice(site):
    script = READINGS + TOTALS.format("")
    script += "INSERT INTO readings (device, site, watts, ts) VALUES ('a', 'n', 1, 1), ({});"
    is_durable = site.db.engine.backend.is_durable
    for _ in range(1 + is_durable):
        with pytest.raises(AnalysisError, match=r"(?s)start.sql.*no usable time"):
            site.run_script(script.format("'b', 'n', 2, NULL"))
    if is_durable:
        site.run_script(script.format("'b', 'n', 2, 1"))
        site.expect("SELECT * FROM totals;", [("n", 3)])


@pytest.mark.parametrize("site", ["local", KAFKA], indirect=True)
def test_skip_counts_have_each_record_once_and_last_until_the_drop(site):
    def counted():
        with site.db.engine.transaction() as engine:
            skips = SkipCounts(engine.backend.metadata).of(f"{site._prefix}readings")
        return skips and (skips.total.records, skips.by_reason["bad"].records)

    log = "CREATE STREAM ksql_processing_log (message STRING) WITH (kafka_topic='@log', {});"
    site.run(log.format("value_format='JSON', partitions=1") + READINGS + TOTALS.format("") + PEAKS)
    for name in (None, "north", None):
        site.read(1, site=name)
    site.read("unreadable")
    site.run("SET 'auto.offset.reset'='earliest';" + TOTALS.format("").replace("totals", "again"))
    site._await(lambda: site.db.skipped["bad"] == 7)
    # On Kafka, what is skipped after a repartition counts under its query.
    expected = (1, 1) if site.db.engine.backend.is_shared else (3, 3)
    assert (site.db.skipped["bad"], counted()) == (7, expected)
    site.reopen()
    assert counted() == expected
    site.run("DROP TABLE again; DROP TABLE totals; DROP TABLE peaks; DROP STREAM readings;")
    site.run(READINGS)
    assert counted() is None


def test_push_query_gives_new_rows_in_order_until_it_is_closed(site):
    site.run(READINGS)
    site.read(1)
    with site.db.subscribe("SELECT watts FROM readings WHERE watts <> 3 EMIT CHANGES;") as rows:
        assert site.statuses() == ["RUNNING"]
        for watts in (2, 3, 4):
            site.read(watts)
        site.expect_pushed(rows, [(2,), (4,)])
    assert site.statuses() == []


def test_push_query_joins_rows_that_a_table_had_before(site):
    site.run(READINGS + DEVICES + "INSERT INTO devices VALUES ('press', 'a');")
    join = "SELECT watts, owner FROM readings r JOIN devices d ON r.device = d.device"
    rows = site.db.subscribe(f"{join} EMIT CHANGES LIMIT 1;")
    site.read(5)
    site.expect_pushed(rows, [(5, "a")])


def test_final_window_is_written_once_stream_time_has_passed_it(site):
    site.run(READINGS + PEAKS)
    for watts, ts in (70, 1000), (80, 9000), (20, 10_000), (99, 9500), (10, 20_000):
        site.read(watts, ts=ts)
    site.expect("SELECT WINDOWSTART, peak FROM peaks;", [(0, 80), (10_000, 20)])


def test_paused_query_takes_nothing_and_misses_nothing(site):
    witness = TOTALS.format("").replace("totals", "witness")
    site.run(READINGS + TOTALS.format("") + witness)
    site.read(1)
    site.expect("SELECT total FROM totals;", [(1,)])
    query = site.db.engine.all_queries()[0].id
    site.run(f"PAUSE {query};")
    assert site.statuses() == ["PAUSED", "RUNNING"]
    site.read(2)
    site.expect("SELECT total FROM witness;", [(3,)])
    assert site.rows("SELECT total FROM totals;") == [(1,)]
    site.run(f"RESUME {query};")
    site.read(4)
    site.expect("SELECT total FROM totals;", [(7,)])


def test_replaced_query_keeps_its_state_and_follows_its_new_filter(site):
    site.run(READINGS + TOTALS.format("WHERE watts > 0"))
    site.read(1)
    site.expect("SELECT total FROM totals;", [(1,)])
    site.run(TOTALS.format("WHERE watts > 5"))
    site.read(2)
    site.read(10)
    site.expect("SELECT total FROM totals;", [(11,)])
    assert site.statuses() == ["RUNNING"]


def test_source_in_use_cannot_be_dropped_and_dropping_a_sink_ends_its_query(site):
    site.run(READINGS + TOTALS.format(""))
    with pytest.raises(AnalysisError, match="TOTALS"):
        site.run("DROP STREAM readings;")
    site.run("DROP TABLE totals; DROP STREAM readings;")
    assert site.statuses() == site.names("STREAMS") == site.names("TABLES") == []


def test_table_whose_topic_was_deleted_starts_empty(site):
    site.run(DEVICES + "INSERT INTO devices VALUES ('press', 'a');")
    site.run("DROP TABLE devices DELETE TOPIC;" + DEVICES + OWNERS)
    site.run("INSERT INTO devices VALUES ('lathe', 'b');")
    site.expect("SELECT * FROM owners;", [("lathe", "b")])


SCRIPT = READINGS + TOTALS.format("") + "INSERT INTO readings VALUES ('press', 'north', 1, 1000);"


def test_script_starts_its_queries_before_its_inserts(site):
    site.run_script(SCRIPT)
    site.expect("SELECT * FROM totals;", [("north", 1)])


def test_closed_engine_refuses_work(site):
    site.db.close()
    with pytest.raises(UsageError, match="closed"):
        site.run(READINGS)


@durable
def test_script_is_not_carried_out_twice(site):
    site.run_script(SCRIPT)
    site.reopen()
    site.run_script(SCRIPT + DEVICES)
    site.read(10)
    site.expect("SELECT * FROM totals;", [("north", 11)])
    assert site.names("TABLES") == ["DEVICES", "TOTALS"]


@durable
def test_catalog_records_state_and_metadata_are_there_after_reopening(site):
    site.run(READINGS + DEVICES + PEAKS + "DROP TABLE devices; CREATE TYPE bay AS INT;")
    site.read(70, ts=1000)
    site.read(80, ts=11_000)
    site.expect("SELECT peak FROM peaks;", [(70,)])
    with site.db.engine.transaction() as engine:
        engine.backend.metadata["position"] = [1, "a"]
    site.reopen()
    assert (site.names("TABLES"), site.names("TYPES")) == (["PEAKS"], ["BAY"])
    assert site.rows("SELECT watts FROM readings;") == [(70,), (80,)]
    with site.db.engine.transaction() as engine:
        assert engine.backend.metadata["position"] == [1, "a"]
    site.read(20, ts=12_000)
    site.read(10, ts=20_000)
    site.expect("SELECT peak FROM peaks;", [(70,), (80,)])


@durable
def test_query_is_still_paused_after_reopening(site):
    site.run(READINGS + TOTALS.format("") + "PAUSE ALL;")
    site.read(1)
    site.reopen()
    site.read(2)
    assert (site.statuses(), site.rows("SELECT * FROM totals;")) == (["PAUSED"], [])
    site.run("RESUME ALL;")
    site.expect("SELECT * FROM totals;", [("north", 3)])
