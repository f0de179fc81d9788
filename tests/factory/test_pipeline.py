import json
import random

import pytest
from factory.plant import SECTIONS, at, encoded, infra, ms, reading, steady

from tailrace import StorageError
from tailrace.factory.contract.times import format_time, parse_time
from tailrace.factory.graph.rebuild import rebuild

DAY = 86_400


def replay(plant, messages, **options):
    return list(plant.pipeline.replay(encoded(*messages), **options))


@pytest.mark.parametrize("fault", ["none", "shuffled", "doubled", "hours late"])
def test_delivery_does_not_change_the_graph(plant, shared, fault):
    folder = shared / "factory" / "clean-15min"
    sent = list(map(json.loads, (folder / "messages.jsonl").read_text().splitlines()))
    if fault == "hours late":
        late = [
            it | {"published_at": format_time(parse_time(it["published_at"]) + 5 * 3_600_000)}
            for it in sent[::2]
        ]
        replay(plant, sent[1::2])
        sent = late
    elif fault != "none":
        sent = random.Random(1).sample(sent := sent * (2 if fault == "doubled" else 1), len(sent))
    replay(plant, sent)
    expected, found = (
        json.loads((folder / "expected-graph.json").read_text()),
        plant.graph("factory-a")[:3],
    )
    assert [{name: it[name] for name in expected[0]} for it in found] == expected
    assert [it["quality"]["source_count"] for it in found] == [100] * 3


def test_a_replay_gives_what_the_live_pipeline_gives(plant):
    plant.play([*steady(0, 200), *steady(700, 920)])
    plant.restart()
    plant.pipeline.schedule.since_ms.clear()
    replay(
        plant,
        [it for _, it in (*steady(0, 200, factory="west"), *steady(700, 920, factory="west"))],
    )
    for live, replayed in zip(plant.graph()[:3], plant.graph("west")[:3], strict=True):
        assert all(live[name] == replayed[name] for name in (*SECTIONS, "risk"))
    assert plant.graph("west")[3]["quality"]["source_count"] == 7  # The bucket in progress.
    assert plant.reader.alerts("west") == []


@pytest.mark.parametrize("order", [1, -1], ids=["oldest first", "newest first"])
def test_of_a_gap_of_years_two_days_at_most_are_filled(plant, order):
    for second in (0, 3000 * DAY)[::order]:
        plant.restart()
        replay(plant, [reading(second)])
    graph = plant.graph()
    assert [it["bucket_start"] for it in graph if it["sensor"]] == [at(0), at(3000 * DAY)]
    assert len(graph) < 580
    assert plant.latest()["updated_at"].startswith(at(3000 * DAY)[:-1])


def test_a_refused_message_does_not_move_a_replays_clock(plant):
    replay(plant, [reading(0), reading(DAY, factory=""), reading(2 * DAY, delay=-DAY)])
    assert (len(plant.history()), len(plant.reader.refused(plant.clock()))) == (1, 2)


def test_buckets_that_closed_while_it_was_down_are_written_on_restart(plant):
    plant.play(steady(0, 30))
    plant.restart()
    plant.clock.now_ms = ms(1000)
    plant.send(reading(1000, factory="west"))
    changes = plant.pipeline.tick(ms(1000))
    assert [it.sk[9:] for it in changes.graph] == [at(0), at(300), at(600)]
    assert len(plant.history()) == 12 + 1  # One refresh, and none dated back.


def test_changes_name_only_what_changed(plant):
    assert list(plant.send(reading(0), infra(0, factory="west")).latest) == ["north", "west"]
    assert len(plant.pipeline.tick(ms(315)).graph) == 2
    plant.clock.now_ms = ms(316)
    assert plant.send(reading(-3)).latest == {}
    assert [it.sk[9:] for it in plant.pipeline.tick(ms(375)).graph] == [at(-300)]
    plant.send(reading(-3))
    assert plant.pipeline.tick(ms(435)).graph == []


def test_a_message_between_the_steps_of_a_run_is_not_lost(plant):
    plant.send(*(reading(0, factory=f"f{number:02}") for number in range(20)))
    plant.clock.now_ms, late = (
        ms(315),
        [reading(second, factory="f00") for second in range(3, 300, 3)],
    )
    while plant.pipeline.tick(ms(315), budget_seconds=0).has_more:
        plant.send(late.pop())
    assert 0 < len(late) < 90
    plant.wait_until(375)
    assert plant.graph("f00")[0]["quality"]["source_count"] == 100 - len(late)


def test_a_tick_that_fails_is_made_up_for(plant, monkeypatch):
    def full(objects):
        raise StorageError("The disk is full.")

    plant.send(infra(0))
    plant.wait_until(299)
    with monkeypatch.context() as patch, pytest.raises(StorageError):
        patch.setattr(plant.stores.objects, "put", full)
        plant.pipeline.tick(ms(600))
    plant.clock.now_ms = ms(600)
    plant.wait_until(675)
    assert [it["bucket_start"] for it in plant.graph()] == [at(0), at(300)]


def test_a_rebuild_needs_only_the_objects(plant):
    plant.play([(0, reading(0, pressure=None)), *steady(3, 200), *steady(700, 920)])
    before = plant.graph()
    plant.clock.now_ms = ms(30 * DAY)
    plant.restart(s3_output_prefix="again")
    assert plant.graph() == []
    list(rebuild(plant.pipeline.aggregator, ["north"], ms(-DAY), ms(900)))
    for old, new in zip(before, plant.graph(), strict=True):
        assert all(old[name] == new[name] for name in (*SECTIONS, "risk"))


def test_hole_in_a_first_upload_is_empty_buckets_however_the_upload_is_cut(plant):
    plant.clock.now_ms = ms(1500)
    for second in 1500, 900, 0:
        plant.send(reading(second))
    plant.wait_until(1580)
    assert [it["quality"]["source_count"] for it in plant.graph()] == [1, 0, 0, 1, 0]
