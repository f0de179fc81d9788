import random
import struct

import pytest
from formats.sparkplug_payloads import payload, session
from formats.unpacked import NOW, Signals

from tailrace.formats.signals.sparkplug_wire import METRICS, read_message, read_metric

TEMP = {"name": "Motor/Temp", "alias": 300, "datatype": 2, "int_value": 20}


@pytest.fixture
def signals():
    """A node and its device have been born."""
    signals = Signals()
    rebirth = {"name": "Node Control/Rebirth", "datatype": 11, "boolean_value": False}
    assert signals.values("spBv1.0/g/NBIRTH/n", payload(session(4), rebirth)) == {
        ("g/n", "online"): 1
    }
    assert signals.values("spBv1.0/g/DBIRTH/n/d", payload(TEMP)) == {
        ("g/n/d", "online"): 1,
        ("g/n/d", "Motor/Temp"): 20,
    }
    return signals


def test_data_takes_its_name_and_sign_from_the_birth_and_its_time_from_itself(signals):
    old = {"alias": 300, "int_value": 2**16 - 5, "timestamp": NOW - 10**7, "is_historical": True}
    data = payload(old, {"alias": 300, "int_value": 2**32 - 6}, timestamp=NOW - 1)
    assert signals.rows("spBv1.0/g/DDATA/n/d", data) == [
        ("g/n/d", "Motor/Temp", -5, None, None, NOW - 10**7),
        ("g/n/d", "Motor/Temp", -6, None, None, NOW - 1),
    ]


def test_each_datatype_is_read(signals):
    members = {"metrics": [{"name": "rpm", "datatype": 3, "int_value": 2**32 - 1}]}
    metrics = [
        {"name": "u32", "datatype": 7, "int_value": 2**32 - 1},
        {"name": "i64", "datatype": 4, "long_value": 2**64 - 2},
        {"name": "float", "datatype": 9, "float_value": 21.7},
        {"name": "double", "datatype": 10, "double_value": 0.0},
        {"name": "bool", "datatype": 11, "boolean_value": False},
        {"name": "text", "datatype": 12, "string_value": "läuft"},
        {"name": "null", "datatype": 10, "is_null": True},
        {"name": "array", "datatype": 23, "bytes_value": struct.pack("<2h", -1, 2)},
        {"name": "pump", "datatype": 19, "template_value": members},
        {"name": "Pump", "datatype": 19, "template_value": members | {"is_definition": True}},
    ]
    found = signals.values("spBv1.0/g/NDATA/n", payload(*metrics))
    assert {signal: value for (_, signal), value in found.items()} == {
        "u32": 2**32 - 1,
        "i64": -2,
        "float": 21.7,
        "double": 0,
        "bool": 0,
        "text": "läuft",
        "array.0": -1,
        "array.1": 2,
        "pump.rpm": -1,
    }
    assert signals.faults == []


@pytest.mark.parametrize(
    ("metric", "cause"),
    [
        ({"alias": 9, "int_value": 1}, "Alias 9 has no name, as no birth of g/n/d"),
        ({"name": "x", "double_value": float("nan")}, "not a finite number"),
        ({"name": "x", "datatype": 17, "bytes_value": b"a"}, "it is bytes"),
        (TEMP | {"properties": {"keys": ["Quality"], "values": [{"int_value": 0}]}}, "quality"),
    ],
)
def test_odd_metric_is_counted_and_costs_no_other(signals, metric, cause):
    data = payload(metric, {"alias": 300, "int_value": 1})
    assert signals.values("spBv1.0/g/DDATA/n/d", data) == {("g/n/d", "Motor/Temp"): 1}
    [fault] = signals.faults
    assert cause in fault


def test_node_dies_with_its_devices_and_at_arrival(signals):
    assert signals.rows("spBv1.0/g/NDEATH/n", payload(session(4), timestamp=NOW - 10**6)) == [
        ("g/n", "online", 0, "offline", "no clock", None),
        ("g/n/d", "online", 0, "offline", "no clock", None),
    ]


def test_device_dies_alone(signals):
    assert signals.values("spBv1.0/g/DDEATH/n/d", payload()) == {("g/n/d", "online"): 0}


def test_death_of_an_earlier_session_changes_nothing(signals):
    assert signals.rows("spBv1.0/g/NDEATH/n", payload(session(3))) == []
    assert "earlier session" in signals.faults[0]


def test_aliases_of_an_earlier_session_are_not_used(signals):
    signals.rows("spBv1.0/g/NBIRTH/n", payload(session(5)))
    assert signals.rows("spBv1.0/g/DDATA/n/d", payload({"alias": 300, "int_value": 1})) == []
    assert "no birth" in signals.faults[0]


def test_payload_that_gives_no_row_says_how_many_values_it_had(signals):
    data = payload(*({"alias": alias, "int_value": 1} for alias in range(3)))
    assert signals.rows("spBv1.0/g/DDATA/n/d", data) == []
    assert signals.faults[0].endswith("2 more values were left out.")


def test_command_is_no_reading(signals):
    assert signals.rows("spBv1.0/g/DCMD/n/d", payload(TEMP)) == []


def test_damaged_payload_gives_rows_or_a_cause(signals):
    chance, template = random.Random(2), {"name": "t", "template_value": {"metrics": [TEMP]}}
    whole = payload(session(4), TEMP, template, {"name": "f", "float_value": 1}, timestamp=NOW)
    for _ in range(4000):
        data = bytearray(whole[: chance.choice([None, chance.randrange(len(whole))])])
        for _ in range(2 if data else 0):
            data[chance.randrange(len(data))] = chance.choice([chance.randrange(256), 16, 18, 26])
        topic = f"spBv1.0/g/{chance.choice(['NBIRTH', 'NDATA', 'NDEATH'])}/n"
        rows = signals.rows(topic, bytes(data))
        assert rows or signals.faults
        assert all(row[2] is None or type(row[2]) is float for row in rows)


def test_quick_way_to_read_a_metric_agrees_with_the_general_one():
    chance = random.Random(4)
    options = {"alias": 300, "timestamp": NOW, "datatype": 10, "is_null": False, "name": "a"}
    for _ in range(500):
        metric = {name: value for name, value in options.items() if chance.random() < 0.6}
        value = {chance.choice(["double_value", "float_value", "int_value"]): chance.randrange(999)}
        [data] = read_message(payload(metric | value), (METRICS,))[METRICS]
        assert read_metric(data) == read_message(data)
