import json
from random import Random

import pytest
from factory.plant import at, empty, encoded, infra, ms, reading, steady
from factory.webhook import receiving

from tailrace.factory.alerts.dispatcher import Dispatcher
from tailrace.factory.processor.processor import Processor
from tailrace.factory.reader import Reader
from tailrace.factory.settings import Settings
from tailrace.factory.stores.interfaces import Item


@pytest.fixture
def webhook(plant):
    with receiving() as server:
        plant.restart(alert_webhook_url=server.url)
        yield server


def raised(plant):
    return [(it.raised_at[11:19], it.severity, it.reason) for it in plant.alerts]


def fires(plant):
    """Return the logged alerts of the AI, oldest first."""
    logged = (it for it in reversed(plant.reader.alerts()) if it["reason"].startswith("ai_"))
    return [(it["reason"].rpartition("_")[2], it["scope"], it["source_timestamp"]) for it in logged]


def sent(plant, webhook, word="ai_score"):
    assert plant.pipeline.courier.deliver() == 0
    lines = (line for it in webhook.posts.queue for line in it["text"].splitlines())
    return [it for it in lines if " at " in it and word in it and "RESOLVED" not in it]


def play(plant, start, end, make=reading):
    for second in range(start, end, 20):
        plant.play([(second, infra(second)), (second, make(second))])


FIRE = "fire", "state_snapshot", None


@pytest.mark.parametrize(
    ("values", "reasons", "minutes"),
    [
        ({"fire": 0.99}, ["ai_score_critical_fire"], ["00", "05", "10", "15"]),
        ({"celsius": 40}, ["temperature_weighted_penalty"], ["00", "15"]),
        ({"celsius": 35}, [], []),
    ],
)
def test_an_episode_is_logged_once_and_sent_once_per_cooldown_across_restarts(
    plant, webhook, values, reasons, minutes
):
    for second in range(0, 960, 20):
        plant.play([(second, infra(second)), (second, reading(second, **values))])
        plant.restart(alert_webhook_url=webhook.url)
    assert [it["reason"] for it in plant.reader.alerts("north")] == reasons
    assert [it.partition("T10:")[2][:2] for it in sent(plant, webhook, "")] == minutes


@pytest.mark.parametrize(("score", "gate"), [(0.99, "critical"), (0.85, "warning")])
def test_a_fall_soon_after_a_fire_is_told_by_its_own_name(plant, webhook, score, gate):
    plant.play([(0, infra(0)), (0, reading(0, fire=score)), (25, reading(25, fall=score))])
    assert [it.reason for it in plant.alerts] == [
        f"ai_score_{gate}_{it}" for it in ("fire", "fall")
    ]
    assert ["fall" in it for it in sent(plant, webhook)] == [False, True]


def test_a_fall_during_a_fire_is_told_too(plant):
    plant.play([(0, reading(0, fire=1)), (3, reading(3, fire=1, fall=0.96))])
    assert [(it.reason[-4:], it.value) for it in plant.alerts] == [("fire", 1), ("fall", 0.96)]


@pytest.mark.parametrize(("then", "count"), [(reading, 1), (empty, 2)], ids=["over", "not over"])
def test_a_second_episode_is_logged_at_once_and_sent_after_the_cooldown_if_it_still_fires(
    plant, webhook, then, count
):
    plant.play((second, reading(second, fire=it)) for second, it in enumerate([1, 0, 1]))
    assert (fires(plant), len(sent(plant, webhook))) == ([FIRE, FIRE], 1)
    play(plant, 20, 300, then)
    assert len(sent(plant, webhook)) == 1
    play(plant, 300, 700, then)
    assert (fires(plant), len(sent(plant, webhook))) == ([FIRE, FIRE], count)


@pytest.mark.parametrize("then", [empty, infra, lambda second: reading(second, node="other")])
def test_an_old_reading_is_never_raised_again(plant, webhook, then):
    plant.send(infra(0), fire := reading(0, fire=0.99))
    play(plant, 20, 700, then)
    plant.wait_until(1100)
    plant.send(fire, infra(1100))
    assert (fires(plant), len(sent(plant, webhook))) == ([FIRE], 1)


@pytest.mark.parametrize(("node", "count"), [("pi", 1), ("other", 2)])
def test_a_fire_of_a_silent_node_does_not_swallow_a_later_one_of_another(plant, node, count):
    plant.send(infra(0), reading(0, fire=0.99))
    play(plant, 600, 660, lambda second: reading(second, fire=0.96, node=node))
    assert fires(plant) == [FIRE] * count


