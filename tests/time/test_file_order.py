"""Over files, the order of rows does not matter to anything that goes by event time."""

import errno
import gzip
import json
import shutil
from collections import Counter
from itertools import islice

import pytest

from tailrace.connectors.file import sorting
from tailrace.engine.driver.driver import Driver
from tailrace.operators.stream_joins import StreamJoiner
from tailrace.state import spill
from tests.time.conftest import SEEDS
from tests.time.runs import run, with_iso_times, write

START = 1_700_000_000_000
DAY = 86_400_000
LAG = "SELECT dev, ts, v, LAG(v) OVER (PARTITION BY dev) AS was FROM r EMIT CHANGES;"
WINDOWS = [
    "TUMBLING (SIZE 10 SECONDS)",
    "TUMBLING (SIZE 10 SECONDS, FILL EMPTY FOR 1 MINUTE)",
    "TUMBLING (SIZE 10 SECONDS, TIME PER KEY, FILL EMPTY FOR 1 MINUTE)",
    "TUMBLING (SIZE 1 DAY, TIMEZONE 'Asia/Seoul')",
    "HOPPING (SIZE 20 SECONDS, ADVANCE BY 5 SECONDS)",
    "SESSION (3 SECONDS)",
    "SESSION (3 SECONDS, TIME PER KEY)",
    "SLIDING (SIZE 7 SECONDS)",
]
CALLS = ["COUNT(*) AS n, SUM(v) AS s", "LATEST_BY_TIME(v) AS x", "TIME_WEIGHTED_AVG(v) AS x"]
JOIN = "SELECT r.v AS a, q.v AS b FROM r {} JOIN q WITHIN 2 SECONDS ON r.dev = q.dev EMIT CHANGES;"
QUERIES = [
    *(
        f"SELECT dev, WINDOWSTART AS t0, {calls} FROM r WINDOW {window} GROUP BY dev EMIT {emit};"
        for window in WINDOWS
        for calls in CALLS
        for emit in ("FINAL", "CHANGES")
    ),
    *(
        f"CREATE TABLE c AS SELECT dev, SUM(v) AS s FROM r WINDOW {WINDOWS[0]} GROUP BY dev "
        f"EMIT {emit}; SELECT dev, MAX(s) AS m FROM c WINDOW TUMBLING (SIZE 1 MINUTE) "
        f"GROUP BY dev EMIT {emit};"
        for emit in ("FINAL", "CHANGES")
    ),
    *(JOIN.format(kind) for kind in ("INNER", "LEFT", "RIGHT", "FULL OUTER")),
    "SELECT r.v AS a, t.v AS b FROM r LEFT JOIN t ON r.dev = t.dev EMIT CHANGES;",
    "SELECT r.v, t.v FROM r JOIN t FOR SYSTEM_TIME AS OF r.ROWTIME ON r.dev = t.dev EMIT CHANGES;",
    "SELECT dev, LATEST_BY_TIME(v) AS x FROM r GROUP BY dev EMIT CHANGES;",
    "SELECT * FROM once EMIT CHANGES;",
    "SELECT * FROM lately EMIT CHANGES;",
    f"CREATE STREAM odd AS SELECT * FROM r WHERE v % 2 = 1; {LAG.replace('FROM r', 'FROM odd')}",
    LAG,
]
ORDERS = [
    lambda random, rows: random.sample(rows, len(rows)),
    lambda random, rows: rows[::-1],
    lambda random, rows: sorted(rows, key=lambda row: row["dev"]),
]


def source(name="r", time_type="BIGINT", more="", kind="STREAM", key="KEY"):
    return (
        f"CREATE {kind} {name} (dev VARCHAR {key}, ts {time_type}, v DOUBLE) "
        f"WITH (kafka_topic='{name}', value_format='JSON', timestamp='ts'{more});"
    )


def sources(query, time_type):
    declared = {
        "r": source("r", time_type),
        "q": source("q", time_type),
        "t": source("t", time_type, kind="TABLE", key="PRIMARY KEY"),
        "once": source("once", time_type, ", deduplicate_by='dev, v'"),
        "lately": source("lately", time_type, ", deduplicate_by='v', deduplicate_for='9 SECONDS'"),
    }
    return {name: sql for name, sql in declared.items() if name in query.split()}


