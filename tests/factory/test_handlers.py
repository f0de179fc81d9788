"""The processor and the aggregator as functions that are called once per event, on any stores."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import pytest
from factory.plant import Plant, at, infra, message, ms, reading, steady

from tailrace import StorageError, UsageError
from tailrace.factory.alerts.dispatcher import Dispatcher
from tailrace.factory.graph.aggregator import Aggregator
from tailrace.factory.processor.processor import Processor
from tailrace.factory.settings import Settings
from tailrace.factory.stores.interfaces import Stores

HOUR = "yyyy=2026/mm=06/dd=08/hh=10"


class Watched:
    """Calls `before` with the name of each method that is called."""

    def __init__(self, store, before):
        self._store, self._before = store, before

    def __getattr__(self, name):
        if name == "write_lag_ms":
            return 60_000
        self._before(name)
        return getattr(self._store, name)


class Cloud(Plant):
    """It has no transactions."""

    def restart(self):
        super().restart()
        self.on_table = self.on_objects = lambda name: None
        table = Watched(self.stores.table, lambda name: self.on_table(name))
        stores = Stores(table, Watched(self.stores.objects, lambda name: self.on_objects(name)))
        settings = Settings(factory_ids=("north",))
        self.processor = Processor(stores, settings, wall_clock=self.clock)
        self.aggregator = Aggregator(stores, settings, self.clock)

    def process(self, event, second=1):
        return self.processor.handle(event, ms(second))[0]

    def aggregate(self, second, **event):
        return self.aggregator.handle(event, ms(second))["processed"]


@pytest.fixture
def cloud(stores, clock):
    return Cloud(stores, clock)


def test_each_type_sets_its_part_and_writes_its_objects(cloud):
    sent = infra(0), reading(0), message("image_snapshot", 0, {"event_type": "FIRE"})
    for each in sent:
        assert cloud.process(each) == {"status": "ok", "message_id": each["message_id"]}
    first, second, third = history = cloud.history()
    assert [it["sk"] for it in history] == [
        f"HISTORY#STATE#2026-06-08T10:00:01.00{n}Z" for n in range(3)
    ]
    assert "risk" not in first
    assert second["risk"] == third["risk"]
    assert third.pop("ttl") == ms(7200) // 1000
    assert cloud.latest() == third | {"sk": "LATEST"}
    assert third["latest_image_snapshot"]["event_type"] == "FIRE"
    objects = cloud.objects()
    assert len(objects) == 7
    assert objects[f"processed/north/state_snapshot/{HOUR}/{third['updated_at']}.json"] == third
    scored = objects[f"processed/north/risk_score/{HOUR}/{sent[1]['message_id']}.json"]
    assert scored.pop("pipeline_status") == {
        "status": "normal",
        "latest_infra_state_age_seconds": 1,
    }
    assert set(scored.pop("risk")) == set(third["risk"]) - {"calculated_at", "calculation_version"}
    assert scored == objects[f"processed/north/factory_state/{HOUR}/{sent[1]['message_id']}.json"]
    assert third["factory_state"] == scored["data"] | {
        "message_id": scored["source_message_id"],
        "source_timestamp": at(0),
    }


def test_an_invalid_event_is_skipped(cloud):
    assert cloud.process([]) == {"status": "skipped", "reason": "it is not a JSON object"}


def test_a_refresh_reports_each_factory(cloud):
    cloud.process(infra(0))
    answer = cloud.process(
        {"action": "refresh_pipeline_status", "factories": ["north", "west"]}, 61
    )
    assert answer["refreshed"] == [
        {"factory_id": "north", "pipeline_status": "warning", "risk_score": None},
        {"factory_id": "west", "status": "missing"},
    ]


@pytest.mark.parametrize(
    ("sent", "expected"),
    [(reading(0), ["get", "swap", "put"]), (reading(-900), ["get", "get", "put"])],
    ids=["new", "late"],
)
def test_a_message_takes_three_requests(cloud, sent, expected):
    cloud.process(reading(-3))
    cloud.on_table = (calls := []).append
    cloud.process(sent)
    assert calls == expected


@pytest.mark.parametrize("failing_call", range(4))
def test_a_retry_completes_what_a_failure_left(cloud, failing_call):
    calls = count()

    def fail(name):
        if next(calls) == failing_call:
            raise StorageError("Throttled.")

    cloud.on_table = cloud.on_objects = fail
    with pytest.raises(StorageError):
        cloud.process(reading(0))
    for second in 61, 121:
        cloud.process(reading(0), second)
    assert (len(cloud.history()), len(cloud.objects())) == (1, 3)
    assert cloud.reader.factory_ids() == ["north"]
    assert cloud.aggregate(303)[0]["source_count"] == 1


@pytest.mark.parametrize("second", [0, -900], ids=["live", "past"])
@pytest.mark.parametrize("failing_call", range(6))
def test_a_retry_tells_once_of_an_alert_that_a_failure_interrupted(
    local, clock, second, failing_call
):
    cloud, calls = Cloud(local, clock), count()
    _, outcome = cloud.processor.handle(reading(second, fire=1), ms(0))

    def fail(name):
        if next(calls) == failing_call:
            raise StorageError("Throttled.")

    dispatcher = Dispatcher(Watched(local.table, fail), Settings(), clock, queues_all=True)
    for attempt in range(3):
        with suppress(StorageError):
            dispatcher.on_snapshots(outcome.snapshots)
            dispatcher.on_late(outcome.late, outcome.latest, ms(attempt))
    assert [it["unsent"] for it in cloud.reader.alerts()] == [True]


def test_concurrent_repeated_and_reordered_events_leave_latest_and_the_graph_right(cloud):
    sent = [it for _, it in steady(0, 60)] * 2
    random.Random(0).shuffle(sent)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda it: cloud.process(it, 60), sent))
    latest = cloud.latest()
    assert (latest["last_factory_state_at"], latest["last_infra_state_at"]) == (at(57), at(40))
    assert cloud.aggregate(303)[0]["source_count"] == 20
    assert cloud.graph()[0]["infra"]["cpu_usage_percent"]["count"] == 3


def test_a_rival_between_the_read_and_the_write_is_not_overwritten(cloud):
    rivals = [infra(0)]

    def interfere(name):
        if name == "swap" and rivals:
            cloud.process(rivals.pop())

    cloud.on_table = interfere
    cloud.process(reading(0))
    assert (cloud.latest()["risk"]["score"], len(cloud.history())) == (100, 2)


def test_a_run_writes_the_last_closed_bucket_even_if_it_is_empty(cloud):
    key = f"processed_agg/north/metrics_5m/{HOUR}/mm=05.json"
    assert cloud.aggregate(603) == [
        {
            "factory_id": "north",
            "bucket_start": at(300),
            "source_count": 0,
            "dynamodb_sk": f"GRAPH#5M#{at(300)}",
            "s3_key": key,
        }
    ]
    [item] = cloud.graph()
    assert (item.pop("ttl"), item["created_at"]) == (ms(48 * 3600) // 1000, at(0))
    assert item["quality"]["source_window_end_sk"] == f"HISTORY#STATE#{at(599.999)}"
    assert cloud.objects()[key] == {
        "dynamodb_pk": item.pop("pk"),
        "dynamodb_sk": item.pop("sk"),
        **item,
    }


def test_a_late_message_has_its_bucket_rewritten_until_it_must_have_landed(cloud):
    cloud.aggregate(303)
    cloud.process(reading(5), 590)
    found = [[it["source_count"] for it in cloud.aggregate(second)] for second in (603, 903, 1203)]
    assert found == [[0, 1], [0, 1], [0]]


def test_a_slower_run_does_not_undo_a_newer_one(cloud):
    late = [reading(8)]

    def interfere(name):
        if name == "put" and late:
            cloud.process(late.pop(), 304)
            cloud.aggregate(305)

    cloud.process(reading(5), 5)
    cloud.on_objects = interfere
    cloud.aggregate(303)
    [kept] = cloud.objects("processed_agg/").values()
    assert kept["quality"]["source_count"] == cloud.graph()[0]["quality"]["source_count"] == 2


def test_an_event_chooses_buckets_and_outputs(cloud):
    found = cloud.aggregate(
        1203, bucket_minutes=10, lookback_buckets=2, write_s3=False, write_dynamodb=False
    )
    assert [(it["bucket_start"], it["s3_key"]) for it in found] == [(at(0), None), (at(600), None)]
    assert (list(cloud.stores.table.query("FACTORY#north", "GRAPH#")), cloud.objects()) == ([], {})


@pytest.mark.parametrize(
    "event", [{"bucket_start": at(1)}, {"bucket_minutes": 7}, {"factories": ["a/b"]}]
)
def test_a_wrong_event_is_refused(cloud, event):
    with pytest.raises(UsageError, match="event is wrong"):
        cloud.aggregate(603, **event)