def test_lost_sensors_stay_one_episode_through_an_outage(plant):
    play(plant, 0, 200, empty)
    play(plant, 500, 540, empty)
    assert [it.reason for it in plant.alerts if "sensor" in it.reason] == [
        "sensor_data_stale",
        "sensor_data_lost",
    ]


def test_a_new_factory_has_two_minutes_for_its_first_heartbeat(plant):
    plant.play((second, reading(second)) for second in range(0, 121, 20))
    plant.restart()
    assert plant.alerts == []
    plant.play([(121, reading(121))])
    assert raised(plant) == [("10:02:01", "danger", "pipeline_status")]


@pytest.mark.parametrize("order", ["oldest first", "newest first", "shuffled"])
def test_a_backlogs_fires_are_past_in_any_order_and_mute_no_live_one(plant, webhook, order):
    burning = -1800, -1797, -1794, -900
    backlog = [
        reading(it, fire=float(it in burning)) for it in (*range(-1806, -1785, 3), -900, -99)
    ]
    if order != "oldest first":
        backlog.reverse() if order == "newest first" else Random(0).shuffle(backlog)
    for second, each in enumerate(backlog * 2, 55):  # A refresh falls among them.
        plant.play([(second, each)])
    plant.play([(80, infra(80)), (80, reading(80, fire=0.99))])
    *past, live = fires(plant)
    assert ([scope for _, scope, _ in past], live) == (["past"] * 2, FIRE)
    assert {time for _, _, time in past} <= set(map(at, burning))
    assert [it[:4] for it in sent(plant, webhook)] == ["DANG", "PAST", "PAST"]


def test_a_backlog_that_ends_in_a_fire_is_past_until_a_new_reading_confirms_it(plant):
    plant.send(reading(-1800, fire=0.99))
    play(plant, 0, 200, infra)
    assert fires(plant) == [("fire", "past", at(-1800))]
    plant.play([(200, reading(200, fire=0.99))])
    assert fires(plant)[1:] == [FIRE]


def test_two_fires_of_a_backlog_are_both_logged_however_close(plant):
    plant.send(*(reading(second - 900, fire=it) for second, it in enumerate([1, 1, 0, 1])))
    assert fires(plant) == [("fire", "past", at(-900)), ("fire", "past", at(-897))]


def test_a_fire_that_was_overtaken_on_its_way_is_told_once(plant, webhook):
    plant.send(infra(0), reading(0), *[reading(-3, fire=0.99), reading(-6, fire=0.99)] * 2)
    assert fires(plant) == [("fire", "state_snapshot", at(-6))]
    assert [it[:6] for it in sent(plant, webhook)] == ["DANGER"]


def test_a_fire_that_is_dated_ahead_is_told_once(plant):
    plant.send(infra(0), fire := reading(200, fire=0.99))
    for second in 100, 400, 900:
        play(plant, second - 80, second)
        plant.send(fire)
    assert fires(plant) == [FIRE]


def test_a_replay_leaves_no_alert_for_later(plant):
    list(plant.pipeline.replay(encoded(infra(-9), reading(-6, fire=0.99), reading(-3))))
    play(plant, 0, 100)
    assert plant.alerts == []


def test_a_cooldown_that_the_first_release_stored_still_holds(plant, webhook):
    body = json.dumps({"reason": "temperature_weighted_penalty", "raised_at": at(-800)}).encode()
    sk = "warning#temperature_weighted_penalty#state_snapshot"
    plant.stores.table.swap(Item("ALERT#north", sk, body))
    play(plant, 0, 140, lambda second: reading(second, celsius=40))
    assert [it.partition("T10:")[2][:5] for it in sent(plant, webhook, "")] == ["01:40"]


@pytest.mark.parametrize("seed", range(8))
def test_snapshots_may_reach_the_dispatcher_in_any_order_or_not_at_all(local, clock, seed):
    rng, processor, snapshots = Random(seed), Processor(local, Settings(), wall_clock=clock), []
    for second, score in enumerate([0, 1, 0, 1, 1, 0, 0]):
        outcome = processor.process(encoded(infra(second), reading(second, fall=score)), ms(second))
        snapshots += outcome.snapshots
    arrivals = [*rng.choices(snapshots, k=seed), snapshots[-1]]
    dispatcher = Dispatcher(local.table, Settings(), clock, queues_all=True)
    for snapshot in rng.sample(arrivals, len(arrivals)):
        dispatcher.on_snapshots([snapshot], may_have_gaps=True)
    logged = Reader(local).alerts()
    assert [(it["raised_at"][17:19], it["unsent"]) for it in logged] == [
        ("03", False),
        ("01", True),
    ]


