import random

import pytest
from formats.unpacked import COLUMNS, NOW, Signals, declaration

import tailrace


@pytest.fixture
def signals():
    return Signals()


@pytest.mark.parametrize(
    ("payload", "value", "text"),
    [
        ("21.5", 21.5, None),
        ("-7", -7.0, None),
        (" +3.5\r\n", 3.5, None),
        ("21.5\0", 21.5, None),
        ('"12.5"', 12.5, None),
        ("ON", 1.0, "ON"),
        ("off", 0.0, "off"),
        ("true", 1.0, "true"),
        ("False", 0.0, "False"),
        ("running fast", None, "running fast"),
        ("mode is=manual", None, "mode is=manual"),
        ("007", None, "007"),
    ],
)
def test_bare_value_is_named_by_the_last_level(signals, payload, value, text):
    [row] = signals.rows("plant/press/temp", payload)
    assert row == ("plant/press", "temp", value, text, "no clock", None)
    assert type(row[2]) is type(value)


def test_each_leaf_of_an_object_is_a_signal(signals):
    payload = {"a": {"b": 1, "c": [2.5, {"d": "ON"}]}, "e": None, "f": False, "ts": NOW - 5}
    assert signals.rows("z/lamp", payload) == [
        ("z/lamp", "a.b", 1.0, None, None, NOW - 5),
        ("z/lamp", "a.c.0", 2.5, None, None, NOW - 5),
        ("z/lamp", "a.c.1.d", 1.0, "ON", None, NOW - 5),
        ("z/lamp", "f", 0.0, "false", None, NOW - 5),
    ]


@pytest.mark.parametrize("form", ["[%s,%s]", "%s\n%s\n"])
def test_each_object_of_a_batch_has_its_own_time(signals, form):
    objects = tuple(f'{{"ts":{NOW - age},"x":{age}}}' for age in (2000, 1000))
    rows = signals.rows("a", form % objects)
    assert [(row[1], row[2], row[5]) for row in rows] == [
        ("x", 2000, NOW - 2000),
        ("x", 1000, NOW - 1000),
    ]


@pytest.mark.parametrize(
    ("topic", "payload", "device", "value"),
    [
        ("tele/plug/LWT", "Online", "tele/plug", 1),
        ("tele/plug/LWT", "Offline", "tele/plug", 0),
        ("zigbee2mqtt/lamp/availability", {"state": "offline"}, "zigbee2mqtt/lamp", 0),
        ("zigbee2mqtt/lamp/availability", "online", "zigbee2mqtt/lamp", 1),
        ("zigbee2mqtt/bridge/state", {"state": "online"}, "zigbee2mqtt/bridge", 1),
        ("shellies/plug-1/online", "false", "shellies/plug-1", 0),
        ("esp/status", "offline", "esp", 0),
        ("homie/fan/$state", "lost", "homie/fan", 0),
    ],
)
def test_last_will_is_the_signal_online_of_its_device(signals, topic, payload, device, value):
    assert signals.values(topic, payload) == {(device, "online"): value}


def test_other_words_on_a_status_topic_stay_its_own_signal(signals):
    assert signals.values("press/state", "ON") == {("press", "state"): 1}
    assert signals.values("press/status", "idle") == {("press", "status"): "idle"}


def test_shelly_notification_is_timed_by_its_params(signals):
    params = {"ts": NOW / 1000 - 0.25, "switch:0": {"apower": 8.5}}
    rows = signals.rows("plug/events/rpc", {"method": "NotifyStatus", "params": params})
    assert [(row[1], row[5]) for row in rows] == [
        ("method", NOW - 250),
        ("params.switch:0.apower", NOW - 250),
    ]


def test_things_stack_uplink_is_timed_by_its_receipt_and_not_by_a_gateways_counter(signals):
    uplink = {"decoded_payload": {"level": 3}, "rx_metadata": [{"timestamp": 1_700_000_000}]}
    payload = {"received_at": "2026-05-28T20:26:39.123456789Z", "uplink_message": uplink}
    row = signals.rows("v3/app/devices/tank/up", payload)[0]
    assert row[1:] == ("uplink_message.decoded_payload.level", 3, None, None, NOW - 877)


def test_telegraf_json_and_line_protocol_name_a_series_alike(signals):
    metric = {"name": "cpu", "tags": {"z": "1", "host": "a"}, "fields": {"idle": 9.5}}
    metric["timestamp"] = NOW // 1000
    row = ("cpu,host=a,z=1", "idle", 9.5, None, None, NOW)
    assert signals.rows("t", metric) == [row]
    assert signals.rows("t", {"metrics": [metric, 5, metric]}) == [row, row]
    assert len(signals.faults) == 1
    assert signals.rows("t", f"cpu,z=1,host=a idle=9.5 {NOW}000000\n") == [row]


