"""The four handlers, from the unpacked zip, with the variables and roles that Terraform set."""

import json
from base64 import b64encode
from hashlib import sha256

import pytest
from factory.aws.accounts import session
from factory.aws.deployed import FunctionError, object_created
from factory.plant import SECTIONS, at, infra, ms, reading, steady
from factory.webhook import receiving
from msgspec import to_builtins

from tailrace.factory.contract.latest import Episode, Latest
from tailrace.factory.reader import Reader

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("terraform")]

REFRESH = {"action": "refresh_pipeline_status"}
WISH = {
    "factory_id": "north",
    "node_id": "pi",
    "filename": "a.jpg",
    "content_type": "image/jpeg",
    "size_bytes": 5,
    "sha256": sha256(b"image").hexdigest(),
    "source_timestamp": at(0),
    "event_type": "FIRE",
}


@pytest.fixture
def webhook():
    with receiving() as server:
        yield server


def stores_of(deployment):
    from tailrace.factory.aws.stores import open_aws

    return open_aws(deployment.table, deployment.bucket, clock=lambda: ms(0), session=session())


def scheduled(aws, name, second):
    text = aws("scheduler").get_schedule(Name=name)["Target"]["Input"]
    return json.loads(text.replace("<aws.scheduler.scheduled-time>", at(second)))


def presign_event(deployment, **changes):
    token = deployment.variables("presigner")["PRESIGN_SHARED_TOKEN"]
    return {"headers": {"authorization": f"Bearer {token}"}, "body": json.dumps(WISH | changes)}


def posted(webhook):
    return [webhook.posts.get() for _ in range(webhook.posts.qsize())]


def test_the_zip_is_small_and_compiled(package):
    assert package.zip.stat().st_size < 10_000_000
    assert any(package.zip.parent.glob("task/tailrace/__pycache__/*.cpython-312.pyc"))


def test_both_layouts_store_what_the_embedded_pipeline_does(deployment, plant, aws):
    for second, sent in steady(279, 300):
        plant.clock.now_ms = ms(second)
        plant.send(sent)
        assert deployment.publish(sent, second) == {
            "status": "ok",
            "message_id": sent["message_id"],
        }
    deployment.drain(300)
    reader = Reader(stores := stores_of(deployment))
    assert reader.latest("north").attributes() == plant.latest()
    assert dict(stores.objects.scan("processed/")) == dict(plant.stores.objects.scan("processed/"))
    event = scheduled(aws, f"{deployment.prefix}-Schedule-GraphAggregator", 300)
    answer = deployment.aggregator(event, 700)  # Late, as after a retry.
    found = [
        (it["factory_id"], it["bucket_start"], it["source_count"]) for it in answer["processed"]
    ]
    assert found == [("factory-a", at(0), 0), ("north", at(0), 7)]
    plant.wait_until(330)
    [item], [expected] = reader.graph("north"), plant.graph()
    assert [item.attributes()[it] for it in SECTIONS] == [expected[it] for it in SECTIONS]


def test_a_message_takes_no_more_requests_than_in_aegis_pi(compatible):
    compatible.publish(infra(0), 0)
    compatible.publish(reading(0), 0)
    names = [it["name"] for it in compatible.processor.calls]
    assert names == ["GetItem", "PutItem", "BatchWriteItem", *["PutObject"] * 3]
    assert [it["name"] for it in compatible.alerts.calls] == ["GetObject"]


def test_in_batches_a_message_writes_no_object(batched):
    batched.publish(infra(0), 0)
    names = [it["name"] for it in batched.processor.calls]
    assert names == ["GetItem", "PutItem", "BatchWriteItem", "SendMessage"]


def test_the_processor_takes_aegis_pi_s_events(compatible, aws):
    assert compatible.process(infra(0), 0) == {"status": "ok", "message_id": infra(0)["message_id"]}
    assert compatible.process([], 0) == {"status": "skipped", "reason": "it is not a JSON object"}
    event = scheduled(aws, "AEGIS-Schedule-PipelineStatusRefresh", 0)
    assert compatible.process(event, 61)["refreshed"] == [
        {"factory_id": "factory-a", "status": "missing"},
        {"factory_id": "north", "pipeline_status": "warning", "risk_score": None},
    ]


def test_a_factory_can_speak_for_no_other(compatible):
    foreign = reading(0, factory="factory-a")
    for body in (
        foreign,
        foreign | {"mqtt_topic": "aegis/factory-a/factory_state"},
        REFRESH,
        b"no JSON",
    ):
        assert compatible.publish(body, 0, publisher="north")["status"] == "skipped"
    reader = Reader(stores_of(compatible))
    assert reader.factory_ids() == []
    assert "sent as north, and has another factory_id" in str(reader.refused(ms(0)))


def test_a_nan_costs_only_its_own_field(compatible):
    compatible.publish(reading(0, celsius=float("nan"), fire=0.5), 0)
    state = Reader(stores_of(compatible)).latest("north").attributes()["factory_state"]
    assert (state["fire_score"], state["missing_readings"]) == (0.5, ["temperature_celsius"])


