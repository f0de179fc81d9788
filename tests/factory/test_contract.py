import json
import random
from pathlib import Path

import pytest
from factory.plant import encoded, infra, message, reading
from msgspec import to_builtins

from tailrace.factory.contract.envelope import REQUIRED_KEYS, InvalidMessage
from tailrace.factory.contract.messages import read_message
from tailrace.factory.contract.schema import json_schema

DOCS = Path(__file__).resolve().parents[2] / "docs"
UNSAFE = ["../x/y", "a/b", "a\\b", ".a", "a..b", "a\n", "\ud800", "é" * 126, "", None, 7]


def read(sent):
    return read_message(*encoded(sent))


def state(source_type, payload):
    return read(message(source_type, 0, payload)).state


def test_the_published_schema_is_current():
    """Renew it with `tailrace factory schema > docs/factory-message.schema.json`."""
    assert (DOCS / "factory-message.schema.json").read_text() == json_schema()


@pytest.mark.parametrize("key", REQUIRED_KEYS)
def test_each_of_eight_keys_is_required(key):
    assert len(REQUIRED_KEYS) == 8
    with pytest.raises(InvalidMessage, match=f"no {key}"):
        read({name: value for name, value in reading(0).items() if name != key})


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *((key, value) for key in ("factory_id", "node_id", "message_id") for value in UNSAFE),
        *(("factory_id", value) for value in ("a#b", "a+b")),
        *(("source_type", value) for value in ("pipeline_heartbeat", None, [])),
        *(("payload", value) for value in (None, [], "{}")),
        *(("source_timestamp", it) for it in ("yesterday", 5, None, "0001-01-01T00:00+09:00")),
        ("schema_version", None),
    ],
    ids=lambda it: ascii(it)[:20],
)
def test_a_wrong_key_is_named(key, value):
    with pytest.raises(InvalidMessage, match=key):
        read(reading(0) | {key: value})


@pytest.mark.parametrize("body", [b"", b"{", b"\xff", b"[]", b"[" * 50_000], ids=len)
def test_a_message_is_a_json_object(body):
    with pytest.raises(InvalidMessage, match="JSON"):
        read(body)


def test_a_message_has_128_kb_at_most():
    [body] = encoded(reading(0))
    assert read(body.ljust(128 * 1024))
    with pytest.raises(InvalidMessage, match="128 KB"):
        read(body.ljust(128 * 1024 + 1))


def test_extra_keys_are_ignored_and_published_at_may_be_null():
    found = read(reading(0, published_at=None, environment_type=3, extra=[1]))
    assert (found.state, found.published_ms()) == (read(reading(0)).state, found.source_ms)


def test_empty_payloads_get_every_default():
    assert to_builtins(state("factory_state", {})) | {"missing_readings": 6} == {
        **dict.fromkeys(("temperature_celsius", "humidity_percent", "pressure_hpa"), 0),
        **dict.fromkeys(("fire_score", "fall_score", "bend_score"), 0),
        **dict.fromkeys(("aggregation_window_seconds", "sample_count", "ai_sample_count"), 0),
        "abnormal_sound": "none",
        "missing_readings": len(state("factory_state", {}).missing_readings),
    }
    assert to_builtins(state("infra_state", {})) == {
        **dict.fromkeys(("agent_status", "last_spool_write_status"), "unknown"),
        **dict.fromkeys(("last_successful_publish_at", "last_spool_write_at")),
        **dict.fromkeys(("cluster_name", "kubernetes_version"), ""),
        **dict.fromkeys(("nodes_total", "nodes_ready", "pods_total", "pods_ready"), 0),
        "publish_sequence": 0,
        "node_summary": {"total": 0, "ready": 0, "not_ready": 0},
        "workload_summary": {"total": 0, "running": 0, "not_running": 0},
        "nodes": [],
        "workloads": [],
        "devices": {},
    }
    assert to_builtins(state("image_snapshot", {})) == {
        **dict.fromkeys(("content_type", "sha256", "s3_bucket", "s3_key"), ""),
        "event_type": "UNKNOWN",
        "size_bytes": 0,
        "local_path": None,
        "upload_status": "uploaded",
    }


@pytest.mark.parametrize(("count", "fire"), [(0, None), ("0", None), (3, 0.0), (None, 0.0)])
def test_only_a_sample_count_of_zero_makes_a_groups_readings_missing(count, fire):
    payload = {
        "sensor": {"sample_count": 1, "pressure_hpa_avg": "1008.00004"},
        "ai_result": {"sample_count": count, "fire_score": 0.0},
    }
    assert state("factory_state", payload).readings() == (None, None, 1008, fire, None, None)


def test_summaries_are_counted_only_when_they_are_not_sent():
    nodes = [
        {"name": "a", "status": "Ready"},
        {"node_id": "b", "ready": "false", "status": "Ready"},
    ]
    workloads = [{"status": "Running"}, {"ready": "true"}, {"ready": "yes"}, None]
    found = state("infra_state", {"nodes": nodes, "workloads": workloads})
    assert [(it.node_id, it.status) for it in found.nodes] == [("a", "Ready"), ("b", "NotReady")]
    assert (found.nodes_ready, found.nodes_total, found.pods_ready, found.pods_total) == (
        1,
        2,
        2,
        3,
    )
    sent = state("infra_state", {"nodes": nodes, "node_summary": {"total": 3, "ready": "4"}})
    assert to_builtins(sent.node_summary) == {"total": 3, "ready": 4, "not_ready": 0}


def test_a_devices_flag_decides_its_status():
    devices = {
        "a": {"available": False, "status": "fine"},
        "b": {"status": "hot"},
        "c": {},
        "d": None,
    }
    found = state("infra_state", {"devices": devices}).devices
    assert {name: (it.available, it.status) for name, it in found.items()} == {
        "a": (False, "unavailable"),
        "b": (None, "hot"),
        "c": (None, "unknown"),
    }


def test_real_devices_are_understood(shared):
    lines = (shared / "factory" / "real-messages.jsonl").read_bytes().splitlines()
    cluster, sensed = (read(line).state for line in lines)
    assert (cluster.pods_ready, cluster.workloads[0].containers_total) == (6, None)
    assert sensed.readings() == (22.845, 48.445, 1008.37, 0, 0, 0)


def test_no_value_in_a_payload_costs_the_message(plant):
    junk = [None, True, -1, 1e308, 10**400, float("nan"), "", "x", "\ud800", [], [[]], {}, {"a": 1}]
    rng = random.Random(0)

    def spoil(value):
        if rng.random() < 0.2:
            return rng.choice(junk)
        if isinstance(value, list):
            return list(map(spoil, value))
        return {name: spoil(it) for name, it in value.items()} if isinstance(value, dict) else value

    sent = [make(second) for second in range(300) for make in (reading, infra)]
    for each in sent:
        each["payload"] = {name: spoil(it) for name, it in each["payload"].items()}
    plant.wait_until(300)
    assert len(plant.send(*sent).accepted) == 600
    plant.wait_until(315)
    states = (read_message(*encoded(it)).state for it in sent[::2])
    with_readings = sum(set(it.readings()) != {None} for it in states)
    assert plant.graph()[0]["quality"]["source_count"] == with_readings > 280
    assert json.dumps(plant.history(), allow_nan=False)
