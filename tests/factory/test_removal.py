"""A factory can be removed, and objects can be given a time to live."""

from factory.plant import Plant, reading, steady

from tailrace.factory.removal import remove_factory
from tailrace.factory.stores import layout

DAY = 86_400
FLEET = [
    (layout.FACTORIES, layout.FACTORY),
    (layout.PENDING, layout.BUCKET),
    (layout.ALERT_LOG, layout.RAISED),
    (layout.UNSENT_ALERTS, layout.RAISED),
]
OWN = [layout.HISTORY, layout.OBSERVATION, layout.graph_prefix(5)]


def traces(stores, name):
    """Return every key that has the factory's name in it."""
    ranges = [*FLEET, *((layout.factory_pk(name), prefix) for prefix in OWN)]
    ranges += [(layout.alert_log_pk(name), layout.RAISED), (layout.cooldown_pk(name), "danger#")]
    items = [item for pk, prefix in ranges for item in stores.table.query(pk, prefix)]
    items += filter(None, [stores.table.get(layout.factory_pk(name), layout.LATEST)])
    keys = [f"{item.pk}#{item.sk}#" for item in items] + list(stores.objects.keys(""))
    return sorted(key for key in keys if f"#{name}#" in key or f"{name}/" in key)


def test_removal_leaves_nothing_of_a_factory_and_all_of_one_with_a_longer_name(stores, clock):
    plant = Plant(stores, clock)
    plant.restart(alert_webhook_url="http://127.0.0.1:9/never-called")
    for name in ("north", "north-2"):
        plant.send(*(it for _, it in steady(0, 6, factory=name)), reading(7, fire=1, factory=name))
        stores.objects.put({layout.image_key(name, clock(), "a.jpg"): b"image"})
    plant.wait_until(330)
    plant.send(reading(330), reading(330, factory="north-2"))
    before, others = traces(stores, "north"), traces(stores, "north-2")
    kinds = {key.replace("#", "/").split("/")[0] for key in before}
    assert kinds >= {"raw", "processed", "processed_agg", "image_snapshot", "ALERT"}
    assert kinds >= {"FACTORY", *(pk for pk, _ in FLEET)}
    remove_factory(stores, plant.pipeline.settings, "north")
    assert (traces(stores, "north"), traces(stores, "north-2")) == ([], others)


def test_objects_go_once_their_day_has_been_over_for_the_time_to_live(plant):
    def days_at(second):
        plant.clock.now_ms = start_ms + second * 1000
        for step_ms in (0, 60_000):
            plant.pipeline.tick(plant.clock() + step_ms)
        return {layout.day_in(key)[-2:] for key in plant.stores.objects.keys("raw/")}

    start_ms = plant.clock()  # It is ten in the morning on the 8th.
    plant.send(reading(0))
    plant.clock.now_ms += DAY * 1000
    plant.send(reading(DAY))
    plant.restart(object_ttl_days=1)
    assert days_at(DAY + 13 * 3600) == {"08", "09"}
    assert days_at(DAY + 14 * 3600) == {"09"}
    assert plant.latest()["factory_id"] == "north"
