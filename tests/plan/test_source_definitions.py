import pytest
from plan.planning import planned, plant, run

from tailrace.model.sources import Deduplication, Format, TimeRule
from tailrace.model.types import DOUBLE, STRING
from tailrace.plan.actions import Nothing

BARE_JSON = Format("JSON", wrapped=False)


def declared(columns, properties):
    script = f"CREATE STREAM s ({columns}) WITH (kafka_topic='s', format='JSON', {properties});"
    return planned(script).source


@pytest.mark.parametrize(
    ("columns", "properties", "rule"),
    [
        ("ts STRING", "timestamp='ts'", TimeRule(("TS",), STRING)),
        ("`ts` STRING, ts INT", "timestamp='`ts`'", TimeRule(("ts",), STRING)),
        (
            "p STRUCT<ts DOUBLE>",
            "timestamp='p->ts', timestamp_unit='seconds'",
            TimeRule(("P", "TS"), DOUBLE, unit="SECONDS"),
        ),
        (
            "ts STRING KEY",
            "timestamp='ts', timestamp_format='yyyy-MM-dd', timestamp_zone='Asia/Seoul'",
            TimeRule(("TS",), STRING, "yyyy-MM-dd", zone="Asia/Seoul"),
        ),
    ],
)
def test_timestamp_properties_become_a_time_rule(columns, properties, rule):
    assert declared(columns, properties).time == rule


def test_repeats_and_future_times_are_stream_properties():
    options = "deduplicate_by='a, b', deduplicate_for='1 hour', max_future='none'"
    source = declared("a INT, b INT", options)
    assert source.deduplication == Deduplication(("A", "B"), 3_600_000)
    assert source.max_future_ms is None


def test_one_json_key_column_is_bare_and_several_are_wrapped():
    assert declared("a INT KEY, v INT", "partitions=1").key_format == BARE_JSON
    assert declared("a INT KEY, b INT KEY, v INT", "partitions=1").key_format == Format("JSON")


def test_sink_inherits_formats_partitions_and_max_future_but_not_the_time_column():
    sink = planned(
        "CREATE STREAM a (k INT KEY, ts BIGINT) WITH (kafka_topic='a', format='DELIMITED', "
        "value_delimiter='TAB', partitions=3, timestamp='ts', max_future='1 SECOND');"
        "CREATE STREAM b AS SELECT * FROM a;"
    ).source
    assert (sink.key_format, sink.value_format) == (Format("DELIMITED"), Format("DELIMITED", "\t"))
    assert (sink.topic, sink.partitions, sink.max_future_ms, sink.time) == ("B", 3, 1000, None)


def test_settings_fill_in_what_a_statement_leaves_out():
    settings = {
        "ksql.persistence.default.format.key": "delimited",
        "ksql.persistence.default.format.value": "JSON",
        "ksql.persistence.wrap.single.values": "false",
        "ksql.output.topic.name.prefix": "out-",
    }
    sink = planned(
        "CREATE STREAM a (x INT, y INT) WITH (kafka_topic='a', key_format='NONE');"
        "CREATE STREAM b AS SELECT * FROM a PARTITION BY x;",
        settings,
    ).source
    assert (sink.topic, sink.key_format.name) == ("out-B", "DELIMITED")
    assert sink.value_format == BARE_JSON


def test_window_stays_in_the_key_until_the_key_changes():
    hourly = plant().sources["PEAKS"].window
    assert planned("CREATE TABLE t AS SELECT * FROM peaks;").source.window == hourly
    assert planned("CREATE STREAM s AS SELECT * FROM hours PARTITION BY dev;").source.window
    assert not planned("CREATE STREAM s AS SELECT * FROM hours PARTITION BY peak;").source.window


@pytest.mark.parametrize(
    "script",
    [
        "ALTER TABLE owners ADD COLUMN since INT;",
        "CREATE OR REPLACE TABLE owners (device STRING PRIMARY KEY, person STRING, since INT) "
        "WITH (kafka_topic='owners', value_format='JSON');",
    ],
)
def test_source_can_gain_columns_at_its_end(script):
    names = [column.name for column in planned(script).source.columns]
    assert names == ["DEVICE", "PERSON", "SINCE"]


@pytest.mark.parametrize(
    "script",
    [
        "CREATE STREAM IF NOT EXISTS alarms AS SELECT * FROM readings;",
        "DROP STREAM IF EXISTS gone;",
        "CREATE TYPE t AS INT; CREATE TYPE IF NOT EXISTS t AS STRING;",
        "CREATE TYPE t AS INT; DROP TYPE t; DROP TYPE IF EXISTS t;",
    ],
)
def test_if_exists_and_if_not_exists_leave_nothing_to_do(script):
    assert isinstance(planned(script), Nothing)


def test_dropped_name_can_be_used_again():
    catalog = plant()
    run("DROP TABLE owners; CREATE STREAM owners AS SELECT * FROM alarms;", catalog)
    assert not catalog.sources["OWNERS"].is_table
