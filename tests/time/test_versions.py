"""A stream that is joined to a table finds the row that held at its own time."""

from contextlib import closing
from functools import partial
from itertools import permutations

import pytest

import tailrace
from tests.durable.hosts import Host
from tests.time.cases import DAY, DELETED, NOW, Case, Insert, Model, check, flat, predict
from tests.time.runs import iso, run, write

AS_OF = "FOR SYSTEM_TIME AS OF s.ROWTIME"


def sources(stream=", TIMESTAMP='ts'", table=", TIMESTAMP='ts'", time_type="BIGINT"):
    return f"""
    CREATE STREAM s (id STRING KEY, ts {time_type}, n INT)
      WITH (KAFKA_TOPIC='s', FORMAT='JSON'{stream});
    CREATE TABLE t (id STRING PRIMARY KEY, ts {time_type}, v INT)
      WITH (KAFKA_TOPIC='t', FORMAT='JSON'{table});
    """


def select(clause="", kind="LEFT", stream="s", table="t"):
    return f"SELECT s.id AS k, n, v FROM {stream} s {kind} JOIN {table} {clause} x ON s.id = x.id"


@pytest.fixture(autouse=True)
def small_pages(monkeypatch):
    monkeypatch.setattr("tailrace.operators.version_times.PAGE_SIZE", 4)


class Versioned(Model):
    def __init__(self, kind, clause):
        super().__init__()
        self.kind, self.clause, self.versions = kind, clause, {}

    def insert(self, source, row):
        own = self.versions.setdefault(row["id"], {})
        if source == "t":
            own[row.get("ts", self.now_ms)] = None if DELETED in row else row["v"]
            return
        found = None
        if earlier := [ts for ts in own if ts <= row["ts"]]:
            found = own[max(earlier)]
        elif own and not self.clause:
            found = own[min(own)]
            self.skipped["old"] += 1
        if found or self.kind == "LEFT":
            self.rows.append({"K": row["id"], "N": row["n"], "V": found})


def versions_case(random, kind, clause):
    steps, spread = [], random.choice([0, 5, 100])
    for number in range(1, 120):
        row = {"id": random.choice("aaabc"), "ts": NOW - 200 + number + random.randint(0, spread)}
        if random.random() < 0.5:
            steps.append(Insert("s", [row | {"n": number}]))
        elif random.random() < 0.8:
            steps.append(Insert("t", [row | {"v": number}]))
        else:
            steps.append(Insert("t", [random.choice([row, {"id": row["id"]}]) | {DELETED: True}]))
    query = f"{select(clause, kind)} EMIT CHANGES;"
    return Case(sources(), query, steps, partial(Versioned, kind, clause))


@pytest.mark.parametrize("kind", ["INNER", "LEFT"])
@pytest.mark.parametrize("clause", ["", AS_OF])
def test_record_finds_the_version_of_its_time(randoms, kind, clause):
    for random in randoms:
        check(versions_case(random, kind, clause))


def test_versions_outlast_restarts(randoms, tmp_path):
    for number, random in enumerate(randoms):
        case = versions_case(random, "LEFT", clause := random.choice(["", AS_OF]))
        with closing(Host(tmp_path / str(number))) as host:
            host.now_ms = NOW
            host.execute(f"{case.script} CREATE STREAM o AS {select(clause)};")
            for step in case.steps:
                host.insert(*step)
                if random.random() < 0.05:
                    host.restart()
            given = [{name: row[name] for name in "KNV"} for row in host.topic("O")]
        assert given == flat(predict(case)[0])


class Joined:
    """A running join, with one key unless another is named."""

    def __init__(self, script, query, folder=None):
        self.host = Host(folder)
        self.host.execute(f"{script} CREATE STREAM o AS {query};")
        self.rows = self.host.subscribe("SELECT v FROM o EMIT CHANGES")

    def put(self, ts, v, key="a"):
        row = {DELETED: True} if v is None else {"v": v}
        self.host.insert("t", [{"id": key, "ts": ts, "ROWTIME": ts} | row])

    def find(self, ts, key="a"):
        self.host.insert("s", [{"id": key, "ts": ts, "ROWTIME": ts}])
        return self.rows.poll()[0]["V"]