def readings(random, count=60):
    """No two have the same time, so that there is only one time order."""
    times = sorted(random.sample(range(0, 90_000, 50), count))
    return [
        {
            "dev": random.choice("abc"),
            "ts": START + time + 3 * DAY * (time > 60_000),
            "v": random.randrange(9),
        }
        for time in times
    ]


def rows_of(*readings):
    return [{"dev": dev, "ts": START + time, "v": v} for dev, time, v in readings]


def save(path, rows):
    if path.suffix == ".parquet":
        pyarrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
        parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    elif path.suffix == ".gz":
        path.write_bytes(gzip.compress(write(path, rows).read_bytes()))
    elif path.suffix == ".json":
        path.write_text(json.dumps(rows))
    else:
        write(path, rows)
    return path


def values(result):
    return [tuple(row.values()) for row in result.rows]


@pytest.fixture(autouse=True)
def small_runs(monkeypatch):
    """A few rows then fill several blocks and runs, and need more than one merge."""
    monkeypatch.setattr("tailrace.connectors.file.input_file.BLOCK_BYTES", 200)
    monkeypatch.setattr("tailrace.model.memory.MemoryBudget.sort_bytes", 6000)
    monkeypatch.setattr(spill, "_BLOCK_BYTES", 1000)
    monkeypatch.setattr(spill, "_UNSPILLED_BYTES", 1000)


@pytest.fixture(params=["memory", "data"])
def where(request, tmp_path):
    return ["--data", tmp_path / "data"] if request.param == "data" else []


