"""Small inserts that come together share a commit, and nothing else."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

import tailrace
from tailrace.engine.receipts import Receipt, feed_lines
from tailrace.engine.turns import LineStep
from tailrace.server.row_reader import RowReader
from tailrace.server.service import Service
from tailrace.server.settings import Settings

SCRIPT = """
CREATE STREAM r (k STRING KEY, v INT) WITH (kafka_topic='r', value_format='JSON');
CREATE TABLE t AS SELECT k, COUNT(*) AS n FROM r GROUP BY k;
"""
ROW = b'{"k":"a","v":1}\n'


@pytest.fixture
def service(tmp_path):
    with tailrace.connect(tmp_path) as db:
        db.execute(SCRIPT)
        yield (service := Service(db, Settings()))
        service.close()


def lines(block):
    def feed(engine):
        step = LineStep(block, engine.lock)
        return feed_lines(engine.backend, "r", step, 1, RowReader, Receipt())

    return feed


def insert_together(service, *jobs):
    async def submit():
        futures = map(service.small_inserts.submit, jobs)
        return await asyncio.gather(*futures, return_exceptions=True)

    return asyncio.run(submit())


def count(service):
    return [row["N"] for row in service.db.query("SELECT n FROM t;")]


def test_they_share_one_commit_and_each_has_its_own_receipt(service):
    statements = []
    service.db.engine.backend.database.sql.set_trace_callback(statements.append)
    receipts = insert_together(service, lines(ROW), lines(ROW + b"?\n" + ROW), *[lines(ROW)] * 8)
    assert statements.count("COMMIT") == 1
    assert [(it.records, list(it.refused)) for it in receipts[:3]] == [(1, []), (3, [2]), (1, [])]
    assert count(service) == [11]


def test_one_that_fails_harms_no_other_and_none_is_stored_twice(service):
    def fail(engine):
        lines(ROW)(engine)
        raise ZeroDivisionError

    outcomes = insert_together(service, lines(ROW), fail, lines(ROW))
    assert list(map(type, outcomes)) == [Receipt, ZeroDivisionError, Receipt]
    assert count(service) == [2]


def test_if_the_commit_fails_none_is_stored_and_all_are_told(service, monkeypatch):
    def refuse():
        raise tailrace.StorageError("The disk is full.")

    with monkeypatch.context() as patch:
        patch.setattr(service.db.engine.backend.database, "commit", refuse)
        outcomes = insert_together(service, lines(ROW), lines(ROW))
    assert list(map(type, outcomes)) == [tailrace.StorageError] * 2
    assert count(service) == []


def test_what_many_clients_were_told_is_there_after_a_crash(plant):
    def post(n):
        return plant.insert("r", [{"device": f"d{n % 3}", "ts": 1}] * (n % 4 + 1))["accepted"]

    with ThreadPoolExecutor(8) as clients:
        assert list(clients.map(post, range(48))) == [1, 2, 3, 4] * 12
    plant.kill()
    assert plant.start().rows("SELECT n FROM totals;") == [[40]] * 3