DERIVED = """
CREATE STREAM s2 AS SELECT * FROM s WHERE ts > 0;
CREATE STREAM s3 AS SELECT id, n FROM s2;
CREATE TABLE t2 AS SELECT id, v FROM t WHERE v > 0;
"""
LATEST = """
CREATE STREAM changes (id STRING KEY, ts BIGINT, v INT)
  WITH (KAFKA_TOPIC='t', FORMAT='JSON', TIMESTAMP='ts');
CREATE TABLE last AS SELECT id, LATEST_BY_OFFSET(v) AS v FROM changes GROUP BY id;
"""


@pytest.mark.parametrize(
    ("script", "query", "expected"),
    [
        (sources(), select(), 1),
        (sources(table=""), select(), 2),
        (sources(stream=""), select(), 2),
        (sources(table=""), select(AS_OF), 1),
        (sources(table=""), select("FOR SYSTEM_TIME AS OF s.ts AS"), 1),
        (sources() + DERIVED, select(stream="s3", table="t2"), 1),
        (sources(table="") + DERIVED, select(stream="s3", table="t2"), 2),
        (sources() + LATEST, select(table="last"), 2),
        (sources() + LATEST, select(AS_OF, table="last"), 1),
    ],
)
def test_which_joins_go_by_time(script, query, expected):
    join = Joined(script, query)
    join.put(10, 1)
    join.put(20, 2)
    assert join.find(15) == expected


@pytest.mark.parametrize(
    ("relations", "cause"),
    [
        ("s JOIN t FOR SYSTEM_TIME AS OF s.n", "needs the time of a stream"),
        ("s JOIN t FOR SYSTEM_TIME AS OF t.ROWTIME", "needs the time of a stream"),
        ("s JOIN t FOR SYSTEM_TIME AS OF s.ts - 1", "needs the time of a stream"),
        ("s JOIN t x FOR SYSTEM_TIME AS OF s.ts", "out of place"),
        (f"s {AS_OF} JOIN t", "for a table after JOIN"),
        (f"t2 s JOIN t {AS_OF}", "or a windowed table is joined to"),
        (f"s JOIN s2 {AS_OF} t WITHIN 1 SECOND", "or a windowed table is joined to"),
    ],
)
def test_as_of_is_refused_where_it_has_no_meaning(relations, cause):
    with tailrace.connect() as db:
        db.execute(sources() + DERIVED)
        with pytest.raises(tailrace.TailraceError, match=cause):
            db.subscribe(f"SELECT * FROM {relations} ON s.id = t.id EMIT CHANGES")


def test_as_of_names_one_of_two_joined_streams():
    script = sources() + "CREATE STREAM z (id STRING KEY) WITH (KAFKA_TOPIC='z', FORMAT='JSON');"
    both = f"z LEFT JOIN s WITHIN 1 SECOND ON z.id = s.id LEFT JOIN t {AS_OF} ON z.id = t.id"
    join = Joined(script, f"SELECT z.id, v FROM {both}")
    join.put(10, 1)
    join.put(20, 2)
    join.host.insert("z", [{"id": "a", "ROWTIME": 30}])
    assert join.rows.poll() == [{"V": None}]
    assert join.find(15) == 1


@pytest.mark.parametrize(("clause", "oldest"), [("", 2), (AS_OF, None)])
def test_versions_are_kept_for_a_week(clause, oldest):
    join = Joined(sources(), select(clause))
    start_ms = join.host.now_ms
    for day in range(11):
        join.put(start_ms + day * DAY, day)
        join.host.wait(DAY)
    assert (join.find(start_ms + 2 * DAY), join.host.skipped) == (2, {})
    assert (join.find(start_ms + DAY), join.host.skipped) == (oldest, {"old": 1})


def test_old_history_that_is_loaded_at_once_is_kept():
    join = Joined(sources(), select())
    for day in range(30):
        join.put(day * DAY, day)
    assert (join.find(DAY), join.host.skipped) == (1, {})


