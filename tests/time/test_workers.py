"""The number of workers changes no byte of the output or of the log."""

from itertools import islice, zip_longest
from random import Random
from zlib import crc32

import pytest

from tailrace.parallel.workers import WorkerPool
from tests.time.join_cases import STREAMS, stream_join_query
from tests.time.join_models import Within
from tests.time.rollup_cases import Level
from tests.time.runs import run, with_broken_lines, with_iso_times, write
from tests.time.window_cases import (
    OPTIONS,
    random_window,
    readings,
    some_options,
    stream,
    window_case,
    window_query,
)
from tests.time.window_models import WEIGHTED, Window

pytestmark = pytest.mark.slow

ROWS = 3000
CALLS = ["COUNT(*)", "AVG(v)", "LATEST_BY_OFFSET(v)", "EARLIEST_BY_TIME(v)", "COLLECT_LIST(v)"]
TUMBLING = Window("TUMBLING", 20, grace_ms=5, final=True)
HOPPING = Window("HOPPING", 20, 6, grace_ms=5, final=True)
SESSION = Window("SESSION", 8, grace_ms=5, final=True)
SLIDING = Window("SLIDING", 20, grace_ms=5, final=True)
KINDS = [TUMBLING, HOPPING, SESSION, SLIDING]
QUERIES = {
    "filter": "SELECT dev, 10 / v AS share FROM r WHERE v <> 3 EMIT CHANGES;",
    **{f"{w.kind} final": window_query(w, CALLS) for w in KINDS},
    **{
        f"{w.kind} changes": window_query(w._replace(final=False), CALLS, "COUNT(*) % 3 <> 2")
        for w in KINDS
    },
    **{f"{w.kind} per key": window_query(w._replace(per_key=True), CALLS) for w in KINDS},
    **{
        f"limited hold, final={final}": window_query(
            TUMBLING._replace(final=final), ["TIME_WEIGHTED_AVG(v, INTERVAL '7' MILLISECOND)"]
        )
        for final in (False, True)
    },
    "fill": window_query(TUMBLING._replace(fill_ms=60), CALLS),
    **{
        f"{w.kind} no grace{name}": window_query(w._replace(grace_ms=None), calls)
        for w in (TUMBLING, HOPPING)
        for name, calls in (("", CALLS), (", panes", CALLS[:4]))
    },
    **{f"{w.kind} where": window_query(w, CALLS, least=6) for w in KINDS},
    "revised": window_query(HOPPING._replace(revise_ms=15), CALLS),
    "revised rollup": Level(TUMBLING._replace(revise_ms=15)).sql(0)
    + Level(Window("TUMBLING", 60, final=True)).sql(1),
    "many panes": window_query(HOPPING._replace(advance_ms=2), CALLS[:4]),
    "pulled totals": f"CREATE TABLE t AS SELECT dev, {', '.join(CALLS)} FROM r GROUP BY dev;"
    "SELECT * FROM t;",
    "idle": window_query(TUMBLING._replace(idle_ms=1), CALLS),
    "rollup": Level(TUMBLING._replace(final=False)).sql(0)
    + Level(Window("TUMBLING", 60, final=True)).sql(1),
}


@pytest.fixture
def handovers(monkeypatch):
    """Gains an entry whenever a worker's rows are used. If none were, a test could not fail."""
    seen, collect = [], WorkerPool._collect
    monkeypatch.setattr(WorkerPool, "_collect", lambda *args: seen.append(True) or collect(*args))
    return seen


def check_workers(folder, script, inputs, handovers, *, must_split=True):
    alone = run(folder, script, inputs, "--workers", 1)
    assert alone.output
    assert alone.log
    for workers in (2, 3, 4):
        handovers.clear()
        shared = run(folder, script, inputs, "--workers", workers)
        assert handovers or not must_split
        for ours, theirs in zip(alone, shared, strict=True):
            for line, other in zip_longest(ours.splitlines(True), theirs.splitlines(True)):
                assert line == other


@pytest.mark.parametrize("name", QUERIES)
def test_one_file(tmp_path, handovers, name):
    path = write(tmp_path / "r.jsonl", list(readings(Random(name), ROWS)))
    check_workers(tmp_path, stream() + QUERIES[name], [path], handovers)


