"""What only DynamoDB and S3 can get wrong. tests/factory/stores has the contract of all stores."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from hashlib import sha256
from random import Random
from types import SimpleNamespace

import pytest
from factory.aws.accounts import new_stores, on_dynalite_and_minio, session
from factory.aws.deployed import received
from factory.plant import Plant, infra, message, ms, reading, steady

from tailrace import DataError, StorageError
from tailrace.factory.graph.aggregator import Aggregator
from tailrace.factory.processor.processor import Processor
from tailrace.factory.settings import Settings
from tailrace.factory.stores.interfaces import Item, Upload
from tailrace.factory.web import HttpError, request

ITEMS = [Item("P", f"K#{number:02}", b'{"n":1}') for number in range(30)]
IMAGE = b"\xff\xd8 an image"


@pytest.fixture
def strict(request, clock, monkeypatch):
    with closing(on_dynalite_and_minio(request, clock)) as stores:
        monkeypatch.setattr("tailrace.factory.aws.table.sleep", lambda _: None)
        monkeypatch.setattr("botocore.endpoint.time.sleep", lambda _: None)
        yield stores


@pytest.fixture
def native(strict):
    """The table as a dashboard has it."""
    return session().resource("dynamodb").Table(strict.table.name)


def answer_instead(client, operation, respond):
    """`respond` takes the request's body, and returns a status and a body, or None to let it by."""
    from botocore.awsrequest import AWSResponse

    def before_send(request, **_):
        if answer := respond(request.body):
            raw = SimpleNamespace(stream=lambda: [json.dumps(answer[1]).encode()])
            return AWSResponse(request.url, answer[0], {}, raw)
        return None

    client.meta.events.register(f"before-send.*.{operation}", before_send)


def test_unprocessed_items_are_sent_again(strict):
    def take_only_the_first(body):
        [(name, (first, *rest))] = json.loads(body)["RequestItems"].items()
        session().client("dynamodb").put_item(TableName=name, **first["PutRequest"])
        return 200, {"UnprocessedItems": {name: rest} if rest else {}}

    answer_instead(strict.table.client, "BatchWriteItem", take_only_the_first)
    strict.table.put(ITEMS[:5])
    assert list(strict.table.query("P", "K#")) == ITEMS[:5]
    with pytest.raises(StorageError, match="left 17 items unwritten"):
        strict.table.put(ITEMS)


@pytest.mark.parametrize("operation", ["GetItem", "PutItem", "BatchWriteItem"])
def test_throttling_is_waited_out_or_raises_and_the_retry_completes_the_work(
    strict, clock, operation
):
    throttled = 400, {"__type": "ProvisionedThroughputExceededException", "message": "Slow down"}
    answers, plant = [throttled] * 8, Plant(strict, clock)
    answer_instead(strict.table.client, operation, lambda _: answers and answers.pop())
    with pytest.raises(StorageError, match="Slow down"):
        plant.send(infra(0))
    plant.send(infra(0))
    assert (answers, len(plant.history()), len(plant.objects("processed/"))) == ([], 1, 2)


def test_a_failed_object_raises_once_the_others_are_written(strict):
    def fail_one(body):
        return (500, {}) if body.read() == b"1" else body.seek(0) or None

    answer_instead(strict.objects.stored.client, "PutObject", fail_one)
    with pytest.raises(StorageError, match=f"The bucket {strict.objects.bucket} failed"):
        strict.objects.put({"a": b"1", "b": b"2", "c": b"3"})
    assert list(strict.objects.keys("")) == ["b", "c"]


