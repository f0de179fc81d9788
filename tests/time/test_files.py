"""`tailrace run` over files: the merge by event time, the default grace, and pull queries."""

from collections import Counter, deque

import pytest

from tests.time.cases import DAY, flat, predict, state
from tests.time.join_cases import table
from tests.time.rollup_cases import KEY, random_levels
from tests.time.runs import run, with_iso_times, write
from tests.time.window_cases import (
    FAR_AHEAD,
    OPTIONS,
    START,
    random_window,
    readings,
    some_options,
    stream,
    window_case,
    window_query,
)
from tests.time.window_models import Window


def merged(files):
    """Always take the file whose next record is earliest; of several, the first named."""
    queues = [deque(rows) for rows in files]
    while queues := [queue for queue in queues if queue]:
        yield min(queues, key=lambda queue: queue[0]["ts"] % FAR_AHEAD).popleft()


def timeless_options(random, kind):
    return [option for option in some_options(random, kind) if option != "idle"]


@pytest.mark.parametrize("count", [2, 5, 40])
@pytest.mark.parametrize("time_type", ["BIGINT", "VARCHAR"])
def test_files_are_merged_by_event_time(randoms, tmp_path, monkeypatch, count, time_type):
    monkeypatch.setattr("tailrace.connectors.file.input_file.BLOCK_BYTES", 300)
    for random in randoms:
        files, paths = [], []
        for number in range(count):
            rows = readings(
                random, random.randrange(400 // count), "a", START + random.randrange(200)
            )
            files.append(
                [row | {"v": 1000 * number + n} for n, row in enumerate(rows) if row["ts"]]
            )
            rows = with_iso_times(files[-1]) if time_type == "VARCHAR" else files[-1]
            ending = random.choice(["jsonl", "csv"]) if rows else "jsonl"
            paths.append(write(tmp_path / f"{number}.{ending}", rows))
        script = stream(columns=f"dev VARCHAR KEY, ts {time_type}, v INT")
        result = run(tmp_path, f"{script} SELECT v FROM r EMIT CHANGES;", paths)
        assert [row["V"] for row in result.rows] == [row["v"] for row in merged(files)]


@pytest.mark.parametrize("kind", OPTIONS)
@pytest.mark.parametrize("time_type", ["BIGINT", "VARCHAR"])
def test_file_gives_the_rows_of_the_model(randoms, tmp_path, kind, time_type):
    for random in randoms:
        window = random_window(random, kind, random.random() < 0.5, timeless_options(random, kind))
        rows = list(readings(random))
        calls = ["COUNT(*)", "LATEST_BY_OFFSET(v)", "EARLIEST_BY_TIME(v)"]
        case = window_case(random, window._replace(grace_ms=window.grace_ms or 0), calls, rows)
        path = write(tmp_path / "r.jsonl", with_iso_times(rows) if time_type == "VARCHAR" else rows)
        result = run(tmp_path, case.script.replace("BIGINT", time_type) + case.query, [path])
        expected, skipped = predict(case)
        order = case.order or (lambda row: 0)
        assert sorted(result.rows, key=order) == sorted(flat(expected), key=order), case.query
        assert Counter(skip["reason"] for skip in result.skips) == skipped


@pytest.mark.parametrize("kind", OPTIONS)
def test_with_no_written_grace_a_file_in_any_order_gives_the_whole_answer(randoms, tmp_path, kind):
    for random in randoms:
        window = Window(kind, 4 * DAY, DAY if kind == "HOPPING" else None, final=True)
        script = stream() + window_query(window, ["COUNT(*)", "SUM(v)"])
        rows = list(readings(random, 30, start_ms=START - 2000 * DAY, unit_ms=DAY))
        rows = sorted((row for row in rows if row["ts"]), key=lambda row: row["ts"])
        in_order = run(tmp_path, script, [write(tmp_path / "r.jsonl", rows)])
        random.shuffle(rows)
        assert run(tmp_path, script, [write(tmp_path / "r.jsonl", rows)]).rows == in_order.rows


@pytest.mark.parametrize("kind", ["TUMBLING", "HOPPING", "SESSION"])
@pytest.mark.parametrize("depth", [1, 2, 3])
def test_pull_query_gives_the_last_state_of_the_changes(randoms, tmp_path, kind, depth):
    for random in randoms:
        levels = random_levels(random, kind, random.random() < 0.3, timeless_options(random, kind))
        script = stream() + "".join(level.sql(n) for n, level in enumerate(levels[:depth]))
        check_pull(tmp_path, script, f"t{depth - 1}", KEY, list(readings(random)))


@pytest.mark.parametrize("having", ["", "HAVING COUNT(*) % 3 <> 2"])
def test_pull_query_of_a_table_with_no_window(randoms, tmp_path, having):
    script = stream() + (
        f"CREATE TABLE t AS SELECT dev, COUNT(*) AS n, SUM(v) AS s FROM r GROUP BY dev {having};"
        "CREATE TABLE odd AS SELECT * FROM t WHERE s % 2 = 1;"
        "CREATE TABLE sizes AS SELECT n, COUNT(*) AS devices FROM t GROUP BY n;"
    )
    for random in randoms:
        rows = list(readings(random, keys="abcdefgh"))
        for name, key in [("t", "DEV"), ("odd", "DEV"), ("sizes", "N")]:
            check_pull(tmp_path, script, name, [key], rows)


def check_pull(folder, script, name, key, rows):
    inputs = [f"r={write(folder / 'r.jsonl', rows)}"]
    pushed = run(folder, f"{script} SELECT * FROM {name} EMIT CHANGES;", inputs)
    pulled = run(folder, f"{script} SELECT * FROM {name};", inputs)
    assert state(pulled.rows, *key) == state(pushed.rows, *key), script
    assert len(pulled.rows) == len(state(pulled.rows, *key)), script
    assert pulled.log == pushed.log, script


def test_table_with_no_time_of_its_own_loads_first(tmp_path):
    query = "SELECT r.dev, d.ref FROM r JOIN d ON r.dev = d.id EMIT CHANGES;"
    events = write(tmp_path / "r.jsonl", [{"dev": "a", "ts": START, "v": 1}])
    devices = write(tmp_path / "d.csv", [{"id": "a", "ref": "press"}])
    result = run(tmp_path, stream() + table("d") + query, [f"r={events}", f"d={devices}"])
    assert result.rows == [{"DEV": "a", "REF": "press"}]


def test_pull_query_of_a_rollup_takes_children_in_the_order_that_its_changes_do(tmp_path):
    script = stream() + (
        "CREATE TABLE t0 AS SELECT dev, SUM(v) AS s FROM r "
        "WINDOW TUMBLING (SIZE 10 MILLISECONDS) GROUP BY dev;"
        "CREATE TABLE t1 AS SELECT dev, COLLECT_LIST(s) AS sums FROM t0 "
        "WINDOW TUMBLING (SIZE 20 MILLISECONDS) GROUP BY dev;"
    )
    rows = [{"dev": "a", "ts": START + 11, "v": 2}, {"dev": "a", "ts": START + 1, "v": 1}]
    check_pull(tmp_path, script, "t1", KEY, rows)