@pytest.mark.parametrize("query", QUERIES)
def test_files_in_any_order_give_the_rows_of_a_sorted_file(randoms, tmp_path, where, query):
    for number, random in enumerate(islice(randoms, max(1, SEEDS // 8))):
        (folder := tmp_path / str(number)).mkdir()
        check_orders(random, folder, query, ["--data", folder / "data"] if where else [])


def check_orders(random, tmp_path, query, where):
    time_type = random.choice(["BIGINT", "VARCHAR", "TIMESTAMP"])
    declared = sources(query, time_type)
    data = {name: readings(random) for name in declared}
    if time_type != "BIGINT":
        data = {name: with_iso_times(rows) for name, rows in data.items()}
    script = "".join(declared.values()) + query
    inputs = [f"{name}={save(tmp_path / f'{name}.jsonl', rows)}" for name, rows in data.items()]
    expected = run(tmp_path, script, inputs, *where)
    assert expected.rows
    assert "late" not in [skip["reason"] for skip in expected.skips]
    for order in ORDERS:
        folder = tmp_path / "other"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        inputs, endings = [], ["jsonl", "json", "csv", "jsonl.gz", *([] if where else ["parquet"])]
        for name, rows in data.items():
            mixed, count = order(random, rows), random.choice([1, 1, 3, 20])
            for number in random.sample(range(count), count):
                part = mixed[number * len(rows) // count : (number + 1) * len(rows) // count]
                path = folder / f"{name}{number}.{random.choice(endings)}"
                inputs.append(f"{name}={save(path, part)}")
        options = ["--data", folder / "data"] if where else ["--workers", random.choice("13")]
        found = run(folder, script, inputs, *options)
        assert found.rows == expected.rows, inputs
        assert [skip["reason"] for skip in found.skips] == [s["reason"] for s in expected.skips]


def test_rows_with_equal_times_keep_their_order(randoms, tmp_path, where):
    random = next(iter(randoms))
    rows = rows_of(*(("a", random.randrange(5), v) for v in range(200)))
    result = run(tmp_path, source() + LAG, [write(tmp_path / "r.jsonl", rows)], *where)
    rows.sort(key=lambda row: row["ts"])
    assert [row["V"] for row in result.rows] == [row["v"] for row in rows]


@pytest.mark.parametrize("ending", ["jsonl", "csv"])
def test_log_names_the_lines_of_a_file_that_was_sorted(tmp_path, where, ending):
    rows = rows_of(*(("a", 100 - n, n) for n in range(40)))
    rows[3]["v"], rows[17]["ts"], rows[30]["v"] = float("nan"), None, "broken"
    path = write(tmp_path / f"r.{ending}", rows)
    result = run(tmp_path, source() + LAG, [path], *where)
    lines, heading = path.read_text().splitlines(), ending == "csv"
    assert {skip["position"]: skip["record"] for skip in result.skips} == {
        f"{path}:{index + heading + 1}": lines[index + heading] for index in (3, 17, 30)
    }
    assert [row["V"] for row in result.rows] == [
        None if n == 3 else n for n in reversed(range(40)) if n not in (17, 30)
    ]


@pytest.mark.parametrize("ending", ["jsonl", "csv", "json", "jsonl.gz"])
def test_file_that_is_nearly_in_order_is_sorted_as_it_is_read(
    randoms, tmp_path, monkeypatch, ending
):
    for random in randoms:
        times = [n // 2 - random.choice([0, 0, 0, random.randrange(12)]) for n in range(150)]
        rows = rows_of(*((random.choice("ab"), time, n) for n, time in enumerate(times)))
        for spoil in [{"v": float("nan")}, {"ts": None}, {"v": "broken"}] * 2:
            random.choice(rows).update(spoil)
        script = source() + "SELECT v, ROWOFFSET AS n, LAG(v) OVER () AS was FROM r EMIT CHANGES;"
        inputs = [save(tmp_path / f"r.{ending}", rows)]
        expected = run(tmp_path, script, inputs)
        with monkeypatch.context() as patch:
            patch.setattr(sorting, "_BYTES_PER_BATCH", 500)
            patch.delattr(sorting.Sorter, "sort")
            found = run(tmp_path, script, inputs)
        assert found.rows == expected.rows
        assert sorted(found.log.splitlines()) == sorted(expected.log.splitlines())


def test_structs_and_decimals_survive_sorting(tmp_path):
    script = (
        "CREATE STREAM r (p STRUCT<ts BIGINT, m STRUCT<x DECIMAL(4, 2), y INT>>, tags ARRAY<INT>) "
        "WITH (kafka_topic='r', value_format='JSON', timestamp='p->ts');"
        "SELECT p->m->x AS x, tags, LAG(p->m->x) OVER () AS was FROM r EMIT CHANGES;"
    )
    rows = [
        {"p": {"ts": START + 3, "m": {"x": 3.25}}, "tags": [3]},
        {"p": {"ts": START + 1, "m": None}, "tags": [1]},
        {"p": None},
        {"p": {"ts": START + 2, "m": {"x": 2.5}}},
    ]
    result = run(tmp_path, script, [write(tmp_path / "r.jsonl", rows)])
    assert values(result) == [(None, [1], None), (2.5, None, None), (3.25, [3], 2.5)]


@pytest.mark.parametrize(
    ("query", "passes"),
    [
        ("SELECT v FROM r EMIT CHANGES;", []),
        (f"SELECT dev, COUNT(*) FROM r WINDOW {WINDOWS[0]} GROUP BY dev EMIT FINAL;", []),
        (LAG, ["survey"]),
    ],
)
def test_file_in_order_is_checked_only_if_need_be(tmp_path, monkeypatch, query, passes):
    calls = []
    for name in ("survey", "sort"):
        method = getattr(sorting.Sorter, name)
        monkeypatch.setattr(
            sorting.Sorter,
            name,
            lambda *given, n=name, m=method, **more: calls.append(n) or m(*given, **more),
        )
    rows = rows_of(("a", 1, 1), ("b", 1, 2), ("a", 2, 3))
    rows.insert(2, {"dev": "a", "v": 0})
    run(tmp_path, source() + query, [write(tmp_path / "r.jsonl", rows)])
    assert calls == passes


def test_written_grace_keeps_the_order_of_the_file(tmp_path, where):
    window = "TUMBLING (SIZE 1 SECOND, GRACE PERIOD 1 SECOND)"
    query = f"SELECT dev, SUM(v) FROM r WINDOW {window} GROUP BY dev EMIT CHANGES;"
    path = write(tmp_path / "r.jsonl", rows_of(("a", 9000, 1), ("a", 0, 2)))
    result = run(tmp_path, source() + query, [path], *where)
    assert [skip["reason"] for skip in result.skips] == ["late"]


def test_latest_by_offset_alone_follows_the_file(tmp_path):
    query = f"SELECT dev, LATEST_BY_OFFSET(v) AS x FROM r WINDOW {WINDOWS[0]} GROUP BY dev "
    path = write(tmp_path / "r.jsonl", rows_of(("a", 2, 1), ("a", 1, 2)))
    for emit in ("FINAL", "CHANGES"):
        assert run(tmp_path, f"{source()}{query} EMIT {emit};", [path]).rows[-1]["X"] == 2


@pytest.mark.parametrize(
    ("more", "kept"),
    [
        (", deduplicate_by='v'", [1, 2]),
        (", deduplicate_by='v', deduplicate_for='24 HOURS'", [1, 2, 1]),
    ],
)
def test_repeats_are_remembered_to_the_end_unless_a_time_is_written(tmp_path, where, more, kept):
    path = write(tmp_path / "r.jsonl", rows_of(("a", 0, 1), ("a", 5 * DAY, 2), ("a", 9 * DAY, 1)))
    result = run(tmp_path, source(more=more) + "SELECT v FROM r EMIT CHANGES;", [path], *where)
    assert [row["V"] for row in result.rows] == kept


def test_file_of_many_days_that_holds_everything_twice_counts_once(tmp_path, where):
    rows = rows_of(*(("a", n * DAY, n) for n in range(9)))
    script = source(more=", deduplicate_by='dev, ts'") + "SELECT v FROM r EMIT CHANGES;"
    result = run(tmp_path, script, [write(tmp_path / "r.jsonl", rows * 2)], *where)
    assert [row["V"] for row in result.rows] == list(range(9))


def test_with_a_data_folder_the_last_window_stays_open_for_the_next_run(tmp_path):
    script = (
        source() + f"SELECT dev, SUM(v) AS s FROM r WINDOW {WINDOWS[0]} GROUP BY dev EMIT FINAL;"
    )
    rows, options = rows_of(("a", 25_000, 1), ("a", 0, 2), ("a", 1, 4)), ["--data", tmp_path / "d"]
    first = run(tmp_path, script, [write(tmp_path / "r.jsonl", rows)], *options)
    assert [row["S"] for row in first.rows] == [6]
    rows += rows_of(("a", 30_000, 8), ("a", 21_000, 16))
    second = run(tmp_path, script, [write(tmp_path / "r.jsonl", rows)], *options)
    assert ([row["S"] for row in second.rows], second.skips) == ([6, 17], [])


def test_interrupted_runs_give_each_row_of_a_sorted_file_once(randoms, tmp_path, monkeypatch):
    monkeypatch.setattr("tailrace.connectors.file.resumed_source._COMMIT_EVERY_SECONDS", 0)
    random, options = next(iter(randoms)), ["--data", tmp_path / "d"]
    rows = rows_of(*(("a", random.randrange(30), v) for v in range(90)))
    rows.insert(50, "{broken")
    counts, is_stopping = [0], Driver.is_stopping

    def stops_after_some_rows(driver):
        given = driver.engine.graph.nodes["R"].offsets[0]
        return is_stopping(driver) or given >= counts[-1] + 10

    monkeypatch.setattr(Driver, "is_stopping", stops_after_some_rows)
    for length in (60, 60, *[91] * 9):  # The file grows while a sort is half given.
        result = run(
            tmp_path, source() + LAG, [write(tmp_path / "r.jsonl", rows[:length])], *options
        )
        counts.append(len(result.rows))
    assert 0 < counts[1] < counts[2] < 59
    assert sorted(row["V"] for row in result.rows) == list(range(90))
    # Rows that the file gained are older than some that were given, so their LAG is NULL.
    assert [skip["reason"] for skip in result.skips if skip["reason"] != "old"] == ["bad"]


def test_rows_before_the_end_of_a_cut_file_are_sorted_and_given(tmp_path):
    rows = rows_of(("a", 2, 2), ("a", 1, 1))
    path = save(tmp_path / "r.jsonl.gz", rows * 20)
    path.write_bytes(path.read_bytes()[:-4])
    with pytest.raises(AssertionError):  # The exit status is not 0.
        run(tmp_path, source() + LAG, [path])
    written = (tmp_path / "out.jsonl").read_text().splitlines()
    assert [json.loads(line)["V"] for line in written] == [1] * 20 + [2] * 20


def two_streams(folder, left, right):
    return [f"r={write(folder / 'r.jsonl', left)}", f"q={write(folder / 'q.jsonl', right)}"]


@pytest.mark.parametrize("kind", ["LEFT", "RIGHT", "FULL OUTER"])
def test_outer_join_writes_null_rows_only_for_what_has_no_match(randoms, tmp_path, where, kind):
    random = next(iter(randoms))
    left, right = (
        rows_of(*((random.choice("abc"), random.randrange(60_000), v) for v in range(40)))
        for _ in range(2)
    )
    last = rows_of(("end", DAY, -1))  # With a data folder, it lets the rows before it stop waiting.
    inputs = two_streams(tmp_path, left + last, right + last)
    result = run(tmp_path, source() + source("q") + JOIN.format(kind), inputs, *where)
    pairs = [
        (a["v"], b["v"])
        for a in left + last
        for b in right + last
        if a["dev"] == b["dev"] and abs(a["ts"] - b["ts"]) <= 2000
    ]
    lone_left = [(v, None) for v in set(range(40)) - {a for a, _ in pairs}]
    lone_right = [(None, v) for v in set(range(40)) - {b for _, b in pairs}]
    expected = pairs + lone_left * (kind != "RIGHT") + lone_right * (kind != "LEFT")
    assert Counter(values(result)) == Counter(expected)


def test_unmatched_row_waits_for_the_next_run_while_a_match_can_come(tmp_path):
    script, options = source() + source("q") + JOIN.format("LEFT"), ["--data", tmp_path / "d"]
    left, right = rows_of(("a", 0, 1), ("b", 9000, 2), ("c", 9001, 3)), []
    assert values(run(tmp_path, script, two_streams(tmp_path, left, right), *options)) == [
        (1, None)
    ]
    right = rows_of(("x", 20_000, 5), ("b", 9500, 4))
    result = run(tmp_path, script, two_streams(tmp_path, left, right), *options)
    assert values(result) == [(1, None), (2, 4), (3, None)]


@pytest.mark.parametrize(
    "window",
    [
        "TUMBLING (SIZE 1 SECOND)",
        "TUMBLING (SIZE 1 SECOND, GRACE PERIOD 0 SECONDS)",
        "TUMBLING (SIZE 1 SECOND, TIME PER KEY)",
        "SESSION (100 MILLISECONDS)",
        "SLIDING (SIZE 100 MILLISECONDS)",
    ],
)
def test_window_over_an_outer_join_counts_the_rows_that_waited(tmp_path, where, window):
    script = (
        f"{source()}{source('q')} CREATE STREAM j AS SELECT r.v AS id, r.dev AS dev FROM r "
        "LEFT JOIN q WITHIN 5 SECONDS ON r.v = q.v;"
        f"SELECT dev, SUM(id) AS s FROM j WINDOW {window} GROUP BY dev EMIT FINAL;"
    )
    left = rows_of(("a", 0, 1), ("a", 2000, 2), ("a", 4000, 3), ("a", 60_000, 4))
    result = run(tmp_path, script, two_streams(tmp_path, left, left[1:]), *where)
    assert ([row["S"] for row in result.rows][:3], result.skips) == ([1, 2, 3], [])


def test_second_outer_join_waits_for_the_null_rows_of_the_first(tmp_path, where):
    script = (
        f"{source()}{source('q')}{source('u')} SELECT r.v AS a, q.v AS b, u.v AS c FROM r "
        "LEFT JOIN q WITHIN 9 SECONDS ON r.dev = q.dev "
        "FULL OUTER JOIN u WITHIN 1 SECOND ON r.dev = u.dev EMIT CHANGES;"
    )
    last = rows_of(("end", DAY, 0))
    inputs = two_streams(tmp_path, rows_of(("a", 0, 1)) + last, last)
    third = write(tmp_path / "u.jsonl", rows_of(("a", 500, 2), ("b", 5000, 3)) + last)
    result = run(tmp_path, script, [*inputs, f"u={third}"], *where)
    assert Counter(values(result)) == Counter([(1, None, 2), (None, None, 3), (0, 0, 0)])


def test_join_of_sorted_files_keeps_only_the_rows_that_can_still_match(tmp_path, monkeypatch):
    kept, finish = [], StreamJoiner.finish
    monkeypatch.setattr(
        StreamJoiner,
        "finish",
        lambda join: kept.append(len(join.left.recent.index)) or finish(join),
    )
    rows = rows_of(*((f"d{n}", 1000 * n, n) for n in reversed(range(200))))
    script = source() + source("q") + JOIN.format("LEFT")
    result = run(tmp_path, script, two_streams(tmp_path, rows, rows))
    assert values(result) == [(n, n) for n in range(200)]
    assert 0 < kept[0] < 10


@pytest.mark.parametrize(
    "beside",
    [
        f"INSERT INTO r VALUES ('x', {START + DAY}, 0); INSERT INTO q VALUES ('x', {START}, 0);",
        "CREATE TABLE g AS SELECT dev, COUNT(*) AS n FROM r "
        "WINDOW TUMBLING (SIZE 1 DAY, GRACE PERIOD 1 DAY) GROUP BY dev;",
    ],
)
def test_join_whose_rows_cannot_be_put_in_order_still_finds_every_match(tmp_path, beside):
    rows = rows_of(*((f"d{n}", 60_000 * n, n) for n in reversed(range(20))))
    script = source() + source("q") + beside + JOIN.format("LEFT")
    result = run(tmp_path, script, two_streams(tmp_path, rows, rows))
    assert sorted(set(values(result)) - {(0, None)}) == [(n, n) for n in range(20)]
    assert not result.skips


def test_workers_share_a_join_of_files_that_are_in_order(randoms, tmp_path):
    random = next(iter(randoms))
    left, right = (
        rows_of(*((random.choice("abcdefgh"), 700 * n + shift, n) for n in range(600)))
        for shift in (0, 300)
    )
    script = source() + source("q") + JOIN.format("FULL OUTER")
    inputs = two_streams(tmp_path, left, right)
    alone = run(tmp_path, script, inputs, "--workers", "1")
    assert run(tmp_path, script, inputs, "--workers", "3") == alone
    assert {None} < {row["A"] for row in alone.rows}


def test_full_temporary_folder_is_explained(tmp_path, monkeypatch, capsys):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(spill.SpooledTemporaryFile, "write", refuse)
    with pytest.raises(AssertionError):  # The exit status is not 0.
        run(
            tmp_path,
            source() + LAG,
            [write(tmp_path / "r.jsonl", rows_of(*(("a", -n, n) for n in range(60))))],
        )
    assert "No space left on device.\nSet TMPDIR" in capsys.readouterr().err


def test_edited_file_of_a_table_is_compared_in_time_order(tmp_path):
    query = "SELECT r.v AS a, t.v AS b FROM r JOIN t ON r.dev = t.dev EMIT CHANGES;"
    script, options = "".join(sources(query, "BIGINT").values()) + query, ["--data", tmp_path / "d"]
    events, versions = rows_of(("a", 25, 1), ("a", 15, 2)), rows_of(("a", 20, 7), ("a", 10, 6))
    for _ in range(2):
        inputs = [
            f"r={write(tmp_path / 'r.jsonl', events)}",
            f"t={write(tmp_path / 't.csv', versions)}",
        ]
        result = run(tmp_path, script, inputs, *options)
        events, versions = events + rows_of(("a", 35, 3)), rows_of(("a", 30, 8)) + versions
    assert values(result) == [(2, 6), (1, 7), (3, 8)]
