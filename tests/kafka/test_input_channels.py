"""The merge after a re-key, with no broker: its order depends on the rows alone."""

import random
from types import SimpleNamespace

import pytest
from msgspec import msgpack

from tailrace.backends.kafka import input_channels as module
from tailrace.backends.kafka.blocks import HEADER, Idleness

SENDERS = 3


def block(sender, watermarks, idleness=Idleness.BEHIND, time_ms=None):
    rows = [[watermark, sender] for watermark in watermarks]
    time_ms = watermarks[-1] if time_ms is None else time_ms
    return HEADER.pack(0, sender, idleness, time_ms, len(rows)) + msgpack.encode(rows)


def new_gate():
    def decode(data):
        return [
            SimpleNamespace(watermark=watermark, sender=who)
            for watermark, who in msgpack.decode(data)
        ]

    return module.InputGate([(SENDERS, decode)], is_ordered=True)


def released(gate):
    found = []
    while rows := gate.release()[0]:
        found += [(row.watermark, row.sender) for row in sorted(rows, key=module.WATERMARK)]
    return found


@pytest.mark.parametrize("seed", range(60))
def test_each_row_leaves_once_and_in_order_through_restarts_and_lack_of_room(seed, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(module, "WAITING_BYTES", rng.choice([300, 2**20]))
    waiting = {who: sorted(rng.choices(range(200), k=100)) for who in range(SENDERS)}
    expected, topic = sorted((watermark, who) for who in waiting for watermark in waiting[who]), []
    while waiting:
        who, count = rng.choices(list(waiting), [8**each for each in waiting])[0], rng.randint(1, 9)
        topic.append(block(who, waiting[who][:count]))
        del waiting[who][:count]
        if not waiting[who]:
            del waiting[who]
    topic += [block(who, [], time_ms=1000) for who in range(SENDERS)]
    gate, found = new_gate(), []
    while gate.offset < len(topic):
        for offset in range(gate.offset, min(gate.offset + rng.randint(1, 5), len(topic))):
            gate.add(offset, topic[offset])
        found += released(gate)
        gate.rewind()
        if rng.random() < 0.05:
            saved, gate = gate.saved, new_gate()
            gate.saved = saved
    assert found == expected


def test_an_idle_sender_lets_go_only_of_what_came_before_it_said_so():
    gate = new_gate()
    gate.add(0, block(0, [5, 9]))
    gate.add(1, block(1, [], Idleness.IDLE, -1))
    assert released(gate) == []
    gate.add(2, block(2, [], Idleness.IDLE, -1))
    gate.add(3, block(0, [50]))
    assert released(gate) == [(5, 0), (9, 0)]
