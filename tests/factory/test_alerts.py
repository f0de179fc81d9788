import pytest
from factory.plant import at, infra, reading, steady
from factory.webhook import receiving


@pytest.fixture
def webhook(plant):
    with receiving() as server:
        plant.restart(alert_webhook_url=server.url)
        yield server


def raised(plant):
    return [(it.raised_at[11:19], it.severity, it.reason) for it in plant.alerts]


@pytest.mark.parametrize(
    ("sent", "reason", "times"),
    [
        ({"fire": 0.99}, "ai_score_critical", ["10:00:00", "10:05:00", "10:10:00", "10:15:00"]),
        ({"celsius": 40}, "temperature_weighted_penalty", ["10:00:00", "10:15:00"]),
        ({"celsius": 35}, None, []),
    ],
)
def test_an_alert_repeats_once_per_cooldown_across_restarts(plant, sent, reason, times):
    for second in range(0, 960, 20):
        plant.play([(second, infra(second)), (second, reading(second, **sent))])
        plant.restart()
    assert [(time, why) for time, _, why in raised(plant)] == [(it, reason) for it in times]
    assert [it["raised_at"][11:19] for it in plant.reader.alerts("north")] == times[::-1]


def test_an_outage_alerts_as_pipeline_status_alone(plant):
    plant.send(infra(0), reading(0, celsius=33))
    plant.wait_until(400)
    assert raised(plant) == [
        ("10:02:00", "warning", "pipeline_status"),
        ("10:03:00", "danger", "pipeline_status"),
    ]


def test_each_danger_alerts_even_while_the_pipeline_is_critical(plant):
    plant.send(infra(-200, ready=False), reading(0, fire=0.99))
    reasons = "pipeline_status nodes_all_not_ready node_status_weighted_penalty ai_score_critical"
    assert {it.reason for it in plant.alerts} == set(reasons.split())


def test_a_fire_in_a_backlog_alerts_once_as_past(plant, webhook):
    plant.play(steady(0, 3))
    plant.send(reading(-600, fire=0.99), reading(-597, fire=0.99), reading(-594, celsius=45))
    assert plant.pipeline.courier.deliver() == 0
    [post] = webhook.posts.queue
    assert post["text"].startswith("PAST DANGER at north: ai_score_critical (0.99)")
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
    plant.send(reading(0, factory=name), reading(0))
    plant.pipeline.courier.deliver()
    [post] = webhook.posts.queue
    assert (post["path"], post["mrkdwn"]) == ("/secret/own", False)
    assert post["text"].startswith("DANGER at &lt;!channel&gt;&amp;*x*: pipeline_status")
