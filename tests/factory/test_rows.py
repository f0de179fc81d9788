"""A factory's row: its causes, and how it ages between refreshes."""

from random import Random

import pytest
from factory.plant import encoded, infra, message, ms, reading

from tailrace.factory.contract.latest import Latest
from tailrace.factory.contract.messages import read_message
from tailrace.factory.dashboard.rows import fleet_row
from tailrace.factory.processor.state import Factory
from tailrace.factory.settings import RiskSettings

RULES = RiskSettings()


def after(*timed):
    factory = Factory(Latest("north"), RULES)
    for second, each in timed:
        factory.apply(read_message(*encoded(each)), ms(second))
    return factory


def random_messages(random):
    nodes = [
        {
            "node_id": it,
            "ready": random.random() < 0.8,
            "disk_usage_percent": random.randint(60, 95),
        }
        for it in "ab"
    ]
    sent = [message("infra_state", 0, {"nodes": nodes})] if random.random() < 0.8 else []
    for node in "ab":
        fire, fall = (random.choice([0, 0, 0.3, 0.85, 0.96, 0.99]) for _ in range(2))
        celsius, dead = random.choice([24, 24, 35, 39, 70, -40]), random.choice([[], ["sensor"]])
        sent.append(reading(0, celsius, fire, 980, fall=fall, dead=dead, node=node))
    return [(0, it) for it in sent]


@pytest.mark.parametrize("seed", range(40))
def test_causes_add_up_to_what_is_lost_and_hide_no_fire(seed):
    random = Random(seed)
    latest = after(*random_messages(random)).latest
    row = fleet_row(latest, RULES, ms(random.choice([0, 70, 130, 400])))
    points = [it.contribution for it in row.causes]
    assert points == sorted(points, reverse=True)
    assert row.score is None or sum(points) == pytest.approx(100 - row.score, abs=0.02)
    assert all(it.nodes for it in row.causes if it.concern != "missing_data")
    burning = {name for name, it in latest.held.nodes.items() if it.values[3] >= RULES.ai_warning}
    assert burning <= {node for it in row.causes if it.seen == "fire" for node in it.nodes}


@pytest.mark.parametrize(
    "timed",
    [
        [(0, infra(0)), (7, reading(7))],
        [(0, reading(0)), (50, infra(50))],
        [(0, reading(0)), (100, infra(100)), (100, reading(100, dead=["ai_result"]))],
        [(0, reading(0))],
        [(0, infra(0))],
    ],
)
def test_silent_factory_has_at_every_second_the_level_that_a_refresh_would_give(timed):
    stored = after(*timed).latest
    for second in range(timed[-1][0], 420):
        refreshed = after(*timed)
        refreshed.refresh(ms(second))
        shown, wanted = (fleet_row(it, RULES, ms(second)) for it in (stored, refreshed.latest))
        assert (shown.level, shown.data_status) == (wanted.level, wanted.data_status), second
    assert stored == after(*timed).latest
