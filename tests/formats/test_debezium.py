import pytest
from formats.change_events import ROWS, TABLE, event

import tailrace

MS = 1_529_507_596_945  # 2018-06-20 15:13:16.945 UTC.
DAY = {"year": 2018, "month": 6, "day": 20, "specialValue": None}
CLOCK = {"hour": 17, "minute": 13, "second": 16, "nanos": 945_104_000, "offsetSeconds": 7200}


@pytest.mark.parametrize("fields", [None, {"id": {"type": "int32"}}])
def test_table_follows_inserts_updates_deletions_and_key_changes(read, fields):
    events = [event("r", None, {"id": n, "name": "old"}, fields) for n in range(1, 6)]
    events += [
        event("u", None, {"id": 1, "name": "new"}, fields),
        event("u", {"id": 2, "name": "old"}, {"id": 2, "name": None}, fields),
        event("d", {"id": 3, "name": None}, None, fields),
        "null",
        '{"schema": null, "payload": null}',
        event("u", {"id": 4, "name": "old"}, {"id": 9, "name": "moved"}, fields),
        event("c", None, {"id": 6, "name": "added"}, fields),
    ]
    assert read(events) == [(1, "new"), (2, None), (5, "old"), (6, "added"), (9, "moved")]
    assert "skipped" not in read.said.lower()


def test_aggregate_takes_back_what_a_change_replaces(read):
    events = [event("c", None, {"id": n, "name": "a"}) for n in (1, 2, 3)]
    events += [event("u", None, {"id": 1, "name": "b"}), event("d", {"id": 2})]
    sql = f"""{TABLE} CREATE TABLE counts AS SELECT name, COUNT(*) AS n FROM parts GROUP BY name;
        SELECT * FROM counts ORDER BY name;"""
    assert read(events, sql) == [("a", 1), ("b", 1)]


def test_file_in_a_data_folder_is_a_log_of_changes(read, tmp_path):
    options = TABLE + ROWS, "--data", tmp_path / "data"
    assert read([event("c", None, {"id": 1})], *options) == [(1, None)]
    assert read([event("c", None, {"id": 2})], *options) == [(1, None), (2, None)]


def test_unwrapped_rows_are_read_too(read):
    assert read(['{"id":1,"name":"a"}', '{"id":2}', '{"id":2,"__deleted":"true"}']) == [(1, "a")]


@pytest.mark.parametrize("has_schema", [False, True])
@pytest.mark.parametrize(
    ("type_", "name", "value", "text"),
    [
        ("DECIMAL(8, 2)", "org.apache.kafka.connect.data.Decimal", "BBo=", "10.50"),
        ("DECIMAL(8, 2)", "org.apache.kafka.connect.data.Decimal", "++Y=", "-10.50"),
        ("DECIMAL(8, 2)", "", "10.50", "10.50"),
        ("DECIMAL(8, 2)", "", 10.5, "10.50"),
        ("DOUBLE", "io.debezium.data.VariableScaleDecimal", {"scale": 3, "value": "BBo="}, "1.05"),
        ("DATE", "io.debezium.time.Date", 17702, "2018-06-20"),
        ("TIME", "io.debezium.time.Time", 54_796_000, "15:13:16"),
        ("TIME", "io.debezium.time.MicroTime", 54_796_000_000, "15:13:16"),
        ("TIME", "io.debezium.time.NanoTime", 54_796_000_000_000, "15:13:16"),
        ("TIME", "io.debezium.time.ZonedTime", "15:13:16Z", "15:13:16"),
        ("TIMESTAMP", "io.debezium.time.Timestamp", MS, "2018-06-20T15:13:16.945"),
        (
            "TIMESTAMP",
            "io.debezium.time.MicroTimestamp",
            MS * 1000 + 104,
            "2018-06-20T15:13:16.945",
        ),
        ("TIMESTAMP", "io.debezium.time.NanoTimestamp", MS * 10**6, "2018-06-20T15:13:16.945"),
        ("TIMESTAMP", "io.debezium.time.MicroTimestamp", 10**14, "1973-03-03T09:46:40.000"),
        (
            "TIMESTAMP",
            "io.debezium.time.ZonedTimestamp",
            "2018-06-20T15:13:16.945104Z",
            "2018-06-20T15:13:16.945",
        ),
        ("DATE", "io.debezium.time.IsoDate", "2018-06-20Z", "2018-06-20"),
        ("TIME", "io.debezium.time.IsoTime", "15:13:16Z", "15:13:16"),
        ("DATE", "io.debezium.time.StructuredDate", DAY, "2018-06-20"),
        ("TIME", "io.debezium.time.StructuredZonedTime", CLOCK | {"nanos": 0}, "15:13:16"),
        (
            "TIMESTAMP",
            "io.debezium.time.StructuredZonedTimestamp",
            DAY | CLOCK,
            "2018-06-20T15:13:16.945",
        ),
        ("TIMESTAMP", "io.debezium.time.MicroTimestamp", 9223372036825200000, None),
        ("TIMESTAMP", "io.debezium.time.MicroTimestamp", -9223372036832400000, None),
        ("TIMESTAMP", "io.debezium.time.NanoTimestamp", 2**63 - 1, None),
        ("TIMESTAMP", "io.debezium.time.ZonedTimestamp", "infinity", None),
        ("DATE", "io.debezium.time.Date", -2147472692, None),
        ("DATE", "io.debezium.time.StructuredDate", {"specialValue": "POSITIVE_INFINITY"}, None),
        ("ARRAY<INT>", "io.debezium.data.Json", "[1, 2]", "[1, 2]"),
    ],
)
def test_encodings_of_decimals_and_times(read, type_, name, value, text, has_schema):
    fields = {"x": {"name": name, "parameters": {"scale": "2"}}} if has_schema else None
    sql = TABLE.replace("name STRING", f"x {type_}") + "SELECT CAST(x AS STRING) AS x FROM parts;"
    assert read([event("c", None, {"id": 1, "x": value}, fields)], sql) == [(text,)]


def test_schema_says_a_decimals_scale_whatever_the_column_is(read):
    fields = {
        "price": {"name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "1"}}
    }
    events = [event("c", None, {"id": 1, "price": "BBo="}, fields)]
    assert read(events, TABLE + "SELECT price FROM parts;") == [(105,)]


def test_unchanged_large_value_comes_from_before_and_is_never_the_placeholder(read):
    after = {"name": "__debezium_unavailable_value"}
    events = [event("u", {"id": 1, "name": "long"}, after | {"id": 1})]
    assert read([*events, event("u", None, after | {"id": 2})]) == [(1, "long"), (2, None)]
    assert "REPLICA IDENTITY FULL" in read.said


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (event("m"), "not a change of a row"),
        (event("d"), "no value for the key ID"),
        (event("u", {"id": 1}), "no `after`"),
        (event("u", {"id": 1}, {"id": 1, "price": "dear!"}), "PRICE"),
        (event("u", {"id": 1}, {"id": "x"}), "ID"),
        ("7", "not a change event"),
    ],
)
def test_event_that_cannot_be_applied_is_counted_and_changes_nothing(read, line, cause):
    assert read([event("c", None, {"id": 1, "name": "a"}), line]) == [(1, "a")]
    assert cause in read.said and "parts.jsonl:2" in read.said


def test_stream_cannot_have_the_format():
    with tailrace.connect() as db, pytest.raises(tailrace.TailraceError, match="for a table"):
        db.execute(TABLE.replace("TABLE", "STREAM").replace("PRIMARY ", ""))