def test_a_query_goes_on_past_pages_of_expired_items(strict, clock):
    strict.table.put([Item("P", f"K#0#{n}", b'{"n":1}', clock() // 1000) for n in range(9)] + ITEMS)
    assert list(strict.table.query("P", "K#", limit=2)) == ITEMS[:2]
    assert list(strict.table.query("P", "K#", "2", "1")) == []


def test_a_dashboard_reads_plain_attributes_whatever_a_device_sent(strict, native, clock):
    devices = {"devices": {"": {"available": True}}}
    Plant(strict, clock).send(
        reading(0, celsius=3.4e38, fire=0.1), message("infra_state", 0, devices)
    )
    latest = native.get_item(Key={"pk": "FACTORY#north", "sk": "LATEST"})["Item"]
    assert latest["factory_state"]["fire_score"] == Decimal("0.1")
    assert latest["factory_state"]["temperature_celsius"] == Decimal("9.9999e37")
    assert latest["infra_state"]["devices"]["(empty)"]["available"] is True
    assert latest["infra_state"]["last_spool_write_at"] is None


def test_a_latest_that_aegis_pi_wrote_is_carried_on(strict, native, clock):
    state = {"nodes_total": 3, "nodes_ready": 2, "source_timestamp": "2026-06-08T09:59:58Z"}
    native.put_item(
        Item={
            "pk": "FACTORY#north",
            "sk": "LATEST",
            "factory_id": "north",
            "updated_at": "2026-06-08T09:59:59.000Z",
            "infra_state": state,
        }
    )
    (plant := Plant(strict, clock)).send(reading(0))
    assert plant.latest()["risk"]["gates"][0]["value"] == "2/3"
    assert plant.reader.factory_ids() == ["north"]


def test_a_message_too_large_for_an_item_raises_and_changes_nothing(strict, clock):
    (plant := Plant(strict, clock)).send(infra(0))
    before = plant.latest()
    with pytest.raises(StorageError, match="size"):
        plant.send(message("infra_state", 1, {"workloads": [{}] * 9000}))
    assert plant.latest() == before


@pytest.mark.slow
def test_shuffled_concurrent_messages_give_the_graph_of_aegis_pi(strict, clock, shared):
    folder = shared / "factory" / "clean-15min"
    events = list(map(json.loads, (folder / "messages.jsonl").read_text().splitlines()))
    Random(0).shuffle(events)
    processor = Processor(strict, Settings(), wall_clock=clock)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda it: processor.handle(it, ms(1000)), events + events[:50]))
    Aggregator(strict, Settings(), clock).handle({}, ms(1100))
    graph = Plant(strict, clock).graph("factory-a")
    expected = json.loads((folder / "expected-graph.json").read_text())
    assert [{name: it[name] for name in expected[0]} for it in graph] == expected


def test_a_wrong_name_is_explained(strict):
    strict.table.name = "absent"
    with pytest.raises(StorageError, match="Check its name"):
        strict.table.get("P", "S")


def test_a_listing_reads_every_page(strict):
    client, bodies = strict.objects.stored.client, {f"k/{n}": b"%d" % n for n in range(7)}
    client.meta.events.register(
        "provide-client-params.s3.ListObjectsV2", lambda params, **_: params.update(MaxKeys=2)
    )
    strict.objects.put(bodies)
    assert dict(strict.objects.scan("k/")) == bodies


def presigned(stores, seconds=300):
    key = "image_snapshot/factory_id=north/불 1+1.jpg"
    upload = Upload(key, "image/jpeg", len(IMAGE), sha256(IMAGE).hexdigest(), seconds)
    return key, *stores.objects.presign(upload)


def test_a_presigned_url_takes_its_image(strict):
    key, url, headers = presigned(strict)
    request("PUT", url, 10, IMAGE, headers)
    assert strict.objects.get(key) == IMAGE


@pytest.mark.parametrize(
    ("body", "changed"),
    [(IMAGE[::-1], {}), (IMAGE + b"!", {}), (IMAGE, {"Content-Type": "text/html"})],
    ids=["other bytes", "another length", "another type"],
)
def test_a_presigned_url_takes_nothing_else(strict, body, changed):
    key, url, headers = presigned(strict)
    with pytest.raises(HttpError, match=r"gave 40[03]"):
        request("PUT", url, 10, body, headers | changed)
    assert strict.objects.get(key) is None


def test_a_presigned_url_expires(strict, monkeypatch):
    with monkeypatch.context() as patch:
        then = datetime.now(UTC) - timedelta(seconds=301)
        patch.setattr("botocore.auth.get_current_datetime", lambda: then)
        _, url, headers = presigned(strict)
    with pytest.raises(HttpError, match="expired"):
        request("PUT", url, 10, IMAGE, headers)


def test_a_url_for_aws_is_regional_and_signs_type_length_and_checksum(aws, monkeypatch):
    from tailrace.factory.aws.objects import S3Objects

    monkeypatch.delenv("AWS_ENDPOINT_URL")  # Signing sends nothing.
    monkeypatch.setenv("AWS_DEFAULT_REGION", "ap-northeast-2")
    _, url, _ = presigned(SimpleNamespace(objects=S3Objects("images")), seconds=7)
    assert url.startswith("https://images.s3.ap-northeast-2.amazonaws.com/image_snapshot/")
    assert "SignedHeaders=content-length%3Bcontent-type%3Bhost%3Bx-amz-checksum-sha256&" in url
    assert "X-Amz-Expires=7&" in url


@pytest.fixture
def queued(aws, clock, request):
    url = aws("sqs").create_queue(QueueName=request.node.name[:80])["QueueUrl"]
    with closing(new_stores(clock, batch_queue_url=url)) as stores:
        yield stores


def waiting(stores):
    return [it["body"] for it in received(stores.objects.queue_url)]


def test_batches_read_as_the_objects_in_them_however_they_were_cut(queued, plant, clock):
    for each in plant, Plant(queued, clock):
        for _, sent in steady(-12, 12):
            each.send(sent)
    assert list(queued.objects.keys("processed")) == []
    bodies = waiting(queued)
    for some in bodies[:7], bodies[5:], bodies[:7]:
        queued.objects.write_batches(some)
    assert len(list(queued.objects.stored.keys("processed"))) <= 12
    expected = dict(plant.stores.objects.scan(""))
    key = max(it for it in expected if "/state_snapshot/" in it)
    queued.objects.stored.put({key: expected[key]})
    for prefix in "", "proc", "processed/", "processed/north/risk", key[:-10], key, "raw/":
        wanted = sorted(it for it in expected.items() if it[0].startswith(prefix))
        assert list(queued.objects.scan(prefix)) == wanted
        assert list(queued.objects.keys(prefix)) == [key for key, _ in wanted]
    assert queued.objects.get(min(expected)) == expected[min(expected)]


def test_what_is_too_large_for_the_queue_is_written_singly(queued):
    noise = json.dumps([sha256(b"%d" % n).hexdigest() for n in range(8000)]).encode()
    queued.objects.put({"processed/north/a.json": noise})
    assert (waiting(queued), queued.objects.get("processed/north/a.json")) == ([], noise)


def test_a_damaged_batch_is_named(queued):
    queued.objects.put({"processed_batch/north/x.jsonl.gz": b"oops"})
    with pytest.raises(DataError, match=r"processed_batch/north/x\.jsonl\.gz is no batch"):
        list(queued.objects.scan("processed/"))
