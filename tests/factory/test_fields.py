import pytest

from tailrace.factory.contract.fields import number
from tailrace.factory.contract.readings import factory_readings, node_readings
from tailrace.factory.contract.times import format_time, parse_time


@pytest.mark.parametrize(
    ("sent", "read"), [(0, 0.0), (24.60004, 24.6), ("24.6", 24.6), (" -1e2 ", -100), (".5", 0.5)]
)
def test_a_number_may_come_as_text_and_has_four_decimals(sent, read):
    assert number(sent) == read


@pytest.mark.parametrize(
    "sent",
    [None, True, "hot", "", "NaN", "1e999", "1_0", float("nan"), float("inf"), 10**400, [1], {}],
    ids=lambda sent: repr(sent)[:12],
)
def test_anything_else_is_missing(sent):
    assert number(sent) is None


@pytest.mark.parametrize(("count", "fire"), [(0, None), ("0", None), (3, 0.0), (None, 0.0)])
def test_only_a_sample_count_of_zero_makes_a_groups_readings_missing(count, fire):
    payload = {
        "sensor": {"sample_count": 1, "pressure_hpa_avg": 1008},
        "ai_result": {"sample_count": count, "fire_score": 0.0},
    }
    readings = factory_readings(payload)
    assert (readings["fire_score"], readings["pressure_hpa"]) == (fire, 1008)


@pytest.mark.parametrize("broken", [None, "off", 3, [None, 3]])
def test_a_broken_group_costs_nothing_else(broken):
    payload = {"sensor": broken, "nodes": broken, "ai_result": {"fire_score": 0.9}}
    assert set(factory_readings(payload).values()) == {None, 0.9}
    assert node_readings(payload) == []


def test_a_nodes_id_falls_back_to_its_name():
    nodes = [{"node_id": "a", "name": "x"}, {"node_id": None, "name": "b"}, {"node_id": ""}]
    assert [node["node_id"] for node in node_readings({"nodes": nodes})] == ["a", "b", None]


@pytest.mark.parametrize(
    ("sent", "written"),
    [
        ("2026-06-08T19:00:04+09:00", "2026-06-08T10:00:04Z"),
        ("2026-06-08T10:00:04", "2026-06-08T10:00:04Z"),
        ("2026-06-08T10:00:04.2009Z", "2026-06-08T10:00:04.200Z"),
    ],
)
def test_times_are_written_in_utc(sent, written):
    assert format_time(parse_time(sent)) == written