def test_an_outage_alerts_as_pipeline_status_alone(plant):
    plant.send(infra(0), reading(0, celsius=33))
    plant.wait_until(400)
    assert raised(plant) == [
        ("10:02:00", "warning", "pipeline_status"),
        ("10:03:00", "danger", "pipeline_status"),
    ]


def test_each_danger_alerts_even_while_the_pipeline_is_critical(plant):
    plant.send(infra(-200, ready=False), reading(0, fire=0.99))
    assert {(it.reason, it.scope) for it in plant.alerts} == {
        ("pipeline_status", "critical"),
        ("nodes_all_not_ready", "past"),
        ("ai_score_critical_fire", "state_snapshot"),
    }


def test_a_fire_in_a_backlog_alerts_once_as_past(plant, webhook):
    plant.play(steady(0, 3))
    plant.send(reading(-600, fire=0.99), reading(-597, fire=0.99), reading(-594, celsius=45))
    assert plant.pipeline.courier.deliver() == 0
    [post] = webhook.posts.queue
    assert post["text"].startswith("PAST DANGER at north: ai_score_critical_fire (0.99)")
    assert at(-600) in post["text"]


def test_a_fire_that_is_delivered_again_is_no_news(plant):
    plant.send(infra(0), reading(0, fire=0.99), reading(3), reading(0, fire=0.99))
    assert len(plant.alerts) == 1


def test_a_failed_delivery_is_retried_later_and_after_a_restart(plant, webhook, caplog):
    webhook.statuses = [500, 429]
    plant.send(infra(0), reading(0, fire=0.99))
    waiting = []
    for second in 0, 0.5, 1, 2, 3, 4:
        plant.wait_until(second)
        plant.restart(alert_webhook_url=webhook.url)
        waiting.append((plant.pipeline.courier.deliver(), plant.reader.alerts()[0]["unsent"]))
    assert waiting == [(1, True)] * 4 + [(0, False)] * 2
    assert webhook.posts.qsize() == 3
    assert "answered 500" in caplog.text
    assert "secret" not in caplog.text


def test_a_webhook_that_hangs_holds_up_no_message(plant, webhook):
    webhook.may_answer.clear()
    with plant.pipeline:
        plant.send(infra(0), reading(0, fire=0.99))
        webhook.posts.get(timeout=10)
        assert plant.send(reading(3)).latest["north"].risk.score == 100
        assert plant.reader.alerts()[0]["unsent"]
        webhook.may_answer.set()
    assert not plant.reader.alerts()[0]["unsent"]


def test_a_factory_has_its_own_webhook_and_its_text_is_no_markup(plant, webhook):
    name = "<!channel>&*x*"
    plant.restart(alert_webhook_urls={name: f"{webhook.url}/own"})
    plant.send(reading(0, fire=1, factory=name), reading(0, fire=1))
    plant.pipeline.courier.deliver()
    [post] = webhook.posts.queue
    assert (post["path"], post["mrkdwn"]) == ("/secret/own", False)
    assert post["text"].startswith("DANGER at &lt;!channel&gt;&amp;*x*: ai_score")


def test_an_episodes_end_is_logged_and_sent(plant, webhook):
    plant.play([(0, infra(0)), (0, reading(0, fire=0.99)), (3, reading(3))])
    plant.pipeline.courier.deliver()
    assert [it["text"].split()[0] for it in webhook.posts.queue] == ["DANGER", "RESOLVED"]
    assert [it["ended_at"][11:19] for it in plant.reader.alerts()] == ["10:00:03"]


def test_a_storm_is_one_message_that_comes_after_a_danger(plant, webhook):
    plant.send(*(reading(0, celsius=40, factory=f"plant-{number}") for number in range(60)))
    plant.send(reading(0, fire=0.99))
    assert plant.pipeline.courier.deliver() == 0
    danger, storm = webhook.posts.queue
    assert (danger["text"][:15], len(storm["ids"])) == ("DANGER at north", 60)
    assert all(f"plant-{number}" in storm["text"] for number in range(60))


def test_a_final_refusal_is_not_repeated(plant, webhook):
    webhook.statuses = [404]
    plant.send(infra(0), reading(0, fire=0.99))
    assert plant.pipeline.courier.deliver() == 0
    assert "answered 404" in plant.pipeline.courier.fault