def test_opc_ua_fields_are_unwrapped_and_a_bad_status_is_no_reading(signals):
    fields = {
        "Plain": 1,
        "Variant": {"Type": 11, "Body": 2.0},
        "Data": {"Value": {"Type": 1, "Body": True}, "SourceTimestamp": "2026-05-28T20:26:30Z"},
        "Broken": {"Value": 0, "StatusCode": {"Code": 0x808C0000}},
    }
    message = {"DataSetWriterId": 7, "Timestamp": "2026-05-28T20:26:40Z", "Payload": fields}
    for payload in (message, {"MessageType": "ua-data", "Messages": [message]}):
        assert [(*row[:3], row[5]) for row in signals.rows("ua/line", payload)] == [
            ("ua/line/7", "Plain", 1, NOW),
            ("ua/line/7", "Variant", 2, NOW),
            ("ua/line/7", "Data", 1, NOW - 10_000),
        ]
        assert signals.faults == ['The value of "Broken" was left out: its OPC UA status is bad.']


def test_opc_publisher_samples_are_named_by_their_nodes(signals):
    samples = [{"NodeId": f"s={name}", "Value": {"Value": 1}} for name in "ab"]
    assert signals.values("ua", samples) == {("ua", "s=a"): 1, ("ua", "s=b"): 1}
    assert signals.rows("ua", {"MessageType": "ua-metadata", "MetaData": {"Name": "x"}}) == []


def test_sparkplug_as_json_is_named_by_its_metrics(signals):
    payload = {"timestamp": NOW, "metrics": [{"name": "Speed", "value": 12}], "seq": 2}
    assert signals.rows("a", payload) == [("a", "Speed", 12, None, None, NOW)]


def test_kepware_tags_are_named_by_id_and_not_by_place(signals):
    tags = [{"id": "Ch.Temp", "v": 5, "q": True, "t": NOW - 1}, {"id": "B", "v": 0, "q": False}]
    assert signals.rows("k", {"timestamp": NOW, "values": tags}) == [
        ("k", "Ch.Temp", 5, None, None, NOW - 1)
    ]
    assert len(signals.faults) == 1


@pytest.mark.parametrize(
    ("odd", "cause"),
    [
        (b'"odd":NaN', "not a finite number"),
        (b'"odd":1e999', "not a finite number"),
        (b'"odd":"-inf"', "not a finite number"),
        (b'"odd":' + b"9" * 400, "not a finite number"),
        (b'"odd":"\xff"', "not UTF-8"),
        (b'"\xff":1', "not UTF-8"),
        (b'"odd":"' + b"x" * 1025 + b'"', "over 1,024 characters"),
        (b'"' + b"x" * 513 + b'":1', "over 512 characters"),
        (b'"odd":' + b"[" * 16 + b"1" + b"]" * 16, "more than 16 levels"),
        (b'"odd":[' + b"1," * 1000 + b"1]", "over 1,000 items"),
    ],
    ids=range(10),
)
def test_odd_field_is_counted_and_costs_no_other(signals, odd, cause):
    assert signals.values("a", b'{"x":1,%b,"y":2.5}' % odd) == {("a", "x"): 1, ("a", "y"): 2.5}
    [fault] = signals.faults
    assert cause in fault


@pytest.mark.parametrize(
    ("topic", "payload", "cause"),
    [
        ("a", b"", "empty"),
        ("a", b"{}", "no value"),
        ("a", b'{"x":', "JSON"),
        ("a", b"\x01\x02\xff", "neither text"),
        ("a", b'{"x":' * 100_000, "deep"),
        ("a" * 513, b"1", "over 512"),
        ("a", b" " * 2**24 + b"1", "16 MiB"),
        ("homeassistant/sensor/a/config", b'{"name":"a"}', "discovery"),
    ],
    ids=range(8),
)
def test_payload_that_gives_no_row_is_counted(signals, topic, payload, cause):
    assert signals.rows(topic, payload) == []
    [fault] = signals.faults
    assert cause in fault


def test_payload_gives_only_so_many_rows(signals):
    assert len(signals.rows("a", {"x": [[1] * 1000] * 300})) == 200_000
    assert signals.faults == ["It has over 200,000 values, and the rest were left out."]
    assert len(signals.rows("a", {"x": 1})) == 1


