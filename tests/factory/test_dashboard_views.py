"""What the dashboard reads, on every kind of store. Its pages are tested in tests/browser."""

from factory.plant import Plant, infra, message, ms, reading

from tailrace.factory.dashboard.views import Views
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

    fleet = [(row.factory_id, row.level, row.pipeline_status) for row in views.fleet()]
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
