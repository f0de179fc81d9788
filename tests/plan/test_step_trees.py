"""Any step can feed any other, and a tree can scan one source twice."""

import random
from collections import Counter

import pytest
from plan.planning import FUNCTIONS, run

from tailrace.dataflow.backlog import Backlog
from tailrace.dataflow.clock import Clock
from tailrace.dataflow.collectors import Collector
from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.running_queries import RunningQuery
from tailrace.dataflow.topic_nodes import TopicNode
from tailrace.model.errors import Script
from tailrace.model.records import Record
from tailrace.operators.state_store import StateStore
from tailrace.plan.builders import scan_of, select_all
from tailrace.plan.catalog import Catalog
from tailrace.plan.explain import explain
from tailrace.plan.queries.scopes import Context
from tailrace.plan.queries.select import plan_select
from tailrace.plan.steps import Output, Query, StreamJoin
from tailrace.plan.terms import Slot
from tailrace.sql.parser import parse

SOURCES = [
    "CREATE STREAM r (dev STRING KEY, watts INT) WITH (kafka_topic='r', value_format='JSON');",
    "CREATE TABLE d (dev STRING PRIMARY KEY, hall INT) WITH (kafka_topic='d', format='JSON');",
]


class Harness:
    """A dataflow with the sources R and D, whose last query's rows are collected."""

    def __init__(self):
        self.catalog, self.dataflow, self.rows = Catalog(), Dataflow(Clock(lambda: 10**6)), []
        for statement in SOURCES:
            self.create(statement)

    def create(self, statement):
        action, graph = run(statement, self.catalog), self.dataflow.graph
        name = action.source.name
        graph.nodes[name] = TopicNode(action.source, self.dataflow.context)
        if action.query:
            graph.queries[name] = RunningQuery(name, action.query, graph.nodes[name])

    def plan(self, text, subqueries):
        if named := ", ".join(f"{name} AS ({each})" for name, each in subqueries.items()):
            text = f"WITH {named} {text}"
        context = Context(self.catalog, FUNCTIONS, {})
        return plan_select(parsed(text), context, persistent=False).query()

    def results(self, query, records, *, paused=False):
        """Return each row and deletion, with its time first."""
        collector = Collector(query, lambda *v: v, lambda *v: (*v, "deleted"), self.rows.extend)
        collector.is_timed = True
        running = self.dataflow.graph.queries["last"] = RunningQuery("last", query, collector)
        backlog = Backlog(self.dataflow, StateStore)
        if paused:
            backlog.detach(running)
        for name, record in records:
            self.dataflow.put(name, [record], None)
        while backlog.catch_up():
            pass
        self.dataflow.finish()
        return self.rows


def parsed(text):
    return next(parse(Script("test.sql", f"{text};")))


def random_records(seed):
    """Readings in time order, among which devices move between halls or are deleted."""
    chance, records = random.Random(seed), []
    for time_ms in range(0, 60_000, 500):
        dev = chance.choice("abcd")
        if chance.random() < 0.25:
            hall = chance.choice([1, 2, None])
            records.append(("D", Record([dev, hall], time_ms, deleted=hall is None)))
        else:
            records.append(("R", Record([dev, chance.randrange(20)], time_ms)))
    return records


@pytest.mark.parametrize("paused", [False, True])
def test_a_join_of_two_scans_of_one_stream_gives_each_pair_once(paused):
    harness, records = Harness(), random_records(1)
    source = harness.catalog.sources["R"]
    left, right = scan_of(source), scan_of(source)
    join = StreamJoin(
        is_table=False,
        key=(Slot(left.key[0].type, "ROWKEY"),),
        kind="INNER",
        left=left,
        right=right,
        left_on=left.key[0],
        right_on=right.key[0],
        before_ms=1000,
        after_ms=3000,
        grace_ms=None,
        fills_key=True,
    )
    slots = (left.time, left.columns[1], right.time, right.columns[1])
    outputs = tuple(Output(f"C{place}", slot) for place, slot in enumerate(slots))
    query = Query(root=join, outputs=outputs, span=select_all(source).span)

    readings = [record for name, record in records if name == "R"]
    pairs = Counter(
        (max(a.time_ms, b.time_ms), a.time_ms, a.values[1], b.time_ms, b.values[1])
        for a in readings
        for b in readings
        if a.values[0] == b.values[0] and -1000 <= b.time_ms - a.time_ms <= 3000
    )
    assert len(pairs) > len(readings)
    assert Counter(harness.results(query, records, paused=paused)) == pairs


