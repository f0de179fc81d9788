"""The tree of devices, and which values count as current."""

import random

import pytest

from tailrace.watch.pages.index import Index
from tailrace.watch.pages.latest import Latest, presence_of, status_of
from tailrace.watch.pages.tree import Tree, TreeQuestion

NOW = 10**12


def latest(device="d", signal="s", age_seconds=0, period_seconds=None, value=1.0):
    period_ms = period_seconds and period_seconds * 1000
    return Latest(device, signal, value, None, NOW - age_seconds * 1000, None, period_ms)


def tree_of(devices, search="", signals=("temp",)):
    return Tree(Index({d: [latest(d, s) for s in signals] for d in devices}, NOW), search)


def outline(tree, **question):
    rows = tree.rows(TreeQuestion(**question))
    return [f"{' ' * row.depth}{row.label or row.count}" for row in rows if row.kind != "signal"]


def test_names_are_split_into_folders_in_natural_order():
    names = "a/b/m10", "a/b/m2", "a/b", "cpu,host=x", "cpu,host=y", "solo/deep/one"
    assert outline(tree_of(names)) == [
        *("a", " b", " b", "  m2", "  m10"),
        *("cpu", " host=x", " host=y"),
        "solo/deep/one",
    ]


def test_every_device_is_in_the_tree_once_whatever_its_name():
    dice = random.Random(2)
    for _ in range(200):
        names = {"".join(dice.choices("a/,\n", k=dice.randrange(25))) for _ in range(12)}
        rows = tree_of(names).rows(TreeQuestion())
        assert sorted(row.id[1:] for row in rows if row.kind == "device") == sorted(names)


def test_a_large_tree_starts_closed_and_lists_a_branch_in_parts():
    tree = tree_of([f"plant/hall{h}/m{m}" for h in range(2) for m in range(500)])
    assert outline(tree) == ["plant", " hall0", " hall1"]
    opened = {"fplant/hall0/": True}
    assert outline(tree, is_open=opened)[-3:] == ["  m99", "  400", " hall1"]
    assert outline(tree, is_open=opened, more={"fplant/hall0/": 400})[-2] == "  m499"


def test_each_word_of_a_search_is_in_the_devices_name_or_the_signals():
    tree = tree_of(["Straße/press", "yard/lathe"], "STRASSE tem", signals=("Temp", "rpm"))
    assert [row.key for row in tree.rows(TreeQuestion())] == [None, ("Straße/press", "Temp")]


@pytest.mark.parametrize(
    ("signals", "states"),
    [
        ([latest(age_seconds=30, period_seconds=10), latest(age_seconds=9999)], "live live"),
        ([latest(age_seconds=40, period_seconds=10), latest(age_seconds=50)], "silent silent"),
        ([latest(age_seconds=40, period_seconds=10), latest(period_seconds=10)], "silent live"),
        ([latest(age_seconds=4000)], "old"),
        ([latest(age_seconds=2), latest(signal="online", value=0)], "offline offline"),
        ([latest(), latest(signal="online", value=0, age_seconds=2)], "live live"),
    ],
)
def test_a_value_is_live_only_while_its_device_is_heard_from(signals, states):
    presence = presence_of(signals, NOW)
    assert [status_of(it, presence, NOW).state for it in signals] == states.split()


def test_a_last_will_speaks_for_the_topics_below_it_that_have_not_sent_since():
    ages = {"tele/plug/SENSOR": 60, "tele/plug/a/b": 60, "tele/plug/STATE": 1, "tele/plug2/x": 60}
    devices = {name: [latest(name, "s", age, 300)] for name, age in ages.items()}
    devices["tele/plug"] = [latest("tele/plug", "online", 5, value=0)]
    presences = Index(devices, NOW).presences
    assert [presences[name].state for name in ages] == ["offline", "offline", "live", "live"]