def test_a_fire_is_told_at_once_and_a_failed_delivery_within_a_minute(deployment, webhook):
    deployment.set_webhooks(json.dumps({"north": f"{webhook.url}/north", "*": webhook.url}))
    webhook.statuses.append(500)
    deployment.publish(infra(0), 0)
    deployment.publish(reading(0, fire=0.99), 0)
    [failed] = posted(webhook)
    assert failed["path"] == "/secret/north"
    assert "DANGER at north: ai_score_critical" in failed["text"]
    deployment.publish(reading(3), 3)
    deployment.process(REFRESH, 50)
    again, resolved = posted(webhook)
    assert again == failed
    assert resolved["text"].startswith("RESOLVED at north: ai_score_critical_fire")


def test_a_fire_that_arrives_late_is_told_as_past(deployment, webhook):
    deployment.set_webhooks(webhook.url)
    for sent in infra(0), reading(0), reading(-900, fire=0.99):
        deployment.publish(sent, 0)
    deployment.process(REFRESH, 30)
    assert [it["text"][:20] for it in posted(webhook)] == ["PAST DANGER at north"]


def test_a_backlog_oldest_first_is_past_and_mutes_no_live_fire(deployment, webhook):
    deployment.set_webhooks(webhook.url)
    for sent in reading(-1800, fire=0.99), reading(-1797), reading(0, fire=0.99):
        deployment.publish(sent, 0)
    assert sorted(it["text"][:6] for it in posted(webhook)) == ["DANGER", "PAST D"]


def test_a_fire_whose_snapshots_are_lost_is_told_with_the_next_one(compatible, webhook):
    compatible.set_webhooks(webhook.url)
    for second, sent in enumerate([infra(0), reading(1, fire=0.99), reading(2)]):
        compatible.processor(sent, second)
    compatible.publish(reading(30), 30)
    fire, resolved = (it["text"] for it in posted(webhook))
    assert "DANGER at north: ai_score_critical_fire" in fire
    assert resolved.startswith("RESOLVED at north: ai_score_critical_fire")


def test_with_no_webhook_an_alert_is_only_logged(compatible):
    compatible.publish(reading(0, celsius=200), 0)
    [alert] = Reader(stores_of(compatible)).alerts()
    assert (alert["reason"], alert["unsent"]) == ("temperature_extreme", False)


def test_a_wrong_secret_is_not_quoted_and_loses_no_alert(compatible, webhook):
    compatible.set_webhooks('{"north": "hush"}')
    with pytest.raises(FunctionError, match="no URL") as caught:
        compatible.publish(reading(0, fire=1), 0)
    assert "hush" not in str(caught.value)
    compatible.set_webhooks(webhook.url)
    assert compatible.alerts({}, 1) == {"status": "ok", "raised": 0}
    assert len(posted(webhook)) == 1


def test_the_presigner_answers_as_the_http_api_expects(batched):
    event = presign_event(batched)
    coded = event | {"body": b64encode(event["body"].encode()).decode(), "isBase64Encoded": True}
    answer = batched.presigner(coded, 0)
    key = "image_snapshot/factory_id=north/yyyy=2026/mm=06/dd=08/hh=10/a.jpg"
    assert (answer["statusCode"], json.loads(answer["body"])["s3_key"]) == (200, key)
    others = [
        {"body": event["body"]},
        {"requestContext": {"http": {"method": "OPTIONS"}}},
        coded | {"body": "x"},
        presign_event(batched, factory_id="factory-a"),
    ]
    assert [batched.presigner(it, 0)["statusCode"] for it in others] == [401, 204, 400, 400]


def test_each_role_allows_exactly_the_calls_that_its_handler_makes(deployment, webhook):
    """Every call of every test is checked against the role. Here none of the role is left over."""
    deployment.set_webhooks(webhook.url)
    late_fires = reading(-900, fire=0.99), reading(-903, fire=0.99)
    for sent in infra(0), reading(0), *late_fires, reading(7200), b"no JSON":
        deployment.publish(sent, 0)
    for _ in range(2):  # Two snapshots that call for an alert, and each of them twice.
        deployment.process(REFRESH, 70)
        deployment.publish(reading(71, fire=0.99), 71)
        deployment.publish(reading(71, fire=0.99), 72)
    # In batches too, a snapshot that is too large for the queue may get to this function first.
    episode = Episode("danger", "pipeline_status", None, None, at(80), ms(80), ms(80))
    snapshot = to_builtins(Latest("factory-a", updated_at=at(80), alerts=[episode]))
    key = "processed/factory-a/state_snapshot/large.json"
    stores_of(deployment).objects.put({key: json.dumps(snapshot).encode()})
    assert deployment.alerts(object_created(key), 80)["raised"] == 1
    deployment.drain(300)
    deployment.aggregator({}, 300)
    deployment.aggregator({"bucket_start": at(-72 * 3600)}, 300)
    for factory_id in deployment.variables("presigner")["ALLOWED_FACTORY_IDS"].split(","):
        deployment.presigner(presign_event(deployment, factory_id=factory_id), 0)
    unused = {name: it.permissions - it.used for name, it in deployment.functions.items()}
    assert unused == {name: set() for name in deployment.functions}
