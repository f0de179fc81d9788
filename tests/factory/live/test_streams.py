"""The streams have what the stores have, once, wherever a failure falls."""

from contextlib import nullcontext
from random import Random
from unittest.mock import patch

import pytest
from factory.plant import encoded, infra, ms, reading, steady

import tailrace
from tailrace.factory.live.streams import Streams
from tailrace.factory.pipeline import Pipeline
from tailrace.factory.stores.interfaces import Item
from tailrace.serving import Appender


@pytest.fixture
def db(tmp_path):
    with tailrace.connect(tmp_path / "data") as connection:
        yield connection


@pytest.fixture
def pipeline(local, clock):
    return Pipeline(local, wall_clock=clock, tells_repeats=True)


def ids(db):
    return sorted(it["MESSAGE_ID"] for it in db.query("SELECT message_id FROM factory_state;"))


@pytest.mark.parametrize("seed", range(3))
def test_shuffled_repeats_and_failures_leave_one_row_each(db, local, pipeline, seed):
    random, messages = Random(seed), list(map(reading, range(-60, 0)))
    deliveries, streams = random.sample(messages * 3, 180), Streams(db, local)
    places = [(local.queue, "discard"), (Appender, "append"), (local.objects, "put")]
    while batch := deliveries[: random.randint(1, 20)]:
        owner, method = random.choice(places)
        failure = patch.object(owner, method, side_effect=tailrace.StorageError("A crash."))
        try:
            with failure if random.random() < 0.5 else nullcontext():
                pipeline.ingest(encoded(*batch), ms(0), streams.record)
                del deliveries[: len(batch)]
                streams.relay()
        except tailrace.StorageError:
            streams = Streams(db, local)
    streams.relay()
    assert ids(db) == sorted(it["message_id"] for it in messages)


def test_a_bucket_has_a_row_for_each_change(db, local, pipeline):
    streams, messages = Streams(db, local), [it for _, it in steady(0, 300)]
    for second, some in (400, messages[:-1]), (500, messages[:-1]), (600, messages):
        pipeline.ingest(encoded(*some), ms(second), streams.record)
        pipeline.tick(ms(second), record=streams.record)
    streams.relay()
    rows = db.query("SELECT ROWTIME AS at, quality->source_count AS n FROM factory_graph;")
    assert rows == [{"AT": ms(0), "N": 99}, {"AT": ms(0), "N": 100}]


def test_a_dropped_stream_comes_back(db, local, pipeline):
    streams = Streams(db, local)
    db.execute("DROP STREAM factory_state;")
    pipeline.ingest(encoded(infra(0), reading(0)), ms(0), streams.record)
    streams.relay()
    assert (len(ids(db)), len(db.query("SELECT * FROM infra_state;"))) == (1, 1)


def test_a_count_too_large_for_its_column_does_not_cost_the_row(db, local, pipeline):
    streams, message = Streams(db, local), reading(0, fire=0.99)
    message["payload"]["sensor"]["sample_count"] = 10**30
    pipeline.ingest(encoded(message), ms(0), streams.record)
    streams.relay()
    assert db.query("SELECT fire_score FROM factory_state;") == [{"FIRE_SCORE": 0.99}]


def test_relaying_hurries_no_commit_and_passes_on_only_what_is_committed(db, local, pipeline):
    streams, first, second = Streams(db, local), reading(-2), reading(-1)
    pipeline.ingest(encoded(first), ms(0), streams.record)
    with local.deferral.deferred():
        pipeline.ingest(encoded(second), ms(0), streams.record)
    streams.relay()
    assert local.deferral.is_waiting
    assert ids(db) == [first["message_id"]]
    local.deferral.commit()
    streams.relay()
    assert ids(db) == [first["message_id"], second["message_id"]]
    assert local.queue.last_number() == -1


def test_rows_that_the_first_release_has_queued_are_passed_on(db, local):
    row = b'{"factory_id":"a","message_id":"old","source_timestamp":"2026-06-08T10:00:00Z"}'
    body = b'{"rows":[["factory_state",%b]]}' % row
    local.table.put([Item("STREAMS", f"ROWS#{7:016}", body, revision=1)])
    Streams(db, local).relay()
    assert ids(db) == ["old"]
    assert local.queue.last_number() == -1
