"""A record is counted if it finds a row that was given early, in place of ones that are gone."""

from contextlib import closing

import pytest

from tailrace.model.records import Record
from tests.durable.hosts import Host
from tests.time.test_versions import AS_OF, select, sources


def put(host, name, *records, is_substitute=False):
    with host.engine.transaction() as engine:
        dataflow = engine.dataflow
        dataflow.context.is_substitute = is_substitute
        dataflow.put(name, records, None)
        dataflow.context.is_substitute = False


@pytest.mark.parametrize("kind", ["INNER", "LEFT"])
def test_record_that_finds_a_substitute_is_counted(randoms, tmp_path, kind):
    for seed, random in enumerate(randoms):
        with closing(Host(tmp_path / str(seed))) as host:
            host.execute(f"{sources('', '')} CREATE STREAM o AS {select(kind=kind)};")
            table, expected, counted = {}, [], 0
            for number in range(1, 60):
                key, is_substitute = random.choice("abc"), random.random() < 0.5
                if number == 30:
                    assert host.skipped.get("old", 0) == counted
                    host.restart()
                    counted = 0
                if random.random() < 0.6:
                    put(host, "S", Record([key, 0, number], 0))
                    v, is_counted = table.get(key, (None, False))
                    expected += [v] * bool(v or kind == "LEFT")
                    counted += is_counted
                else:
                    v = None if random.random() < 0.2 else number
                    record = Record([key, 0, v], 0, deleted=v is None)
                    put(host, "T", record, is_substitute=is_substitute)
                    table[key] = v, is_substitute and v is not None
            assert [row["V"] for row in host.topic("O")] == expected
            assert host.skipped.get("old", 0) == counted
            assert not any(what == "skipped" for what, _ in +host.engine.log.tally)


@pytest.mark.parametrize(("clause", "found"), [("", 7), (AS_OF, None)])
def test_record_older_than_a_substitute_is_counted_in_a_join_by_time(clause, found):
    with closing(Host(None)) as host:
        host.execute(sources())
        rows = host.subscribe(f"{select(clause)} EMIT CHANGES")
        put(host, "T", Record(["a", 20, 7], 20), is_substitute=True)
        put(host, "S", Record(["a", 10, 1], 10))
        put(host, "T", Record(["a", 20, 7], 20))
        put(host, "S", Record(["a", 30, 2], 30))
        assert ([row["V"] for row in rows.poll()], host.skipped) == ([found, 7], {"old": 1})
