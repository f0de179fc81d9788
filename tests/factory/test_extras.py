import json

import msgspec
import pytest
from factory.plant import reading

from tailrace.factory.contract.extras import MOST_FIELDS, extra_fields


def extras_of(sensor=(), **payload):
    message = reading(0)
    message["payload"] |= payload
    message["payload"]["sensor"] |= sensor
    return extra_fields(json.dumps(message).encode())


def test_only_fields_that_the_contract_does_not_name_are_extra():
    assert extras_of() == extras_of(ai_result=None) == []
    assert extras_of({"co2": 412}, door={"open": True, "by": None}, modes=["eco"]) == [
        ("sensor.co2", 412, None),
        ("door.open", None, "true"),
        ("modes.0", None, "eco"),
    ]


@pytest.mark.parametrize("odd", [float("nan"), float("inf"), 10**400, "\ud800"])
def test_an_odd_value_does_not_cost_the_other_fields(odd):
    extras = extras_of({str(odd): odd}, odd=odd, good=1)
    assert ["good", 1, None] in json.loads(msgspec.json.encode(extras))


def test_a_message_gives_only_so_many():
    assert len(extras_of(wave=list(range(5000)))) == MOST_FIELDS
