import json

import pytest
from factory.plant import at, infra, ms, reading
from msgspec import convert, to_builtins

from tailrace import UsageError
from tailrace.factory.contract.latest import Latest
from tailrace.factory.processor.evidence import Evidence
from tailrace.factory.processor.risk import pipeline_status
from tailrace.factory.processor.state import Factory
from tailrace.factory.settings import RiskSettings, load_settings

RULES = RiskSettings()


@pytest.mark.parametrize("placeholder", [None, 0.0])
def test_the_reference_cases(shared, placeholder):
    lines = (shared / "factory" / "risk-cases.jsonl").read_text().splitlines()
    assert len(lines) == 120
    for case in map(json.loads, lines):
        sensed, cluster, age = case["input"].values()
        sensed = {name: placeholder if it is None else it for name, it in sensed.items()}
        latest = {"factory_id": "north", "updated_at": at(0)}
        latest["factory_state"] = sensed | {"source_timestamp": at(0)}
        latest["infra_state"] = cluster and cluster | {"source_timestamp": at(-(age or 0))}
        if age is None and cluster:
            del latest["infra_state"]["source_timestamp"]
        elif age is not None and not cluster:
            latest["infra_state"] = {"source_timestamp": at(-age)}
        factory = Factory(convert(latest, Latest), RULES)
        factory.refresh(ms(0))
        found = to_builtins(factory.latest)
        found = found["risk"] | {"pipeline_status": found["pipeline_status"]}
        assert {name: found[name] for name in case["expected"]} == case["expected"], case["id"]


@pytest.mark.parametrize(
    ("celsius", "settings", "gates", "score"),
    [
        (59.9, {}, ["temperature_critical"], 84),
        (60, {}, ["temperature_extreme"], 49),
        (-29.9, {}, [], 100),
        (-30, {}, ["temperature_extreme"], 49),
        (91, {"temperature": (55, 70)}, ["temperature_critical"], 84),
        (43, {"extreme_heat_margin": 5}, ["temperature_extreme"], 49),
        (-40, {"extreme_cold": -50}, [], 100),
    ],
)
def test_an_extreme_temperature_is_a_danger(plant, celsius, settings, gates, score):
    plant.restart(risk=RiskSettings(**settings))
    plant.send(infra(0), reading(0, celsius=celsius))
    risk = plant.latest()["risk"]
    assert ([gate["name"] for gate in risk["gates"]], risk["score"]) == (gates, score)
    assert risk["calculation_version"] == "risk-v0.4.0"


@pytest.mark.parametrize(
    ("age", "infra_age", "gates", "score"),
    [
        (60, 0, [], 100),
        (61, 0, ["sensor_data_stale"], 84),
        (120, 60, ["sensor_data_stale"], 84),
        (121, 0, ["sensor_data_lost"], 49),
        (121, 61, ["pipeline_status_warning"], 84),
    ],
)
def test_old_sensor_data_counts_only_while_the_pipeline_is_normal(age, infra_age, gates, score):
    risk = Evidence([], None, age).assess(pipeline_status(infra_age, RULES), RULES)
    assert ([gate.name for gate in risk.gates], risk.score) == (gates, score)


def test_a_factory_has_the_common_settings_with_its_own_on_top(plant, tmp_path):
    path = tmp_path / "factory.toml"
    path.write_text(
        "history_ttl_hours = 9\n[risk.weights]\ntemperature = 12\n"
        "[factory_risk.kiln]\ntemperature = [30, 70]\nweights.humidity = 0\n"
    )
    settings = load_settings(str(path), {"HISTORY_TTL_HOURS": "3", "FACTORY_IDS": "a, b"})
    assert (settings.history_ttl_hours, settings.factory_ids) == (3, ("a", "b"))
    plant.restart(risk=settings.risk, factory_risk=settings.factory_risk)
    for name, score in ("north", 84), ("kiln", 97):
        plant.send(infra(0, factory=name), reading(0, celsius=40, factory=name))
        assert plant.latest(name)["risk"]["score"] == score


@pytest.mark.parametrize(
    ("name", "value", "complaint"),
    [
        ("BUCKET_MINUTES", "7", "divide 60"),
        ("GRAPH_TTL_HOURS", "long", "graph_ttl_hours"),
        ("RISK", '{"temprature": [1, 2]}', "temprature"),
        ("RISK", '{"disk": [90, 90]}', "disk must go"),
        ("FACTORY_RISK", "{", "truncated"),
    ],
)
def test_a_wrong_setting_is_explained(name, value, complaint):
    with pytest.raises(UsageError, match=complaint):
        load_settings(None, {name: value})
