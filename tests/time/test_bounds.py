"""State is freed by retention, and no jump in time or tiny hop hangs the engine."""

import gc
import sys
from types import FunctionType, MethodType, ModuleType

import pytest

import tailrace
from tailrace.model.errors import AnalysisError
from tests.time.cases import DAY, HOUR, MINUTE, Case, Clock, at, flat, play
from tests.time.join_cases import STREAMS, stream_join_query
from tests.time.join_models import Within
from tests.time.rollup_cases import Level
from tests.time.window_cases import inserts, stream, window_query
from tests.time.window_models import WEIGHTED, Window

pytestmark = pytest.mark.slow

START = at("2020-01-01T00:00Z")
HOURS = 24 * 25  # Longer than anything is remembered, or goes unswept.
KINDS = [
    Window("TUMBLING", HOUR, grace_ms=HOUR),
    Window("HOPPING", 3 * HOUR, 2 * HOUR, grace_ms=HOUR),
    Window("SESSION", HOUR, grace_ms=HOUR),
    Window("SLIDING", HOUR, grace_ms=HOUR),
]
VARIANTS = {
    "changes": {},
    "final": {"final": True},
    "default grace": {"grace_ms": None},
    "per key": {"per_key": True},
    "per key, idle": {"per_key": True, "idle_ms": HOUR, "final": True},
}


@pytest.fixture(autouse=True)
def small_budget(monkeypatch):
    monkeypatch.setattr("tailrace.operators.map_series.BUDGET_ROWS", 200)


def size_of(root):
    """Count the bytes that can be reached. A snapshot would miss what is merely not freed."""
    seen, waiting = {}, [root]
    while waiting:
        each = waiting.pop()
        if id(each) not in seen and not isinstance(
            each, type | ModuleType | FunctionType | MethodType
        ):
            seen[id(each)] = each
            waiting += gc.get_referents(each)
            waiting += each if isinstance(each, dict) else ()
    return sum(map(sys.getsizeof, seen.values()))


