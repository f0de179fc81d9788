"""A record ahead of the clock counts, but moves stream time only as far as the clock."""

from functools import partial

import msgspec
import pytest

import tailrace
from tailrace.engine.clock import system_clock
from tailrace.model.sources import Source
from tests.time import join_cases, stream_cases
from tests.time.cases import DAY, HOUR, MINUTE, NOW, SECOND, Clock, check
from tests.time.join_models import OUTER_SIDES
from tests.time.rollup_cases import difference_between_levels, random_levels, rollup_case
from tests.time.runs import run, write
from tests.time.window_cases import (
    OPTIONS,
    START,
    near_the_clock,
    random_window,
    some_options,
    stream,
    window_case,
    window_query,
)
from tests.time.window_models import WEIGHTED, Window

pytestmark = pytest.mark.filterwarnings("ignore:Records of")
each_emit = pytest.mark.parametrize("final", [False, True], ids=["changes", "final"])
each_kind = pytest.mark.parametrize("kind", OPTIONS)
MINUTES = Window("TUMBLING", MINUTE, final=True)


@each_kind
@each_emit
@pytest.mark.slow
def test_windows_near_the_clock(randoms, kind, final):
    for random in randoms:
        for options in ([], some_options(random, kind)):
            window = random_window(random, kind, final, options)
            check(near_the_clock(random, window_case(random, window)))


@each_emit
def test_values_are_carried_only_as_far_as_the_clock(randoms, final):
    for random in randoms:
        window = random_window(random, "TUMBLING", final, some_options(random, "TUMBLING"))
        check(near_the_clock(random, window_case(random, window, ["COUNT(*)", WEIGHTED])))


@each_kind
@each_emit
@pytest.mark.slow
def test_rollups_near_the_clock(randoms, kind, final):
    for random in randoms:
        levels = random_levels(random, kind, final, some_options(random, kind))
        case = near_the_clock(random, rollup_case(random, levels))
        check(case, partial(difference_between_levels, levels))


@pytest.mark.parametrize("kind", OUTER_SIDES)
@pytest.mark.parametrize("grace", [False, True], ids=["no grace", "grace"])
@pytest.mark.slow
def test_joins_near_the_clock(randoms, kind, grace):
    for random in randoms:
        check(near_the_clock(random, join_cases.stream_join_case(random, kind, grace=grace)))


def test_deduplication_ahead_of_the_clock(randoms):
    for random in randoms:
        check(stream_cases.deduplication_case(random)._replace(start_ms=START + 60))


def play_after_one_ahead(properties="", folder=None, window=MINUTES):
    """Give one record nine hours ahead and 480 punctual ones. Return the skips and the counts."""
    clock = Clock()
    with tailrace.connect(folder, clock=clock) as db:
        db.execute(
            f"{stream('s', properties)} CREATE STREAM r AS SELECT * FROM s;"
            f"CREATE TABLE t AS {window_query(window, ['COUNT(*)'])}"
        )
        db.insert("s", [{"dev": "a", "ts": NOW + 9 * HOUR}])

        for _ in range(48):
            clock.now_ms += 10 * SECOND
            db.insert("s", [{"dev": "a", "ts": clock.now_ms - 9 + ms} for ms in range(10)])
        if folder is None:
            db.finish()
        return db.skipped, [row["A0"] for row in db.query("SELECT * FROM t;")]


@pytest.mark.parametrize("per_key", [False, True], ids=["shared time", "per key"])
def test_one_record_nine_hours_ahead_makes_none_late(per_key):
    skipped, counts = play_after_one_ahead(window=MINUTES._replace(per_key=per_key))
    assert (skipped, sum(counts), counts[-1]) == ({}, 481, 1)


def test_cap_holds_in_a_data_folder(tmp_path):
    skipped, counts = play_after_one_ahead(folder=tmp_path)
    assert (skipped, sum(counts)) == ({}, 479)  # The last minute is still open.


