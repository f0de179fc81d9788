"""In memory, a join by time finds the versions from before it started, or counts the record."""

from contextlib import closing

import pytest

from tailrace.model.records import Record
from tests.durable.hosts import Host
from tests.time.test_substitutes import put
from tests.time.test_versions import AS_OF, select, sources


@pytest.fixture
def host():
    with closing(Host(None)) as host:
        yield host


def found(host, *times, table="t", key="a"):
    rows = host.subscribe(f"{select(AS_OF, table=table)} EMIT CHANGES")
    host.insert("s", [{"id": key, "ts": ts} for ts in times])
    return [row["V"] for row in rows.poll()]


def insert_versions(host, *times):
    host.insert("t", [{"id": "a", "ts": ts, "v": ts} for ts in times])


@pytest.mark.parametrize("table", ["t", "positive"])
@pytest.mark.parametrize("clause", ["", AS_OF])
def test_rows_are_those_of_a_join_that_started_first(randoms, clause, table):
    for random in randoms:
        with closing(Host(None)) as host:
            host.execute(f"{sources()} CREATE TABLE positive AS SELECT * FROM t WHERE v > 0;")
            query = f"{select(clause, table=table)} EMIT CHANGES"
            first = host.subscribe(query)
            for _ in range(20):
                key, ts, v = random.choice("abc"), random.randrange(50), random.randrange(-2, 9)
                put(host, "T", Record([key, ts, v], ts, deleted=random.random() < 0.2))
            later = host.subscribe(query)
            host.insert("s", [{"id": key, "ts": ts} for key in "abcd" for ts in range(0, 55, 3)])
            assert later.poll() == first.poll()


def test_record_is_counted_if_its_version_is_past_the_limit(host, monkeypatch):
    monkeypatch.setattr("tailrace.backends.memory_tables.KEPT_CHANGES", 2)
    host.execute(sources())
    host.insert("t", {"id": "b", "ts": 5, "v": 5})
    insert_versions(host, 10, 20, 30, 40)
    assert (found(host, 15, 35, 45), host.skipped) == ([None, 30, 40], {"old": 1})
    assert found(host, 45, key="b") == [5]


def test_record_is_counted_if_an_aggregate_has_replaced_its_version(host):
    host.execute(f"{sources()} CREATE TABLE sums AS SELECT id, SUM(v) AS v FROM t GROUP BY id;")
    insert_versions(host, 10, 20)
    assert (found(host, 15, 25, table="sums"), host.skipped) == ([None, 20], {"old": 1})


def test_versions_outlast_a_new_column_but_not_a_reset(host):
    host.execute(sources())
    insert_versions(host, 10, 20)
    host.execute("ALTER TABLE t ADD COLUMN w INT;")
    assert (found(host, 5, 15, table="(SELECT id, IFNULL(w, v) AS v FROM t)"), host.skipped) == (
        [None, 10],
        {},
    )
    host.reset()
    assert found(host, 15) == [None]
