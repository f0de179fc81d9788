"""What the pipeline relies on, of any stores."""

import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from tailrace.factory.stores.interfaces import Item


def item(sk, value=1, pk="P", **more):
    return Item(pk, sk, json.dumps({"value": value}).encode(), **more)


def keys(items):
    return [it.sk for it in items]


@pytest.fixture
def table(stores):
    return stores.table


@pytest.fixture(params=[0, 7], ids=["without a revision", "with one"])
def revision(request):
    return request.param


def test_an_item_comes_back_as_it_was_put(table, revision):
    value = {"text": '불 "x"', "empty": "", "none": None, "list": [0.1, 1e30, -3, True], "map": {}}
    table.put([item("K#1", value, ttl=2**32, revision=revision)])
    found = table.get("P", "K#1")
    assert found.attributes() == {"pk": "P", "sk": "K#1", "value": value, "ttl": 2**32}
    assert (json.loads(found.body), found.revision) == ({"value": value}, revision)
    assert table.get("P", "K#2") is table.get("Q", "K#1") is None


def test_the_later_of_two_writes_stays(table, revision):
    table.put([item("K#1", 1, revision=revision)])
    table.put([item("K#1", value, revision=revision) for value in (2, 3)])
    assert [it.attributes()["value"] for it in table.query("P", "K#")] == [3]


def test_a_query_is_ordered_as_text_and_includes_both_ends(table, revision):
    names = ["00.200Z", "00Z", "01Z", "10Z", "9Z", "é"]
    others = [item("L#01Z"), item("K#01Z", pk="Q")]
    table.put([item(f"K#{name}", revision=revision) for name in names[::-1]] + others)
    assert keys(table.query("P", "K#")) == [f"K#{name}" for name in names]
    assert keys(table.query("P", "K#", "00Z", "10Z")) == ["K#00Z", "K#01Z", "K#10Z"]
    assert keys(table.query("P", "K#", descending=True, limit=2)) == ["K#é", "K#9Z"]


def test_a_query_reads_every_page(table, revision):
    names = [f"K#{number:03}" for number in range(300)]
    table.put([item(name, "x" * 5000, revision=revision) for name in names])
    assert keys(table.query("P", "K#")) == names
    assert keys(table.query("P", "K#", descending=True)) == names[::-1]


def test_an_expired_item_is_absent(table, clock, revision):
    ttl = clock() // 1000 + 10
    table.put(
        [item("K#1", ttl=ttl, revision=revision), item("K#2", ttl=ttl + 1, revision=revision)]
    )
    clock.now_ms += 10_000
    assert table.get("P", "K#1") is None
    assert keys(table.query("P", "K#", limit=1)) == ["K#2"]


def test_a_swap_needs_the_revision_that_is_stored(table):
    assert not table.swap(item("S", revision=1))
    assert table.swap(item("S", "first"))
    assert not table.swap(item("S", "rival"))
    assert table.swap(item("S", "second", revision=1))
    assert not table.swap(item("S", "stale", revision=1))
    found = table.get("P", "S")
    assert (found.attributes()["value"], found.revision) == ("second", 2)


def test_a_swap_takes_an_expired_item_as_absent(table, clock):
    table.swap(item("S", ttl=clock() // 1000 + 1))
    clock.now_ms += 1000
    assert not table.swap(item("S", revision=1))
    assert table.swap(item("S"))
    assert table.get("P", "S").ttl is None


def test_concurrent_swaps_lose_no_update(table):
    def increment(_):
        while True:
            found = table.get("P", "S")
            if table.swap(item("S", found.attributes()["value"] + 1, revision=found.revision)):
                return

    table.swap(item("S", 0))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(increment, range(24)))
    assert table.get("P", "S").attributes()["value"] == 24


def test_an_item_that_changed_is_not_removed(table):
    table.put([item("K#1", revision=5)])
    table.remove(item("K#1", revision=4))
    assert table.get("P", "K#1")
    for _ in range(2):
        table.remove(item("K#1", revision=5))
    assert table.get("P", "K#1") is None


def test_objects_are_found_by_key_and_by_any_prefix(stores):
    bodies = {
        "a/b=1/x:1.json": b"{}",
        "a/b=1/y.png": b"\x89\0",
        "a/b=10/z": b"",
        "a/bx": b"1",
        "c": b"2",
    }
    stores.objects.put(dict.fromkeys(bodies, b"earlier"))
    stores.objects.put(bodies)
    assert {key: stores.objects.get(key) for key in bodies} == bodies
    assert stores.objects.get("a/b=1/x") is None
    for prefix in "", "a", "a/", "a/b", "a/b=1", "a/b=1/", "a/b=1/x", "d":
        expected = sorted(it for it in bodies.items() if it[0].startswith(prefix))
        assert sorted(stores.objects.scan(prefix)) == expected
        assert sorted(stores.objects.keys(prefix)) == [key for key, _ in expected]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_upkeep_changes_nothing_that_can_be_read(stores, clock, seed):
    rng, model = random.Random(seed), {}
    for step in range(25):
        names = [f"K#{rng.randrange(400):03}" for _ in range(rng.choice([1, 3, 20, 300]))]
        batch = [item(name, step, ttl=clock() // 1000 + rng.randint(1, 3000)) for name in names]
        stores.table.put(batch)
        model |= {it.sk: it for it in batch}
        clock.now_ms += rng.randrange(200_000)
        if rng.random() < 0.4:
            list(stores.tidy())
        live = [model[name] for name in sorted(model) if model[name].ttl > clock() // 1000]
        found = stores.table.query("P", "K#")
        assert [it.attributes() for it in found] == [it.attributes() for it in live]
