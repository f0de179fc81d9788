"""The merge after a re-key, with no broker: its order depends on the rows alone."""

import random
from types import SimpleNamespace

import pytest
from msgspec import msgpack

from tailrace.backends.kafka import input_channels as module
from tailrace.backends.kafka.blocks import HEADER, Standing

SENDERS = 3


def block(sender, highs, standing=Standing.BEHIND, time_ms=None):
    rows = [[high, sender] for high in highs]
    time_ms = highs[-1] if time_ms is None else time_ms
    return HEADER.pack(0, sender, standing, time_ms, len(rows)) + msgpack.encode(rows)


def new_lanes():
    def decode(data):
        return [SimpleNamespace(high=high, sender=who) for high, who in msgpack.decode(data)]

    return module.Lanes([(SENDERS, decode)], is_ordered=True)


def released(lanes):
    found = []
    while rows := lanes.release()[0]:
        found += [(row.high, row.sender) for row in sorted(rows, key=module.HIGH)]
    return found


@pytest.mark.parametrize("seed", range(60))
def test_each_row_leaves_once_and_in_order_through_restarts_and_lack_of_room(seed, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(module, "WAITING_BYTES", rng.choice([300, 2**20]))
    waiting = {who: sorted(rng.choices(range(200), k=100)) for who in range(SENDERS)}
    expected, topic = sorted((high, who) for who in waiting for high in waiting[who]), []
    while waiting:
        who, count = rng.choices(list(waiting), [8**each for each in waiting])[0], rng.randint(1, 9)
        topic.append(block(who, waiting[who][:count]))
        del waiting[who][:count]
        if not waiting[who]:
            del waiting[who]
    topic += [block(who, [], time_ms=1000) for who in range(SENDERS)]
    lanes, found = new_lanes(), []
    while lanes.offset < len(topic):
        for offset in range(lanes.offset, min(lanes.offset + rng.randint(1, 5), len(topic))):
            lanes.add(offset, topic[offset])
        found += released(lanes)
        lanes.rewind()
        if rng.random() < 0.05:
            saved, lanes = lanes.saved, new_lanes()
            lanes.saved = saved
    assert found == expected


def test_an_idle_sender_lets_go_only_of_what_came_before_it_said_so():
    lanes = new_lanes()
    lanes.add(0, block(0, [5, 9]))
    lanes.add(1, block(1, [], Standing.IDLE, -1))
    assert released(lanes) == []
    lanes.add(2, block(2, [], Standing.IDLE, -1))
    lanes.add(3, block(0, [50]))
    assert released(lanes) == [(5, 0), (9, 0)]