def check_levels_off(script, *, sources="r", key="dev", steady_key=False, clock_step_ms=MINUTE):
    """Each hour brings two new keys, and perhaps one that never stops."""
    sizes = []
    with tailrace.connect(clock=(clock := Clock())) as db:
        db.execute(script)
        for hour in range(3 * HOURS):
            names = [f"a{hour:05}", f"b{hour:05}", *["steady"] * steady_key]
            for number, source in enumerate(sources):
                rows = [{key: name, "ts": START + hour * HOUR, "v": 1} for name in names[number:]]
                db.insert(source, rows)
            clock.now_ms += clock_step_ms
            db.tick()
            if hour >= HOURS and hour % 40 == 0:
                sizes.append(size_of(db.engine.graph))
        assert db.skipped == {}
    # State is swept now and then, so peaks are compared.
    assert max(sizes[len(sizes) // 2 :]) < 1.05 * max(sizes[: len(sizes) // 2]), sizes


def table_of(window, calls=("COUNT(*)",), having=None):
    return f"{stream()} CREATE TABLE t AS {window_query(window, calls, having)}"


@pytest.mark.parametrize("window", KINDS, ids=lambda window: window.kind)
@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("having", [None, "COUNT(*) > 0"], ids=["all", "having"])
def test_windows_and_their_table_level_off(window, variant, having):
    check_levels_off(table_of(window._replace(**VARIANTS[variant]), having=having))


@pytest.mark.parametrize("window", KINDS, ids=lambda window: window.kind)
@pytest.mark.parametrize("per_key", [False, True], ids=["shared time", "per key"])
def test_carried_values_level_off(window, per_key):
    check_levels_off(table_of(window._replace(per_key=per_key), [WEIGHTED]))


@pytest.mark.parametrize("window", KINDS, ids=lambda window: window.kind)
@pytest.mark.parametrize("variant", ["changes", "final", "per key"])
def test_key_that_never_stops_keeps_no_other_alive(window, variant):
    check_levels_off(table_of(window._replace(**VARIANTS[variant])), steady_key=True)


@pytest.mark.parametrize("variant", VARIANTS)
def test_filled_keys_level_off(variant):
    check_levels_off(table_of(KINDS[0]._replace(fill_ms=5 * HOUR, **VARIANTS[variant])))


@pytest.mark.parametrize("window", KINDS, ids=lambda window: window.kind)
@pytest.mark.parametrize("variant", ["changes", "final", "per key"])
def test_rollups_level_off(window, variant):
    first = window._replace(**VARIANTS[variant])
    levels = [first, Window("TUMBLING", 6 * HOUR), Window("TUMBLING", DAY, final=True)]
    check_levels_off(stream() + "".join(Level(w, True).sql(n) for n, w in enumerate(levels)))


@pytest.mark.parametrize("kind", ["INNER", "FULL"])
@pytest.mark.parametrize("grace_ms", [None, HOUR])
@pytest.mark.parametrize("sources", ["lr", "l"])
def test_joins_level_off(kind, grace_ms, sources):
    query = stream_join_query(kind, Within(HOUR, HOUR, grace_ms))
    script = f"{STREAMS} CREATE STREAM j AS {query}"
    check_levels_off(script, sources=sources, key="id", steady_key=True)


@pytest.mark.parametrize("columns", ["dev, ts", "dev"])
@pytest.mark.parametrize("clock_step_ms", [HOUR, 10 * MINUTE], ids=["live", "backlog"])
def test_deduplication_levels_off(columns, clock_step_ms):
    script = stream("r", f", DEDUPLICATE_BY='{columns}'") + "CREATE STREAM s AS SELECT * FROM r;"
    check_levels_off(script, clock_step_ms=clock_step_ms)


@pytest.mark.parametrize("per_key", [False, True], ids=["shared time", "per key"])
def test_revised_windows_and_their_rollups_level_off(per_key):
    first = KINDS[0]._replace(final=True, per_key=per_key, revise_ms=2 * DAY)
    levels = [first, Window("TUMBLING", 6 * HOUR), Window("TUMBLING", DAY, final=True)]
    check_levels_off(stream() + "".join(Level(w, True).sql(n) for n, w in enumerate(levels)))


@pytest.mark.parametrize(("retention", "hours"), [(", RETENTION 5 HOURS", 5), ("", 101)])
def test_pull_query_sees_closed_windows_for_their_retention(retention, hours):
    with tailrace.connect(clock=Clock()) as db:
        db.execute(
            f"{stream()} CREATE TABLE t AS SELECT dev, COUNT(*) AS n FROM r "
            f"WINDOW TUMBLING (SIZE 1 HOUR{retention}, GRACE PERIOD 1 HOUR) GROUP BY dev;"
        )
        db.insert("r", [{"dev": "a", "ts": START + hour * HOUR, "v": 1} for hour in range(101)])
        ages = [100 - (row["WINDOWSTART"] - START) // HOUR for row in db.query("SELECT * FROM t;")]
    assert ages == list(reversed(range(len(ages))))
    assert hours <= len(ages) <= hours + 3


@pytest.mark.parametrize("per_key", [False, True], ids=["shared time", "per key"])
@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
@pytest.mark.parametrize("advance_ms", [None, MINUTE], ids=["tumbling", "hopping"])
def test_jump_of_years_fills_only_the_for_time(per_key, zone, advance_ms):
    kind, size_ms = ("HOPPING", 2 * MINUTE) if advance_ms else ("TUMBLING", MINUTE)
    window = Window(kind, size_ms, advance_ms, final=True, zone=zone, fill_ms=DAY, per_key=per_key)
    steps = inserts({"dev": "a", "ts": at(f"{year}-01-01T00:00Z"), "v": 1} for year in (1980, 2026))
    given, _ = play(Case(stream(), window_query(window, ["COUNT(*)"]), steps))
    assert sum(row["A0"] == 0 for row in flat(given)) == (DAY + size_ms) // MINUTE - 1


def test_hop_of_a_millisecond_in_a_day_is_refused_with_the_limit():
    with tailrace.connect() as db, pytest.raises(AnalysisError, match="the limit is 10,000"):
        db.execute(table_of(Window("HOPPING", DAY, 1)))


@pytest.mark.parametrize("final", [False, True], ids=["changes", "final"])
def test_finest_hop_that_is_allowed_works(final):
    window = Window("HOPPING", 10_000, 1, grace_ms=0, final=final)
    steps = inserts({"dev": "a", "ts": START + ms, "v": 1} for ms in (0, 365 * DAY))
    given, _ = play(Case(stream(), window_query(window, ["COUNT(*)"]), steps))
    assert len(flat(given)) == 20_000