@pytest.mark.parametrize("limit", ["10 HOURS", "1 DAY", "NONE"])
def test_written_max_future_is_trusted_also_by_derived_streams(limit):
    assert play_after_one_ahead(f", MAX_FUTURE='{limit}'") == ({"late": 480}, [1])


@pytest.mark.parametrize("bounded", [False, True], ids=["live", "bounded"])
def test_bounded_input_has_no_cap(bounded):
    with tailrace.connect(clock=Clock(), bounded=bounded) as db:
        db.execute(stream())
        rows = db.subscribe(window_query(MINUTES._replace(grace_ms=0), ["COUNT(*)"]))
        db.insert("r", [{"dev": "a", "ts": NOW}, {"dev": "a", "ts": NOW + HOUR}])
        assert len(rows.poll()) == bounded


def test_file_has_no_cap_in_a_data_folder(tmp_path):
    now_ms = system_clock()
    path = write(tmp_path / "r.jsonl", [{"dev": "a", "ts": now_ms + n * HOUR} for n in (1, 2, 3)])
    query = window_query(MINUTES._replace(grace_ms=0), ["COUNT(*)"])
    script = f"{stream()} CREATE TABLE t AS {query}"
    assert len(run(tmp_path, script, [path], "--data", tmp_path / "data").rows) == 2


@each_kind
@pytest.mark.parametrize(
    ("lead_ms", "cause"), [(9 * HOUR, "9 h .* local time"), (7 * MINUTE, "7 min .* wrong clock")]
)
def test_source_that_stays_ahead_gets_one_message(kind, lead_ms, cause):
    window = Window(kind, DAY, HOUR if kind == "HOPPING" else None)
    with tailrace.connect(clock=(clock := Clock())) as db:
        db.execute(f"{stream()} CREATE TABLE t AS {window_query(window, ['COUNT(*)'])}")
        with pytest.warns(UserWarning, match=f"Records of R .* {cause}") as caught:
            for _ in range(3):
                clock.now_ms += MINUTE
                db.insert("r", [{"dev": "a", "ts": clock() + lead_ms + n} for n in range(30)])
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("text", "trusts"),
    [
        (", max_future = '1 DAY'", True),
        (", MAX_FUTURE='5 MINUTES'", True),
        ("", False),
        (" /* , MAX_FUTURE='1 DAY' */", False),
        (" -- MAX_FUTURE='1 DAY'\n", False),
    ],
)
def test_source_of_format_1_knows_from_its_sql_whether_it_wrote_max_future(text, trusts):
    with tailrace.connect() as db:
        db.execute(stream("r", text))
        stored = msgspec.to_builtins(source := db.engine.graph.nodes["R"].source)
    del stored["trusts_future"], stored["delay_ms"]
    opened = msgspec.msgpack.decode(msgspec.msgpack.encode(stored), type=Source)
    assert (opened.trusts_future, opened) == (trusts, source)


@pytest.mark.parametrize("read", [["copy"], ["r", "copy"], ["joined"]])
def test_source_that_stays_ahead_is_named_once_whatever_is_derived_from_it(read):
    now_ms = 1_700_000_000_000
    with tailrace.connect(clock=lambda: now_ms) as db, pytest.warns(UserWarning) as warned:
        db.execute("""
            CREATE STREAM r (k STRING KEY, v INT) WITH (kafka_topic='r', format='JSON');
            CREATE STREAM s (k STRING KEY, w INT) WITH (kafka_topic='s', format='JSON');
            CREATE STREAM copy AS SELECT * FROM r""")
        if "joined" in read:
            db.execute("""CREATE STREAM joined AS SELECT r.k AS k, v
                FROM s RIGHT JOIN r WITHIN 1 SECOND ON r.k = s.k""")
        for name in read:
            window = "WINDOW TUMBLING (SIZE 1 SECOND) GROUP BY k"
            db.execute(f"CREATE TABLE of_{name} AS SELECT k, COUNT(*) FROM {name} {window}")
        db.insert("r", [{"ROWTIME": now_ms + 7_200_000 + 1000 * n, "k": "a"} for n in range(30)])
    assert [str(each.message).partition(" are")[0] for each in warned] == ["Records of R"]
