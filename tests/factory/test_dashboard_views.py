"""What the dashboard reads, on every kind of store. Its pages are tested in tests/browser."""

import json

import pytest
from factory.plant import Plant, at, infra, message, ms, reading, steady

from tailrace.factory.dashboard.views import Views
from tailrace.factory.stores.interfaces import Item
from tailrace.factory.stores.layout import image_key


def test_every_view_is_the_same_on_any_store(stores, clock):
    plant, key = Plant(stores, clock), image_key("north", ms(0), "a.png")
    views = Views(stores, plant.pipeline.settings)
    stores.objects.put({key: b"picture"})
    clock.now_ms = ms(6)
    images = [message("image_snapshot", it, {"s3_key": key}) for it in (-90_000, 0)]
    plant.send(infra(0), reading(6, celsius=39), reading(3), *images, infra(0, factory="east"))
    plant.send(reading(9000), b"not JSON")
    for clock.now_ms in ms(300), ms(316), ms(380):
        plant.pipeline.tick(clock())

    rows = views.fleet(views.everyone(), clock())
    fleet = [(row.factory_id, row.level, row.pipeline_status) for row in rows]
    assert fleet == [("north", "danger", "critical"), ("east", None, "critical")]
    hour, six = (views.series("north", hours, clock()) for hours in (1, 6))
    heat = [
        track.points for track in hour.tracks + six.tracks if track.metric == "temperature_celsius"
    ]
    assert heat == [[(ms(3), 24), (ms(6), 39)], [(ms(0), 31.5, 24, 39)]]
    assert hour.quality == six.quality == [(ms(0), 2, 100)]
    assert [score for _, score in views.risk("north", clock())][-1] == 0
    times = [it.source_timestamp for it in views.images(views.latest("north"), clock())]
    assert times == [it["source_timestamp"] for it in reversed(images)]
    assert (views.image("north", key), views.image("east", key)) == (b"picture", None)
    assert {it.factory_id for it in views.refused(None, clock())} == {"north", None}
    assert len(views.refused("north", clock())) == 1


def test_what_the_first_release_stored_for_a_dead_sensor_is_neither_safe_nor_complete(plant):
    risk = {"score": 100, "base_score": 100, "level": "safe", "base_level": "safe"}
    latest = {"factory_id": "north", "updated_at": at(1), "last_factory_state_at": at(0)}
    latest |= {"factory_state": {"sample_count": 0}, "risk": risk | {"top_causes": [], "gates": []}}
    bucket = {name: {} for name in ("sensor", "risk", "infra", "ai_detection")}
    bucket |= {"bucket_start": at(0), "quality": {"source_count": 100, "expected_count": 100}}
    for sk, body in ("LATEST", latest), (f"GRAPH#5M#{at(0)}", bucket):
        plant.stores.table.swap(Item("FACTORY#north", sk, json.dumps(body).encode()))
    views = Views(plant.stores, plant.pipeline.settings)
    assert views.row(views.latest("north"), ms(0)).level is None
    assert views.series("north", 6, ms(400)).quality == [(ms(0), 0, 100)]


def test_a_long_range_is_read_from_objects_and_keeps_its_peak_and_its_lack(plant, clock):
    timed = [it for it in steady(0, 1200) if not 600 <= it[0] < 630]
    plant.play(sorted([*timed, (601, reading(601, 39))], key=lambda it: it[0]))
    plant.wait_until(1240)

    clock.now_ms = now_ms = ms(10 * 86_400)
    assert plant.graph() == []
    views = Views(plant.stores, plant.pipeline.settings)
    month = views.series("north", 720, now_ms)
    (heat,) = (it.points for it in month.tracks if it.metric == "temperature_celsius")
    assert (month.bucket_ms, [point[2:] for point in heat]) == (3_600_000, [(24, 39)])
    assert heat[0][1] == pytest.approx(24 + 15 / 391, abs=0.01)
    assert month.quality == [(ms(0), 391, 400)]
    zoomed = views.between("north", ms(310), ms(610), now_ms)
    assert zoomed.quality == [(ms(300), 100, 100), (ms(600), 91, 100)]