def test_no_payload_is_dropped_unseen_or_gives_a_row_of_the_wrong_types():
    chance, readers = random.Random(1), [Signals(), Signals(", device_pattern='{1}/{name}'")]
    names = [
        "ts",
        "time",
        "t",
        "name",
        "fields",
        "tags",
        "metrics",
        "values",
        "id",
        "v",
        "signal",
        "value",
        "text",
        "device",
    ]
    names += [
        "Payload",
        "NodeId",
        "MessageType",
        "Messages",
        "DataSetWriterId",
        "Value",
        "Body",
        "Status",
        "params",
        "timed_by",
    ]
    leaves = [None, True, 0, -1, 1.5, NOW, 10**30, "", "on", "9", "ua-data", "2026-01-01T00:00"]

    def value(depth):
        kind = chance.random()
        if depth > 3 or kind < 0.2 * depth:
            return chance.choice(leaves)
        items = [value(depth + 1) for _ in range(chance.randrange(4))]
        return items if kind > 0.85 else {chance.choice(names): item for item in items}

    for signals in readers * 3000:
        rows = signals.rows(chance.choice(["a/b", "a/state", None]), value(0))
        assert rows or signals.faults
        for row in rows:
            kinds = zip(row, (str, str, float, str, str, int), strict=True)
            assert all(item is None or type(item) is kind for item, kind in kinds), row


@pytest.mark.parametrize(
    ("pattern", "topic", "payload", "name"),
    [
        ("{2}", "plant/press/temp", "1", ("press", "temp")),
        ("{2}", "plant/press/motor/temp", "1", ("press", "motor.temp")),
        ("{2}", "tele/plug/SENSOR", {"x": 1}, ("plug", "SENSOR.x")),
        ("{2}", "tele/plug/LWT", "Online", ("plug", "online")),
        ("{1}:{-1}", "a/b/c", {"x": 1}, ("a:c", "x")),
        ("{topic}/{serial}", "a/b", {"serial": 12, "x": 1}, ("a/b/12", "x")),
        ("{ids.name}", "a/b", {"x": 1, "ids": {"name": "tank"}}, ("tank", "x")),
        ("{host}", "t", "cpu,core=0,host=a idle=1", ("a", "cpu,core=0.idle")),
        ("{serial}", "a/b", {"x": 1}, ("a/b", "x")),
        ("{4}", "a/b", "1", ("a", "b")),
    ],
)
def test_device_pattern_names_the_device_where_it_fits(pattern, topic, payload, name):
    assert Signals(f", device_pattern='{pattern}'").values(topic, payload)[name] == 1


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        (declaration(", device_pattern='{'"), "pair of braces"),
        (declaration(", device_pattern='{0}'"), "first level"),
        (declaration(", timestamp_zone='Mars'"), "Mars"),
        (declaration().replace("DOUBLE", "INT"), "no value column VALUE INTEGER"),
        (declaration().replace("signal STRING,", ""), "needs the column SIGNAL"),
        (declaration().replace("STREAM", "TABLE").replace("KEY", "PRIMARY KEY"), "plain stream"),
        (declaration() + "ALTER STREAM signals ADD COLUMN x INT;", "no value column X"),
        (
            declaration()
            + f"CREATE STREAM b {COLUMNS} WITH (kafka_topic='signals', value_format='JSON');",
            "in another way",
        ),
        (
            declaration()
            + "CREATE STREAM b WITH (value_format='SIGNALS') AS SELECT * FROM signals;",
            "format for input",
        ),
    ],
)
def test_declaration_that_does_not_suit_the_format_is_refused(sql, cause):
    with tailrace.connect() as db, pytest.raises(tailrace.TailraceError, match=cause):
        db.execute(sql)


@pytest.mark.parametrize(
    ("topic", "payload", "reason"),
    [
        ("homeassistant/sensor/a/config", b'{"name":"a"}', "ignored"),
        ("plant/homeassistant/sensor/a/t/config", b"", "ignored"),
        ("plant/tasmota/discovery/A1/config", b'{"ip":"a"}', "ignored"),
        ("zigbee2mqtt/bridge/devices", b'[{"type":"Router"}]', "ignored"),
        ("zigbee2mqtt/bridge/logging", b'{"level":"info","message":"a"}', "ignored"),
        ("zigbee2mqtt/bridge/response/permit_join", b'{"status":"ok"}', "ignored"),
        ("spBv1.0/g/NCMD/n", b"\x08\x01", "ignored"),
        ("spBv1.0/g/DCMD/n/d", b"\x08\x01", "ignored"),
        ("ua", b'{"MessageType":"ua-metadata","MetaData":{}}', "ignored"),
        ("spBv1.0/g/NDAT/n", b"\x08\x01", "bad"),
        ("plant/press/config", b"{", "bad"),
    ],
)
def test_sound_message_that_holds_no_reading_is_counted_but_is_not_bad(
    signals, topic, payload, reason
):
    signals.unpacker.add(topic, payload, 1, NOW)
    batch = signals.unpacker.take()
    assert (batch.rows, [each.reason for each in batch.unreadable]) == ([], [reason])
