"""An outer join holds an unmatched row back. What comes after the join waits for that row."""

import pytest

import tailrace

START_MS = 1_700_000_000_000
STREAMS = "".join(
    f"CREATE STREAM {name} (k STRING KEY, v INT) WITH (kafka_topic='{name}', format='JSON');"
    for name in ("l", "r", "other")
)
JOIN = "FROM l LEFT JOIN r WITHIN 1 SECOND GRACE PERIOD 20 SECONDS ON l.k = r.k"


class Plant:
    def __init__(self, folder):
        self.folder, self.now_ms = folder, START_MS
        self.db = tailrace.connect(folder, clock=lambda: self.now_ms)

    def put(self, name, second, key):
        self.now_ms = START_MS + second * 1000
        self.db.insert(name, [{"k": key, "v": second}])

    def reopen(self):
        if self.folder:
            self.db.close()
            self.db = tailrace.connect(self.folder, clock=lambda: self.now_ms)

    def send_matches(self):
        for second in (15, 30, 60):
            for name in ("r", "other", "l"):
                self.put(name, second, f"matched at {second}")


@pytest.fixture(params=["memory", "folder"])
def plant(request, tmp_path):
    plant = Plant(tmp_path if request.param == "folder" else None)
    plant.db.execute(STREAMS)
    yield plant
    plant.db.close()


def test_window_waits_for_a_row_that_comes_through_insert_into(plant):
    plant.db.execute(f"""
        CREATE STREAM merged (k STRING KEY, v INT) WITH (kafka_topic='m', format='JSON');
        INSERT INTO merged SELECT l.k AS k, r.v AS v {JOIN}""")
    plant.reopen()
    plant.db.execute("""CREATE TABLE t AS SELECT k, COUNT(*) AS n FROM merged
        WINDOW TUMBLING (SIZE 5 SECONDS) GROUP BY k EMIT FINAL""")
    plant.put("l", 0, "alone")
    plant.send_matches()
    assert plant.db.query("SELECT n FROM t WHERE k = 'alone'") == [{"N": 1}]


@pytest.mark.parametrize("is_one_query", [False, True])
def test_second_join_waits_for_a_row_of_the_first(plant, is_one_query):
    second = "JOIN other o WITHIN 1 SECOND GRACE PERIOD 1 SECOND ON l.k = o.k EMIT CHANGES"
    plant.db.execute(f"CREATE STREAM j AS SELECT l.k AS k, r.v AS v {JOIN}")
    rows = plant.db.subscribe(f"SELECT l.k AS k {JOIN if is_one_query else 'FROM j l'} {second}")
    plant.put("l", 0, "alone")
    plant.put("other", 0, "alone")
    plant.send_matches()
    assert {"K": "alone"} in rows.poll()
    assert not plant.db.skipped


def test_join_takes_the_idle_timeout_of_its_own_querys_window(plant):
    rows = plant.db.subscribe(f"""SELECT l.k AS k, COUNT(*) AS n {JOIN}
        WINDOW TUMBLING (SIZE 5 SECONDS, IDLE TIMEOUT 2 SECONDS) GROUP BY l.k EMIT FINAL""")
    plant.put("l", 0, "alone")
    plant.put("l", 1, "matched")
    plant.put("r", 1, "matched")
    for _ in range(60):
        plant.now_ms += 1000
        plant.db.tick()
    assert [row["K"] for row in rows.poll()] == ["alone", "matched"]
