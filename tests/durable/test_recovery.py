"""Crashes, restarts, rollbacks and an empty cache never change what a query gives.

For a longer search: DURABLE_SEEDS=50 pytest tests/durable/test_recovery.py
"""

import os
import sqlite3
from contextlib import closing
from itertools import count
from random import Random

import pytest

from tailrace.backends.local.block_logs import BlockLog
from tailrace.state.database import Database
from tailrace.state.logs import Logs
from tailrace.state.maps import StoredMap
from tests.durable.hosts import as_text
from tests.durable.scenarios import SCENARIOS, SOURCES, Tally, steps
from tests.memory.budgets import tiny_budget

pytestmark = pytest.mark.usefixtures("small_blocks")

SEEDS = int(os.environ.get("DURABLE_SEEDS", "1"))
COMMIT_STEPS = [(Logs, "insert"), (BlockLog, "cut"), (StoredMap, "save"), (Database, "commit")]


class Crash(BaseException):
    pass


class Fuse:
    """Raises Crash after some number of moments. Each step of a commit has one before and after."""

    def __init__(self, monkeypatch):
        self.moments = None
        for owner, name in COMMIT_STEPS:
            monkeypatch.setattr(owner, name, self._fused(getattr(owner, name)))

    def crashes(self, moments, work, *arguments):
        self.moments = moments
        try:
            work(*arguments)
        except Crash:
            return True
        finally:
            self.moments = None
        return False

    def _fused(self, method):
        def fused(*arguments, **options):
            self._burn()
            result = method(*arguments, **options)
            self._burn()
            return result

        return fused

    def _burn(self):
        if self.moments == 0:
            raise Crash
        self.moments = self.moments and self.moments - 1


@pytest.fixture
def fuse(monkeypatch):
    return Fuse(monkeypatch)


def start(hosts, name, script):
    host = hosts(name, Tally)
    host.execute(SOURCES + script)
    return host


def results(host, script):
    return [*as_text(host.topic("OUT")), *table_rows(host, script)]


def table_rows(host, script):
    return [f"pulled {row}" for row in host.table("out")] if "TABLE out " in script else []


def uninterrupted(hosts, name, script, inputs):
    """Return what a run gives, having checked it against the engine in memory."""
    memory, durable = start(hosts, None, script), start(hosts, name, script)
    queries = ["PRINT 'OUT'"]
    if script.startswith(("CREATE TABLE out AS", "CREATE STREAM out AS")):
        select = script.partition(" AS ")[2].rstrip(";")
        queries.append(select if " EMIT " in select else f"{select} EMIT CHANGES")
    heard = []
    for host in (memory, durable):
        subscriptions = [host.subscribe(query) for query in queries]
        for step in inputs:
            host.take(step)
        host.finish()
        heard.append([as_text(each.poll()) for each in subscriptions])
    for from_memory, from_disk in zip(*heard, strict=True):
        assert from_disk == from_memory
    assert durable.skipped == memory.skipped
    expected = results(durable, script)
    assert expected == heard[0][0] + table_rows(memory, script) != []
    return expected


def take_despite_crashes(host, step, fuse, moments, *, restarts=True):
    """Crash at each of some moments. Like a careful client, repeat a step that left no trace."""

    def last_segment():
        with closing(sqlite3.connect(host.folder / "tailrace.db")) as sql:
            return sql.execute("SELECT seq FROM sqlite_sequence").fetchall()

    before, now_ms = last_segment(), host.now_ms
    for moment in moments:
        if not fuse.crashes(moment, host.take, step):
            return
        is_taken = last_segment() != before
        if restarts:
            # Time in which the engine is down is no silence, so a wait must be made again whole.
            host.now_ms = host.now_ms if is_taken else now_ms
            host.restart()
        elif step[0] == "wait":
            step = "wait", 0
        if is_taken:
            return
    host.take(step)


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("name", SCENARIOS)
@pytest.mark.slow
def test_interruptions_change_nothing(name, seed, hosts, fuse):
    random, script = Random(f"{name} {seed}"), SCENARIOS[name]
    inputs = steps(random, script, 24)
    expected = uninterrupted(hosts, "straight", script, inputs)

    host = start(hosts, "crashing", script)
    for step in inputs:
        if random.random() < 0.5:
            take_despite_crashes(host, step, fuse, [random.randrange(14)])
        else:
            host.take(step)
            host.restart()
    host.finish()
    assert results(host, script) == expected

    with tiny_budget():
        host = start(hosts, "evicting", script)
        for step in inputs:
            host.take(step)
        host.finish()
        assert results(host, script) == expected


@pytest.mark.parametrize("restarts", [True, False], ids=["restart", "rollback"])
@pytest.mark.parametrize("name", ["rollup FINAL of CHANGES", "streams FULL OUTER"])
@pytest.mark.slow
def test_crash_at_every_step_of_every_commit(name, restarts, hosts, fuse):
    script = SCENARIOS[name]
    inputs = steps(Random(name), script, 8)
    expected = uninterrupted(hosts, "straight", script, inputs)
    host = start(hosts, "crashing", script)
    subscription = host.subscribe("PRINT 'OUT'")
    for step in inputs:
        take_despite_crashes(host, step, fuse, count(), restarts=restarts)
    host.finish()
    assert results(host, script) == expected
    assert restarts or as_text(subscription.poll()) == as_text(host.topic("OUT"))


@pytest.mark.parametrize("name", [name for name, sql in SCENARIOS.items() if "IDLE" not in sql])
@pytest.mark.slow
def test_paused_queries_catch_up_to_the_same_results(name, hosts, fuse):
    random, script = Random(name), SCENARIOS[name]
    inputs = steps(random, script, 24)
    straight, host = start(hosts, "straight", script), start(hosts, "paused", script)
    for number, step in enumerate(inputs):
        straight.take(step)
        if number == 8:
            host.execute("PAUSE ALL")
        host.take(step)
    if fuse.crashes(random.randrange(40), host.execute, "RESUME ALL"):
        host.restart()
        host.execute("RESUME ALL")
    straight.finish()
    host.finish()
    assert results(host, script) == results(straight, script)