def test_step_of_the_clock_discards_nothing():
    join = Joined(sources(), select())
    start_ms = join.host.now_ms
    for number in range(4):
        join.host.now_ms = start_ms + 365 * DAY * (number == 3)
        join.put(start_ms + number, number)
    assert join.find(start_ms) == 0


def test_record_within_the_retention_finds_its_version_and_state_levels_off(randoms, tmp_path):
    for seed, random in zip(range(3), randoms, strict=False):
        join = Joined(sources(", TIMESTAMP='ts', RETENTION_MS=30"), select(), tmp_path / str(seed))
        host, model, sizes = join.host, Versioned("LEFT", AS_OF), []
        join.put(host.now_ms + DAY, 1, "ahead")
        join.put(host.now_ms + 2 * DAY, 2, "ahead")
        for number in range(1, 400):
            host.now_ms += 1
            ts = host.now_ms - random.randrange(8)
            changes = [("a", ts, number), (f"k{number}", ts, number), (f"k{number}", ts + 3, None)]
            for key, time_ms, v in changes:
                join.put(time_ms, v, key)
                model.insert("t", {"id": key, "ts": time_ms, "v": v})
            key, ts = random.choice(["a", f"k{number - 9}"]), host.now_ms - random.randrange(30)
            model.insert("s", {"id": key, "ts": ts, "n": 0})
            if any(time_ms <= ts for time_ms in model.versions[key]):
                assert join.find(ts, key) == model.rows[-1]["V"]
            if number % 100 == 99:
                with host.sqlite() as sql:
                    own = "FROM entries JOIN maps ON map = id WHERE shelf = 'lookupjoin-1'"
                    sizes += sql.execute(f"SELECT count(*) {own}").fetchone()
        host.close()
        assert 0 < sizes[-1] < 1.3 * sizes[0]


@pytest.mark.parametrize(("time_type", "time"), [("BIGINT", int), ("STRING", iso)])
@pytest.mark.parametrize("deleted_at", [30, None])
def test_deletion_in_a_file_holds_from_its_time_or_else_from_its_place(
    tmp_path, time_type, time, deleted_at
):
    deletion = {"id": "a", DELETED: True} | ({"ts": time(deleted_at)} if deleted_at else {})
    table = [{"id": "a", "ts": time(10), "v": 1}, {"id": "b", "ts": time(25), "v": 2}, deletion]
    stream = [{"id": "a", "ts": time(ts)} for ts in (20, 27, 40)]
    inputs = [f"s={write(tmp_path / 's.jsonl', stream)}", f"t={write(tmp_path / 't.jsonl', table)}"]
    given = run(tmp_path, f"{sources(time_type=time_type)} {select()} EMIT CHANGES;", inputs)
    assert [row["V"] for row in given.rows] == [1, 1 if deleted_at else None, None]


def test_rows_that_a_lookup_by_arrival_has_stored_hold_for_all_earlier_times(tmp_path, monkeypatch):
    with closing(Host(tmp_path)) as host:
        with monkeypatch.context() as format_1:
            format_1.setattr("tailrace.plan.queries.versions.has_event_time", lambda step: False)
            host.execute(f"{sources()} CREATE STREAM o AS {select()};")
            host.insert("t", [{"id": "a", "ts": 20, "v": 1}])
        host.restart()
        host.insert("t", [{"id": "a", "ts": 30, "v": 2}])
        host.insert("s", [{"id": "a", "ts": ts} for ts in (10, 25, 35)])
        assert ([row["V"] for row in host.topic("O")], host.skipped) == ([1, 1, 2], {})


@pytest.mark.parametrize("order", list(permutations([(10, 1), (20, -1), (30, 3), (40, -1)])))
def test_subquerys_filter_ends_a_version_in_whatever_order_the_changes_come(order):
    with tailrace.connect() as db:
        db.execute(sources())
        joined = db.subscribe(f"{select(table='(SELECT * FROM t WHERE v > 0)')} EMIT CHANGES")
        db.insert("t", [{"id": "a", "ts": ts, "v": v} for ts, v in order])
        db.insert("s", [{"id": "a", "ts": ts} for ts in (15, 25, 35, 45)])
        assert [row["V"] for row in joined.poll()] == [1, None, 3, None]
