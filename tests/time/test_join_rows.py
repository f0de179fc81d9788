"""How a stream join keeps its rows in memory. None of it may change a result."""

from collections import Counter
from decimal import Decimal
from itertools import count

import pytest

import tailrace
from tailrace.operators import packed_rows, recent_rows, row_log
from tailrace.operators.recent_rows import RecentRows
from tailrace.operators.stream_joins import StreamJoiner
from tailrace.state.spilling import Spiller
from tests.time import join_cases
from tests.time.cases import NOW, Case, Clock, Insert, check, difference_from_model, flat, play
from tests.time.join_models import OUTER_SIDES, Within
from tests.time.window_cases import START


@pytest.fixture(params=[-(2**30), 600, 2**20], ids=["index", "log, then index", "log"])
def calls(request, monkeypatch):
    """Has even the smallest side pack its rows, and counts what is packed and unpacked."""
    monkeypatch.setattr(recent_rows, "_FEWEST_PACKED", 0)
    monkeypatch.setattr(row_log, "_FIRST_SAVED", request.param)
    if request.param < 0:
        monkeypatch.setattr(recent_rows, "RowLog", lambda: None)
    counts = Counter()

    def watch(owner, name, chunks):
        method = getattr(owner, name)

        def counted(rows, *arguments):
            before = len(chunks(rows))
            result = method(rows, *arguments)
            counts[name] += len(chunks(rows)) != before
            return result

        monkeypatch.setattr(owner, name, counted)

    watch(packed_rows.PackedRows, "add", lambda rows: rows.chunks)
    watch(RecentRows, "unpack", lambda rows: rows.packed.chunks)
    return counts


@pytest.mark.parametrize("kind", OUTER_SIDES)
@pytest.mark.parametrize("grace", [False, True], ids=["no grace", "grace"])
def test_packed_rows_still_match(randoms, calls, kind, grace):
    for random in randoms:
        for _ in range(3):
            check(join_cases.stream_join_case(random, kind, grace=grace), difference_from_model)
    assert calls["add"] and calls["unpack"]


def late_matches(key_type, value_type, pairs):
    """Return the values that keys find when they come long after them, but within the grace."""
    with tailrace.connect(clock=Clock(NOW)) as db:
        db.execute(f"""
            CREATE STREAM l (k {key_type}, ts BIGINT)
              WITH (kafka_topic='l', value_format='JSON', timestamp='ts');
            CREATE STREAM r (k {key_type}, v {value_type}, ts BIGINT)
              WITH (kafka_topic='r', value_format='JSON', timestamp='ts');""")
        found = db.subscribe(
            "SELECT v FROM l JOIN r WITHIN 0 SECONDS GRACE PERIOD 1 HOUR ON l.k = r.k EMIT CHANGES;"
        )
        db.insert("r", [{"k": key, "v": value, "ts": START} for key, value in pairs])
        db.insert("r", [{"k": pairs[0][0], "ts": START + n * 60_000} for n in range(1, 20)])
        db.insert("l", [{"k": key, "ts": START} for key, _ in pairs])
        return [row["V"] for row in found.poll()]


@pytest.mark.parametrize(
    ("type_", "values", "is_packed"),
    [
        ("BIGINT", [-(2**63), None, 2**63 - 1], True),
        ("DOUBLE", [1.0, 0.1, -0.0], True),
        ("BYTES", [b"", b"\xff"], True),
        ("STRING", ["", "\N{GRINNING FACE}"], True),
        ("ARRAY<STRUCT<a INT>>", [[], [{"A": 1}, None]], True),
        ("MAP<STRING, BOOLEAN>", [{}, {"a": True}], True),
        ("DECIMAL(4, 2)", [Decimal("1.50")], False),
        ("ARRAY<DECIMAL(4, 2)>", [[Decimal("1.50")]], False),
    ],
)
def test_value_comes_back_as_it_was(calls, type_, values, is_packed):
    assert repr(late_matches("INT", type_, list(enumerate(values)))) == repr(values)
    assert bool(calls["unpack"]) == is_packed


@pytest.mark.parametrize(
    ("type_", "keys"),
    [
        ("DOUBLE", [0.5, 2.0]),
        ("ARRAY<INT>", [[1], [1, 2]]),
        ("STRUCT<a INT>", [{"a": 1}, {"a": 2}]),
    ],
)
def test_key_is_found_again(calls, type_, keys):
    assert late_matches(type_, "INT", [(keys[0], 7), (keys[1], 8)]) == [7, 8]
    assert calls["unpack"]


def test_rows_that_cannot_be_packed_stay_as_they_are(calls, monkeypatch):
    def refuse(rows):
        raise OverflowError

    monkeypatch.setattr(packed_rows, "_encode", refuse)
    assert late_matches("INT", "INT", [(1, 7), (2, 8)]) == [7, 8]


@pytest.mark.parametrize("kind", ["INNER", "FULL"])
def test_packed_and_held_rows_move_to_disk_with_the_rest(randoms, calls, monkeypatch, kind):
    spills = []
    for random in randoms:
        case = join_cases.stream_join_case(random, kind, grace=True)
        with monkeypatch.context() as patch:
            turns = count(-random.randrange(20, 60))

            def before_turn(spiller, rows, turns=turns):
                if next(turns) == 0:
                    spills.append(spiller._spill([owner for owner, _ in spiller._owners()], []))

            patch.setattr(Spiller, "_before_turn", before_turn)
            assert difference_from_model(case) is None
    assert spills and calls["add"]


WHERES = {
    "l.v % 2 = 0": lambda row: row["LV"] % 2 == 0,
    "l.v > 20 AND r.v < 70": lambda row: row["LV"] > 20 and row["RV"] < 70,
    "l.v > 60 OR r.v < 20": lambda row: row["LV"] > 60 or row["RV"] < 20,
    "r.v > 30 AND l.v < r.v AND l.id <> 'b'": lambda row: (
        row["RV"] > 30 and row["LV"] < row["RV"] and row["K"] != "b"
    ),
}


@pytest.mark.parametrize("where", WHERES)
def test_where_after_a_join_only_drops_results(randoms, where):
    for random in randoms:
        case = join_cases.stream_join_case(random, "INNER", grace=True)
        given, skipped = play(
            case._replace(query=case.query.replace("EMIT", f"WHERE {where} EMIT"))
        )
        unfiltered, all_skipped = play(case)
        assert (flat(given), skipped) == (
            list(filter(WHERES[where], flat(unfiltered))),
            all_skipped,
        )


def test_row_that_where_is_sure_to_drop_is_not_stored(monkeypatch):
    stored = []
    monkeypatch.setattr(
        StreamJoiner,
        "finish",
        lambda join: stored.extend(key for key, _ in join.left.recent.items()),
    )
    query = join_cases.stream_join_query("INNER", Within(5, 5, 5)).replace(
        "EMIT", "WHERE l.v = 1 EMIT"
    )
    rows = [{"id": key, "ts": START, "v": v} for key, v in [("a", 0), ("b", 1), ("c", None)]]
    play(Case(join_cases.STREAMS, query, [Insert("l", rows)]))
    assert stored == ["b"]