@pytest.mark.parametrize("ending", ["jsonl", "csv"])
@pytest.mark.parametrize("time_type", ["BIGINT", "VARCHAR"])
@pytest.mark.parametrize("files", [1, 3])
def test_formats_and_broken_lines(tmp_path, handovers, ending, time_type, files):
    random, paths = Random(files), []
    for number in range(files):
        rows = list(readings(random, ROWS // files))
        rows = with_iso_times(rows) if time_type == "VARCHAR" else rows
        paths.append(write(tmp_path / f"{number}.{ending}", with_broken_lines(random, rows)))
    script = stream(columns=f"dev VARCHAR KEY, ts {time_type}, v INT")
    check_workers(tmp_path, script + window_query(HOPPING, CALLS), paths, handovers)


@pytest.mark.parametrize("kind", ["INNER", "LEFT", "FULL"])
def test_join(tmp_path, handovers, kind):
    random, inputs = Random(kind), []
    for side in "lr":
        rows = [{"id": r["dev"], "ts": r["ts"], "v": r["v"]} for r in readings(random, ROWS // 2)]
        inputs.append(f"{side}={write(tmp_path / f'{side}.jsonl', rows)}")
    check_workers(tmp_path, STREAMS + stream_join_query(kind, Within(4, 10, 5)), inputs, handovers)


@pytest.mark.parametrize("name", ["TUMBLING final", "pulled totals"])
def test_workers_start_where_there_is_no_fork(tmp_path, handovers, monkeypatch, name):
    monkeypatch.delattr("os.fork")
    monkeypatch.delattr("os.pread")
    path = write(tmp_path / "r.jsonl", list(readings(Random(name), ROWS)))
    insert = "INSERT INTO r (dev, ts, v) VALUES ('first', 1, 1);"
    check_workers(tmp_path, stream() + insert + QUERIES[name], [path], handovers)


def test_deduplication(tmp_path, handovers):
    path = write(tmp_path / "r.jsonl", list(readings(Random(0), ROWS)))
    script = stream("r", ", DEDUPLICATE_BY='dev, ts', DEDUPLICATE_FOR='40 MILLISECONDS'")
    check_workers(tmp_path, script + window_query(TUMBLING, CALLS), [path], handovers)


@pytest.mark.parametrize("repeated", [-3, 3], ids=["recent", "old"])
def test_deduplication_for_longer_than_a_share(tmp_path, handovers, repeated):
    rows = [{"dev": "abc"[n % 3], "ts": n * 1000, "v": n} for n in range(ROWS)]
    path = write(tmp_path / "r.jsonl", [*rows, rows[repeated]])
    script = stream("r", ", DEDUPLICATE_BY='dev, ts'") + "SELECT * FROM r EMIT CHANGES;"
    check_workers(tmp_path, script, [path], handovers, must_split=repeated < 0)


@pytest.mark.parametrize(
    "query",
    [
        window_query(TUMBLING, [WEIGHTED]),
        window_query(TUMBLING._replace(per_key=True), CALLS),
        window_query(SESSION._replace(size_ms=1000), CALLS),
        "SELECT dev, LAG(v) OVER (PARTITION BY dev) AS last FROM r EMIT CHANGES;",
        "SELECT dev, COUNT(*) AS n FROM r GROUP BY dev EMIT CHANGES;",
    ],
    ids=["carried value", "own time", "endless session", "lag", "no window"],
)
def test_state_that_outlives_a_share(tmp_path, handovers, query):
    rows = list(readings(Random(0), ROWS))
    rows[5]["dev"] = rows[-5]["dev"] = "rare"
    path = write(tmp_path / "r.jsonl", rows)
    check_workers(tmp_path, stream() + query, [path], handovers, must_split=False)


@pytest.mark.parametrize("clause", ["", "FOR SYSTEM_TIME AS OF r.ts"])
def test_join_with_the_versions_of_a_table(tmp_path, handovers, clause):
    rows = [{"dev": "abc"[n % 3], "ts": n, "v": n % 7} for n in range(ROWS)]
    versions = ", ".join(f"('{'ab'[ts % 2]}', {ts}, {ts})" for ts in range(2500, 1600, -99))
    script = stream() + (
        "CREATE TABLE t (dev STRING PRIMARY KEY, ts BIGINT, w INT) "
        "WITH (KAFKA_TOPIC='t', FORMAT='JSON', TIMESTAMP='ts');"
        f"INSERT INTO t VALUES {versions};"
        f"SELECT w, 10 / v AS share FROM r LEFT JOIN t {clause} ON r.dev = t.dev EMIT CHANGES;"
    )
    check_workers(tmp_path, script, [f"r={write(tmp_path / 'r.jsonl', rows)}"], handovers)


def test_jump_ahead_makes_the_rows_of_later_shares_late(tmp_path, handovers):
    rows = list(readings(Random(0), ROWS))
    rows[100] = {"dev": "a", "ts": rows[0]["ts"] + 9000, "v": 1}
    path = write(tmp_path / "r.jsonl", rows)
    check_workers(
        tmp_path, stream() + QUERIES["TUMBLING final"], [path], handovers, must_split=False
    )


@pytest.mark.parametrize("kind", OPTIONS)
def test_random_windows_over_two_files(randoms, tmp_path, handovers, kind):
    for random in islice(randoms, 0, None, 4):
        window = random_window(random, kind, random.random() < 0.5, some_options(random, kind))
        case = window_case(random, window, random.sample([*CALLS, WEIGHTED], 2))
        paths = [write(tmp_path / f"{n}.jsonl", list(readings(random, 400))) for n in range(2)]
        check_workers(tmp_path, case.script + case.query, paths, handovers, must_split=False)


def test_states_with_the_same_crc32_are_not_taken_for_equal(tmp_path, handovers):
    assert crc32(b"buckeroo") == crc32(b"plumless")
    rows = [{"dev": "a", "ts": 10**12 + n, "v": "plumless"} for n in range(ROWS)]
    rows[0]["v"] = "buckeroo"
    script = stream(columns="dev VARCHAR KEY, ts BIGINT, v VARCHAR")
    script += window_query(TUMBLING._replace(size_ms=10_000), ["MIN(v)"])
    path = write(tmp_path / "r.jsonl", [*rows, "broken"])
    check_workers(tmp_path, script, [path], handovers, must_split=False)


def test_state_may_hold_integers_of_any_size(tmp_path, handovers):
    rows = [{"dev": "a", "ts": 10**12 + n, "v": n % 7 * 10**15} for n in range(ROWS)]
    script = stream(columns="dev VARCHAR KEY, ts BIGINT, v BIGINT")
    path = write(tmp_path / "r.jsonl", [*rows, "broken"])
    check_workers(tmp_path, script + window_query(TUMBLING, ["VAR_SAMP(v)"]), [path], handovers)