def test_an_aggregate_over_a_projection_over_an_aggregate_takes_back_changed_rows():
    harness = Harness()
    query = harness.plan(
        "SELECT band, COUNT(*) AS n FROM bands GROUP BY band",
        {"BANDS": "SELECT dev, SUM(watts) / 10 AS band FROM r GROUP BY dev"},
    )
    readings = [("a", 5), ("b", 6), ("a", 7)]
    records = [("R", Record(list(values), time_ms)) for time_ms, values in enumerate(readings)]
    assert harness.results(query, records) == [(0, 0, 1), (1, 0, 2), (2, 0, 1), (2, 1, 1)]
    titles = [line.split()[0] for line in explain(query).splitlines() if "|" not in line]
    assert titles == ["Output", "Filter", "Aggregate", "Project", "Aggregate", "Scan"]


WINDOWED = "SELECT dev, MAX(watts) AS peak FROM r WINDOW TUMBLING (SIZE 5 SECONDS) GROUP BY dev"
ROLLUP = "SELECT dev, WINDOWSTART AS s, SUM(peak) AS n FROM a WINDOW TUMBLING (SIZE 20 SECONDS) "
# The statements that make A (and B), and a query that reads them.
NESTED = {
    "an aggregate of a join": (
        {"STREAM A": "SELECT r.dev AS dev, hall, watts * 2 AS w FROM r JOIN d ON r.dev = d.dev"},
        "SELECT hall, SUM(w) AS total, MAX(ROWTIME) AS t FROM a GROUP BY hall",
    ),
    "an aggregate of groups that come and go": (
        {"TABLE A": "SELECT dev, SUM(watts) AS n FROM r GROUP BY dev HAVING SUM(watts) % 3 > 0"},
        "SELECT n % 2 AS odd, SUM(n) AS total FROM a GROUP BY n % 2 HAVING COUNT(*) > 0",
    ),
    "a filter of a projected table": (
        {"TABLE A": "SELECT dev AS name, hall + 1 AS next FROM d"},
        "SELECT * FROM a WHERE next > 2",
    ),
    "a rollup of final windows": (
        {"TABLE A": f"{WINDOWED} EMIT FINAL"},
        f"{ROLLUP} GROUP BY dev EMIT FINAL",
    ),
    "a rollup of windows that change": ({"TABLE A": WINDOWED}, f"{ROLLUP} GROUP BY dev"),
    "a lookup in an aggregate": (
        {"TABLE A": "SELECT hall, COUNT(*) AS n FROM d GROUP BY hall"},
        "SELECT dev, n FROM r LEFT JOIN a ON r.watts % 3 = a.hall",
    ),
    "a join of an aggregate with a table": (
        {"TABLE A": "SELECT dev, COUNT(*) AS n FROM r GROUP BY dev"},
        "SELECT a.dev, n, hall FROM a JOIN d ON a.dev = d.dev",
    ),
    "a join of two projections of one stream": (
        {
            "STREAM A": "SELECT dev, watts AS lo FROM r WHERE watts < 12",
            "STREAM B": "SELECT dev, watts AS hi FROM r WHERE watts > 8",
        },
        "SELECT a.dev, lo, hi FROM a LEFT JOIN b WITHIN 2 SECONDS GRACE PERIOD 1 SECOND "
        "ON a.dev = b.dev",
    ),
    "three levels": (
        {
            "STREAM A": "SELECT dev, STRUCT(w := watts) AS s FROM r",
            "TABLE B": "SELECT dev, MAX(s->w) AS peak FROM a GROUP BY dev",
        },
        "SELECT peak, COUNT(*) AS n FROM b GROUP BY peak HAVING COUNT(*) > 0",
    ),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("case", NESTED)
def test_one_tree_gives_the_rows_of_a_chain_of_persistent_queries(case, seed):
    (inner, outer), records = NESTED[case], random_records(seed)
    chain, tree = Harness(), Harness()
    for name, select in inner.items():
        chain.create(f"CREATE {name} AS {select};")
    expected = chain.results(chain.plan(outer, {}), records)
    nested = tree.plan(outer, {name.split()[1]: select for name, select in inner.items()})
    assert len(expected) > 5
    assert tree.results(nested, records) == expected
    paused = Harness()
    assert paused.results(nested, records, paused=True) == expected
