"""Each message counts once, against a model of mosquitto 2.0.11 that a seed drives."""

import random
from collections import deque
from itertools import islice

import pytest

from tailrace.connectors.mqtt import marks, retained
from tailrace.connectors.mqtt.intake import Intake
from tailrace.connectors.mqtt.subscriber import Connection
from tailrace.mqtt import Message


class Input:
    """An intake whose offsets are committed to a dictionary."""

    def __init__(self, offsets=None):
        self.offsets, self.largest_commit = dict(offsets or {}), 0
        self.restart()

    def restart(self, is_resumed=True):
        self.intake, self.sequence = Intake(self.offsets.get), 0
        self.reconnect(is_resumed)

    def reconnect(self, is_resumed=True):
        self.connection = Connection(self.sequence, is_resumed, self.sequence)
        self.intake.connected(self.connection)

    def take(self, *messages):
        for message in messages:
            message.sequence, self.sequence = self.sequence, self.sequence + 1
        delivery = self.intake.prepare(list(messages), self.sequence)
        self.largest_commit = max(self.largest_commit, size(delivery.offsets))
        for key, offset in delivery.offsets.items():
            if offset is None:
                del self.offsets[key]
            else:
                self.offsets[key] = offset
        assert len(delivery.messages) + len(delivery.repeats) == len(messages)
        return delivery.messages

    def count(self, *messages):
        return len(self.take(*messages))


def size(offsets):
    return sum(len(offset) for offset in offsets.values() if isinstance(offset, bytes))


def live(packet_id, payload=b"ON", topic="t", *, again=False):
    return Message(topic, payload, again, packet_id, False)


def kept(packet_id, payload=b"ON", topic="t", *, again=False):
    return Message(topic, payload, again, packet_id, True)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.slow
def test_equal_messages_count_once_wherever_the_broker_stops_reading(seed, monkeypatch):
    if seed % 2:
        monkeypatch.setattr(marks, "_WHOLE_PAGES", 100)
    chance, total, input_ = random.Random(seed), 200_000, Input()
    forgotten = counted = 0  # By the broker, and by the input.
    while forgotten < total:
        offset = forgotten - input_.sequence  # From a sequence to the message's number.
        unread = (live(n % 65_535 + 1, again=True) for n in range(forgotten, total))
        acknowledged, pings = forgotten, deque()
        for _ in range(chance.randrange(30)):
            batch = list(islice(unread, chance.choice([1, 700, 20_000])))
            for message in input_.take(*batch):
                assert message.sequence + offset == counted
                counted += 1
            if (sequence := input_.intake.release()) is not None:
                pings.append(acknowledged := sequence + 1 + offset)
            if pings and (not batch or chance.random() < 0.1):
                forgotten = pings.popleft()
                input_.connection.confirmed = forgotten - offset
        forgotten = chance.choice(
            [forgotten, chance.randint(forgotten, acknowledged), acknowledged]
        )
        chance.choice([input_.restart, input_.reconnect])()
    assert counted == total
    assert input_.largest_commit < 200_000


def test_offsets_stay_small_however_long_the_broker_confirms_nothing(monkeypatch):
    monkeypatch.setattr(marks, "_WHOLE_PAGES", 70)
    input_ = Input()
    for start in range(0, 200_000, 10_000):
        input_.take(*(live(n % 65_535 + 1) for n in range(start, start + 10_000)))
    assert size(input_.offsets) < 300_000
    while (sequence := input_.intake.release()) is not None:
        input_.connection.confirmed = sequence + 1
        input_.take()
    assert input_.connection.confirmed == 200_000
    assert len(input_.offsets) < 70


def test_message_is_new_unless_it_is_flagged_and_has_the_same_id_and_content():
    for message in (live(1), live(2, again=True), live(1, b"OFF", again=True)):
        input_ = Input()
        input_.take(live(1))
        input_.restart()
        assert input_.take(message) == [message]


def test_id_of_a_confirmed_message_may_be_used_again_at_once():
    input_ = Input()
    input_.take(live(1))
    input_.connection.confirmed = input_.intake.release() + 1
    input_.take()
    input_.restart()
    assert input_.count(live(1, again=True)) == 1


def test_lost_session_has_no_redeliveries():
    input_ = Input()
    input_.take(live(1))
    input_.restart(is_resumed=False)
    input_.take()
    input_.restart()
    assert input_.count(live(1, again=True)) == 1


def test_messages_that_expired_at_the_broker_are_passed_over():
    input_ = Input()
    input_.take(*(live(n) for n in range(1, 2000)))
    input_.restart()
    new = input_.take(*(live(n, again=True) for n in (3, 1500, 1999, 2000)))
    assert [message.packet_id for message in new] == [2000]


def test_retry_during_a_connection_is_recognised():
    assert Input().count(live(1), live(2), live(1, again=True), live(3, again=True)) == 3


def test_offsets_of_format_1_are_migrated():
    old = [marks.mark(live(n + 1)) for n in range(40_000)]
    pages = {(turn % 129,): old[turn * 256 : turn * 256 + 256] for turn in range(157)}
    input_ = Input({(): 40_000, **pages})
    assert input_.count(*(live(n, again=True) for n in range(10_000, 20_000))) == 0
    input_.restart()
    assert input_.count(*(live(n, again=True) for n in range(15_000, 40_003))) == 2
    assert not input_.offsets.keys() & {(), *pages}


@pytest.mark.parametrize("is_resumed", [True, False])
@pytest.mark.parametrize("first", [live, kept])
@pytest.mark.parametrize("packet_id", [0, 1])
def test_retained_message_counts_once_and_again_when_it_changes(is_resumed, first, packet_id):
    input_, counts = Input(), []
    input_.take(first(packet_id))
    for payload in (b"ON", b"ON", b"OFF", b"OFF"):
        input_.restart(is_resumed)
        counts.append(input_.count(kept(packet_id, payload)))
    assert counts == [0, 0, 1, 0]
    assert input_.count(live(packet_id, b"OFF"), kept(packet_id, b"OFF", "other")) == 2


@pytest.mark.parametrize(("first", "is_resumed"), [(kept, True), (kept, False), (live, True)])
def test_retained_message_is_known_after_others_on_its_topic(first, is_resumed):
    input_ = Input()
    input_.take(first(1), live(2, b"other"))
    input_.restart(is_resumed)
    assert input_.count(kept(3)) == 0


def test_value_that_came_back_while_the_session_was_lost_is_new():
    input_ = Input()
    input_.take(live(1, b"ON"), live(2, b"OFF"))
    input_.restart(is_resumed=False)
    assert input_.count(kept(1, b"ON")) == 1


def test_only_so_many_topics_are_remembered(monkeypatch):
    monkeypatch.setattr(retained, "_MAX_TOPICS", 128)
    input_ = Input()
    input_.take(*(live(0, topic=str(n)) for n in range(300)))
    input_.restart()
    assert input_.count(*(kept(0, topic=str(n)) for n in range(172, 300))) == 0
    assert input_.count(kept(0, topic="171")) == 1
    assert size(input_.offsets) == 128 * 24


def test_retained_message_with_the_crc32_of_the_last_one_is_new():
    input_ = Input()
    input_.take(kept(1, b"buckeroo"))
    input_.restart(is_resumed=False)
    assert input_.count(kept(1, b"plumless")) == 1
